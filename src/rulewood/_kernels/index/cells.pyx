"""Sparse results by (owner, group), where an owner is a set or a rule: those of one block, and their total."""

import numpy as np

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memcpy

from rulewood._kernels.buffer cimport Buffer


@cython.final
cdef class BlockCells:
    def __cinit__(self, Py_ssize_t width):
        self.width = width
        self.segments, self.cells, self.sums = Buffer(sizeof(Segment)), Buffer(sizeof(Cell)), Buffer(sizeof(double))

    cdef Cell *room(self, Py_ssize_t n_cells, double **sums) except NULL nogil:
        """Where to write up to this many cells, and their sums, before calling `add`."""
        cdef int64_t used = self.cells.size
        sums[0] = <double *>self.sums.reserve((used + n_cells) * self.width) + used * self.width
        return <Cell *>self.cells.reserve(used + n_cells) + used

    cdef int add(self, Segment segment) except -1 nogil:
        (<Segment *>self.segments.reserve(self.segments.size + 1))[self.segments.size] = segment
        self.segments.size += 1
        self.cells.size += segment.n_cells
        return 0


# An owner's latest cell, to which the next block may add.
cdef struct OpenCell:
    int64_t count
    int64_t last_unit
    int64_t n_closed  # the owner's cells before this one
    int32_t group


@cython.final
cdef class CellTotals:
    """Adds up the cells of blocks whose rows are sorted by group, and that come in order.

    Only a segment's first cell can continue a group, so the rest are kept as they are until the end.
    """

    cdef Py_ssize_t n_owners
    cdef Py_ssize_t width
    cdef Buffer open_cells
    cdef Buffer open_sums
    cdef list closed  # of BlockCells
    cdef Buffer large_counts  # of the closed cells whose count is -1, in order

    def __cinit__(self, Py_ssize_t n_owners, Py_ssize_t width):
        self.n_owners, self.width, self.closed = n_owners, width, []
        self.open_cells, self.open_sums = Buffer(sizeof(OpenCell)), Buffer(sizeof(double))
        self.open_cells.zeroed(n_owners)
        self.open_sums.zeroed(n_owners * width)
        self.large_counts = Buffer(sizeof(int64_t))

    def add(self, BlockCells block not None):
        if block.width != self.width:
            raise ValueError("the cells have another number of sums")
        cdef BlockCells closed = BlockCells(self.width)
        cdef const Segment *segments = <const Segment *>block.segments.data
        cdef const Cell *cells = <const Cell *>block.cells.data
        cdef const double *sums = <const double *>block.sums.data
        cdef Py_ssize_t at
        with nogil:
            for at in range(block.segments.size):
                self.add_segment(&segments[at], cells, sums, closed)
                cells += segments[at].n_cells
                sums += segments[at].n_cells * self.width
        if closed.cells.size:
            self.closed.append(closed)

    cdef inline int add_segment(
        self, const Segment *segment, const Cell *cells, const double *sums, BlockCells closed
    ) except -1 nogil:
        cdef Py_ssize_t k, width = self.width, n = segment.n_cells
        cdef OpenCell *latest = <OpenCell *>self.open_cells.data + segment.owner
        cdef double *latest_sums = <double *>self.open_sums.data + segment.owner * width
        if latest.count == 0 or latest.group == cells[0].group:
            # A unit that runs on from the block before counts once.
            latest.count += cells[0].count - (latest.count > 0 and 0 <= segment.first_unit == latest.last_unit)
            latest.group = cells[0].group
            for k in range(width):
                latest_sums[k] += sums[k]
            cells, sums, n = cells + 1, sums + width, n - 1
        latest.last_unit = segment.last_unit
        if n == 0:
            return 0
        cdef double *closed_sums
        cdef Cell *closed_cells = closed.room(n, &closed_sums)
        closed_cells[0] = Cell(latest.group, <int32_t>latest.count)
        if latest.count >> 31:
            closed_cells[0].count = -1
            (<int64_t *>self.large_counts.extend(1))[0] = latest.count
        memcpy(closed_cells + 1, cells, (n - 1) * sizeof(Cell))
        if width:
            memcpy(closed_sums, latest_sums, width * sizeof(double))
            memcpy(closed_sums + width, sums, (n - 1) * width * sizeof(double))
            memcpy(latest_sums, sums + (n - 1) * width, width * sizeof(double))
        latest.group, latest.count = cells[n - 1].group, cells[n - 1].count
        latest.n_closed += n
        return closed.add(Segment(segment.owner, <int32_t>n, -1, -1))

    def finish(self):
        """The offsets of each owner's cells, and their groups, counts and sums. Call it once."""
        cdef const OpenCell *latest = <const OpenCell *>self.open_cells.data
        cdef Py_ssize_t owner, at, k, place, width = self.width
        offsets = np.zeros(self.n_owners + 2, np.int64)
        cdef int64_t[::1] cursors = offsets[1:]
        for owner in range(self.n_owners):
            cursors[owner + 1] = cursors[owner] + latest[owner].n_closed + (latest[owner].count > 0)
        size = cursors[self.n_owners]
        result = np.empty(size, np.int32), np.empty(size, np.int64), np.empty((size, width))
        cdef int32_t[::1] groups = result[0]
        cdef int64_t[::1] counts = result[1]
        cdef double[::1] sums = result[2].reshape(-1)
        cdef const int64_t *large_counts = <const int64_t *>self.large_counts.data
        cdef const Segment *segment
        cdef const Cell *cells
        cdef Py_ssize_t done
        cdef BlockCells block
        self.closed.reverse()
        while self.closed:
            block, done = self.closed.pop(), 0
            with nogil:
                for at in range(block.segments.size):
                    segment, cells = <const Segment *>block.segments.data + at, <const Cell *>block.cells.data + done
                    place = cursors[segment.owner]
                    for k in range(segment.n_cells):
                        groups[place + k], counts[place + k] = cells[k].group, cells[k].count
                    if cells[0].count < 0:
                        counts[place], large_counts = large_counts[0], large_counts + 1
                    for k in range(segment.n_cells * width):
                        sums[place * width + k] = (<const double *>block.sums.data)[done * width + k]
                    cursors[segment.owner] += segment.n_cells
                    done += segment.n_cells
        for owner in range(self.n_owners):
            if latest[owner].count:
                place = cursors[owner]
                groups[place], counts[place] = latest[owner].group, latest[owner].count
                for k in range(width):
                    sums[place * width + k] = (<const double *>self.open_sums.data)[owner * width + k]
                cursors[owner] += 1
        return offsets[:self.n_owners + 1], *result


