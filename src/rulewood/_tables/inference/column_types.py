"""Text cells to numbers, dates and clean text, a column at a time."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Codes, Counts
from rulewood._runtime.errors import warn
from rulewood._runtime.job import Job
from rulewood._tables.core.cells import Cells
from rulewood._tables.core.numbering import Numbering, distinct, spread
from rulewood._tables.inference.dates import as_dates
from rulewood._tables.inference.numbers import Marks, as_numbers, plain_fractions, shown_mark
from rulewood._tables.inference.spellings import Spellings

_FEW_CELLS = 50_000


def type_columns(cells: Cells, *, decimal: str | None = None, job: Job | None = None) -> pa.Table:
    """The table with each untyped column as integers, floats, dates, timestamps or clean text.

    An empty cell or "?" is null. What is in doubt gets a warning that names a cell.
    """
    table = cells.table
    if not cells.untyped:
        return table
    small = job is None or len(table) * table.num_columns < _FEW_CELLS
    job = job or Job("reading", 1, False)
    marks = Marks(decimal, None, cells.sep)
    surveys = job.map(lambda column: _survey(column, marks), table.columns, small=small)
    marks = replace(marks, shown=_agreed(survey.mark for survey in surveys))
    columns = job.map(lambda survey: survey.typed(marks), surveys, small=small)
    for name, survey in zip(table.column_names, surveys, strict=True):
        if survey.spellings is not None and (doubt := survey.spellings.doubt) is not None:
            _warn(
                survey.spellings, f"{cells.place(int((survey.cells == doubt[0]).argmax()))}, column {name!r}"
            )
    return pa.Table.from_arrays(columns, table.column_names)


class ColumnTypes:
    """`type_columns` for a table that comes in pieces: `see` them all, then `convert` each.

    It holds only the distinct values of each text column.
    """

    def __init__(self, sep: str | None) -> None:
        self._sep = sep
        self._numberings: dict[str, Numbering] = {}
        self._rows: dict[str, Counts] = {}

    def see(self, table: pa.Table) -> None:
        for name in (field.name for field in table.schema if field.type == pa.string()):
            codes = self._numberings.setdefault(name, Numbering(name)).add(table[name])
            before = self._rows.get(name, np.zeros(0, np.int64))
            self._rows[name] = _rows_of(codes, len(before))
            self._rows[name][: len(before)] += before

    def convert(self, table: pa.Table) -> pa.Table:
        for name, values in self._values.items():
            column = spread(values, self._numberings[name].add(table[name]))
            table = table.set_column(table.column_names.index(name), name, column)
        return table

    @cached_property
    def _values(self) -> dict[str, pa.Array]:
        columns = {
            name: Spellings.of(seen.values(), self._rows[name]) for name, seen in self._numberings.items()
        }
        marks = Marks(None, _agreed(map(shown_mark, columns.values())), self._sep)
        values = {name: _judge(spellings, marks) for name, spellings in columns.items()}
        for name, spellings in columns.items():
            _warn(spellings, f"column {name!r}")
        return values


class _Survey(NamedTuple):
    """`cells` are the finished column, or positions among `spellings`. `mark` is its decimal mark."""

    cells: Any
    spellings: Spellings | None = None
    mark: str | None = None

    def typed(self, marks: Marks) -> pa.Array | pa.ChunkedArray:
        return self.cells if self.spellings is None else spread(_judge(self.spellings, marks), self.cells)


def _survey(column: pa.ChunkedArray, marks: Marks) -> _Survey:
    if column.type != pa.string():
        return _Survey(column)
    if (fractions := plain_fractions(column, marks)) is not None:
        return _Survey(fractions, mark=".")
    values, codes = distinct(column)
    spellings = Spellings.of(values, _rows_of(codes, len(values)))
    return _Survey(codes, spellings, shown_mark(spellings))


def _rows_of(codes: Codes, n_values: int) -> Counts:
    return np.bincount(codes + 1, minlength=n_values + 1)[1:]


def _agreed(marks: Iterable[str | None]) -> str | None:
    """One column's "1,5" tells what another's "1.234" means."""
    shown = set(marks) - {None}
    return shown.pop() if len(shown) == 1 else None


def _judge(spellings: Spellings, marks: Marks) -> pa.Array:
    """The typed value of each spelling."""
    if spellings.has_digits:
        if (numbers := as_numbers(spellings, marks)) is not None:
            return numbers
        if (dates := as_dates(spellings)) is not None:
            return dates
    return spellings.values


def _warn(spellings: Spellings, place: str) -> None:
    if spellings.doubt is not None:
        position, remark = spellings.doubt
        warn(f"{place}: {spellings.values[position].as_py()!r:.60} {remark}")
