"""The kernels of the recommended trees, each beside a search of every possibility."""

from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._columns.cuts import shortest_cuts
from rulewood._columns.features import Condition
from rulewood._kernels.trees.binning import best_cut
from rulewood._kernels.trees.walk import cheapest_subtree
from rulewood._runtime.job import Job
from rulewood._trees.dataset import Dataset
from rulewood._trees.growing import Recipe, grow_model
from rulewood._trees.rule_learning import RowSets


@pytest.mark.parametrize("kind", ["number", "category"])
@pytest.mark.parametrize("seed", range(12))
def test_a_two_way_split_is_the_best_of_all(seed, kind):
    random = np.random.default_rng(seed)
    codes = random.integers(-(seed % 2), 5, 90)
    n_classes = 3 if kind == "number" else 2
    y = (random.permutation(6)[codes] // 2 + (random.random(90) < 0.3)) % n_classes
    weights = None if seed % 3 else random.random(90) + 0.5
    column = pa.array(codes if kind == "number" else codes.astype(str), mask=codes < 0)
    if kind == "number":
        sides = [(codes <= cut) & ((codes >= 0) | joins) for cut in range(5) for joins in (True, False)]
    else:
        sides = [np.isin(codes, part) for size in (1, 2, 3) for part in combinations(range(-1, 5), size)]

    def gain(side):
        own = np.ones(90) if weights is None else weights
        return rw.information_gain([np.bincount(y, own * rows, n_classes) for rows in (side, ~side)])

    with Job("test") as job:
        data = Dataset({"x": column}, y, weights, job, regression=False, style="recommended")
        model = grow_model(data, Recipe(binary=True, min_leaf=0.1, max_depth=1), job)
        reached = model.stops(data.rows, job)
    assert set(reached) == {1, 2}
    assert gain(reached == 1) == pytest.approx(max(map(gain, sides)))
    assert model.candidates().score[0] == pytest.approx(gain(reached == 1))


def test_a_split_that_gains_only_with_the_next_is_made(tmp_path):
    X = np.random.default_rng(0).random((600, 2))
    y = (X[:, 0] > 0.5) ^ (X[:, 1] > 0.5)
    rw.TreeClassifier().fit(X[:300], y[:300]).save(tmp_path / "model.json")
    assert rw.load(tmp_path / "model.json").score(X[300:], y[300:]) > 0.9


def test_wrong_labels_among_many_classes_grow_few_leaves():
    random = np.random.default_rng(0)
    X = random.random((4000, 8))
    y = np.where(random.random(4000) < 0.5, random.integers(10, size=4000), (10 * X[:, 0]).astype(int))
    assert 10 <= rw.TreeClassifier().fit(X, y).get_n_leaves() <= 12


def test_values_are_grouped_by_their_class_among_many_classes():
    codes = np.arange(600) % 12
    model = rw.TreeClassifier().fit({"x": np.array(list("abcdefghijkl"))[codes]}, codes % 4)
    assert sorted(model.to_rules()["count"].tolist()) == [150] * 4


@pytest.mark.parametrize("seed", range(10))
def test_the_cheapest_subtree(seed):
    random = np.random.default_rng(seed)
    parent = np.array([-1, *(random.integers(node) for node in range(1, 14))])
    costs = random.random(14) * (14 - np.arange(14)) ** 2

    def least(node):
        children = np.flatnonzero(parent == node)
        below = [leaf for child in children for leaf in least(child)]
        return below if len(children) and costs[below].sum() < costs[node] else [node]

    assert np.flatnonzero(cheapest_subtree(parent, costs)).tolist() == sorted(least(0))


@pytest.mark.parametrize("seed", range(10))
def test_the_best_cut_of_a_tail(seed):
    random = np.random.default_rng(seed)
    values, labels, weights = (
        np.sort(random.integers(15, size=40)) * 1.0,
        random.integers(3, size=40),
        random.random(40),
    )

    def error(part):
        flags = np.eye(3)[labels[part]]
        return weights[part] @ ((flags - np.average(flags, 0, weights[part])) ** 2).sum(axis=1)

    gaps = np.flatnonzero(np.diff(values)) + 1
    expected = min(gaps, key=lambda gap: error(slice(gap)) + error(slice(gap, None)))
    assert best_cut(values, labels, weights, weights, 3) == expected


@pytest.mark.parametrize("seed", range(10))
def test_a_rule_drops_the_conditions_that_a_plain_count_would(seed):
    random = np.random.default_rng(seed)
    X = random.random((300, 5))
    y = ((X[:, 0] < 0.6) & (X[:, 1] < 0.6)) + (random.random(300) < 0.2) * 1
    weights = random.random(300) + 0.1 if seed % 2 else np.ones(300)

    def saving(columns):
        return weights @ ((X[:, columns] <= 0.6).all(axis=1) * np.where(y == 1, 1, -1))

    kept = list(range(5))
    while saving(shorter := max(([c for c in kept if c != gone] for gone in kept), key=saving)) >= saving(
        kept
    ):
        kept = shorter
    with Job("test") as job:
        data = Dataset(X, y, weights, job, regression=False, style="recommended")
        sets = RowSets(data, weights, [Condition(at, data.features[at], "<=", 0.6) for at in range(5)], job)
    assert sets.covers.class_weights(sets.all) == pytest.approx(np.bincount(y, weights))
    assert sets.covers.widen(range(5), sets.all, 1) == (tuple(kept), pytest.approx(saving(kept)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shortest_cuts_separate_and_no_shorter_would(dtype):
    random = np.random.default_rng(0)
    lower = (random.integers(-999, 999, 300) / 100).astype(dtype)
    upper = ((np.rint(lower * 100.0) + random.integers(1, 200, 300)) / 100).astype(dtype)
    cuts = shortest_cuts(lower.astype(float), upper.astype(float), np.full(300, dtype == np.float32))
    for low, high, cut in zip(lower, upper, cuts.tolist(), strict=True):
        tried = np.arange(-10_000, 12_000, 5) / 1000
        fitting = tried[(float(low) <= tried) & (tried.astype(dtype) < high)]
        assert float(low) <= cut
        assert dtype(cut) < high
        digits = [len(repr(each).replace(".", "").strip("-0")) for each in (cut, *fitting.tolist())]
        assert digits[0] == min(digits)
