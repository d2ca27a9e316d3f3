from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.dispatch cimport Buffer


cdef class FoundRules:
    cdef Buffer antecedents, consequents, numbers

    cdef int add(
        self, const int32_t *path, Py_ssize_t n_antecedent, Py_ssize_t size, int64_t count, int64_t x, int64_t y,
        int64_t branch,
    ) except -1 nogil
