"""Expected counts within strata, read from the transactions of each rule's own items.

A group is the transactions of one basket size and one combination of kept values. Its key is one more than
that of the group whose baskets are one item smaller. A transaction's stratum is its key, less the number of
counted antecedent items that it holds.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from rulewood._kernels.bits cimport stopped

cdef enum:
    OWN_BITS = 16  # the commonest items share their bit of a signature with no other
    MOST_STEPS = 2000  # past this, counting on the index is cheaper


@cython.final
cdef class GroupedBaskets:
    """`baskets` are in order of group, `group_sizes` of each, and their items ascend.

    A cell is the transactions of one item in one group.
    """

    cdef const int64_t[::1] offsets, keys, group_sizes, item_counts
    cdef const int32_t[::1] codes
    cdef const uint8_t[::1] counted
    cdef const uint64_t[::1] bits  # by code
    cdef uint64_t[::1] signatures  # by transaction: the bits of its items
    cdef int32_t[::1] rows  # of each cell in turn
    cdef int64_t[::1] first_cells  # by code
    cdef int32_t[::1] cell_groups
    cdef int64_t[::1] cell_starts

    def __init__(self, baskets, group_sizes, keys, counted, item_counts, const int32_t[::1] stop not None):
        self.offsets, self.codes, self.counted = baskets.offsets, baskets.codes, counted.view(np.uint8)
        self.keys, self.group_sizes, self.item_counts = keys, group_sizes, item_counts
        ranks = np.argsort(np.argsort(-item_counts))
        places = np.where(ranks < OWN_BITS, ranks, OWN_BITS + ranks % (64 - OWN_BITS))
        self.bits = np.uint64(1) << places.astype(np.uint64)
        self.signatures = np.zeros(len(baskets), np.uint64)
        self.rows = np.zeros(len(baskets.codes), np.int32)
        cdef int64_t[::1] ends = np.cumsum(item_counts) - item_counts
        cdef Py_ssize_t row, at, code
        with nogil:
            for row in range(self.signatures.shape[0]):
                if stopped(&stop[0]):
                    break
                for at in range(self.offsets[row], self.offsets[row + 1]):
                    code = self.codes[at]
                    self.signatures[row] |= self.bits[code]
                    self.rows[ends[code]] = row
                    ends[code] += 1
        groups = np.repeat(np.arange(len(keys), dtype=np.int32), group_sizes).take(self.rows)
        item_starts = np.concatenate([[0], np.cumsum(item_counts)])
        is_start = np.zeros(len(groups) + 1, bool)
        is_start[1:len(groups)], is_start[item_starts] = groups[1:] != groups[:len(groups) - 1], True
        starts = np.flatnonzero(is_start)
        self.cell_starts, self.cell_groups = starts, groups[starts[:len(starts) - 1]]
        self.first_cells = np.searchsorted(starts, item_starts)

    def of_pairs(
        self, const int32_t[::1] left not None, const int32_t[::1] right not None, const int32_t[::1] stop not None
    ):
        """The expected counts, to the last bit as `assess` gives them. Adjacent rules share their antecedent's work."""
        expected = np.zeros(left.shape[0])
        cdef double[::1] out = expected
        cdef int64_t[::1] tally = np.zeros(self.bits.shape[0], np.int64)
        cdef int64_t[:, ::1] states = np.zeros((left.shape[0], 3), np.int64)
        cdef Py_ssize_t first = 0, end
        with nogil:
            while first < left.shape[0] and not stopped(&stop[0]):
                end = first + 1
                while end < left.shape[0] and left[end] == left[first]:
                    end += 1
                self.add_strata(left[first], &right[first], end - first, &tally[0], &states[first, 0], &out[first])
                first = end
        return expected

    cdef void add_strata(
        self, int32_t code, const int32_t *partners, Py_ssize_t n_partners, int64_t *tally, int64_t *states, double *out
    ) noexcept nogil:
        """The item's baskets are compared with those without it: one item smaller, if it is counted."""
        cdef int64_t *cursors = states
        cdef int64_t *tallied = states + n_partners  # the tally is never cleared
        cdef int64_t *together = tallied + n_partners  # in the item's last cell
        cdef Py_ssize_t cell, at, entry, other
        cdef int64_t x = 0, y, n, both
        cdef int32_t group, compared
        cdef bint shifts = self.counted[code], follows
        for at in range(n_partners):
            cursors[at], tallied[at] = self.first_cells[partners[at]], tally[partners[at]]
        for cell in range(self.first_cells[code], self.first_cells[code + 1]):
            group = compared = self.cell_groups[cell]
            follows = False
            if shifts:
                compared = group - 1 if group and self.keys[group - 1] + 1 == self.keys[group] else -1
                follows = cell > self.first_cells[code] and self.cell_groups[cell - 1] == compared
                for at in range(self.cell_starts[cell], self.cell_starts[cell + 1]):
                    for entry in range(self.offsets[self.rows[at]], self.offsets[self.rows[at] + 1]):
                        tally[self.codes[entry]] += 1
            n = (self.group_sizes[compared] if compared >= 0 else 0) - follows * x
            x = self.cell_starts[cell + 1] - self.cell_starts[cell]
            n += shifts * x
            for at in range(n_partners):
                both = tally[partners[at]] - tallied[at]
                y = both - follows * together[at]
                tallied[at], together[at] = tallied[at] + both, both
                other = cursors[at] = self.cell_from(partners[at], cursors[at], compared)
                if other < self.first_cells[partners[at] + 1] and self.cell_groups[other] == compared:
                    y += self.cell_starts[other + 1] - self.cell_starts[other]
                out[at] += x * <double>y / n

    cdef inline Py_ssize_t cell_from(self, int32_t code, Py_ssize_t low, int32_t group) noexcept nogil:
        """The item's first cell from `low` on whose group is at least this one."""
        cdef Py_ssize_t end = self.first_cells[code + 1]
        while low + 64 < end and self.cell_groups[low + 64] < group:
            low += 64
        while low + 8 < end and self.cell_groups[low + 8] < group:
            low += 8
        while low < end and self.cell_groups[low] < group:
            low += 1
        return low

    def surely_exceed(
        self,
        antecedents,
        const int32_t[::1] consequents not None,
        const double[::1] limits not None,
        const int32_t[::1] stop not None,
    ):
        """Flags rules whose expected count a few transactions show to be above their limit. Others' may be too."""
        cdef const int64_t[::1] offsets = antecedents.offsets
        cdef const int32_t[::1] codes = antecedents.codes
        flags = np.zeros(limits.shape[0], bool)
        cdef uint8_t[::1] out = flags.view(np.uint8)
        cdef Py_ssize_t at
        with nogil:
            for at in range(limits.shape[0]):
                if stopped(&stop[0]):
                    break
                out[at] = self.exceeds(&codes[offsets[at]], offsets[at + 1] - offsets[at], consequents[at], limits[at])
        return flags

    cdef bint exceeds(self, const int32_t *items, Py_ssize_t size, int32_t consequent, double limit) noexcept nogil:
        """Each transaction of the antecedent adds the consequent's share of its stratum, most in large baskets."""
        cdef Py_ssize_t at, cell, shift = 0, steps = MOST_STEPS
        cdef int32_t rarest = items[0], group, lowest
        cdef uint64_t signature = 0
        cdef int64_t x, y, most_n
        for at in range(size):
            shift += self.counted[items[at]]
            signature |= self.bits[items[at]]
            if self.item_counts[items[at]] < self.item_counts[rarest]:
                rarest = items[at]
        for cell in range(self.first_cells[rarest + 1] - 1, self.first_cells[rarest] - 1, -1):
            steps -= self.cell_starts[cell + 1] - self.cell_starts[cell]
            if steps < 0:
                break
            x = 0
            for at in range(self.cell_starts[cell], self.cell_starts[cell + 1]):
                if self.signatures[self.rows[at]] & signature == signature:
                    x += self.holds_all(self.rows[at], items, size, rarest)
            if not x:
                continue
            group = lowest = self.cell_groups[cell]
            most_n = self.group_sizes[group]
            while lowest and self.keys[lowest - 1] >= self.keys[group] - shift:
                lowest -= 1
                most_n += self.group_sizes[lowest]
            y = self.count_in_stratum(
                consequent, items, size, lowest, self.keys[group] - shift, shift, limit * most_n / x, &steps
            )
            limit -= x * <double>y / most_n
            if limit < 0:
                return True
        return False

    cdef inline int64_t count_in_stratum(
        self, int32_t code, const int32_t *items, Py_ssize_t size, int32_t lowest_group, int64_t stratum,
        Py_ssize_t shift, double enough, Py_ssize_t *steps,
    ) noexcept nogil:
        """A lower bound on the item's transactions there: it stops past `enough`, or when out of `steps`."""
        cdef Py_ssize_t cell, at, i
        cdef int64_t found = 0, held
        for cell in range(self.cell_from(code, self.first_cells[code], lowest_group), self.first_cells[code + 1]):
            if self.keys[self.cell_groups[cell]] > stratum + shift:
                break
            for at in range(self.cell_starts[cell], self.cell_starts[cell + 1]):
                held = 0
                for i in range(size):
                    if self.counted[items[i]]:
                        held += self.holds(self.rows[at], items[i])
                found += self.keys[self.cell_groups[cell]] - held == stratum
                steps[0] -= size
                if found > enough or steps[0] < 0:
                    return found
        return found

    cdef inline bint holds_all(self, int32_t row, const int32_t *items, Py_ssize_t size, int32_t known) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(size):
            if items[at] != known and not self.holds(row, items[at]):
                return False
        return True

    cdef inline bint holds(self, int32_t row, int32_t code) noexcept nogil:
        cdef uint64_t bit = self.signatures[row] & self.bits[code]
        if bit >> OWN_BITS == 0:
            return bit != 0
        cdef const int32_t *first = &self.codes[self.offsets[row]]
        cdef Py_ssize_t half, n = self.offsets[row + 1] - self.offsets[row]
        while n > 1:
            half = n >> 1
            first += half if first[half] <= code else 0
            n -= half
        return first[0] == code
