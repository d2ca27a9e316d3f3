from libc.stdint cimport int32_t

from rulewood._kernels.index.listener cimport Listener
from rulewood._kernels.index.plan cimport Plan


cdef int list_block(
    Plan plan, block, Listener listener, void *state, const int32_t *stop, Py_ssize_t share, Py_ssize_t shares
) except -1
