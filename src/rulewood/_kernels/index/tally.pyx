"""Counts a plan's sets by group, in a block whose rows are sorted by group and then by unit.

A unit is a run of rows that counts once however many of them hold the set: a customer, say.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from rulewood._kernels.bits cimport bit_count, lowest_bit
from rulewood._kernels.dispatch cimport Simd, active_simd
from rulewood._kernels.index.cells cimport BlockCells, Cell, Segment
from rulewood._kernels.index.count cimport list_block
from rulewood._kernels.index.listener cimport Holders, decode
from rulewood._kernels.index.plan cimport Plan


cdef struct Tally:
    const Simd *simd
    void *out  # BlockCells
    const int32_t *groups  # by row
    const int32_t *run_stops  # the row after each run of one group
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
    cdef int32_t[::1] run_stops = (np.flatnonzero(_run_ends(groups)) + 1).astype(np.int32)
    cdef uint16_t[::1] rows = np.empty(size, np.uint16)
    cdef uint64_t[::1] unit_ends, unit_hits
    cdef Tally tally = Tally(
        active_simd(), <void *>out, &groups[0], &run_stops[0], run_stops.shape[0], NULL, NULL, NULL, NULL, &rows[0]
    )
    if weights is not None:
        tally.weights = &weights[0]
    if units is not None:
        unit_ends = np.packbits(np.pad(_run_ends(units), (0, (64 - size % 64) % 64)), bitorder="little").view(np.uint64)
        unit_hits = np.empty(unit_ends.shape[0], np.uint64)
        tally.units, tally.unit_ends, tally.unit_hits = &units[0], &unit_ends[0], &unit_hits[0]
    list_block(plan, block, _add_holders, &tally, task)
    return out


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
    # Counting the bits of a run costs about as much as decoding two rows.
    if holders.rows == NULL and tally.weights == NULL and (
        tally.n_runs < 16 or tally.simd.count(bits, holders.words) > 2 * tally.n_runs
    ):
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
    cdef Py_ssize_t run, stop, word = 0
    cdef int64_t in_words = 0, before = 0, up_to_stop
    cdef int32_t filled = 0
    for run in range(tally.n_runs):
        stop = tally.run_stops[run]
        if stop >> 6 > word:
            in_words += tally.simd.count(bits + word, (stop >> 6) - word)
            word = stop >> 6
        up_to_stop = in_words
        if stop & 63:
            up_to_stop += bit_count(bits[word] << (64 - (stop & 63)))
        cells[filled] = Cell(tally.groups[stop - 1], <int32_t>(up_to_stop - before))
        filled += up_to_stop > before
        before = up_to_stop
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
