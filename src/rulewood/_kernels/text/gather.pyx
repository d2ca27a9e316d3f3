"""Chosen cells of each record, column after column."""

import numpy as np

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy

cdef enum:
    # A short cell is copied as this many bytes, which takes one instruction and no branch on its length.
    STRIDE = 16


def columns(
    const uint8_t[::1] text not None,
    const int32_t[::1] cell_offsets not None,
    const int32_t[::1] record_offsets not None,
    const int32_t[::1] positions not None,
):
    """The validity, offsets and text of one Arrow array. A cell that is empty, or past its record, is null."""
    cdef Py_ssize_t n_records = record_offsets.shape[0] - 1, column, record, at = 0
    cdef Py_ssize_t cell, start, length, used = 0, readable = text.shape[0]
    cdef int64_t most = np.bincount(positions).max(initial=0) * <int64_t>cell_offsets[record_offsets[n_records]]
    if most > INT32_MAX:
        raise OverflowError("the columns hold too much text")
    offsets, gathered = np.empty(n_records * positions.shape[0] + 1, np.int32), np.empty(most + STRIDE, np.uint8)
    cdef int32_t[::1] ends = offsets
    cdef uint8_t[::1] out = gathered
    cdef const uint8_t *source = &text[0]
    cdef uint8_t *target = &out[0]
    cdef int32_t position
    cdef bint has_nulls = False
    ends[0] = 0
    with nogil:
        for column in range(positions.shape[0]):
            position = positions[column]
            for record in range(n_records):
                cell, length = record_offsets[record] + position, 0
                if cell < record_offsets[record + 1]:
                    start = cell_offsets[cell]
                    length = cell_offsets[cell + 1] - start
                    if length <= STRIDE and start + STRIDE <= readable:
                        memcpy(target + used, source + start, STRIDE)
                    else:
                        memcpy(target + used, source + start, length)
                has_nulls |= length == 0
                used += length
                at += 1
                ends[at] = <int32_t>used
    validity = np.packbits(offsets[1:] > offsets[:at], bitorder="little") if has_nulls else None
    # A column that is kept should not hold on to the room of those that were not wanted.
    return validity, offsets, gathered[:used] if 2 * used > most else gathered[:used].copy()
