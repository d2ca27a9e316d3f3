cimport cython
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.trees.accumulate cimport Layout
from rulewood._kernels.trees.split.criteria cimport Criterion
from rulewood._kernels.trees.layout cimport Column, Row, Settings


@cython.final
cdef class Training:
    cdef Settings settings
    cdef Criterion criterion
    cdef const char *bins
    cdef int bin_size
    cdef int64_t n_rows
    cdef int64_t n_columns
    cdef const Column *columns
    cdef int32_t most_bins
    cdef const double *weights
    cdef Row *rows
    cdef const int32_t *stop
    cdef Layout layout
    cdef readonly int64_t histogram_size
    cdef readonly size_t histogram_bytes
    cdef list arrays

    cdef size_t _address(self, array) except? 0
    cdef void gather(self, int64_t column, const Row *rows, int64_t count, int32_t *bins) noexcept nogil
    cdef void accumulate(
        self, const Row *rows, int64_t count, double centre, int sign, void *histogram
    ) noexcept nogil
    cdef void subtract(self, void *histogram, const void *part) noexcept nogil
