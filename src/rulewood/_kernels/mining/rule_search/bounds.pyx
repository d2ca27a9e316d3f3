"""What a rule must reach to be wanted, during one round of the search."""

import numpy as np

from libc.stdint cimport INT32_MAX, uint8_t

# With more transactions, a product of two counts may be rounded.
cdef int64_t EXACT_PRODUCTS = 1 << 26


cdef class Bounds:
    """For rules of at least `min_size` items that must beat the `cutoffs`.

    `min_counts` has, by code, a count that any such rule with that item in its consequent reaches.
    """

    def __init__(self, query, cutoffs, item_counts, int64_t n, min_counts, int64_t min_size):
        cdef Limits *limits = &self.limits
        cdef const uint8_t[::1] in_consequent = query.items.in_consequent.view(np.uint8)
        cdef const int64_t[::1] floors = min_counts
        self._arrays = []
        limits.measure = <Measure><int>(None, "leverage", "support", "confidence", "lift", "value").index(
            cutoffs.measure
        )
        limits.n, limits.min_count = n, min_counts.min(initial=INT32_MAX)
        limits.one_consequent = query.max_consequent == 1
        limits.min_confidence, limits.min_lift = query.min_confidence, query.min_plain_lift
        limits.lift_margin = 1 if n <= EXACT_PRODUCTS else 1 + 1e-15
        limits.item_counts = <const int64_t *>self._hold(item_counts, np.int64)
        limits.scores = <const double *>self._hold(cutoffs.scores, np.float64)
        limits.counts = <const int64_t *>self._hold(cutoffs.counts, np.int64)
        limits.sizes = <const int64_t *>self._hold(cutoffs.sizes, np.int64)
        limits.offsets = <const int64_t *>self._hold(cutoffs.antecedents.offsets, np.int64)
        limits.codes = <const int32_t *>self._hold(cutoffs.antecedents.codes, np.int32)
        limits.overall_cutoff = cutoffs.overall
        limits.consequent_cutoffs = <const int32_t *>self._hold(cutoffs.by_consequent, np.int32)
        limits.antecedent_cutoffs = <const int32_t *>self._hold(cutoffs.by_antecedent, np.int32)

        self.needs = np.full(len(item_counts), INT32_MAX, np.int32)
        cdef int32_t[::1] needs = self.needs
        cdef int32_t code, least = INT32_MAX
        for code in range(needs.shape[0]):
            if in_consequent[code] and limits.item_counts[code] >= floors[code]:
                needs[code] = _least_count(limits, code, floors[code], min_size)
                least = min(least, needs[code])
        limits.needs, limits.min_count = &needs[0], least

    cdef const void *_hold(self, array, dtype) except NULL:
        held = np.ascontiguousarray(array if len(array) else [0], dtype)
        cdef const uint8_t[::1] memory = held.view(np.uint8)
        self._arrays.append(held)
        return &memory[0]

    @property
    def min_count(self):
        """The least count of any wanted rule; more than any count if none is wanted."""
        return self.limits.min_count


cdef int32_t _least_count(const Limits *limits, int32_t code, int64_t floor, int64_t size) noexcept nogil:
    cdef int64_t count, too_low = floor - 1, enough = min(limits.item_counts[code], INT32_MAX - 1)
    if compare_at_best(limits, code, enough, 0, limits.min_count, size, INFINITY) < 0:
        return INT32_MAX
    while enough - too_low > 1:
        count = (too_low + enough) // 2
        if compare_at_best(limits, code, count, 0, limits.min_count, size, INFINITY) >= 0:
            enough = count
        else:
            too_low = count
    return enough
