"""The one table of bitset operations that every kernel uses, chosen at import."""

import os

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
