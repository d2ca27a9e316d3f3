# The binned table, and the loops that add its rows to a histogram.
#
#     row   bins   class       column 0         column 1
#      0    1  0     a         bin 0   1   -    0    1    2    -       ("-" is the bin of a missing value)
#      1    0  2     b   ->        0:1 2:0 0:0  1:0  0:0  0:1  1:0     (a:b; a regression has weight, sum, squares)
#      2    1  -     a             ^offset 0    ^offset 6

# The binned table, and where its columns lie in a histogram.
cdef struct HistogramLayout:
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
    HistogramLayout layout, const bin_t *table, const Row *rows, int64_t count, Addend addend, int n_stats,
    stat_t *histogram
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
    HistogramLayout layout, const uint8_t *table, const Row *rows, int64_t count, int64_t n_ahead, Addend addend,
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
            if stat_t is double:
                weights[i] = _weight(&addend, rows + i, n_stats, histogram)
        for j in range(size // GROUP):
            bins = tile + j * BLOCK_ROWS * GROUP
            for k in range(GROUP):
                columns[k] = histogram + layout.offsets[start + j * GROUP + k]
            for i in range(0, count, 2):
                for k in range(2):
                    pair[k] = addend.sign if stat_t is int32_t else weights[i + k]
                    first[k] = pair[k] * (rows[i + k].value - addend.centre)
                    second[k] = first[k] * (rows[i + k].value - addend.centre)
                for k in range(2 * GROUP):
                    places[k] = columns[k % GROUP] + bins[i * GROUP + k] * width
                    places[k] += 0 if n_stats == 3 else rows[i + k // GROUP].label
                for k in range(2 * GROUP):
                    _add(places[k], n_stats, pair[k // GROUP], first[k // GROUP], second[k // GROUP])
        start += size


@cython.final
cdef class TrainingSet:
    """What all the tasks of one fit read.

    `bins` has a row for each training row, and `bins_by_column` is its transpose. `rows` has room for two `Row`
    records for each row: a split moves a node's rows from one half into the other. `weights` is for
    regression, where a `Row` has no room.
    """

    cdef Settings settings
    cdef Criterion criterion
    cdef const char *bins
    cdef const char *bins_by_column
    cdef int bin_size
    cdef int64_t n_rows
    cdef int64_t n_columns
    cdef const Column *columns
    cdef int32_t most_bins
    cdef const double *weights
    cdef Row *rows
    cdef const int32_t *stop
    cdef HistogramLayout layout
    cdef readonly int64_t histogram_size
    cdef readonly size_t histogram_bytes
    cdef list arrays

    def __cinit__(self, bins, bins_by_column, columns, rows, weights, Settings settings, stop):
        self.arrays = []
        self.settings = settings
        self.bins = <const char *>self._address(bins)
        self.bins_by_column = <const char *>self._address(bins_by_column)
        self.bin_size = bins.itemsize
        self.n_rows, self.n_columns = bins.shape
        self.columns = <const Column *>self._address(columns)
        self.most_bins = max(columns["n_values"].max() + 1, 3)
        self.rows = <Row *>self._address(rows)
        self.weights = <const double *>(0 if weights is None else self._address(weights))
        self.stop = <const int32_t *>self._address(stop)

        tabled = np.flatnonzero(columns["offset"] >= 0).astype(np.int32)
        self.layout = HistogramLayout(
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
            raise ValueError("the arrays of a TrainingSet must be contiguous")
        self.arrays.append(array)
        return array.ctypes.data

    cdef void gather(self, int64_t column, const Row *rows, int64_t count, int32_t *bins) noexcept nogil:
        """The bins of the rows in one column."""
        cdef const char *table = self.bins
        cdef int64_t first = column, stride = self.n_columns
        if count >= LEAST_COLUMN_ROWS:
            table, first, stride = self.bins_by_column, column * self.n_rows, 1
        if self.bin_size == 1:
            _gather(<const uint8_t *>table + first, stride, rows, count, bins)
        elif self.bin_size == 2:
            _gather(<const uint16_t *>table + first, stride, rows, count, bins)
        else:
            _gather(<const uint32_t *>table + first, stride, rows, count, bins)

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
    TrainingSet training, const Row *rows, int64_t count, int64_t n_ahead, Addend addend, int n_stats,
    stat_t *histogram
) noexcept nogil:
    cdef HistogramLayout grouped = training.layout, rest = training.layout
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
