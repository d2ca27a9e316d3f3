"""TreeClassifier and RuleSetClassifier, as a user meets them."""

import datetime
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

import rulewood as rw
from tests.estimators.test_weights import NOT_REPEATS, whole_weights
from tests.guest.calls import in_a_new_process
from tests.trees.data import mixed_table

MODELS = [rw.TreeClassifier(), rw.TreeClassifier(trials=3), rw.RuleSetClassifier()]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def rare_class(n_rows, seed):
    """One row in ten is `yes`, and nowhere is it the likelier class."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 3))
    return X, np.where(random.random(n_rows) < np.where(X[:, 0] > 0.8, 0.35, 0.04), "yes", "no")


@pytest.mark.slow
@whole_weights
@parametrize_with_checks(MODELS, expected_failed_checks=lambda _: NOT_REPEATS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_model
@pytest.mark.parametrize("weighted", [False, True])
def test_saving_pickling_and_threads_change_nothing(model, weighted, tmp_path):
    X, y, _ = mixed_table(1, 3000, missing=0.1)
    weights = np.random.default_rng(0).random(len(y)) if weighted else None
    model = clone(model).set_params(n_jobs=1, costs={(0, 1): 3} if weighted else None).fit(X, y, weights)
    model.save(tmp_path / "model.json")
    threaded = clone(model).set_params(n_jobs=4).fit(X, y, weights)
    assert model.score(X, y) > 0.6
    for other in (rw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)), threaded):
        assert other.to_text() == model.to_text()
        assert np.array_equal(other.predict_proba(X), model.predict_proba(X))
        assert other.to_rules().to_arrow()["count"] == model.to_rules(X, y).to_arrow()["count"]


@each_model
def test_probabilities_beat_the_base_rate_where_one_class_always_wins(model):
    (X, y), (X_new, y_new) = rare_class(3000, 0), rare_class(3000, 1)
    probabilities = clone(model).fit(X, y).predict_proba(X_new)
    assert probabilities.min() > 0
    assert log_loss(y_new, probabilities) < 0.9 * log_loss(y_new, np.full(3000, (y == "yes").mean()))


@each_model
def test_costs_give_the_least_expected_cost(model):
    (X, y), (X_new, y_new) = rare_class(3000, 0), rare_class(3000, 1)
    model = clone(model).set_params(costs={("yes", "no"): 8}).fit(X, y)
    probabilities, predicted = model.predict_proba(X_new), model.predict(X_new)
    assert np.array_equal(predicted == "yes", 8 * probabilities[:, 1] > probabilities[:, 0])
    assert np.mean((predicted == "yes") == (X_new[:, 0] > 0.8)) > 0.93
    assert probabilities[:, 1].mean() == pytest.approx((y_new == "yes").mean(), abs=0.03)


@each_model
@whole_weights
def test_class_weight_is_scikit_learns(model):
    (X, y), (X_new, y_new) = rare_class(3000, 0), rare_class(3000, 1)
    for class_weight in ("balanced", {"yes": 3}):
        weighed = clone(model).set_params(class_weight=class_weight).fit(X, y)
        by_hand = clone(model).fit(X, y, compute_sample_weight(class_weight, y))
        assert weighed.predict_proba(X) == pytest.approx(by_hand.predict_proba(X))
        assert recall_score(y_new, weighed.predict(X_new), pos_label="yes") > 0.2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"costs": {("yes", "maybe"): 2}}, "no class 'maybe'"),
        ({"costs": {("yes", "no"): -1}}, "costs must be a number"),
        ({"costs": [[0, 1], [5, 0]]}, "pairs"),
        ({"class_weight": {"Yes": 2}}, "Did you mean 'yes'"),
        ({"class_weight": "even"}, "balanced"),
        ({"class_weight": {"yes": 0, "no": 0}}, "zero for every class"),
        ({"trials": 0}, "trials"),
        ({"pruning_confidence": 0.7}, "at most 0.5"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(rw.InputError, match=message):
        rw.TreeClassifier(**parameters).fit(*rare_class(100, 0))


@pytest.mark.parametrize("most", [1, 3, 8])
def test_max_rules(most):
    X, y, _ = mixed_table(2, 3000)
    model = rw.RuleSetClassifier(max_rules=most).fit(X, y)
    assert len(model.to_rules()) == most < len(rw.RuleSetClassifier().fit(X, y).to_rules())
    assert model.score(X, y) > 0.5


def test_rules_drop_the_conditions_that_a_tree_must_repeat():
    X = pd.DataFrame(np.random.default_rng(0).random((2000, 6)) > 0.5, columns=list("abcdef"))
    y = (X.a & X.b) | (X.c & X.d) | (X.e & X.f)
    model = rw.RuleSetClassifier().fit(X, y)
    assert sorted(map(sorted, model.to_rules()["antecedent"])) == [
        [f"{first}=True", f"{second}=True"] for first, second in ("ab", "cd", "ef")
    ]
    assert model.score(X, y) == 1


@each_model
def test_noise_and_one_class_give_no_splits(model):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 5))
    assert len(np.unique(clone(model).fit(X, random.random(1000) < 0.3).predict(X))) == 1
    alone = clone(model).fit(X, ["only"] * 1000)
    assert alone.predict_proba(X[:1]).tolist() == [[1]]
    assert "only" in alone.to_text()


def conditions(X, y):
    model = rw.TreeClassifier().fit(X, y)
    assert model.score(X, y) == 1
    return model.node_table()["condition"].to_pylist()[1:]


def test_dates_are_cut_in_their_order():
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in range(100)]
    late = [day > datetime.date(2024, 3, 1) for day in days]
    assert conditions({"day": days}, late) == ["day<=2024-03-01", "day>2024-03-01"]
    model = rw.TreeClassifier().fit({"day": days}, late)
    assert model.predict({"day": ["2020-05-05", "2030-05-05"]}).tolist() == [False, True]
    with pytest.raises(rw.InputError, match="held dates"):
        model.predict({"day": [3]})
    times = pd.date_range("2024-01-01 00:07", periods=100, freq="17min")
    assert conditions(pd.DataFrame({"at": times}), times.hour >= 12)[0] == "at<=2024-01-01 12:00:00"


def test_ordered_categories_are_cut_in_their_order():
    order = ["XS", "S", "M", "L", "XL"]
    sizes = pd.Categorical([*order, None] * 20, order, ordered=True)
    found = conditions(pd.DataFrame({"size": sizes}), ["a", "a", "b", "a", "a", "a"] * 20)
    assert "size=M" in found
    assert {text.removesuffix(" or missing") for text in found} >= {"size in (XS, S)", "size in (L, XL)"}


@pytest.mark.parametrize(
    ("missing_class", "expected"),
    [("low", ["x<=5 or missing", "x>5"]), ("high", ["x<=5", "x>5 or missing"])],
)
def test_missing_values_join_the_side_that_suits_them(missing_class, expected):
    assert (
        conditions({"x": [1, 2, 8, 9, None] * 9}, ["low", "low", "high", "high", missing_class] * 9)
        == expected
    )
    assert conditions({"x": [1, 2, None] * 9}, [0, 0, 1] * 9) == ["x is known", "x is missing"]


@pytest.mark.parametrize(
    ("lower", "upper", "cut"),
    [(-0.0974138, -0.0774138, "-0.09"), (3, 4, "3"), (1.9, 3, "2"), (-2, 7, "0"), (1234.5, 1301, "1300")],
)
def test_a_threshold_is_the_shortest_that_separates(lower, upper, cut):
    assert conditions({"x": [lower, upper] * 9}, [0, 1] * 9)[0] == f"x<={cut}"


@each_model
def test_ids_are_passed_over(model):
    y = np.arange(200) >= 100
    X = {
        "name": [f"n{row}" for row in range(200)],
        "order_id": np.arange(200),
        "x": y ^ (np.arange(200) % 9 == 0),
    }
    with pytest.warns(rw.RulewoodWarning, match="columns 'name', 'order_id': a value for nearly every row"):
        model = clone(model).fit(X, y)
    assert model.feature_importances_.tolist() == [0, 0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(rw.C45Classifier(max_depth=1), n_estimators=15),
        AdaBoostClassifier(rw.ID3Classifier(max_depth=1), n_estimators=15),
        AdaBoostClassifier(rw.TreeClassifier(max_depth=1), n_estimators=15),
        AdaBoostClassifier(rw.RuleSetClassifier(max_rules=1), n_estimators=15),
        BaggingClassifier(rw.C45Classifier(), n_estimators=5, random_state=0),
        BaggingClassifier(rw.TreeClassifier(), n_estimators=5, random_state=0),
        BaggingClassifier(rw.RuleSetClassifier(), n_estimators=5, random_state=0),
        CalibratedClassifierCV(rw.RuleSetClassifier(), cv=3),
        GridSearchCV(rw.TreeClassifier(), {"trials": [1, 3]}, cv=2),
    ],
    ids=repr,
)
def test_inside_scikit_learns_ensembles_and_searches(model):
    X, y = load_breast_cancer(return_X_y=True)
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.89


def test_a_rule_brackets_a_condition_that_takes_missing_values():
    X = {"x": [1, 1, 1, 1, 9, None] * 40, "sky": ["sun"] * 120 + ["rain"] * 120}
    y = [x != 1 and sky == "rain" for x, sky in zip(*X.values(), strict=True)]
    assert "(x>5 or missing)" in rw.RuleSetClassifier(max_rules=1).fit(X, y).to_text()


def print_probabilities():
    rng = np.random.default_rng(0)
    X = {f"x{at}": rng.integers(0, 3 + 7 * at, 3_000) for at in range(8)}
    y = sum(column % 3 == 0 for column in X.values()) + rng.integers(0, 2, 3_000) > 3
    for rows in range(1_000, 3_000, 200):
        part = {name: column[:rows] for name, column in X.items()}
        print(rw.RuleSetClassifier().fit(part, y[:rows]).predict_proba(part)[:20].tolist())


@pytest.mark.slow
def test_a_rule_set_is_the_same_in_every_process():
    runs = (in_a_new_process(print_probabilities, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert len({run.stdout for run in runs}) == 1
