"""What is done with the rows that hold each set: count them by group, sum their values, or list them."""

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
import numpy as np
from rulewood._kernels.batches cimport add_ones
from rulewood._kernels.bits cimport lowest_bit, prefetch
from rulewood._kernels.dispatch cimport Buffer, Simd, active_simd
from rulewood._kernels.index.block_view cimport BlockView, ItemReader, first_item, seek_item, values_of, view_of
from rulewood._kernels.index.blocks import counting_sort, distinct_codes, take
from rulewood._kernels.index.count cimport FIRST_NODE, Holders, Plan, decode, list_block


cdef struct Cell:
    int32_t group
    int32_t count


# The cells of one owner in one block, in ascending order of group.
cdef struct Segment:
    int32_t owner
    int32_t n_cells
    int64_t first_unit  # where distinct units are counted: the first and last that hold the set. Else -1
    int64_t last_unit


@cython.final
cdef class BlockCells:
    cdef Py_ssize_t width  # the sums of each cell
    cdef Buffer segments
    cdef Buffer cells
    cdef Buffer sums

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
    number_t[:, ::1] table not None,
):
    """Writes each set's cells into its row of a table of zeros."""
    cdef Py_ssize_t row, at
    if table.shape[0] != starts.shape[0]:
        raise ValueError("the table must have a row for each set")
    with nogil:
        for row in range(starts.shape[0]):
            for at in range(starts[row], stops[row]):
                table[row, groups[at]] = numbers[at]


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


# Counts a plan's sets by group, in a block whose rows are sorted by group and then by unit.
#
# A unit is a run of rows that counts once however many of them hold the set: a customer, say.


cdef struct Tally:
    const Simd *simd
    void *out  # BlockCells
    const int32_t *groups  # by row
    const int32_t *run_stops  # the row after each run of one group
    const int32_t *run_groups
    int32_t *run_counts  # room for a set's count in each run
    Py_ssize_t n_runs
    const double *weights  # by row, or NULL
    const int64_t *units  # by row, or NULL where every row counts
    const uint64_t *unit_ends  # a bit at each unit's last row
    uint64_t *unit_hits
    uint16_t *rows


def tally_block(
    Plan plan not None,
    block,
    const int32_t[::1] groups not None,
    const int64_t[::1] units,
    const double[::1] weights,
    task,
):
    """The cells of each answer of the plan, with the sum of the weights if there are any."""
    cdef Py_ssize_t size = block.size
    if {len(groups), size if units is None else len(units), size if weights is None else len(weights)} != {size}:
        raise ValueError("each column must have a number for each row")
    cdef BlockCells out = BlockCells(weights is not None)
    cdef int32_t[:, ::1] runs = _runs(groups, _run_ends(groups))
    cdef uint16_t[::1] rows = np.empty(size, np.uint16)
    cdef uint64_t[::1] unit_ends, unit_hits
    cdef Tally tally = _tally_of(groups, runs, &rows[0])
    tally.out = <void *>out
    if weights is not None:
        tally.weights = &weights[0]
    if units is not None:
        unit_ends = np.packbits(np.pad(_run_ends(units), (0, (64 - size % 64) % 64)), bitorder="little").view(np.uint64)
        unit_hits = np.empty(unit_ends.shape[0], np.uint64)
        tally.units, tally.unit_ends, tally.unit_hits = &units[0], &unit_ends[0], &unit_hits[0]
    list_block(plan, block, _add_holders, &tally, task)
    return out


cdef Tally _tally_of(const int32_t[::1] groups, int32_t[:, ::1] runs, uint16_t *rows) noexcept:
    return Tally(
        active_simd(), NULL, &groups[0], &runs[0, 0], &runs[1, 0], &runs[2, 0], runs.shape[1], NULL, NULL, NULL, NULL,
        rows,
    )


cdef _runs(groups, ends):
    """Three rows: where each run stops, its group, and room for a count."""
    lasts = np.flatnonzero(ends)
    return np.array([lasts + 1, np.take(groups, lasts), lasts], np.int32)


cdef _run_ends(column):
    column = np.asarray(column)
    return np.append(column[1:] != column[:len(column) - 1], True)


