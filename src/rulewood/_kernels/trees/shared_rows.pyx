"""C4.5's rows with a missing value, which go down every branch: summed once, not once for each branch."""

cimport cython
from libc.math cimport INFINITY, log2
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.layout cimport Row, Slice
from rulewood._kernels.trees.split.criteria cimport weighted_entropy
from rulewood._kernels.trees.training cimport Training

cdef enum:
    # A column with too many values for a histogram is summed in this many blocks of them.
    BLOCKS = 256
    MOST_BLOCK_CELLS = 1 << 22


@cython.final
cdef class SharedRows:
    """Sibling slices point at the same shared rows, so the sums for the last such rows are kept."""

    def __cinit__(self, Training training not None):
        self.training = training
        self.totals, self.condensed = Buffer(sizeof(Row)), Buffer(sizeof(Row))
        self.histogram, self.slots = Buffer(sizeof(double)), Buffer(sizeof(int32_t))
        self.blocks, self.scratch = Buffer(sizeof(double)), Buffer(sizeof(double))
        self.row_bins = Buffer(sizeof(int32_t))

    cdef void forget(self, const Row *rows) noexcept nogil:
        """Other rows now lie at this address."""
        if self.totalled == rows:
            self.totalled = NULL
        if self.tabulated == rows:
            self.tabulated = NULL
        if self.blocked == rows:
            self.blocked = NULL

    cdef int64_t merge(self, const Row *rows, int64_t count, Row *merged) except -1 nogil:
        """Rows of one class that agree in every bin become one row of their joint weight. Gives how many."""
        cdef int64_t i, k, n_merged = 0, size = self.training.n_columns * self.training.bin_size
        cdef const uint8_t *table = <const uint8_t *>self.training.bins
        cdef const uint8_t *bins
        cdef uint64_t slot, n_slots = 2 * count
        cdef int32_t *slots = <int32_t *>self.slots.zeroed(n_slots)
        cdef Row *twin
        for i in range(count):
            bins, slot = table + rows[i].index * size, rows[i].label
            for k in range(size):
                slot = (slot + bins[k] + 1) * 0x9E3779B97F4A7C15ULL
                slot ^= slot >> 32
            slot %= n_slots
            while slots[slot]:
                twin = merged + slots[slot] - 1
                if twin.label == rows[i].label and memcmp(table + twin.index * size, bins, size) == 0:
                    twin.value += rows[i].value
                    break
                slot = (slot + 1) % n_slots
            else:
                merged[n_merged] = rows[i]
                n_merged += 1
                slots[slot] = <int32_t>n_merged
        return n_merged

    cdef int condense(self, Slice *slice) except -1 nogil:
        """Give the slice one row a class in place of its shared rows: enough to count classes, and no more."""
        cdef int64_t i, width = self.training.settings.width
        cdef Row *totals = <Row *>self.totals.data
        if not slice.n_shared:
            return 0
        if self.totalled != slice.shared:
            totals, self.totalled = <Row *>self.totals.zeroed(width), slice.shared
            for i in range(slice.n_shared):
                totals[slice.shared[i].label].value += slice.shared[i].value
            self.totals.size = 0
            for i in range(width):
                totals[self.totals.size] = Row(0, <int32_t>i, totals[i].value)
                self.totals.size += totals[i].value > 0
        cdef Row *rows = <Row *>self.condensed.reserve(slice.count + self.totals.size)
        memcpy(rows, slice.rows, slice.count * sizeof(Row))
        for i in range(self.totals.size):
            rows[slice.count] = Row(0, totals[i].label, totals[i].value * slice.share)
            # A weight that has underflowed leaves no row.
            slice.count += rows[slice.count].value > 0
        slice.rows, slice.n_shared = rows, 0
        return 0

    cdef int add_to(self, const Slice *slice, double *histogram) except -1 nogil:
        """Add the slice's share of its shared rows to a histogram."""
        cdef int64_t i, size = self.training.histogram_size
        if self.tabulated != slice.shared:
            self.training.accumulate(slice.shared, slice.n_shared, 0, 1, self.histogram.zeroed(size))
            self.tabulated = slice.shared
        cdef const double *whole = <const double *>self.histogram.data
        cdef double share = slice.share
        for i in range(size):
            histogram[i] += share * whole[i]
        return 0

    cdef int might_cut(self, const Slice *slice, int64_t column) except -1 nogil:
        """False only if no cut of this numeric column gains the bits that C4.5 charges for it.

        More rows never lower a weighted impurity, so a cut inside a block costs at least its sides without that block.
        """
        cdef int64_t i, k, width = self.training.settings.width, size = BLOCKS * (width + 1)
        cdef int64_t n_values = self.training.columns[column].n_values
        if self.training.n_columns * size > MOST_BLOCK_CELLS:
            return True
        if self.blocked != slice.shared:
            self._sum_blocks(slice)
        cdef const double *shared = <const double *>self.blocks.data + column * size
        cdef const double *n_distinct = shared + BLOCKS * width
        cdef double *table = <double *>self.scratch.zeroed(size + BLOCKS + width)
        cdef double *costs = table + BLOCKS * width
        cdef double *below = costs + BLOCKS
        cdef double *running = below + BLOCKS
        cdef int32_t *bins = <int32_t *>self.row_bins.reserve(slice.count)
        for i in range(BLOCKS * width):
            table[i] = slice.share * shared[i]
        self.training.gather(column, slice.rows, slice.count, bins)
        for i in range(slice.count):
            if bins[i] < n_values:
                table[<int64_t>bins[i] * BLOCKS // n_values * width + slice.rows[i].label] += slice.rows[i].value
        for i in range(BLOCKS):
            costs[i] = weighted_entropy(&self.training.criterion, <const double *>running, width, &below[i])
            for k in range(width):
                running[k] += table[i * width + k]
        cdef double known, above, cost = INFINITY, n_cuts = 0
        cdef double whole = weighted_entropy(&self.training.criterion, <const double *>running, width, &known)
        cdef double least = max(self.training.settings.min_leaf, min(0.1 * known / width, 25))
        memset(running, 0, width * sizeof(double))
        for i in range(BLOCKS - 1, -1, -1):
            costs[i] += weighted_entropy(&self.training.criterion, <const double *>running, width, &above)
            if min(known - above, known - below[i]) >= least - 1e-5:
                cost = min(cost, costs[i])
            if min(above, below[i]) >= least:
                n_cuts += n_distinct[i]
            for k in range(width):
                running[k] += table[i * width + k]
        return whole - cost > log2(max(n_cuts, 1))

    cdef int _sum_blocks(self, const Slice *slice) except -1 nogil:
        """For each numeric column outside the histograms: each block's class weights, then its distinct bins."""
        cdef int64_t i, column, block, n_values, width = self.training.settings.width
        cdef int32_t *bins = <int32_t *>self.row_bins.reserve(slice.n_shared)
        cdef double *table = <double *>self.blocks.zeroed(self.training.n_columns * BLOCKS * (width + 1))
        cdef int32_t *seen
        for column in range(self.training.n_columns):
            n_values = self.training.columns[column].n_values
            if self.training.columns[column].numeric and self.training.columns[column].offset < 0:
                seen = <int32_t *>self.slots.zeroed(n_values)
                self.training.gather(column, slice.shared, slice.n_shared, bins)
                for i in range(slice.n_shared):
                    if bins[i] < n_values:
                        block = <int64_t>bins[i] * BLOCKS // n_values
                        table[block * width + slice.shared[i].label] += slice.shared[i].value
                        table[BLOCKS * width + block] += not seen[bins[i]]
                        seen[bins[i]] = True
            table += BLOCKS * (width + 1)
        self.blocked = slice.shared
        return 0
