# Splits that put several values in one branch: C4.5's groups, and the two sides of the recommended trees.

MOST_VALUES = MOST_GROUPED_VALUES
cdef double TIE = 1e-9
# A cut pays this many times the bits that name it. Chosen by cross-validation on public tables.
cdef double CUT_CHARGE = 1.4


cdef struct Group:
    double weight
    double impurity
    double information
    int32_t partner  # the later group that is cheapest to merge with; -1 if there is none
    int32_t merged_into  # -1 while it is a group of its own
    int32_t merged_at  # how many groups there were after that merge
    int32_t branch


@cython.final
@cython.internal
cdef class Grouper:
    """Merges the two groups whose union loses least gain, down to two, and keeps the best stage.

        a  b  c  d   ->   a  bd  c   ->   ac  bd

    `charges[v, k]` is the cost in bits of naming one way to put v values in k groups.
    """

    cdef ColumnHistogram binned
    cdef const double[:, ::1] charges
    cdef Buffer group_room, count_room, loss_room
    cdef Group *groups
    cdef double *counts
    cdef double *losses
    cdef int64_t n_values, width

    def __cinit__(self, ColumnHistogram binned not None, const double[:, ::1] charges not None):
        self.binned = binned
        self.charges = charges
        self.width = binned.training.settings.width
        self.group_room = Buffer(sizeof(Group))
        self.count_room, self.loss_room = Buffer(sizeof(double)), Buffer(sizeof(double))

    cdef int best(self, double total, double missing, Split *split) except -1 nogil:
        """Score the histogram's best grouping, and give each of `groups` its `branch` in it."""
        cdef double known, gain, bits, before = self.binned.measure(0, self.binned.n_known, &known)
        cdef double least = self.binned.training.settings.min_leaf - c45_tolerance()
        cdef int64_t i, n_groups, n_heavy, n_best = 0
        self._start(total)
        for n_groups in range(self.n_values, 1, -1):
            if stopped(self.binned.training.stop):
                break
            if n_groups < self.n_values:
                self._merge_cheapest(<int32_t>n_groups, total)
            gain = before - self.charges[self.n_values, n_groups]
            bits, n_heavy = information(missing, total), 0
            for i in range(self.n_values):
                if self.groups[i].merged_into < 0:
                    gain -= self.groups[i].impurity
                    bits += self.groups[i].information
                    n_heavy += self.groups[i].weight >= least
            gain /= total
            if n_heavy < 2 or (gain <= 0 and n_groups < self.n_values):
                continue
            if not split.valid or gain / bits > split.score + c45_tolerance():
                split.valid, split.gain, split.score = True, max(gain, 0), max(gain, 0) / bits
                n_best = n_groups
        self._number_branches(n_best)
        return 0

    cdef int _start(self, double total) except -1 nogil:
        cdef int64_t i, j, n = self.binned.n_known
        cdef const void *table = self.binned.table.data
        cdef bint counted = self.binned.training.settings.counted
        self.n_values = n
        self.groups = <Group *>self.group_room.reserve(n)
        self.losses = <double *>self.loss_room.reserve(n * n)
        # The last row is for trying a union.
        self.counts = <double *>self.count_room.reserve((n + 1) * self.width)
        for i in range(n * self.width):
            self.counts[i] = (<const int32_t *>table)[i] if counted else (<const double *>table)[i]
        for i in range(n):
            self.groups[i].impurity = self.binned.measure(i, i + 1, &self.groups[i].weight)
            self.groups[i].information = information(self.groups[i].weight, total)
            self.groups[i].merged_into = -1
        for i in range(n):
            for j in range(i + 1, n):
                self._price(i, j)
            self._find_partner(i)
        return 0

    cdef void _price(self, int64_t first, int64_t second) noexcept nogil:
        cdef double *both = self.counts + self.n_values * self.width
        cdef double weight
        cdef int64_t k
        for k in range(self.width):
            both[k] = self.counts[first * self.width + k] + self.counts[second * self.width + k]
        self.losses[first * self.n_values + second] = (
            weighted_entropy(&self.binned.criterion, <const double *>both, self.width, &weight)
            - self.groups[first].impurity
            - self.groups[second].impurity
        )

    cdef void _find_partner(self, int64_t first) noexcept nogil:
        cdef const double *losses = self.losses + first * self.n_values
        cdef int64_t second, partner = -1
        for second in range(first + 1, self.n_values):
            if self.groups[second].merged_into < 0:
                if partner < 0 or losses[second] < losses[partner] - TIE:
                    partner = second
        self.groups[first].partner = <int32_t>partner

    cdef void _merge_cheapest(self, int32_t n_after, double total) noexcept nogil:
        cdef Group *groups = self.groups
        cdef int64_t i, kept = -1, gone, n = self.n_values
        cdef double least = 0
        for i in range(n):
            if groups[i].merged_into < 0 and groups[i].partner >= 0:
                if kept < 0 or self.losses[i * n + groups[i].partner] < least - TIE:
                    kept, least = i, self.losses[i * n + groups[i].partner]
        gone = groups[kept].partner
        for i in range(self.width):
            self.counts[kept * self.width + i] += self.counts[gone * self.width + i]
        groups[kept].impurity = weighted_entropy(
            &self.binned.criterion,
            <const double *>self.counts + kept * self.width,
            self.width,
            &groups[kept].weight,
        )
        groups[kept].information = information(groups[kept].weight, total)
        groups[gone].merged_into, groups[gone].merged_at = <int32_t>kept, n_after
        for i in range(n):
            if groups[i].merged_into < 0 and i != kept:
                self._price(min(i, kept), max(i, kept))
        for i in range(gone):
            if groups[i].merged_into < 0 and (
                groups[i].partner == gone
                or groups[i].partner == kept
                or (i < kept and self.losses[i * n + kept] < self.losses[i * n + groups[i].partner] + TIE)
            ):
                self._find_partner(i)

    cdef void _number_branches(self, int64_t n_groups) noexcept nogil:
        """Undo the merges past `n_groups`. A value only ever joins an earlier one."""
        cdef int32_t n_branches = 0
        cdef int64_t i
        for i in range(self.n_values):
            if self.groups[i].merged_into >= 0 and self.groups[i].merged_at >= n_groups:
                self.groups[i].branch = self.groups[self.groups[i].merged_into].branch
            else:
                self.groups[i].branch = n_branches
                n_branches += 1


