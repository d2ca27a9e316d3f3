from libc.stdlib cimport calloc, realloc


cdef inline void *allocate(size_t count, size_t size) except NULL nogil:
    """Zeroed memory for `free`, or MemoryError."""
    cdef void *memory = calloc(count + 1, size)
    if memory == NULL:
        with gil:
            raise MemoryError()
    return memory


cdef inline void *resize(void *memory, size_t count, size_t size) except NULL nogil:
    """On MemoryError the old memory is still the caller's to free."""
    cdef void *resized = realloc(memory, (count + 1) * size)
    if resized == NULL:
        with gil:
            raise MemoryError()
    return resized
