from libc.stdint cimport int32_t
from libc.stdlib cimport qsort


cdef inline int _compare_codes(const void *a, const void *b) noexcept nogil:
    cdef int32_t first = (<const int32_t *>a)[0], second = (<const int32_t *>b)[0]
    return (first > second) - (first < second)


cdef inline void sort_codes(int32_t *codes, Py_ssize_t size) noexcept nogil:
    """Ascending, in place; quick on the few codes of a typical set."""
    cdef Py_ssize_t done, at
    cdef int32_t code
    if size > 48:
        qsort(codes, size, sizeof(int32_t), _compare_codes)
        return
    for done in range(1, size):
        code = codes[done]
        at = done
        while at > 0 and codes[at - 1] > code:
            codes[at] = codes[at - 1]
            at -= 1
        codes[at] = code
