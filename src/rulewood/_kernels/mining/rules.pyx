"""Splits frequent itemsets into the rules that pass the filters.

A side is a bit mask over its itemset. That has fewer than 64 items, as at least half its subsets are in memory.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free

from rulewood._kernels.bits cimport lowest_bit, prefetch
from rulewood._kernels.mining.budget cimport Account, Budget, Scratch, charge, poll, reserve
from rulewood._kernels.mining.itemset_table cimport ItemsetTable, Table, count_of, item_key


cdef struct Found:
    int64_t row
    uint64_t consequent
    int64_t antecedent_count
    int64_t consequent_count


cdef struct Itemset:
    int64_t row
    int64_t count
    uint64_t key
    int size
    uint64_t whole
    const int32_t *codes
    uint64_t[64] keys


@cython.final
cdef class RuleBatch:
    """The rules of some rows of an itemset table, which holds the sides of any rule that the query allows."""

    cdef ItemsetTable itemsets
    cdef Budget budget
    cdef const Table *table
    cdef Account *account
    cdef const int64_t[::1] item_counts
    cdef const uint8_t[::1] in_antecedent, in_consequent
    cdef double n, min_confidence, min_lift
    cdef int max_consequent
    cdef bint non_redundant
    cdef Itemset itemset
    cdef Scratch found
    cdef Py_ssize_t n_paid, n_paid_codes
    cdef readonly Py_ssize_t n_rules, n_antecedent_codes, n_consequent_codes

    def __init__(self, ItemsetTable itemsets not None, item_counts not None, n, query, Budget budget not None):
        self.itemsets, self.table, self.budget, self.account = itemsets, &itemsets.table, budget, &budget.account
        self.item_counts, self.n = item_counts, n
        self.in_antecedent = query.items.in_antecedent.view("u1")
        self.in_consequent = query.items.in_consequent.view("u1")
        self.min_confidence, self.min_lift = query.min_confidence, query.min_plain_lift
        self.max_consequent, self.non_redundant = min(query.max_consequent, 64), query.non_redundant

    def __dealloc__(self):
        free(self.found.data)

    def search(self, Py_ssize_t start, Py_ssize_t end):
        cdef Py_ssize_t row
        with nogil:
            for row in range(start, end):
                self.split(row)
            self.pay()

    cdef int pay(self) except -1 nogil:
        cdef Py_ssize_t n_rules = self.n_rules - self.n_paid
        cdef Py_ssize_t n_codes = self.n_antecedent_codes + self.n_consequent_codes - self.n_paid_codes
        self.n_paid += n_rules
        self.n_paid_codes += n_codes
        return charge(self.account, n_rules, n_rules * 5 * sizeof(int64_t) + n_codes * sizeof(int32_t))

    cdef int split(self, Py_ssize_t row) except -1 nogil:
        cdef const Table *table = self.table
        cdef Itemset *itemset = &self.itemset
        cdef int at, n_forced = 0, size = table.offsets[row + 1] - table.offsets[row]
        cdef uint64_t movable = 0, forced = 0, forced_key = 0
        if size < 2:
            return 0
        poll(self.account)
        itemset.row, itemset.size, itemset.whole = row, size, (<uint64_t>1 << size) - 1
        itemset.key, itemset.count = table.entries[row].key, table.entries[row].count
        itemset.codes = table.codes + table.offsets[row]
        for at in range(size):
            itemset.keys[at] = item_key(table, itemset.codes[at])
            prefetch(table.slots + ((itemset.key - itemset.keys[at]) >> table.shift))
            if not self.in_antecedent[itemset.codes[at]]:
                forced |= <uint64_t>1 << at
                forced_key += itemset.keys[at]
                n_forced += 1
            elif self.in_consequent[itemset.codes[at]]:
                movable |= <uint64_t>1 << at
        if n_forced > self.max_consequent or n_forced == size:
            return 0
        if not n_forced or self.judge(forced, forced_key, n_forced):
            self.widen(forced, forced_key, n_forced, movable)
        return 0

    cdef int widen(self, uint64_t consequent, uint64_t key, int size, uint64_t movable) except -1 nogil:
        """Tries each further item in the consequent. That never raises confidence, so a failure is final."""
        cdef uint64_t passed = 0, bit
        cdef int at
        if size == self.max_consequent or size + 1 == self.itemset.size:
            return 0
        poll(self.account)
        while movable:
            at = lowest_bit(movable)
            bit = <uint64_t>1 << at
            movable ^= bit
            if self.judge(consequent | bit, key + self.itemset.keys[at], size + 1):
                if passed and size + 1 < self.max_consequent:
                    self.widen(consequent | bit, key + self.itemset.keys[at], size + 1, passed)
                passed |= bit
        return 0

    cdef inline int64_t count_side(self, uint64_t side, uint64_t key) noexcept nogil:
        if side & (side - 1):
            return count_of(self.table, key)
        return self.item_counts[self.itemset.codes[lowest_bit(side)]]

    cdef inline int judge(self, uint64_t consequent, uint64_t key, int size) except -1 nogil:
        """Keeps the rule if it passes every filter. Returns whether it passes on confidence."""
        cdef const Itemset *itemset = &self.itemset
        cdef uint64_t antecedent = itemset.whole ^ consequent
        cdef int64_t x = self.count_side(antecedent, itemset.key - key)
        cdef double count = itemset.count, confidence = count / x
        if confidence < self.min_confidence:
            return False
        cdef int64_t y = self.count_side(consequent, key)
        if count * self.n / (<double>x * y) < self.min_lift:
            return True
        if self.non_redundant and (
            y / self.n >= confidence or self.is_matched(antecedent, itemset.key - key, antecedent, key, y, confidence)
        ):
            return True
        cdef Found *found = <Found *>reserve(self.account, &self.found, (self.n_rules + 1) * sizeof(Found))
        found[self.n_rules] = Found(itemset.row, consequent, x, y)
        self.n_rules += 1
        self.n_antecedent_codes += itemset.size - size
        self.n_consequent_codes += size
        if self.n_rules - self.n_paid > 4096:
            self.pay()
        return True

    cdef int is_matched(
        self, uint64_t antecedent, uint64_t key, uint64_t removable, uint64_t y_key, double y, double confidence
    ) except -1 nogil:
        """Whether the antecedent, less some of its `removable` items but not empty, is at least as confident."""
        cdef uint64_t hopeful = 0, bit, smaller
        cdef double x
        if not antecedent & (antecedent - 1):
            return False
        poll(self.account)
        while removable:
            bit, smaller = removable & (~removable + 1), key - self.itemset.keys[lowest_bit(removable)]
            removable ^= bit
            x = self.count_side(antecedent ^ bit, smaller)
            if count_of(self.table, smaller + y_key) / x >= confidence:
                return True
            # Smaller antecedents are commoner still, and none is right more than y times.
            if y / x >= confidence:
                hopeful |= bit
        while hopeful:
            bit, smaller = hopeful & (~hopeful + 1), key - self.itemset.keys[lowest_bit(hopeful)]
            hopeful ^= bit
            if hopeful and self.is_matched(antecedent ^ bit, smaller, hopeful, y_key, y, confidence):
                return True
        return False

    def write(self, rules, Py_ssize_t first, int64_t x_filled, int64_t y_filled):
        """Write the rules into these columns from row `first`, and their sides from those codes on."""
        cdef int64_t[::1] counts = rules.counts, x_counts = rules.antecedent_counts
        cdef int64_t[::1] y_counts = rules.consequent_counts
        cdef const Found *found = <const Found *>self.found.data
        cdef Py_ssize_t at
        self.write_side(rules.antecedents, first, x_filled, True)
        self.write_side(rules.consequents, first, y_filled, False)
        with nogil:
            for at in range(self.n_rules):
                counts[first + at] = self.table.entries[found[at].row].count
                x_counts[first + at] = found[at].antecedent_count
                y_counts[first + at] = found[at].consequent_count

    cdef int write_side(self, sets, Py_ssize_t first, int64_t filled, bint is_antecedent) except -1:
        cdef int64_t[::1] offsets = sets.offsets
        cdef int32_t[::1] out = sets.codes
        cdef const Found *found = <const Found *>self.found.data
        cdef const int64_t *starts = self.table.offsets
        cdef const int32_t *codes
        cdef Py_ssize_t at
        cdef uint64_t side
        with nogil:
            for at in range(self.n_rules):
                poll(self.account)
                codes, side = self.table.codes + starts[found[at].row], found[at].consequent
                if is_antecedent:
                    side ^= (<uint64_t>1 << (starts[found[at].row + 1] - starts[found[at].row])) - 1
                filled += _copy_side(&out[filled], codes, side)
                offsets[first + at + 1] = filled
        return 0


cdef inline Py_ssize_t _copy_side(int32_t *out, const int32_t *codes, uint64_t side) noexcept nogil:
    cdef Py_ssize_t size = 0
    while side:
        out[size] = codes[lowest_bit(side)]
        size += 1
        side &= side - 1
    return size
