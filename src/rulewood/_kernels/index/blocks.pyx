"""Between the two layouts of transactions: sets (a row's items) and blocks (an item's rows)."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t, uint8_t
from libc.stdlib cimport free
import numpy as np
from rulewood._kernels.batches cimport add_ones, append_to_rows
from rulewood._kernels.dispatch cimport active_simd
from rulewood._kernels.index.block_view cimport (
    BlockView,
    ItemReader,
    first_item,
    next_item,
    rows_of,
    values_of,
    view_of,
)
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.sorting cimport sort_codes


cdef struct ItemTally:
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
    cdef ItemTally *tallies = <ItemTally *>allocate(n_items, sizeof(ItemTally))
    try:
        held = np.sort(found[:_tally_items(offsets, codes, n_items, tallies, &found[0])])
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
            tallies[items[at]] = ItemTally(0, 0, places[at])
        bitsets, lists = _aligned_zeros(dense.sum() * words), np.empty(starts[len(starts) - 1], np.uint16)
        _fill(offsets, codes, tallies, bitsets, lists)
        sums = None
        if values is not None:
            held_places[dense] = np.cumsum(held_counts[dense]) - held_counts[dense]
            held_places[~dense] = starts[:len(starts) - 1] + held_counts[dense].sum()
            for at in range(items.shape[0]):
                tallies[items[at]] = ItemTally(0, 0, places[at] - 1)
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


cdef Py_ssize_t _tally_items(
    const int64_t[::1] offsets, const int32_t[::1] codes, Py_ssize_t n_items, ItemTally *tallies, int32_t *found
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
    const int64_t[::1] offsets, const int32_t[::1] codes, ItemTally *tallies, uint64_t[::1] bitsets, uint16_t[::1] lists
) noexcept:
    cdef Py_ssize_t row, at
    cdef ItemTally *tally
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
    const int64_t[::1] offsets, const int32_t[::1] codes, const double[::1] values, ItemTally *tallies, double[::1] sums
) noexcept:
    cdef Py_ssize_t row, at
    cdef ItemTally *tally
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


ctypedef fused row_t:
    int32_t
    int64_t


def entries_by_block(const row_t[::1] rows not None, int block_bits, Py_ssize_t n_blocks):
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
    const double[::1] values,
    double[::1] block_values,
):
    """Moves each entry to its block's cursor. Both arrays of values may be None."""
    cdef Py_ssize_t at = 0, block, cursor
    cdef bint has_values = values is not None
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
                if has_values:
                    block_values[cursor] = values[at]
                cursor += 1
                at += 1
            cursors[block] = cursor


def group_by_row(
    const uint16_t[::1] rows not None, const int32_t[::1] codes not None, const double[::1] values, Py_ssize_t size
):
    """The offsets, codes and values (or None) of one block's entries. Those of a row keep their order."""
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
    cdef bint has_values = values is not None
    if not shuffled:
        return offsets[1:size + 2], np.asarray(codes), np.asarray(values) if has_values else None
    grouped = np.empty(codes.shape[0], np.int32)
    grouped_values = np.empty(codes.shape[0]) if has_values else None
    cdef int32_t[::1] out = grouped
    cdef double[::1] out_values = grouped_values
    with nogil:
        for at in range(rows.shape[0]):
            out[cursors[rows[at] + 1]] = codes[at]
            if has_values:
                out_values[cursors[rows[at] + 1]] = values[at]
            cursors[rows[at] + 1] += 1
    return offsets[:size + 1], grouped, grouped_values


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


def take(
    const int64_t[::1] offsets not None, const int32_t[::1] codes not None, const int64_t[::1] positions not None
):
    cdef Py_ssize_t n = positions.shape[0], n_sets = offsets.shape[0] - 1, row, at, start
    new_offsets = np.zeros(n + 1, np.int64)
    cdef int64_t[::1] ends = new_offsets
    with nogil:
        for row in range(n):
            if not 0 <= positions[row] < n_sets:
                raise IndexError("no set at that position")
            ends[row + 1] = ends[row] + offsets[positions[row] + 1] - offsets[positions[row]]
    new_codes = np.empty(ends[n], np.int32)
    cdef int32_t[::1] out = new_codes
    with nogil:
        for row in range(n):
            start = offsets[positions[row]] - ends[row]
            for at in range(ends[row], ends[row + 1]):
                out[at] = codes[start + at]
    return new_offsets, new_codes


def tidy(const int64_t[::1] offsets not None, const int32_t[::1] codes not None):
    cdef Py_ssize_t row, at, start, size, filled = 0
    cdef int32_t last
    new_offsets, new_codes = np.zeros(offsets.shape[0], np.int64), np.array(codes, np.int32)
    cdef int64_t[::1] ends = new_offsets
    cdef int32_t[::1] out = new_codes
    with nogil:
        for row in range(offsets.shape[0] - 1):
            start, size, last = offsets[row], offsets[row + 1] - offsets[row], -1
            sort_codes(&out[start], size)
            for at in range(start, start + size):
                if out[at] > last:
                    last = out[at]
                    out[filled] = last
                    filled += 1
            ends[row + 1] = filled
    return new_offsets, new_codes[:filled]


