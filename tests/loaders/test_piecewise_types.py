import datetime
import warnings
from functools import reduce

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._io import Cells
from rulewood._io.typer import type_columns
from rulewood._loaders.log import piecewise_types
from rulewood._loaders.log.piecewise_types import ColumnTypes, join_samples, sample_columns
from rulewood._loaders.log.runs import run_starts

TIMES = [datetime.datetime(2024, 1, 1) + datetime.timedelta(minutes=47 * at) for at in range(300)]
NUMBERS = [str(1000 + at) for at in range(300)]


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(piecewise_types, "_KEPT_AS_THEY_ARE", 10)


def in_pieces(table):
    pieces = [table.slice(start, 50) for start in range(0, len(table), 50)]
    samples = reduce(join_samples, map(sample_columns, pieces))
    return pa.concat_tables(map(ColumnTypes(samples, ";", None).convert, pieces)), samples


@pytest.mark.parametrize(
    "late",
    [None, "NA", "?", "0123", "word", "2.5", "2,5", "1.000", "9" * 19, "13/01/2024 09:00", "2024-01-13"],
)
@pytest.mark.parametrize(
    "cells",
    [
        NUMBERS,
        [str(10**18 + at) for at in range(300)],
        [f"1.{number[1:]}" for number in NUMBERS],
        [f"C{number}" for number in NUMBERS],
        [str(time) for time in TIMES],
        [f"{time:%d/%m/%Y %H:%M}" for time in TIMES],
        [f"{time:%d %b %Y %I:%M %p}" for time in TIMES],
    ],
    ids=lambda cells: cells[1],
)
@pytest.mark.slow
def test_the_types_are_those_of_the_whole_column(cells, late):
    table = pa.table({"a": [*cells, late]})
    with warnings.catch_warnings(record=True, action="always") as caught:
        whole, n_warnings = type_columns(Cells(table, str, True, ";")), len(caught)
        pieces, samples = in_pieces(table)
    assert pieces == whole
    assert len(caught) == 2 * n_warnings
    assert len(samples["a"].spellings) < 100


def test_one_column_shows_the_decimal_mark_of_another():
    table = pa.table({"a": [f"1.{number[1:]}" for number in NUMBERS], "b": [None] * 299 + ["2,5"]})
    assert in_pieces(table)[0]["a"].to_pylist() == list(range(1000, 1300))


def test_an_impossible_date_that_the_sample_missed_is_refused():
    with pytest.raises(rw.InputError, match="2024-02-30"):
        in_pieces(pa.table({"a": [*map(str, TIMES), "2024-01-30 10:10:00", "2024-02-30 10:10:00"]}))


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
    expected = [at for at, row in enumerate(rows) if not at or row != rows[at - 1]]
    assert run_starts([pa.chunked_array([column]) for column in columns]).tolist() == expected
