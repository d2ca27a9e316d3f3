"""Kept columns as group numbers."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Codes, contiguous, numpy_codes
from rulewood._runtime.errors import InputError
from rulewood._tables import find_column


class Groups(NamedTuple):
    """A kept column as numbers: transaction t has the value `values[codes[t]]`, or none if the code is -1."""

    name: str
    codes: Codes
    values: pa.Array  # distinct and ascending


def groups_of(kept: pa.Table | None, column: str) -> Groups:
    if kept is None:
        raise InputError(f"there is no kept column {column!r}. Name it in from_log(keep=...) or --keep.")
    name = find_column(kept.column_names, column)
    cells = kept[name]
    if pa.types.is_nested(cells.type):
        raise InputError(f"the kept column {name!r} holds {cells.type}; groups need one plain value each.")
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float32())
    if pa.types.is_floating(cells.type):
        # Adding zero makes -0.0 and 0.0 one value.
        cells = pc.if_else(pc.is_nan(cells), None, pc.add(cells, pa.scalar(0, cells.type)))
    values = pc.unique(cells).drop_null().sort()
    codes = numpy_codes(contiguous(pc.index_in(cells, value_set=values, skip_nulls=True)))
    return Groups(name, codes, values)
