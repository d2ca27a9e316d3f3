"""A category with many values is used where it matters, and not where it is noise."""

import numpy as np
import pytest
from sklearn.base import clone

import rulewood as rw

REGRESSORS = [rw.ModelTreeRegressor(), rw.ModelTreeRegressor(leaves="mean")]


def table(n_rows, n_values, effect, skewed):
    """Twice `n_rows`, of which the second half is for scoring."""
    random = np.random.default_rng(n_values)
    codes, x = random.integers(n_values, size=2 * n_rows), random.random(2 * n_rows)
    noise = x * random.lognormal(size=2 * n_rows) if skewed else random.normal(size=2 * n_rows)
    y = 3 * x + effect * random.normal(size=n_values)[codes] + noise
    return {"x": x, "code": np.char.add("p", codes.astype(str))}, y


def scores(model, X, y):
    """Without the category, and with it."""
    half = len(y) // 2
    for names in (["x"], ["x", "code"]):
        model.fit({name: X[name][:half] for name in names}, y[:half])
        yield model.score({name: X[name][half:] for name in names}, y[half:])


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize(("n_rows", "n_values"), [(600, 150), (600, 400), (4000, 1000)])
def test_a_regression_tree_does_not_split_on_noise(model, skewed, n_rows, n_values):
    model = clone(model)
    without, beside = scores(model, *table(n_rows, n_values, 0, skewed))
    assert not any("code" in condition for condition in model.node_table()["condition"].to_pylist()[1:])
    assert beside > without - 0.01


@pytest.mark.parametrize("model", [rw.TreeClassifier(), rw.RuleSetClassifier()], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 6])
def test_a_classifier_does_not_split_on_noise(model, n_classes):
    X, y = table(2000, 500, 0, False)
    classes = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    assert clone(model).fit(X, classes).feature_importances_[1] < 0.02


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize(("n_rows", "n_values"), [(600, 100), (20_000, 2000)])
def test_a_regression_tree_splits_on_values_that_matter(model, n_rows, n_values):
    without, beside = scores(clone(model), *table(n_rows, n_values, 2, False))
    assert beside > without + 0.4
