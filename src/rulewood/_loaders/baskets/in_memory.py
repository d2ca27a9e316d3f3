"""Baskets in Python collections and in columns, and the options of `from_baskets`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import ReadOptions, find_column, frame_columns, is_frame
from rulewood._io.cells import Place, checked_separator, shown
from rulewood._io.frames import (
    column_name,
    column_to_arrow,
    frame_height,
    integer_text,
    is_sequence,
    labels_to_arrow,
    library_of,
)
from rulewood._io.numbering import Numbering
from rulewood._io.printed_lists import are_printed_lists, parse_list
from rulewood._kernels.text.labels import number_baskets
from rulewood._runtime.arrays import Array, Codes
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.validation import check_flag
from rulewood._transactions.vocabulary import encode_items

_MISSING_TYPES = ("NoneType", "NAType", "NaTType")
_SAMPLE_CELLS = 50
_BY_POSITION = "the basket at position {}".format


class RawBaskets(NamedTuple):
    """Basket after basket, `codes` are positions among the raw `labels`, or -1. `ids` are raw too."""

    labels: pa.Array
    sizes: Array
    codes: Codes
    ids: pa.Array | pa.ChunkedArray | None = None


@dataclass(frozen=True)
class BasketOptions:
    """The options that say where the items are, checked."""

    read: ReadOptions
    column: str | None = None
    item_sep: str | None = None
    id_columns: tuple[str, ...] = ()
    keep_blank: bool = False
    dropped: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "item_sep", checked_separator("item_sep", self.item_sep))
        if self.column is not None:
            object.__setattr__(self, "column", _checked_name("column", self.column))
        object.__setattr__(self, "id_columns", tuple(_checked_name("id_column", n) for n in self.id_columns))
        if self.column in self.id_columns:
            raise InputError(f"{option('column')} and {option('id_column')} cannot be the same column.")
        check_flag("keep_blank", self.keep_blank)

    @property
    def named_columns(self) -> list[str]:
        return [name for name in (self.column, *self.id_columns) if name is not None]

    @property
    def in_one_cell(self) -> bool:
        """Whether a file's row has its whole basket in one cell."""
        return self.column is not None or self.item_sep is not None

    def changed(self, **changes: Any) -> "BasketOptions":
        """With these keywords of `from_baskets`, but for those that are None."""
        own = {name: value for name, value in changes.items() if value is not None}
        read = replace(
            self.read, **{name: own.pop(name) for name in ("sep", "header", "skip_rows") if name in own}
        )
        ids, dropped = own.pop("id_column", self.id_columns), own.pop("drop_items", self.dropped)
        ids = tuple(ids) if isinstance(ids, list | tuple) else (ids,)
        return replace(self, read=read, id_columns=ids, dropped=tuple(dropped), **own)

    def cell_separator(self) -> str | None:
        """What splits a cell of a source that has no separator between columns."""
        if self.read.sep is not None and self.item_sep is not None:
            raise InputError(
                f"here {option('sep')} and {option('item_sep')} would both split a cell. Give only one of "
                "them."
            )
        return self.item_sep or self.read.sep


def _checked_name(of_option: str, name: object) -> str:
    """Frames may label their columns with integers."""
    if isinstance(name, bool) or not isinstance(name, str | int | np.integer):
        raise InputError(f"{option(of_option)} takes the name of one column, not {shown(name)}.")
    return column_name(name)


def baskets_in_memory(source: Any, options: BasketOptions, place: Place = _BY_POSITION) -> RawBaskets:
    sep = options.cell_separator()
    if not is_frame(source):
        if options.named_columns:
            given = option("column" if options.column is not None else "id_column", options.named_columns[0])
            raise InputError(f"{given} needs a frame or a file, not {type(source).__name__}.")
        return baskets_of_column(source, sep, place)
    columns = {column_name(label): cells for label, cells in frame_columns(source, options.named_columns)}
    id_names = [find_column(list(columns), name) for name in options.id_columns]
    ids = labels_to_arrow(columns[id_names[0]], id_names[0]) if id_names else None
    chosen = _basket_columns({name: columns[name] for name in columns if name not in id_names}, options, sep)
    frame_height(source, [*chosen.items(), *((name, ids) for name in id_names[:1])])
    if len(chosen) > 1:
        return _of_rows(chosen)._replace(ids=ids)
    return baskets_of_column(next(iter(chosen.values())), sep, place)._replace(ids=ids)


def baskets_of_column(source: Any, sep: str | None, place: Place) -> RawBaskets:
    """From lists, or from text that `sep` splits or that is printed lists."""
    libraries = library_of(source)
    if "scipy" in libraries or (isinstance(source, np.ndarray) and _is_onehot(source)):
        raise InputError("this is a matrix with a column for each item. Read it with from_onehot.")
    if libraries & {"pyarrow", "polars"}:
        cells = column_to_arrow(source, "baskets")
        if cells.type == pa.string() and sep and not _printed(cells[:_SAMPLE_CELLS].to_pylist(), sep):
            cells = pc.utf8_split_whitespace(cells) if sep == " " else pc.split_pattern(cells, sep)
        if _holds_lists(cells):
            return _of_lists(cells)
        source = cells.to_pylist()
    if isinstance(source, bytes) or not isinstance(source, Iterable) or getattr(source, "ndim", 1) == 0:
        raise InputError(
            f"baskets are a path, a list of lists or a column of lists, not {type(source).__name__}."
        )
    baskets = iter(source)
    first = list(_leading_texts(baskets))
    split = partial(_split, sep, sep is None or _printed(first, sep), place)
    labels, sizes, codes = number_baskets(chain(first, baskets), partial(_as_items, split), _as_label)
    return RawBaskets(_label_array(labels), sizes, codes)


