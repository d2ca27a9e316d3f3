"""Product tables, roll-ups, absent items and later trips, each against a plain loop."""

import pickle
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import rulewood as rw
from rulewood._runtime import free_memory
from rulewood._runtime.job import Job
from rulewood._transactions import later_trips

PRODUCTS = {
    "sku": [1, 2, 3, 4, 5, 6],
    "name": ["milk", "cream", "tea", "coffee", "soap", "card"],
    "category": ["dairy", "dairy", "hot", "hot", "wash", None],
    "department": ["food", "food", "food", "food", "home", "home"],
    "brand": ["x", "y", "x", "x", "y", "y"],
}


def contents(db):
    """Each transaction as a dict from its items to their values."""
    with Job("test") as job:
        baskets = db._index.baskets_with_values(job)
    values = np.zeros(len(baskets.sets.codes)) if baskets.values is None else baskets.values
    items = db._vocabulary.to_lists(baskets.sets)
    return [
        dict(zip(*row, strict=True))
        for row in zip(items, np.split(values, baskets.sets.offsets[1:-1]), strict=False)
    ]


def shop(seed, n=60, values=True):
    rng = np.random.default_rng(seed)
    trips = rng.integers(n, size=3 * n)
    log = {
        "trip": np.append(trips, [0] * 6),
        "sku": np.append(rng.integers(1, 7, 3 * n), PRODUCTS["sku"]),
        "amount": rng.integers(1, 9, 3 * n + 6) / 4,
    }
    log |= {"card": rng.integers(5, size=n)[log["trip"]], "day": rng.integers(20, size=n)[log["trip"]]}
    db = rw.from_log(
        log, transaction="trip", item="sku", keep=["card", "day"], value="amount" if values else None
    )
    return db.with_items(PRODUCTS, label="name")


def ancestors(db):
    return dict(zip(db.items, db._vocabulary.to_lists(db._vocabulary.catalogue.ancestors), strict=True))


class TestItemTable:
    @pytest.mark.parametrize("form", [dict, pa.table, pd.DataFrame, pl.DataFrame])
    def test_rows_follow_the_items(self, form):
        db = rw.from_baskets([[4, 1], [3]]).with_items(form(PRODUCTS))
        assert db.item_attributes["name"].to_pylist() == ["milk", "tea", "coffee"]

    def test_a_file_keeps_its_codes_and_types_the_rest(self, tmp_path):
        (tmp_path / "p.csv").write_text(
            "Products\n\nName;Code;Price\n1.50;007;2,5\n jam ;7;3\n;;\n1.50;007;2,5\n"
        )
        db = rw.from_baskets([["007", "7"]]).with_items(tmp_path / "p.csv", item="code", label="name")
        assert db.item_attributes.to_pydict() == {"Name": ["jam", "1.50"], "Price": [3, 2.5]}

    def test_missing_items_get_nulls_and_show_their_ids(self):
        with pytest.warns(rw.RulewoodWarning, match="lacks 1 of the 2 items, such as 9") as warnings:
            db = rw.from_baskets([[1, 9]]).with_items(PRODUCTS, label="name")
        assert (len(warnings), db.item_attributes["name"].to_pylist()) == (1, ["milk", None])
        assert rw.assess_itemsets(db, [[1, 9]])["item_labels"].tolist() == [["milk", "9"]]

    @pytest.mark.parametrize(
        ("table", "message"),
        [
            ({"sku": [1, 1], "name": ["a", "b"]}, "item 1 is listed again with another name"),
            ({"sku": [1, 1], "name": ["a", None]}, "listed again"),
            ({"sku": [1]}, "at least one other"),
            ({"sku": [1.5], "name": ["a"]}, "id column 'sku'"),
        ],
    )
    def test_a_faulty_table_is_refused(self, table, message):
        with pytest.raises(rw.InputError, match=message):
            rw.from_baskets([[1]]).with_items(table)

    def test_products_that_share_a_label_are_printed_with_their_ids(self):
        assert "{dairy (1), hot}" in repr(
            rw.assess(shop(0).with_items(PRODUCTS, label="category"), ["1, 3 => 2"])
        )

    def test_a_label_typed_for_an_id_is_explained(self):
        with pytest.warns(rw.RulewoodWarning, match="'Milk' .the label of 1; name an item by its id"):
            rw.assess(shop(0), ["Milk => 2"])

    def test_a_second_table_adds_columns(self):
        db = shop(0).with_items({"sku": range(1, 7), "margin": range(6)})
        assert db.item_attributes.column_names == [*list(PRODUCTS)[1:], "margin"]
        assert "antecedent_labels" in rw.assess(db, ["1 => 2"]).columns

    @pytest.mark.parametrize("suffix", ["csv", "parquet", "json", "xlsx"])
    def test_labels_survive_files_and_follow_the_data(self, tmp_path, suffix):
        rw.assess(shop(0), ["3, 1 => 2", "=> 5"]).write(tmp_path / f"r.{suffix}")
        again = rw.read_rules(tmp_path / f"r.{suffix}")
        assert again["antecedent_labels"].tolist() == [["milk", "tea"], []]
        assert "{milk, tea}" in repr(pickle.loads(pickle.dumps(again)))
        assert "antecedent_labels" not in rw.assess(rw.from_baskets([range(7)]), again).columns
        other = shop(0).with_items(PRODUCTS, label="brand")
        assert rw.assess(other, tmp_path / f"r.{suffix}")["consequent_labels"].tolist() == [["y"], ["y"]]


