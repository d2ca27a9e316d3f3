"""Frames in memory to Arrow. No frame library is imported here: whoever has a frame has done that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._runtime.errors import InputError
from rulewood._tables.core.cells import Cells, Numbered, Task
from rulewood._tables.core.options import ReadOptions, Request

BATCH_ROWS = 1 << 19
_MAX_TEXT_BYTES = 2**31 - 1


def library_of(value: object) -> set[str]:
    """The packages that define the value's class and its bases."""
    return {kind.__module__.partition(".")[0].lstrip("_") for kind in type(value).__mro__}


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
    labelled = frame_columns(frame)
    picked = request.pick([str(label) for label, _ in labelled], "the frame")
    columns = [
        (_labels_to_arrow if name in request.labels else column_to_arrow)(labelled[position][1], name)
        for name, position in picked
    ]
    frame_height(frame, [(name, column) for (name, _), column in zip(picked, columns, strict=True)])
    metadata = frame.schema.metadata if isinstance(frame, pa.Table) else None
    return pa.Table.from_arrays(columns, [name for name, _ in picked], metadata=metadata)


def frame_columns(frame: Any) -> list[tuple[Any, Any]]:
    """Each column's label, and its values in the form the frame keeps them."""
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
    lengths = {len(values): label for label, values in columns if isinstance(values, Sized)}
    if len(lengths) > 1:
        shown = " and ".join(f"{label!r} has {length:,}" for length, label in list(lengths.items())[:2])
        raise InputError(f"columns must be equally long, but {shown} values.")
    return next(iter(lengths), len(frame) if isinstance(frame, Sized) else 0)


def column_to_arrow(values: Any, name: str) -> pa.ChunkedArray:
    """A pandas, Polars, NumPy, Arrow or Python column."""
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise InputError(f"column {name!r} must be a sequence of values, not {type(values).__name__}.")
    if "pandas" in library_of(values) and hasattr(values.dtype, "fill_value"):
        values = np.asarray(values)
    try:
        if "polars" in library_of(values):
            values = values.to_arrow()
        elif not isinstance(values, pa.Array | pa.ChunkedArray):
            values = _from_python(values)
    except (
        pa.ArrowInvalid,
        pa.ArrowTypeError,
        pa.ArrowNotImplementedError,
        OverflowError,
        UnicodeError,
    ) as error:
        raise _unconvertible(values, name, error) from None
    return _plain(values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values]))


def _labels_to_arrow(values: Any, name: str) -> pa.ChunkedArray:
    """pandas reads a sheet's codes 85123 and "85123A" into one column, as an integer and as text."""
    try:
        return column_to_arrow(values, name)
    except InputError:
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise
        return column_to_arrow(
            [str(cell) if type(cell) in (int, np.int64) else cell for cell in values], name
        )


def _from_python(values: Any) -> pa.Array | pa.ChunkedArray:
    # Among objects, NaN is how pandas spells a missing value.
    return pa.array(values, from_pandas=not isinstance(values, np.ndarray) or values.dtype == object)


def _unconvertible(values: Any, name: str, error: Exception) -> InputError:
    examples: dict[str, str] = {}
    for position, value in enumerate(values):
        if value is not None and str(value) not in ("nan", "<NA>", "NaT"):
            examples.setdefault(type(value).__name__, f"{value!r:.40} at position {position}")
        if len(examples) > 1:
            shown = " and ".join(f"{kind} ({example})" for kind, example in examples.items())
            return InputError(
                f"column {name!r} mixes {shown}. Give it one type, for instance with astype(str)."
            )
    return InputError(f"column {name!r} cannot be read as numbers, text or dates ({error}).")


def plain_table(table: pa.Table) -> pa.Table:
    return pa.Table.from_arrays(
        [_plain(column) for column in table.columns], table.column_names, metadata=table.schema.metadata
    )


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow has three layouts of text, and not all of its functions take all of them."""
    kind = column.type
    if kind in (pa.large_string(), pa.string_view()):
        pieces = [piece for chunk in column.chunks for piece in _within_offsets(chunk)]
        return pa.chunked_array([piece.cast(pa.string()) for piece in pieces], pa.string())
    if pa.types.is_dictionary(kind) and kind.value_type in (pa.large_string(), pa.string_view()):
        return column.cast(pa.dictionary(pa.int32(), pa.string(), kind.ordered))
    return column


def _within_offsets(text: pa.Array) -> list[pa.Array]:
    if text.get_total_buffer_size() <= _MAX_TEXT_BYTES:
        return [text]
    step = BATCH_ROWS // 8
    return [pa.concat_arrays([text.slice(start, step)]) for start in range(0, len(text), step)]
