"""The depth-first searches for frequent, closed, maximal and generator itemsets: over items, and over rows.

Threads claim the root's items (pivots) one by one. When none is left they join the pivots still being
searched, and claim their children. Findings are ordered by pivot and child, so not by who found them.
The stack is explicit, so that a thread can pause.
"""

cimport cython

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memset

from rulewood._kernels.bits cimport bit_count, fetch_add, lowest_bit, stopped
from rulewood._kernels.dispatch cimport active_simd
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.expansion cimport (
    RW_LONGEST_PATH,
    Writer,
    rw_expand_avx2,
    rw_has_avx2,
    rw_prepare_avx2,
    rw_segment,
    write_closures,
    write_subsets,
    write_whole_sets,
)
from rulewood._kernels.mining.nodes cimport (
    MAX_DEPTH,
    PAST_DEPTH,
    Account,
    Budget,
    Item,
    Node,
    Root,
    Scratch,
    halt,
    poll,
    release_node,
    reserve,
)
from rulewood._kernels.mining.projection cimport (
    Ancestry,
    GroupCounter,
    Projector,
    ancestry_of,
    are_related,
    count_items,
    count_with_all,
    has_enough_groups,
    prepare_projector,
    project,
    release_projector,
    set_wanted,
)
from rulewood._kernels.mining.result_log cimport (
    Log,
    Segment,
    Step,
    cut_path,
    extend_path,
    note_path,
    note_whole_set,
    settle,
    start_segment,
)

rw_prepare_avx2()

cdef enum Kind:
    ALL
    CLOSED
    MAXIMAL
    GENERATORS

cdef enum:
    HUGE_PAGE = 1 << 21
    # A longer segment is cut, so that threads can share the writing of it.
    SEGMENT_SETS = 20000

cdef int64_t FINISHED = <int64_t>1 << 40


cdef class ResultLog:
    """`bytes_per_set` is the memory that each itemset will need, besides its codes."""

    cdef Log log

    def __init__(self, Budget budget not None, Py_ssize_t n_items, int64_t bytes_per_set):
        self.log.account, self.log.bytes_per_set = &budget.account, bytes_per_set
        self.log.path = <int32_t *>allocate(n_items, sizeof(int32_t))

    def __dealloc__(self):
        free(self.log.path)
        free(self.log.steps.data)
        free(self.log.segments.data)

    @property
    def found_by_all(self):
        """The itemsets that all the threads of the search have counted so far."""
        return self.log.account.results


@cython.final
cdef class SharedSearch:
    """What the threads share. `codes` and `capped` go by rank; the first `n_pivots` ranks start itemsets."""

    cdef Root root
    cdef const int32_t[::1] codes
    cdef const uint8_t[::1] capped
    cdef int64_t[::1] next_child
    cdef int64_t next_pivot

    def __init__(self, Root root not None, codes not None, capped not None, Py_ssize_t n_pivots):
        self.root, self.codes, self.capped = root, codes, capped
        self.next_child = np.zeros(n_pivots, np.int64)


