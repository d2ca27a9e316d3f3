"""Counts the rows that rules cover, on bitsets, and drops the conditions that a rule can spare."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t

from rulewood._kernels.bits cimport bit_count, lowest_bit
from rulewood._kernels.dispatch cimport Buffer

import numpy as np


# The weight of a rule's class among some rows, and that of the other classes.
cdef struct Tally:
    double right
    double wrong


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

    def meeting(self, conditions):
        """The rows that meet all of one or more conditions."""
        result = np.array(self.bits[<int64_t>conditions[0]])
        cdef uint64_t[::1] rows = result
        cdef int64_t at, condition, size = rows.shape[0]
        for condition in conditions[1:]:
            for at in range(size):
                rows[at] &= self.bits[condition, at]
        return result

    def simplify(self, conditions, const uint64_t[::1] rows not None, int32_t label, double z):
        """Drop conditions while the lower confidence limit of the rule's accuracy on `rows` does not fall.

        Gives those that are left, and that limit; 0 if no row of the class meets them.
        """
        return self._drop_conditions(list(conditions), rows, label, z)

    def widen(self, conditions, const uint64_t[::1] rows not None, int32_t label):
        """Drop conditions while the rule's right rows less its wrong ones do not fall.

        Gives those that are left, and that difference.
        """
        return self._drop_conditions(list(conditions), rows, label, 0)

    cdef tuple _drop_conditions(self, list kept, const uint64_t[::1] rows, int32_t label, double z):
        cdef int64_t i, best, size = len(kept)
        cdef Buffer set_room = Buffer(sizeof(void *)), tally_room = Buffer(sizeof(Tally))
        cdef const uint64_t **sets = <const uint64_t **>set_room.reserve(size)
        cdef Tally *tallies
        cdef double own, score, most
        while True:
            size, best, most = len(kept), -1, -INFINITY
            for i in range(size):
                sets[i] = &self.bits[<int64_t>kept[i], 0]
            tallies = <Tally *>tally_room.zeroed(size + 1)
            self._tally(sets, size, &rows[0], label, tallies)
            own = _score(tallies[size].right, tallies[size].wrong, z)
            for i in range(size if size > 1 and tallies[size].right > 0 else 0):
                score = _score(tallies[size].right + tallies[i].right, tallies[size].wrong + tallies[i].wrong, z)
                if score > most:
                    best, most = i, score
            if most < own - 1e-12:
                return tuple(kept), own
            del kept[best]

    cdef void _tally(
        self, const uint64_t **sets, int64_t size, const uint64_t *rows, int32_t label, Tally *tallies
    ) noexcept nogil:
        """Tally i is of the rows that fail only condition i, and the last of those that meet them all.

            condition 0   1 1 0 0
            condition 1   1 0 1 0
            meet          1 0 0 0
            near          1 1 1 0      so row 2 counts for condition 0, and row 1 for condition 1
        """
        cdef int64_t i, at
        cdef uint64_t meet, near, word
        for at in range(self.word_labels.shape[0]):
            # The rows that have failed no condition so far, and those that have failed at most one.
            meet = near = rows[at]
            for i in range(size if near else 0):
                near = meet | (near & sets[i][at])
                meet &= sets[i][at]
            for i in range(size + 1 if near else 0):
                word = meet if i == size else near & ~sets[i][at]
                if word and self.word_labels[at] == label:
                    tallies[i].right += self._weigh(at, word)
                elif word:
                    tallies[i].wrong += self._weigh(at, word)

    cdef inline double _weigh(self, int64_t at, uint64_t word) noexcept nogil:
        cdef double total = 0
        if self.word_weights[at] >= 0:
            return self.word_weights[at] * bit_count(word)
        while word:
            total += self.weights[64 * at + lowest_bit(word)]
            word &= word - 1
        return total


cdef inline double _score(double right, double wrong, double z) noexcept nogil:
    """Wilson's lower limit of the accuracy or, if `z` is 0, right less wrong."""
    cdef double weight = right + wrong
    if z == 0:
        return right - wrong
    if right == 0:
        return 0
    return (right + z * z / 2 - z * sqrt(right / weight * wrong + z * z / 4)) / (weight + z * z)
