"""What ranking rules takes besides their search: places under caps, and a quick floor under expected counts."""

cimport cython

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memcpy

from rulewood._kernels.bits cimport bit_count, stopped
from rulewood._kernels.dispatch cimport Buffer

cdef enum:
    # Finding a group among a set's cells costs about as much as reading this many of them.
    CELLS_PER_SEARCH = 16


def give_places(const int32_t[:, ::1] groups not None, const int64_t[::1] caps not None):
    """Each column in turn takes a place in its group of every row, unless one already has that row's cap.

    Groups are numbered below the number of columns. Returns each column's place in the first row's group,
    from 1, or 0 for none.
    """
    places = np.zeros(groups.shape[1], np.int64)
    cdef int64_t[::1] out = places
    cdef int64_t[:, ::1] taken = np.zeros((groups.shape[0], groups.shape[1]), np.int64)
    cdef Py_ssize_t column, row
    with nogil:
        for column in range(groups.shape[1]):
            for row in range(groups.shape[0]):
                if taken[row, groups[row, column]] == caps[row]:
                    break
            else:
                for row in range(groups.shape[0]):
                    taken[row, groups[row, column]] += 1
                out[column] = taken[0, groups[0, column]]
    return places


@cython.final
cdef class ExpectedFloors:
    """Lower bounds on rules' `expected_count`, without their tables.

    A transaction's stratum is its group's key, less the antecedent's `counted` items that it holds. Counting each
    subset of those items tells, by inclusion and exclusion, how many of a group's transactions hold j of them.
    A `tight` floor counts the subsets with the consequent too, and is exact but for a margin. A loose one counts
    the consequent alone, and puts each group's holders of it in the strata where they add least.

    Adjacent rules with one antecedent share its strata. The keys that those span are laid end to end in slots.
    """

    cdef const int64_t[::1] x_offsets, y_offsets, keys, starts, stops, counts
    cdef const int32_t[::1] x_codes, y_codes, groups
    cdef const uint8_t[::1] counted
    cdef int32_t[::1] slots  # by group, from 1; 0 for one outside the antecedent's strata
    cdef int32_t[::1] spanned  # the groups that have a slot
    cdef int32_t[::1] firsts  # each stratum's first slot
    cdef double[::1] weights  # 1 / (n - 1), or 0 for a stratum of one
    cdef Py_ssize_t n_spanned, n_slots, n_strata, n_counted, n_sets, own
    cdef Buffer table, lines
    cdef bint tight

    def __init__(self, antecedents, consequents, counted, bint tight):
        self.x_offsets, self.x_codes = antecedents.offsets, antecedents.codes
        self.y_offsets, self.y_codes = consequents.offsets, consequents.codes
        self.counted, self.tight = counted.view(np.uint8), tight
        self.table, self.lines = Buffer(sizeof(int64_t)), Buffer(sizeof(double))

    cdef bint starts_run(self, Py_ssize_t rule) noexcept nogil:
        """If the rule's antecedent is not that of the one before, takes it as the current one."""
        cdef const int64_t *ends = &self.x_offsets[rule]
        cdef const int32_t *codes = &self.x_codes[ends[0]]
        cdef Py_ssize_t at, size = ends[1] - ends[0]
        if rule and ends[0] - (ends - 1)[0] == size and not memcmp(codes - size, codes, size * sizeof(int32_t)):
            return False
        self.n_counted = 0
        for at in range(size):
            self.n_counted += self.counted[codes[at]]
        self.n_sets = (1 << self.n_counted) + (self.n_counted < size)
        return True

    def sets_to_count(self):
        """Offsets and codes: each subset of the counted items, ending with the whole antecedent.

        They come once alone, and then with the consequent of each of the antecedent's rules; for a loose
        floor, only the empty one does.
        """
        cdef Buffer offsets = Buffer(sizeof(int64_t)), codes = Buffer(sizeof(int32_t))
        cdef Py_ssize_t rule
        with nogil:
            (<int64_t *>offsets.extend(1))[0] = 0
            for rule in range(self.x_offsets.shape[0] - 1):
                if self.starts_run(rule):
                    self.add_subsets(rule, 0, offsets, codes)
                self.add_subsets(rule, self.y_offsets[rule + 1] - self.y_offsets[rule], offsets, codes)
        return np.frombuffer(offsets.to_bytes(), np.int64), np.frombuffer(codes.to_bytes(), np.int32)

    cdef int add_subsets(self, Py_ssize_t rule, Py_ssize_t n_added, Buffer offsets, Buffer codes) except -1 nogil:
        cdef Py_ssize_t subset, at, bits, n, size = self.x_offsets[rule + 1] - self.x_offsets[rule]
        cdef const int32_t *items = &self.x_codes[self.x_offsets[rule]]
        cdef Py_ssize_t n_sets = self.n_sets if self.tight or not n_added else 1
        cdef int64_t *ends = <int64_t *>offsets.extend(n_sets)
        cdef int32_t *out
        for subset in range(n_sets):
            out, bits, n = <int32_t *>codes.extend(size + n_added), subset, 0
            for at in range(size):
                out[n] = items[at]
                n += 1 if subset + 1 == self.n_sets else bits & self.counted[items[at]]
                bits >>= self.counted[items[at]]
            memcpy(out + n, &self.y_codes[self.y_offsets[rule]], n_added * sizeof(int32_t))
            codes.size -= size - n
            ends[subset] = codes.size
        return 0

    def from_cells(self, cells, keys, const int32_t[::1] stop not None):
        """`cells` counts the `sets_to_count` by group, and `keys` has each group's key."""
        self.starts, self.stops, self.groups, self.counts = cells.starts, cells.stops, cells.groups, cells.counts
        self.slots, self.spanned, self.firsts = np.zeros((3, len(keys)), np.int32)
        self.keys, self.weights = keys, np.empty(len(keys))
        floors = np.zeros(self.x_offsets.shape[0] - 1)
        cdef double[::1] out = floors
        cdef Py_ssize_t rule, first_set = 0
        with nogil:
            for rule in range(out.shape[0]):
                if stopped(&stop[0]):
                    break
                if self.starts_run(rule):
                    self.set_strata(first_set)
                    first_set += self.n_sets
                out[rule] = (self.tight_floor(first_set) if self.tight else self.loose_floor(first_set)) * (1 - 1e-9)
                first_set += self.n_sets if self.tight else 1
        return floors

    cdef int set_strata(self, Py_ssize_t first_set) except -1 nogil:
        """There is one for each group that holds the antecedent. It spans that key and `n_counted` below it."""
        cdef Py_ssize_t at, whole = first_set + self.n_sets - 1, shift = self.n_counted
        cdef int32_t group, lower, last = -1
        for at in range(self.n_spanned):
            self.slots[self.spanned[at]] = 0
        self.own, self.n_strata = self.starts[whole], self.stops[whole] - self.starts[whole]
        self.n_spanned, self.n_slots = 0, 1
        for at in range(self.n_strata):
            group = self.groups[self.own + at]
            self.n_slots += min(self.keys[group] - self.keys[last], shift + 1) if at else shift + 1
            self.firsts[at] = self.n_slots - shift - 1
            for lower in range(max(last + 1, group - shift), group + 1):
                if self.keys[group] - self.keys[lower] <= shift:
                    self.slots[lower] = self.n_slots - 1 - (self.keys[group] - self.keys[lower])
                    self.spanned[self.n_spanned] = lower
                    self.n_spanned += 1
            last = group
        cdef const int64_t *by_held = self.count_by_held(first_set)
        cdef int64_t n
        for at in range(self.n_strata):
            n = self.in_stratum(by_held, at)
            self.weights[at] = 1.0 / (n - 1) if n > 1 else 0
        return 0 if self.tight else self.set_lines(by_held)

    cdef int set_lines(self, const int64_t *by_held) except -1 nogil:
        """The least that h holders of a consequent in one slot can add is convex in h: the highest of some lines.

        There is one for each j. Its slope is what a holder adds if it has j of the antecedent's items.
        """
        cdef Py_ssize_t at, j, other, width = self.n_slots, last = self.n_counted
        cdef double *slopes = <double *>self.lines.zeroed(2 * (last + 1) * width)
        cdef double *intercepts = slopes + (last + 1) * width
        cdef double saving
        for at in range(self.n_strata):
            for j in range(last + 1):
                # A transaction is no part of its own expectation.
                slopes[j * width + self.firsts[at] + j] = (self.counts[self.own + at] - (j == last)) * self.weights[at]
        for j in range(last + 1):
            for other in range(last + 1):
                for at in range(width if other != j else 0):
                    saving = max(0.0, slopes[j * width + at] - slopes[other * width + at])
                    intercepts[j * width + at] -= saving * by_held[other * width + at] * (1 + 1e-9)
        return 0

    cdef double loose_floor(self, Py_ssize_t consequent) except -1 nogil:
        cdef Py_ssize_t slot, line, n_lines = (self.n_counted + 1) * self.n_slots
        cdef int64_t *holders = <int64_t *>self.table.zeroed(self.n_slots)
        cdef const double *slopes = <const double *>self.lines.data
        cdef double least, expected = 0
        self.add_cells(consequent, holders)
        for slot in range(self.n_slots):
            least, line = 0, slot
            while line < n_lines:
                least = max(least, slopes[line] * holders[slot] + slopes[n_lines + line])
                line += self.n_slots
            expected += least
        return expected

    cdef double tight_floor(self, Py_ssize_t first_set) except -1 nogil:
        cdef int64_t *by_held = self.count_by_held(first_set)
        cdef int64_t *together = by_held + (self.n_counted + 1) * self.n_slots
        cdef Py_ssize_t at
        cdef int64_t both, count = 0, observed = 0
        cdef double expected = 0
        self.add_cells(first_set + self.n_sets - 1, together)
        for at in range(self.n_strata):
            both = together[self.firsts[at] + self.n_counted]
            expected += (self.counts[self.own + at] * self.in_stratum(by_held, at) - both) * self.weights[at]
            observed += both if self.weights[at] else 0
            count += both
        return expected * (<double>count / observed if observed else 1)

    cdef int64_t *count_by_held(self, Py_ssize_t first_set) except NULL nogil:
        """Row j has, by slot, those that hold exactly j counted items, and what these sets add to every subset.

        A spare row of zeros follows the last.
        """
        cdef Py_ssize_t subset, done, j, cell, width = self.n_slots
        cdef int64_t *table = <int64_t *>self.table.zeroed((self.n_counted + 2) * width)
        for subset in range(1 << self.n_counted):
            self.add_cells(first_set + subset, table + bit_count(subset) * width)
        for done in range(self.n_counted):  # inclusion and exclusion, by Horner's scheme
            for j in range(self.n_counted - 1, done - 1, -1):
                for cell in range(j * width, (j + 1) * width):
                    table[cell] -= table[cell + width]
        return table

    cdef inline int64_t in_stratum(self, const int64_t *by_held, Py_ssize_t stratum) noexcept nogil:
        cdef Py_ssize_t j
        cdef int64_t total = 0
        for j in range(self.n_counted + 1):
            total += by_held[j * self.n_slots + self.firsts[stratum] + j]
        return total

    cdef inline void add_cells(self, Py_ssize_t of_set, int64_t *by_slot) noexcept nogil:
        cdef Py_ssize_t at, n, half, cell = self.starts[of_set], end = self.stops[of_set]
        cdef const int32_t *groups = &self.groups[0]
        cdef const int32_t *slots = &self.slots[0]
        cdef const int64_t *counts = &self.counts[0]
        if end - cell <= CELLS_PER_SEARCH * self.n_spanned:
            for at in range(cell, end):
                if slots[groups[at]]:
                    by_slot[slots[groups[at]]] += counts[at]
            return
        for at in range(self.n_spanned):
            n = end - cell
            while n > 1:
                half = n >> 1
                cell += half if groups[cell + half] <= self.spanned[at] else 0
                n -= half
            if groups[cell] == self.spanned[at]:
                by_slot[slots[groups[cell]]] += counts[cell]
