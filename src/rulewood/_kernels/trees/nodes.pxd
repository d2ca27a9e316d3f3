cimport cython
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.layout cimport Node, Route, Row
from rulewood._kernels.trees.training cimport Training


@cython.final
cdef class Nodes:
    cdef Training training
    cdef Buffer nodes, cells, routes, scores
    cdef Buffer counts, labels

    cdef Node *at(self, int64_t node) noexcept nogil
    cdef Route *routes_of(self, int64_t node) noexcept nogil
    cdef int32_t add(self) except -1 nogil
    cdef int describe(self, int64_t node, const Row *rows, int64_t count) except -1 nogil
    cdef void _describe_targets(self, Node *node, const Row *rows, int64_t count) noexcept nogil


cdef int by_leading_integer(const void *first, const void *second) noexcept nogil
