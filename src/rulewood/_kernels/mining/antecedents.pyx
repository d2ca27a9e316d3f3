"""Branch and bound over antecedents, after Webb's OPUS search.

A node is an antecedent, and counting the items in its transactions gives all its rules at once. The search
goes deeper only while some item could still be the consequent of a wanted rule. Consequents of several items
are a further descent from the antecedent's node.

Where the root holds its transactions, `advance` searches depth first, on an explicit stack, so that it can pause
while its findings tighten the bounds. Where it does not, the caller counts many children in one pass over the
data, wherever that lies, and hands each to `visit`.
"""

cimport cython

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from rulewood._kernels.bits cimport fetch_add, lowest_bit, stopped
from rulewood._kernels.dispatch cimport Buffer
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.bounds cimport (
    MOST_LARGEST,
    Limits,
    Measure,
    compare_at_best,
    compare_with_cutoff,
    cutoff_of,
    keep_largest,
    passes_thresholds,
    score_of,
    sorts_after,
)
from rulewood._kernels.mining.last_level cimport (
    LastLevel,
    count_consequents,
    prepare_last_level,
    release_last_level,
    rows_are_cheaper,
)
from rulewood._kernels.mining.nodes cimport (
    MAX_DEPTH,
    PAST_DEPTH,
    Account,
    Item,
    Node,
    Root,
    Scratch,
    charge,
    halt,
    poll,
    release_node,
    reserve,
)
from rulewood._kernels.mining.projection cimport (
    Projector,
    ancestry_of,
    count_items,
    prepare_projector,
    project,
    release_projector,
    set_wanted,
)
from rulewood._kernels.mining.roles cimport (
    EXTENDS,
    FOLLOWS,
    WIDENS,
    Frame,
    Role,
    Scope,
    Values,
    drop_rare_items,
    has_frequent_consequent,
    inherit_roles,
    narrow_roles,
    value_with,
)
from rulewood._kernels.sorting cimport sort_codes

cdef enum:
    FEW_ROWS = 64
    # With more transactions, a product of two counts may be rounded.
    EXACT_PRODUCTS = 1 << 26


@cython.final
cdef class Bounds:
    """For rules of at least `min_size` items that must beat the `cutoffs`.

    `min_counts` has, by code, a count that any such rule with that item in its consequent reaches.
    """

    cdef Limits limits
    cdef list _arrays
    cdef readonly object needs

    def __init__(self, query, cutoffs, item_counts, int64_t n, min_counts, int64_t min_size):
        cdef Limits *limits = &self.limits
        cdef const uint8_t[::1] in_consequent = query.items.in_consequent.view(np.uint8)
        cdef const int64_t[::1] floors = min_counts
        self._arrays = []
        limits.measure = <Measure><int>(None, "leverage", "support", "confidence", "lift", "value").index(
            cutoffs.measure
        )
        limits.n, limits.min_count = n, min_counts.min(initial=INT32_MAX)
        limits.one_consequent = query.max_consequent == 1
        limits.min_confidence, limits.min_lift = query.min_confidence, query.min_plain_lift
        limits.lift_margin = 1 if n <= EXACT_PRODUCTS else 1 + 1e-15
        limits.item_counts = <const int64_t *>self._hold(item_counts, np.int64)
        limits.scores = <const double *>self._hold(cutoffs.scores, np.float64)
        limits.counts = <const int64_t *>self._hold(cutoffs.counts, np.int64)
        limits.sizes = <const int64_t *>self._hold(cutoffs.sizes, np.int64)
        limits.offsets = <const int64_t *>self._hold(cutoffs.antecedents.offsets, np.int64)
        limits.codes = <const int32_t *>self._hold(cutoffs.antecedents.codes, np.int32)
        limits.overall_cutoff = cutoffs.overall
        limits.consequent_cutoffs = <const int32_t *>self._hold(cutoffs.by_consequent, np.int32)
        limits.antecedent_cutoffs = <const int32_t *>self._hold(cutoffs.by_antecedent, np.int32)

        self.needs = np.full(len(item_counts), INT32_MAX, np.int32)
        cdef int32_t[::1] needs = self.needs
        cdef int32_t code, least = INT32_MAX
        for code in range(needs.shape[0]):
            if in_consequent[code] and limits.item_counts[code] >= floors[code]:
                needs[code] = _least_count(limits, code, floors[code], min_size)
                least = min(least, needs[code])
        limits.needs, limits.min_count = &needs[0], least

    cdef const void *_hold(self, array, dtype) except NULL:
        held = np.ascontiguousarray(array if len(array) else [0], dtype)
        cdef const uint8_t[::1] memory = held.view(np.uint8)
        self._arrays.append(held)
        return &memory[0]

    @property
    def min_count(self):
        """The least count of any wanted rule; more than any count if none is wanted."""
        return self.limits.min_count


