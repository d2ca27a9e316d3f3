from libc.stdint cimport int32_t, int64_t, uint8_t


cdef class Plan:
    cdef readonly Py_ssize_t n_sets
    cdef readonly object answers

    # The items in use. An item's rank is its place among them, rarest first.
    cdef Py_ssize_t n_items
    cdef int32_t[::1] codes  # ascending
    cdef int32_t[::1] ranks  # of those codes
    cdef uint8_t[::1] is_partner  # by rank

    # A group is the sets with one rarest item, their pivot; its other items are the pivot's partners.
    # Groups run from the most frequent pivot to the rarest, so group g belongs to rank n_items - 1 - g.
    cdef int64_t[::1] group_sets
    cdef int64_t[::1] group_partners
    cdef int32_t[::1] partners  # ranks
    cdef Py_ssize_t most_partners

    # A set lists its items but the pivot, as places among the group's partners.
    cdef int64_t[::1] set_members
    cdef int32_t[::1] members
    cdef int32_t[::1] shared  # how many leading members a set has in common with the one before

    cdef _rank_items(self, const int32_t[::1] codes, const int64_t[::1] item_counts)
    cdef _order_sets(self, const int64_t[::1] offsets, const int32_t[::1] ranked, int64_t[::1] order)
    cdef _list_members(self, const int64_t[::1] offsets, const int32_t[::1] ranked, const int64_t[::1] sources)
