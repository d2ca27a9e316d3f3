"""Works out which items may still extend a node's antecedent, and which may be in a consequent."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

from rulewood._kernels.mining.bounds cimport Limits, compare_at_best, keep_largest
from rulewood._kernels.mining.nodes cimport Item, Node, Scratch
from rulewood._kernels.mining.projection cimport Ancestry, are_related


cdef enum:
    EXTENDS = 1  # it may join the antecedent
    FOLLOWS = 2  # it may be in the consequent of a longer antecedent
    WIDENS = 4  # it may be in a consequent of several items, with this antecedent


cdef struct Role:
    double confidence  # the best for this item of any antecedent on the path, the empty one included
    int32_t count
    uint8_t parts


cdef struct Frame:
    Role *roles  # by rank; valid for the items of this level's node
    Scratch role_memory
    int32_t min_count  # of any wanted rule below
    Py_ssize_t n_antecedent  # the path holds these, and then any consequent items
    int64_t x  # the antecedent's count
    int64_t y  # a lower bound on the count of the consequent items on the path
    Py_ssize_t n_to_extend  # the items before this position have yet to be tried in the antecedent
    Py_ssize_t n_to_widen  # and in the consequent


cdef struct Relations:
    const int32_t *across  # by code, as `within` is; NULL if unused
    const int32_t *within
    Ancestry ancestry


cdef struct Scope:
    # The rules that one pass looks for
    const int32_t *codes  # by rank
    Relations relations
    bint has_relations, non_redundant
    Py_ssize_t min_size, max_size
    Py_ssize_t final_size  # the `max_size` of the last pass
    Py_ssize_t max_consequent, per_antecedent
    int64_t max_count


cdef struct Values:
    # Sums over a node's transactions, for a search that ranks by value
    bint is_used, sums_baskets, sums_antecedent
    double *own  # by code: the item's own values
    double *shared  # and those, in its transactions, of the whole basket or of the path's items
    double margin  # times these sums, it bounds those that a rule is reported with


cdef inline double value_with(const Values *values, int32_t code, double more) noexcept nogil:
    """An upper bound on the value of the rule on the path, with this item in its consequent, plus `more`."""
    return (values.own[code] + values.shared[code] + more) * values.margin if values.is_used else 0


cdef inline uint8_t parts_beside(const Relations *relations, int32_t held, int32_t code) noexcept nogil:
    """The parts that an item may play in a rule that holds another. `across` takes that to be an antecedent's."""
    if relations.within != NULL and relations.within[held] != relations.within[code]:
        return 0
    if are_related(&relations.ancestry, held, code):
        return 0
    if relations.across != NULL and relations.across[held] == relations.across[code] >= 0:
        return EXTENDS
    return EXTENDS | FOLLOWS | WIDENS


cdef inline void drop_rare_items(const Scope *scope, const Limits *limits, Node *node, int64_t x) noexcept nogil:
    """Keeps those that are frequent enough to be consequents."""
    cdef int32_t least = <int32_t>(limits.min_confidence * x * (1 - 1e-12))
    cdef Py_ssize_t at, kept = 0
    cdef Item item
    for at in range(node.n_items):
        item = node.items[kept] = node.items[at]
        kept += item.count >= max(least, limits.needs[scope.codes[item.rank]])
    node.n_items = node.n_passed = kept


cdef inline bint has_frequent_consequent(const Scope *scope, const Limits *limits, const Node *node) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(node.n_items):
        if node.items[at].count >= limits.needs[scope.codes[node.items[at].rank]]:
            return True
    return False


cdef inline void inherit_roles(
    const Scope *scope, const Node *node, Frame *frame, int32_t held, uint8_t part
) noexcept nogil:
    """After the item `held` took that part. `FOLLOWS` then marks the items that may be added to the consequent here."""
    cdef const Role *above = (frame - 1).roles
    cdef Py_ssize_t at
    cdef Item item
    cdef uint8_t parts, allowed
    for at in range(node.n_items):
        item = node.items[at]
        if part == EXTENDS:
            parts = above[item.rank].parts & (FOLLOWS if at < node.n_passed else FOLLOWS | EXTENDS)
        else:
            parts = FOLLOWS if above[item.rank].parts & WIDENS else 0
        if scope.has_relations:
            allowed = parts_beside(&scope.relations, held, scope.codes[item.rank])
            parts &= FOLLOWS if allowed and part == WIDENS else allowed
        # The antecedent of a non-redundant rule is a generator: each of its items lowers its count.
        if scope.non_redundant and (item.count == node.count or item.count == above[item.rank].count):
            parts &= ~EXTENDS
        frame.roles[item.rank] = Role(above[item.rank].confidence, item.count, parts)