cdef int32_t _least_count(const Limits *limits, int32_t code, int64_t floor, int64_t size) noexcept nogil:
    cdef int64_t count, too_low = floor - 1, enough = min(limits.item_counts[code], INT32_MAX - 1)
    if compare_at_best(limits, code, enough, 0, limits.min_count, size, INFINITY) < 0:
        return INT32_MAX
    while enough - too_low > 1:
        count = (too_low + enough) // 2
        if compare_at_best(limits, code, count, 0, limits.min_count, size, INFINITY) >= 0:
            enough = count
        else:
            too_low = count
    return enough


@cython.final
cdef class SharedRuleSearch:
    """What the threads of a pass share. It finds the rules of `span` among the root's items, whose `codes` go by rank.

    An antecedent belongs to the branch of its rarest item. Only the flagged `branches` are searched, and those in
    which larger rules might be wanted too are flagged in `unfinished`; both go by code.
    If `per_antecedent` is not 0, only about that many of the best rules of each antecedent are wanted.
    """

    cdef Root root
    cdef Scope scope
    cdef Frame frame  # of the root
    cdef const uint8_t[::1] branches
    cdef uint8_t[::1] unfinished
    cdef int64_t n_claimed
    cdef int32_t paused
    cdef list _arrays

    def __init__(self, Root root not None, codes not None, query, span, branches, unfinished, per_antecedent):
        cdef Scope *scope = &self.scope
        items = query.items
        self.branches, self.unfinished = branches.view(np.uint8), unfinished.view(np.uint8)
        self.root, self._arrays = root, [items.ancestors]
        scope.codes = self._hold(codes)
        scope.min_size, scope.max_size, scope.max_count = span.min_size, span.max_size, span.max_count
        scope.final_size, scope.max_consequent = query.max_size, query.max_consequent
        scope.non_redundant, scope.per_antecedent = query.non_redundant, per_antecedent
        scope.has_relations = items.limits_pairs
        scope.relations.across, scope.relations.within = self._hold(items.across), self._hold(items.within)
        scope.relations.ancestry = ancestry_of(items.ancestors)

        cdef const uint8_t[::1] parts = (
            items.in_antecedent[codes] * EXTENDS | items.in_consequent[codes] * FOLLOWS
        ).astype(np.uint8)
        cdef Py_ssize_t rank, n_items = root.node.n_items
        cdef int32_t count
        self.frame.roles = <Role *>reserve(&root.budget.account, &self.frame.role_memory, n_items * sizeof(Role))
        self.frame.min_count = span.min_count
        for rank in range(n_items):
            count = root.node.items[rank].count
            self.frame.roles[rank] = Role(count / <double>root.node.count, count, parts[rank])

    def __dealloc__(self):
        free(self.frame.role_memory.data)

    cdef const int32_t *_hold(self, codes) except? NULL:
        if codes is None or not len(codes):
            return NULL
        cdef const int32_t[::1] held = np.ascontiguousarray(codes)
        self._arrays.append(held)
        return &held[0]

    def resume(self):
        """Let the searchers go on after a pause."""
        self.paused = False


