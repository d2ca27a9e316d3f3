"""The kernel against trying every condition."""

import math

import numpy as np
import pytest
from scipy.special import xlogy

from rulewood._kernels.trees.segments import SegmentScorer, histograms, select


def likelihood(y):
    return xlogy(y.sum(), y.mean()) + xlogy((1 - y).sum(), 1 - y.mean())


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("seed", range(10))
def test_the_best_condition_of_an_ordered_column(kind, seed):
    random, n_bins = np.random.default_rng(seed), 12
    bins = random.integers(n_bins + 1, size=(900, 2)).astype(kind)
    y = 1.0 * (random.random(900) < random.random(n_bins + 1)[bins[:, 1]] ** 2)
    allowed = random.random(n_bins + 1) < 0.7
    rows = select(bins[:, 0].copy(), np.arange(900, dtype=np.int32), allowed.tobytes())
    assert rows.tolist() == np.flatnonzero(allowed[bins[:, 0]]).tolist()
    offsets = np.array([0, 13, 26], np.int64)
    sums = histograms(bins, y, rows, offsets)
    assert sums[13:].T.tolist() == [np.bincount(bins[rows, 1], each, 13).tolist() for each in (None, y[rows])]

    def score(start, stop):
        inside = allowed[bins[:, 0]] & (bins[:, 1] >= start) & (bins[:, 1] < stop)
        if inside.sum() < 30 or y[inside].mean() <= max(y[rows].mean(), y.mean()):
            return -math.inf
        price = 1 if start == n_bins else (0, 2, 6)[(start > 0) + (stop < n_bins)]
        return likelihood(y[inside]) + likelihood(y[~inside]) - likelihood(y) - price

    runs = [(start, stop) for stop in range(n_bins + 1) for start in range(stop)] + [(n_bins, n_bins + 1)]
    best = max(runs, key=lambda run: score(*run))
    scores, _, flags = SegmentScorer(900, y.sum(), 1, y.mean(), 30).best(sums, offsets, np.ones(2, np.uint8))
    assert scores[1] == pytest.approx(score(*best))
    assert np.flatnonzero(flags[13:]).tolist() == list(range(*best))
