"""Searches whose answers are small, though the itemsets above their support are countless."""

from operator import itemgetter

import numpy as np
import pytest

import rulewood as rw
from tests.mining.enumeration import rule_rows
from tests.mining.shops import first_places


def with_noise(baskets, n_items=30):
    """Every basket also holds most of some further items, which makes billions of itemsets frequent."""
    held = np.random.default_rng(0).random((len(baskets), n_items)) < 0.99
    return [
        [*basket, *(100 + np.flatnonzero(row)).tolist()] for basket, row in zip(baskets, held, strict=True)
    ]


def test_non_redundant_rules_need_only_generators():
    db = rw.from_baskets([range(40)] * 3 + [[0, 50]] * 2 + [[51]])
    rules = rule_rows(rw.mine_rules(db, min_count=2, non_redundant=True))
    assert len(rules) == 40 * 39 + 2
    assert {len(antecedent) for antecedent, _ in rules} == {1}


def test_min_lift_leaves_out_common_consequents():
    db = rw.from_baskets(with_noise([[1]] * 50 + [[2]] * 50))
    assert len(rw.mine_rules(db, min_support=0.3, min_lift=2.5)) == 0
    assert len(rw.mine_rules(db, min_support=0.3, min_lift=4, max_consequent=None)) == 0


@pytest.mark.slow
def test_confidence_prunes_where_no_extension_can_raise_it_enough():
    db = rw.from_baskets(with_noise([[1]] * 500 + [[1, 2]] * 500 + [[2, 3]] * 5))
    assert len(rw.mine_rules(db, min_count=100, min_confidence=0.9, consequent_items=[2])) == 0


@pytest.mark.parametrize("rank_by", ["lift", "confidence", "leverage", "support"])
def test_copies_of_a_long_order_are_not_enumerated(rank_by):
    db = rw.from_baskets([range(300)] * 5 + [[400, 401]] * 3 + [[402]] * 20)
    best = rw.top_rules(db, 10, rank_by=rank_by, min_count=5, max_size=None)
    assert list(rule_rows(best)) == [((0,), (item,)) for item in range(1, 11)]


@pytest.mark.slow
def test_ties_among_long_consequents_are_not_enumerated():
    db = rw.from_baskets([range(120)] * 5 + [[item] for item in range(120)])
    best = rw.top_rules(db, 3, rank_by="lift", min_count=5, max_consequent=2)
    assert list(rule_rows(best)) == [((0, 1), (2, item)) for item in (3, 4, 5)]


def test_each_consequent_has_its_own_cutoff():
    db = rw.from_baskets([range(200)] + [[300, 301]] * 50)
    best = rw.top_rules(db, 10**6, max_per_consequent=2, max_size=None)
    assert len(best) == 2 * 200 + 2


@pytest.mark.parametrize("rank_by", ["basket_value", "consequent_value"])
def test_ties_in_value_are_seen_across_blocks(rank_by):
    """The copies lie in several blocks, and their prices do not add up exactly."""
    orders = [0, 1, 40_000, 70_000, 70_001]
    prices = np.random.default_rng(0).random((len(orders), 200)).round(2) + np.array([[1000.1]] * 5)
    log = {
        "order": np.concatenate([np.arange(70_002), np.repeat(orders, 200)]),
        "item": np.concatenate([np.arange(70_002) % 50 + 1000, np.tile(np.arange(200), len(orders))]),
        "amount": np.concatenate([np.full(70_002, 0.01), prices.ravel()]),
    }
    db = rw.from_log(log, transaction="order", item="item", value="amount")
    best = rw.top_rules(db, 10, rank_by=rank_by, max_size=None)
    pairs = rw.mine_rules(db, min_count=5, max_size=2).sort(["antecedent", "consequent"], descending=False)
    assert rule_rows(best) == rule_rows(pairs.sort(rank_by)[:10])


@pytest.mark.parametrize(("n", "max_size"), [(300, 4), (3000, 3)])
@pytest.mark.parametrize("options", [{}, {"max_per_consequent": 1}, {"min_confidence": 0.35}])
def test_many_dense_items_agree_with_mining_everything(n, max_size, options, simd):
    """Here the last level adds up rows, for the larger `n` more of them than a byte can count."""
    rng = np.random.default_rng(n)
    matrix = rng.random((n, 130 if max_size == 3 else 100)) < (0.3 if max_size == 3 else 0.2)
    matrix[:, 70] |= matrix[:, 3] & matrix[:, 90] & (matrix[:, 5] | (max_size == 3))
    db, min_count = rw.from_onehot(matrix), n // 60 if max_size == 4 else 100
    shared = {
        "min_count": min_count,
        "max_size": max_size,
        "min_confidence": options.get("min_confidence", 0),
    }
    everything = rw.mine_rules(db, **shared)
    leverages = everything["leverage"]
    everything = everything[leverages >= np.partition(leverages, -2000)[-2000]]
    rows = dict(zip(rule_rows(everything), everything.to_arrow().to_pylist(), strict=True))
    expected = first_places(rows, 60, itemgetter("leverage"), options.get("max_per_consequent"))
    assert list(rule_rows(rw.top_rules(db, 60, **shared | options))) == expected


def test_a_search_that_cannot_prune_is_refused(monkeypatch):
    monkeypatch.setattr("rulewood._search.queries.MAX_RESULTS", 10_000)
    db = rw.from_baskets([[item for item in range(30) if item != row] for row in range(30)])
    with pytest.raises(rw.LimitError, match=r"more than 10,000 itemsets.*lower k or max_size"):
        rw.top_rules(db, 10, max_size=None, rank_by="lift", min_count=1, min_lift=1, max_results=10)
