from datetime import date

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from rulewood._io import frames
from rulewood._io import typed_files as parquet
from tests.tables.saved import TABLE_SPELLINGS, baskets_of, lines, save, save_workbook

ROWS = [
    ["order", "item", "total", "day"],
    ["007", "thé", "12.5", "2024-01-05"],
    ["7", "NA", "3", "2024-02-17"],
    ["007", "nuts, salted", "12.5", "2024-01-05"],
    ["007", "thé", "", ""],
    ["8", "", "0", "2024-02-18"],
]
BASKETS = {"007": {"thé", "nuts, salted"}, "7": {"NA"}, "8": set()}


def read(source, **options):
    return rw.from_log(source, **{"transaction": "order", "item": "item", **options})


def kept(db, name):
    return dict(zip(db.ids.tolist(), db.attributes[name].to_pylist(), strict=True))


@pytest.mark.parametrize("spelling", TABLE_SPELLINGS)
def test_every_spelling_gives_the_same_log(tmp_path, spelling):
    db = read(save(tmp_path, TABLE_SPELLINGS[spelling](ROWS)), item="ITEM", keep=["total", "day"])
    assert baskets_of(db) == BASKETS
    assert kept(db, "total") == {"007": 12.5, "7": 3, "8": 0}
    assert kept(db, "day")["7"] == date(2024, 2, 17)


def test_a_workbook_gives_text_ids(tmp_path):
    rows = [["Sales"], ["Item", "Order"], [55, 1001], ["tea", 1001.0], ["tea", "1002"]]
    assert baskets_of(read(save_workbook(tmp_path, {"s": rows}))) == {"1001": {"55", "tea"}, "1002": {"tea"}}


@pytest.mark.parametrize(
    "frame", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda log: duckdb.from_arrow(pa.table(log))]
)
def test_frames_keep_their_types(frame):
    db = read(
        frame({"order": [2, 1, 2, 3], "item": [10, 9, 9, None], "shop": ["1", "2", "1", None]}), keep="shop"
    )
    assert baskets_of(db) == {1: {9}, 2: {9, 10}, 3: set()}
    assert kept(db, "shop") == {1: "2", 2: "1", 3: None}


def test_integers_among_text_become_text():
    frame = pd.DataFrame({"order": [1, "C1", "1"], "item": [85123, "85123A", None]})
    assert baskets_of(read(frame)) == {"1": {"85123"}, "C1": {"85123A"}}


def test_parquet_text_that_is_not_utf8(tmp_path):
    items = pa.array([b"th\xe9"]).view(pa.string())
    pq.write_table(pa.table({"order": [1], "item": items}), tmp_path / "a.parquet")
    with pytest.raises(rw.InputError, match="damaged"):
        read(tmp_path / "a.parquet")


def test_other_columns_and_unused_categories_do_not_matter():
    frame = pd.DataFrame({"order": [1, 2], "item": pd.Categorical(["a", "a"], ["z", "a"]), "mixed": [1, "x"]})
    assert read(frame).items == ["a"]


def test_ids_of_several_columns_do_not_collide():
    log = {"shop": ["a", "a_b", "a", "a ", None], "order": ["b_c", "c", "c", "c", "c"], "item": list("vwxyz")}
    with pytest.warns(rw.RulewoodWarning, match="1 row has no transaction id"):
        db = read(log, transaction=["shop", "order"], keep=["shop"])
    assert baskets_of(db) == {("a", "b_c"): {"v"}, ("a_b", "c"): {"w"}, ("a", "c"): {"x", "y"}}
    assert kept(db, "shop")["a_b", "c"] == "a_b"


def test_rows_without_an_id_are_left_out_with_their_items(tmp_path):
    with pytest.warns(rw.RulewoodWarning, match="2 rows have no transaction id.*line 3"):
        db = read(save(tmp_path, 'order,item\n1,tea\n,jam\n" ",tea\n'))
    assert (db.items, len(db)) == (["tea"], 1)
    with pytest.warns(rw.RulewoodWarning, match="position 1"):
        assert baskets_of(read({"order": np.array([1, np.nan]), "item": ["a", "b"]})) == {1: {"a"}}


def test_files_may_store_their_columns_differently(tmp_path):
    pq.write_table(pa.table({"order": pa.array([1, 2], pa.int32()), "item": [5, 6]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"ITEM": [7, 7], "ORDER": [2, 2**40]}), tmp_path / "b.parquet")
    assert baskets_of(read(tmp_path)) == {1: {5}, 2: {6, 7}, 2**40: {7}}
    db = read([tmp_path / "a.parquet", save(tmp_path, "order,item\n1,tea\n01,5\n")])
    assert baskets_of(db) == {"1": {"5", "tea"}, "2": {"6"}, "01": {"5"}}


def test_an_empty_log(tmp_path):
    pq.write_table(
        pa.table({"order": pa.nulls(0, pa.int64()), "item": pa.nulls(0, pa.string())}), tmp_path / "a.parquet"
    )
    for source in (save(tmp_path, "order,item"), tmp_path / "a.parquet", {"order": [], "item": []}):
        db = read(source, keep="order")
        assert (len(db), db.items, db.attributes.shape) == (0, [], (0, 1))


