import pytest

import rulewood as rw


def test_textbook_values():
    entropies = [rw.entropy(counts) for counts in ([29, 35], [21, 5], [8, 30], [4, 0])]
    assert entropies == pytest.approx([0.993651, 0.706274, 0.742488, 0], abs=1e-6)
    assert rw.information_gain([[21, 5], [8, 30], [0, 0]]) == pytest.approx(0.265875, abs=1e-6)
    assert rw.sdr([[8, 14, 11], [11, 19, 9], [18, 6], []]) == pytest.approx(0.320155, abs=1e-6)
    assert rw.sdr([[8, 14, 11, 6, 9], [11, 18, 19]]) == pytest.approx(1.319491, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("entropy", [1, -1]),
        ("entropy", [0, 0]),
        ("entropy", ["yes", "no"]),
        ("information_gain", [[1, 2], [3]]),
        ("information_gain", [1, 2]),
        ("sdr", [1, 2]),
        ("sdr", [[float("nan")]]),
        ("sdr", []),
    ],
)
def test_other_input_is_refused(name, argument):
    with pytest.raises(rw.InputError, match="such as"):
        getattr(rw, name)(argument)


def test_huge_and_tiny_values():
    assert rw.entropy([1e308, 1e308]) == 1
    for unit in (1e200, 1e-200):
        assert rw.sdr([[unit], [3 * unit]]) / unit == pytest.approx(1)