@cython.final
cdef class Searcher:
    """One thread's state. For generators it finds a superset of them, with most other itemsets pruned."""

    cdef SharedSearch search
    cdef readonly ResultLog results
    cdef Log *log
    cdef Account *account
    cdef Kind kind
    cdef bint closures  # perfect extensions join the itemset, which items of other branches may rule out
    cdef Py_ssize_t max_size, max_capped, n_nodes
    cdef int64_t cost
    cdef Py_ssize_t depth  # of the node being searched: 0 for a pivot's, and -1 between pivots
    cdef Py_ssize_t pivot, next_joined, expected_child
    cdef Py_ssize_t *next_items  # by depth
    cdef const int32_t *codes
    cdef const uint8_t *capped
    cdef Node *nodes
    cdef Projector projector
    cdef object ancestors
    cdef Ancestry ancestry
    cdef GroupCounter groups

    def __init__(self, SharedSearch search not None, query):
        cdef Root root = search.root
        cdef Py_ssize_t n_items = root.node.n_items
        self.search, self.account = search, &root.budget.account
        self.results = ResultLog(root.budget, n_items, query.bytes_per_set)
        self.log, self.codes, self.capped = &self.results.log, &search.codes[0], &search.capped[0]
        self.kind = <Kind><int>("all", "closed", "maximal", "generators").index(query.kind)
        self.closures = self.kind == CLOSED or self.kind == MAXIMAL
        self.max_size, self.max_capped = query.max_size, query.max_capped
        self.depth = -1
        self.next_items = <Py_ssize_t *>allocate(min(n_items, MAX_DEPTH) + 1, sizeof(Py_ssize_t))
        self.nodes = <Node *>allocate(min(n_items, MAX_DEPTH) + 1, sizeof(Node))
        self.n_nodes = min(n_items, MAX_DEPTH) + 1

        self.ancestors, self.ancestry = query.ancestors, ancestry_of(query.ancestors)
        prepare_projector(&self.projector, self.account, n_items)
        set_wanted(&self.projector, query.min_count, self.closures)
        if root.node.groups != NULL:
            self.groups.needed = query.min_groups
            self.groups.seen = <int64_t *>allocate(query.n_groups + 1, sizeof(int64_t))

    def __dealloc__(self):
        cdef Py_ssize_t depth
        for depth in range(self.n_nodes):
            release_node(&self.nodes[depth])
        free(self.nodes)
        free(self.next_items)
        release_projector(&self.projector)
        free(self.groups.seen)

    def run(self, double cost, Py_ssize_t until=-1):
        """Search on for about this many nanoseconds. Returns whether this thread has nothing left to do.

        With `until`, it is done once that many pivots are claimed.
        """
        cdef int64_t most = <int64_t>min(cost, 1e18)
        cdef bint done = False
        self.cost = 0
        with nogil:
            while self.cost < most and not done:
                if self.depth >= 0:
                    self.search_pivot(most)
                else:
                    done = not self.take_pivot(until)
            settle(self.log)
        return done

    cdef int take_pivot(self, Py_ssize_t until) except -1 nogil:
        """Claims a pivot, or else joins one that is not finished. Returns whether there was one."""
        cdef Py_ssize_t n_pivots = self.search.next_child.shape[0]
        if 0 <= until <= fetch_add(&self.search.next_pivot, 0):
            return False
        self.pivot = fetch_add(&self.search.next_pivot, 1)
        cdef bint is_first = self.pivot < n_pivots
        if not is_first:
            while self.next_joined < n_pivots and fetch_add(&self.search.next_child[self.next_joined], 0) >= FINISHED:
                self.next_joined += 1
            if self.next_joined == n_pivots:
                return False
            self.pivot = self.next_joined
        cdef int32_t count = self.enter(&self.search.root.node, self.pivot, self.nodes)
        self.depth, self.expected_child = 0, 0 if is_first else -1
        if is_first:
            start_segment(self.log, <int64_t>self.pivot << 32)
            if count:
                note_path(self.log, count, self.log.length - self.nodes.n_optional, self.max_size)
        return True

    cdef Py_ssize_t claim_child(self) except -1 nogil:
        """The place of an item in the pivot's node; `n_items` if none is left."""
        cdef int64_t *next_child = &self.search.next_child[self.pivot]
        cdef int64_t child = fetch_add(next_child, 1)
        if child >= self.nodes.n_items - self.nodes.n_passed:
            fetch_add(next_child, FINISHED)
            return self.nodes.n_items
        if child != self.expected_child or self.log.segment.n_sets > SEGMENT_SETS:
            start_segment(self.log, (<int64_t>self.pivot << 32) + child + 1)
        self.expected_child = child + 1
        return self.nodes.n_passed + child

    cdef int search_pivot(self, int64_t most_cost) except -1 nogil:
        cdef Py_ssize_t at, depth = self.depth
        cdef Node *node
        cdef int32_t count
        while depth >= 0 and self.cost < most_cost:
            node = self.nodes + depth + 1
            at = self.next_items[depth] if depth else self.claim_child()
            if at == self.nodes[depth].n_items:
                depth -= 1
                continue
            self.next_items[depth] = at + 1
            if depth + 1 == self.n_nodes:
                halt(self.account, PAST_DEPTH)
            count = self.enter(node - 1, at, node)
            if count:
                note_path(self.log, count, self.log.length - node.n_optional, self.max_size)
            if node.n_items > node.n_passed:
                depth += 1
                self.next_items[depth] = node.n_passed
        self.depth = depth
        return 0

    cdef inline int32_t enter(self, const Node *parent, Py_ssize_t at, Node *node) except -1 nogil:
        """Makes `node` the parent's itemset with its item `at`. Returns the path's count if it is a finding."""
        cdef Item pivot = parent.items[at]
        poll(self.account)
        self.cost += 40
        node.n_items = node.n_passed = 0
        if self.groups.needed and not has_enough_groups(&self.groups, parent, at):
            return 0
        node.count, node.size, node.n_optional = pivot.count, parent.size + 1, parent.n_optional
        node.n_capped = parent.n_capped + self.capped[pivot.rank]
        cut_path(self.log, parent.size + parent.n_optional)
        extend_path(self.log, self.codes[pivot.rank])
        if parent.n_items == 1 or (node.size == self.max_size and not self.closures):
            return node.count
        if parent.as_lists or self.closures or at + 1 < parent.n_items:
            self.cost += count_items(&self.projector, parent, at, node)
        if not node.n_items:
            return node.count
        if self.closures:
            return self.close(parent, at, node)
        if self.ancestry.offsets != NULL:
            self.drop_relatives(node, self.codes[pivot.rank])
        self.sift(parent, node)
        if node.n_items and (self.groups.needed or (node.n_items > 1 and node.size + 1 < self.max_size)):
            project(&self.projector, parent, at, node, self.max_size - node.size)
        return node.count

    cdef void drop_relatives(self, Node *node, int32_t code) noexcept nogil:
        cdef Py_ssize_t at, kept = 0
        for at in range(node.n_items):
            node.items[kept] = node.items[at]
            kept += not are_related(&self.ancestry, code, self.codes[node.items[at].rank])
        node.n_items = kept

    cdef inline void sift(self, const Node *parent, Node *node) noexcept nogil:
        """Takes out of the node's items those that need no branch of their own."""
        cdef Py_ssize_t at, kept = 0
        cdef Item item
        for at in range(node.n_items):
            item = node.items[at]
            if self.capped[item.rank]:
                if node.n_capped == self.max_capped:
                    continue
            elif self.kind == GENERATORS:
                if item.count == node.count:
                    continue
                if not parent.as_lists and item.count == parent.items[item.place].count:
                    continue
            elif item.count == node.count and self.ancestry.offsets == NULL:
                extend_path(self.log, ~self.codes[item.rank])
                node.n_optional += 1
                continue
            node.items[kept] = item
            kept += 1
        node.n_items = kept

    cdef int32_t close(self, const Node *parent, Py_ssize_t at, Node *node) except -1 nogil:
        """The rest of `enter`, for closed and maximal itemsets."""
        cdef Py_ssize_t i, kept = node.n_passed
        for i in range(node.n_passed):
            if node.items[i].count == node.count:
                node.n_items = node.n_passed  # another branch has everything below here, with that item
                return 0
        for i in range(node.n_passed, node.n_items):
            if node.items[i].count == node.count:
                extend_path(self.log, self.codes[node.items[i].rank])
            else:
                node.items[kept] = node.items[i]
                kept += 1
        node.size = self.log.length
        node.n_items = kept if node.size < self.max_size else node.n_passed
        if node.n_items > max(node.n_passed, 1):
            project(&self.projector, parent, at, node, self.max_size - node.size + 1)
            if self.kind == MAXIMAL and not node.as_lists and node.n_items - node.n_passed > 1:
                return self.look_ahead(node)
        return node.count if node.size <= self.max_size and (self.kind == CLOSED or not kept) else 0

    cdef int32_t look_ahead(self, Node *node) except -1 nogil:
        """If all the extensions are frequent together, nothing else below the node can be maximal."""
        cdef bint maximal = False
        cdef int32_t count = count_with_all(&self.projector.intersector, node, &maximal)
        cdef Py_ssize_t at
        if count:
            for at in range(node.n_passed, node.n_items):
                extend_path(self.log, self.codes[node.items[at].rank])
            node.n_items = node.n_passed
        return count if maximal and self.log.length <= self.max_size else 0


