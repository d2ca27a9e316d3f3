from libc.stdint cimport int32_t, int64_t, uint8_t

from rulewood._kernels.mining.nodes cimport Account, Scratch
from rulewood._kernels.mining.nodes cimport Node


cdef class RowScanner:
    cdef Account *account
    cdef bint sums_values
    cdef bint sums_baskets, sums_antecedent
    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] codes
    cdef const double[::1] values
    cdef const double[::1] totals
    cdef const int64_t[::1] block_starts
    cdef double any_order_margin
    cdef double margin  # times the last sums, it bounds those that a rule is reported with
    cdef bint sums_one_column
    cdef double[::1] earlier  # by position in the node
    cdef double[::1] own, shared  # by code: the sums of that item, and of what goes with it
    cdef uint8_t[::1] is_summed

    cdef int64_t min_distinct, round
    cdef const int32_t[::1] groups
    cdef int64_t[::1] seen

    cdef Scratch memory
    cdef int32_t *rows
    cdef Py_ssize_t n_rows

    cdef int select(self, const Node *parent, Py_ssize_t at) except -1 nogil
    cdef bint has_enough_groups(self) noexcept nogil
    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
    cdef Py_ssize_t sum_values(
        self, const Node *node, const int32_t *codes, const int32_t *path, Py_ssize_t n_antecedent
    ) noexcept nogil


cdef inline double value_with(RowScanner scanner, int32_t code, double more) noexcept nogil:
    """An upper bound on the value of the last rule summed, with this item in its consequent, plus `more`."""
    return (scanner.own[code] + scanner.shared[code] + more) * scanner.margin if scanner.sums_values else 0
