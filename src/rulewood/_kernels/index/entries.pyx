"""Counting sorts of (row, code) entries: first by block, then by row."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint16_t

ctypedef fused row_t:
    int32_t
    int64_t


def sizes(const row_t[::1] rows not None, int block_bits, Py_ssize_t n_blocks):
    """How many of these entries fall in each block of 2 ** `block_bits` rows."""
    counts = np.zeros(n_blocks, np.int64)
    cdef int64_t[::1] out = counts
    cdef Py_ssize_t at = 0, start, block
    with nogil:
        while at < rows.shape[0]:
            start, block = at, rows[at] >> block_bits
            while at < rows.shape[0] and rows[at] >> block_bits == block:
                at += 1
            if block >= n_blocks:
                raise IndexError("a row is past the last block")
            if block >= 0:
                out[block] += at - start
    return counts


def scatter(
    const row_t[::1] rows not None,
    const int32_t[::1] codes not None,
    int block_bits,
    int64_t[::1] cursors not None,
    uint16_t[::1] block_rows not None,
    int32_t[::1] block_codes not None,
    const double[::1] values,
    double[::1] block_values,
):
    """Moves each entry to its block's cursor. Both arrays of values may be None."""
    cdef Py_ssize_t at = 0, block, cursor
    cdef bint has_values = values is not None
    with nogil:
        while at < rows.shape[0]:
            block = rows[at] >> block_bits
            if block < 0:
                at += 1
                continue
            cursor = cursors[block]
            while at < rows.shape[0] and rows[at] >> block_bits == block:
                block_rows[cursor] = <uint16_t>(rows[at] - (block << block_bits))
                block_codes[cursor] = codes[at]
                if has_values:
                    block_values[cursor] = values[at]
                cursor += 1
                at += 1
            cursors[block] = cursor


def group_by_row(
    const uint16_t[::1] rows not None, const int32_t[::1] codes not None, const double[::1] values, Py_ssize_t size
):
    """The offsets, codes and values (or None) of one block's entries. Those of a row keep their order."""
    offsets = np.zeros(65536 + 2, np.int64)
    cdef int64_t[::1] cursors = offsets
    cdef Py_ssize_t at
    cdef bint shuffled = False
    with nogil:
        for at in range(rows.shape[0]):
            cursors[rows[at] + 2] += 1
            shuffled |= at > 0 and rows[at] < rows[at - 1]
        for at in range(size):
            cursors[at + 2] += cursors[at + 1]
    if cursors[size + 1] != rows.shape[0]:
        raise IndexError("a row is outside the block")
    cdef bint has_values = values is not None
    if not shuffled:
        return offsets[1:size + 2], np.asarray(codes), np.asarray(values) if has_values else None
    grouped = np.empty(codes.shape[0], np.int32)
    grouped_values = np.empty(codes.shape[0]) if has_values else None
    cdef int32_t[::1] out = grouped
    cdef double[::1] out_values = grouped_values
    with nogil:
        for at in range(rows.shape[0]):
            out[cursors[rows[at] + 1]] = codes[at]
            if has_values:
                out_values[cursors[rows[at] + 1]] = values[at]
            cursors[rows[at] + 1] += 1
    return offsets[:size + 1], grouped, grouped_values
