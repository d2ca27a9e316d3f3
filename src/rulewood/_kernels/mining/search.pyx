"""The depth-first search for frequent, closed, maximal and generator itemsets.

Threads claim the root's items (pivots) one by one. When none is left they join the pivots still being
searched, and claim their children. Findings are ordered by pivot and child, so not by who found them.
The stack is explicit, so that a thread can pause.
"""

cimport cython

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free

from rulewood._kernels.bits cimport fetch_add
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.ancestry cimport Ancestry, ancestry_of, are_related
from rulewood._kernels.mining.budget cimport PAST_DEPTH, Account, halt, poll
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
