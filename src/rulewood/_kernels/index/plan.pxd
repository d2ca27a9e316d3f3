from libc.stdint cimport int32_t, int64_t, uint8_t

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
