# Scores every column at a node, and chooses the split.


# Where the instruction set can, a regression node finds the cuts of several columns at once, one in each lane.
cdef inline void sum_moments(
    TrainingSet training, const int64_t *columns, const Row *rows, int64_t count, double centre, double *moments
) noexcept nogil:
    """The histograms of LANES columns of one-byte bins, each CUT_BINS long."""
    cdef const uint8_t *bins
    cdef double *places[LANES]
    cdef double weight, first, second
    cdef int64_t i, k
    memset(moments, 0, LANES * CUT_BINS * 3 * sizeof(double))
    for i in range(count):
        bins = <const uint8_t *>training.bins + rows[i].index * training.n_columns
        weight = 1 if training.weights == NULL else training.weights[rows[i].index]
        first = weight * (rows[i].value - centre)
        second = first * (rows[i].value - centre)
        for k in range(LANES):
            places[k] = moments + 3 * (k * CUT_BINS + bins[columns[k]])
        for k in range(LANES):
            places[k][0] += weight
            places[k][1] += first
            places[k][2] += second


cdef inline int32_t bin_above(const Cuts *cuts, int64_t lane) noexcept nogil:
    """The first bin with rows above a lane's cut."""
    cdef int32_t bin = cuts.lows[lane] + 1
    while not cuts.moments[lane][3 * bin] > 0:
        bin += 1
    return bin


# A node's histogram, and how its sums of targets were taken.
cdef struct Histogram:
    void *stats  # NULL where the node is scanned from its rows
    double centre
    double magnitude  # the largest sum of squares that these sums came from, which bounds their error


