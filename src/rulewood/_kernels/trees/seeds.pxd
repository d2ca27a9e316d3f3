cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from rulewood._kernels.trees.layout cimport Slice
from rulewood._kernels.trees.split.scan cimport Histogram
from rulewood._kernels.trees.training cimport Training


# A node that waits for its turn. It owns its histogram.
cdef struct Bud:
    Slice slice
    Histogram histogram
    int64_t depth
    int32_t parted_column  # the category in which its known rows agree and its shared rows are missing, or -1
    bint overcounts  # whether its histogram still holds the rows of a sibling that was left as a seed
    bint awaited  # whether it is that sibling


cdef inline void release(Bud *bud) noexcept nogil:
    free(bud.slice.owned)
    free(bud.histogram.stats)
    bud.slice.owned = NULL
    bud.histogram.stats = NULL


@cython.final
cdef class Seed:
    cdef Bud bud
    cdef Training training
    cdef Seed sibling
    cdef readonly int64_t size
    cdef readonly int32_t node
