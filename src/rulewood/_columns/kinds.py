"""A column as numbers or as categories.

Integers, floats and decimals are numbers. Text, booleans, dates, times and dictionary-encoded columns
(pandas' and Polars' categoricals, whatever they hold) are categories. Null and NaN are missing.
"""

import datetime
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import widen_half_floats
from rulewood._runtime.arrays import Array, contiguous
from rulewood._runtime.errors import InputError

Column: TypeAlias = pa.Array | pa.ChunkedArray


class Categories(NamedTuple):
    """`codes[row]` is a position in `values`, or -1 where missing. `values` are those that occur, sorted."""

    codes: Array
    values: list[Any]

    @property
    def labels(self) -> list[str]:
        """The values as conditions print them."""
        return [value_label(value) for value in self.values]


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def numbers(column: Column) -> Array:
    """A numeric column as float32 if it is that, else as float64, with NaN where missing."""
    if pa.types.is_decimal(column.type):
        # Arrow's direct cast can miss the nearest float, and 0.3 must be the 0.3 that a condition prints.
        column = column.cast(pa.string())
    if column.type != pa.float32():
        column = column.cast(pa.float64(), safe=False)
    return contiguous(column).to_numpy(zero_copy_only=False)


def categories(column: Column, name: str, *, narrow: bool = False, as_listed: bool = False) -> Categories:
    """Any column as categories. Codes are int32 or, if `narrow`, of the least signed type that fits.

    If `as_listed`, a dictionary's values stay in its order.
    """
    indices, dictionary = _encoded(column, name)
    if pa.types.is_dictionary(column.type):
        used = np.sort(pc.unique(indices).drop_null().to_numpy())
        ranks, distinct = _ranks(dictionary.take(used), as_listed)
    else:
        used = np.arange(len(dictionary))
        ranks, distinct = _ranks(dictionary)
    code_type = np.min_scalar_type(-len(distinct) - 1) if narrow else np.dtype(np.int32)
    if not indices.null_count and np.array_equal(ranks, used):
        return Categories(indices.to_numpy().astype(code_type, copy=False), distinct)
    lookup = np.full(len(dictionary) + 1, -1, code_type)
    lookup[used] = ranks
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(dictionary))
    return Categories(lookup.take(indices.to_numpy()), distinct)


def _encoded(column: Column, name: str) -> tuple[pa.Array, pa.Array]:
    """Positions in a dictionary, and that dictionary, which may repeat values or hold unused ones."""
    try:
        if not pa.types.is_dictionary(column.type):
            column = _plain(column).dictionary_encode()
        elif isinstance(column, pa.ChunkedArray) and column.num_chunks > 1:
            chunks = [
                pa.DictionaryArray.from_arrays(chunk.indices.cast(pa.int32()), _plain(chunk.dictionary))
                for chunk in column.chunks
            ]
            column = pa.chunked_array(chunks)
        encoded = contiguous(column)
    except pa.ArrowNotImplementedError:
        raise InputError(
            f"column {name!r} holds {column.type}, which is neither numbers nor categories. "
            "Leave it out, or turn it into text."
        ) from None
    return encoded.indices, _plain(encoded.dictionary)


def _plain(column: Column) -> Column:
    """The column in a type that Arrow can hash and sort."""
    if pa.types.is_string_view(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.large_string())
    if column.type == pa.month_day_nano_interval():
        # DuckDB's INTERVAL, in which a month is 30 days.
        spans = (
            each and timedelta(30 * each.months + each.days, microseconds=each.nanoseconds // 1000)
            for each in column.to_pylist()
        )
        return pa.array(spans, pa.duration("us"))
    if pa.types.is_binary_view(column.type):
        return column.cast(pa.large_binary())
    return pa.array(numbers(column)) if pa.types.is_decimal(column.type) else widen_half_floats(column)


def _ranks(values: pa.Array, as_listed: bool = False) -> tuple[Array, list[Any]]:
    """Each value's position among the distinct ones (-1 if missing), and those in order."""
    if pa.types.is_floating(values.type):
        # Through its shortest text, float32's 0.1 is the category that float64's is. Adding 0 turns -0 to 0.
        values = pa.array(numbers(values.cast(pa.string())) + 0.0, from_pandas=True)
    distinct = pc.unique(values).drop_null()
    if not as_listed:
        distinct = distinct.sort()
    ranks = pc.index_in(values, value_set=distinct)
    return (ranks.fill_null(-1) if ranks.null_count else ranks).to_numpy(), distinct.to_pylist()


def number_text(number: float) -> str:
    """The shortest text that reads back as `number`: 75, 2.45, 1e-07."""
    return repr(float(number) + 0.0).removesuffix(".0")


def value_label(value: object) -> str:
    """A category as text. A whole float reads as the integer does, and midnight as its date."""
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def equals(column: str, label: str) -> str:
    return f"{column}={label}"


def one_of(column: str, labels: Sequence[str]) -> str:
    """`colour in (red, blue)`, or `colour=red` for one label."""
    if len(labels) == 1:
        return equals(column, labels[0])
    return f"{column} in ({', '.join(map(_quoted, labels))})"


def interval(
    column: str, above: float | None, up_to: float | None, text: Callable[[float], str] = number_text
) -> str:
    """`x<=2.45`, `2.45<x<=4.75` or `x>4.75`. None is an open end."""
    if up_to is None:
        return f"{column} is known" if above is None else f"{column}>{text(above)}"
    start = "" if above is None else f"{text(above)}<"
    return f"{start}{column}<={text(up_to)}"


def _quoted(label: str) -> str:
    if label and label == label.strip() and not any(mark in label for mark in ',()"'):
        return label
    return '"' + label.replace('"', '""') + '"'