class TestRollUp:
    @pytest.mark.parametrize("seed", range(3))
    @pytest.mark.parametrize("levels", ["category", ["category"], ["department", "category", "brand"]])
    @pytest.mark.slow
    def test_agrees_with_a_loop(self, seed, levels):
        db, keep = shop(seed), isinstance(levels, list)
        expected = []
        for basket in contents(db):
            expected.append(Counter({str(item): value for item, value in basket.items() if keep}))
            for level in levels if keep else [levels]:
                for item, value in basket.items():
                    if (parent := PRODUCTS[level][item - 1]) is not None:
                        expected[-1][f"{level}={parent}" if keep else parent] += value
        rolled = db.roll_up(levels, keep_items=keep)
        assert contents(rolled) == expected
        assert (rolled.ids.tolist(), rolled.attributes) == (db.ids.tolist(), db.attributes)

    def test_attributes_stay_where_members_agree(self):
        rolled = shop(0).roll_up("category")
        assert rolled.item_attributes.select(["department", "brand"]).to_pydict() == {
            "department": ["food", "food", "home"],
            "brand": [None, "x", "y"],
        }
        assert "item_labels" not in rw.assess_itemsets(rolled, ["wash"]).columns
        assert rolled.roll_up("department").items == ["food", "home"]

    def test_ancestors_are_the_levels_that_hold_all_members(self):
        above = ancestors(shop(0).roll_up(["category", "department", "brand"], keep_items=True))
        assert above["6"] == ["brand=y", "department=home"]
        assert above["category=dairy"] == ["department=food"]
        assert above["department=food"] == []

    def test_refusals(self):
        db = shop(0)
        for call, message in [
            (lambda: db.roll_up(["category", "brand"]), "keep_items=True"),
            (lambda: db.roll_up("categry"), "Did you mean 'category'"),
            (lambda: rw.from_baskets([[1]]).roll_up("category"), "with_items"),
            (lambda: db.with_absent([1]).roll_up("brand"), "Call roll_up first"),
            (lambda: db.with_absent([1]).with_items(PRODUCTS), "Call with_items first"),
            (lambda: db.with_absent([1]).with_absent([1]), "cannot add the item '!1'"),
        ]:
            with pytest.raises(rw.InputError, match=message):
                call()


class TestAbsent:
    @pytest.mark.parametrize("values", [False, True])
    def test_agrees_with_a_loop(self, values):
        db = shop(1, values=values)
        expected = [
            {str(item): value for item, value in basket.items()}
            | {f"!{item}": 0 for item in (2, 5) if item not in basket}
            for basket in contents(db)
        ]
        assert contents(db.with_absent([5, 2])) == expected

    def test_only_such_transactions_take_a_typed_negation(self):
        db = shop(1)
        rules = rw.assess(db.with_absent(2), ["1 => !2", "¬2 => 1", "1 => 2"])
        assert rules["count"][0] == rules["count"][1] == rules["antecedent_count"][2] - rules["count"][2]
        assert rules["consequent_labels"][0] == ["!cream"]
        with pytest.raises(rw.InputError, match="cannot be negated"):
            rw.assess(db, ["1 => !2"])


