/* Prints, for each instruction set, the words a second that one core can AND and count in its L1 cache. */
#include <stdio.h>
#include <time.h>

#include "simd.h"

enum { WORDS = 512, CALLS = 1000000 };
static _Alignas(64) uint64_t a[WORDS], b[WORDS];

int main(void) {
    const rw_simd *tables[RW_MAX_TABLES];
    int n_tables = rw_available(tables);
    for (int t = 0; t < n_tables; t++) {
        clock_t start = clock();
        for (int call = 0; call < CALLS; call++) b[call % WORDS] += (uint64_t)tables[t]->count_and(a, b, WORDS);
        printf("%s %g\n", tables[t]->name, (double)WORDS * CALLS * CLOCKS_PER_SEC / (double)(clock() - start));
    }
    return 0;
}
