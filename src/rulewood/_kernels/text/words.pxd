from libc.stdint cimport uint8_t, uint64_t


cdef inline uint64_t load_word(const uint8_t *at, Py_ssize_t available) noexcept nogil:
    """The next eight bytes, the first one lowest; zeros stand for those past `available`."""
    cdef uint64_t word = 0
    cdef Py_ssize_t i
    if available >= 8:
        # Compilers make one load of this, and it holds for either byte order.
        return (
            <uint64_t>at[0] | <uint64_t>at[1] << 8 | <uint64_t>at[2] << 16 | <uint64_t>at[3] << 24
            | <uint64_t>at[4] << 32 | <uint64_t>at[5] << 40 | <uint64_t>at[6] << 48 | <uint64_t>at[7] << 56
        )
    for i in range(available):
        word |= <uint64_t>at[i] << (8 * i)
    return word
