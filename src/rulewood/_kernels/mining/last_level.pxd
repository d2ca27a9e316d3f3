"""Counts the rules of the longest antecedents, in bitsets. Most nodes are there, and only consequents matter.

The antecedent's count x is known beforehand, and the thresholds and cutoffs then ask for a count that is linear
in x. A consequent that cannot reach it is not counted.

Intersecting bitsets reads all of a node's rows for each of its children. Where items are many and each is in a
minority of the rows, it is less work to add up the first few of a child's own rows, which rules out most children.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.dispatch cimport Simd
from rulewood._kernels.mining.bounds cimport CONFIDENCE, LEVERAGE, LIFT, Limits, cutoff_of
from rulewood._kernels.mining.nodes cimport Account, Item, Node, Scratch, reserve
from rulewood._kernels.mining.projection cimport Intersector
from rulewood._kernels.mining.roles cimport FOLLOWS, Role


cdef extern from "row_misses.h" nogil:
    enum:
        RW_ROW_STRIDE
        RW_PLANES

    ctypedef struct RowTable "rw_row_table":
        size_t width
        uint64_t *rows
        uint64_t *ruled_out
        uint64_t *planes

    bint count_misses "rw_count_misses"(
        const Simd *simd, const RowTable *table, const uint64_t *bitset, int32_t n_rows, int32_t allowed
    ) noexcept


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
    bint has_table
    uint64_t *unwanted  # a bit for each of its items
    Scratch memory, table_memory


cdef inline void release_last_level(LastLevel *level) noexcept nogil:
    free(level.memory.data)
    free(level.table_memory.data)


cdef inline uint64_t _bit(Py_ssize_t at) noexcept nogil:
    return <uint64_t>1 << (at & 63)


cdef inline Py_ssize_t _row_width(const Node *node) noexcept nogil:
    return ((node.n_items - 1) // (64 * RW_ROW_STRIDE) + 1) * RW_ROW_STRIDE


cdef inline int _fill_table(LastLevel *level, Account *account, const Node *node) except -1 nogil:
    cdef RowTable *table = &level.table
    cdef Py_ssize_t at, word, width = _row_width(node), words = node.shape.words
    cdef size_t n_bytes = (64 * words + RW_PLANES + 5) * width * 8
    cdef uint64_t *memory = <uint64_t *>reserve(account, &level.table_memory, n_bytes)
    cdef uint64_t *column
    cdef uint64_t bits
    level.unwanted, level.has_table = memory + -<size_t>memory % 64 // 8, True  # on a cache line
    table.width, table.ruled_out, table.planes = width, level.unwanted + width, level.unwanted + 2 * width
    table.rows = table.planes + RW_PLANES * width
    memset(table.rows, 0, width * 8)
    memset(table.rows + width, 0xFF, 64 * words * width * 8)
    for at in range(node.n_items):
        column = table.rows + width + (at >> 6)
        for word in range(words):
            bits = node.bits[at * words + word]
            while bits:
                column[(64 * word + lowest_bit(bits)) * width] ^= _bit(at)
                bits &= bits - 1
    return 0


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
    cdef double n_consequents = 0, child_rows = 0, width = _row_width(above)
    cdef Py_ssize_t at
    if above.as_lists or above.shape.plain != above.shape.words or 512 * above.shape.words * width > MAX_TABLE_BYTES:
        return False
    for at in range(parent.n_items):
        n_consequents += roles[parent.items[at].rank].parts & FOLLOWS != 0
        child_rows += parent.items[at].count if at >= parent.n_passed else 0
    cdef double by_rows = child_rows * (width + 4)
    cdef double by_bitsets = 3 * n_consequents * (parent.n_items - parent.n_passed) * (parent.count // 64 + 1)
    # The node's siblings are likely to use the table too.
    cdef double filling = 0 if level.has_table else above.count * above.n_items / 16.0
    return n_consequents >= MANY_CONSEQUENTS and by_rows + filling < by_bitsets


cdef inline int prepare_last_level(
    LastLevel *level, Account *account, const Limits *limits, const Node *parent, const Role *roles,
    const int32_t *codes,
) except -1 nogil:
    cdef Demand *least = &level.least
    cdef Demand *demand
    cdef Py_ssize_t at
    if level.by_rows:
        if not level.has_table:
            _fill_table(level, account, parent - 1)
        memset(level.unwanted, 0xFF, level.table.width * 8)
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
                level.unwanted[parent.items[at].place >> 6] ^= _bit(parent.items[at].place)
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
    cdef bint all_at_once = not level.by_rows and words <= FEW_WORDS and 2 * level.n > parent.n_items
    cdef int64_t cost = level.n
    cdef RowTable *table = &level.table
    cdef Py_ssize_t i
    node.n_items = node.n_passed = 0
    if least > x:
        return 0
    if level.by_rows:
        place = parent.items[at].place
        memcpy(table.ruled_out, level.unwanted, table.width * 8)
        table.ruled_out[place >> 6] |= _bit(place)
        cost = x * table.width // 8
        if not count_misses(intersector.simd, table, bits, x, max(0, x - <int32_t>least - 1)):
            return cost
    elif all_at_once:
        intersector.simd.weigh_and_many(intersector.numbers, bits, parent.bits, parent.n_items, &parent.shape)
    node.items = <Item *>reserve(intersector.account, &node.item_memory, level.n * sizeof(Item))
    for i in range(level.n):
        place, least = level.consequents[i].place, _least_count(&level.consequents[i].demand, x)
        if level.by_rows and table.ruled_out[parent.items[place].place >> 6] & _bit(parent.items[place].place):
            continue
        if all_at_once:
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
