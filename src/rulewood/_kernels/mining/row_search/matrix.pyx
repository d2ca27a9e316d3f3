"""A few distinct transactions (rows), with each item as a bitset over them."""

cimport cython

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from rulewood._kernels.bits cimport stopped


@cython.final
cdef class RowMatrix:
    """`masks` has a bitset for each item, and `weight_digits` one for each binary digit of the rows' repeats."""

    def __init__(self, masks not None, weight_digits not None, Py_ssize_t n_rows):
        self.masks, self.weight_digits, self.n_rows = masks, weight_digits, n_rows
        self.n_items, self.words = masks.shape

    def order(
        self,
        const int64_t[::1] offsets not None,
        const int32_t[::1] codes not None,
        const int32_t[::1] places not None,
        const int32_t[::1] stop not None,
    ):
        """The order in which the search over rows gives these closed itemsets. Code c is item `places[c]`."""
        cdef Py_ssize_t n = offsets.shape[0] - 1, at, entry, word, words = self.words, run = 1
        cdef uint64_t[:, ::1] tidsets = np.empty((n, words), np.uint64)
        cdef int64_t[:, ::1] orders = np.empty((2, n), np.int64)
        cdef const uint64_t *mask
        cdef uint64_t *tidset
        cdef bint side = 0
        with nogil:
            for at in range(n):
                if stopped(&stop[0]):
                    break
                orders[0, at], tidset = at, &tidsets[at, 0]
                memset(tidset, 255, words * sizeof(uint64_t))
                for entry in range(offsets[at], offsets[at + 1]):
                    mask = &self.masks[places[codes[entry]], 0]
                    for word in range(words):
                        tidset[word] &= mask[word]
            # A merge sort, since NumPy's sorts cannot be interrupted.
            while run < n and not stopped(&stop[0]):
                at = 0
                while at < n:
                    _merge(&orders[1 - side, at], &orders[side, at], run, min(2 * run, n - at), &tidsets[0, 0], words)
                    at += 2 * run
                side, run = 1 - side, 2 * run
        return np.asarray(orders[side])


cdef inline bint _comes_first(const uint64_t *a, const uint64_t *b, Py_ssize_t words) noexcept nogil:
    """Whether the first row that only one of the two has is in `a`."""
    cdef Py_ssize_t word = 0
    while word + 1 < words and a[word] == b[word]:
        word += 1
    cdef uint64_t differing = a[word] ^ b[word]
    return (a[word] & differing & (~differing + 1)) != 0


cdef void _merge(
    int64_t *out, const int64_t *runs, Py_ssize_t middle, Py_ssize_t end, const uint64_t *tidsets, Py_ssize_t words
) noexcept nogil:
    cdef Py_ssize_t at, left = 0, right = middle
    cdef bint from_left
    for at in range(end):
        from_left = right >= end or (
            left < middle and _comes_first(tidsets + runs[left] * words, tidsets + runs[right] * words, words)
        )
        out[at] = runs[left if from_left else right]
        left += from_left
        right += 1 - from_left
