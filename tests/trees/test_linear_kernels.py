"""The model tree's kernels against plain least squares."""

import numpy as np
import pytest

from rulewood._kernels.trees.regression import CutSearch, Design, select

STOP = np.zeros(1, np.int32)


@pytest.mark.parametrize("seed", range(10))
def test_the_design_matrix_sums_as_the_dense_one_does(seed):
    random = np.random.default_rng(seed)
    numbers = np.where(random.random((50, 4)) < 0.2, np.nan, random.normal(size=(50, 4)))
    indicators = np.stack([random.choice([-1, 0, 1], 50), random.choice([-1, 2], 50)], axis=1).astype(
        np.int32
    )
    weights, rows = random.random(50), random.permutation(50)[: 20 + seed].astype(np.int32)
    design = Design(numbers, indicators, 3, weights, STOP)
    mean, low, high = design.ranges(rows)
    own = np.ma.masked_invalid(numbers[rows])
    assert mean == pytest.approx(np.ma.average(own, axis=0, weights=weights[rows]).data)
    assert (low.tolist(), high.tolist()) == (own.min(axis=0).tolist(), own.max(axis=0).tolist())
    dense = np.column_stack(
        [*((indicators[rows] == term).any(axis=1) for term in range(3)), (own - mean).filled(0)]
    )
    products = np.triu(dense.T @ (weights[rows, None] * dense))
    assert design.products(rows, mean, np.arange(2), np.arange(4)) == pytest.approx(products)
    products[:2] = 0
    some = np.ix_([0, 1, 2, 4, 6], [0, 1, 2, 4, 6])
    assert design.products(rows, mean, np.array([1]), np.array([1, 3])) == pytest.approx(products[some])
    coefficients = random.normal(size=6) * (random.random(6) < 0.7)
    residuals = dense @ np.append(-coefficients, 1)
    expected = np.array([weights[rows] @ dense**2, weights[rows] * residuals @ dense])
    assert design.pulls(rows, mean, coefficients) == pytest.approx(expected)
    terms, places, factors = np.array([6, 2, 0, 3]), np.array([0, 0, 1, 0, 1, 2, 3]), random.random(7)
    found = design.standardized(rows, terms, places, np.append([0, 0, 0], mean), factors)
    assert found == pytest.approx((dense * factors)[:, terms])


@pytest.mark.parametrize("seed", range(20))
def test_no_single_step_improves_the_chosen_terms(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(60, 6)) @ (np.eye(6) + random.normal(size=(6, 6)))
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    y = X @ (random.normal(size=7) * (random.random(7) < 0.5)) + random.normal(size=60)
    both = np.column_stack([X, y])
    slopes = select(both.T @ both, 60, np.full(7, 4.0), np.ones(7), 1e-12)
    chosen = set(np.flatnonzero(slopes).tolist())

    def log_error(terms):
        return np.log(((y - X[:, sorted(terms)] @ np.linalg.lstsq(X[:, sorted(terms)], y)[0]) ** 2).sum())

    assert not {0, 1, 6} <= chosen
    assert slopes[sorted(chosen)] == pytest.approx(np.linalg.lstsq(X[:, sorted(chosen)], y)[0])
    for term in range(7):
        gain = (60 - len(chosen | {term}) - 1) * (log_error(chosen - {term}) - log_error(chosen | {term}))
        assert (gain >= 4) == (term in chosen)


def deviation(values, weights, rows):
    """The weight times the standard deviation around a ridge regression of the last column on the others."""
    X, y, weights = np.column_stack([np.ones(rows.sum()), values[rows, :-1]]), values[rows, -1], weights[rows]
    pull = X.T @ (weights * y)
    slopes = np.linalg.solve(X.T @ (weights[:, None] * X) + np.diag([0] + [1] * (X.shape[1] - 1)), pull)
    return np.sqrt(weights.sum() * (weights @ y**2 - slopes @ pull))


@pytest.mark.parametrize("seed", range(18))
def test_the_best_cut_is_the_best_of_all(seed):
    random = np.random.default_rng(seed)
    n_regressors, has_own = seed % 9, seed // 9
    values, weights = random.normal(size=(120, n_regressors + has_own + 1)), random.random(120) + 0.5
    keys = random.integers(3, 13 + seed % 2, 120).astype(np.int32)
    missing = keys == 13
    search = CutSearch(values, weights, np.empty(0), n_regressors, 20, 0, STOP)
    cuts = [
        (deviation(values, weights, left) + deviation(values, weights, ~left), last, missing_left)
        for last in range(3, 13)
        for missing_left in (False, True)
        if min(weights[left := (keys <= last) | (missing & missing_left)].sum(), weights[~left].sum()) >= 20
    ]
    before, after, *cut = search.best(keys, 13, n_regressors if has_own else -1, True)
    assert (before, after) == pytest.approx((deviation(values, weights, keys > 0), min(cuts)[0]))
    assert tuple(cut) == min(cuts)[1:]


@pytest.mark.parametrize("n_regressors", [0, 3, 8])
def test_the_sums_of_categories_and_the_promise_of_a_column(n_regressors):
    random = np.random.default_rng(n_regressors)
    values, weights = random.normal(size=(120, n_regressors + 1)), random.random(120) + 0.5
    keys = random.integers(3, 13, (2, 120)).astype(np.int32)
    search = CutSearch(values, weights, np.empty(0), n_regressors, 20, 0, STOP)
    x = np.column_stack([np.ones(120), values[:, :-1]])
    pulls, members = x * values[:, -1:], (np.arange(13)[:, None] == keys[0]) * weights
    assert search.category_sums(keys[0], 13) == pytest.approx(members @ np.array([x**2, pulls, pulls**2]))

    def score(left):
        low, high = weights * left, weights * ~left
        if min(low.sum(), high.sum()) < 20:
            return 0
        difference = low @ pulls / low.sum() - high @ pulls / high.sum()
        return difference @ difference / (1 / low.sum() + 1 / high.sum())

    assert search.promises(keys) == pytest.approx([max(score(own <= at) for at in range(13)) for own in keys])


@pytest.mark.parametrize("last", [30, 255, 256, 1234, 4900])
def test_the_search_closes_in_on_a_step(last):
    keys = np.random.default_rng(0).permutation(5000).astype(np.int32)
    search = CutSearch((keys > last)[:, None] * 1.0, np.ones(5000), np.empty(0), 0, 20, 1e-9, STOP)
    assert search.best(keys, 5000, -1, True)[2] == last
