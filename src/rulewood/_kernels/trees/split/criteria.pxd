# The split criteria. Each is a weighted impurity: a group's weight times its impurity. A split gains what it
# takes off the node's.
from libc.math cimport log2, sqrt
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.trees.layout cimport stat_t


cdef struct Criterion:
    bint regression
    const double *n_log_n  # for whole numbers below table_size
    int32_t table_size
    double noise  # a sum of squared deviations this small is rounding error


cdef inline double n_log_n(const Criterion *criterion, stat_t n) noexcept nogil:
    if stat_t is int32_t:
        if n < criterion.table_size:
            return criterion.n_log_n[n]
    elif n < criterion.table_size and n == <int32_t>n:
        return criterion.n_log_n[<int32_t>n]
    return n * log2(n)


cdef inline double weighted_entropy(
    const Criterion *criterion, const stat_t *counts, int64_t width, double *weight
) noexcept nogil:
    """Weight times entropy, in bits."""
    cdef stat_t total = counts[0]
    cdef double terms = n_log_n(criterion, counts[0])
    cdef int64_t label
    for label in range(1, width):
        total += counts[label]
        terms += n_log_n(criterion, counts[label])
    weight[0] = total
    return n_log_n(criterion, total) - terms


cdef inline double squared_impurity(
    const Criterion *criterion, double weight, double first, double second
) noexcept nogil:
    """The square of weight times standard deviation, from the weight, the sum and the sum of squares."""
    cdef double squared = weight * second - first * first
    return squared if squared > criterion.noise * weight else 0


cdef inline double weighted_impurity(
    const Criterion *criterion, const stat_t *stats, int64_t width, double *weight
) noexcept nogil:
    if stat_t is double:
        if criterion.regression:
            weight[0] = stats[0]
            return sqrt(squared_impurity(criterion, stats[0], stats[1], stats[2]))
    return weighted_entropy(criterion, stats, width, weight)
