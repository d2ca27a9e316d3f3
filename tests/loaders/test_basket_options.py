import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from rulewood._io import tokenize
from rulewood._io.printed_lists import parse_list
from tests.tables.saved import TABLE_SPELLINGS, baskets_of, in_order, save, save_workbook

ROWS = [
    ["order", "items", "shop"],
    ["007", "thé| nuts, salted", "a"],
    ["7", "", "b"],
    ["8", "jam|thé|jam", "a"],
]
BASKETS = {"007": {"thé", "nuts, salted"}, "7": set(), "8": {"jam", "thé"}}


@pytest.mark.parametrize("spelling", TABLE_SPELLINGS)
def test_a_basket_in_one_cell_in_every_spelling(tmp_path, spelling):
    path = save(tmp_path, TABLE_SPELLINGS[spelling](ROWS))
    assert baskets_of(rw.from_baskets(path, column="Items", item_sep="|", id_column="order")) == BASKETS


def test_a_basket_in_one_cell_of_any_source(tmp_path):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    named = {"column": "items", "id_column": "order"}
    assert baskets_of(rw.from_baskets(save_workbook(tmp_path, {"s": ROWS}), item_sep="|", **named)) == BASKETS
    for source in (frame, pl.from_pandas(frame), tmp_path / "a.parquet", tmp_path / "a.jsonl"):
        for splitter in ("sep", "item_sep"):
            assert baskets_of(rw.from_baskets(source, **named, **{splitter: "|"})) == BASKETS
        with pytest.raises(rw.InputError, match="sep and item_sep would both split"):
            rw.from_baskets(source, **named, sep="|", item_sep="|")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('"a,b"\nb\n', {"item_sep": ","}),
        ('items\n"a, b"\nb\n', {"item_sep": ","}),
        ('Korb\n"a,b"\nb\n', {"item_sep": ",", "header": True}),
        ("a,b\nb\n", {"item_sep": ","}),
        ("a::b\nb\n", {"item_sep": "::"}),
        ("a|b\nb|b\n", {"item_sep": "|", "column": "column_1"}),
        ("1,a|b\n2,b\n", {"item_sep": "|", "column": "column_2"}),
        ("1,a|b\n2,b\n", {"item_sep": "|", "id_column": "column_1"}),
        ("id,items\n1,a,b\n2,b\n", {"item_sep": ",", "column": "items"}),
        ("id,items\n1,a,b\nid,items\n2,b\n", {"id_column": "id"}),
        ("x,id,y\na,1,b\nb,2\n", {"id_column": "id"}),
        ("1 a b\n2 b\n", {"id_column": "column_1", "sep": " "}),
        ("l\n\"['a', 'b']\"\n['b']\n", {"column": "l"}),
        ("l\n[a|b]\n[b]\n", {"column": "l", "item_sep": "|"}),
        ("x\ny,z\n\na,b\nb\n", {"skip_rows": 2}),
        ("a,b,-\n-,b\n", {"drop_items": "-"}),
        ("@CONVERTED_FROM_TEXT\n@ITEM=1=a\n1 2\n@ITEM=2=b\n% no basket\n2\n", {}),
    ],
)
def test_options(tmp_path, content, options):
    assert in_order(rw.from_baskets(save(tmp_path, content), **options)) == [{"a", "b"}, {"b"}]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1,a|b\n2,b\n", {"item_sep": "|"}, "several columns.*in column"),
        ('id,items\n1,"a,b"\n2,b\n', {"item_sep": ","}, "several columns"),
        ("id,items\n1,a|b\n", {"column": "items"}, r"line 2 is the text 'a\|b'.*item_sep='\|'"),
        ("id,items,shop\n1,a,b,x\n", {"column": "items", "item_sep": ","}, "line 2: this row has more cells"),
        ("id,items\n1,a\n", {"column": "item", "item_sep": ","}, "Did you mean 'items'"),
        ("a\n", {"column": "a", "id_column": "a"}, "cannot be the same"),
        ("a\n", {"column": ["a"]}, "name of one column"),
        ("a\n", {"item_sep": ""}, "item_sep must be"),
        ("a\n", {"keep_blank": "yes"}, "keep_blank must be"),
        ("a\n", {"header": 0}, "header must be"),
        ("a\n", {"skip_rows": -1}, "skip_rows must be"),
        ("a\n", {"drop_items": [1.5]}, "drop_items: an item is"),
    ],
)
def test_refusals(tmp_path, content, options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.from_baskets(save(tmp_path, content), **options)


@pytest.mark.parametrize("options", [{"skip_rows": 1}, {"header": False}, {"id_column": "a"}])
def test_options_that_would_do_nothing_in_memory_are_refused(options):
    with pytest.raises(rw.InputError, match=next(iter(options))):
        rw.from_baskets([["a"]], **options)


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("""['a, b', "Joe's", None, nan]""", ["a, b", "Joe's"]),
        (r'["12\" pizza","th\u00e9","\ud83e\udd5b",null]', ['12" pizza', "thé", "\U0001f95b"]),
        ("[oat, whole milk, NA, Joe's (big)]", ["oat", "whole milk", "NA", "Joe's (big)"]),
        ("['a' 'b c'\n 'd']", ["a", "b c", "d"]),
        ("[ 1 20  3]", ["1", "20", "3"]),
        ("[np.str_('a'), np.int64(2)]", ["a", "2"]),
        ('{a,"b,c"}', ["a", "b,c"]),
        ("('a',)", ["a"]),
        ('c("a", "b")', ["a", "b"]),
        ("frozenset({'a'})", ["a"]),
        *((empty, []) for empty in ("[]", "set()", "frozenset()", "nan", "")),
        *((other, None) for other in ("{x},{y}", "tea", "[1] tea [2]", "[['a'], ['b']]", "['a', 'b'")),
    ],
)
def test_printed_lists(text, items):
    assert parse_list(text, None) == items


