"""Row-wise operations on sets of codes held as offsets and codes."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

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


def to_lists(const int64_t[::1] offsets not None, const int32_t[::1] codes not None, list labels not None):
    """Yields each set as a list of its labels."""
    cdef Py_ssize_t row, at
    for row in range(offsets.shape[0] - 1):
        yield [labels[codes[at]] for at in range(offsets[row], offsets[row + 1])]
