"""A node's bitsets laid out row by row, with four bits for each item, so that adding rows counts every item.

Intersecting bitsets reads all of a node's rows for each of its children. This reads only the child's own,
which is less work where items are many and each is in a minority of the rows.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from rulewood._kernels.bits cimport bit_count, lowest_bit
from rulewood._kernels.mining.nodes cimport Account, Scratch, reserve
from rulewood._kernels.mining.nodes cimport Node


cdef enum:
    GROUP = 15  # rows whose sum fits in four bits
    GROUPS_PER_BYTE = 17
    CHUNK = 64  # words


cdef struct RowTable:
    bint is_current
    size_t width  # bytes in a row: item i is in the low half of byte i, or the high half of byte i - width
    uint8_t *rows
    const uint8_t *empty_row
    # By the item's position in the node:
    uint8_t *wanted  # 0xFF or 0
    uint8_t *sums
    int32_t *counts
    const uint8_t *listed[GROUP * GROUPS_PER_BYTE + 64 + 8]  # the rows being added
    Scratch memory


cdef inline Py_ssize_t row_width(const Node *node) noexcept nogil:
    return (node.n_items + 31) // 32 * 16


cdef inline void release_row_table(RowTable *table) noexcept nogil:
    free(table.memory.data)


cdef inline int fill_row_table(RowTable *table, Account *account, const Node *node) except -1 nogil:
    cdef Py_ssize_t at, word, width = row_width(node), words = node.shape.words
    cdef size_t n_bytes = (64 * words + 13) * width
    cdef uint8_t *column
    cdef uint64_t bits
    table.counts = <int32_t *>memset(reserve(account, &table.memory, n_bytes), 0, n_bytes)
    table.wanted = <uint8_t *>(table.counts + 2 * width)
    table.sums = table.wanted + 2 * width
    table.empty_row = table.sums + 2 * width
    table.rows = table.sums + 3 * width
    table.width, table.is_current = width, True
    for at in range(node.n_items):
        column = table.rows + at % width
        for word in range(words):
            bits = node.bits[at * words + word]
            while bits:
                column[(64 * word + lowest_bit(bits)) * width] |= 1 if at < width else 16
                bits &= bits - 1
    return 0


cdef inline void _add_group(RowTable *table, const uint64_t **rows) noexcept nogil:
    cdef Py_ssize_t n, row, at, start = 0, words = table.width // 8
    cdef uint64_t *low = <uint64_t *>table.sums
    cdef uint64_t total
    cdef uint64_t[CHUNK] sums  # on the stack, where no row can overlap it, so that the compiler uses vectors
    while start < words:
        n = min(<Py_ssize_t>CHUNK, words - start) & ~1
        for at in range(n):
            total = 0
            for row in range(GROUP):
                total += rows[row][start + at]
            sums[at] = total
        for at in range(n):
            low[start + at] += sums[at] & 0x0F0F0F0F0F0F0F0FULL
        for at in range(n):
            low[words + start + at] += (sums[at] >> 4) & 0x0F0F0F0F0F0F0F0FULL
        start += n


cdef inline int32_t _largest_sum(const RowTable *table) noexcept nogil:
    cdef const uint8_t *sums = table.sums
    cdef const uint8_t *wanted = table.wanted
    cdef uint8_t value, largest = 0
    cdef Py_ssize_t at
    for at in range(2 * <Py_ssize_t>table.width):
        value = sums[at] & wanted[at]
        largest = value if value > largest else largest
    return largest


cdef inline int32_t _carry_sums(RowTable *table, bint is_first) noexcept nogil:
    """Moves the sums into the counts, and returns the largest wanted count."""
    cdef uint8_t *sums = table.sums
    cdef const uint8_t *wanted = table.wanted
    cdef int32_t *counts = table.counts
    cdef int32_t largest = 0
    cdef Py_ssize_t at
    for at in range(2 * <Py_ssize_t>table.width):
        counts[at] = (sums[at] & wanted[at]) + (0 if is_first else counts[at])
        largest = max(largest, counts[at])
        sums[at] = 0
    return largest


cdef inline Py_ssize_t _list_rows(
    const uint8_t **out, uint64_t bits, const uint8_t *first, size_t width
) noexcept nogil:
    """Eight at a time, with filler, because a loop of exactly as many turns would be mispredicted."""
    cdef Py_ssize_t at, n = bit_count(bits)
    while bits:
        for at in range(8):
            out[at] = first + <size_t>lowest_bit(bits | <uint64_t>1 << 63) * width
            bits &= bits - 1
        out += 8
    return n


cdef inline bint count_rows(RowTable *table, const uint64_t *bitset, int32_t n_rows, int32_t needed) noexcept nogil:
    """Counts the wanted items in the `n_rows` rows of a bitset; or gives up, once none can reach `needed`."""
    cdef const uint8_t **rows = table.listed
    cdef int32_t carried = 0, left = n_rows
    cdef Py_ssize_t at, word = 0, n_listed = 0, n_added = 0
    cdef bint is_first = True
    memset(table.sums, 0, 2 * table.width)
    while left:
        while n_listed - n_added < min(<int32_t>GROUP, left):
            n_listed += _list_rows(rows + n_listed, bitset[word], table.rows + 64 * word * table.width, table.width)
            word += 1
        for at in range(n_listed, n_added + GROUP):
            rows[at] = table.empty_row
        _add_group(table, <const uint64_t **>rows + n_added)
        n_added += GROUP
        left = max(0, left - GROUP)
        if carried + left < needed and carried + _largest_sum(table) + left < needed:
            return False
        if not left or n_added == GROUP * GROUPS_PER_BYTE:
            carried, is_first = _carry_sums(table, is_first), False
            for at in range(n_added, n_listed):
                rows[at - n_added] = rows[at]
            n_listed, n_added = n_listed - n_added, 0
    return True
