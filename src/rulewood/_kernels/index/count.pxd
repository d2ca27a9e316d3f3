"""A plan, and the rows of a block that hold one of its sets, as the counting kernel hands them to a callback."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t, uint8_t
from libc.string cimport memcpy
from rulewood._kernels.bits cimport lowest_bit


# Values of `Plan.answers`. 0 is a set that no transaction can hold.
cdef enum:
    EMPTY_SET = 1
    FIRST_NODE = 2


cdef struct Holders:
    const uint64_t *bits
    Py_ssize_t words
    const uint16_t *rows  # bit i stands for row `rows[i]`; or, where this is NULL, for row i
    Py_ssize_t n_all  # if these are all of `rows`, their number; else 0


# Called once for each distinct set that some row of the block holds.
ctypedef int (*Listener)(void *state, Py_ssize_t answer, const Holders *holders) except -1 nogil


cdef inline Py_ssize_t decode(const Holders *holders, uint16_t *out) noexcept nogil:
    """Writes the rows in ascending order, and gives their number."""
    cdef Py_ssize_t at, bit, n = 0
    cdef const uint16_t *rows = holders.rows
    cdef uint64_t word
    if holders.n_all:
        memcpy(out, rows, holders.n_all * sizeof(uint16_t))
        return holders.n_all
    for at in range(holders.words):
        word = holders.bits[at]
        while word:
            bit = at * 64 + lowest_bit(word)
            out[n] = <uint16_t>bit if rows == NULL else rows[bit]
            n += 1
            word &= word - 1
    return n


cdef enum:
    COUNTED = 1
    LISTED = 2


cdef class Plan:
    cdef readonly Py_ssize_t n_nodes
    cdef readonly object answers
    cdef readonly object rank_counts  # the count of each rank's item
    cdef bint lists_empty_set

    # The items in use. An item's rank is its place among them, rarest first.
    cdef Py_ssize_t n_items
    cdef int32_t[::1] codes  # ascending
    cdef int32_t[::1] ranks  # of those codes
    cdef uint8_t[::1] is_partner  # by rank

    # A group is the trie of the sets with one rarest item, their pivot; its other items are the pivot's
    # partners. Group g belongs to rank n_items - 1 - g, so the most frequent pivot comes first.
    cdef int64_t[::1] group_nodes
    cdef int64_t[::1] group_partners
    cdef int32_t[::1] partners  # ranks
    cdef Py_ssize_t most_nodes

    # A node is its parent's set and one more item. Nodes are in depth-first order, the pivot's first.
    cdef int32_t[::1] items  # ranks
    cdef int32_t[::1] parents  # counted from the group's first node
    cdef int32_t[::1] levels  # a node takes over its parent's level if no sibling follows it
    cdef readonly uint8_t[::1] wanted  # the flags of the given sets that end here
    cdef Py_ssize_t n_levels

    cdef _rank_items(self, codes, item_counts)
    cdef _join(self, list parts)


cdef int list_block(Plan plan, block, Listener listener, void *state, task) except -1
