"""A hash table of itemsets: what it tells of their subsets, and the rules that they split into."""

cimport cython

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memset

from rulewood._kernels.bits cimport lowest_bit, prefetch, stopped
from rulewood._kernels.mining.nodes cimport Account, Budget, Scratch, charge, poll, reserve
from rulewood._kernels.scramble cimport scrambled


cdef struct Entry:
    uint64_t key
    int64_t count


cdef struct Table:
    const int64_t *offsets
    const int32_t *codes
    Entry *entries  # by row
    uint32_t *slots  # a row plus 1, or 0
    int shift
    uint64_t seed


cdef inline uint64_t item_key(const Table *table, int32_t code) noexcept nogil:
    """A set's key is the sum of its items' keys, so a subset's is a subtraction away."""
    return scrambled(table.seed + code)


cdef inline uint32_t *slot_of(const Table *table, uint64_t key) noexcept nogil:
    """The slot that has this key, else the empty one where it belongs."""
    cdef uint64_t at = key >> table.shift
    while table.slots[at] and table.entries[table.slots[at] - 1].key != key:
        at = (at + 1) & (~(<uint64_t>0) >> table.shift)
    return table.slots + at


cdef inline int64_t count_of(const Table *table, uint64_t key) noexcept nogil:
    """The count of a set that is known to be in the table."""
    cdef uint32_t slot = slot_of(table, key)[0]
    return table.entries[slot - 1].count if slot else 0


cdef class ItemsetTable:
    """Fewer than 2**32 - 1 ascending itemsets. They may repeat; `is_first` marks the first of each.

    No two different members share a key (the seed is changed until that holds), so finding a member
    takes no comparison of items.
    """

    cdef Table table
    cdef tuple _arrays
    cdef readonly object is_first

    def __init__(
        self,
        const int64_t[::1] offsets not None,
        const int32_t[::1] codes not None,
        const int64_t[::1] counts not None,
        const int32_t[::1] stop not None,
    ):
        cdef Py_ssize_t n = counts.shape[0]
        cdef int bits = int(2 * n + 1).bit_length()
        cdef uint64_t[::1] entries = np.empty(2 * n, np.uint64)
        cdef uint32_t[::1] slots = np.zeros(<Py_ssize_t>1 << bits, np.uint32)
        self.is_first = np.zeros(n, bool)
        cdef uint8_t[::1] is_first = self.is_first.view(np.uint8)
        self._arrays = (offsets, codes, entries, slots)
        self.table = Table(&offsets[0], &codes[0], <Entry *>&entries[0], &slots[0], 64 - bits, 1)
        with nogil:
            while not _fill(&self.table, &counts[0], n, &is_first[0], &stop[0]):
                self.table.seed += <uint64_t>1 << 32
                memset(&slots[0], 0, slots.shape[0] * sizeof(uint32_t))

    def mark_generators(self, Py_ssize_t start, Py_ssize_t end, int64_t n, uint8_t[::1] marks not None):
        """Mark the rows whose every subset of one item less is a member with a higher count.

        The empty set is a member with count `n`.
        """
        cdef const Table *table = &self.table
        cdef Py_ssize_t row, at, subset, size
        cdef int64_t count
        with nogil:
            for row in range(start, end):
                size, count = table.offsets[row + 1] - table.offsets[row], table.entries[row].count
                marks[row] = count < n
                for at in range(size if size > 1 else 0):
                    subset = _row_without(table, row, at)
                    if subset < 0 or table.entries[subset].count == count:
                        marks[row] = False
                        break

    def unmark_subsets(self, Py_ssize_t start, Py_ssize_t end, bint of_equal_count, uint8_t[::1] marks not None):
        """Clear the mark of each member that is one of these rows less an item."""
        cdef const Table *table = &self.table
        cdef Py_ssize_t row, at, subset
        with nogil:
            for row in range(start, end):
                for at in range(table.offsets[row + 1] - table.offsets[row]):
                    subset = _row_without(table, row, at)
                    if subset < 0:
                        continue
                    if not of_equal_count or table.entries[subset].count == table.entries[row].count:
                        marks[subset] = False

    def extend(self, Py_ssize_t start, Py_ssize_t most, const int32_t[::1] stop not None):
        """Apriori's step, where all members have one size and are in lexical order.

        Returns the codes of the sets of one item more whose subsets are all members, and the row to go on
        from. It takes rows from `start` until it has `most` sets.
        """
        cdef const Table *table = &self.table
        cdef Py_ssize_t n = len(self.is_first), size = table.offsets[1], row = start, other, at, filled = 0
        extended = np.empty((most + n) * (size + 1), np.int32)
        cdef int32_t[::1] out = extended
        cdef const int32_t *codes
        with nogil:
            while row < n and filled < most * (size + 1) and not stopped(&stop[0]):
                codes = table.codes + row * size
                for other in range(row + 1, n):
                    if memcmp(codes, table.codes + other * size, (size - 1) * sizeof(int32_t)):
                        break
                    for at in range(size):
                        out[filled + at] = codes[at]
                    out[filled + size] = table.codes[(other + 1) * size - 1]
                    if _may_be_frequent(table, row, out[filled + size]):
                        filled += size + 1
                row += 1
        return extended[:filled], row


