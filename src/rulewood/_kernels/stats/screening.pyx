"""A quick first look at every pair of items, among the transactions that hold a base itemset.

Rows are in order of their cell. The stratum of a row is its cell, less `shift` if it holds the antecedent item.
"""

import numpy as np

cimport cython
from libc.math cimport erfc, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from rulewood._kernels.bits cimport stopped
from rulewood._kernels.dispatch cimport Buffer

cdef struct Run:
    int32_t cell, count

cdef struct Together:
    double moved  # what the expected count gains as these rows change stratum
    int64_t count

cdef struct Pair:
    int32_t base, item, consequent, count
    double expected, p

PAIR = np.dtype([*((name, "i4") for name in ("base", "item", "consequent", "count")), ("expected", "f8"), ("p", "f8")])


cdef inline double divergence(double seen, double expected) noexcept nogil:
    return seen * log(seen / expected) if seen > 0 else 0


cdef inline double rough_p(
    double a, double e, double x, double y, double n, double least_z, double least_odds
) noexcept nogil:
    """By the likelihood ratio of the pooled table, whose first cell `a` was expected to be `e`. 1 if it is weak."""
    cdef double b = x - a, c = y - a, d = n - x - c, excess = a - e
    if (
        excess * excess * (1 / e + 1 / (b + excess) + 1 / (c + excess) + 1 / (d - excess)) < least_z * least_z
        or a * d * (b + excess) * (c + excess) < least_odds * b * c * e * (d - excess)
    ):
        return 1
    cdef double ratio = divergence(a, e) + divergence(b, b + excess) + divergence(c, c + excess)
    ratio += divergence(d, max(d - excess, 1e-9))
    return erfc(sqrt(ratio)) / 2 if 2 * ratio >= least_z * least_z else 1


