"""The page and the picture of segments, against plain counts."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import rulewood as rw
from rulewood._results.report import report_page
from tests.export.report.test_summary import plain


def trips():
    rows = np.arange(1200)
    by_ship = rows % 4 == 0
    return {
        "way": np.where(by_ship, "<ship>", "van").tolist(),
        "late": np.where(np.where(by_ship, rows % 20 > 4, rows % 20 == 1), "yes", "no").tolist(),
        "hours": np.where(by_ship, 30.0, 10.0) + rows % 3,
    }


@cache
def found(target):
    return rw.segments(trips(), target, features=["way"])


def text_of(table):
    return plain(report_page(table).split("<body>")[1])


def test_a_rate_in_words():
    text = text_of(found("late").with_columns(owner=["<b>Ann</b>"]))
    assert text.startswith("Where late = yes is unusual 1 segment 1,200 rows")
    assert "180 of these 300 rows have late = yes: 60%, against 20% of all rows, or 3 times as often." in text
    assert "120 rows more than usual" in text
    assert "<ship>" in text
    assert "<b>Ann</b>" in text
    assert "definition" not in text


def test_a_mean_in_words():
    assert "In these 300 rows, hours averages 31, against 16 in all rows, or 1.9 times" in text_of(
        found("hours")
    )


def test_segments_that_no_row_meets_and_no_segments():
    vans = {
        name: np.array(cells)[1::4].tolist() + np.array(cells)[2::4].tolist()
        for name, cells in trips().items()
    }
    assert "No row meets these conditions." in text_of(rw.assess(vans, found("late")))
    assert "0 segments" in text_of(found("late")[:0])


def test_the_picture_has_each_mean_and_interval():
    pytest.importorskip("matplotlib").use("agg")
    table = found("late")
    ax = rw.plot.segments(table)
    interval, dots = ax.collections
    assert interval.get_segments()[0][:, 0].tolist() == [table["mean_low"][0], table["mean_high"][0]]
    assert (dots.get_offsets().tolist(), ax.lines[0].get_xdata()[0]) == ([[0.6, 0]], 0.2)
    assert [label.get_text() for label in ax.get_yticklabels()] == table["conditions"].tolist()
    assert rw.plot.scatter(table).get_xlabel() == "share"
    pytest.importorskip("matplotlib.pyplot").close("all")


def test_the_first_stored_segments_open():
    table = rw.load(Path(__file__).parents[2] / "fixtures/segments_v3.json")
    assert (table["count"].tolist(), table["mean"].tolist()) == ([300], [0.6])
    assert rw.matches(trips(), table).sum() == 300


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_spreadsheet_gets_the_visible_columns(tmp_path, suffix):
    found("late").write(tmp_path / f"s.{suffix}")
    table = rw.read_table(tmp_path / f"s.{suffix}")
    assert (table.column_names, table["mean"].to_pylist()) == (found("late").columns, [0.6])
