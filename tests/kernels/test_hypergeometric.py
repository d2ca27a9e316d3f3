import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from rulewood._kernels.stats.hypergeometric import quantile_99, tails, two_sided


def columns(tables):
    return np.array(tables, np.int64).T


def ways(x, y, n):
    return [math.comb(y, k) * math.comb(n - y, x - k) for k in range(min(x, y) + 1)]


def every_table(n):
    for x in range(n + 1):
        for y in range(n + 1):
            yield x, y, range(max(0, x + y - n), min(x, y) + 1)


@pytest.mark.parametrize("n", [0, 1, 2, 8, 25, 56, 57, 64])
def test_every_small_table_matches_counting(n):
    tables, expected = [], []
    for x, y, counts in every_table(n):
        each, total = ways(x, y, n), math.comb(n, x)
        quantile = next(k for k in counts if 100 * sum(each[: k + 1]) >= 99 * total)
        for a in counts:
            no_likelier = sum(way for way in each if way <= each[a])
            tables.append((a, x, y, n))
            expected.append((sum(each[a:]) / total, sum(each[:a]) / total, no_likelier / total, quantile))
    at_least, fewer, both_sides, quantiles = np.transpose(expected)
    found = tails(*columns(tables))
    np.testing.assert_allclose(found[:2], [at_least, fewer], rtol=0 if n <= 56 else 1e-12)
    np.testing.assert_allclose(found[2], np.log(at_least), rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(two_sided(*columns(tables)), both_sides, rtol=1e-12)
    np.testing.assert_array_equal(quantile_99(*columns(tables)), quantiles)


def log_factorial(k):
    if k < 500:
        return Decimal(math.factorial(k)).ln()
    k, two_pi = Decimal(k), Decimal("6.283185307179586476925286766559")
    return k * k.ln() - k + (two_pi * k).ln() / 2 + 1 / (12 * k) - 1 / (360 * k**3) + 1 / (1260 * k**5)


def log_tail_in_40_digits(a, x, y, n):
    b, c, d = x - a, y - a, n - x - y + a
    with localcontext(prec=40):
        first = sum(map(log_factorial, (x, y, n - x, n - y))) - sum(map(log_factorial, (n, a, b, c, d)))
        term = total = Decimal(1)
        while term > total * Decimal("1e-18"):
            a, d = a + 1, d + 1
            term *= Decimal(b * c) / (a * d)
            total, b, c = total + term, b - 1, c - 1
        return float(first + total.ln())


def tables_around_the_mean(rng, n, how_many):
    for _ in range(how_many):
        x, y = (
            int(n * share) + 1 for share in rng.choice([1e-4, 0.01, 0.3, 0.5, 0.97], 2) * rng.uniform(0.7, 1)
        )
        spread = math.sqrt(x * y * (n - x) * (n - y) / n**3)
        a = round(x * y / n + spread * rng.choice([-3, -0.3, 0.05, 0.5, 2, 6, 30, 200]))
        yield min(max(a, x + y - n, 0), x, y), x, y, n


@pytest.mark.parametrize(
    ("n", "how_many"), [(300, 100), (9835, 200), (40_000, 200), (10**6, 100), (4 * 10**9, 15), (10**10, 15)]
)
@pytest.mark.slow
def test_tails_keep_their_digits_at_any_size(n, how_many):
    tables = list(tables_around_the_mean(np.random.default_rng(n), n, how_many))
    expected = [log_tail_in_40_digits(*table) for table in tables]
    np.testing.assert_allclose(tails(*columns(tables))[2], expected, rtol=1e-10, atol=1e-13)


def test_a_tail_far_below_the_smallest_float():
    table = (2 * 10**9, 2 * 10**9, 2 * 10**9, 4 * 10**9)
    at_least, fewer, logarithm = tails(*columns([table]))[:, 0]
    assert (at_least, fewer) == (0, 1)
    assert logarithm == pytest.approx(log_tail_in_40_digits(*table), rel=1e-14)


def test_a_tiny_lower_tail_is_not_lost_in_the_complement():
    n = 10**10
    assert tails(*columns([(1, 1, n - 1, n)]))[1, 0] == pytest.approx(float(Fraction(1, n)), rel=1e-12, abs=0)


@pytest.mark.parametrize("n", [1000, 50_000, 10**6])
def test_scipy_agrees(n):
    tables = list(tables_around_the_mean(np.random.default_rng(1), n, 40))
    a, x, y, _ = counts = columns(tables)
    np.testing.assert_allclose(tails(*counts)[0], stats.hypergeom.sf(a - 1, n, x, y), rtol=1e-8, atol=1e-290)
    fisher = [stats.fisher_exact([[a, x - a], [y - a, n - x - y + a]]).pvalue for a, x, y, _ in tables]
    np.testing.assert_allclose(two_sided(*counts), fisher, rtol=1e-8, atol=1e-290)


@pytest.mark.parametrize("n", [9835, 10**10])
def test_the_quantile_is_where_the_tail_passes_a_hundredth(n):
    _, x, y, totals = counts = columns(list(tables_around_the_mean(np.random.default_rng(2), n, 200)))
    k = quantile_99(*counts).astype(np.int64)
    assert (tails(k, x, y, totals)[0] > 0.01).all()
    assert not (tails(k + 1, x, y, totals)[0] > 0.01).any()


def test_equal_sides_give_twice_the_tail_at_billions():
    counts = columns([(10**9 + 40_000, 2 * 10**9, 2 * 10**9, 4 * 10**9)])
    assert two_sided(*counts)[0] == pytest.approx(2 * tails(*counts)[0, 0], rel=1e-10)


@pytest.mark.parametrize("kernel", [tails, quantile_99, two_sided])
def test_counts_that_fit_no_table_give_nan(kernel):
    assert np.isnan(
        kernel(*columns([(3, 2, 5, 9), (-1, 2, 2, 9), (0, 6, 6, 9), (1, 10, 1, 9), (0, 0, 0, -1)]))
    ).all()
