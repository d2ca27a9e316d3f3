"""The one condition on each column that best narrows some rows to those of a high mean.

A condition is a flag for each of a column's bins, of which the last is for a missing value. Its gain is the
log likelihood ratio of two means, inside and outside, against one. Its price is about the log of the number
of conditions that it was picked from, which is what the best of them gains by chance.
"""

import numpy as np

from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport qsort

from rulewood._kernels.trees.binning cimport bin_t

# In nats, besides the price of choosing the column. A set also pays for its choice of values.
cdef double THRESHOLD_PRICE = 2, RANGE_PRICE = 6, SET_PRICE = 1, MISSING_PRICE = 1
# A value's mean is shrunk towards that of all the rows by about this many events, before values are ranked.
cdef double PRIOR_EVENTS = 5
cdef Py_ssize_t RANGE_GRID = 16

ctypedef struct BinSum:
    double count
    double total
    double key
    Py_ssize_t bin

ctypedef struct Run:
    Py_ssize_t start
    Py_ssize_t stop
    double score
    double price


def select(const bin_t[::1] bins not None, const int32_t[::1] rows not None, const uint8_t[::1] allowed not None):
    """The rows whose bin, in one column, is allowed."""
    result = np.empty(rows.shape[0], np.int32)
    cdef int32_t[::1] out = result
    cdef Py_ssize_t at, size = 0
    with nogil:
        for at in range(rows.shape[0]):
            out[size] = rows[at]
            size += allowed[bins[rows[at]]]
    return result[:size].copy()


def histograms(const bin_t[:, ::1] bins not None, const double[::1] values not None,
               const int32_t[::1] rows not None, const int64_t[::1] offsets not None):
    """The count and the total of each bin. `offsets` mark each column's bins."""
    cdef Py_ssize_t at, column, n_columns = offsets.shape[0] - 1
    result = np.zeros((offsets[n_columns], 2))
    cdef double[:, ::1] sums = result
    cdef double *base = &sums[0, 0]
    cdef double *cell
    cdef const bin_t *row
    cdef double value
    with nogil:
        for at in range(rows.shape[0]):
            row, value = &bins[rows[at], 0], values[rows[at]]
            for column in range(n_columns):
                cell = base + 2 * (offsets[column] + row[column])
                cell[0] += 1
                cell[1] += value
    return result


cdef inline double likelihood(double count, double total) noexcept nogil:
    if total <= 0 or total >= count:
        return 0
    return total * log(total / count) + (count - total) * log(1 - total / count)


cdef int by_key(const void *a, const void *b) noexcept nogil:
    cdef const BinSum *first = <const BinSum *>a
    cdef const BinSum *second = <const BinSum *>b
    if first.key != second.key:
        return -1 if first.key > second.key else 1
    return (first.bin > second.bin) - (first.bin < second.bin)


