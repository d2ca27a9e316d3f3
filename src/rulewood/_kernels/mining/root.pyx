"""The root of the search: the frequent items of an index, as lists or as bitsets."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from rulewood._kernels.batches cimport add_ones
from rulewood._kernels.bits cimport lowest_bit, stopped
from rulewood._kernels.index.block_view cimport BlockView, view_of
from rulewood._kernels.mining.merging cimport Merger, release_merger, shorten_bitsets
from rulewood._kernels.mining.node cimport (
    CELL_STRIDE,
    Item,
    Occurrence,
    lists_are_cheaper,
    release_node,
    use_bitsets,
)


cdef class Root:
    """Room for items with these `counts`, by rank, among `n` transactions; threads fill it block by block.

    Each block starts a new word, so there are `words` * 64 rows, some of them empty.
    """

    def __init__(self, const int64_t[::1] counts not None, int32_t n, Py_ssize_t words, Budget budget not None):
        cdef Node *node = &self.node
        cdef Py_ssize_t rank, entries = 0
        self.budget, self._arrays = budget, []
        node.count, node.n_items = n, counts.shape[0]
        node.items = <Item *>self._allocate(node.n_items * sizeof(Item), False)
        for rank in range(node.n_items):
            node.items[rank] = Item(rank, counts[rank], entries)
            entries += counts[rank]
        node.as_lists = lists_are_cheaper(node)
        if node.as_lists:
            node.cells = <int32_t *>self._allocate((entries + n + CELL_STRIDE) * sizeof(int32_t), False)
            node.starts = <int64_t *>self._allocate((64 * words + 1) * sizeof(int64_t), False)
            node.occurrences = <Occurrence *>self._allocate(entries * sizeof(Occurrence), False)
        else:
            use_bitsets(node, <uint64_t *>self._allocate(node.n_items * words * sizeof(uint64_t), True), words)

    def __dealloc__(self):
        release_node(&self.node)

    cdef void *_allocate(self, Py_ssize_t n_bytes, bint zeroed) except NULL:
        # NumPy asks for huge pages, which fault far less often than malloc's.
        self.budget.spend(n_bytes)
        cdef uint8_t[::1] memory = (np.zeros if zeroed else np.empty)(n_bytes + 1, np.uint8)
        self._arrays.append(memory)
        return &memory[0]

    @property
    def as_lists(self):
        return self.node.as_lists

    def set_groups(self, const int32_t[::1] groups not None):
        """The group of each row, or -1."""
        self._arrays.append(groups)
        self.node.groups = &groups[0]

    def fill_bitsets(self, block, Py_ssize_t first_word, const int32_t[::1] ranks not None):
        """`ranks` has the rank of each item code, or -1."""
        cdef BlockView view = view_of(block)
        cdef size_t words = self.node.shape.words
        cdef uint64_t *bits
        cdef Py_ssize_t at, entry, rank
        with nogil:
            for at in range(view.n_dense):
                rank = ranks[view.dense_items[at]]
                if rank >= 0:
                    bits = self.node.bits + rank * words + first_word
                    memcpy(bits, view.bitsets + at * view.words, view.words * sizeof(uint64_t))
            for at in range(view.n_sparse):
                rank = ranks[view.sparse_items[at]]
                if rank >= 0:
                    bits = self.node.bits + rank * words + first_word
                    for entry in range(view.starts[at], view.starts[at + 1]):
                        bits[view.lists[entry] >> 6] |= <uint64_t>1 << (view.lists[entry] & 63)

    def fill_lists(self, block, Py_ssize_t first_word, int64_t first_cell, const int64_t[:, ::1] items not None):
        """`items` has three rows, and a column for each frequent item of the block, in order of rank.

        They are its place in the block's directories (dense, then sparse), its rank, and its count in
        earlier blocks.
        """
        cdef BlockView view = view_of(block)
        cdef int32_t[::1] sizes = np.zeros(view.size, np.int32)
        cdef uint16_t[::1] spare = np.empty(view.size, np.uint16)
        cdef int64_t *starts = self.node.starts + 64 * first_word
        cdef int32_t *cells = self.node.cells
        cdef const uint16_t *rows
        cdef Occurrence *occurrences
        cdef Py_ssize_t at, i, row, n_rows = 0
        with nogil:
            for at in range(items.shape[1]):
                rows = _rows_of(&view, items[0, at], &spare[0], &n_rows)
                add_ones(&sizes[0], rows, n_rows)
            starts[0] = first_cell
            for row in range(view.size):
                starts[row + 1] = starts[row] + sizes[row] + 1
                cells[starts[row + 1] - 1] = self.node.n_items
                sizes[row] = 0
            for at in range(items.shape[1]):
                if stopped(self.budget.account.stop):
                    break
                rows = _rows_of(&view, items[0, at], &spare[0], &n_rows)
                occurrences = self.node.occurrences + self.node.items[items[1, at]].place + items[2, at]
                for i in range(n_rows):
                    row = rows[i]
                    cells[starts[row] + sizes[row]] = items[1, at]
                    sizes[row] += 1
                    occurrences[i] = Occurrence(64 * first_word + row, sizes[row])

    def shorten(self, int32_t min_count, Py_ssize_t max_size):
        """Merge equal rows of filled bitsets, if a search this deep is likely to repay it."""
        cdef Merger merger
        memset(&merger, 0, sizeof(merger))
        merger.account = &self.budget.account
        try:
            with nogil:
                shorten_bitsets(&merger, &self.node, min_count, max_size)
        finally:
            release_merger(&merger)


cdef const uint16_t *_rows_of(
    const BlockView *view, Py_ssize_t place, uint16_t *spare, Py_ssize_t *n_rows
) noexcept nogil:
    cdef Py_ssize_t word, n = 0
    cdef uint64_t bits
    if place >= view.n_dense:
        place -= view.n_dense
        n_rows[0] = view.starts[place + 1] - view.starts[place]
        return view.lists + view.starts[place]
    for word in range(view.words):
        bits = view.bitsets[place * view.words + word]
        while bits:
            spare[n] = 64 * word + lowest_bit(bits)
            n += 1
            bits &= bits - 1
    n_rows[0] = n
    return spare
