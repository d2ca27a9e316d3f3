"""What a model knows of each column, and a column as the arrays that the kernels read."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._columns import kinds
from rulewood._columns.kinds import number_text
from rulewood._io import Cells, ReadOptions, as_arrow, type_columns
from rulewood._io.frames import Column
from rulewood._runtime.arrays import Array, Bools, arrow_texts, decoded_type
from rulewood._runtime.errors import InputError, silenced, warn

# Dates that are cut in their order, as seconds since 1970.
DATED_KINDS = ("day", "timestamp", "timestamp_utc")
# Numbers and those dates are cut. The other kinds are categories: text, booleans, numeric codes or dates.
KINDS = ("number", *DATED_KINDS, "text", "boolean", "code", "date")
# How files and databases write true and false, in any case.
TRUTHS = {"1": ("true", "t", "yes", "y", "1"), "0": ("false", "f", "no", "n", "0")}
_BLANKS = ("", "?", "NA")
# A time of day or a duration, as Python, pandas and databases write it.
_CLOCK = re.compile(r"(?:(-?\d{1,8}) days?,? ?)?(?:([-+]?)(\d{1,9}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{6})?[-+]\d\d:\d\d")
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str
    labels: tuple[str, ...] = ()
    ordered: bool = False  # whether the labels are in an order that splits keep to

    @property
    def numeric(self) -> bool:
        return self.kind == "number" or self.dated

    @property
    def dated(self) -> bool:
        return self.kind in DATED_KINDS

    def cut_text(self, threshold: float) -> str:
        """A threshold as it is printed: a number, `2024-03-01` or `2024-03-01 12:30:00`."""
        if not (self.dated and abs(threshold) < 9e12):
            return number_text(threshold)
        text = str(np.datetime64(round(threshold * 1e6), "us")).replace("T", " ")
        return text.rstrip("0").removesuffix(".").removesuffix(" 00:00:00")

    @cached_property
    def trims(self) -> bool:
        """Whether spaces around a value mean nothing: a database pads text, and reading a file trims it."""
        return len({label.strip(" ") for label in self.labels}) == len(self.labels)

    @cached_property
    def codes(self) -> dict[str, int]:
        """By label, trimmed if the feature `trims`."""
        return {label.strip(" ") if self.trims else label: code for code, label in enumerate(self.labels)}

    @property
    def blanks(self) -> list[str]:
        """The texts that are missing values, as they are in a file."""
        return [blank for blank in _BLANKS if blank not in self.codes]

    @cached_property
    def holds_truths(self) -> bool:
        return self._all_mean(TRUTHS.__contains__) and self.kind in ("text", "boolean")

    @cached_property
    def holds_clocks(self) -> bool:
        return self._all_mean(lambda each: isinstance(each, timedelta))

    def _all_mean(self, test: Callable[[object], bool]) -> bool:
        return all(test(meaning(label)) for label in self.codes) and len(self.codes_by_meaning) == len(
            self.codes
        )

    def code_of(self, label: str, retyped: bool) -> int:
        """-1 for a missing value. A new one gets a code that no route has."""
        label = label.strip(" ") if self.trims else label
        if label in self.codes:
            return self.codes[label]
        if label in _BLANKS:
            return -1
        by_meaning = retyped or self.kind == "date" or self.holds_truths or self.holds_clocks
        known = self.codes_by_meaning if by_meaning else {}
        return known.get(meaning(label) if known else label, self.missing_key + 1)

    @cached_property
    def codes_by_meaning(self) -> dict[str | timedelta, int]:
        """The same column may be text in one file ("1.0", "TRUE") and numbers or booleans in the next."""
        return {meaning(label): code for label, code in self.codes.items()}

    @property
    def missing_key(self) -> int:
        """The key of a missing value's route. Lower keys are codes or, for a cut, at most and above."""
        return 2 if self.numeric else len(self.labels)