def unite(
    const int64_t[::1] a_offsets not None,
    const int32_t[::1] a_codes not None,
    const int64_t[::1] b_offsets not None,
    const int32_t[::1] b_codes not None,
):
    if a_offsets.shape[0] != b_offsets.shape[0]:
        raise ValueError("the sides differ in length")
    cdef Py_ssize_t row, a, b, a_end, b_end, filled = 0
    cdef int32_t from_a, from_b
    new_offsets = np.zeros(a_offsets.shape[0], np.int64)
    new_codes = np.empty(a_codes.shape[0] + b_codes.shape[0], np.int32)
    cdef int64_t[::1] ends = new_offsets
    cdef int32_t[::1] out = new_codes
    with nogil:
        for row in range(a_offsets.shape[0] - 1):
            a, a_end, b, b_end = a_offsets[row], a_offsets[row + 1], b_offsets[row], b_offsets[row + 1]
            while a < a_end or b < b_end:
                from_a = a_codes[a] if a < a_end else 0x7FFFFFFF
                from_b = b_codes[b] if b < b_end else 0x7FFFFFFF
                out[filled] = min(from_a, from_b)
                filled += 1
                a += from_a <= from_b
                b += from_b <= from_a
            ends[row + 1] = filled
    return new_offsets, new_codes[:filled]


def sort(const int64_t[::1] offsets not None, const int32_t[::1] codes not None):
    new_codes = np.array(codes, np.int32)
    cdef int32_t[::1] out = new_codes
    cdef Py_ssize_t row
    with nogil:
        for row in range(offsets.shape[0] - 1):
            sort_codes(&out[offsets[row]], offsets[row + 1] - offsets[row])
    return new_codes


def is_in(
    const int64_t[::1] a_offsets not None,
    const int32_t[::1] a_codes not None,
    const int64_t[::1] b_offsets not None,
    const int32_t[::1] b_codes not None,
):
    if a_offsets.shape[0] != b_offsets.shape[0]:
        raise ValueError("the sides differ in length")
    found = np.zeros(a_codes.shape[0], bool)
    cdef uint8_t[::1] out = found
    cdef Py_ssize_t row, a, b
    with nogil:
        for row in range(a_offsets.shape[0] - 1):
            b = b_offsets[row]
            for a in range(a_offsets[row], a_offsets[row + 1]):
                while b < b_offsets[row + 1] and b_codes[b] < a_codes[a]:
                    b += 1
                out[a] = b < b_offsets[row + 1] and b_codes[b] == a_codes[a]
    return found


def distinct_codes(const int32_t[::1] codes not None, Py_ssize_t n_items):
    """The codes that occur, ascending, and the place of each code among those; a negative code's is -1."""
    given = np.asarray(codes)
    if given.max(initial=-1) >= n_items:
        raise IndexError("an item code is outside the vocabulary")
    if 32 * codes.shape[0] < n_items:
        distinct = np.unique(given[given >= 0])
        return distinct, np.where(given < 0, -1, np.searchsorted(distinct, given)).astype(np.int32)
    table, places = np.zeros(n_items + 1, np.int32), np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] place_of = table, out = places
    cdef Py_ssize_t at
    with nogil:
        for at in range(codes.shape[0]):
            place_of[max(codes[at], -1) + 1] = 1
    distinct = np.flatnonzero(table[1:]).astype(np.int32)
    table[0], table[distinct + 1] = -1, np.arange(len(distinct))
    with nogil:
        for at in range(codes.shape[0]):
            out[at] = place_of[max(codes[at], -1) + 1]
    return distinct, places


def counting_sort(const int32_t[::1] keys not None, Py_ssize_t n_keys):
    """Where each key starts, and the positions of the keys in stable order."""
    starts, order = np.zeros(n_keys + 2, np.int64), np.empty(keys.shape[0], np.int32)
    cdef int64_t[::1] cursors = starts
    cdef int32_t[::1] out = order
    cdef Py_ssize_t at
    if np.asarray(keys).view(np.uint32).max(initial=0) >= max(n_keys, 1) or keys.shape[0] >> 31:
        raise IndexError("a key is out of range")
    with nogil:
        add_ones(&cursors[2], &keys[0], keys.shape[0])
        for at in range(n_keys):
            cursors[at + 2] += cursors[at + 1]
        for at in range(keys.shape[0]):
            out[cursors[keys[at] + 1]] = <int32_t>at
            cursors[keys[at] + 1] += 1
    return starts[:n_keys + 1], order


def transpose(const int64_t[::1] offsets not None, const int32_t[::1] codes not None, Py_ssize_t n_codes):
    """For each code below `n_codes`, the positions of the sets that hold it."""
    new_offsets, positions = np.zeros(n_codes + 2, np.int64), np.empty(codes.shape[0], np.int32)
    cdef int64_t[::1] cursors = new_offsets
    cdef int32_t[::1] out = positions
    cdef Py_ssize_t row, at
    with nogil:
        for at in range(codes.shape[0]):
            if not 0 <= codes[at] < n_codes:
                raise IndexError("a code is out of range")
            cursors[codes[at] + 2] += 1
        for at in range(n_codes):
            cursors[at + 2] += cursors[at + 1]
        for row in range(offsets.shape[0] - 1):
            for at in range(offsets[row], offsets[row + 1]):
                out[cursors[codes[at] + 1]] = <int32_t>row
                cursors[codes[at] + 1] += 1
    return new_offsets[:n_codes + 1], positions


def to_lists(const int64_t[::1] offsets not None, const int32_t[::1] codes not None, list labels not None):
    """Yields each set as a list of its labels."""
    cdef Py_ssize_t row, at
    for row in range(offsets.shape[0] - 1):
        yield [labels[codes[at]] for at in range(offsets[row], offsets[row + 1])]
