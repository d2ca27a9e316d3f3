"""The kept columns of a log, from a value per row to a value per transaction."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Place
from rulewood._io.numbering import Numbering, recoded, values_of
from rulewood._kernels.log import rows as kernel
from rulewood._runtime.arrays import Array, Codes
from rulewood._runtime.errors import InputError, option

# Ctrl-C is seen only between NumPy calls, so each takes this many rows at most.
_ROWS_AT_ONCE = 1 << 19


class KeptColumns:
    """Takes the kept columns batch by batch, and holds a code for each cell."""

    def __init__(self, names: Sequence[str]) -> None:
        self._columns: dict[str, tuple[Numbering, list[Codes]]] = {
            name: (Numbering(name), []) for name in names
        }

    def add(self, kept: pa.Table) -> None:
        for (numbering, batches), column in zip(self._columns.values(), kept.columns, strict=True):
            batches.append(numbering.add(column))

    def per_transaction(self, rows: Codes, ids: pa.Array, place: Place | None) -> pa.Table:
        """A row for each of `ids`, where `rows` gives the transaction of each row that was added.

        Text comes out clean, and not yet typed. Exports often fill such a column in only one row of a
        transaction, so an empty cell is not another value.
        """
        return pa.table({name: self._column(name, rows, ids, place) for name in self._columns})

    def _column(self, name: str, rows: Codes, ids: pa.Array, place: Place | None) -> pa.Array:
        numbering, batches = self._columns[name]
        values, new = numbering.settle()
        chosen = np.full(len(ids), -1, np.int32)
        start = 0
        for at, batch in enumerate(batches):
            batches[at] = codes = batch if new is None else recoded([batch], new)
            clash = kernel.choose_values(rows[start : start + len(codes)], codes, chosen)
            if clash >= 0:
                later, owner = start + clash, rows[start + clash]
                earlier = int(
                    ((rows[:later] == owner) & (np.concatenate(batches[: at + 1])[:later] >= 0)).argmax()
                )
                here, there = (f"{place(later)}: ", f" ({place(earlier)})") if place else ("", "")
                raise InputError(
                    f"{here}the kept column {name!r} varies within transaction {ids[owner].as_py()!r}: it is "
                    f"'{values[codes[clash]]}', but was '{values[chosen[owner]]}'{there}. Keep only columns "
                    "with one value per transaction. If ids are used again, add this column to the option "
                    f"{option('transaction')}. Give an amount for each row as {option('value', name)}."
                )
            start += len(codes)
        batches.clear()
        return values_of(values, chosen)


def first_rows(rows: Codes, n: int) -> Array:
    """The first row of each of `n` transactions, and then that of the rows of none."""
    first = np.full(n + 1, len(rows), np.int64)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        np.minimum.at(first, part, np.arange(start, start + len(part)))
    return first
