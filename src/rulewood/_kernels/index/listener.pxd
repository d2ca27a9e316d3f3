"""The rows of a block that hold a set, as the counting kernel hands them to a callback."""

from libc.stdint cimport uint16_t, uint64_t
from libc.string cimport memcpy

from rulewood._kernels.bits cimport lowest_bit

# Values of `Plan.answers`. 0 is a set that no transaction can hold.
cdef enum:
    EMPTY_SET = 1
    FIRST_NODE = 2


cdef struct Holders:
    const uint64_t *bits
    Py_ssize_t words
    const uint16_t *rows  # bit i stands for row `rows[i]`; or, where this is NULL, for row i
    Py_ssize_t n_all  # if these are all of `rows`, their number; else 0


# Called once for each distinct set that some row of the block holds.
ctypedef int (*Listener)(void *state, Py_ssize_t answer, const Holders *holders) except -1 nogil


cdef inline Py_ssize_t decode(const Holders *holders, uint16_t *out) noexcept nogil:
    """Writes the rows in ascending order, and gives their number."""
    cdef Py_ssize_t at, bit, n = 0
    cdef const uint16_t *rows = holders.rows
    cdef uint64_t word
    if holders.n_all:
        memcpy(out, rows, holders.n_all * sizeof(uint16_t))
        return holders.n_all
    for at in range(holders.words):
        word = holders.bits[at]
        while word:
            bit = at * 64 + lowest_bit(word)
            out[n] = <uint16_t>bit if rows == NULL else rows[bit]
            n += 1
            word &= word - 1
    return n
