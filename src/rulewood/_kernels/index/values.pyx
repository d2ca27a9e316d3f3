"""Sums the values of the baskets that hold each rule, of the rule's items in them, and of its consequent's.

Each item's values are added in row order, and then the items in the order given, so a rule's sums do not
depend on the other rules.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from rulewood._kernels.bits cimport prefetch
from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.index.block_view cimport BlockView, view_of
from rulewood._kernels.index.cells cimport BlockCells, Cell, Segment
from rulewood._kernels.index.count cimport list_block
from rulewood._kernels.index.listener cimport FIRST_NODE, Holders, decode
from rulewood._kernels.index.plan cimport Plan
from rulewood._kernels.index.tidset cimport ItemReader, first_item, seek_item, values_of

from rulewood._kernels.index.sets import counting_sort, distinct_codes, take


cdef enum:
    BASKET = 0
    ITEMS = 1
    CONSEQUENT = 2
    WIDTH = 3
    # A list of this many rows is worth turning into a bitset, once it has been searched this often.
    LONG_LIST = 32
    MANY_SEARCHES = 48
    MOST_RANKED_LISTS = 256
    QUEUED = 256


# 32 rows of an item's bitset, and the number of its rows before those.
cdef struct Ranked:
    uint32_t bits
    uint32_t before


cdef struct Item:
    const double *values
    const uint16_t *rows  # or NULL
    int32_t count
    int32_t searches
    const Ranked *ranked  # or NULL


# One item's values, or the baskets' values, to be added to the cells of some rules with the same items.
cdef struct Sum:
    Py_ssize_t first_cell
    Py_ssize_t n_runs
    Py_ssize_t n_rules
    const int32_t *item  # in the first rule's `RulePlan.items`, or NULL for the baskets
    Py_ssize_t size  # of each rule


@cython.final
cdef class RulePlan:
    """A plan that lists the rules' whole itemsets, each ascending, and the rules in the order of its answers."""

    cdef readonly Plan plan
    cdef readonly object order  # the given position of each rule
    cdef const int64_t[::1] first_rules  # by answer
    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] codes  # those in use, ascending
    cdef const int32_t[::1] items  # twice the place among `codes`, plus 1 for an item of the consequent

    def __cinit__(self, Plan plan not None, offsets, codes, in_consequent, Py_ssize_t n_items):
        self.plan, answers = plan, plan.answers[:len(offsets) - 1]
        self.codes, places = distinct_codes(codes, n_items)
        self.first_rules, self.order = counting_sort(answers.astype(np.int32), FIRST_NODE + plan.n_nodes)
        self.offsets, self.items = take(offsets, 2 * places + in_consequent, self.order.astype(np.int64))


def sum_block(
    RulePlan rules not None,
    block,
    const int32_t[::1] groups not None,
    const double[::1] basket_values not None,
    task,
):
    """The cells of each rule in the plan's order, with the three sums. The rows are sorted by group."""
    if groups.shape[0] != block.size or basket_values.shape[0] != block.size:
        raise ValueError("each column must have a number for each row")
    cdef _Sums sums = _Sums(rules, block)
    sums.groups, sums.basket_values = &groups[0], &basket_values[0]
    sums.has_one_group = groups[0] == groups[groups.shape[0] - 1]
    list_block(rules.plan, block, _add_holders, <void *>sums, task)
    sums.flush()
    return sums.out


cdef int _add_holders(void *state, Py_ssize_t answer, const Holders *holders) except -1 nogil:
    return (<_Sums>state).add(answer, holders)