@cython.final
@cython.internal
cdef class Splitter:
    """After `choose`, `splits` holds each column's best split."""

    cdef TrainingSet training
    cdef Settings settings
    cdef ColumnHistogram binned
    cdef Grouper grouper
    cdef BinarySplitter binary
    cdef Buffer split_room
    cdef Split *splits
    cdef const Row *rows
    cdef int64_t count
    cdef Histogram histogram
    cdef bint tabled_only  # whether the columns outside the histogram are known to have no valid split
    cdef double weight, impurity, tolerance, least

    def __cinit__(self, TrainingSet training not None, charges):
        self.training = training
        self.settings = training.settings
        self.binned = ColumnHistogram(training)
        self.grouper = Grouper(self.binned, charges)
        self.binary = BinarySplitter(self.binned)
        self.split_room = Buffer(sizeof(Split))
        self.splits = <Split *>self.split_room.reserve(training.n_columns)
        # A sum of fractional weights may fall just short of the whole number that it should be.
        self.least = self.settings.min_leaf - (c45_tolerance() if self.settings.c45 else 1e-9)

    cdef int64_t choose(
        self, const Node *node, const Row *rows, int64_t count, Histogram histogram
    ) except -2 nogil:
        """The column to split on, or -1. A later column must win by more than rounding error."""
        cdef int64_t column
        self.rows, self.count, self.histogram = rows, count, histogram
        self.weight, self.impurity = node.weight, node.impurity
        self.binned.criterion.noise = 1e-13 * histogram.magnitude
        if self.settings.regression:
            self.tolerance = 1e-9 * node.impurity
        else:
            self.tolerance = c45_tolerance() if self.settings.c45 else 1e-11
        for column in range(self.training.n_columns):
            self.splits[column].valid = self.splits[column].possible = False
        self._score_columns(True)
        if self.settings.column_share < 1 and self._best_column() < 0:
            self._score_columns(False)
        return -1 if stopped(self.training.stop) else self._best_column()

    cdef int64_t nearest_miss(self) noexcept nogil:
        """After `choose` found none: the column whose split comes closest to paying its charge, or -1."""
        cdef int64_t column, chosen = -1
        cdef double best = -INFINITY
        for column in range(self.training.n_columns):
            if self.splits[column].possible and self.splits[column].gain > best + self.tolerance:
                chosen, best = column, self.splits[column].gain
        if chosen >= 0:
            self.splits[chosen].valid = True
        return chosen

    cdef int _score_columns(self, bint drawn) except -1 nogil:
        """Score the columns that this node has drawn, or else the others."""
        cdef int64_t column, n_waiting = 0
        cdef int64_t waiting[LANES]
        cdef bint has_lanes = self._has_lanes()
        for column in range(self.training.n_columns):
            if stopped(self.training.stop) or self._is_drawn(column) != drawn:
                continue
            if has_lanes and self._fits_lane(column):
                waiting[n_waiting] = column
                n_waiting += 1
            elif self.training.columns[column].offset >= 0 or not self.tabled_only:
                self.score(column)
            if n_waiting == LANES:
                self._score_lanes(waiting, LANES)
                n_waiting = 0
        return self._score_lanes(waiting, n_waiting) if n_waiting else 0

    cdef bint _has_lanes(self) noexcept nogil:
        return (
            self.settings.regression
            and self.settings.subtracts
            and not (self.settings.binary or self.settings.by_ratio or self.settings.c45)
            and self.least > 0
            and self.count >= LEAST_LANE_ROWS
            and (self.histogram.stats != NULL or self.training.bin_size == 1)
            and active_simd().best_cuts != NULL
        )

    cdef bint _fits_lane(self, int64_t column) noexcept nogil:
        cdef const Column *own = &self.training.columns[column]
        return own.numeric and own.offset >= 0 and LEAST_LANE_BINS <= own.n_values < CUT_BINS

    cdef int _score_lanes(self, int64_t *columns, int64_t n_columns) except -1 nogil:
        """As `score` for each column, which takes over where a value is missing."""
        cdef double own_moments[LANES * CUT_BINS * 3]
        cdef double *stats = <double *>self.histogram.stats
        cdef const Column *column
        cdef Cuts cuts
        cdef int64_t k
        cdef double gain
        for k in range(n_columns, LANES):
            columns[k] = columns[0]
        if stats == NULL:
            sum_moments(self.training, columns, self.rows, self.count, self.histogram.centre, own_moments)
        for k in range(LANES):
            column = &self.training.columns[columns[k]]
            cuts.moments[k] = &own_moments[k * CUT_BINS * 3] if stats == NULL else stats + column.offset
            cuts.n_bins[k] = column.n_values
        cuts.weight, cuts.least = self.weight, self.least
        cuts.margin, cuts.noise = self.tolerance * self.weight, self.binned.criterion.noise
        active_simd().best_cuts(&cuts)
        for k in range(n_columns):
            if cuts.moments[k][3 * cuts.n_bins[k]] > 0:
                self.score(columns[k])
            elif cuts.lows[k] >= 0:
                gain = self._gain(0, cuts.costs[k], 0)
                self.splits[columns[k]] = Split(True, False, gain, gain, cuts.lows[k], bin_above(&cuts, k), 0, True)
        return 0

    cdef bint _is_drawn(self, int64_t column) noexcept nogil:
        """The draw depends on the node's weight, not on the task that grows it or the order of its rows."""
        if self.settings.column_share >= 1:
            return True
        cdef uint64_t node = scrambled(<uint64_t>min(self.weight * 4096, 1e18) + (self.settings.seed << 48))
        return (scrambled(node + column) >> 32) < self.settings.column_share * 4294967296.0

    cdef int64_t _best_column(self) noexcept nogil:
        cdef int64_t column, chosen = -1
        cdef double least_gain = self.tolerance, best = 0
        cdef const Split *split
        if self.settings.c45 or (self.settings.binary and self.settings.by_ratio):
            least_gain = self._least_gain()
        for column in range(self.training.n_columns):
            split = &self.splits[column]
            if split.valid and split.gain >= least_gain and split.score > best + self.tolerance:
                chosen, best = column, split.score
        return chosen

    cdef int score(self, int64_t column) except -1 nogil:
        cdef Split *split = &self.splits[column]
        cdef double missing = 0, missing_impurity = 0
        if self.histogram.stats != NULL and self.training.columns[column].offset >= 0:
            self.binned.from_histogram(column, self.histogram.stats)
        else:
            self.binned.from_rows(column, self.rows, self.count, self.histogram.centre)
        split[0] = Split(False, self.binned.has_missing, 0, 0, 0, 0, 0, False)
        if self.binned.n_known + (split.has_missing and not self.settings.c45) < 2:
            return 0
        if self.settings.binary:
            return self.binary.best(column, self.weight, self.tolerance, split)
        if split.has_missing:
            missing_impurity = self.binned.measure(self.binned.n_known, self.binned.n_known + 1, &missing)
        if self.binned.can_group(column):
            self.grouper.best(self.weight, missing, split)
        elif self.training.columns[column].numeric and self.binned.n_known > 1:
            self._score_cuts(missing, missing_impurity, split)
        else:
            # A numeric column comes here with one known value, to be told from the missing ones.
            self._score_values(missing, missing_impurity, split)
            split.low = split.high = self.binned.bins[0] if self.training.columns[column].numeric else 0
        return 0

    cdef void _score_values(self, double missing, double missing_impurity, Split *split) noexcept nogil:
        """A branch for each value."""
        cdef double weight, known_impurity = 0, cost = 0, bits = information(missing, self.weight)
        cdef int64_t i, n_heavy = not self.settings.c45 and missing >= self.least
        for i in range(self.binned.n_known):
            cost += self.binned.measure(i, i + 1, &weight)
            n_heavy += weight >= self.least
            if self.settings.by_ratio:
                bits += information(weight, self.weight)
        if self.settings.c45:
            known_impurity = self.binned.measure(0, self.binned.n_known, &weight)
        split.valid = n_heavy >= 2
        split.gain = self._gain(known_impurity, cost, missing_impurity)
        split.score = split.gain / bits if self.settings.by_ratio else split.gain

    cdef void _score_cuts(self, double missing, double missing_impurity, Split *split) noexcept nogil:
        """The cut with the best gain; the lowest, on a tie."""
        self.binned.sweep(self.binned.table.data, self.binned.n_known)
        cdef const double *below = self.binned.below
        cdef const double *costs = self.binned.costs
        cdef int64_t i, best, last = self.binned.n_known - 1, first = 0, stop = last
        cdef double known = below[last], least = self.least, margin = self.tolerance * self.weight
        # Where the missing rows make one heavy branch, either side may be the other.
        cdef bint one_side = not self.settings.c45 and missing >= least
        cdef double bar = INFINITY
        if self.settings.c45:
            least = max(least, c45_least_side(known, self.settings.width) - c45_tolerance())
        if not one_side:
            while first < stop and below[first] < least:
                first += 1
            while first < stop and known - below[stop - 1] < least:
                stop -= 1
        best = -1
        for i in range(first, stop):
            if costs[i] < bar and (below[i] >= least or known - below[i] >= least):
                best, bar = i, costs[i] - margin
        if best < 0:
            return
        split.low, split.high = self.binned.bins[best], self.binned.bins[best + 1]
        split.gain = self._gain(costs[last], costs[best], missing_impurity)
        if self.settings.c45:
            split.gain -= log2(<double>(stop - first)) / self.weight
        split.valid = not self.settings.c45 or split.gain > self.tolerance
        split.score = split.gain
        if self.settings.by_ratio:
            split.score /= (
                information(below[best], self.weight)
                + information(known - below[best], self.weight)
                + information(missing, self.weight)
            )

    cdef double _gain(self, double known_impurity, double cost, double missing_impurity) noexcept nogil:
        """C4.5 gains on the known rows only; elsewhere the missing rows are a branch like any other."""
        cdef double gain
        if self.settings.c45:
            gain = (known_impurity - cost) / self.weight
            return gain if gain * self.weight > self.tolerance else 0
        gain = self.impurity - (cost + missing_impurity) / self.weight
        return gain if gain > self.tolerance else 0

    cdef double _least_gain(self) noexcept nogil:
        """C4.5 passes over a split whose gain is below the mean, however good its ratio."""
        cdef double total = 0
        cdef int64_t column, n_valid = 0
        for column in range(self.training.n_columns):
            if self.splits[column].valid and self.training.columns[column].in_mean:
                total += self.splits[column].gain
                n_valid += 1
        return total / n_valid - 1e-3 if n_valid else INFINITY
