"""The binned table that a tree is grown on, and every loop that reads its bins."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from rulewood._kernels.bits cimport prefetch, stopped
from rulewood._kernels.trees.accumulate cimport (
    AHEAD,
    BLOCK_ROWS,
    GROUP,
    Addend,
    Layout,
    add_by_columns,
    add_by_rows,
    bin_t,
)
from rulewood._kernels.trees.layout cimport Column, Row, Settings, stat_t

import numpy as np

cdef enum:
    # A histogram past the first-level cache is filled a few columns at a time, given enough rows.
    CACHED_BYTES = 49152
    LEAST_BLOCK_ROWS = 768
    MOST_LOGARITHMS = 65536


@cython.final
cdef class Training:
    """What all the tasks of one fit read.

    `bins` has a row for each training row. `rows` has room for two `Row` records for each row in use: a split
    deals a node's rows from one half into the other. `weights` is for regression, where a `Row` has no room.
    """

    def __cinit__(self, bins, columns, rows, weights, Settings settings, stop):
        self.arrays = []
        self.settings = settings
        self.bins = <const char *>self._address(bins)
        self.bin_size = bins.itemsize
        self.n_rows, self.n_columns = len(rows) // 2, bins.shape[1]
        self.columns = <const Column *>self._address(columns)
        self.most_bins = max(columns["n_values"].max() + 1, 3)
        self.rows = <Row *>self._address(rows)
        self.weights = <const double *>(0 if weights is None else self._address(weights))
        self.stop = <const int32_t *>self._address(stop)

        tabled = np.flatnonzero(columns["offset"] >= 0).astype(np.int32)
        self.layout = Layout(
            self.n_columns,
            len(tabled),
            <const int32_t *>(0 if len(tabled) == self.n_columns else self._address(tabled)),
            <const int64_t *>self._address(columns["offset"][tabled]),
            settings.width,
        )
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
        cdef Addend addend = Addend(self.weights, centre, sign)
        cdef int64_t size
        while count and not stopped(self.stop):
            size = min(count, <int64_t>BLOCK_ROWS)
            if self.settings.counted:
                _add_block(self, rows, size, count - size, addend, 1, <int32_t *>histogram)
            elif self.settings.regression:
                _add_block(self, rows, size, count - size, addend, 3, <double *>histogram)
            else:
                _add_block(self, rows, size, count - size, addend, 1, <double *>histogram)
            rows += size
            count -= size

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
        if i + 2 * AHEAD < count:
            prefetch(column + rows[i + 2 * AHEAD].index * stride)
        bins[i] = column[rows[i].index * stride]


cdef void _subtract(stat_t *whole, const stat_t *part, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        whole[i] -= part[i]


cdef inline void _add_block(
    Training training, const Row *rows, int64_t count, int64_t n_ahead, Addend addend, int n_stats,
    stat_t *histogram
) noexcept nogil:
    cdef Layout grouped = training.layout, rest = training.layout
    cdef const uint8_t *table = <const uint8_t *>training.bins
    cdef int64_t even = count - count % 2
    if training.bin_size == 2:
        add_by_rows(rest, <const uint16_t *>table, rows, count, addend, n_stats, histogram)
    elif training.bin_size == 4:
        add_by_rows(rest, <const uint32_t *>table, rows, count, addend, n_stats, histogram)
    elif rest.tabled != NULL or training.histogram_bytes <= CACHED_BYTES or count < LEAST_BLOCK_ROWS:
        add_by_rows(rest, table, rows, count, addend, n_stats, histogram)
    else:
        rest.n_tabled %= GROUP
        grouped.n_tabled -= rest.n_tabled
        rest.offsets += grouped.n_tabled
        add_by_columns(grouped, table, rows, even, n_ahead, addend, n_stats, histogram)
        add_by_rows(grouped, table, rows + even, count - even, addend, n_stats, histogram)
        if rest.n_tabled:
            add_by_rows(rest, table + grouped.n_tabled, rows, count, addend, n_stats, histogram)
