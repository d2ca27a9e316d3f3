import math
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from tests.tables.saved import lines, save


@pytest.fixture
def typed(tmp_path):
    def read(cells, sep=";", **options):
        rows = [["name", "x"], *(["a", cell] for cell in cells.split("|"))]
        return rw.read_table(save(tmp_path, lines(rows, sep)), **options)["x"].to_pylist()

    return read


@pytest.mark.parametrize(
    ("cells", "sep", "expected"),
    [
        ("1|-2|?|", ",", [1, -2, None, None]),
        ("+1|−2", ",", [1, -2]),
        ("1|2.6|1E+03|.5", ",", [1.0, 2.6, 1000.0, 0.5]),
        ("1.5|?|inf|-Infinity", ",", [1.5, None, math.inf, -math.inf]),
        ("1,234|12,34,567|5", ",", [1234, 1234567, 5]),
        ("1,234.5|7", ",", [1234.5, 7.0]),
        ("1,5|-0,25|3", ";", [1.5, -0.25, 3.0]),
        ("1.234,5|1.000|1 234,5|1\u00a0000", ";", [1234.5, 1000.0, 1234.5, 1000.0]),
        ("1.234.567|1.000", ";", [1234567, 1000]),
        ("1'234.5|2", ";", [1234.5, 2.0]),
        ("1.234|5.678", "\t", [1.234, 5.678]),
        ("007|7", ",", ["007", "7"]),
        ("042|1.50", ",", ["042", "1.50"]),
        ("0x1F|0x20", ",", ["0x1F", "0x20"]),
        ("9007199254740993|1", ",", [9007199254740993, 1]),
        ("12345678901234567890123|1", ",", ["12345678901234567890123", "1"]),
        ("2|3|4|5more|2|5more", ",", ["2", "3", "4", "5more", "2", "5more"]),
        ("1st|2nd|3rd", ",", ["1st", "2nd", "3rd"]),
        ("7 Up|3 Musketeers", ",", ["7 Up", "3 Musketeers"]),
        ("N/A|EU|TRUE|\\N", ",", ["N/A", "EU", "TRUE", None]),
        ("$1,234.50|($3.00)|-$2|$-2|$ (4)|$-|7.20-", ",", [1234.5, -3.0, -2.0, -2.0, -4.0, 0.0, -7.2]),
        ("3,20 €|€ 1,00-|-7€|(1,5 €)|12,- €", ";", [3.2, -1.0, -7.0, -1.5, 12.0]),
        ("CAD101|CAD102", ",", ["CAD101", "CAD102"]),
        ("none|none|1|2", ",", ["none", "none", "1", "2"]),
        ("9223372036854775807|1", ",", [2**63 - 1, 1]),
        ("9223372036854775808|1", ",", [str(2**63), "1"]),
        ("1.2.3|10.0.0.1", ",", ["1.2.3", "10.0.0.1"]),
    ],
)
def test_numbers(typed, cells, sep, expected):
    assert list(map(repr, typed(cells, sep))) == list(map(repr, expected))


@pytest.mark.parametrize(
    "cells",
    [
        "2024-01-31|2024-02-03",
        "2024/1/31|2024/2/3",
        "31.01.2024|3.2.2024",
        "31/01/2024|03/02/2024",
        "1/31/2024|2/3/2024",
        "31 Jan 2024|3-FEB-2024",
        "January 31, 2024|Feb 3 2024",
    ],
)
def test_dates(typed, cells):
    assert typed(cells + "|") == [date(2024, 1, 31), date(2024, 2, 3), None]


def test_times(typed):
    assert typed("12/31/2010 8:26 PM|1/2/2011 12:05:09 AM|") == [
        datetime(2010, 12, 31, 20, 26),
        datetime(2011, 1, 2, 0, 5, 9),
        None,
    ]
    assert typed("2024-01-31T10:00:00.5+02:00") == [datetime(2024, 1, 31, 8, 0, 0, 500_000, UTC)]


@pytest.mark.parametrize(
    ("cells", "sep", "message", "expected"),
    [
        ("7|1,234", ";", "line 3, column 'x': '1,234' may be a fraction", None),
        ("1.234|7", ";", "line 2, column 'x': '1.234' may be a fraction", None),
        ("1|2|NA|3", ",", "line 4, column 'x': 'NA' is read as missing", [1, 2, None, 3]),
        ("1|2|about 3", ",", "line 4, column 'x': 'about 3' is not a number", None),
        ("1,5|2,5", ",", "'1,5' is taken to have a decimal comma", [1.5, 2.5]),
        ("1,5|2,5|3.5", ";", "'3.5' has another decimal mark", None),
        ("tea|NA|NA", ",", r"line 3, column 'x': 'NA' is read as missing \(2 cells", ["tea", None, None]),
        ("1.5 km|800 m|12", ",", "'1.5 km' is not a plain number", None),
        ("2kg|n/a|0,5kg", ";", "'2kg' is not a plain number", None),
        ("１２．５|３０", ",", "is not a plain number", None),
        ("1 room|3 rooms", ",", "'1 room' is not a plain number", None),
        ("21.5 °C|-3°C", ",", "is not a plain number", None),
        ("EUR 5|R$ 7,50|₹3", ";", "is in another currency", None),
        ("01/02/2024|03/04/2024", ",", "'01/02/2024' may have the day or the month first", None),
        ("1/13/24|2/13/24", ",", "has a year of two digits", None),
        ("2024-01-31|2024-02-30|2024-03-01", ",", "line 3, column 'x': '2024-02-30' is not a date", None),
        ("2024-01-31|2024-02-03|soon", ",", "'soon' is not a date", None),
    ],
)
def test_doubts_name_a_cell(typed, cells, sep, message, expected):
    with pytest.warns(rw.RulewoodWarning, match=message):
        assert typed(cells, sep) == (expected or cells.split("|"))


