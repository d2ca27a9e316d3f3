"""Branch and bound over antecedents, after Webb's OPUS search.

A node is an antecedent, and counting the items in its transactions gives all its rules at once. The search
goes deeper only while some item could still be the consequent of a wanted rule. Consequents of several items
are a further descent from the antecedent's node. The stack is explicit, so that the search can pause while
its findings tighten the bounds.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free

from rulewood._kernels.bits cimport fetch_add, stopped
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.nodes cimport MAX_DEPTH, PAST_DEPTH, Account, charge, halt, poll, reserve
from rulewood._kernels.mining.nodes cimport Item, Node, release_node
from rulewood._kernels.mining.projection cimport (
    Projector,
    count_items,
    prepare_projector,
    project,
    release_projector,
    set_wanted,
)
from rulewood._kernels.mining.rule_search.bounds cimport (
    MOST_LARGEST,
    Bounds,
    Limits,
    compare_with_cutoff,
    cutoff_of,
    keep_largest,
    passes_thresholds,
    score_of,
    sorts_after,
)
from rulewood._kernels.mining.rule_search.found cimport FoundRules
from rulewood._kernels.mining.rule_search.frame cimport EXTENDS, FOLLOWS, WIDENS, Frame, Role
from rulewood._kernels.mining.rule_search.last_level cimport (
    LastLevel,
    count_consequents,
    prepare_last_level,
    release_last_level,
    rows_are_cheaper,
)
from rulewood._kernels.mining.rule_search.roles cimport (
    drop_rare_items,
    has_frequent_consequent,
    inherit_roles,
    narrow_roles,
)
from rulewood._kernels.mining.rule_search.rows cimport RowScanner, value_with
from rulewood._kernels.mining.rule_search.stage cimport Stage


@cython.final
cdef class RuleSearcher:
    """One thread's state. It claims the root's items one by one, commonest first."""

    cdef Stage stage
    cdef RowScanner scanner
    cdef readonly FoundRules found
    cdef Account *account
    cdef const Limits *limits
    cdef Projector projector
    cdef LastLevel last_level
    cdef Node *nodes  # by depth, as `frames` is; the root is at 0
    cdef Frame *frames
    cdef int32_t *path  # codes
    cdef int32_t *ascending  # scratch, as `numbers` is
    cdef double *numbers
    cdef Py_ssize_t depth, n_levels
    cdef uint8_t *is_cut  # the flag of the current branch
    cdef int64_t branch, cost, n_visited

    def __init__(self, Stage stage not None, RowScanner scanner not None):
        cdef Py_ssize_t n_items = stage.root.node.n_items, n_levels = min(n_items, stage.max_size, MAX_DEPTH) + 1
        self.stage, self.scanner, self.found = stage, scanner, FoundRules()
        self.account = &stage.root.budget.account
        self.nodes = <Node *>allocate(n_levels, sizeof(Node))
        self.frames = <Frame *>allocate(n_levels, sizeof(Frame))
        self.n_levels = n_levels
        self.nodes[0], self.frames[0] = stage.root.node, stage.frame
        self.path = <int32_t *>allocate(n_levels, sizeof(int32_t))
        self.ascending = <int32_t *>allocate(n_levels, sizeof(int32_t))
        self.numbers = <double *>allocate(n_items, sizeof(double))
        prepare_projector(&self.projector, self.account, n_items)

    def __dealloc__(self):
        cdef Py_ssize_t depth
        for depth in range(1, self.n_levels):
            release_node(&self.nodes[depth])
            free(self.frames[depth].role_memory.data)
        release_projector(&self.projector)
        release_last_level(&self.last_level)
        free(self.nodes)
        free(self.frames)
        free(self.path)
        free(self.ascending)
        free(self.numbers)

    def advance(self, Bounds bounds not None, int64_t max_rules, int64_t max_cost):
        """Search until any thread has found that many rules or spent that many nanoseconds, roughly.

        Returns whether this thread has nothing left to do. Each node counts as a result in the budget.
        """
        cdef bint goes_on = True
        self.limits, self.cost, self.n_visited = &bounds.limits, 0, 0
        with nogil:
            while goes_on and not stopped(&self.stage.paused):
                goes_on = self.step()
                if self.found.numbers.size >= max_rules or self.cost >= max_cost:
                    self.stage.paused = True
            charge(self.account, self.n_visited, 0)
        return not goes_on

    cdef int step(self) except -1 nogil:
        cdef Node *node = self.nodes + self.depth
        cdef Frame *frame = self.frames + self.depth
        if self.depth == 0:
            self.branch = fetch_add(&self.stage.n_claimed, 1)
            if self.branch >= node.n_items:
                return False
            self.is_cut = &self.stage.cut[self.stage.codes[node.n_items - 1 - self.branch]]
            if self.stage.opens[self.stage.codes[node.n_items - 1 - self.branch]]:
                self.enter(node.n_items - 1 - self.branch, EXTENDS)
        elif frame.n_to_widen:
            frame.n_to_widen -= 1
            self.enter(frame.n_to_widen, WIDENS)
        elif frame.n_to_extend > node.n_passed:
            frame.n_to_extend -= 1
            self.enter(frame.n_to_extend, EXTENDS)
        else:
            self.depth -= 1
        return True

    cdef int enter(self, Py_ssize_t at, uint8_t part) except -1 nogil:
        """Gives the item `at` of the current node that part, and notes the rules that one more item makes."""
        cdef Node *parent = self.nodes + self.depth
        cdef Node *node = parent + 1
        cdef Frame *above = self.frames + self.depth
        cdef Frame *frame = above + 1
        cdef Item pivot = parent.items[at]
        cdef int32_t code = self.stage.codes[pivot.rank], min_count = max(above.min_count, self.limits.min_count)
        if not above.roles[pivot.rank].parts & part or pivot.count < min_count:
            return 0
        if self.depth + 1 == self.n_levels:
            halt(self.account, PAST_DEPTH)
        poll(self.account)
        if parent.groups != NULL:
            self.scanner.select(parent, at)
            self.cost += pivot.count
            if not self.scanner.has_enough_groups():
                return 0
        self.n_visited += 1
        self.path[self.depth], node.size, node.count = code, self.depth + 1, pivot.count
        if part == EXTENDS:
            frame.n_antecedent, frame.x, frame.y = node.size, node.count, self.limits.n
        else:
            frame.n_antecedent, frame.x = above.n_antecedent, above.x
            frame.y = max(node.count, above.y + self.limits.item_counts[code] - self.limits.n)

        cdef bint is_last = node.size + 1 == self.stage.max_size
        # Unless it is already known, the last level also shows whether a larger size has anything to search.
        cdef bint only_rules = is_last and (self.is_cut[0] or self.stage.max_size == self.stage.final_size)
        set_wanted(&self.projector, min_count, part == EXTENDS)
        if only_rules and part == EXTENDS and self.depth and not parent.as_lists:
            self.cost += 50 + count_consequents(&self.last_level, &self.projector.intersector, parent, at, node)
        else:
            self.cost += 50 + count_items(&self.projector, parent, at, node)
        if is_last and not self.depth:
            # A branch has just this node, and a closer look would cost as much as its rules.
            self.is_cut[0] |= node.n_items > 1
            only_rules = True
        self.cost += 10 * node.n_items
        if only_rules:
            drop_rare_items(self.stage, self.limits, node, frame.x)
        if not has_frequent_consequent(self.stage, self.limits, node):
            return 0
        frame.roles = <Role *>reserve(self.account, &frame.role_memory, self.nodes[0].n_items * sizeof(Role))
        inherit_roles(self.stage, node, frame, code, part)
        if self.scanner.sums_values:
            self.cost += 3 * self.scanner.sum_values(node, self.stage.codes, self.path, frame.n_antecedent)
        if node.size + 1 >= self.stage.min_size:
            self.note_rules(node, frame)
        if only_rules:
            return 0
        cdef int32_t cutoff = self.limits.overall_cutoff
        cdef bint loses_ties = self.stage.max_consequent > 1 and self.limits.counts[cutoff] > 0 and sorts_after(
            self.limits, cutoff, self.path, frame.n_antecedent, self.ascending
        )
        if not narrow_roles(self.stage, self.scanner, self.limits, node, frame, loses_ties, self.numbers):
            return 0
        if is_last:
            self.is_cut[0] = True
            return 0
        return self.descend(at, node, frame)

    cdef int descend(self, Py_ssize_t at, Node *node, const Frame *frame) except -1 nogil:
        cdef LastLevel *last = &self.last_level
        cdef Py_ssize_t levels = self.stage.max_size - node.size
        last.table.is_current &= levels == 2
        last.by_rows = levels == 2 and rows_are_cheaper(last, node, frame.roles)
        project(&self.projector, node - 1, at, node, 0 if last.by_rows else levels)
        if levels == 2 and not node.as_lists:
            prepare_last_level(last, self.account, self.limits, node, frame.roles, self.stage.codes)
        self.depth += 1
        return 0

    cdef inline double score(self, const Node *node, const Frame *frame, Item item, int64_t *y) noexcept nogil:
        """Of the rule that ends with this item; -inf if it is not wanted. Both are bounds for several items."""
        cdef const Limits *limits = self.limits
        cdef int32_t code = self.stage.codes[item.rank]
        cdef const Role *role = frame.roles + item.rank
        if not role.parts & FOLLOWS or not limits.needs[code] <= item.count <= self.stage.max_count:
            return -INFINITY
        if self.stage.non_redundant and node.size == frame.n_antecedent:
            if item.count / <double>frame.x <= role.confidence:
                return -INFINITY
        y[0] = max(item.count, frame.y + limits.item_counts[code] - limits.n)
        if not passes_thresholds(limits, item.count, frame.x, y[0]):
            return -INFINITY
        return score_of(limits, item.count, frame.x, y[0], value_with(self.scanner, code, 0))

    cdef int note_rules(self, const Node *node, const Frame *frame) except -1 nogil:
        cdef const Limits *limits = self.limits
        cdef Py_ssize_t at, most = self.stage.per_antecedent
        cdef double score, least = -INFINITY
        cdef int64_t y = 0
        cdef int32_t cutoff
        cdef int order
        if 0 < most < node.n_items and most <= MOST_LARGEST:
            for at in range(node.n_items):
                self.numbers[at] = self.score(node, frame, node.items[at], &y)
            keep_largest(self.numbers, node.n_items, most)
            least = self.numbers[most - 1]
        for at in range(node.n_items):
            score = self.score(node, frame, node.items[at], &y)
            if score == -INFINITY or score < least:
                continue
            self.path[node.size] = self.stage.codes[node.items[at].rank]
            cutoff = cutoff_of(limits, self.path[node.size])
            if frame.n_antecedent == 1:
                cutoff = min(cutoff, limits.antecedent_cutoffs[self.path[0]])
            order = compare_with_cutoff(limits, cutoff, score, node.items[at].count, node.size + 1)
            if order == 0:
                order = -sorts_after(limits, cutoff, self.path, frame.n_antecedent, self.ascending)
            if order >= 0:
                self.found.add(
                    self.path, frame.n_antecedent, node.size + 1, node.items[at].count, frame.x, y, self.branch
                )
        return 0
