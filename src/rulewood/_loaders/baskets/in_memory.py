"""Baskets in memory: Python collections, arrays, and columns of lists."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._kernels.text.flatten import number_baskets
from rulewood._runtime.arrays import Array, Codes
from rulewood._runtime.errors import InputError
from rulewood._tables import find_column, is_frame
from rulewood._tables.core.numbering import Numbering
from rulewood._tables.sources.frames import column_to_arrow, frame_columns, library_of

_MISSING_TYPES = ("NoneType", "NAType", "NaTType")


class Baskets(NamedTuple):
    """Basket after basket, `codes` are positions among the raw `labels`, or -1."""

    labels: pa.Array
    sizes: Array
    codes: Codes


def baskets_in_memory(source: Any, column: str | None, sep: str | None) -> Baskets:
    if is_frame(source):
        source = _basket_column(source, column, sep)
    elif column is not None:
        raise InputError(f"column={column!r} needs a frame or a Parquet file, not {type(source).__name__}.")
    libraries = library_of(source)
    if "scipy" in libraries or (isinstance(source, np.ndarray) and _is_onehot(source)):
        raise InputError("this is a matrix with a column for each item. Read it with from_onehot.")
    if libraries & {"pyarrow", "polars"}:
        lists = column_to_arrow(source, "baskets")
        if _holds_lists(lists):
            return _of_lists(lists)
        source = lists.to_pylist()
    if isinstance(source, bytes) or not isinstance(source, Iterable) or getattr(source, "ndim", 1) == 0:
        raise InputError(
            f"baskets are a path, a list of lists or a column of lists, not {type(source).__name__}."
        )
    labels, sizes, codes = number_baskets(source, partial(_as_items, sep), _as_label)
    return Baskets(_label_array(labels), sizes, codes)


def _is_onehot(array: Array) -> bool:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        return False
    # A basket of three or more cells that are all 0 or 1 repeats an item.
    return array.dtype == bool or (
        array.shape[1] > 2 and array.size > 0 and bool(np.isin(array, (0, 1)).all())
    )


def _basket_column(frame: Any, column: str | None, sep: str | None) -> Any:
    columns = {str(label): values for label, values in frame_columns(frame)}
    if column is not None:
        return columns[find_column(list(columns), column)]
    names = [name for name, values in columns.items() if _holds_lists(values)]
    if len(names) == 1 or len(columns) == 1:
        return columns[(names or list(columns))[0]]
    if names or sep is not None:
        raise InputError(f"say which column holds the baskets, with column=: {', '.join(names or columns)}.")
    raise InputError(
        "this table has no column of lists. Read a row per transaction and item with from_log "
        "(--transaction and --item), and a column per item with from_onehot (--onehot). If each row is a "
        "basket, pass the rows: frame.values, or a dict's values()."
    )


def _holds_lists(values: Any) -> bool:
    if "polars" in library_of(values):
        values = values.head(0).to_arrow()
    if isinstance(values, pa.Array | pa.ChunkedArray):
        kind = values.type
        return hasattr(kind, "value_field") and not pa.types.is_map(kind)
    if not isinstance(values, Iterable):
        return False
    first = next((value for value in values if not _is_missing(value)), None)
    return isinstance(first, list | tuple | set | frozenset | np.ndarray)


def _of_lists(lists: pa.ChunkedArray) -> Baskets:
    numbering = Numbering("baskets")
    codes = numbering.add(column_to_arrow(pc.list_flatten(lists), "baskets"))
    return Baskets(numbering.values(), pc.list_value_length(lists).fill_null(0).to_numpy(), codes)


def _is_missing(value: object) -> bool:
    return type(value).__name__ in _MISSING_TYPES or (isinstance(value, Real | Decimal) and value != value)


def _as_items(sep: str | None, basket: Any, position: int) -> Iterable[Any]:
    if isinstance(basket, str):
        if sep is None:
            raise InputError(
                f"the basket at position {position} is the string {basket!r:.60}, which would be read "
                "letter by letter. Say what separates its items, as in sep=',',  or give it as a list."
            )
        return basket.split(None if sep == " " else sep)
    if isinstance(basket, np.ndarray) and basket.ndim:
        return list(basket.tolist())
    if isinstance(basket, Mapping):  # items with their quantities
        return [item for item, quantity in basket.items() if not _is_missing(quantity) and quantity]
    if _is_missing(basket):
        return ()
    if isinstance(basket, bytes) or not isinstance(basket, Iterable) or getattr(basket, "ndim", 1) == 0:
        raise InputError(
            f"the basket at position {position} is {basket!r:.60}; give each basket as a list of items."
        )
    return basket


def _as_label(item: Any, position: int) -> str | int | None:
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, Integral) and not isinstance(item, bool):
        return int(item)
    if _is_missing(item):
        return None
    # pandas stores integers as floats once one is missing.
    if isinstance(item, float | np.floating) and float(item).is_integer():
        return int(item)
    hint = (
        "For rows of yes and no, use from_onehot"
        if isinstance(item, bool | np.bool_)
        else "Convert it to text"
    )
    raise InputError(
        f"the basket at position {position} holds {item!r:.60}, but items are text or integers. {hint}."
    )


def _label_array(labels: list[str | int]) -> pa.Array:
    if labels and all(isinstance(label, int) and abs(label) < 2**63 for label in labels):
        return pa.array(labels, pa.int64())
    try:
        return pa.array(list(map(str, labels)), pa.string())
    except UnicodeError as error:
        raise InputError(f"an item is not valid Unicode text ({error}).") from None
