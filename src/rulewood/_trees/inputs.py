"""The X, y and weights that the user gives, checked. Numbers stay in NumPy views; the rest goes to Arrow."""

import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._columns import kinds
from rulewood._columns.features import Feature, encode
from rulewood._columns.kinds import value_label
from rulewood._io import as_column, find_column, frame_columns, frame_to_arrow, is_frame
from rulewood._io.frames import Column, frame_height, is_sequence
from rulewood._runtime.arrays import Array, Bools, Floats
from rulewood._runtime.errors import InputError, option, unknown_name, warn
from rulewood._runtime.validation import check_number
from rulewood._trees.models import Rows, Schema

_MOST_WEIGHT, _MOST_FACTOR = 1e50, 1e25

# Among fewer values than this, a column says too little about what it is.
_LEAST_VALUES = 12
_LABELS_READ = 200
_NUMBER = re.compile(r"\s*[-+]?(?!0\d)(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4})([ T]\d\d?:\d\d.*)?")
# Distinct whole numbers may be a measurement, so only the name can tell that they are ids.
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|no|nr|number)|id[\W_].*|index|row|rowid|rownames|unnamed: 0)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class Inputs:
    """`named` is whether the names are the user's own text, and so worth matching columns by."""

    columns: list[Column]
    names: list[str]
    named: bool
    n_rows: int

    def positions(self, names: list[str], place: str) -> list[int]:
        """Of the columns of these names, each found as `find_column` does and none taken twice."""
        times, positions = Counter(self.names), {name: at for at, name in enumerate(self.names)}
        found = [
            positions[name if times[name] == 1 else find_column(self.names, name, place=place)]
            for name in names
        ]
        if len(set(found)) < len(found):
            absent = next(name for name in names if name not in self.names)
            raise InputError(f"{place}: there is no column {absent!r}.")
        return found

    def filtered(self, keep: Bools) -> "Inputs":
        columns = [filtered(column, keep) for column in self.columns]
        return Inputs(columns, self.names, self.named, int(keep.sum()))


def filtered(column: Column, keep: Bools) -> Column:
    return column[keep] if isinstance(column, np.ndarray) else column.filter(keep)


def read_inputs(X: Any) -> Inputs:
    if isinstance(X, Inputs):
        return X
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(X):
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


def matched_rows(model: Schema, X: Any, estimator: str) -> Rows:
    """A column of `X` for each feature: by name where both sides have names, else by position."""
    inputs = read_inputs(X)
    names, columns = [feature.name for feature in model.features], inputs.columns
    # Names that are not text, such as pandas' 0, 1, 2, count only if they are the same ones.
    if inputs.named if model.named else not inputs.named and set(inputs.names) == set(names):
        places = inputs.positions(names, "the model needs every column that it was fitted on")
        columns = [columns[at] for at in places]
    elif len(columns) != len(names):
        raise InputError(
            f"X has {len(columns)} features, but {estimator} is expecting {len(names)} features as input."
        )
    elif model.named != inputs.named:
        # In scikit-learn's words, which users' warning filters know.
        has, fitted = ("does not have valid", "with") if model.named else ("has", "without")
        warn(
            f"X {has} feature names, but {estimator} was fitted {fitted} feature names, so its columns "
            "are taken in their order."
        )
    return Rows(cache(lambda at: encode(model.features[at], columns[at])), inputs.n_rows)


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


def read_target(y: Any, n_rows: int) -> tuple[str | None, Column]:
    """The target's name, if it has one, and its values, of which none is missing."""
    if y is None:
        raise InputError("this estimator requires y to be passed, but the target y is None.")
    name, column = named_column(y)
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
        classes = np.array(found.values, kind if isinstance(last, int | float) else object)
        labels = found.codes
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
            f"Use {option('ModelTreeRegressor')}, or turn them into text."
        )
    return classes, labels


