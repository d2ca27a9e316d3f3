cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from rulewood._kernels.dispatch cimport Buffer

ctypedef fused bin_t:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    # The keys of a numeric split. A categorical split's keys are the column's bins, the missing one last.
    AT_MOST = 0
    ABOVE = 1
    NO_NUMBER = 2


@cython.final
cdef class Columns:
    cdef list arrays
    cdef Buffer sources
    cdef readonly int64_t n_rows
    cdef readonly int64_t n_columns

    cdef void load(self, int64_t column, int64_t start, int64_t count, double *values) noexcept nogil
