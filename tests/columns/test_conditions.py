import numpy as np
import pytest

from rulewood._columns import cuts, kinds


def test_the_notation():
    assert kinds.interval("x", None, 2.45) == "x<=2.45"
    assert kinds.interval("x", 2.45, 75.0) == "2.45<x<=75"
    assert kinds.interval("x", -0.0, None) == "x>0"
    assert kinds.one_of("colour", ["red"]) == "colour=red"
    assert kinds.one_of("colour", ["red", 'a, "b"']) == 'colour in (red, "a, ""b""")'


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_midpoint_has_no_stray_digits(dtype):
    lower, upper = np.array([[1.9, 3.3, 1e-30], [3, 3.4, 2e-30]], dtype)
    assert cuts.midpoints(lower, upper).tolist() == [2.45, 3.35, 1.5e-30]


def test_a_midpoint_is_rounded_to_twelve_digits():
    lower = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-25, 25).repeat(10)
    upper = lower + np.abs(lower) / 3
    expected = [float(f"{middle:.12g}") for middle in lower / 2 + upper / 2]
    assert cuts.midpoints(lower, upper).tolist() == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_cut_separates_neighbours_in_either_precision(dtype):
    drawn = np.random.default_rng(0).normal(size=600) * 10.0 ** np.arange(-30, 30).repeat(10)
    lower = np.array([*drawn, 0, -np.inf], dtype)
    upper = np.nextafter(lower, dtype(np.inf))
    for found in (cuts.midpoints(lower, upper), cuts.cuts_at(lower)):
        with np.errstate(over="ignore"):
            assert ((lower <= found) & (found < upper) & (found.astype(dtype) < upper)).all()
