"""Work on one basket at a time: its best offers from a trie of antecedents, and the items of later trips."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
import numpy as np


cdef enum:
    NO_OFFER = 0x7FFFFFFF


@cython.final
cdef class Recommender:
    """Node v has the children `children[v]:children[v + 1]`, ascending by `last_items`; the root is node 0.

    Its offers are `offers[offer_starts[v]:offer_starts[v + 1]]`, ascending. Offer i is of `offered_items[i]`,
    and its number is its rank: lower is better. Each of `absent_items` holds unless an entry of the basket denies it.

    The `meanings` of a call are sets: for each code in the baskets, the items that it makes hold or denies.
    """

    cdef const int64_t[::1] children, offer_starts
    cdef const int32_t[::1] last_items, offers, offered_items, absent_items
    cdef int32_t[::1] best_below, child_of_root
    cdef uint8_t[::1] is_offered, is_absent

    def __init__(self, children, last_items, offer_starts, offers, offered_items, absent_items, Py_ssize_t n_items):
        cdef Py_ssize_t node, child
        self.children, self.last_items, self.offer_starts = children, last_items, offer_starts
        self.offers, self.offered_items, self.absent_items = offers, offered_items, absent_items
        self.best_below = np.full(len(last_items), NO_OFFER, np.int32)
        self.child_of_root = np.zeros(n_items, np.int32)
        self.is_offered = np.bincount(offered_items, minlength=n_items).astype(bool).view(np.uint8)
        self.is_absent = np.bincount(absent_items, minlength=n_items).astype(np.uint8)
        for node in range(self.last_items.shape[0] - 1, -1, -1):
            if self.offer_starts[node] < self.offer_starts[node + 1]:
                self.best_below[node] = self.offers[self.offer_starts[node]]
            for child in range(self.children[node], self.children[node + 1]):
                self.best_below[node] = min(self.best_below[node], self.best_below[child])
                if node == 0:
                    self.child_of_root[self.last_items[child]] = <int32_t>child

    def best_offers(
        self,
        const int64_t[::1] offsets not None,
        const int32_t[::1] codes not None,
        meanings,
        Py_ssize_t k,
        const int32_t[::1] stop not None,
    ):
        """Offsets and offers: for each basket the best offer of each of up to `k` items that it lacks, best first."""
        cdef BasketSearch search = BasketSearch(self, meanings, k)
        cdef Py_ssize_t row, at, filled = 0
        ends, found = np.zeros(offsets.shape[0], np.int64), np.empty((offsets.shape[0] - 1) * k, np.int32)
        cdef int64_t[::1] out_ends = ends
        cdef int32_t[::1] out = found
        with nogil:
            for row in range(offsets.shape[0] - 1):
                if not stop[0]:
                    search.hold(&codes[offsets[row]], offsets[row + 1] - offsets[row])
                    search.run()
                    for at in range(search.n_best):
                        out[filled] = search.best[at]
                        filled += 1
                out_ends[row + 1] = filled
        return ends, found[:filled].copy()

    def hits(
        self,
        const int64_t[::1] offsets not None,
        const int32_t[::1] codes not None,
        meanings,
        const int32_t[::1] wanted not None,
        Py_ssize_t k,
        const int32_t[::1] stop not None,
    ):
        """For how many entries the item `wanted[code]` is among the `k` offered to the rest of their basket."""
        cdef BasketSearch search = BasketSearch(self, meanings, k)
        cdef Py_ssize_t row, entry, at, total = 0
        cdef int32_t item
        with nogil:
            for row in range(offsets.shape[0] - 1):
                search.hold(&codes[offsets[row]], offsets[row + 1] - offsets[row])
                for entry in range(offsets[row], offsets[row + 1]):
                    item = wanted[codes[entry]]
                    if item >= 0 and self.is_offered[item] and not stop[0]:
                        search.change(codes[entry], -1)
                        search.run()
                        search.change(codes[entry], 1)
                        for at in range(search.n_best):
                            total += self.offered_items[search.best[at]] == item
        return total


@cython.final
@cython.internal
cdef class BasketSearch:
    """One thread's working memory."""

    cdef Recommender trie
    cdef const int64_t[::1] meaning_starts
    cdef const int32_t[::1] meanings
    cdef const int32_t *entries
    cdef Py_ssize_t n_entries, size, k, n_best
    cdef int32_t[::1] held  # above 0 for each item that holds
    cdef int32_t[::1] basket  # `size` items, among which are all that hold
    cdef int32_t[::1] best, waiting
    cdef int32_t bound  # an offer must be below this to enter `best`

    def __init__(self, Recommender trie, meanings, Py_ssize_t k):
        cdef Py_ssize_t at, n_items = trie.is_offered.shape[0]
        self.trie, self.k, self.meaning_starts, self.meanings = trie, k, meanings.offsets, meanings.codes
        self.held, self.basket = np.zeros(n_items, np.int32), np.empty(n_items, np.int32)
        self.best, self.waiting = np.empty(k + 1, np.int32), np.empty(trie.last_items.shape[0], np.int32)
        for at in range(trie.absent_items.shape[0]):
            self.basket[at] = trie.absent_items[at]
            self.held[self.basket[at]] = 1

    cdef inline void change(self, int32_t code, int step) noexcept nogil:
        """Puts an entry into the basket, or with -1 takes it out."""
        cdef Py_ssize_t at
        for at in range(self.meaning_starts[code], self.meaning_starts[code + 1]):
            self.held[self.meanings[at]] += -step if self.trie.is_absent[self.meanings[at]] else step

    cdef void hold(self, const int32_t *entries, Py_ssize_t n_entries) noexcept nogil:
        cdef Py_ssize_t entry, at
        cdef int32_t item
        for entry in range(self.n_entries):
            self.change(self.entries[entry], -1)
        self.entries, self.n_entries, self.size = entries, n_entries, self.trie.absent_items.shape[0]
        for entry in range(n_entries):
            for at in range(self.meaning_starts[entries[entry]], self.meaning_starts[entries[entry] + 1]):
                item = self.meanings[at]
                if not (self.held[item] or self.trie.is_absent[item]):
                    self.basket[self.size] = item
                    self.size += 1
            self.change(entries[entry], 1)

    cdef void run(self) noexcept nogil:
        cdef Py_ssize_t n_waiting = 1, node, at, child, first, last
        cdef int32_t item
        cdef const int32_t *last_items = &self.trie.last_items[0]
        self.n_best, self.bound, self.waiting[0] = 0, NO_OFFER if self.k else 0, 0
        while n_waiting:
            n_waiting -= 1
            node = self.waiting[n_waiting]
            if self.trie.best_below[node] >= self.bound:
                continue
            self.take_offers(node)
            first, last = self.trie.children[node], self.trie.children[node + 1]
            if node and last - first <= 8 * self.size:
                for child in range(first, last):
                    if self.held[last_items[child]] > 0:
                        self.waiting[n_waiting] = <int32_t>child
                        n_waiting += 1
                continue
            for at in range(self.size):
                item = self.basket[at]
                if self.held[item] > 0:
                    child = find(last_items, first, last, item) if node else self.trie.child_of_root[item]
                    if child:
                        self.waiting[n_waiting] = <int32_t>child
                        n_waiting += 1

    cdef inline void take_offers(self, Py_ssize_t node) noexcept nogil:
        cdef const int32_t *items = &self.trie.offered_items[0]
        cdef int32_t *best = &self.best[0]
        cdef int32_t offer
        cdef Py_ssize_t at, place
        for at in range(self.trie.offer_starts[node], self.trie.offer_starts[node + 1]):
            offer = self.trie.offers[at]
            if offer >= self.bound:
                return
            if self.held[items[offer]]:
                continue
            # The offer takes the place of its item's worse one, or else a new last place.
            place = 0
            while place < self.n_best and items[best[place]] != items[offer]:
                place += 1
            if place == self.n_best:
                self.n_best = min(self.n_best + 1, self.k)
            elif best[place] < offer:
                continue
            while place and best[place - 1] > offer:
                best[place] = best[place - 1]
                place -= 1
            best[place] = offer
            if self.n_best == self.k:
                self.bound = best[self.k - 1]


