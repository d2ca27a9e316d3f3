"""Transactions from a table or a matrix with a column for each item."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._io import Cells, ReadOptions, is_frame
from rulewood._io.cells import Numbered, Place, Request, stand_in_name
from rulewood._io.frames import (
    column_name,
    column_to_arrow,
    frame_columns,
    frame_height,
    frame_places,
    integer_text,
    is_sequence,
    library_of,
)
from rulewood._io.numbering import distinct, recoded, widen_half_floats
from rulewood._io.reading import read_batches
from rulewood._io.sniff import TOTAL
from rulewood._loaders.column_names import ID_NAME
from rulewood._loaders.items import checked_drop_items, warn_of_placeholders, without_items
from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Item, Vocabulary, encode_items, item_array

_CELLS_AT_ONCE = 1 << 22
_JUDGED_ROWS, _JUDGED_COLUMNS = 100, 20
_SPARSE_NO = ("False", "0", "0.0", "nan", "<NA>")
# Excel writes TRUE and FALSE in its user's language.
_TRUE = ("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_FALSE = ("false", "falsch", "faux", "falso", "onwaar")
_YES = {"1", *_TRUE, "t", "yes", "y", "x", "✓", "✔"}
_NO = {"0", *_FALSE, "f", "no", "n", "", "?", "-", "na", "n/a", "nan", "<na>", "null", "none", "\\n"}
_NUMBER = re.compile(r"\+?[0-9]+(?:[.,][0-9]*)?(?:e[-+]?[0-9]+)?")


def from_onehot(
    source: Any,
    *,
    items: Iterable[Item] | None = None,
    drop_items: Item | Iterable[Item] = (),
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transactions:
    """Read transactions from a row per transaction and a column per item, in the source's order.

    A transaction holds an item where the cell is true, a count above 0, or a word such as yes, y, t or x.
    False, 0, no, n, f, ``?`` and a missing value say that it does not.

    Parameters
    ----------
    source : path, list of paths, frame or matrix
        A delimited, ARFF, JSON Lines, Parquet or xlsx file; a list or a folder of them; "-" for standard
        input; a pandas, Polars, Arrow or DuckDB frame, or a dict of columns; or a NumPy array or SciPy sparse
        matrix.
    items : list of str or int, optional
        For a file or a frame, the columns to use; by default all. For a matrix, the item of each column; by
        default its position.
    drop_items : list of str or int, optional
        Items to leave out. Their transactions remain.
    sep : str, optional
        The separator of a text file. By default it is found from the file.
    encoding : str, default "utf-8"
        The encoding of a text file.
    sheet : int or str, default 0
        The name of a workbook's sheet, or its position from 0 among the visible ones.
    header : bool, optional
        True if the first row names the columns. False if none does: they are then ``column_1``,
        ``column_2`` and so on. By default the header is found, below any titles.
    skip_rows : int, default 0
        The lines to pass over at the top of each file.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Transactions
        One for each row.

    Raises
    ------
    InputError
        A cell is no yes, no or count. The message names its row and column.

    Warns
    -----
    RulewoodWarning
        A column seems to hold ids or measurements. If it never says no, it is left out.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_onehot({"tea": [True, True], "jam": [2, 0]})
    >>> rw.tidset(db, ["tea", "jam"]).tolist()
    [0]
    """
    options = ReadOptions(sep, encoding, sheet, header=header, skip_rows=skip_rows)
    dropped = checked_drop_items(drop_items)
    wanted = None if items is None else item_array(items).to_pylist()
    with Job("reading", n_jobs, progress) as job:
        if is_frame(source) or _is_matrix(source):
            options.refuse_line_options("a table in memory")
        if is_frame(source):
            entries = _of_frame(source, wanted, dropped)
        elif _is_matrix(source):
            entries = _of_matrix(source, wanted)
        else:
            names = None if wanted is None else list(map(str, wanted))
            request = Request(options, names, hints=names or (), folder_columns=names is not None)
            entries = _of_batches(read_batches(source, request, job), wanted, header, dropped)
        return entries.indexed(dropped, job)


@dataclass
class _Entries:
    """Of `n` rows, `rows[i][j]` holds the item `labels[columns[i][j]]`."""

    labels: Sequence[Item]
    n: int = 0
    rows: list[Array] = field(default_factory=list)
    columns: list[Array] = field(default_factory=list)

    def add(self, rows: Array, columns: Array | int) -> None:
        self.rows.append(rows.astype(np.int32 if self.n < 2**31 else np.int64))
        self.columns.append(np.broadcast_to(columns, rows.shape).astype(np.int32))

    def indexed(self, dropped: Vocabulary, job: Job) -> Transactions:
        vocabulary, new = without_items(*encode_items(item_array(self.labels)), dropped)
        rows = np.concatenate([np.empty(0, np.int32), *self.rows])
        index = BlockIndex.from_entries(rows, recoded(self.columns, new), self.n, len(vocabulary), job)
        warn_of_placeholders(vocabulary, index.item_counts, dropped)
        return Transactions._of(vocabulary, index)


def _is_matrix(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], list | tuple | np.ndarray)
    return isinstance(source, np.ndarray) or "scipy" in library_of(source)


def _of_matrix(source: Any, items: list[Item] | None) -> _Entries:
    sparse = "scipy" in library_of(source)
    matrix = source if sparse else _dense(source)
    if matrix.ndim != 2:
        raise InputError(f"a one-hot matrix has rows and columns, but this one has the shape {matrix.shape}.")
    n, width = matrix.shape
    if items is not None and len(items) != width:
        raise InputError(f"items names {len(items):,} items, but the matrix has {width:,} columns.")
    entries = _Entries(range(width) if items is None else items, n)

    def where(row: int, column: int) -> str:
        return f"the matrix's row {row}, column {entries.labels[column]!r}"

    def add_rows(top: int, cells: Array) -> None:
        held = held_values(cells.ravel(), lambda at: where(top + at // width, at % width))
        entries.add(top + held // width, held % width)

    if sparse:
        cells = matrix.tocoo()
        held = held_values(cells.data, lambda at: where(cells.row[at], cells.col[at]))
        entries.add(cells.row[held], cells.col[held])
    elif width:
        step = max(1, _CELLS_AT_ONCE // width)
        for top in range(0, n, step):
            add_rows(top, matrix[top : top + step])
    return entries


def _dense(source: Any) -> Any:
    try:
        return np.asarray(source.filled(0) if hasattr(source, "filled") else source)
    except ValueError:
        raise InputError("the rows differ in length. For lists of items, use from_baskets.") from None


def _of_frame(frame: Any, items: list[Item] | None, dropped: Vocabulary) -> _Entries:
    """A column at a time, so that a sparse frame is never held dense."""
    if "pandas" in library_of(frame) and frame.ndim == 2 and _ends_in_totals(frame):
        warn(f"the frame's last row, {frame.index[-1]!r}, is a row of totals, and is left out.")
        frame = frame.iloc[:-1]
    columns = [(_as_item(label), cells) for label, cells in frame_columns(frame)]
    n = frame_height(frame, columns)
    if items is not None:
        request = Request(ReadOptions(), list(map(str, items)))
        picked = request.pick([str(label) for label, _ in columns], "the frame")
        columns = [(item, columns[position][1]) for item, (_, position) in zip(items, picked, strict=True)]
    else:
        labels = [label for label, _ in columns]
        used = _item_positions(labels, lambda at: _first_cells(columns[at][1]), dropped, "the frame")
        columns = [columns[at] for at in used]
    entries = _Entries([label for label, _ in columns], n)
    for position, (label, values) in enumerate(columns):
        entries.add(_rows_that_hold(str(label), values), position)
    return entries


def _ends_in_totals(frame: Any) -> bool:
    if len(frame) < 3 or not TOTAL.fullmatch(str(frame.index[-1])):
        return False
    counts = frame.iloc[:, :_JUDGED_COLUMNS].select_dtypes("number").fillna(0)
    return bool((counts.iloc[-1] > 1).any() and (counts.iloc[:-1].sum() == counts.iloc[-1]).all())


def _as_item(label: object) -> Item:
    name = column_name(label)
    return int(label) if isinstance(label, Integral) and not isinstance(label, bool) else name


def _rows_that_hold(name: str, values: Any) -> Array:
    place, sparse = frame_places(), getattr(values, "array", None)
    if sparse is not None and hasattr(sparse, "sp_index") and str(sparse.fill_value) in _SPARSE_NO:
        rows = sparse.sp_index.to_int_index().indices
        return np.asarray(
            rows[held_values(sparse.sp_values, lambda at: f"{place(rows[at])}, column {name!r}")]
        )
    return held_cells(column_to_arrow(values, name), lambda at: f"{place(at)}, column {name!r}")


def _of_batches(
    batches: Iterator[Cells], items: list[Item] | None, header: bool | None, dropped: Vocabulary
) -> _Entries:
    first = next(batches)
    used = _file_positions(first, header, dropped) if items is None else list(range(len(items)))
    entries = _Entries(items or [first.table.field(at).name for at in used])
    blank_rows = 0
    for batch in chain([first], batches):
        blank_rows += _blank_rows(batch)
        top, entries.n = entries.n, entries.n + len(batch.table)
        # Columns of one type are judged all at once, since a file may have thousands.
        alike = len({*batch.table.schema.types}) == 1 or batch.untyped
        step = max(len(used), 1) if alike else 1
        for left in range(0, len(used) if len(batch.table) else 0, step):
            columns, rows = _held_in(batch.table.select(used[left : left + step]), batch.place)
            entries.add(top + rows, left + columns)
    if blank_rows:
        warn(
            f"{first.place(0)}: an empty cell says no, but rows with only empty cells are left out "
            f"({blank_rows:,} in all). If they are transactions without items, write a 0 in each."
        )
    return entries


def _blank_rows(batch: Cells) -> int:
    """Those that were passed over between the batch's rows, if it leaves cells empty to say no."""
    table, place = batch.table, batch.place
    if not (batch.untyped and len(table) and isinstance(place, Numbered) and place.steps is not None):
        return 0
    marks = 4 * sum(column.null_count for column in table.columns) > len(table) * table.num_columns
    return marks * (place.number(len(table) - 1) - place.number(0) + 1 - len(table))


