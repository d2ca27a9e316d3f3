"""Transactions from a table or a matrix with a column for each item."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._io import Cells, ReadOptions, is_frame
from rulewood._io.core.cells import Place
from rulewood._io.core.names import stand_in_name
from rulewood._io.core.numbering import recoded
from rulewood._io.core.options import Request
from rulewood._io.reading import aligned, stream_request
from rulewood._io.sources.columns import column_to_arrow, library_of
from rulewood._io.sources.frames import column_name, frame_columns, frame_height, frame_places
from rulewood._loaders.onehot_cells import held_cells, held_values
from rulewood._loaders.onehot_ids import holds_ids
from rulewood._loaders.unwanted_items import checked_drop_items, warn_of_placeholders, without_items
from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Item, Vocabulary, encode_items, item_array

_CELLS_AT_ONCE = 1 << 22
_SPARSE_NO = ("False", "0", "0.0", "nan", "<NA>")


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
        The name of a workbook's sheet, or its position from 0.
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
        A column seems to hold ids; it is left out.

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
            entries = _of_frame(source, wanted)
        elif _is_matrix(source):
            entries = _of_matrix(source, wanted)
        else:
            names = None if wanted is None else list(map(str, wanted))
            batches = stream_request(source, Request(options, names, hints=names or ()), job)
            entries = _of_batches(aligned(batches), wanted, header)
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


def _of_frame(frame: Any, items: list[Item] | None) -> _Entries:
    """A column at a time, so that a sparse frame is never held dense."""
    columns = [(_as_item(label), cells) for label, cells in frame_columns(frame)]
    n = frame_height(frame, columns)
    if items is not None:
        request = Request(ReadOptions(), list(map(str, items)))
        picked = request.pick([str(label) for label, _ in columns], "the frame")
        columns = [(item, columns[position][1]) for item, (_, position) in zip(items, picked, strict=True)]
    else:
        columns = [column for at, column in enumerate(columns) if not holds_ids(*column, at, "the frame")]
    entries = _Entries([label for label, _ in columns], n)
    for position, (label, values) in enumerate(columns):
        entries.add(_rows_that_hold(str(label), values), position)
    return entries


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


def _of_batches(batches: Iterator[Cells], items: list[Item] | None, header: bool | None) -> _Entries:
    first = next(batches)
    used = [
        at for at in range(first.table.num_columns) if items is not None or _is_item_column(first, at, header)
    ]
    entries = _Entries(items or [first.table.field(at).name for at in used])
    for batch in chain([first], batches):
        top, entries.n = entries.n, entries.n + len(batch.table)
        # Columns of one type are judged all at once, since a file may have thousands.
        alike = len({*batch.table.schema.types}) == 1 or batch.untyped
        step = max(len(used), 1) if alike else 1
        for left in range(0, len(used) if len(batch.table) else 0, step):
            columns, rows = _held_in(batch.table.select(used[left : left + step]), batch.place)
            entries.add(top + rows, left + columns)
    return entries


def _held_in(table: pa.Table, place: Place) -> tuple[Array, Array]:
    n = len(table)
    cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
    return np.divmod(
        held_cells(cells, lambda at: f"{place(at % n)}, column {table.field(at // n).name!r}"), n
    )


def _is_item_column(batch: Cells, position: int, header: bool | None) -> bool:
    name, cells = batch.table.field(position).name, batch.table.column(position)
    if batch.untyped and header is not False and name == stand_in_name(position):  # row names, or nothing
        return position > 0 and cells.null_count < len(cells)
    return not len(cells) or not holds_ids(name, cells, position, batch.place(0))
