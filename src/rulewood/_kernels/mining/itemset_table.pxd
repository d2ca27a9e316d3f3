from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from rulewood._kernels.scramble cimport scrambled


cdef struct Entry:
    uint64_t key
    int64_t count


cdef struct Table:
    const int64_t *offsets
    const int32_t *codes
    Entry *entries  # by row
    uint32_t *slots  # a row plus 1, or 0
    int shift
    uint64_t seed


cdef class ItemsetTable:
    cdef Table table
    cdef tuple _arrays
    cdef readonly object is_first


cdef inline uint64_t item_key(const Table *table, int32_t code) noexcept nogil:
    """A set's key is the sum of its items' keys, so a subset's is a subtraction away."""
    return scrambled(table.seed + code)


cdef inline uint32_t *slot_of(const Table *table, uint64_t key) noexcept nogil:
    """The slot that has this key, else the empty one where it belongs."""
    cdef uint64_t at = key >> table.shift
    while table.slots[at] and table.entries[table.slots[at] - 1].key != key:
        at = (at + 1) & (~(<uint64_t>0) >> table.shift)
    return table.slots + at


cdef inline int64_t count_of(const Table *table, uint64_t key) noexcept nogil:
    """The count of a set that is known to be in the table."""
    cdef uint32_t slot = slot_of(table, key)[0]
    return table.entries[slot - 1].count if slot else 0
