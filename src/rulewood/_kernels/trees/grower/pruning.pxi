# C4.5's pruning, by estimated errors. From the leaves up, a subtree takes the cheapest of three forms:
#
#       as it is        a leaf       raised: its heaviest branch, given all the rows
#          A
#        /   \            A                B
#       B     z                          /   \
#      / \                              x     y
#     x   y

# A node is met twice: to send its rows down its branches and, once those are pruned, to judge it.
cdef struct Visit:
    Slice slice
    bint partitioned


cdef struct Outcome:
    double errors
    # Where the node's rows lie among its parent's, unless some are shared.
    const Row *rows
    int64_t count


def prune(TrainingSet training not None, tuple records not None, confidence, double z):
    """Collapse the splits that mend no training error then, unless `confidence` is None, prune.

    `records` are the nodes, cells and routes, as `Nodes.export` gives them and as this does. `z` is the
    normal quantile of 1 - confidence. The training rows must be as they were before the tree was grown.
    """
    cdef Pruner pruner = Pruner(training, confidence or 0, z)
    cdef bint prunes = confidence is not None
    pruner.nodes.nodes.fill(records[0])
    pruner.nodes.cells.fill(records[1])
    pruner.nodes.routes.fill(records[2])
    with nogil:
        pruner.collapse()
        if prunes:
            pruner.run()
    return pruner.nodes.export()[:3]


