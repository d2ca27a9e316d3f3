from functools import cache
from itertools import pairwise

import numpy as np
import pytest

import rulewood as rw
from rulewood._kernels import dispatch
from rulewood._runtime import tuning
from rulewood._transactions.index import Baskets, BlockIndex
from tests.brute import SIX, as_sets, letters
from tests.mining import enumeration
from tests.mining.enumeration import KINDS, itemset_rows


def mined(baskets, **options):
    rows = itemset_rows(rw.mine_itemsets(rw.from_baskets(baskets), **options))
    return {"".join(items): count for items, count in rows.items()}


@cache
def case(shape, seed):
    baskets, min_count = getattr(enumeration, shape)(np.random.default_rng(seed))
    expected = {kind: enumeration.itemsets(baskets, min_count, kind) for kind in KINDS}
    return rw.from_baskets(baskets), min_count, expected


def check(shape, seed, max_size, n_jobs):
    db, min_count, expected = case(shape, seed)
    for kind in KINDS:
        table = rw.mine_itemsets(db, min_count=min_count, kind=kind, max_size=max_size, n_jobs=n_jobs)
        wanted = {items: count for items, count in expected[kind].items() if len(items) <= (max_size or 99)}
        assert itemset_rows(table) == wanted, (seed, kind)


def test_tiny_data_matches_enumeration(simd):
    for seed in range(60):
        check("tiny", seed, [None, None, 1, 2, 3][seed % 5], None)


@pytest.mark.parametrize("shape", ["sparse", "dense", "wide"])
@pytest.mark.slow
def test_larger_data_matches_enumeration(simd, shape):
    for seed, max_size, n_jobs in [(0, None, 1), (1, None, 3), (0, 2, 2), (1, 4, 2)]:
        check(shape, seed, max_size, n_jobs)


@pytest.mark.parametrize("shape", ["sparse", "dense"])
@pytest.mark.parametrize("kind", KINDS)
def test_order_does_not_depend_on_threads(simd, shape, kind, monkeypatch):
    db, min_count, _ = case(shape, 0)
    first = rw.mine_itemsets(db, min_count=min_count, kind=kind, n_jobs=1).to_arrow()
    monkeypatch.setattr(tuning, "FEW_ENTRIES_TO_MINE", 0)
    for n_jobs in (2, 7):
        assert rw.mine_itemsets(db, min_count=min_count, kind=kind, n_jobs=n_jobs).to_arrow().equals(first)


@pytest.mark.parametrize("shape", ["sparse", "dense"])
def test_several_blocks(shape):
    baskets, min_count = getattr(enumeration, shape)(np.random.default_rng(0))
    db = rw.from_baskets(baskets * 23)
    for kind, expected in case(shape, 0)[2].items():
        rows = itemset_rows(rw.mine_itemsets(db, min_count=23 * min_count, kind=kind))
        assert rows == {items: 23 * count for items, count in expected.items()}


@pytest.mark.parametrize("shape", ["sparse", "dense"])
@pytest.mark.slow
def test_blocks_of_uneven_sizes(simd, shape):
    baskets, min_count = getattr(enumeration, shape)(np.random.default_rng(0))
    db, _, expected = case(shape, 0)
    items = np.array(db.items)
    coded = as_sets([np.searchsorted(items, basket) for basket in baskets])
    edges = [0, 1, 64, 129, *range(1000, 1070), len(baskets)]
    blocks = [Baskets(coded.slice(*span)).block(len(items)) for span in pairwise(edges)]
    uneven = rw.Transactions._of(db._vocabulary, BlockIndex.from_blocks(blocks, len(items)))
    for kind in KINDS:
        assert itemset_rows(rw.mine_itemsets(uneven, min_count=min_count, kind=kind)) == expected[kind]