@cython.final
@cython.internal
cdef class _Sums:
    cdef RulePlan rules
    cdef BlockCells out
    cdef const int32_t *groups
    cdef const double *basket_values
    cdef Py_ssize_t words
    cdef Buffer items
    cdef Buffer ranked  # room for every item that may get a bitset
    cdef Py_ssize_t n_ranked_lists
    cdef bint has_one_group
    cdef uint16_t[::1] places
    cdef uint16_t[::1] bits  # the holders' positions among `Holders.bits`
    cdef uint16_t[::1] rows
    cdef int32_t[::1] run_stops  # among `rows`
    cdef Sum queue[QUEUED]
    cdef Py_ssize_t n_queued
    cdef Buffer terms  # the addresses of the values of the queued sums

    def __cinit__(self, RulePlan rules not None, block):
        cdef BlockView view = view_of(block)
        self.rules, self.out, self.items, self.words = rules, BlockCells(WIDTH), Buffer(sizeof(Item)), view.words
        self.bits, self.rows, self.places = np.empty((3, view.size), np.uint16)
        self.run_stops, self.terms = np.empty(view.size, np.int32), Buffer(sizeof(double *))
        self.terms.reserve(QUEUED + view.size)
        cdef Py_ssize_t n_codes = rules.codes.shape[0], at, line
        self.ranked = Buffer(sizeof(Ranked))
        self.ranked.reserve(2 * view.words * min(n_codes, view.n_dense + MOST_RANKED_LISTS))
        cdef const double *values = values_of(block)
        cdef Item *items = <Item *>self.items.zeroed(n_codes)
        cdef ItemReader reader = first_item(&view)
        with nogil:
            for at in range(n_codes):
                if not seek_item(&view, &reader, rules.codes[at]):
                    continue
                items[at] = Item(values + reader.first_value, reader.tidset.rows, <int32_t>reader.tidset.count, 0, NULL)
                if reader.tidset.bits != NULL:
                    self.rank(&items[at], reader.tidset.bits)
                # The values will be read in no order, and reading them now in order is far quicker.
                for line in range((reader.tidset.count + 7) // 8 if n_codes > 64 else 0):
                    prefetch(items[at].values + 8 * line)

    cdef void rank(self, Item *item, const uint64_t *bits) noexcept nogil:
        """From the item's bitset, or from its list if that is NULL."""
        cdef Ranked *ranked = <Ranked *>self.ranked.data + self.ranked.size
        cdef Py_ssize_t at
        cdef uint32_t before = 0
        for at in range(2 * self.words):
            ranked[at].bits = 0 if bits == NULL else <uint32_t>(bits[at >> 1] >> (32 * (at & 1)))
        for at in range(item.count if bits == NULL else 0):
            ranked[item.rows[at] >> 5].bits |= <uint32_t>1 << (item.rows[at] & 31)
        for at in range(2 * self.words):
            ranked[at].before = before
            before += _bit_count(ranked[at].bits)
        item.ranked = ranked
        self.ranked.size += 2 * self.words

    cdef inline int add(self, Py_ssize_t answer, const Holders *holders) except -1 nogil:
        cdef Py_ssize_t first = self.rules.first_rules[answer], n_rules = self.rules.first_rules[answer + 1] - first
        cdef Py_ssize_t n = self.find_rows(holders), n_runs = self.find_runs(n), run, at, rule, start = 0
        cdef Py_ssize_t size = self.rules.offsets[first + 1] - self.rules.offsets[first]
        cdef const int32_t *items = &self.rules.items[self.rules.offsets[first]]
        cdef Sum pending = Sum(self.out.cells.size, n_runs, n_rules, NULL, size)
        cdef double *sums
        cdef Cell *cells = self.out.room(n_rules * n_runs, &sums)
        cdef Cell cell
        for run in range(n_runs):
            cell.group = self.groups[0 if self.has_one_group else self.rows[start]]
            cell.count, start = <int32_t>(self.run_stops[run] - start), self.run_stops[run]
            for rule in range(n_rules):
                cells[rule * n_runs + run] = cell
        for rule in range(n_rules):
            self.out.add(Segment(<int32_t>(first + rule), <int32_t>n_runs, -1, -1))
        self.enqueue(pending, self.basket_values, &self.rows[0], n)
        cdef Item *item
        for at in range(size):
            item, pending.item = <Item *>self.items.data + (items[at] >> 1), items + at
            self.enqueue(pending, item.values, self.places_in(item, holders, n), n)
        return 0

    cdef inline void enqueue(
        self, Sum pending, const double *values, const uint16_t *places, Py_ssize_t n
    ) noexcept nogil:
        """Most values miss the cache, so they are asked for now and added later."""
        cdef const double **terms = <const double **>self.terms.data + self.terms.size
        cdef Py_ssize_t at
        for at in range(n):
            terms[at] = values + places[at]
            prefetch(terms[at])
        self.queue[self.n_queued] = pending
        self.n_queued += 1
        self.terms.size += n
        if self.terms.size >= QUEUED:
            self.flush()

    cdef void flush(self) noexcept nogil:
        cdef const double **terms = <const double **>self.terms.data
        cdef const Cell *cells = <const Cell *>self.out.cells.data
        cdef const Sum *pending
        cdef double *sums
        cdef double total
        cdef Py_ssize_t which, run, rule, at
        for which in range(self.n_queued):
            pending = &self.queue[which]
            for run in range(pending.n_runs):
                total = 0
                for at in range(cells[pending.first_cell + run].count):
                    total += terms[at][0]
                terms += cells[pending.first_cell + run].count
                for rule in range(pending.n_rules):
                    sums = <double *>self.out.sums.data + WIDTH * (pending.first_cell + rule * pending.n_runs + run)
                    if pending.item == NULL:
                        sums[BASKET], sums[ITEMS], sums[CONSEQUENT] = total, 0, 0
                    else:
                        sums[ITEMS] += total
                        sums[CONSEQUENT] += total * (pending.item[rule * pending.size] & 1)
        self.n_queued = self.terms.size = 0

    cdef inline Py_ssize_t find_rows(self, const Holders *holders) noexcept nogil:
        cdef Holders positions = Holders(holders.bits, holders.words, NULL, 0)
        if holders.rows == NULL:
            return decode(&positions, &self.rows[0])
        cdef uint16_t *bits = &self.bits[0]
        cdef uint16_t *rows = &self.rows[0]
        cdef Py_ssize_t at, n = decode(&positions, bits)
        for at in range(n):
            rows[at] = holders.rows[bits[at]]
        return n

    cdef inline Py_ssize_t find_runs(self, Py_ssize_t n) noexcept nogil:
        cdef const uint16_t *rows = &self.rows[0]
        cdef Py_ssize_t at, n_runs = 0
        if not self.has_one_group and self.groups[rows[0]] != self.groups[rows[n - 1]]:
            for at in range(1, n):
                self.run_stops[n_runs] = <int32_t>at
                n_runs += self.groups[rows[at]] != self.groups[rows[at - 1]]
        self.run_stops[n_runs] = <int32_t>n
        return n_runs + 1

    cdef inline const uint16_t *places_in(self, Item *item, const Holders *holders, Py_ssize_t n) noexcept nogil:
        """The place among the item's values of each of the rows, all of which hold it."""
        if item.rows == holders.rows and item.rows != NULL:
            return &self.bits[0]
        cdef const uint16_t *rows = &self.rows[0]
        cdef uint16_t *places = &self.places[0]
        cdef Py_ssize_t at
        if item.ranked == NULL:
            item.searches += <int32_t>n
            if item.searches < MANY_SEARCHES or item.count < LONG_LIST or self.n_ranked_lists == MOST_RANKED_LISTS:
                for at in range(n):
                    places[at] = _place_of(rows[at], item.rows, item.count)
                return places
            self.rank(item, NULL)
            self.n_ranked_lists += 1
        cdef const Ranked *ranked = item.ranked
        cdef Ranked near
        for at in range(n):
            near = ranked[rows[at] >> 5]
            places[at] = <uint16_t>(near.before + _bit_count(near.bits & ((<uint32_t>1 << (rows[at] & 31)) - 1)))
        return places


cdef inline uint32_t _bit_count(uint32_t bits) noexcept nogil:
    bits -= (bits >> 1) & 0x55555555U
    bits = (bits & 0x33333333U) + ((bits >> 2) & 0x33333333U)
    return <uint32_t>(((bits + (bits >> 4)) & 0x0F0F0F0FU) * 0x01010101U) >> 24


cdef inline uint16_t _place_of(uint16_t row, const uint16_t *rows, Py_ssize_t n) noexcept nogil:
    """Binary search without branches."""
    cdef Py_ssize_t half, place = 0
    while n > 1:
        half = n >> 1
        place += half & -<Py_ssize_t>(rows[place + half] <= row)
        n -= half
    return <uint16_t>place
