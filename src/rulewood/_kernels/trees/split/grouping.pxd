cimport cython
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.split.column_histogram cimport ColumnHistogram
from rulewood._kernels.trees.split.scoring cimport Split


cdef struct Group:
    double weight
    double impurity
    double information
    int32_t partner  # the later group that is cheapest to merge with; -1 if there is none
    int32_t merged_into  # -1 while it is a group of its own
    int32_t merged_at  # how many groups there were after that merge
    int32_t branch


@cython.final
cdef class Grouper:
    cdef ColumnHistogram binned
    cdef const double[:, ::1] charges
    cdef Buffer group_room, count_room, loss_room
    cdef Group *groups
    cdef double *counts
    cdef double *losses
    cdef int64_t n_values, width

    cdef int best(self, double total, double missing, Split *split) except -1 nogil
    cdef int _start(self, double total) except -1 nogil
    cdef void _price(self, int64_t first, int64_t second) noexcept nogil
    cdef void _find_partner(self, int64_t first) noexcept nogil
    cdef void _merge_cheapest(self, int32_t n_after, double total) noexcept nogil
    cdef void _number_branches(self, int64_t n_groups) noexcept nogil
