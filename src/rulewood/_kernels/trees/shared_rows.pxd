cimport cython
from libc.stdint cimport int64_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.layout cimport Row, Slice
from rulewood._kernels.trees.training cimport Training


@cython.final
cdef class SharedRows:
    cdef Training training
    # The rows that `totals` and `histogram` were summed from.
    cdef const Row *totalled
    cdef const Row *tabulated
    cdef Buffer totals, histogram, condensed, slots

    cdef void forget(self, const Row *rows) noexcept nogil
    cdef int64_t merge(self, const Row *rows, int64_t count, Row *merged) except -1 nogil
    cdef int condense(self, Slice *slice) except -1 nogil
    cdef int add_to(self, const Slice *slice, double *histogram) except -1 nogil
