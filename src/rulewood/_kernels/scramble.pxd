from libc.stdint cimport uint64_t


cdef inline uint64_t scrambled(uint64_t number) noexcept nogil:
    """The SplitMix64 output for this position: a hash of one number, or a random stream from a counter."""
    number = (number + 1) * 0x9E3779B97F4A7C15ULL
    number = (number ^ (number >> 30)) * 0xBF58476D1CE4E5B9ULL
    number = (number ^ (number >> 27)) * 0x94D049BB133111EBULL
    return number ^ (number >> 31)
