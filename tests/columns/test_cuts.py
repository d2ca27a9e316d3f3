import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._columns.cuts import equal_frequency_cuts


def entropy(rows):
    return -sum(n / len(rows) * math.log2(n / len(rows)) for n in Counter(c for _, c in rows).values())


def naive_cuts(rows):
    """Fayyad and Irani's recursion over sorted (value, class) pairs, trying every gap."""
    n = len(rows)
    gaps = [at for at in range(1, n) if rows[at - 1][0] < rows[at][0]]
    if not gaps:
        return []
    at = min(gaps, key=lambda at: round(at * entropy(rows[:at]) + (n - at) * entropy(rows[at:]), 8))
    low, high = rows[:at], rows[at:]
    gain = entropy(rows) - (at * entropy(low) + (n - at) * entropy(high)) / n
    k, k1, k2 = (len({c for _, c in part}) for part in (rows, low, high))
    delta = math.log2(3**k - 2) - (k * entropy(rows) - k1 * entropy(low) - k2 * entropy(high))
    if gain <= (math.log2(n - 1) + delta) / n:
        return []
    return [*naive_cuts(low), (low[-1][0] + high[0][0]) / 2, *naive_cuts(high)]


def test_mdl_agrees_with_the_naive_recursion():
    rng, n_cuts = np.random.default_rng(0), 0
    for _ in range(300):
        n, n_values, n_classes = rng.integers(1, 120), rng.integers(1, 60), rng.integers(1, 7)
        values = rng.integers(0, n_values, n)
        noise = rng.random(n) < rng.choice([0, 0.05, 0.3])
        classes = np.where(noise, rng.integers(0, n_classes, n), values * 5 // n_values % n_classes)
        expected = naive_cuts(sorted(zip(values.tolist(), classes.tolist(), strict=True)))
        assert rw.cut_points(values, classes) == expected
        n_cuts += len(expected)
    assert n_cuts > 300


def test_iris_cuts(shared):
    table = rw.read_table(shared / "data/tables/iris.csv")
    cuts = [rw.cut_points(column, table.columns[-1]) for column in table.columns[:4]]
    assert cuts == [[5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75]]


@pytest.mark.parametrize("column", [list, tuple, np.array, pd.Series, pl.Series, pa.array])
def test_any_kind_of_column_with_missing_cells(column):
    values = [1.0] * 9 + [2.0] * 9 + [math.nan, 1.2]
    assert rw.cut_points(column(values), column(["a"] * 9 + ["b"] * 10 + [None])) == [1.5]


@pytest.mark.parametrize(
    ("low", "high", "kind", "cut"),
    [
        (3.3, 3.4, "f8", 3.35),
        (1.9, 3, "f4", 2.45),
        (20260300, 20260301, "i8", 20260300.5),
        (0, math.inf, "f8", 0),
    ],
)
def test_a_cut_is_a_short_midpoint(low, high, kind, cut):
    assert rw.cut_points(np.repeat([low, high], 9).astype(kind), np.repeat([0, 1], 9)) == [cut]


@pytest.mark.parametrize(
    ("values", "classes"),
    [([], []), ([1], ["a"]), ([1, 2], ["a", "a"]), ([1, 1], ["a", "b"]), ([None], ["a"])],
)
def test_nothing_to_cut(values, classes):
    assert rw.cut_points(values, classes) == []


def test_many_classes_and_many_cuts():
    values = np.arange(150_000)
    assert rw.cut_points(values, values // 150) == [edge - 0.5 for edge in range(150, 150_000, 150)]


@pytest.mark.parametrize(("values", "classes"), [(["a", "b"], [0, 1]), ([1, 2, 3], [0, 1]), (5, 1)])
def test_bad_columns_are_refused(values, classes):
    with pytest.raises(rw.InputError):
        rw.cut_points(values, classes)


@pytest.mark.parametrize(
    ("values", "n_bins", "cuts"),
    [
        (range(1, 10), 3, [3.5, 6.5]),
        ([1, 2, 3, 4, 5, math.nan], 2, [3.5]),
        ([0] * 98 + [1] * 2, 3, [0.5]),
        ([0] * 98 + [1, 2], 3, [0.5, 1.5]),
        ([0] * 97 + [1, 2, 3], 3, [0.5]),
        ([1, 2], 10**30, [1.5]),
        ([7, 7], 3, []),
        ([], 3, []),
    ],
)
def test_equal_frequency(values, n_bins, cuts):
    assert equal_frequency_cuts(np.array(values, float), n_bins) == cuts


def test_equal_frequency_bins_differ_by_at_most_one_row():
    rng = np.random.default_rng(1)
    for n, n_bins in rng.integers(2, [200, 12], (100, 2)):
        values = rng.normal(size=n)
        edges = [-math.inf, *equal_frequency_cuts(values, n_bins), math.inf]
        sizes = [((low < values) & (values <= high)).sum() for low, high in pairwise(edges)]
        assert len(sizes) == min(n, n_bins)
        assert max(sizes) - min(sizes) <= 1
