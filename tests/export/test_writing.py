import csv
import datetime
import io
import json
import math
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from rulewood._results import header as stored
from rulewood._results import writing
from rulewood._results.writing import write_csv, write_table
from tests.results.tables import (
    AWKWARD,
    MINED,
    assert_same,
    awkward_rules,
    itemsets_on,
    random_rules,
    rules_on,
    shop_rules,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMATS = ["csv", "tsv", "parquet", "json", "xlsx"]
WITH_HEADER = ["parquet", "json", "xlsx"]


def again(table, path):
    table.write(path)
    return (rw.read_rules if isinstance(table, rw.Rules) else rw.read_itemsets)(path)


def partitioned(items):
    a, b, c = items
    return itemsets_on(
        [[a, b, c], [a, b], [a], [c]],
        [[a, b], [c, a, b], [a]],
        generalized_lift=[4 / 3, 1.0, math.nan],
        partition=[[[a], [b]], [[a, c], [b]], None],
    )


def csv_text(table):
    stream = io.BytesIO()
    write_csv(table, stream)
    return stream.getvalue().decode()


@pytest.mark.parametrize("suffix", FORMATS)
class TestRoundTrip:
    def test_awkward_items_and_notes(self, tmp_path, suffix):
        assert_same(again(awkward_rules(), tmp_path / f"r.{suffix}"), awkward_rules())

    def test_added_columns(self, tmp_path, suffix):
        rules = shop_rules(
            sku=["007", "010", None, "NA"],
            note=["=1+1", "'=x", " padded ", "<r>x</r>"],
            sign=["-", "+", "@home", "-5"],
            rank=[1, None, -3, 2**60],
            weight=[1.0, 2.0, 3.0, 4.0],
            share=[0.1 + 0.2, math.inf, -math.inf, 1e-300],
            keep=[True, False, None, True],
            day=[datetime.date(2025, 1, day) for day in (1, 2, 3, 4)],
            p_adjusted=[0.5, math.nan, 1.0, 5e-324],
            improvement=[math.nan] * 4,
            **{'=odd, "name"': list("wxyz")},
        ).with_measures("phi", "zhang")
        assert_same(again(rules, tmp_path / f"r.{suffix.upper()}"), rules)

    def test_no_rows(self, tmp_path, suffix):
        for table in (shop_rules(note=list("wxyz"))[:0], partitioned("abc")[:0]):
            assert_same(again(table, tmp_path / f"r.{suffix}"), table)

    def test_itemsets_keep_partitions_and_every_measure(self, tmp_path, suffix):
        itemsets = partitioned(["nuts, salted", "{x}", "b"])
        read = again(itemsets, tmp_path / f"i.{suffix}")
        assert_same(read, itemsets)
        for name in rw.ITEMSET_MEASURES:
            np.testing.assert_array_equal(read[name], itemsets[name])

    def test_in_several_parts(self, tmp_path, suffix, monkeypatch):
        monkeypatch.setattr(writing, "_ROWS_AT_ONCE", 7)
        monkeypatch.setattr(writing, "_NANOSECONDS_PER_ROW", 1e9)
        assert_same(again(random_rules(30), tmp_path / f"r.{suffix}"), random_rules(30))

    def test_the_first_version_stays_readable(self, suffix):
        assert_same(rw.read_rules(FIXTURES / f"rules_v1.{suffix}"), shop_rules(note=list("wxyz")))
        assert_same(rw.read_itemsets(FIXTURES / f"itemsets_v1.{suffix}"), partitioned("abc"))


@pytest.mark.parametrize("suffix", WITH_HEADER)
class TestHeader:
    def test_integer_items_stay_integers_and_text_stays_text(self, tmp_path, suffix):
        for table in (partitioned([1, 20, 3]), partitioned(["1", "20", "3"]), rules_on([[1, 2]], [(1, 2)])):
            assert_same(again(table, tmp_path / f"t.{suffix}"), table)

    def test_types_of_added_columns(self, tmp_path, suffix):
        moment = datetime.datetime(2025, 3, 1, 12, 30, tzinfo=datetime.UTC)
        rules = shop_rules(
            store=list("1234"),
            at=[moment] * 4,
            price=[Decimal("2.50")] * 4,
            tags=[["b", "a", "b"], [], None, ["x, y"]],
        )
        assert again(rules, tmp_path / f"r.{suffix}").to_arrow()[:2].equals(rules.to_arrow()[:2])

    def test_origin(self, tmp_path, suffix):
        origin = replace(MINED, counted_on="abc", group_columns=("store",))
        rules = rules_on(["ab"], [("a", "b")], origin, store=["north"])
        assert again(rules, tmp_path / f"r.{suffix}")._patterns.origin == replace(
            origin, counted_on=None, came_with_counts=True
        )

    def test_a_newer_version_is_refused(self, tmp_path, suffix, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr(stored, "VERSION", 4)
            shop_rules().write(tmp_path / f"r.{suffix}")
        with pytest.raises(rw.InputError, match="version 4.*Upgrade"):
            rw.read_rules(tmp_path / f"r.{suffix}")


def test_rules_read_back_are_still_corrected_for_their_search(tmp_path):
    db = rw.from_baskets([["a", "b"]] * 10 + [["c", "d", "e"]] * 10)
    mined = rw.mine_rules(db, min_count=5)[:2]
    expected = rw.significance(db, mined)["p_adjusted"].tolist()
    assert rw.significance(db, again(mined, tmp_path / "r.json"))["p_adjusted"].tolist() == expected
    assert rw.significance(db, again(mined, tmp_path / "r.csv"))["p_adjusted"][0] < expected[0]


def test_csv_as_documented():
    assert csv_text(shop_rules()[1:3]).splitlines() == [
        "antecedent,consequent,count,support,confidence,lift,leverage,jaccard,conviction,odds_ratio,"
        "antecedent_count,consequent_count,n",
        "{b},{a},3,0.375,1.0,2.0,0.1875,0.75,inf,inf,3,4,8",
        '"{a, q}",{b},0,0.0,nan,nan,0.0,0.0,nan,nan,0,3,8',
    ]


@pytest.mark.parametrize(
    ("zone", "winter", "summer"),
    [
        ("UTC", "12:00:00Z", "12:00:00Z"),
        ("Europe/Berlin", "13:00:00+0100", "14:00:00+0200"),
        ("America/St_Johns", "08:30:00-0330", "09:30:00-0230"),
        ("+05:45", "17:45:00+0545", "17:45:00+0545"),
    ],
)
@pytest.mark.every_platform
def test_a_time_is_written_in_its_zone_with_the_offset(tmp_path, zone, winter, summer):
    moments = [datetime.datetime(2025, month, 1, 12, tzinfo=datetime.UTC) for month in (1, 7)]
    rules = shop_rules(at=pa.array([*moments, None, None], pa.timestamp("s", zone)))
    cells = [f"2025-01-01 {winter}", f"2025-07-01 {summer}", "", ""]
    assert [row["at"] for row in csv.DictReader(io.StringIO(csv_text(rules)))] == cells
    assert cells[1] in repr(rules)
    assert again(rules, tmp_path / "r.json").to_arrow()["at"].equals(rules.to_arrow()["at"])


def test_no_csv_cell_is_a_formula():
    notes = ["=1+1", " =A1", "+cmd|x", "-2+3", "@SUM(A1)", "-5", "+", "x=1"]
    rows = list(csv.reader(io.StringIO(csv_text(pa.table({"=a": notes})))))
    assert [row[0] for row in rows] == ["'=a", *(f"'{note}" for note in notes[:5]), *notes[5:]]


def test_a_lone_empty_cell_is_still_a_row():
    assert csv_text(pa.table({"prediction": ["a", None]})) == 'prediction\na\n""\n'


def test_json_is_strict(tmp_path):
    shop_rules().write(tmp_path / "r.json")
    rows = json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)["rows"]
    assert [row["conviction"] for row in rows] == [2.5, "inf", None, 1.0]
    assert rows[2]["antecedent"] == ["a", "q"]


def test_a_sheet_has_numbers_and_text_but_no_formula(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    shop_rules(note=["=1+1", "http://x.test", "007", "{=A1}"]).write(tmp_path / "r.xlsx")
    columns = {
        column[0].value: column[1:] for column in openpyxl.load_workbook(tmp_path / "r.xlsx").active.columns
    }
    assert [cell.value for cell in columns["conviction"]] == [2.5, "inf", None, 1]
    assert [(cell.data_type, cell.hyperlink) for cell in columns["note"]] == [("s", None)] * 4


def test_a_sheet_has_number_formats_and_room_for_its_cells(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    money = {
        "basket_value": [1.0, 2, 3, 1234567890123.5],
        "items_value": [1.0] * 4,
        "consequent_value": [1.0] * 4,
    }
    shop_rules(p_adjusted=[1e-9] * 4, note=["", "", "", "x" * 30], **money).write(tmp_path / "r.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "r.xlsx").active
    cells = {column[0].value: column[1] for column in sheet.columns}
    formats = {"count": "#,##0", "confidence": "0.00%", "lift": "#,##0.00", "basket_value": "#,##0.00"}
    assert {name: cells[name].number_format for name in formats} == formats
    assert "E+00" in cells["p_adjusted"].number_format
    for name, text in (("basket_value", "1,234,567,890,123.50"), ("note", "x" * 30)):
        assert sheet.column_dimensions[cells[name].column_letter].width > len(text)


def test_plain_tables(tmp_path):
    table = pa.table(
        {"antecedent": [["x>1", "a, b"], []], "mean": [1.5, 2.0], "kind": pa.array("uv").dictionary_encode()}
    )
    for suffix in FORMATS:
        write_table(table, tmp_path / f"t.{suffix}")
    assert (tmp_path / "t.csv").read_text() == 'antecedent,mean,kind\n"{x>1, ""a, b""}",1.5,u\n{},2.0,v\n'
    assert json.loads((tmp_path / "t.json").read_text()) == table.to_pylist()
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == table.to_pylist()
    assert rw.read_table(tmp_path / "t.xlsx")["mean"].to_pylist() == [1.5, 2]
    with pytest.raises(rw.InputError, match="only rules, itemsets"):
        write_table(table, tmp_path / "t.html")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "r.xlsx"
    path.write_text("old")
    with pytest.raises(rw.LimitError, match="row 4, column 14 has 40,000 characters"):
        shop_rules(note=["", "", "", "x" * 40_000]).write(path)
    monkeypatch.setattr(writing, "MAX_ROWS", len(AWKWARD) - 1)
    with pytest.raises(rw.LimitError, match="parquet"):
        awkward_rules().write(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("r.xlsx", "old")]


def test_an_unknown_extension_lists_the_formats(tmp_path):
    with pytest.raises(rw.InputError, match=".csv, .tsv, .parquet, .json, .xlsx, .html"):
        shop_rules().write(tmp_path / "r.xls")


@pytest.mark.parametrize("name", ["cost {EUR}", "a => b", "{x}"])
def test_a_column_may_be_named_like_a_pattern(tmp_path, name):
    for table in (
        shop_rules(**{name: [1, 2, 3, 4]}),
        partitioned("abc").with_columns(**{name: [1, 2, 3, 4][:3]}),
    ):
        assert_same(again(table, tmp_path / "r.csv"), table)


def by_store():
    db = rw.from_baskets([["a", "b"]] * 70 + [["a"]] * 60).with_columns(
        store=["north"] * 20 + ["south"] * 110
    )
    return rw.assess(db, ["a => b", "b => a"], group_by="store")


@pytest.mark.parametrize(
    "table",
    [
        lambda: random_rules(3),
        lambda: rw.assess(rw.from_baskets([["a"], ["b"]] * 60), ["a => b", "b => a"]),
        by_store,
        lambda: shop_rules(confidence_before=[0.5] * 4, change_p_value=[1.0] * 4, verdict=["held"] * 4),
        lambda: partitioned("abc"),
    ],
)
def test_a_csv_file_that_stops_within_its_last_row_is_refused(tmp_path, table):
    text, path = csv_text(table()).rstrip("\n"), tmp_path / "r.csv"
    read = rw.read_rules if isinstance(table(), rw.Rules) else rw.read_itemsets
    for end in range(text.rindex("\n") + 2, len(text)):
        path.write_text(text[:end])
        with pytest.raises(rw.InputError):
            read(path)
    path.write_text(text)
    assert_same(read(path), table())


def test_a_cut_shows_without_the_counts_and_among_several_files(tmp_path):
    text = csv_text(shop_rules(p_adjusted=[2.5e-10] * 4))
    (tmp_path / "whole.csv").write_text(text)
    for lost in (2, 3, 4, 5, 7):
        (tmp_path / "cut.csv").write_text(text[: -1 - lost])
        for source in (tmp_path / "cut.csv", [tmp_path / "cut.csv", tmp_path / "whole.csv"]):
            with pytest.raises(rw.InputError, match="line 5: .*cut short"):
                rw.assess(rw.from_baskets([list("abcdq")]), source)


def test_a_result_replaces_another_result_but_no_input(tmp_path):
    data, typed, result = (tmp_path / name for name in ("data.csv", "typed.csv", "result.csv"))
    data.write_text("a,b\na\n")
    typed.write_text("# mine\na => b\n")
    rules = rw.assess(rw.from_baskets(data), typed)
    for path in (data, typed, tmp_path / ".." / tmp_path.name / "data.csv"):
        with pytest.raises(rw.InputError, match="was read as input"):
            rules.write(path)
    assert data.read_text() == "a,b\na\n"
    result.write_text(csv_text(rules))
    rw.read_rules(result).with_columns(note=["x"]).write(result)
    assert rw.read_table(result)["note"].to_pylist() == ["x"]
    assert_same(again(rules, result), rules)


@pytest.mark.parametrize("suffix", FORMATS)
def test_rules_that_come_with_counts_are_known_to_be_mined(tmp_path, suffix):
    db = rw.from_baskets([["a", "b"]])
    typed = rw.assess(db, ["a => b"])
    typed.write(tmp_path / f"r.{suffix}")
    assert not typed._patterns.origin.is_mined
    assert not rw.assess(db, {"rule": ["a => b"], "note": [1]})._patterns.origin.is_mined
    for source in (tmp_path / f"r.{suffix}", typed.to_arrow(), {"rules": ["{a} => {b}"], "support": [0.5]}):
        assert rw.assess(db, source)._patterns.origin.is_mined


def test_a_workbook_takes_rules_whose_items_have_labels(tmp_path):
    db = rw.from_baskets([[1, 2], [1], [2], []])
    db = db.with_items({"sku": [1, 2], "name": ["tea", "jam"]}, label="name")
    rules = rw.mine_rules(db, min_count=1)
    rules.write(tmp_path / "rules.xlsx")
    assert rw.read_rules(tmp_path / "rules.xlsx").to_arrow().equals(rules.to_arrow())
