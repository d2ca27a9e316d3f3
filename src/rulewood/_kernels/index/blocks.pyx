"""Between baskets (a row's items) and blocks (an item's rows)."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.stdlib cimport free

from rulewood._kernels.bits cimport lowest_bit
from rulewood._kernels.index.block_view cimport BlockView, view_of
from rulewood._kernels.memory cimport allocate

ctypedef fused row_t:
    int32_t
    int64_t


cdef struct Tally:
    int32_t count
    int32_t seen_in  # the last row, plus one, that held the item: a repeat counts once
    int64_t place  # in `lists`; or, inverted, in `bitsets`


def build(const int64_t[::1] offsets not None, const int32_t[::1] codes not None, Py_ssize_t n_items):
    """The arrays of a `Block`."""
    cdef Py_ssize_t size = offsets.shape[0] - 1, words = (size + 63) // 64, at
    if size > 65536:
        raise ValueError("a block holds at most 65,536 rows")
    cdef int32_t[::1] found = np.empty(min(n_items, codes.shape[0]), np.int32)
    cdef int32_t[::1] items, counts
    cdef int64_t[::1] places
    cdef Tally *tallies = <Tally *>allocate(n_items, sizeof(Tally))
    try:
        held = np.sort(found[:_tally(offsets, codes, n_items, tallies, &found[0])])
        items = held
        counts = held_counts = np.empty(len(held), np.int32)
        for at in range(items.shape[0]):
            counts[at] = tallies[items[at]].count
        dense = held_counts >= 4 * words
        starts = np.concatenate([[0], np.cumsum(held_counts[~dense], dtype=np.int64)])
        places = held_places = np.empty(len(held), np.int64)
        held_places[~dense] = starts[:len(starts) - 1]
        held_places[dense] = ~(np.arange(dense.sum()) * words)
        for at in range(items.shape[0]):
            tallies[items[at]] = Tally(0, 0, places[at])
        bitsets, lists = _aligned_zeros(dense.sum() * words), np.empty(starts[len(starts) - 1], np.uint16)
        _fill(offsets, codes, tallies, bitsets, lists)
    finally:
        free(tallies)
    return held[dense], held_counts[dense], bitsets.reshape(dense.sum(), words), held[~dense], starts, lists


cdef _aligned_zeros(Py_ssize_t words):
    """Starting on a cache line, so that no wide load straddles two."""
    padded = np.zeros(words + 7, np.uint64)
    skip = -padded.ctypes.data % 64 // 8
    return padded[skip:skip + words]


cdef Py_ssize_t _tally(
    const int64_t[::1] offsets, const int32_t[::1] codes, Py_ssize_t n_items, Tally *tallies, int32_t *found
) except -1:
    cdef Py_ssize_t at, n_found = 0
    cdef int32_t row, code
    with nogil:
        for row in range(1, offsets.shape[0]):
            for at in range(offsets[row - 1], offsets[row]):
                code = codes[at]
                if code < 0:
                    continue
                if code >= n_items:
                    raise IndexError("an item code is outside the vocabulary")
                if tallies[code].seen_in == 0:
                    found[n_found] = code
                    n_found += 1
                tallies[code].count += tallies[code].seen_in != row
                tallies[code].seen_in = row
    return n_found


cdef void _fill(
    const int64_t[::1] offsets, const int32_t[::1] codes, Tally *tallies, uint64_t[::1] bitsets, uint16_t[::1] lists
) noexcept:
    cdef Py_ssize_t row, at
    cdef Tally *tally
    with nogil:
        for row in range(offsets.shape[0] - 1):
            for at in range(offsets[row], offsets[row + 1]):
                if codes[at] < 0:
                    continue
                tally = &tallies[codes[at]]
                if tally.place < 0:
                    bitsets[~tally.place + (row >> 6)] |= <uint64_t>1 << (row & 63)
                elif tally.seen_in != row + 1:
                    tally.seen_in = <int32_t>row + 1
                    lists[tally.place] = <uint16_t>row
                    tally.place += 1


def baskets(block, const int32_t[::1] new_codes not None):
    """The offsets and codes of the block's rows."""
    cdef BlockView view = view_of(block)
    offsets = np.zeros(view.size + 2, np.int64)
    cdef int64_t[::1] cursors = offsets
    with nogil:
        _spread(&view, &new_codes[0], &cursors[2], NULL)
    np.cumsum(offsets, out=offsets)
    codes = np.empty(cursors[view.size + 1], np.int32)
    cdef int32_t[::1] out = codes
    if out.shape[0]:
        with nogil:
            _spread(&view, &new_codes[0], &cursors[1], &out[0])
    return offsets[:view.size + 1], codes


