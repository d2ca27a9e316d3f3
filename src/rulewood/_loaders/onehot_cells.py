"""Parse and validate one-hot cells."""

import re

import numpy as np
import pyarrow as pa

from rulewood._io.core.cells import Place
from rulewood._io.core.numbering import distinct, widen_half_floats
from rulewood._io.sources.columns import column_to_arrow, integer_text
from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError, by_interface, option

# Excel writes TRUE and FALSE in its user's language.
_TRUE = ("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_FALSE = ("false", "falsch", "faux", "falso", "onwaar")
_YES = {"1", *_TRUE, "t", "yes", "y", "x", "✓", "✔"}
_NO = {"0", *_FALSE, "f", "no", "n", "", "?", "-", "na", "nan", "<na>"}
_NUMBER = re.compile(r"\+?[0-9]+(?:[.,][0-9]*)?(?:e[-+]?[0-9]+)?")


def is_flag(text: str) -> bool:
    word = text.strip().casefold()
    return word in _YES or word in _NO


def held_values(values: Array, where: Place) -> Array:
    """The positions of the values that are true or count above 0."""
    if values.dtype.kind not in "biuf":
        texts = [None if value is None else integer_text(value) for value in values]
        return held_cells(column_to_arrow(texts, "cells"), where)
    positions = np.flatnonzero(values)
    if values.dtype.kind in "bu":
        return positions
    found = values[positions]
    present = found == found
    wrong = present & ((found < 0) | (found != np.floor(found)) | np.isinf(found))
    if wrong.any():
        raise _no_flag(where(int(positions[wrong.argmax()])), found[wrong.argmax()].item())
    return positions[present]


def held_cells(cells: pa.Array | pa.ChunkedArray, where: Place) -> Array:
    """The positions of the cells that say yes."""
    kind = cells.type
    if kind == pa.bool_():
        return np.flatnonzero(np.asarray(cells.fill_null(False)))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return held_values(np.asarray(widen_half_floats(cells)), where)
    values, codes = distinct(cells)
    says = np.zeros(len(values) + 1, bool)  # the spare last place serves null, whose code is -1
    for code in range(len(values)):
        value = values[code].as_py()
        word = str(value).strip().casefold()
        if _NUMBER.fullmatch(word) and (count := float(word.replace(",", "."))).is_integer():
            says[code] = count > 0
        elif is_flag(word):
            says[code] = word in _YES
        else:
            raise _no_flag(where(int((codes == code).argmax())), value)
    return np.flatnonzero(says[codes])


def _no_flag(place: str, value: object) -> InputError:
    return InputError(
        f"{place}: {value!r:.60} is no yes, no or count. Correct it, or name the columns of items in "
        f"{option('items')}. For columns of categories or measurements, use "
        f"{by_interface('from_table', '--table')}."
    )
