"""Dates that stay text in JSON Lines and ARFF."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.core.cells import Place
from rulewood._io.inference.dates import ANY_DATE
from rulewood._io.inference.plain_columns import with_iso_dates
from rulewood._runtime.errors import warn


def warn_of_text_dates(
    column: pa.Array | pa.ChunkedArray, name: str, place: Place, *, declared: bool = False
) -> None:
    """For the formats that are typed batch by batch, where day and month cannot be told apart safely."""
    if column.type != pa.string():
        return
    cells = {row: cell for row, cell in enumerate(column[:50].to_pylist()) if cell}
    dates = declared or all(re.fullmatch(ANY_DATE, cell) for cell in cells.values())
    if cells and dates and with_iso_dates(pc.utf8_trim_whitespace(column[:50])).type == pa.string():
        row, cell = next(iter(cells.items()))
        warn(
            f"{place(row)}, column {name!r}: {cell!r:.60} looks like a date, but is read as text. In this "
            "format, write dates as in 2024-01-31."
        )
