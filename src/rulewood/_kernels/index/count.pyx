"""Counts a batch of itemsets: they are arranged once into a plan, which then walks the tidsets of each block."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
import numpy as np
from rulewood._kernels.bits cimport lowest_bit, prefetch, stopped
from rulewood._kernels.dispatch cimport Buffer, Simd, active_simd
from rulewood._kernels.index.block_view cimport BlockView, ItemReader, Tidset, first_item, rows_of, seek_item, view_of
from rulewood._kernels.index.blocks import counting_sort, distinct_codes
from rulewood._kernels.memory cimport allocate, resize
from rulewood._kernels.sorting cimport sort_codes


# Sets with a common prefix, which wait for their node.
cdef struct Span:
    int32_t start
    int32_t stop
    int32_t depth  # the items that its sets have in common
    int32_t item  # the last of those
    int32_t parent
    int32_t level


cdef struct Scratch:
    int32_t *cursors  # by item
    int32_t *keys
    int32_t *key_of  # by set
    int32_t *moved
    Span *spans


cdef class Plan:
    """The sets as a trie for each rarest item, so that a repeated set or a shared prefix is counted once.

    The count of given set i is entry `answers[i]` of: 0, the number of transactions, the nodes,
    and `rank_counts`. The codes of a set are distinct, and a negative one is an item that no transaction holds.
    The holders of the first `n_listed` sets can be listed too, so those get a node even for a single item.

    The work is cut into `n_tasks` pieces for `run`, a function like `map`. The plan is the same for any number.
    """

    def __init__(
        self,
        const int64_t[::1] offsets not None,
        const int32_t[::1] codes not None,
        const int64_t[::1] item_counts not None,
        Py_ssize_t n_listed=0,
        run=map,
        Py_ssize_t n_tasks=1,
    ):
        cdef Py_ssize_t n = offsets.shape[0] - 1
        if max(n, codes.shape[0]) >> 31:
            raise OverflowError("too many sets for one plan")
        self.answers = np.empty(n, np.int64)
        cdef _RankedSets sets = _RankedSets(offsets, codes, self.answers, n_listed)
        self._rank_items(sets.find_items(len(item_counts)), np.asarray(item_counts))
        sets.use_ranks(self)
        self.lists_empty_set = any(list(run(sets.sort, _spans(n * np.arange(n_tasks + 1) // n_tasks))))
        starts = sets.order_by_group()
        edges = np.searchsorted(starts, starts[self.n_items] * np.arange(n_tasks + 1) // n_tasks)
        edges[n_tasks] = self.n_items
        parts = [_Tries(sets, first, stop) for first, stop in _spans(edges)]
        list(run(_Tries.grow, parts))
        self._join(parts)
        list(run(_Tries.answer, parts))

    cdef _rank_items(self, codes, item_counts):
        self.codes = in_use = codes[item_counts[codes] > 0]
        rarest_first = np.argsort(item_counts[in_use], kind="stable")
        self.ranks = ranks = np.empty(len(in_use), np.int32)
        ranks[rarest_first] = np.arange(len(in_use))
        self.n_items, self.rank_counts = len(in_use), item_counts[in_use[rarest_first]]

    cdef _join(self, list parts):
        cdef _Tries part
        for part in parts:
            part.first_node = self.n_nodes
            self.n_nodes += part.n_nodes
            self.n_levels = max(self.n_levels, part.n_levels)
        self.items, self.parents, self.levels, self.wanted, self.partners, nodes, partners = [
            np.concatenate(arrays) for arrays in zip(*[part.arrays() for part in parts])
        ]
        self.group_nodes, self.group_partners = np.cumsum(np.append(0, nodes)), np.cumsum(np.append(0, partners))
        self.most_nodes = nodes.max(initial=0)
        self.is_partner = np.bitwise_or.reduce([part.is_partner for part in parts])


cdef list _spans(edges):
    return list(zip(edges.tolist(), edges[1:].tolist()))


@cython.final
@cython.internal
cdef class _RankedSets:
    """The given sets with ranks in place of codes, rarest first, and in the order of their groups."""

    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] codes
    cdef int64_t[::1] answers
    cdef Py_ssize_t n_listed
    cdef Py_ssize_t n_items
    cdef object distinct  # where `codes` were renumbered: the code of each number
    cdef int32_t[::1] rank_of  # by code + 1
    cdef int32_t[::1] ranked
    cdef int32_t[::1] groups  # by set; `n_items` if it gets no node
    cdef int32_t[::1] order
    cdef int64_t[::1] group_starts  # in `order`

    def __cinit__(self, offsets, codes, answers, n_listed):
        self.offsets, self.codes, self.answers, self.n_listed = offsets, codes, answers, n_listed
        self.ranked, self.groups = np.empty(len(codes), np.int32), np.empty(len(answers), np.int32)

    cdef find_items(self, Py_ssize_t n_codes):
        """The codes in use, ascending. A few are renumbered, so that they need no table of every item."""
        cdef Py_ssize_t at
        if 32 * self.codes.shape[0] < n_codes:
            self.distinct, self.codes = distinct_codes(self.codes, n_codes)
            self.rank_of = np.empty(len(self.distinct) + 1, np.int32)
            return self.distinct
        if np.asarray(self.codes).max(initial=-1) >= n_codes:
            raise IndexError("an item code is outside the vocabulary")
        self.rank_of = np.zeros(n_codes + 1, np.int32)
        with nogil:
            for at in range(self.codes.shape[0]):
                self.rank_of[max(self.codes[at], -1) + 1] = 1
        return np.flatnonzero(self.rank_of[1:]).astype(np.int32)

    cdef use_ranks(self, Plan plan):
        codes, rank_of = np.asarray(plan.codes), np.asarray(self.rank_of)
        rank_of[:] = -1
        rank_of[1 + (codes if self.distinct is None else np.searchsorted(self.distinct, codes))] = plan.ranks
        self.n_items = plan.n_items

    def sort(self, span):
        """Ranks and sorts these sets, and answers those that get no node. Tells whether a listed one is empty."""
        cdef Py_ssize_t first = span[0], stop = span[1], row, at, start, size
        cdef int32_t *ranked = &self.ranked[0]
        cdef bint any_empty = False
        with nogil:
            for at in range(self.offsets[first], self.offsets[stop]):
                ranked[at] = self.rank_of[max(self.codes[at], -1) + 1]
            for row in range(first, stop):
                start, size = self.offsets[row], self.offsets[row + 1] - self.offsets[row]
                sort_codes(ranked + start, size)
                self.groups[row] = <int32_t>self.n_items
                if size == 0 or ranked[start] < 0:
                    self.answers[row] = size == 0
                    any_empty |= size == 0 and row < self.n_listed
                elif size == 1 and row >= self.n_listed:
                    self.answers[row] = ranked[start] - self.n_items
                else:
                    self.groups[row] = <int32_t>self.n_items - 1 - ranked[start]
        return any_empty

    cdef order_by_group(self):
        starts, self.order = counting_sort(self.groups, self.n_items + 1)
        self.group_starts = starts
        return starts[:self.n_items + 1]


@cython.final
@cython.internal
cdef class _Tries:
    """The nodes and partners of some consecutive groups, numbered from 0."""

    cdef _RankedSets sets
    cdef Py_ssize_t first_group
    cdef Py_ssize_t n_nodes
    cdef Py_ssize_t n_partners
    cdef Py_ssize_t n_levels
    cdef Py_ssize_t first_node  # in the whole plan
    cdef int32_t[::1] order  # its part of the sets' order
    cdef int32_t[::1] items
    cdef int32_t[::1] parents
    cdef int32_t[::1] levels
    cdef uint8_t[::1] wanted
    cdef int32_t[::1] partners
    cdef uint8_t[::1] is_partner
    cdef int64_t[::1] group_nodes  # how many each group has
    cdef int64_t[::1] group_partners

    def __cinit__(self, _RankedSets sets not None, Py_ssize_t first, Py_ssize_t stop):
        self.sets, self.first_group = sets, first
        self.order = np.asarray(sets.order)[sets.group_starts[first]:sets.group_starts[stop]]
        self.group_nodes, self.group_partners = np.zeros(stop - first, np.int64), np.zeros(stop - first, np.int64)
        self.is_partner = np.zeros(sets.n_items, np.uint8)

    cdef tuple arrays(self):
        return (
            self.items[:self.n_nodes], self.parents[:self.n_nodes], self.levels[:self.n_nodes],
            self.wanted[:self.n_nodes], self.partners[:self.n_partners], self.group_nodes, self.group_partners,
        )

    def grow(self):
        cdef const int64_t *offsets = &self.sets.offsets[0]
        cdef const int64_t *starts = &self.sets.group_starts[self.first_group]
        cdef Py_ssize_t n_items = self.sets.n_items, room = 0, most_sets = 0, at, group
        with nogil:
            for at in range(self.order.shape[0]):
                room += offsets[self.order[at] + 1] - offsets[self.order[at]]
            for group in range(self.group_nodes.shape[0]):
                most_sets = max(most_sets, starts[group + 1] - starts[group])
        self.items, self.parents, self.levels, self.partners = [np.empty(room, np.int32) for _ in range(4)]
        self.wanted = np.zeros(room, np.uint8)
        cdef int32_t[:, ::1] by_item = np.zeros((3, n_items + 1), np.int32)
        cdef int32_t[:, ::1] by_set = np.empty((2, most_sets), np.int32)
        cdef char[::1] stack = np.empty((most_sets + 1) * sizeof(Span), np.int8)
        cdef Scratch scratch = Scratch(&by_item[0, 0], &by_item[1, 0], &by_set[0, 0], &by_set[1, 0], <Span *>&stack[0])
        cdef int32_t *listed_in = &by_item[2, 0]
        cdef Py_ssize_t first_node, first_partner
        with nogil:
            for group in range(self.group_nodes.shape[0]):
                if starts[group] == starts[group + 1]:
                    continue
                first_node, first_partner = self.n_nodes, self.n_partners
                self.grow_trie(
                    &self.order[starts[group] - starts[0]], starts[group + 1] - starts[group],
                    n_items - 1 - self.first_group - group, &scratch,
                )
                for at in range(first_node + 1, self.n_nodes):
                    self.partners[self.n_partners], self.is_partner[self.items[at]] = self.items[at], 1
                    self.n_partners += listed_in[self.items[at]] != group + 1
                    listed_in[self.items[at]] = <int32_t>group + 1
                self.group_nodes[group] = self.n_nodes - first_node
                self.group_partners[group] = self.n_partners - first_partner

    cdef void grow_trie(
        self, int32_t *order, Py_ssize_t n_sets, Py_ssize_t pivot, const Scratch *scratch
    ) noexcept nogil:
        """Each span of sets is split by its next item. That takes no comparisons, as siblings may come in any order."""
        cdef const int64_t *offsets = &self.sets.offsets[0]
        cdef const int32_t *ranked = &self.sets.ranked[0]
        cdef int32_t *cursors = scratch.cursors
        cdef int32_t *key_of = scratch.key_of
        cdef Span *spans = scratch.spans
        cdef Span span
        cdef Py_ssize_t n_spans = 1, first = self.n_nodes, node, n_keys, at, place
        cdef int32_t ended = <int32_t>self.sets.n_items, key
        spans[0] = Span(0, <int32_t>n_sets, 1, <int32_t>pivot, -1, 0)
        while n_spans:
            n_spans -= 1
            span, node, n_keys = spans[n_spans], self.n_nodes, 0
            self.items[node], self.parents[node], self.levels[node] = span.item, span.parent, span.level
            self.n_nodes, self.n_levels = node + 1, max(self.n_levels, span.level + 1)
            for at in range(span.start, span.stop):
                place = offsets[order[at]] + span.depth
                key_of[at] = ranked[place] if place < offsets[order[at] + 1] else ended
            for at in range(span.start, span.stop):
                key = key_of[at]
                if key == ended:
                    self.sets.answers[order[at]] = 2 + node
                    self.wanted[node] |= LISTED if order[at] < self.sets.n_listed else COUNTED
                elif cursors[key] == 0:
                    scratch.keys[n_keys] = key
                    n_keys += 1
                cursors[key] += 1
            place = span.start
            for at in range(n_keys):
                key = scratch.keys[at]
                spans[n_spans] = Span(
                    <int32_t>place, <int32_t>place + cursors[key], span.depth + 1, key, <int32_t>(node - first),
                    span.level + (at > 0 or span.depth == 1),
                )
                cursors[key], place = <int32_t>place, spans[n_spans].stop
                n_spans += 1
            cursors[ended] = <int32_t>place
            if n_keys > 1 or span.start < place < span.stop:
                for at in range(span.start, span.stop):
                    scratch.moved[cursors[key_of[at]]] = order[at]
                    cursors[key_of[at]] += 1
                for at in range(span.start, span.stop):
                    order[at] = scratch.moved[at]
            for at in range(n_keys):
                cursors[scratch.keys[at]] = 0

    def answer(self):
        """Renumbers its sets' answers for the whole plan."""
        cdef Py_ssize_t at
        with nogil:
            for at in range(self.order.shape[0] if self.first_node else 0):
                self.sets.answers[self.order[at]] += self.first_node


