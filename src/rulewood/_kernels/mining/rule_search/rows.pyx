"""What takes a look at each transaction of a node: its distinct groups, and its sums of values."""

import numpy as np

from libc.stdint cimport uint64_t
from libc.stdlib cimport free

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.mining.nodes cimport Budget, reserve

cdef enum:
    FEW_ROWS = 64


cdef class RowScanner:
    """One thread's state. The `groups` of every node must be the positions of its transactions."""

    def __init__(self, Budget budget not None, query, values, Py_ssize_t n_items):
        self.account = &budget.account
        if query.min_distinct:
            self.groups, self.min_distinct = query.distinct.codes, query.min_distinct
            self.seen = np.zeros(len(query.distinct.values) + 1, np.int64)
        if values is not None:
            self.sums_values, self.any_order_margin, self.block_starts = True, values.margin, values.block_starts
            self.sums_baskets = values.column == "basket_value"
            self.sums_antecedent = values.column == "items_value"
            self.sums_one_column = self.sums_baskets or (not self.sums_antecedent and query.max_consequent == 1)
            self.offsets, self.codes = values.baskets.sets.offsets, values.baskets.sets.codes
            self.values, self.totals = values.baskets.values, values.totals
            self.own, self.shared, self.earlier = np.zeros((3, n_items))
            self.is_summed = np.zeros(n_items, np.uint8)

    def __dealloc__(self):
        free(self.memory.data)

    cdef int select(self, const Node *parent, Py_ssize_t at) except -1 nogil:
        """Takes the transactions in which the parent holds its item `at`."""
        cdef Py_ssize_t i, n = 0
        cdef uint64_t bits
        self.n_rows = parent.items[at].count
        self.rows = <int32_t *>reserve(self.account, &self.memory, self.n_rows * sizeof(int32_t))
        if parent.as_lists:
            for i in range(self.n_rows):
                self.rows[i] = parent.groups[parent.occurrences[parent.items[at].place + i].row]
            return 0
        for i in range(<Py_ssize_t>parent.shape.words):
            bits = parent.bits[at * parent.shape.words + i]
            while bits:
                self.rows[n] = parent.groups[64 * i + lowest_bit(bits)]
                n += 1
                bits &= bits - 1
        return 0

    cdef bint has_enough_groups(self) noexcept nogil:
        cdef int64_t missing = self.min_distinct
        cdef Py_ssize_t at = 0, group
        self.round += 1
        while missing > 0 and at < self.n_rows:
            group = self.groups[self.rows[at]] + 1
            missing -= group > 0 and self.seen[group] != self.round
            self.seen[group] = self.round
            at += 1
        return missing <= 0

    cdef Py_ssize_t sum_values(
        self, const Node *node, const int32_t *codes, const int32_t *path, Py_ssize_t n_antecedent
    ) noexcept nogil:
        """Sets `own` and `shared` for the node's items, whose `codes` go by rank. Returns the entries read.

        Their sum is the value of the rule on the path, with that item added to its consequent.
        """
        cdef Py_ssize_t at, row = 0, stop, block = 0, n_entries = 0
        cdef double *sums = &self.shared[0] if self.sums_baskets else &self.own[0]
        cdef int32_t code
        for at in range(node.n_items):
            code = codes[node.items[at].rank]
            self.own[code] = self.shared[code] = self.earlier[at] = 0
        if self.sums_one_column and self.n_rows <= FEW_ROWS:
            # The subsets of a few long baskets all tie. Adding block by block, as the reported sums do, shows it.
            self.margin = 1
            while row < self.n_rows:
                while self.block_starts[block] <= self.rows[row]:
                    block += 1
                stop = row + 1
                while stop < self.n_rows and self.rows[stop] < self.block_starts[block]:
                    stop += 1
                n_entries += self.add_rows(row, stop)
                row = stop
                for at in range(node.n_items):
                    code = codes[node.items[at].rank]
                    self.earlier[at] += sums[code]
                    sums[code] = 0 if row < self.n_rows else self.earlier[at]
            return n_entries
        self.margin = self.any_order_margin
        for at in range(0 if self.sums_antecedent else n_antecedent, node.size):
            self.is_summed[path[at]] = True
        n_entries = self.add_rows(0, self.n_rows)
        for at in range(node.size):
            self.is_summed[path[at]] = False
        return n_entries

    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t at, entry, start, end, n_entries = 0
        cdef double *own = &self.own[0]
        cdef double *shared = &self.shared[0]
        cdef const uint8_t *is_summed = &self.is_summed[0]
        cdef const int32_t *items = &self.codes[0]
        cdef const double *values = &self.values[0]
        cdef double value
        for at in range(first, stop):
            start, end = self.offsets[self.rows[at]], self.offsets[self.rows[at] + 1]
            n_entries += end - start
            value = self.totals[self.rows[at]] if self.sums_baskets else 0
            if not self.sums_baskets:
                for entry in range(start, end):
                    own[items[entry]] += values[entry]
                    if is_summed[items[entry]]:
                        value += values[entry]
            if value:
                for entry in range(start, end):
                    shared[items[entry]] += value
        return n_entries
