"""What every kernel shares: the table of bitset operations, chosen at import, and memory that grows."""

cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
import os
from rulewood._kernels.memory cimport resize
from rulewood._runtime.errors import InputError


cdef extern from "simd.h":
    enum:
        RW_MAX_TABLES
    int rw_available(const Simd **found)

cdef const Simd *_tables[RW_MAX_TABLES]
cdef int _n_tables = rw_available(_tables)
cdef const Simd *_active = _tables[_n_tables - 1]


cdef const Simd *active_simd() noexcept nogil:
    return _active


def available():
    """The instruction sets that this CPU can run, slowest first."""
    return [_tables[at].name.decode() for at in range(_n_tables)]


def active():
    return _active.name.decode()


def activate(name):
    global _active
    names = available()
    if name not in names:
        raise InputError(
            f"RULEWOOD_SIMD is {name!r}, which this CPU cannot run. Unset it, or use one of: {', '.join(names)}."
        )
    _active = _tables[<int>names.index(name)]


activate(os.environ.get("RULEWOOD_SIMD", "").strip().lower() or active())


@cython.final
cdef class Buffer:
    """A list of fixed-size items. Growing it may move them."""

    def __cinit__(self, size_t item_size):
        self.item_size = item_size

    def __dealloc__(self):
        free(self.data)

    cdef void *reserve(self, int64_t count) except NULL nogil:
        """Make room for `count` items in all; gives the first."""
        cdef int64_t capacity
        if count >= self.capacity:
            capacity = max(count + 16, 2 * self.capacity)
            self.data = <char *>resize(self.data, capacity, self.item_size)
            self.capacity = capacity
        return self.data

    cdef void *zeroed(self, int64_t count) except NULL nogil:
        self.reserve(count)
        return memset(self.data, 0, count * self.item_size)

    cdef void *extend(self, int64_t count) except NULL nogil:
        """Add `count` zeroed items; gives the first of them."""
        self.reserve(self.size + count)
        self.size += count
        return memset(self.data + (self.size - count) * self.item_size, 0, count * self.item_size)

    cdef void *pop(self) noexcept nogil:
        """Drop the last item, which stays readable until the next is added."""
        self.size -= 1
        return self.data + self.size * self.item_size

    cdef bytes to_bytes(self):
        return self.data[:self.size * self.item_size] if self.size else b""

    cdef fill(self, bytes items):
        cdef int64_t count = len(items) // self.item_size
        memcpy(self.extend(count), <const char *>items, count * self.item_size)
