cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Buffer:
    cdef char *data
    cdef int64_t size
    cdef int64_t capacity
    cdef size_t item_size

    cdef void *reserve(self, int64_t count) except NULL nogil
    cdef void *zeroed(self, int64_t count) except NULL nogil
    cdef void *extend(self, int64_t count) except NULL nogil
    cdef void *pop(self) noexcept nogil
    cdef bytes to_bytes(self)
    cdef fill(self, bytes items)
