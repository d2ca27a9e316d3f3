# The loops that add rows to a histogram.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from rulewood._kernels.bits cimport prefetch
from rulewood._kernels.trees.layout cimport Row, stat_t

ctypedef fused bin_t:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    # A deep node's rows are scattered, and a loop must ask for them this far ahead.
    AHEAD = 24
    BLOCK_ROWS = 3072
    PANEL_COLUMNS = 32
    # The histograms of this many columns fit in the first-level cache.
    GROUP = 4


# The binned table, and where its columns lie in a histogram.
cdef struct Layout:
    int64_t stride
    int64_t n_tabled
    const int32_t *tabled  # NULL if every column is
    const int64_t *offsets
    int64_t width


# What each row adds. With `n_stats` 3 that is its weight, and two moments of its target about `centre`.
cdef struct Addend:
    const double *weights
    double centre
    int sign


cdef inline stat_t _weight(const Addend *addend, const Row *row, int n_stats, stat_t *_kind) noexcept nogil:
    if stat_t is int32_t:
        return addend.sign
    elif n_stats == 1:
        return addend.sign * row.value
    else:
        return addend.sign * (1 if addend.weights == NULL else addend.weights[row.index])


cdef inline void _add(stat_t *stats, int n_stats, stat_t weight, double first, double second) noexcept nogil:
    stats[0] += weight
    if stat_t is double:
        if n_stats == 3:
            stats[1] += first
            stats[2] += second


cdef inline void add_by_rows(
    Layout layout, const bin_t *table, const Row *rows, int64_t count, Addend addend, int n_stats, stat_t *histogram
) noexcept nogil:
    """Row after row; columns in batches, for the reason in batches.pxd."""
    cdef int64_t i, j, k, width = 3 if n_stats == 3 else layout.width
    cdef const int32_t *tabled = layout.tabled
    cdef int64_t places[7]
    cdef const bin_t *bins
    cdef stat_t *stats
    cdef stat_t weight
    cdef double first, second
    for i in range(count):
        if i + AHEAD < count:
            bins = table + rows[i + AHEAD].index * layout.stride
            prefetch(bins)
            prefetch(bins + layout.stride - 1)
        bins = table + rows[i].index * layout.stride
        stats = histogram + (0 if n_stats == 3 else rows[i].label)
        weight = _weight(&addend, rows + i, n_stats, histogram)
        first = weight * (rows[i].value - addend.centre)
        second = first * (rows[i].value - addend.centre)
        j = 0
        while tabled == NULL and j + 7 <= layout.n_tabled:
            for k in range(7):
                places[k] = layout.offsets[j + k] + bins[j + k] * width
            for k in range(7):
                _add(stats + places[k], n_stats, weight, first, second)
            j += 7
        while j + 3 <= layout.n_tabled:
            for k in range(3):
                places[k] = layout.offsets[j + k] + bins[j + k if tabled == NULL else tabled[j + k]] * width
            for k in range(3):
                _add(stats + places[k], n_stats, weight, first, second)
            j += 3
        for k in range(j, layout.n_tabled):
            places[0] = layout.offsets[k] + bins[k if tabled == NULL else tabled[k]] * width
            _add(stats + places[0], n_stats, weight, first, second)


cdef inline void add_by_columns(
    Layout layout, const uint8_t *table, const Row *rows, int64_t count, int64_t n_ahead, Addend addend,
    int n_stats, stat_t *histogram
) noexcept nogil:
    """An even number of rows, up to BLOCK_ROWS, a group of columns at a time. The sums are `add_by_rows`'s.

    Every column is tabled, and they are a multiple of GROUP. `n_ahead` more rows follow these.
    """
    cdef uint8_t tile[BLOCK_ROWS * PANEL_COLUMNS]
    cdef stat_t weights[BLOCK_ROWS]
    cdef int64_t i, j, k, start = 0, size, width = 3 if n_stats == 3 else layout.width
    cdef const uint8_t *bins
    cdef stat_t *columns[GROUP]
    cdef stat_t *places[2 * GROUP]
    cdef stat_t pair[2]
    cdef double first[2]
    cdef double second[2]
    while start < layout.n_tabled:
        size = min(layout.n_tabled - start, <int64_t>PANEL_COLUMNS)
        for i in range(count):
            if i + AHEAD < count + n_ahead:
                bins = table + rows[i + AHEAD].index * layout.stride + start
                prefetch(bins)
                prefetch(bins + size - 1)
            bins = table + rows[i].index * layout.stride + start
            for j in range(size // GROUP):
                memcpy(tile + (j * BLOCK_ROWS + i) * GROUP, bins + j * GROUP, GROUP)
            weights[i] = _weight(&addend, rows + i, n_stats, histogram)
        for j in range(size // GROUP):
            bins = tile + j * BLOCK_ROWS * GROUP
            for k in range(GROUP):
                columns[k] = histogram + layout.offsets[start + j * GROUP + k]
            for i in range(0, count, 2):
                for k in range(2):
                    pair[k] = weights[i + k]
                    first[k] = pair[k] * (rows[i + k].value - addend.centre)
                    second[k] = first[k] * (rows[i + k].value - addend.centre)
                for k in range(2 * GROUP):
                    places[k] = columns[k % GROUP] + bins[i * GROUP + k] * width
                    places[k] += 0 if n_stats == 3 else rows[i + k // GROUP].label
                for k in range(2 * GROUP):
                    _add(places[k], n_stats, pair[k // GROUP], first[k // GROUP], second[k // GROUP])
        start += size
