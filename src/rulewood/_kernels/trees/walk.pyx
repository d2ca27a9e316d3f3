"""Passes over a finished tree: rows down its branches and through its equations, and sums up its nodes."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from rulewood._kernels.bits cimport stopped
from rulewood._kernels.dispatch cimport Buffer
from rulewood._kernels.trees.binning cimport NO_NUMBER, Columns

import numpy as np

cdef enum:
    # These rows take each step together, so that their look-ups overlap.
    TILE = 128


cdef struct Step:
    double threshold
    int32_t next[3]  # by numeric key; the node itself where there is no such branch, as in a leaf
    int32_t slot  # its column's place among those that the tree uses
    int32_t missing_key  # 0 unless the column is categorical
    int32_t is_leaf


cdef struct Share:
    int32_t node
    double weight


@cython.final
cdef class Walker:
    """A flat tree, laid out for walking. `tree` must be sound: nothing is checked here.

    A node's column is read from the `columns` of a call, at `slots[node]`. A categorical one holds codes,
    negative where missing, and `missing_keys[node]` is the number of its values.
    """

    cdef Buffer step_room
    cdef const Step *steps
    cdef const int64_t[::1] route_offsets, cell_offsets
    cdef const int32_t[::1] route_keys, route_children, cell_labels
    cdef const double[::1] weights, cell_weights

    def __cinit__(self, tree, const int32_t[::1] slots not None, const int32_t[::1] missing_keys not None):
        cdef const double[::1] thresholds = tree.threshold
        cdef int64_t node, i
        cdef Step *step
        self.weights = tree.weight
        self.route_offsets, self.route_keys = tree.route_offsets, tree.route_keys
        self.route_children = tree.route_children
        self.cell_offsets, self.cell_labels = tree.cell_offsets, tree.cell_labels
        self.cell_weights = tree.cell_weights
        self.step_room = Buffer(sizeof(Step))
        self.steps = <Step *>self.step_room.extend(slots.shape[0])
        for node in range(slots.shape[0]):
            step = <Step *>self.steps + node
            step.threshold, step.slot, step.missing_key = thresholds[node], slots[node], missing_keys[node]
            step.is_leaf = self.route_offsets[node] == self.route_offsets[node + 1]
            step.next[0] = step.next[1] = step.next[2] = <int32_t>node
            if not step.missing_key:
                for i in range(self.route_offsets[node], self.route_offsets[node + 1]):
                    step.next[self.route_keys[i]] = self.route_children[i]

    def walk(
        self,
        Columns columns not None,
        const int32_t[::1] stop not None,
        int64_t start,
        int64_t[::1] nodes not None,
        double[:, ::1] ends,
    ):
        """For each row from `start`, the last node that it reaches: a leaf, or one with no branch for it.

        Unless `ends` is None, it keeps each cut's greatest value at or below it, and least above it, negated.
        """
        cdef double *nearest = NULL if ends is None else &ends[0, 0]
        cdef Buffer tile_room = Buffer(sizeof(double))
        cdef double *tile = <double *>tile_room.zeroed(TILE * (columns.n_columns + 1))
        cdef int64_t column, count, done = 0
        with nogil:
            while done < nodes.shape[0] and not stopped(&stop[0]):
                count = min(nodes.shape[0] - done, <int64_t>TILE)
                for column in range(columns.n_columns):
                    columns.load(column, start + done, count, tile + column * TILE)
                self._walk_tile(tile, count, &nodes[done], nearest)
                done += count

    def blend(
        self,
        Columns columns not None,
        const int32_t[::1] stop not None,
        const int64_t[::1] rows not None,
        const int64_t[::1] nodes not None,
        bint shares_missing,
        double[:, ::1] probabilities not None,
    ):
        """Add the class shares of the nodes that the rows reached to `probabilities`.

        If `shares_missing`, a row that a missing value stopped goes on down every branch, in proportion.
        """
        cdef Buffer stack = Buffer(sizeof(Share))
        cdef int64_t i
        with nogil:
            for i in range(rows.shape[0]):
                if not shares_missing or self.steps[nodes[i]].is_leaf:
                    self._add_classes(Share(<int32_t>nodes[i], 1), &probabilities[i, 0])
                elif not stopped(&stop[0]):
                    (<Share *>stack.extend(1))[0] = Share(<int32_t>nodes[i], 1)
                    self._share_out(columns, rows[i], stack, &probabilities[i, 0])

    cdef void _walk_tile(self, const double *tile, int64_t count, int64_t *nodes, double *ends) noexcept nogil:
        """All the rows go down a level at a time.

            rows     a  b  c  d        a  b  c  d        b  d
            places   0  0  0  0   ->   1  2  1  2   ->   3  4      node 1 is a leaf, so a and c are done
        """
        cdef const Step *steps = self.steps
        cdef int32_t rows[TILE]
        cdef int32_t places[TILE]
        cdef uint8_t moving[TILE]
        cdef int64_t i, node, reached, n_moving, above
        cdef double value
        for i in range(count):
            rows[i], places[i] = <int32_t>i, 0
        while count:
            n_moving = 0
            for i in range(count if ends != NULL else 0):
                node = places[i]
                value = tile[<int64_t>steps[node].slot * TILE + rows[i]]
                above = value > steps[node].threshold
                value *= 1 - 2 * above
                if value > ends[2 * node + above]:
                    ends[2 * node + above] = value
            for i in range(count):
                node = places[i]
                reached = self._next(steps + node, node, tile[<int64_t>steps[node].slot * TILE + rows[i]])
                places[i], moving[i] = <int32_t>reached, (reached != node) & (steps[reached].is_leaf == 0)
                n_moving += moving[i]
            # A row that has stopped stays where it is, so it need only be dropped once many have.
            if 2 * n_moving <= count:
                n_moving = 0
                for i in range(count):
                    nodes[rows[i]] = places[i]
                    rows[n_moving], places[n_moving] = rows[i], places[i]
                    n_moving += moving[i]
                count = n_moving

    cdef inline int64_t _next(self, const Step *step, int64_t node, double value) noexcept nogil:
        if step.missing_key:
            return self._look_up(node, <int32_t>value if value >= 0 else step.missing_key)
        return step.next[(value > step.threshold) + NO_NUMBER * (value != value)]

    cdef int64_t _look_up(self, int64_t node, int32_t key) noexcept nogil:
        cdef int64_t half, first = self.route_offsets[node], count = self.route_offsets[node + 1] - first
        # Most nodes have a route for every value.
        if key < count and self.route_keys[first + key] == key:
            return self.route_children[first + key]
        while count > 1:
            half = count >> 1
            first += half if self.route_keys[first + half] <= key else 0
            count -= half
        return self.route_children[first] if self.route_keys[first] == key else node

    cdef int _share_out(self, Columns columns, int64_t row, Buffer stack, double *probabilities) except -1 nogil:
        cdef const Step *step
        cdef Share share
        cdef double value = 0
        cdef int32_t child, last
        cdef int64_t i
        while stack.size:
            share = (<Share *>stack.pop())[0]
            step = self.steps + share.node
            if not step.is_leaf:
                columns.load(step.slot, row, 1, &value)
            if not step.is_leaf and (value < 0 if step.missing_key else value != value):
                last = share.node
                for i in range(self.route_offsets[share.node], self.route_offsets[share.node + 1]):
                    # Children are numbered in the order of their first routes, so a repeat is never higher.
                    child = self.route_children[i]
                    if child > last:
                        last = child
                        (<Share *>stack.extend(1))[0] = Share(
                            child, share.weight * self.weights[child] / self.weights[share.node]
                        )
                continue
            child = <int32_t>self._next(step, share.node, value)
            if child == share.node:
                self._add_classes(share, probabilities)
            else:
                (<Share *>stack.extend(1))[0] = Share(child, share.weight)
        return 0

    cdef inline void _add_classes(self, Share share, double *probabilities) noexcept nogil:
        cdef double total = self.weights[share.node]
        cdef int64_t i
        for i in range(self.cell_offsets[share.node], self.cell_offsets[share.node + 1]):
            probabilities[self.cell_labels[i]] += share.weight * (self.cell_weights[i] / total)


cdef enum:
    # A term's key is a category's code, -1 for a missing category, or one of these.
    IS_MISSING = -2
    NUMBER = -3

NUMBER_KEY, NO_NUMBER_KEY = NUMBER, IS_MISSING


def evaluate(
    equations,
    Columns columns not None,
    const int32_t[::1] slots not None,
    int64_t start,
    const int64_t[::1] nodes not None,
    double[::1] out not None,
):
    """Predicts the rows from `start`. A term reads the column at its slot. Nothing is checked here."""
    cdef const int64_t[::1] offsets = equations.offsets
    cdef const int32_t[::1] keys = equations.key
    cdef const double[::1] levels = equations.level, floors = equations.floor, ceilings = equations.ceiling
    cdef const double[::1] coefficients = equations.coefficient, centres = equations.centre
    cdef const double[::1] lows = equations.low, highs = equations.high
    cdef Buffer room = Buffer(sizeof(double))
    cdef double *tile = <double *>room.zeroed(TILE * (columns.n_columns + 1))
    cdef int64_t i, term, node, column, count, done = 0
    cdef double total, value
    with nogil:
        while done < nodes.shape[0]:
            count = min(nodes.shape[0] - done, <int64_t>TILE)
            for column in range(columns.n_columns):
                columns.load(column, start + done, count, tile + column * TILE)
            for i in range(count):
                node = nodes[done + i]
                total = levels[node]
                for term in range(offsets[node], offsets[node + 1]):
                    value = tile[<int64_t>slots[term] * TILE + i]
                    if keys[term] == NUMBER:
                        if value == value:
                            total += coefficients[term] * (min(max(value, lows[term]), highs[term]) - centres[term])
                    elif (value != value if keys[term] == IS_MISSING else value == keys[term]):
                        total += coefficients[term]
                out[done + i] = min(max(total, floors[node]), ceilings[node])
            done += count


def preorder(const int64_t[:] starts not None, const int32_t[:] counts not None, const int32_t[:] children not None):
    """The nodes that the root reaches, each before its branches.

    A node's routes lead to children[starts[node]:][:counts[node]], where a child may repeat.
    """
    cdef Buffer stack = Buffer(sizeof(int32_t)), seen_room = Buffer(1)
    cdef char *seen = <char *>seen_room.zeroed(starts.shape[0])
    cdef int32_t[::1] order = np.empty(starts.shape[0], np.int32)
    cdef int64_t i, n_listed = 0
    cdef int32_t node
    stack.extend(1)
    while stack.size:
        node = (<int32_t *>stack.pop())[0]
        if not seen[node]:
            seen[node] = True
            order[n_listed] = node
            n_listed += 1
            for i in range(starts[node] + counts[node] - 1, starts[node] - 1, -1):
                (<int32_t *>stack.extend(1))[0] = children[i]
    return np.asarray(order[:n_listed])


def cheapest_subtree(const int64_t[::1] parent not None, const double[::1] costs not None):
    """The pruning whose leaves cost least in all, given each node's cost as a leaf; the smaller on a tie.

    Gives whether each node is one of its leaves.
    """
    cdef int64_t node, size = parent.shape[0]
    cdef double[::1] below = np.zeros(size)
    cdef unsigned char[::1] splits = np.zeros(size, np.uint8), gone = np.zeros(size, np.uint8)
    for node in range(size - 1, -1, -1):
        splits[node] = splits[node] and below[node] < costs[node] - 1e-9
        if node:
            below[parent[node]] += below[node] if splits[node] else costs[node]
            splits[parent[node]] = True
    for node in range(1, size):
        gone[node] = gone[parent[node]] or not splits[parent[node]]
    return (np.asarray(splits) | np.asarray(gone)) == 0


def shrink(const int64_t[::1] parent not None, const double[::1] kept not None, double[:, ::1] values not None):
    """From the root down, make each value `kept` parts its own and the rest its parent's, in place."""
    cdef int64_t node, k
    for node in range(1, values.shape[0]):
        for k in range(values.shape[1]):
            values[node, k] = kept[node] * values[node, k] + (1 - kept[node]) * values[parent[node], k]


def sum_by_node(const int64_t[::1] parent not None, const double[:, ::1] values not None):
    """For each node, the sum of the `values` in its subtree."""
    result = np.array(values)
    cdef double[:, ::1] sums = result
    cdef int64_t node, k
    for node in range(parent.shape[0] - 1, 0, -1):
        for k in range(sums.shape[1]):
            sums[parent[node], k] += sums[node, k]
    return result
