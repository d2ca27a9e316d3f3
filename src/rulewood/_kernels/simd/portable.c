#include "simd.h"

#define RW_TABLE rw_portable
#define RW_NAME "portable"
#define RW_WORD_NS 0.8
#define RW_VECTOR_WORDS 64
#define RW_FUNCTION

RW_INLINE int64_t count_operands(int n, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words) {
    int64_t total = 0;
    for (size_t i = 0; i < words; i++) total += rw_bit_count(rw_word(n, a, b, c, i));
    return total;
}

#include "table.h"
