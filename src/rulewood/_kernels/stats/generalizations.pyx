"""Numbering the distinct rules that are one antecedent item shorter than given ones."""

import numpy as np

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from rulewood._kernels.bits cimport prefetch, stopped
from rulewood._kernels.scramble cimport scrambled

cdef struct Numbering:
    int32_t *rows
    Py_ssize_t width
    Py_ssize_t n_rows
    uint64_t *slots  # the high half of a row's hash, then 1 + its number; 0 is free
    uint64_t mask


cdef inline uint64_t hash_of(const int32_t *row, Py_ssize_t width) noexcept nogil:
    """A sum over the items, so that leaving one out is one subtraction."""
    cdef uint64_t total = scrambled(~<uint64_t>row[0])
    cdef Py_ssize_t at
    for at in range(1, width):
        total += scrambled(row[at])
    return total


cdef inline int32_t number_next(Numbering *seen, uint64_t hashed) noexcept nogil:
    """The number of the row that lies just past the numbered ones; it joins them if it is new."""
    cdef const int32_t *row = seen.rows + seen.n_rows * seen.width
    cdef uint64_t at = hashed & seen.mask
    cdef int32_t number
    while seen.slots[at]:
        if seen.slots[at] >> 32 == hashed >> 32:
            number = <uint32_t>seen.slots[at] - 1
            if memcmp(seen.rows + number * seen.width, row, seen.width * sizeof(int32_t)) == 0:
                return number
        at = (at + 1) & seen.mask
    seen.n_rows += 1
    seen.slots[at] = hashed >> 32 << 32 | <uint64_t>seen.n_rows
    return <int32_t>seen.n_rows - 1


cdef void number_shortened(Numbering *seen, const int32_t *longer, int32_t *numbers) noexcept nogil:
    cdef uint64_t whole = hash_of(longer, seen.width + 1)
    cdef Py_ssize_t gap
    cdef int32_t *row
    for gap in range(1, seen.width + 1):
        prefetch(seen.slots + ((whole - scrambled(longer[gap])) & seen.mask))
    for gap in range(1, seen.width + 1):
        row = seen.rows + seen.n_rows * seen.width
        memcpy(row, longer, gap * sizeof(int32_t))
        memcpy(row + gap, longer + gap + 1, (seen.width - gap) * sizeof(int32_t))
        numbers[gap - 1] = number_next(seen, whole - scrambled(longer[gap]))


def shorten(
    const int32_t[:, ::1] longer not None, const int32_t[:, ::1] given not None, Py_ssize_t most,
    const int32_t[::1] stop not None,
):
    """The distinct rows among `given` and among `longer` less one item; None if there are over `most`.

    A row is the number of a consequent, then the ascending items of an antecedent. Returns the rows, the
    number of each given row (these come first), and for each longer row the numbers of its shortenings.
    """
    cdef Py_ssize_t width = given.shape[1], at
    cdef Py_ssize_t room = min(most, given.shape[0] + longer.shape[0] * width) + width + 1
    rows = np.empty((room, width), np.int32)
    given_numbers = np.empty(given.shape[0], np.int32)
    links = np.empty((longer.shape[0], width), np.int32)
    cdef int32_t[:, ::1] rows_view = rows, links_view = links
    cdef int32_t[::1] given_view = given_numbers
    cdef uint64_t[::1] slots = np.zeros(2 ** int(room + room // 2).bit_length(), np.uint64)
    cdef Numbering seen = Numbering(&rows_view[0, 0], width, 0, &slots[0], slots.shape[0] - 1)
    with nogil:
        for at in range(given.shape[0]):
            if seen.n_rows > most or stopped(&stop[0]):
                break
            memcpy(seen.rows + seen.n_rows * width, &given[at, 0], width * sizeof(int32_t))
            given_view[at] = number_next(&seen, hash_of(&given[at, 0], width))
        for at in range(longer.shape[0]):
            if seen.n_rows > most or stopped(&stop[0]):
                break
            number_shortened(&seen, &longer[at, 0], &links_view[at, 0])
    return None if seen.n_rows > most else (rows[:seen.n_rows], given_numbers, links)
