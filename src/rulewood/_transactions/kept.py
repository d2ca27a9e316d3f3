"""The kept columns of a log, from a value per row to a value per transaction."""

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Array, Codes
from rulewood._runtime.errors import InputError
from rulewood._tables.cells import Place
from rulewood._tables.numbering import Numbering, recoded, spread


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
        owners = np.where(codes < 0, -1, rows)
        chosen = np.full(len(ids) + 1, -1, np.int32)  # the spare last place serves the owner -1
        chosen[owners] = codes
        if ((chosen[owners] != codes) & (owners >= 0)).any():
            earlier, later = _first_clash(owners, codes, len(ids))
            here, there = (f"{place(later)}: ", f" ({place(earlier)})") if place else ("", "")
            raise InputError(
                f"{here}the kept column {name!r} varies within transaction {ids[rows[later]].as_py()!r}: "
                f"it is '{values[codes[later]]}', but was '{values[codes[earlier]]}'{there}. Keep only "
                "columns with one value per transaction; if ids are used again, add this column to "
                "transaction= (--transaction)."
            )
        columns[name] = spread(values, chosen[:-1])
    return pa.table(columns)


def first_rows(rows: Codes, n: int) -> Array:
    """The first row of each of `n` transactions, and then that of the rows of none."""
    first = np.full(n + 1, len(rows), np.int64)
    np.minimum.at(first, rows, np.arange(len(rows)))
    return first


def _first_clash(owners: Codes, codes: Codes, n: int) -> tuple[int, int]:
    """A transaction's first row, and the first row of all to differ from such a row."""
    earlier = first_rows(owners, n)[owners]
    later = int(((codes[earlier] != codes) & (owners >= 0)).argmax())
    return int(earlier[later]), later