def encode_numbers(column: Column) -> Floats:
    if not isinstance(column, np.ndarray):
        try:
            column = kinds.numbers(column if kinds.is_numeric(column.type) else column.cast(pa.float64()))
        except pa.ArrowException as error:
            raise InputError(
                f"a regression tree needs numbers in y ({error}). "
                f"For classes, use {option('TreeClassifier')}."
            ) from None
        _refuse(~np.isfinite(column), "NaN or infinity")
    return column.astype(np.float64, copy=False)


def read_weights(given: Any, n_rows: int, name: str = "sample_weight") -> Floats | None:
    """A number for each row, from 0 up, or None if none is given."""
    if given is None:
        return None
    try:
        weights = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{option(name)} must hold numbers.") from None
    if weights.shape not in ((), (n_rows,)):
        raise InputError(
            f"X has {n_rows:,} rows but {option(name)} has shape {weights.shape}. Give one a row."
        )
    weights = np.ascontiguousarray(np.broadcast_to(weights, n_rows))
    if (bad := np.flatnonzero(~((weights >= 0) & (weights <= _MOST_WEIGHT)))).size:
        raise InputError(
            f"{option(name)} must be from 0 to {_MOST_WEIGHT:g}, but at position {bad[0]} "
            f"it is {weights[bad[0]]}."
        )
    if not weights.any():
        raise InputError(f"{option(name)} is zero on every row, which leaves nothing to learn from.")
    return weights


def named_column(y: Any) -> tuple[str | None, Column]:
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
        from sklearn.exceptions import DataConversionWarning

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


