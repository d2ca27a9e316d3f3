"""Counts a plan's sets by group, in a block whose rows are sorted by group and then by unit.

A unit is a run of rows that counts once however many of them hold the set: a customer, say.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from rulewood._kernels.bits cimport bit_count, lowest_bit
from rulewood._kernels.index.count cimport list_block
from rulewood._kernels.dispatch cimport Simd, active_simd
from rulewood._kernels.index.plan cimport Plan


cdef struct Tally:
    const Simd *simd
    const int32_t *places  # by node: its place among the wanted sets
    Py_ssize_t size
    const int32_t *groups  # by row
    const int64_t *group_stops  # the row after each run of one group
    Py_ssize_t n_runs
    int64_t *totals  # sets by groups
    Py_ssize_t n_groups
    int64_t *first_group  # by set; kept apart, as the block before may be adding to the same group

    # NULL where every row counts
    const int64_t *units  # by row
    const uint64_t *unit_ends  # a bit at each unit's last row
    Py_ssize_t first_unit_end
    uint64_t *scratch
    uint8_t *in_first_unit  # by set
    int64_t *last_unit  # by set: the last that held it


def tally_block(
    Plan plan not None,
    const int32_t[::1] places not None,
    block,
    const int32_t[::1] groups not None,
    const int64_t[::1] units,
    int64_t[:, ::1] totals not None,
    const int32_t[::1] stop not None,
):
    """Adds to `totals` for all but the block's first group.

    Returns, by set: its count in that first group, and whether the first and the last unit hold it.
    """
    cdef Py_ssize_t size = block.size
    first_group = np.zeros(totals.shape[0], np.int64)
    in_first_unit, last_unit = np.zeros(totals.shape[0], np.uint8), np.full(totals.shape[0], -1, np.int64)
    cdef int64_t[::1] group_stops = np.flatnonzero(_run_ends(groups)) + 1
    cdef int64_t[::1] first_view = first_group, last_view = last_unit
    cdef uint8_t[::1] in_first_view = in_first_unit
    cdef uint64_t[::1] unit_ends, scratch
    cdef Tally tally = Tally(
        active_simd(), &places[0], size, &groups[0], &group_stops[0], group_stops.shape[0],
        &totals[0, 0], totals.shape[1], &first_view[0], NULL, NULL, 0, NULL, &in_first_view[0], &last_view[0],
    )
    if units is not None:
        ends = _run_ends(units)
        unit_ends = np.packbits(np.pad(ends, (0, (64 - size % 64) % 64)), bitorder="little").view(np.uint64)
        scratch = np.empty(unit_ends.shape[0], np.uint64)
        tally.units, tally.unit_ends, tally.scratch = &units[0], &unit_ends[0], &scratch[0]
        tally.first_unit_end = ends.argmax()
    list_block(plan, block, _hear, &tally, &stop[0])
    return first_group, in_first_unit > 0, last_unit == (0 if units is None else units[size - 1])


cdef _run_ends(values):
    return np.append(np.diff(values) != 0, True)


cdef void _hear(
    void *state, Py_ssize_t node, const uint64_t *bits, Py_ssize_t words, const uint16_t *rows
) noexcept nogil:
    cdef Tally *tally = <Tally *>state
    cdef Py_ssize_t which = tally.places[node]
    if rows != NULL:
        _add_rows(tally, which, bits, words, rows)
    else:
        _add_runs(tally, which, bits if tally.units == NULL else _one_bit_per_unit(tally, which, bits, words))


cdef inline void _add(Tally *tally, Py_ssize_t which, int32_t group, int64_t count) noexcept nogil:
    if group == tally.groups[0]:
        tally.first_group[which] += count
    else:
        tally.totals[which * tally.n_groups + group] += count


cdef void _add_rows(
    Tally *tally, Py_ssize_t which, const uint64_t *bits, Py_ssize_t words, const uint16_t *rows
) noexcept nogil:
    cdef Py_ssize_t at, row
    cdef uint64_t word
    for at in range(words):
        word = bits[at]
        while word:
            row = rows[at * 64 + lowest_bit(word)]
            word &= word - 1
            if tally.units != NULL:
                if tally.units[row] == tally.last_unit[which]:
                    continue
                tally.last_unit[which] = tally.units[row]
                tally.in_first_unit[which] |= row <= tally.first_unit_end
            _add(tally, which, tally.groups[row], 1)


cdef void _add_runs(Tally *tally, Py_ssize_t which, const uint64_t *bits) noexcept nogil:
    cdef Py_ssize_t run, stop, word = 0
    cdef int64_t in_words = 0, before = 0, up_to_stop
    for run in range(tally.n_runs):
        stop = tally.group_stops[run]
        if stop >> 6 > word:
            in_words += tally.simd.count(bits + word, (stop >> 6) - word)
            word = stop >> 6
        up_to_stop = in_words
        if stop & 63:
            up_to_stop += bit_count(bits[word] << (64 - (stop & 63)))
        _add(tally, which, tally.groups[stop - 1], up_to_stop - before)
        before = up_to_stop


cdef const uint64_t *_one_bit_per_unit(
    Tally *tally, Py_ssize_t which, const uint64_t *bits, Py_ssize_t words
) noexcept nogil:
    """A bit at the last row of each unit that has any.

    Adding ones to all but a unit's last bit carries into that last bit exactly when one of them was set.
    """
    cdef Py_ssize_t at, first = tally.first_unit_end, last = tally.size - 1
    cdef const uint64_t *ends = tally.unit_ends
    cdef uint64_t *hits = tally.scratch
    cdef uint64_t inner, partial, carry = 0
    for at in range(words):
        inner = ~ends[at]
        partial = (bits[at] & inner) + inner
        hits[at] = ((partial + carry) | bits[at]) & ends[at]
        # A unit's end stops a carry, so only a word without one passes it on.
        carry = partial < inner if ends[at] else carry | (bits[at] != 0)
    tally.in_first_unit[which] = (tally.scratch[first >> 6] >> (first & 63)) & 1
    if (tally.scratch[last >> 6] >> (last & 63)) & 1:
        tally.last_unit[which] = tally.units[last]
    return tally.scratch
