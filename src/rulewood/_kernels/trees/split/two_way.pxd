cimport cython
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.split.column_histogram cimport ColumnHistogram
from rulewood._kernels.trees.split.scoring cimport Split


# One of the histogram's bins, and what they are sorted by.
cdef struct Ranked:
    double key
    int32_t place


@cython.final
cdef class TwoWay:
    cdef ColumnHistogram binned
    cdef Buffer order, sorted_table, points, axis
    cdef int64_t n_bins, width
    cdef double weight, tolerance, whole_cost
    # The best cut so far: how many bins come before it, their weight, and the weighted impurity that it leaves.
    cdef int64_t n_before, n_tried
    cdef double below, cost

    cdef int best(self, int64_t column, double weight, double tolerance, Split *split) except -1 nogil
    cdef int32_t side_of(self, int64_t rank, int32_t *bin) noexcept nogil
    cdef int _cut_numbers(self, Split *split) except -1 nogil
    cdef int _sort_values(self) except -1 nogil
    cdef int _project(self, Ranked *order) except -1 nogil
    cdef int _sweep_in_order(self) except -1 nogil
    cdef bint _improve(self, int64_t first, double least) noexcept nogil
    cdef double _statistic(self, int64_t place, int64_t k) noexcept nogil
