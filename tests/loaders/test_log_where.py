import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import pytest

import rulewood as rw
from rulewood._io import tokenize
from rulewood._loaders.log.where import Where
from rulewood._runtime import tuning
from tests.tables.saved import baskets_of, save
from tests.transactions.samples import contents

RETURNS = "order,item,Quantity\n1,glue,2\n1,tape,1\n2,glue,1\nC3,glue,-2\nC3,tape,-1\n"


@pytest.fixture(params=["memory", "out"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", 4096)
    out = tmp_path / "index" if request.param == "out" else None
    return lambda source, **options: rw.from_log(
        source, **{"transaction": "order", "item": "item", "out": out, **options}
    )


def shop():
    rng = np.random.default_rng(0)
    orders = np.sort(rng.integers(200, size=900))
    return pa.table(
        {
            "order": [f"o{order}" for order in orders],
            "item": [f"item {item}" for item in rng.integers(30, size=len(orders))],
            "Unit": pa.array(rng.integers(-1, 4, len(orders)), mask=rng.random(len(orders)) < 0.1),
            "Unit Price": rng.integers(1, 99, len(orders)) / 4,
            "day": [datetime.date(2024, 1, 1) + datetime.timedelta(int(order) // 9) for order in orders],
            "at": pa.array(1_704_067_200 + orders * 9_600).cast(pa.timestamp("s")),
        }
    )


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
@pytest.mark.parametrize(
    ("where", "typed"),
    [
        (pc.field("Unit") > 0, ["unit>0.5"]),
        (pc.field("Unit").is_null(), ["Unit ="]),
        (
            (pc.field("Unit Price") <= 9.5) & (pc.field("item") != "item 3"),
            ["Unit Price <= 9.5", "item != 'item 3'"],
        ),
        (pc.field("day") >= datetime.date(2024, 1, 9), ["day>=2024-01-09"]),
        (pc.field("at") < datetime.datetime(2024, 1, 10), ["at <= 2024-01-09"]),
        (pc.field("at") > datetime.datetime(2024, 1, 10, 9, 30), ["at > 2024-01-10 09:30"]),
        (pc.ends_with(pc.field("item"), "29") | pc.field("order").isin(["none"]), ["item=item 29"]),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:where cuts")
def test_the_result_is_that_of_the_filtered_log(read, tmp_path, form, where, typed):
    source, options = shop(), {"keep": "day", "value": "Unit Price"}
    expected = contents(rw.from_log(source.filter(where), transaction="order", item="item", **options))
    if form != "frame":
        write = pyarrow.csv.write_csv if form == "csv" else pyarrow.parquet.write_table
        write(source, source := tmp_path / f"log.{form}")
    assert contents(read(source, where=where, **options)) == expected
    assert contents(read(source, where=Where.parse(typed), **options)) == expected


def test_a_late_cell_decides_the_type(read, tmp_path):
    rows = [f"{at},tea,{at // 100 + 1:02}/02/2024" for at in range(1_300)]
    path = save(tmp_path, "\n".join(["order,item,day", *rows]))
    assert len(read(path, where=pc.field("day") < datetime.date(2024, 2, 3))) == 200


def test_amounts_with_a_currency_compare_as_numbers(read, tmp_path):
    path = save(tmp_path, "order;item;paid\n1;tea;1.200 €\n2;tea;(3,50 €)\n3;tea;\n4;tea;2,5 €\n")
    assert sorted(read(path, value="paid", where=pc.field("paid") >= 0).ids) == ["1", "4"]
    assert read(path, value="paid", where=pc.field("paid") > 2).ids.size == 2


def test_decimals_compare_with_integers(read):
    log = {"order": [1, 2], "item": [1, 1], "paid": pa.array(["0.10", "-3"]).cast(pa.decimal128(9, 2))}
    for where in (pc.field("paid") > 0, Where.parse(["paid = 0.1"])):
        assert read(log, where=where).ids.tolist() == [1]


def test_rows_that_fail_are_not_read(read, tmp_path):
    path = save(
        tmp_path,
        "order,item,kind,paid,shop\n1,tea,sale,2,a\n1,fee,note,free,b\n,jam,note,1,a\n2,tea,sale,x,a\n",
    )
    options = {"keep": "shop", "value": "paid"}
    assert read(path, where=(pc.field("KIND") == "sale") & (pc.field("order") < 2), **options).items == [
        "tea"
    ]
    with pytest.raises(rw.InputError, match="line 5: 'x'"):
        read(path, where=pc.field("kind") == "sale", **options)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (pc.field("Quantiy") > 0, "no column 'Quantiy'. Did you mean 'Quantity'"),
        (pc.field("item") > 0, "'item' holds string"),
        (pc.field("Quantity") + 1, "true or false for each row"),
        (pc.field(2) > 0, "must name its columns"),
        ("Quantity > 0", "must be a pyarrow.compute expression"),
        (Where.parse(["order > 1"]), "'order', which holds text"),
        (Where.parse(["Quantity = many"]), "cannot compare 'many'"),
    ],
)
def test_refusals(read, tmp_path, where, message):
    with pytest.raises(rw.InputError, match=message):
        read(save(tmp_path, RETURNS), where=where)


@pytest.mark.parametrize("text", ["Quantity", "> 0", "a <> 1", "a => 1", "a = = 1"])
def test_a_comparison_that_is_not_one(text):
    with pytest.raises(rw.InputError, match="COL OP VALUE"):
        Where.parse([text])


@pytest.mark.parametrize("where", [pc.field("Quantity") > 5, pc.scalar(False)])
def test_no_row_passes(read, tmp_path, where):
    with pytest.warns(rw.RulewoodWarning, match="no row passes"):
        assert len(read(save(tmp_path, RETURNS), where=where)) == 0


def test_returns_are_left_out_and_counted(read, tmp_path):
    path = save(tmp_path, RETURNS + "2,cord,-1\n")
    for source in (path, pd.read_csv(path)):
        for context in (True, False):
            with pytest.warns(rw.RulewoodWarning, match="3 rows have a negative 'Quantity'.* left out"):
                db = read(source, context=context)
            assert (db.items, baskets_of(db)) == (["glue", "tape"], {"1": {"glue", "tape"}, "2": {"glue"}})
        assert len(read(source, returns="keep")) == 3
    path = save(tmp_path, RETURNS)
    assert len(read(path, where=pc.field("order") != "C3")) == 2
    assert len(read(path, where=pc.field("Quantity") < 0)) == 1


@pytest.mark.parametrize(
    ("name", "cell"), [("qty", -1.0), ("OrderQty", "−2"), ("sold_units", "(1)"), ("Menge", "0,5-")]
)
def test_other_quantities(name, cell):
    with pytest.warns(rw.RulewoodWarning, match=f"negative '{name}'"):
        rw.from_log({"order": [1], "item": [1], name: [cell]}, transaction="order", item="item")


@pytest.mark.parametrize("other", [{"discount": [-1, 1]}, {"quantity": [1.5, "some"]}, {"qty": ["-", "-0"]}])
def test_other_columns_get_no_word(read, other):
    assert len(read(pd.DataFrame({"order": [1, 2], "item": [1, 2], **other}))) == 2


def test_a_placeholder_gets_a_warning_and_can_be_dropped(read, tmp_path):
    path = save(tmp_path, "order,item\n1,glue\n1,NONE\n2,NONE\n3,glue\n")
    with pytest.warns(rw.RulewoodWarning, match=r"drop_items=\['NONE'\]"):
        read(path)
    db = read(path, drop_items=["NONE"])
    assert (db.items, baskets_of(db)) == (["glue"], {"1": {"glue"}, "2": set(), "3": {"glue"}})


def test_a_log_without_a_header(read, tmp_path):
    path = save(tmp_path, "Sales\n1,jam,2\n1,tea,1\n2,tea,0\n")
    columns = {"transaction": "column_1", "item": "column_2", "where": pc.field("column_3") > 0}
    assert baskets_of(read(path, **columns, header=False, skip_rows=1)) == {"1": {"jam", "tea"}}


def first_row_only(n=400):
    """As shops export: an order's own columns are filled in its first row."""
    orders = np.arange(n).repeat(3)
    status = pa.array(np.where(orders % 4, "paid", "void"), mask=np.arange(3 * n) % 3 > 0)
    return pa.table({"order": orders, "item": np.arange(3 * n) % 7, "status": status, "size": [1, 2, 3] * n})


@pytest.mark.parametrize("form", ["frame", "csv", "batches", "empty text"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_column_with_one_value_per_transaction_chooses_whole_ones(
    read, tmp_path, monkeypatch, form, shuffled
):
    monkeypatch.setattr(tuning, "SPILL_PART_BYTES", 4_000)
    log = first_row_only()
    expected = log.to_pandas().query("order % 4 > 0 and size < 3").groupby("order")["item"].agg(set)
    log = log.take(np.random.default_rng(0).permutation(len(log))) if shuffled else log
    # The first batches then have no empty cell.
    log = log.sort_by("status") if form == "batches" and shuffled else log
    pyarrow.csv.write_csv(log, tmp_path / "log.csv")
    for where in (
        (pc.field("status") == "paid") & (pc.field("size") < 3),
        Where.parse(["status != void", "size < 3"]),
    ):
        source = {"frame": log, "csv": tmp_path / "log.csv", "batches": log.to_reader(100)}.get(form)
        if source is None:
            source = log.set_column(2, "status", log["status"].fill_null("").dictionary_encode())
        assert {int(key): each for key, each in baskets_of(read(source, where=where)).items()} == {
            key: set(map(str, each)) if form == "csv" else each for key, each in expected.items()
        }


@pytest.mark.parametrize(("row", "status", "n_cut"), [(3, None, 299), (4, "void", 300)])
def test_any_other_column_chooses_rows_and_says_what_it_cut(read, row, status, n_cut):
    log = first_row_only().to_pydict()
    log["status"][row] = status
    with pytest.warns(rw.RulewoodWarning, match=f"cuts {n_cut} transactions short.*'status'"):
        db = read(log, where=pc.field("status") == "paid")
    assert db.item_counts.sum() == len(db) == n_cut


@pytest.mark.parametrize("form", ["frame", "csv"])
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (Where.parse(["at = 2024-03-31"]), "12"),
        (Where.parse(["at >= 2024-03-31 23:00"]), "23"),
        (Where.parse(["at >= 2024-03-31T22:00Z"]), "3"),
        (pc.field("at") <= datetime.date(2024, 3, 31), "12"),
        (pc.field("at") > datetime.datetime(2024, 3, 31, 23), "23"),
        ((pc.field("at") >= datetime.date(2024, 3, 31)) & (pc.hour(pc.field("at")) == 0), "13"),
        (pc.field("at") > datetime.datetime(2024, 3, 31, 22, tzinfo=datetime.UTC), "3"),
    ],
    ids=str,
)
@pytest.mark.every_platform
def test_dates_and_times_are_those_of_the_columns_own_zone(read, tmp_path, form, where, expected):
    times = pd.to_datetime(["2024-03-30 23:30", "2024-03-31 21:30", "2024-03-31 22:30"], utc=True)
    log = pd.DataFrame({"order": list("123"), "item": [1, 1, 1], "at": times.tz_convert("Europe/Paris")})
    log.to_csv(tmp_path / "log.csv", index=False)
    assert "".join(read(log if form == "frame" else tmp_path / "log.csv", where=where).ids) == expected


@pytest.mark.filterwarnings("ignore:.*day or the month")
def test_ordering_text_that_looks_like_dates_is_refused(read, tmp_path):
    path = save(tmp_path, "order,item,at\n1,a,11/1/2024 09:10\n2,a,11/10/2024 09:10\n3,a,11/2/2024 09:10\n")
    for source in (path, pd.read_csv(path)):
        for where in (Where.parse(["at >= 2024-11-02"]), pc.field("at") >= "2024-11-02"):
            with pytest.raises(rw.InputError, match="looks like dates.*date_format"):
                read(source, where=where)
        db = read(source, where=Where.parse(["at >= 2024-11-02"]), date_format="%m/%d/%Y %H:%M")
        assert list(map(int, db.ids)) == [2, 3]


def test_na_is_a_value_where_the_condition_names_it(read, tmp_path):
    path = save(tmp_path, "order,item,region\n1,a,NA\n2,a,EU\n")
    for where in (Where.parse(["region = NA"]), pc.field("region").isin(["NA"])):
        assert read(path, where=where, keep="region").attributes.to_pydict() == {"region": ["NA"]}


@pytest.mark.parametrize("form", ["frame", "csv", "csv of R", "batches"])
@pytest.mark.parametrize("order", ["adjacent", "shuffled", "first rows first"])
@pytest.mark.parametrize("cause", ["where", "returns"])
@pytest.mark.filterwarnings("ignore:.*(negative 'qty'|read as missing)")
def test_a_transaction_keeps_its_own_columns_though_their_row_is_left_out(read, tmp_path, form, order, cause):
    orders, is_first = np.arange(400).repeat(3), np.arange(1_200) % 3 == 0
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(int(each)) for each in orders]
    log = pa.table(
        {
            "order": [f"o{each}" for each in orders],
            "item": np.arange(1_200) % 7,
            "qty": np.where(is_first & (orders % 2 == 0) | (orders == 399), -1, 1),
            "total": pa.array(orders + 0.5, mask=~is_first | (orders % 5 == 0)),
            "card": pa.array(orders % 9, mask=~is_first),
            "day": pa.array(days, mask=~is_first),
        }
    )
    whole = read(log, keep="total", returns="keep", out=None)
    expected = contents(whole.filter(whole.ids != "o399"))[4]
    rows = {
        "shuffled": np.random.default_rng(0).permutation(1_200),
        "first rows first": np.argsort(~is_first),
    }
    log = log.take(rows[order]) if order in rows else log
    log.to_pandas().to_csv(tmp_path / "log.csv", index=False, na_rep="NA" * (form == "csv of R"))
    source = {"frame": log, "batches": log.to_reader(100)}.get(form, tmp_path / "log.csv")
    where = pc.field("qty") > 0 if cause == "where" else None
    found = contents(read(source, keep="total", context=["card", "day"], where=where))[4]
    assert {key: own for key, (_, *own) in found.items()} == {key: own for key, (_, *own) in expected.items()}


def test_rows_that_are_left_out_fill_in_only_what_they_agree_on(read):
    log = {"order": [1, 1, 1, 2, 2, 3, 3], "item": range(7), "shop": ["a", "b", None, "a", None, "a", "b"]}
    db = read(log, keep="shop", where=pc.field("item").isin([2, 4, 6]))
    assert db.attributes["shop"].to_pylist() == [None, "a", "b"]


def test_date_format_serves_a_condition_on_the_text_of_parquet(read, tmp_path):
    log = pa.table({"order": [1, 2], "item": [1, 1], "day": ["01/02/2024", "01/03/2024"]})
    pyarrow.parquet.write_table(log, path := tmp_path / "log.parquet")
    assert read(path, where=Where.parse(["day > 2024-02-15"]), date_format="%d/%m/%Y").ids.tolist() == [2]
