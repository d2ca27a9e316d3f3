/* `transpose` for AVX2 and AVX-512: bytes are transposed by shuffles, and then bits by taking each byte's top one. */

#define RW_HAS_TRANSPOSE

/* planes[p] = byte p of each of 32 words. */
RW_FUNCTION RW_INLINE void byte_planes(__m256i *planes, const uint64_t *words) {
    const __m256i interleave = _mm256_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15,
                                                0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
    __m256i twos[8], fours[8], eights[8];
    for (int i = 0; i < 8; i++) {
        const __m128i low = _mm_loadu_si128((const __m128i *)(words + 2 * i));
        const __m128i high = _mm_loadu_si128((const __m128i *)(words + 16 + 2 * i));
        twos[i] = _mm256_shuffle_epi8(_mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1), interleave);
    }
    for (int i = 0; i < 8; i += 2) {
        fours[i] = _mm256_unpacklo_epi16(twos[i], twos[i + 1]);
        fours[i + 1] = _mm256_unpackhi_epi16(twos[i], twos[i + 1]);
    }
    for (int i = 0; i < 4; i++) {
        const int from = i / 2 * 4 + i % 2;
        eights[2 * i] = _mm256_unpacklo_epi32(fours[from], fours[from + 2]);
        eights[2 * i + 1] = _mm256_unpackhi_epi32(fours[from], fours[from + 2]);
    }
    for (int i = 0; i < 4; i++) {
        planes[2 * i] = _mm256_unpacklo_epi64(eights[i], eights[i + 4]);
        planes[2 * i + 1] = _mm256_unpackhi_epi64(eights[i], eights[i + 4]);
    }
}

RW_FUNCTION RW_INLINE uint64_t bit_plane(const __m256i *planes, int bit) {
    return (uint32_t)_mm256_movemask_epi8(_mm256_sll_epi64(planes[bit >> 3], _mm_cvtsi32_si128(~bit & 7)));
}

RW_FUNCTION static void
transpose(uint64_t *out, const int32_t *places, const uint64_t *words, size_t n, uint64_t wanted) {
    __m256i low[8], high[8];
    byte_planes(low, words);
    if (n <= 32) {
        for (; wanted; wanted &= wanted - 1) out[places[rw_lowest_bit(wanted)]] = bit_plane(low, rw_lowest_bit(wanted));
        return;
    }
    byte_planes(high, words + 32);
    for (; wanted; wanted &= wanted - 1) {
        const int bit = rw_lowest_bit(wanted);
        out[places[bit]] = bit_plane(low, bit) | bit_plane(high, bit) << 32;
    }
}
