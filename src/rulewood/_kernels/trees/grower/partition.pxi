# Moves a node's rows to its branches. Rows keep their order, so bins are always read forwards.
#
#     rows    0a 1b 2? 3a 4b 5c          (a row, and its branch)
#     spare   2? | 0a 3a | 1b 4b | 5c    each branch's spare room is the same stretch of `rows`
#
# In C4.5 a row with a missing value, such as 2, is shared: it goes down every branch at a part of its weight.
# It is summed once for all of them, and copied only when a branch is itself split.

@cython.final
@cython.internal
cdef class SharedRows:
    """Sibling slices point at the same shared rows, so the sums for the last such rows are kept."""

    cdef TrainingSet training
    # The rows that `totals`, `histogram` and `blocks` were summed from.
    cdef const Row *totalled
    cdef const Row *tabulated
    cdef const Row *blocked
    cdef Buffer totals, histogram, blocks, condensed, slots, row_bins, scratch

    def __cinit__(self, TrainingSet training not None):
        self.training = training
        self.totals, self.condensed = Buffer(sizeof(Row)), Buffer(sizeof(Row))
        self.histogram, self.slots = Buffer(sizeof(double)), Buffer(sizeof(int32_t))
        self.blocks, self.scratch = Buffer(sizeof(double)), Buffer(sizeof(double))
        self.row_bins = Buffer(sizeof(int32_t))

    cdef void forget(self, const Row *rows) noexcept nogil:
        """Other rows now lie at this address."""
        if self.totalled == rows:
            self.totalled = NULL
        if self.tabulated == rows:
            self.tabulated = NULL
        if self.blocked == rows:
            self.blocked = NULL

    cdef int64_t merge(self, const Row *rows, int64_t count, Row *merged) except -1 nogil:
        """Rows of one class that agree in every bin become one row of their joint weight. Gives how many."""
        cdef int64_t i, k, n_merged = 0, size = self.training.n_columns * self.training.bin_size
        cdef const uint8_t *table = <const uint8_t *>self.training.bins
        cdef const uint8_t *bins
        cdef uint64_t slot, n_slots = 2 * count
        cdef int32_t *slots = <int32_t *>self.slots.zeroed(n_slots)
        cdef Row *twin
        for i in range(count):
            bins, slot = table + rows[i].index * size, rows[i].label
            for k in range(size):
                slot = (slot + bins[k] + 1) * 0x9E3779B97F4A7C15ULL
                slot ^= slot >> 32
            slot %= n_slots
            while slots[slot]:
                twin = merged + slots[slot] - 1
                if twin.label == rows[i].label and memcmp(table + twin.index * size, bins, size) == 0:
                    twin.value += rows[i].value
                    break
                slot = (slot + 1) % n_slots
            else:
                merged[n_merged] = rows[i]
                n_merged += 1
                slots[slot] = <int32_t>n_merged
        return n_merged

    cdef int condense(self, Slice *slice) except -1 nogil:
        """Give the slice one row a class in place of its shared rows: enough to count classes, and no more."""
        cdef int64_t i, width = self.training.settings.width
        cdef Row *totals = <Row *>self.totals.data
        if not slice.n_shared:
            return 0
        if self.totalled != slice.shared:
            totals, self.totalled = <Row *>self.totals.zeroed(width), slice.shared
            for i in range(slice.n_shared):
                totals[slice.shared[i].label].value += slice.shared[i].value
            self.totals.size = 0
            for i in range(width):
                totals[self.totals.size] = Row(0, <int32_t>i, totals[i].value)
                self.totals.size += totals[i].value > 0
        cdef Row *rows = <Row *>self.condensed.reserve(slice.count + self.totals.size)
        memcpy(rows, slice.rows, slice.count * sizeof(Row))
        for i in range(self.totals.size):
            rows[slice.count] = Row(0, totals[i].label, totals[i].value * slice.share)
            # A weight that has underflowed leaves no row.
            slice.count += rows[slice.count].value > 0
        slice.rows, slice.n_shared = rows, 0
        return 0

    cdef int add_to(self, const Slice *slice, double *histogram) except -1 nogil:
        """Add the slice's share of its shared rows to a histogram."""
        cdef int64_t i, size = self.training.histogram_size
        if self.tabulated != slice.shared:
            self.training.accumulate(slice.shared, slice.n_shared, 0, 1, self.histogram.zeroed(size))
            self.tabulated = slice.shared
        cdef const double *whole = <const double *>self.histogram.data
        cdef double share = slice.share
        for i in range(size):
            histogram[i] += share * whole[i]
        return 0

    cdef int might_cut(self, const Slice *slice, int64_t column) except -1 nogil:
        """False only if no cut of this numeric column gains the bits that C4.5 charges for it.

        More rows never lower a weighted impurity, so a cut inside a block costs at least its sides without that block.
        """
        cdef int64_t i, k, width = self.training.settings.width, size = BLOCKS * (width + 1)
        cdef int64_t n_values = self.training.columns[column].n_values
        if self.training.n_columns * size > MOST_BLOCK_CELLS:
            return True
        if self.blocked != slice.shared:
            self._sum_blocks(slice)
        cdef const double *shared = <const double *>self.blocks.data + column * size
        cdef const double *n_distinct = shared + BLOCKS * width
        cdef double *table = <double *>self.scratch.zeroed(size + BLOCKS + width)
        cdef double *costs = table + BLOCKS * width
        cdef double *below = costs + BLOCKS
        cdef double *running = below + BLOCKS
        cdef int32_t *bins = <int32_t *>self.row_bins.reserve(slice.count)
        for i in range(BLOCKS * width):
            table[i] = slice.share * shared[i]
        self.training.gather(column, slice.rows, slice.count, bins)
        for i in range(slice.count):
            if bins[i] < n_values:
                table[<int64_t>bins[i] * BLOCKS // n_values * width + slice.rows[i].label] += slice.rows[i].value
        for i in range(BLOCKS):
            costs[i] = weighted_entropy(&self.training.criterion, <const double *>running, width, &below[i])
            for k in range(width):
                running[k] += table[i * width + k]
        cdef double known, above, cost = INFINITY, n_cuts = 0
        cdef double whole = weighted_entropy(&self.training.criterion, <const double *>running, width, &known)
        cdef double least = max(self.training.settings.min_leaf, c45_least_side(known, width))
        memset(running, 0, width * sizeof(double))
        for i in range(BLOCKS - 1, -1, -1):
            costs[i] += weighted_entropy(&self.training.criterion, <const double *>running, width, &above)
            if min(known - above, known - below[i]) >= least - 1e-5:
                cost = min(cost, costs[i])
            if min(above, below[i]) >= least:
                n_cuts += n_distinct[i]
            for k in range(width):
                running[k] += table[i * width + k]
        return whole - cost > log2(max(n_cuts, 1))

    cdef int _sum_blocks(self, const Slice *slice) except -1 nogil:
        """For each numeric column outside the histograms: each block's class weights, then its distinct bins."""
        cdef int64_t i, column, block, n_values, width = self.training.settings.width
        cdef int32_t *bins = <int32_t *>self.row_bins.reserve(slice.n_shared)
        cdef double *table = <double *>self.blocks.zeroed(self.training.n_columns * BLOCKS * (width + 1))
        cdef int32_t *seen
        for column in range(self.training.n_columns):
            n_values = self.training.columns[column].n_values
            if self.training.columns[column].numeric and self.training.columns[column].offset < 0:
                seen = <int32_t *>self.slots.zeroed(n_values)
                self.training.gather(column, slice.shared, slice.n_shared, bins)
                for i in range(slice.n_shared):
                    if bins[i] < n_values:
                        block = <int64_t>bins[i] * BLOCKS // n_values
                        table[block * width + slice.shared[i].label] += slice.shared[i].value
                        table[BLOCKS * width + block] += not seen[bins[i]]
                        seen[bins[i]] = True
            table += BLOCKS * (width + 1)
        self.blocked = slice.shared
        return 0


cdef enum:
    # Bucket b + 1 is branch b's.
    NO_BUCKET = -1
    SHARED_BUCKET = 0


cdef int copy_out(Slice *slice) except -1 nogil:
    """Give the slice memory of its own, holding its shared rows too."""
    cdef int64_t i, room = slice.count + slice.n_shared
    cdef Row *rows = <Row *>allocate(2 * room, sizeof(Row))
    memcpy(rows, slice.rows, slice.count * sizeof(Row))
    for i in range(slice.n_shared):
        rows[slice.count] = slice.shared[i]
        rows[slice.count].value *= slice.share
        # A weight that has underflowed leaves no row.
        slice.count += rows[slice.count].value > 0
    free(slice.owned)
    slice.rows, slice.spare, slice.owned, slice.n_shared = rows, rows + room, rows, 0
    return 0


cdef int take_shared_rows(Slice *slice) except -1 nogil:
    """Take in the shared rows. This waits for a node's turn, or a wide split would copy them all at once."""
    return copy_out(slice) if slice.n_shared else 0


@cython.final
@cython.internal
cdef class Partitioner:
    """After `reset` and any `route`s, or `follow`, `partition` gives each branch a slice in `parts`.

    A key with no route gets a branch of its own.
    """

    cdef TrainingSet training
    cdef Nodes nodes
    cdef SharedRows shared
    cdef Buffer parts, routes, buckets, keys, places

    def __cinit__(self, Nodes nodes not None):
        self.nodes = nodes
        self.training = nodes.training
        self.shared = SharedRows(self.training)
        self.parts, self.routes = Buffer(sizeof(Slice)), Buffer(sizeof(Route))
        self.buckets, self.keys = Buffer(sizeof(int32_t)), Buffer(sizeof(int32_t))
        self.places = Buffer(sizeof(int64_t))
        cdef int64_t n_keys = self.training.most_bins
        memset(self.buckets.reserve(n_keys), NO_BUCKET, n_keys * sizeof(int32_t))

    cdef Slice *part(self, int64_t branch) noexcept nogil:
        return <Slice *>self.parts.data + branch

    cdef void reset(self) noexcept nogil:
        while self.routes.size:
            (<int32_t *>self.buckets.data)[(<Route *>self.routes.pop()).key] = NO_BUCKET
        self.parts.size = 0

    cdef int route(self, int32_t key, int32_t branch, int32_t child) except -1 nogil:
        (<Route *>self.routes.extend(1))[0] = Route(key, branch, child)
        (<int32_t *>self.buckets.data)[key] = branch + 1
        if branch >= self.parts.size:
            self.parts.extend(branch + 1 - self.parts.size)
        self.part(branch).node = child
        return 0

    cdef int follow(self, int64_t node) except -1 nogil:
        """Take the routes that a node already has."""
        cdef const Route *routes = self.nodes.routes_of(node)
        cdef int64_t i
        self.reset()
        for i in range(self.nodes.at(node).n_routes):
            self.route(routes[i].key, routes[i].branch, routes[i].child)
        return 0

    cdef int partition(self, const Slice *slice) except -1 nogil:
        """Partition by the node's column into `slice.spare`, branch after branch; shared rows come first."""
        self._find_buckets(slice)
        cdef const int32_t *buckets = <const int32_t *>self.keys.data
        cdef int64_t *places = <int64_t *>self.places.zeroed(self.parts.size + 1)
        cdef int64_t i, start, n_shared
        cdef Slice *part
        for i in range(slice.count):
            places[buckets[i]] += 1
        start = n_shared = places[SHARED_BUCKET]
        places[SHARED_BUCKET] = 0
        for i in range(self.parts.size):
            part = self.part(i)
            part.count, part.rows, part.spare = places[i + 1], slice.spare + start, slice.rows + start
            places[i + 1] = start
            start += part.count
        for i in range(slice.count):
            slice.spare[places[buckets[i]]] = slice.rows[i]
            places[buckets[i]] += 1
        if n_shared and self.parts.size >= BRANCHES_TO_MERGE:
            # No branch uses the start of either half.
            self._share(slice.rows, self.shared.merge(slice.spare, n_shared, slice.rows))
        elif n_shared:
            self._share(slice.spare, n_shared)
        return 0

    cdef int partition_in_two(self, const Slice *slice) except -1 nogil:
        """Partition by a cut where no value is missing: one pass and no branch, as the upper rows stay behind.

        rows   0L 1U 2L 3U 4U   ->   rows   1U 3U 4U .  .
        spare  .  .  .  .  .         spare  0L 2L .  .  .
        """
        cdef const Node *node = self.nodes.at(slice.node)
        cdef Row *rows = slice.rows
        cdef Row *lower = slice.spare
        cdef int32_t bins[PARTITION_ROWS + 1]
        cdef int32_t low = node.low, goes_lower, step
        cdef int64_t i, size, start = 0, n_lower = 0
        cdef Row row
        while start < slice.count:
            size = min(slice.count - start, <int64_t>PARTITION_ROWS)
            self.training.gather(node.column, rows + start, size, bins)
            # Places are settled ahead, so that no store waits for a comparison (see batches.pxd).
            for i in range(size):
                bins[i] = bins[i] <= low
            bins[size] = 0
            goes_lower = bins[0]
            for i in range(size):
                row, step, goes_lower = rows[start + i], goes_lower, bins[i + 1]
                lower[n_lower] = row
                rows[start + i - n_lower] = row
                n_lower += step
            start += size
        cdef int64_t n_upper = slice.count - n_lower
        self.route(AT_MOST, 0, -1)
        self.route(ABOVE, 1, -1)
        self.part(0)[0] = Slice(-1, n_lower, lower, rows + n_upper, NULL, 0, 0, NULL)
        self.part(1)[0] = Slice(-1, n_upper, rows, lower + n_lower, NULL, 0, 0, NULL)
        return 0

    cdef int link(self, int64_t node) except -1 nogil:
        """Give every new branch a node, and give `node` the routes, in order of key."""
        cdef Route *routes = <Route *>self.routes.data
        cdef int64_t i, n_routes = self.routes.size
        if n_routes == self.nodes.at(node).n_routes:
            return 0
        qsort(routes, n_routes, sizeof(Route), by_leading_integer)
        for i in range(n_routes):
            if self.part(routes[i].branch).node < 0:
                self.part(routes[i].branch).node = self.nodes.add()
            routes[i].child = self.part(routes[i].branch).node
        self.nodes.at(node).routes_start = self.nodes.routes.size
        self.nodes.at(node).n_routes = <int32_t>n_routes
        memcpy(self.nodes.routes.extend(n_routes), routes, n_routes * sizeof(Route))
        return 0

    cdef int _find_buckets(self, const Slice *slice) except -1 nogil:
        """Leave each row's bucket in `keys`."""
        cdef const Node *node = self.nodes.at(slice.node)
        cdef int32_t *keys = <int32_t *>self.keys.reserve(slice.count)
        cdef int32_t *buckets = <int32_t *>self.buckets.data
        cdef int32_t low = node.low, missing = self.training.columns[node.column].n_values
        cdef int64_t i
        self.training.gather(node.column, slice.rows, slice.count, keys)
        if self.training.columns[node.column].numeric:
            for i in range(slice.count):
                keys[i] = (keys[i] > low) + (keys[i] == missing)
            missing = NO_NUMBER
        if self.training.settings.c45:
            buckets[missing] = SHARED_BUCKET
        for i in range(slice.count):
            if buckets[keys[i]] == NO_BUCKET:
                self.route(keys[i], <int32_t>self.parts.size, -1)
            keys[i] = buckets[keys[i]]
        if self.training.settings.c45:
            buckets[missing] = NO_BUCKET
        return 0

    cdef void _share(self, const Row *shared, int64_t n_shared) noexcept nogil:
        """Each branch takes the shared rows in proportion to the weight that it has."""
        cdef double known = 0
        cdef int64_t branch, i
        cdef Slice *part
        self.shared.forget(shared)
        for branch in range(self.parts.size):
            part = self.part(branch)
            part.shared, part.n_shared, part.share = shared, n_shared, 0
            for i in range(part.count):
                part.share += part.rows[i].value
            known += part.share
        for branch in range(self.parts.size):
            self.part(branch).share /= known
