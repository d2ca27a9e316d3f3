"""Finds where the target changes among the few rows in a column's tail."""

from libc.stdint cimport int64_t

import numpy as np


def best_cut(
    const double[::1] values not None,
    const int64_t[::1] labels not None,
    const double[::1] amounts not None,
    const double[::1] weights not None,
    int64_t n_labels,
):
    """How many of the sorted `values` lie below the cut that removes most squared error; 0 if none does.

    Each row adds its amount to its label's sum: a weight to a class, or a weighted target to label 0.
    """
    cdef double[::1] lower = np.zeros(n_labels), upper = np.zeros(n_labels)
    cdef double total = 0, below = 0, lower_squares = 0, upper_squares = 0, amount, score, most
    cdef int64_t i, label, best = 0
    with nogil:
        for i in range(values.shape[0]):
            upper[labels[i]] += amounts[i]
            total += weights[i]
        for i in range(n_labels):
            upper_squares += upper[i] * upper[i]
        most = upper_squares / total * (1 + 1e-9)
        for i in range(values.shape[0] - 1):
            label, amount = labels[i], amounts[i]
            lower_squares += amount * (2 * lower[label] + amount)
            upper_squares -= amount * (2 * upper[label] - amount)
            lower[label] += amount
            upper[label] -= amount
            below += weights[i]
            score = lower_squares / below + upper_squares / (total - below)
            if score > most and values[i] != values[i + 1]:
                best, most = i + 1, score
    return best
