"""What every search stands on: its budget, its root, and the two ways to shrink a node's rows."""

import numpy as np

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from rulewood._kernels.batches cimport add_ones
from rulewood._kernels.bits cimport fetch_add, lowest_bit, prefetch, stopped
from rulewood._kernels.dispatch cimport Shape, active_simd
from rulewood._kernels.index.block_view cimport BlockView, view_of
from rulewood._kernels.memory cimport allocate, resize


# Asking the system what is free costs more than a small search does.
cdef int64_t UNASKED_BYTES = 16 << 20


class Exceeded(Exception):
    """A search ended early. Its one argument is "results", "memory", "depth" or "stopped"."""


cdef class Budget:
    """`free_bytes()` is called at most once, when the work has outgrown a few megabytes."""

    def __init__(self, max_results, free_bytes, const int32_t[::1] stop not None):
        self._stop, self._free_bytes = stop, free_bytes
        self.account.stop = &stop[0]
        self.account.max_results = min(max_results, INT64_MAX)
        self.account.max_bytes = UNASKED_BYTES
        self.account.budget = <void *>self

    def spend(self, int64_t n_bytes):
        """Count memory that the caller is about to allocate."""
        charge(&self.account, 0, n_bytes)


cdef int _raise_exceeded(int32_t reason) except -1 with gil:
    raise Exceeded(("stopped", "results", "memory", "depth")[reason])


cdef int _ask_for_memory(Account *account) except -1 with gil:
    cdef Budget budget = <Budget>account.budget
    free_bytes = budget._free_bytes
    if free_bytes is not None:
        account.max_bytes = max(UNASKED_BYTES, min(free_bytes(), INT64_MAX))
        budget._free_bytes = None
    return 0


cdef int halt(Account *account, int32_t reason) except -1 nogil:
    if not account.halted:
        account.halted = reason
    return _raise_exceeded(account.halted)


cdef int charge(Account *account, int64_t results, int64_t n_bytes) except -1 nogil:
    if fetch_add(&account.results, results) + results > account.max_results:
        halt(account, PAST_RESULTS)
    cdef int64_t total = fetch_add(&account.bytes, n_bytes) + n_bytes
    if total > account.max_bytes:
        _ask_for_memory(account)
        if total > account.max_bytes:
            halt(account, PAST_MEMORY)
    return 0