# One of the histogram's bins, and what they are sorted by.
cdef struct Ranked:
    double key
    int32_t place


cdef enum:
    POWER_STEPS = 6
    # A cut this many bits worse than the best has no say in where the cut goes.
    NEGLIGIBLE_BITS = 12


cdef int _by_key(const void *first, const void *second) noexcept nogil:
    cdef const Ranked *a = <const Ranked *>first
    cdef const Ranked *b = <const Ranked *>second
    return (a.key > b.key) - (a.key < b.key) if a.key != b.key else a.place - b.place


@cython.final
@cython.internal
cdef class BinarySplitter:
    """Puts the bins in an order, and cuts that. Missing values join a side, or are one.

    Categories are sorted by their mean target (Fisher 1958) or along the first principal component of
    their class shares (Coppersmith, Hong and Hosking 1999), which for two classes finds the best subset.

        value    a    b    c    d          b    d  |  a    c
        share   0.7  0.1  0.9  0.2   ->   0.1  0.2 | 0.7  0.9
    """

    cdef ColumnHistogram binned
    cdef Buffer order, sorted_table, points, axis
    cdef int64_t n_bins, width
    cdef double weight, tolerance, whole_cost
    # The best cut so far: how many bins come before it, their weight, and the weighted impurity that it leaves.
    cdef int64_t n_before, n_tried
    cdef double below, cost

    def __cinit__(self, ColumnHistogram binned not None):
        self.binned, self.width = binned, binned.training.settings.width
        self.order, self.sorted_table = Buffer(sizeof(Ranked)), Buffer(binned.table.item_size)
        self.points, self.axis = Buffer(sizeof(double)), Buffer(sizeof(double))

    cdef int best(self, int64_t column, double weight, double tolerance, Split *split) except -1 nogil:
        """Score the histogram, which has two bins or more and is tabulated."""
        cdef const Settings *settings = &self.binned.training.settings
        cdef bint numeric = self.binned.training.columns[column].numeric
        cdef double bits = 0
        self.n_bins = self.binned.n_known + self.binned.has_missing
        self.weight, self.tolerance = weight, tolerance
        self.cost, self.n_before, self.n_tried = INFINITY, 0, 0
        if numeric:
            bits = self._cut_numbers(split)
        else:
            self._sort_values()
            self._sweep_in_order()
            self._improve(0)
            bits = self._grouping_bits()
        if not self.n_before:
            return 0
        split.gain = (self.whole_cost - self.cost - (bits if settings.charged else 0)) / weight
        if settings.regression and not numeric:
            split.gain *= self._lasting_share()
        split.possible = self.whole_cost - self.cost > tolerance * weight
        split.valid, split.score = split.gain > tolerance, split.gain
        if settings.by_ratio:
            split.score /= information(self.below, weight) + information(weight - self.below, weight)
        return 0

    cdef int32_t side_of(self, int64_t rank, int32_t *bin) noexcept nogil:
        """After `best` on a category: the bin of this rank, and its branch."""
        bin[0] = self.binned.bins[(<Ranked *>self.order.data)[rank].place]
        return rank >= self.n_before

    cdef double _grouping_bits(self) noexcept nogil:
        """Those that name one of the 2^(v - 1) - 1 ways to put v values in two groups."""
        cdef double weight, bits = self.n_bins - 1 + log2(1 - exp2(1.0 - self.n_bins))
        cdef int64_t i, k
        # A value seen once can always join the side of its class, and so must pay for more than that.
        for i in range(self.n_bins if self.n_bins > 2 and not self.binned.criterion.regression else 0):
            weight = 0
            for k in range(self.width):
                weight += self._statistic(i, k)
            bits += weight < 1.5
        return bits

    cdef double _lasting_share(self) noexcept nogil:
        """The share of a grouping's gain that should hold on new rows: see `linear.splitting._ranked`."""
        cdef double weight, first, second, pull, mean = 0, between = 0, chance = 0
        cdef int64_t i
        for i in range(self.n_bins):
            mean += self._statistic(i, 1) / self.weight
        for i in range(self.n_bins):
            weight, first, second = self._statistic(i, 0), self._statistic(i, 1), self._statistic(i, 2)
            pull = (first / weight - mean) * (first - weight * mean)
            between += pull
            chance += max(second - first / weight * first, 0) / (weight - 1) if weight >= 2 else pull
        return max(1 - 2 * (1 - 2.0 / self.n_bins) * chance / between, 0) if between > 0 else 0

    cdef double _cut_numbers(self, Split *split) except -1 nogil:
        """The missing bin is tried after the known ones, then before them. Gives the bits that the cut pays."""
        cdef int64_t i, last, n_known = self.binned.n_known
        cdef Ranked *order
        cdef double surprise = 0
        self.binned.sweep(self.binned.table.data, self.n_bins)
        if self._improve(0):
            surprise = _median_cut(self, self.binned, 0)
        last, split.missing_side = self.n_before - 1, 1
        if self.binned.has_missing and n_known > 1:
            order = <Ranked *>self.order.reserve(self.n_bins)
            for i in range(self.n_bins):
                order[i].place = <int32_t>(i - 1 if i else n_known)
            self._sweep_in_order()
            if self._improve(1):
                surprise = _median_cut(self, self.binned, 1)
                last, split.missing_side = self.n_before - 2, 0
        if not self.n_before:
            return 0
        split.low, split.high = self.binned.bins[last], self.binned.bins[min(last + 1, n_known - 1)]
        # Midway between naming one of the cuts that were tried, and how few of them do nearly as well.
        return CUT_CHARGE * (log2(<double>self.n_tried) + surprise) / 2

    cdef int _sort_values(self) except -1 nogil:
        cdef Ranked *order = <Ranked *>self.order.reserve(self.n_bins)
        cdef int64_t i
        for i in range(self.n_bins):
            order[i] = Ranked(0, <int32_t>i)
        if self.n_bins == 2:
            return 0
        if self.binned.criterion.regression:
            for i in range(self.n_bins):
                order[i].key = self._statistic(i, 1) / self._statistic(i, 0)
        elif self.width == 2:
            for i in range(self.n_bins):
                order[i].key = self._statistic(i, 1) / (self._statistic(i, 0) + self._statistic(i, 1))
        else:
            self._project(order)
        qsort(order, self.n_bins, sizeof(Ranked), _by_key)
        return 0

    cdef int _project(self, Ranked *order) except -1 nogil:
        """Power iteration, in the chi-squared distance, which entropy comes close to."""
        cdef int64_t i, k, farthest = 0, width = self.width
        cdef double *points = <double *>self.points.zeroed(self.n_bins * (width + 1))
        cdef double *weights = points + self.n_bins * width
        cdef double *axis = <double *>self.axis.zeroed(width)
        cdef double size, scale, most = -1
        for i in range(self.n_bins):
            for k in range(width):
                points[i * width + k] = self._statistic(i, k)
                weights[i] += points[i * width + k]
                axis[k] += points[i * width + k] / self.weight
        for k in range(width):
            scale = 1 / sqrt(axis[k]) if axis[k] > 0 else 0
            for i in range(self.n_bins):
                points[i * width + k] = (points[i * width + k] / weights[i] - axis[k]) * scale
        for i in range(self.n_bins):
            size = weights[i] * _dot(points + i * width, points + i * width, width)
            if size > most:
                farthest, most = i, size
        memcpy(axis, points + farthest * width, width * sizeof(double))
        for _ in range(POWER_STEPS):
            size = sqrt(_dot(axis, axis, width))
            if not size > 0:
                break
            for i in range(self.n_bins):
                order[i].key = _dot(points + i * width, axis, width) / size
            memset(axis, 0, width * sizeof(double))
            for i in range(self.n_bins):
                scale = weights[i] / self.weight * order[i].key
                for k in range(width):
                    axis[k] += scale * points[i * width + k]
        return 0

    cdef int _sweep_in_order(self) except -1 nogil:
        cdef size_t size = self.width * self.sorted_table.item_size
        cdef char *table = <char *>self.sorted_table.reserve(self.n_bins * self.width)
        cdef int64_t i
        for i in range(self.n_bins):
            memcpy(table + i * size, self.binned.table.data + (<Ranked *>self.order.data)[i].place * size, size)
        self.binned.sweep(table, self.n_bins)
        return 0

    cdef bint _improve(self, int64_t first) noexcept nogil:
        """Take the last sweep's best cut that leaves a leaf's weight on each side, if it beats the best so far."""
        cdef const double *below = self.binned.below
        cdef const double *costs = self.binned.costs
        cdef int64_t i, best = -1, stop = self.n_bins - 1
        cdef double margin = self.tolerance * self.weight, bar = self.cost - margin
        cdef double least = self.binned.training.settings.min_leaf
        self.whole_cost = costs[stop]
        while first < stop and below[first] < least - 1e-9:
            first += 1
        while first < stop and self.weight - below[stop - 1] < least - 1e-9:
            stop -= 1
        self.n_tried += stop - first
        for i in range(first, stop):
            if costs[i] < bar:
                best, bar = i, costs[i] - margin
        if best >= 0:
            self.n_before, self.below, self.cost = best + 1, below[best], costs[best]
        return best >= 0

    cdef double _statistic(self, int64_t place, int64_t k) noexcept nogil:
        if self.binned.training.settings.counted:
            return (<const int32_t *>self.binned.table.data)[place * self.width + k]
        return (<const double *>self.binned.table.data)[place * self.width + k]


