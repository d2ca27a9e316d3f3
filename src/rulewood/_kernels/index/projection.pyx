"""Finds which of a pivot's rows hold each of its partners, from a copy of the block that is stored row by row.

The common partners are bits of a word for each row, and transposing 64 such words gives their marks. The rare
ones are listed in a basket for each row.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from rulewood._kernels.bits cimport prefetch
from rulewood._kernels.dispatch cimport active_simd
from rulewood._kernels.index.block_view cimport view_of
from rulewood._kernels.index.tidset cimport ItemReader, first_item, seek_item
from rulewood._kernels.memory cimport allocate, resize

ctypedef fused rank_t:
    uint16_t
    int32_t

cdef enum:
    # In place of a slot
    IN_BASKETS = -1
    UNUSED = -2  # no partner, or not in this block
    RANK_BYTES = 48  # of a basket
    MOST_RANKS = 24
    BASKET_WORDS = 8
    PREFETCHED = 12  # rows of a pivot that is soon to come
    MOST_WIDENED_WORDS = 1 << 22
    BATCH = 8  # see batches.pxd

cdef uint8_t OWNERS[64][MOST_RANKS]
cdef uint64_t BIT[65]
for _at in range(64):
    BIT[_at] = <uint64_t>1 << <int>_at
    memset(OWNERS[_at], _at, MOST_RANKS)


@cython.final
cdef class Projector:
    def __cinit__(self, Plan plan not None, block):
        self.plan, self.block, self.simd = plan, view_of(block), active_simd()
        self.tidsets = <Tidset *>allocate(plan.n_items, sizeof(Tidset))
        self.marks = <uint64_t *>allocate(plan.n_items, sizeof(uint64_t))
        self.slots = <int32_t *>allocate(plan.n_items, sizeof(int32_t))
        self.slot_ranks = <int32_t *>allocate(plan.n_items + 64, sizeof(int32_t))
        self.planes = <uint64_t **>allocate(plan.n_items // 64 + 1, sizeof(uint64_t *))
        self.wanted = <uint64_t *>allocate(plan.n_items // 64 + 1, sizeof(uint64_t))

    def __dealloc__(self):
        for plane in range(self.baskets != NULL, self.n_planes):
            free(self.planes[plane])
        free(self.tidsets)
        free(self.marks)
        free(self.slots)
        free(self.slot_ranks)
        free(self.planes)
        free(self.wanted)
        free(self.basket_memory)
        free(self.widened)

    cdef int prepare(self, bint only_counts) except -1 nogil:
        """Finds the tidsets, and gives slots to every partner with a bitset and to the commonest of the rest."""
        cdef ItemReader item = first_item(&self.block)
        cdef Py_ssize_t at, rank, in_baskets = 0
        for at in range(self.plan.n_items):
            if seek_item(&self.block, &item, self.plan.codes[at]):
                self.tidsets[self.plan.ranks[at]] = item.tidset
        if only_counts:
            self.widen_lists()
        for rank in range(self.plan.n_items):
            if not self.plan.is_partner[rank] or self.tidsets[rank].count == 0:
                self.slots[rank] = UNUSED
            elif self.tidsets[rank].bits == NULL:
                self.slots[rank] = IN_BASKETS
                in_baskets += self.tidsets[rank].count
            else:
                self.slots[rank], self.slot_ranks[self.n_slots] = <int32_t>self.n_slots, <int32_t>rank
                self.n_slots += 1
        self.n_bitsets, self.n_planes = self.n_slots, max(1, (self.n_slots + 63) // 64)
        for rank in range(self.plan.n_items - 1, -1, -1):
            if self.n_slots == 64 * self.n_planes:
                break
            if self.slots[rank] == IN_BASKETS:
                self.slots[rank], self.slot_ranks[self.n_slots] = <int32_t>self.n_slots, <int32_t>rank
                self.n_slots += 1
                in_baskets -= self.tidsets[rank].count
        return self.reserve_baskets(in_baskets) if in_baskets else 0

    cdef int widen_lists(self) except -1 nogil:
        """Gives every partner a bitset, where baskets would be so long that this is far quicker."""
        cdef Py_ssize_t words = self.block.words, n_lists = 0, listed = 0, pivot_rows = 0, rank, at
        cdef Tidset *tidset
        for rank in range(self.plan.n_items):
            tidset, at = &self.tidsets[rank], self.plan.n_items - 1 - rank
            if tidset.rows != NULL:
                n_lists += self.plan.is_partner[rank]
                listed += self.plan.is_partner[rank] * tidset.count
                pivot_rows += (self.plan.group_nodes[at] < self.plan.group_nodes[at + 1]) * tidset.count
        cdef double with_baskets = pivot_rows * (6 + 0.5 * listed / self.block.size) + 3 * listed
        cdef double with_bitsets = words * (2.5 * self.simd.word_ns * self.plan.n_nodes + 0.5 * n_lists) + 1.5 * listed
        if 3 * with_bitsets >= with_baskets or n_lists * words > MOST_WIDENED_WORDS:
            return 0
        cdef uint64_t *bits = <uint64_t *>allocate(n_lists * words, sizeof(uint64_t))
        self.widened = bits
        for rank in range(self.plan.n_items):
            tidset = &self.tidsets[rank]
            if tidset.rows != NULL and self.plan.is_partner[rank]:
                for at in range(tidset.count):
                    bits[tidset.rows[at] >> 6] |= BIT[tidset.rows[at] & 63]
                tidset[0] = Tidset(bits, NULL, tidset.count)
                bits += words
        return 0

    cdef int reserve_baskets(self, Py_ssize_t n_entries) except -1 nogil:
        self.n_baskets = 64 * self.block.words
        cdef Py_ssize_t most = self.n_baskets + n_entries * (2 if self.plan.n_items <= 65536 else 4) // RANK_BYTES
        self.basket_memory = resize(NULL, most + 1, sizeof(Basket))
        self.baskets = <Basket *>(<char *>self.basket_memory + (-<size_t>self.basket_memory & 63))
        memset(self.baskets, 0, self.n_baskets * sizeof(Basket))
        return 0

    cdef void add_to_baskets(self, Py_ssize_t rank) noexcept nogil:
        """Call it for each rank once that has been the pivot, so that a pivot reads no item rarer than itself."""
        cdef const Tidset *coming = &self.tidsets[max(rank - 2, 0)]
        cdef Py_ssize_t at
        if self.baskets != NULL and coming.rows != NULL:
            for at in range(PREFETCHED):
                prefetch(&self.baskets[coming.rows[min(at, coming.count - 1)]])
        if self.slots[rank] != IN_BASKETS:
            return
        if self.plan.n_items <= 65536:
            _append(self, &self.tidsets[rank], <uint16_t>rank)
        else:
            _append(self, &self.tidsets[rank], <int32_t>rank)

    cdef void select(self, const int32_t *partners, Py_ssize_t n_partners) noexcept nogil:
        cdef uint64_t first_plane = 0
        cdef int32_t slot, last_slot = -1
        cdef bint needs_baskets = False
        cdef Py_ssize_t at
        for at in range(1, self.n_planes):
            self.wanted[at] = 0
        for at in range(n_partners):
            slot = self.slots[partners[at]]
            if slot >= 64:
                self.wanted[slot >> 6] |= BIT[slot & 63]
            first_plane |= <uint64_t>(<uint32_t>slot < 64) << (slot & 63)
            needs_baskets |= slot == IN_BASKETS
            last_slot = max(last_slot, slot)
        self.partners, self.n_partners, self.wanted[0] = partners, n_partners, first_plane
        self.needs_baskets, self.all_bitsets = needs_baskets, not needs_baskets and last_slot < self.n_bitsets

    cdef int mark(self, const uint16_t *rows, Py_ssize_t n_rows) except -1 nogil:
        """Sets the marks of the selected partners for up to 64 rows. The bits past those are undefined."""
        cdef uint64_t words[64]
        cdef uint16_t narrow[65 * MOST_RANKS]
        cdef int32_t wide[65 * MOST_RANKS]
        cdef const uint64_t *row_words
        cdef Py_ssize_t plane, at, stride
        if self.wanted[0] and self.planes[0] == NULL:
            self.make_plane(0)
        if self.needs_baskets and self.plan.n_items <= 65536:
            _mark_from_baskets(self, rows, n_rows, words, &narrow[0])
        elif self.needs_baskets:
            _mark_from_baskets(self, rows, n_rows, words, &wide[0])
        for plane in range(self.n_planes):
            if self.wanted[plane] == 0:
                continue
            if self.planes[plane] == NULL:
                self.make_plane(plane)
            row_words, stride = self.planes[plane], BASKET_WORDS if plane == 0 and self.baskets != NULL else 1
            for at in range(0 if plane == 0 and self.needs_baskets else n_rows):
                words[at] = row_words[rows[at] * stride]
            self.simd.transpose(self.marks, self.slot_ranks + 64 * plane, words, n_rows, self.wanted[plane])
        return 0

    cdef int make_plane(self, Py_ssize_t plane) except -1 nogil:
        cdef Py_ssize_t stride = BASKET_WORDS if plane == 0 and self.baskets != NULL else 1
        cdef uint64_t *row_words = <uint64_t *>self.baskets
        if stride == 1:
            row_words = <uint64_t *>allocate(64 * self.block.words, sizeof(uint64_t))
        self.planes[plane] = row_words
        cdef const int32_t *ranks = self.slot_ranks + 64 * plane
        cdef Py_ssize_t n_bitsets = min(self.n_bitsets - 64 * plane, 64), word, bit, at
        cdef uint64_t columns[64]
        cdef int32_t places[64]
        cdef const Tidset *tidset
        for at in range(64):
            columns[at], places[at] = 0, <int32_t>(at * stride)
        for word in range(self.block.words if n_bitsets else 0):
            for bit in range(n_bitsets):
                columns[bit] = self.tidsets[ranks[bit]].bits[word]
            self.simd.transpose(row_words + 64 * word * stride, places, columns, n_bitsets, ~<uint64_t>0)
        for bit in range(n_bitsets, min(self.n_slots - 64 * plane, 64)):
            tidset = &self.tidsets[ranks[bit]]
            for at in range(tidset.count):
                row_words[tidset.rows[at] * stride] |= BIT[bit]
        return 0


cdef inline void _append(Projector self, const Tidset *tidset, rank_t rank) noexcept nogil:
    cdef Basket *baskets = self.baskets
    cdef Basket *basket
    cdef const uint16_t *rows = tidset.rows
    cdef uint32_t sizes[64]
    cdef Py_ssize_t at, n, left = tidset.count
    while left:
        n = min(left, 64)
        for at in range(n):
            sizes[at] = baskets[rows[at]].size
        for at in range(n):
            basket = &baskets[rows[at]]
            if sizes[at] == RANK_BYTES // sizeof(rank_t):
                baskets[self.n_baskets] = basket[0]
                basket.earlier, sizes[at] = <uint32_t>self.n_baskets, 0
                self.n_baskets += 1
            memcpy(<rank_t *>basket.ranks + sizes[at], &rank, sizeof(rank_t))
            basket.size = sizes[at] + 1
        rows += n
        left -= n


cdef inline void _mark_from_baskets(
    Projector self, const uint16_t *rows, Py_ssize_t n_rows, uint64_t *words, rank_t *items
) noexcept nogil:
    """Marks every item of these baskets. Only the selected ones are read, so only those need clearing.

    The baskets are first copied end to end into `items`, since a loop over each would be mispredicted.
    Their words of the first plane are read on the way.
    """
    cdef uint64_t *marks = self.marks
    cdef const Basket *baskets = self.baskets
    cdef const Basket *basket
    cdef const int32_t *partners = self.partners
    cdef uint8_t owners[65 * MOST_RANKS]
    cdef Py_ssize_t batch[BATCH]
    cdef uint32_t sizes[64]
    cdef Py_ssize_t at, k, filled = 0
    for at in range(n_rows):
        words[at], sizes[at] = baskets[rows[at]].word, baskets[rows[at]].size
    for at in range(self.n_partners):
        marks[partners[at]] = 0
    for at in range(n_rows):
        basket = &baskets[rows[at]]
        while basket.earlier:
            basket = &baskets[basket.earlier]
            memcpy(items + filled, basket.ranks, RANK_BYTES)
            for k in range(RANK_BYTES // sizeof(rank_t)):
                marks[items[filled + k]] |= BIT[at]
        memcpy(items + filled, baskets[rows[at]].ranks, RANK_BYTES)
        memcpy(owners + filled, OWNERS[at], MOST_RANKS)
        filled += sizes[at]
    memset(items + filled, 0, BATCH * sizeof(rank_t))
    memset(owners + filled, 64, BATCH)
    for at in range((filled + BATCH - 1) // BATCH):
        for k in range(BATCH):
            batch[k] = items[BATCH * at + k]
        for k in range(BATCH):
            marks[batch[k]] |= BIT[owners[BATCH * at + k]]