def _held_in(table: pa.Table, place: Place) -> tuple[Array, Array]:
    n = len(table)
    cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
    return np.divmod(
        held_cells(cells, lambda at: f"{place(at % n)}, column {table.field(at // n).name!r}"), n
    )


def _file_positions(batch: Cells, header: bool | None, dropped: Vocabulary) -> list[int]:
    table, names = batch.table, batch.table.column_names
    unnamed = [at for at, name in enumerate(names) if name == stand_in_name(at)]
    if batch.untyped and header is not False:  # row names, or nothing
        unused = {at for at in unnamed if not at or table.column(at).null_count == len(table)}
    else:
        unused = set()

    def first_cells(at: int) -> list[str]:
        return [] if at in unused else list(map(str, table.column(at)[:_JUDGED_ROWS].to_pylist()))

    positions = _item_positions(names, first_cells, dropped, batch.place(0) if len(table) else "")
    return [at for at in positions if at not in unused]


def _item_positions(
    labels: Sequence[object], first_cells: Callable[[int], list[str]], dropped: Vocabulary, place: str
) -> list[int]:
    """Ids and measurements would pass for counts, and so for items that nearly every transaction holds.

    The columns at each end are judged by their first cells.
    """
    unwanted = set(map(str, dropped.items))
    positions = [at for at, label in enumerate(labels) if str(label).strip() not in unwanted]
    judged = {at: first_cells(at) for at in positions[:_JUDGED_COLUMNS] + positions[-_JUDGED_COLUMNS:]}
    counts = {
        at: [cell for cell in cells if not is_flag(cell.removesuffix(".0"))] for at, cells in judged.items()
    }
    ids = [at for at, cells in judged.items() if _are_ids(cells, counts[at], str(labels[at]), first=not at)]
    large = [
        at
        for at, cells in counts.items()
        if at not in ids and 2 * len(cells) > len(judged[at]) > 5 and all(map(_NUMBER.fullmatch, cells))
    ]
    # In a table of quantities, large ones are no sign.
    flags = [not counts[at] for at in judged if at not in ids and at not in large]
    large = large if 4 * sum(flags) > 3 * len(flags) else []
    never_no = [at for at in large if _NO.isdisjoint(c.removesuffix(".0").lower() for c in judged[at])]
    left_out = dict.fromkeys(ids, "ids") | dict.fromkeys(never_no, "measurements")
    others = [judged[at] for at in positions[:-1] if at in judged and at not in ids]
    if others and TOTAL.fullmatch(str(labels[last := positions[-1]])) and _are_sums(judged[last], others):
        left_out[last] = "totals"
    for at in sorted(left_out):
        warn(
            f"{place}: column {str(labels[at])!r} seems to hold {left_out[at]}, "
            f"and is left out. To choose the columns yourself, name them in {option('items')}."
        )
    if kept := [str(labels[at]) for at in large if at not in left_out]:
        warn(
            f"{place}: column {kept[0]!r} is read as an item, but seems to hold measurements. Give "
            f"{option('drop_items', [*dropped.items, *kept])}, or name the items in {option('items')}."
        )
    return [at for at in positions if at not in left_out]


