"""The limits on results and memory that the threads of one search share."""

from libc.stdint cimport INT64_MAX

from rulewood._kernels.bits cimport fetch_add
from rulewood._kernels.memory cimport resize

# Asking the system what is free costs more than a small search does.
cdef int64_t UNASKED_BYTES = 16 << 20


class Exceeded(Exception):
    """A search ended early. Its one argument is "results", "memory", "depth" or "stopped"."""


cdef class Budget:
    """`free_bytes()` is called at most once, when the work has outgrown a few megabytes."""

    def __init__(self, max_results, free_bytes, const int32_t[::1] stop not None):
        self._stop, self._free_bytes = stop, free_bytes
        self.account.stop = &stop[0]
        self.account.max_results = min(max_results, INT64_MAX)
        self.account.max_bytes = UNASKED_BYTES
        self.account.budget = <void *>self

    def spend(self, int64_t n_bytes):
        """Count memory that the caller is about to allocate."""
        charge(&self.account, 0, n_bytes)


cdef int _raise_exceeded(int32_t reason) except -1 with gil:
    raise Exceeded(("stopped", "results", "memory", "depth")[reason])


cdef int _ask_for_memory(Account *account) except -1 with gil:
    cdef Budget budget = <Budget>account.budget
    free_bytes = budget._free_bytes
    if free_bytes is not None:
        account.max_bytes = max(UNASKED_BYTES, min(free_bytes(), INT64_MAX))
        budget._free_bytes = None
    return 0


cdef int halt(Account *account, int32_t reason) except -1 nogil:
    if not account.halted:
        account.halted = reason
    return _raise_exceeded(account.halted)


cdef int charge(Account *account, int64_t results, int64_t n_bytes) except -1 nogil:
    if fetch_add(&account.results, results) + results > account.max_results:
        halt(account, PAST_RESULTS)
    cdef int64_t total = fetch_add(&account.bytes, n_bytes) + n_bytes
    if total > account.max_bytes:
        _ask_for_memory(account)
        if total > account.max_bytes:
            halt(account, PAST_MEMORY)
    return 0


cdef void *grow(Account *account, Scratch *buffer, size_t n_bytes) except NULL nogil:
    cdef size_t capacity = max(n_bytes + 256, buffer.capacity + buffer.capacity // 2)
    charge(account, 0, capacity - buffer.capacity)
    buffer.data = resize(buffer.data, capacity, 1)
    buffer.capacity = capacity
    return buffer.data
