"""Shortens a node's bitsets: drops the rows that hold none of its items, and merges equal rows.

A merged row of weight w takes one bit for each binary digit of w, in a run of words whose bits all count
that digit's value. Rows are reached by transposing tiles of 64 items by 64 rows.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.dispatch cimport Shape
from rulewood._kernels.mining.budget cimport poll, reserve

cdef enum:
    FEW_WORDS = 12
    # What merging costs, for each 64 items, in intersections of two bitsets.
    MERGE_COST = 1000
    DIGITS = 31


cdef void release_merger(Merger *merger) noexcept nogil:
    free(merger.tiles.data)
    free(merger.rows.data)
    free(merger.weights.data)
    free(merger.table.data)


cdef int shorten_bitsets(Merger *merger, Node *node, int32_t min_count, Py_ssize_t levels) except -1 nogil:
    """Does so only where the `levels` of search below the node are likely to repay it."""
    if node.shape.words < FEW_WORDS or node.groups != NULL:
        return 0
    if node.n_items + 4 > node.items_at_merge and 2 * <size_t>node.count > <size_t>node.count_at_merge:
        return 0
    cdef Py_ssize_t width = (node.n_items + 63) // 64
    if not _has_more_work_than(node, min_count, levels, MERGE_COST * width):
        return 0
    node.items_at_merge, node.count_at_merge = node.n_items, node.count
    cdef Py_ssize_t n_rows = _distinct_rows(merger, node, width)
    if n_rows:
        _lay_out(merger, node, width, n_rows)
    return 0


cdef bint _has_more_work_than(const Node *node, double min_count, Py_ssize_t levels, double work) noexcept nogil:
    """Estimates the intersections below the node as if its items were independent and equally frequent."""
    cdef Py_ssize_t at, size, n_open = node.n_items - node.n_passed
    cdef double share = 0, count = node.count, itemsets = 1
    for at in range(node.n_passed, node.n_items):
        share += node.items[at].count
    share /= count * n_open
    for size in range(1, min(n_open + 1, levels)):
        itemsets *= (n_open - size + 1) / <double>size
        count *= share
        work -= itemsets * ((n_open - size) / (size + 1.0) + node.n_passed)
        if work < 0 or count * share < min_count:
            break
    return work < 0


cdef inline void _swap_quarters(uint64_t *tile, int side, uint64_t low) noexcept nogil:
    cdef int _square, at
    cdef uint64_t moved
    for _square in range(32 // side):
        for at in range(side):
            moved = ((tile[at] >> side) ^ tile[at + side]) & low
            tile[at] ^= moved << side
            tile[at + side] ^= moved
        tile += 2 * side


cdef void _transpose(uint64_t *tile) noexcept nogil:
    _swap_quarters(tile, 32, 0x00000000FFFFFFFFULL)
    _swap_quarters(tile, 16, 0x0000FFFF0000FFFFULL)
    _swap_quarters(tile, 8, 0x00FF00FF00FF00FFULL)
    _swap_quarters(tile, 4, 0x0F0F0F0F0F0F0F0FULL)
    _swap_quarters(tile, 2, 0x3333333333333333ULL)
    _swap_quarters(tile, 1, 0x5555555555555555ULL)


cdef uint64_t _read_tiles(const Node *node, size_t word, uint64_t *tiles, Py_ssize_t width) noexcept nogil:
    """The 64 rows of one word, and which of them hold any item."""
    cdef uint64_t filled = 0
    cdef Py_ssize_t at
    for at in range(node.n_items):
        tiles[at] = node.bits[at * node.shape.words + word]
        filled |= tiles[at]
    if filled:
        memset(tiles + node.n_items, 0, (64 * width - node.n_items) * sizeof(uint64_t))
        for at in range(width):
            _transpose(tiles + 64 * at)
    return filled


cdef inline bint _equal(const uint64_t *a, const uint64_t *b, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(width):
        if a[at] != b[at]:
            return False
    return True


cdef Py_ssize_t _distinct_rows(Merger *merger, const Node *node, Py_ssize_t width) except -1 nogil:
    """Fills the merger's rows and weights and returns their number, or 0 if they are too many to gain."""
    cdef Py_ssize_t most = min(<Py_ssize_t>node.count, <Py_ssize_t>node.shape.words * 48), n = 0, at
    cdef int table_bits = 6
    while (<Py_ssize_t>1 << table_bits) < 2 * most:
        table_bits += 1
    cdef size_t word, slot, mask = (<size_t>1 << table_bits) - 1
    cdef uint64_t *tiles = <uint64_t *>reserve(merger.account, &merger.tiles, 64 * width * 8)
    cdef uint64_t *rows = <uint64_t *>reserve(merger.account, &merger.rows, (most + 65) * width * 8)
    cdef uint32_t *weights = <uint32_t *>reserve(merger.account, &merger.weights, (most + 64) * 4)
    cdef uint32_t *table = <uint32_t *>reserve(merger.account, &merger.table, (mask + 1) * 4)
    cdef uint64_t filled, mixed
    cdef uint32_t weight
    cdef uint64_t *row
    memset(table, 0, (mask + 1) * sizeof(uint32_t))
    for word in range(node.shape.words):
        poll(merger.account)
        weight = 1 if word < node.shape.plain else <uint32_t>1 << node.shape.shifts[word]
        filled = _read_tiles(node, word, tiles, width)
        while filled:
            row, mixed = rows + n * width, 0
            for at in range(width):
                row[at] = tiles[64 * at + lowest_bit(filled)]
                mixed = (mixed ^ (mixed >> 32) ^ row[at]) * 0x9E3779B97F4A7C15ULL
            filled &= filled - 1
            slot = mixed >> (64 - table_bits)
            while table[slot] and not _equal(rows + (table[slot] - 1) * width, row, width):
                slot = (slot + 1) & mask
            if table[slot]:
                weights[table[slot] - 1] += weight
            else:
                weights[n] = weight
                n += 1
                table[slot] = n
        if n > most:
            return 0
    return n