class TestNext:
    @pytest.mark.parametrize("seed", range(4))
    @pytest.mark.parametrize("within", [None, 1, 4.5, 19, 10**30])
    @pytest.mark.parametrize("new_only", [False, True])
    @pytest.mark.filterwarnings("ignore:no transaction is left")
    def test_agrees_with_a_loop(self, seed, within, new_only, monkeypatch):
        monkeypatch.setattr(later_trips, "_ENTRIES_PER_TASK", 50)
        monkeypatch.setattr(later_trips, "fits", lambda *_: seed < 2)
        db = shop(seed, values=seed % 2)
        trips = list(zip(db.ids.tolist(), *db.attributes.to_pydict().values(), contents(db), strict=True))
        expected = {}
        for trip, card, day, basket in trips:
            later = [(then, items) for _, who, then, items in trips if who == card and then > day]
            end = min((then for then, _ in later), default=np.inf) if within is None else day + within
            if end <= max(then for _, _, then, _ in trips):
                expected[trip] = Counter({str(item): value for item, value in basket.items()})
                for items in (items for then, items in later if then <= end):
                    for item in items.keys() - (basket.keys() if new_only else set()):
                        expected[trip][f"next:{item}"] += items[item]
        found = db.with_next(by="card", time="day", within=within, new_only=new_only)
        assert list(zip(found.ids.tolist(), contents(found), strict=True)) == [
            (trip, dict(held)) for trip, held in expected.items()
        ]

    @pytest.mark.parametrize(
        ("as_time", "within"),
        [
            (lambda day: date(2026, 1, 1 + day), timedelta(days=3)),
            (lambda day: date(2026, 1, 1 + day), 3),
            (lambda day: datetime(1969, 12, 25, 9) + timedelta(days=day), np.timedelta64(72, "h")),
            (lambda day: day / 4 - 2, 0.75),
        ],
    )
    def test_every_kind_of_time_gives_the_same(self, as_time, within):
        db = shop(2)
        timed = db.with_columns(when=[as_time(day) for day in db.attributes["day"].to_pylist()])
        expected = contents(db.with_next(by="card", time="day", within=3))
        assert contents(timed.with_next(by="card", time="when", within=within)) == expected

    def test_later_items_have_their_products_attributes_and_ancestors(self):
        db = shop(0).roll_up("brand", keep_items=True).with_absent([5]).with_next(by="card", time="day")
        assert ancestors(db)["next:1"] == ["next:brand=x"]
        assert "next:!5" not in db.items
        assert rw.assess(db, ["1 => next:3"])["consequent_labels"].tolist() == [["next:tea"]]

    def test_a_result_that_cannot_fit_is_refused(self, monkeypatch):
        db = rw.from_baskets([[at] for at in range(5000)]).with_columns(card=[1] * 5000, day=range(5000))
        monkeypatch.setattr(free_memory, "_left_in_machine", lambda: [1 << 20])
        with pytest.raises(rw.LimitError, match="Shorten within"):
            db.with_next(by="card", time="day", within=2000)

    def test_a_trip_with_no_customer_is_left_out(self):
        db = rw.from_baskets(["a", "b", "c"][at : at + 1] for at in range(3)).with_columns(
            card=[1, None, 1], day=[1, 2, 3]
        )
        with pytest.warns(rw.RulewoodWarning, match="1 transactions have no card"):
            assert contents(db.with_next(by="card", time="day")) == [{"a": 0, "next:c": 0}]

    @pytest.mark.parametrize(
        ("time", "within", "message"),
        [
            (["a", "b"], None, "a time is a date or a number"),
            ([1, 2], timedelta(days=1), "must be a number"),
            ([datetime(2026, 1, 1)] * 2, 30, "needs a unit"),
            ([1, 2], 0, "above 0"),
            ([1, 2], "30d", "above 0"),
            ([1, 2], 10**400, "above 0"),
        ],
        ids=range(6),
    )
    def test_refusals(self, time, within, message):
        db = rw.from_baskets([["a"], ["b"]]).with_columns(card=[1, 1], time=time)
        with pytest.raises(rw.InputError, match=message):
            db.with_next(by="card", time="time", within=within)


