"""A node of the search: an itemset, the items that may extend it, and the transactions that hold it.

The transactions (rows) take one of two forms. Where they are sparse, each row is a list of items, and each
item lists its occurrences. Where they are dense, each item is a bitset over the rows.
Items go by rank, their place in the root's order.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free

from rulewood._kernels.bits cimport stopped
from rulewood._kernels.dispatch cimport Shape


cdef enum:
    PAST_RESULTS = 1
    PAST_MEMORY
    PAST_DEPTH

cdef enum:
    MAX_DEPTH = 1000


cdef struct Account:
    const int32_t *stop
    int32_t halted  # why, once any thread has passed a limit
    int64_t max_results
    int64_t max_bytes
    void *budget
    char gap[64]  # keeps the flags, which every step reads, off the cache line of the totals
    int64_t results
    int64_t bytes


cdef struct Scratch:
    void *data
    size_t capacity


cdef class Budget:
    cdef Account account
    cdef object _stop
    cdef object _free_bytes


cdef int halt(Account *account, int32_t reason) except -1 nogil
cdef int charge(Account *account, int64_t results, int64_t n_bytes) except -1 nogil
cdef void *grow(Account *account, Scratch *buffer, size_t n_bytes) except NULL nogil


cdef inline int poll(Account *account) except -1 nogil:
    if stopped(account.stop) or stopped(&account.halted):
        halt(account, account.halted)
    return 0


cdef inline void *reserve(Account *account, Scratch *buffer, size_t n_bytes) except NULL nogil:
    """The buffer's memory, with its contents kept and room for at least this much."""
    return buffer.data if n_bytes < buffer.capacity else grow(account, buffer, n_bytes)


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


cdef class Root:
    cdef Node node
    cdef readonly Budget budget
    cdef Py_ssize_t words
    cdef readonly Py_ssize_t n_entries, nbytes
    cdef readonly bint has_rows
    cdef list _arrays
    cdef void *_allocate(self, Py_ssize_t n_bytes, bint zeroed) except NULL


cdef struct Delivery:
    Account *account
    int32_t min_count
    int32_t end_mark  # one more than the last rank
    bint whole_rows  # the items before the pivot are wanted too
    int32_t *tally  # by rank; all 0 between calls, as `slots` is
    int32_t *slots
    int32_t *frequent
    Scratch gathered
    Py_ssize_t n_gathered
    Scratch cursors


cdef int prepare_delivery(Delivery *delivery) except -1 nogil
cdef void release_delivery(Delivery *delivery) noexcept nogil
cdef int count_by_delivery(Delivery *delivery, const Node *parent, Py_ssize_t at, Node *node) except -1 nogil
cdef int deliver_lists(Delivery *delivery, Node *node) except -1 nogil
cdef int deliver_bitsets(Delivery *delivery, Node *node) except -1 nogil


cdef struct Merger:
    Account *account
    Scratch tiles, rows, weights, table


cdef void release_merger(Merger *merger) noexcept nogil
cdef int shorten_bitsets(Merger *merger, Node *node, int32_t min_count, Py_ssize_t levels) except -1 nogil
