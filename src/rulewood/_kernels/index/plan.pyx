"""A batch of itemsets, arranged once so that every block can count it quickly."""

import numpy as np

from rulewood._kernels.index.sets import counting_sort, distinct_codes

cimport cython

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
