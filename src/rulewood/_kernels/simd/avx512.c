#include "simd.h"
#ifdef RW_X86
#ifndef RW_EMULATED
#include <immintrin.h>
#endif

#define RW_TABLE rw_avx512
#define RW_NAME "avx512"
#define RW_WORD_NS 0.06
#define RW_VECTOR_WORDS 16
#define RW_FUNCTION RW_TARGET("avx2,avx512f,avx512vpopcntdq,popcnt")

RW_FUNCTION RW_INLINE __m512i
lane_counts(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t i) {
    __m512i bits = _mm512_loadu_si512(a + i);
    if (n > 1) bits = _mm512_and_si512(bits, _mm512_loadu_si512(b + i));
    if (n > 2) bits = _mm512_and_si512(bits, _mm512_loadu_si512(c + i));
    return _mm512_popcnt_epi64(bits);
}

RW_FUNCTION RW_INLINE int64_t
count_operands(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words) {
    int64_t total = 0;
    size_t i = 0;
    if (words >= 8) {
        __m512i even = _mm512_setzero_si512(), odd = even;
        int64_t lanes[8];
        for (; i + 16 <= words; i += 16) {
            even = _mm512_add_epi64(even, lane_counts(n, a, b, c, i));
            odd = _mm512_add_epi64(odd, lane_counts(n, a, b, c, i + 8));
        }
        if (i + 8 <= words) {
            even = _mm512_add_epi64(even, lane_counts(n, a, b, c, i));
            i += 8;
        }
        _mm512_storeu_si512(lanes, _mm512_add_epi64(even, odd));
        for (int lane = 0; lane < 8; lane++) total += lanes[lane];
    }
    for (; i < words; i++) total += _mm_popcnt_u64(rw_word(n, a, b, c, i));
    return total;
}

#ifndef RW_EMULATED
#include <math.h>

#include "avx2_cuts.h"
#include "avx2_transpose.h"
#endif
#include "table.h"
#endif
