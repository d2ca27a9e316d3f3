"""Tails of the hypergeometric distribution, in log space and in bounded time for any counts.

A row is a 2 x 2 table, given as its first cell, its two margins and its total. Counts that fit no table
give NaN.
"""

from libc.math cimport INFINITY, M_PI, NAN, cos, erfc, exp, fabs, floor, lgamma, log, log1p, sinh, sqrt
from libc.stdint cimport int32_t, int64_t
import numpy as np
from rulewood._kernels.bits cimport stopped


cdef enum:
    EXACT = 56  # the largest total whose binomial coefficients are all exact doubles
    TABULATED = 1024
    LONGEST_SUM = 200  # a tail with more terms than this is integrated
    NEGLIGIBLE = 36  # e ** -36 is a double's precision
    DEGREE = 12
    NODES = 24

cdef double binomials[EXACT + 1][EXACT + 1]
cdef double stirling_errors[TABULATED]
cdef double nodes[NODES]
cdef double weights[NODES]


cdef inline double stirling_series(double k) noexcept nogil:
    cdef double r = 1 / k
    cdef double s = r * r
    return r * (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - s * (1.0 / 1188)))))


cdef void tabulate() noexcept:
    cdef int n, k
    for n in range(EXACT + 1):
        binomials[n][0] = 1
        for k in range(1, n + 1):
            binomials[n][k] = binomials[n - 1][k - 1] + binomials[n - 1][k]
    for k in range(1, 16):
        stirling_errors[k] = lgamma(k + 1) - k * log(k) + k - 0.5 * log(2 * M_PI * k)
    for k in range(16, TABULATED):
        stirling_errors[k] = stirling_series(k)


cdef void place_nodes() noexcept:
    """Gauss-Legendre nodes and weights on [0, 1], by Newton's method."""
    cdef int node, k, _
    cdef double x, value, previous, slope
    for node in range(NODES):
        x = cos(M_PI * (node + 0.75) / (NODES + 0.5))
        for _ in range(6):
            value, previous = 1, 0
            for k in range(1, NODES + 1):
                value, previous = ((2 * k - 1) * x * value - (k - 1) * previous) / k, value
            slope = NODES * (x * value - previous) / (x * x - 1)
            x -= value / slope
        nodes[node], weights[node] = (1 + x) / 2, 1 / ((1 - x * x) * slope * slope)


tabulate()
place_nodes()


cdef inline double stirling_error(double k) noexcept nogil:
    """log k! less Stirling's approximation of it."""
    return stirling_errors[<int>k] if k < <double>TABULATED else stirling_series(k)


cdef inline double stirling_root(double k) noexcept nogil:
    """The square of the root in Stirling's approximation; 0! needs none."""
    return 2 * M_PI * k if k > 0 else 1


cdef inline double deviance(double seen, double expected, double excess) noexcept nogil:
    """seen log(seen / expected) - excess, which cancels if written so where the two are close."""
    if seen == 0:
        return expected
    cdef double v = excess / (seen + expected)
    if fabs(v) > 0.1:
        return seen * log(seen / expected) - excess
    cdef double s = v * v
    cdef double series = 1.0 / 9 + s * (1.0 / 11 + s * (1.0 / 13 + s * (1.0 / 15)))
    return v * (excess + 2 * seen * s * (1.0 / 3 + s * (1.0 / 5 + s * (1.0 / 7 + s * series))))


cdef double log_chance(Cells t) noexcept nogil:
    """Of exactly this table. Log-factorials of billions would leave five digits; deviances leave them all."""
    cdef double x = t.a + t.b, y = t.a + t.c, not_x = t.c + t.d, not_y = t.b + t.d
    cdef double n = x + not_x
    cdef double share = 1 / n
    cdef double excess = (t.a * t.d - t.b * t.c) * share
    cdef double roots = stirling_root(x) * stirling_root(y) * stirling_root(not_x) * stirling_root(not_y)
    roots /= stirling_root(t.a) * stirling_root(t.b) * stirling_root(t.c) * stirling_root(t.d)
    return (
        0.5 * log(roots / stirling_root(n))
        + stirling_error(x) + stirling_error(y) + stirling_error(not_x) + stirling_error(not_y)
        - stirling_error(t.a) - stirling_error(t.b) - stirling_error(t.c) - stirling_error(t.d)
        - stirling_error(n)
        - deviance(t.a, x * y * share, excess) - deviance(t.b, x * not_y * share, -excess)
        - deviance(t.c, not_x * y * share, -excess) - deviance(t.d, not_x * not_y * share, excess)
    )


