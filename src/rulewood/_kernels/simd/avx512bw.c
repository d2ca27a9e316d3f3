/* For AVX-512 without its own count of bits, as on Skylake and Cascade Lake servers. */
#include "simd.h"
#ifdef RW_X86
#ifndef RW_EMULATED
#include <immintrin.h>
#endif

#define RW_TABLE rw_avx512bw
#define RW_NAME "avx512bw"
#define RW_WORD_NS 0.08
#define RW_VECTOR_WORDS 64
#define RW_FUNCTION RW_TARGET("avx2,avx512f,avx512bw,popcnt")

RW_FUNCTION RW_INLINE __m512i load(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t i) {
    __m512i bits = _mm512_loadu_si512(a + i);
    if (n > 1) bits = _mm512_and_si512(bits, _mm512_loadu_si512(b + i));
    if (n > 2) bits = _mm512_and_si512(bits, _mm512_loadu_si512(c + i));
    return bits;
}

/* The count of each 64-bit lane, by looking up each half byte. */
RW_FUNCTION RW_INLINE __m512i lane_counts(__m512i bits) {
    const __m512i counts = _mm512_set4_epi32(0x04030302, 0x03020201, 0x03020201, 0x02010100);
    const __m512i nibble = _mm512_set1_epi8(0x0f);
    __m512i low = _mm512_shuffle_epi8(counts, _mm512_and_si512(bits, nibble));
    __m512i high = _mm512_shuffle_epi8(counts, _mm512_and_si512(_mm512_srli_epi16(bits, 4), nibble));
    return _mm512_sad_epu8(_mm512_add_epi8(low, high), _mm512_setzero_si512());
}

/* Adds x and y to `digit` bit by bit, and returns the carries. 0xe8 is the majority of three, 0x96 their parity. */
RW_FUNCTION RW_INLINE __m512i add_bits(__m512i *digit, __m512i x, __m512i y) {
    __m512i carries = _mm512_ternarylogic_epi64(*digit, x, y, 0xe8);
    *digit = _mm512_ternarylogic_epi64(*digit, x, y, 0x96);
    return carries;
}

RW_FUNCTION RW_INLINE int64_t
count_operands(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words) {
    int64_t total = 0;
    size_t i = 0;
    if (words >= RW_VECTOR_WORDS) {
        /* As in avx2.c: carry-save adders leave one vector in eight to be counted. */
        __m512i ones = _mm512_setzero_si512(), twos = ones, fours = ones, sums = ones;
        int64_t lanes[8];
        for (; i + 64 <= words; i += 64) {
            __m512i carries[2];
            for (size_t half = 0, at = i; half < 2; half++, at += 32) {
                __m512i first = add_bits(&ones, load(n, a, b, c, at), load(n, a, b, c, at + 8));
                __m512i second = add_bits(&ones, load(n, a, b, c, at + 16), load(n, a, b, c, at + 24));
                carries[half] = add_bits(&twos, first, second);
            }
            sums = _mm512_add_epi64(sums, lane_counts(add_bits(&fours, carries[0], carries[1])));
        }
        sums = _mm512_add_epi64(_mm512_add_epi64(sums, sums), lane_counts(fours));
        sums = _mm512_add_epi64(_mm512_add_epi64(sums, sums), lane_counts(twos));
        sums = _mm512_add_epi64(_mm512_add_epi64(sums, sums), lane_counts(ones));
        for (; i + 8 <= words; i += 8) sums = _mm512_add_epi64(sums, lane_counts(load(n, a, b, c, i)));
        _mm512_storeu_si512(lanes, sums);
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
