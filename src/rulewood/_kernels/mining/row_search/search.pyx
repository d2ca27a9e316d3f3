"""The search for closed and maximal itemsets over sets of rows (Close-by-One, with the table transposed).

A node is a set of rows with the items that they share. A child adds a later row, and then every row that
holds all the items left. If one of those is an earlier row, another branch has the child. A node costs as
much as its parent has items, however many the data has; but the way to a frequent node leads through rare ones.

Every thread visits each first row, and claims second rows one by one. A node is logged after its children,
so of two itemsets the first is the one that is in the first row that holds only one of them.
"""

cimport cython

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from rulewood._kernels.bits cimport fetch_add, lowest_bit
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.budget cimport Account, Budget, Scratch, poll, reserve
from rulewood._kernels.mining.result_log cimport Log, ResultLog, note_whole_set, settle, start_segment
from rulewood._kernels.mining.row_search.matrix cimport RowMatrix, weigh_rows


cdef struct RowNode:
    int32_t *items  # ascending; without those that cannot become frequent below here
    Py_ssize_t n_items
    int64_t count
    uint64_t *rows
    uint64_t *untried  # the later rows that hold some of the items
    Scratch item_memory


@cython.final
cdef class SharedRowSearch:
    """What the threads share. `codes` ascend, and are those of the matrix's items."""

    cdef RowMatrix matrix
    cdef Budget budget
    cdef const int32_t[::1] codes
    cdef int64_t[::1] next_second_row

    def __init__(self, RowMatrix matrix not None, codes not None, Budget budget not None):
        self.matrix, self.codes, self.budget = matrix, codes, budget
        self.next_second_row = np.arange(1, matrix.n_rows + 1, dtype=np.int64)