@pytest.mark.parametrize("ids", ["sorted", "shuffled", "text"])
@pytest.mark.parametrize("form", ["frame", "small groups", "one group", "csv"])
@pytest.mark.slow
def test_agrees_with_grouping_by_hand(tmp_path, monkeypatch, ids, form):
    for module in (frames, parquet):
        monkeypatch.setattr(module, "BATCH_ROWS", 2000)
    rng = np.random.default_rng(0)
    orders = rng.integers(9000, size=30_000) * 1_000_003
    orders = np.sort(orders) if ids == "sorted" else orders
    keys = [f"order number {order:040}" for order in orders] if ids == "text" else orders.tolist()
    items = [f"item {item}" for item in rng.zipf(1.5, len(orders)) % 50]
    source = pa.table({"order": keys, "item": items, "shop": [f"s{order % 7}" for order in orders]})
    if form == "csv":
        pyarrow.csv.write_csv(source, source := tmp_path / "log.csv")
        keys = list(map(str, keys))
    elif form != "frame":
        pq.write_table(source, source := tmp_path / "log.parquet", 700 if form == "small groups" else None)
    expected = {}
    for key, item in zip(keys, items, strict=True):
        expected.setdefault(key, set()).add(item)
    db = read(source, keep="shop", n_jobs=3)
    assert baskets_of(db) == expected
    assert kept(db, "shop") == {key: f"s{order % 7}" for key, order in zip(keys, orders, strict=True)}
    assert db.ids.tolist() == read(source, n_jobs=1).ids.tolist()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([["9", "tea"]], {}, "line 7: the header has 4 cells, but this row has 2"),
        ([["9", "nuts", "salted", "1", "2024-01-01"]], {}, "line 7: the header has 4 cells"),
        (
            [["7", "tea", "4", ""]],
            {"keep": "total"},
            r"line 7: .*'total' varies .* '7': it is '4', but was '3' .*line 3",
        ),
        ([], {"item": "itme"}, "line 1: there is no column 'itme'. Did you mean 'item'"),
        ([], {"item": "Order"}, "both the transaction id and the item"),
        ([], {"transaction": []}, "transaction must name at least one"),
        ([], {"keep": [1.5]}, "keep takes column names"),
    ],
)
def test_refusals(tmp_path, rows, options, message):
    with pytest.raises(rw.InputError, match=message):
        read(save(tmp_path, lines(ROWS + rows)), **options)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"order": [1], "item": [["a"]]}, "baskets"),
        ({"order": [1], "item": [1.5]}, "items are text or integers"),
        ([(1, "a")], "expected a path, a list of paths or a frame"),
    ],
)
def test_refused_objects(source, message):
    with pytest.raises(rw.InputError, match=message):
        read(source)


def test_an_item_may_be_called_total(tmp_path):
    db = read(save(tmp_path, "item,order,units\ntea,1,2\nTotal,2,\n"))
    assert baskets_of(db) == {"1": {"tea"}, "2": {"Total"}}
    with pytest.warns(rw.RulewoodWarning, match="row of totals"):
        assert len(read(save(tmp_path, "order,item,units\n1,tea,2\nTotal,,2\n"))) == 1


def test_kept_columns_across_slices(monkeypatch):
    monkeypatch.setattr(frames, "BATCH_ROWS", 2)
    log = {"order": [1, 2, 3, 1, 2], "item": list("abcde"), "store": [None, "y", None, "x", "y"]}
    assert kept(read(log, keep="store"), "store") == {1: "x", 2: "y", 3: None}
    log["store"][4] = "z"
    with pytest.raises(rw.InputError, match="position 4: .* is 'z', but was 'y' .*position 1"):
        read(log, keep="store")


def test_codes_that_pandas_wrote_as_floats(tmp_path):
    db = read(save(tmp_path, "order,item\n1,10.0\n1,11.0\n2,10.0\n2,\n"))
    assert (db.items, db.item_counts.tolist()) == (["10.0", "11.0"], [2, 1])
    for rule in ("10 => 11", "10.0 => 11.0", ([10], [11])):
        assert rw.assess(db, [rule])["count"].tolist() == [1]
    assert db.with_items({"sku": [11, 10], "name": ["b", "a"]}).item_attributes["name"].to_pylist() == [
        "a",
        "b",
    ]
    assert read(save(tmp_path, "order,item\n1,10.0\n2,10\n")).item_counts.tolist() == [2]


@pytest.mark.parametrize(
    ("items", "message"),
    [(["", ""], "'item' is empty in every row"), (["Tea", "tea"], "differ only in case")],
)
def test_doubtful_items_get_a_warning(items, message):
    with pytest.warns(rw.RulewoodWarning, match=message):
        read({"order": [1, 1], "item": items})


def test_a_query_is_run_once():
    stream = pa.table({"order": [1, 2], "item": [1, 1]}).to_reader()
    assert len(read(duckdb.from_arrow(stream))) == 2
