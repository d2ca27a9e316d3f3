cimport cython
from libc.stdint cimport int64_t

from rulewood._kernels.buffer cimport Buffer


@cython.final
cdef class Columns:
    cdef list arrays
    cdef Buffer sources
    cdef readonly int64_t n_rows
    cdef readonly int64_t n_columns

    cdef void load(self, int64_t column, int64_t start, int64_t count, double *values) noexcept nogil