# The search for closed and maximal itemsets over sets of rows (Close-by-One, with the table transposed).
#
# A node is a set of rows with the items that they share. A child adds a later row, and then every row that
# holds all the items left. If one of those is an earlier row, another branch has the child. A node costs as
# much as its parent has items, however many the data has; but the way to a frequent node leads through rare ones.
#
# Every thread visits each first row, and claims second rows one by one. A node is logged after its children,
# so of two itemsets the first is the one that is in the first row that holds only one of them.


@cython.final
cdef class RowMatrix:
    """`masks` has a bitset for each item, and `weight_digits` one for each binary digit of the rows' repeats."""

    cdef const uint64_t[:, ::1] masks
    cdef const uint64_t[:, ::1] weight_digits
    cdef readonly Py_ssize_t n_items, n_rows, words

    def __init__(self, masks not None, weight_digits not None, Py_ssize_t n_rows):
        self.masks, self.weight_digits, self.n_rows = masks, weight_digits, n_rows
        self.n_items, self.words = masks.shape

    def order(
        self,
        const int64_t[::1] offsets not None,
        const int32_t[::1] codes not None,
        const int32_t[::1] places not None,
        const int32_t[::1] stop not None,
    ):
        """The order in which the search over rows gives these closed itemsets. Code c is item `places[c]`."""
        cdef Py_ssize_t n = offsets.shape[0] - 1, at, entry, word, words = self.words, run = 1
        cdef uint64_t[:, ::1] tidsets = np.empty((n, words), np.uint64)
        cdef int64_t[:, ::1] orders = np.empty((2, n), np.int64)
        cdef const uint64_t *mask
        cdef uint64_t *tidset
        cdef bint side = 0
        with nogil:
            for at in range(n):
                if stopped(&stop[0]):
                    break
                orders[0, at], tidset = at, &tidsets[at, 0]
                memset(tidset, 255, words * sizeof(uint64_t))
                for entry in range(offsets[at], offsets[at + 1]):
                    mask = &self.masks[places[codes[entry]], 0]
                    for word in range(words):
                        tidset[word] &= mask[word]
            # A merge sort, since NumPy's sorts cannot be interrupted.
            while run < n and not stopped(&stop[0]):
                at = 0
                while at < n:
                    _merge(&orders[1 - side, at], &orders[side, at], run, min(2 * run, n - at), &tidsets[0, 0], words)
                    at += 2 * run
                side, run = 1 - side, 2 * run
        return np.asarray(orders[side])


