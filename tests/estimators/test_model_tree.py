import pickle
import re

import numpy as np
import pyarrow as pa
import pytest
from sklearn.datasets import make_friedman1
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

import rulewood as rw
from tests.estimators.test_weights import NOT_REPEATS, whole_weights
from tests.trees.data import folds, mixed_table, public_table

BOTH = pytest.mark.parametrize("leaves", ["linear", "mean"])


def equations(model):
    return model.to_rules()["equation"].to_pylist()


def test_two_lines_that_cancel_are_found():
    x, switch, other = np.random.default_rng(0).uniform(-1, 1, (3, 600)).round(2)
    model = rw.ModelTreeRegressor().fit(
        {"x": x, "switch": switch, "other": other}, np.where(switch > 0.3, 3 * x, 1 - x)
    )
    assert equations(model) == ["target = 1 - 1*x", "target = 0 + 3*x"]
    assert model.feature_importances_[2] == 0


@pytest.mark.parametrize("kind", [float, bool])
def test_terms_that_matter_only_in_a_branch_are_found_in_a_wide_table(kind):
    numbers = np.random.default_rng(0).uniform(-1, 1, (120, 1500)).round(2)
    X = {f"x{at}": column > 0 if kind is bool else column for at, column in enumerate(numbers)}
    side = np.where(X["x110"] > 0, 1, -1)
    y = 2 * X["x3"] + side * (4 + X["x70"] - X["x90"]) + np.random.default_rng(1).normal(0, 0.1, 1500)
    model = rw.ModelTreeRegressor().fit(X, y)
    assert model.get_n_leaves() == 2
    assert sorted(np.argsort(model.feature_importances_)[-4:]) == [3, 70, 90, 110]
    assert model.score(X, y) > 0.99


def test_categories_are_grouped_by_their_slopes_and_are_terms():
    random = np.random.default_rng(0)
    x, kind, rush = random.normal(size=900), random.choice(list("abcdef"), 900), random.random(900) < 0.3
    y = np.where(np.isin(kind, list("ade")), 2 * x, -2 * x) + 5 * rush
    rules = rw.ModelTreeRegressor().fit({"x": x, "kind": kind, "rush": rush}, y).to_rules()
    assert rules["antecedent"].to_pylist() == [["kind in (a, d, e)"], ["kind in (b, c, f)"]]
    assert rules["equation"][1].as_py() == "target = 0 - 2*x + 5*[rush=True]"


def test_an_ordered_category_is_cut_in_its_order():
    codes = np.tile([0, 1, 4, 5], 50)
    sizes = pa.array(["XS", "S", "M", "L", "XL", "XXL"])
    X = {"size": pa.DictionaryArray.from_arrays(codes, sizes, ordered=True), "x": np.arange(200) % 7}
    model = rw.ModelTreeRegressor().fit(X, np.where(codes < 3, X["x"], -X["x"]))
    first, second = (rule[0] for rule in model.to_rules()["antecedent"].to_pylist())
    assert first.startswith("size in (XS, S")
    assert second.endswith("XL, XXL)")


def test_a_second_cut_of_an_ordered_category_lists_only_the_labels_that_arrive():
    codes, x = np.arange(300) % 3, np.arange(300) % 7
    size = pa.DictionaryArray.from_arrays(codes, pa.array(["S", "M", "L"]), ordered=True)
    model = rw.ModelTreeRegressor().fit({"size": size, "x": x}, x * np.array([9, 2, 1])[codes])
    assert model.node_table()["condition"].to_pylist() == [
        None,
        "size=S",
        "size in (M, L)",
        "size=M",
        "size=L",
    ]


@BOTH
@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ({"x": [1]}, [7]),
        ({"x": range(50)}, [0.1] * 50),
        ({"x": [None] * 50}, range(50)),
        ({"name": [f"n{at}" for at in range(50)]}, range(50)),
        ({"x": [np.inf, -np.inf] * 25}, [1e308, -1e308] * 25),
        ({"x": np.arange(50) * 1e-200}, np.arange(50) * 1e100),
    ],
)
def test_degenerate_tables_give_a_model_that_saves(leaves, X, y, tmp_path):
    rw.ModelTreeRegressor(leaves=leaves).fit(X, list(y)).save(tmp_path / "m.json")
    model = rw.load(tmp_path / "m.json")
    assert min(y) <= model.predict(X)[0] <= max(y)
    assert all([model.to_text(), model.to_sql(dialect="ansi"), model.split_table().schema])


def test_a_slope_that_no_float_holds_is_refused():
    with pytest.raises(rw.LimitError, match="Rescale"):
        rw.ModelTreeRegressor().fit({"x": np.arange(50) * 1e-200}, np.arange(50) * 1e200)


def test_a_date_is_a_term_in_days():
    days = np.datetime64("2024-01-01") + np.arange(61)
    assert equations(rw.ModelTreeRegressor().fit({"day": days}, 0.5 * np.arange(61))) == [
        "target = 15 + 0.5*days(day - 2024-01-31)"
    ]


def test_the_printed_equations_predict_as_the_model_does():
    X, y = make_friedman1(800, 6, noise=0.5, random_state=0)
    X[:, 3] += 1e6
    parts = rw.ModelTreeRegressor().fit(X, y).explain(X).to_pylist()
    printed = [
        eval(part["equation"].partition("=")[2], {f"x{at}": x for at, x in enumerate(row)})
        for part, row in zip(parts, X, strict=True)
    ]
    assert np.median(np.abs(np.subtract(printed, [part["prediction"] for part in parts]))) < 0.02


