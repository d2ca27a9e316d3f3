import copy
import datetime
import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import rulewood as rw
from tests.trees.data import mixed_table

FIXTURE = Path(__file__).parents[1] / "fixtures" / "model_v1.json"


ESTIMATORS = {
    "id3": lambda: rw.ID3Classifier(),
    "sdr": lambda: rw.SDRRegressor(min_cv=0),
    "c45": lambda: rw.C45Classifier(group_values=True),
    "tree": lambda: rw.TreeClassifier(class_weight={0: 2}, costs={(0, 1): 3}),
    "committee": lambda: rw.TreeClassifier(trials=2, class_weight="balanced", costs={(2, 1): 2}),
    "rules": lambda: rw.RuleSetClassifier(),
    "linear": lambda: rw.ModelTreeRegressor(),
    "mean": lambda: rw.ModelTreeRegressor(leaves="mean"),
}


@pytest.fixture(params=ESTIMATORS)
def saved(request, tmp_path):
    textbook = request.param in ("id3", "sdr", "c45")
    table, labels, numbers = mixed_table(0, 60 if textbook else 300, missing=0.1)
    if not textbook:
        table = table.append_column("day", [np.datetime64("2024-01-01") + (numbers.round() % 3).astype(int)])
    model = ESTIMATORS[request.param]()
    model.fit(table, labels if hasattr(model, "predict_proba") else numbers).save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 2
    return model, table, tmp_path / "model.json"


def test_a_loaded_model_is_the_saved_one(saved):
    model, table, path = saved
    text = path.read_text()
    json.loads(text, parse_constant=pytest.fail)
    loaded = rw.load(path)
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict(table), model.predict(table))
    assert np.array_equal(loaded.feature_importances_, model.feature_importances_)
    assert loaded.explain(table) == model.explain(table)
    assert (loaded.to_text(), str(loaded.to_rules())) == (model.to_text(), str(model.to_rules()))
    assert loaded.feature_names_in_.tolist() == table.column_names
    loaded.save(path)
    assert path.read_text() == text


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
def test_a_model_holds_no_value_of_a_column_that_it_does_not_use(name, tmp_path):
    rows, y = np.arange(300), np.arange(300) % 3
    X = {"plan": y, "city": [f"secret{row % 7}" for row in rows], "pay": 987_654_000 + rows % 11 * 2}
    if name not in ("id3", "sdr", "c45"):
        X["email"] = [f"secret{row}@example.com" for row in rows]
    model = ESTIMATORS[name]().fit(X, y)
    model.save(tmp_path / "model.json")
    shown = [model.to_text(), model.to_sql(dialect="duckdb"), model.to_rules()]
    for held in (tmp_path / "model.json").read_bytes(), pickle.dumps(model), pickle.dumps(shown):
        assert b"secret" not in held
        assert b"987654" not in held
    assert np.array_equal(rw.load(tmp_path / "model.json").predict(X), model.predict(X))


def test_a_pickle_names_no_private_class(saved):
    model, table, _ = saved
    pickled = pickle.dumps(model.set_params(n_jobs=1))
    assert b"rulewood._" not in pickled
    assert pickle.loads(pickled).explain(table) == model.explain(table)
    assert pickle.loads(pickled).get_params() == model.get_params()


class Shallow(rw.TreeClassifier):
    def __init__(self, note=None):
        super().__init__(max_depth=2)
        self.note = note


@pytest.mark.parametrize("y", [[b"a", b"\xff"], [datetime.timedelta(1), datetime.timedelta(2)]], ids=str)
def test_a_pickle_keeps_what_json_cannot(y):
    X = np.arange(20)[:, None]
    assert pickle.loads(pickle.dumps(Shallow({1}))).note == {1}
    model = Shallow(note={1}).fit(X, [y[0]] * 10 + [y[1]] * 10)
    model.extra_ = range(3)
    again = pickle.loads(pickle.dumps(model))
    assert (type(again), again.note, again.extra_) == (Shallow, {1}, range(3))
    assert again.predict([[0], [19]]).tolist() == y


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
def test_a_model_of_extreme_numbers_can_be_unpickled(name, scale):
    table, labels, numbers = mixed_table(0, 200, missing=0.1)
    table = table.append_column("far", [np.where(labels, numbers * scale, np.inf)])
    model, weights = ESTIMATORS[name](), np.exp(np.random.default_rng(0).normal(size=200) * 9)
    model.fit(table, labels if hasattr(model, "predict_proba") else numbers * scale, weights)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.predict(table))


