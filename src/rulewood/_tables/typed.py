"""Text cells to numbers, dates and clean text, a column at a time."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Codes, Counts
from rulewood._runtime.errors import warn
from rulewood._runtime.job import Job
from rulewood._tables.cells import Cells
from rulewood._tables.dates import as_dates
from rulewood._tables.numbering import Numbering, distinct, spread
from rulewood._tables.numbers import Marks, as_numbers, plain_fractions, shown_mark
from rulewood._tables.spellings import Spellings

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
    columns = job.map(lambda column: _survey(column, decimal), table.columns, small=small)
    open_ones = {at: column for at, column in enumerate(columns) if isinstance(column, tuple)}
    shown = [shown_mark(spellings) for spellings, _ in open_ones.values()]
    if any(column.type != table.field(at).type for at, column in enumerate(columns) if at not in open_ones):
        shown.append(".")
    marks = Marks(decimal, _agreed(shown), cells.sep)
    typed = job.map(lambda pair: spread(_judge(pair[0], marks), pair[1]), open_ones.values(), small=small)
    names = table.column_names
    for (at, (spellings, codes)), column in zip(open_ones.items(), typed, strict=True):
        columns[at] = column
        if spellings.doubt is not None:
            _warn(
                spellings, f"{cells.place(int((codes == spellings.doubt[0]).argmax()))}, column {names[at]!r}"
            )
    return pa.Table.from_arrays(columns, names)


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


def _survey(column: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray | tuple[Spellings, Codes]:
    """The finished column, or its spellings and each row's position among them."""
    if column.type != pa.string():
        return column
    if decimal != "," and (fractions := plain_fractions(column)) is not None:
        return fractions
    values, codes = distinct(column)
    return Spellings.of(values, _rows_of(codes, len(values))), codes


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
