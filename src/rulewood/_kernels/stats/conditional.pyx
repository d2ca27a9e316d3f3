"""The upper tail of a sum of hypergeometric counts, one for each stratum: the exact conditional test.

Each count is tilted by e ** (theta * count), with the theta that moves the mean of the sum to the tail's edge.
The tail then lies in the middle of the tilted sum, however far out it was. A narrow tilted sum is convolved
exactly. For a wide one the saddlepoint approximation is within 1%.
"""

import numpy as np

from libc.math cimport INFINITY, M_PI, erfc, exp, fabs, floor, log, log1p, sinh, sqrt
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.bits cimport stopped
from rulewood._kernels.stats.hypergeometric cimport Cells, log_chance, tails_of

cdef enum:
    WIDEST_VARIANCE = 30  # of a sum that is convolved
    ROOM = 512  # several times the terms that are not negligible at that variance

cdef double NEGLIGIBLE = 1e-17

# A table whose first cell can be anything from 0 to min(x, y), and whose last cell is `rest` more.
cdef struct Stratum:
    double x, y, rest

# Of a tilted count. `weight` is the sum of its terms, where that of the mode is 1.
cdef struct Moments:
    double mode, weight, mean, variance, third


cdef inline double tilted_mode(Stratum s, double odds) noexcept nogil:
    """The smaller root of a quadratic, written so that nothing cancels."""
    cdef double both = odds * (s.x + 1) * (s.y + 1), total = odds * (s.x + s.y + 2), gap = odds * (s.x - s.y)
    cdef double root = sqrt(gap * gap + s.rest * (2 * total + s.rest) + 4 * both)
    return min(floor(2 * both / (total + s.rest + root)), s.x, s.y)


cdef inline double step_up(Stratum s, double k, double odds) noexcept nogil:
    """The term of k + 1 over that of k."""
    return odds * (s.x - k) * (s.y - k) / ((k + 1) * (s.rest + k + 1))


cdef inline double step_down(Stratum s, double k, double odds) noexcept nogil:
    return k * (s.rest + k) / (odds * (s.x - k + 1) * (s.y - k + 1))


cdef Moments moments_of(Stratum s, double odds) noexcept nogil:
    cdef double mode = tilted_mode(s, odds), weight = 1, first = 0, second = 0, third = 0, term, away
    cdef int direction
    for direction in range(-1, 2, 2):
        term, away = 1, 0
        while term > NEGLIGIBLE:
            term *= step_up(s, mode + away, odds) if direction > 0 else step_down(s, mode + away, odds)
            away += direction
            weight += term
            first += term * away
            second += term * away * away
            third += term * away * away * away
    first, second, third = first / weight, second / weight, third / weight
    return Moments(
        mode, weight, mode + first, second - first * first, third - first * (3 * second - 2 * first * first)
    )


cdef double first_guess(const Stratum *strata, Py_ssize_t n, double edge) noexcept nogil:
    """The log odds ratio of the pooled table, against that of its expected cells."""
    cdef double x = 0, y = 0, rest = 0, expected = 0
    cdef Py_ssize_t at
    for at in range(n):
        x, y, rest = x + strata[at].x, y + strata[at].y, rest + strata[at].rest
        expected += strata[at].x * strata[at].y / (strata[at].x + strata[at].y + strata[at].rest)
    return log(
        edge / expected * (rest + edge) / (rest + expected) * (x - expected) / (x - edge) * (y - expected) / (y - edge)
    )


cdef double find_tilt(const Stratum *strata, Py_ssize_t n, double edge, Moments *each, Moments *total) noexcept nogil:
    """Newton's method, kept inside a bracket. Leaves the moments of each count, and of their sum."""
    cdef double theta = first_guess(strata, n, edge), low = -INFINITY, high = INFINITY, odds, miss, moved = theta
    cdef Py_ssize_t at, _
    for _ in range(200):
        theta, odds, total[0] = moved, exp(moved), Moments(0, 0, 0, 0, 0)
        for at in range(n):
            each[at] = moments_of(strata[at], odds)
            total.mode += each[at].mode
            total.mean += each[at].mean
            total.variance += each[at].variance
            total.third += each[at].third
        miss = edge - total.mean
        # A convolution is exact under any tilt that comes near.
        if fabs(miss) <= (0.3 if total.variance <= <double>WIDEST_VARIANCE else 1e-5 * sqrt(total.variance)):
            break
        low, high = (theta, high) if miss > 0 else (low, theta)
        moved = theta + max(-2.0, min(2.0, miss / total.variance))
        if not low < moved < high:
            moved = (low + high) / 2
    return theta


cdef Py_ssize_t fill_terms(Stratum s, Moments moments, double odds, double *terms, double *lowest) noexcept nogil:
    """The tilted chances of the counts from `lowest` on, and how many there are."""
    cdef double k = moments.mode, term = 1 / moments.weight
    cdef Py_ssize_t n = 0
    while k > 0 and term > NEGLIGIBLE:
        term *= step_down(s, k, odds)
        k -= 1
    lowest[0] = k
    while n < ROOM // 2 and (term > NEGLIGIBLE or k <= moments.mode):
        terms[n] = term
        term *= step_up(s, k, odds)
        n, k = n + 1, k + 1
    return n