def _are_sums(cells: list[str], others: list[list[str]]) -> bool:
    """The `others` may be only some of the columns, so their sum is a least value."""
    filled = zip(cells, *filter(None, others), strict=False)
    rows = [[float(cell) if cell.isdecimal() else 0 for cell in row] for row in filled]
    return any(total > 1 for total, *_ in rows) and all(total >= sum(rest) for total, *rest in rows)


def _are_ids(cells: list[str], counts: list[str], name: str, *, first: bool) -> bool:
    """`counts` are those of the `cells` that are no yes or no."""
    if not counts or len(set(cells)) < len(cells):
        return False
    if ID_NAME.fullmatch(name.strip()) or name == "Unnamed: 0":
        return len(cells) > 1
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19]
    counting = len(cells) > 5 and numbers == list(range(min(numbers, default=0), max(numbers, default=0) + 1))
    return first and (len(cells) > 20 or (counting and len(numbers) == len(cells)))


def _first_cells(values: Any) -> list[str]:
    """Nothing for a column that can only say yes or no."""
    if (
        not is_sequence(values)
        or "bool" in str(getattr(values, "dtype", getattr(values, "type", ""))).lower()
    ):
        return []
    return [integer_text(cell) for cell in islice(values, _JUDGED_ROWS)]


def is_flag(text: str) -> bool:
    word = text.strip().casefold()
    return word in _YES or word in _NO


