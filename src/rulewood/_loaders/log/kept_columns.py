"""The kept columns of a log, from a value per row to a value per transaction."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Array, Codes
from rulewood._runtime.errors import InputError
from rulewood._tables.core.cells import Place
from rulewood._tables.core.numbering import Numbering, recoded, spread

# Ctrl-C is seen only between NumPy calls, so each takes this many rows at most.
_ROWS_AT_ONCE = 1 << 19


def kept_per_transaction(
    rows: Codes, ids: pa.Array, kept: list[pa.Table], place: Place | None = None
) -> pa.Table:
    """A row for each of `ids`, from tables that have, end to end, a row for each of `rows`.

    Text comes out clean, and not yet typed. Exports often fill such a column in only one row of a
    transaction, so an empty cell is not another value.
    """
    columns = {}
    for name in kept[0].column_names:
        numbering = Numbering(name)
        batches = [numbering.add(table[name]) for table in kept]
        values, new = numbering.settle()
        codes = recoded(batches, new)
        chosen = np.full(len(ids), -1, np.int32)
        for _, owners, filled in _filled_rows(rows, codes):
            chosen[owners] = filled
        if any((chosen[owners] != filled).any() for _, owners, filled in _filled_rows(rows, codes)):
            earlier, later = _first_clash(rows, codes, len(ids))
            here, there = (f"{place(later)}: ", f" ({place(earlier)})") if place else ("", "")
            raise InputError(
                f"{here}the kept column {name!r} varies within transaction {ids[rows[later]].as_py()!r}: "
                f"it is '{values[codes[later]]}', but was '{values[codes[earlier]]}'{there}. Keep only "
                "columns with one value per transaction; if ids are used again, add this column to "
                "transaction= (--transaction)."
            )
        columns[name] = spread(values, chosen)
    return pa.table(columns)


def first_rows(rows: Codes, n: int) -> Array:
    """The first row of each of `n` transactions, and then that of the rows of none."""
    first = np.full(n + 1, len(rows), np.int64)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        np.minimum.at(first, part, np.arange(start, start + len(part)))
    return first


def _filled_rows(rows: Codes, codes: Codes) -> Iterator[tuple[Array, Codes, Codes]]:
    """Slice by slice, the rows that have an id and a value: their positions, transactions and values."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        filled = np.flatnonzero((rows[part] | codes[part]) >= 0) + start
        whole = len(filled) == len(rows[part])
        yield filled, rows[part if whole else filled], codes[part if whole else filled]


def _first_clash(rows: Codes, codes: Codes, n: int) -> tuple[int, int]:
    """A transaction's first row with a value, and the first row of all to differ from such a row."""
    first = np.full(n, len(rows), np.int64)
    for positions, owners, filled in _filled_rows(rows, codes):
        np.minimum.at(first, owners, positions)
        if len(clashes := positions[codes[first[owners]] != filled]):
            break
    return int(first[rows[clashes[0]]]), int(clashes[0])
