/* Compares each table with a bit-by-bit count, without Python, so that it can run under an emulator.
   An argument names the table that must come out as the fastest. */
#include <stdio.h>
#include <string.h>

#include "simd.h"

enum { MOST_WORDS = 9000 };
static uint64_t a[MOST_WORDS + 1], b[MOST_WORDS + 1], c[MOST_WORDS + 1], out[MOST_WORDS + 1];

static uint64_t next_random(void) {
    static uint64_t state = 88172645463325252u;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}

static int64_t slow_count(const uint64_t *x, const uint64_t *y, const uint64_t *z, size_t words) {
    int64_t total = 0;
    for (size_t bit = 0; bit < 64 * words; bit++) total += (x[bit / 64] & y[bit / 64] & z[bit / 64]) >> bit % 64 & 1;
    return total;
}

/* The operands start one word in, so that they are not aligned. */
static int agrees(const rw_simd *table, size_t words) {
    const uint64_t *x = a + 1, *y = b + 1, *z = c + 1;
    out[words] = 42;
    table->store_and(out, x, y, words);
    for (size_t i = 0; i < words; i++)
        if (out[i] != (x[i] & y[i])) return 0;
    return out[words] == 42 && table->count(x, words) == slow_count(x, x, x, words) &&
           table->count_and(x, y, words) == slow_count(x, y, y, words) &&
           table->count_and3(x, y, z, words) == slow_count(x, y, z, words);
}

/* One bitset against six, of which the words from `plain` on weigh more. */
static int agrees_on_many(const rw_simd *table, size_t words, size_t plain) {
    static const int32_t picks[2] = {4, 1};
    uint8_t shifts[200];
    int32_t counts[6];
    const rw_shape shape = {words, plain, shifts};
    for (size_t w = 0; w < words; w++) shifts[w] = w < plain ? 0 : (uint8_t)(1 + w % 5);
    table->weigh_and_many(counts, a, b, 6, &shape);
    table->store_and_many(out, a, b, picks, 2, words);
    for (size_t i = 0; i < 6; i++)
        for (size_t w = 0; w < words; w++) {
            counts[i] -= (int32_t)(slow_count(a + w, a + w, b + i * words + w, 1) << shifts[w]);
            if (i < 2 && out[i * words + w] != (a[w] & b[picks[i] * words + w])) return 0;
        }
    return !(counts[0] | counts[1] | counts[2] | counts[3] | counts[4] | counts[5]);
}

static int agrees_on_runs(const rw_simd *table) {
    static const int32_t stops[7] = {1, 63, 64, 65, 640, 9000, 9001};
    int32_t counts[7];
    table->count_runs(counts, a, stops, 7);
    for (int run = 0, bit = 0; run < 7; run++) {
        for (; bit < stops[run]; bit++) counts[run] -= a[bit / 64] >> bit % 64 & 1;
        if (counts[run]) return 0;
    }
    return 1;
}

static int agrees_on_trie(const rw_simd *table) {
    static const int32_t parents[5] = {-1, 0, 1, 1, 0}, items[5] = {0, 3, 1, 2, 2};
    uint64_t held[5] = {a[0]};
    int64_t counts[5] = {0, 0, 0, 7, 0};
    table->count_trie(counts, held, b, parents, items, 5);
    return counts[0] == slow_count(a, a, a, 1) && counts[2] == slow_count(a, b + 3, b + 1, 1) &&
           counts[3] == 7 + slow_count(a, b + 3, b + 2, 1) && held[4] == (a[0] & b[2]);
}

static int agrees_on_transpose(const rw_simd *table, size_t n, uint64_t wanted) {
    int32_t places[64];
    for (int bit = 0; bit < 64; bit++) places[bit] = 63 - bit, out[bit] = 42;
    table->transpose(out, places, a + 1, n, wanted);
    for (int bit = 0; bit < 64; bit++)
        for (size_t i = 0; i < 64; i++) {
            const uint64_t found = out[63 - bit] >> i & 1, expected = a[1 + i] >> bit & 1;
            if (wanted >> bit & 1 ? (i < n ? found != expected : found > expected) : out[63 - bit] != 42) return 0;
        }
    return 1;
}

#ifdef RW_EMULATED
int rw_available(const rw_simd **found) {
    found[0] = &rw_avx512bw;
    found[1] = &rw_avx512;
    return 2;
}
#endif

int main(int argc, char **argv) {
    const rw_simd *tables[RW_MAX_TABLES];
    int n_tables = rw_available(tables), failures = 0;
    for (int all_ones = 0; all_ones < 2; all_ones++) {
        for (size_t i = 0; i <= MOST_WORDS; i++) {
            a[i] = all_ones ? ~(uint64_t)0 : next_random();
            b[i] = all_ones ? ~(uint64_t)0 : next_random();
            c[i] = all_ones ? ~(uint64_t)0 : next_random();
        }
        for (int t = 0; t < n_tables; t++) {
            for (size_t words = 0; words <= 200; words++) {
                failures += !agrees(tables[t], words);
                failures += !agrees_on_many(tables[t], words, words) + !agrees_on_many(tables[t], words, words / 2);
            }
            for (size_t n = 1; n <= 64; n++) failures += !agrees_on_transpose(tables[t], n, c[n]);
            failures += !agrees(tables[t], MOST_WORDS) + !agrees_on_trie(tables[t]) + !agrees_on_runs(tables[t]);
        }
    }
    failures += argc > 1 && strcmp(argv[1], tables[n_tables - 1]->name) != 0;
    for (int t = 0; t < n_tables; t++) printf("%s ", tables[t]->name);
    printf("%s\n", failures ? "FAILED" : "agree");
    return failures != 0;
}
