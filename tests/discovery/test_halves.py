"""The screen and the row-wise tests, against `significance` and against sums written out in full."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import norm

import rulewood as rw
from rulewood._assessment.strata import Adjustment, check_adjust
from rulewood._runtime.job import Job
from rulewood._search.discovery import screening
from rulewood._search.discovery.halves import customers_of, split
from rulewood._search.queries import ItemLimits
from tests.assessment.shops import of_matrix

N, N_ITEMS = 900, 7


@pytest.fixture
def job():
    with Job("test") as running:
        yield running


def halved(adjust, job, customer=None):
    """The data's first half, its transactions as a matrix and as `Transactions`, and their stores."""
    rng = np.random.default_rng(0)
    customers = rng.integers(40, size=N)
    matrix = rng.random((N, N_ITEMS)) < rng.beta(2, 2, (N, 1)) * rng.beta(2, 1, (40, N_ITEMS))[customers]
    matrix[:, 1:4] |= (rng.random((N, 1)) < 0.15) & (rng.random((N, 3)) < 0.9)
    matrix[:, 0] |= matrix[:, 1:4].all(axis=1)
    db = of_matrix(matrix, store=rng.integers(3, size=N), customer=customers)
    half = split(db, check_adjust(db, adjust) or Adjustment(), customers_of(db, customer), 0, job)[0]
    own = np.zeros((len(half), N_ITEMS), bool)
    own[half.baskets.owners(), half.baskets.codes] = True
    stores = half.cells - half.shift * own.sum(axis=1)
    return half, own, of_matrix(own, store=stores), stores


def all_rules(size):
    sets = combinations(range(N_ITEMS), size - 1)
    return np.array(
        [[*items, last] for items in sets for last in range(N_ITEMS) if last not in items], np.int32
    )


def as_pairs(rules):
    return [(rule[:-1], rule[-1:]) for rule in rules.tolist()]


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("adjust", [None, "store", ["basket_size", "store"]], ids=str)
def test_a_half_gives_the_p_values_of_significance(adjust, size, job):
    half, _, db, stores = halved(adjust, job)
    assert len(set(stores)) == (3 if adjust else 1)
    rules = all_rules(size)
    wanted = rw.significance(db, as_pairs(rules), adjust=adjust or "store", against="generalizations")
    np.testing.assert_allclose(
        half.counts(rules, job), [wanted["count"], wanted["expected_count"]], rtol=1e-12
    )
    np.testing.assert_allclose(half.p_values(rules, job), wanted["test_p_value"], rtol=1e-9)


def p_across_customers(matrix, stores, customers, others, item, consequent):
    rows = matrix[:, others].all(axis=1)
    x, y, customers = matrix[rows, item], matrix[rows, consequent], customers[rows]
    _, strata = np.unique(stores[rows] * 100 + matrix[rows].sum(axis=1) - x, return_inverse=True)
    x_share, y_share = ((np.bincount(strata, values) / np.bincount(strata))[strata] for values in (x, y))
    x, y, y_share, customers = (
        values[x_share > 0] for values in (x - x_share, y - y_share, y_share, customers)
    )
    alike = [max((np.bincount(customers, values) ** 2).sum() - (values**2).sum(), 0) for values in (x, y)]
    n = np.bincount(customers)
    is_skewed_left = (np.bincount(customers, x) ** 3).sum() * (np.bincount(customers, y) ** 3).sum() < 0
    predicted = (x**2 * y_share * (1 - y_share)).sum() + is_skewed_left * np.prod(alike) / max(
        (n * (n - 1)).sum(), 1
    )
    return norm.sf((x * y).sum() / np.sqrt(max((np.bincount(customers, x * y) ** 2).sum(), predicted)))


def p_within_customers(matrix, stores, customers, others, item, consequent):
    rows = matrix[:, others].all(axis=1)
    x, y = matrix[rows, item], matrix[rows, consequent]
    keys, strata = np.unique(
        (customers[rows] * 1000 + stores[rows]) * 100 + matrix[rows].sum(axis=1) - x, return_inverse=True
    )
    both, x, y, n = (np.bincount(strata, values) for values in (x & y, x, y, None))
    excess = np.bincount(keys // 100_000, both - x * y / n)
    variance = np.bincount(keys // 100_000, x * y * (n - x) * (n - y) / (n * n * (n - 1).clip(1)))
    scaled = excess / np.sqrt(variance + 1)
    return norm.sf(scaled.sum() / np.sqrt(max((scaled**2).sum(), (variance / (variance + 1)).sum())))


@pytest.mark.parametrize("size", [2, 3])
def test_with_customers_a_test_across_or_within_them_must_pass_too(size, job):
    adjust = ["basket_size", "store"]
    half, matrix, db, stores = halved(adjust, job, "customer")
    rules = all_rules(size)
    exact = rw.significance(db, as_pairs(rules), adjust=adjust, against="generalizations")["test_p_value"]

    def of_item(*test):
        across, within = (
            p(matrix, stores, half.customers, *test) for p in (p_across_customers, p_within_customers)
        )
        return min(across / 0.8, within / 0.2) if across <= 0.1 else 1

    allowing = [
        max(of_item([*{*left} - {item}], item, right) for item in left) for left, (right,) in as_pairs(rules)
    ]
    assert ((exact < allowing) & (np.array(allowing) < 1)).any()
    np.testing.assert_allclose(half.p_values(rules, job), np.maximum(exact, allowing), rtol=1e-7)


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("adjust", [None, ["basket_size", "store"]], ids=str)
def test_the_screen_finds_each_rule_in_which_every_item_adds(adjust, size, job):
    half, matrix, db, stores = halved(adjust, job)
    wanted = {}
    for left, right in as_pairs(all_rules(size)):
        expected = []
        for item in left:
            rows = matrix[:, [*{*left} - {item}]].all(axis=1)
            x, y = matrix[rows, item], matrix[rows, right[0]]
            strata = stores[rows] * 100 + half.shift * (matrix[rows].sum(axis=1) - x)
            expected.append(
                (np.bincount(strata, x) * np.bincount(strata, y) / np.bincount(strata).clip(1)).sum()
            )
        if (count := matrix[:, left + right].all(axis=1).sum()) >= 5 and count > max(expected) + 1e-6:
            wanted[(*left, *right)] = (count, min(expected))
    limits = ItemLimits.checked(db, antecedent_items=range(1, N_ITEMS), consequent_items=[0, 1, 3, 5])
    found = screening.screen(half, size, limits, 5, 0.5, 0, job)
    wanted = {rule: wanted[rule] for rule in wanted if 0 not in rule[:-1] and rule[-1] in (0, 1, 3, 5)}
    assert wanted
    assert set(map(tuple, found.rules.tolist())) == set(wanted)
    np.testing.assert_allclose(
        np.transpose([found.observed, found.expected]), [wanted[tuple(rule)] for rule in found.rules.tolist()]
    )
