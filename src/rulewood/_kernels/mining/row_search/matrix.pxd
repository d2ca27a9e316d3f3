cimport cython
from libc.stdint cimport int64_t, uint64_t

from rulewood._kernels.bits cimport bit_count


@cython.final
cdef class RowMatrix:
    cdef const uint64_t[:, ::1] masks
    cdef const uint64_t[:, ::1] weight_digits
    cdef readonly Py_ssize_t n_items, n_rows, words


cdef inline int64_t weigh_rows(RowMatrix matrix, const uint64_t *a, const uint64_t *b) noexcept nogil:
    """The number of transactions that the rows in both `a` and `b` stand for."""
    cdef int64_t total = 0
    cdef Py_ssize_t digit, word
    for digit in range(matrix.weight_digits.shape[0]):
        for word in range(matrix.words):
            total += <int64_t>bit_count(a[word] & b[word] & matrix.weight_digits[digit, word]) << digit
    return total
