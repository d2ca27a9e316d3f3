"""The partition of an itemset into q blocks whose counts have the largest product.

A subset is a mask over the itemset's items. Products are of counts, not supports, so they cannot underflow.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t

from rulewood._kernels.bits cimport bit_count, lowest_bit, stopped


cdef inline bint _can_be_block(uint32_t mask, Py_ssize_t size, Py_ssize_t q) noexcept nogil:
    return bit_count(mask) <= size - q + 1


def possible_blocks(
    const int64_t[::1] offsets not None,
    const int32_t[::1] codes not None,
    Py_ssize_t q,
    Py_ssize_t n_subsets,
    Py_ssize_t n_codes,
):
    """The offsets and codes of each itemset's subsets that leave an item for every other block."""
    new_offsets, new_codes = np.zeros(n_subsets + 1, np.int64), np.empty(n_codes, np.int32)
    cdef int64_t[::1] ends = new_offsets
    cdef int32_t[::1] out = new_codes
    cdef Py_ssize_t row, size, done = 0, filled = 0
    cdef uint32_t mask, rest
    with nogil:
        for row in range(offsets.shape[0] - 1):
            size = offsets[row + 1] - offsets[row]
            for mask in range(1, <uint32_t>1 << size):
                if _can_be_block(mask, size, q):
                    rest = mask
                    while rest:
                        out[filled] = codes[offsets[row] + lowest_bit(rest)]
                        filled += 1
                        rest &= rest - 1
                    done += 1
                    ends[done] = filled
    return new_offsets, new_codes


def best_partitions(
    const int64_t[::1] sizes not None,
    const int64_t[::1] counts not None,
    Py_ssize_t q,
    const int32_t[::1] stop not None,
):
    """For itemsets of at least q items, given the counts of their `possible_blocks`.

    Returns each one's largest product, and for each of its items the block that it is in.
    """
    products, blocks = np.empty(sizes.shape[0]), np.zeros(np.sum(sizes), np.int32)
    cdef double[::1] out = products, table = np.empty(2 << np.max(sizes, initial=0))
    cdef int32_t[::1] block_of = blocks
    cdef Py_ssize_t row, read = 0, written = 0
    cdef uint32_t mask
    with nogil:
        for row in range(sizes.shape[0]):
            for mask in range(1, <uint32_t>1 << sizes[row]):
                table[mask] = 0
                if _can_be_block(mask, sizes[row], q):
                    table[mask] = counts[read]
                    read += 1
            if not _solve(&table[0], sizes[row], q, &stop[0]):
                break
            out[row] = _trace(&table[0], sizes[row], q, &block_of[written])
            written += sizes[row]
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