def _leading_texts(baskets: Iterator[Any]) -> Iterator[Any]:
    """Stops at the first collection, which may be an iterator that the next one ends, as in `groupby`."""
    for basket in islice(baskets, _SAMPLE_CELLS):
        yield basket
        if not (isinstance(basket, str) or _is_missing(basket)):
            return


def _printed(cells: list[Any], sep: str) -> bool:
    return are_printed_lists([cell for cell in cells if isinstance(cell, str)], sep)


def _is_onehot(array: Array) -> bool:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        return False
    # A basket of three or more cells that are all 0 or 1 repeats an item.
    return array.dtype == bool or (
        array.shape[1] > 2 and array.size > 0 and bool(np.isin(array, (0, 1)).all())
    )


def _basket_columns(columns: dict[str, Any], options: BasketOptions, sep: str | None) -> dict[str, Any]:
    """The column of whole baskets or, beside a column of ids, the columns of one item each."""
    if options.column is not None:
        names = [find_column(list(columns), options.column)]
    else:
        names = [name for name, cells in columns.items() if _holds_lists(cells)]
    if len(names) == 1 or len(columns) == 1:
        return {name: columns[name] for name in names or columns}
    if names or sep is not None:
        raise InputError(
            f"say which column holds the baskets, as in {option('column', (names or list(columns))[-1])}. "
            f"The choices are {', '.join(names or columns)}."
        )
    if options.id_columns and columns:
        return columns
    raise InputError(
        f"this table has no column of lists. Read a row per transaction and item with {option('from_log')}, "
        f"a column per item with {option('from_onehot')}, and records with {option('from_table')}. If a cell "
        f"holds a whole basket, give {option('column')} and {option('item_sep')}. If each row is a basket, "
        f"give {option('id_column')} or, in Python, pass the rows: frame.values, or a dict's values()."
    )


def _of_rows(columns: dict[str, Any]) -> RawBaskets:
    numbering = Numbering("baskets")
    # Each is numbered alone, since pandas makes floats of a column of integers with gaps.
    cells = [encode_items(labels_to_arrow(cells, name)) for name, cells in columns.items()]
    codes = np.column_stack(
        [np.append(numbering.add(own.labels), np.int32(-1))[codes] for own, codes in cells]
    )
    return RawBaskets(numbering.values(), np.full(len(codes), len(columns)), codes.ravel())


def _holds_lists(values: Any) -> bool:
    if "polars" in library_of(values):
        values = values.head(0).to_arrow()
    if isinstance(values, pa.Array | pa.ChunkedArray):
        kind = values.type
        return hasattr(kind, "value_field") and not pa.types.is_map(kind)
    if not is_sequence(values):
        return False
    first = next((value for value in values if not _is_missing(value)), None)
    return isinstance(first, list | tuple | set | frozenset | np.ndarray)


def _of_lists(lists: pa.ChunkedArray) -> RawBaskets:
    numbering = Numbering("baskets")
    codes = numbering.add(column_to_arrow(pc.list_flatten(lists), "baskets"))
    return RawBaskets(numbering.values(), pc.list_value_length(lists).fill_null(0).to_numpy(), codes)


def _is_missing(value: object) -> bool:
    return type(value).__name__ in _MISSING_TYPES or (isinstance(value, Real | Decimal) and value != value)


def _split(sep: str | None, printed: bool, place: Place, text: str, position: int) -> list[str]:
    if printed and (items := parse_list(text, sep)) is not None:
        return items
    if sep is None:
        likely = max(",;|\t", key=text.count)
        raise InputError(
            f"{place(position)} is the text {text!r:.60}, which is no list and is not read letter by letter. "
            f"Say what separates its items, as in {option('item_sep', likely)}."
        )
    return text.split(None if sep == " " else sep)


def _as_items(split: Callable[[str, int], list[str]], basket: Any, position: int) -> Iterable[Any]:
    if isinstance(basket, str):
        return split(basket, position)
    if isinstance(basket, np.ndarray) and basket.ndim:
        return list(basket.tolist())
    if isinstance(basket, Mapping):  # items with their quantities
        return [item for item, quantity in basket.items() if not _is_missing(quantity) and quantity]
    if _is_missing(basket):
        return ()
    if isinstance(basket, bytes) or not isinstance(basket, Iterable) or getattr(basket, "ndim", 1) == 0:
        raise InputError(
            f"the basket at position {position} is {shown(basket)}; give each basket as a list of items."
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
        f"the basket at position {position} holds {shown(item)}, but items are text or integers. {hint}."
    )


def _label_array(labels: list[str | int]) -> pa.Array:
    if labels and all(isinstance(label, int) and abs(label) < 2**63 for label in labels):
        return pa.array(labels, pa.int64())
    try:
        return pa.array(list(map(integer_text, labels)), pa.string())
    except UnicodeError as error:
        raise InputError(f"an item is not valid Unicode text ({error}).") from None
