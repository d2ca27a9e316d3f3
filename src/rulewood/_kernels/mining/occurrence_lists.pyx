"""Projects sparse rows on one item: gathers the rows that hold it, counts their items, keeps the frequent.

The gathered rows lie end to end, and the mark that ends each is treated as one more item. So every pass is
one flat loop, where a loop per row would be mispredicted at each row's end. The loops read a batch of
cells before they write, for the reason given in batches.pxd.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from rulewood._kernels.batches cimport add_ones
from rulewood._kernels.bits cimport prefetch
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.mining.budget cimport charge, poll, reserve
from rulewood._kernels.mining.node cimport CELL_STRIDE, Item, Occurrence, use_bitsets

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