@cython.final
@cython.internal
@cython.no_gc
cdef class Pruner:
    cdef TrainingSet training
    cdef Nodes nodes
    cdef Partitioner partitioner
    cdef double confidence, z
    cdef Buffer visits, trials, outcomes, counts
    cdef Slice slice, trial

    def __cinit__(self, TrainingSet training not None, double confidence, double z):
        self.visits, self.trials = Buffer(sizeof(Visit)), Buffer(sizeof(Slice))
        self.outcomes, self.counts = Buffer(sizeof(Outcome)), Buffer(sizeof(double))
        self.counts.zeroed(training.settings.width)
        self.training, self.confidence, self.z = training, confidence, z
        self.nodes = Nodes(training)
        self.partitioner = Partitioner(self.nodes)

    def __dealloc__(self):
        free(self.slice.owned)
        free(self.trial.owned)
        while self.visits is not None and self.visits.size:
            free((<Visit *>self.visits.pop()).slice.owned)
        while self.trials is not None and self.trials.size:
            free((<Slice *>self.trials.pop()).owned)

    cdef int collapse(self) except -1 nogil:
        cdef Outcome *outcomes = <Outcome *>self.outcomes.reserve(self.nodes.nodes.size)
        cdef int64_t i
        cdef Node *node
        for i in range(self.nodes.nodes.size - 1, -1, -1):
            node = self.nodes.at(i)
            outcomes[i].errors = self._branch_errors(i) if node.n_routes else node.weight - node.summary
            if outcomes[i].errors >= node.weight - node.summary - 1e-3:
                node.n_routes = 0
        return 0

    cdef int run(self) except -1 nogil:
        cdef int64_t n_rows = self.training.n_rows
        cdef Visit visit
        self.slice = Slice(0, n_rows, self.training.rows, self.training.rows + n_rows, NULL, 0, 0, NULL)
        self._return_to(False)
        while self.visits.size and not stopped(self.training.stop):
            visit = (<Visit *>self.visits.pop())[0]
            self.slice = visit.slice
            if visit.partitioned:
                self._judge()
            else:
                self._descend()
            free(self.slice.owned)
            self.slice.owned = NULL
        return 0

    cdef int _return_to(self, bint partitioned) except -1 nogil:
        cdef Visit *visit = <Visit *>self.visits.extend(1)
        visit.slice, visit.partitioned = self.slice, partitioned
        self.slice.owned = NULL
        return 0

    cdef int _descend(self) except -1 nogil:
        """Recount the node, for raising may have brought it more rows, and queue its branches."""
        cdef int64_t branch, node = self.slice.node
        cdef Slice counted = self.slice
        self.partitioner.shared.condense(&counted)
        self.nodes.describe(node, counted.rows, counted.count)
        if not self.nodes.at(node).n_routes:
            return self._finish(self._leaf_errors(node))
        take_shared_rows(&self.slice)
        # Partitioned back from the spare room, the rows stay together for the second visit.
        cdef Slice copy = self.slice
        copy.rows, copy.spare = self.slice.spare, self.slice.rows
        memcpy(copy.rows, self.slice.rows, copy.count * sizeof(Row))
        self.partitioner.follow(node)
        self.partitioner.partition(&copy)
        self.partitioner.link(node)
        self._return_to(True)
        for branch in range(self.partitioner.parts.size):
            (<Visit *>self.visits.extend(1)).slice = self.partitioner.part(branch)[0]
        return 0

    cdef int _judge(self) except -1 nogil:
        """Keep the subtree, make it a leaf, or put its heaviest branch in its place."""
        cdef int64_t at = self.slice.node
        cdef Route heaviest = self._heaviest(at)
        cdef double slack = 0.1 + c45_tolerance()
        cdef double as_leaf = self._leaf_errors(at), as_is = self._branch_errors(at), raised = as_leaf
        if self.nodes.at(heaviest.child).n_routes:
            raised = self._raised_errors(heaviest)
        cdef Node *node = self.nodes.at(at)
        if as_leaf <= as_is + slack and as_leaf <= raised + slack:
            node.n_routes = 0
            return self._finish(as_leaf)
        if raised <= as_is + slack:
            node[0] = self.nodes.at(heaviest.child)[0]
            return self._return_to(False)
        return self._finish(as_is)

    cdef Route _heaviest(self, int64_t node) noexcept nogil:
        cdef const Route *routes = self.nodes.routes_of(node)
        cdef int64_t i, best = 0
        cdef double most = 0
        for i in range(self.nodes.at(node).n_routes):
            if self.nodes.at(routes[i].child).weight >= most - c45_tolerance():
                best, most = i, self.nodes.at(routes[i].child).weight
        return routes[best]

    cdef double _raised_errors(self, Route heaviest) except -1 nogil:
        """The estimated errors of a branch if it were given all the node's rows.

        Where no row is shared, its own rows would go where they went, and only the others are sent down.
        """
        cdef bint afresh = self.training.settings.shares_missing
        cdef double total = 0 if afresh else self._outcome(heaviest.child).errors
        self._start_trial(heaviest, afresh)
        while self.trials.size and not stopped(self.training.stop):
            self.trial = (<Slice *>self.trials.pop())[0]
            if self.trial.node >= 0 and self.nodes.at(self.trial.node).n_routes:
                take_shared_rows(&self.trial)
                self._partition_trial()
            elif afresh or self.trial.node < 0:
                self.partitioner.shared.condense(&self.trial)
                total += self._trial_errors(NULL)
            else:
                total += self._trial_errors(self.nodes.at(self.trial.node))
                total -= self._outcome(self.trial.node).errors
            free(self.trial.owned)
            self.trial.owned = NULL
        return max(total, 0)

    cdef int _start_trial(self, Route heaviest, bint afresh) except -1 nogil:
        cdef int64_t first = 0, stop = 0, count = self.slice.count
        if not afresh:
            first = self._outcome(heaviest.child).rows - self.slice.rows
            stop = first + self._outcome(heaviest.child).count
        cdef Slice *trial = <Slice *>self.trials.extend(1)
        trial.node, trial.count = heaviest.child, count - (stop - first)
        trial.rows = trial.owned = <Row *>allocate(2 * trial.count, sizeof(Row))
        trial.spare = trial.rows + trial.count
        memcpy(trial.rows, self.slice.rows, first * sizeof(Row))
        memcpy(trial.rows + first, self.slice.rows + stop, (count - stop) * sizeof(Row))
        return 0

    cdef int _partition_trial(self) except -1 nogil:
        cdef int64_t branch
        cdef Slice *part
        self.partitioner.follow(self.trial.node)
        self.partitioner.partition(&self.trial)
        for branch in range(self.partitioner.parts.size):
            if self.partitioner.part(branch).count:
                part = <Slice *>self.trials.extend(1)
                part[0] = self.partitioner.part(branch)[0]
                # The first one queued is the last to need the memory that they all point into.
                part.owned, self.trial.owned = self.trial.owned, NULL
        return 0

    cdef double _trial_errors(self, const Node *leaf) noexcept nogil:
        """The estimated errors of the trial's rows, together with those of `leaf` if there is one."""
        cdef double *counts = <double *>self.counts.data
        cdef const Row *rows = self.trial.rows
        cdef const Cell *cells = NULL
        cdef double weight = 0, heaviest = 0
        cdef int64_t i, n_cells = 0
        if leaf != NULL:
            cells, n_cells = <const Cell *>self.nodes.cells.data + leaf.cells_start, leaf.n_cells
            weight, heaviest = leaf.weight, leaf.summary
        for i in range(n_cells):
            counts[cells[i].label] = cells[i].weight
        for i in range(self.trial.count):
            counts[rows[i].label] += rows[i].value
            weight += rows[i].value
            heaviest = max(heaviest, counts[rows[i].label])
        for i in range(n_cells):
            counts[cells[i].label] = 0
        for i in range(self.trial.count):
            counts[rows[i].label] = 0
        return self._estimate(weight, weight - heaviest)

    cdef Outcome *_outcome(self, int64_t node) noexcept nogil:
        return <Outcome *>self.outcomes.data + node

    cdef int _finish(self, double errors) except -1 nogil:
        self.outcomes.reserve(self.nodes.nodes.size)
        self._outcome(self.slice.node)[0] = Outcome(errors, self.slice.rows, self.slice.count)
        return 0

    cdef double _branch_errors(self, int64_t node) except? -1 nogil:
        cdef double total = 0
        cdef int64_t branch
        self.partitioner.follow(node)
        for branch in range(self.partitioner.parts.size):
            total += self._outcome(self.partitioner.part(branch).node).errors
        return total

    cdef double _leaf_errors(self, int64_t at) noexcept nogil:
        cdef const Node *node = self.nodes.at(at)
        return self._estimate(node.weight, node.weight - node.summary)

    cdef double _estimate(self, double weight, double errors) noexcept nogil:
        """The upper confidence limit of a leaf's errors."""
        cdef double flawless, rate, squared = self.z * self.z
        if errors < 1:
            flawless = weight * (1 - pow(self.confidence, 1 / weight))
            return flawless + max(errors, 0) * (max(self._estimate(weight, 1), 1) - flawless)
        if errors + 0.5 >= weight:
            return weight
        rate = (errors + 0.5) / weight
        return weight * (
            rate
            + squared / (2 * weight)
            + self.z * sqrt(rate * (1 - rate) / weight + squared / (4 * weight * weight))
        ) / (1 + squared / weight)