cdef void *grow(Account *account, Scratch *buffer, size_t n_bytes) except NULL nogil:
    cdef size_t capacity = max(n_bytes + 256, buffer.capacity + buffer.capacity // 2)
    charge(account, 0, capacity - buffer.capacity)
    buffer.data = resize(buffer.data, capacity, 1)
    buffer.capacity = capacity
    return buffer.data


cdef class Root:
    """Items with these `counts`, by rank, among `n` transactions. After `make_room`, threads fill it block by block.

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
        self.words, self.n_entries = words, entries
        self.nbytes = 12 * entries + 4 * <int64_t>n + 512 * words if node.as_lists else 8 * node.n_items * words

    def make_room(self):
        cdef Node *node = &self.node
        self.has_rows = True
        if node.as_lists:
            node.cells = <int32_t *>self._allocate((self.n_entries + node.count + CELL_STRIDE) * 4, False)
            node.starts = <int64_t *>self._allocate((64 * self.words + 1) * sizeof(int64_t), False)
            node.occurrences = <Occurrence *>self._allocate(self.n_entries * sizeof(Occurrence), False)
        else:
            use_bitsets(node, <uint64_t *>self._allocate(self.nbytes, True), self.words)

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


# Projects sparse rows on one item: gathers the rows that hold it, counts their items, keeps the frequent.
#
# The gathered rows lie end to end, and the mark that ends each is treated as one more item. So every pass is
# one flat loop, where a loop per row would be mispredicted at each row's end. The loops read a batch of
# cells before they write, for the reason given in batches.pxd.


cdef enum:
    BATCH = 8
    ROWS_PER_BATCH = 64
    # Looking at this many ranks of the tally costs about as much as looking at one cell.
    RANKS_PER_CELL = 6


cdef int prepare_delivery(Delivery *delivery) except -1 nogil:
    cdef size_t n = <size_t>delivery.end_mark + 2 + BATCH
    charge(delivery.account, 0, 3 * n * sizeof(int32_t))
    delivery.tally = <int32_t *>allocate(3 * n, sizeof(int32_t))
    delivery.slots = delivery.tally + n
    delivery.frequent = delivery.slots + n
    return 0


cdef void release_delivery(Delivery *delivery) noexcept nogil:
    free(delivery.tally)
    free(delivery.gathered.data)
    free(delivery.cursors.data)


cdef int _gather(Delivery *delivery, const Node *parent, const Item *pivot) except -1 nogil:
    cdef const Occurrence *occurrences = parent.occurrences + pivot.place
    cdef const int64_t *starts = parent.starts
    cdef const int32_t *cells = parent.cells
    cdef int32_t skips = 0 if delivery.whole_rows else -1
    cdef const int32_t *firsts[ROWS_PER_BATCH]
    cdef Py_ssize_t[ROWS_PER_BATCH] lengths
    cdef Py_ssize_t at, n, start, filled = 0, left = pivot.count
    cdef int32_t *out
    while left:
        n = min(left, <Py_ssize_t>ROWS_PER_BATCH)
        delivery.n_gathered = filled
        for at in range(n):
            start = starts[occurrences[at].row] + (occurrences[at].skip & skips)
            firsts[at], lengths[at] = cells + start, starts[<Py_ssize_t>occurrences[at].row + 1] - start
            filled += lengths[at]
            prefetch(cells + start)
            prefetch(cells + start + CELL_STRIDE - 1)
        out = <int32_t *>reserve(delivery.account, &delivery.gathered, (filled + CELL_STRIDE) * sizeof(int32_t))
        out += delivery.n_gathered
        for at in range(n, min(left, 2 * n)):
            prefetch(starts + occurrences[at].row)
        for at in range(n):
            memcpy(out, firsts[at], CELL_STRIDE * sizeof(int32_t))
            if lengths[at] > CELL_STRIDE:
                memcpy(out, firsts[at], lengths[at] * sizeof(int32_t))
            out += lengths[at]
        occurrences += n
        left -= n
        poll(delivery.account)
    delivery.n_gathered = filled
    return 0


cdef Py_ssize_t _frequent_by_rank(Delivery *delivery, int32_t first_rank) noexcept nogil:
    cdef const int32_t *tally = delivery.tally
    cdef int32_t *frequent = delivery.frequent
    cdef int32_t signs, rare = delivery.min_count - 1
    cdef Py_ssize_t k, n = 0, rank = first_rank, end_mark = delivery.end_mark
    cdef bint[BATCH] is_frequent
    while rank < end_mark:
        signs = 0
        for k in range(BATCH):
            signs |= rare - tally[rank + k]
        if signs < 0:
            for k in range(BATCH):
                is_frequent[k] = tally[rank + k] > rare
            for k in range(BATCH):
                frequent[n] = rank + k
                n += is_frequent[k]
        rank += BATCH
    return n


cdef inline int32_t *_add_one(int32_t *tally, int32_t rank, int32_t min_count, int32_t *frequent) noexcept nogil:
    tally[rank] += 1
    if tally[rank] == min_count:
        frequent[0] = rank
        frequent += 1
    return frequent


cdef Py_ssize_t _tally(Delivery *delivery, int32_t first_rank) noexcept nogil:
    """Lists the ranks that are frequent, and returns their number."""
    cdef const int32_t *cells = <const int32_t *>delivery.gathered.data
    cdef int32_t *tally = delivery.tally
    cdef int32_t *frequent = delivery.frequent
    cdef int32_t min_count = delivery.min_count
    cdef int32_t[BATCH] ranks
    cdef Py_ssize_t at, _round, n = delivery.n_gathered
    if delivery.end_mark - first_rank < RANKS_PER_CELL * n:
        add_ones(tally, cells, n)
        return _frequent_by_rank(delivery, first_rank)
    for _round in range(n // BATCH):
        for at in range(BATCH):
            ranks[at] = cells[at]
        for at in range(BATCH):
            frequent = _add_one(tally, ranks[at], min_count, frequent)
        cells += BATCH
    for at in range(n % BATCH):
        frequent = _add_one(tally, cells[at], min_count, frequent)
    return frequent - delivery.frequent


cdef void _clear_tally(Delivery *delivery, int32_t first_rank) noexcept nogil:
    cdef const int32_t *cells = <const int32_t *>delivery.gathered.data
    cdef int32_t *tally = delivery.tally
    cdef Py_ssize_t at, n_ranks = delivery.end_mark + 1 - first_rank
    if n_ranks < 10 * delivery.n_gathered:
        memset(tally + first_rank, 0, n_ranks * sizeof(int32_t))
    else:
        for at in range(delivery.n_gathered):
            tally[cells[at]] = 0


cdef int count_by_delivery(Delivery *delivery, const Node *parent, Py_ssize_t at, Node *node) except -1 nogil:
    """Fills `node.items` with what is frequent beside the parent's item `at`."""
    cdef int32_t rank, pivot = parent.items[at].rank
    cdef Py_ssize_t i, n = 0
    _gather(delivery, parent, &parent.items[at])
    cdef Py_ssize_t n_frequent = _tally(delivery, 0 if delivery.whole_rows else pivot)
    node.items = <Item *>reserve(delivery.account, &node.item_memory, n_frequent * sizeof(Item))
    if delivery.whole_rows:
        for i in range(n_frequent):
            rank = delivery.frequent[i]
            node.items[n] = Item(rank, delivery.tally[rank], 0)
            n += rank < pivot
    node.n_passed = n
    for i in range(n_frequent):
        rank = delivery.frequent[i]
        node.items[n] = Item(rank, delivery.tally[rank], 0)
        n += (rank > pivot) & (rank != delivery.end_mark)
    node.n_items = n
    _clear_tally(delivery, 0 if delivery.whole_rows else pivot)
    return 0


cdef inline Py_ssize_t _keep_items(
    Delivery *delivery, const Node *node, int32_t *out, bint as_slots
) noexcept nogil:
    """Copies the gathered rows with only the node's items, whose slots become their positions plus 1."""
    cdef const int32_t *cells = <const int32_t *>delivery.gathered.data
    cdef int32_t *slots = delivery.slots
    cdef int32_t[BATCH] ranks, found
    cdef Py_ssize_t at, filled = 0, n = delivery.n_gathered
    for at in range(node.n_items):
        slots[node.items[at].rank] = at + 1
    slots[delivery.end_mark] = node.n_items + 1
    while n >= BATCH:
        for at in range(BATCH):
            ranks[at] = cells[at]
            found[at] = slots[ranks[at]]
        for at in range(BATCH):
            out[filled] = found[at] if as_slots else ranks[at]
            filled += found[at] != 0
        cells += BATCH
        n -= BATCH
    for at in range(n):
        found[0] = slots[cells[at]]
        out[filled] = found[0] if as_slots else cells[at]
        filled += found[0] != 0
    return filled


cdef void _clear_slots(Delivery *delivery, const Node *node) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(node.n_items):
        delivery.slots[node.items[at].rank] = 0


cdef int deliver_lists(Delivery *delivery, Node *node) except -1 nogil:
    """Gives the node the rows last gathered, as lists."""
    cdef Account *account = delivery.account
    cdef int64_t *cursors = <int64_t *>reserve(account, &delivery.cursors, (node.n_items + 2) * sizeof(int64_t))
    cdef Py_ssize_t at, n_cells = 0
    for at in range(node.n_items):
        node.items[at].place = cursors[at + 1] = n_cells
        n_cells += node.items[at].count
    cursors[node.n_items + 1] = n_cells
    n_cells += node.count

    cdef int32_t *cells = <int32_t *>reserve(account, &node.cell_memory, (n_cells + CELL_STRIDE) * 4)
    cdef int64_t *starts = <int64_t *>reserve(account, &node.start_memory, (<size_t>node.count + 1) * 8)
    cdef Occurrence *occurrences = <Occurrence *>reserve(
        account, &node.occurrence_memory, n_cells * sizeof(Occurrence)
    )
    node.as_lists, node.cells, node.starts, node.occurrences = True, cells, starts, occurrences
    _keep_items(delivery, node, cells, False)

    cdef const int32_t *slots = delivery.slots
    cdef int32_t rank, ends, row = 0, skip = 0, end_mark = delivery.end_mark
    cdef int64_t *cursor
    starts[0] = 0
    for at in range(n_cells):
        rank = cells[at]
        skip += 1
        cursor = cursors + slots[rank]
        occurrences[cursor[0]] = Occurrence(row, skip)
        cursor[0] += 1
        starts[row + 1] = at + 1
        ends = rank == end_mark
        row += ends
        skip &= ends - 1
    _clear_slots(delivery, node)
    return 0


cdef int deliver_bitsets(Delivery *delivery, Node *node) except -1 nogil:
    """Gives the node the rows last gathered, as bitsets."""
    cdef size_t words = (<size_t>node.count + 63) // 64, row = 0
    cdef size_t n_bytes = (node.n_items + 1) * words * sizeof(uint64_t)
    cdef uint64_t *bits = <uint64_t *>reserve(delivery.account, &node.bit_memory, n_bytes)
    cdef int32_t *cells = <int32_t *>delivery.gathered.data
    cdef size_t n_items = node.n_items
    cdef int32_t[BATCH] positions
    cdef Py_ssize_t at, left = _keep_items(delivery, node, cells, True)
    memset(bits, 0, n_bytes)
    while left > 0:
        for at in range(BATCH):
            positions[at] = cells[at] - 1
        for at in range(min(left, <Py_ssize_t>BATCH)):
            bits[positions[at] * words + (row >> 6)] |= <uint64_t>1 << (row & 63)
            row += <size_t>positions[at] == n_items
        cells += BATCH
        left -= BATCH
    _clear_slots(delivery, node)
    use_bitsets(node, bits, words)
    return 0


# Shortens a node's bitsets: drops the rows that hold none of its items, and merges equal rows.
#
# A merged row of weight w takes one bit for each binary digit of w, in a run of words whose bits all count
# that digit's value. Rows are reached by transposing tiles of 64 items by 64 rows.


cdef enum:
    FEW_WORDS = 12
    # What merging costs, for each word of each 64 items.
    MERGE_NANOSECONDS = 250
    DIGITS = 31


cdef void release_merger(Merger *merger) noexcept nogil:
    free(merger.tiles.data)
    free(merger.rows.data)
    free(merger.weights.data)
    free(merger.table.data)


cdef int shorten_bitsets(Merger *merger, Node *node, int32_t min_count, Py_ssize_t levels) except -1 nogil:
    """Does so only where the `levels` of search below the node are likely to repay it."""
    if node.shape.words < FEW_WORDS or node.groups != NULL:
        return 0
    if node.n_items + 4 > node.items_at_merge and 2 * <size_t>node.count > <size_t>node.count_at_merge:
        return 0
    cdef Py_ssize_t width = (node.n_items + 63) // 64
    if not _has_more_work_than(node, min_count, levels, MERGE_NANOSECONDS * width / active_simd().word_ns):
        return 0
    node.items_at_merge, node.count_at_merge = node.n_items, node.count
    cdef Py_ssize_t n_rows = _distinct_rows(merger, node, width)
    if n_rows:
        _lay_out(merger, node, width, n_rows)
    return 0


cdef bint _has_more_work_than(const Node *node, double min_count, Py_ssize_t levels, double work) noexcept nogil:
    """Estimates the intersections below the node as if its items were independent and equally frequent."""
    cdef Py_ssize_t at, size, n_open = node.n_items - node.n_passed
    cdef double share = 0, count = node.count, itemsets = 1
    for at in range(node.n_passed, node.n_items):
        share += node.items[at].count
    share /= count * n_open
    for size in range(1, min(n_open + 1, levels)):
        itemsets *= (n_open - size + 1) / <double>size
        count *= share
        work -= itemsets * ((n_open - size) / (size + 1.0) + node.n_passed)
        if work < 0 or count * share < min_count:
            break
    return work < 0


cdef inline void _swap_quarters(uint64_t *tile, int side, uint64_t low) noexcept nogil:
    cdef int _square, at
    cdef uint64_t moved
    for _square in range(32 // side):
        for at in range(side):
            moved = ((tile[at] >> side) ^ tile[at + side]) & low
            tile[at] ^= moved << side
            tile[at + side] ^= moved
        tile += 2 * side


cdef void _transpose(uint64_t *tile) noexcept nogil:
    _swap_quarters(tile, 32, 0x00000000FFFFFFFFULL)
    _swap_quarters(tile, 16, 0x0000FFFF0000FFFFULL)
    _swap_quarters(tile, 8, 0x00FF00FF00FF00FFULL)
    _swap_quarters(tile, 4, 0x0F0F0F0F0F0F0F0FULL)
    _swap_quarters(tile, 2, 0x3333333333333333ULL)
    _swap_quarters(tile, 1, 0x5555555555555555ULL)


cdef uint64_t _read_tiles(const Node *node, size_t word, uint64_t *tiles, Py_ssize_t width) noexcept nogil:
    """The 64 rows of one word, and which of them hold any item."""
    cdef uint64_t filled = 0
    cdef Py_ssize_t at
    for at in range(node.n_items):
        tiles[at] = node.bits[at * node.shape.words + word]
        filled |= tiles[at]
    if filled:
        memset(tiles + node.n_items, 0, (64 * width - node.n_items) * sizeof(uint64_t))
        for at in range(width):
            _transpose(tiles + 64 * at)
    return filled


cdef inline bint _equal(const uint64_t *a, const uint64_t *b, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(width):
        if a[at] != b[at]:
            return False
    return True


cdef Py_ssize_t _distinct_rows(Merger *merger, const Node *node, Py_ssize_t width) except -1 nogil:
    """Fills the merger's rows and weights and returns their number, or 0 if they are too many to gain."""
    cdef Py_ssize_t most = min(<Py_ssize_t>node.count, <Py_ssize_t>node.shape.words * 48), n = 0, at
    cdef int table_bits = 6
    while (<Py_ssize_t>1 << table_bits) < 2 * most:
        table_bits += 1
    cdef size_t word, slot, mask = (<size_t>1 << table_bits) - 1
    cdef uint64_t *tiles = <uint64_t *>reserve(merger.account, &merger.tiles, 64 * width * 8)
    cdef uint64_t *rows = <uint64_t *>reserve(merger.account, &merger.rows, (most + 65) * width * 8)
    cdef uint32_t *weights = <uint32_t *>reserve(merger.account, &merger.weights, (most + 64) * 4)
    cdef uint32_t *table = <uint32_t *>reserve(merger.account, &merger.table, (mask + 1) * 4)
    cdef uint64_t filled, mixed
    cdef uint32_t weight
    cdef uint64_t *row
    memset(table, 0, (mask + 1) * sizeof(uint32_t))
    for word in range(node.shape.words):
        poll(merger.account)
        weight = 1 if word < node.shape.plain else <uint32_t>1 << node.shape.shifts[word]
        filled = _read_tiles(node, word, tiles, width)
        while filled:
            row, mixed = rows + n * width, 0
            for at in range(width):
                row[at] = tiles[64 * at + lowest_bit(filled)]
                mixed = (mixed ^ (mixed >> 32) ^ row[at]) * 0x9E3779B97F4A7C15ULL
            filled &= filled - 1
            slot = mixed >> (64 - table_bits)
            while table[slot] and not _equal(rows + (table[slot] - 1) * width, row, width):
                slot = (slot + 1) & mask
            if table[slot]:
                weights[table[slot] - 1] += weight
            else:
                weights[n] = weight
                n += 1
                table[slot] = n
        # With no repeat in the first eighth of the rows, the rest will have too few.
        if n > most or (word == max(node.shape.words // 8, <size_t>FEW_WORDS) and <size_t>n == 64 * (word + 1)):
            return 0
    return n


cdef void _write_tiles(Node *node, size_t word, uint64_t *tiles, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(width):
        _transpose(tiles + 64 * at)
    for at in range(node.n_items):
        node.bits[at * node.shape.words + word] = tiles[at]


cdef int _lay_out(Merger *merger, Node *node, Py_ssize_t width, Py_ssize_t n_rows) except -1 nogil:
    """Overwrites the bitsets with the merged rows, unless that would hardly shorten them."""
    cdef const uint64_t *rows = <const uint64_t *>merger.rows.data
    cdef const uint32_t *weights = <const uint32_t *>merger.weights.data
    cdef uint64_t *tiles = <uint64_t *>merger.tiles.data
    cdef Py_ssize_t[DIGITS] with_digit
    cdef Py_ssize_t row, at, place, digit
    cdef size_t word = 0, words = 0
    cdef uint32_t weight
    memset(with_digit, 0, sizeof(with_digit))
    for row in range(n_rows):
        weight = weights[row]
        while weight:
            with_digit[lowest_bit(weight)] += 1
            weight &= weight - 1
    for digit in range(DIGITS):
        words += (with_digit[digit] + 63) // 64
    if 5 * words > 4 * node.shape.words:
        return 0

    cdef uint8_t *shifts = <uint8_t *>reserve(merger.account, &node.shift_memory, words)
    node.shape = Shape(words, (with_digit[0] + 63) // 64, shifts)
    for digit in range(DIGITS):
        row = 0
        while with_digit[digit]:
            poll(merger.account)
            memset(tiles, 0, 64 * width * sizeof(uint64_t))
            place = 0
            while place < min(64, with_digit[digit]):
                for at in range(width):
                    tiles[64 * at + place] = rows[row * width + at]
                place += (weights[row] >> digit) & 1
                row += 1
            with_digit[digit] -= place
            _write_tiles(node, word, tiles, width)
            shifts[word] = digit
            word += 1
    return 0