cdef inline Py_ssize_t find(const int32_t *items, Py_ssize_t low, Py_ssize_t end, int32_t item) noexcept nogil:
    """The position of the item among the ascending `items[low:end]`, or 0."""
    cdef Py_ssize_t high = end
    while low < high:
        if items[(low + high) // 2] < item:
            low = (low + high) // 2 + 1
        else:
            high = (low + high) // 2
    return low if low < end and items[low] == item else 0


cdef struct Entry:
    int64_t position
    int32_t item


def trips_with_later_items(
    trips,
    const int64_t[::1] starts not None,
    const int64_t[::1] stops not None,
    const int32_t[::1] present_codes not None,
    const int32_t[::1] later_codes not None,
    bint new_only,
    Py_ssize_t first,
    Py_ssize_t last,
    int64_t[::1] ends not None,
    out,
    const int32_t[::1] stop not None,
):
    """Writes the rows `first:last` of `trips` into `out`, from the last to the first, starting at `ends[0]`.

    Row p gets its own items and those of the rows `starts[p]:stops[p]`, which lie within `p + 1:last`, each with the
    sum of its values; it is left empty if `stops[p]` is -1. An item whose later code is negative is never added.
    `ends[1:]` gets where each row ends. With no `out`, only that is done. `out` needs one spare place.
    """
    cdef const int64_t[::1] offsets = trips.sets.offsets
    cdef const int32_t[::1] codes = trips.sets.codes
    cdef const double[::1] values = trips.values
    cdef int32_t[::1] out_codes = None if out is None else out[0]
    cdef double[::1] out_values = None if out is None else out[1]
    cdef bint writing = out is not None, summing = writing and values is not None
    cdef Py_ssize_t base = offsets[first], n_entries = offsets[last] - base, n_items = later_codes.shape[0]
    # Going back in time, entries join the queue at its top and leave the window at its bottom.
    cdef int64_t[::1] queue_memory = np.empty(2 * n_entries + 2, np.int64)
    cdef int64_t[::1] next_entries = np.full(n_items, offsets[last], np.int64)
    cdef int64_t[::1] following = np.empty(n_entries if summing else 0, np.int64)
    cdef int32_t[::1] added_codes = np.array(later_codes)
    cdef Entry *queue = <Entry *>&queue_memory[0]
    cdef int64_t *next_entry = &next_entries[0]
    cdef Py_ssize_t row, listed = last, bottom = 0, top = 0, at = ends[0], entry, end, place, kept
    cdef Entry held
    cdef double total
    with nogil:
        for row in range(last - 1, first - 1, -1):
            if stops[row] >= 0 and not stop[0]:
                for entry in range(offsets[listed] - 1, offsets[starts[row]] - 1, -1):
                    if summing:
                        following[entry - base] = next_entry[codes[entry]]
                    next_entry[codes[entry]] = entry
                    queue[top] = Entry(entry, codes[entry])
                    top += 1
                listed, end = starts[row], offsets[stops[row]]
                while bottom < top and queue[bottom].position >= end:
                    bottom += 1
                # Only an item's nearest entry stays.
                kept = bottom
                for place in range(bottom, top):
                    held = queue[kept] = queue[place]
                    kept += next_entry[held.item] == held.position
                top = kept
                for entry in range(offsets[row], offsets[row + 1]):
                    if writing:
                        out_codes[at] = present_codes[codes[entry]]
                    if summing:
                        out_values[at] = values[entry]
                    if new_only:
                        added_codes[codes[entry]] = -1
                    at += 1
                for place in range(bottom, top):
                    held = queue[place]
                    if writing:
                        out_codes[at] = added_codes[held.item]
                    if summing:
                        total, entry = 0, held.position
                        while entry < end:
                            total += values[entry]
                            entry = following[entry - base]
                        out_values[at] = total
                    at += added_codes[held.item] >= 0
                for entry in range(offsets[row], offsets[row + 1] if new_only else 0):
                    added_codes[codes[entry]] = later_codes[codes[entry]]
            ends[last - row] = at