# Finds which of a pivot's rows hold each of its partners, from a copy of the block that is stored row by row.
#
# The common partners are bits of a word for each row, and transposing 64 such words gives their marks. The rare
# ones are listed in a basket for each row.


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


# All that `mark` reads of most rows, in one cache line.
cdef struct Basket:
    uint64_t word  # of the first plane
    uint32_t size
    uint32_t earlier  # where the basket was last put away when it was full, or 0
    uint64_t ranks[6]  # of uint16 if every rank fits, else of int32


@cython.final
@cython.internal
cdef class Projector:
    cdef Plan plan
    cdef BlockView block
    cdef const Simd *simd
    cdef Tidset *tidsets  # by rank
    cdef uint64_t *widened  # bitsets made from lists
    cdef uint64_t *marks  # by rank: which of up to 64 rows hold that partner

    # Common partners have a slot: slot s is bit s % 64 of a row's word in plane s // 64. Bitsets come first.
    cdef int32_t *slots  # by rank
    cdef int32_t *slot_ranks
    cdef Py_ssize_t n_slots
    cdef Py_ssize_t n_bitsets
    cdef Py_ssize_t n_planes
    cdef uint64_t **planes  # each is made when it is first read; the first may be inside `baskets`

    # The other partners are listed in a basket for each row.
    cdef Basket *baskets
    cdef Py_ssize_t n_baskets  # those of the rows, then the full ones
    cdef void *basket_memory

    # The selected partners
    cdef const int32_t *partners
    cdef Py_ssize_t n_partners
    cdef uint64_t *wanted  # by plane
    cdef bint needs_baskets
    cdef bint all_bitsets  # or absent from the block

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