def test_the_decimal_mark_is_settled_by_the_option_or_another_column(typed, tmp_path):
    assert typed("1.234|7", decimal=",") == [1234, 7]
    assert typed("1,5|7", ",", decimal=",") == [1.5, 7]
    assert rw.read_table(save(tmp_path, "a;b\n1.234;0,5\n"))["a"].to_pylist() == [1234]
    assert rw.read_table(save(tmp_path, "a;b\n1,234;0.5\n"))["a"].to_pylist() == [1234]


def test_floats_are_exact(typed):
    floats = (np.random.default_rng(0).normal(size=300) * 10.0 ** np.arange(-150, 150)).tolist()
    assert typed("|".join(map(repr, floats))) == floats
    assert typed("|".join(map(repr, floats)).replace(".", ",")) == floats


@pytest.mark.parametrize(
    ("cells", "date_format", "expected"),
    [
        ("01/02/2024|3/2/2024", "%d/%m/%Y", [date(2024, 2, 1), date(2024, 2, 3)]),
        ("01/02/2024 9:10|3/2/2024", "%m/%d/%Y", [datetime(2024, 1, 2, 9, 10), datetime(2024, 3, 2)]),
        ("01/02/99 1:10 PM", "%m/%d/%y %I:%M %p", [datetime(1999, 1, 2, 13, 10)]),
        ("20240131|20240229", "%Y%m%d", [date(2024, 1, 31), date(2024, 2, 29)]),
        ("20240131|7", "%Y%m%d", [20240131, 7]),
        ("March 2024", "%B %Y", [date(2024, 3, 1)]),
        ("Wed 31.01.24 10h05", "%a %d.%m.%y %Hh%M", [datetime(2024, 1, 31, 10, 5)]),
        ("2024-01-31", "%d/%m/%Y", [date(2024, 1, 31)]),
    ],
)
def test_date_format(typed, cells, date_format, expected):
    assert typed(cells, date_format=date_format) == expected


@pytest.mark.parametrize("cells", ["01/02/2024|03/04/2024", "1/13/24|2/13/24", "31.01.24", "31-Jan-24"])
def test_the_advised_date_format_works(typed, cells):
    with pytest.warns(rw.RulewoodWarning) as caught:
        typed(cells)
    advised = str(caught[0].message).split("date_format='")[1].split("'")[0]
    assert typed(cells, date_format=advised)[0] == datetime.strptime(cells.split("|")[0], advised).date()


def test_a_date_that_contradicts_the_format_is_not_read_another_way(typed):
    with pytest.warns(rw.RulewoodWarning, match="'1/31/2024' is not a date"):
        assert typed("1/2/2024|1/3/2024|1/31/2024", date_format="%d/%m/%Y")[0] == "1/2/2024"


@pytest.mark.parametrize("date_format", ["%H:%M", "%Y%Y", "%Y %q", "dd/MM/yyyy", "%Y%", 7])
def test_a_bad_date_format(typed, date_format):
    with pytest.raises(rw.InputError, match="date_format must be"):
        typed("1", date_format=date_format)


def test_missing(typed):
    assert typed("-999|1|n.a.", missing=[-999, "n.a."]) == [None, 1, None]
    assert typed("NA|?|none|", missing="none") == ["NA", "?", None, None]


@pytest.mark.parametrize("odd", ["", '"a""b",0\n'])
def test_only_an_na_without_quotes_is_missing(tmp_path, odd):
    path = save(tmp_path, '"country","n"\n"NA",1\nNA,2\n"ZA",3\n' + odd)
    with pytest.warns(
        rw.RulewoodWarning, match=r"line 3, column 'country': 'NA' is read as missing \(1 cell"
    ):
        assert rw.read_table(path)["country"].to_pylist()[:3] == ["NA", None, "ZA"]
    with pytest.warns(rw.RulewoodWarning, match="'NA' is counted as an item, in 2 transactions"):
        rw.from_log(path, transaction="n", item="country")


def test_typed_sources_change_only_where_an_option_says(tmp_path):
    pq.write_table(pa.table({"a": ["1", "NA"], "day": ["01/02/2024", "-"]}), path := tmp_path / "a.parquet")
    table = rw.read_table(path, date_format="%d/%m/%Y", missing="-")
    assert table.to_pydict() == {"a": ["1", "NA"], "day": [date(2024, 2, 1), None]}