cdef double _median_cut(BinarySplitter cutter, ColumnHistogram binned, int64_t first) noexcept nogil:
    """Move the best cut of the last sweep to the median of all, each weighted by its gap and likelihood.

    The best alone jumps about from sample to sample. Gives the bits by which it beats the mean likelihood.
    """
    cdef double span = 0, mass = 0, gap, passed = 0, least = binned.training.settings.min_leaf
    cdef int64_t i, stop = cutter.n_bins - 1
    cdef double *masses = binned.costs + cutter.n_bins
    if not binned.training.settings.charged:
        return 0
    for i in range(first, stop):
        masses[i] = 0
        if least - 1e-9 <= binned.below[i] <= cutter.weight - least + 1e-9:
            gap = binned.bins[i - first + 1] - binned.bins[i - first] if i - first + 1 < binned.n_known else 1
            span += gap
            if binned.costs[i] < cutter.cost + NEGLIGIBLE_BITS:
                masses[i] = gap * exp2(min(cutter.cost - binned.costs[i], 0))
                mass += masses[i]
    if not mass > 0:
        return 0
    # A cut that parts the classes cleanly stays.
    for i in range(first, stop if cutter.cost > 1e-9 * cutter.weight else first):
        passed += masses[i]
        if 2 * passed >= mass:
            cutter.n_before, cutter.below = i + 1, binned.below[i]
            break
    return log2(span / mass)


cdef inline double _dot(const double *first, const double *second, int64_t size) noexcept nogil:
    cdef double total = 0
    cdef int64_t k
    for k in range(size):
        total += first[k] * second[k]
    return total
