"""Checks that a block from a file keeps every promise on which the other kernels rely."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from rulewood._kernels.index.block_view cimport BlockView, view_of
from rulewood._kernels.dispatch cimport active_simd


def count_entries(block, Py_ssize_t n_items):
    """The number of entries, or -1 if the block is malformed. Its arrays' lengths must be right."""
    cdef BlockView view = view_of(block)
    cdef Py_ssize_t n_listed = len(block.lists)
    cdef int64_t n_set = -1
    with nogil:
        if directories_are_sound(&view, n_items) and lists_are_sound(&view, n_listed):
            n_set = count_bits(&view)
    return n_set + n_listed if n_set >= 0 else -1


def claim(block, int64_t[::1] unclaimed not None, uint8_t[::1] claimed not None):
    """Unless `claimed[0]`, take a sound block's counts from `unclaimed`; False if too little is left.

    The GIL makes this one step, which no other thread, fork or Ctrl-C can split.
    """
    cdef BlockView view = view_of(block)
    cdef Py_ssize_t at
    if claimed[0]:
        return True
    for at in range(view.n_dense):
        if unclaimed[view.dense_items[at]] < view.dense_counts[at]:
            return False
    for at in range(view.n_sparse):
        if unclaimed[view.sparse_items[at]] < view.starts[at + 1] - view.starts[at]:
            return False
    for at in range(view.n_dense):
        unclaimed[view.dense_items[at]] -= view.dense_counts[at]
    for at in range(view.n_sparse):
        unclaimed[view.sparse_items[at]] -= view.starts[at + 1] - view.starts[at]
    claimed[0] = True
    return True


cdef bint directories_are_sound(const BlockView *view, Py_ssize_t n_items) noexcept nogil:
    """Merged, the two must ascend strictly, so that no item is in both."""
    cdef Py_ssize_t dense = 0, sparse = 0
    cdef int32_t item, previous = -1
    while dense < view.n_dense or sparse < view.n_sparse:
        if sparse == view.n_sparse or (
            dense < view.n_dense and view.dense_items[dense] < view.sparse_items[sparse]
        ):
            item = view.dense_items[dense]
            dense += 1
        else:
            item = view.sparse_items[sparse]
            sparse += 1
        if item <= previous:
            return False
        previous = item
    return previous < n_items


cdef bint lists_are_sound(const BlockView *view, Py_ssize_t n_listed) noexcept nogil:
    cdef const uint16_t *rows = view.lists
    cdef Py_ssize_t at, descents = 0
    cdef int64_t start, end
    if view.starts[0] != 0 or view.starts[view.n_sparse] != n_listed:
        return False
    # One pass over all lists vectorises; a row may fail to ascend only where a list begins.
    for at in range(1, n_listed):
        descents += rows[at] <= rows[at - 1]
    for at in range(view.n_sparse):
        start, end = view.starts[at], view.starts[at + 1]
        if end <= start or end > n_listed or rows[end - 1] >= view.size:
            return False
        descents -= start > 0 and rows[start] <= rows[start - 1]
    return descents == 0


cdef int64_t count_bits(const BlockView *view) noexcept nogil:
    """The bits set in all bitsets, or -1 if one is empty, miscounted or set past the last row."""
    cdef uint64_t padding = (~<uint64_t>0) << (view.size % 64) if view.size % 64 else 0
    cdef const uint64_t *bitset
    cdef int64_t count, total = 0
    cdef Py_ssize_t at
    for at in range(view.n_dense):
        bitset = view.bitsets + at * view.words
        count = active_simd().count(bitset, view.words)
        if count == 0 or count != view.dense_counts[at] or bitset[view.words - 1] & padding:
            return -1
        total += count
    return total
