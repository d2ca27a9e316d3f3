"""Searches that hold no copy of the transactions, and data that would make a search long."""

import tracemalloc
from operator import itemgetter

import numpy as np
import pytest

import rulewood as rw
from rulewood._runtime import tuning
from tests.mining.enumeration import rule_rows
from tests.mining.shops import first_places
from tests.mining.test_partitioned import Partitioned


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """Three blocks of a shop's log."""
    rng = np.random.default_rng(0)
    orders = np.repeat(np.arange(70_000), rng.geometric(0.15, 70_000))
    items = (1000 ** rng.random(len(orders))).astype(int)
    log = {"order": orders, "item": items, "amount": items % 7 + 0.1, "customer": orders % 900}
    path = tmp_path_factory.mktemp("mining") / "shop.rwi"
    rw.from_log(log, transaction="order", item="item", value="amount", keep=["customer"]).save(path)
    return rw.load(path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_size": 2, "max_per_antecedent": 1, "min_count": 100},
        {"max_consequent": 2, "non_redundant": True},
        {"adjust": "basket_size", "max_size": 3, "min_count": 300},
        {"distinct": "customer", "min_distinct": 880},
        {"rank_by": "items_value", "max_size": 3},
        {"rank_by": "basket_value", "max_size": 3},
    ],
)
def test_passes_over_the_blocks_find_what_a_copy_does(mapped, options, monkeypatch):
    expected = rw.top_rules(mapped, 30, **options)
    monkeypatch.setattr(tuning, "MOST_ROOT_BYTES", 0)
    monkeypatch.setattr(tuning, "ENTRIES_PER_WORD", 1e9)
    assert len(expected) == 30
    assert rw.top_rules(mapped, 30, n_jobs=3, **options).to_arrow() == expected.to_arrow()


def test_memory_does_not_grow_with_the_entries(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_ROOT_BYTES", 0)
    peaks = []
    for copies in (2, 12):
        rows = np.random.default_rng(0).integers(150, size=(copies * 2**15, 6))
        db = rw.from_log({"t": np.arange(rows.size) // 6, "i": rows.ravel()}, transaction="t", item="i")
        tracemalloc.start()
        rw.top_rules(db, 5, max_size=2, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def small_orders(n, n_items):
    return np.random.default_rng(0).integers(n_items, size=(n, 5)).tolist()


@pytest.mark.parametrize("adjust", [None, "basket_size"])
def test_equal_long_orders_are_not_enumerated(adjust, monkeypatch):
    monkeypatch.setattr("rulewood._search.queries.MAX_RESULTS", 300_000)
    db = rw.from_baskets(small_orders(20_000, 2_000) + [range(400)] * 20)
    assert len(rw.top_rules(db, 100, adjust=adjust, max_results=100)) == 100


@pytest.mark.parametrize("options", [{}, {"rank_by": "lift", "min_count": 10}])
def test_nor_are_those_that_lie_in_several_partitions(options, monkeypatch):
    monkeypatch.setattr("rulewood._search.queries.MAX_RESULTS", 300_000)
    baskets = small_orders(5_000, 500) + [[900, 901, 902, 903]] * 50
    baskets = [basket for part in range(10) for basket in [*baskets[part::10], *[range(400, 500)] * 2]]
    options = {"adjust": "basket_size", "max_results": 10, **options}
    expected = rw.top_rules(rw.from_baskets(baskets), 10, **options)
    assert rw.top_rules(Partitioned(baskets, [500, 2000]), 10, **options).to_arrow() == expected.to_arrow()


@pytest.mark.parametrize("measure", ["adjusted_leverage", "adjusted_lift"])
@pytest.mark.parametrize("n_others", [0, 2])
def test_equal_long_orders_lose_no_adjusted_rule(n_others, measure, monkeypatch):
    monkeypatch.setattr(tuning, "LONG_BASKET", 8)
    monkeypatch.setattr(tuning, "FIRST_ROUND_RULES", 5)
    baskets = small_orders(60, 20) + [range(10)] * 9 + [range(6, 15)] * n_others
    db = rw.from_baskets(baskets).with_columns(store=np.arange(len(baskets)) % 2)
    for adjust, min_count in ("basket_size", 1), ("basket_size", 4), (["basket_size", "store"], 3):
        options = {"min_count": min_count, "max_size": 4, "adjust": adjust}
        everything = rw.mine_rules(db, **options)
        rows = dict(zip(rule_rows(everything), everything.to_arrow().to_pylist(), strict=True))
        for k, most_bytes in (3, 0), (300, tuning.MOST_ROOT_BYTES):
            with monkeypatch.context() as patch:
                patch.setattr(tuning, "MOST_ROOT_BYTES", most_bytes)
                found = rw.top_rules(db, k, rank_by=measure, **options)
            assert list(rule_rows(found)) == first_places(rows, k, itemgetter(measure))


@pytest.mark.parametrize(("n_rows", "n_items"), [(300, 130), (8_000, 130), (400, 270)])
def test_many_weak_consequents(simd, n_rows, n_items):
    """Their misses are counted row by row: in one stride of items or two, with short or long counters."""
    db = rw.from_onehot(np.random.default_rng(n_rows).random((n_rows, n_items)) < 0.3)
    options = {"max_size": 4, "antecedent_items": range(14), "min_count": n_rows // 100}
    options |= {"min_confidence": 0.7 if n_rows < 1000 else 0.39}
    found = rule_rows(rw.top_rules(db, 10**5, **options))
    assert sum(len(x) == 3 for x, _ in found) > 20
    assert found == rule_rows(rw.mine_rules(db, **options))
