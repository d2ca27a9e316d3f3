"""A hash table of itemsets, and what it tells of their subsets."""

import numpy as np

from libc.stdint cimport uint8_t
from libc.string cimport memcmp, memset

from rulewood._kernels.bits cimport prefetch, stopped


cdef class ItemsetTable:
    """Fewer than 2**32 - 1 ascending itemsets. They may repeat; `is_first` marks the first of each.

    No two different members share a key (the seed is changed until that holds), so finding a member
    takes no comparison of items.
    """

    def __init__(
        self,
        const int64_t[::1] offsets not None,
        const int32_t[::1] codes not None,
        const int64_t[::1] counts not None,
        const int32_t[::1] stop not None,
    ):
        cdef Py_ssize_t n = counts.shape[0]
        cdef int bits = int(2 * n + 1).bit_length()
        cdef uint64_t[::1] entries = np.empty(2 * n, np.uint64)
        cdef uint32_t[::1] slots = np.zeros(<Py_ssize_t>1 << bits, np.uint32)
        self.is_first = np.zeros(n, bool)
        cdef uint8_t[::1] is_first = self.is_first.view(np.uint8)
        self._arrays = (offsets, codes, entries, slots)
        self.table = Table(&offsets[0], &codes[0], <Entry *>&entries[0], &slots[0], 64 - bits, 1)
        with nogil:
            while not _fill(&self.table, &counts[0], n, &is_first[0], &stop[0]):
                self.table.seed += <uint64_t>1 << 32
                memset(&slots[0], 0, slots.shape[0] * sizeof(uint32_t))

    def mark_generators(self, Py_ssize_t start, Py_ssize_t end, int64_t n, uint8_t[::1] marks not None):
        """Mark the rows whose every subset of one item less is a member with a higher count.

        The empty set is a member with count `n`.
        """
        cdef const Table *table = &self.table
        cdef Py_ssize_t row, at, subset, size
        cdef int64_t count
        with nogil:
            for row in range(start, end):
                size, count = table.offsets[row + 1] - table.offsets[row], table.entries[row].count
                marks[row] = count < n
                for at in range(size if size > 1 else 0):
                    subset = _row_without(table, row, at)
                    if subset < 0 or table.entries[subset].count == count:
                        marks[row] = False
                        break

    def unmark_subsets(self, Py_ssize_t start, Py_ssize_t end, bint of_equal_count, uint8_t[::1] marks not None):
        """Clear the mark of each member that is one of these rows less an item."""
        cdef const Table *table = &self.table
        cdef Py_ssize_t row, at, subset
        with nogil:
            for row in range(start, end):
                for at in range(table.offsets[row + 1] - table.offsets[row]):
                    subset = _row_without(table, row, at)
                    if subset < 0:
                        continue
                    if not of_equal_count or table.entries[subset].count == table.entries[row].count:
                        marks[subset] = False

    def extend(self, Py_ssize_t start, Py_ssize_t most, const int32_t[::1] stop not None):
        """Apriori's step, where all members have one size and are in lexical order.

        Returns the codes of the sets of one item more whose subsets are all members, and the row to go on
        from. It takes rows from `start` until it has `most` sets.
        """
        cdef const Table *table = &self.table
        cdef Py_ssize_t n = len(self.is_first), size = table.offsets[1], row = start, other, at, filled = 0
        extended = np.empty((most + n) * (size + 1), np.int32)
        cdef int32_t[::1] out = extended
        cdef const int32_t *codes
        with nogil:
            while row < n and filled < most * (size + 1) and not stopped(&stop[0]):
                codes = table.codes + row * size
                for other in range(row + 1, n):
                    if memcmp(codes, table.codes + other * size, (size - 1) * sizeof(int32_t)):
                        break
                    for at in range(size):
                        out[filled + at] = codes[at]
                    out[filled + size] = table.codes[(other + 1) * size - 1]
                    if _may_be_frequent(table, row, out[filled + size]):
                        filled += size + 1
                row += 1
        return extended[:filled], row


cdef bint _fill(
    Table *table, const int64_t *counts, Py_ssize_t n, uint8_t *is_first, const int32_t *stop
) noexcept nogil:
    """False if two different sets have one key."""
    cdef Py_ssize_t row, at
    cdef uint64_t key
    cdef uint32_t *slot
    for row in range(n):
        if stopped(stop):
            return True
        key = 0
        for at in range(table.offsets[row], table.offsets[row + 1]):
            key += item_key(table, table.codes[at])
        table.entries[row] = Entry(key, counts[row])
    for row in range(n):
        if stopped(stop):
            return True
        if row + 16 < n:
            prefetch(table.slots + (table.entries[row + 16].key >> table.shift))
        slot = slot_of(table, table.entries[row].key)
        is_first[row] = not slot[0]
        if is_first[row]:
            slot[0] = row + 1
        elif not _equals_without(table, slot[0] - 1, row, table.offsets[row + 1] - table.offsets[row]):
            return False
    return True


cdef bint _equals_without(const Table *table, Py_ssize_t subset, Py_ssize_t row, Py_ssize_t gap) noexcept nogil:
    """Whether `subset` is `row` without its item at `gap`, which may be past its end."""
    cdef const int32_t *codes = table.codes + table.offsets[row]
    cdef Py_ssize_t at, size = table.offsets[row + 1] - table.offsets[row]
    size -= gap < size
    if table.offsets[subset + 1] - table.offsets[subset] != size:
        return False
    for at in range(size):
        if table.codes[table.offsets[subset] + at] != codes[at + (at >= gap)]:
            return False
    return True


cdef Py_ssize_t _row_without(const Table *table, Py_ssize_t row, Py_ssize_t gap) noexcept nogil:
    """The member that is `row` without its item at `gap`, or -1."""
    cdef uint64_t key = table.entries[row].key - item_key(table, table.codes[table.offsets[row] + gap])
    cdef Py_ssize_t subset = <Py_ssize_t>slot_of(table, key)[0] - 1
    return subset if subset >= 0 and _equals_without(table, subset, row, gap) else -1


cdef bint _may_be_frequent(const Table *table, Py_ssize_t row, int32_t code) noexcept nogil:
    """A chance match of keys only lets through a candidate, which is then counted."""
    cdef uint64_t key = table.entries[row].key + item_key(table, code)
    cdef Py_ssize_t at
    for at in range(table.offsets[row], table.offsets[row + 1] - 1):
        if not slot_of(table, key - item_key(table, table.codes[at]))[0]:
            return False
    return True