cdef inline bint _comes_first(const uint64_t *a, const uint64_t *b, Py_ssize_t words) noexcept nogil:
    """Whether the first row that only one of the two has is in `a`."""
    cdef Py_ssize_t word = 0
    while word + 1 < words and a[word] == b[word]:
        word += 1
    cdef uint64_t differing = a[word] ^ b[word]
    return (a[word] & differing & (~differing + 1)) != 0


cdef void _merge(
    int64_t *out, const int64_t *runs, Py_ssize_t middle, Py_ssize_t end, const uint64_t *tidsets, Py_ssize_t words
) noexcept nogil:
    cdef Py_ssize_t at, left = 0, right = middle
    cdef bint from_left
    for at in range(end):
        from_left = right >= end or (
            left < middle and _comes_first(tidsets + runs[left] * words, tidsets + runs[right] * words, words)
        )
        out[at] = runs[left if from_left else right]
        left += from_left
        right += 1 - from_left


cdef inline int64_t weigh_rows(RowMatrix matrix, const uint64_t *a, const uint64_t *b) noexcept nogil:
    """The number of transactions that the rows in both `a` and `b` stand for."""
    cdef int64_t total = 0
    cdef Py_ssize_t digit, word
    for digit in range(matrix.weight_digits.shape[0]):
        for word in range(matrix.words):
            total += <int64_t>bit_count(a[word] & b[word] & matrix.weight_digits[digit, word]) << digit
    return total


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


