"""A batch of itemsets, arranged once so that every block can count it quickly."""

import numpy as np

from rulewood._kernels.sorting cimport sort_codes


cdef struct Span:
    int64_t start
    int64_t stop
    int64_t depth


cdef class Plan:
    """The distinct sets, grouped by their rarest item, with neighbours sharing the longest prefixes.

    The count of given set i is entry `answers[i]` of: 0, the number of transactions, the `n_sets` counted
    sets, and the items. Only sets of at least `least_size` (1 or 2) items are counted; the codes of a set
    are distinct, and a negative one is an item that no transaction holds.
    """

    def __init__(
        self,
        const int64_t[::1] offsets not None,
        const int32_t[::1] codes not None,
        const int64_t[::1] item_counts not None,
        Py_ssize_t least_size,
    ):
        cdef Py_ssize_t n = offsets.shape[0] - 1, n_counted = 0, row, at, start, size
        cdef int32_t[::1] rank_of = self._rank_items(codes, item_counts)
        cdef int32_t[::1] ranked = np.empty(codes.shape[0], np.int32)
        cdef int64_t[::1] order = np.empty(n, np.int64)
        self.answers = np.empty(n, np.int64)
        cdef int64_t[::1] answers = self.answers
        with nogil:
            for row in range(n):
                start, size = offsets[row], offsets[row + 1] - offsets[row]
                for at in range(start, start + size):
                    ranked[at] = rank_of[codes[at]] if codes[at] >= 0 else -1
                sort_codes(&ranked[start], size)
                if size == 0 or ranked[start] < 0:
                    answers[row] = size == 0
                elif size < least_size:
                    answers[row] = codes[start] - item_counts.shape[0]
                else:
                    order[n_counted] = row
                    n_counted += 1
        self._list_members(offsets, ranked, self._order_sets(offsets, ranked, order[:n_counted]))

    cdef _rank_items(self, const int32_t[::1] codes, const int64_t[::1] item_counts):
        """Returns each code's rank, or -1 if it is not in use or in no transaction."""
        used = np.zeros(item_counts.shape[0], np.uint8)
        cdef uint8_t[::1] flags = used
        cdef Py_ssize_t at
        with nogil:
            for at in range(codes.shape[0]):
                if codes[at] >= flags.shape[0]:
                    raise IndexError("an item code is outside the vocabulary")
                if codes[at] >= 0:
                    flags[codes[at]] = 1
        counts = np.asarray(item_counts)
        in_use = np.flatnonzero(used & (counts > 0)).astype(np.int32)
        rank_of = np.full(len(used), -1, np.int32)
        rank_of[in_use[np.argsort(counts[in_use], kind="stable")]] = np.arange(len(in_use))
        self.n_items, self.codes, self.ranks = len(in_use), in_use, rank_of[in_use]
        return rank_of

    cdef _order_sets(self, const int64_t[::1] offsets, const int32_t[::1] ranked, int64_t[::1] order):
        """Returns a row for each distinct set, in the order of a walk down their trie, and fills `answers`.

        Each span of rows with a common prefix is split by its next item. That takes no comparisons, as
        siblings may come in any order below the first level.
        """
        cdef Py_ssize_t n = order.shape[0], n_spans = n > 0, n_keys, at, place
        cdef int64_t[::1] answers = self.answers, sources = np.empty(n, np.int64), moved = np.empty(n, np.int64)
        cdef int64_t[::1] cursors = np.zeros(self.n_items + 1, np.int64), stack = np.empty(3 * n + 3, np.int64)
        cdef int32_t[::1] key_of = np.empty(n, np.int32), keys = np.empty(self.n_items + 1, np.int32)
        cdef int32_t ended = <int32_t>self.n_items, key
        cdef Span *spans = <Span *>&stack[0]
        cdef Span span
        spans[0] = Span(0, n, 0)
        with nogil:
            while n_spans:
                n_spans -= 1
                span = spans[n_spans]
                if span.depth < 0 or span.stop - span.start == 1:
                    for at in range(span.start, span.stop):
                        answers[order[at]] = 2 + self.n_sets
                    sources[self.n_sets] = order[span.start]
                    self.n_sets += 1
                    continue
                n_keys = 0
                for at in range(span.start, span.stop):
                    place = offsets[order[at]] + span.depth
                    key = key_of[at] = ranked[place] if place < offsets[order[at] + 1] else ended
                    if cursors[key] == 0:
                        keys[n_keys] = key
                        n_keys += 1
                    cursors[key] += 1
                if span.depth == 0:
                    sort_codes(&keys[0], n_keys)
                place = span.start
                for at in range(n_keys):
                    key = keys[at]
                    spans[n_spans] = Span(place, place + cursors[key], -1 if key == ended else span.depth + 1)
                    cursors[key], place = place, spans[n_spans].stop
                    n_spans += 1
                for at in range(span.start, span.stop):
                    moved[cursors[key_of[at]]] = order[at]
                    cursors[key_of[at]] += 1
                for at in range(span.start, span.stop):
                    order[at] = moved[at]
                for at in range(n_keys):
                    cursors[keys[at]] = 0
        return sources[:self.n_sets]

    cdef _list_members(self, const int64_t[::1] offsets, const int32_t[::1] ranked, const int64_t[::1] sources):
        self.is_partner = np.zeros(self.n_items, np.uint8)
        self.group_sets = np.zeros(self.n_items + 1, np.int64)
        self.group_partners = np.zeros(self.n_items + 1, np.int64)
        self.partners = np.empty(ranked.shape[0], np.int32)
        self.set_members = np.zeros(self.n_sets + 1, np.int64)
        self.members = np.empty(ranked.shape[0], np.int32)
        self.shared = np.zeros(self.n_sets + 1, np.int32)
        cdef int64_t[::1] listed_at = np.full(self.n_items, -1, np.int64)
        cdef Py_ssize_t group, first, current = 0, n_partners = 0, n_members = 0, at
        cdef int32_t rank
        with nogil:
            for group in range(self.n_items):
                first = n_partners
                while current < self.n_sets and ranked[offsets[sources[current]]] == self.n_items - 1 - group:
                    for at in range(offsets[sources[current]] + 1, offsets[sources[current] + 1]):
                        rank = ranked[at]
                        if listed_at[rank] < first:
                            listed_at[rank], self.partners[n_partners], self.is_partner[rank] = n_partners, rank, 1
                            n_partners += 1
                        self.members[n_members] = <int32_t>(listed_at[rank] - first)
                        n_members += 1
                    self.set_members[current + 1] = n_members
                    if current > self.group_sets[group]:
                        self.shared[current] = _common_prefix(&self.members[0], &self.set_members[current - 1])
                    current += 1
                self.group_sets[group + 1], self.group_partners[group + 1] = current, n_partners
                self.most_partners = max(self.most_partners, n_partners - first)


cdef inline int32_t _common_prefix(const int32_t *members, const int64_t *edges) noexcept nogil:
    cdef int64_t most = min(edges[1] - edges[0], edges[2] - edges[1])
    cdef int32_t common = 0
    while common < most and members[edges[0] + common] == members[edges[1] + common]:
        common += 1
    return common