cdef bint _fill(
    Table *table, const int64_t *counts, Py_ssize_t n, uint8_t *is_first, const int32_t *stop
) noexcept nogil:
    """False if two different sets have one key."""
    cdef Py_ssize_t row, at
    cdef uint64_t key
    cdef uint32_t *slot
    for row in range(n):
        if stopped(stop):
            return True
        key = 0
        for at in range(table.offsets[row], table.offsets[row + 1]):
            key += item_key(table, table.codes[at])
        table.entries[row] = Entry(key, counts[row])
    for row in range(n):
        if stopped(stop):
            return True
        if row + 16 < n:
            prefetch(table.slots + (table.entries[row + 16].key >> table.shift))
        slot = slot_of(table, table.entries[row].key)
        is_first[row] = not slot[0]
        if is_first[row]:
            slot[0] = row + 1
        elif not _equals_without(table, slot[0] - 1, row, table.offsets[row + 1] - table.offsets[row]):
            return False
    return True


cdef bint _equals_without(const Table *table, Py_ssize_t subset, Py_ssize_t row, Py_ssize_t gap) noexcept nogil:
    """Whether `subset` is `row` without its item at `gap`, which may be past its end."""
    cdef const int32_t *codes = table.codes + table.offsets[row]
    cdef Py_ssize_t at, size = table.offsets[row + 1] - table.offsets[row]
    size -= gap < size
    if table.offsets[subset + 1] - table.offsets[subset] != size:
        return False
    for at in range(size):
        if table.codes[table.offsets[subset] + at] != codes[at + (at >= gap)]:
            return False
    return True


cdef Py_ssize_t _row_without(const Table *table, Py_ssize_t row, Py_ssize_t gap) noexcept nogil:
    """The member that is `row` without its item at `gap`, or -1."""
    cdef uint64_t key = table.entries[row].key - item_key(table, table.codes[table.offsets[row] + gap])
    cdef Py_ssize_t subset = <Py_ssize_t>slot_of(table, key)[0] - 1
    return subset if subset >= 0 and _equals_without(table, subset, row, gap) else -1


cdef bint _may_be_frequent(const Table *table, Py_ssize_t row, int32_t code) noexcept nogil:
    """A chance match of keys only lets through a candidate, which is then counted."""
    cdef uint64_t key = table.entries[row].key + item_key(table, code)
    cdef Py_ssize_t at
    for at in range(table.offsets[row], table.offsets[row + 1] - 1):
        if not slot_of(table, key - item_key(table, table.codes[at]))[0]:
            return False
    return True


# A side is a bit mask over its itemset. That has fewer than 64 items, as at least half its subsets are in memory.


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
        if self.max_consequent == 1 and not self.non_redundant:
            return self.split_off_each(forced if forced else movable)
        if not n_forced or self.judge(forced, forced_key, n_forced):
            self.widen(forced, forced_key, n_forced, movable)
        return 0

    cdef int split_off_each(self, uint64_t consequents) except -1 nogil:
        """The usual case, in three short loops, so that the look-ups overlap and no branch hangs on a confidence."""
        cdef const Table *table = self.table
        cdef const Itemset *itemset = &self.itemset
        cdef Found *found = <Found *>reserve(self.account, &self.found, (self.n_rules + 64) * sizeof(Found))
        cdef Py_ssize_t at, n = self.n_rules
        cdef int64_t[64] xs
        cdef double count = itemset.count
        for at in range(itemset.size):
            prefetch(table.entries + table.slots[(itemset.key - itemset.keys[at]) >> table.shift] - 1)
        for at in range(itemset.size):
            xs[at] = self.count_side(itemset.whole ^ <uint64_t>1 << at, itemset.key - itemset.keys[at])
        for at in range(itemset.size):
            found[n] = Found(itemset.row, <uint64_t>1 << at, xs[at], self.item_counts[itemset.codes[at]])
            n += (consequents >> at) & (count / xs[at] >= self.min_confidence) & (
                self.min_lift == 0 or count * self.n / (<double>xs[at] * found[n].consequent_count) >= self.min_lift
            )
        self.n_antecedent_codes += (n - self.n_rules) * (itemset.size - 1)
        self.n_consequent_codes += n - self.n_rules
        self.n_rules = n
        return self.pay() if n - self.n_paid > 4096 else 0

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
        cdef int64_t[::1] x_offsets = rules.antecedents.offsets, y_offsets = rules.consequents.offsets
        cdef int32_t[::1] x_codes = rules.antecedents.codes, y_codes = rules.consequents.codes
        cdef const int64_t *starts = self.table.offsets
        cdef const int32_t *codes
        cdef Py_ssize_t at, size
        cdef Found rule
        with nogil:
            for at in range(first, first + self.n_rules):
                poll(self.account)
                rule = (<const Found *>self.found.data)[at - first]
                codes, size = self.table.codes + starts[rule.row], starts[rule.row + 1] - starts[rule.row]
                x_filled += _copy_side(&x_codes[x_filled], codes, rule.consequent ^ (<uint64_t>1 << size) - 1)
                y_filled += _copy_side(&y_codes[y_filled], codes, rule.consequent)
                x_offsets[at + 1], y_offsets[at + 1] = x_filled, y_filled
                counts[at] = self.table.entries[rule.row].count
                x_counts[at], y_counts[at] = rule.antecedent_count, rule.consequent_count


cdef inline Py_ssize_t _copy_side(int32_t *out, const int32_t *codes, uint64_t side) noexcept nogil:
    cdef Py_ssize_t size = 0
    while side:
        out[size] = codes[lowest_bit(side)]
        size += 1
        side &= side - 1
    return size
