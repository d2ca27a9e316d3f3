"""The partition of an itemset into q blocks whose counts have the largest product.

A subset is a mask over the itemset's items. Products are of counts, not supports, so they cannot underflow.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t

from rulewood._kernels.bits cimport bit_count, lowest_bit, stopped


cdef inline bint _needs_count(uint32_t mask, Py_ssize_t size, Py_ssize_t q) noexcept nogil:
    """Whether it has several items, and leaves one for every other block."""
    return 2 <= bit_count(mask) <= size - q + 1


def write_subsets(
    const int64_t[::1] offsets not None,
    const int32_t[::1] codes not None,
    Py_ssize_t q,
    int64_t[::1] ends not None,
    int32_t[::1] out not None,
    Py_ssize_t filled,
):
    """Writes each itemset's possible blocks of several items, and then the itemset, from `out[filled]` on."""
    cdef Py_ssize_t row, size, done = 0
    cdef uint32_t mask, rest, whole
    cdef const int32_t *items
    with nogil:
        for row in range(offsets.shape[0] - 1):
            items, size = &codes[offsets[row]], offsets[row + 1] - offsets[row]
            whole = (<uint32_t>1 << size) - 1
            for mask in range(whole + 1):
                if mask == whole or _needs_count(mask, size, q):
                    rest = mask
                    while rest:
                        out[filled] = items[lowest_bit(rest)]
                        filled += 1
                        rest &= rest - 1
                    ends[done] = filled
                    done += 1


def best_partitions(
    const int64_t[::1] sizes not None,
    const int64_t[::1] item_counts not None,
    const int64_t[::1] counts not None,
    Py_ssize_t q,
    const int32_t[::1] stop not None,
):
    """From the count of each itemset's items, and of the sets of `write_subsets`.

    Returns each one's largest product (0 if it has fewer than q items), and for each item the block that it is in.
    """
    products, blocks = np.zeros(sizes.shape[0]), np.zeros(item_counts.shape[0], np.int32)
    cdef double[::1] out = products, table = np.empty(2 << np.max(sizes, initial=0))
    cdef int32_t[::1] block_of = blocks
    cdef Py_ssize_t row, at, read = 0, first_item = 0
    cdef uint32_t mask
    with nogil:
        for row in range(sizes.shape[0]):
            if sizes[row] >= q:
                for mask in range(1, <uint32_t>1 << sizes[row]):
                    table[mask] = 0
                    if _needs_count(mask, sizes[row], q):
                        table[mask] = counts[read]
                        read += 1
                for at in range(sizes[row]):
                    table[1 << at] = item_counts[first_item + at]
                if not _solve(&table[0], sizes[row], q, &stop[0]):
                    break
                out[row] = _trace(&table[0], sizes[row], q, &block_of[first_item])
            read += 1
            first_item += sizes[row]
    return products, blocks


# Each block in turn takes the lowest item left, so after `taken` blocks none of the lowest `taken` items
# is left. The best products for what is left then fit in 2 ** (size - taken) entries after the counts.
cdef inline double *_layer(double *table, Py_ssize_t size, Py_ssize_t taken) noexcept nogil:
    return table + (<size_t>2 << size) - (<size_t>2 << (size - taken))


cdef bint _solve(double *table, Py_ssize_t size, Py_ssize_t q, const int32_t *stop) noexcept nogil:
    cdef Py_ssize_t taken
    cdef uint32_t left, block
    cdef double *best
    for taken in range(q - 1, 0, -1):
        best = _layer(table, size, taken)
        best[0] = 0
        for left in range(1, <uint32_t>1 << (size - taken)):
            if stopped(stop):
                return False
            if taken == q - 1:
                best[left] = table[left << taken]
            else:
                best[left] = _best_block(table, size, taken, left << taken, &block)
    return True


cdef double _best_block(
    double *table, Py_ssize_t size, Py_ssize_t taken, uint32_t left, uint32_t *chosen
) noexcept nogil:
    """The largest product for the items `left`, and the next block of a partition that attains it."""
    cdef const double *after = _layer(table, size, taken + 1)
    cdef uint32_t others = left & (left - 1), rest = others
    cdef double best = 0, product
    chosen[0] = left
    while rest:
        product = table[left ^ rest] * after[rest >> (taken + 1)]
        if product > best:
            best, chosen[0] = product, left ^ rest
        rest = (rest - 1) & others
    return best


cdef double _trace(double *table, Py_ssize_t size, Py_ssize_t q, int32_t *block_of) noexcept nogil:
    cdef uint32_t left = (<uint32_t>1 << size) - 1, block
    cdef double largest = _best_block(table, size, 0, left, &block)
    cdef int32_t taken
    for taken in range(q if largest > 0 else 0):
        if taken == q - 1:
            block = left
        elif taken:
            _best_block(table, size, taken, left, &block)
        left ^= block
        while block:
            block_of[lowest_bit(block)] = taken
            block &= block - 1
    return largest
