from itertools import combinations
from math import comb

import numpy as np
import pytest

import rulewood as rw
from rulewood._assessment import subsets as module
from tests.assessment.shops import holding, of_matrix, random_rules
from tests.brute import letters


def by_listing_subsets(matrix, antecedent, consequent):
    if not antecedent or not holding(matrix, antecedent):
        return np.nan
    *simpler, own = (
        holding(matrix, subset, consequent) / holding(matrix, subset)
        for size in range(len(antecedent) + 1)
        for subset in combinations(antecedent, size)
    )
    return own - max(simpler)


@pytest.mark.parametrize("seed", range(8))
def test_improvement_equals_listing_every_subset(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    if seed % 2:
        monkeypatch.setattr(module, "_ITEMS_PER_BATCH", 1000)
        monkeypatch.setattr(module, "_RULES_PER_BATCH", 25)
        monkeypatch.setattr(module, "_SUBSETS_PER_COUNT", 20)
    matrix = rng.random((rng.choice([6, 30, 300]), 9)) < [0, 1, *rng.uniform(0.4, 0.95, 7)]
    rules = random_rules(rng, 9, 70, longest=7) * 2
    expected = [by_listing_subsets(matrix, *rule) for rule in rules[:70]] * 2
    np.testing.assert_array_equal(rw.improvement(of_matrix(matrix), rules)["improvement"], expected)


def test_a_tie_is_redundant():
    db = rw.from_baskets(letters("abz ab az a c c"))
    assert rw.improvement(db, ["{a, b} => {z}"])["improvement"].tolist() == [0]


def test_unknown_items_and_no_rules():
    db = rw.from_baskets(letters("ab a"))
    with pytest.warns(rw.RulewoodWarning, match="'q'"):
        found = rw.improvement(db, [("q", "a"), ("a", "q")])
    np.testing.assert_array_equal(found["improvement"], [np.nan, 0])
    assert len(rw.improvement(db, [])["improvement"]) == 0


def test_shared_subsets_are_counted_once(monkeypatch):
    db = of_matrix(np.random.default_rng(0).random((500, 13)) < 0.9)
    rules = rw.assess(db, [(items, [12]) for items in combinations(range(12), 9)])
    counted, count = [], db._count
    monkeypatch.setattr(db, "_count", lambda sets, job: counted.append(len(sets)) or count(sets, job))
    rw.improvement(db, rules)
    assert 0 < sum(counted) <= 2 * 2**12


def test_the_longest_antecedent():
    longest = module.MAX_ANTECEDENT
    assert sum(comb(longest, size) * (size + 1) for size in range(longest + 1)) <= module._ITEMS_PER_BATCH
    db = rw.from_baskets([range(40), range(40), [99]])
    assert rw.improvement(db, [(range(longest), [39])])["improvement"].tolist() == [0]
    with pytest.raises(rw.LimitError, match="rule 2 has 23 items"):
        rw.improvement(db, [([0], [39]), (range(longest + 1), [39])])


def test_groceries_has_as_many_non_redundant_rules_as_arules_finds(groceries):
    assert (rw.improvement(*groceries)["improvement"] > 0).sum() == 5096
