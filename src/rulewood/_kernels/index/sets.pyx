"""Row-wise operations on sets of codes held as offsets and codes."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

from rulewood._kernels.batches cimport add_ones
from rulewood._kernels.sorting cimport sort_codes


def take(
    const int64_t[::1] offsets not None, const int32_t[::1] codes not None, const int64_t[::1] positions not None
):
    cdef Py_ssize_t n = positions.shape[0], n_sets = offsets.shape[0] - 1, row, at, start
    new_offsets = np.zeros(n + 1, np.int64)
    cdef int64_t[::1] ends = new_offsets
    with nogil:
        for row in range(n):
            if not 0 <= positions[row] < n_sets:
                raise IndexError("no set at that position")
            ends[row + 1] = ends[row] + offsets[positions[row] + 1] - offsets[positions[row]]
    new_codes = np.empty(ends[n], np.int32)
    cdef int32_t[::1] out = new_codes
    with nogil:
        for row in range(n):
            start = offsets[positions[row]] - ends[row]
            for at in range(ends[row], ends[row + 1]):
                out[at] = codes[start + at]
    return new_offsets, new_codes


def tidy(const int64_t[::1] offsets not None, const int32_t[::1] codes not None):
    cdef Py_ssize_t row, at, start, size, filled = 0
    cdef int32_t last
    new_offsets, new_codes = np.zeros(offsets.shape[0], np.int64), np.array(codes, np.int32)
    cdef int64_t[::1] ends = new_offsets
    cdef int32_t[::1] out = new_codes
    with nogil:
        for row in range(offsets.shape[0] - 1):
            start, size, last = offsets[row], offsets[row + 1] - offsets[row], -1
            sort_codes(&out[start], size)
            for at in range(start, start + size):
                if out[at] > last:
                    last = out[at]
                    out[filled] = last
                    filled += 1
            ends[row + 1] = filled
    return new_offsets, new_codes[:filled]


def unite(
    const int64_t[::1] a_offsets not None,
    const int32_t[::1] a_codes not None,
    const int64_t[::1] b_offsets not None,
    const int32_t[::1] b_codes not None,
):
    if a_offsets.shape[0] != b_offsets.shape[0]:
        raise ValueError("the sides differ in length")
    cdef Py_ssize_t row, a, b, a_end, b_end, filled = 0
    cdef int32_t from_a, from_b
    new_offsets = np.zeros(a_offsets.shape[0], np.int64)
    new_codes = np.empty(a_codes.shape[0] + b_codes.shape[0], np.int32)
    cdef int64_t[::1] ends = new_offsets
    cdef int32_t[::1] out = new_codes
    with nogil:
        for row in range(a_offsets.shape[0] - 1):
            a, a_end, b, b_end = a_offsets[row], a_offsets[row + 1], b_offsets[row], b_offsets[row + 1]
            while a < a_end or b < b_end:
                from_a = a_codes[a] if a < a_end else 0x7FFFFFFF
                from_b = b_codes[b] if b < b_end else 0x7FFFFFFF
                out[filled] = min(from_a, from_b)
                filled += 1
                a += from_a <= from_b
                b += from_b <= from_a
            ends[row + 1] = filled
    return new_offsets, new_codes[:filled]


def sort(const int64_t[::1] offsets not None, const int32_t[::1] codes not None):
    new_codes = np.array(codes, np.int32)
    cdef int32_t[::1] out = new_codes
    cdef Py_ssize_t row
    with nogil:
        for row in range(offsets.shape[0] - 1):
            sort_codes(&out[offsets[row]], offsets[row + 1] - offsets[row])
    return new_codes


def is_in(
    const int64_t[::1] a_offsets not None,
    const int32_t[::1] a_codes not None,
    const int64_t[::1] b_offsets not None,
    const int32_t[::1] b_codes not None,
):
    if a_offsets.shape[0] != b_offsets.shape[0]:
        raise ValueError("the sides differ in length")
    found = np.zeros(a_codes.shape[0], bool)
    cdef uint8_t[::1] out = found
    cdef Py_ssize_t row, a, b
    with nogil:
        for row in range(a_offsets.shape[0] - 1):
            b = b_offsets[row]
            for a in range(a_offsets[row], a_offsets[row + 1]):
                while b < b_offsets[row + 1] and b_codes[b] < a_codes[a]:
                    b += 1
                out[a] = b < b_offsets[row + 1] and b_codes[b] == a_codes[a]
    return found


def distinct_codes(const int32_t[::1] codes not None, Py_ssize_t n_items):
    """The codes that occur, ascending, and the place of each code among those; a negative code's is -1."""
    given = np.asarray(codes)
    if given.max(initial=-1) >= n_items:
        raise IndexError("an item code is outside the vocabulary")
    if 32 * codes.shape[0] < n_items:
        distinct = np.unique(given[given >= 0])
        return distinct, np.where(given < 0, -1, np.searchsorted(distinct, given)).astype(np.int32)
    table, places = np.zeros(n_items + 1, np.int32), np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] place_of = table, out = places
    cdef Py_ssize_t at
    with nogil:
        for at in range(codes.shape[0]):
            place_of[max(codes[at], -1) + 1] = 1
    distinct = np.flatnonzero(table[1:]).astype(np.int32)
    table[0], table[distinct + 1] = -1, np.arange(len(distinct))
    with nogil:
        for at in range(codes.shape[0]):
            out[at] = place_of[max(codes[at], -1) + 1]
    return distinct, places


def counting_sort(const int32_t[::1] keys not None, Py_ssize_t n_keys):
    """Where each key starts, and the positions of the keys in stable order."""
    starts, order = np.zeros(n_keys + 2, np.int64), np.empty(keys.shape[0], np.int32)
    cdef int64_t[::1] cursors = starts
    cdef int32_t[::1] out = order
    cdef Py_ssize_t at
    if np.asarray(keys).view(np.uint32).max(initial=0) >= max(n_keys, 1) or keys.shape[0] >> 31:
        raise IndexError("a key is out of range")
    with nogil:
        add_ones(&cursors[2], &keys[0], keys.shape[0])
        for at in range(n_keys):
            cursors[at + 2] += cursors[at + 1]
        for at in range(keys.shape[0]):
            out[cursors[keys[at] + 1]] = <int32_t>at
            cursors[keys[at] + 1] += 1
    return starts[:n_keys + 1], order


def transpose(const int64_t[::1] offsets not None, const int32_t[::1] codes not None, Py_ssize_t n_codes):
    """For each code below `n_codes`, the positions of the sets that hold it."""
    new_offsets, positions = np.zeros(n_codes + 2, np.int64), np.empty(codes.shape[0], np.int32)
    cdef int64_t[::1] cursors = new_offsets
    cdef int32_t[::1] out = positions
    cdef Py_ssize_t row, at
    with nogil:
        for at in range(codes.shape[0]):
            if not 0 <= codes[at] < n_codes:
                raise IndexError("a code is out of range")
            cursors[codes[at] + 2] += 1
        for at in range(n_codes):
            cursors[at + 2] += cursors[at + 1]
        for row in range(offsets.shape[0] - 1):
            for at in range(offsets[row], offsets[row + 1]):
                out[cursors[codes[at] + 1]] = <int32_t>row
                cursors[codes[at] + 1] += 1
    return new_offsets[:n_codes + 1], positions


def to_lists(const int64_t[::1] offsets not None, const int32_t[::1] codes not None, list labels not None):
    """Yields each set as a list of its labels."""
    cdef Py_ssize_t row, at
    for row in range(offsets.shape[0] - 1):
        yield [labels[codes[at]] for at in range(offsets[row], offsets[row + 1])]
