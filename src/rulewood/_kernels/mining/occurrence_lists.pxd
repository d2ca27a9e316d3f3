from libc.stdint cimport int32_t

from rulewood._kernels.mining.budget cimport Account, Scratch
from rulewood._kernels.mining.node cimport Node


cdef struct Delivery:
    Account *account
    int32_t min_count
    int32_t end_mark  # one more than the last rank
    bint whole_rows  # the items before the pivot are wanted too
    int32_t *tally  # by rank; all 0 between calls, as `slots` is
    int32_t *slots
    int32_t *frequent
    Scratch gathered
    Py_ssize_t n_gathered
    Scratch cursors


cdef int prepare_delivery(Delivery *delivery) except -1 nogil
cdef void release_delivery(Delivery *delivery) noexcept nogil
cdef int count_by_delivery(Delivery *delivery, const Node *parent, Py_ssize_t at, Node *node) except -1 nogil
cdef int deliver_lists(Delivery *delivery, Node *node) except -1 nogil
cdef int deliver_bitsets(Delivery *delivery, Node *node) except -1 nogil