cdef int _add_holders(void *state, Py_ssize_t answer, const Holders *holders) except -1 nogil:
    cdef Tally *tally = <Tally *>state
    cdef double *sums
    cdef Cell *cells = (<BlockCells>tally.out).room(tally.n_runs + 1, &sums)
    cdef Segment segment = Segment(<int32_t>answer, 0, -1, -1)
    cdef const uint64_t *bits = holders.bits
    cdef Py_ssize_t n
    if tally.weights == NULL and _runs_are_quicker(tally, holders):
        if tally.units != NULL:
            segment.first_unit, segment.last_unit = tally.units[_first_bit(bits)], tally.units[_last_bit(holders)]
            bits = _one_bit_per_unit(tally, bits, holders.words)
        segment.n_cells = _count_runs(tally, bits, cells)
    else:
        n = decode(holders, tally.rows)
        if tally.units != NULL:
            segment.first_unit, segment.last_unit = tally.units[tally.rows[0]], tally.units[tally.rows[n - 1]]
            n = _one_row_per_unit(tally.units, tally.rows, n)
        segment.n_cells = _count_rows(tally, n, cells)
        if tally.weights != NULL:
            _sum_weights(tally.weights, tally.rows, cells, segment.n_cells, sums)
    return (<BlockCells>tally.out).add(segment)


cdef inline bint _runs_are_quicker(const Tally *tally, const Holders *holders) noexcept nogil:
    """Counting the bits of a run costs about as much as decoding two rows."""
    return holders.rows == NULL and (
        tally.n_runs < 32 or tally.simd.count(holders.bits, holders.words) > 2 * tally.n_runs
    )


cdef inline int32_t _count_rows(const Tally *tally, Py_ssize_t n, Cell *cells) noexcept nogil:
    cdef const int32_t *groups = tally.groups
    cdef const uint16_t *rows = tally.rows
    cdef int32_t group, latest = groups[rows[0]], count = 0, filled = 0
    cdef Py_ssize_t at
    cdef bint is_new
    if groups[rows[n - 1]] == latest:
        cells[0] = Cell(latest, <int32_t>n)
        return 1
    for at in range(n):
        group = groups[rows[at]]
        is_new = group != latest
        filled += is_new
        count, latest = (count & (<int32_t>is_new - 1)) + 1, group
        cells[filled].group, cells[filled].count = group, count
    return filled + 1


cdef inline void _sum_weights(
    const double *weights, const uint16_t *rows, const Cell *cells, Py_ssize_t n_cells, double *sums
) noexcept nogil:
    cdef Py_ssize_t cell, at
    cdef double total
    for cell in range(n_cells):
        total = 0
        for at in range(cells[cell].count):
            total += weights[rows[at]]
        sums[cell] = total
        rows += cells[cell].count


cdef inline int32_t _count_runs(const Tally *tally, const uint64_t *bits, Cell *cells) noexcept nogil:
    cdef Py_ssize_t run
    cdef int32_t filled = 0
    tally.simd.count_runs(tally.run_counts, bits, tally.run_stops, tally.n_runs)
    for run in range(tally.n_runs):
        cells[filled] = Cell(tally.run_groups[run], tally.run_counts[run])
        filled += tally.run_counts[run] > 0
    return filled


