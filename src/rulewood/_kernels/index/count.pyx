"""Intersects the tidsets of one block for every node of a plan.

A group of sets with one pivot is intersected over the whole block, or else over only the pivot's rows, on which
its partners are first projected. A pivot with few rows goes down its trie 64 rows at a time, at one AND a node.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memset

from rulewood._kernels.bits cimport lowest_bit, prefetch, stopped
from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.dispatch cimport Simd
from rulewood._kernels.index.listener cimport EMPTY_SET, FIRST_NODE, Holders
from rulewood._kernels.index.plan cimport COUNTED, LISTED
from rulewood._kernels.index.projection cimport Projector
from rulewood._kernels.index.tidset cimport Tidset, rows_of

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
            for word in range(words):
                bits[word] = above[word] & own[word]
                any_bit |= bits[word]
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