def learn_feature(
    name: str, column: Column, categorical: bool, keeps_order: bool = False
) -> tuple[Feature, Array]:
    """The feature, and the column as numbers (NaN where missing) or as codes (-1 where missing).

    If `keeps_order`, dates become numbers, and an ordered category's labels stay in its order.
    """
    if not categorical and (isinstance(column, np.ndarray) or kinds.is_numeric(column.type)):
        return Feature(name, "number"), _numbers(column)
    column = as_arrow(column)
    keeps_order = keeps_order and not categorical
    if keeps_order and pa.types.is_date(column.type):
        return Feature(name, "day"), _seconds(column)
    if keeps_order and pa.types.is_timestamp(column.type):
        return Feature(name, "timestamp_utc" if column.type.tz else "timestamp"), _seconds(column)
    ordered = keeps_order and pa.types.is_dictionary(column.type) and column.type.ordered
    found = kinds.categories(column, name, narrow=True, as_listed=ordered)
    return Feature(name, _category_kind(column.type), tuple(found.labels), ordered), found.codes


def encode(feature: Feature, column: Column) -> Array:
    """A column as `learn_feature` gave it in training."""
    if feature.dated:
        return _seconds(_as_dates(feature, as_arrow(column)))
    if feature.numeric:
        return _numbers(column if isinstance(column, np.ndarray) else _as_numeric(feature, column))
    column = as_arrow(column)
    found = kinds.categories(column, feature.name, narrow=True)
    labels = found.labels
    if tuple(labels) == feature.labels:
        return found.codes
    retyped = _category_kind(column.type) != feature.kind
    known = _typed(feature) if retyped and feature.kind == "text" else feature
    codes = [known.code_of(label, retyped) for label in labels]
    if retyped and feature.labels and min(codes, default=0) > feature.missing_key:
        warn(
            f"column {feature.name!r} held values such as {feature.labels[0]!r} in training, but here it "
            f"holds {column.type}, such as {labels[0]}, and the model knows none. Convert it, or fit again."
        )
    return np.array([*codes, -1], np.int32)[found.codes]


def _typed(feature: Feature) -> Feature:
    """With its labels as `read_table` reads them: $3.20 is text in a frame, but a number in a file."""
    cells = Cells(pa.table({"": arrow_texts(list(feature.labels))}), str, untyped=True)
    with silenced():
        pairs = zip(feature.labels, type_columns(cells, ReadOptions())[0].to_pylist(), strict=True)
    labels = [own if typed is None else kinds.value_label(typed) for own, typed in pairs]
    return replace(feature, labels=tuple(labels)) if len(set(labels)) == len(labels) else feature


def _seconds(column: pa.Array | pa.ChunkedArray) -> Array:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"), safe=False)
    ticks, per_second = column.cast(pa.int64()), _PER_SECOND[column.type.unit]
    # Whole seconds first: a float64 does not hold a count of nanoseconds, and units must agree.
    whole, rest = np.divmod(np.asarray(ticks.fill_null(0)), int(per_second))
    return np.where(np.asarray(ticks.is_null()), np.nan, whole + rest / per_second)


