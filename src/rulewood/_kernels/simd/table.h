/* Ends each instruction set's file: makes its table from that file's `count_operands`.
   The file defines RW_TABLE, RW_NAME, RW_WORD_NS, RW_FUNCTION (the attributes that its functions need) and
   RW_VECTOR_WORDS (the length from which `count_operands` beats a loop over words) first. */

RW_FUNCTION static int64_t count(const uint64_t *a, size_t words) { return count_operands(1, a, a, a, words); }

RW_FUNCTION static int64_t count_and(const uint64_t *a, const uint64_t *b, size_t words) {
    return count_operands(2, a, b, b, words);
}

RW_FUNCTION static int64_t count_and3(const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words) {
    return count_operands(3, a, b, c, words);
}

RW_FUNCTION static void count_runs(int32_t *__restrict counts, const uint64_t *a, const int32_t *stops, size_t n) {
    int64_t in_words = 0, before = 0;
    for (size_t i = 0, done = 0; i < n; i++) {
        const size_t last = (size_t)(stops[i] - 1) / 64;
        const uint64_t rest = a[last] << (-stops[i] & 63);
        in_words += count_operands(1, a + done, a, a, last - done);
        done = last;
        const int64_t up_to_stop = in_words + count_operands(1, &rest, a, a, 1);
        counts[i] = (int32_t)(up_to_stop - before);
        before = up_to_stop;
    }
}

/* Compilers vectorise this loop well for whatever RW_FUNCTION allows. */
RW_FUNCTION static void store_and(uint64_t *out, const uint64_t *a, const uint64_t *b, size_t words) {
    for (size_t i = 0; i < words; i++) out[i] = a[i] & b[i];
}

/* With a constant `words`, `a` stays in registers and the inner loop is gone. */
RW_FUNCTION RW_INLINE void
count_and_short(int32_t *__restrict counts, const uint64_t *a, const uint64_t *many, size_t n, size_t words) {
    for (size_t i = 0; i < n; i++) counts[i] = (int32_t)count_operands(2, a, many + i * words, a, words);
}

RW_FUNCTION static void
weigh_and_many(int32_t *counts, const uint64_t *a, const uint64_t *many, size_t n, const rw_shape *shape) {
    const size_t words = shape->words, plain = shape->plain;
    const uint8_t *shifts = shape->shifts;
    size_t i = 0;
    switch (plain == words ? words : 0) {
    case 1: count_and_short(counts, a, many, n, 1); return;
    case 2: count_and_short(counts, a, many, n, 2); return;
    case 3: count_and_short(counts, a, many, n, 3); return;
    case 4: count_and_short(counts, a, many, n, 4); return;
    }
    /* Bitsets too short for vectors go four at a time, to share the loop and the loads of `a`. */
    for (; i + 4 <= n && plain < RW_VECTOR_WORDS; i += 4, many += 4 * words) {
        int64_t totals[4] = {0, 0, 0, 0};
        for (size_t w = 0; w < plain; w++)
            for (size_t j = 0; j < 4; j++) totals[j] += count_operands(2, a + w, many + j * words + w, a, 1);
        for (size_t w = plain; w < words; w++)
            for (size_t j = 0; j < 4; j++)
                totals[j] += count_operands(2, a + w, many + j * words + w, a, 1) << shifts[w];
        for (size_t j = 0; j < 4; j++) counts[i + j] = (int32_t)totals[j];
    }
    for (; i < n; i++, many += words) {
        int64_t total = count_operands(2, a, many, a, plain);
        for (size_t w = plain; w < words; w++) total += count_operands(2, a + w, many + w, a, 1) << shifts[w];
        counts[i] = (int32_t)total;
    }
}

RW_FUNCTION static void store_and_many(uint64_t *__restrict out, const uint64_t *a, const uint64_t *many,
                                       const int32_t *picks, size_t n, size_t words) {
    for (size_t i = 0; i < n; i++, out += words) {
        const uint64_t *b = many + picks[i] * words;
        for (size_t w = 0; w < words; w++) out[w] = a[w] & b[w];
    }
}

RW_FUNCTION static void count_trie(int64_t *__restrict counts, uint64_t *__restrict held, const uint64_t *words,
                                   const int32_t *parents, const int32_t *items, size_t n) {
    counts[0] += count_operands(1, held, held, held, 1);
    for (size_t i = 1; i < n; i++) {
        const uint64_t word = held[parents[i]] & words[items[i]];
        held[i] = word;
        counts[i] += count_operands(1, &word, &word, &word, 1);
    }
}

#ifndef RW_HAS_TRANSPOSE
/* Byte by byte, and then a multiplication gathers one bit from each of eight bytes. */
RW_FUNCTION static void
transpose(uint64_t *out, const int32_t *places, const uint64_t *words, size_t n, uint64_t wanted) {
    const size_t octets = (n + 7) / 8;
    uint64_t plane[8];
    for (int shift = 0; shift < 64; shift += 8) {
        uint64_t bits = wanted >> shift & 0xff;
        for (size_t i = 0; bits && i < octets; i++) {
            plane[i] = 0;
            for (size_t j = 0; j < 8; j++) plane[i] |= (words[8 * i + j] >> shift & 0xff) << 8 * j;
        }
        for (; bits; bits &= bits - 1) {
            const int bit = rw_lowest_bit(bits);
            uint64_t column = 0;
            for (size_t i = 0; i < octets; i++)
                column |= (plane[i] >> bit & 0x0101010101010101u) * 0x0102040810204080u >> 56 << 8 * i;
            out[places[shift + bit]] = column;
        }
    }
}
#endif

#ifndef RW_HAS_BEST_CUTS
#define best_cuts NULL
#endif

const rw_simd RW_TABLE = {RW_NAME, RW_WORD_NS, count, count_and, count_and3, count_runs, store_and,
                          weigh_and_many, store_and_many, count_trie, transpose, best_cuts};
