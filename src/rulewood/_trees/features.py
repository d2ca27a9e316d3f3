"""What a model knows of each column, and a column as the arrays that the kernels read."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from numbers import Integral

import numpy as np
import pyarrow as pa

from rulewood._columns import kinds
from rulewood._columns.conditions import number_text
from rulewood._io import as_arrow
from rulewood._io.frames import Column, is_sequence
from rulewood._runtime.arrays import Array, Bools, Floats
from rulewood._runtime.errors import InputError, option, warn
from rulewood._trees.inputs import Inputs

# Dates that are cut in their order, as seconds since 1970.
DATED_KINDS = ("day", "timestamp", "timestamp_utc")
# Numbers and those dates are cut. The other kinds are categories: text, booleans, numeric codes or dates.
KINDS = ("number", *DATED_KINDS, "text", "boolean", "code", "date")
# How files and databases write true and false, in any case.
TRUTHS = {"1": ("true", "t", "yes", "y", "1"), "0": ("false", "f", "no", "n", "0")}
_BLANKS = ("", "?", "NA")
# A time of day or a duration, as Python, pandas and databases write it.
_CLOCK = re.compile(r"(?:(-?\d{1,8}) days?,? ?)?(?:([-+]?)(\d{1,9}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?")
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
        known = self.codes_by_meaning if retyped or self.holds_truths or self.holds_clocks else {}
        return known.get(meaning(label) if known else label, self.missing_key + 1)

    @cached_property
    def codes_by_meaning(self) -> dict[str | timedelta, int]:
        """The same column may be text in one file ("1.0", "TRUE") and numbers or booleans in the next."""
        return {meaning(label): code for label, code in self.codes.items()}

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
    single = not (is_sequence(categorical) or isinstance(categorical, Mapping))
    wanted = [categorical] if single else list(categorical)  # type: ignore[call-overload]
    if len(wanted) == count and all(isinstance(flag, bool | np.bool_) for flag in wanted):
        return {position for position, flag in enumerate(wanted) if flag}
    return {_position(inputs, column) for column in wanted}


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
    codes = [feature.code_of(label, retyped) for label in labels]
    return np.array([*codes, -1], np.int32)[found.codes]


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


def _position(inputs: Inputs, column: object) -> int:
    if isinstance(column, str):
        return inputs.positions([column], option("categorical"))[0]
    if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(inputs.names):
        return int(column)
    raise InputError(
        f"{option('categorical')} must be 'all' or a list of column names or positions "
        f"(0 to {len(inputs.names) - 1}), but it holds {column!r}."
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


def meaning(label: str) -> str | timedelta:
    """What all the spellings of a number, a truth value or a time have in common."""
    if label and (clock := _CLOCK.fullmatch(label)):
        days, sign, *parts = clock.groups("0")
        hours, minutes, seconds = map(float, parts)
        rest = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return timedelta(days=int(days)) + (-rest if sign == "-" else rest)
    try:
        number = float(label)
    except ValueError:
        return next((truth for truth, words in TRUTHS.items() if label.lower() in words), label)
    return number_text(number) if abs(number) < 2**53 else label


# Among fewer values than this, a column says too little about what it is.
_LEAST_VALUES = 12
_LABELS_READ = 200
_NUMBER = re.compile(r"\s*[-+]?(?!0\d)(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4})([ T]\d\d?:\d\d.*)?")
# Distinct whole numbers may be a measurement, so only the name can tell that they are ids.
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|no|nr|number)|id[\W_].*|index|row|rowid|rownames|unnamed: 0)|.*[a-z](Id|ID)"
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
