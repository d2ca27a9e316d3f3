"""Rows as they were read, with the way back to where each came from."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True)
class Cells:
    """Some rows of a source.

    `place(row)` names a row of `table` for a message: "orders.csv, line 12". It may read the file again.
    `untyped` says that the rows came from a text file or a sheet, so that every cell is text as it was
    typed: not trimmed, and null where empty. Parquet files and frames keep their own types.
    `sep` is the separator of a text file.
    """

    table: pa.Table
    place: Callable[[int], str]
    untyped: bool = False
    sep: str | None = None
