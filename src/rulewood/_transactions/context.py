"""Cells as hashes: of ids, to regroup a log by them, and of its context, to tell who shares a value.

A hash is that of the cell's text, so a number in Parquet and its digits in a CSV file agree. Indexes store
the context's hashes, and docs/index-format.md defines them.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rulewood._io.numbering import clean_text, distinct, widen_half_floats
from rulewood._kernels.log import rows as kernel
from rulewood._runtime.arrays import (
    Array,
    Codes,
    contiguous,
    decoded_type,
    numpy_codes,
    raw_values,
    text_buffers,
)

_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def key_hashes(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Array:
    """64 bits for each row of columns that hold no null."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for cells in map(contiguous, columns):
        if pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
        _fold(cells, hashes, loosely=False)
    return hashes


def value_hashes(cells: pa.Array) -> Codes:
    """31 bits for each cell, whose text must be clean; -1 for null. 2.50 is 2.5, and a time is its day."""
    if pa.types.is_dictionary(cells.type):
        return np.append(value_hashes(cells.dictionary), np.int32(-1)).take(numpy_codes(cells.indices))
    if is_time(cells.type):
        days, codes = distinct(days_of(cells))
        return np.append(value_hashes(days.cast(pa.string())), np.int32(-1)).take(codes)
    hashes = np.zeros(len(cells), np.uint64)
    _fold(cells, hashes, loosely=True)
    short = (hashes >> np.uint64(33)).astype(np.int32)
    if cells.null_count or pa.types.is_floating(cells.type):
        short[np.asarray(widen_half_floats(cells).is_null(nan_is_null=True))] = -1
    return short


def _fold(cells: pa.Array, hashes: Array, *, loosely: bool) -> None:
    cells = cells.storage if isinstance(cells, pa.ExtensionArray) else widen_half_floats(cells)
    kind = cells.type
    is_count = pa.types.is_integer(kind) or pa.types.is_temporal(kind)
    if is_count and kind.bit_width <= 64 and kind != pa.uint64():
        dtype = f"{'u' if pa.types.is_unsigned_integer(kind) else 'i'}{kind.byte_width}"
        kernel.fold_integers(raw_values(cells, dtype).astype(np.int64, copy=False), hashes)
    elif "binary" in str(kind):
        kernel.fold_texts(*text_buffers(cells.cast(pa.binary())), hashes, False)
    elif pa.types.is_floating(kind):
        # Arrow writes a large whole number with an exponent, and pandas stores integers with gaps as floats.
        values = np.asarray(cells.cast(pa.float64()).fill_null(0.5))
        whole = (np.abs(values) < 2**63) & (values == np.rint(values))
        integers, others = hashes[whole], hashes[~whole]
        kernel.fold_integers(values[whole].astype(np.int64), integers)
        kernel.fold_texts(*text_buffers(cells.filter(~whole).cast(pa.string())), others, loosely)
        hashes[whole], hashes[~whole] = integers, others
    else:
        kernel.fold_texts(*text_buffers(cells.cast(pa.string())), hashes, loosely)


def is_time(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def days_of(times: pa.Array) -> pa.Array:
    """The day of each date or timestamp, in the column's own zone."""
    if pa.types.is_date(times.type):
        return times.cast(pa.date32(), safe=False)
    days = (raw_values(wall_clock(times), np.int64) // _PER_DAY[times.type.unit]).astype(np.int32)
    return pa.array(days, pa.date32(), mask=np.asarray(times.is_null()) if times.null_count else None)


def wall_clock(times: pa.Array) -> pa.Array:
    """Timestamps as a clock in their zone shows them. On Windows only Python may know the zones."""
    unit, zone = times.type.unit, times.type.tz
    if zone in (None, "UTC"):
        return times.cast(pa.timestamp(unit))
    # Every zone in use changes its offset at a full quarter of an hour.
    ticks, quarter = raw_values(times, np.int64), _PER_DAY[unit] // 96
    quarters, codes = distinct(pa.array(ticks // quarter, mask=np.asarray(times.is_null())))
    # Python's dates end with the years 1 and 9999.
    seconds = np.clip(np.asarray(quarters) * 900, -62_135_400_000, 253_402_100_000)
    moments = pa.array(seconds, pa.timestamp("s", zone)).to_pylist()
    offsets = np.array([*(moment.utcoffset().total_seconds() for moment in moments), 0], np.int64)
    return pa.array(ticks + offsets[codes] * (quarter // 900), pa.timestamp(unit), mask=codes < 0)


def as_hash_column(hashes: Codes) -> pa.Array:
    validity = pa.py_buffer(np.packbits(hashes >= 0, bitorder="little")) if (hashes < 0).any() else None
    return pa.Array.from_buffers(pa.uint32(), len(hashes), [validity, pa.py_buffer(hashes)])


def as_context(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A kept column in the form of the context: days or hashes."""
    kind = decoded_type(column.type)
    chunks = column.cast(kind).chunks
    if is_time(kind):
        return pa.chunked_array(map(days_of, chunks), pa.date32())
    if kind == pa.string():
        chunks = list(map(clean_text, chunks))
    return pa.chunked_array((as_hash_column(value_hashes(each)) for each in chunks), pa.uint32())
