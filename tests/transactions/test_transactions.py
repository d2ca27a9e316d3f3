import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import rulewood as rw
from tests.brute import SIX


@pytest.fixture
def orders():
    log = {"order": ["x", "x", "y", "z"], "item": ["tea", "jam", "tea", "jam"], "week": [1, 1, 2, None]}
    return rw.from_log(log, transaction="order", item="item", keep=["week"])


def test_tidsets_of_zaki_and_meira():
    db = rw.from_baskets(SIX)
    assert rw.tidset(db, ["A", "D"]).tolist() == [0, 2, 4]
    assert rw.tidset(db, "C").tolist() == [1, 3, 4, 5]
    assert rw.tidset(db, []).tolist() == db.ids.tolist() == list(range(6))
    with pytest.warns(rw.RulewoodWarning, match="'Z'"):
        assert len(rw.tidset(db, ["A", "Z"])) == 0


@pytest.mark.parametrize("wrap", [list, np.array, pa.array, pd.Series, pl.Series])
def test_a_filter_keeps_ids_and_items(wrap):
    later = rw.from_baskets(SIX).filter(wrap([False, True, False, False, False, True]))
    assert (len(later), later.ids.tolist(), later.items) == (2, [1, 5], list("ABCDE"))
    assert rw.tidset(later, "D").tolist() == [5]


def test_filter_by_an_expression_takes_null_as_false(orders):
    later = orders.filter(pc.field("week") > 1)
    assert (later.ids.tolist(), later.attributes.to_pydict()) == (["y"], {"week": [2]})
    assert sorted(rw.tidset(orders, "jam")) == ["x", "z"]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([True], "must have 3 values"),
        ([1, 0, 1], "true and false"),
        (True, "true and false"),
        ("week", "true and false"),
        (pc.field("day") > 1, "kept columns are: week"),
        (pc.field("week") == "one", "kept columns are: week"),
        (pc.field("week") + 1, "true and false"),
    ],
)
def test_a_bad_mask_is_refused(orders, mask, message):
    with pytest.raises(rw.InputError, match=message):
        orders.filter(mask)


def test_items_come_in_one_order_whatever_their_type():
    assert rw.from_baskets([["b", "10", "9", "-1", "007", "B"]]).items == ["-1", "9", "10", "007", "B", "b"]
    assert rw.from_baskets([[10, 9, -1]]).items == [-1, 9, 10]
    assert rw.from_baskets([[" the\u0301", "th\u00e9 "]]).items == ["th\u00e9"]


def test_what_is_handed_out_cannot_change_the_transactions(orders):
    orders.items.clear()
    assert orders.items == ["jam", "tea"]
    with pytest.raises(TypeError, match="from_baskets"):
        rw.Transactions()
