"""The user's X as a list of columns. Numbers stay where they are, in NumPy views; the rest goes to Arrow."""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rulewood._columns.conditions import value_label
from rulewood._io import as_column, frame_columns, is_frame
from rulewood._io.frames import Column, frame_height
from rulewood._runtime.arrays import Array, Bools
from rulewood._runtime.errors import InputError


@dataclass(frozen=True)
class Inputs:
    """`named` is whether the names are the user's own text, and so worth matching columns by."""

    columns: list[Column]
    names: list[str]
    named: bool
    n_rows: int

    def filtered(self, keep: Bools) -> "Inputs":
        columns = [filtered(column, keep) for column in self.columns]
        return Inputs(columns, self.names, self.named, int(keep.sum()))


def filtered(column: Column, keep: Bools) -> Column:
    return column[keep] if isinstance(column, np.ndarray) else column.filter(keep)


def read_inputs(X: Any) -> Inputs:
    if sparse.issparse(X):
        raise InputError("X is sparse, and trees need dense data. Use X.toarray().")
    if (is_frame(X) or is_pandas(X)) and getattr(X, "ndim", 2) == 2:
        labelled = frame_columns(X)
        names = [checked_name(str(label)) for label, _ in labelled]
        columns = [read_column(values, name) for name, (_, values) in zip(names, labelled, strict=True)]
        named = not is_pandas(X) or all(isinstance(label, str) for label, _ in labelled)
        return Inputs(columns, names, named, frame_height(X, list(zip(names, columns, strict=True))))
    array = as_array(X, "X")
    if array.ndim != 2:
        raise InputError(
            f"X must be a frame or a 2D array, a row a record, but its shape is {array.shape}. Reshape "
            "your data: X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    names = [f"x{position}" for position in range(array.shape[1])]
    return Inputs(list(map(read_column, array.T, names)), names, False, len(array))


def check_fit_inputs(inputs: Inputs) -> None:
    shape = (inputs.n_rows, len(inputs.columns))
    if not inputs.columns:
        raise InputError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if not inputs.n_rows:
        raise InputError(f"X has 0 rows (shape={shape}) while a minimum of 1 is required.")
    name, times = Counter(inputs.names).most_common(1)[0]
    if times > 1:
        raise InputError(f"X has {times} columns named {name!r}. Rename all but one.")


def is_pandas(data: object) -> bool:
    return hasattr(data, "iloc")


def as_array(data: Any, name: str) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        missing: Any = np.nan if data.dtype.kind in "iuf" else None
        data = np.where(np.ma.getmaskarray(data), missing, data.data)
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length.") from None
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        # NumPy has turned any numbers among the text, and NaN, into text.
        array = np.asarray(data, dtype=object)
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} holds complex numbers.")
    return array


def read_column(values: Any, name: str) -> Column:
    """Objects of mixed types are categories, told apart by their text."""
    return as_column(values, name, as_text=_as_text)


def checked_name(name: str) -> str:
    try:
        name.encode()
    except UnicodeError:
        raise InputError(f"the name {name!r} is not valid Unicode. Rename the column.") from None
    return name


def _as_text(value: object) -> str:
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise InputError("it holds an integer too large for a float")
    return value_label(value)
