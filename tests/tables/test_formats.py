import bz2
import datetime
import io
import json
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from rulewood._io import tokenize
from rulewood._io import typed_files as arff_reader
from tests.loaders.advice import follow_in_python
from tests.tables.saved import baskets_of, in_order, save

PACKERS = {"bz2": bz2.compress, "zst": lambda data: pa.compress(data, "zstd", asbytes=True)}
ARFF = """% A comment
@RELATION 'a shop'
@attribute\t'the drink'\t{ tea, 'milk, hot', "Joe's"} % ends here
@Attribute id INTEGER [0, 9]
@attribute price real
@attribute size{1,2}
@attribute day date 'yyyy-MM-dd'
@attribute note string

@data
tea, 9007199254740993, 2.5, 1, 2024-01-31, '100% \\'pure\\''
% Another
'milk, hot',?,-1e1,2,?,x % and another
{0 "Joe's", 3 2}
"""
TABLE = {
    "the drink": ["tea", "milk, hot", "Joe's"],
    "id": [9007199254740993, None, 0],
    "price": [2.5, -10, 0],
    "size": ["1", "2", "2"],
    "day": [datetime.date(2024, 1, 31), None, None],
    "note": ["100% 'pure'", "x", None],
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files(tmp_path, monkeypatch, suffix):
    # Parallel compressors write several streams.
    packed = PACKERS[suffix](b"x,y\n" + b"1,2\n" * 50_000) + PACKERS[suffix](b"3,4\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    for path in (save(tmp_path, packed, f"a.csv.{suffix}"), "-"):
        assert rw.read_table(path)["y"].to_pylist() == [2] * 50_000 + [4]
    with pytest.raises(rw.InputError, match="cut off or damaged"):
        rw.read_table(save(tmp_path, packed[:-3], f"a.csv.{suffix}"))
    assert (
        rw.read_table(save(tmp_path, PACKERS[suffix](ARFF.encode()), f"a.arff.{suffix}")).to_pydict() == TABLE
    )


@pytest.mark.parametrize("name", ["a.arff", "a.txt"])
@pytest.mark.parametrize("rows_at_once", [1, 100])
def test_arff(tmp_path, monkeypatch, name, rows_at_once):
    monkeypatch.setattr(arff_reader, "_MOST_ROWS_AT_ONCE", rows_at_once)
    assert rw.read_table(save(tmp_path, "\ufeff" + ARFF.replace("\n", "\r\n"), name)).to_pydict() == TABLE


@pytest.mark.parametrize(
    ("kind", "data"),
    [("{t}", "t,?\n?,?\nt,t"), ("{f,t}", "{0 t}\n{}\n{0 t,1 t}"), ("numeric", "{0 2}\n{}\n1,1")],
)
def test_arff_of_items(tmp_path, kind, data):
    path = save(tmp_path, f"@relation r\n@attribute a {kind}\n@attribute b {kind}\n@data\n{data}", "a.arff")
    assert in_order(rw.from_onehot(path)) == [{"a"}, set(), {"a", "b"}]
    with pytest.raises(rw.InputError, match="from_onehot"):
        rw.from_baskets(path)


def test_sparse_arff_that_cannot_say_no(tmp_path):
    with pytest.warns(rw.RulewoodWarning, match="line 5: .*declare it as {f, t}"):
        rw.from_onehot(save(tmp_path, "@relation r\n@attribute a {t}\n@data\n{0 t}\n{}\n", "a.arff"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tea, 9", "rum, 9", "line 11: 'rum' is not one of the values"),
        ("-1e1", "ten", "line 13: 'ten' is not the number"),
        (",?,x", ",x", "line 13: expected values for 6 attributes"),
        ("2024-01-31", "2024-02-30", "line 11: '2024-02-30' is not the date"),
        ("3 2}", "9 2}", "line 14: expected values"),
        ("note string", "note relational", "line 8: the type 'relational'"),
        ("@data", "", "line 11: expected @attribute"),
        ("@attribute price", "@attribute id", "both called 'id'"),
    ],
)
def test_bad_arff(tmp_path, old, new, message):
    with pytest.raises(rw.InputError, match=message):
        rw.read_table(save(tmp_path, ARFF.replace(old, new), "a.arff"))


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("name", ["a.jsonl", "a.ndjson", "a.json"])
@pytest.mark.parametrize("block", [30, 1 << 20])
def test_json_lines(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", block)
    monkeypatch.setattr(tokenize, "_HEAD_LINES", 0)
    rows = [
        {"n": 1, "s": "7", "day": "2024-01-31"},
        {"s": " a\nb", "n": 2.5, "day": None},
        {"late": [None, "a"]},
    ]
    assert rw.read_table(
        save(tmp_path, "\ufeff" + json_lines(rows).replace("\n", "\r\n\n"), name)
    ).to_pydict() == {
        "n": [1, 2.5, None],
        "s": ["7", "a\nb", None],
        "day": [datetime.date(2024, 1, 31), None, None],
        "late": [None, None, [None, "a"]],
    }


@pytest.mark.parametrize("odd", [5, "A5", 10**20 + 1, "2024-01-31"])
def test_ids_and_items_of_json_lines_stay_as_written(tmp_path, odd):
    path = save(tmp_path, json_lines([{"t": odd, "i": odd, "x": 1}, {"t": odd, "i": 7, "x": {}}]), "a.jsonl")
    kind = int if odd == 5 else str
    assert baskets_of(rw.from_log(path, transaction="t", item="i")) == {kind(odd): {kind(odd), kind(7)}}
    for rows in ([[odd], [], [odd]], [{"id": 1, "items": [odd]}, {"id": 2}, {"id": 3, "items": [odd]}]):
        db = rw.from_baskets(save(tmp_path, json_lines(rows), "a.jsonl"))
        assert in_order(db) == [{kind(odd)}, set(), {kind(odd)}]


@pytest.mark.parametrize("line", ['{"a": 1', "7", '{"a": 1} {"a": 2}', '{"a":' + "[" * 100_000])
def test_bad_json_lines(tmp_path, line):
    with pytest.raises(rw.InputError, match="a.jsonl, line 3: .*JSON"):
        rw.read_table(save(tmp_path, f'{{"a": 1}}\n\n{line}\n', "a.jsonl"))


def test_text_among_the_numbers_of_json_lines(tmp_path):
    path = save(tmp_path, json_lines({"x": cell} for cell in (1.5, "inf", "n/a")), "a.jsonl")
    with pytest.warns(rw.RulewoodWarning, match="line 3, column 'x': 'n/a' is read as missing"):
        assert rw.read_table(path)["x"].to_pylist() == [1.5, float("inf"), None]


def test_a_saved_index_is_no_table(tmp_path):
    rw.from_baskets([["a"]]).save(tmp_path / "a.rwi")
    for read in (rw.from_baskets, rw.read_table, lambda path: rw.from_log(path, transaction="t", item="i")):
        with pytest.raises(rw.InputError, match="is a saved index.*rulewood.load"):
            read(tmp_path / "a.rwi")


def test_a_named_key_may_come_late(tmp_path):
    early = json.dumps({"order": 1, "item": "tea", "note": "x" * 1000}) + "\n"
    path = tmp_path / "a.jsonl"
    path.write_text(early * 3000 + '{"order": 2, "item": "jam", "Store": "north"}\n')
    db = rw.from_log(path, transaction="order", item="item", keep=["store"])
    assert db.attributes["store"].to_pylist() == [None, "north"]


def test_dates_of_json_lines_that_stay_text_get_advice(tmp_path):
    path = save(tmp_path, '{"day": "31.01.2024"}\n{"day": "01.02.2024"}\n', "a.jsonl")
    table, messages = follow_in_python(path, "read_table")
    assert "column 'day': '31.01.2024' looks like a date" in messages[0]
    assert table["day"].to_pylist() == [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)]


@pytest.mark.parametrize(
    ("declared", "cell", "expected"),
    [
        ("dd.MM.yyyy", "01.02.2024", datetime.date(2024, 2, 1)),
        ("yyyy-dd-MM", "2024-01-02", datetime.date(2024, 2, 1)),
        ('"M/d/yy h:mm a" % US', "'1/2/24 3:04 PM'", datetime.datetime(2024, 1, 2, 15, 4)),
        ("\"yyyyMMdd'T'HHmmss.SSS\"", "20240102T030405.250", datetime.datetime(2024, 1, 2, 3, 4, 5, 250_000)),
        ("", "2024-01-02T03:04:05", datetime.datetime(2024, 1, 2, 3, 4, 5)),
        ("HH:mm", "10:30", "10:30"),
    ],
)
def test_arff_dates_follow_their_declared_format(tmp_path, declared, cell, expected):
    path = save(tmp_path, f"@relation r\n@attribute day date {declared}\n@data\n{cell}\n?\n", "a.arff")
    assert rw.read_table(path)["day"].to_pylist() == [expected, None]


@pytest.mark.parametrize("between", ["\t", " ", " \t ", ",\t"])
def test_arff_with_blanks_between_values(tmp_path, between):
    content = "@relation r\n@attribute a {x|'y, z'}\n@attribute n real\n@data\nx|1\n'y, z'|?\n"
    table = rw.read_table(save(tmp_path, content.replace("|", between), "a.arff"))
    assert table.to_pydict() == {"a": ["x", "y, z"], "n": [1, None]}


def test_a_far_timestamp_of_spark(tmp_path):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 1, 1, 0, 0, 0, 7)]
    pq.write_table(pa.table({"at": times}), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert rw.read_table(tmp_path / "a.parquet")["at"].to_pylist() == times


@pytest.mark.parametrize("kind", ["decimal32", "decimal64", "binary_view"])
def test_newer_types_of_arrow(kind):
    if not hasattr(pa, kind):
        pytest.skip(f"this pyarrow has no {kind}")
    cells = [b"a", b"b", None] if "binary" in kind else [Decimal("1.5"), Decimal("2.5"), None]
    column = pa.array(cells, getattr(pa, kind)(*(() if "binary" in kind else (5, 1))))
    db = rw.from_log(
        pa.table({"t": [1, 2, 3], "i": list("xyx"), "k": column}), transaction="t", item="i", keep="k"
    )
    assert db.attributes["k"].to_pylist() == cells


def test_an_empty_value_in_a_folder_name_is_missing(tmp_path):
    for number, folder in enumerate(["s=", "s=7"]):
        (tmp_path / folder).mkdir()
        pq.write_table(pa.table({"n": [number]}), tmp_path / folder / "a.parquet")
    assert sorted(map(str, rw.read_table(tmp_path).to_pylist())) == [
        "{'n': 0, 's': None}",
        "{'n': 1, 's': 7}",
    ]
