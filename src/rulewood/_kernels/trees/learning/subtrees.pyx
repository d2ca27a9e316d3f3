"""Passes over a flat tree, whose nodes each come after their parent."""

from libc.stdint cimport int64_t

import numpy as np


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
