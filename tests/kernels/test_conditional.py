"""The tail of a sum of hypergeometric counts, against a plain convolution."""

import numpy as np
import pytest
from scipy.stats import hypergeom

from rulewood._kernels.stats.hypergeometric import log_tails


def ours(counts, x, y, n):
    margins = (np.tile(np.asarray(values, np.int64), len(counts)) for values in (x, y, n))
    offsets = np.arange(len(counts) + 1) * len(x)
    return log_tails(np.asarray(counts, np.int64), offsets, *margins, np.zeros(1, np.int32))


def convolved(x, y, n):
    """The chance of at least 0, 1, 2..."""
    chances = np.ones(1)
    for left, right, total in zip(x, y, n, strict=True):
        own = np.exp(hypergeom.logpmf(np.arange(min(left, right) + 1), total, left, right))
        chances = np.trim_zeros(np.convolve(chances, own), "b")
    return np.cumsum(chances[::-1])[::-1]


SHAPES = {  # strata, their largest size, and the two shares
    "small": (4, 12, 0.4, 0.5),
    "common items": (20, 60, 0.9, 0.95),
    "tiny expected count": (30, 100_000, 0.00005, 0.0001),
    "one rare and one common": (10, 2000, 0.02, 0.9),
    "wide": (12, 3000, 0.2, 0.3),
    "wide and skewed": (12, 100_000, 0.005, 0.012),
    "many strata": (1200, 30, 0.05, 0.05),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_tail_is_within_a_hundredth_down_to_1e_250(shape):
    n_strata, largest, x_share, y_share = SHAPES[shape]
    rng = np.random.default_rng(0)
    n = rng.integers(1, largest, n_strata)
    x, y = rng.binomial(n, x_share), rng.binomial(n, y_share)
    exact = convolved(x, y, n)
    counts = np.flatnonzero(exact > 1e-250)
    assert exact[counts].min() < 0.05
    np.testing.assert_allclose(ours(counts, x, y, n), np.log(exact[counts]), atol=0.01)


def test_a_narrow_sum_is_exact():
    rng = np.random.default_rng(1)
    for _ in range(60):
        n = rng.integers(1, 40, rng.integers(1, 6))
        x, y = rng.integers(n + 1), rng.integers(n + 1)
        exact = convolved(x, y, n)
        np.testing.assert_allclose(ours(np.arange(len(exact)), x, y, n), np.log(exact), atol=1e-10)
        assert ours([len(exact)], x, y, n) == -np.inf


def test_the_logarithm_does_not_underflow():
    x, n = [5000, 3000], [10**9, 10**7]
    exact = sum(hypergeom.logpmf(count, total, count, count) for count, total in zip(x, n, strict=True))
    assert ours([8000], x, x, n)[0] == pytest.approx(exact, rel=1e-9)


def test_no_strata_leave_no_evidence():
    assert ours([0], [], [], []).tolist() == [0]
