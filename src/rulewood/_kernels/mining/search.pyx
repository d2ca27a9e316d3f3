"""The depth-first search for frequent, closed, maximal and generator itemsets.

Threads claim the root's items (pivots) one by one. When none is left they join the pivots still being
searched, and claim their children. Findings are ordered by pivot and child, so not by who found them.
"""

cimport cython

import numpy as np

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t
from libc.stdlib cimport free

from rulewood._kernels.bits cimport fetch_add
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.ancestry cimport Ancestry, ancestry_of, are_related
from rulewood._kernels.mining.budget cimport PAST_DEPTH, PAST_STEPS, Account, halt, poll
from rulewood._kernels.mining.groups cimport GroupCounter, has_enough_groups
from rulewood._kernels.mining.intersection cimport count_with_all
from rulewood._kernels.mining.node cimport Item, Node, release_node
from rulewood._kernels.mining.projection cimport (
    Projector,
    count_items,
    prepare_projector,
    project,
    release_projector,
    set_wanted,
)
from rulewood._kernels.mining.result_log cimport Log, ResultLog, cut_path, extend_path, note_path, settle, start_segment
from rulewood._kernels.mining.root cimport Root

cdef enum Kind:
    ALL
    CLOSED
    MAXIMAL
    GENERATORS

cdef enum:
    MAX_DEPTH = 1000
    # A longer segment is cut, so that threads can share the writing of it.
    SEGMENT_SETS = 20000

cdef int64_t FINISHED = <int64_t>1 << 40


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
    cdef int64_t steps_left
    cdef const int32_t *codes
    cdef const uint8_t *capped
    cdef Node *nodes
    cdef Projector projector
    cdef object ancestors
    cdef Ancestry ancestry
    cdef GroupCounter groups

    def __init__(self, SharedSearch search not None, query, max_steps=None):
        cdef Root root = search.root
        cdef Py_ssize_t n_items = root.node.n_items
        self.search, self.account = search, &root.budget.account
        self.results = ResultLog(root.budget, n_items, query.bytes_per_set)
        self.log, self.codes, self.capped = &self.results.log, &search.codes[0], &search.capped[0]
        self.kind = <Kind><int>("all", "closed", "maximal", "generators").index(query.kind)
        self.closures = self.kind == CLOSED or self.kind == MAXIMAL
        self.max_size, self.max_capped = query.max_size, query.max_capped
        self.steps_left = INT64_MAX if max_steps is None else max_steps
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
        release_projector(&self.projector)
        free(self.groups.seen)

    def run(self, Py_ssize_t until):
        """Claim pivots until the first `until` are taken; if that is all of them, help to finish them."""
        cdef int64_t *next_pivot = &self.search.next_pivot
        cdef int64_t *next_child = &self.search.next_child[0]
        cdef const Node *root = &self.search.root.node
        cdef Py_ssize_t pivot, n_pivots = self.search.next_child.shape[0]
        with nogil:
            while fetch_add(next_pivot, 0) < until:
                pivot = fetch_add(next_pivot, 1)
                if pivot < n_pivots:
                    self.share(root, pivot, next_child + pivot, True)
            if until == n_pivots:
                for pivot in range(n_pivots):
                    if fetch_add(next_child + pivot, 0) < FINISHED:
                        self.share(root, pivot, next_child + pivot, False)
            settle(self.log)

    cdef int share(self, const Node *root, Py_ssize_t pivot, int64_t *next_child, bint first) except -1 nogil:
        cdef Node *node = self.nodes
        cdef int64_t child, expected = 0 if first else -1, order = <int64_t>pivot << 32
        cdef int32_t count = self.enter(root, pivot, node)
        if first:
            start_segment(self.log, order)
            if count:
                note_path(self.log, count, self.log.length - node.n_optional, self.max_size)
        while True:
            child = fetch_add(next_child, 1)
            if child >= node.n_items - node.n_passed:
                fetch_add(next_child, FINISHED)
                return 0
            if child != expected or self.log.segment.n_sets > SEGMENT_SETS:
                start_segment(self.log, order + child + 1)
            expected = child + 1
            self.visit(node, node.n_passed + child)

    cdef int visit(self, Node *parent, Py_ssize_t at) except -1 nogil:
        cdef Node *node = parent + 1
        if node == self.nodes + self.n_nodes:
            halt(self.account, PAST_DEPTH)
        cdef int32_t count = self.enter(parent, at, node)
        if count:
            note_path(self.log, count, self.log.length - node.n_optional, self.max_size)
        for at in range(node.n_passed, node.n_items):
            self.visit(node, at)
        return 0

    cdef inline int32_t enter(self, const Node *parent, Py_ssize_t at, Node *node) except -1 nogil:
        """Makes `node` the parent's itemset with its item `at`. Returns the path's count if it is a finding."""
        cdef Item pivot = parent.items[at]
        poll(self.account)
        self.steps_left -= 1
        if self.steps_left < 0:
            halt(self.account, PAST_STEPS)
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
            count_items(&self.projector, parent, at, node)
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
