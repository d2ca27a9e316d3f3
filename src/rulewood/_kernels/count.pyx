"""Intersects the tidsets of one block for every set of a plan.

A group whose items are all bitsets is intersected as it is. Any other is first projected: each partner
becomes a short bitset over only the pivot's rows.
"""

import numpy as np

cimport cython
from libc.stdint cimport uint32_t
from libc.stdlib cimport free
from libc.string cimport memset

from rulewood._kernels.bits cimport lowest_bit, prefetch, stopped
from rulewood._kernels.block_view cimport BlockView, view_of
from rulewood._kernels.dispatch cimport Simd, active_simd
from rulewood._kernels.memory cimport allocate

cdef enum:
    MOST_ROWS = 2048  # projected at a time, which bounds the memory of a group
    MOST_LEVELS = 32  # of remembered prefixes; longer ones share the last


cdef struct Tidset:
    const uint64_t *bits  # one of these two, unless the count is 0
    const uint16_t *rows
    Py_ssize_t count


cdef struct Basket:
    uint32_t start
    uint32_t stop


def count_block(Plan plan not None, block, Py_ssize_t share, Py_ssize_t shares, const int32_t[::1] stop not None):
    """The count of each set in every `shares`-th group from `share` on; 0 for the other sets."""
    counts = np.zeros(plan.n_sets, np.int32)
    cdef int32_t[::1] out = counts
    cdef _Walk walk = _Walk(plan, block)
    walk.counts, walk.stop = &out[0], &stop[0]
    with nogil:
        walk.run(share, shares)
    return counts


cdef int list_block(Plan plan, block, Listener listener, void *state, const int32_t *stop) except -1:
    cdef _Walk walk = _Walk(plan, block)
    walk.listener, walk.state, walk.stop = listener, state, stop
    with nogil:
        walk.run(0, 1)
    return 0