cdef struct Rows:
    # Row r holds `codes[offsets[r]:offsets[r + 1]]`
    const int64_t *offsets
    const int32_t *codes
    const double *values  # one for each code, or else
    const double *totals  # one for each row, where whole baskets are summed


cdef Rows rows_of(baskets, const double[::1] totals) except *:
    """Of `Baskets` that the caller keeps alive."""
    cdef const int64_t[::1] offsets = baskets.sets.offsets
    cdef const int32_t[::1] codes = baskets.sets.codes
    cdef const double[::1] values = baskets.values
    if totals is None:
        return Rows(&offsets[0], &codes[0], &values[0], NULL)
    return Rows(&offsets[0], &codes[0], NULL, &totals[0])


cdef Py_ssize_t add_values(
    const Rows *data, const int32_t *rows, Py_ssize_t n_rows, const uint8_t *is_summed, double *own, double *shared
) noexcept nogil:
    """Adds these rows to the sums of `Values`. Returns the entries read."""
    cdef Py_ssize_t at, entry, start, end, n_entries = 0
    cdef const int32_t *codes = data.codes
    cdef const double *values = data.values
    cdef double value
    for at in range(n_rows):
        start, end = data.offsets[rows[at]], data.offsets[rows[at] + 1]
        n_entries += end - start
        value = 0 if data.totals == NULL else data.totals[rows[at]]
        for entry in range(start, end if data.totals == NULL else start):
            own[codes[entry]] += values[entry]
            if is_summed[codes[entry]]:
                value += values[entry]
        for entry in range(start, end if value else start):
            shared[codes[entry]] += value
    return n_entries


@cython.final
cdef class RowScanner:
    """What takes a look at each transaction of a node: its distinct groups, and its sums of values.

    The `groups` of every node must be the positions of its transactions.
    """

    cdef Values values
    cdef Rows data
    cdef object _held
    cdef bint sums_one_column
    cdef double any_order_margin
    cdef const int64_t[::1] block_starts
    cdef double[:, ::1] sums  # `own` and `shared`; then, by position in the node, the sums of earlier blocks
    cdef uint8_t[::1] is_summed

    cdef int64_t min_distinct, round
    cdef const int32_t[::1] groups
    cdef int64_t[::1] seen

    cdef Scratch memory
    cdef int32_t *rows
    cdef Py_ssize_t n_rows

    def __init__(self, query, values, Py_ssize_t n_items, bint has_rows):
        if has_rows and query.distinct_groups is not None:
            self.groups, self.min_distinct = query.distinct_groups.codes, query.min_distinct
            self.seen = np.zeros(len(query.distinct_groups.values) + 1, np.int64)
        if values is None:
            return
        self.sums, self.is_summed = np.zeros((3, n_items)), np.zeros(n_items, np.uint8)
        self.any_order_margin = values.margin
        cdef bint baskets = values.terms.column == "basket_value", antecedent = values.terms.column == "items_value"
        self.values = Values(True, baskets, antecedent, &self.sums[0, 0], &self.sums[1, 0], values.margin)
        self.sums_one_column = baskets or (not antecedent and query.max_consequent == 1)
        if has_rows:
            self._held = values.copied
            self.data, self.block_starts = rows_of(self._held.baskets, self._held.totals), self._held.block_starts

    def __dealloc__(self):
        free(self.memory.data)

    cdef int select(self, Account *account, const Node *parent, Py_ssize_t at) except -1 nogil:
        """Takes the transactions in which the parent holds its item `at`."""
        cdef Py_ssize_t i, n = 0
        cdef uint64_t bits
        self.n_rows = parent.items[at].count
        self.rows = <int32_t *>reserve(account, &self.memory, self.n_rows * sizeof(int32_t))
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
        """Sets the `values` of the node's items, whose `codes` go by rank. Returns the entries read."""
        cdef Py_ssize_t at, n_entries
        for at in range(node.n_items):
            self.sums[0, codes[node.items[at].rank]] = self.sums[1, codes[node.items[at].rank]] = self.sums[2, at] = 0
        if self.sums_one_column and self.n_rows <= FEW_ROWS:
            return self.sum_block_by_block(node, codes)
        self.values.margin = self.any_order_margin
        for at in range(0 if self.values.sums_antecedent else n_antecedent, node.size):
            self.is_summed[path[at]] = True
        n_entries = self.add_rows(0, self.n_rows)
        for at in range(node.size):
            self.is_summed[path[at]] = False
        return n_entries

    cdef Py_ssize_t sum_block_by_block(self, const Node *node, const int32_t *codes) noexcept nogil:
        """The subsets of a few long baskets all tie. Adding in the order of the reported sums shows it."""
        cdef double *sums = self.values.shared if self.values.sums_baskets else self.values.own
        cdef Py_ssize_t at, row = 0, stop, block = 0, n_entries = 0
        cdef int32_t code
        self.values.margin = 1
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
                self.sums[2, at] += sums[code]
                sums[code] = 0 if row < self.n_rows else self.sums[2, at]
        return n_entries

    cdef inline Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        return add_values(
            &self.data, self.rows + first, stop - first, &self.is_summed[0], self.values.own, self.values.shared
        )


