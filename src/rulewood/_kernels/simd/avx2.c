#include "simd.h"
#ifdef RW_X86
#include <immintrin.h>
#include <math.h>

#define RW_TABLE rw_avx2
#define RW_NAME "avx2"
#define RW_WORD_NS 0.12
#define RW_VECTOR_WORDS 64
#define RW_FUNCTION RW_TARGET("avx2,popcnt")

RW_FUNCTION RW_INLINE __m256i load(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t i) {
    __m256i bits = _mm256_loadu_si256((const __m256i *)(a + i));
    if (n > 1) bits = _mm256_and_si256(bits, _mm256_loadu_si256((const __m256i *)(b + i)));
    if (n > 2) bits = _mm256_and_si256(bits, _mm256_loadu_si256((const __m256i *)(c + i)));
    return bits;
}

/* The count of each 64-bit lane, by looking up each half byte. */
RW_FUNCTION RW_INLINE __m256i lane_counts(__m256i bits) {
    const __m256i counts = _mm256_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4,
                                            0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
    const __m256i nibble = _mm256_set1_epi8(0x0f);
    __m256i low = _mm256_shuffle_epi8(counts, _mm256_and_si256(bits, nibble));
    __m256i high = _mm256_shuffle_epi8(counts, _mm256_and_si256(_mm256_srli_epi16(bits, 4), nibble));
    return _mm256_sad_epu8(_mm256_add_epi8(low, high), _mm256_setzero_si256());
}

/* Adds x and y to `digit` bit by bit, and returns the carries. */
RW_FUNCTION RW_INLINE __m256i add_bits(__m256i *digit, __m256i x, __m256i y) {
    __m256i odd = _mm256_xor_si256(x, y);
    __m256i carries = _mm256_or_si256(_mm256_and_si256(x, y), _mm256_and_si256(odd, *digit));
    *digit = _mm256_xor_si256(odd, *digit);
    return carries;
}

RW_FUNCTION RW_INLINE int64_t
count_operands(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words) {
    int64_t total = 0;
    size_t i = 0;
    if (words >= RW_VECTOR_WORDS) {
        /* Harley and Seal's method: carry-save adders leave one vector in eight to be counted. */
        __m256i ones = _mm256_setzero_si256(), twos = ones, fours = ones, sums = ones;
        int64_t lanes[4];
        for (; i + 32 <= words; i += 32) {
            __m256i carries[2];
            for (size_t half = 0, at = i; half < 2; half++, at += 16) {
                __m256i first = add_bits(&ones, load(n, a, b, c, at), load(n, a, b, c, at + 4));
                __m256i second = add_bits(&ones, load(n, a, b, c, at + 8), load(n, a, b, c, at + 12));
                carries[half] = add_bits(&twos, first, second);
            }
            sums = _mm256_add_epi64(sums, lane_counts(add_bits(&fours, carries[0], carries[1])));
        }
        sums = _mm256_add_epi64(_mm256_add_epi64(sums, sums), lane_counts(fours));
        sums = _mm256_add_epi64(_mm256_add_epi64(sums, sums), lane_counts(twos));
        sums = _mm256_add_epi64(_mm256_add_epi64(sums, sums), lane_counts(ones));
        _mm256_storeu_si256((__m256i *)lanes, sums);
        total = lanes[0] + lanes[1] + lanes[2] + lanes[3];
    }
    for (; i < words; i++) total += _mm_popcnt_u64(rw_word(n, a, b, c, i));
    return total;
}

#include "avx2_cuts.h"
#include "avx2_transpose.h"
#include "table.h"
#endif
