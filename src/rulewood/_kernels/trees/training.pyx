"""The binned table that a tree is grown on, and every loop that reads its bins."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from rulewood._kernels.bits cimport prefetch, stopped
from rulewood._kernels.trees.layout cimport Column, Row, Settings, stat_t

import numpy as np

ctypedef fused bin_t:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    # A deep node's rows are scattered, and the loop must ask for them this far ahead.
    AHEAD = 16
    POLL_ROWS = 4096
    MOST_LOGARITHMS = 65536


@cython.final
cdef class Training:
    """What all the tasks of one fit read.

    `bins` has a row for each training row. `rows` has room for twice as many `Row` records: a split
    deals a node's rows from one half into the other. `weights` is for regression, where a `Row` has no room.
    """

    def __cinit__(self, bins, columns, rows, weights, Settings settings, stop):
        self.arrays = []
        self.settings = settings
        self.bins = <const char *>self._address(bins)
        self.bin_size = bins.itemsize
        self.n_rows, self.n_columns = bins.shape
        self.columns = <const Column *>self._address(columns)
        self.most_bins = max(columns["n_values"].max() + 1, 3)
        self.rows = <Row *>self._address(rows)
        self.weights = <const double *>(0 if weights is None else self._address(weights))
        self.stop = <const int32_t *>self._address(stop)

        tabled = np.flatnonzero(columns["offset"] >= 0).astype(np.int32)
        self.n_tabled = len(tabled)
        self.tabled = <const int32_t *>(0 if self.n_tabled == self.n_columns else self._address(tabled))
        self.offsets = <const int64_t *>self._address(columns["offset"][tabled])
        self.histogram_size = int((columns["n_values"][tabled] + 1).sum()) * settings.width
        self.histogram_bytes = self.histogram_size * (sizeof(int32_t) if settings.counted else sizeof(double))

        whole = np.arange(1 if settings.regression else min(self.n_rows + 1, MOST_LOGARITHMS), dtype=float)
        self.criterion.regression = settings.regression
        self.criterion.n_log_n = <const double *>self._address(whole * np.log2(np.maximum(whole, 1)))
        self.criterion.table_size = len(whole)

    cdef size_t _address(self, array) except? 0:
        if not array.flags.c_contiguous:
            raise ValueError("the arrays of a Training must be contiguous")
        self.arrays.append(array)
        return array.ctypes.data

    def histogram(self, int64_t start, int64_t stop, double centre):
        """The histogram of a run of the root's rows. Targets are summed as deviations from `centre`."""
        histogram = np.zeros(self.histogram_size, np.int32 if self.settings.counted else np.float64)
        cdef size_t address = histogram.ctypes.data
        with nogil:
            self.accumulate(self.rows + start, stop - start, centre, 1, <void *>address)
        return histogram

    cdef void gather(self, int64_t column, const Row *rows, int64_t count, int32_t *bins) noexcept nogil:
        """The bins of the rows in one column."""
        if self.bin_size == 1:
            _gather(<const uint8_t *>self.bins + column, self.n_columns, rows, count, bins)
        elif self.bin_size == 2:
            _gather(<const uint16_t *>self.bins + column, self.n_columns, rows, count, bins)
        else:
            _gather(<const uint32_t *>self.bins + column, self.n_columns, rows, count, bins)

    cdef void accumulate(
        self, const Row *rows, int64_t count, double centre, int sign, void *histogram
    ) noexcept nogil:
        """Add the rows to a histogram or, with a `sign` of -1, take them out."""
        if self.bin_size == 1:
            _accumulate(self, <const uint8_t *>self.bins, rows, count, centre, sign, histogram)
        elif self.bin_size == 2:
            _accumulate(self, <const uint16_t *>self.bins, rows, count, centre, sign, histogram)
        else:
            _accumulate(self, <const uint32_t *>self.bins, rows, count, centre, sign, histogram)

    cdef void subtract(self, void *histogram, const void *part) noexcept nogil:
        if self.settings.counted:
            _subtract(<int32_t *>histogram, <const int32_t *>part, self.histogram_size)
        else:
            _subtract(<double *>histogram, <const double *>part, self.histogram_size)


cdef void _gather(
    const bin_t *column, int64_t stride, const Row *rows, int64_t count, int32_t *bins
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        bins[i] = column[rows[i].index * stride]


cdef void _subtract(stat_t *whole, const stat_t *part, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        whole[i] -= part[i]


cdef void _accumulate(
    Training training,
    const bin_t *table,
    const Row *rows,
    int64_t count,
    double centre,
    int sign,
    void *histogram,
) noexcept nogil:
    cdef int64_t i, stride = training.n_columns
    cdef const bin_t *bins
    cdef double weight
    for i in range(count):
        if i % POLL_ROWS == 0 and stopped(training.stop):
            return
        if i + AHEAD < count:
            bins = table + rows[i + AHEAD].index * stride
            prefetch(bins)
            prefetch(bins + stride - 1)
        bins = table + rows[i].index * stride
        if training.settings.counted:
            _add_row(training, bins, <int32_t *>histogram + rows[i].label, 1, <int32_t>sign, 0)
        elif training.settings.regression:
            weight = 1 if training.weights == NULL else training.weights[rows[i].index]
            _add_row(training, bins, <double *>histogram, 3, <double>(sign * weight), rows[i].value - centre)
        else:
            _add_row(training, bins, <double *>histogram + rows[i].label, 1, <double>(sign * rows[i].value), 0)


cdef inline void _add_row(
    Training training, const bin_t *bins, stat_t *stats, int n_stats, stat_t weight, double deviation
) noexcept nogil:
    """Adds the weight, or all three moments, in each column; in batches, for the reason in batches.pxd."""
    cdef const int32_t *tabled = training.tabled
    cdef const int64_t *offsets = training.offsets
    cdef int64_t j = 0, k, n = training.n_tabled, width = 3 if n_stats == 3 else training.settings.width
    cdef int64_t places[7]
    cdef double first = weight * deviation, second = first * deviation
    while tabled == NULL and j + 7 <= n:
        for k in range(7):
            places[k] = offsets[j + k] + bins[j + k] * width
        for k in range(7):
            _add_stats(stats + places[k], n_stats, weight, first, second)
        j += 7
    while j + 3 <= n:
        for k in range(3):
            places[k] = offsets[j + k] + bins[j + k if tabled == NULL else tabled[j + k]] * width
        for k in range(3):
            _add_stats(stats + places[k], n_stats, weight, first, second)
        j += 3
    for k in range(j, n):
        places[0] = offsets[k] + bins[k if tabled == NULL else tabled[k]] * width
        _add_stats(stats + places[0], n_stats, weight, first, second)


cdef inline void _add_stats(stat_t *stats, int n_stats, stat_t weight, double first, double second) noexcept nogil:
    stats[0] += weight
    if stat_t is double:
        if n_stats == 3:
            stats[1] += first
            stats[2] += second
