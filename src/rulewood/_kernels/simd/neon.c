#include "simd.h"
#ifdef RW_ARM
#include <arm_neon.h>

#define RW_TABLE rw_neon
#define RW_NAME "neon"
#define RW_WORD_NS 0.15
#define RW_VECTOR_WORDS 8
#define RW_FUNCTION

RW_INLINE uint8x16_t byte_counts(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t i) {
    uint64x2_t bits = vld1q_u64(a + i);
    if (n > 1) bits = vandq_u64(bits, vld1q_u64(b + i));
    if (n > 2) bits = vandq_u64(bits, vld1q_u64(c + i));
    return vcntq_u8(vreinterpretq_u8_u64(bits));
}

RW_INLINE int64_t count_operands(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words) {
    int64_t total = 0;
    size_t i = 0;
    while (i + 8 <= words) {
        /* A round adds at most 64 to a 16-bit lane, so 1,000 rounds cannot overflow it. */
        uint16x8_t sums = vdupq_n_u16(0);
        for (int round = 0; round < 1000 && i + 8 <= words; round++, i += 8) {
            uint8x16_t low = vaddq_u8(byte_counts(n, a, b, c, i), byte_counts(n, a, b, c, i + 2));
            uint8x16_t high = vaddq_u8(byte_counts(n, a, b, c, i + 4), byte_counts(n, a, b, c, i + 6));
            sums = vpadalq_u8(sums, vaddq_u8(low, high));
        }
        total += vaddlvq_u16(sums);
    }
    for (; i < words; i++) total += vaddv_u8(vcnt_u8(vcreate_u8(rw_word(n, a, b, c, i))));
    return total;
}

#include "table.h"
#endif
