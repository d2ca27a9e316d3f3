/* Word-sized helpers that every compiler and CPU can run. */
#ifndef RW_BITS_H
#define RW_BITS_H

#include <stddef.h>
#include <stdint.h>

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define RW_PREFETCH(address) ((void)(address))
/* The position of the lowest set bit; `word` must not be 0. */
static __inline int rw_lowest_bit(uint64_t word) {
    unsigned long position;
    _BitScanForward64(&position, word);
    return (int)position;
}
#else
#define RW_PREFETCH(address) __builtin_prefetch(address)
static inline int rw_lowest_bit(uint64_t word) { return __builtin_ctzll(word); }
#endif

static inline int rw_bit_count(uint64_t word) {
    word -= (word >> 1) & 0x5555555555555555u;
    word = (word & 0x3333333333333333u) + ((word >> 2) & 0x3333333333333333u);
    word = (word + (word >> 4)) & 0x0f0f0f0f0f0f0f0fu;
    return (int)((word * 0x0101010101010101u) >> 56);
}

/* Adds to a counter that threads share, and returns its value from before. */
static inline int64_t rw_fetch_add(int64_t *counter, int64_t amount) {
#if defined(_MSC_VER) && !defined(__clang__)
    return _InterlockedExchangeAdd64(counter, amount);
#else
    return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
#endif
}

/* Another thread raises the flag, so it must be read afresh each time. */
static inline int rw_stopped(const int32_t *flag) { return *(const volatile int32_t *)flag; }

#endif
