from libc.stdint cimport int32_t, int64_t, uint8_t

from rulewood._kernels.mining.nodes cimport Root
from rulewood._kernels.mining.rule_search.frame cimport Frame, Relations


cdef class Stage:
    cdef Root root
    cdef list _arrays
    cdef const int32_t *codes  # by rank
    cdef Frame frame  # of the root
    cdef Relations relations
    cdef bint has_relations, non_redundant
    cdef Py_ssize_t min_size, max_size, final_size, max_consequent, per_antecedent
    cdef int64_t max_count
    cdef int64_t n_claimed
    cdef int32_t paused
    cdef const uint8_t[::1] opens
    cdef uint8_t[::1] cut
    cdef const int32_t *_hold(self, codes) except? NULL
