"""Scores the cuts of a node by the error that is left when each side gets its own regression."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy, memset

from rulewood._kernels.bits cimport stopped

import numpy as np

cdef enum:
    MOST_TERMS = 8
    # A row's variables are 1, the terms, the column that is being cut, and the residual.
    MOST_VARIABLES = MOST_TERMS + 3
    MOST_SUMS = MOST_VARIABLES * (MOST_VARIABLES + 1) // 2
    BUCKETS = 16
    # Further buckets hold the rows on either side of the range that is being searched, and the missing.
    BELOW = BUCKETS
    ABOVE = BUCKETS + 1
    MISSING = BUCKETS + 2

MOST_REGRESSORS = MOST_TERMS

# Regressors have variance 1, so this ridge weighs as much as one row.
cdef double RIDGE = 1
cdef double TIE = 1e-9


cdef struct Cut:
    double deviation  # the sides' standard deviations, each times its weight
    int32_t last  # the last key on the left
    bint missing_left


@cython.final
cdef class CutSearch:
    """`values` holds some rows of a node: standardized terms, and lastly the target.

    The first `coefficients.size` terms give the residuals, and the first `n_regressors` may be refitted on
    each side, which must weigh `least`. A variance below `noise` is rounding error.
    """

    cdef const double[:, ::1] values
    cdef const double[::1] weights
    cdef const int32_t[::1] stop
    cdef double[::1] residuals
    cdef readonly double worst  # the greatest squared residual
    cdef int64_t n_regressors, size, n_sums
    cdef double least, noise
    cdef double sums[MISSING + 1][MOST_SUMS]

    def __cinit__(self, values, weights, const double[::1] coefficients, n_regressors, least, noise, stop):
        self.values, self.weights, self.stop = values, weights, stop
        self.n_regressors, self.least, self.noise = min(n_regressors, MOST_TERMS), least, noise
        self.residuals = np.empty(len(weights))
        cdef int64_t i, j
        cdef double residual
        with nogil:
            for i in range(self.values.shape[0]):
                residual = self.values[i, self.values.shape[1] - 1]
                for j in range(coefficients.shape[0]):
                    residual -= coefficients[j] * self.values[i, j]
                self.residuals[i], self.worst = residual, max(self.worst, residual * residual)

    def category_scores(self, const int32_t[::1] codes not None, int64_t n_codes):
        """Each category's weight, and its pull on the intercept or slope in which the categories differ most."""
        sums = np.zeros((2, n_codes, self.n_regressors + 1))
        cdef double[:, :, ::1] table = sums
        cdef int64_t i, j
        cdef double value
        with nogil:
            for i in range(codes.shape[0]):
                for j in range(self.n_regressors + 1):
                    value = self.values[i, j - 1] if j else 1.0
                    table[0, codes[i], j] += self.weights[i] * value * value
                    table[1, codes[i], j] += self.weights[i] * value * self.residuals[i]
        pulls = sums[1] / (sums[0] + RIDGE)
        return sums[0, :, 0], pulls[:, (pulls * sums[1]).sum(axis=0).argmax()]

    def best(self, const int32_t[::1] keys not None, int32_t missing_key, int64_t own, bint exact):
        """The best cut of `keys`, or None: (deviation before, deviation after, last key left, missing left).

        `own` is a column of `values` to refit as well, or -1. Keys are pooled in 16 buckets; if `exact`, the
        search closes in on the best boundary until a bucket is one key.
        """
        cdef int64_t i, first, last, at, step, low = INT32_MAX, high = -1
        cdef Cut cut = Cut(INFINITY, -1, False)
        cdef double whole[MOST_SUMS]
        self.size = self.n_regressors + 2 + (own >= 0)
        self.n_sums = self.size * (self.size + 1) // 2
        with nogil:
            for i in range(keys.shape[0]):
                if keys[i] != missing_key:
                    low, high = min(low, <int64_t>keys[i]), max(high, <int64_t>keys[i])
            memset(self.sums, 0, sizeof(self.sums))
            for i in range(keys.shape[0]):
                if keys[i] == missing_key:
                    self._add_row(i, own, self.sums[MISSING])
            while low <= high and not stopped(&self.stop[0]):
                step = (high - low) // BUCKETS + 1
                for i in range(keys.shape[0]):
                    if low <= keys[i] <= high and keys[i] != missing_key:
                        self._add_row(i, own, self.sums[<int32_t>(keys[i] - low) // <int32_t>step])
                self._scan(low, high, step, whole, &cut)
                if step == 1 or not exact or cut.last < low:
                    break
                at = (cut.last - low) // step
                first, last = at, min(at + 1, <int64_t>BUCKETS - 1)
                for i in range(BUCKETS):
                    if not first <= i <= last:
                        self._add(self.sums[BELOW if i < first else ABOVE], self.sums[i], 1)
                memset(self.sums, 0, BUCKETS * sizeof(self.sums[0]))
                low, high = low + first * step, min(high, low + (last + 1) * step - 1)
        return None if cut.last < 0 else (self._deviation(whole), cut.deviation, cut.last, cut.missing_left)

    cdef inline void _add_row(self, int64_t i, int64_t own, double *sums) noexcept nogil:
        cdef double row[MOST_VARIABLES]
        cdef int64_t a, b, size = self.size
        cdef double factor, weight = self.weights[i]
        row[0] = 1
        for a in range(self.n_regressors):
            row[a + 1] = self.values[i, a]
        if own >= 0:
            row[size - 2] = self.values[i, own]
        row[size - 1] = self.residuals[i]
        for a in range(MOST_VARIABLES):
            if a < size:
                factor = weight * row[a]
                for b in range(a + 1):
                    sums[a * (a + 1) // 2 + b] += factor * row[b]

    cdef inline void _add(self, double *sums, const double *part, double sign) noexcept nogil:
        cdef int64_t i
        for i in range(self.n_sums):
            sums[i] += sign * part[i]

    cdef void _scan(self, int64_t low, int64_t high, int64_t step, double *whole, Cut *cut) noexcept nogil:
        """Tries a cut after each bucket, with the missing rows on either side."""
        cdef double left[MOST_SUMS]
        cdef int64_t i
        memset(whole, 0, sizeof(left))
        for i in range(MISSING + 1):
            self._add(whole, self.sums[i], 1)
        memcpy(left, self.sums[BELOW], sizeof(left))
        for i in range(BUCKETS):
            if self.sums[i][0] > 0:
                self._add(left, self.sums[i], 1)
                self._try(left, whole, Cut(0, <int32_t>min(high, low + (i + 1) * step - 1), False), cut)
                if self.sums[MISSING][0] > 0:
                    self._try(left, whole, Cut(0, <int32_t>min(high, low + (i + 1) * step - 1), True), cut)

    cdef void _try(self, const double *known, const double *whole, Cut cut, Cut *best) noexcept nogil:
        cdef double left[MOST_SUMS]
        cdef double right[MOST_SUMS]
        memcpy(left, known, sizeof(left))
        if cut.missing_left:
            self._add(left, self.sums[MISSING], 1)
        if min(left[0], whole[0] - left[0]) < max(self.least - TIE, TIE * whole[0]):
            return
        memcpy(right, whole, sizeof(right))
        self._add(right, left, -1)
        cut.deviation = self._deviation(left) + self._deviation(right)
        if cut.deviation < best.deviation * (1 - TIE):
            best[0] = cut

    cdef double _deviation(self, double *sums) noexcept nogil:
        """The weight times the standard deviation around a ridge regression. Overwrites all sums but the first."""
        cdef double column[MOST_VARIABLES]
        cdef int64_t a, b, pivot, size = self.size
        cdef double factor, inverse, weight = sums[0]
        for pivot in range(size - 1):
            for a in range(pivot, size):
                column[a] = sums[a * (a + 1) // 2 + pivot]
            inverse = 1 / (max(column[pivot], 0.0) + RIDGE + TIE * weight if pivot else weight)
            for a in range(pivot + 1, size):
                factor = column[a] * inverse
                for b in range(pivot + 1, a + 1):
                    sums[a * (a + 1) // 2 + b] -= factor * column[b]
        return weight * sqrt(max(sums[self.n_sums - 1], 0.0) / weight + self.noise)
