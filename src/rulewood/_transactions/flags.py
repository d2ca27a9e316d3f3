"""The cells of a one-hot table: which say yes, and which say nothing that a one-hot cell may."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError
from rulewood._tables.numbering import distinct

# Names the cell at a position, for a message.
Where = Callable[[int], str]

_YES = {"1", "true", "t", "yes", "y", "x", "✓", "✔"}
_NO = {"0", "false", "f", "no", "n", "", "?", "-", "na", "nan"}
_COUNT = re.compile(r"\+?([0-9]+)(?:[.,]0+)?")


def is_flag(text: str) -> bool:
    word = text.strip().casefold()
    return word in _YES or word in _NO


def held_numbers(values: Array, where: Where) -> Array:
    """The positions of the values that are true or count above 0."""
    positions = np.flatnonzero(values)
    if values.dtype.kind in "bu":
        return positions
    found = values[positions]
    if values.dtype.kind not in "if":
        raise InputError(f"a one-hot matrix holds booleans or counts, not {values.dtype}.")
    present = found == found
    wrong = present & ((found < 0) | (found != np.floor(found)) | np.isinf(found))
    if wrong.any():
        raise _no_flag(where(int(positions[wrong.argmax()])), found[wrong.argmax()].item())
    return positions[present]


def held_cells(cells: pa.Array | pa.ChunkedArray, where: Where) -> Array:
    """The positions of the cells that say yes."""
    kind = cells.type
    if kind == pa.bool_():
        return np.flatnonzero(np.asarray(cells.fill_null(False)))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return held_numbers(np.asarray(cells), where)
    values, codes = distinct(cells)
    says = np.zeros(len(values) + 1, bool)  # the spare last place serves null, whose code is -1
    for code in range(len(values)):
        value = values[code].as_py()
        word = str(value).strip().casefold()
        if count := _COUNT.fullmatch(word):
            says[code] = bool(count[1].strip("0"))
        elif is_flag(word):
            says[code] = word in _YES
        else:
            raise _no_flag(where(int((codes == code).argmax())), value)
    return np.flatnonzero(says[codes])


def _no_flag(place: str, value: object) -> InputError:
    return InputError(
        f"{place}: {value!r:.60} is no yes, no or count. Correct it, or name the columns of items in items= "
        "(--items). For columns of categories or measurements, use from_table (--table)."
    )
