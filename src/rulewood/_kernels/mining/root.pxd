from rulewood._kernels.mining.budget cimport Budget
from rulewood._kernels.mining.node cimport Node


cdef class Root:
    cdef Node node
    cdef Budget budget
    cdef list _arrays
    cdef void *_allocate(self, Py_ssize_t n_bytes, bint zeroed) except NULL
