from libc.stdint cimport int32_t, uint16_t, uint64_t

from rulewood._kernels.index.plan cimport Plan


# Hears of the rows that hold a node's set, in ascending order and perhaps in several calls. Bit i stands for
# row `rows[i]`; where `rows` is NULL, it stands for row i and the call covers the whole block.
ctypedef void (*Listener)(
    void *state, Py_ssize_t node, const uint64_t *bits, Py_ssize_t words, const uint16_t *rows
) noexcept nogil


cdef int list_block(Plan plan, block, Listener listener, void *state, const int32_t *stop) except -1
