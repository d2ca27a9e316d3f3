"""Reads a user's columns where they lie, and turns them into a table of bins."""

cimport cython
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from rulewood._kernels.dispatch cimport Buffer

import numpy as np

ctypedef fused value_t:
    float
    double
    int8_t
    uint8_t
    int16_t
    int32_t
    int64_t

cdef dict KINDS = {
    np.dtype(name): kind
    for kind, name in enumerate(["float32", "float64", "int8", "uint8", "int16", "int32", "int64"])
}


cdef struct Source:
    const char *first
    int64_t stride
    int kind


@cython.final
cdef class Columns:
    """One-dimensional arrays of `n_rows` numbers. Only those of a rare type are copied."""

    def __cinit__(self, arrays, int64_t n_rows):
        self.arrays = [a if a.dtype in KINDS and a.flags.aligned else a.astype(np.float64) for a in arrays]
        self.n_rows, self.n_columns = n_rows, len(self.arrays)
        self.sources = Buffer(sizeof(Source))
        for array in self.arrays:
            if array.shape != (n_rows,):
                raise ValueError("the columns differ in length")
            (<Source *>self.sources.extend(1))[0] = Source(
                <const char *><size_t>array.ctypes.data, array.strides[0], KINDS[array.dtype]
            )

    cdef void load(self, int64_t column, int64_t start, int64_t count, double *values) noexcept nogil:
        cdef Source source = (<Source *>self.sources.data)[column]
        cdef const char *first = source.first + start * source.stride
        if source.kind == 0:
            _widen(<const float *>first, source.stride, count, values)
        elif source.kind == 1:
            _widen(<const double *>first, source.stride, count, values)
        elif source.kind == 2:
            _widen(<const int8_t *>first, source.stride, count, values)
        elif source.kind == 3:
            _widen(<const uint8_t *>first, source.stride, count, values)
        elif source.kind == 4:
            _widen(<const int16_t *>first, source.stride, count, values)
        elif source.kind == 5:
            _widen(<const int32_t *>first, source.stride, count, values)
        else:
            _widen(<const int64_t *>first, source.stride, count, values)


cdef inline void _widen(const value_t *first, int64_t stride, int64_t count, double *values) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        values[i] = <double>(<const value_t *>(<const char *>first + i * stride))[0]


cdef enum:
    # A tile of rows and columns fits the second-level cache, and is long enough to repay fetching each guide.
    TILE = 2048
    TILE_COLUMNS = 16
    # These rows of a row-major table stay in the first-level cache while each of their columns is read.
    LOAD_ROWS = 128
    MOST_CELLS = 4096


# Finds a value's bin in two steps: a table look-up that comes close, then a short search of the edges.
# Cells are even in the bits of (value - lowest + scale), so narrow in the bulk and wide in a long tail.
#
#     edges       |    | |     |         |
#     cells     [ 0 ][  1  ][  3   ][    4    ]      each holds the number of edges before it
#     a value           ^                            starts at 1 and passes one edge: bin 2
cdef struct Guide:
    double lowest
    double highest
    double scale
    uint64_t origin
    int shift
    int32_t reach  # a power of two above half the edges of any one cell; 0 for categories
    int32_t missing
    int32_t spare  # bins left empty at each end, for the rows of the outer bins to be spread over
    int64_t cells_start
    int64_t edges_start


# A value in an outer bin of a column with spare ones.
cdef struct Outlier:
    double value
    int32_t row
    int32_t column


