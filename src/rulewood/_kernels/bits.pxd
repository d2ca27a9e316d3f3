from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "bits.h" nogil:
    int lowest_bit "rw_lowest_bit"(uint64_t word) noexcept
    int bit_count "rw_bit_count"(uint64_t word) noexcept
    int64_t fetch_add "rw_fetch_add"(int64_t *counter, int64_t amount) noexcept
    bint stopped "rw_stopped"(const int32_t *flag) noexcept
    void prefetch "RW_PREFETCH"(const void *address) noexcept
