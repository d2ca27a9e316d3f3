/* The operations that each instruction set provides. Pointers need no alignment. */
#ifndef RW_SIMD_H
#define RW_SIMD_H

#include "bits.h"

#if defined(__x86_64__) || defined(_M_X64)
#define RW_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define RW_ARM 1
#endif

/* GCC and clang compile one function for a newer CPU when told to; MSVC always allows it. */
#if defined(RW_EMULATED) || (defined(_MSC_VER) && !defined(__clang__))
#define RW_TARGET(features)
#else
#define RW_TARGET(features) __attribute__((target(features)))
#endif

#if defined(_MSC_VER) && !defined(__clang__)
#define RW_INLINE static __forceinline
#else
#define RW_INLINE static inline __attribute__((always_inline))
#endif

/* Bitsets of `words` words each. A bit of the first `plain` words counts once, and a bit of any later
   word w counts 1 << shifts[w] times. */
typedef struct {
    size_t words, plain;
    const uint8_t *shifts;
} rw_shape;

/* The histograms of a few numeric columns at one node of a regression tree, and their best cuts. */
#define RW_LANES 4
#define RW_CUT_BINS 256
typedef struct {
    const double *moments[RW_LANES]; /* each bin's weight, sum and sum of squares; an empty bin follows the last */
    int32_t n_bins[RW_LANES];        /* below RW_CUT_BINS */
    double weight;                   /* the node's; sums of weights must be exact */
    double least;                    /* the weight that each side needs; above 0 */
    double margin;                   /* by which a later cut must win */
    double noise;                    /* a sum of squared deviations this small is rounding error */
    int32_t lows[RW_LANES];          /* the last bin below each cut, or -1 if there is no cut */
    double costs[RW_LANES];          /* weight times standard deviation, of both sides together */
} rw_cuts;

typedef struct {
    const char *name;
    /* Roughly the nanoseconds that `count_and` takes for a word, to choose between methods. */
    double word_ns;
    /* The number of bits set in a, in a & b, and in a & b & c. */
    int64_t (*count)(const uint64_t *a, size_t words);
    int64_t (*count_and)(const uint64_t *a, const uint64_t *b, size_t words);
    int64_t (*count_and3)(const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t words);
    /* counts[i] = the number of bits set in a from bit stops[i - 1], or 0, to before bit stops[i]. */
    void (*count_runs)(int32_t *counts, const uint64_t *a, const int32_t *stops, size_t n);
    /* out = a & b; out may be a. */
    void (*store_and)(uint64_t *out, const uint64_t *a, const uint64_t *b, size_t words);
    /* counts[i] = the weight of a & (bitset i of the n that lie end to end in `many`). */
    void (*weigh_and_many)(int32_t *counts, const uint64_t *a, const uint64_t *many, size_t n,
                           const rw_shape *shape);
    /* Bitset i of `out` = a & (bitset picks[i] of `many`). */
    void (*store_and_many)(uint64_t *out, const uint64_t *a, const uint64_t *many, const int32_t *picks,
                           size_t n, size_t words);
    /* One word down a trie of n nodes: held[i] = held[parents[i]] & words[items[i]] for i from 1, and the bits
       of each held[i] are added to counts[i]. */
    void (*count_trie)(int64_t *counts, uint64_t *held, const uint64_t *words, const int32_t *parents,
                       const int32_t *items, size_t n);
    /* For each bit b of `wanted`: bit i of out[places[b]] = bit b of words[i], for i below n. All 64 words may be
       read: a later bit is either 0 or that of its word. */
    void (*transpose)(uint64_t *out, const int32_t *places, const uint64_t *words, size_t n, uint64_t wanted);
    /* Sets `lows` and `costs`. NULL where the vectors are too narrow to beat a scan of one column at a time. */
    void (*best_cuts)(rw_cuts *cuts);
} rw_simd;

extern const rw_simd rw_portable, rw_popcnt, rw_avx2, rw_avx512bw, rw_avx512, rw_neon;

/* Fills `found` with the tables that this CPU can run, slowest first, and returns their number. */
#define RW_MAX_TABLES 5
int rw_available(const rw_simd **found);

/* Word i of the AND of the first `operands` of a, b and c; a constant `operands` folds away. */
RW_INLINE uint64_t rw_word(int operands, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t i) {
    return a[i] & (operands > 1 ? b[i] : ~(uint64_t)0) & (operands > 2 ? c[i] : ~(uint64_t)0);
}

#endif
