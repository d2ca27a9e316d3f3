"""Works out which items may still extend a node's antecedent, and which may be in a consequent."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

from rulewood._kernels.mining.nodes cimport Item, Node
from rulewood._kernels.mining.rule_search.bounds cimport Limits, compare_at_best, keep_largest
from rulewood._kernels.mining.rule_search.frame cimport EXTENDS, FOLLOWS, WIDENS, Frame, Role, parts_beside
from rulewood._kernels.mining.rule_search.rows cimport RowScanner, value_with
from rulewood._kernels.mining.rule_search.stage cimport Stage


cdef inline void drop_rare_items(Stage stage, const Limits *limits, Node *node, int64_t x) noexcept nogil:
    """Keeps those that are frequent enough to be consequents."""
    cdef int32_t least = <int32_t>(limits.min_confidence * x * (1 - 1e-12))
    cdef Py_ssize_t at, kept = 0
    cdef Item item
    for at in range(node.n_items):
        item = node.items[kept] = node.items[at]
        kept += item.count >= max(least, limits.needs[stage.codes[item.rank]])
    node.n_items = node.n_passed = kept


cdef inline bint has_frequent_consequent(Stage stage, const Limits *limits, const Node *node) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(node.n_items):
        if node.items[at].count >= limits.needs[stage.codes[node.items[at].rank]]:
            return True
    return False


cdef inline void inherit_roles(Stage stage, const Node *node, Frame *frame, int32_t held, uint8_t part) noexcept nogil:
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
        if stage.has_relations:
            allowed = parts_beside(&stage.relations, held, stage.codes[item.rank])
            parts &= FOLLOWS if allowed and part == WIDENS else allowed
        # The antecedent of a non-redundant rule is a generator: each of its items lowers its count.
        if stage.non_redundant and (item.count == node.count or item.count == above[item.rank].count):
            parts &= ~EXTENDS
        frame.roles[item.rank] = Role(above[item.rank].confidence, item.count, parts)


cdef inline double _most_value_added(
    Stage stage, RowScanner scanner, const Node *node, const Frame *frame, double *numbers
) noexcept nogil:
    """By the items that a rule may gain besides one in its consequent."""
    cdef Py_ssize_t at, room = stage.final_size - node.size - 1
    if not scanner.sums_values or scanner.sums_baskets:
        return 0
    if not scanner.sums_antecedent:
        room = min(room, stage.max_consequent - (node.size - frame.n_antecedent) - 1)
    for at in range(node.n_items):
        numbers[at] = scanner.own[stage.codes[node.items[at].rank]]
    return keep_largest(numbers, node.n_items, room)


cdef inline int64_t _most_rows_dropped(
    Stage stage, const Node *node, const Frame *frame, double *numbers
) noexcept nogil:
    """By any extension of the antecedent."""
    cdef Py_ssize_t at, n = 0
    for at in range(node.n_passed, node.n_items):
        numbers[n] = node.count - node.items[at].count
        n += frame.roles[node.items[at].rank].parts & EXTENDS
    return <int64_t>keep_largest(numbers, n, stage.final_size - node.size - 1)


cdef inline bint narrow_roles(
    Stage stage, RowScanner scanner, const Limits *limits, Node *node, Frame *frame, bint loses_ties, double *numbers
) noexcept nogil:
    """Takes away the parts that lead to no wanted rule, and the items left without. Returns whether to go on.

    `loses_ties` says that the antecedent sorts after that of the overall cutoff. `numbers` is scratch.
    """
    cdef bint extends = node.size == frame.n_antecedent
    cdef bint widens = node.size - frame.n_antecedent + 2 <= stage.max_consequent
    cdef bint must_improve = stage.non_redundant and extends
    cdef int64_t count, misses, size = max(node.size + 2, stage.min_size)
    cdef int64_t dropped = _most_rows_dropped(stage, node, frame, numbers) if extends else 0
    cdef double value, added = _most_value_added(stage, scanner, node, frame, numbers)
    cdef Py_ssize_t at, n_following = 0, n_widening = 0
    cdef int32_t code
    cdef Role *role
    frame.min_count = INT32_MAX
    for at in range(node.n_items):
        role, code = frame.roles + node.items[at].rank, stage.codes[node.items[at].rank]
        if not role.parts & FOLLOWS:
            continue
        role.parts &= EXTENDS
        count, value = role.count, value_with(scanner, code, added)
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
