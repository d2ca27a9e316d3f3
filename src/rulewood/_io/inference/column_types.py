"""Columns of text to numbers, dates and clean text."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._io.core.cells import Cells
from rulewood._io.core.numbering import distinct, values_of
from rulewood._io.inference.dates import as_dates
from rulewood._io.inference.numbers import DecimalMarks, as_numbers, shown_mark
from rulewood._io.inference.plain_columns import PLACEHOLDER, ArrowColumn, PlainColumns
from rulewood._io.inference.spellings import Spellings, read_as_missing
from rulewood._runtime.arrays import Codes, Counts
from rulewood._runtime.errors import warn
from rulewood._runtime.job import Job

_CELLS_AT_ONCE = 1 << 17
_NANOSECONDS_PER_CELL = 60
_MOST_WARNINGS = 20


def type_columns(cells: Cells, *, decimal: str | None = None, job: Job | None = None) -> pa.Table:
    """The table with each untyped column as integers, floats, dates, timestamps or clean text.

    An empty cell or "?" is null. What is in doubt gets a warning that names a cell.
    """
    table = cells.table
    if not cells.untyped or not len(table):
        return table
    columns, names = table.columns, table.column_names
    texts = [position for position, kind in enumerate(table.schema.types) if kind == pa.string()]
    step = max(1, _CELLS_AT_ONCE // len(table))
    cost = _NANOSECONDS_PER_CELL * len(table) * len(texts) if job else 0
    job = job or Job("reading", 1, False)
    groups = job.map(
        lambda start: _ColumnGroup([columns[position] for position in texts[start : start + step]]),
        range(0, len(texts), step),
        cost=cost,
    )
    marks = DecimalMarks(decimal, _agreed(mark for group in groups for mark in group.marks_shown), cells.sep)
    typed = chain.from_iterable(job.map(lambda group: group.typed(marks), groups, cost=cost))
    doubtful = []
    for position, (column, doubt) in zip(texts, typed, strict=True):
        if doubt is not None:
            doubtful.append(names[position])
            if len(doubtful) <= _MOST_WARNINGS:
                cell = columns[position][doubt.row].as_py().strip()
                warn(f"{cells.place(doubt.row)}, column {names[position]!r}: {cell!r:.60} {doubt.remark}")
        columns[position] = column
    if more := doubtful[_MOST_WARNINGS:]:
        warn(f"{len(more):,} more columns have such cells: {', '.join(more[:50])}{'...' * (len(more) > 50)}.")
    return pa.Table.from_arrays(columns, names)


def typed_spellings(
    columns: Sequence[Spellings], sep: str | None, decimal: str | None = None
) -> list[pa.Array]:
    """For each column of one table, the typed value of each distinct cell. Follow with `warn_doubt`."""
    marks = DecimalMarks(decimal, _agreed(map(shown_mark, columns)), sep)
    return [_typed_values(spellings, marks) for spellings in columns]


def warn_doubt(spellings: Spellings, place: str) -> None:
    if spellings.doubt is not None:
        position, remark = spellings.doubt
        warn(f"{place}: {spellings.values[position].as_py()!r:.60} {remark}")


class _Doubt(NamedTuple):
    row: int
    remark: str


class _ColumnGroup:
    """The columns that one task types. The table's decimal mark is agreed between its two steps."""

    def __init__(self, columns: list[pa.ChunkedArray]) -> None:
        self._columns, self._plain = columns, PlainColumns(columns)
        self._irregular = {position: _spellings_of(columns[position]) for position in self._plain.irregular()}
        shown = (shown_mark(spellings) for spellings, _ in self._irregular.values())
        self.marks_shown = {*self._plain.marks_shown(), *shown}

    def typed(self, marks: DecimalMarks) -> list[tuple[ArrowColumn, _Doubt | None]]:
        plain = dict(self._plain.typed(marks))
        gaps = self._plain.kinds == PLACEHOLDER
        counts, rows = np.count_nonzero(gaps, axis=1).tolist(), gaps.argmax(axis=1).tolist()
        typed: list[tuple[ArrowColumn, _Doubt | None]] = []
        for position in range(len(self._columns)):
            if (column := plain.get(position)) is None:
                typed.append(self._by_spellings(position, marks))
            elif counts[position] and column.type != pa.string():
                kind = "date" if pa.types.is_temporal(column.type) else "number"
                typed.append((column, _Doubt(rows[position], read_as_missing(kind, counts[position]))))
            else:
                typed.append((column, None))
        return typed

    def _by_spellings(self, position: int, marks: DecimalMarks) -> tuple[ArrowColumn, _Doubt | None]:
        spellings, codes = self._irregular.get(position) or _spellings_of(self._columns[position])
        column, doubt = values_of(_typed_values(spellings, marks), codes), spellings.doubt
        return column, None if doubt is None else _Doubt(int((codes == doubt[0]).argmax()), doubt[1])


def _spellings_of(column: pa.ChunkedArray) -> tuple[Spellings, Codes]:
    values, codes = distinct(column)
    return Spellings.of(values, _rows_of(codes, len(values))), codes


def _rows_of(codes: Codes, n_values: int) -> Counts:
    return np.bincount(codes + 1, minlength=n_values + 1)[1:]


def _agreed(marks: Iterable[str | None]) -> str | None:
    """One column's "1,5" tells what another's "1.234" means."""
    shown = set(marks) - {None}
    return shown.pop() if len(shown) == 1 else None


def _typed_values(spellings: Spellings, marks: DecimalMarks) -> pa.Array:
    if not spellings.has_digits:
        return spellings.values
    for _, values in PlainColumns([spellings.values]).typed(marks):
        return values
    if (numbers := as_numbers(spellings, marks)) is not None:
        return numbers
    dates = as_dates(spellings)
    return spellings.values if dates is None else dates
