"""The tables of rules by stratum, and their tests across and within customers, from the rows that hold each item.

Rows are in order of their cell. The stratum of a row is its cell, less `shift` for each tested item that it holds.
"""

import numpy as np

cimport cython
from libc.math cimport erfc, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from rulewood._kernels.bits cimport stopped
from rulewood._kernels.dispatch cimport Buffer

cdef enum:
    HAS_CONSEQUENT = 128  # in a row's mark, beside the number of tested items that it holds

# The rows of the base in a cell are `first:first + size`. The rest describes the stratum of that number.
cdef struct Cell:
    int32_t first, size, x, y, n, some_row
    double x_share, y_share

# Over a customer's rows: the residuals of the antecedent and the consequent, their products, and the rows.
cdef struct Sums:
    double x, y, product, n


cdef inline double normal_tail(double excess, double squares, double variance) noexcept nogil:
    return erfc(excess / sqrt(2 * max(squares, variance))) / 2 if variance > 1e-9 else 1


@cython.final
cdef class Tester:
    """One thread's scratch space. `customers` numbers each row's customer, and may be empty."""

    cdef const int64_t[::1] holders_at
    cdef const int32_t[::1] holders, cell_of, customer_of
    cdef int32_t shift
    cdef Py_ssize_t n_rows, n_marked, n_strata, n_customers
    cdef int32_t[::1] rows, marked, strata, customers
    cdef uint8_t[::1] in_base, marks
    cdef Buffer cell_memory, sums_memory
    cdef Cell *cells
    cdef Sums *sums

    def __init__(self, holders, cells, n_cells, customers, shift):
        self.holders_at, self.holders, self.shift = holders.offsets, holders.codes, shift
        self.cell_of, self.customer_of = cells, customers
        self.rows, self.marked, self.strata, self.customers = np.empty((4, len(cells) + 1), np.int32)
        self.in_base, self.marks = np.zeros((2, len(cells)), np.uint8)
        self.cell_memory, self.sums_memory = Buffer(sizeof(Cell)), Buffer(sizeof(Sums))
        self.cells = <Cell *>self.cell_memory.zeroed(n_cells)
        self.sums = <Sums *>self.sums_memory.zeroed(customers.max(initial=0) + 1)

    cdef void set_base(self, const int32_t *items, Py_ssize_t n_items) noexcept nogil:
        cdef Py_ssize_t at, item, row
        cdef Cell *cell
        for at in range(self.n_rows):
            self.in_base[self.rows[at]] = self.cells[self.cell_of[self.rows[at]]].size = 0
        self.n_rows = 0 if n_items else self.cell_of.shape[0]
        for row in range(self.n_rows):
            self.rows[row] = <int32_t>row
        for item in range(n_items):
            for at in range(self.holders_at[items[item]], self.holders_at[items[item] + 1]):
                row = self.rows[self.n_rows] = self.holders[at]
                self.marks[row] += 1
                self.n_rows += self.marks[row] == n_items
        for item in range(n_items):
            for at in range(self.holders_at[items[item]], self.holders_at[items[item] + 1]):
                self.marks[self.holders[at]] = 0
        self.n_customers = 0
        for at in range(self.n_rows):
            row = self.rows[at]
            self.in_base[row], cell = 1, &self.cells[self.cell_of[row]]
            cell.first = cell.first if cell.size else <int32_t>at
            cell.size += 1
            if self.customer_of.shape[0] and not self.sums[self.customer_of[row]].n:
                self.sums[self.customer_of[row]].n, self.customers[self.n_customers] = 1, self.customer_of[row]
                self.n_customers += 1
        for at in range(self.n_customers):
            self.sums[self.customers[at]].n = 0

    cdef void mark(self, int32_t item, uint8_t amount) noexcept nogil:
        cdef Py_ssize_t at, n = self.n_marked
        cdef int32_t row
        cdef uint8_t *marks = &self.marks[0]
        cdef const uint8_t *in_base = &self.in_base[0]
        cdef const int32_t *holders = &self.holders[0]
        cdef int32_t *marked = &self.marked[0]
        for at in range(self.holders_at[item], self.holders_at[item + 1]):
            row = holders[at]
            if in_base[row]:
                marked[n] = row
                n += marks[row] == 0
                marks[row] += amount
        self.n_marked = n

    cdef int64_t fill_strata(self, Py_ssize_t n_tested) noexcept nogil:
        """Lists the strata that have the antecedent, with their margins. Returns the count of the rule."""
        cdef Py_ssize_t at
        cdef int32_t row, stratum, held
        cdef int64_t count = 0
        cdef Cell *cell
        self.n_strata = 0
        for at in range(self.n_marked):
            row = self.marked[at]
            if self.marks[row] & ~HAS_CONSEQUENT == n_tested:
                stratum = self.cell_of[row] - self.shift * <int32_t>n_tested
                cell = &self.cells[stratum]
                if not cell.x:
                    self.strata[self.n_strata], cell.y, cell.n, cell.some_row = stratum, 0, cell.size, row
                    self.n_strata += 1
                cell.x += 1
                count += self.marks[row] >= HAS_CONSEQUENT
        for at in range(self.n_marked):
            row = self.marked[at]
            held = self.marks[row] & ~HAS_CONSEQUENT
            cell = &self.cells[self.cell_of[row]]
            cell.n -= cell.x > 0
            cell -= self.shift * held
            cell.n += cell.x > 0
            cell.y += cell.x > 0 and self.marks[row] >= HAS_CONSEQUENT
        return count

    cdef inline void add_row(self, int32_t row, const Cell *cell, bint x, bint y, double sign) noexcept nogil:
        if not cell.x:
            return
        cdef double x_residual = x - cell.x_share, y_residual = y - cell.y_share
        cdef Sums *sums = &self.sums[self.customer_of[row]]
        sums.x += sign * x_residual
        sums.y += sign * y_residual
        sums.product += sign * x_residual * y_residual
        sums.n += sign

    cdef double p_across_customers(self, Py_ssize_t n_tested) noexcept nogil:
        """The normal tail of the count's excess, which is the sum of the products of the residuals.

        Its variance is the sum of the squares of each customer's excess. That errs on the safe side unless the
        excesses are skewed to the left, as when nearly every customer buys the consequent. Then the variance is
        at least what the likeness among a customer's transactions predicts.
        """
        cdef double x_squares = 0, y_squares = 0, variance = 0, excess = 0, squares = 0, n_pairs = 0, x_share, y_share
        cdef double x_cubes = 0, y_cubes = 0
        cdef Py_ssize_t at, stratum
        cdef int32_t row, held
        cdef const int32_t *rows = &self.rows[0]
        cdef const int32_t *customer_of = &self.customer_of[0]
        cdef Cell *cell
        cdef Sums *sums
        # First every row as if it held no item, and then the marked rows as they are.
        for stratum in range(self.n_strata):
            cell = &self.cells[self.strata[stratum]]
            x_share, y_share = <double>cell.x / cell.n, <double>cell.y / cell.n
            cell.x_share, cell.y_share = x_share, y_share
            x_squares -= cell.x * (1 - x_share)
            y_squares -= cell.y * (1 - y_share)
            variance += cell.x * (1 - x_share) * y_share * (1 - y_share)
            for at in range(cell.first, cell.first + cell.size):
                sums = &self.sums[customer_of[rows[at]]]
                sums[0] = Sums(sums.x - x_share, sums.y - y_share, sums.product + x_share * y_share, sums.n + 1)
        for at in range(self.n_marked):
            row = self.marked[at]
            held, cell = self.marks[row] & ~HAS_CONSEQUENT, &self.cells[self.cell_of[row]]
            self.add_row(row, cell, False, False, -1)
            self.add_row(row, cell - self.shift * held, held == n_tested, self.marks[row] >= HAS_CONSEQUENT, 1)
        for at in range(self.n_customers):
            sums = &self.sums[self.customers[at]]
            excess, squares = excess + sums.product, squares + sums.product * sums.product
            x_squares, y_squares = x_squares + sums.x * sums.x, y_squares + sums.y * sums.y
            x_cubes, y_cubes = x_cubes + sums.x * sums.x * sums.x, y_cubes + sums.y * sums.y * sums.y
            n_pairs += sums.n * (sums.n - 1)
            sums[0] = Sums(0, 0, 0, 0)
        if x_cubes * y_cubes < 0:
            # What is left of the squares is the sum over pairs of one customer's transactions.
            variance += max(x_squares, 0.0) * max(y_squares, 0.0) / max(n_pairs, 1.0)
        return normal_tail(excess, squares, variance)

    cdef double p_within_customers(self, Py_ssize_t n_tested) noexcept nogil:
        """Where no stratum has two customers: the normal tail of the customers' excesses, each scaled down by
        its own spread so that a few heavy buyers do not drown the others.
        """
        cdef double excess = 0, squares = 0, variance = 0, expected, n, scaled
        cdef Py_ssize_t at
        cdef Cell *cell
        cdef Sums *sums
        for at in range(self.n_strata):
            cell = &self.cells[self.strata[at]]
            sums, n = &self.sums[self.customer_of[cell.some_row]], cell.n
            expected = cell.x / n * cell.y
            sums.product -= expected
            sums.n += expected * (n - cell.x) * (n - cell.y) / (n * max(n - 1, 1.0))  # here the variance
        for at in range(self.n_marked):
            if self.marks[self.marked[at]] == HAS_CONSEQUENT + n_tested:
                self.sums[self.customer_of[self.marked[at]]].product += 1
        for at in range(self.n_strata):
            sums = &self.sums[self.customer_of[self.cells[self.strata[at]].some_row]]
            scaled = sums.product / sqrt(sums.n + 1)
            excess, squares, variance = excess + scaled, squares + scaled * scaled, variance + sums.n / (sums.n + 1)
            sums[0] = Sums(0, 0, 0, 0)
        return normal_tail(excess, squares, variance)

    def run(
        self, bases, tested, const int32_t[::1] consequents not None, bint within, const int32_t[::1] stop not None
    ):
        """Compares the rows with each rule's tested items to the rest of its base. Equal bases should be adjacent.

        Returns each rule's count, its p-value across or `within` customers (0 without them), the offsets of its
        strata, and their margins as three columns: the antecedent, the consequent and all rows.
        """
        cdef const int64_t[::1] base_at = bases.offsets, tested_at = tested.offsets
        cdef const int32_t[::1] base = bases.codes, items = tested.codes
        cdef Py_ssize_t n = consequents.shape[0], rule, at, size
        counts, p_values, offsets = np.zeros(n, np.int64), np.zeros(n), np.zeros(n + 1, np.int64)
        cdef int64_t[::1] count_of = counts, ends = offsets
        cdef double[::1] p_of = p_values
        cdef Buffer margins = Buffer(3 * sizeof(int64_t))
        cdef int64_t *out
        cdef Cell *cell
        cdef bint is_same
        with nogil:
            for rule in range(n):
                if stopped(&stop[0]):
                    break
                size = base_at[rule + 1] - base_at[rule]
                is_same = rule > 0 and size == base_at[rule] - base_at[rule - 1]
                for at in range(base_at[rule], base_at[rule + 1]):
                    is_same = is_same and base[at] == base[at - size]
                if not is_same:
                    self.set_base(&base[base_at[rule]], size)
                size, self.n_marked = tested_at[rule + 1] - tested_at[rule], 0
                for at in range(tested_at[rule], tested_at[rule + 1]):
                    self.mark(items[at], 1)
                self.mark(consequents[rule], HAS_CONSEQUENT)
                count_of[rule] = self.fill_strata(size)
                if self.customer_of.shape[0]:
                    p_of[rule] = self.p_within_customers(size) if within else self.p_across_customers(size)
                out = <int64_t *>margins.extend(self.n_strata)
                for at in range(self.n_strata):
                    cell = &self.cells[self.strata[at]]
                    out[3 * at], out[3 * at + 1], out[3 * at + 2], cell.x = cell.x, cell.y, cell.n, 0
                for at in range(self.n_marked):
                    self.marks[self.marked[at]] = 0
                ends[rule + 1] = margins.size
        return counts, p_values, offsets, np.frombuffer(margins.to_bytes(), np.int64).reshape(-1, 3)
