/* Expands a segment of a result log with AVX2: the same itemsets, in the same order, as expansion.pxd.

   The path is held sorted in up to four vectors, beside a mask of its optional items. An itemset is then one
   permutation of each vector. Place p of the path is bit 31 - p of a mask. */
#ifndef RW_SUBSETS_AVX2_H
#define RW_SUBSETS_AVX2_H

#include <string.h>

#include "simd.h"

#define RW_LONGEST_PATH 32

typedef struct {
    const int32_t *steps; /* position, entry and count of each */
    int64_t n_steps;
    int32_t *codes; /* of the whole result */
    int64_t first_code, last_code;
    int64_t *ends, *counts; /* of the segment's first itemset */
    const int32_t *stop;
} rw_segment;

#ifdef RW_X86
#include <immintrin.h>

#define RW_AVX2 RW_TARGET("avx2,popcnt")

/* For each byte of a mask, the places that it keeps. */
static int32_t rw_kept_places[256][8];

static void rw_prepare_avx2(void) {
    for (int mask = 0; mask < 256; mask++)
        for (int place = 0, n = 0; place < 8; place++)
            if (mask & (128 >> place)) rw_kept_places[mask][n++] = place;
}

static int rw_has_avx2(const rw_simd *simd) { return strncmp(simd->name, "avx", 3) == 0; }

/* Returns the place of `code` in `out`. Unused places hold INT32_MAX. */
RW_AVX2 RW_INLINE int rw_insert(int vectors, __m256i *out, const __m256i *sorted, int32_t code) {
    const __m256i added = _mm256_set1_epi32(code), rotation = _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6);
    __m256i before = added;
    int place = 0;
    for (int v = 0; v < vectors; v++) {
        const __m256i rotated = _mm256_permutevar8x32_epi32(sorted[v], rotation);
        const __m256i shifted = _mm256_blend_epi32(rotated, before, 1);
        place += _mm_popcnt_u32(_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(added, sorted[v]))));
        out[v] = _mm256_min_epi32(_mm256_max_epi32(shifted, added), sorted[v]);
        before = rotated;
    }
    return place;
}

/* Writes up to eight codes more than the mask keeps. */
RW_AVX2 RW_INLINE void rw_compress(int vectors, int32_t *out, const __m256i *sorted, uint32_t mask) {
    for (int v = 0; v < vectors; v++) {
        const uint32_t kept = (mask >> (24 - 8 * v)) & 255;
        const __m256i places = _mm256_loadu_si256((const __m256i *)rw_kept_places[kept]);
        _mm256_storeu_si256((__m256i *)out, _mm256_permutevar8x32_epi32(sorted[v], places));
        out += _mm_popcnt_u32(kept);
    }
}

RW_AVX2 RW_INLINE void rw_expand(int vectors, rw_segment segment) {
    __m256i paths[RW_LONGEST_PATH + 1][4], path[4];
    uint32_t optionals[RW_LONGEST_PATH + 1] = {0};
    int32_t spare[RW_LONGEST_PATH];
    int64_t n_codes = segment.first_code;
    for (int v = 0; v < vectors; v++) paths[0][v] = _mm256_set1_epi32(INT32_MAX);
    for (const int32_t *step = segment.steps; step < segment.steps + 3 * segment.n_steps; step += 3) {
        const int32_t position = step[0], entry = step[1], count = step[2];
        const int place = rw_insert(vectors, path, paths[position], entry < 0 ? ~entry : entry);
        const uint32_t moved = optionals[position] & (UINT32_MAX >> place);
        const uint32_t optional = (optionals[position] ^ moved) | moved >> 1 | ((uint32_t)entry & 1u << 31) >> place;
        const uint32_t fixed = (UINT32_MAX << (31 - position)) ^ optional;
        uint32_t chosen = 0;
        for (int v = 0; v < vectors; v++) paths[position + 1][v] = path[v];
        optionals[position + 1] = optional;
        if (!count) continue;
        do {
            const int size = _mm_popcnt_u32(fixed | chosen);
            if (n_codes + RW_LONGEST_PATH <= segment.last_code) {
                rw_compress(vectors, segment.codes + n_codes, path, fixed | chosen);
            } else { /* what follows is another thread's */
                rw_compress(vectors, spare, path, fixed | chosen);
                memcpy(segment.codes + n_codes, spare, size * sizeof(int32_t));
            }
            if (rw_stopped(segment.stop)) return;
            *segment.ends++ = n_codes += size;
            *segment.counts++ = count;
            chosen = (chosen - optional) & optional;
        } while (chosen);
    }
}

RW_AVX2 static void rw_expand_avx2(const rw_segment *segment, int longest) {
    if (longest <= 16) rw_expand(2, *segment);
    else if (longest <= 24) rw_expand(3, *segment);
    else rw_expand(4, *segment);
}
#else
static void rw_prepare_avx2(void) {}
static int rw_has_avx2(const rw_simd *simd) { return 0; }
static void rw_expand_avx2(const rw_segment *segment, int longest) {}
#endif

#endif