def test_printed_lists_in_memory():
    printed = ["['a', 'b']", None, "['b']"]
    for source in (printed, pd.DataFrame({"b": printed}), pa.array(printed)):
        for sep in (None, ","):
            assert in_order(rw.from_baskets(source, sep=sep)) == [{"a", "b"}, set(), {"b"}]
    assert rw.from_baskets(["(new)", "[x]"], sep=",").items == ["(new)", "[x]"]


def test_baskets_that_end_each_other():
    groups = (group for _, group in itertools.groupby("aabbc"))
    assert in_order(rw.from_baskets(groups)) == [{"a"}, {"b"}, {"c"}]


@pytest.mark.parametrize(("ids", "expected"), [("7|8", ["7", "8"]), ("7|7", [0, 1]), ("7|", [0, 1])])
def test_ids_are_kept_if_they_all_differ(tmp_path, ids, expected):
    content = "id,items\n{},a,b\n{},b\n".format(*ids.split("|"))
    assert rw.from_baskets(save(tmp_path, content), id_column="id").ids.tolist() == expected


def test_a_frame_with_an_id_and_an_item_a_column(tmp_path):
    frame = pd.DataFrame({"a": [1, 2], "id": [7, 8], "b": [2, np.nan]})
    assert baskets_of(rw.from_baskets(frame, id_column="id")) == {7: {1, 2}, 8: {2}}
    pq.write_table(pa.table({"id": [7, 8], "l": [[1, 2], [2]]}), tmp_path / "a.parquet")
    assert baskets_of(rw.from_baskets(tmp_path / "a.parquet", id_column="id")) == {7: {1, 2}, 8: {2}}


def test_an_id_column_that_groups_rows_is_a_log(tmp_path):
    with pytest.warns(rw.RulewoodWarning, match="from_log"):
        rw.from_baskets(save(tmp_path, "order,item\n1,a\n1,b\n2,a\n"), id_column="order")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block", [2, 3, 1 << 20])
def test_blank_lines_and_skipped_lines_wherever_blocks_end(tmp_path, monkeypatch, end, block):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", block)
    path = save(tmp_path, 'x\n\ny\n\na,b\n\n"b\nc"\n,\n\n'.replace("\n", end))
    db = rw.from_baskets(path, keep_blank=True, skip_rows=3, sep=",")
    assert in_order(db) == [set(), {"a", "b"}, set(), {f"b{end}c"}, set(), set()]


