cimport cython
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.layout cimport Row, Slice
from rulewood._kernels.trees.nodes cimport Nodes
from rulewood._kernels.trees.shared_rows cimport SharedRows
from rulewood._kernels.trees.training cimport Training


cdef int settle(Slice *slice) except -1 nogil
cdef int copy_out(Slice *slice) except -1 nogil


@cython.final
cdef class Dealer:
    cdef Training training
    cdef Nodes nodes
    cdef SharedRows shared
    cdef Buffer parts, routes, piles, keys, places

    cdef Slice *part(self, int64_t branch) noexcept nogil
    cdef void reset(self) noexcept nogil
    cdef int route(self, int32_t key, int32_t branch, int32_t child) except -1 nogil
    cdef int follow(self, int64_t node) except -1 nogil
    cdef int deal(self, const Slice *slice) except -1 nogil
    cdef int halve(self, const Slice *slice) except -1 nogil
    cdef int link(self, int64_t node) except -1 nogil
    cdef int _find_piles(self, const Slice *slice) except -1 nogil
    cdef void _share(self, const Row *shared, int64_t n_shared) noexcept nogil
