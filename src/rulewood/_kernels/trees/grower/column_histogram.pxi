# One column at one node: the bins that hold rows, in order, and the weighted impurity of any run of them.
#
#     rows (bin, class)   (7, a) (2, b) (7, b) (-, a)
#     bins                 2      7           -          n_known = 2, has_missing
#     table                0:1    1:1         1:0        if tabulated
#     cells                b    | a b       | a          otherwise

cdef enum:
    # Grouping compares every pair of values, class by class.
    MOST_GROUPED_VALUES = 1024
    MOST_GROUPED_CELLS = 65536


@cython.final
@cython.internal
cdef class ColumnHistogram:
    """`bins[:n_known]` are the bins of known values; the missing bin follows if `has_missing`.

    Their statistics are in `table`, a row for each, if `tabulated`. Otherwise `cells` holds the node's
    rows sorted by bin, and a scan costs the same for any number of classes.
    """

    cdef TrainingSet training
    cdef Criterion criterion
    cdef int64_t n_known
    cdef bint has_missing
    cdef bint tabulated
    cdef int32_t *bins
    cdef double *below
    cdef double *costs
    cdef Buffer table
    cdef Buffer bin_room, below_room, cost_room, ranks, marks, marked_words, row_bins, cells, ends, running

    def __cinit__(self, TrainingSet training not None):
        self.training = training
        self.criterion = training.criterion
        self.table = Buffer(sizeof(int32_t) if training.settings.counted else sizeof(double))
        self.bin_room, self.ranks = Buffer(sizeof(int32_t)), Buffer(sizeof(int32_t))
        self.below_room, self.cost_room = Buffer(sizeof(double)), Buffer(sizeof(double))
        self.marks, self.marked_words = Buffer(sizeof(uint64_t)), Buffer(sizeof(uint64_t))
        self.row_bins, self.ends = Buffer(sizeof(int32_t)), Buffer(sizeof(int64_t))
        self.cells, self.running = Buffer(sizeof(Cell)), Buffer(sizeof(double))
        self.bins = <int32_t *>self.bin_room.reserve(training.most_bins)
        self.below = <double *>self.below_room.reserve(training.most_bins)
        self.costs = <double *>self.cost_room.reserve(2 * training.most_bins)
        self.ranks.reserve(training.most_bins)
        self.marks.zeroed(training.most_bins // 64 + 1)
        self.marked_words.zeroed(training.most_bins // 4096 + 1)
        self.running.zeroed(2 * training.settings.width)

    cdef int from_histogram(self, int64_t column, const void *histogram) except -1 nogil:
        cdef int64_t n_slots = self.training.columns[column].n_values + 1
        cdef int64_t offset = self.training.columns[column].offset, width = self.training.settings.width
        cdef void *table = self.table.reserve(n_slots * width)
        cdef int64_t n_bins
        cdef const int32_t *counts = <const int32_t *>histogram + offset
        if self.criterion.regression:
            n_bins = _compact(<const double *>histogram + offset, n_slots, 3, 1, <double *>table, self.bins)
        elif not self.training.settings.counted:
            n_bins = _compact(
                <const double *>histogram + offset, n_slots, width, width, <double *>table, self.bins
            )
        elif width == 2:
            n_bins = _compact_pairs(counts, n_slots, <int32_t *>table, self.bins)
        else:
            n_bins = _compact(counts, n_slots, width, width, <int32_t *>table, self.bins)
        self.tabulated = True
        self._note_missing(column, n_bins)
        return 0

    cdef int from_rows(self, int64_t column, const Row *rows, int64_t count, double centre) except -1 nogil:
        cdef int32_t *row_bins = <int32_t *>self.row_bins.reserve(count)
        self.training.gather(column, rows, count, row_bins)
        cdef int64_t n_bins = self._rank(row_bins, count, self.training.columns[column].n_values + 1)
        self._note_missing(column, n_bins)
        self.tabulated = (
            n_bins * self.training.settings.width <= TABLE_CELLS_PER_ROW * count
            or self.training.settings.binary
            or self.can_group(column)
        )
        return self._tabulate(rows, count, centre) if self.tabulated else self._sort(rows, count)

    cdef bint can_group(self, int64_t column) noexcept nogil:
        return (
            self.training.settings.groups
            and not self.training.columns[column].numeric
            and 2 < self.n_known <= MOST_GROUPED_VALUES
            and self.n_known * self.training.settings.width <= MOST_GROUPED_CELLS
        )

    cdef double measure(self, int64_t first, int64_t stop, double *weight) noexcept nogil:
        """The weighted impurity and the weight of bins[first:stop] taken together."""
        cdef double *running = <double *>self.running.data
        cdef const Cell *cells = <const Cell *>self.cells.data
        cdef const int64_t *ends = <const int64_t *>self.ends.data
        cdef double terms = 0
        cdef int64_t i
        if self.tabulated and self.training.settings.counted:
            return _run_spread(self, <const int32_t *>self.table.data, first, stop, weight)
        if self.tabulated:
            return _run_spread(self, <const double *>self.table.data, first, stop, weight)
        weight[0] = 0
        for i in range(ends[first], ends[stop]):
            terms += _add_cell(&self.criterion, running, &cells[i])
            weight[0] += cells[i].weight
        self._clear(first, stop)
        return n_log_n(&self.criterion, weight[0]) - terms

    cdef void sweep(self, const void *table, int64_t n_bins) noexcept nogil:
        """For a cut after each bin, set the weight `below` it and, in `costs`, both sides' weighted impurity.

        `table` is the histogram's own, or its rows in another order.
        """
        cdef int64_t width = self.training.settings.width
        cdef void *running = self.running.data
        cdef Sweep sweep = Sweep(self.criterion, n_bins, self.below, self.costs)
        cdef int32_t pairs[4]
        if not self.tabulated:
            self._sweep_cells()
        elif self.criterion.regression:
            sweep_moments(sweep, <const double *>table)
        elif not self.training.settings.counted and self.training.settings.binary:
            sweep_sparse_classes(sweep, <const double *>table, width, <double *>running)
        elif not self.training.settings.counted:
            sweep_classes(sweep, <const double *>table, width, <double *>running)
        elif width == 2:
            # With a literal width and a local array, the running sums stay in registers.
            pairs[0] = pairs[1] = pairs[2] = pairs[3] = 0
            sweep_counts(sweep, <const int32_t *>table, 2, &pairs[0])
        else:
            sweep_counts(sweep, <const int32_t *>table, width, <int32_t *>running)

    cdef void _note_missing(self, int64_t column, int64_t n_bins) noexcept nogil:
        self.has_missing = n_bins > 0 and self.bins[n_bins - 1] == self.training.columns[column].n_values
        self.n_known = n_bins - self.has_missing

    cdef int64_t _rank(self, const int32_t *row_bins, int64_t count, int64_t n_slots) noexcept nogil:
        """List the bins that occur, and note each one's place, by marking them in a two-level bitset."""
        cdef uint64_t *marks = <uint64_t *>self.marks.data
        cdef uint64_t *marked_words = <uint64_t *>self.marked_words.data
        cdef int32_t *ranks = <int32_t *>self.ranks.data
        cdef int32_t *bins = self.bins
        cdef uint64_t word, words, one = 1
        cdef int64_t i, at, n_bins = 0
        cdef int32_t bin
        for i in range(count):
            marks[row_bins[i] >> 6] |= one << (row_bins[i] & 63)
        if n_slots <= 1024:
            marked_words[0] = (one << ((n_slots + 63) >> 6)) - 1
        else:
            for i in range(count):
                marked_words[row_bins[i] >> 12] |= one << ((row_bins[i] >> 6) & 63)
        for i in range((n_slots + 4095) >> 12):
            words, marked_words[i] = marked_words[i], 0
            while words:
                at = 64 * i + lowest_bit(words)
                words &= words - 1
                word, marks[at] = marks[at], 0
                while word:
                    bin = <int32_t>(64 * at + lowest_bit(word))
                    word &= word - 1
                    bins[n_bins], ranks[bin] = bin, <int32_t>n_bins
                    n_bins += 1
        return n_bins

    cdef int _tabulate(self, const Row *rows, int64_t count, double centre) except -1 nogil:
        cdef int64_t i, width = self.training.settings.width
        cdef void *table = self.table.zeroed((self.n_known + self.has_missing) * width)
        cdef const int32_t *bins = <const int32_t *>self.row_bins.data
        cdef const int32_t *ranks = <const int32_t *>self.ranks.data
        cdef const double *weights = self.training.weights
        cdef double weight, deviation
        cdef double *moments
        if self.training.settings.counted:
            for i in range(count):
                (<int32_t *>table)[ranks[bins[i]] * width + rows[i].label] += 1
        elif self.criterion.regression:
            for i in range(count):
                weight = 1 if weights == NULL else weights[rows[i].index]
                deviation = rows[i].value - centre
                moments = <double *>table + ranks[bins[i]] * <int64_t>3
                moments[0] += weight
                moments[1] += weight * deviation
                moments[2] += weight * deviation * deviation
        else:
            for i in range(count):
                (<double *>table)[ranks[bins[i]] * width + rows[i].label] += rows[i].value
        return 0

    cdef int _sort(self, const Row *rows, int64_t count) except -1 nogil:
        """A counting sort, after which bin i has cells[ends[i]:ends[i + 1]]."""
        cdef int64_t i, n_bins = self.n_known + self.has_missing
        cdef int64_t *ends = <int64_t *>self.ends.zeroed(n_bins + 2)
        cdef Cell *cells = <Cell *>self.cells.reserve(count)
        cdef const int32_t *bins = <const int32_t *>self.row_bins.data
        cdef const int32_t *ranks = <const int32_t *>self.ranks.data
        cdef int64_t *end
        for i in range(count):
            ends[ranks[bins[i]] + 2] += 1
        for i in range(n_bins):
            ends[i + 2] += ends[i + 1]
        for i in range(count):
            end = ends + ranks[bins[i]] + 1
            cells[end[0]].label, cells[end[0]].weight = rows[i].label, rows[i].value
            end[0] += 1
        return 0

    cdef void _sweep_cells(self) noexcept nogil:
        cdef double *running = <double *>self.running.data
        cdef const Cell *cells = <const Cell *>self.cells.data
        cdef const int64_t *ends = <const int64_t *>self.ends.data
        cdef double weight = 0, terms = 0
        cdef int64_t bin, i
        for bin in range(self.n_known):
            for i in range(ends[bin], ends[bin + 1]):
                terms += _add_cell(&self.criterion, running, &cells[i])
                weight += cells[i].weight
            self.below[bin] = weight
            self.costs[bin] = n_log_n(&self.criterion, weight) - terms
        self._clear(0, self.n_known)
        weight = terms = 0
        for bin in range(self.n_known - 1, 0, -1):
            for i in range(ends[bin], ends[bin + 1]):
                terms += _add_cell(&self.criterion, running, &cells[i])
                weight += cells[i].weight
            self.costs[bin - 1] += n_log_n(&self.criterion, weight) - terms
        self._clear(0, self.n_known)

    cdef void _clear(self, int64_t first, int64_t stop) noexcept nogil:
        cdef const int64_t *ends = <const int64_t *>self.ends.data
        cdef int64_t i
        for i in range(ends[first], ends[stop]):
            (<double *>self.running.data)[(<const Cell *>self.cells.data)[i].label] = 0


cdef inline double _add_cell(const Criterion *criterion, double *running, const Cell *cell) noexcept nogil:
    """Count one more row; gives the rise in the sum of n log n over the classes."""
    cdef double before = running[cell.label], after = before + cell.weight
    running[cell.label] = after
    return n_log_n(criterion, after) - n_log_n(criterion, before)


cdef inline int64_t _compact(
    const stat_t *histogram, int64_t n_slots, int64_t width, int64_t n_weights, stat_t *table, int32_t *bins
) noexcept nogil:
    """Copy the bins with weight, without a branch. The first `n_weights` statistics of a bin are weights."""
    cdef int64_t slot, k, n_bins = 0
    cdef stat_t weight
    for slot in range(n_slots):
        weight = 0
        for k in range(n_weights):
            weight += histogram[slot * width + k]
        for k in range(width):
            table[n_bins * width + k] = histogram[slot * width + k]
        bins[n_bins] = <int32_t>slot
        n_bins += weight > 0
    return n_bins


cdef int64_t _compact_pairs(
    const int32_t *histogram, int64_t n_slots, int32_t *table, int32_t *bins
) noexcept nogil:
    """`_compact` for two classes, whose counts move as one word."""
    cdef int64_t slot, n_bins = 0
    cdef uint64_t pair
    for slot in range(n_slots):
        memcpy(&pair, histogram + 2 * slot, sizeof(pair))
        memcpy(table + 2 * n_bins, &pair, sizeof(pair))
        bins[n_bins] = <int32_t>slot
        n_bins += pair != 0
    return n_bins


cdef double _run_spread(
    ColumnHistogram binned, const stat_t *table, int64_t first, int64_t stop, double *weight
) noexcept nogil:
    cdef int64_t bin, k, width = binned.training.settings.width
    cdef stat_t *running = <stat_t *>binned.running.data
    cdef double result
    if stop == first + 1:
        return weighted_impurity(&binned.criterion, table + first * width, width, weight)
    for bin in range(first, stop):
        for k in range(width):
            running[k] += table[bin * width + k]
    result = weighted_impurity(&binned.criterion, <const stat_t *>running, width, weight)
    memset(running, 0, width * sizeof(stat_t))
    return result
