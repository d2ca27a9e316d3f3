from libc.stdint cimport int32_t, int64_t

from rulewood._kernels.bits cimport stopped


cdef enum:
    PAST_RESULTS = 1
    PAST_MEMORY
    PAST_DEPTH


cdef struct Account:
    const int32_t *stop
    int32_t halted  # why, once any thread has passed a limit
    int64_t max_results
    int64_t max_bytes
    void *budget
    char gap[64]  # keeps the flags, which every step reads, off the cache line of the totals
    int64_t results
    int64_t bytes


cdef struct Scratch:
    void *data
    size_t capacity


cdef class Budget:
    cdef Account account
    cdef object _stop
    cdef object _free_bytes


cdef int halt(Account *account, int32_t reason) except -1 nogil
cdef int charge(Account *account, int64_t results, int64_t n_bytes) except -1 nogil
cdef void *grow(Account *account, Scratch *buffer, size_t n_bytes) except NULL nogil


cdef inline int poll(Account *account) except -1 nogil:
    if stopped(account.stop) or stopped(&account.halted):
        halt(account, account.halted)
    return 0


cdef inline void *reserve(Account *account, Scratch *buffer, size_t n_bytes) except NULL nogil:
    """The buffer's memory, with its contents kept and room for at least this much."""
    return buffer.data if n_bytes < buffer.capacity else grow(account, buffer, n_bytes)