cdef class SegmentScorer:
    """For `count` rows whose values lie from 0 to 1, sum to `total`, and vary `dispersion` times as much as
    events of that rate would. A segment needs `min_count` rows, and a mean above `floor`.
    """

    cdef double count, total, dispersion, floor, min_count, whole, chi_square_unit

    def __init__(self, double count, double total, double dispersion, double floor, double min_count):
        self.count, self.total, self.dispersion = count, total, dispersion
        self.floor, self.min_count, self.whole = floor, min_count, likelihood(count, total)
        self.chi_square_unit = total / count * (1 - total / count) * dispersion

    def best(self, const double[:, ::1] sums not None, const int64_t[::1] offsets not None,
             const uint8_t[::1] ordered not None):
        """From `histograms`: each column's score (gain less price, or -inf), its price, and the flags."""
        cdef Py_ssize_t column, n_columns = offsets.shape[0] - 1
        scored, flags = np.empty((2, n_columns)), np.zeros(sums.shape[0], np.uint8)
        cdef double[:, ::1] out = scored
        cdef uint8_t[::1] allowed = flags
        cdef double[:, ::1] scratch = np.empty((sums.shape[0] + 1, 4))
        cdef Run run
        with nogil:
            for column in range(n_columns):
                run = self.best_of_column(&sums[offsets[column], 0], offsets[column + 1] - offsets[column] - 1,
                                          ordered[column], <BinSum *>&scratch[0, 0], &allowed[offsets[column]])
                out[0, column], out[1, column] = run.score, run.price
        return scored[0], scored[1], flags

    cdef Run best_of_column(self, const double *sums, Py_ssize_t n_bins, bint ordered, BinSum *running,
                            uint8_t *allowed) noexcept nogil:
        """Any condition is a run of the bins that hold rows: in their order, or by mean, and then missing."""
        cdef Py_ssize_t at, size = 0, start, stop
        cdef double count = 0, total = 0, mean, price = SET_PRICE
        cdef double prior = PRIOR_EVENTS * self.dispersion * self.dispersion / self.chi_square_unit
        cdef Run best = Run(0, 0, -INFINITY, 0)
        for at in range(n_bins + 1):
            count += sums[2 * at]
            total += sums[2 * at + 1]
        mean = total / count
        running[0] = BinSum(0, 0, 0, -1)
        for at in range(n_bins + 1):
            if sums[2 * at] or at == n_bins:
                size += 1
                running[size] = BinSum(sums[2 * at], sums[2 * at + 1], 0, at)
                running[size].key = (sums[2 * at + 1] - mean * sums[2 * at]) / (sums[2 * at] + prior)
        size -= 1
        if not ordered:
            qsort(running + 1, size, sizeof(BinSum), by_key)
        for at in range(1, size + 2):
            running[at].count += running[at - 1].count
            running[at].total += running[at - 1].total

        mean = max(mean, self.floor)
        if ordered:
            for at in range(1, size):
                self.consider(&best, running, 0, at, THRESHOLD_PRICE, mean, count)
                self.consider(&best, running, at, size, THRESHOLD_PRICE, mean, count)
            self.consider_ranges(&best, running, size, mean, count)
        else:
            for at in range(1, size):
                price += log((size - at + 1.0) / at)
                self.consider(&best, running, 0, at, price, mean, count)
        self.consider(&best, running, 0, size, 0, mean, count)
        self.consider(&best, running, size, size + 1, MISSING_PRICE, mean, count)

        # A run of all the bins that hold rows stands for any known value.
        if best.start < best.stop <= size and (ordered or best.stop - best.start == size):
            start = running[best.start + 1].bin if best.start else 0
            stop = running[best.stop].bin + 1 if best.stop < size else n_bins
            for at in range(start, stop):
                allowed[at] = 1
        else:
            for at in range(best.start, best.stop):
                allowed[running[at + 1].bin] = 1
        return best

    cdef void consider_ranges(self, Run *best, const BinSum *running, Py_ssize_t size, double mean,
                              double count) noexcept nogil:
        """The best range on a coarse grid; then each of its ends moves in turn, to any bin."""
        cdef Run found = Run(0, 0, -INFINITY, 0)
        cdef Py_ssize_t start, stop, n_steps = min(size, RANGE_GRID)
        for start in range(n_steps):
            for stop in range(start + 1, n_steps + 1):
                self.consider(&found, running, start * size // n_steps, stop * size // n_steps, RANGE_PRICE,
                              mean, count)
        for _ in range(2 if size > n_steps and found.stop else 0):
            for start in range(found.stop):
                self.consider(&found, running, start, found.stop, RANGE_PRICE, mean, count)
            for stop in range(found.start + 1, size + 1):
                self.consider(&found, running, found.start, stop, RANGE_PRICE, mean, count)
        if found.score > best.score:
            best[0] = found

    cdef inline void consider(self, Run *best, const BinSum *running, Py_ssize_t start, Py_ssize_t stop,
                              double price, double mean, double n_rows) noexcept nogil:
        """Keeps the run if it leaves out some of the `n_rows`, is above `mean`, and scores best so far."""
        cdef double count = running[stop].count - running[start].count
        cdef double total = running[stop].total - running[start].total
        cdef double excess = total - count * self.total / self.count, score
        if count < self.min_count or count >= n_rows or total <= count * mean or excess <= 0:
            return
        # Chi-square bounds the gain, and needs no logarithm.
        if excess * excess <= (best.score + price) * self.chi_square_unit * count * (1 - count / self.count):
            return
        score = likelihood(count, total) + likelihood(self.count - count, self.total - total) - self.whole
        score = score / self.dispersion - price
        if score > best.score:
            best[0] = Run(start, stop, score, price)
