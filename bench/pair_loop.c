/* The yardstick for discover: a plain loop that counts every pair, on one core. Baskets ascend. */
#include <stdint.h>

void count_pairs(const int64_t *offsets, int64_t n_baskets, const int32_t *items, uint32_t *triangle) {
    for (int64_t basket = 0; basket < n_baskets; basket++) {
        for (int64_t later = offsets[basket]; later < offsets[basket + 1]; later++) {
            uint32_t *row = triangle + (int64_t)items[later] * (items[later] - 1) / 2;
            for (int64_t earlier = offsets[basket]; earlier < later; earlier++) {
                row[items[earlier]]++;
            }
        }
    }
}
