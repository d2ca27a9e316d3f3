"""Sums the values of the baskets that hold each rule, of the rule's items in them, and of its consequent's.

Each item's values are added in row order, and then the items in the order given, so a rule's sums do not
depend on the other rules.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from rulewood._kernels.bits cimport bit_count
from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.index.block_view cimport BlockView, view_of
from rulewood._kernels.index.cells cimport BlockCells, Cell, Segment
from rulewood._kernels.index.count cimport list_block
from rulewood._kernels.index.listener cimport FIRST_NODE, Holders, decode
from rulewood._kernels.index.plan cimport Plan
from rulewood._kernels.index.tidset cimport ItemReader, Tidset, first_item, seek_item, values_of

from rulewood._kernels.index.sets import counting_sort, distinct_codes


cdef enum:
    BASKET = 0
    ITEMS = 1
    CONSEQUENT = 2
    WIDTH = 3


cdef struct Item:
    Tidset tidset
    const double *values
    const int32_t *ranks  # of a bitset: the bits set before each word


@cython.final
cdef class RulePlan:
    """A plan of the rules' whole itemsets, each ascending, and the rules that each of its answers serves."""

    cdef readonly Plan plan
    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] codes  # those in use, ascending
    cdef const int32_t[::1] items  # places among `codes`
    cdef const uint8_t[::1] in_consequent
    cdef const int64_t[::1] rule_offsets  # by answer
    cdef const int32_t[::1] rules

    def __cinit__(self, Plan plan not None, offsets, codes, in_consequent, Py_ssize_t n_items):
        if len(in_consequent) != len(codes):
            raise ValueError("there must be a flag for each code")
        self.plan, self.offsets, self.in_consequent = plan, offsets, in_consequent
        self.codes, self.items = distinct_codes(codes, n_items)
        self.rule_offsets, self.rules = counting_sort(plan.answers.astype(np.int32), FIRST_NODE + plan.n_nodes)


def sum_block(
    RulePlan rules not None,
    block,
    const int32_t[::1] groups not None,
    const double[::1] basket_values not None,
    const int32_t[::1] stop not None,
    Py_ssize_t share,
    Py_ssize_t shares,
):
    """The cells of each rule, with the three sums. The rows are sorted by group."""
    if groups.shape[0] != block.size or basket_values.shape[0] != block.size:
        raise ValueError("each column must have a number for each row")
    cdef _Sums sums = _Sums(rules, block)
    sums.groups, sums.basket_values = &groups[0], &basket_values[0]
    list_block(rules.plan, block, _add_holders, <void *>sums, &stop[0], share, shares)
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
    cdef Buffer items
    cdef Buffer ranks
    cdef uint16_t[::1] rows
    cdef int32_t[::1] run_stops  # among `rows`
    cdef double[::1] run_sums

    def __cinit__(self, RulePlan rules not None, block):
        cdef BlockView view = view_of(block)
        self.rules, self.out, self.items, self.ranks = rules, BlockCells(WIDTH), Buffer(sizeof(Item)), Buffer(4)
        self.rows, self.run_stops = np.empty(view.size, np.uint16), np.empty(view.size, np.int32)
        self.run_sums = np.empty(view.size)
        cdef const double *values = values_of(block)
        cdef Item *items = <Item *>self.items.zeroed(rules.codes.shape[0])
        cdef int32_t *ranks = <int32_t *>self.ranks.reserve(min(view.n_dense, rules.codes.shape[0]) * view.words)
        cdef ItemReader reader = first_item(&view)
        cdef Py_ssize_t at, word
        cdef int32_t rank
        with nogil:
            for at in range(rules.codes.shape[0]):
                if not seek_item(&view, &reader, rules.codes[at]):
                    continue
                items[at], rank = Item(reader.tidset, values + reader.first_value, ranks), 0
                if reader.tidset.bits != NULL:
                    for word in range(view.words):
                        ranks[word] = rank
                        rank += bit_count(reader.tidset.bits[word])
                    ranks += view.words

    cdef int add(self, Py_ssize_t answer, const Holders *holders) except -1 nogil:
        cdef const int32_t *rules = &self.rules.rules[self.rules.rule_offsets[answer]]
        cdef Py_ssize_t n_rules = self.rules.rule_offsets[answer + 1] - self.rules.rule_offsets[answer]
        cdef Py_ssize_t n_runs = self.find_runs(decode(holders, &self.rows[0])), run, at, rule, start = 0
        cdef double *sums
        cdef Cell *cells = self.out.room(n_rules * n_runs, &sums)
        cdef const uint16_t *rows = &self.rows[0]
        cdef double total
        for run in range(n_runs):
            total = 0
            for at in range(start, self.run_stops[run]):
                total += self.basket_values[rows[at]]
            for rule in range(n_rules):
                at = rule * n_runs + run
                cells[at] = Cell(self.groups[rows[start]], <int32_t>(self.run_stops[run] - start))
                sums[WIDTH * at + BASKET], sums[WIDTH * at + ITEMS], sums[WIDTH * at + CONSEQUENT] = total, 0, 0
            start = self.run_stops[run]
        cdef const int64_t *offsets = &self.rules.offsets[0]
        for at in range(offsets[rules[0] + 1] - offsets[rules[0]]):
            self.sum_item(<const Item *>self.items.data + self.rules.items[offsets[rules[0]] + at], n_runs)
            for rule in range(n_rules):
                for run in range(n_runs):
                    total = self.run_sums[run]
                    sums[WIDTH * (rule * n_runs + run) + ITEMS] += total
                    if self.rules.in_consequent[offsets[rules[rule]] + at]:
                        sums[WIDTH * (rule * n_runs + run) + CONSEQUENT] += total
        for rule in range(n_rules):
            self.out.add(Segment(rules[rule], <int32_t>n_runs, -1, -1))
        return 0

    cdef inline Py_ssize_t find_runs(self, Py_ssize_t n) noexcept nogil:
        cdef const uint16_t *rows = &self.rows[0]
        cdef Py_ssize_t at, n_runs = 0
        if self.groups[rows[0]] != self.groups[rows[n - 1]]:
            for at in range(1, n):
                self.run_stops[n_runs] = <int32_t>at
                n_runs += self.groups[rows[at]] != self.groups[rows[at - 1]]
        self.run_stops[n_runs] = <int32_t>n
        return n_runs + 1

    cdef inline void sum_item(self, const Item *item, Py_ssize_t n_runs) noexcept nogil:
        """Fills `run_sums`. Every one of the rows holds the item."""
        cdef const uint16_t *rows = &self.rows[0]
        cdef const uint64_t *bits = item.tidset.bits
        cdef Py_ssize_t run, at, row, start = 0
        cdef double total
        for run in range(n_runs):
            total = 0
            for at in range(start, self.run_stops[run]):
                row = rows[at]
                if bits == NULL:
                    total += item.values[_place_of(row, item.tidset.rows, item.tidset.count)]
                else:
                    total += item.values[
                        item.ranks[row >> 6] + bit_count(bits[row >> 6] & ((<uint64_t>1 << (row & 63)) - 1))
                    ]
            self.run_sums[run], start = total, self.run_stops[run]


cdef inline Py_ssize_t _place_of(Py_ssize_t row, const uint16_t *rows, Py_ssize_t n) noexcept nogil:
    """Binary search without branches."""
    cdef Py_ssize_t half, place = 0
    while n > 1:
        half = n >> 1
        place += half if rows[place + half] <= row else 0
        n -= half
    return place
