"""The design matrix of a model tree, and the passes over a node's rows."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.bits cimport prefetch, stopped

import numpy as np

cdef enum:
    # Rows whose products are added in one pass over the matrix of sums.
    BATCH = 4
    AHEAD = 8


@cython.final
cdef class Design:
    """The terms of each training row: first the indicators, then the numbers, of which the target is last.

    `numbers` has NaN where missing. `indicators` has a column for each feature that has any: the term that
    is 1 in this row, ascending along the row, or -1.
    """

    cdef const double[:, ::1] numbers
    cdef const int32_t[:, ::1] indicators
    cdef const double[::1] weights
    cdef const int32_t[::1] stop
    cdef int64_t n_indicators

    def __cinit__(self, numbers, indicators, int64_t n_indicators, weights, stop):
        self.numbers, self.indicators, self.n_indicators = numbers, indicators, n_indicators
        self.weights, self.stop = weights, stop

    def ranges(self, const int32_t[::1] rows not None):
        """Each number's weighted mean, least and greatest value; NaN where no row has one."""
        cdef int64_t i, j, width = self.numbers.shape[1]
        result = np.repeat([[0], [INFINITY], [-INFINITY], [0]], width, axis=1)
        cdef double[:, ::1] sums = result
        cdef double *total = &sums[0, 0]
        cdef double *low = &sums[1, 0]
        cdef double *high = &sums[2, 0]
        cdef double *known = &sums[3, 0]
        cdef const double *row
        cdef double weight, value
        with nogil:
            for i in range(rows.shape[0]):
                row, weight = self._row(rows, i), self.weights[rows[i]]
                for j in range(width):
                    value = row[j]
                    low[j] = value if value < low[j] else low[j]
                    high[j] = value if value > high[j] else high[j]
                    total[j] += weight * (value if value == value else 0.0)
                    known[j] += weight if value == value else 0.0
        result[:, result[3] == 0] = np.nan
        # Rounding may put the mean of equal values beside them.
        return np.clip(result[0] / result[3], result[1], result[2]), result[1], result[2]

    def products(self, const int32_t[::1] rows not None, const double[::1] means not None):
        """The upper triangle of the terms' weighted cross-products.

        A number counts as its deviation from `means`, and as 0 where it is missing.
        """
        cdef int64_t first = self.n_indicators, width = self.numbers.shape[1]
        result = np.zeros((first + width, first + width))
        cdef double[:, ::1] sums = result, batch = np.zeros((BATCH, width))
        cdef double weights[BATCH]
        cdef const double *row
        cdef int64_t i, j, k, start = 0
        with nogil:
            while start < rows.shape[0] and not stopped(&self.stop[0]):
                for k in range(BATCH):
                    i, weights[k] = start + k, 0
                    if i < rows.shape[0]:
                        row, weights[k] = self._row(rows, i), self.weights[rows[i]]
                        for j in range(width):
                            batch[k, j] = _known(row[j] - means[j])
                        self._add_indicators(rows[i], weights[k], &batch[k, 0], &sums[0, 0])
                for j in range(width):
                    _add_batch(&batch[0, j], weights, width, width - j, &sums[first + j, first + j])
                start += BATCH
        return result

    def standardized(
        self,
        const int32_t[::1] rows not None,
        const int64_t[::1] terms not None,
        const int64_t[::1] places not None,
        const double[::1] means not None,
        const double[::1] factors not None,
    ):
        """(term - mean) * factor for each of `terms` and `rows`; 0 where a number is missing.

        `places`, `means` and `factors` have an entry for every term. A place is a column of its own array.
        """
        result = np.empty((rows.shape[0], terms.shape[0]))
        cdef double[:, ::1] out = result
        cdef const double *row
        cdef double value
        cdef int64_t i, j, term
        with nogil:
            for i in range(rows.shape[0]):
                row = self._row(rows, i)
                for j in range(terms.shape[0]):
                    term = terms[j]
                    if term < self.n_indicators:
                        value = self.indicators[rows[i], places[term]] == term
                    else:
                        value = row[places[term]]
                    out[i, j] = _known(value - means[term]) * factors[term]
        return result

    cdef inline const double *_row(self, const int32_t[::1] rows, int64_t i) noexcept nogil:
        cdef int64_t j
        if i + AHEAD < rows.shape[0]:
            for j in range(0, self.numbers.shape[1], 8):
                prefetch(&self.numbers[rows[i + AHEAD], j])
        return &self.numbers[rows[i], 0]

    cdef inline void _add_indicators(
        self, int64_t row, double weight, const double *deviations, double *sums
    ) noexcept nogil:
        cdef int64_t a, b, j, width = self.numbers.shape[1], count = self.indicators.shape[1]
        cdef double *line
        for a in range(count):
            if self.indicators[row, a] >= 0:
                line = sums + self.indicators[row, a] * (self.n_indicators + width)
                for b in range(a, count):
                    if self.indicators[row, b] >= 0:
                        line[self.indicators[row, b]] += weight
                for j in range(width):
                    line[self.n_indicators + j] += weight * deviations[j]


cdef inline double _known(double value) noexcept nogil:
    return value if value == value else 0.0


cdef inline void _add_batch(
    const double *values, const double *weights, int64_t stride, int64_t count, double *sums
) noexcept nogil:
    """Adds each row's first value times that one and the `count` - 1 after it."""
    cdef double a = weights[0] * values[0], b = weights[1] * values[stride]
    cdef double c = weights[2] * values[2 * stride], d = weights[3] * values[3 * stride]
    cdef int64_t j
    for j in range(count):
        sums[j] += (a * values[j] + b * values[stride + j]) + (c * values[2 * stride + j] + d * values[3 * stride + j])