def test_blank_lines_below_a_header(tmp_path):
    expected = [{"a", "b"}, set(), {"b"}]
    path = save(tmp_path, '\nitems\n"a,b"\n""\nb')
    assert in_order(rw.from_baskets(path, column="items", item_sep=",", keep_blank=True)) == expected
    path = save_workbook(tmp_path, {"s": [["Sales"], ["x", "y"], ["a", "b"], [], ["b"]]})
    assert in_order(rw.from_baskets(path, skip_rows=1, header=True, keep_blank=True)) == expected
    assert len(rw.from_baskets(save(tmp_path, ""), keep_blank=True)) == 0


def test_dropped_items_leave_their_transactions():
    assert in_order(rw.from_baskets([[1, 2], [2]], drop_items=["2", 9])) == [{1}, set()]
    db = rw.from_onehot({"tea": [1, 0], "bag": [1, 1]}, drop_items=" bag")
    assert (db.items, in_order(db)) == (["tea"], [{"tea"}, set()])


def test_placeholders_get_a_warning():
    with pytest.warns(rw.RulewoodWarning, match=r"'nan' is counted.*drop_items=\['bag', 'nan'\]"):
        rw.from_baskets([["tea", "nan"], ["bag", "jam"]], drop_items="bag")


ODD_VALUES = ["\ud800", 10**400, 10**5000, np.array(1), np.array("a")]


@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
@pytest.mark.parametrize("odd", ODD_VALUES, ids=lambda odd: type(odd).__name__)
def test_odd_values_raise_nothing_but_input_errors(tmp_path, odd):
    log, objects = {"transaction": "t", "item": "i"}, np.empty((1, 1), object)
    objects[0, 0], path = odd, save(tmp_path, "t,i\n1,1\n")
    calls = [
        *(
            (rw.from_baskets, source, {})
            for source in (odd, [odd], [[odd]], {"b": odd}, {"b": [[odd]]}, objects)
        ),
        *((rw.from_onehot, source, {}) for source in (odd, [[odd]], {"a": odd}, {"a": [odd]}, objects)),
        *((rw.from_table, source, {}) for source in (odd, {"a": odd}, {"a": [odd]}, {"a": [1, odd]})),
        *((rw.from_log, {"t": t, "i": i}, log) for t, i in [([1], [odd]), ([odd], [1]), ([1], odd)]),
        (rw.from_table, pd.DataFrame(objects, dtype=object), {}),
        (rw.from_table, {"a": [1]}, {"bins": {"a": [odd]}}),
        (rw.from_table, {"a": [1]}, {"bins": {"a": odd}}),
        (rw.from_baskets, pa.array(["a"]), {"sep": odd}),
        (rw.read_table, odd, {}),
    ]
    shared = ["sep", "encoding", "sheet", "header", "skip_rows"]
    calls += [(rw.read_table, path, {name: odd}) for name in [*shared, "decimal"]]
    calls += [(rw.from_table, path, {name: odd}) for name in ("target", "bins")]
    calls += [(rw.from_onehot, path, {name: odd}) for name in ("items", "drop_items")]
    calls += [
        (rw.from_baskets, path, {name: odd}) for name in ("column", "item_sep", "id_column", "drop_items")
    ]
    if not isinstance(odd, np.ndarray):
        calls += [(loader, {odd: [1]}, {}) for loader in (rw.from_baskets, rw.from_onehot, rw.from_table)]
    escaped = []
    for number, (loader, source, options) in enumerate(calls):
        try:
            loader(source, **options)
        except rw.InputError:
            pass
        except Exception as error:
            escaped.append((number, loader.__name__, *options, type(error).__name__))
    assert not escaped, str(escaped)


def test_joined_items_in_lists_of_one_get_a_warning():
    frame = pd.DataFrame({"items": ["tea,jam", "jam,egg", "tea"]})
    with pytest.warns(rw.RulewoodWarning, match="Pass them as strings.*item_sep=','"):
        rw.from_baskets(frame.values)
    assert rw.from_baskets(frame["items"], item_sep=",").items == ["egg", "jam", "tea"]
