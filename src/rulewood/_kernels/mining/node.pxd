"""A node of the search: an itemset, the items that may extend it, and the transactions that hold it.

The transactions (rows) take one of two forms. Where they are sparse, each row is a list of items, and each
item lists its occurrences. Where they are dense, each item is a bitset over the rows.
Items go by rank, their place in the root's order.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free

from rulewood._kernels.dispatch cimport Shape
from rulewood._kernels.mining.budget cimport Scratch


cdef struct Item:
    int32_t rank
    int32_t count
    int64_t place  # in lists, its first occurrence; in bitsets, its position in the parent


cdef struct Occurrence:
    int32_t row
    int32_t skip  # the cells of that row up to and including this item


cdef struct Node:
    int32_t count
    Py_ssize_t size  # the items that every itemset here holds
    Py_ssize_t n_optional  # perfect extensions: any subset of them joins at the same count
    Py_ssize_t n_capped

    # The first `n_passed` items belong to other branches; they only show what is not closed or maximal.
    Item *items
    Py_ssize_t n_items
    Py_ssize_t n_passed
    const int32_t *groups  # of each row, where distinct groups are counted

    bint as_lists
    int32_t *cells  # row r is cells[starts[r]:starts[r + 1]]: ascending ranks, then the end mark
    int64_t *starts
    Occurrence *occurrences

    uint64_t *bits
    Shape shape
    Py_ssize_t items_at_merge  # as they were when merging equal rows was last tried, here or above
    int64_t count_at_merge

    Scratch item_memory, group_memory, cell_memory, start_memory, occurrence_memory, bit_memory, shift_memory


cdef enum:
    # Rows are copied this many cells at a time, so arrays of cells end with as many spare ones.
    CELL_STRIDE = 16


cdef inline void release_node(Node *node) noexcept nogil:
    free(node.item_memory.data)
    free(node.group_memory.data)
    free(node.cell_memory.data)
    free(node.start_memory.data)
    free(node.occurrence_memory.data)
    free(node.bit_memory.data)
    free(node.shift_memory.data)


cdef inline void use_bitsets(Node *node, uint64_t *bits, size_t words) noexcept nogil:
    """A bit for each row, none merged yet."""
    node.as_lists = False
    node.bits = bits
    node.shape = Shape(words, words, NULL)
    node.items_at_merge = node.count_at_merge = 1 << 30


cdef inline bint lists_are_cheaper(const Node *node) noexcept nogil:
    """Compares the rough cycles that each form needs to count the extensions of every child."""
    cdef double entries = 0, passed_entries = 0, n_open = node.n_items - node.n_passed
    cdef Py_ssize_t at
    for at in range(node.n_passed):
        passed_entries += node.items[at].count
    for at in range(node.n_passed, node.n_items):
        entries += node.items[at].count
    cdef double pairs = n_open * (n_open / 2 + node.n_passed)
    cdef double cells = entries * (entries / 2 + passed_entries) / node.count
    return 100 * n_open + 15 * entries + 5 * cells < pairs * (node.count // 64 + 3)