ctypedef fused number_t:
    int64_t
    double

ctypedef fused table_t:
    int8_t
    int16_t
    int32_t
    int64_t
    double


def fill_table(
    const int64_t[::1] starts not None,
    const int64_t[::1] stops not None,
    const int32_t[::1] groups not None,
    const number_t[:] numbers not None,
    table_t[:, ::1] table not None,
):
    """Writes each set's cells into its row of a table of zeros."""
    cdef Py_ssize_t row, at
    if table.shape[0] != starts.shape[0]:
        raise ValueError("the table must have a row for each set")
    with nogil:
        for row in range(starts.shape[0]):
            for at in range(starts[row], stops[row]):
                table[row, groups[at]] = <table_t>numbers[at]


def nonzero_cells(const int32_t[:, ::1] table not None, Py_ssize_t n_groups):
    """The offsets of each row's cells among the first `n_groups` columns, and their groups and counts."""
    size = np.count_nonzero(table) + 1
    result = np.zeros(table.shape[0] + 1, np.int64), np.empty(size, np.int32), np.empty(size, np.int64)
    cdef int64_t[::1] ends = result[0], counts = result[2]
    cdef int32_t[::1] groups = result[1]
    cdef Py_ssize_t row, group, filled = 0
    cdef int32_t count
    with nogil:
        for row in range(table.shape[0]):
            for group in range(n_groups):
                count = table[row, group]
                groups[filled], counts[filled] = <int32_t>group, count
                filled += count != 0
            ends[row + 1] = filled
    return result[0], result[1][:filled], result[2][:filled]
