"""Between baskets (a row's items) and blocks (an item's rows)."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.stdlib cimport free

from rulewood._kernels.batches cimport add_ones, append_to_rows
from rulewood._kernels.index.block_view cimport BlockView, view_of
from rulewood._kernels.index.tidset cimport ItemReader, first_item, next_item, rows_of, values_of
from rulewood._kernels.memory cimport allocate


cdef struct Tally:
    int32_t count
    int32_t seen_in  # the last row, plus one, that held the item: a repeat counts once
    int64_t place  # in `lists` or `values`; or, inverted, in `bitsets`


def build(
    const int64_t[::1] offsets not None, const int32_t[::1] codes not None, Py_ssize_t n_items, const double[::1] values
):
    """The arrays of a `Block`."""
    if values is not None and values.shape[0] != codes.shape[0]:
        raise ValueError("there must be a value for each code")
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
        sums = None
        if values is not None:
            held_places[dense] = np.cumsum(held_counts[dense]) - held_counts[dense]
            held_places[~dense] = starts[:len(starts) - 1] + held_counts[dense].sum()
            for at in range(items.shape[0]):
                tallies[items[at]] = Tally(0, 0, places[at] - 1)
            sums = np.zeros(held_counts.sum())
            _add_values(offsets, codes, values, tallies, sums)
    finally:
        free(tallies)
    return held[dense], held_counts[dense], bitsets.reshape(dense.sum(), words), held[~dense], starts, lists, sums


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


cdef void _add_values(
    const int64_t[::1] offsets, const int32_t[::1] codes, const double[::1] values, Tally *tallies, double[::1] sums
) noexcept:
    cdef Py_ssize_t row, at
    cdef Tally *tally
    with nogil:
        for row in range(offsets.shape[0] - 1):
            for at in range(offsets[row], offsets[row + 1]):
                if codes[at] >= 0:
                    tally = &tallies[codes[at]]
                    tally.place += tally.seen_in != row + 1
                    tally.seen_in = <int32_t>row + 1
                    sums[tally.place] += values[at]


def baskets(block, const int32_t[::1] new_codes not None, bint with_values):
    """The offsets, the codes and, if asked for, the values of the block's rows."""
    cdef BlockView view = view_of(block)
    cdef const double *values = values_of(block) if with_values else NULL
    offsets = np.zeros(view.size + 2, np.int64)
    cdef int64_t[::1] cursors = offsets
    cdef uint16_t[::1] room = np.empty(view.size, np.uint16)
    with nogil:
        _transpose(&view, NULL, &new_codes[0], &cursors[2], NULL, NULL, &room[0])
    np.cumsum(offsets, out=offsets)
    codes = np.empty(cursors[view.size + 1], np.int32)
    row_values = np.empty(len(codes) if with_values else 0)
    cdef int32_t[::1] out = codes
    cdef double[::1] out_values = row_values
    if out.shape[0]:
        with nogil:
            _transpose(&view, values, &new_codes[0], &cursors[1], &out[0], &out_values[0], &room[0])
    return offsets[:view.size + 1], codes, row_values if with_values else None


cdef inline void _transpose(
    const BlockView *block, const double *values, const int32_t *new_codes, int64_t *cursors, int32_t *out,
    double *out_values, uint16_t *room,
) noexcept nogil:
    """Advances a row's cursor for each of its items, in order of item, writing them if `out` is given."""
    cdef ItemReader item = first_item(block)
    cdef const uint16_t *rows
    cdef Py_ssize_t at
    cdef int32_t code
    while next_item(block, &item):
        code = new_codes[item.code]
        if code < 0:
            continue
        rows = rows_of(&item.tidset, block.words, room)
        if values != NULL:
            for at in range(item.tidset.count):
                out_values[cursors[rows[at]]] = values[item.first_value + at]
        if out == NULL:
            add_ones(cursors, rows, item.tidset.count)
        else:
            append_to_rows(out, cursors, rows, item.tidset.count, code)


def basket_sizes(block, const uint8_t[::1] counted not None):
    """How many of the counted items each row holds."""
    cdef BlockView view = view_of(block)
    sizes = np.zeros(view.size, np.int32)
    cdef int32_t[::1] out = sizes
    cdef uint16_t[::1] room = np.empty(view.size, np.uint16)
    cdef ItemReader item = first_item(&view)
    cdef const uint16_t *rows
    cdef const uint16_t *listed = view.lists
    with nogil:
        # The lists between two uncounted items are read as one.
        while next_item(&view, &item):
            rows = item.tidset.rows
            if rows == NULL and counted[item.code]:
                add_ones(&out[0], rows_of(&item.tidset, view.words, &room[0]), item.tidset.count)
            elif rows != NULL and not counted[item.code]:
                add_ones(&out[0], listed, rows - listed)
                listed = rows + item.tidset.count
        add_ones(&out[0], listed, view.lists + view.starts[view.n_sparse] - listed)
    return sizes


def basket_values(block, const uint8_t[::1] counted):
    """The sum of each row's values, added in order of item; of only the counted items, if those are given."""
    cdef bint all_count = counted is None
    cdef BlockView view = view_of(block)
    cdef const double *values = values_of(block)
    totals = np.zeros(view.size)
    cdef double[::1] out = totals
    cdef uint16_t[::1] room = np.empty(view.size, np.uint16)
    cdef ItemReader item = first_item(&view)
    cdef const uint16_t *rows
    cdef Py_ssize_t at
    with nogil:
        while next_item(&view, &item):
            if not (all_count or counted[item.code]):
                continue
            rows = rows_of(&item.tidset, view.words, &room[0])
            for at in range(item.tidset.count):
                out[rows[at]] += values[item.first_value + at]
    return totals
