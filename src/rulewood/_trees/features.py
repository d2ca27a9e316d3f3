"""What a model knows of each column, and a column as the arrays that the kernels read."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pyarrow as pa

from rulewood._columns import kinds
from rulewood._columns.conditions import number_text
from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError
from rulewood._tables import find_column
from rulewood._trees.validate_x import Column, Inputs, as_arrow

# A column of numbers is cut. The other kinds are categories, whose values are text, truths, numbers or dates.
KINDS = ("number", "text", "boolean", "code", "date")


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str
    labels: tuple[str, ...] = ()

    @property
    def numeric(self) -> bool:
        return self.kind == "number"

    @property
    def missing_key(self) -> int:
        """The key of a missing value's route. Lower keys are codes or, for a cut, at most and above."""
        return 2 if self.numeric else len(self.labels)


def chosen_categorical(inputs: Inputs, categorical: object) -> set[int]:
    """The positions of the columns that the `categorical` parameter names."""
    count = len(inputs.columns)
    if categorical is None:
        return set()
    if isinstance(categorical, str) and categorical == "all":
        return set(range(count))
    single = isinstance(categorical, str) or not isinstance(categorical, Iterable)
    wanted = [categorical] if single else list(categorical)  # type: ignore[call-overload]
    if len(wanted) == count and all(isinstance(flag, bool | np.bool_) for flag in wanted):
        return {position for position, flag in enumerate(wanted) if flag}
    return {_position(inputs, column) for column in wanted}


def learn_feature(name: str, column: Column, categorical: bool) -> tuple[Feature, Array]:
    """The feature, and the column as numbers (NaN where missing) or as codes (-1 where missing)."""
    if not categorical and (isinstance(column, np.ndarray) or kinds.is_numeric(column.type)):
        return Feature(name, "number"), _numbers(column)
    column = as_arrow(column)
    found = kinds.categories(column, name, narrow=True)
    return Feature(name, _category_kind(column.type), tuple(found.labels)), found.codes


def encode(feature: Feature, column: Column) -> Array:
    """A column as `learn_feature` gave it in training. A new category gets a code that no route has."""
    if feature.numeric:
        return _numbers(column if isinstance(column, np.ndarray) else _as_numeric(feature, column))
    column = as_arrow(column)
    found = kinds.categories(column, feature.name, narrow=True)
    labels = found.labels
    if tuple(labels) == feature.labels:
        return found.codes
    codes = {label: code for code, label in enumerate(feature.labels)}
    if _category_kind(column.type) != feature.kind:
        # The same column may be text in one file ("1.0", "TRUE") and numbers or booleans in the next.
        by_meaning = {_meaning(label): code for label, code in codes.items()}
        codes = {
            label: by_meaning[_meaning(label)] for label in labels if _meaning(label) in by_meaning
        } | codes
    unseen = feature.missing_key + 1
    return np.array([*(codes.get(label, unseen) for label in labels), -1], np.int32)[found.codes]


def _position(inputs: Inputs, column: object) -> int:
    if isinstance(column, str):
        return inputs.names.index(find_column(inputs.names, column, place="categorical"))
    if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(inputs.names):
        return int(column)
    raise InputError(
        f"categorical must be 'all' or a list of column names or positions (0 to {len(inputs.names) - 1}), "
        f"but it holds {column!r}."
    )


def _numbers(column: Column) -> Array:
    if isinstance(column, np.ndarray):
        return column
    if pa.types.is_integer(column.type) and not column.null_count:
        return np.asarray(column)
    return kinds.numbers(column)


def _as_numeric(feature: Feature, column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if kinds.is_numeric(column.type):
        return column
    try:
        return column.cast(pa.float64())
    except pa.ArrowException as error:
        raise InputError(
            f"column {feature.name!r} held numbers in training, but here it holds {column.type} ({error})."
        ) from None


def _category_kind(kind: pa.DataType) -> str:
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_date(values) or pa.types.is_timestamp(values):
        return "date"
    return "code" if kinds.is_numeric(values) else "boolean" if pa.types.is_boolean(values) else "text"


def _meaning(label: str) -> str:
    try:
        number = float(label)
    except ValueError:
        return {"true": "1", "false": "0"}.get(label.casefold(), label)
    return number_text(number) if abs(number) < 2**53 else label