cdef inline Py_ssize_t _one_row_per_unit(const int64_t *units, uint16_t *rows, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t at, filled = 0
    cdef int64_t unit, latest = -1
    for at in range(n):
        unit = units[rows[at]]
        rows[filled] = rows[at]
        filled += unit != latest
        latest = unit
    return filled


cdef inline const uint64_t *_one_bit_per_unit(
    const Tally *tally, const uint64_t *bits, Py_ssize_t words
) noexcept nogil:
    """A bit at the last row of each unit that has any.

    Adding ones to all but a unit's last bit carries into that last bit exactly when one of them was set.
    """
    cdef const uint64_t *ends = tally.unit_ends
    cdef uint64_t *hits = tally.unit_hits
    cdef uint64_t inner, partial, carry = 0
    cdef Py_ssize_t at
    for at in range(words):
        inner = ~ends[at]
        partial = (bits[at] & inner) + inner
        hits[at] = ((partial + carry) | bits[at]) & ends[at]
        # A unit's end stops a carry, so only a word without one passes it on.
        carry = partial < inner if ends[at] else carry | (bits[at] != 0)
    return hits


cdef inline Py_ssize_t _first_bit(const uint64_t *bits) noexcept nogil:
    cdef Py_ssize_t at = 0
    while bits[at] == 0:
        at += 1
    return at * 64 + lowest_bit(bits[at])


cdef inline Py_ssize_t _last_bit(const Holders *holders) noexcept nogil:
    cdef Py_ssize_t at = holders.words - 1
    while holders.bits[at] == 0:
        at -= 1
    cdef uint64_t word = holders.bits[at]
    while word & (word - 1):
        word &= word - 1
    return at * 64 + lowest_bit(word)


@cython.final
@cython.internal
cdef class _Lists:
    cdef Buffer rows
    cdef int64_t[::1] starts  # by answer
    cdef int64_t[::1] sizes

    cdef int add(self, Py_ssize_t answer, const Holders *holders) except -1 nogil:
        cdef int64_t start = self.rows.size
        cdef uint16_t *rows = <uint16_t *>self.rows.reserve(start + 64 * holders.words)
        self.starts[answer], self.sizes[answer] = start, decode(holders, rows + start)
        self.rows.size += self.sizes[answer]
        return 0


cdef int _list(void *state, Py_ssize_t answer, const Holders *holders) except -1 nogil:
    return (<_Lists>state).add(answer, holders)


def list_holders(
    Plan plan not None,
    block,
    const int64_t[::1] answers not None,
    const int64_t[::1] unless not None,
    task,
):
    """The offsets and the rows of those that hold the plan's `answers[i]`, but not its `unless[i]`."""
    if answers.shape[0] != unless.shape[0]:
        raise ValueError("the answers must come in pairs")
    cdef _Lists lists = _Lists()
    lists.rows = Buffer(sizeof(uint16_t))
    lists.starts, lists.sizes = np.zeros((2, FIRST_NODE + plan.n_nodes), np.int64)
    list_block(plan, block, _list, <void *>lists, task)
    offsets = np.zeros(answers.shape[0] + 1, np.int64)
    rows = np.empty(np.asarray(lists.sizes).take(answers).sum(), np.int32)
    cdef int64_t[::1] ends = offsets
    cdef int32_t[::1] out = rows
    cdef const uint16_t *listed = <const uint16_t *>lists.rows.data
    cdef Py_ssize_t at
    with nogil:
        for at in range(answers.shape[0]):
            ends[at + 1] = ends[at] + _difference(
                listed + lists.starts[answers[at]], lists.sizes[answers[at]],
                listed + lists.starts[unless[at]], lists.sizes[unless[at]], &out[ends[at]],
            )
    return offsets, rows[:ends[answers.shape[0]]]


cdef inline Py_ssize_t _difference(
    const uint16_t *rows, Py_ssize_t n_rows, const uint16_t *others, Py_ssize_t n_others, int32_t *out
) noexcept nogil:
    cdef Py_ssize_t at = 0, other = 0, filled = 0
    cdef int32_t row, other_row
    while at < n_rows and other < n_others:
        row, other_row = rows[at], others[other]
        out[filled] = row
        filled += row < other_row
        at += row <= other_row
        other += other_row <= row
    for other in range(n_rows - at):
        out[filled + other] = rows[at + other]
    return filled + n_rows - at


@cython.final
cdef class Table:
    """Distinct sets by groups, where each holder adds 1, or with `only_marks` sets its group's bit. For one thread.

    A wide table misses the cache at nearly every holder. So a set's groups wait until there are enough of them
    for each cache line of its row to take several.
    """

    cdef int32_t[:, ::1] table
    cdef int32_t[:, ::1] waiting  # by row: how many groups wait, and those
    cdef const int32_t[::1] places  # by answer: its row
    cdef bint only_marks
    # Of the block at hand
    cdef Tally tally
    cdef int32_t *groups  # room for the group of each row

    def __cinit__(self, const int32_t[::1] places not None, Py_ssize_t width, bint only_marks):
        n_rows = np.max(places) + 1
        self.table = np.zeros((n_rows, width), np.int32)
        self.waiting = np.zeros((n_rows, 1 + (width // 4 if width > 2048 else 0)), np.int32)
        self.places, self.only_marks = places, only_marks

    def add_block(self, Plan plan not None, block, const int32_t[::1] groups not None, task):
        """The groups need no order, but long runs of one group are counted faster."""
        if groups.shape[0] != block.size or self.places.shape[0] != FIRST_NODE + plan.n_nodes:
            raise ValueError("there must be a group for each row, and a place for each answer")
        cdef uint16_t[::1] rows = np.empty(block.size, np.uint16)
        cdef int32_t[::1] own_groups = np.empty(block.size, np.int32)
        ends = _run_ends(groups)
        has_runs = not self.only_marks and 2 * np.count_nonzero(ends) < block.size
        cdef int32_t[:, ::1] runs = _runs(groups, ends if has_runs else [])
        self.tally, self.groups = _tally_of(groups, runs, &rows[0]), &own_groups[0]
        list_block(plan, block, _add_to_table, <void *>self, task)

    def finish(self):
        cdef Py_ssize_t row
        with nogil:
            for row in range(self.table.shape[0]):
                self.add_waiting(row)
        return np.asarray(self.table)

    cdef inline void add_holders(self, Py_ssize_t row, const Holders *holders) noexcept nogil:
        cdef int32_t *counts = &self.table[row, 0]
        cdef const int32_t *groups = self.tally.groups
        cdef const uint16_t *rows = self.tally.rows
        cdef Py_ssize_t k, n, room = self.waiting.shape[1] - 1
        if self.tally.n_runs and _runs_are_quicker(&self.tally, holders):
            prefetch(counts + groups[0])
            _add_runs(&self.tally, holders.bits, counts)
            return
        n = decode(holders, self.tally.rows)
        if n <= room < self.waiting[row, 0] + n:
            self.add_waiting(row)
        cdef int32_t *found = &self.waiting[row, 1 + self.waiting[row, 0]] if n <= room else self.groups
        for k in range(n):
            found[k] = groups[rows[k]]
        if n <= room:
            self.waiting[row, 0] += n
        else:
            self.add(row, found, n)

    cdef inline void add_waiting(self, Py_ssize_t row) noexcept nogil:
        self.add(row, &self.waiting[row, 1], self.waiting[row, 0])
        self.waiting[row, 0] = 0

    cdef void add(self, Py_ssize_t row, const int32_t *groups, Py_ssize_t n) noexcept nogil:
        cdef int32_t *counts = &self.table[row, 0]
        cdef Py_ssize_t k, shift = 5 * self.only_marks
        if self.waiting.shape[1] > 1:
            # The first of these reach most lines of the row, and asking for them at once overlaps the misses.
            for k in range(min(n, self.table.shape[1] // 8)):
                prefetch(counts + (groups[k] >> shift))
        if self.only_marks:
            for k in range(n):
                (<uint32_t *>counts)[groups[k] >> 5] |= <uint32_t>1 << (groups[k] & 31)
        else:
            add_ones(counts, groups, n)


cdef inline void _add_runs(const Tally *tally, const uint64_t *bits, int32_t *by_group) noexcept nogil:
    cdef const int32_t *groups = tally.run_groups
    cdef int32_t *counts = tally.run_counts
    cdef Py_ssize_t run
    tally.simd.count_runs(counts, bits, tally.run_stops, tally.n_runs)
    for run in range(tally.n_runs):
        by_group[groups[run]] += counts[run]


cdef int _add_to_table(void *state, Py_ssize_t answer, const Holders *holders) except -1 nogil:
    (<Table>state).add_holders((<Table>state).places[answer], holders)
    return 0


def count_marks(const uint64_t[:, ::1] marks not None, const int32_t[::1] groups not None, Py_ssize_t n_groups):
    """For each row, how many of its bits are set in each group. Bit i is in `groups[i]`."""
    if (groups.shape[0] + 63) // 64 > marks.shape[1]:
        raise ValueError("there must be a bit for each group")
    result = np.zeros((marks.shape[0], n_groups), np.int32)
    if groups.shape[0] == 0:
        return result
    cdef int32_t[:, ::1] out = result
    cdef int32_t[:, ::1] runs = _runs(groups, _run_ends(groups))
    cdef Tally tally = _tally_of(groups, runs, NULL)
    cdef Py_ssize_t row
    with nogil:
        for row in range(marks.shape[0]):
            _add_runs(&tally, &marks[row, 0], &out[row, 0])
    return result


# Sums the values of the baskets that hold each rule, of the rule's items in them, and of its consequent's.
#
# Each item's values are added in row order, and then the items in the order given, so a rule's sums do not
# depend on the other rules.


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
    list_block(rules.plan, block, _sum_holders, <void *>sums, task)
    sums.flush()
    return sums.out


cdef int _sum_holders(void *state, Py_ssize_t answer, const Holders *holders) except -1 nogil:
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
