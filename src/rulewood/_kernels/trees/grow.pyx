"""The grower: from a node and its rows, a subtree, depth first and without recursion.

A large node leaves its large children to other tasks. Of two children, only the smaller is counted:

                 1000 rows: histogram H
                /                      \\
    200 rows: counted, h          800 rows: H - h

The parts are in grower/, each built on those before it.
"""

cimport cython
from libc.math cimport INFINITY, exp2, fabs, log2, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memcmp, memcpy, memset

from rulewood._kernels.bits cimport lowest_bit, prefetch, stopped
from rulewood._kernels.dispatch cimport CUT_BINS, LANES, Buffer, Cuts, active_simd
from rulewood._kernels.memory cimport allocate
from rulewood._kernels.scramble cimport scrambled
from rulewood._kernels.trees.binning cimport ABOVE, AT_MOST, NO_NUMBER, bin_t

import numpy as np

include "grower/tuning.pxi"
include "grower/records.pxi"
include "grower/criteria.pxi"
include "grower/histograms.pxi"
include "grower/column_histogram.pxi"
include "grower/subsets.pxi"
include "grower/splitter.pxi"
include "grower/nodes.pxi"
include "grower/partition.pxi"
include "grower/pruning.pxi"


# A node that waits for its turn. It owns its histogram.
cdef struct Pending:
    Slice slice
    Histogram histogram
    int64_t depth
    int32_t parted_column  # the category in which its known rows agree and its shared rows are missing, or -1
    bint includes_sibling  # whether its histogram still holds the rows of a sibling that other tasks will count
    bint lacks_histogram  # whether it is that sibling
    bint on_trial  # whether its parent's split is tentative


cdef inline void release(Pending *pending) noexcept nogil:
    free(pending.slice.owned)
    free(pending.histogram.stats)
    pending.slice.owned = NULL
    pending.histogram.stats = NULL


@cython.final
cdef class LargeNode:
    """A node to grow in a task of its own. `node` is its place in the task that left it.

    If it `lacks_histogram`, other tasks `count` its rows first, and it must `adopt` their sum.
    """

    cdef Pending pending
    cdef TrainingSet training
    cdef LargeNode sibling
    cdef readonly int64_t size
    cdef readonly int32_t node

    def __dealloc__(self):
        release(&self.pending)

    @property
    def lacks_histogram(self):
        return self.pending.lacks_histogram

    def count(self, int64_t start, int64_t stop):
        """The histogram of a run of its rows."""
        cdef TrainingSet training = self.training
        histogram = np.zeros(training.histogram_size, np.int32 if training.settings.counted else np.float64)
        cdef size_t address = histogram.ctypes.data
        with nogil:
            training.accumulate(
                self.pending.slice.rows + start, stop - start, self.pending.histogram.centre, 1, <void *>address
            )
        return histogram

    def adopt(self, bytes histogram not None):
        self.pending.histogram.stats, self.pending.lacks_histogram = allocate(len(histogram), 1), False
        memcpy(self.pending.histogram.stats, <const char *>histogram, len(histogram))
        if self.sibling is not None:
            self.training.subtract(self.sibling.pending.histogram.stats, self.pending.histogram.stats)


def root(TrainingSet training not None, double centre):
    """The node with all the rows. Targets are summed as deviations from `centre`."""
    cdef LargeNode node = LargeNode()
    node.training, node.size = training, training.n_rows
    node.pending.slice = Slice(0, node.size, training.rows, training.rows + node.size, NULL, 0, 0, NULL)
    node.pending.histogram.centre, node.pending.parted_column = centre, -1
    node.pending.lacks_histogram = training.histogram_size > 0
    return node


cdef enum:
    # Inherited sums this much larger than a node's own have lost too many digits, and are taken afresh.
    STALE_MAGNITUDE = 1024


