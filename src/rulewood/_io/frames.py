"""Frames and columns in memory to Arrow or NumPy. No frame library is imported here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, Sized
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells, Numbered, ReadOptions, Request, Task, shown
from rulewood._runtime.arrays import Array, contiguous
from rulewood._runtime.errors import InputError

Column: TypeAlias = Array | pa.Array | pa.ChunkedArray
AsText: TypeAlias = Callable[[Any], str]

_MAX_TEXT_BYTES = 2**31 - 1
_ROWS_OF_HUGE_TEXT = 1 << 16
_OTHER_TEXT_TYPES = (pa.large_string(), pa.string_view())
_CONVERSION_ERRORS = (ValueError, TypeError, OverflowError, pa.ArrowNotImplementedError)

BATCH_ROWS = 1 << 19


def library_of(value: object) -> set[str]:
    """The packages that define the value's class and its bases."""
    return {kind.__module__.partition(".")[0].lstrip("_") for kind in type(value).__mro__}


def is_sequence(values: object) -> bool:
    """Whether `values` can be a column."""
    flat = isinstance(values, Iterable) and getattr(values, "ndim", 1) == 1
    return flat and not isinstance(values, str | bytes | Mapping)


def as_column(values: Any, name: str, as_text: AsText | None = None) -> Column:
    """NumPy's numbers stay where they are, and category codes are not copied. The rest goes to Arrow.

    With `as_text`, Python objects that are not all of one plain type become text, instead of being refused.
    """
    if not is_sequence(values):
        what = f"an array of shape {values.shape}" if hasattr(values, "shape") else type(values).__name__
        raise InputError(f"column {name!r} must be a sequence of values, not {what}.")
    libraries = library_of(values)
    if "pandas" in libraries:
        return _of_pandas(values, name, as_text)
    if "polars" in libraries:
        values = values.to_arrow()
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return with_plain_text(values)
    if type(values) in (np.ndarray, np.memmap) and values.dtype.kind in "iuf":
        return values
    return _of_objects(values, name, as_text)


def as_arrow(column: Column, *, nan_is_null: bool = False) -> pa.Array | pa.ChunkedArray:
    """What `as_column` gave, as Arrow."""
    if not isinstance(column, np.ndarray):
        return column
    native = np.float64 if column.itemsize > 8 else column.dtype.newbyteorder("=")
    return pa.array(column.astype(native, copy=False), from_pandas=nan_is_null)


def column_to_arrow(values: Any, name: str) -> pa.ChunkedArray:
    """Any column as Arrow, with text of the type `string`."""
    column = as_arrow(as_column(values, name), nan_is_null=not isinstance(values, np.ndarray))
    return with_plain_text(column)


def given_column(name: str, values: Any, n_rows: int) -> pa.Array:
    """The argument of a `with_columns`."""
    if isinstance(values, Set) or not name.isprintable():
        raise InputError(f"column {name!r} needs a printable name, and its values in the order of the rows.")
    column = contiguous(column_to_arrow(values, name))
    if len(column) != n_rows:
        raise InputError(f"column {name!r} must have {n_rows:,} values, but it has {len(column):,}.")
    return column


def labels_to_arrow(values: Any, name: str) -> pa.ChunkedArray:
    """Ids or items. pandas reads a sheet's codes 85123 and "85123A" into one column, as int and str."""
    try:
        return column_to_arrow(values, name)
    except InputError:
        if not is_sequence(values):
            raise
        texts = [integer_text(cell) if type(cell) in (int, np.int64) else cell for cell in values]
        return column_to_arrow(texts, name)


def integer_text(number: Any) -> str:
    try:
        return str(number)
    except ValueError:
        raise InputError("an integer has thousands of digits. Give it as text.") from None


def _of_pandas(series: Any, name: str, as_text: AsText | None) -> Column:
    array, kind = getattr(series, "array", series), series.dtype
    if kind.name == "category":
        values = contiguous(as_arrow(_of_pandas(array.categories, name, as_text)))
        mask = array.codes < 0 if array.codes.min(initial=0) < 0 else None
        codes = pa.array(array.codes, mask=mask)
        return pa.DictionaryArray.from_arrays(codes, values, ordered=bool(array.ordered), safe=False)
    if kind.name.startswith(("interval", "period")):  # Arrow would store their ends, or their ordinals
        return _as_texts(series, name, as_text or str)
    if hasattr(kind, "fill_value") or (isinstance(kind, np.dtype) and kind.kind in "iuf"):
        return as_column(np.asarray(series), name, as_text)
    return _of_objects(series, name, as_text)


def _of_objects(values: Any, name: str, as_text: AsText | None) -> Column:
    if getattr(getattr(values, "dtype", None), "kind", "") == "c":
        raise InputError(f"Complex data not supported: column {name!r} holds complex numbers.")
    try:
        # Among objects, NaN is how pandas spells a missing value.
        column = pa.array(values, from_pandas=True)
    except _CONVERSION_ERRORS as error:
        if as_text is None:
            raise _unconvertible(values, name, error) from None
        return _as_texts(values, name, as_text)
    compound = pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType)
    return _as_texts(values, name, as_text) if as_text and compound else column


def _as_texts(values: Any, name: str, as_text: AsText) -> pa.Array:
    try:
        return pa.array([None if _is_null(value) else as_text(value) for value in values], pa.string())
    except ValueError as error:
        raise InputError(f"column {name!r} cannot be read as text ({error}).") from None


def _is_null(value: object) -> bool:
    try:
        return not pa.scalar(value, from_pandas=True).is_valid
    except _CONVERSION_ERRORS:
        return False


def _unconvertible(values: Any, name: str, error: Exception) -> InputError:
    examples: dict[str, str] = {}
    for position, value in enumerate(values):
        if type(value).__name__ not in examples and not _is_null(value):
            examples[type(value).__name__] = f"{shown(value)} at position {position}"
        if len(examples) > 1:
            mixed = " and ".join(f"{kind} ({example})" for kind, example in examples.items())
            return InputError(
                f"column {name!r} mixes {mixed}. Give it one type, for instance with astype(str)."
            )
    return InputError(f"column {name!r} cannot be read as numbers, text or dates ({error}).")


def with_plain_text(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """Text as the type `string`: Arrow has several layouts, and not all of its functions take all of them.

    For the same reason, narrow decimals are widened.
    """
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    kind = column.type
    if kind in _OTHER_TEXT_TYPES:
        pieces = [piece for chunk in column.chunks for piece in _within_offsets(chunk)]
        return pa.chunked_array([piece.cast(pa.string()) for piece in pieces], pa.string())
    if kind == pa.binary_view():
        return column.cast(pa.binary())
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_dictionary(kind) and kind.value_type in _OTHER_TEXT_TYPES:
        return column.cast(pa.dictionary(pa.int32(), pa.string(), kind.ordered))
    return column


def _within_offsets(text: pa.Array) -> list[pa.Array]:
    if text.get_total_buffer_size() <= _MAX_TEXT_BYTES:
        return [text]
    starts = range(0, len(text), _ROWS_OF_HUGE_TEXT)
    return [pa.concat_arrays([text.slice(start, _ROWS_OF_HUGE_TEXT)]) for start in starts]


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
        if not (name in request.optional and is_sequence(values)):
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
