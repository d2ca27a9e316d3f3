cimport cython
from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.buffer cimport Buffer


cdef struct Cell:
    int32_t group
    int32_t count


# The cells of one owner in one block, in ascending order of group.
cdef struct Segment:
    int32_t owner
    int32_t n_cells
    int64_t first_unit  # where distinct units are counted: the first and last that hold the set. Else -1
    int64_t last_unit


@cython.final
cdef class BlockCells:
    cdef Py_ssize_t width  # the sums of each cell
    cdef Buffer segments
    cdef Buffer cells
    cdef Buffer sums

    cdef Cell *room(self, Py_ssize_t n_cells, double **sums) except NULL nogil
    cdef int add(self, Segment segment) except -1 nogil
