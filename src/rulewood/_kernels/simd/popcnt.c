#include "simd.h"
#ifdef RW_X86
#include <immintrin.h>

#define RW_TABLE rw_popcnt
#define RW_NAME "popcnt"
#define RW_WORD_NS 0.3
#define RW_VECTOR_WORDS 64
#define RW_FUNCTION RW_TARGET("popcnt")

RW_FUNCTION RW_INLINE int64_t
count_operands(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words) {
    /* Four sums, so that no addition waits for the one before. */
    int64_t sums[4] = {0, 0, 0, 0};
    size_t i = 0;
    for (; i + 4 <= words; i += 4)
        for (int lane = 0; lane < 4; lane++) sums[lane] += _mm_popcnt_u64(rw_word(n, a, b, c, i + lane));
    for (; i < words; i++) sums[0] += _mm_popcnt_u64(rw_word(n, a, b, c, i));
    return sums[0] + sums[1] + sums[2] + sums[3];
}

#include "table.h"
#endif
