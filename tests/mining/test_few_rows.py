"""Closed and maximal itemsets of few, long transactions, by either search."""

import _thread
import threading
from functools import cache

import numpy as np
import pytest

import rulewood as rw
from rulewood._runtime import tuning
from rulewood._search import frequent, queries
from rulewood._search.frequent import first_to_finish
from tests.mining import enumeration
from tests.mining.enumeration import itemset_rows

KINDS = ("closed", "maximal")
SEARCHES = ("rows", "items", "both")


@pytest.fixture
def use(monkeypatch):
    """Leaves one search alone in the race, and has it pause often."""
    monkeypatch.setattr(tuning, "ROW_SEARCH_LEAST_ITEMS", 0)
    monkeypatch.setattr(tuning, "RACE_TURN_NANOSECONDS", 3e4)

    def choose(name):
        runners = {"rows": slice(1), "items": slice(1, 2), "both": slice(2)}[name]

        def race(searches, job, try_here):
            races.append(name)
            return first_to_finish(searches[runners], job, try_here=try_here)

        races = []
        monkeypatch.setattr(frequent, "first_to_finish", race)
        return races

    return choose


def baskets_of(matrix):
    return [np.flatnonzero(row).tolist() for row in matrix]


def half_full(n_rows, n_items):
    return rw.from_baskets(baskets_of(np.random.default_rng(0).random((n_rows, n_items)) < 0.5))


def by_intersection(baskets, min_count, kind):
    """A closed itemset is what some transactions have in common."""
    baskets, closed = [frozenset(basket) for basket in baskets], set()
    for basket in set(baskets):
        closed |= {basket, *(basket & items for items in closed)}
    counts = {items: sum(items <= basket for basket in baskets) for items in closed if items}
    frequent = {items: count for items, count in counts.items() if count >= min_count}
    if kind == "maximal":
        frequent = {a: count for a, count in frequent.items() if not any(a < b for b in frequent)}
    return {tuple(sorted(items)): count for items, count in frequent.items()}


@cache
def case(seed):
    """With repeated and empty rows, equal items, and items of every row; some need several words a bitset."""
    rng = np.random.default_rng(seed)
    n_rows, n_items, share = [(rng.integers(1, 9), 40, rng.uniform(0.2, 0.9)), (140, 300, 0.02)][
        seed % 8 == 7
    ]
    matrix = rng.random((n_rows, n_items)) < share
    matrix[:, 1], matrix[:, 2] = matrix[:, 0], seed % 3 == 0
    matrix[0] &= seed % 5 != 4
    matrix = np.repeat(matrix, rng.integers(1, [2, 6][seed // 8 % 2], n_rows), axis=0)
    baskets, min_count = (
        baskets_of(rng.permutation(matrix)),
        int(rng.integers(1, 2 + min(len(matrix) // 2, 5))),
    )
    return baskets, min_count, {kind: by_intersection(baskets, min_count, kind) for kind in KINDS}


def test_the_two_brute_forces_agree():
    for seed in range(20):
        baskets, min_count = enumeration.tiny(np.random.default_rng(seed))
        for kind in KINDS:
            assert by_intersection(baskets, min_count, kind) == enumeration.itemsets(baskets, min_count, kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_every_search_gives_the_right_rows_in_one_order(simd, use, kind):
    n_races = 0
    for seed in range(32):
        baskets, min_count, expected = case(seed)
        db, max_size, tables = rw.from_baskets(baskets), [None, None, 3][seed % 3], []
        for name, n_jobs in zip(SEARCHES * 2, [1, 3, 1, 3, 1, 3], strict=True):
            races = use(name)
            tables.append(
                rw.mine_itemsets(db, min_count=min_count, kind=kind, max_size=max_size, n_jobs=n_jobs)
            )
        n_races += len(races)
        wanted = {items: count for items, count in expected[kind].items() if len(items) <= (max_size or 999)}
        assert itemset_rows(tables[0]) == wanted, seed
        assert all(table.to_arrow().equals(tables[0].to_arrow()) for table in tables[1:]), seed
    assert n_races > 24


@pytest.mark.parametrize("kind", KINDS)
def test_threads_share_a_larger_search(use, kind):
    db, tables = half_full(14, 200), []
    for name, n_jobs in [("items", 1), ("items", 4), ("rows", 1), ("rows", 4), ("both", 2)]:
        use(name)
        tables.append(rw.mine_itemsets(db, min_count=5, kind=kind, n_jobs=n_jobs).to_arrow())
    assert len(tables[0]) > 1000
    assert all(table.equals(tables[0]) for table in tables[1:])


def test_a_hopeless_search_does_not_hold_up_the_other():
    """Over rows, the first would take 2**100 steps; over items, the second would take hours."""
    db = half_full(200, 300)
    assert itemset_rows(rw.mine_itemsets(db, min_count=80, kind="closed")) == itemset_rows(
        rw.mine_itemsets(db, min_count=80)
    )
    assert len(rw.mine_itemsets(half_full(24, 20_000), min_count=2, kind="maximal")) == 24 * 23 // 2


@pytest.mark.parametrize("name", SEARCHES)
def test_limits_hold(use, name, monkeypatch):
    use(name)
    db = half_full(10, 200)
    size = len(rw.mine_itemsets(db, min_count=2, kind="closed"))
    assert len(rw.mine_itemsets(db, min_count=2, kind="closed", max_results=size)) == size
    with pytest.raises(rw.LimitError, match=f"max_results={size - 1:,} "):
        rw.mine_itemsets(db, min_count=2, kind="closed", max_results=size - 1)
    monkeypatch.setattr(queries, "free_bytes", lambda threads: 1 << 20)
    with pytest.raises(rw.LimitError, match="memory"):
        rw.mine_itemsets(half_full(100, 150), min_count=2, kind="closed")


@pytest.mark.parametrize("name", SEARCHES)
def test_ctrl_c_ends_an_endless_search(use, name):
    use(name)
    db = half_full(200, 3000)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        rw.mine_itemsets(db, min_count=20, kind="maximal", max_size=5, n_jobs=2)
