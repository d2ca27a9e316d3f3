# The nodes of a tree in the making, with their class weights, routes and candidate scores.

cdef int by_leading_integer(const void *first, const void *second) noexcept nogil:
    return (<const int32_t *>first)[0] - (<const int32_t *>second)[0]


@cython.final
@cython.internal
cdef class Nodes:
    """Each node points at runs in three pools. Node 0 is the root, and a child follows its parent."""

    cdef TrainingSet training
    cdef Buffer nodes, cells, routes, scores
    cdef Buffer counts, labels

    def __cinit__(self, TrainingSet training not None):
        self.training = training
        self.nodes, self.cells = Buffer(sizeof(Node)), Buffer(sizeof(Cell))
        self.routes, self.scores = Buffer(sizeof(Route)), Buffer(sizeof(Score))
        self.counts, self.labels = Buffer(sizeof(double)), Buffer(sizeof(int32_t))
        self.counts.zeroed(training.settings.width)
        self.labels.reserve(training.settings.width)

    def export(self):
        """The records of the nodes, cells, routes and scores."""
        return self.nodes.to_bytes(), self.cells.to_bytes(), self.routes.to_bytes(), self.scores.to_bytes()

    cdef Node *at(self, int64_t node) noexcept nogil:
        return <Node *>self.nodes.data + node

    cdef Route *routes_of(self, int64_t node) noexcept nogil:
        return <Route *>self.routes.data + self.at(node).routes_start

    cdef int32_t add(self) except -1 nogil:
        self.nodes.extend(1)
        return <int32_t>(self.nodes.size - 1)

    cdef int describe(self, int64_t node, const Row *rows, int64_t count) except -1 nogil:
        """Set a node's weight, impurity and summary, and its class weights, from its rows."""
        if self.training.settings.regression:
            self._describe_targets(self.at(node), rows, count)
        elif self.training.settings.counted:
            _describe_classes(self, self.at(node), rows, count, <int32_t *>self.counts.data)
        else:
            _describe_classes(self, self.at(node), rows, count, <double *>self.counts.data)
        return 0

    cdef void _describe_targets(self, Node *node, const Row *rows, int64_t count) noexcept nogil:
        # Measured from one of their own, targets such as timestamps do not cancel, and equal ones give 0.
        cdef const double *weights = self.training.weights
        cdef double origin = rows[0].value, total = 0, first = 0, second = 0, weight, deviation
        cdef int64_t i
        for i in range(count):
            weight = 1 if weights == NULL else weights[rows[i].index]
            deviation = rows[i].value - origin
            total += weight
            first += weight * deviation
            second += weight * deviation * deviation
        node.weight = total
        node.summary = origin + first / total
        node.impurity = sqrt(max(second - first / total * first, 0) / total)


cdef int _describe_classes(
    Nodes nodes, Node *node, const Row *rows, int64_t count, stat_t *counts
) except -1 nogil:
    """Only the classes that occur are touched, so a small node is cheap among thousands of classes."""
    cdef int32_t *labels = <int32_t *>nodes.labels.data
    cdef int32_t n_labels = 0, n_second = 0
    cdef int64_t i
    if stat_t is int32_t and nodes.training.settings.width == 2:
        # A sum in a register, where counts in memory would each wait for the last.
        for i in range(count):
            n_second += rows[i].label
        counts[0], counts[1] = <int32_t>count - n_second, n_second
        for i in range(2):
            labels[n_labels] = <int32_t>i
            n_labels += counts[i] > 0
    else:
        for i in range(count):
            if counts[rows[i].label] == 0:
                labels[n_labels] = rows[i].label
                n_labels += 1
            if stat_t is double:
                counts[rows[i].label] += rows[i].value
            else:
                counts[rows[i].label] += 1
    qsort(labels, n_labels, sizeof(int32_t), by_leading_integer)
    node.cells_start, node.n_cells = nodes.cells.size, n_labels
    node.weight = node.summary = node.impurity = 0
    cdef Cell *cells = <Cell *>nodes.cells.extend(n_labels)
    for i in range(n_labels):
        cells[i].label, cells[i].weight = labels[i], counts[labels[i]]
        counts[labels[i]] = 0
        node.weight += cells[i].weight
        node.summary = max(node.summary, cells[i].weight)
    for i in range(n_labels):
        node.impurity -= cells[i].weight / node.weight * log2(cells[i].weight / node.weight)
    return 0
