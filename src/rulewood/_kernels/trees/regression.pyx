"""A model tree's least squares: cross-products of a node's rows, stepwise selection, and the search for a cut."""

cimport cython
from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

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

        term     0: kind=a   1: kind=b   2: km is missing   3: km   target        indicators   numbers
        a row        0           1              0            7.5      20      ->    1   -1     7.5  20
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

    def pulls(self, const int32_t[::1] rows not None, const double[::1] means not None,
              const double[::1] coefficients not None):
        """Each term's weighted sum of squares, and of products with the residuals of an equation.

        A number counts as its deviation from `means`, and as 0 where it is missing.
        """
        cdef int64_t first = self.n_indicators, width = self.numbers.shape[1]
        result = np.zeros((2, first + width))
        cdef double[:, ::1] sums = result
        cdef const int64_t[::1] used = np.flatnonzero(coefficients[first:]).astype(np.int64)
        cdef const double *row
        cdef double weight, residual, value
        cdef int64_t i, j, term
        with nogil:
            for i in range(rows.shape[0]):
                row, weight = self._row(rows, i), self.weights[rows[i]]
                residual = _known(row[width - 1] - means[width - 1])
                for j in range(used.shape[0]):
                    residual -= coefficients[first + used[j]] * _known(row[used[j]] - means[used[j]])
                for j in range(self.indicators.shape[1]):
                    if self.indicators[rows[i], j] >= 0:
                        residual -= coefficients[self.indicators[rows[i], j]]
                for j in range(self.indicators.shape[1]):
                    term = self.indicators[rows[i], j]
                    if term >= 0:
                        sums[0, term] += weight
                        sums[1, term] += weight * residual
                for j in range(width):
                    value = _known(row[j] - means[j])
                    sums[0, first + j] += weight * value * value
                    sums[1, first + j] += weight * value * residual
        return result

    def products(self, const int32_t[::1] rows not None, const double[::1] means not None,
                 const int64_t[::1] indicated not None, const int64_t[::1] numbers not None):
        """The upper triangle of the weighted cross-products of every indicator and of these `numbers`.

        Only the indicators in the `indicated` columns are counted. A number counts as in `pulls`.
        """
        cdef int64_t first = self.n_indicators, width = numbers.shape[0]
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
                            batch[k, j] = _known(row[numbers[j]] - means[numbers[j]])
                        if indicated.shape[0]:
                            self._add_indicators(
                                rows[i], &indicated[0], indicated.shape[0], weights[k], &batch[k, 0], width, &sums[0, 0]
                            )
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
        self, int64_t row, const int64_t *columns, int64_t count, double weight, const double *deviations,
        int64_t width, double *sums,
    ) noexcept nogil:
        cdef const int32_t *terms = &self.indicators[row, 0]
        cdef int64_t a, b, j
        cdef double *line
        for a in range(count):
            if terms[columns[a]] >= 0:
                line = sums + terms[columns[a]] * (self.n_indicators + width)
                for b in range(a, count):
                    if terms[columns[b]] >= 0:
                        line[terms[columns[b]]] += weight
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


# A term with less than this share of its variance left is a combination of those already chosen.
cdef double COLLINEAR = 1e-7


def select(
    double[:, ::1] products not None,
    double n_rows,
    const double[::1] prices not None,
    const double[::1] discounts not None,
    double noise,
):
    """The coefficients of the last variable on the others; 0 for those left out. `products` is overwritten.

    The k-th term must raise twice the log-likelihood by `prices[k - 1]` times its own discount, and there are
    at most as many terms as prices. A sum of squares below `noise` is rounding error.
    """
    cdef int64_t size = products.shape[0] - 1, term, count = 0, _step
    cdef const double[::1] variances = np.diagonal(products).copy()
    chosen = np.zeros(size + 1, np.uint8)
    cdef uint8_t[::1] inside = chosen
    cdef double error, change, worth, best_worth
    cdef int64_t best
    with nogil:
        for _step in range(4 * prices.shape[0]):
            error = max(products[size, size], 0.0) + noise
            best, best_worth = -1, TIE
            for term in range(size):
                if inside[term]:
                    change = products[term, size] * products[term, size] / -products[term, term]
                    worth = prices[count - 1] * discounts[term] - (n_rows - count - 1) * log(1 + change / error)
                    if worth > best_worth:
                        best, best_worth = term, worth + TIE
            if best < 0 and count < prices.shape[0] and n_rows > count + 2:
                for term in range(size):
                    if not inside[term] and products[term, term] > COLLINEAR * variances[term] > 0:
                        change = products[term, size] * products[term, size] / products[term, term]
                        worth = (n_rows - count - 2) * log(error / max(error - change, 10 * noise))
                        worth -= prices[count] * discounts[term]
                        if worth > best_worth:
                            best, best_worth = term, worth + TIE * (n_rows + worth)
            if best < 0:
                break
            _sweep(&products[0, 0], size + 1, best, -1 if inside[best] else 1)
            count += -1 if inside[best] else 1
            inside[best] = not inside[best]
    return np.where(chosen, products[:, size], 0.0)[:size]