@cython.final
cdef class SavedNode:
    """A node without its transactions, set aside until its children are counted."""

    cdef Py_ssize_t size, n_items
    cdef Frame frame
    cdef Item *items
    cdef Role *roles  # by position

    def __dealloc__(self):
        free(self.items)
        free(self.roles)


@cython.final
cdef class Child:
    """A node yet to be visited. It needs the counts of the items of these `ranks` among the holders of its `path`."""

    cdef SavedNode parent
    cdef Py_ssize_t at
    cdef uint8_t part
    cdef readonly tuple path  # the codes of the antecedent, and then of any consequent items
    cdef readonly Py_ssize_t n_antecedent, count
    cdef readonly object ranks


cdef struct Counted:
    # What the caller counted for a child
    const int32_t *columns  # by rank
    const int32_t *counts  # by column, as the two sums of `Values` are
    const double *own
    const double *shared


@cython.final
cdef class RuleSearcher:
    """One thread's state. It claims the root's items one by one, commonest first."""

    cdef SharedRuleSearch shared
    cdef const Scope *scope
    cdef const Limits *limits
    cdef Account *account
    cdef RowScanner scanner
    cdef Projector projector
    cdef LastLevel last_level
    cdef Node *nodes  # by depth, as `frames` is; the root is at 0
    cdef Frame *frames
    cdef int32_t *path  # codes
    cdef int32_t *ascending  # scratch, as `numbers` is
    cdef double *numbers
    cdef Py_ssize_t depth, n_levels
    cdef int64_t branch, cost, n_visited
    cdef Buffer found_antecedents, found_consequents, found_numbers

    def __init__(self, SharedRuleSearch shared not None, query, values):
        cdef Py_ssize_t n_items = shared.root.node.n_items
        cdef Py_ssize_t n_levels = min(n_items, shared.scope.max_size, MAX_DEPTH) + 1
        self.shared, self.scope, self.account = shared, &shared.scope, &shared.root.budget.account
        self.scanner = RowScanner(query, values, shared.branches.shape[0], shared.root.has_rows)
        self.found_antecedents, self.found_consequents = Buffer(sizeof(int32_t)), Buffer(sizeof(int32_t))
        self.found_numbers = Buffer(6 * sizeof(int64_t))
        self.nodes = <Node *>allocate(n_levels, sizeof(Node))
        self.frames = <Frame *>allocate(n_levels, sizeof(Frame))
        self.n_levels = n_levels
        self.nodes[0], self.frames[0] = shared.root.node, shared.frame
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

    @property
    def n_found(self):
        return self.found_numbers.size

    def take_found(self):
        """Removes the rules. Returns the codes of each side, and six rows of numbers with a column for each rule.

        They are the two sides' sizes, the rule's count, the two sides' counts, and the root's branch.
        """
        taken = (
            np.frombuffer(self.found_antecedents.to_bytes(), np.int32),
            np.frombuffer(self.found_consequents.to_bytes(), np.int32),
            np.frombuffer(self.found_numbers.to_bytes(), np.int64).reshape(-1, 6).T.copy(),
        )
        self.found_antecedents.size = self.found_consequents.size = self.found_numbers.size = 0
        return taken

    def advance(self, Bounds bounds not None, int64_t max_rules, int64_t max_cost):
        """Search until any thread has found that many rules or spent that many nanoseconds, roughly.

        Returns whether this thread has nothing left to do. Each node counts as a result in the budget.
        """
        cdef bint goes_on = True
        self.limits, self.cost, self.n_visited = &bounds.limits, 0, 0
        with nogil:
            while goes_on and not stopped(&self.shared.paused):
                goes_on = self.step()
                if self.found_numbers.size >= max_rules or self.cost >= max_cost:
                    self.shared.paused = True
            charge(self.account, self.n_visited, 0)
        return not goes_on

    cdef int step(self) except -1 nogil:
        """Goes to the current node's next child, or else back up. Returns False once no branch is left."""
        cdef Node *node = self.nodes + self.depth
        cdef Frame *frame = self.frames + self.depth
        cdef Py_ssize_t at
        cdef uint8_t part = EXTENDS
        if self.depth == 0:
            self.branch = fetch_add(&self.shared.n_claimed, 1)
            at = node.n_items - 1 - self.branch
            if at < 0:
                return False
        elif frame.n_to_widen:
            frame.n_to_widen -= 1
            at, part = frame.n_to_widen, WIDENS
        elif frame.n_to_extend > node.n_passed:
            frame.n_to_extend -= 1
            at = frame.n_to_extend
        else:
            self.depth -= 1
            return True
        if self.enter(at, part, NULL):
            self.descend(at)
        return True

    cdef inline bint may_play(self, Py_ssize_t at, uint8_t part) noexcept nogil:
        """Whether the current node's item `at` may be given that part."""
        cdef Item item = self.nodes[self.depth].items[at]
        if self.depth == 0 and not self.shared.branches[self.scope.codes[item.rank]]:
            return False
        return self.frames[self.depth].roles[item.rank].parts & part and item.count >= self.frames[self.depth].min_count

    cdef int enter(self, Py_ssize_t at, uint8_t part, const Counted *counted) except -1 nogil:
        """Makes the child in which the item `at` has that part, and notes the rules that one more item gives.

        Returns whether the child has children of its own to search.
        """
        cdef Node *node = self.nodes + self.depth + 1
        cdef Frame *frame = self.frames + self.depth + 1
        if not (self.may_play(at, part) and self.extend_path(at, part)):
            return False
        cdef uint8_t *unfinished = &self.shared.unfinished[self.path[0]]
        cdef bint is_last = node.size + 1 == self.scope.max_size
        # Unless that is known already, the last level also shows whether a later pass has anything to search.
        cdef bint only_rules = is_last and (unfinished[0] or self.scope.max_size == self.scope.final_size)
        self.count_beside_path(at, part, only_rules, counted)
        if is_last and not self.depth:
            # A branch has just this node, and a closer look would cost as much as its rules.
            unfinished[0] |= node.n_items > 1
            only_rules = True
        if only_rules:
            drop_rare_items(self.scope, self.limits, node, frame.x)
        if not has_frequent_consequent(self.scope, self.limits, node):
            return False

        frame.roles = <Role *>reserve(self.account, &frame.role_memory, self.nodes[0].n_items * sizeof(Role))
        inherit_roles(self.scope, node, frame, self.path[self.depth], part)
        if self.scanner.values.is_used and counted == NULL:
            self.cost += 3 * self.scanner.sum_values(node, self.scope.codes, self.path, frame.n_antecedent)
        if node.size + 1 >= self.scope.min_size:
            self.note_rules(node, frame)
        if only_rules or not self.has_wanted_children(node, frame):
            return False
        if is_last:
            unfinished[0] = True
        return not is_last

    cdef inline int extend_path(self, Py_ssize_t at, uint8_t part) except -1 nogil:
        """Starts the child. Returns False if it has too few transactions, or too few distinct groups."""
        cdef Node *parent = self.nodes + self.depth
        cdef Node *node = parent + 1
        cdef const Frame *above = self.frames + self.depth
        cdef Frame *frame = self.frames + self.depth + 1
        cdef int32_t code = self.scope.codes[parent.items[at].rank], count = parent.items[at].count
        if count < self.limits.min_count:
            return False
        if self.depth + 1 == self.n_levels:
            halt(self.account, PAST_DEPTH)
        poll(self.account)
        if parent.groups != NULL:
            self.scanner.select(self.account, parent, at)
            self.cost += count
            if not self.scanner.has_enough_groups():
                return False
        self.n_visited += 1
        self.path[self.depth], node.size, node.count = code, self.depth + 1, count
        if part == EXTENDS:
            frame.n_antecedent, frame.x, frame.y = node.size, count, self.limits.n
        else:
            frame.n_antecedent, frame.x = above.n_antecedent, above.x
            frame.y = max(count, above.y + self.limits.item_counts[code] - self.limits.n)
        return True

    cdef inline int count_beside_path(
        self, Py_ssize_t at, uint8_t part, bint only_rules, const Counted *counted
    ) except -1 nogil:
        """Fills the child's items. A longer antecedent's consequent may be any item; a consequent takes later ones."""
        cdef Node *parent = self.nodes + self.depth
        cdef Node *node = parent + 1
        cdef int32_t min_count = max(self.frames[self.depth].min_count, self.limits.min_count)
        set_wanted(&self.projector, min_count, part == EXTENDS)
        if counted != NULL:
            self.copy_counted(at, 0 if part == EXTENDS else at, min_count, counted)
        elif only_rules and part == EXTENDS and self.depth and not parent.as_lists:
            self.cost += count_consequents(&self.last_level, &self.projector.intersector, parent, at, node)
        else:
            self.cost += count_items(&self.projector, parent, at, node)
        self.cost += 50 + 10 * node.n_items
        return 0

    cdef bint has_wanted_children(self, Node *node, Frame *frame) noexcept nogil:
        cdef int32_t cutoff = self.limits.overall_cutoff
        cdef bint loses_ties = self.scope.max_consequent > 1 and self.limits.counts[cutoff] > 0 and sorts_after(
            self.limits, cutoff, self.path, frame.n_antecedent, self.ascending
        )
        return narrow_roles(self.scope, &self.scanner.values, self.limits, node, frame, loses_ties, self.numbers)

    cdef int descend(self, Py_ssize_t at) except -1 nogil:
        """Gives the child just entered its transactions, and makes it the current node."""
        self.depth += 1
        cdef Node *node = self.nodes + self.depth
        cdef const Role *roles = self.frames[self.depth].roles
        cdef LastLevel *last = &self.last_level
        cdef Py_ssize_t levels = self.scope.max_size - node.size
        last.has_table &= levels == 2
        last.by_rows = levels == 2 and rows_are_cheaper(last, node, roles)
        project(&self.projector, node - 1, at, node, 0 if last.by_rows else levels)
        if levels == 2 and not node.as_lists:
            prepare_last_level(last, self.account, self.limits, node, roles, self.scope.codes)
        return 0

    def root_children(self):
        """Where a search without transactions starts."""
        self.depth, self.frames[0].n_to_extend = 0, self.nodes[0].n_items
        return self.children(())

    def visit(
        self,
        Bounds bounds not None,
        Child child not None,
        const int32_t[::1] columns not None,
        const int32_t[::1] counts not None,
        const double[:, ::1] sums not None,
    ):
        """Notes the child's rules, and returns its own children.

        The item of rank r has the column `columns[r]` in `counts`, and in the two rows of `sum_beside`.
        """
        cdef Counted counted = Counted(&columns[0], &counts[0], &sums[0, 0], &sums[1, 0])
        self.limits = &bounds.limits
        self.restore(child)
        charge(self.account, 1, 0)
        if not self.enter(child.at, child.part, &counted):
            return []
        self.depth += 1
        return self.children(child.path)

    cdef list children(self, tuple path):
        """Saves the current node, and lists its children in the order of `step`."""
        cdef const Node *node = self.nodes + self.depth
        cdef SavedNode saved = SavedNode()
        saved.size, saved.n_items, saved.frame = self.depth, node.n_items, self.frames[self.depth]
        saved.items = <Item *>allocate(node.n_items, sizeof(Item))
        saved.roles = <Role *>allocate(node.n_items, sizeof(Role))
        shared_ranks = np.empty(node.n_items, np.int32)
        cdef int32_t[::1] ranks = shared_ranks
        cdef Py_ssize_t at
        for at in range(node.n_items):
            saved.items[at], ranks[at] = node.items[at], node.items[at].rank
            saved.roles[at] = saved.frame.roles[ranks[at]]
        cdef list children = []
        cdef Child child
        for part, first, end in (WIDENS, 0, saved.frame.n_to_widen), (EXTENDS, node.n_passed, saved.frame.n_to_extend):
            for at in reversed(range(first, end)):
                if self.may_play(at, part):
                    children.append(child := Child())
                    child.parent, child.at, child.part, child.ranks = saved, at, part, shared_ranks
                    child.path, child.count = (*path, self.scope.codes[ranks[at]]), node.items[at].count
                    child.n_antecedent = self.depth + 1 if part == EXTENDS else saved.frame.n_antecedent
        return children

    cdef int restore(self, Child child) except -1:
        """Makes the child's parent the current node. The root never changes."""
        cdef SavedNode saved = child.parent
        self.depth = saved.size
        cdef Frame *frame = self.frames + self.depth
        cdef Py_ssize_t at
        if self.depth:
            self.nodes[self.depth].items, self.nodes[self.depth].n_items = saved.items, saved.n_items
            frame.min_count, frame.n_antecedent = saved.frame.min_count, saved.frame.n_antecedent
            frame.x, frame.y = saved.frame.x, saved.frame.y
            for at in range(saved.n_items):
                frame.roles[saved.items[at].rank] = saved.roles[at]
            for at in range(self.depth):
                self.path[at] = child.path[at]
        return 0

    cdef int copy_counted(
        self, Py_ssize_t pivot, Py_ssize_t first, int32_t min_count, const Counted *counted
    ) except -1 nogil:
        cdef Node *parent = self.nodes + self.depth
        cdef Node *node = parent + 1
        cdef Values *values = &self.scanner.values
        cdef int32_t rank, column
        cdef Py_ssize_t at
        node.items, node.n_items = <Item *>reserve(self.account, &node.item_memory, parent.n_items * sizeof(Item)), 0
        for at in range(first, parent.n_items):
            rank = parent.items[at].rank
            column = counted.columns[rank]
            if at == pivot:
                node.n_passed = node.n_items
            elif counted.counts[column] >= min_count:
                node.items[node.n_items] = Item(rank, counted.counts[column], at)
                node.n_items += 1
                if values.is_used:
                    values.own[self.scope.codes[rank]] = counted.own[column]
                    values.shared[self.scope.codes[rank]] = counted.shared[column]
        return 0

    cdef inline double score(self, const Node *node, const Frame *frame, Item item, int64_t *y) noexcept nogil:
        """Of the rule that ends with this item; -inf if it is not wanted. Both are bounds for several items."""
        cdef const Limits *limits = self.limits
        cdef int32_t code = self.scope.codes[item.rank]
        cdef const Role *role = frame.roles + item.rank
        if not role.parts & FOLLOWS or not limits.needs[code] <= item.count <= self.scope.max_count:
            return -INFINITY
        if self.scope.non_redundant and node.size == frame.n_antecedent:
            if item.count / <double>frame.x <= role.confidence:
                return -INFINITY
        y[0] = max(item.count, frame.y + limits.item_counts[code] - limits.n)
        if not passes_thresholds(limits, item.count, frame.x, y[0]):
            return -INFINITY
        return score_of(limits, item.count, frame.x, y[0], value_with(&self.scanner.values, code, 0))

    cdef int note_rules(self, const Node *node, const Frame *frame) except -1 nogil:
        cdef const Limits *limits = self.limits
        cdef Py_ssize_t at, most = self.scope.per_antecedent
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
            self.path[node.size] = self.scope.codes[node.items[at].rank]
            cutoff = cutoff_of(limits, self.path[node.size])
            if frame.n_antecedent == 1:
                cutoff = min(cutoff, limits.antecedent_cutoffs[self.path[0]])
            order = compare_with_cutoff(limits, cutoff, score, node.items[at].count, node.size + 1)
            if order == 0:
                order = -sorts_after(limits, cutoff, self.path, frame.n_antecedent, self.ascending)
            if order >= 0:
                self.add_rule(frame.n_antecedent, node.size + 1, node.items[at].count, frame.x, y)
        return 0

    cdef int add_rule(
        self, Py_ssize_t n_antecedent, Py_ssize_t size, int64_t count, int64_t x, int64_t y
    ) except -1 nogil:
        """The path holds the antecedent and then the consequent, each in any order."""
        cdef int64_t *numbers = <int64_t *>self.found_numbers.extend(1)
        numbers[0], numbers[1] = n_antecedent, size - n_antecedent
        numbers[2], numbers[3], numbers[4], numbers[5] = count, x, y, self.branch
        _append_sorted(self.found_antecedents, self.path, n_antecedent)
        return _append_sorted(self.found_consequents, self.path + n_antecedent, size - n_antecedent)