cdef void _write_tiles(Node *node, size_t word, uint64_t *tiles, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(width):
        _transpose(tiles + 64 * at)
    for at in range(node.n_items):
        node.bits[at * node.shape.words + word] = tiles[at]


cdef int _lay_out(Merger *merger, Node *node, Py_ssize_t width, Py_ssize_t n_rows) except -1 nogil:
    """Overwrites the bitsets with the merged rows, unless that would hardly shorten them."""
    cdef const uint64_t *rows = <const uint64_t *>merger.rows.data
    cdef const uint32_t *weights = <const uint32_t *>merger.weights.data
    cdef uint64_t *tiles = <uint64_t *>merger.tiles.data
    cdef Py_ssize_t[DIGITS] with_digit
    cdef Py_ssize_t row, at, place, digit
    cdef size_t word = 0, words = 0
    cdef uint32_t weight
    memset(with_digit, 0, sizeof(with_digit))
    for row in range(n_rows):
        weight = weights[row]
        while weight:
            with_digit[lowest_bit(weight)] += 1
            weight &= weight - 1
    for digit in range(DIGITS):
        words += (with_digit[digit] + 63) // 64
    if 5 * words > 4 * node.shape.words:
        return 0

    cdef uint8_t *shifts = <uint8_t *>reserve(merger.account, &node.shift_memory, words)
    node.shape = Shape(words, (with_digit[0] + 63) // 64, shifts)
    for digit in range(DIGITS):
        row = 0
        while with_digit[digit]:
            poll(merger.account)
            memset(tiles, 0, 64 * width * sizeof(uint64_t))
            place = 0
            while place < min(64, with_digit[digit]):
                for at in range(width):
                    tiles[64 * at + place] = rows[row * width + at]
                place += (weights[row] >> digit) & 1
                row += 1
            with_digit[digit] -= place
            _write_tiles(node, word, tiles, width)
            shifts[word] = digit
            word += 1
    return 0