@cython.final
@cython.internal
cdef class _Walk:
    cdef Plan plan
    cdef BlockView block
    cdef const Simd *simd
    cdef const int32_t *stop
    cdef int32_t *counts
    cdef Listener listener
    cdef void *state

    cdef Tidset *tidsets  # by rank
    cdef Basket *baskets  # by row: its listed partners that are more frequent than the current pivot
    cdef int32_t *basket_items
    cdef uint64_t *marks  # by rank: which of 64 rows of the pivot hold that partner
    cdef const uint64_t **operands  # the current group's partners
    cdef uint64_t *projection
    cdef uint64_t *prefixes
    cdef uint64_t *pivot_bits
    cdef uint16_t *pivot_rows

    def __cinit__(self, Plan plan not None, block):
        self.plan, self.block, self.simd = plan, view_of(block), active_simd()
        cdef Py_ssize_t words = self.block.words
        self.tidsets = <Tidset *>allocate(plan.n_items, sizeof(Tidset))
        self.marks = <uint64_t *>allocate(plan.n_items, sizeof(uint64_t))
        self.operands = <const uint64_t **>allocate(plan.most_partners, sizeof(uint64_t *))
        self.projection = <uint64_t *>allocate(plan.most_partners * min(words, MOST_ROWS // 64), sizeof(uint64_t))
        self.prefixes = <uint64_t *>allocate((MOST_LEVELS + 1) * words + 8, sizeof(uint64_t))
        self.pivot_bits = <uint64_t *>allocate(words, sizeof(uint64_t))
        self.pivot_rows = <uint16_t *>allocate(self.block.size, sizeof(uint16_t))

    def __dealloc__(self):
        free(self.tidsets)
        free(self.baskets)
        free(self.basket_items)
        free(self.marks)
        free(<void *>self.operands)
        free(self.projection)
        free(self.prefixes)
        free(self.pivot_bits)
        free(self.pivot_rows)

    cdef int run(self, Py_ssize_t share, Py_ssize_t shares) except -1 nogil:
        cdef Py_ssize_t group, rank, at
        cdef Tidset *tidset
        cdef Basket *basket
        self.find_tidsets()
        self.reserve_baskets()
        for group in range(self.plan.n_items):
            rank = self.plan.n_items - 1 - group
            tidset = &self.tidsets[rank]
            if tidset.count == 0:
                continue
            if self.plan.group_sets[group] < self.plan.group_sets[group + 1] and group % shares == share:
                if stopped(self.stop):
                    break
                self.visit(group, tidset)
            # An item joins the baskets only now, so that a pivot never reads items rarer than itself.
            if tidset.rows != NULL and self.plan.is_partner[rank]:
                for at in range(tidset.count):
                    basket = &self.baskets[tidset.rows[at]]
                    self.basket_items[basket.stop] = <int32_t>rank
                    basket.stop += 1
        return 0

    cdef void find_tidsets(self) noexcept nogil:
        cdef const BlockView *block = &self.block
        cdef Py_ssize_t at, dense = 0, sparse = 0
        cdef int32_t code
        for at in range(self.plan.n_items):
            code = self.plan.codes[at]
            while dense < block.n_dense and block.dense_items[dense] < code:
                dense += 1
            while sparse < block.n_sparse and block.sparse_items[sparse] < code:
                sparse += 1
            if dense < block.n_dense and block.dense_items[dense] == code:
                self.tidsets[self.plan.ranks[at]] = Tidset(
                    block.bitsets + dense * block.words, NULL, block.dense_counts[dense]
                )
            elif sparse < block.n_sparse and block.sparse_items[sparse] == code:
                self.tidsets[self.plan.ranks[at]] = Tidset(
                    NULL, block.lists + block.starts[sparse], block.starts[sparse + 1] - block.starts[sparse]
                )

    cdef int reserve_baskets(self) except -1 nogil:
        cdef Py_ssize_t rank, at, total = 0, size
        cdef Tidset *tidset
        self.baskets = <Basket *>allocate(self.block.size, sizeof(Basket))
        for rank in range(self.plan.n_items):
            tidset = &self.tidsets[rank]
            if tidset.rows != NULL and self.plan.is_partner[rank]:
                for at in range(tidset.count):
                    self.baskets[tidset.rows[at]].stop += 1
        for at in range(self.block.size):
            size = self.baskets[at].stop
            self.baskets[at] = Basket(<uint32_t>total, <uint32_t>total)
            total += size
        if <uint64_t>total >> 32:
            raise MemoryError("one block holds more than 2^32 entries of rare items")
        self.basket_items = <int32_t *>allocate(total, sizeof(int32_t))
        return 0

    cdef void visit(self, Py_ssize_t group, const Tidset *pivot) noexcept nogil:
        cdef const int32_t *partners = &self.plan.partners[self.plan.group_partners[group]]
        cdef Py_ssize_t n_partners = self.plan.group_partners[group + 1] - self.plan.group_partners[group]
        cdef Py_ssize_t n_sets = self.plan.group_sets[group + 1] - self.plan.group_sets[group], at, size
        # Picking one bit out of a bitset costs about as much as intersecting two words.
        cdef bint as_it_is = pivot.bits != NULL or n_sets * self.block.words < 2 * pivot.count * n_partners
        for at in range(n_partners):
            if not as_it_is:
                break
            self.operands[at] = self.tidsets[partners[at]].bits
            as_it_is = self.operands[at] != NULL
        if as_it_is:
            self.intersect(group, self.bits_of(pivot), self.block.words, NULL)
            return
        cdef const uint16_t *rows = self.rows_of(pivot)
        cdef const uint16_t *end = rows + pivot.count
        while rows < end:
            size = min(end - rows, MOST_ROWS)
            self.project(partners, n_partners, rows, size)
            self.intersect(group, NULL, (size + 63) // 64, rows)
            rows += size

    cdef const uint64_t *bits_of(self, const Tidset *pivot) noexcept nogil:
        cdef Py_ssize_t at
        if pivot.bits != NULL:
            return pivot.bits
        memset(self.pivot_bits, 0, self.block.words * sizeof(uint64_t))
        for at in range(pivot.count):
            self.pivot_bits[pivot.rows[at] >> 6] |= <uint64_t>1 << (pivot.rows[at] & 63)
        return self.pivot_bits

    cdef const uint16_t *rows_of(self, const Tidset *pivot) noexcept nogil:
        cdef Py_ssize_t at, filled = 0
        cdef uint64_t word
        if pivot.rows != NULL:
            return pivot.rows
        for at in range(self.block.words):
            word = pivot.bits[at]
            while word:
                self.pivot_rows[filled] = <uint16_t>(at * 64 + lowest_bit(word))
                filled += 1
                word &= word - 1
        return self.pivot_rows

    cdef void project(
        self, const int32_t *partners, Py_ssize_t n_partners, const uint16_t *rows, Py_ssize_t n_rows
    ) noexcept nogil:
        """Makes each operand a bitset over `rows`, and `pivot_bits` one of all of them."""
        cdef Py_ssize_t words = (n_rows + 63) // 64, word, size, at
        cdef const uint64_t *bits
        for word in range(words):
            size = min(n_rows - word * 64, 64)
            # The marks of other items are never read, so they need no clearing.
            for at in range(n_partners):
                self.marks[partners[at]] = 0
            self.mark(rows + word * 64, size)
            for at in range(n_partners):
                bits = self.tidsets[partners[at]].bits
                self.projection[at * words + word] = (
                    self.marks[partners[at]] if bits == NULL else _picked(bits, rows + word * 64, size)
                )
            self.pivot_bits[word] = ~<uint64_t>0 >> (64 - size)
        for at in range(n_partners):
            self.operands[at] = self.projection + at * words

    cdef inline void mark(self, const uint16_t *rows, Py_ssize_t n_rows) noexcept nogil:
        cdef uint64_t *marks = self.marks
        cdef const int32_t *items = self.basket_items
        cdef Py_ssize_t at, entry
        cdef Basket basket
        for at in range(n_rows):
            prefetch(items + self.baskets[rows[at]].start)
        for at in range(n_rows):
            basket = self.baskets[rows[at]]
            for entry in range(basket.start, basket.stop):
                marks[items[entry]] |= <uint64_t>1 << at

    cdef void intersect(
        self, Py_ssize_t group, const uint64_t *pivot, Py_ssize_t words, const uint16_t *rows
    ) noexcept nogil:
        """Counts each set of the group. `pivot` is NULL after a projection, where it would change nothing."""
        # levels[d] is the AND of the pivot and of the first d members of the current set.
        cdef const uint64_t *levels[MOST_LEVELS + 1]
        cdef uint64_t *room = self.prefixes + (-<size_t>self.prefixes & 63) // 8
        cdef const uint64_t **operands = self.operands
        cdef const uint64_t *prefix
        cdef const int32_t *members
        cdef Py_ssize_t which, size, done = 0, wanted, level
        levels[0] = pivot if pivot != NULL else <const uint64_t *>self.pivot_bits
        for which in range(self.plan.group_sets[group], self.plan.group_sets[group + 1]):
            if stopped(self.stop):
                return
            members = &self.plan.members[self.plan.set_members[which]]
            size = self.plan.set_members[which + 1] - self.plan.set_members[which]
            done = min(done, self.plan.shared[which], MOST_LEVELS - 1)
            if pivot == NULL and done == 0 and size > 0:
                levels[1], done = operands[members[0]], 1
            # Two members are left to the counting loop, unless the next set would use their AND again.
            wanted = size if self.listener != NULL else max(size - 2, self.plan.shared[which + 1])
            prefix = levels[done]
            while done < wanted:
                level = min(done + 1, MOST_LEVELS)
                self.simd.store_and(room + level * words, prefix, operands[members[done]], words)
                prefix = levels[level] = room + level * words
                done += 1
            if self.listener != NULL:
                self.listener(self.state, which, prefix, words, rows)
            elif size - done == 2:
                self.counts[which] += self.simd.count_and3(
                    prefix, operands[members[done]], operands[members[done + 1]], words
                )
            elif size - done == 1:
                self.counts[which] += self.simd.count_and(prefix, operands[members[done]], words)
            else:
                self.counts[which] += self.simd.count(prefix, words)


cdef inline uint64_t _picked(const uint64_t *bits, const uint16_t *rows, Py_ssize_t n_rows) noexcept nogil:
    """The bits at up to 64 rows, side by side."""
    cdef uint64_t word = 0
    cdef Py_ssize_t at
    for at in range(n_rows - 1, -1, -1):
        word = word * 2 + ((bits[rows[at] >> 6] >> (rows[at] & 63)) & 1)
    return word
