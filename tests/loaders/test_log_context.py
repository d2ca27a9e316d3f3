import datetime
import pickle
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from rulewood._io import delimited, tokenize
from rulewood._loaders.log.rows import changes
from rulewood._runtime import tuning
from rulewood._runtime.errors import warn
from rulewood._runtime.job import Job
from rulewood._transactions.context import key_hashes, value_hashes
from tests.tables.saved import save
from tests.transactions.samples import contents

COLUMNS = {"transaction": "order", "item": "item"}


@pytest.fixture(params=["memory", "out"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", 16_384)
    monkeypatch.setattr(tuning, "SPILL_PART_BYTES", 20_000)
    out = tmp_path / "index" if request.param == "out" else None
    return lambda source, **options: rw.from_log(source, **{**COLUMNS, "out": out, **options})


def context(db, name):
    """As `discover` sees it, by id."""
    with Job("") as job:
        cells = db._reduce(lambda part, _: part.context(name), list, job)
    return dict(zip(map(str, db.ids.tolist()), cells.to_pylist(), strict=True))


def shop(n=300):
    rng = np.random.default_rng(0)
    orders = np.arange(n).repeat(4)
    seconds = 1_704_067_200 + orders * 21_600 + rng.integers(3_600, size=len(orders))
    return pa.table(
        {
            "order": orders,
            "item": rng.integers(40, size=len(orders)),
            "price": rng.integers(99, size=len(orders)) / 4,
            "store": orders % 7 - 2,
            "email": pa.array([f"zoë{order % 50}@example.org" for order in orders], mask=orders % 9 == 0),
            "total": orders % 11 / 2,
            "at": pa.array(seconds).cast(pa.timestamp("s")),
        }
    )


def test_columns_with_one_value_per_transaction_are_remembered(read):
    db = read(shop(), keep="total")
    assert (db.context, db.attributes.column_names) == (["total", "store", "email", "at"], ["total"])
    emails, days = context(db, "email"), context(db, "at")
    assert emails["1"] == emails["51"] != emails["2"]
    assert (emails["9"], len(set(emails.values()))) == (None, 51)
    assert (days["3"], days["4"]) == (datetime.date(2024, 1, 1), datetime.date(2024, 1, 2))
    with pytest.raises(rw.InputError, match="no column 'store'"):
        rw.assess(db, [([1], [2])], group_by="store")


@pytest.mark.parametrize("shuffled", [False, True])
def test_every_form_and_order_gives_the_same_hashes(read, tmp_path, shuffled):
    log, names = shop(), ["store", "email", "total", "at"]
    expected = [context(rw.from_log(log, **COLUMNS), name) for name in names]
    log = log.take(np.random.default_rng(0).permutation(len(log))) if shuffled else log
    pq.write_table(log, tmp_path / "log.parquet", 100)
    log.to_pandas().to_csv(
        tmp_path / "log.csv", index=False, float_format="%.2f", date_format="%d.%m.%Y %H:%M"
    )
    for source, keep in [("log.parquet", []), ("log.csv", []), ("log.csv", ["store", "email", "total"])]:
        db = read(tmp_path / source, keep=keep)
        assert [context(db, name) for name in names] == expected


@pytest.mark.parametrize(("n_dirty", "counts"), [(3, True), (4, False)])
def test_a_few_dirty_rows_do_not_lose_a_column(read, n_dirty, counts):
    log = shop().to_pandas()
    log.loc[np.arange(n_dirty) * 4, "store"] = 99
    log.loc[log.index % 4 == 1, "store"] = None
    db = read(log)
    assert ("store" in db.context) == counts
    if counts:
        assert [value is None for value in context(db, "store").values()] == [True] * 3 + [False] * 297
    else:
        with pytest.raises(rw.InputError, match="'store' does not hold one value in 4 of 300"):
            read(log, context=["store"])


def test_the_columns_can_be_named_or_turned_off(read):
    assert read(shop(), context=False).context == []
    assert read(shop(), context="EMAIL", keep="store").context == ["store", "email"]
    assert read(shop(), transaction=["store", "order"], value="total").context == [
        "order",
        "store",
        "email",
        "at",
    ]
    with pytest.raises(rw.InputError, match="no column 'shop'"):
        read(shop(), context=["shop"])


def test_a_customer_written_na_is_nobody(read, tmp_path):
    path = save(tmp_path, 'order,item,card\n1,NA,NA\n2,b,NA\n3,a,x\n3,b,NA\n4,a,"NA"\n5,a, x\n')
    cards = context(db := read(path), "card")
    assert [cards[order] is None for order in "12345"] == [True, True, False, False, False]
    assert (cards["3"], db.items) == (cards["5"], ["NA", "a", "b"])
    with pytest.warns(rw.RulewoodWarning, match=r"'NA' is read as missing \(2 cells"):
        assert read(path, keep="card").attributes["card"].to_pylist() == [None, None, "x", "NA", "x"]
    assert read(path, keep="card", missing=["x"]).attributes["card"].to_pylist() == ["NA"] * 4 + [None]


@pytest.mark.every_platform
def test_days_are_those_of_the_columns_own_zone(read, tmp_path):
    times = pd.to_datetime(["2024-03-30 23:30", "2024-03-31 22:30", "2024-03-31 21:30"], utc=True)
    log = pd.DataFrame({"order": [1, 2, 3], "item": [1, 1, 1], "at": times.tz_convert("Europe/Paris")})
    log.to_csv(tmp_path / "log.csv", index=False)
    for source in (log, tmp_path / "log.csv"):
        assert [day.day for day in context(read(source), "at").values()] == [31, 1, 31]


def test_dates_that_can_be_read_two_ways_still_tell_days_apart(read, tmp_path):
    path = save(tmp_path, "order,item,at\n1,a,1/2/2024 9:10\n2,a,1/2/2024 17:00\n3,a,1/3/2024 9:10\n")
    days = context(read(path), "at")
    assert days["1"] == days["2"] != days["3"]
    assert context(read(path, date_format="%m/%d/%Y %H:%M"), "at")["3"] == datetime.date(2024, 1, 3)


def test_other_columns_may_hold_anything(read):
    log = {"order": [1, 2], "item": [1, 1], "list": [[1], []], "mixed": [1, "x"], "empty": [None, None]}
    log |= {"flag": [True, None], "bytes": [b"\xff", b""], "span": [datetime.timedelta(1)] * 2}
    log |= {"damaged": pa.array([b"th\xe9", b"a"]).view(pa.string()), "clock": [datetime.time(9), None]}
    assert read(log).context == ["flag", "bytes", "span", "clock"]


def test_a_large_log_passes_over_its_prices_and_gives_the_same(read, tmp_path, monkeypatch):
    pyarrow.csv.write_csv(shop(), tmp_path / "log.csv")
    expected = contents(read(tmp_path / "log.csv"))
    monkeypatch.setattr(tuning, "LARGE_LOG_BYTES", 0)
    assert contents(read(tmp_path / "log.csv")) == expected


def test_a_file_or_part_that_lacks_a_column_has_it_missing(read, tmp_path):
    first, second = shop()[:600].drop_columns("email"), shop()[600:].drop_columns("at")
    pq.write_table(first, tmp_path / "a.parquet")
    pq.write_table(second.rename_columns({"store": "Store"}), tmp_path / "b.parquet")
    files, whole = [tmp_path / "a.parquet", tmp_path / "b.parquet"], rw.from_log(shop(), **COLUMNS)
    for db in (read(files), rw.concat([rw.from_log(each, **COLUMNS) for each in files])):
        assert db.context == ["store", "total", "at", "email"]
        assert context(db, "store") == context(whole, "store")
        assert (context(db, "email")["1"], context(db, "at")["151"]) == (None, None)
        assert context(db, "email")["151"] == context(whole, "email")["151"]


def test_the_context_follows_its_transactions(read):
    db = read(shop(), keep="store")
    db = db.with_columns(day=db.ids)
    emails = context(db, "email")
    described = db.with_items({"item": range(40), "aisle": np.arange(40) % 3})
    for other in (
        db.filter(pc.field("store") > 0),
        described.roll_up("aisle"),
        db.with_absent(1),
        db.with_next(by="store", time="day"),
        db.with_columns(one=pc.scalar(1)),
        pickle.loads(pickle.dumps(db)),
    ):
        assert len(own := context(other, "email")) > 0
        assert own.items() <= emails.items()
    assert db.with_columns(EMAIL=pc.scalar(1)).context == ["store", "day", "EMAIL", "total", "at"]


def test_an_index_holds_no_value_that_was_not_asked_for(tmp_path):
    db = rw.from_log(shop(), **COLUMNS)
    names = pd.Categorical(np.where(db.ids < 5, "stays", "secret"))
    db = db.with_columns(name=names).filter(db.ids < 5)
    db.save(tmp_path / "index")
    for data in ((tmp_path / "index").read_bytes(), pickle.dumps(db)):
        assert [word in data for word in (b"stays", b"example", b"secret")] == [True, False, False]


def test_records_know_their_target(tmp_path):
    table = {"sky": ["sun", "rain"], "play": ["yes", "no"]}
    rw.from_table(table, target="play").with_absent("sky=sun").save(tmp_path / "index")
    db = rw.load(tmp_path / "index")
    assert np.array(db.items)[db._vocabulary.catalogue.targets].tolist() == ["play=no", "play=yes"]
    assert not rw.from_table(table)._vocabulary.catalogue.targets.any()
    assert rw.from_baskets([["a"]])._vocabulary.catalogue.targets is None


def documented_hash(text):
    if re.fullmatch("0|-?[1-9][0-9]{0,18}", text):
        number = int(text)
    else:
        number = 0xCBF29CE484222325
        for byte in text.encode():
            number = (number ^ byte) * 0x100000001B3 % 2**64
    number = (number + 1) * 0x9E3779B97F4A7C15 % 2**64
    number = (number ^ number >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    number = (number ^ number >> 27) * 0x94D049BB133111EB % 2**64
    return number ^ number >> 31


def test_hashes_are_those_that_the_format_describes():
    rng = np.random.default_rng(0)
    texts = [
        "".join(rng.choice(list("0019-é"), size))
        for size in rng.integers(0, 23, 2_000) // rng.integers(1, 6, 2_000)
    ]
    assert key_hashes([pa.array(texts)]).tolist() == list(map(documented_hash, texts))
    gists = {"2.50": "2.5", "-3.00": "-3", "100": "100", "1.2.0": "1.2.0", "2024-01-05T9:30": "2024-01-05"}
    assert value_hashes(pa.array(gists)).tolist() == [documented_hash(each) >> 33 for each in gists.values()]


@pytest.mark.parametrize("length", [0, 1, 7, 8, 9, 16, 17, 40])
def test_runs_start_where_any_column_changes(length):
    rng = np.random.default_rng(length)
    spellings = [None, "x" * length, *("x" * at + "y" + "x" * (length - at - 1) for at in range(length))]
    picks = [
        rng.integers(len(spellings), size=600).repeat(rng.integers(6, 16, 600))[:3_000] for _ in range(3)
    ]
    texts = [pa.array([spellings[at] for at in each], pa.string()) for each in picks[:2]]
    columns = [texts[0][5:], texts[1].dictionary_encode()[5:], pa.array(picks[2], pa.int16())[5:]]
    rows = list(zip(*(column.to_pylist() for column in columns), strict=True))
    assert changes(columns).tolist() == [not at or row != rows[at - 1] for at, row in enumerate(rows)]


@pytest.mark.parametrize(("n_dirty", "counts"), [(80, True), (81, False)])
def test_dirt_at_the_start_of_a_large_log_is_judged_on_the_whole(
    read, tmp_path, monkeypatch, n_dirty, counts
):
    monkeypatch.setattr(tuning, "LARGE_LOG_BYTES", 0)
    log = shop(8_000).to_pandas()
    log.loc[np.arange(n_dirty) * 4, "store"] = 99
    log.to_csv(tmp_path / "log.csv", index=False)
    db = read(tmp_path / "log.csv")
    assert db.context == ["store"] * counts + ["email", "total", "at"]
    if counts:
        assert context(db, "store") == context(rw.from_log(log[::-1], **COLUMNS), "store")


@pytest.mark.parametrize(
    "columns", [["order", "item"], ["order", "item", "store"], ["order", "item", "price"]]
)
def test_a_look_at_a_large_log_repeats_no_row_and_no_warning(read, tmp_path, monkeypatch, columns):
    pyarrow.csv.write_csv(shop(2_000).select(columns), tmp_path / "log.csv")
    expected = contents(read(tmp_path / "log.csv"))
    monkeypatch.setattr(tuning, "LARGE_LOG_BYTES", 0)
    monkeypatch.setattr(delimited, "warn_if_unsure", lambda *_: warn("a doubt about the header"))
    with pytest.warns(rw.RulewoodWarning, match="a doubt") as said:
        assert contents(read(tmp_path / "log.csv")) == expected
    assert len(said) == 1


def test_only_the_quantity_that_was_bought_makes_a_return(read, tmp_path):
    rows = "1,a,-4,1,2\n2,a,3,1,-2 kg\n3,a,3,1,- 1\n"
    with pytest.warns(rw.RulewoodWarning, match="2 rows have a negative 'Quantity Ordered'"):
        db = read(save(tmp_path, "order,item,qty in stock,units price,Quantity Ordered\n" + rows))
    assert db.ids.tolist() == ["1"]


def test_a_filter_takes_a_bare_date_as_where_does(read):
    times = pd.to_datetime(["2024-02-29 22:30", "2024-02-29 23:30", "2024-03-01 12:00"], utc=True)
    log = pd.DataFrame({"order": [1, 2, 3], "item": 1, "at": times.tz_convert("Europe/Paris"), "sent": times})
    on_the_day = pc.field("at") == datetime.date(2024, 3, 1)
    assert read(log, keep=["at", "sent"]).filter(on_the_day).ids.tolist() == [2, 3]
    assert read(log, where=on_the_day).ids.tolist() == [2, 3]
