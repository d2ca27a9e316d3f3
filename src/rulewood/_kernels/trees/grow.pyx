"""The grower: from a node and its rows, a subtree, depth first and without recursion."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.stdlib cimport free
from libc.string cimport memset

from rulewood._kernels.bits cimport stopped
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.buffer cimport Buffer
from rulewood._kernels.trees.layout cimport ABOVE, AT_MOST, NO_NUMBER, Node, Score, Settings, Slice
from rulewood._kernels.trees.nodes cimport Nodes
from rulewood._kernels.trees.partition cimport Dealer, copy_out, settle
from rulewood._kernels.trees.seeds cimport Bud, Seed, release
from rulewood._kernels.trees.split.scan cimport Histogram, Scanner
from rulewood._kernels.trees.split.scoring cimport Split, c45_tolerance
from rulewood._kernels.trees.training cimport Training

cdef enum:
    # A histogram's fixed cost, to clear, subtract and read it, is repaid at this many entries for each cell
    # of the node's rows.
    ENTRIES_PER_CELL = 4
    # Inherited sums this much larger than a node's own have lost too many digits, and are taken afresh.
    STALE_MAGNITUDE = 1024


def grow(Seed seed not None, int64_t leave_from, int64_t count_apart_from, charges):
    """Grow a seed, once. Its children of `leave_from` rows or more are left as new seeds.

    The lesser of two children lacks its histogram if it has `count_apart_from` rows or more.
    Gives the records of `Nodes.export`, and those seeds. `charges` is as `Grouper` takes it.
    """
    cdef Grower grower = Grower(seed.training, charges)
    cdef Seed left, awaited = None
    grower.count_apart_from = max(count_apart_from, leave_from)
    cdef Bud *bud = <Bud *>grower.stack.extend(1)
    bud[0] = seed.bud
    memset(&seed.bud, 0, sizeof(Bud))
    bud.slice.node = grower.nodes.add()
    with nogil:
        grower.run(leave_from)
    seeds = []
    while grower.left.size:
        left = Seed()
        left.training, left.bud = seed.training, (<Bud *>grower.left.pop())[0]
        left.size, left.node = left.bud.slice.count, left.bud.slice.node
        seeds.append(left)
        if left.bud.awaited:
            awaited = left
        elif left.bud.overcounts:
            awaited.sibling, left.bud.overcounts = left, False
    return grower.nodes.export(), seeds


@cython.final
@cython.internal
@cython.no_gc
cdef class Grower:
    cdef Training training
    cdef Settings settings
    cdef Nodes nodes
    cdef Scanner scanner
    cdef Dealer dealer
    cdef Bud bud
    cdef int64_t count_apart_from
    cdef Buffer stack, left, idle_histograms

    def __cinit__(self, Training training not None, charges):
        self.stack, self.left = Buffer(sizeof(Bud)), Buffer(sizeof(Bud))
        self.idle_histograms = Buffer(sizeof(void *))
        self.training, self.settings = training, training.settings
        self.nodes = Nodes(training)
        self.scanner = Scanner(training, charges)
        self.dealer = Dealer(self.nodes)

    def __dealloc__(self):
        release(&self.bud)
        while self.stack is not None and self.stack.size:
            release(<Bud *>self.stack.pop())
        while self.left is not None and self.left.size:
            release(<Bud *>self.left.pop())
        while self.idle_histograms is not None and self.idle_histograms.size:
            free((<void **>self.idle_histograms.pop())[0])

    cdef int run(self, int64_t leave_from) except -1 nogil:
        cdef bint first = True
        cdef int64_t base
        while self.stack.size and not stopped(self.training.stop):
            self.bud = (<Bud *>self.stack.pop())[0]
            base = self.stack.size
            if self._split():
                self._push_children()
                if first:
                    self._leave(leave_from)
                # The child at the bottom is the last to need the memory that they all point into.
                if self.stack.size > base and self.bud.slice.owned != NULL:
                    (<Bud *>self.stack.data)[base].slice.owned = self.bud.slice.owned
                    self.bud.slice.owned = NULL
            self._recycle(&self.bud.histogram)
            release(&self.bud)
            first, self.count_apart_from = False, self.training.n_rows + 1
        return 0

    cdef int _split(self) except -1 nogil:
        """Describe the node and, if it splits, leave its branches with the dealer."""
        cdef Slice *slice = &self.bud.slice
        cdef Slice counted = slice[0]
        self.dealer.shared.condense(&counted)
        self.nodes.describe(slice.node, counted.rows, counted.count)
        cdef Node *node = self.nodes.at(slice.node)
        if self._is_leaf(node):
            return False
        self.scanner.tabled_only = self._scans_unsettled()
        if not self.scanner.tabled_only:
            settle(slice)
        self._prepare_histogram(node)
        cdef int64_t column = self.scanner.choose(node, slice.rows, slice.count, self.bud.histogram)
        if column < 0:
            return False
        cdef Split split = self.scanner.splits[column]
        node.column, node.low, node.high = <int32_t>column, split.low, split.high
        self._record_scores(node)
        self._route(column, split)
        settle(slice)
        if self.training.columns[column].numeric and not split.has_missing:
            self.dealer.halve(slice)
        else:
            self.dealer.deal(slice)
        self.dealer.link(slice.node)
        return True

    cdef int _route(self, int64_t column, Split split) except -1 nogil:
        """Tell the dealer of the keys that share a branch."""
        cdef int32_t side, bin = 0
        cdef int64_t i
        self.dealer.reset()
        if self.training.columns[column].numeric:
            if self.settings.binary and split.has_missing:
                self.dealer.route(AT_MOST, 0, -1)
                if split.low != split.high:
                    self.dealer.route(ABOVE, 1, -1)
                self.dealer.route(NO_NUMBER, split.missing_side, -1)
        elif self.settings.binary:
            self.scanner.score(column)
            for i in range(self.scanner.two_way.n_bins):
                side = self.scanner.two_way.side_of(i, &bin)
                self.dealer.route(bin, side, -1)
        elif self.settings.groups:
            self.scanner.score(column)
            for i in range(self.scanner.binned.n_known if self.scanner.binned.can_group(column) else 0):
                self.dealer.route(self.scanner.binned.bins[i], self.scanner.grouper.groups[i].branch, -1)
        return 0

    cdef int _scans_unsettled(self) except -1 nogil:
        """Whether the node's shared rows can be scanned from their histogram alone, without a copy."""
        cdef const Slice *slice = &self.bud.slice
        cdef int64_t column
        if slice.n_shared <= slice.count:
            return False
        if self.training.layout.n_tabled and not self._repays_histogram(slice.n_shared):
            return False
        for column in range(self.training.n_columns):
            if self.training.columns[column].offset >= 0 or column == self.bud.parted_column:
                continue
            if not self.training.columns[column].numeric or slice.n_shared < max(16 * slice.count, 256):
                return False
            if self.dealer.shared.might_cut(slice, column):
                return False
        return True

    cdef bint _is_leaf(self, const Node *node) noexcept nogil:
        cdef double slack = c45_tolerance() if self.settings.c45 else 1e-9
        if self.bud.depth >= self.settings.max_depth or node.weight < self.settings.min_split - slack:
            return True
        if self.settings.regression:
            return not node.impurity > 0 or node.impurity < max(
                self.settings.min_cv * fabs(node.summary), self.settings.min_std
            )
        return node.n_cells == 1 or (self.settings.c45 and node.weight - node.summary < slack)

    cdef int _record_scores(self, Node *node) except -1 nogil:
        cdef Score *scores = <Score *>self.nodes.scores.extend(self.training.n_columns)
        cdef const Split *split
        cdef int32_t column
        node.scores_start = self.nodes.scores.size - self.training.n_columns
        for column in range(self.training.n_columns):
            split = &self.scanner.splits[column]
            scores[node.n_scores] = Score(split.score, column, <uint16_t>split.low, <uint16_t>split.high)
            node.n_scores += split.valid
        self.nodes.scores.size = node.scores_start + node.n_scores
        return 0

    cdef bint _repays_histogram(self, int64_t count) noexcept nogil:
        return 0 < self.training.histogram_size <= ENTRIES_PER_CELL * count * self.training.layout.n_tabled

    cdef int _prepare_histogram(self, const Node *node) except -1 nogil:
        cdef Histogram *histogram = &self.bud.histogram
        cdef double own = node.weight * node.impurity * node.impurity
        cdef double offset = node.summary - histogram.centre
        if self.settings.regression and histogram.stats != NULL:
            histogram.magnitude = max(histogram.magnitude, own + node.weight * offset * offset)
            if histogram.magnitude > STALE_MAGNITUDE * own:
                self._recycle(histogram)
        if histogram.stats == NULL:
            histogram.centre, histogram.magnitude = node.summary, own
            if self._repays_histogram(self.bud.slice.count + self.bud.slice.n_shared):
                self._build(&self.bud)
                if self.bud.slice.n_shared:
                    self.dealer.shared.add_to(&self.bud.slice, <double *>histogram.stats)
        return 0

    cdef int _build(self, Bud *bud) except -1 nogil:
        if self.idle_histograms.size:
            bud.histogram.stats = (<void **>self.idle_histograms.pop())[0]
            memset(bud.histogram.stats, 0, self.training.histogram_bytes)
        else:
            bud.histogram.stats = allocate(self.training.histogram_bytes, 1)
        self.training.accumulate(
            bud.slice.rows, bud.slice.count, bud.histogram.centre, 1, bud.histogram.stats
        )
        return 0

    cdef int _recycle(self, Histogram *histogram) except -1 nogil:
        if histogram.stats != NULL:
            (<void **>self.idle_histograms.extend(1))[0] = histogram.stats
            histogram.stats = NULL
        return 0

    cdef int _push_children(self) except -1 nogil:
        """The largest child goes lowest and is grown last, so that only a few histograms ever wait."""
        cdef int64_t i, largest = 0, n_children = self.dealer.parts.size
        cdef Bud *children = <Bud *>self.stack.extend(n_children)
        cdef int32_t column = self.nodes.at(self.bud.slice.node).column
        cdef bint by_value = not self.training.columns[column].numeric and n_children == self.dealer.routes.size
        for i in range(n_children):
            children[i].slice, children[i].depth = self.dealer.part(i)[0], self.bud.depth + 1
            children[i].parted_column = column if by_value else -1
            children[i].histogram.centre = self.bud.histogram.centre
            if children[i].slice.count > children[largest].slice.count:
                largest = i
        children[0], children[largest] = children[largest], children[0]
        if (
            self.bud.histogram.stats != NULL
            and self.settings.subtracts
            and children[0].depth < self.settings.max_depth
            and 2 * children[0].slice.count >= self.bud.slice.count
            and self._repays_histogram(children[0].slice.count)
        ):
            self._bequeath(children, n_children)
        return 0

    cdef int _bequeath(self, Bud *children, int64_t n_children) except -1 nogil:
        """The first child's histogram is its parent's, less its siblings' rows."""
        cdef Histogram *histogram = &children[0].histogram
        cdef Slice *slice
        cdef int64_t i
        histogram[0] = self.bud.histogram
        self.bud.histogram.stats = NULL
        for i in range(1, n_children):
            slice = &children[i].slice
            if n_children == 2 and slice.count >= self.count_apart_from:
                children[0].overcounts = children[1].awaited = True
            elif n_children <= 3 and self._repays_histogram(slice.count):
                self._build(&children[i])
                self.training.subtract(histogram.stats, children[i].histogram.stats)
            else:
                self.training.accumulate(slice.rows, slice.count, histogram.centre, -1, histogram.stats)
        return 0

    cdef int _leave(self, int64_t leave_from) except -1 nogil:
        """Move the large children, which are all that the stack holds, to `left`."""
        cdef Bud *children = <Bud *>self.stack.data
        cdef int64_t i, n_children = self.stack.size
        cdef Slice *slice
        self.left.reserve(n_children)
        for i in range(n_children):
            slice = &children[i].slice
            if slice.count >= leave_from and (slice.n_shared or self.bud.slice.owned != NULL):
                copy_out(slice)
        self.stack.size = 0
        for i in range(n_children):
            if children[i].slice.count >= leave_from:
                (<Bud *>self.left.extend(1))[0] = children[i]
            else:
                children[self.stack.size] = children[i]
                self.stack.size += 1
        return 0
