from fractions import Fraction
from importlib import import_module

import numpy as np
import pytest

import rulewood as rw
from tests.brute import SIX, count, letters, partition_product, partitions, random_itemsets


@pytest.mark.parametrize(
    ("items", "q", "lift", "attaining"),
    [
        ("ABDE", 2, 1, ["ADE B"]),
        ("ABDE", 3, 9 / 8, ["AE B D"]),
        ("ABDE", 4, 27 / 20, ["A B D E"]),
        ("ABCE", 2, 3 / 4, ["AE BC", "ABE C"]),
        ("ABCE", 3, 3 / 4, ["AE B C"]),
        ("ABCE", 4, 9 / 10, ["A B C E"]),
        ("ACD", 2, 1 / 2, ["AD C"]),
        ("ACD", 3, 9 / 16, ["A C D"]),
    ],
)
def test_zaki_and_meira(items, q, lift, attaining):
    table = rw.generalized_lift(rw.from_baskets(SIX), [list(items)], q=q)
    assert table["generalized_lift"][0] == lift
    assert table["partition"][0] in [letters(text) for text in attaining]


@pytest.mark.parametrize("q", [2, 3, 4, 6])
def test_equals_listing_every_partition(q, simd, monkeypatch):
    monkeypatch.setattr(import_module("rulewood._assessment.subsets"), "_SUBSETS_PER_BATCH", 150)
    rng = np.random.default_rng(q)
    baskets = [np.flatnonzero(row).tolist() for row in rng.random((25, 9)) < rng.uniform(0.2, 0.9, 9)]
    itemsets = random_itemsets(rng, 9, 30, largest=6)
    table = rw.generalized_lift(rw.from_baskets(baskets), itemsets, q=q)
    for items, lift, blocks in zip(itemsets, table["generalized_lift"], table["partition"], strict=True):
        largest = max((partition_product(baskets, blocks) for blocks in partitions(items, q)), default=0)
        if largest == 0:
            assert np.isnan(lift)
            assert blocks is None
        else:
            assert lift == pytest.approx(float(Fraction(count(baskets, items), 25) / largest), rel=1e-14)
            assert (len(blocks), sorted(item for block in blocks for item in block)) == (q, items)
            assert partition_product(baskets, blocks) == largest


def test_sixteen_rare_items_do_not_underflow():
    db = rw.from_baskets([list(range(16))] + [[]] * 99_999)
    table = rw.generalized_lift(db, [range(16)], q=15)
    assert table["generalized_lift"][0] == pytest.approx(1e70, rel=1e-12)


def test_undefined_rows_keep_their_place():
    with pytest.warns(rw.RulewoodWarning, match="'Z'"):
        table = rw.generalized_lift(rw.from_baskets(SIX), [["A"], ["A", "Z"], ["A", "E"]])
    np.testing.assert_array_equal(table["generalized_lift"], [np.nan, np.nan, 1.2])
    assert table["partition"].tolist() == [None, None, [["A"], ["E"]]]
    assert np.isnan(rw.generalized_lift(rw.from_baskets(SIX), [["A", "E"]], q=10**30)["generalized_lift"][0])
    assert len(rw.generalized_lift(rw.from_baskets(SIX), [])) == 0


@pytest.mark.parametrize("q", [1, 0, -2, 2.5, "2", None, True])
def test_a_bad_q_is_refused(q):
    with pytest.raises(rw.InputError, match="q must be a whole number of at least 2"):
        rw.generalized_lift(rw.from_baskets(SIX), [["A", "B"]], q=q)


def test_too_many_items_are_refused():
    with pytest.raises(rw.LimitError, match="itemset 2 has 21 items"):
        rw.generalized_lift(rw.from_baskets([range(21)]), [[0], range(21)])
