"""A `Block` as plain pointers, which stay valid while the caller holds the block."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from rulewood._kernels.bits cimport lowest_bit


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


cdef struct Tidset:
    const uint64_t *bits  # one of these two, unless the count is 0
    const uint16_t *rows
    Py_ssize_t count


cdef struct ItemReader:
    int32_t code
    Tidset tidset
    Py_ssize_t first_value  # the item's place in `Block.values`
    # Where the two directories, and their values, go on
    Py_ssize_t dense
    Py_ssize_t sparse
    Py_ssize_t dense_values
    Py_ssize_t sparse_values


cdef inline const double *values_of(block) except? NULL:
    cdef const double[::1] values = block.values
    if values is None or values.shape[0] != block.n_entries:
        raise ValueError("the block must have a value for each entry")
    return &values[0]


cdef inline ItemReader first_item(const BlockView *block) noexcept nogil:
    """A reader that stands before the first item."""
    cdef Py_ssize_t at, dense_entries = 0
    for at in range(block.n_dense):
        dense_entries += block.dense_counts[at]
    return ItemReader(-1, Tidset(NULL, NULL, 0), 0, 0, 0, 0, dense_entries)


cdef inline bint next_item(const BlockView *block, ItemReader *item) noexcept nogil:
    cdef Py_ssize_t dense = item.dense, sparse = item.sparse
    if dense < block.n_dense and (sparse == block.n_sparse or block.dense_items[dense] < block.sparse_items[sparse]):
        item.code, item.first_value = block.dense_items[dense], item.dense_values
        item.tidset = Tidset(block.bitsets + dense * block.words, NULL, block.dense_counts[dense])
        item.dense += 1
        item.dense_values += item.tidset.count
    elif sparse < block.n_sparse:
        item.code, item.first_value = block.sparse_items[sparse], item.sparse_values + block.starts[sparse]
        item.tidset = Tidset(NULL, block.lists + block.starts[sparse], block.starts[sparse + 1] - block.starts[sparse])
        item.sparse += 1
    else:
        return False
    return True


cdef inline bint seek_item(const BlockView *block, ItemReader *item, int32_t code) noexcept nogil:
    """Reads the item with this code, if the block has it. Codes must be sought in ascending order."""
    cdef Py_ssize_t step = 1
    while item.dense < block.n_dense and block.dense_items[item.dense] < code:
        item.dense_values += block.dense_counts[item.dense]
        item.dense += 1
    # Galloping search, so that a few codes do not cost a pass over the whole directory.
    while item.sparse + step <= block.n_sparse and block.sparse_items[item.sparse + step - 1] < code:
        item.sparse += step
        step *= 2
    while step > 1:
        step //= 2
        if item.sparse + step <= block.n_sparse and block.sparse_items[item.sparse + step - 1] < code:
            item.sparse += step
    return (
        (item.dense < block.n_dense and block.dense_items[item.dense] == code)
        or (item.sparse < block.n_sparse and block.sparse_items[item.sparse] == code)
    ) and next_item(block, item)


cdef inline const uint16_t *rows_of(const Tidset *tidset, Py_ssize_t words, uint16_t *room) noexcept nogil:
    """The rows as a list. A bitset is decoded into `room`."""
    cdef Py_ssize_t at, filled = 0
    cdef uint64_t word
    if tidset.bits == NULL:
        return tidset.rows
    for at in range(words):
        word = tidset.bits[at]
        while word:
            room[filled] = <uint16_t>(at * 64 + lowest_bit(word))
            filled += 1
            word &= word - 1
    return room