cdef double convolved_tail(
    const Stratum *strata, const Moments *each, Py_ssize_t n, double edge, double theta
) noexcept nogil:
    """The sum of the tilted chances beyond `edge`, away from the mean, each with its tilt from there undone."""
    cdef double sums[ROOM]
    cdef double longer[ROOM]
    cdef double terms[ROOM]
    cdef double odds = exp(theta), lowest = 0, own_lowest, total = 0, away
    cdef Py_ssize_t size = 1, n_terms, at, i, j, start
    sums[0] = 1
    for at in range(n):
        n_terms = fill_terms(strata[at], each[at], odds, terms, &own_lowest)
        for i in range(size + n_terms - 1):
            longer[i] = 0
        for j in range(n_terms):
            for i in range(size):
                longer[i + j] += terms[j] * sums[i]
        start, size = 0, size + n_terms - 1
        while size > 1 and longer[start] < NEGLIGIBLE:
            start, size = start + 1, size - 1
        while size > 1 and (longer[start + size - 1] < NEGLIGIBLE or size > ROOM // 2):
            size -= 1
        lowest += own_lowest + start
        for i in range(size):
            sums[i] = longer[start + i]
    for i in range(size):
        away = lowest + i - edge
        if (away > 0) == (theta > 0):
            total += sums[i] * exp(-theta * away)
    return total


cdef double log_normal_tail(double z) noexcept nogil:
    if z < 30:
        return log(erfc(z / sqrt(2.0)) / 2)
    return log1p(-1 / (z * z)) - z * z / 2 - log(z * sqrt(2 * M_PI))


cdef double log_tail(const Stratum *strata, Moments *each, Py_ssize_t n, double count) noexcept nogil:
    """For a count above 0 that the strata can reach."""
    cdef Moments total
    cdef double edge = count - 0.5
    cdef double theta = find_tilt(strata, n, edge, each, &total)
    cdef double log_scale = theta * (total.mode - edge), k, tail, root, spread = sqrt(total.variance)
    cdef Py_ssize_t at
    for at in range(n):
        k = each[at].mode
        log_scale += log_chance(Cells(k, strata[at].x - k, strata[at].y - k, strata[at].rest + k))
        log_scale += log(each[at].weight)
    if total.variance <= <double>WIDEST_VARIANCE:
        tail = log_scale + log(convolved_tail(strata, each, n, edge, theta))
        return min(tail, 0.0) if theta > 0 else log1p(-exp(tail))
    # Barndorff-Nielsen's r*, with Daniels' continuity correction. Near the mean it is 0 / 0, so use its limit.
    if fabs(theta * spread) < 0.1:
        return log_normal_tail(theta * spread + total.third / (6 * total.variance * spread))
    root = sqrt(-2 * log_scale) * (1 if theta > 0 else -1)
    return log_normal_tail(root + log(2 * sinh(theta / 2) * spread / root) / root)


def log_tails(
    const int64_t[:] counts not None,
    const int64_t[::1] offsets not None,
    const int64_t[:] x not None,
    const int64_t[:] y not None,
    const int64_t[:] n not None,
    const int32_t[::1] stop not None,
):
    """For each row, the log of the chance that the first cells of its tables add up to `counts[row]` or more.

    Its tables are `offsets[row]:offsets[row + 1]`, each with the margins `x` and `y` and the total `n`.
    """
    result = np.zeros(counts.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t room = np.diff(offsets).max(initial=0) + 1, row, at, used
    cdef char[::1] memory = np.empty(room * (sizeof(Stratum) + sizeof(Moments)), np.int8)
    cdef Stratum *strata = <Stratum *>&memory[0]
    cdef Moments *each = <Moments *>(strata + room)
    cdef int64_t count, forced, reach, left, right
    with nogil:
        for row in range(counts.shape[0]):
            if stopped(&stop[0]):
                break
            count, reach, used = counts[row], 0, 0
            for at in range(offsets[row], offsets[row + 1]):
                # Where the first cell cannot be 0 the last one can, and the two rise together.
                forced = max(0, x[at] + y[at] - n[at])
                count, left, right = count - forced, x[at] - forced, y[at] - forced
                if left and right:
                    strata[used] = Stratum(<double>left, <double>right, <double>(n[at] - left - right))
                    used, reach = used + 1, reach + min(left, right)
            if count > reach:
                out[row] = -INFINITY
            elif count > 0 and used == 1:
                left, right = <int64_t>strata.x, <int64_t>strata.y
                out[row] = tails_of(count, left, right, left + right + <int64_t>strata.rest).log_at_least
            elif count > 0:
                out[row] = log_tail(strata, each, used, <double>count)
    return result