cdef inline double _most_value_added(
    const Scope *scope, const Values *values, const Node *node, const Frame *frame, double *numbers
) noexcept nogil:
    """By the items that a rule may gain besides one in its consequent."""
    cdef Py_ssize_t at, room = scope.final_size - node.size - 1
    if not values.is_used or values.sums_baskets:
        return 0
    if not values.sums_antecedent:
        room = min(room, scope.max_consequent - (node.size - frame.n_antecedent) - 1)
    for at in range(node.n_items):
        numbers[at] = values.own[scope.codes[node.items[at].rank]]
    return keep_largest(numbers, node.n_items, room)


cdef inline int64_t _most_rows_dropped(
    const Scope *scope, const Node *node, const Frame *frame, double *numbers
) noexcept nogil:
    """By any extension of the antecedent."""
    cdef Py_ssize_t at, n = 0
    for at in range(node.n_passed, node.n_items):
        numbers[n] = node.count - node.items[at].count
        n += frame.roles[node.items[at].rank].parts & EXTENDS
    return <int64_t>keep_largest(numbers, n, scope.final_size - node.size - 1)


cdef inline bint narrow_roles(
    const Scope *scope, const Values *values, const Limits *limits, Node *node, Frame *frame, bint loses_ties,
    double *numbers
) noexcept nogil:
    """Takes away the parts that lead to no wanted rule, and the items left without. Returns whether to go on.

    `loses_ties` says that the antecedent sorts after that of the overall cutoff. `numbers` is scratch.
    """
    cdef bint extends = node.size == frame.n_antecedent
    cdef bint widens = node.size - frame.n_antecedent + 2 <= scope.max_consequent
    cdef bint must_improve = scope.non_redundant and extends
    cdef int64_t count, misses, size = max(node.size + 2, scope.min_size)
    cdef int64_t dropped = _most_rows_dropped(scope, node, frame, numbers) if extends else 0
    cdef double value, added = _most_value_added(scope, values, node, frame, numbers)
    cdef Py_ssize_t at, n_following = 0, n_widening = 0
    cdef int32_t code
    cdef Role *role
    frame.min_count = INT32_MAX
    for at in range(node.n_items):
        role, code = frame.roles + node.items[at].rank, scope.codes[node.items[at].rank]
        if values.sums_baskets and value_with(values, code, 0) < limits.scores[limits.overall_cutoff]:
            role.parts = 0  # on either side, it leaves too few baskets
        if not role.parts & FOLLOWS:
            continue
        role.parts &= EXTENDS
        count, value = role.count, value_with(values, code, added)
        if count < limits.needs[code]:
            continue
        if widens and compare_at_best(limits, code, count, frame.x - count, frame.x, size, value) >= loses_ties:
            role.parts |= WIDENS
            n_widening += 1
        misses = max(0, frame.x - count - dropped)
        if must_improve:
            role.confidence = max(role.confidence, count / <double>frame.x)
        if extends and compare_at_best(limits, code, count, misses, limits.min_count + misses, size, value) >= 0:
            if not must_improve or widens or count / <double>(count + misses) > role.confidence:
                role.parts |= FOLLOWS
                n_following += 1
        if role.parts & ~EXTENDS:
            frame.min_count = min(frame.min_count, limits.needs[code])
    _drop_idle_items(node, frame, n_following > 0)
    frame.n_to_extend, frame.n_to_widen = node.n_items, node.n_items if n_widening > 1 else 0
    if n_widening > 1:
        node.n_passed = 0  # every item may have a child, which decides the form of the rows
    return n_widening > 1 or node.n_items > max(node.n_passed, 1)


cdef inline void _drop_idle_items(Node *node, Frame *frame, bint extends) noexcept nogil:
    """Keeps the items that have a part, those that cannot extend the antecedent first."""
    cdef Py_ssize_t at, n_items = node.n_items
    cdef Item item
    cdef Role *role
    node.n_items = node.n_passed = 0
    for at in range(n_items):
        item = node.items[at]
        role = frame.roles + item.rank
        if not extends or item.count < frame.min_count:
            role.parts &= ~EXTENDS
        if not role.parts:
            continue
        node.items[node.n_items] = item
        if not role.parts & EXTENDS:
            node.items[node.n_items], node.items[node.n_passed] = node.items[node.n_passed], item
            node.n_passed += 1
        node.n_items += 1
