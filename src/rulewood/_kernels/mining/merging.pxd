from libc.stdint cimport int32_t

from rulewood._kernels.mining.budget cimport Account, Scratch
from rulewood._kernels.mining.node cimport Node


cdef struct Merger:
    Account *account
    Scratch tiles, rows, weights, table


cdef void release_merger(Merger *merger) noexcept nogil
cdef int shorten_bitsets(Merger *merger, Node *node, int32_t min_count, Py_ssize_t levels) except -1 nogil