@cython.final
cdef class Screen:
    """One thread's scratch space. It works on the items that are in `min_count` rows of a base, but not in all."""

    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] codes, cells, stop
    cdef const uint8_t[::1] in_antecedent, in_consequent
    cdef int32_t min_count, n_kept
    cdef int32_t[::1] tally, kept, partners, rows_in_cell, holders_in_cell
    cdef int64_t[::1] holders_at, runs_at
    cdef double[::1] share_in_cell
    cdef Buffer row_starts, row_items, holders, runs, together

    def __init__(self, baskets, cells, n_cells, in_antecedent, in_consequent, min_count, stop):
        self.offsets, self.codes, self.cells, self.stop = baskets.offsets, baskets.codes, cells, stop
        self.in_antecedent, self.in_consequent = in_antecedent.view(np.uint8), in_consequent.view(np.uint8)
        self.min_count = min_count
        self.tally, self.kept, self.partners = np.zeros((3, len(in_antecedent) + 1), np.int32)
        self.holders_at, self.runs_at = np.zeros((2, len(in_antecedent) + 2), np.int64)
        self.rows_in_cell, self.holders_in_cell = np.zeros((2, n_cells), np.int32)
        self.share_in_cell = np.zeros(n_cells)
        self.row_starts, self.row_items = Buffer(sizeof(int64_t)), Buffer(sizeof(int32_t))
        self.holders, self.runs = Buffer(sizeof(int32_t)), Buffer(sizeof(Run))
        self.together = Buffer(sizeof(Together))

    cdef int project(self, const int32_t *rows, Py_ssize_t n) except -1 nogil:
        """Numbers the kept items. Lists each row's consequents and each item's holders, by place in `rows`."""
        cdef int32_t *tally = &self.tally[0]
        cdef int32_t *seen = &self.partners[0]
        cdef int64_t *cursors = &self.holders_at[1]
        cdef const int32_t *codes = &self.codes[0]
        cdef Py_ssize_t row, at, end, n_seen = 0, filled = 0
        cdef int32_t code, count, item
        for row in range(n):
            for at in range(self.offsets[rows[row]], self.offsets[rows[row] + 1]):
                code = codes[at]
                seen[n_seen] = code
                n_seen += tally[code] == 0
                tally[code] += 1
        self.n_kept = 0
        for at in range(n_seen):
            code = seen[at]
            count, tally[code] = tally[code], -1
            if self.min_count <= count < n and (self.in_antecedent[code] or self.in_consequent[code]):
                tally[code], self.kept[self.n_kept], cursors[self.n_kept] = self.n_kept, code, filled
                self.n_kept += 1
                filled += count
        cdef int64_t *starts = <int64_t *>self.row_starts.reserve(n + 1)
        cdef int32_t *items = <int32_t *>self.row_items.reserve(filled + 1)
        cdef int32_t *holders = <int32_t *>self.holders.reserve(filled)
        starts[0] = filled = 0
        for row in range(n):
            for at in range(self.offsets[rows[row]], self.offsets[rows[row] + 1]):
                items[filled] = tally[codes[at]]
                filled += items[filled] >= 0
            end, filled = filled, starts[row]
            for at in range(filled, end):
                item = items[filled] = items[at]
                holders[cursors[item]] = <int32_t>row
                cursors[item] += 1
                filled += self.in_consequent[self.kept[item]]
            starts[row + 1] = filled
        for at in range(n_seen):
            tally[seen[at]] = 0
        return 0

    cdef int count_by_cell(self, const int32_t *rows) except -1 nogil:
        cdef const int32_t *holders = <int32_t *>self.holders.data
        cdef Run *runs = <Run *>self.runs.reserve(self.holders_at[self.n_kept])
        cdef Py_ssize_t item, at, filled = 0
        cdef int32_t cell, last
        for item in range(self.n_kept):
            last = -1
            for at in range(self.holders_at[item], self.holders_at[item + 1]):
                cell = self.cells[rows[holders[at]]]
                if cell != last:
                    runs[filled], last = Run(cell, 0), cell
                    filled += 1
                runs[filled - 1].count += 1
            self.runs_at[item + 1] = filled
        return 0

    cdef void set_shares(self, Py_ssize_t item, int32_t shift, bint clear) noexcept nogil:
        """The share of each stratum's rows that hold the item."""
        cdef const Run *runs = <Run *>self.runs.data
        cdef Py_ssize_t at
        cdef int32_t stratum
        for at in range(self.runs_at[item], self.runs_at[item + 1]):
            stratum = runs[at].cell - shift
            self.holders_in_cell[runs[at].cell] = 0 if clear else runs[at].count
            self.share_in_cell[stratum] = 0 if clear else (
                <double>runs[at].count / (runs[at].count + self.rows_in_cell[stratum] - self.holders_in_cell[stratum])
            )

    cdef Py_ssize_t count_partners(self, Py_ssize_t item, const int32_t *rows, int32_t shift) noexcept nogil:
        cdef const int32_t *holders = <int32_t *>self.holders.data
        cdef const int32_t *items = <int32_t *>self.row_items.data
        cdef const int64_t *starts = <int64_t *>self.row_starts.data
        cdef Together *together = <Together *>self.together.data
        cdef int32_t *partners = &self.partners[0]
        cdef Py_ssize_t held, at, row, n = 0
        cdef int32_t cell, other
        cdef int64_t count, least = self.min_count
        cdef double moved
        for held in range(self.holders_at[item], self.holders_at[item + 1]):
            row = holders[held]
            cell = self.cells[rows[row]]
            moved = self.share_in_cell[cell - shift] - self.share_in_cell[cell]
            for at in range(starts[row], starts[row + 1]):
                other = items[at]
                count = together[other].count
                # The high half says whose partner it was last, which saves clearing it.
                if count >> 32 != item + 1:
                    count, together[other].moved = (item + 1) << 32, 0
                together[other].count = count + 1
                together[other].moved += moved
                partners[n] = other
                n += (count & 0x7FFFFFFF) + 1 == least
        return n

    def pairs(
        self, const int64_t[::1] base_at not None, const int32_t[::1] base_rows not None, Py_ssize_t start,
        Py_ssize_t stop, Py_ssize_t part, Py_ssize_t n_parts, int32_t shift, double least_z, double least_odds,
    ):
        """The promising pairs of bases `start:stop`, for one part of the items; and how many pairs it has in all."""
        cdef Buffer found = Buffer(sizeof(Pair))
        cdef Py_ssize_t base, n, at, item, other, partner
        cdef int64_t n_pairs = 0, n_consequents
        cdef const int32_t *rows
        cdef const Run *runs
        cdef Together *together
        cdef const double *shares = &self.share_in_cell[0]
        cdef double count, expected, p
        with nogil:
            for base in range(start, stop):
                rows, n, n_consequents = &base_rows[base_at[base]], base_at[base + 1] - base_at[base], 0
                self.project(rows, n)
                self.count_by_cell(rows)
                runs, together = <Run *>self.runs.data, <Together *>self.together.zeroed(self.n_kept)
                for at in range(n):
                    self.rows_in_cell[self.cells[rows[at]]] += 1
                for item in range(self.n_kept):
                    n_consequents += self.in_consequent[self.kept[item]]
                for item in range(self.n_kept):
                    if item % n_parts != part or not self.in_antecedent[self.kept[item]] or stopped(&self.stop[0]):
                        continue
                    n_pairs += n_consequents - self.in_consequent[self.kept[item]]
                    self.set_shares(item, shift, False)
                    for partner in range(self.count_partners(item, rows, shift)):
                        other = self.partners[partner]
                        if other == item:
                            continue
                        count, expected = together[other].count & 0x7FFFFFFF, together[other].moved
                        for at in range(self.runs_at[other], self.runs_at[other + 1]):
                            expected += shares[runs[at].cell] * runs[at].count
                        if expected > count - 1e-6:
                            continue
                        p = rough_p(
                            count, expected, self.n_holders(item), self.n_holders(other), n, least_z, least_odds
                        )
                        if p < 1:
                            (<Pair *>found.extend(1))[0] = Pair(
                                <int32_t>base, self.kept[item], self.kept[other], <int32_t>count, expected, p
                            )
                    self.set_shares(item, shift, True)
                for at in range(n):
                    self.rows_in_cell[self.cells[rows[at]]] = 0
                if stopped(&self.stop[0]):
                    break
        return np.frombuffer(found.to_bytes(), PAIR), n_pairs

    cdef inline int64_t n_holders(self, Py_ssize_t item) noexcept nogil:
        return self.holders_at[item + 1] - self.holders_at[item]

    def extend(
        self, const int64_t[::1] base_at not None, const int32_t[::1] base_rows not None,
        const int32_t[::1] last not None,
    ):
        """The bases that are one antecedent item longer, with an item after their `last`.

        Returns three columns (the base, the item, the number of rows), and the rows of one after another.
        """
        cdef Buffer longer = Buffer(3 * sizeof(int32_t)), longer_rows = Buffer(sizeof(int32_t))
        cdef Py_ssize_t base, item, at, n
        cdef const int32_t *holders
        cdef int32_t *out
        with nogil:
            for base in range(last.shape[0]):
                if stopped(&self.stop[0]):
                    break
                self.project(&base_rows[base_at[base]], base_at[base + 1] - base_at[base])
                for item in range(self.n_kept):
                    if self.kept[item] > last[base] and self.in_antecedent[self.kept[item]]:
                        holders = <int32_t *>self.holders.data + self.holders_at[item]
                        n = self.n_holders(item)
                        out = <int32_t *>longer.extend(1)
                        out[0], out[1], out[2] = <int32_t>base, self.kept[item], <int32_t>n
                        out = <int32_t *>longer_rows.extend(n)
                        for at in range(n):
                            out[at] = base_rows[base_at[base] + holders[at]]
        columns = np.frombuffer(longer.to_bytes(), np.int32).reshape(-1, 3)
        return columns, np.frombuffer(longer_rows.to_bytes(), np.int32)
