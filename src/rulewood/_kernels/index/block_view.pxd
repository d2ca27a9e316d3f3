"""A `Block` as plain pointers, which stay valid while the caller holds the block."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t


cdef struct BlockView:
    Py_ssize_t size
    Py_ssize_t words
    Py_ssize_t n_dense
    const int32_t *dense_items
    const int32_t *dense_counts
    const uint64_t *bitsets
    Py_ssize_t n_sparse
    const int32_t *sparse_items
    const int64_t *starts
    const uint16_t *lists


cdef inline BlockView view_of(block) except *:
    cdef const int32_t[::1] dense_items = block.dense_items
    cdef const int32_t[::1] dense_counts = block.dense_counts
    cdef const uint64_t[::1] bitsets = block.bitsets.reshape(-1)
    cdef const int32_t[::1] sparse_items = block.sparse_items
    cdef const int64_t[::1] starts = block.starts
    cdef const uint16_t[::1] lists = block.lists
    cdef Py_ssize_t size = block.size
    return BlockView(
        size, (size + 63) // 64,
        dense_items.shape[0], &dense_items[0], &dense_counts[0], &bitsets[0],
        sparse_items.shape[0], &sparse_items[0], &starts[0], &lists[0],
    )