# Intersects the tidsets of one block for every node of a plan.
#
# A group of sets with one pivot is intersected over the whole block, or else over only the pivot's rows, on which
# its partners are first projected. A pivot with few rows goes down its trie 64 rows at a time, at one AND a node.


cdef enum:
    # Below this many words, calling a vector routine for each node costs more than it saves.
    FEW_WORDS = 16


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


cdef int list_block(Plan plan, block, Listener listener, void *state, task) except -1:
    """Calls `listener` for the listed nodes, and adds to `task.counts` for the counted ones. See `BlockTask`."""
    cdef int64_t[::1] counts = task.counts
    cdef const int32_t[::1] stop = task.stop
    cdef Py_ssize_t share = task.share, shares = task.shares
    if counts.shape[0] != plan.n_nodes:
        raise ValueError("there must be a count for each node")
    cdef _Walk walk = _Walk(plan, block)
    walk.listener, walk.state, walk.counts, walk.stop = listener, state, &counts[0], &stop[0]
    cdef Holders everyone = Holders(_all_ones(walk.levels, block.size, walk.words), walk.words, NULL, 0)
    with nogil:
        if plan.lists_empty_set and share == 0:
            listener(state, EMPTY_SET, &everyone)
        walk.run(share, shares)
    return 0


@cython.final
@cython.internal
cdef class _Walk:
    cdef Plan plan
    cdef Projector projector
    cdef const Simd *simd
    cdef Py_ssize_t words  # of a bitset over the block
    cdef const int32_t *stop
    cdef int64_t *counts
    cdef Listener listener
    cdef void *state

    cdef const uint64_t **operands  # by rank: a partner's bitset, over the block or over the pivot's rows
    cdef uint64_t *levels  # a bitset for each level of the plan
    cdef const uint64_t *no_rows
    cdef uint64_t *held  # by node of the group: which of 64 rows hold its set
    cdef uint16_t *pivot_rows
    cdef Buffer projections
    cdef list memory

    def __cinit__(self, Plan plan not None, block):
        self.plan, self.projector, self.memory = plan, Projector(plan, block), []
        self.simd, self.words, self.projections = self.projector.simd, self.projector.block.words, Buffer(1)
        cdef Py_ssize_t bitset_bytes = 8 * _padded(self.words)
        self.operands = <const uint64_t **>self.room(plan.n_items * sizeof(uint64_t *))
        self.levels = <uint64_t *>self.room(max(plan.n_levels, 1) * bitset_bytes)
        self.no_rows = <uint64_t *>memset(self.room(bitset_bytes), 0, bitset_bytes)
        self.held = <uint64_t *>self.room(plan.most_nodes * sizeof(uint64_t))
        self.pivot_rows = <uint16_t *>self.room(64 * self.words * sizeof(uint16_t))

    cdef void *room(self, Py_ssize_t n_bytes) except NULL:
        cdef Buffer buffer = Buffer(1)
        self.memory.append(buffer)
        return _aligned(buffer, n_bytes)

    cdef int run(self, Py_ssize_t share, Py_ssize_t shares) except -1 nogil:
        cdef Py_ssize_t group, rank
        self.projector.prepare(self.listener == NULL)
        for group in range(self.plan.n_items):
            rank = self.plan.n_items - 1 - group
            if self.projector.tidsets[rank].count == 0:
                continue
            if stopped(self.stop):
                break
            prefetch(self.projector.tidsets[max(rank - 6, 0)].rows)
            if self.plan.group_nodes[group] < self.plan.group_nodes[group + 1] and (
                shares == 1 or group % shares == share
            ):
                self.visit(group, &self.projector.tidsets[rank])
            self.projector.add_to_baskets(rank)
        return 0

    cdef inline int visit(self, Py_ssize_t group, const Tidset *pivot) except -1 nogil:
        cdef const int64_t *partners = &self.plan.group_partners[group]
        cdef Py_ssize_t first = self.plan.group_nodes[group], n_nodes = self.plan.group_nodes[group + 1] - first
        cdef Holders top
        self.projector.select(&self.plan.partners[partners[0]], partners[1] - partners[0])
        if self.projector.all_bitsets and not self.is_worth_projecting(pivot, n_nodes):
            top = self.as_they_are(pivot)
        elif self.listener == NULL and pivot.count < 64 * FEW_WORDS:
            return self.count_by_word(first, n_nodes, pivot)
        elif pivot.count <= 64:
            return self.list_one_word(first, n_nodes, pivot)
        else:
            self.project(pivot, &top)
        if self.listener != NULL:
            return self.list_nodes(first, n_nodes, &top)
        self.count_nodes(first, n_nodes, top.bits, top.words)
        return 0

    cdef inline bint is_worth_projecting(self, const Tidset *pivot, Py_ssize_t n_nodes) noexcept nogil:
        # A listener counts runs of a bitset faster than it decodes rows.
        if self.listener != NULL:
            return pivot.bits == NULL
        cdef Py_ssize_t own_words = pivot.count // 64 + 1
        cdef double saved = n_nodes * self.simd.word_ns * (self.words - own_words)
        cdef Py_ssize_t n_partners = self.projector.n_partners
        cdef double per_word = 64 * (0.8 + 0.7 * min(self.projector.n_planes, n_partners)) + 2 * n_partners
        return saved > own_words * per_word * max(1.0, 4 * self.simd.word_ns)

    cdef Holders as_they_are(self, const Tidset *pivot) noexcept nogil:
        """Makes the partners' own bitsets the operands, and gives the pivot's."""
        cdef const uint64_t *bits
        cdef Py_ssize_t at
        for at in range(self.projector.n_partners):
            bits = self.projector.tidsets[self.projector.partners[at]].bits
            self.operands[self.projector.partners[at]] = bits if bits != NULL else self.no_rows
        if pivot.bits != NULL:
            return Holders(pivot.bits, self.words, NULL, 0)
        memset(self.levels, 0, self.words * sizeof(uint64_t))
        for at in range(pivot.count):
            self.levels[pivot.rows[at] >> 6] |= <uint64_t>1 << (pivot.rows[at] & 63)
        return Holders(self.levels, self.words, NULL, 0)

    cdef inline int project(self, const Tidset *pivot, Holders *top) except -1 nogil:
        """Makes operands with a bit for each row of the pivot."""
        cdef const int32_t *partners = self.projector.partners
        cdef const uint64_t *marks = self.projector.marks
        cdef Py_ssize_t n_partners = self.projector.n_partners, used = (pivot.count + 63) // 64, word, at
        cdef Py_ssize_t words = _padded(used) if self.listener == NULL else used
        cdef const uint16_t *rows = rows_of(pivot, self.words, self.pivot_rows)
        cdef uint64_t *projections = <uint64_t *>_aligned(self.projections, 8 * n_partners * words)
        for word in range(used if n_partners else 0):
            self.projector.mark(rows + 64 * word, min(pivot.count - 64 * word, 64))
            for at in range(n_partners):
                projections[at * words + word] = marks[partners[at]]
        for at in range(n_partners):
            self.operands[partners[at]] = projections + at * words
        # Every node is intersected with this, which clears the undefined bits past the last row.
        top[0] = Holders(_all_ones(self.levels, pivot.count, words), words, rows, pivot.count)
        return 0

    cdef inline int count_by_word(self, Py_ssize_t first, Py_ssize_t n_nodes, const Tidset *pivot) except -1 nogil:
        cdef const uint16_t *rows = rows_of(pivot, self.words, self.pivot_rows)
        cdef Py_ssize_t word
        for word in range((pivot.count + 63) // 64):
            self.count_word(first, n_nodes, rows + 64 * word, min(pivot.count - 64 * word, 64))
        return 0

    cdef inline int count_word(
        self, Py_ssize_t first, Py_ssize_t n_nodes, const uint16_t *rows, Py_ssize_t n_rows
    ) except -1 nogil:
        self.projector.mark(rows, n_rows)
        self.held[0] = ~<uint64_t>0 >> (64 - n_rows)
        self.simd.count_trie(
            self.counts + first, self.held, self.projector.marks, &self.plan.parents[first], &self.plan.items[first],
            n_nodes,
        )
        return 0

    cdef void count_nodes(
        self, Py_ssize_t first, Py_ssize_t n_nodes, const uint64_t *top, Py_ssize_t words
    ) noexcept nogil:
        cdef const int32_t *parents = &self.plan.parents[first]
        cdef const int32_t *items = &self.plan.items[first]
        cdef const int32_t *levels = &self.plan.levels[first]
        cdef int64_t *counts = self.counts + first
        cdef Py_ssize_t stride = _padded(words), at = 1
        cdef const uint64_t *above
        cdef const uint64_t *own
        cdef uint64_t *stored
        if self.plan.wanted[first]:
            counts[0] += self.simd.count(top, words)
        while at < n_nodes and not stopped(self.stop):
            above = <const uint64_t *>self.levels + levels[parents[at]] * stride if parents[at] else top
            own = self.operands[items[at]]
            if at + 1 == n_nodes or parents[at + 1] != at:
                counts[at] += self.simd.count_and(above, own, words)
            elif at + 2 == n_nodes or parents[at + 2] < at:
                # The parent of a single leaf is not worth storing.
                if self.plan.wanted[first + at]:
                    counts[at] += self.simd.count_and(above, own, words)
                at += 1
                counts[at] += self.simd.count_and3(above, own, self.operands[items[at]], words)
            else:
                stored = self.levels + levels[at] * stride
                self.simd.store_and(stored, above, own, words)
                if self.plan.wanted[first + at]:
                    counts[at] += self.simd.count(stored, words)
            at += 1

    cdef inline int list_one_word(self, Py_ssize_t first, Py_ssize_t n_nodes, const Tidset *pivot) except -1 nogil:
        cdef Holders holders = Holders(NULL, 1, rows_of(pivot, self.words, self.pivot_rows), 0)
        cdef const uint8_t *wanted = &self.plan.wanted[first]
        cdef const uint64_t *held = self.held
        cdef Py_ssize_t start = 0, at
        cdef uint64_t found
        self.count_word(first, n_nodes, holders.rows, pivot.count)
        # Testing each node with a branch would often be mispredicted.
        while start < n_nodes:
            found = 0
            for at in range(min(n_nodes - start, 64)):
                found |= <uint64_t>((held[start + at] != 0) & (wanted[start + at] >= LISTED)) << at
            while found:
                at = start + lowest_bit(found)
                holders.bits, holders.n_all, found = held + at, 0 if at else pivot.count, found & (found - 1)
                self.listener(self.state, FIRST_NODE + first + at, &holders)
            start += 64
        return 0

    cdef inline int list_nodes(self, Py_ssize_t first, Py_ssize_t n_nodes, const Holders *top) except -1 nogil:
        cdef const int32_t *parents = &self.plan.parents[first]
        cdef const int32_t *levels = &self.plan.levels[first]
        cdef Py_ssize_t words = top.words, at, word
        cdef Holders holders = Holders(NULL, words, top.rows, 0)
        cdef const uint64_t *above
        cdef const uint64_t *own
        cdef uint64_t *bits
        cdef uint64_t any_bit
        self.report(first, top)
        for at in range(1, n_nodes):
            if stopped(self.stop):
                break
            above = <const uint64_t *>self.levels + levels[parents[at]] * words if parents[at] else top.bits
            own, bits, any_bit = self.operands[self.plan.items[first + at]], self.levels + levels[at] * words, 0
            if words < FEW_WORDS:
                for word in range(words):
                    bits[word] = above[word] & own[word]
                    any_bit |= bits[word]
            else:
                self.simd.store_and(bits, above, own, words)
                any_bit = bits[0] or self.simd.count(bits, words)
            if any_bit:
                holders.bits = bits
                self.report(first + at, &holders)
        return 0

    cdef inline int report(self, Py_ssize_t node, const Holders *holders) except -1 nogil:
        if self.plan.wanted[node] & COUNTED:
            self.counts[node] += self.simd.count(holders.bits, holders.words)
        return self.listener(self.state, FIRST_NODE + node, holders) if self.plan.wanted[node] & LISTED else 0


cdef inline Py_ssize_t _padded(Py_ssize_t words) noexcept nogil:
    """Whole cache lines, so that no wide load straddles two."""
    return (words + 7) & ~7


cdef inline void *_aligned(Buffer buffer, Py_ssize_t n_bytes) except NULL nogil:
    cdef char *room = <char *>buffer.reserve(n_bytes + 64)
    return room + (-<size_t>room & 63)


cdef inline const uint64_t *_all_ones(uint64_t *bits, Py_ssize_t n, Py_ssize_t words) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(words):
        bits[at] = ~<uint64_t>0 >> (64 - min(n - 64 * at, 64)) if 64 * at < n else 0
    return bits
