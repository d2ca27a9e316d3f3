import copy
import datetime
import json
import random
from pathlib import Path

import numpy as np
import pytest

import rulewood as rw
from tests.trees.data import mixed_table

FIXTURE = Path(__file__).parents[1] / "fixtures" / "model_v1.json"


@pytest.fixture(
    params=[rw.ID3Classifier(), rw.SDRRegressor(min_cv=0), rw.C45Classifier(group_values=True)], ids=repr
)
def saved(request, tmp_path):
    table, labels, numbers = mixed_table(0, 60, missing=0.1)
    model = request.param.fit(table, numbers if isinstance(request.param, rw.SDRRegressor) else labels)
    model.save(tmp_path / "model.json")
    return model, table, tmp_path / "model.json"


def test_a_loaded_model_is_the_saved_one(saved):
    model, table, path = saved
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = rw.load(path)
    assert repr(loaded) == repr(model)
    assert np.array_equal(loaded.predict(table), model.predict(table))
    assert loaded.node_table() == model.node_table()
    assert loaded.split_table() == model.split_table()
    assert str(loaded.to_rules()) == str(model.to_rules())
    assert loaded.feature_names_in_.tolist() == table.column_names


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


def test_any_changed_value_is_refused_or_harmless(saved):
    _, table, path = saved
    original, chance, refused = json.loads(path.read_text()), random.Random(0), 0
    for _ in range(150):
        document = copy.deepcopy(original)
        holder, key = document, chance.choice([*document, *["tree"] * 10])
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
            assert len(model.to_rules()) == model.get_n_leaves()
            assert all([model.to_text(), model.to_sql(), model.to_dot(), model.node_table()])
    assert refused > 75