cdef double summed_tail(Cells t) noexcept nogil:
    cdef double term = 1, total = 1
    while term > 1e-17:
        t.a += 1
        t.d += 1
        term *= t.b * t.c / (t.a * t.d)
        total += term
        t.b -= 1
        t.c -= 1
    return total


cdef inline void add_cell_series(double *g, double z, double direction) noexcept nogil:
    """Subtract the Taylor series in s of log Gamma(z + 1/2 + direction s), but for its term s log z."""
    cdef double ratio = -direction / z, correction = 1 / (24 * z)
    cdef double power = ratio
    cdef int k
    g[1] += power * correction
    for k in range(2, DEGREE + 1):
        power *= ratio
        g[k] += power * (correction - z * (1.0 / (k * (k - 1))))


cdef double integrated_tail(Cells t) noexcept nogil:
    """By Euler-Maclaurin, for terms exp(g(s)) that fall slowly; every cell is then above 500."""
    cdef double g[DEGREE + 1]
    cdef double exponents[NODES]
    cdef int k, node
    for k in range(DEGREE + 1):
        g[k] = 0
    g[1] = log((t.b + 0.5) * (t.c + 0.5) / ((t.a + 0.5) * (t.d + 0.5)))
    add_cell_series(g, t.a + 0.5, 1)
    add_cell_series(g, t.b + 0.5, -1)
    add_cell_series(g, t.c + 0.5, -1)
    add_cell_series(g, t.d + 0.5, 1)

    cdef double reach = 2 * <double>NEGLIGIBLE / (sqrt(g[1] * g[1] - 4 * g[2] * <double>NEGLIGIBLE) - g[1])
    cdef double integral = 0
    for node in range(NODES):
        exponents[node] = 0
    for k in range(DEGREE, 0, -1):
        for node in range(NODES):
            exponents[node] = (exponents[node] + g[k]) * (reach * nodes[node])
    for node in range(NODES):
        integral += weights[node] * exp(exponents[node])

    cdef double f[6]  # the Taylor series of exp(g)
    cdef int j
    f[0] = 1
    for k in range(1, 6):
        f[k] = 0
        for j in range(1, k + 1):
            f[k] += j * g[j] * f[k - j]
        f[k] /= k
    return reach * integral + 0.5 - f[1] / 12 + f[3] / 120 - f[5] / 252


cdef double log_far_tail(Cells t) noexcept nogil:
    """Of a first cell at least this large, where that is past the mode."""
    cdef double slope = 1 - t.b * t.c / ((t.a + 1) * (t.d + 1))
    cdef double curvature = 1 / (t.a + 1) + 1 / (t.b + 1) + 1 / (t.c + 1) + 1 / (t.d + 1)
    cdef double terms = LONGEST_SUM
    cdef bint is_short = terms * (slope + curvature * terms / 2) > <double>NEGLIGIBLE
    return log_chance(t) + log(summed_tail(t) if is_short else integrated_tail(t))


cdef inline Cells cells_of(int64_t a, int64_t x, int64_t y, int64_t n) noexcept nogil:
    return Cells(<double>a, <double>(x - a), <double>(y - a), <double>(n - x - (y - a)))


cdef inline bint is_table(int64_t a, int64_t x, int64_t y, int64_t n) noexcept nogil:
    return 0 <= a <= x <= n and a <= y and y - a <= n - x


cdef Tails exact_tails(int64_t a, int64_t x, int64_t y, int64_t n) noexcept nogil:
    """By counting, so that 1/20 is 0.05 and not a neighbour of it."""
    cdef double ways = 0, all_ways = binomials[n][x]
    cdef int64_t k
    for k in range(a, min(x, y) + 1):
        ways += binomials[y][k] * binomials[n - y][x - k]
    return Tails(ways / all_ways, (all_ways - ways) / all_ways, log(ways / all_ways))


cdef Tails tails_of(int64_t a, int64_t x, int64_t y, int64_t n) noexcept nogil:
    if not is_table(a, x, y, n):
        return Tails(NAN, NAN, NAN)
    if n <= EXACT:
        return exact_tails(a, x, y, n)
    cdef Cells t = cells_of(a, x, y, n)
    cdef double logarithm, chance
    if t.a == 0 or t.d == 0:
        return Tails(1, 0, 0)
    # Only the tail that leads away from the mode is summed; the other is its complement.
    if (t.b + 1) * (t.c + 1) < t.a * t.d:
        logarithm = log_far_tail(t)
        chance = exp(logarithm)
        return Tails(chance, 1 - chance, logarithm)
    chance = exp(log_far_tail(Cells(t.b + 1, t.a - 1, t.d - 1, t.c + 1)))
    return Tails(1 - chance, chance, log1p(0 - chance))


