/* The best cuts of four columns at once, one in each lane. Every sum is taken in the order of the scan of one
   column (trees/grower/criteria.pxi), so the results agree to the last bit. */
#define RW_HAS_BEST_CUTS

typedef struct {
    __m256d weight, first, second;
} moments;

/* Zeros for an empty bin, where a subtraction may have left rounding error. */
RW_FUNCTION RW_INLINE moments load_moments(const rw_cuts *cuts, int32_t bin) {
    const double *at[RW_LANES];
    for (int k = 0; k < RW_LANES; k++) at[k] = cuts->moments[k] + 3 * (bin < cuts->n_bins[k] ? bin : cuts->n_bins[k]);
    const __m256d even = _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd(at[0])), _mm_loadu_pd(at[2]), 1);
    const __m256d odd = _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd(at[1])), _mm_loadu_pd(at[3]), 1);
    const __m256d weight = _mm256_unpacklo_pd(even, odd);
    const __m256d held = _mm256_cmp_pd(weight, _mm256_setzero_pd(), _CMP_GT_OQ);
    const moments loaded = {weight, _mm256_and_pd(held, _mm256_unpackhi_pd(even, odd)),
                            _mm256_and_pd(held, _mm256_setr_pd(at[0][2], at[1][2], at[2][2], at[3][2]))};
    return loaded;
}

RW_FUNCTION RW_INLINE void add_moments(moments *sum, const moments *part) {
    sum->weight = _mm256_add_pd(sum->weight, part->weight);
    sum->first = _mm256_add_pd(sum->first, part->first);
    sum->second = _mm256_add_pd(sum->second, part->second);
}

/* Weight times standard deviation. */
RW_FUNCTION RW_INLINE __m256d spreads(const moments *sum, __m256d noise) {
    const __m256d squared =
        _mm256_sub_pd(_mm256_mul_pd(sum->weight, sum->second), _mm256_mul_pd(sum->first, sum->first));
    return _mm256_sqrt_pd(
        _mm256_and_pd(squared, _mm256_cmp_pd(squared, _mm256_mul_pd(noise, sum->weight), _CMP_GT_OQ)));
}

/* The lanes in which `side` and the rest of `total` both weigh enough. */
RW_FUNCTION RW_INLINE __m256d balanced(__m256d side, __m256d total, __m256d least) {
    return _mm256_cmp_pd(_mm256_min_pd(side, _mm256_sub_pd(total, side)), least, _CMP_GE_OQ);
}

RW_FUNCTION static void best_cuts(rw_cuts *cuts) {
    const __m256d zero = _mm256_setzero_pd(), noise = _mm256_set1_pd(cuts->noise);
    const __m256d total = _mm256_set1_pd(cuts->weight), least = _mm256_set1_pd(cuts->least);
    const __m256d margin = _mm256_set1_pd(cuts->margin);
    const moments none = {zero, zero, zero};
    moments bins[RW_CUT_BINS], sum = none;
    __m256d above[RW_CUT_BINS], bar = _mm256_set1_pd(HUGE_VAL), cost = zero, best = _mm256_set1_pd(-1);
    int32_t n_bins = 0, first = 0, stop = 0;
    for (int k = 0; k < RW_LANES; k++) n_bins = cuts->n_bins[k] > n_bins ? cuts->n_bins[k] : n_bins;
    /* Roots take most of the time, so they are left out where no lane can be cut. */
    for (int32_t bin = n_bins - 1; bin >= 0; bin--) {
        above[bin] = zero;
        if (_mm256_movemask_pd(balanced(sum.weight, total, least))) {
            above[bin] = spreads(&sum, noise);
            first = bin;
            stop = stop ? stop : bin + 1;
        }
        const moments own = load_moments(cuts, bin);
        bins[bin].weight = own.weight;
        bins[bin].first = own.first;
        bins[bin].second = own.second;
        add_moments(&sum, &own);
    }
    sum = none;
    for (int32_t bin = 0; bin < first; bin++) add_moments(&sum, bins + bin);
    for (int32_t bin = first; bin < stop; bin++) {
        add_moments(&sum, bins + bin);
        /* After an empty bin the cost is the one before it, which is never below the bar. */
        const __m256d own = _mm256_add_pd(spreads(&sum, noise), above[bin]);
        const __m256d better = _mm256_and_pd(balanced(sum.weight, total, least), _mm256_cmp_pd(own, bar, _CMP_LT_OQ));
        bar = _mm256_blendv_pd(bar, _mm256_sub_pd(own, margin), better);
        cost = _mm256_blendv_pd(cost, own, better);
        best = _mm256_blendv_pd(best, _mm256_set1_pd(bin), better);
    }
    _mm256_storeu_pd(cuts->costs, cost);
    _mm_storeu_si128((__m128i *)cuts->lows, _mm256_cvtpd_epi32(best));
}
