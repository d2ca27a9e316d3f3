/* Counts rules with CRoaring. It is linked to the copy inside pyroaring, which ships no header. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct roaring_bitmap_s bitmap;
bitmap *roaring_bitmap_of_ptr(size_t n, const uint32_t *rows);
bool roaring_bitmap_run_optimize(bitmap *a);
bitmap *roaring_bitmap_and(const bitmap *a, const bitmap *b);
void roaring_bitmap_and_inplace(bitmap *a, const bitmap *b);
uint64_t roaring_bitmap_and_cardinality(const bitmap *a, const bitmap *b);
uint64_t roaring_bitmap_get_cardinality(const bitmap *a);
void roaring_bitmap_free(const bitmap *a);

void build(bitmap **tidsets, const int64_t *offsets, const uint32_t *rows, int64_t n_items) {
    for (int64_t item = 0; item < n_items; item++) {
        tidsets[item] = roaring_bitmap_of_ptr((size_t)(offsets[item + 1] - offsets[item]), rows + offsets[item]);
        roaring_bitmap_run_optimize(tidsets[item]);
    }
}

/* A rule is its antecedent, rarest item first, and then its consequent. Each gets three counts. */
void count(bitmap *const *tidsets, const int64_t *sizes, const int64_t *offsets, const int32_t *items,
           int64_t *counts, int64_t first, int64_t stop) {
    for (int64_t rule = first; rule < stop; rule++) {
        const int32_t *item = items + offsets[rule], *consequent = items + offsets[rule + 1] - 1;
        bitmap *made = item + 1 < consequent ? roaring_bitmap_and(tidsets[item[0]], tidsets[item[1]]) : NULL;
        for (const int32_t *other = item + 2; other < consequent; other++)
            roaring_bitmap_and_inplace(made, tidsets[*other]);
        counts[3 * rule] = (int64_t)roaring_bitmap_and_cardinality(made ? made : tidsets[*item], tidsets[*consequent]);
        counts[3 * rule + 1] = made ? (int64_t)roaring_bitmap_get_cardinality(made) : sizes[*item];
        counts[3 * rule + 2] = sizes[*consequent];
        if (made) roaring_bitmap_free(made);
    }
}