cdef double quantile_of(int64_t x, int64_t y, int64_t n) noexcept nogil:
    cdef int64_t lowest = max(0, y - (n - x)), highest = min(x, y)
    if lowest == highest:
        return <double>lowest
    cdef double p = <double>x / n, q = <double>y / n
    # The Cornish-Fisher estimate is within a step or two.
    cdef double guess = x * q + 2.326348 * sqrt(x * q * (1 - p) * (1 - q)) + 0.735 * (1 - 2 * p) * (1 - 2 * q)
    cdef int64_t k = max(lowest, min(highest, <int64_t>(guess + 0.5)))
    cdef double beyond = 0.01 * (1 + 1e-12)  # a tail of exactly 1/100 must pass, however it was rounded
    while k < highest and tails_of(k + 1, x, y, n).at_least > beyond:
        k += 1
    while k > lowest and tails_of(k, x, y, n).at_least <= beyond:
        k -= 1
    return <double>k


cdef double two_sided_of(int64_t a, int64_t x, int64_t y, int64_t n) noexcept nogil:
    if not is_table(a, x, y, n):
        return NAN
    cdef Cells t = cells_of(a, x, y, n)
    if (t.a + 1) * (t.d + 1) < t.b * t.c:  # below the mode: mirror the table
        a, y = x - a, n - y
    elif (t.b + 1) * (t.c + 1) >= t.a * t.d:  # at the mode
        return 1
    # Find the least count that is likelier than this one; exact ties must survive rounding.
    cdef double level = log_chance(t) * (1 - 1e-13) + 1e-13
    cdef int64_t low = max(0, y - (n - x)), high = a, middle
    while low < high:
        middle = low + (high - low) // 2
        t = cells_of(middle, x, y, n)
        if (t.a + 1) * (t.d + 1) >= t.b * t.c or log_chance(t) > level:
            high = middle
        else:
            low = middle + 1
    return min(1.0, tails_of(a, x, y, n).at_least + tails_of(low, x, y, n).fewer)


def tails(
    const int64_t[:] a not None, const int64_t[:] x not None, const int64_t[:] y not None,
    const int64_t[:] n not None,
):
    """Three rows: the chance of a count of at least `a`, that of a smaller one, the log of the first."""
    result = np.empty((3, a.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t row
    cdef Tails found
    with nogil:
        for row in range(a.shape[0]):
            found = tails_of(a[row], x[row], y[row], n[row])
            out[0, row], out[1, row], out[2, row] = found.at_least, found.fewer, found.log_at_least
    return result


def quantile_99(
    const int64_t[:] a not None, const int64_t[:] x not None, const int64_t[:] y not None,
    const int64_t[:] n not None,
):
    """The least count that chance exceeds at most once in a hundred times, given each table's margins."""
    result = np.full(a.shape[0], np.nan)
    cdef double[::1] out = result
    cdef Py_ssize_t row
    with nogil:
        for row in range(a.shape[0]):
            if is_table(a[row], x[row], y[row], n[row]):
                out[row] = quantile_of(x[row], y[row], n[row])
    return result


def two_sided(
    const int64_t[:] a not None, const int64_t[:] x not None, const int64_t[:] y not None,
    const int64_t[:] n not None,
):
    """Fisher's two-sided p-value: the chance of a table that is no likelier than this one."""
    result = np.empty(a.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t row
    with nogil:
        for row in range(a.shape[0]):
            out[row] = two_sided_of(a[row], x[row], y[row], n[row])
    return result


# The upper tail of a sum of hypergeometric counts, one for each stratum: the exact conditional test.
#
# Each count is tilted by e ** (theta * count), with the theta that moves the mean of the sum to the tail's edge.
# The tail then lies in the middle of the tilted sum, however far out it was. A narrow tilted sum is convolved
# exactly. For a wide one the saddlepoint approximation is within 1%.


cdef enum:
    WIDEST_VARIANCE = 30  # of a sum that is convolved
    ROOM = 512  # several times the terms that are not negligible at that variance

cdef double TINY = 1e-17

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
        while term > TINY:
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
    while k > 0 and term > TINY:
        term *= step_down(s, k, odds)
        k -= 1
    lowest[0] = k
    while n < ROOM // 2 and (term > TINY or k <= moments.mode):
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
        while size > 1 and longer[start] < TINY:
            start, size = start + 1, size - 1
        while size > 1 and (longer[start + size - 1] < TINY or size > ROOM // 2):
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
