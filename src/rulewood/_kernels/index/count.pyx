"""Intersects the tidsets of one block for every node of a plan.

A group whose items are all bitsets is intersected as it is. Any other is projected on its pivot, 64 rows at
a time: each partner becomes one word, and each node costs one AND.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int64_t, uint16_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from rulewood._kernels.batches cimport add_ones, append_to_rows
from rulewood._kernels.bits cimport prefetch, stopped
from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.index.block_view cimport BlockView, view_of
from rulewood._kernels.dispatch cimport Simd, active_simd
from rulewood._kernels.index.listener cimport EMPTY_SET, FIRST_NODE, Holders
from rulewood._kernels.index.tidset cimport ItemReader, Tidset, first_item, rows_of, seek_item
from rulewood._kernels.memory cimport allocate

cdef enum:
    # Baskets are read this many items at a time. They are padded with several made-up items, of ranks below
    # 0, since marking one again and again would wait each time for the time before.
    QUAD = 4
    FILLERS = 16


def count_block(
    Plan plan not None,
    block,
    int64_t[::1] counts not None,
    const int32_t[::1] stop not None,
    Py_ssize_t share=0,
    Py_ssize_t shares=1,
):
    """Adds to the count of each wanted node, in every `shares`-th group from `share` on."""
    if counts.shape[0] != plan.n_nodes:
        raise ValueError("there must be a count for each node")
    cdef _Walk walk = _Walk(plan, block)
    walk.counts, walk.stop = &counts[0], &stop[0]
    with nogil:
        walk.run(share, shares)


cdef int list_block(
    Plan plan, block, Listener listener, void *state, const int32_t *stop, Py_ssize_t share, Py_ssize_t shares
) except -1:
    cdef _Walk walk = _Walk(plan, block)
    walk.listener, walk.state, walk.stop = listener, state, stop
    walk.operands, walk.projections = Buffer(sizeof(uint64_t *)), Buffer(sizeof(uint64_t))
    with nogil:
        if plan.has_empty_set and share == 0:
            walk.tell(EMPTY_SET, _all_ones(walk.levels, walk.block.size), walk.block.words, NULL)
        walk.run(share, shares)
    return 0


@cython.final
@cython.internal
cdef class _Walk:
    cdef Plan plan
    cdef BlockView block
    cdef const Simd *simd
    cdef const int32_t *stop
    cdef int64_t *counts
    cdef Listener listener
    cdef void *state

    cdef Tidset *tidsets  # by rank
    # A row's basket has those of its listed partners that are more frequent than the current pivot.
    cdef int32_t *basket_starts
    cdef int32_t *basket_stops
    cdef int32_t *basket_items
    cdef uint64_t *marks  # by rank, after the fillers: which of 64 rows of the pivot hold that partner
    cdef int32_t *dense_partners
    cdef uint64_t *held  # by node of the group: which of those rows hold its set
    cdef uint64_t *levels  # a bitset for each level of the plan
    cdef uint16_t *pivot_rows
    cdef Buffer operands  # by rank: a partner's bitset, over the block or over the pivot's rows
    cdef Buffer projections

    def __cinit__(self, Plan plan not None, block):
        self.plan, self.block, self.simd = plan, view_of(block), active_simd()
        self.tidsets = <Tidset *>allocate(plan.n_items, sizeof(Tidset))
        self.basket_starts = <int32_t *>allocate(2 * self.block.size, sizeof(int32_t))
        self.basket_stops = self.basket_starts + self.block.size
        self.marks = <uint64_t *>allocate(FILLERS + plan.n_items, sizeof(uint64_t))
        self.dense_partners = <int32_t *>allocate(self.block.n_dense, sizeof(int32_t))
        self.held = <uint64_t *>allocate(plan.most_nodes, sizeof(uint64_t))
        self.levels = <uint64_t *>allocate(max(plan.n_levels, 1) * self.block.words + 8, sizeof(uint64_t))
        self.pivot_rows = <uint16_t *>allocate(self.block.size, sizeof(uint16_t))

    def __dealloc__(self):
        free(self.tidsets)
        free(self.basket_starts)
        free(self.basket_items)
        free(self.marks)
        free(self.dense_partners)
        free(self.held)
        free(self.levels)
        free(self.pivot_rows)

    cdef int run(self, Py_ssize_t share, Py_ssize_t shares) except -1 nogil:
        cdef Py_ssize_t group, rank
        cdef Tidset *tidset
        self.find_tidsets()
        self.reserve_baskets()
        for group in range(self.plan.n_items):
            rank = self.plan.n_items - 1 - group
            tidset = &self.tidsets[rank]
            if tidset.count == 0:
                continue
            if self.plan.group_nodes[group] < self.plan.group_nodes[group + 1] and group % shares == share:
                self.visit(group, tidset)
            # An item joins the baskets only now, so that a pivot never reads items rarer than itself.
            if tidset.rows != NULL and self.plan.is_partner[rank]:
                append_to_rows(self.basket_items, self.basket_stops, tidset.rows, tidset.count, <int32_t>rank)
        return 0

    cdef void find_tidsets(self) noexcept nogil:
        cdef ItemReader item = first_item(&self.block)
        cdef Py_ssize_t at
        for at in range(self.plan.n_items):
            if seek_item(&self.block, &item, self.plan.codes[at]):
                self.tidsets[self.plan.ranks[at]] = item.tidset

    cdef int reserve_baskets(self) except -1 nogil:
        cdef Py_ssize_t rank, at, size
        cdef int64_t total = 0
        for rank in range(self.plan.n_items):
            if self.tidsets[rank].rows != NULL and self.plan.is_partner[rank]:
                add_ones(self.basket_stops, self.tidsets[rank].rows, self.tidsets[rank].count)
        for at in range(self.block.size):
            size = self.basket_stops[at]
            self.basket_starts[at] = self.basket_stops[at] = <int32_t>total
            total += (size + QUAD - 1) // QUAD * QUAD
        if total > INT32_MAX:
            raise MemoryError("one block holds more than 2^31 entries of rare items")
        cdef int32_t *items = <int32_t *>allocate(total, sizeof(int32_t))
        for at in range(total):
            items[at] = ~(<int32_t>at & (FILLERS - 1))
        self.basket_items = items
        return 0

    cdef int visit(self, Py_ssize_t group, const Tidset *pivot) except -1 nogil:
        cdef const int32_t *partners = &self.plan.partners[self.plan.group_partners[group]]
        cdef Py_ssize_t n_partners = self.plan.group_partners[group + 1] - self.plan.group_partners[group]
        cdef Py_ssize_t first = self.plan.group_nodes[group], n_nodes = self.plan.group_nodes[group + 1] - first
        cdef Py_ssize_t at, n_dense = 0
        for at in range(n_partners):
            if self.tidsets[partners[at]].bits != NULL:
                self.dense_partners[n_dense] = partners[at]
                n_dense += 1
        # Picking one bit out of a bitset costs about as much as intersecting two words.
        cdef bint unprojected = n_dense == n_partners and (
            pivot.bits != NULL or n_nodes * self.block.words < 2 * pivot.count * n_dense
        )
        if self.listener != NULL:
            return self.list_group(first, n_nodes, partners, n_partners, n_dense, pivot, unprojected)
        if unprojected:
            self.intersect(first, n_nodes, pivot)
            return 0
        cdef const uint16_t *rows = rows_of(pivot, self.block.words, self.pivot_rows)
        cdef const uint16_t *end = rows + pivot.count
        while rows < end and not stopped(self.stop):
            self.project(partners, n_partners, n_dense, rows, min(end - rows, 64))
            self.held[0] = ~<uint64_t>0 >> (64 - min(end - rows, 64))
            self.simd.count_trie(
                self.counts + first, self.held, self.marks + FILLERS, &self.plan.parents[first],
                &self.plan.items[first], n_nodes,
            )
            rows += min(end - rows, 64)
        return 0

    cdef void project(
        self, const int32_t *partners, Py_ssize_t n_partners, Py_ssize_t n_dense,
        const uint16_t *rows, Py_ssize_t n_rows,
    ) noexcept nogil:
        """Sets the marks of the partners. Those of other items are never read, so they need no clearing."""
        cdef uint64_t *marks = self.marks + FILLERS
        cdef const int32_t *starts[64]
        cdef const int32_t *stops[64]
        cdef const int32_t *items
        cdef Py_ssize_t quad[QUAD]
        cdef Py_ssize_t at, k
        for at in range(n_rows):
            starts[at] = self.basket_items + self.basket_starts[rows[at]]
            stops[at] = self.basket_items + self.basket_stops[rows[at]]
            prefetch(starts[at])
        for at in range(n_partners // QUAD):
            for k in range(QUAD):
                quad[k] = partners[QUAD * at + k]
            for k in range(QUAD):
                marks[quad[k]] = 0
        for at in range(n_partners // QUAD * QUAD, n_partners):
            marks[partners[at]] = 0
        for at in range(n_dense):
            marks[self.dense_partners[at]] = _picked(self.tidsets[self.dense_partners[at]].bits, rows, n_rows)
        for at in range(n_rows):
            items = starts[at]
            while items < stops[at]:
                for k in range(QUAD):
                    quad[k] = items[k]
                for k in range(QUAD):
                    marks[quad[k]] |= <uint64_t>1 << at
                items += QUAD

    cdef int list_group(
        self, Py_ssize_t first, Py_ssize_t n_nodes, const int32_t *partners, Py_ssize_t n_partners,
        Py_ssize_t n_dense, const Tidset *pivot, bint unprojected,
    ) except -1 nogil:
        cdef const uint64_t **operands = <const uint64_t **>self.operands.reserve(self.plan.n_items)
        cdef Py_ssize_t at, word, words = self.block.words if unprojected else (pivot.count + 63) // 64
        cdef const uint16_t *rows = NULL
        cdef const uint64_t *top = pivot.bits
        cdef uint64_t *projections
        if unprojected:
            for at in range(n_partners):
                operands[partners[at]] = self.tidsets[partners[at]].bits
            if top == NULL:
                top = _as_bitset(pivot, self.levels, words)
        else:
            rows, top = rows_of(pivot, self.block.words, self.pivot_rows), _all_ones(self.levels, pivot.count)
            projections = <uint64_t *>self.projections.reserve(n_partners * words)
            for word in range(words if n_partners else 0):
                self.project(partners, n_partners, n_dense, rows + 64 * word, min(pivot.count - 64 * word, 64))
                for at in range(n_partners):
                    projections[at * words + word] = self.marks[FILLERS + partners[at]]
            for at in range(n_partners):
                operands[partners[at]] = projections + at * words

        cdef const int32_t *parents = &self.plan.parents[first]
        cdef const int32_t *levels = &self.plan.levels[first]
        cdef const uint64_t *above
        cdef const uint64_t *own
        cdef uint64_t *bits
        cdef uint64_t any_bit
        if self.plan.wanted[first]:
            self.tell(FIRST_NODE + first, top, words, rows)
        for at in range(1, n_nodes):
            if stopped(self.stop):
                break
            above = <const uint64_t *>self.levels + levels[parents[at]] * words if parents[at] else top
            own, bits, any_bit = operands[self.plan.items[first + at]], self.levels + levels[at] * words, 0
            for word in range(words):
                bits[word] = above[word] & own[word]
                any_bit |= bits[word]
            if any_bit and self.plan.wanted[first + at]:
                self.tell(FIRST_NODE + first + at, bits, words, rows)
        return 0

    cdef inline int tell(self, Py_ssize_t answer, const uint64_t *bits, Py_ssize_t words, const uint16_t *rows) except -1 nogil:
        cdef Holders holders = Holders(bits, words, rows)
        return self.listener(self.state, answer, &holders)

    cdef void intersect(self, Py_ssize_t first, Py_ssize_t n_nodes, const Tidset *pivot) noexcept nogil:
        cdef const int32_t *parents = &self.plan.parents[first]
        cdef const int32_t *items = &self.plan.items[first]
        cdef const int32_t *levels = &self.plan.levels[first]
        cdef Py_ssize_t words = self.block.words, at = 1
        cdef uint64_t *room = self.levels + (-<size_t>self.levels & 63) // 8
        cdef const uint64_t *top = pivot.bits if pivot.bits != NULL else _as_bitset(pivot, room, words)
        cdef const uint64_t *above
        cdef const uint64_t *own
        self.report(first, top)
        while at < n_nodes and not stopped(self.stop):
            above = <const uint64_t *>room + levels[parents[at]] * words if parents[at] else top
            own = self.tidsets[items[at]].bits
            if at + 1 == n_nodes or parents[at + 1] != at:
                self.counts[first + at] += self.simd.count_and(above, own, words)
            elif not self.plan.wanted[first + at] and (at + 2 == n_nodes or parents[at + 2] < at):
                # A mere prefix of one leaf is not worth storing.
                at += 1
                self.counts[first + at] += self.simd.count_and3(above, own, self.tidsets[items[at]].bits, words)
            else:
                self.simd.store_and(room + levels[at] * words, above, own, words)
                self.report(first + at, room + levels[at] * words)
            at += 1

    cdef inline void report(self, Py_ssize_t node, const uint64_t *bits) noexcept nogil:
        if self.plan.wanted[node]:
            self.counts[node] += self.simd.count(bits, self.block.words)


cdef const uint64_t *_all_ones(uint64_t *bits, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(n // 64):
        bits[at] = ~<uint64_t>0
    if n % 64:
        bits[n // 64] = ~<uint64_t>0 >> (64 - n % 64)
    return bits


cdef const uint64_t *_as_bitset(const Tidset *tidset, uint64_t *bits, Py_ssize_t words) noexcept nogil:
    cdef Py_ssize_t at
    memset(bits, 0, words * sizeof(uint64_t))
    for at in range(tidset.count):
        bits[tidset.rows[at] >> 6] |= <uint64_t>1 << (tidset.rows[at] & 63)
    return bits


cdef inline uint64_t _picked(const uint64_t *bits, const uint16_t *rows, Py_ssize_t n_rows) noexcept nogil:
    """The bits at up to 64 rows, side by side."""
    cdef uint64_t word = 0
    cdef Py_ssize_t at
    for at in range(n_rows - 1, -1, -1):
        word = word * 2 + ((bits[rows[at] >> 6] >> (rows[at] & 63)) & 1)
    return word
