from rulewood._kernels.index.listener cimport Listener
from rulewood._kernels.index.plan cimport Plan


cdef int list_block(Plan plan, block, Listener listener, void *state, task) except -1
