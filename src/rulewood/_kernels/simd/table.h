/* Ends each instruction set's file: makes its table from that file's `count_operands`.
   The file defines RW_TABLE, RW_NAME and RW_FUNCTION (the attributes that its functions need) first. */

RW_FUNCTION static int64_t count(const uint64_t *a, size_t words) { return count_operands(1, a, a, a, words); }

RW_FUNCTION static int64_t count_and(const uint64_t *a, const uint64_t *b, size_t words) {
    return count_operands(2, a, b, b, words);
}

RW_FUNCTION static int64_t count_and3(const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words) {
    return count_operands(3, a, b, c, words);
}

/* Compilers vectorise this loop well for whatever RW_FUNCTION allows. */
RW_FUNCTION static void store_and(uint64_t *out, const uint64_t *a, const uint64_t *b, size_t words) {
    for (size_t i = 0; i < words; i++) out[i] = a[i] & b[i];
}

const rw_simd RW_TABLE = {RW_NAME, count, count_and, count_and3, store_and};