def test_dated_classes_may_be_the_keys_of_parameters(tmp_path):
    days = [datetime.date(2020, 1, day) for day in (1, 2)]
    model = rw.TreeClassifier(class_weight={days[0]: 2}, costs={tuple(days): 3}).fit([[0], [1]], days)
    model.save(tmp_path / "model.json")
    assert rw.load(tmp_path / "model.json").get_params() == model.get_params()


@pytest.mark.parametrize("name", ["tree", "committee", "rules", "linear"])
def test_the_second_version_of_the_format_still_loads(name):
    model = rw.load(FIXTURE.with_name(f"model_v2_{name}.json"))
    predicted = model.predict({"sky": ["sun", "sun", "rain"], "heat": [15, 35, 35]}).tolist()
    assert predicted == (pytest.approx([30, 70, 5], abs=1e-3) if name == "linear" else ["yes", "no", "yes"])


@pytest.mark.parametrize(
    "y",
    [
        [True, False],
        np.array([7, 3], np.uint8),
        [1.0, 2.0],
        ["é", "a"],
        [datetime.date(2020, 1, d) for d in (1, 2)],
    ],
)
def test_classes_and_infinite_thresholds_are_kept(y, tmp_path):
    X = [[np.inf], [np.nan]]
    model = rw.ID3Classifier().fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = rw.load(tmp_path / "model.json")
    assert loaded.predict(X).tolist() == list(y)
    assert loaded.classes_.dtype == model.classes_.dtype


def test_the_first_version_of_the_format_still_loads():
    model = rw.load(FIXTURE)
    X = {"sky": ["sun", "sun", "rain", "fog"], "heat": [20, 30, 30, 30]}
    assert model.predict(X).tolist() == ["yes", "no", "yes", "yes"]
    assert model.to_rules()["count"].tolist() == [2, 1, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":3', "Upgrade rulewood"),
        ('"format"', '"other"', "not a saved model"),
        ('"leaves"', '"leaves', "damaged"),
        ('"target"', '"goal"', "'target' is absent"),
        ('"route_children":[1,2,3,4]', '"route_children":[1,2,2,4]', "damaged"),
        ('"column":[0,', '"column":[2,', "columns"),
        ('"weight":[5.0,2.0', '"weight":[5.0,3.0', "weights"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(old, new, message, tmp_path):
    (tmp_path / "model.json").write_text(FIXTURE.read_text().replace(old, new, 1))
    with pytest.raises(rw.InputError, match=message):
        rw.load(tmp_path / "model.json")


@pytest.mark.slow
def test_any_changed_value_is_refused_or_harmless(saved):
    _, table, path = saved
    original, chance, refused = json.loads(path.read_text()), random.Random(0), 0
    bodies = [key for key in ("tree", "members", "rules", "equations") if key in original]
    for _ in range(100):
        document = copy.deepcopy(original)
        holder, key = document, chance.choice([*document, *bodies * 10])
        while isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.9:
            holder = holder[key]
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = chance.choice(
            [-1, 0, 1, 2, 5, 2**31, 10**400, 0.5, 1e308, "inf", "x", None, [], {}, True]
        )
        path.write_text(json.dumps(document))
        try:
            model = rw.load(path)
            assert len(model.predict(table)) == len(table)
        except rw.InputError:
            refused += 1
        else:
            assert all([model.to_text(), model.to_sql(dialect="mysql"), model.to_dot(), model.explain(table)])
            assert len(model.to_rules()) == len(original["leaves"]["count"])
    assert refused > 40
