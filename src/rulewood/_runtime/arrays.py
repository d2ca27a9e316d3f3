"""Array types, and the crossing between NumPy and Arrow."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulewood._runtime.errors import InputError

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Codes = NDArray[np.int32]
Counts = NDArray[np.int64]
Floats = NDArray[np.float64]


def frozen(array: Array) -> Array:
    """A view that cannot be written through, to hand out from an immutable object."""
    view = array.view()
    view.flags.writeable = False
    return view


def gather_runs(starts: Array, sizes: Array) -> tuple[Array, Array]:
    """The offsets of these runs of an array once they are laid end to end, and their positions in it."""
    offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    return offsets, np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)


def places_in(ascending: Array, sought: Array) -> Counts:
    """The place of each sought value, or -1."""
    if not len(ascending):
        return np.full(sought.shape, -1)
    places = np.minimum(np.searchsorted(ascending, sought), len(ascending) - 1)
    return np.where(ascending[places] == sought, places, -1)


def chunks(n_rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column as one array; a single chunk is not copied."""
    if isinstance(column, pa.ChunkedArray):
        if not column.num_chunks:
            return pa.nulls(0, column.type)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def columns_by_name(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def decoded_type(kind: pa.DataType) -> pa.DataType:
    """The type of a column's values, whether or not it is stored as categories."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def row_mask(mask: Any, n_rows: int) -> Bools:
    """A caller's boolean per row, from NumPy, Arrow, pandas, Polars or a list; null is false."""
    flags = mask
    if not (isinstance(mask, np.ndarray) and mask.dtype == bool):
        try:
            column = (
                mask if isinstance(mask, pa.Array | pa.ChunkedArray) else pa.array(mask, from_pandas=True)
            )
        except (pa.ArrowException, TypeError):
            raise InputError(f"a mask is an array of true and false, not {type(mask).__name__}.") from None
        if not (pa.types.is_boolean(column.type) or pa.types.is_null(column.type)):
            raise InputError(f"a mask is an array of true and false, but this one holds {column.type}.")
        flags = contiguous(column).cast(pa.bool_()).fill_null(False).to_numpy(zero_copy_only=False)
    if flags.shape != (n_rows,):
        raise InputError(
            f"the mask must have {n_rows:,} values, one per row, but its shape is {flags.shape}."
        )
    return np.asarray(flags)


# pyarrow's own conversions import pandas where it is installed, which takes longer than many whole jobs.
def arrow_integers(values: Array) -> pa.Array:
    values = np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def arrow_texts(words: list[str]) -> pa.Array:
    encoded = [word.encode() for word in words]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(words), pa.py_buffer(ends), pa.py_buffer(b"".join(encoded)))


def arrow_flags(flags: Bools) -> pa.Array:
    bits = pa.py_buffer(np.packbits(flags, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, bits])


def numpy_flags(flags: pa.Array) -> Bools:
    """Null is false."""
    bits: Array = np.ones(len(flags), np.uint8)
    for buffer in filter(None, flags.buffers()):
        unpacked = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
        bits &= unpacked[flags.offset : flags.offset + len(flags)]
    return bits.view(bool)


def raw_values(column: pa.Array, dtype: np.typing.DTypeLike) -> Array:
    """The bits of a fixed-width column, uncopied. Those of a null mean nothing."""
    start = np.dtype(dtype).itemsize * column.offset
    return np.frombuffer(column.buffers()[1] or b"", dtype, len(column), start)


def text_buffers(texts: pa.Array) -> tuple[Array, Array]:
    """The bytes of a column of text, and where each cell starts and the last ends; int64 for large text."""
    _, offsets, data = texts.buffers()
    kind = np.dtype(np.int64 if texts.type in (pa.large_string(), pa.large_binary()) else np.int32)
    if not len(texts):
        return np.empty(0, np.uint8), np.zeros(1, kind)
    return np.frombuffer(data or b"", np.uint8), np.frombuffer(
        offsets, kind, len(texts) + 1, kind.itemsize * texts.offset
    )


def numpy_codes(indices: pa.Array) -> Codes:
    """Null is -1."""
    filled = indices.cast(pa.int32()).fill_null(arrow_integers(np.array([-1], np.int32))[0])
    return raw_values(filled, np.int32)
