import numpy as np
import pytest

from rulewood._transactions.sets import Sets
from tests.brute import as_lists, as_sets


def random_lists(rng):
    return [rng.integers(-1, 70, rng.choice([0, 1, 3, 8, 100])).tolist() for _ in range(200)]


@pytest.mark.parametrize("seed", range(3))
def test_operations_equal_those_on_python_sets(seed):
    rng = np.random.default_rng(seed)
    first, second = random_lists(rng), random_lists(rng)
    a, b = as_sets(first).tidied(), as_sets(second).tidied()
    assert as_lists(a) == [sorted(set(codes) - {-1}) for codes in first]
    assert as_lists(a.union(b)) == [sorted({*x, *y} - {-1}) for x, y in zip(first, second, strict=True)]
    positions = rng.integers(0, 200, 50)
    assert as_lists(as_sets(first).take(positions)) == [first[at] for at in positions]
    assert as_lists(Sets.joined([a.slice(5, 9), b, a.slice(0, 0)])) == as_lists(a)[5:9] + as_lists(b)
    assert a.holds_any(np.arange(70) < 4).tolist() == [bool({0, 1, 2, 3} & set(codes)) for codes in first]


@pytest.mark.parametrize("position", [-1, 2])
def test_a_position_outside_is_refused(position):
    with pytest.raises(IndexError):
        as_sets([[1], [2]]).take([position])