cdef inline int _append_sorted(Buffer buffer, const int32_t *codes, Py_ssize_t size) except -1 nogil:
    sort_codes(<int32_t *>memcpy(buffer.extend(size), codes, size * sizeof(int32_t)), size)
    return 0


def count_beside(holders, baskets, Py_ssize_t start, Py_ssize_t end, int32_t[:, ::1] counts not None):
    """For each set from `start` to `end`, adds to its row of `counts` the items of the `baskets` that hold it."""
    cdef const int64_t[::1] firsts = holders.offsets, offsets = baskets.offsets
    cdef const int32_t[::1] rows = holders.codes, columns = baskets.codes
    cdef Py_ssize_t at, holder, entry
    cdef int32_t *out
    with nogil:
        for at in range(start, end):
            out = &counts[at, 0]
            for holder in range(firsts[at], firsts[at + 1]):
                for entry in range(offsets[rows[holder]], offsets[rows[holder] + 1]):
                    out[columns[entry]] += 1


def sum_beside(holders, baskets, totals, summed, Py_ssize_t start, Py_ssize_t end, double[:, :, ::1] sums not None):
    """The same for the two sums of `Values`. `summed` has, for each set, the columns whose values are shared."""
    cdef const int64_t[::1] firsts = holders.offsets, offsets = summed.offsets
    cdef const int32_t[::1] rows = holders.codes, columns = summed.codes
    cdef uint8_t[::1] is_summed = np.zeros(sums.shape[2], np.uint8)
    cdef Rows data = rows_of(baskets, totals)
    cdef Py_ssize_t at, entry
    with nogil:
        for at in range(start, end):
            for entry in range(offsets[at], offsets[at + 1]):
                is_summed[columns[entry]] = True
            add_values(
                &data, &rows[firsts[at]], firsts[at + 1] - firsts[at], &is_summed[0], &sums[at, 0, 0], &sums[at, 1, 0]
            )
            for entry in range(offsets[at], offsets[at + 1]):
                is_summed[columns[entry]] = False