@BOTH
@pytest.mark.parametrize("draw", ["normal", "lognormal"])
def test_noise_gives_one_leaf(leaves, draw):
    random = np.random.default_rng(0)
    X = {
        **{f"x{at}": random.random(1500) for at in range(6)},
        "kind": random.choice(list("abcdefghijkl"), 1500),
    }
    sizes = [
        rw.ModelTreeRegressor(leaves=leaves).fit(X, getattr(random, draw)(size=1500)).get_n_leaves()
        for _ in range(10)
    ]
    assert sizes.count(1) >= 9


@BOTH
@pytest.mark.parametrize(("scale", "shift"), [(1, 100), (1e-6, 0), (-3, 1e6), (1e200, 0), (1e-200, 0)])
def test_the_target_may_be_shifted_and_scaled(leaves, scale, shift):
    table, _, y = mixed_table(0, 600, missing=0.05)
    plain, moved = (rw.ModelTreeRegressor(leaves=leaves).fit(table, each) for each in (y, y * scale + shift))
    assert plain.get_n_leaves() > 1
    assert (moved.predict(table) - shift) / scale == pytest.approx(plain.predict(table), abs=1e-6)


@BOTH
def test_ids_are_passed_over(leaves):
    x = np.random.default_rng(0).random(300)
    X, y = (
        {"order_id": np.argsort(np.argsort(x)), "name": [f"n{at}" for at in range(300)], "x": x},
        np.sin(6 * x),
    )
    with pytest.warns(rw.RulewoodWarning, match="like an id"):
        assert rw.ModelTreeRegressor(leaves=leaves).fit(X, y).feature_importances_.tolist() == [0, 0, 1]


def test_collinear_constant_and_empty_columns_do_no_harm():
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    X = {"a": a, "again": a, "b": b, "twice": 2 * b + 1, "same": np.full(200, 0.1), "none": a * np.nan}
    assert equations(rw.ModelTreeRegressor().fit(X, 2 * a - b)) == ["target = 0 + 2*a - 1*b"]


def test_a_missing_number_counts_as_the_mean_and_may_be_a_term():
    x = np.arange(31.0)
    assert rw.ModelTreeRegressor().fit({"x": x}, 2 * x).predict({"x": [None, np.nan]}) == pytest.approx(
        [30, 30]
    )
    model = rw.ModelTreeRegressor().fit({"x": np.append(x, [np.nan] * 5)}, np.append(2 * x, [50] * 5))
    assert equations(model) == ["target = 0 + 2*x + 20*[x is missing]"]
    assert model.predict({"x": [np.nan, 4]}) == pytest.approx([50, 8], abs=1e-4)


def test_wild_values_give_tame_predictions():
    X, y = make_friedman1(500, 5, random_state=0)
    X[:3, 0] = np.inf, -np.inf, 1e300
    wild = np.random.default_rng(0).choice([np.inf, -np.inf, 1e308, -1e9, np.nan, 0.5], (500, 5))
    predicted = rw.ModelTreeRegressor().fit(X, y).predict(wild)
    assert y.min() - 0.11 * np.ptp(y) < predicted.min() <= predicted.max() < y.max() + 0.11 * np.ptp(y)


def test_a_wide_table_keeps_its_telling_terms():
    random = np.random.default_rng(0)
    X = {**{f"x{at}": random.normal(size=300) for at in range(300)}, "kind": random.choice(list("abc"), 300)}
    model = rw.ModelTreeRegressor().fit(X, 2 * X["x299"] + 3 * (X["kind"] == "c"))
    assert equations(model) == ["target = 0 + 2*x299 + 3*[kind=c]"]


@BOTH
def test_the_limits_hold(leaves):
    X, y = make_friedman1(1500, 5, random_state=0)
    assert rw.ModelTreeRegressor(leaves=leaves, max_leaves=5).fit(X, y).get_n_leaves() == 5
    assert rw.ModelTreeRegressor(leaves=leaves, max_depth=2).fit(X, y).get_depth() == 2
    model = rw.ModelTreeRegressor(leaves=leaves, min_samples_leaf=200).fit(X, y)
    assert min(model.to_rules()["count"].to_pylist()) >= 200
    assert model.to_rules()["count"] == model.to_rules(X, y)["count"]
    assert sum(model.split_table()["chosen"].to_pylist()) == model.get_n_leaves() - 1
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_the_tree_is_the_same_on_any_threads():
    X, y = make_friedman1(70_000, 5, noise=1, random_state=0)
    one, three = (rw.ModelTreeRegressor(max_leaves=4, n_jobs=n).fit(X, y).predict(X) for n in (1, 3))
    assert np.array_equal(one, three)


@pytest.mark.parametrize("bad", [{"leaves": "cubic"}, {"max_leaves": 0}, {"min_samples_leaf": 0}])
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(rw.InputError, match=re.escape(*bad)):
        rw.ModelTreeRegressor(**bad).fit([[1]], [1])


@pytest.mark.slow
@whole_weights
@BOTH
def test_scikit_learns_checks(leaves):
    check_estimator(rw.ModelTreeRegressor(leaves=leaves), on_skip=None, expected_failed_checks=NOT_REPEATS)


@pytest.mark.slow
def test_the_error_is_within_three_percent_of_cubists(shared):
    ratios = []
    for name, cubist in (("student-por", 1.25403), ("abalone", 2.1338), ("concrete", 5.82468)):
        X, y = public_table(shared, name)
        y = y.column(0).to_numpy()
        predicted = cross_val_predict(
            rw.ModelTreeRegressor(), X.to_pandas(), y, cv=PredefinedSplit(folds(shared, name))
        )
        ratios.append(np.sqrt(np.mean((predicted - y) ** 2)) / cubist)
    assert np.mean(ratios) < 1.03
