"""The user's X as a list of columns. Numbers stay where they are, in NumPy views; the rest goes to Arrow."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from rulewood._columns.conditions import value_label
from rulewood._runtime.arrays import Array, Bools, contiguous
from rulewood._runtime.errors import InputError
from rulewood._tables import frame_to_arrow, is_frame

Column: TypeAlias = Array | pa.Array | pa.ChunkedArray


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
    if is_pandas(X) and X.ndim == 2:
        return _from_pandas(X)
    if is_frame(X) and getattr(X, "ndim", 2) == 2:
        table = frame_to_arrow(X)
        return Inputs(table.columns, table.column_names, True, table.num_rows)
    array = as_array(X, "X")
    if array.ndim != 2:
        raise InputError(
            f"X must be a frame or a 2D array, a row a record, but its shape is {array.shape}. Reshape "
            "your data: X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    names = [f"x{position}" for position in range(array.shape[1])]
    return Inputs([as_column(column) for column in array.T], names, False, len(array))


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


def as_column(values: Array) -> Column:
    if values.dtype.kind in "iuf":
        return values
    try:
        column = pa.array(values, from_pandas=True)
        if not (pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType)):
            return column
    except (pa.ArrowException, OverflowError):
        pass
    # Objects of mixed types are categories, told apart by their text.
    return pa.array([None if _is_null(value) else value_label(value) for value in values], pa.string())


def from_series(series: Any, name: str) -> Column:
    """A pandas column. Its numbers, or its category codes, are not copied."""
    if series.dtype.name == "category":
        codes, values = series.array.codes, as_arrow(from_series(series.array.categories, name))
        mask = codes < 0 if codes.min(initial=0) < 0 else None
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=mask), contiguous(values), safe=False)
    if hasattr(series.array, "__arrow_array__"):
        column = pa.array(series.array)
        if not isinstance(column.type, pa.BaseExtensionType):
            return column
    return as_column(as_array(series.to_numpy(), name))


def as_arrow(column: Column) -> pa.Array | pa.ChunkedArray:
    if not isinstance(column, np.ndarray):
        return column
    native = np.float64 if column.itemsize > 8 else column.dtype.newbyteorder("=")
    return pa.array(column.astype(native, copy=False))


def _is_null(value: object) -> bool:
    try:
        return not pa.scalar(value, from_pandas=True).is_valid
    except (pa.ArrowException, OverflowError):
        return False


def _from_pandas(frame: Any) -> Inputs:
    columns = [from_series(series, f"column {name!r}") for name, series in frame.items()]
    named = all(isinstance(name, str) for name in frame.columns)
    return Inputs(columns, [str(name) for name in frame.columns], named, len(frame))
