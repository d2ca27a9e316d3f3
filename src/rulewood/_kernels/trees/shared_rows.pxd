cimport cython
from libc.stdint cimport int64_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.layout cimport Row, Slice
from rulewood._kernels.trees.training cimport Training


@cython.final
cdef class SharedRows:
    cdef Training training
    # The rows that `totals`, `histogram` and `blocks` were summed from.
    cdef const Row *totalled
    cdef const Row *tabulated
    cdef const Row *blocked
    cdef Buffer totals, histogram, blocks, condensed, slots, row_bins, scratch

    cdef void forget(self, const Row *rows) noexcept nogil
    cdef int64_t merge(self, const Row *rows, int64_t count, Row *merged) except -1 nogil
    cdef int condense(self, Slice *slice) except -1 nogil
    cdef int add_to(self, const Slice *slice, double *histogram) except -1 nogil
    cdef int might_cut(self, const Slice *slice, int64_t column) except -1 nogil
    cdef int _sum_blocks(self, const Slice *slice) except -1 nogil