cdef void _sweep(double *matrix, int64_t size, int64_t pivot, double sign) noexcept nogil:
    """Takes the term into the regression or, with a `sign` of -1, out again."""
    cdef double *line = matrix + pivot * size
    cdef double factor, diagonal = line[pivot]
    cdef int64_t i, j
    for i in range(size):
        if i != pivot:
            factor = line[i] / diagonal
            for j in range(size):
                matrix[i * size + j] -= factor * line[j]
            matrix[i * size + pivot] = sign * factor
    for j in range(size):
        line[j] *= sign / diagonal
    line[pivot] = -1 / diagonal


cdef enum:
    MOST_TERMS = 8
    # A row's variables are 1, the terms, the column that is being cut, and the residual.
    MOST_VARIABLES = MOST_TERMS + 3
    MOST_SUMS = MOST_VARIABLES * (MOST_VARIABLES + 1) // 2
    # A row's weight, and its residual's pull on the intercept and on each slope.
    PULLS = MOST_TERMS + 2
    BUCKETS = 16
    # Further buckets hold the rows on either side of the range that is being searched, and the missing.
    BELOW = BUCKETS
    ABOVE = BUCKETS + 1
    MISSING = BUCKETS + 2

MOST_REGRESSORS = MOST_TERMS

# Regressors have variance 1, so this ridge weighs as much as one row.
cdef double RIDGE = 1
# A later term or cut must win by more than rounding error.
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

    def category_sums(self, const int32_t[::1] codes not None, int64_t n_codes):
        """By category, for x the intercept and each regressor: the weighted sums of x^2, x r and (x r)^2."""
        result = np.zeros((3, n_codes, self.n_regressors + 1))
        cdef double[:, :, ::1] sums = result
        cdef int64_t i, j
        cdef double value, pull
        with nogil:
            for i in range(codes.shape[0]):
                for j in range(self.n_regressors + 1):
                    value = self.values[i, j - 1] if j else 1.0
                    pull = value * self.residuals[i]
                    sums[0, codes[i], j] += self.weights[i] * value * value
                    sums[1, codes[i], j] += self.weights[i] * pull
                    sums[2, codes[i], j] += self.weights[i] * pull * pull
        return result

    def promises(self, const int32_t[:, ::1] keys not None):
        """For each row of `keys`, Rao's score statistic of its best coarse cut, which refits nothing."""
        result = np.zeros(keys.shape[0])
        cdef double[::1] promises = result
        cdef double[:, ::1] pulls = np.zeros((keys.shape[1], PULLS))
        cdef int64_t i, j
        with nogil:
            for i in range(keys.shape[1]):
                pulls[i, 0], pulls[i, 1] = self.weights[i], self.weights[i] * self.residuals[i]
                for j in range(self.n_regressors):
                    pulls[i, j + 2] = pulls[i, 1] * self.values[i, j]
            for i in range(keys.shape[0]):
                promises[i] = _promise(&keys[i, 0], keys.shape[1], &pulls[0, 0], self.least)
        return result

    def best(self, const int32_t[::1] keys not None, int32_t missing_key, int64_t own, bint exact):
        """The best cut of `keys`, or None: (deviation before, deviation after, last key left, missing left).

        `own` is a column of `values` to refit as well, or -1. Keys are pooled in 16 buckets; if `exact`, the
        search closes in on the best boundary until a bucket is one key:

            keys 0 to 4095    | 256 | 256 | 256 | 256 | ...       the best cut is after the second bucket
            keys 256 to 767    BELOW |32|32| ... |32|32| ABOVE    so that and the next are divided again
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


cdef double _promise(const int32_t *keys, int64_t count, const double *pulls, double least) noexcept nogil:
    cdef double sums[BUCKETS][PULLS]
    cdef double *whole = sums[BUCKETS - 1]
    cdef int32_t low = INT32_MAX, high = 0
    cdef int64_t i, j
    cdef double share, total, best = 0
    for i in range(count):
        low, high = min(low, keys[i]), max(high, keys[i])
    cdef double scale = BUCKETS / (high - low + 1.0)
    cdef double *bucket
    memset(sums, 0, sizeof(sums))
    for i in range(count):
        bucket = sums[<int>((keys[i] - low) * scale)]
        for j in range(PULLS):
            bucket[j] += pulls[i * PULLS + j]
    for i in range(1, BUCKETS):
        for j in range(PULLS):
            sums[i][j] += sums[i - 1][j]
    for i in range(BUCKETS - 1):
        share, total = sums[i][0] / whole[0], 0
        for j in range(1, PULLS):
            total += (sums[i][j] - share * whole[j]) ** 2
        if min(sums[i][0], whole[0] - sums[i][0]) >= max(least - TIE, TIE * whole[0]):
            best = max(best, total / (sums[i][0] * (1 - share)))
    return best
