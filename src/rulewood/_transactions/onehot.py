"""Transactions from a table or a matrix with a column for each item."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.job import Job
from rulewood._tables import Cells, ReadOptions, is_frame
from rulewood._tables.frames import column_to_arrow, frame_columns, frame_places, library_of
from rulewood._tables.names import stand_in_name
from rulewood._tables.numbering import distinct
from rulewood._tables.options import Request
from rulewood._tables.reading import aligned, stream_request
from rulewood._transactions.basket_lines import ID_NAME
from rulewood._transactions.flags import Where, held_cells, held_numbers, is_flag
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Item, encode_items, item_array

_CELLS_AT_ONCE = 1 << 22


def from_onehot(
    source: Any,
    *,
    items: Iterable[Item] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transactions:
    """Transactions from a row per transaction and a column per item, in the source's order.

    A transaction holds an item where the cell is true, a count above 0, or a word such as yes, y, t or x.
    False, 0, no, n, f, `?` and a missing value say that it does not.

    Args:
        source: A CSV (or other delimited, also gzipped), Parquet or xlsx file; a list or a folder of them;
            "-" for standard input; a pandas, Polars, Arrow or DuckDB frame, or a dict of columns; or a NumPy
            array or SciPy sparse matrix.
        items: For a file or a frame, the columns to use; by default all. For a matrix, the item of each
            column; by default its position.
        sep: The separator of a text file. By default it is found from the file.
        encoding: The encoding of a text file.
        sheet: The name of a workbook's sheet, or its position from 0.
        n_jobs: The number of threads; by default, one for each core.
        progress: Whether to show a bar; by default, on a terminal or in a notebook.

    Raises:
        InputError: A cell is no yes, no or count. The message names its row and column.

    Warns:
        RulewoodWarning: A column seems to hold ids; it is left out.
    """
    options = ReadOptions(sep, encoding, sheet)
    wanted = None if items is None else item_array(items).to_pylist()
    with Job("reading", n_jobs, progress) as job:
        if is_frame(source):
            entries = _of_frame(source, wanted)
        elif _is_matrix(source):
            entries = _of_matrix(source, wanted)
        else:
            names = None if wanted is None else list(map(str, wanted))
            entries = _of_batches(
                aligned(stream_request(source, Request(options, names, names or ()), job)), wanted
            )
        return entries.indexed(job)


@dataclass
class _Entries:
    """Row `rows[i][j]` holds the item `labels[columns[i][j]]`."""

    labels: Sequence[Item]
    n: int = 0
    rows: list[Array] = field(default_factory=list)
    columns: list[Array] = field(default_factory=list)

    def add(self, rows: Array, columns: Array | int) -> None:
        self.rows.append(rows.astype(np.int32 if self.n < 2**30 else np.int64))
        self.columns.append(np.broadcast_to(columns, rows.shape).astype(np.int32))

    def indexed(self, job: Job) -> Transactions:
        vocabulary, new = encode_items(item_array(self.labels))
        rows, columns = (
            np.concatenate([np.empty(0, np.int32), *parts]) for parts in (self.rows, self.columns)
        )
        index = BlockIndex.from_entries(rows, new.take(columns), self.n, len(vocabulary), job)
        return Transactions._of(vocabulary, index)


def _is_matrix(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], list | tuple | np.ndarray)
    return isinstance(source, np.ndarray) or "scipy" in library_of(source)


def _of_matrix(source: Any, items: list[Item] | None) -> _Entries:
    sparse = "scipy" in library_of(source)
    try:
        matrix = source if sparse else np.asarray(source.filled(0) if np.ma.isMaskedArray(source) else source)
    except ValueError:
        raise InputError(
            "the rows of a one-hot matrix are equally long. For lists of items, use from_baskets."
        ) from None
    if matrix.ndim != 2:
        raise InputError(f"a one-hot matrix has rows and columns, but this one has the shape {matrix.shape}.")
    n, width = matrix.shape
    if items is not None and len(items) != width:
        raise InputError(f"items names {len(items):,} items, but the matrix has {width:,} columns.")
    entries = _Entries(range(width) if items is None else items, n)

    def where(row: int, column: int) -> str:
        return f"the matrix's row {row}, column {entries.labels[column]!r}"

    if sparse:
        cells = matrix.tocoo()
        held = held_numbers(cells.data, lambda at: where(cells.row[at], cells.col[at]))
        entries.add(cells.row[held], cells.col[held])
        return entries
    step = max(1, _CELLS_AT_ONCE // max(width, 1))
    for start in range(0, n if width else 0, step):
        held = _held(
            matrix[start : start + step].ravel(), lambda at, top=start: where(top + at // width, at % width)
        )  # type: ignore[misc]
        entries.add(start + held // width, held % width)
    return entries


def _held(values: Array, where: Where) -> Array:
    if values.dtype.kind in "biuf":
        return held_numbers(values, where)
    return held_cells(
        pa.array([None if value is None else str(value) for value in values], pa.string()), where
    )


def _of_frame(frame: Any, items: list[Item] | None) -> _Entries:
    """A column at a time, so that a sparse frame is never held dense."""
    columns = frame_columns(frame)
    if items is not None:
        names = [str(label) for label, _ in columns]
        picked = Request(ReadOptions(), list(map(str, items))).pick(names, "the frame")
        columns = [(item, columns[position][1]) for item, (_, position) in zip(items, picked, strict=True)]
    entries, lengths = _Entries([]), set()
    labels: list[Item] = []
    for label, values in columns:
        name = str(label)
        positions = None
        if hasattr(getattr(values, "array", None), "sp_index") and _fills_with_no(values.array):
            lengths.add(len(values))
            positions, values = values.array.sp_index.indices, values.array.sp_values
        cells = column_to_arrow(values, name)
        if positions is None:
            lengths.add(len(cells))
            if items is None and _holds_ids(name, cells, "the frame"):
                continue
        entries.n = max(lengths)
        held = held_cells(cells, _in_frame(name, positions))
        entries.add(held if positions is None else positions[held], len(labels))
        labels.append(int(label) if isinstance(label, Integral) and not isinstance(label, bool) else name)
    if len(lengths) > 1:
        raise InputError(
            f"columns must be equally long, but have from {min(lengths):,} to {max(lengths):,} values."
        )
    entries.labels, entries.n = (
        labels,
        max(lengths, default=len(frame) if "pandas" in library_of(frame) else 0),
    )
    return entries


def _fills_with_no(sparse: Any) -> bool:
    return str(sparse.fill_value) in ("False", "0", "0.0", "nan", "<NA>")


def _in_frame(name: str, positions: Array | None) -> Where:
    return lambda at: f"{frame_places()(at if positions is None else positions[at])}, column {name!r}"


def _of_batches(batches: Iterator[Cells], items: list[Item] | None) -> _Entries:
    entries, used = _Entries([]), None
    for batch in batches:
        if used is None:
            used = [
                at for at in range(batch.table.num_columns) if items is not None or _is_item_column(batch, at)
            ]
            entries.labels = items or [batch.table.field(at).name for at in used]
        first, entries.n = entries.n, entries.n + len(batch.table)
        for rows, columns in _held_in(batch, batch.table.select(used)):
            entries.add(first + rows, columns)
    return entries


def _held_in(batch: Cells, table: pa.Table) -> Iterator[tuple[Array, Array]]:
    """Text columns are judged all at once, since a file may have thousands."""
    n, names = len(table), table.column_names
    width = len(names) if batch.untyped else 1
    for left in range(0, len(names) if n else 0, max(width, 1)):
        columns = table.columns if batch.untyped else [table.column(left)]
        cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks]).combine_chunks()
        held = held_cells(
            cells, lambda at, left=left: f"{batch.place(at % n)}, column {names[left + at // n]!r}"
        )  # type: ignore[misc]
        yield held % n, left + held // n


def _is_item_column(batch: Cells, position: int) -> bool:
    """A column with no name holds row names, or nothing."""
    name = batch.table.field(position).name
    if batch.untyped and name == stand_in_name(position):
        return False
    return not _holds_ids(name, batch.table.column(position), batch.place(0) if len(batch.table) else "")


def _holds_ids(name: str, cells: pa.ChunkedArray, place: str) -> bool:
    """Numbered ids would pass for counts, and so for an item that every transaction holds."""
    if len(cells) < 2 or not (ID_NAME.fullmatch(name.strip()) or name == "Unnamed: 0"):
        return False
    values = distinct(cells)[0]
    if len(values) < len(cells) or all(is_flag(str(value)) for value in values[:3].to_pylist()):
        return False
    warn(
        f"{place}: column {name!r} seems to hold ids, and is left out. Name the columns to use in items= (--items)."
    )
    return True