cdef inline uint64_t _bits(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline int64_t _cell(const Guide *guide, double value) noexcept nogil:
    """Never falls as the value rises. NaN is in the first cell."""
    value = value if value > guide.lowest else guide.lowest
    value = value if value < guide.highest else guide.highest
    return (_bits(value - guide.lowest + guide.scale) - guide.origin) >> guide.shift


@cython.final
cdef class Binner:
    """Add the columns in order, then `fill`."""

    cdef Buffer guides, cells, edges

    def __cinit__(self):
        self.guides = Buffer(sizeof(Guide))
        self.cells, self.edges = Buffer(sizeof(uint16_t)), Buffer(sizeof(double))

    def add_categories(self, int32_t n_values):
        """A column of codes. A negative one is missing, and goes in bin `n_values`."""
        (<Guide *>self.guides.extend(1)).missing = n_values

    def add_numbers(self, const double[::1] edges not None, int32_t spare):
        """A column whose bin is `spare` plus the number of `edges` below the value.

        As many spare bins follow the last, and then the bin of NaN.
        """
        cdef int64_t i, n_edges = edges.shape[0], most = 1
        cdef Guide *guide = <Guide *>self.guides.extend(1)
        _span(guide, edges)
        cdef int64_t n_cells = _cell(guide, INFINITY) + 1
        guide.missing, guide.spare = n_edges + 1 + 2 * spare, spare
        guide.cells_start, guide.edges_start = self.cells.size, self.edges.size
        cdef uint16_t *cells = <uint16_t *>self.cells.extend(n_cells + 1)
        for i in range(n_edges):
            cells[_cell(guide, edges[i]) + 1] += 1
        for i in range(n_cells):
            most = max(most, <int64_t>cells[i + 1])
            cells[i + 1] += cells[i]
        guide.reach = 1
        while 2 * guide.reach <= most:
            guide.reach *= 2
        cdef double *padded = <double *>self.edges.extend(n_edges + 2 * guide.reach)
        for i in range(n_edges + 2 * guide.reach):
            padded[i] = edges[i] if i < n_edges else INFINITY

    def fill(
        self, Columns columns not None, int64_t start, int64_t stop, bin_t[:, ::1] by_row not None,
        bin_t[:, ::1] by_column not None,
    ):
        """Bin rows start to stop, twice over. Gives whether a value among them is missing, and `Outlier` records."""
        cdef Buffer outliers = Buffer(sizeof(Outlier)), tile_room = Buffer(sizeof(double))
        cdef int64_t column, count, n_columns = by_row.shape[1], length = min(stop - start, <int64_t>TILE) + 8
        cdef double *tile = <double *>tile_room.reserve(TILE_COLUMNS * length)
        cdef bint missing = False
        with nogil:
            while start < stop:
                count = min(stop - start, <int64_t>TILE)
                for column in range(n_columns):
                    if column % TILE_COLUMNS == 0:
                        _load_tile(columns, column, start, count, tile, length)
                    missing |= _bin_column(
                        self, column, start, count, tile + column % TILE_COLUMNS * length, &by_column[column, start],
                        outliers,
                    )
                _transpose(&by_column[0, start], by_column.shape[1], count, &by_row[start, 0], n_columns)
                start += count
        return missing, outliers.to_bytes()


cdef void _load_tile(
    Columns columns, int64_t first, int64_t start, int64_t count, double *tile, int64_t length
) noexcept nogil:
    cdef int64_t column, size, done = 0
    while done < count:
        size = min(count - done, <int64_t>LOAD_ROWS)
        for column in range(min(columns.n_columns - first, <int64_t>TILE_COLUMNS)):
            columns.load(first + column, start + done, size, tile + column * length + done)
        done += LOAD_ROWS


cdef int _bin_column(
    Binner binner, int64_t column, int64_t start, int64_t count, const double *values, bin_t *bins, Buffer outliers
) except -1 nogil:
    """Gives whether a value is missing."""
    cdef Guide guide = (<Guide *>binner.guides.data)[column]
    cdef int32_t outer[TILE]
    cdef bint missing = False
    cdef int64_t i
    if not guide.reach:
        return _bin_codes(guide.missing, values, count, bins)
    for i in range(_bin_numbers(binner, guide, values, count, bins, outer)):
        if values[outer[i]] != values[outer[i]]:
            bins[outer[i]], missing = <bin_t>guide.missing, True
        elif guide.spare:
            (<Outlier *>outliers.extend(1))[0] = Outlier(values[outer[i]], <int32_t>(start + outer[i]), <int32_t>column)
    return missing


cdef void _span(Guide *guide, const double[::1] edges) noexcept:
    """Spread the cells over the finite edges."""
    cdef int64_t first = 0, last = edges.shape[0] - 1
    while first <= last and not isfinite(edges[first]):
        first += 1
    while first <= last and not isfinite(edges[last]):
        last -= 1
    guide.scale = 1
    if first < last:
        guide.lowest, guide.highest = edges[first], edges[last]
        guide.scale = min(edges[first + 1 + (last - first) // 16] - edges[first], 1e300)
    guide.origin = _bits(guide.scale)
    while <uint64_t>_cell(guide, INFINITY) >= <uint64_t>min(16 * edges.shape[0] + 1, <int64_t>MOST_CELLS):
        guide.shift += 1


cdef inline int64_t _bin_numbers(
    Binner binner, Guide guide, const double *values, int64_t count, bin_t *bins, int32_t *outer
) noexcept nogil:
    """Gives how many values are `outer`: NaN or, in a column with spare bins, in its first or last bin."""
    cdef const uint16_t *cells = <const uint16_t *>binner.cells.data + guide.cells_start
    cdef const double *edges = <const double *>binner.edges.data + guide.edges_start
    cdef int32_t found[TILE]
    cdef int64_t i, bin, step = guide.reach, n_outer = 0, spare = guide.spare
    cdef uint64_t n_inner = guide.missing - 2 * spare - 2
    # One short loop a step, so that the compiler vectorises the first.
    for i in range(count):
        found[i] = <int32_t>_cell(&guide, values[i])
    if spare and step == 1:
        # The usual case in a large table, in one pass. NaN is in the first bin.
        for i in range(count):
            bin = cells[found[i]]
            bin += edges[bin] < values[i]
            bins[i] = <bin_t>(spare + bin)
            if <uint64_t>(bin - 1) >= n_inner:
                outer[n_outer] = <int32_t>i
                n_outer += 1
        return n_outer
    for i in range(count):
        found[i] = cells[found[i]]
    while step > 1:
        for i in range(count):
            bin = found[i]
            found[i] = <int32_t>(bin + (step & -<int64_t>(edges[bin + step - 1] < values[i])))
        step >>= 1
    for i in range(count):
        bin = found[i] + (edges[found[i]] < values[i])
        bins[i] = <bin_t>(spare + bin)
        if <uint64_t>(bin - 1) >= n_inner if spare else values[i] != values[i]:
            outer[n_outer] = <int32_t>i
            n_outer += 1
    return n_outer


cdef void _transpose(
    const bin_t *columns, int64_t column_size, int64_t n_rows, bin_t *rows, int64_t n_columns
) noexcept nogil:
    """Four columns at a time, which the compiler interleaves in vectors."""
    cdef bin_t quads[4 * TILE]
    cdef int64_t i, k, column = 0
    while column + 4 <= n_columns:
        for i in range(n_rows):
            for k in range(4):
                quads[4 * i + k] = columns[(column + k) * column_size + i]
        for i in range(n_rows):
            memcpy(rows + i * n_columns + column, quads + 4 * i, 4 * sizeof(bin_t))
        column += 4
    for k in range(column, n_columns):
        for i in range(n_rows):
            rows[i * n_columns + k] = columns[k * column_size + i]


cdef inline bint _bin_codes(int32_t missing_bin, const double *values, int64_t count, bin_t *bins) noexcept nogil:
    cdef int32_t code, signs = 0
    cdef int64_t i
    for i in range(count):
        code = <int32_t>values[i]
        signs |= code
        bins[i] = <bin_t>(code if code >= 0 else missing_bin)
    return signs < 0


def best_cut(
    const double[::1] values not None,
    const int64_t[::1] labels not None,
    const double[::1] amounts not None,
    const double[::1] weights not None,
    int64_t n_labels,
):
    """How many of the sorted `values` lie below the cut that removes most squared error; 0 if none does.

    Each row adds its amount to its label's sum: a weight to a class, or a weighted target to label 0.
    """
    cdef double[::1] lower = np.zeros(n_labels), upper = np.zeros(n_labels)
    cdef double total = 0, below = 0, lower_squares = 0, upper_squares = 0, amount, score, most
    cdef int64_t i, label, best = 0
    with nogil:
        for i in range(values.shape[0]):
            upper[labels[i]] += amounts[i]
            total += weights[i]
        for i in range(n_labels):
            upper_squares += upper[i] * upper[i]
        most = upper_squares / total * (1 + 1e-9)
        for i in range(values.shape[0] - 1):
            label, amount = labels[i], amounts[i]
            lower_squares += amount * (2 * lower[label] + amount)
            upper_squares -= amount * (2 * upper[label] - amount)
            lower[label] += amount
            upper[label] -= amount
            below += weights[i]
            score = lower_squares / below + upper_squares / (total - below)
            if score > most and values[i] != values[i + 1]:
                best, most = i + 1, score
    return best