@cython.final
cdef class RowSearcher:
    """One thread's state."""

    cdef SharedRowSearch search
    cdef RowMatrix matrix
    cdef readonly ResultLog results
    cdef Log *log
    cdef Account *account
    cdef bint maximal
    cdef int64_t min_count, cost
    cdef Py_ssize_t max_size, n_nodes, depth, first_row
    cdef RowNode *nodes
    cdef uint64_t *bits  # a spare set of rows, then those of the nodes

    def __init__(self, SharedRowSearch search not None, query):
        cdef Py_ssize_t at, words = search.matrix.words, n_nodes = search.matrix.n_rows + 2
        self.search, self.matrix, self.account = search, search.matrix, &search.budget.account
        self.results = ResultLog(search.budget, 0, query.bytes_per_set)
        self.log, self.first_row = &self.results.log, -1
        self.maximal, self.min_count, self.max_size = query.kind == "maximal", query.min_count, query.max_size
        self.bits = <uint64_t *>allocate((2 * n_nodes + 1) * words, sizeof(uint64_t))
        self.nodes = <RowNode *>allocate(n_nodes, sizeof(RowNode))
        self.n_nodes = n_nodes
        for at in range(n_nodes):
            self.nodes[at].rows = self.bits + (2 * at + 1) * words
            self.nodes[at].untried = self.nodes[at].rows + words
        cdef RowNode *root = self.nodes
        root.n_items = self.matrix.n_items
        root.items = <int32_t *>reserve(self.account, &root.item_memory, root.n_items * sizeof(int32_t))
        for at in range(root.n_items):
            root.items[at] = at

    def __dealloc__(self):
        cdef Py_ssize_t at
        for at in range(self.n_nodes):
            free(self.nodes[at].item_memory.data)
        free(self.nodes)
        free(self.bits)

    def run(self, double cost):
        """Search on for about this many nanoseconds. Returns whether this thread has nothing left to do."""
        self.cost = 0
        with nogil:
            while self.cost < cost and self.first_row < self.matrix.n_rows:
                poll(self.account)
                self.cost += 20
                if self.depth > 1:
                    self.try_next_row()
                elif self.depth:
                    self.claim_second_row()
                else:
                    self.first_row += 1
                    if self.first_row < self.matrix.n_rows:
                        self.enter(self.first_row)
            settle(self.log)
        return self.first_row == self.matrix.n_rows

    cdef int claim_second_row(self) except -1 nogil:
        """The claim after the last row is for logging the first row's own node."""
        cdef int64_t row = fetch_add(&self.search.next_second_row[self.first_row], 1)
        if row > self.matrix.n_rows:
            self.depth = 0
        elif row == self.matrix.n_rows:
            start_segment(self.log, (<int64_t>self.first_row << 32) + row)
            self.leave()
        elif (self.nodes[1].untried[row >> 6] >> (row & 63)) & 1:
            start_segment(self.log, (<int64_t>self.first_row << 32) + row)
            self.enter(row)
        return 0

    cdef inline int try_next_row(self) except -1 nogil:
        cdef uint64_t *untried = self.nodes[self.depth].untried
        cdef Py_ssize_t word, row
        for word in range(self.matrix.words):
            if untried[word]:
                row = 64 * word + lowest_bit(untried[word])
                untried[word] &= untried[word] - 1
                return self.enter(row)
        return self.leave()

    cdef int enter(self, Py_ssize_t row) except -1 nogil:
        """Goes down to the child with this row, if there is one."""
        cdef RowNode *parent = self.nodes + self.depth
        cdef RowNode *node = parent + 1
        cdef Py_ssize_t word, words = self.matrix.words
        node.items = <int32_t *>reserve(self.account, &node.item_memory, parent.n_items * sizeof(int32_t))
        _keep_items_of_row(self.matrix, parent, row, node)
        self.cost += parent.n_items + node.n_items * words
        if parent.count + 1 < self.min_count:
            self.drop_hopeless_items(parent, row, node)
        if not node.n_items:
            return 0
        _find_rows(self.matrix, node)
        for word in range(words):
            if node.rows[word] & ~parent.rows[word] & ~_rows_from(row, word):
                return 0
            node.untried[word] &= ~node.rows[word] & _rows_from(row, word)
        node.count = weigh_rows(self.matrix, node.rows, node.rows)
        if self.maximal and node.count >= self.min_count:
            memset(node.untried, 0, words * sizeof(uint64_t))
        self.depth += 1
        return 0

    cdef void drop_hopeless_items(self, const RowNode *parent, Py_ssize_t row, RowNode *node) noexcept nogil:
        """Those that stay rare even with all the later rows that hold them."""
        cdef Py_ssize_t at, word, kept = 0
        for word in range(self.matrix.words):
            self.bits[word] = parent.rows[word] | _rows_from(row, word)
        for at in range(node.n_items):
            node.items[kept] = node.items[at]
            kept += weigh_rows(self.matrix, &self.matrix.masks[node.items[at], 0], self.bits) >= self.min_count
        self.cost += 3 * node.n_items * self.matrix.words
        node.n_items = kept

    cdef int leave(self) except -1 nogil:
        cdef const RowNode *node = self.nodes + self.depth
        cdef int32_t *out
        cdef const int32_t *codes = &self.search.codes[0]
        cdef Py_ssize_t at
        self.depth -= 1
        if node.count < self.min_count or node.n_items > self.max_size:
            return 0
        if self.maximal and node.count > self.min_count and self.has_frequent_extension(node):
            return 0
        out = note_whole_set(self.log, node.count, node.n_items)
        for at in range(node.n_items):
            out[at] = codes[node.items[at]]
        return 0

    cdef bint has_frequent_extension(self, const RowNode *node) noexcept nogil:
        cdef Py_ssize_t item
        for item in range(self.matrix.n_items):
            self.cost += 3 * self.matrix.words
            if self.min_count <= weigh_rows(self.matrix, &self.matrix.masks[item, 0], node.rows) < node.count:
                return True
        return False


cdef inline uint64_t _rows_from(Py_ssize_t row, Py_ssize_t word) noexcept nogil:
    """One word of the set of this row and all later ones."""
    if word == row >> 6:
        return ~<uint64_t>0 << (row & 63)
    return ~<uint64_t>0 if word > row >> 6 else 0


cdef inline void _keep_items_of_row(
    RowMatrix matrix, const RowNode *parent, Py_ssize_t row, RowNode *node
) noexcept nogil:
    cdef const uint64_t *column = &matrix.masks[0, row >> 6]
    cdef Py_ssize_t at, kept = 0, words = matrix.words
    cdef int32_t item
    for at in range(parent.n_items):
        item = parent.items[at]
        node.items[kept] = item
        kept += (column[item * words] >> (row & 63)) & 1
    node.n_items = kept


cdef inline void _find_rows(RowMatrix matrix, RowNode *node) noexcept nogil:
    """Sets `rows` to those that hold all the node's items, and `untried` to those that hold any."""
    cdef Py_ssize_t at, word, words = matrix.words
    cdef const uint64_t *column
    cdef uint64_t with_all, with_any
    for word in range(words):
        column, with_all, with_any = &matrix.masks[0, word], ~<uint64_t>0, 0
        for at in range(node.n_items):
            with_all &= column[node.items[at] * words]
            with_any |= column[node.items[at] * words]
        node.rows[word], node.untried[word] = with_all, with_any
