"""Prunes a regression tree by Mallows' Cp, with a price on each split for the search that found it."""

import math

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Floats
from rulewood._trees.linear.regression import O
from rulewood._trees.tree import Tree


def leaves_to_make(tree: Tree, errors: Floats, n_parameters: Array, n_values: Array, n_columns: int) -> Bools:
    """The nodes that are better as leaves, in a tree whose splits have two branches."""
    weight = tree.weight
    variance = errors / np.maximum(weight - n_parameters, weight / 4)
    order = np.flatnonzero(tree.is_leaf)[np.argsort(variance[tree.is_leaf])]
    usual = variance[order[np.searchsorted(np.cumsum(weight[order]), weight[0] / 2)]]
    least_price = O["floor"] * usual * weight[0]
    search = O["split"] + 2 * math.log(n_columns) + O["cat"] * np.maximum(np.minimum(n_values, weight / 4) - 2, 0)
    costs = errors + O["a"] * n_parameters * variance
    make_leaf = tree.is_leaf.copy()
    branches = np.argsort(tree.parent[1:], kind="stable").reshape(-1, 2) + 1
    for left, right in branches[::-1].tolist():
        node = tree.parent[left]
        noise = (variance[left] * weight[right] + variance[right] * weight[left]) / weight[node]
        noise = max(noise, (errors[left] + errors[right]) / weight[node])
        cost = costs[left] + costs[right] + max(search[node] * noise, least_price)
        make_leaf[node] = cost >= costs[node] * (1 - 1e-9)
        costs[node] = min(cost, costs[node])
    return make_leaf
