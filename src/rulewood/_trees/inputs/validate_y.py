"""The user's y and sample weights, checked."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.exceptions import DataConversionWarning

from rulewood._columns import kinds
from rulewood._io import frame_to_arrow, is_frame
from rulewood._io.frames import Column
from rulewood._runtime.arrays import Array, Bools, Floats
from rulewood._runtime.errors import InputError, by_interface
from rulewood._trees.inputs.validate_x import as_array, checked_name, is_pandas, read_column

_MOST_WEIGHT = 1e50


def read_target(y: Any, n_rows: int) -> tuple[str | None, Column]:
    """The target's name, if it has one, and its values, of which none is missing."""
    if y is None:
        raise InputError("this estimator requires y to be passed, but the target y is None.")
    name, column = _named_column(y)
    if len(column) != n_rows:
        raise InputError(f"X has {n_rows:,} rows but y has {len(column):,}. Give one target for each row.")
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            _refuse(np.isnan(column), "NaN or a missing value")
            _refuse(np.isinf(column), "infinity")
    else:
        _refuse(missing_targets(column), "NaN or a missing value")
    return name, column


def missing_targets(column: pa.Array | pa.ChunkedArray) -> Bools:
    if pa.types.is_dictionary(column.type):
        return kinds.categories(column, "y", narrow=True).codes < 0
    return np.asarray(pc.is_null(column, nan_is_null=True))


def encode_classes(column: Column) -> tuple[Array, Array]:
    """The sorted classes, in the target's own type, and each row's position among them."""
    if not isinstance(column, np.ndarray):
        found = kinds.categories(column, "y", narrow=True)
        # Left to itself, NumPy makes floats of integers on both sides of 2**63.
        last = found.values[-1]
        kind = np.uint64 if isinstance(last, int) and last >= 2**63 else None
        classes, labels = (
            np.array(found.values, kind if isinstance(last, int | float) else object),
            found.codes,
        )
        if classes.dtype.kind == "f":
            _refuse(np.isinf(classes)[labels], "infinity")
    elif column.dtype.kind != "f" and 0 <= column.min() <= column.max() < 2**16:
        present = np.bincount(column.astype(np.intp, copy=False)) > 0
        classes = np.flatnonzero(present).astype(column.dtype)
        labels = column if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[column]
    else:
        classes = np.unique(column)
        labels = np.searchsorted(classes, column)
    if classes.dtype.kind == "f" and (fractions := classes[classes != np.floor(classes)]).size:
        raise InputError(
            f"Unknown label type: continuous. y holds numbers such as {fractions[0]:g}, not classes. "
            f"Use {by_interface('ModelTreeRegressor', '--algorithm model')}, or turn them into text."
        )
    return classes, labels


def encode_numbers(column: Column) -> Floats:
    if not isinstance(column, np.ndarray):
        try:
            column = kinds.numbers(column if kinds.is_numeric(column.type) else column.cast(pa.float64()))
        except pa.ArrowException as error:
            raise InputError(
                f"a regression tree needs numbers in y ({error}). "
                f"For classes, use {by_interface('TreeClassifier', '--algorithm tree')}."
            ) from None
        _refuse(~np.isfinite(column), "NaN or infinity")
    return column.astype(np.float64, copy=False)


def read_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """None stands for a weight of 1 on every row."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError("sample_weight must hold numbers.") from None
    if weights.shape not in ((), (n_rows,)):
        raise InputError(
            f"X has {n_rows:,} rows but sample_weight has shape {weights.shape}. Give one a row."
        )
    weights = np.ascontiguousarray(np.broadcast_to(weights, n_rows))
    if (bad := np.flatnonzero(~((weights >= 0) & (weights <= _MOST_WEIGHT)))).size:
        raise InputError(
            f"sample_weight must be from 0 to {_MOST_WEIGHT:g}, but at position {bad[0]} "
            f"it is {weights[bad[0]]}."
        )
    if not weights.any():
        raise InputError("sample_weight is zero on every row, which leaves nothing to learn from.")
    if abs(weights.sum() - 1) < 1e-6:
        # A distribution, as AdaBoost gives. Taken as repeat counts, it would be one row in all.
        weights = weights * (n_rows / weights.sum())
        if np.allclose(weights, whole := np.rint(weights), rtol=1e-9, atol=0):
            weights = whole
    return None if (weights == 1).all() else weights


def _named_column(y: Any) -> tuple[str | None, Column]:
    if isinstance(y, pa.Array | pa.ChunkedArray):
        return None, y
    if is_pandas(y) and y.ndim == 1:
        return _name(y.name), read_column(y, "y")
    if hasattr(y, "to_arrow") and hasattr(y, "name") and not is_frame(y):
        return _name(y.name), y.to_arrow()
    if is_frame(y):
        table = frame_to_arrow(y)
        if table.num_columns != 1:
            raise InputError(f"y must be one column, but it has {table.num_columns}.")
        return table.column_names[0], table.column(0)
    array = as_array(y, "y")
    if array.ndim == 2 and array.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"y must be one column (a 1d array), but its shape is {array.shape}.")
    return None, read_column(array, "y")


def _name(name: object) -> str | None:
    return checked_name(name) if isinstance(name, str) and name else None


def _refuse(rows: Bools, what: str) -> None:
    if rows.any():
        raise InputError(
            f"y contains {what} in {int(rows.sum()):,} of its rows, the first at position "
            f"{int(rows.argmax())}. Leave those rows out."
        )
