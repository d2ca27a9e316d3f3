cimport cython
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t

from rulewood._kernels.dispatch cimport Simd
from rulewood._kernels.index.block_view cimport BlockView
from rulewood._kernels.index.plan cimport Plan
from rulewood._kernels.index.tidset cimport Tidset


# All that `mark` reads of most rows, in one cache line.
cdef struct Basket:
    uint64_t word  # of the first plane
    uint32_t size
    uint32_t earlier  # where the basket was last put away when it was full, or 0
    uint64_t ranks[6]  # of uint16 if every rank fits, else of int32


@cython.final
cdef class Projector:
    cdef Plan plan
    cdef BlockView block
    cdef const Simd *simd
    cdef Tidset *tidsets  # by rank
    cdef uint64_t *widened  # bitsets made from lists
    cdef uint64_t *marks  # by rank: which of up to 64 rows hold that partner

    # Common partners have a slot: slot s is bit s % 64 of a row's word in plane s // 64. Bitsets come first.
    cdef int32_t *slots  # by rank
    cdef int32_t *slot_ranks
    cdef Py_ssize_t n_slots
    cdef Py_ssize_t n_bitsets
    cdef Py_ssize_t n_planes
    cdef uint64_t **planes  # each is made when it is first read; the first may be inside `baskets`

    # The other partners are listed in a basket for each row.
    cdef Basket *baskets
    cdef Py_ssize_t n_baskets  # those of the rows, then the full ones
    cdef void *basket_memory

    # The selected partners
    cdef const int32_t *partners
    cdef Py_ssize_t n_partners
    cdef uint64_t *wanted  # by plane
    cdef bint needs_baskets
    cdef bint all_bitsets  # or absent from the block

    cdef int prepare(self, bint only_counts) except -1 nogil
    cdef int widen_lists(self) except -1 nogil
    cdef int reserve_baskets(self, Py_ssize_t n_entries) except -1 nogil
    cdef void add_to_baskets(self, Py_ssize_t rank) noexcept nogil
    cdef void select(self, const int32_t *partners, Py_ssize_t n_partners) noexcept nogil
    cdef int mark(self, const uint16_t *rows, Py_ssize_t n_rows) except -1 nogil
    cdef int make_plane(self, Py_ssize_t plane) except -1 nogil
