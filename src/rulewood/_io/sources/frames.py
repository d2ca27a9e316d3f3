"""Frames in memory to Arrow. No frame library is imported here: whoever has a frame has done that."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from functools import partial
from typing import Any

import pyarrow as pa

from rulewood._io.core.cells import Cells, Numbered, Task
from rulewood._io.core.names import shown
from rulewood._io.core.options import ReadOptions, Request
from rulewood._io.sources.columns import (
    column_to_arrow,
    is_sequence,
    labels_to_arrow,
    library_of,
    with_plain_text,
)
from rulewood._runtime.errors import InputError

BATCH_ROWS = 1 << 19


def is_frame(source: object) -> bool:
    """Whether `source` is a table in memory; a single column is not."""
    if isinstance(source, Mapping | pa.Table | pa.RecordBatch | pa.RecordBatchReader) or _is_lazy(source):
        return True
    return hasattr(type(source), "__arrow_c_stream__") and hasattr(type(source), "columns")


def _is_lazy(source: object) -> bool:
    return "polars" in library_of(source) and hasattr(source, "collect")


def frame_to_arrow(frame: object) -> pa.Table:
    """The frame without its index. Text has the type `string`, and column names are text."""
    return _picked(frame, Request(ReadOptions()))


def frame_tasks(frame: object, request: Request) -> Iterator[Task]:
    request.options.refuse_line_options("a frame")
    first = 0
    for table in _pieces(frame, request):
        for start in range(0, max(len(table), 1), BATCH_ROWS):
            yield partial(Cells, table.slice(start, BATCH_ROWS), frame_places(first + start))
        first += len(table)


def frame_places(first: int = 0) -> Numbered:
    return Numbered("the frame's row at position", first)


def _pieces(frame: Any, request: Request) -> Iterator[pa.Table]:
    """A query or a stream may be larger than memory, so it is taken as it comes."""
    if not (isinstance(frame, pa.RecordBatchReader) or "duckdb" in library_of(frame)):
        yield _picked(frame, request)
        return
    reader = pa.RecordBatchReader.from_stream(frame)
    yield _picked(reader.schema.empty_table(), request)
    for batch in reader:
        yield _picked(batch, request)


def _picked(frame: Any, request: Request) -> pa.Table:
    """Only the wanted columns are converted, so that the others may hold anything."""
    labelled = frame_columns(frame, request.columns or ())
    picked = request.pick([column_name(label) for label, _ in labelled], "the frame")
    columns = [_converted(labelled[position][1], name, request) for name, position in picked]
    frame_height(frame, [(name, column) for (name, _), column in zip(picked, columns, strict=True)])
    metadata = frame.schema.metadata if isinstance(frame, pa.Table) else None
    return pa.Table.from_arrays(columns, [name for name, _ in picked], metadata=metadata)


def _converted(values: Any, name: str, request: Request) -> pa.ChunkedArray:
    try:
        return (labels_to_arrow if name in request.labels else column_to_arrow)(values, name)
    except InputError:
        if not (request.is_optional(name) and is_sequence(values)):
            raise
        return pa.chunked_array([pa.nulls(len(values))])


def column_name(label: object) -> str:
    """A frame's label as text that Arrow can store."""
    try:
        return str(label).encode().decode()
    except ValueError:
        raise InputError(f"the column name {shown(label)} cannot be stored as text. Rename it.") from None


def is_stored_index(label: object) -> bool:
    """Whether this is what pandas or Dask calls an index without a name when it writes Parquet."""
    return isinstance(label, str) and (label.startswith("__index_level_") or label == "__null_dask_index__")


def frame_columns(frame: Any, named: Sequence[str] = ()) -> list[tuple[Any, Any]]:
    """Each column's label, and its values as the frame keeps them. A stored index is one only if `named`."""
    return [pair for pair in _all_columns(frame) if not is_stored_index(pair[0]) or pair[0] in named]


def _all_columns(frame: Any) -> list[tuple[Any, Any]]:
    if isinstance(frame, Mapping):
        return [
            (label, list(cells) if isinstance(cells, Iterator) else cells) for label, cells in frame.items()
        ]
    if "pandas" in library_of(frame):
        return list(frame.items())
    if "polars" in library_of(frame):
        return [(column.name, column) for column in (frame.collect() if _is_lazy(frame) else frame)]
    table = frame if isinstance(frame, pa.Table | pa.RecordBatch) else pa.table(frame)
    return list(zip(table.column_names, table.columns, strict=True))


def frame_height(frame: Any, columns: Sequence[tuple[Any, Any]]) -> int:
    """The number of rows. Only a dict can have columns that differ in it."""
    lengths = {
        len(values): label for label, values in columns if isinstance(values, Sized) and is_sequence(values)
    }
    if len(lengths) > 1:
        differing = " and ".join(f"{label!r} has {length:,}" for length, label in list(lengths.items())[:2])
        raise InputError(f"columns must be equally long, but {differing} values.")
    return next(iter(lengths), len(frame) if isinstance(frame, Sized) else 0)


def plain_table(table: pa.Table) -> pa.Table:
    """The table with its text of the type `string`."""
    columns = list(map(with_plain_text, table.columns))
    return pa.Table.from_arrays(columns, table.column_names, metadata=table.schema.metadata)
