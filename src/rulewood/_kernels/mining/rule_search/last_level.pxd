"""Counts the longest antecedents' rules in bitsets, where only the consequents matter."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from rulewood._kernels.mining.budget cimport Account, Scratch, reserve
from rulewood._kernels.mining.intersection cimport Intersector
from rulewood._kernels.mining.node cimport Item, Node
from rulewood._kernels.mining.rule_search.frame cimport FOLLOWS, Role


cdef struct LastLevel:
    Py_ssize_t n  # of the parent's items that may be consequents
    int32_t *places
    uint64_t *bits
    Scratch place_memory, bit_memory


cdef inline void release_last_level(LastLevel *level) noexcept nogil:
    free(level.place_memory.data)
    free(level.bit_memory.data)


cdef inline int prepare_last_level(
    LastLevel *level, Account *account, const Node *parent, const Role *roles
) except -1 nogil:
    cdef size_t words = parent.shape.words
    cdef Py_ssize_t at
    level.n = 0
    level.places = <int32_t *>reserve(account, &level.place_memory, parent.n_items * sizeof(int32_t))
    level.bits = <uint64_t *>reserve(account, &level.bit_memory, parent.n_items * words * 8)
    for at in range(parent.n_items):
        if roles[parent.items[at].rank].parts & FOLLOWS:
            memcpy(level.bits + level.n * words, parent.bits + at * words, words * 8)
            level.places[level.n] = at
            level.n += 1
    return 0


cdef inline int64_t count_consequents(
    LastLevel *level, Intersector *intersector, const Node *parent, Py_ssize_t at, Node *node
) except -1 nogil:
    """As `count_items`. It also keeps the extensions if... """
    cdef size_t words = parent.shape.words
    cdef int32_t *counts = intersector.numbers
    cdef Py_ssize_t i, n = 0
    node.items = <Item *>reserve(intersector.account, &node.item_memory, (level.n + 1) * sizeof(Item))
    intersector.simd.weigh_and_many(counts, parent.bits + at * words, level.bits, level.n, &parent.shape)
    for i in range(level.n):
        if counts[i] >= intersector.min_count and level.places[i] != at:
            node.items[n] = Item(parent.items[level.places[i]].rank, counts[i], level.places[i])
            n += 1
    node.n_items = node.n_passed = n
    return level.n * (1 + words // 2)
