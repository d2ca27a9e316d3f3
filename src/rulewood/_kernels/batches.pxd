"""Scattered writes, a batch at a time.

Where a load may not pass a store of unknown address, as in many virtual machines, a plain loop takes its
places strictly one by one. Reading several places before writing to any is then up to four times as fast.
"""

from libc.stdint cimport int32_t, int64_t, uint16_t

ctypedef fused place_t:
    uint16_t
    int32_t

ctypedef fused counter_t:
    int32_t
    int64_t


cdef inline void add_ones(counter_t *counts, const place_t *places, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t batch[8]
    cdef Py_ssize_t k
    while n >= 8:
        for k in range(8):
            batch[k] = places[k]
        for k in range(8):
            counts[batch[k]] += 1
        places += 8
        n -= 8
    for k in range(n):
        counts[places[k]] += 1


cdef inline void append_to_rows(
    int32_t *cells, counter_t *cursors, const uint16_t *rows, Py_ssize_t n, int32_t value
) noexcept nogil:
    """Writes `value` at the cursor of each of these distinct rows, and advances it."""
    cdef Py_ssize_t batch[4]
    cdef counter_t places[4]
    cdef Py_ssize_t k
    while n >= 4:
        for k in range(4):
            batch[k] = rows[k]
            places[k] = cursors[batch[k]]
        for k in range(4):
            cells[places[k]] = value
            cursors[batch[k]] = places[k] + 1
        rows += 4
        n -= 4
    for k in range(n):
        cells[cursors[rows[k]]] = value
        cursors[rows[k]] += 1
