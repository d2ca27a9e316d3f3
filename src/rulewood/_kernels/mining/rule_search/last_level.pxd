"""Counts the rules of the longest antecedents, in bitsets. Most nodes are there, and only consequents matter.

The antecedent's count x is known beforehand, and the thresholds and cutoffs then ask for a count that is linear
in x. A consequent that cannot reach it is not counted.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from rulewood._kernels.mining.nodes cimport Account, Scratch, reserve
from rulewood._kernels.mining.projection cimport Intersector
from rulewood._kernels.mining.nodes cimport Item, Node
from rulewood._kernels.mining.rule_search.bounds cimport CONFIDENCE, LEVERAGE, LIFT, Limits, cutoff_of
from rulewood._kernels.mining.rule_search.frame cimport FOLLOWS, Role

from rulewood._kernels.mining.rule_search.row_table cimport (
    RowTable,
    count_rows,
    fill_row_table,
    release_row_table,
    row_width,
)


cdef enum:
    MANY_CONSEQUENTS = 48
    FEW_WORDS = 8
    MAX_TABLE_BYTES = 8 << 20


cdef struct Demand:
    # A wanted rule has a count of at least `count`, `confidence` * x, and `excess` + `share` * x.
    double count, confidence, excess, share


cdef struct Consequent:
    Demand demand
    int32_t place  # in the parent


cdef struct LastLevel:
    Py_ssize_t n
    Consequent *consequents
    Demand least  # of any of them
    bint by_rows
    RowTable table  # of the parent's own parent, whose rows it shares
    Scratch memory


cdef inline void release_last_level(LastLevel *level) noexcept nogil:
    free(level.memory.data)
    release_row_table(&level.table)


cdef inline void _set_demand(Demand *demand, const Limits *limits, int32_t code) noexcept nogil:
    cdef double share = limits.item_counts[code] / <double>limits.n, cutoff = limits.scores[cutoff_of(limits, code)]
    cdef double confidence = max(limits.min_confidence, limits.min_lift * share)
    if limits.measure == CONFIDENCE or limits.measure == LIFT:
        confidence = max(confidence, cutoff if limits.measure == CONFIDENCE else cutoff * share)
    demand.count, demand.confidence, demand.share = limits.needs[code], confidence, share
    demand.excess = cutoff * limits.n if limits.measure == LEVERAGE else -INFINITY


cdef inline double _least_count(const Demand *demand, double x) noexcept nogil:
    """Less a margin for rounding."""
    return max(demand.count, demand.confidence * x, demand.excess + demand.share * x) - 0.01


cdef inline bint rows_are_cheaper(const LastLevel *level, const Node *parent, const Role *roles) noexcept nogil:
    """Compares the rough operations that each way needs for the children of a node not yet projected."""
    cdef const Node *above = parent - 1
    cdef double n_consequents = 0, child_rows = 0, width = row_width(above)
    cdef Py_ssize_t at
    if above.as_lists or above.shape.plain != above.shape.words or 64 * above.shape.words * width > MAX_TABLE_BYTES:
        return False
    for at in range(parent.n_items):
        n_consequents += roles[parent.items[at].rank].parts & FOLLOWS != 0
        child_rows += parent.items[at].count if at >= parent.n_passed else 0
    cdef double by_rows = child_rows * (width / 6 + 4)
    cdef double by_bitsets = 3 * n_consequents * (parent.n_items - parent.n_passed) * (parent.count // 64 + 1)
    # The node's siblings are likely to use the table too.
    cdef double filling = 0 if level.table.is_current else above.count * width / 8
    return n_consequents >= MANY_CONSEQUENTS and by_rows + filling < by_bitsets


cdef inline int prepare_last_level(
    LastLevel *level, Account *account, const Limits *limits, const Node *parent, const Role *roles,
    const int32_t *codes,
) except -1 nogil:
    cdef Demand *least = &level.least
    cdef Demand *demand
    cdef Py_ssize_t at
    if level.by_rows:
        if not level.table.is_current:
            fill_row_table(&level.table, account, parent - 1)
        memset(level.table.wanted, 0, 2 * level.table.width)
    least.count = least.confidence = least.excess = least.share = INFINITY
    level.n = 0
    level.consequents = <Consequent *>reserve(account, &level.memory, parent.n_items * sizeof(Consequent))
    for at in range(parent.n_items):
        if roles[parent.items[at].rank].parts & FOLLOWS:
            level.consequents[level.n].place, demand = at, &level.consequents[level.n].demand
            level.n += 1
            _set_demand(demand, limits, codes[parent.items[at].rank])
            least.count, least.confidence = min(least.count, demand.count), min(least.confidence, demand.confidence)
            least.excess, least.share = min(least.excess, demand.excess), min(least.share, demand.share)
            if level.by_rows:
                level.table.wanted[parent.items[at].place] = 0xFF
    return 0


cdef inline int64_t count_consequents(
    LastLevel *level, Intersector *intersector, const Node *parent, Py_ssize_t at, Node *node
) except -1 nogil:
    """Fills `node.items` with the consequents that go often enough with the parent's item `at`.

    Returns the rough nanoseconds.
    """
    cdef size_t words = parent.shape.words
    cdef const uint64_t *bits = parent.bits + at * words
    cdef int32_t place, count = 0, x = parent.items[at].count
    cdef double least = _least_count(&level.least, x)
    cdef bint reaches, all_at_once = words <= FEW_WORDS and 2 * level.n > parent.n_items
    cdef int64_t cost = level.n
    cdef uint8_t was_wanted
    cdef Py_ssize_t i
    node.n_items = node.n_passed = 0
    if least > x:
        return 0
    if level.by_rows:
        place = parent.items[at].place
        was_wanted, level.table.wanted[place] = level.table.wanted[place], 0
        reaches = count_rows(&level.table, bits, x, <int32_t>least + 1)
        level.table.wanted[place] = was_wanted
        cost = x * (1 + level.table.width // 64)
        if not reaches:
            return cost
    elif all_at_once:
        intersector.simd.weigh_and_many(intersector.numbers, bits, parent.bits, parent.n_items, &parent.shape)
    node.items = <Item *>reserve(intersector.account, &node.item_memory, level.n * sizeof(Item))
    for i in range(level.n):
        place, least = level.consequents[i].place, _least_count(&level.consequents[i].demand, x)
        if level.by_rows:
            count = level.table.counts[parent.items[place].place]
        elif all_at_once:
            count = intersector.numbers[place]
        elif least <= min(x, parent.items[place].count):
            intersector.simd.weigh_and_many(&count, bits, parent.bits + place * words, 1, &parent.shape)
            cost += 5 + words // 2
        else:
            continue
        if count >= least and place != at:
            node.items[node.n_items] = Item(parent.items[place].rank, count, place)
            node.n_items += 1
    node.n_passed = node.n_items
    return cost