def grow(LargeNode start not None, int64_t leave_from, int64_t count_apart_from, charges):
    """Grow a node, once. Its children of `leave_from` rows or more are left to other tasks.

    The lesser of two children lacks its histogram if it has `count_apart_from` rows or more.
    Gives the records of `Nodes.export`, and the nodes that were left. `charges` is as `Grouper` takes it.
    """
    cdef Grower grower = Grower(start.training, charges)
    cdef LargeNode child, uncounted = None
    grower.count_apart_from = max(count_apart_from, leave_from)
    cdef Pending *pending = <Pending *>grower.stack.extend(1)
    pending[0] = start.pending
    memset(&start.pending, 0, sizeof(Pending))
    pending.slice.node = grower.nodes.add()
    with nogil:
        grower.run(leave_from)
    children = []
    while grower.left.size:
        child = LargeNode()
        child.training, child.pending = start.training, (<Pending *>grower.left.pop())[0]
        child.size, child.node = child.pending.slice.count, child.pending.slice.node
        children.append(child)
        if child.pending.lacks_histogram:
            uncounted = child
        elif child.pending.includes_sibling:
            uncounted.sibling, child.pending.includes_sibling = child, False
    return grower.nodes.export(), children


@cython.final
@cython.internal
@cython.no_gc
cdef class Grower:
    cdef TrainingSet training
    cdef Settings settings
    cdef Nodes nodes
    cdef Splitter splitter
    cdef Partitioner partitioner
    cdef Pending pending
    cdef int64_t count_apart_from
    cdef Buffer stack, left, idle_histograms

    def __cinit__(self, TrainingSet training not None, charges):
        self.stack, self.left = Buffer(sizeof(Pending)), Buffer(sizeof(Pending))
        self.idle_histograms = Buffer(sizeof(void *))
        self.training, self.settings = training, training.settings
        self.nodes = Nodes(training)
        self.splitter = Splitter(training, charges)
        self.partitioner = Partitioner(self.nodes)

    def __dealloc__(self):
        release(&self.pending)
        while self.stack is not None and self.stack.size:
            release(<Pending *>self.stack.pop())
        while self.left is not None and self.left.size:
            release(<Pending *>self.left.pop())
        while self.idle_histograms is not None and self.idle_histograms.size:
            free((<void **>self.idle_histograms.pop())[0])

    cdef int run(self, int64_t leave_from) except -1 nogil:
        cdef bint first = True
        cdef int64_t base
        while self.stack.size and not stopped(self.training.stop):
            self.pending = (<Pending *>self.stack.pop())[0]
            base = self.stack.size
            if self._split():
                self._push_children()
                if first:
                    self._leave(leave_from)
                # The child at the bottom is the last to need the memory that they all point into.
                if self.stack.size > base and self.pending.slice.owned != NULL:
                    (<Pending *>self.stack.data)[base].slice.owned = self.pending.slice.owned
                    self.pending.slice.owned = NULL
            self._recycle(&self.pending.histogram)
            release(&self.pending)
            first, self.count_apart_from = False, self.training.n_rows + 1
        return 0

    cdef int _split(self) except -1 nogil:
        """Describe the node and, if it splits, leave its branches with the partitioner."""
        cdef Slice *slice = &self.pending.slice
        cdef Slice counted = slice[0]
        self.partitioner.shared.condense(&counted)
        self.nodes.describe(slice.node, counted.rows, counted.count)
        cdef Node *node = self.nodes.at(slice.node)
        if self._is_leaf(node):
            return False
        self.splitter.tabled_only = self._scans_unsettled()
        if not self.splitter.tabled_only:
            take_shared_rows(slice)
        self._prepare_histogram(node)
        cdef int64_t column = self.splitter.choose(node, slice.rows, slice.count, self.pending.histogram)
        if column < 0 and self.settings.charged and not self.pending.on_trial:
            column, node.tentative = self.splitter.nearest_miss(), True
        if column < 0:
            return False
        cdef Split split = self.splitter.splits[column]
        node.column, node.low, node.high = <int32_t>column, split.low, split.high
        self._record_scores(node)
        self._route(column, split)
        take_shared_rows(slice)
        if self.training.columns[column].numeric and not split.has_missing:
            self.partitioner.partition_in_two(slice)
        else:
            self.partitioner.partition(slice)
        self.partitioner.link(slice.node)
        return True

    cdef int _route(self, int64_t column, Split split) except -1 nogil:
        """Tell the partitioner of the keys that share a branch."""
        cdef int32_t side, bin = 0
        cdef int64_t i
        self.partitioner.reset()
        if self.training.columns[column].numeric:
            if self.settings.binary and split.has_missing:
                self.partitioner.route(AT_MOST, 0, -1)
                if split.low != split.high:
                    self.partitioner.route(ABOVE, 1, -1)
                self.partitioner.route(NO_NUMBER, split.missing_side, -1)
        elif self.settings.binary:
            self.splitter.score(column)
            for i in range(self.splitter.binary.n_bins):
                side = self.splitter.binary.side_of(i, &bin)
                self.partitioner.route(bin, side, -1)
        elif self.settings.groups:
            self.splitter.score(column)
            for i in range(self.splitter.binned.n_known if self.splitter.binned.can_group(column) else 0):
                self.partitioner.route(self.splitter.binned.bins[i], self.splitter.grouper.groups[i].branch, -1)
        return 0

    cdef int _scans_unsettled(self) except -1 nogil:
        """Whether the node's shared rows can be scanned from their histogram alone, without a copy."""
        cdef const Slice *slice = &self.pending.slice
        cdef int64_t column
        if slice.n_shared <= slice.count:
            return False
        if self.training.layout.n_tabled and not self._repays_histogram(slice.n_shared):
            return False
        for column in range(self.training.n_columns):
            if self.training.columns[column].offset >= 0 or column == self.pending.parted_column:
                continue
            if not self.training.columns[column].numeric or slice.n_shared < max(16 * slice.count, 256):
                return False
            if self.partitioner.shared.might_cut(slice, column):
                return False
        return True

    cdef bint _is_leaf(self, const Node *node) noexcept nogil:
        cdef double slack = c45_tolerance() if self.settings.c45 else 1e-9
        if self.pending.depth >= self.settings.max_depth or node.weight < self.settings.min_split - slack:
            return True
        if self.settings.regression:
            return not node.impurity > 0 or node.impurity < self.settings.min_cv * fabs(node.summary)
        return node.n_cells == 1 or (self.settings.c45 and node.weight - node.summary < slack)

    cdef int _record_scores(self, Node *node) except -1 nogil:
        cdef Score *scores = <Score *>self.nodes.scores.extend(self.training.n_columns)
        cdef const Split *split
        cdef int32_t column
        node.scores_start = self.nodes.scores.size - self.training.n_columns
        for column in range(self.training.n_columns):
            split = &self.splitter.splits[column]
            scores[node.n_scores] = Score(split.score, column, <uint16_t>split.low, <uint16_t>split.high)
            node.n_scores += split.valid
        self.nodes.scores.size = node.scores_start + node.n_scores
        return 0

    cdef bint _repays_histogram(self, int64_t count) noexcept nogil:
        return 0 < self.training.histogram_size <= ENTRIES_PER_CELL * count * self.training.layout.n_tabled

    cdef int _prepare_histogram(self, const Node *node) except -1 nogil:
        cdef Histogram *histogram = &self.pending.histogram
        cdef double own = node.weight * node.impurity * node.impurity
        cdef double offset = node.summary - histogram.centre
        if self.settings.regression and histogram.stats != NULL:
            histogram.magnitude = max(histogram.magnitude, own + node.weight * offset * offset)
            if histogram.magnitude > STALE_MAGNITUDE * own:
                self._recycle(histogram)
        if histogram.stats == NULL:
            histogram.centre, histogram.magnitude = node.summary, own
            if self._repays_histogram(self.pending.slice.count + self.pending.slice.n_shared):
                self._build(&self.pending)
                if self.pending.slice.n_shared:
                    self.partitioner.shared.add_to(&self.pending.slice, <double *>histogram.stats)
        return 0

    cdef int _build(self, Pending *pending) except -1 nogil:
        if self.idle_histograms.size:
            pending.histogram.stats = (<void **>self.idle_histograms.pop())[0]
            memset(pending.histogram.stats, 0, self.training.histogram_bytes)
        else:
            pending.histogram.stats = allocate(self.training.histogram_bytes, 1)
        self.training.accumulate(
            pending.slice.rows, pending.slice.count, pending.histogram.centre, 1, pending.histogram.stats
        )
        return 0

    cdef int _recycle(self, Histogram *histogram) except -1 nogil:
        if histogram.stats != NULL:
            (<void **>self.idle_histograms.extend(1))[0] = histogram.stats
            histogram.stats = NULL
        return 0

    cdef int _push_children(self) except -1 nogil:
        """The largest child goes lowest and is grown last, so that only a few histograms ever wait."""
        cdef int64_t i, largest = 0, n_children = self.partitioner.parts.size
        cdef Pending *children = <Pending *>self.stack.extend(n_children)
        cdef int32_t column = self.nodes.at(self.pending.slice.node).column
        cdef bint by_value = not self.training.columns[column].numeric and n_children == self.partitioner.routes.size
        for i in range(n_children):
            children[i].slice, children[i].depth = self.partitioner.part(i)[0], self.pending.depth + 1
            children[i].on_trial = self.nodes.at(self.pending.slice.node).tentative
            children[i].parted_column = column if by_value else -1
            children[i].histogram.centre = self.pending.histogram.centre
            if children[i].slice.count > children[largest].slice.count:
                largest = i
        children[0], children[largest] = children[largest], children[0]
        if (
            self.pending.histogram.stats != NULL
            and self.settings.subtracts
            and children[0].depth < self.settings.max_depth
            and 2 * children[0].slice.count >= self.pending.slice.count
            and self._repays_histogram(children[0].slice.count)
        ):
            self._subtract_siblings(children, n_children)
        return 0

    cdef int _subtract_siblings(self, Pending *children, int64_t n_children) except -1 nogil:
        """The first child's histogram is its parent's, less its siblings' rows."""
        cdef Histogram *histogram = &children[0].histogram
        cdef Slice *slice
        cdef int64_t i
        histogram[0] = self.pending.histogram
        self.pending.histogram.stats = NULL
        for i in range(1, n_children):
            slice = &children[i].slice
            if n_children == 2 and slice.count >= self.count_apart_from:
                children[0].includes_sibling = children[1].lacks_histogram = True
            elif n_children <= 3 and self._repays_histogram(slice.count):
                self._build(&children[i])
                self.training.subtract(histogram.stats, children[i].histogram.stats)
            else:
                self.training.accumulate(slice.rows, slice.count, histogram.centre, -1, histogram.stats)
        return 0

    cdef int _leave(self, int64_t leave_from) except -1 nogil:
        """Move the large children, which are all that the stack holds, to `left`."""
        cdef Pending *children = <Pending *>self.stack.data
        cdef int64_t i, n_children = self.stack.size
        cdef Slice *slice
        self.left.reserve(n_children)
        for i in range(n_children):
            slice = &children[i].slice
            if slice.count >= leave_from and (slice.n_shared or self.pending.slice.owned != NULL):
                copy_out(slice)
        self.stack.size = 0
        for i in range(n_children):
            if children[i].slice.count >= leave_from:
                (<Pending *>self.left.extend(1))[0] = children[i]
            else:
                children[self.stack.size] = children[i]
                self.stack.size += 1
        return 0
