"""Finds items of one vocabulary in another, using the order that all vocabularies share."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcmp


cdef struct Label:
    const uint8_t *text
    Py_ssize_t length
    int rank  # negative integers, other integers, then text


cdef inline Label label_at(const uint8_t *data, const int32_t *offsets, Py_ssize_t at) noexcept nogil:
    cdef Label label = Label(data + offsets[at], offsets[at + 1] - offsets[at], 2)
    cdef Py_ssize_t first = label.length > 0 and label.text[0] == c"-", digit
    if not 0 < label.length - first <= 18 or (label.text[first] == c"0" and label.length > 1):
        return label
    for digit in range(first, label.length):
        if not c"0" <= label.text[digit] <= c"9":
            return label
    label.rank = 1 - first
    return label


cdef inline Py_ssize_t compare(Label a, Label b) noexcept nogil:
    if a.rank != b.rank:
        return a.rank - b.rank
    cdef Py_ssize_t longer = a.length - b.length, later = memcmp(a.text, b.text, min(a.length, b.length))
    if a.rank == 2:
        return later or longer
    return (longer or later) * (2 * a.rank - 1)


def positions(
    const uint8_t[::1] data not None,
    const int32_t[::1] offsets not None,
    const uint8_t[::1] wanted_data not None,
    const int32_t[::1] wanted_offsets not None,
):
    """The position of each wanted text among the ordered texts, or -1. Ascending wanted texts are found soonest."""
    cdef Py_ssize_t n = offsets.shape[0] - 1, at, low = 0, high, step
    found = np.full(wanted_offsets.shape[0] - 1, -1, np.int32)
    cdef int32_t[::1] out = found
    cdef const uint8_t *texts = &data[0]
    cdef const int32_t *ends = &offsets[0]
    cdef Label wanted
    with nogil:
        for at in range(out.shape[0]):
            wanted = label_at(&wanted_data[0], &wanted_offsets[0], at)
            if low and compare(label_at(texts, ends, low - 1), wanted) >= 0:
                low = 0
            # Galloping search, from where the last one ended.
            high, step = low, 1
            while high < n and compare(label_at(texts, ends, high), wanted) < 0:
                low, high, step = high + 1, high + step, 2 * step
            high = min(high, n)
            while low < high:
                if compare(label_at(texts, ends, (low + high) // 2), wanted) < 0:
                    low = (low + high) // 2 + 1
                else:
                    high = (low + high) // 2
            if low < n and compare(label_at(texts, ends, low), wanted) == 0:
                out[at] = low
    return found
