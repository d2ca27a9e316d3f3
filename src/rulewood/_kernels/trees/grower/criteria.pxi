# The split criteria. Each is a weighted impurity: a group's weight times its impurity. A split gains what it
# takes off the node's.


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


# A column's best split at a node, and the two ways of scoring one.


cdef struct Split:
    bint valid
    bint has_missing
    double gain
    double score
    int32_t low
    int32_t high
    int32_t missing_side  # the branch that missing values take at a two-way cut
    bint possible  # whether a two-way split gains anything before its charge


cdef inline double c45_tolerance() noexcept nogil:
    """C4.5 takes scores and weights this close as equal."""
    return 1e-6


cdef inline double information(double weight, double total) noexcept nogil:
    """One branch's part of a split's information, in bits."""
    return weight / total * log2(total / weight) if weight > 0 else 0


cdef inline double c45_least_side(double known, int64_t n_classes) noexcept nogil:
    """The weight that C4.5 leaves on each side of a cut, beyond that of a leaf."""
    return min(0.1 * known / n_classes, 25)


# A sweep gives the weighted impurity left by a cut after each bin. A deep tree spends most of its time here.
#
#     bin       0      1      2
#     classes  4:0    1:1    0:3
#     below     4      6      9
#     costs   0+3.6  3.9+0   8.9      4:0 | 1:4, then 5:1 | 0:3, and lastly no cut
#
# Scratch arrays come as zeros, and are left so.
cdef struct Sweep:
    Criterion criterion
    int64_t n_bins
    double *below  # the weight up to each cut
    double *costs  # the weighted impurities of both sides; there is room for twice as many


cdef inline void sweep_moments(Sweep sweep, const double *table) noexcept nogil:
    """Each side is summed from its own end: a total less the other side would cancel."""
    cdef double *above = sweep.costs + sweep.n_bins
    cdef double weight = 0, first = 0, second = 0
    cdef int64_t bin
    for bin in range(sweep.n_bins):
        weight += table[3 * bin]
        first += table[3 * bin + 1]
        second += table[3 * bin + 2]
        sweep.below[bin] = weight
        sweep.costs[bin] = squared_impurity(&sweep.criterion, weight, first, second)
    weight = first = second = 0
    for bin in range(sweep.n_bins - 1, 0, -1):
        weight += table[3 * bin]
        first += table[3 * bin + 1]
        second += table[3 * bin + 2]
        above[bin - 1] = squared_impurity(&sweep.criterion, weight, first, second)
    above[sweep.n_bins - 1] = 0
    # In a loop of their own, the roots are taken several at a time.
    for bin in range(sweep.n_bins):
        sweep.costs[bin] = sqrt(sweep.costs[bin]) + sqrt(above[bin])


cdef inline void sweep_classes(
    Sweep sweep, const stat_t *table, int64_t width, stat_t *running
) noexcept nogil:
    cdef int64_t bin, k
    cdef double above
    for bin in range(sweep.n_bins):
        for k in range(width):
            running[k] += table[bin * width + k]
        sweep.costs[bin] = weighted_entropy(&sweep.criterion, <const stat_t *>running, width, &sweep.below[bin])
    memset(running, 0, width * sizeof(stat_t))
    for bin in range(sweep.n_bins - 1, 0, -1):
        for k in range(width):
            running[k] += table[bin * width + k]
        sweep.costs[bin - 1] += weighted_entropy(&sweep.criterion, <const stat_t *>running, width, &above)
    memset(running, 0, width * sizeof(stat_t))


cdef inline void sweep_sparse_classes(Sweep sweep, const double *table, int64_t width, double *running) noexcept nogil:
    """`sweep_classes` with a logarithm only for the classes that a bin holds. `running` is twice as long."""
    cdef double *terms = running + width
    cdef double weight, total
    cdef int64_t step, bin, k, backwards
    for backwards in range(2):
        weight = 0
        for step in range(sweep.n_bins - backwards):
            bin, total = sweep.n_bins - 1 - step if backwards else step, 0
            for k in range(width):
                if table[bin * width + k] > 0:
                    weight += table[bin * width + k]
                    running[k] += table[bin * width + k]
                    terms[k] = n_log_n(&sweep.criterion, running[k])
                total += terms[k]
            total = n_log_n(&sweep.criterion, weight) - total
            if backwards:
                sweep.costs[bin - 1] += total
            else:
                sweep.below[bin], sweep.costs[bin] = weight, total
        memset(running, 0, 2 * width * sizeof(double))


cdef inline void sweep_counts(
    Sweep sweep, const int32_t *table, int64_t width, int32_t *scratch
) noexcept nogil:
    """`sweep_classes` in one pass of bare look-ups, where the table of n log n reaches the node's size."""
    cdef const double *terms_of = sweep.criterion.n_log_n
    cdef int32_t *lower = scratch
    cdef int32_t *upper = scratch + width
    cdef int64_t bin, k, total = 0, below = 0
    cdef int32_t count
    cdef double terms
    for bin in range(sweep.n_bins):
        for k in range(width):
            upper[k] += table[bin * width + k]
    for k in range(width):
        total += upper[k]
    if total >= sweep.criterion.table_size:
        memset(upper, 0, width * sizeof(int32_t))
        sweep_classes(sweep, table, width, lower)
        return
    for bin in range(sweep.n_bins):
        terms = -0.0  # Adding to minus zero costs no instruction.
        for k in range(width):
            count = table[bin * width + k]
            below += count
            lower[k] += count
            upper[k] -= count
            terms += terms_of[lower[k]] + terms_of[upper[k]]
        sweep.below[bin] = <double>below
        sweep.costs[bin] = terms_of[below] + terms_of[total - below] - terms
    memset(lower, 0, width * sizeof(int32_t))
