"""Scores of rules, and upper bounds on the scores of their specializations.

Each formula rounds as the reported measure does, so that ties are seen as ties.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from rulewood._kernels.sorting cimport sort_codes


cdef enum Measure:
    UNRANKED
    LEVERAGE
    SUPPORT
    CONFIDENCE
    LIFT
    VALUE


cdef struct Limits:
    Measure measure
    int64_t n
    double min_confidence, min_lift
    double lift_margin
    bint one_consequent
    int32_t min_count  # the least of `needs`
    const int64_t *item_counts  # by code
    const int32_t *needs  # by code: the least count of a wanted rule with that item in its consequent

    # The ranked rules in hand, then one that every rule beats. A cutoff is the row that a rule must beat.
    const double *scores
    const int64_t *counts
    const int64_t *sizes
    const int64_t *offsets  # of their antecedents
    const int32_t *codes
    int32_t overall_cutoff
    const int32_t *consequent_cutoffs  # by code, for consequents of one item
    const int32_t *antecedent_cutoffs  # by code, for antecedents of one item


cdef inline double score_of(const Limits *limits, int64_t count, int64_t x, int64_t y, double value) noexcept nogil:
    """Of a rule whose sides have the counts x and y."""
    cdef double n = limits.n
    if limits.measure == LEVERAGE:
        return <double>(count * limits.n - x * y) / (n * n)
    if limits.measure == SUPPORT:
        return count / n
    if limits.measure == CONFIDENCE:
        return count / <double>x
    if limits.measure == LIFT:
        return count * n / (<double>x * y)
    return value if limits.measure == VALUE else INFINITY


cdef inline bint passes_thresholds(const Limits *limits, double count, double x, double y) noexcept nogil:
    if limits.min_confidence > 0 and count / x < limits.min_confidence:
        return False
    return limits.min_lift == 0 or count * limits.n / (x * y) >= limits.min_lift


cdef inline int32_t cutoff_of(const Limits *limits, int32_t code) noexcept nogil:
    """For the rules with this item in their consequent."""
    return limits.consequent_cutoffs[code] if limits.one_consequent else limits.overall_cutoff


cdef inline int compare_with_cutoff(
    const Limits *limits, int32_t row, double score, int64_t count, int64_t size
) noexcept nogil:
    """Positive if such a rule ranks before that row, negative if after it, and 0 if its items decide."""
    if score != limits.scores[row]:
        return 1 if score > limits.scores[row] else -1
    if count != limits.counts[row]:
        return 1 if count > limits.counts[row] else -1
    return (size < limits.sizes[row]) - (size > limits.sizes[row])


cdef inline bint sorts_after(
    const Limits *limits, int32_t row, const int32_t *antecedent, int64_t size, int32_t *scratch
) noexcept nogil:
    """Whether this antecedent, once in ascending order, comes after that of the row."""
    cdef const int32_t *theirs = limits.codes + limits.offsets[row]
    cdef int64_t at, their_size = limits.offsets[row + 1] - limits.offsets[row]
    sort_codes(<int32_t *>memcpy(scratch, antecedent, size * sizeof(int32_t)), size)
    for at in range(min(size, their_size)):
        if scratch[at] != theirs[at]:
            return scratch[at] > theirs[at]
    return size > their_size


cdef inline int compare_at_best(
    const Limits *limits, int32_t code, int64_t count, int64_t misses, int64_t least_x, int64_t size, double value
) noexcept nogil:
    """As `compare_with_cutoff`, for the best of the rules with this item in their consequent.

    They have at most that `count` and `value`, and at least that `size`, that antecedent count, and that many
    `misses`: transactions that hold the antecedent without the consequent. It is negative too if none can pass
    the thresholds.
    """
    cdef int64_t peak = min(count, limits.n // 2), x = count + misses, y = limits.item_counts[code]
    cdef double score, lift = 0
    if limits.min_confidence > 0 and count / <double>x < limits.min_confidence:
        return -1
    # Several items together may be as rare as the rule, whose leverage then peaks at half of all.
    if limits.min_lift > 0 or limits.measure == LIFT:
        lift = count * <double>limits.n / (<double>x * y) if limits.one_consequent else limits.n / <double>least_x
        lift *= limits.lift_margin
        if lift < limits.min_lift:
            return -1
    if limits.measure == LIFT:
        score = lift
    elif limits.measure == LEVERAGE and not limits.one_consequent:
        score = min(score_of(limits, peak, peak, peak, value), score_of(limits, count, least_x, count, value))
    else:
        score = score_of(limits, count, x, y, value)
    return compare_with_cutoff(limits, cutoff_of(limits, code), score, count, size)


cdef enum:
    MOST_LARGEST = 64


cdef inline double keep_largest(double *values, Py_ssize_t n, Py_ssize_t most) noexcept nogil:
    """An upper bound on the sum of any `most` values, none negative.

    Unless that is all of them or more than `MOST_LARGEST`, the largest move to the front in falling order.
    """
    cdef Py_ssize_t done, at
    cdef double value, total = 0
    if 0 < most < n and most <= MOST_LARGEST:
        for done in range(1, n):
            value, at = values[done], min(done, most - 1)
            if done < most or value > values[at]:
                while at > 0 and values[at - 1] < value:
                    values[at] = values[at - 1]
                    at -= 1
                values[at] = value
        n = most
    for at in range(n if most > 0 else 0):
        total += values[at]
    return total
