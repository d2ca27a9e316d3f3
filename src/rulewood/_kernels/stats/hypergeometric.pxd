from libc.stdint cimport int64_t


cdef struct Cells:
    double a, b, c, d

cdef struct Tails:
    double at_least, fewer, log_at_least

cdef double log_chance(Cells t) noexcept nogil
cdef Tails tails_of(int64_t a, int64_t x, int64_t y, int64_t n) noexcept nogil
