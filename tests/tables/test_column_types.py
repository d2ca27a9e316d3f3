import math
from datetime import UTC, date, datetime

import numpy as np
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
        ("NA|EU|TRUE", ",", ["NA", "EU", "TRUE"]),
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
        ("7|1,234", ";", "line 3, column 'x': '1,234' may be a fraction", [7, 1.234]),
        ("1.234|7", ";", "line 2, column 'x': '1.234' may be a fraction", [1.234, 7]),
        ("1|2|NA|3", ",", "line 4, column 'x': 'NA' is read as missing", [1, 2, None, 3]),
        ("1|2|about 3", ",", "line 4, column 'x': 'about 3' is not a number", None),
        ("1,5|2,5", ",", "'1,5' has a decimal comma", None),
        ("1,5|2,5|3.5", ";", "'3.5' has another decimal mark", None),
        ("$5|(12)", ",", "'.5' is not a plain number", None),
        ("1.5 km|800 m|12", ",", "'1.5 km' is not a plain number", None),
        ("2kg|n/a|0,5kg", ";", "'2kg' is not a plain number", None),
        ("1 room|3 rooms", ",", "'1 room' is not a plain number", None),
        ("21.5 °C|-3°C", ",", "is not a plain number", None),
        ("EUR 5|R$ 7,50|₹3", ";", "is not a plain number", None),
        ("01/02/2024|03/04/2024", ",", "'01/02/2024' may have the day or the month first", None),
        ("1/13/24|2/13/24", ",", "has a year of two digits", None),
        ("2024-01-31|2024-02-30|2024-03-01", ",", "line 3, column 'x': '2024-02-30' is no date", None),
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