def class_factors(class_weight: object, classes: Array, labels: Array, weights: Floats | None) -> Floats:
    """The factor on each class's weight."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels.astype(np.intp), weights)
        return np.asarray(totals.sum() / (len(classes) * totals))
    if not isinstance(class_weight, Mapping):
        raise InputError(
            f"{option('class_weight')} must be 'balanced' or map classes to weights, not {class_weight!r}."
        )
    factors, position = np.full(len(classes), np.nan), _position_finder(classes)
    for name, factor in class_weight.items():
        if (at := position(name)) is not None:
            factors[at] = check_number("class_weight", factor, most=_MOST_FACTOR)
    # As in scikit-learn, a fold may lack a class as long as each class that it has is named.
    for name in class_weight if np.isnan(factors).any() else ():
        if position(name) is None:
            raise unknown_name("class", name, classes.tolist(), place=option("class_weight"))
    if not factors.any():
        raise InputError(f"{option('class_weight')} is zero for every class, which leaves nothing to learn.")
    return np.nan_to_num(factors, nan=1)


def cost_matrix(costs: object, classes: Array) -> Floats:
    """Costs by true class, then predicted class."""
    if not isinstance(costs, Mapping) or not all(isinstance(key, tuple) and len(key) == 2 for key in costs):
        raise InputError(
            f"{option('costs')} must map pairs of a true and a predicted class to costs, not {costs!r}."
        )
    matrix, position = 1 - np.eye(len(classes)), _position_finder(classes)
    for pair, cost in costs.items():
        true, predicted = map(position, pair)
        if true is None or predicted is None:
            raise unknown_name("class", pair[true is not None], classes.tolist(), place=option("costs"))
        matrix[true, predicted] = check_number("costs", cost, most=_MOST_FACTOR)
    return matrix


def class_position(name: object, classes: Array, place: str) -> int:
    if (at := _position_finder(classes)(name)) is None:
        raise unknown_name("class", name, classes.tolist(), place=option(place))
    return at


def _position_finder(classes: Array) -> Callable[[object], int | None]:
    """A class is known by its value or, as on the command line, by its text."""
    by_value = {value: at for at, value in enumerate(classes.tolist())}
    by_text = {value_label(value): at for value, at in by_value.items()}
    if classes.dtype == bool:
        return lambda name: by_value.get(name, by_text.get(value_label(name).title()))
    return lambda name: by_value.get(name, by_text.get(value_label(name)))


def chosen_categorical(inputs: Inputs, categorical: object) -> set[int]:
    """The positions of the columns that the `categorical` parameter names."""
    count = len(inputs.columns)
    if categorical is None:
        return set()
    if isinstance(categorical, str) and categorical == "all":
        return set(range(count))
    single = not (is_sequence(categorical) or isinstance(categorical, Mapping))
    wanted = [categorical] if single else list(categorical)  # type: ignore[call-overload]
    if len(wanted) == count and all(isinstance(flag, bool | np.bool_) for flag in wanted):
        return {position for position, flag in enumerate(wanted) if flag}
    return {_position(inputs, column) for column in wanted}


def _position(inputs: Inputs, column: object) -> int:
    if isinstance(column, str):
        return inputs.positions([column], option("categorical"))[0]
    if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(inputs.names):
        return int(column)
    raise InputError(
        f"{option('categorical')} must be 'all' or a list of column names or positions "
        f"(0 to {len(inputs.names) - 1}), but it holds {column!r}."
    )


def screen_columns(
    features: Sequence[Feature],
    arrays: Sequence[Array],
    chosen: set[int],
    passes_over_ids: bool,
    counts: Floats | None = None,
) -> Bools:
    """Which columns a tree may split on. Those `chosen` as categorical are taken as meant, unless ids."""
    usable = np.ones(len(features), bool)
    found: dict[str, list[str]] = {}
    for at, (feature, array) in enumerate(zip(features, arrays, strict=True)):
        is_id = _is_id(feature, array, counts)
        usable[at] = not (is_id and passes_over_ids)
        if problem := _problem(feature, is_id, at in chosen, passes_over_ids):
            found.setdefault(problem, []).append(repr(feature.name))
    for problem, names in found.items():
        more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
        warn(f"column{'s' * (len(names) > 1)} {', '.join(names[:10])}{more}: {problem}")
    return usable


def _problem(feature: Feature, is_id: bool, chosen: bool, passes_over_ids: bool) -> str | None:
    fate = "passed over" if is_id and passes_over_ids else "taken as categories"
    if feature.kind == "date" and len(feature.labels) > 2 and not (chosen or passes_over_ids):
        better = f"{option('TreeClassifier')} or {option('ModelTreeRegressor')}"
        return f"dates, which this tree splits by value. To cut them in order, use {better}."
    if feature.kind == "text" and not (chosen or feature.ordered):
        if _mostly(_NUMBER, feature.labels):
            return f"numbers held as text, which are {fate}. Unless they are codes, convert them."
        if _mostly(_DATE, feature.labels):
            return f"dates held as text, which are {fate}. Convert them to dates."
    if not is_id:
        return None
    if not passes_over_ids:
        return "a value for nearly every row, like an id. Splits on ids fail on new rows, so leave ids out."
    return (
        "a value for nearly every row, like an id, so it is passed over. Leave ids out. "
        "If a column of numbers is a measurement, give it a name that does not read as an id's."
    )


def _mostly(pattern: re.Pattern[str], labels: Sequence[str]) -> bool:
    read = labels[:: len(labels) // _LABELS_READ + 1]
    return len(labels) >= _LEAST_VALUES and sum(map(bool, map(pattern.fullmatch, read))) >= 0.9 * len(read)


def _is_id(feature: Feature, array: Array, counts: Floats | None) -> bool:
    if feature.ordered or feature.dated:
        return False
    if not feature.numeric:
        n_values = len(feature.labels)
        n_known = np.count_nonzero(array >= 0) if counts is None else counts[array >= 0].sum()
        return bool(n_values >= max(_LEAST_VALUES, 0.9 * n_known))
    if counts is not None or len(array) < _LEAST_VALUES or not _ID_NAME.fullmatch(feature.name):
        return False
    first = array[:100_000]
    return bool((first == np.floor(first)).all()) and len(np.unique(first)) == len(first)