cdef int _compare_segments(const void *a, const void *b) noexcept nogil:
    cdef int64_t first = (<const Segment *>a).order, second = (<const Segment *>b).order
    return (first > second) - (first < second)


cdef _empty(Py_ssize_t size, dtype):
    """A large array lies on whole huge pages, as the small pages at its ends would take most of the faults."""
    cdef Py_ssize_t width = np.dtype(dtype).itemsize
    if size * width < HUGE_PAGE:
        return np.empty(size, dtype)
    padded = np.empty(size + 2 * HUGE_PAGE // width, dtype)
    return padded[-padded.ctypes.data % HUGE_PAGE // width :][:size]


cdef class Expansion:
    """The arrays are complete once `write` has run on every part.

    With `closures`, no entry is optional and a path may be very long.
    """

    cdef list _logs
    cdef Segment *_segments
    cdef Py_ssize_t _n_segments, _longest, _largest, _max_size
    cdef bint _closures, _whole_sets
    cdef readonly object offsets, codes, counts

    def __init__(self, list logs not None, Py_ssize_t max_size, bint closures):
        cdef ResultLog results
        cdef Segment *segment
        cdef Py_ssize_t at, n_segments = 0, n_sets = 0, n_codes = 0
        self._logs, self._max_size, self._closures = logs, max_size, closures
        for results in logs:
            n_segments += results.log.n_segments
        self._segments = segment = <Segment *>allocate(n_segments, sizeof(Segment))
        for results in logs:
            self._whole_sets |= results.log.whole_sets
            self._longest = max(self._longest, results.log.longest)
            self._largest = max(self._largest, results.log.largest)
            for at in range(results.log.n_segments):
                segment[0] = (<Segment *>results.log.segments.data)[at]
                segment.steps = <const Step *>results.log.steps.data + segment.first_step
                n_sets += segment.n_sets
                n_codes += segment.n_codes
                segment += 1
        self._n_segments = n_segments
        qsort(self._segments, n_segments, sizeof(Segment), _compare_segments)
        self.offsets, self.counts = _empty(n_sets + 1, np.int64), _empty(n_sets, np.int64)
        self.codes = _empty(n_codes, np.int32)
        self.offsets[0] = 0

    def __dealloc__(self):
        free(self._segments)

    def write(self, Py_ssize_t part, Py_ssize_t n_parts, const int32_t[::1] stop not None):
        """Write the segments that start in this share of the codes."""
        cdef int64_t[::1] offsets = self.offsets, counts = self.counts
        cdef int32_t[::1] codes = self.codes
        cdef Py_ssize_t n_sorted = 0 if self._closures else (self._largest + 1) * (self._largest + 1)
        cdef int32_t[::1] scratch = np.zeros(2 * self._longest + 1 + n_sorted, np.int32)
        cdef int64_t low = codes.shape[0] * part // n_parts, high = codes.shape[0] * (part + 1) // n_parts
        cdef int64_t n_sets = 0, n_codes = 0
        cdef const Segment *segment
        cdef Py_ssize_t at
        cdef Writer writer
        cdef rw_segment for_vectors
        cdef bint in_vectors = rw_has_avx2(active_simd()) and self._longest <= min(self._max_size, RW_LONGEST_PATH)
        with nogil:
            for at in range(self._n_segments):
                segment = &self._segments[at]
                if low <= n_codes < high:
                    writer = Writer(
                        &offsets[n_sets + 1], &counts[n_sets], &codes[n_codes], n_codes,
                        n_codes + segment.n_codes, 0, self._max_size, &scratch[0], 0, &stop[0],
                    )
                    if self._whole_sets:
                        write_whole_sets(&writer, segment)
                    elif in_vectors:
                        for_vectors = rw_segment(
                            <const int32_t *>segment.steps, segment.n_steps, &codes[0], n_codes,
                            max(writer.last_code, high), writer.ends, writer.counts, writer.stop,
                        )
                        rw_expand_avx2(&for_vectors, self._longest)
                    elif self._closures:
                        write_closures(&writer, segment, &scratch[0])
                    else:
                        write_subsets(&writer, segment, &scratch[self._longest], self._longest, self._largest)
                n_sets += segment.n_sets
                n_codes += segment.n_codes
