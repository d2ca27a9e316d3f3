"""Counts the rows that rules cover, on bitsets."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from rulewood._kernels.bits cimport bit_count, lowest_bit
from rulewood._kernels.buffer cimport Buffer

import numpy as np


@cython.final
cdef class Covers:
    """`bits` has a row for each condition. All the rows of a word are of one class, its `word_labels`.

    `weights` has 64 a word. `word_weights` is their common weight, or negative where they differ.
    """

    cdef const uint64_t[:, ::1] bits
    cdef const int32_t[::1] word_labels
    cdef const double[::1] word_weights, weights
    cdef int64_t n_classes

    def __cinit__(self, bits, word_labels, word_weights, weights, int64_t n_classes):
        self.bits, self.word_labels, self.n_classes = bits, word_labels, n_classes
        self.word_weights, self.weights = word_weights, weights

    def class_weights(self, const uint64_t[::1] rows not None):
        """The weight of each class among these rows."""
        result = np.zeros(self.n_classes)
        cdef double[::1] totals = result
        cdef int64_t at
        for at in range(rows.shape[0]):
            if rows[at]:
                totals[self.word_labels[at]] += self._weigh(at, rows[at])
        return result

    def tally(self, conditions, const uint64_t[::1] rows not None, int32_t label):
        """Among `rows`, the weights of class `label` and of the others, in a table of two columns.

        Its row i is for those that fail only the i-th condition, and its last for those that meet all.
        """
        cdef int64_t i, at, wrong, size = len(conditions)
        cdef Buffer room = Buffer(sizeof(void *))
        cdef const uint64_t **sets = <const uint64_t **>room.reserve(size)
        cdef uint64_t meet, near, word
        for i in range(size):
            sets[i] = &self.bits[<int64_t>conditions[i], 0]
        result = np.zeros((size + 1, 2))
        cdef double[:, ::1] table = result
        with nogil:
            for at in range(rows.shape[0]):
                # The rows that have failed no condition so far, and those that have failed at most one.
                meet = near = rows[at]
                for i in range(size):
                    near = meet | (near & sets[i][at])
                    meet &= sets[i][at]
                if not near:
                    continue
                wrong = self.word_labels[at] != label
                table[size, wrong] += self._weigh(at, meet)
                for i in range(size):
                    word = near & ~sets[i][at]
                    if word:
                        table[i, wrong] += self._weigh(at, word)
        return result

    cdef inline double _weigh(self, int64_t at, uint64_t word) noexcept nogil:
        cdef double total = 0
        if self.word_weights[at] >= 0:
            return self.word_weights[at] * bit_count(word)
        while word:
            total += self.weights[64 * at + lowest_bit(word)]
            word &= word - 1
        return total
