cimport cython
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.split.criteria cimport Criterion
from rulewood._kernels.trees.layout cimport Row
from rulewood._kernels.trees.training cimport Training

cdef enum:
    # Grouping compares every pair of values, class by class.
    MOST_GROUPED_VALUES = 1024
    MOST_GROUPED_CELLS = 65536


@cython.final
cdef class ColumnHistogram:
    cdef Training training
    cdef Criterion criterion
    cdef int64_t n_known
    cdef bint has_missing
    cdef bint tabulated
    cdef int32_t *bins
    cdef double *below
    cdef double *costs
    cdef Buffer table
    cdef Buffer bin_room, below_room, cost_room, ranks, marks, marked_words, row_bins, cells, ends, running

    cdef int from_histogram(self, int64_t column, const void *histogram) except -1 nogil
    cdef int from_rows(self, int64_t column, const Row *rows, int64_t count, double centre) except -1 nogil
    cdef bint can_group(self, int64_t column) noexcept nogil
    cdef double measure(self, int64_t first, int64_t stop, double *weight) noexcept nogil
    cdef void sweep(self, const void *table, int64_t n_bins) noexcept nogil
    cdef void _note_missing(self, int64_t column, int64_t n_bins) noexcept nogil
    cdef int64_t _rank(self, const int32_t *row_bins, int64_t count, int64_t n_slots) noexcept nogil
    cdef int _tabulate(self, const Row *rows, int64_t count, double centre) except -1 nogil
    cdef int _sort(self, const Row *rows, int64_t count) except -1 nogil
    cdef void _sweep_cells(self) noexcept nogil
    cdef void _clear(self, int64_t first, int64_t stop) noexcept nogil