@pytest.mark.parametrize(
    ("kind", "size"), [("all", 9), ("all", 17), ("closed", 25), ("closed", 32), ("closed", 33)]
)
def test_long_itemsets_are_written_alike_on_every_instruction_set(simd, kind, size):
    rng = np.random.default_rng(size)
    db = rw.from_baskets([range(size), *(rng.permutation(size)[: size - 2].tolist() for _ in range(4))])
    found = rw.mine_itemsets(db, min_count=1, kind=kind).to_arrow()
    dispatch.activate("portable")
    assert found.equals(rw.mine_itemsets(db, min_count=1, kind=kind).to_arrow())


def test_textbook():
    expected = {"B": 6, "E": 5, "BE": 5}
    expected |= dict.fromkeys(["A", "C", "D", "AB", "AE", "BC", "BD", "ABE"], 4)
    expected |= dict.fromkeys(["AD", "CE", "DE", "ABD", "ADE", "BCE", "BDE", "ABDE"], 3)
    assert mined(SIX, min_count=3) == mined(SIX, min_support=0.5) == expected


def test_groceries(shared):
    db = rw.from_baskets(shared / "data/baskets/groceries.csv")
    sizes = [len(rw.mine_itemsets(db, min_support=0.001, kind=kind)) for kind in KINDS]
    assert sizes == [13_492, 13_464, 7_794, 13_464]


def test_an_item_of_every_basket_is_not_lost():
    assert mined(letters("ab a ab"), min_count=2) == {"a": 3, "b": 2, "ab": 2}
    assert mined(letters("ab a ab"), min_count=2, kind="generators") == {"b": 2}


def test_maximal():
    baskets = letters("abc abc abd acd bcd ab")
    assert len(mined(baskets, min_count=2)) == 11
    assert set(mined(baskets, min_count=2, kind="maximal")) == {"abc", "ad", "bd", "cd"}


def test_support_is_compared_as_it_is_reported():
    assert set(mined(letters("ab " * 7 + "c " * 93), min_support=0.07)) == {"a", "b", "ab", "c"}
    db = rw.from_baskets([range(row + 1) for row in range(100)])
    for count in range(1, 101):
        assert len(rw.mine_itemsets(db, min_support=count / 100, max_size=1)) == 101 - count
        assert len(rw.mine_itemsets(db, min_support=np.nextafter(count / 100, 0), max_size=1)) == 101 - count
        if count < 100:
            assert (
                len(rw.mine_itemsets(db, min_support=np.nextafter(count / 100, 1), max_size=1)) == 100 - count
            )


@pytest.mark.parametrize("baskets", ["a b c d", "- -", ""])
@pytest.mark.parametrize("kind", KINDS)
def test_no_itemsets_is_an_empty_table(baskets, kind):
    table = rw.mine_itemsets(rw.from_baskets(letters(baskets)), min_support=0.5, kind=kind)
    assert table.to_arrow().shape == (0, 5)


@pytest.mark.slow
def test_many_items_of_one_basket_each():
    table = rw.mine_itemsets(rw.from_baskets([[item] for item in range(200_000)]), min_count=1, kind="closed")
    assert len(table) == 200_000


def test_a_very_long_closed_itemset():
    db = rw.from_baskets([range(3_000), range(3_000), range(1_000)])
    rows = itemset_rows(rw.mine_itemsets(db, min_count=2, kind="closed"))
    assert rows == {tuple(range(3_000)): 2, tuple(range(1_000)): 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give min_support"),
        ({"min_support": 0.5, "min_count": 2}, "not both"),
        ({"min_support": 5}, "use min_count"),
        ({"min_support": 0}, "above 0"),
        ({"min_support": float("nan")}, "fraction"),
        ({"min_support": "0.1"}, "fraction"),
        ({"min_count": 0.5}, "whole number"),
        ({"min_count": 1, "kind": "close"}, "'closed'"),
        ({"min_count": 1, "max_size": 0}, "max_size"),
        ({"min_count": 1, "max_results": -1}, "max_results"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.mine_itemsets(rw.from_baskets(SIX), **options)


def test_huge_options_are_no_limit():
    assert len(mined(SIX, min_count=3, max_size=10**30, max_results=10**30)) == 19
    assert mined(SIX, min_count=10**30) == {}
