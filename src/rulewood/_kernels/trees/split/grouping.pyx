"""Merges a categorical column's values into subsets."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.bits cimport stopped
from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.split.criteria cimport weighted_entropy
from rulewood._kernels.trees.split.column_histogram cimport MOST_GROUPED_VALUES, ColumnHistogram
from rulewood._kernels.trees.split.scoring cimport Split, c45_tolerance, information

MOST_VALUES = MOST_GROUPED_VALUES

cdef double TIE = 1e-9


@cython.final
cdef class Grouper:
    """Merges the two groups whose union loses least gain, down to two, and keeps the best stage.

    `charges[v, k]` is the cost in bits of naming one way to put v values in k groups.
    """

    def __cinit__(self, ColumnHistogram binned not None, const double[:, ::1] charges not None):
        self.binned = binned
        self.charges = charges
        self.width = binned.training.settings.width
        self.group_room = Buffer(sizeof(Group))
        self.count_room, self.loss_room = Buffer(sizeof(double)), Buffer(sizeof(double))

    cdef int best(self, double total, double missing, Split *split) except -1 nogil:
        """Score the histogram's best grouping, and give each of `groups` its `branch` in it."""
        cdef double known, gain, bits, before = self.binned.measure(0, self.binned.n_known, &known)
        cdef double least = self.binned.training.settings.min_leaf - c45_tolerance()
        cdef int64_t i, n_groups, n_heavy, n_best = 0
        self._start(total)
        for n_groups in range(self.n_values, 1, -1):
            if stopped(self.binned.training.stop):
                break
            if n_groups < self.n_values:
                self._merge_cheapest(<int32_t>n_groups, total)
            gain = before - self.charges[self.n_values, n_groups]
            bits, n_heavy = information(missing, total), 0
            for i in range(self.n_values):
                if self.groups[i].merged_into < 0:
                    gain -= self.groups[i].impurity
                    bits += self.groups[i].information
                    n_heavy += self.groups[i].weight >= least
            gain /= total
            if n_heavy < 2 or (gain <= 0 and n_groups < self.n_values):
                continue
            if not split.valid or gain / bits > split.score + c45_tolerance():
                split.valid, split.gain, split.score = True, max(gain, 0), max(gain, 0) / bits
                n_best = n_groups
        self._number_branches(n_best)
        return 0

    cdef int _start(self, double total) except -1 nogil:
        cdef int64_t i, j, n = self.binned.n_known
        cdef const void *table = self.binned.table.data
        cdef bint counted = self.binned.training.settings.counted
        self.n_values = n
        self.groups = <Group *>self.group_room.reserve(n)
        self.losses = <double *>self.loss_room.reserve(n * n)
        # The last row is for trying a union.
        self.counts = <double *>self.count_room.reserve((n + 1) * self.width)
        for i in range(n * self.width):
            self.counts[i] = (<const int32_t *>table)[i] if counted else (<const double *>table)[i]
        for i in range(n):
            self.groups[i].impurity = self.binned.measure(i, i + 1, &self.groups[i].weight)
            self.groups[i].information = information(self.groups[i].weight, total)
            self.groups[i].merged_into = -1
        for i in range(n):
            for j in range(i + 1, n):
                self._price(i, j)
            self._find_partner(i)
        return 0

    cdef void _price(self, int64_t first, int64_t second) noexcept nogil:
        cdef double *both = self.counts + self.n_values * self.width
        cdef double weight
        cdef int64_t k
        for k in range(self.width):
            both[k] = self.counts[first * self.width + k] + self.counts[second * self.width + k]
        self.losses[first * self.n_values + second] = (
            weighted_entropy(&self.binned.criterion, <const double *>both, self.width, &weight)
            - self.groups[first].impurity
            - self.groups[second].impurity
        )

    cdef void _find_partner(self, int64_t first) noexcept nogil:
        cdef const double *losses = self.losses + first * self.n_values
        cdef int64_t second, partner = -1
        for second in range(first + 1, self.n_values):
            if self.groups[second].merged_into < 0:
                if partner < 0 or losses[second] < losses[partner] - TIE:
                    partner = second
        self.groups[first].partner = <int32_t>partner

    cdef void _merge_cheapest(self, int32_t n_after, double total) noexcept nogil:
        cdef Group *groups = self.groups
        cdef int64_t i, kept = -1, gone, n = self.n_values
        cdef double least = 0
        for i in range(n):
            if groups[i].merged_into < 0 and groups[i].partner >= 0:
                if kept < 0 or self.losses[i * n + groups[i].partner] < least - TIE:
                    kept, least = i, self.losses[i * n + groups[i].partner]
        gone = groups[kept].partner
        for i in range(self.width):
            self.counts[kept * self.width + i] += self.counts[gone * self.width + i]
        groups[kept].impurity = weighted_entropy(
            &self.binned.criterion,
            <const double *>self.counts + kept * self.width,
            self.width,
            &groups[kept].weight,
        )
        groups[kept].information = information(groups[kept].weight, total)
        groups[gone].merged_into, groups[gone].merged_at = <int32_t>kept, n_after
        for i in range(n):
            if groups[i].merged_into < 0 and i != kept:
                self._price(min(i, kept), max(i, kept))
        for i in range(gone):
            if groups[i].merged_into < 0 and (
                groups[i].partner == gone
                or groups[i].partner == kept
                or (i < kept and self.losses[i * n + kept] < self.losses[i * n + groups[i].partner] + TIE)
            ):
                self._find_partner(i)

    cdef void _number_branches(self, int64_t n_groups) noexcept nogil:
        """Undo the merges past `n_groups`. A value only ever joins an earlier one."""
        cdef int32_t n_branches = 0
        cdef int64_t i
        for i in range(self.n_values):
            if self.groups[i].merged_into >= 0 and self.groups[i].merged_at >= n_groups:
                self.groups[i].branch = self.groups[self.groups[i].merged_into].branch
            else:
                self.groups[i].branch = n_branches
                n_branches += 1