def _as_dates(feature: Feature, column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    zone = "UTC" if feature.kind == "timestamp_utc" else None
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if np.asarray(column.is_null(nan_is_null=True)).all():
        return pa.nulls(len(column), pa.timestamp("s"))
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        if bool(getattr(column.type, "tz", None)) == bool(zone):
            return column
    elif not kinds.is_numeric(column.type):
        with suppress(pa.ArrowException):
            return column.cast(pa.timestamp("us", zone))
    raise InputError(
        f"column {feature.name!r} held dates {'with' if zone else 'without'} a time zone in training, "
        f"but here it holds {column.type}. Convert it to such dates."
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
    values = decoded_type(kind)
    if pa.types.is_date(values) or pa.types.is_timestamp(values):
        return "date"
    return "code" if kinds.is_numeric(values) else "boolean" if pa.types.is_boolean(values) else "text"


def meaning(label: str) -> str | timedelta:
    """What all the spellings of a number, a truth value or a time have in common."""
    if label and (clock := _CLOCK.fullmatch(label)):
        days, sign, *parts = clock.groups("0")
        hours, minutes, seconds = map(float, parts)
        rest = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return timedelta(days=int(days)) + (-rest if sign == "-" else rest)
    if _INSTANT.fullmatch(label):
        with suppress(ValueError, OverflowError):
            return str(datetime.fromisoformat(label).astimezone(UTC))
    try:
        number = float(label)
    except ValueError:
        return next((truth for truth, words in TRUTHS.items() if label.lower() in words), label)
    return number_text(number) if abs(number) < 2**53 else label


@dataclass(frozen=True)
class Condition:
    """The operators and their values are `<=` and `>` a threshold, `between` (above, up_to), `in` a tuple of
    codes, `missing` and `known`. A missing value meets only `missing`, and a condition with `or_missing`.
    """

    column: int
    feature: Feature = field(compare=False)
    operator: str
    value: Any = None
    or_missing: bool = False

    @classmethod
    def interval(
        cls, column: int, feature: Feature, above: float | None, up_to: float | None, or_missing: bool = False
    ) -> "Condition":
        """None is an open end."""
        if above is None:
            if up_to is None:
                return cls(column, feature, "known", None, or_missing)
            return cls(column, feature, "<=", up_to, or_missing)
        if up_to is None:
            return cls(column, feature, ">", above, or_missing)
        return cls(column, feature, "between", (above, up_to), or_missing)

    @property
    def missing(self) -> bool:
        return self.operator == "missing"

    @property
    def above(self) -> float | None:
        return self.value[0] if self.operator == "between" else self.value if self.operator == ">" else None

    @property
    def up_to(self) -> float | None:
        return self.value[1] if self.operator == "between" else self.value if self.operator == "<=" else None

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.feature.labels[code] for code in self.value) if self.operator == "in" else ()

    @cached_property
    def text(self) -> str:
        name = self.feature.name
        if self.missing:
            return f"{name} is missing"
        if self.operator == "in":
            text = kinds.one_of(name, self.labels)
        else:
            text = kinds.interval(name, self.above, self.up_to, self.feature.cut_text)
        return f"{text} or missing" if self.or_missing else text

    def __and__(self, other: "Condition") -> "Condition":
        """Both conditions on one column as one. Some value must meet both."""
        or_missing = self.or_missing and other.or_missing
        nothing_known = Condition(self.column, self.feature, "missing")
        if self.missing or other.missing:
            return nothing_known
        if self.feature.numeric:
            above = max((side.above for side in (self, other) if side.above is not None), default=None)
            up_to = min((side.up_to for side in (self, other) if side.up_to is not None), default=None)
            return Condition.interval(self.column, self.feature, above, up_to, or_missing)
        codes = tuple(sorted(set(self.value) & set(other.value)))
        return Condition(self.column, self.feature, "in", codes, or_missing) if codes else nothing_known

    def holds(self, array: Array) -> Bools:
        """Which of a column's numbers or codes, as `encode` gives them, meet the condition."""
        if not self.feature.numeric:
            # After the labels come the missing key, a new value's code and, as -1, a missing value.
            allowed = np.full(len(self.feature.labels) + 3, self.operator == "known")
            allowed[list(self.value or ())] = True
            allowed[-1] = self.missing or self.or_missing
            return allowed.take(array)
        if self.missing:
            return np.asarray(array != array)
        # NumPy's own float64 keeps a float32 column from rounding the threshold.
        meets = array <= np.float64(math.inf if self.up_to is None else self.up_to)
        if self.above is not None:
            meets &= array > np.float64(self.above)
        return np.asarray(meets | (array != array) if self.or_missing else meets)
