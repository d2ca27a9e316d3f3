"""A batch of itemsets, arranged once so that every block can count it quickly."""

import numpy as np

from rulewood._kernels.index.sets import distinct_codes

from rulewood._kernels.sorting cimport sort_codes


# Rows with a common prefix, which wait for their node.
cdef struct Span:
    int32_t start
    int32_t stop
    int32_t depth  # the items that its rows have in common
    int32_t item  # the last of those
    int32_t parent
    int32_t level


cdef class Plan:
    """The sets as a trie for each rarest item, so that a repeated set or a shared prefix is counted once.

    The count of given set i is entry `answers[i]` of: 0, the number of transactions, the nodes,
    and `rank_counts`. Only sets of at least `least_size` (1 or 2) items get a node; the codes of a set
    are distinct, and a negative one is an item that no transaction holds.
    """

    def __init__(
        self,
        const int64_t[::1] offsets not None,
        const int32_t[::1] codes not None,
        const int64_t[::1] item_counts not None,
        Py_ssize_t least_size,
    ):
        cdef Py_ssize_t n = offsets.shape[0] - 1, n_counted = 0, row, start, size
        if max(n, codes.shape[0]) >> 31:
            raise OverflowError("too many sets for one plan")
        cdef int32_t[::1] ranked = self._rank_items(np.asarray(codes), np.asarray(item_counts))
        cdef int32_t[::1] order = np.empty(n, np.int32)
        self.answers = np.empty(n, np.int64)
        cdef int64_t[::1] answers = self.answers
        with nogil:
            for row in range(n):
                start, size = offsets[row], offsets[row + 1] - offsets[row]
                sort_codes(&ranked[start], size)
                if size == 0 or ranked[start] < 0:
                    answers[row] = size == 0
                    self.has_empty_set |= size == 0
                elif size < least_size:
                    answers[row] = ranked[start] - self.n_items
                else:
                    order[n_counted] = <int32_t>row
                    n_counted += 1
        self._grow_tries(offsets, ranked, order[:n_counted])
        self._list_partners()

    cdef _rank_items(self, codes, item_counts):
        """Returns the rank of each of these codes, or -1 if it is negative or in no transaction."""
        distinct, places = distinct_codes(codes, len(item_counts))
        counts = item_counts[distinct]
        held = np.flatnonzero(counts)
        rarest_first = held[np.argsort(counts[held], kind="stable")]
        rank_of = np.full(len(distinct) + 1, -1, np.int32)
        rank_of[rarest_first] = np.arange(len(held))
        self.n_items, self.codes, self.ranks = len(held), distinct[held], rank_of[held]
        self.rank_counts = counts[rarest_first]
        return rank_of.take(places)

    cdef _grow_tries(self, const int64_t[::1] offsets, const int32_t[::1] ranked, int32_t[::1] order):
        """Makes the nodes and fills `answers`.

        Each span of rows is split by its next item. That takes no comparisons, as siblings may come in any
        order below the pivots.
        """
        cdef Py_ssize_t n = order.shape[0], room = ranked.shape[0], n_spans = 0, n_keys, at, place
        self.items, self.parents, self.levels = np.empty((3, room), np.int32)
        self.wanted = np.zeros(room, np.uint8)
        cdef int64_t[::1] answers = self.answers
        cdef int32_t[::1] cursors = np.zeros(self.n_items + 1, np.int32), keys = np.empty(self.n_items + 1, np.int32)
        cdef int32_t[::1] key_of = np.empty(n, np.int32), moved = np.empty(n, np.int32)
        cdef char[::1] stack = np.empty((n + 1) * sizeof(Span), np.int8)
        cdef Span *spans = <Span *>&stack[0]
        cdef Span span = Span(0, <int32_t>n, 0, 0, 0, 0)
        cdef int32_t ended = <int32_t>self.n_items, key, node = -1, first = 0
        with nogil:
            while True:
                n_keys = 0
                for at in range(span.start, span.stop):
                    place = offsets[order[at]] + span.depth
                    key_of[at] = ranked[place] if place < offsets[order[at] + 1] else ended
                for at in range(span.start, span.stop):
                    key = key_of[at]
                    if key == ended:
                        answers[order[at]], self.wanted[node] = 2 + node, 1
                    elif cursors[key] == 0:
                        keys[n_keys] = key
                        n_keys += 1
                    cursors[key] += 1
                if span.depth == 0:
                    sort_codes(&keys[0], n_keys)
                place = span.start
                for at in range(n_keys):
                    key = keys[at]
                    spans[n_spans] = Span(
                        <int32_t>place, <int32_t>place + cursors[key], span.depth + 1, key, node - first,
                        0 if span.depth == 0 else span.level + (at > 0 or span.depth == 1),
                    )
                    cursors[key], place = <int32_t>place, spans[n_spans].stop
                    n_spans += 1
                cursors[ended] = <int32_t>place
                if n_keys > 1 or span.start < place < span.stop:
                    for at in range(span.start, span.stop):
                        moved[cursors[key_of[at]]] = order[at]
                        cursors[key_of[at]] += 1
                    for at in range(span.start, place):
                        order[at] = moved[at]
                for at in range(n_keys):
                    cursors[keys[at]] = 0
                if n_spans == 0:
                    break
                n_spans -= 1
                span = spans[n_spans]
                node += 1
                if span.depth == 1:
                    first, span.parent = node, -1
                self.items[node], self.parents[node], self.levels[node] = span.item, span.parent, span.level
                self.n_levels = max(self.n_levels, span.level + 1)
        self.n_nodes = node + 1
        self.wanted = self.wanted[:self.n_nodes]

    cdef _list_partners(self):
        self.is_partner = np.zeros(self.n_items, np.uint8)
        self.group_nodes, self.group_partners = np.zeros((2, self.n_items + 1), np.int64)
        self.partners = np.empty(self.n_nodes, np.int32)
        cdef int64_t[::1] listed_in = np.full(self.n_items, -1, np.int64)
        cdef Py_ssize_t group, node = 0, n_partners = 0
        cdef int32_t rank
        with nogil:
            for group in range(self.n_items):
                if node < self.n_nodes and self.items[node] == self.n_items - 1 - group:
                    node += 1
                    while node < self.n_nodes and self.parents[node] >= 0:
                        rank = self.items[node]
                        if listed_in[rank] != group:
                            listed_in[rank], self.partners[n_partners], self.is_partner[rank] = group, rank, 1
                            n_partners += 1
                        node += 1
                self.group_nodes[group + 1], self.group_partners[group + 1] = node, n_partners
                self.most_nodes = max(self.most_nodes, node - self.group_nodes[group])