def held_values(values: Array, where: Place) -> Array:
    """The positions of the values that are true or count above 0."""
    if values.dtype.kind not in "biuf":
        texts = [None if value is None else integer_text(value) for value in values]
        return held_cells(column_to_arrow(texts, "cells"), where)
    positions = np.flatnonzero(values)
    if values.dtype.kind in "bu":
        return positions
    found = values[positions]
    present = found == found
    wrong = present & ((found < 0) | (found != np.floor(found)) | np.isinf(found))
    if wrong.any():
        raise _no_flag(where(int(positions[wrong.argmax()])), found[wrong.argmax()].item())
    return positions[present]


def held_cells(cells: pa.Array | pa.ChunkedArray, where: Place) -> Array:
    """The positions of the cells that say yes."""
    kind = cells.type
    if kind == pa.bool_():
        return np.flatnonzero(np.asarray(cells.fill_null(False)))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return held_values(np.asarray(widen_half_floats(cells)), where)
    values, codes = distinct(cells)
    says = np.zeros(len(values) + 1, bool)  # the spare last place serves null, whose code is -1
    for code in range(len(values)):
        value = values[code].as_py()
        word = str(value).strip().casefold()
        if _NUMBER.fullmatch(word) and (count := float(word.replace(",", "."))).is_integer():
            says[code] = count > 0
        elif is_flag(word):
            says[code] = word in _YES
        else:
            raise _no_flag(where(int((codes == code).argmax())), value)
    return np.flatnonzero(says[codes])


def _no_flag(place: str, value: object) -> InputError:
    return InputError(
        f"{place}: {value!r:.60} is no yes, no or count. Correct it, or name the columns of items in "
        f"{option('items')}. For columns of categories or measurements, use "
        f"{option('from_table')}."
    )
