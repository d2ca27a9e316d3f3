"""The margins of each rule's 2 x 2 table in each stratum, from the counts of sets by basket size.

A rule's `tested` items are compared among the transactions that hold its `base`. A transaction that holds
j of the tested items, and s other items, has size s + j. By inclusion and exclusion, the number with s other
items is the sum, over the subsets S of the tested items, of the |S|-th forward difference at size s of the
counts of S.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from rulewood._kernels.bits cimport bit_count, stopped

cdef enum:
    MOST_ITEMS = 30

cdef int64_t differences[MOST_ITEMS + 1][MOST_ITEMS + 1]  # [m][j]: the weight of size s + j in difference m

cdef void tabulate() noexcept:
    cdef int order, step
    differences[0][0] = 1
    for order in range(1, MOST_ITEMS + 1):
        for step in range(order + 1):
            differences[order][step] = (differences[order - 1][step - 1] if step else 0) - differences[order - 1][step]


tabulate()


cdef inline Py_ssize_t append(
    int32_t *out, Py_ssize_t filled, const int32_t *codes, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(start, stop):
        out[filled + at - start] = codes[at]
    return filled + stop - start


def sets_to_count(bases, tested, consequents, const uint8_t[::1] is_counted not None, const int64_t[::1] n_counted):
    """The offsets and codes of each rule's sets, in the order in which `margins` reads them.

    They are the antecedent, then for each subset of the counted tested items: it with the base, and that with
    the consequent. `is_counted` has a flag for each code of `tested`, and `n_counted` their sum for each rule.
    """
    cdef const int64_t[::1] base_at = bases.offsets, tested_at = tested.offsets, then_at = consequents.offsets
    cdef const int32_t[::1] base = bases.codes, items = tested.codes, then = consequents.codes
    n_sets = 1 + (2 << np.asarray(n_counted))
    offsets = np.zeros(n_sets.sum() + 1, np.int64)
    codes = np.empty((n_sets * (bases.sizes + tested.sizes + consequents.sizes)).sum(), np.int32)
    cdef int64_t[::1] ends = offsets
    cdef int32_t[::1] out = codes
    cdef Py_ssize_t row, at, start, done = 0, filled = 0
    cdef uint32_t mask, rest
    with nogil:
        for row in range(n_counted.shape[0]):
            filled = append(&out[0], filled, &base[0], base_at[row], base_at[row + 1])
            filled = append(&out[0], filled, &items[0], tested_at[row], tested_at[row + 1])
            done += 1
            ends[done] = filled
            for mask in range(<uint32_t>1 << n_counted[row]):
                start, rest = filled, mask
                filled = append(&out[0], filled, &base[0], base_at[row], base_at[row + 1])
                for at in range(tested_at[row], tested_at[row + 1]):
                    if is_counted[at]:
                        if rest & 1:
                            out[filled] = items[at]
                            filled += 1
                        rest >>= 1
                ends[done + 1] = filled
                filled = append(&out[0], filled, &out[0], start, filled)
                filled = append(&out[0], filled, &then[0], then_at[row], then_at[row + 1])
                done += 2
                ends[done] = filled
    return offsets, codes[:filled]


cdef inline Py_ssize_t first_from(
    const int32_t *groups, Py_ssize_t low, Py_ssize_t stop, int64_t group
) noexcept nogil:
    """The first place from `low` on whose group is at least `group`. It gallops, as that is often near."""
    cdef Py_ssize_t step = 1, high = low, middle
    while high < stop and groups[high] < group:
        low = high + 1
        high += step
        step *= 2
    high = min(high, stop)
    while low < high:
        middle = (low + high) >> 1
        if groups[middle] < group:
            low = middle + 1
        else:
            high = middle
    return low


def margins(
    cells,
    const int64_t[::1] n_counted not None,
    const int64_t[::1] keys not None,
    const int64_t[::1] first_groups not None,
    const int64_t[::1] group_stops not None,
    const int32_t[::1] stop not None,
):
    """For each rule, the strata in which its antecedent occurs, among groups `first_groups:group_stops`.

    `cells` counts the `sets_to_count` by group. A group's key is one more than that of the group whose baskets
    are one item smaller. Returns the rules' offsets, and for each stratum the group of its antecedents and
    three rows: the counts of the antecedent, the consequent and all transactions.
    """
    cdef const int64_t[::1] starts = cells.starts, stops = cells.stops, counts = cells.counts
    cdef const int32_t[::1] groups = cells.groups
    cdef Py_ssize_t n = n_counted.shape[0], row, own = 0, counted, at, place, near, size, step
    cdef int64_t[::1] firsts = np.empty(n, np.int64)
    offsets = np.zeros(n + 1, np.int64)
    cdef int64_t[::1] ends = offsets
    with nogil:
        for row in range(n):
            firsts[row] = first_from(&groups[0], starts[own], stops[own], first_groups[row])
            size = first_from(&groups[0], firsts[row], stops[own], group_stops[row]) - firsts[row]
            ends[row + 1] = ends[row] + size
            own += 1 + (2 << n_counted[row])
    strata, totals = np.empty(ends[n], np.int32), np.zeros((3, ends[n]), np.int64)
    cdef int32_t[::1] group_of = strata
    cdef int64_t[:, ::1] out = totals
    cdef int64_t *sums
    cdef int64_t group, lowest_key
    with nogil:
        own = 0
        for row in range(n):
            if stopped(&stop[0]):
                break
            for at in range(ends[row], ends[row + 1]):
                group_of[at] = groups[firsts[row] + at - ends[row]]
                out[0, at] = counts[firsts[row] + at - ends[row]]
            for counted in range(2 << n_counted[row]):
                own += 1
                size, sums, place = bit_count(counted >> 1), &out[2 - (counted & 1), 0], starts[own]
                for at in range(ends[row], ends[row + 1]):
                    group = group_of[at]
                    lowest_key = keys[group] - n_counted[row]
                    place = near = first_from(&groups[0], place, stops[own], group - n_counted[row])
                    while near < stops[own] and groups[near] <= group:
                        step = keys[groups[near]] - lowest_key
                        if 0 <= step <= size:
                            sums[at] += differences[size][step] * counts[near]
                        near += 1
            own += 1
    return offsets, strata, totals
