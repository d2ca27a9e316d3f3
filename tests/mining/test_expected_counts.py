"""The search's bounds on the adjusted measures, held to `assess`."""

from itertools import combinations

import numpy as np
import pytest

import rulewood as rw
from rulewood._assessment.strata import check_adjust
from rulewood._runtime import tuning
from rulewood._runtime.job import Job
from rulewood._search.candidates import RuleColumns, adjusted_ceilings
from tests.mining.enumeration import rule_rows

ADJUSTS = [["basket_size"], ["store"], ["basket_size", "store", "customer"]]


def uneven_shop(rng):
    matrix = rng.random((300, 90)) < rng.random((300, 1)) ** 2 * rng.random(90) ** 3
    orders, items = np.nonzero(matrix)
    log = {"order": orders, "item": items, "store": orders % 2, "customer": orders % 5, "day": orders}
    return rw.from_log(log, transaction="order", item="item", keep=["store", "customer", "day"])


def assessed_rules(rng, db, adjust):
    rules = []
    with Job("test", 1, False) as job:
        baskets = db._vocabulary.to_lists(db._index.baskets(job))
    for basket in baskets[:60]:
        items = rng.permutation(basket)[:4].tolist()
        for size in range(1, len(items)):
            for antecedent in combinations(items, size):
                rules += [(list(antecedent), [item]) for item in items if item not in antecedent]
    table = rw.assess(db, rules, adjust=adjust)
    codes = db._vocabulary.codes_of(table._patterns.vocabulary)
    sides = (side.recoded(codes) for side in table._patterns.sides)
    return table, RuleColumns(*sides, *table._four_counts()[:3])


@pytest.mark.parametrize("with_next", [False, True])
@pytest.mark.parametrize("adjust", ADJUSTS)
def test_ceilings_hold_and_are_tight(adjust, with_next):
    rng = np.random.default_rng(len(adjust[0]) + len(adjust))
    db = uneven_shop(rng)
    if with_next:  # then only some items count towards a basket's size
        db = db.with_next(by="customer", time="day")
    table, rules = assessed_rules(rng, db, adjust)
    with Job("test", 2, False) as job:
        loose, ceilings = (
            adjusted_ceilings(db, rules, check_adjust(db, adjust), job, tight=tight)
            for tight in (False, True)
        )
    for name, ceiling in ceilings.items():
        assert not (np.minimum(ceiling, loose[name]) < table[name]).any()
        is_compared = table["adjusted_lift"] > 0
        assert ceiling[is_compared] == pytest.approx(table[name][is_compared], rel=1e-8, abs=1e-8)
    assert np.isfinite(loose["adjusted_lift"]).mean() > 0.2


@pytest.mark.parametrize("adjust", ADJUSTS)
@pytest.mark.parametrize(
    "options", [{"rank_by": "lift"}, {"min_lift": 1.5}, {"max_size": 2, "max_per_antecedent": 2}]
)
def test_the_best_rules_are_those_found_without_ceilings(adjust, options, monkeypatch):
    db = uneven_shop(np.random.default_rng(0))
    options = {"max_size": 3, "min_count": 4, "adjust": adjust, **options}
    found = list(rule_rows(rw.top_rules(db, 40, **options)))
    monkeypatch.setattr(tuning, "FEW_TO_ADJUST", 10**9)
    assert found
    assert found == list(rule_rows(rw.top_rules(db, 40, **options)))