cdef inline void _spread(
    const BlockView *block, const int32_t *new_codes, int64_t *cursors, int32_t *out
) noexcept nogil:
    """Advances a row's cursor for each of its items, in order of item, writing them if `out` is given."""
    cdef Py_ssize_t dense = 0, sparse = 0, at, row
    cdef int32_t code
    cdef uint64_t word
    while dense < block.n_dense or sparse < block.n_sparse:
        if dense < block.n_dense and (
            sparse == block.n_sparse or block.dense_items[dense] < block.sparse_items[sparse]
        ):
            code = new_codes[block.dense_items[dense]]
            for at in range(block.words if code >= 0 else 0):
                word = block.bitsets[dense * block.words + at]
                while word:
                    row = at * 64 + lowest_bit(word)
                    word &= word - 1
                    if out != NULL:
                        out[cursors[row]] = code
                    cursors[row] += 1
            dense += 1
        else:
            code = new_codes[block.sparse_items[sparse]]
            for at in range(block.starts[sparse], block.starts[sparse + (code >= 0)]):
                if out != NULL:
                    out[cursors[block.lists[at]]] = code
                cursors[block.lists[at]] += 1
            sparse += 1


def sizes(const row_t[::1] rows not None, int block_bits, Py_ssize_t n_blocks):
    """How many of these entries fall in each block of 2 ** `block_bits` rows."""
    counts = np.zeros(n_blocks, np.int64)
    cdef int64_t[::1] out = counts
    cdef Py_ssize_t at = 0, start, block
    with nogil:
        while at < rows.shape[0]:
            start, block = at, rows[at] >> block_bits
            while at < rows.shape[0] and rows[at] >> block_bits == block:
                at += 1
            if block >= n_blocks:
                raise IndexError("a row is past the last block")
            if block >= 0:
                out[block] += at - start
    return counts


def scatter(
    const row_t[::1] rows not None,
    const int32_t[::1] codes not None,
    int block_bits,
    int64_t[::1] cursors not None,
    uint16_t[::1] block_rows not None,
    int32_t[::1] block_codes not None,
):
    """Moves each entry to its block's cursor."""
    cdef Py_ssize_t at = 0, block, cursor
    with nogil:
        while at < rows.shape[0]:
            block = rows[at] >> block_bits
            if block < 0:
                at += 1
                continue
            cursor = cursors[block]
            while at < rows.shape[0] and rows[at] >> block_bits == block:
                block_rows[cursor] = <uint16_t>(rows[at] - (block << block_bits))
                block_codes[cursor] = codes[at]
                cursor += 1
                at += 1
            cursors[block] = cursor


def group_by_row(const uint16_t[::1] rows not None, const int32_t[::1] codes not None, Py_ssize_t size):
    """The offsets and codes of one block's entries."""
    offsets = np.zeros(65536 + 2, np.int64)
    cdef int64_t[::1] cursors = offsets
    cdef Py_ssize_t at
    cdef bint shuffled = False
    with nogil:
        for at in range(rows.shape[0]):
            cursors[rows[at] + 2] += 1
            shuffled |= at > 0 and rows[at] < rows[at - 1]
        for at in range(size):
            cursors[at + 2] += cursors[at + 1]
    if cursors[size + 1] != rows.shape[0]:
        raise IndexError("a row is outside the block")
    if not shuffled:
        return offsets[1:size + 2], np.asarray(codes)
    grouped = np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] out = grouped
    with nogil:
        for at in range(rows.shape[0]):
            out[cursors[rows[at] + 1]] = codes[at]
            cursors[rows[at] + 1] += 1
    return offsets[:size + 1], grouped
