/* Counts, for many items at once, the rows of a bitset that lack each, and stops once all have too many misses.

   A row has a bit for each item, set if it lacks the item. The counters are bit-sliced: plane k holds bit k of
   every item's counter, and carry-save adders take sixteen rows at a time. */
#ifndef RW_ROW_MISSES_H
#define RW_ROW_MISSES_H

#include <string.h>

#include "simd.h"

#define RW_ROW_STRIDE 4
#define RW_ROWS_AT_ONCE 16
#define RW_LISTED 256
#define RW_PLANES 32

#if defined(__GNUC__) || defined(__clang__)
typedef uint64_t rw_lanes __attribute__((vector_size(8 * RW_ROW_STRIDE), aligned(8), may_alias));
#else
typedef uint64_t rw_lanes;
#endif

typedef struct {
    size_t width;        /* words in a row: a multiple of RW_ROW_STRIDE */
    uint64_t *rows;      /* after a first one of zeros */
    uint64_t *ruled_out; /* the items that are not wanted; afterwards, also those with too many misses */
    uint64_t *planes;    /* room for RW_PLANES rows */
} rw_row_table;

RW_INLINE uint64_t rw_list_two(uint32_t *out, uint64_t bits, uint32_t first, uint32_t step) {
    const uint64_t filler = (uint64_t)1 << 63, rest = bits & (bits - 1);
    out[0] = first + step * rw_lowest_bit(bits | filler);
    out[1] = first + step * rw_lowest_bit(rest | filler);
    return rest & (rest - 1);
}

/* Eight at a time, with filler, because a loop of exactly as many turns would be mispredicted. */
RW_INLINE int rw_list_rows(uint32_t *out, uint64_t bits, uint32_t first, uint32_t step) {
    const int n = rw_bit_count(bits);
    for (; bits; out += 8) {
        bits = rw_list_two(out + 2, rw_list_two(out, bits, first, step), first, step);
        bits = rw_list_two(out + 6, rw_list_two(out + 4, bits, first, step), first, step);
    }
    return n;
}

/* Adds a and b to a plane. The carries may take the place of either. */
RW_INLINE void rw_add_two(rw_lanes *carries, rw_lanes *plane, const rw_lanes *a, const rw_lanes *b) {
    const rw_lanes odd = *a ^ *b, both = *a & *b;
    *carries = both | (odd & *plane);
    *plane ^= odd;
}

RW_INLINE void rw_add_four(rw_lanes *carries, rw_lanes *low, const rw_lanes *table, const uint32_t *rows) {
    rw_lanes first, second;
    rw_add_two(&first, low, table + rows[0], table + rows[1]);
    rw_add_two(&second, low, table + rows[2], table + rows[3]);
    rw_add_two(carries, low + 1, &first, &second);
}

RW_INLINE void rw_add_eight(rw_lanes *carries, rw_lanes *low, const rw_lanes *table, const uint32_t *rows) {
    rw_lanes first, second;
    rw_add_four(&first, low, table, rows);
    rw_add_four(&second, low, table, rows + 4);
    rw_add_two(carries, low + 2, &first, &second);
}

/* Flags in `out` the counters that overflow. */
RW_INLINE void
rw_add_sixteen(rw_lanes *out, rw_lanes *planes, int n_planes, const rw_lanes *table, const uint32_t *rows) {
    rw_lanes low[4] = {planes[0], planes[1], planes[2], planes[3]}, carries, second;
    rw_add_eight(&carries, low, table, rows);
    rw_add_eight(&second, low, table, rows + 8);
    rw_add_two(&carries, low + 3, &carries, &second);
    planes[0] = low[0], planes[1] = low[1], planes[2] = low[2], planes[3] = low[3];
    for (int plane = 4; plane < n_planes; plane++) {
        planes[plane] ^= carries;
        carries &= ~planes[plane];
    }
    *out |= carries;
}

RW_INLINE int rw_count_rows(const rw_row_table *table, const uint64_t *bitset, int32_t n_rows, int32_t allowed) {
    const uint32_t width = (uint32_t)(table->width * 8 / sizeof(rw_lanes));
    const rw_lanes *rows = (const rw_lanes *)table->rows, zero = {0};
    rw_lanes *out = (rw_lanes *)table->ruled_out, *planes = (rw_lanes *)table->planes;
    uint32_t listed[RW_LISTED + 2 * RW_ROWS_AT_ONCE + 64], first = width;
    int n_planes = 0, next = 0, n_listed = 0;
    /* A counter starts so high that one miss too many overflows it. */
    for (; n_planes < 4 || allowed >> n_planes; n_planes++)
        for (size_t i = 0; i < width; i++)
            planes[i * RW_PLANES + n_planes] = zero + ((uint64_t)(allowed >> n_planes & 1) - 1);
    for (; n_rows > 0; n_rows -= RW_ROWS_AT_ONCE, next += RW_ROWS_AT_ONCE) {
        rw_lanes left = zero;
        uint64_t words[sizeof left / 8], any_left = 0;
        if (next >= RW_LISTED) {
            memmove(listed, listed + next, (n_listed -= next) * sizeof *listed);
            next = 0;
        }
        for (; n_listed - next < RW_ROWS_AT_ONCE && n_listed - next < n_rows; first += 64 * width)
            n_listed += rw_list_rows(listed + n_listed, *bitset++, first, width);
        if (n_rows < RW_ROWS_AT_ONCE) memset(listed + n_listed, 0, RW_ROWS_AT_ONCE * sizeof *listed);
        for (size_t i = 0; i < width; i++) {
            rw_add_sixteen(out + i, planes + i * RW_PLANES, n_planes, rows + i, listed + next);
            left |= ~out[i];
        }
        memcpy(words, &left, sizeof left);
        for (size_t i = 0; i < sizeof left / 8; i++) any_left |= words[i];
        if (!any_left) return 0;
    }
    return 1;
}

#ifdef RW_X86
RW_TARGET("avx2,popcnt")
static int rw_count_rows_avx2(const rw_row_table *table, const uint64_t *bitset, int32_t n_rows, int32_t allowed) {
    return rw_count_rows(table, bitset, n_rows, allowed);
}
#endif

/* Returns whether a wanted item has at most `allowed` misses in the bitset's `n_rows` rows. */
static int rw_count_misses(const rw_simd *simd, const rw_row_table *table, const uint64_t *bitset, int32_t n_rows,
                           int32_t allowed) {
#ifdef RW_X86
    if (simd->name[0] == 'a') return rw_count_rows_avx2(table, bitset, n_rows, allowed); /* avx2 or avx512 */
#endif
    return rw_count_rows(table, bitset, n_rows, allowed);
}

#endif
