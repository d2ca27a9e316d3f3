/* Counts, for every item at once, the rows of a bitset that lack it, and gives up once each item has too many.

   A row has four bits for each item, which are 1 if it lacks the item, so that fifteen rows add up without a carry.
   Item i is in the low half of byte i, or in the high half of byte i - width. */
#ifndef RW_ROW_MISSES_H
#define RW_ROW_MISSES_H

#include <string.h>

#include "simd.h"

#define RW_ROW_STRIDE 32
#define RW_ROWS_AT_ONCE 15

typedef struct {
    size_t width; /* bytes in a row: a multiple of RW_ROW_STRIDE */
    uint8_t *rows;
    const uint8_t *zeros; /* one more row */
    uint8_t *unwanted;    /* by item: 0xFF or 0 */
    uint8_t *misses;      /* by item: a lower bound on its misses, less `base` */
    int32_t base;
} rw_row_table;

/* Eight at a time, with filler, because a loop of exactly as many turns would be mispredicted. */
RW_INLINE int rw_list_rows(const uint8_t **out, uint64_t bits, const uint8_t *first, size_t width) {
    const int n = rw_bit_count(bits);
    for (; bits; out += 8)
        for (int at = 0; at < 8; at++, bits &= bits - 1)
            out[at] = first + (size_t)rw_lowest_bit(bits | (uint64_t)1 << 63) * width;
    return n;
}

/* Takes `taken` from each item's misses, which keeps them within a byte, and adds these rows'. Returns the fewest. */
RW_INLINE uint8_t rw_add_rows(uint8_t *__restrict misses, const uint8_t *__restrict unwanted, size_t width,
                              const uint8_t *const *rows, uint8_t taken) {
    const uint8_t most = 0xFF - RW_ROWS_AT_ONCE;
    const uint8_t *__restrict row[RW_ROWS_AT_ONCE];
    uint8_t *__restrict high_misses = misses + width;
    uint8_t fewest = 0xFF;
    for (int at = 0; at < RW_ROWS_AT_ONCE; at++) row[at] = rows[at];
    for (size_t i = 0; i < width / RW_ROW_STRIDE * RW_ROW_STRIDE; i++) {
        uint8_t sum = 0, low = misses[i] - taken, high = high_misses[i] - taken;
        for (int at = 0; at < RW_ROWS_AT_ONCE; at++) sum += row[at][i];
        misses[i] = low = (uint8_t)((low < most ? low : most) + (sum & 15)) | unwanted[i];
        high_misses[i] = high = (uint8_t)((high < most ? high : most) + (sum >> 4)) | unwanted[width + i];
        low = high < low ? high : low;
        fewest = low < fewest ? low : fewest;
    }
    return fewest;
}

RW_INLINE int rw_count_misses_here(rw_row_table *table, const uint64_t *bitset, int32_t n_rows, int32_t allowed) {
    const uint8_t *listed[2 * RW_ROWS_AT_ONCE + 64 + 8], *first = table->rows;
    int next = 0, n_listed = 0;
    uint8_t fewest = 0;
    memset(table->misses, 0, 2 * table->width);
    for (table->base = 0; n_rows > 0; n_rows -= RW_ROWS_AT_ONCE, next += RW_ROWS_AT_ONCE) {
        if (n_listed - next < RW_ROWS_AT_ONCE) {
            memmove(listed, listed + next, RW_ROWS_AT_ONCE * sizeof *listed);
            for (n_listed -= next, next = 0; n_listed < RW_ROWS_AT_ONCE && n_listed < n_rows; first += 64 * table->width)
                n_listed += rw_list_rows(listed + n_listed, *bitset++, first, table->width);
            for (int at = n_listed; at < RW_ROWS_AT_ONCE; at++) listed[at] = table->zeros;
        }
        table->base += fewest;
        fewest = rw_add_rows(table->misses, table->unwanted, table->width, listed + next, fewest);
        if (table->base + fewest > allowed) return 0;
    }
    return 1;
}

#ifdef RW_X86
RW_TARGET("avx2,popcnt")
static int rw_count_misses_avx2(rw_row_table *table, const uint64_t *bitset, int32_t n_rows, int32_t allowed) {
    return rw_count_misses_here(table, bitset, n_rows, allowed);
}
#endif

/* Returns whether a wanted item may have at most `allowed` misses in the bitset's `n_rows` rows. */
static int rw_count_misses(const rw_simd *simd, rw_row_table *table, const uint64_t *bitset, int32_t n_rows,
                           int32_t allowed) {
#ifdef RW_X86
    if (simd->name[0] == 'a') return rw_count_misses_avx2(table, bitset, n_rows, allowed); /* avx2 or avx512 */
#endif
    return rw_count_misses_here(table, bitset, n_rows, allowed);
}

#endif
