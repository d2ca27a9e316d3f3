"""Stepwise least squares on a matrix of cross-products, by the sweep operator."""

from libc.math cimport log
from libc.stdint cimport int64_t, uint8_t

import numpy as np

# A term with less than this share of its variance left is a combination of those already chosen.
cdef double COLLINEAR = 1e-7
# A later term must win by more than rounding error.
cdef double TIE = 1e-9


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