class TestColumns:
    def test_arrays_and_expressions(self):
        db = shop(0)
        more = db.with_columns(late=pc.field("day") > 9, DAY=pl.Series(["a"] * len(db)), one=pc.scalar(1))
        assert more.attributes.column_names == ["card", "day", "late", "one"]
        assert more.filter(pc.field("late")).ids.tolist() == db.filter(pc.field("day") > 9).ids.tolist()

    @pytest.mark.parametrize(
        "cells", [[1], "ab", 3, np.array(3), [1, "a"], pc.field("none"), [10**400] * 2], ids=range(7)
    )
    def test_anything_else_is_refused(self, cells):
        with pytest.raises(rw.InputError):
            rw.from_baskets([["a"], ["b"]]).with_columns(week=cells)

    def test_a_series_indexed_by_the_ids_is_aligned(self, tmp_path):
        log = pd.DataFrame({"order": [9, 7, 7, 8], "item": list("abcd"), "amount": [1, 2, 3, 4]})
        log.to_csv(tmp_path / "log.csv", index=False)
        totals = log.groupby("order").amount.sum()
        for source in (log, tmp_path / "log.csv"):
            db = rw.from_log(source, transaction="order", item="item")
            assert db.with_columns(total=totals).attributes["total"].to_pylist() == [1, 5, 4]
            assert list(map(int, db.filter(totals > 4).ids)) == [7]

    def test_periods_intervals_and_decimals_can_be_used(self):
        months = pd.Series(pd.period_range("2026-01", periods=2, freq="M"))
        db = rw.from_baskets([["a", "b"]] * 2).with_columns(
            month=months, band=pd.cut([1, 9], [0, 5, 10]), due=[Decimal("0.5"), Decimal("0.0")]
        )
        rules = rw.assess(db.filter(pc.field("due") > 0), ["a => b"], group_by=["month", "band"])
        assert (rules["month"].tolist(), rules["band"].tolist()) == (["2026-01"], ["(0, 5]"])

    def test_other_kept_columns_make_other_data(self):
        db = shop(0, values=False)
        rules = rw.assess(db, ["1 => 2"], distinct="card")
        assert "distinct_count" in rw.significance(shop(0, values=False), rules).columns
        assert (
            "distinct_count" not in rw.significance(db.with_columns(card=np.arange(len(db))), rules).columns
        )


@pytest.mark.parametrize("drop", [True, False])
def test_a_product_frame_may_be_indexed_by_its_ids(drop):
    products = pd.DataFrame(PRODUCTS).set_index("sku", drop=drop)
    assert rw.from_baskets([[3, 1]]).with_items(products).item_attributes["name"].to_pylist() == [
        "milk",
        "tea",
    ]


@pytest.mark.parametrize(
    ("basket", "cause"), [(["001", "002"], "'1' for '001'.*leading zeros"), (["milk", "tea"], "item='name'")]
)
def test_a_product_table_that_lacks_items_names_the_likely_cause(basket, cause):
    with pytest.warns(rw.RulewoodWarning, match=cause):
        rw.from_baskets([basket]).with_items(PRODUCTS)


def test_bytes_that_are_no_text_cannot_be_rolled_up():
    with pytest.raises(rw.InputError, match="'key' holds binary"):
        rw.from_baskets([[1]]).with_items({"sku": [1], "key": [b"\xff"]}).roll_up("key")


@pytest.mark.parametrize(("within", "cause"), [(None, "no card has"), (9, "longer than the log.*1 to 5")])
def test_later_trips_say_why_nothing_is_left(within, cause):
    db = rw.from_baskets([["a"], ["b"]]).with_columns(card=[1, 2], day=[1, 5])
    with pytest.warns(rw.RulewoodWarning, match=cause):
        assert not len(db.with_next(by="card", time="day", within=within))


def test_a_permutation_test_warns_of_added_items():
    db = rw.from_baskets([["a", "b"], ["a"], ["c"]]).with_absent("b")
    with pytest.warns(rw.RulewoodWarning, match="shuffled as if they were bought"):
        rw.permutation_test(db, ["a => !b"], rounds=2)


def test_a_label_of_several_columns():
    products = {
        "sku": [1, 2, 3],
        "brand": ["Acme", None, None],
        "name": ["kite", "yo-yo", None],
        "g": [5, 7, None],
    }
    db = rw.from_baskets([[1, 2, 3]]).with_items(products, label=["brand", "name", "g"])
    assert rw.assess_itemsets(db, [[1, 2, 3]])["item_labels"].tolist() == [["Acme kite 5", "yo-yo 7", "3"]]


@pytest.mark.parametrize("label", [None, "column_2"])
def test_a_product_table_whose_first_row_is_a_product(tmp_path, label):
    (tmp_path / "products.csv").write_text("k1,kite,toys\ny2,yo-yo,toys\n")
    db = rw.from_baskets([["k1", "y2"]]).with_items(tmp_path / "products.csv", label=label)
    assert db.item_attributes["column_2"].to_pylist() == ["kite", "yo-yo"]
