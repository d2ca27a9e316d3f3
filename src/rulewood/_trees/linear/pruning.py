"""Prunes a regression tree by Mallows' Cp, with a price on each split for the search that found it."""

import math

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Floats
from rulewood._trees.models import Tree

# In variances of the residuals: what one column's best cut gains on noise, about once in a hundred times.
_SPLIT_PRICE = 14
# However many rows vouch for a split, it must remove this share of the squared error to be worth reading.
_LEAST_SHARE = 5e-4


def grouping_price(n_values: Array | int, weight: Array | float) -> Array:
    """What noise gains from the best two groups of a category's values: about 2/pi of a variance each."""
    return np.asarray(0.6 * np.maximum(np.minimum(n_values, weight / 4) - 2, 0))


def leaves_to_make(
    tree: Tree,
    errors: Floats,
    n_parameters: Array,
    n_values: Array,
    n_columns: int,
    worst: Floats | None = None,
) -> Bools:
    """The nodes that are better as leaves, in a tree whose splits have two branches.

    Each node has its sum of squared `errors`, and the `n_values` that its split grouped. As in control of the
    false discovery rate, the price of a split falls with the number that are kept. Equations can bend to one
    outlier, so their splits must also pay for the node's `worst` squared residual.
    """
    weight, leaves = tree.weight, np.flatnonzero(tree.is_leaf)
    variance = errors / np.maximum(weight - n_parameters, weight / 4)
    order = leaves[np.argsort(variance[leaves])]
    median = variance[order[np.searchsorted(np.cumsum(weight[order]), weight[0] * (0.5 - 1e-9))]]
    left, right = np.argsort(tree.parent[1:], kind="stable").reshape(-1, 2)[::-1].T + 1
    node = tree.parent[left]
    # Welch's variance: a small branch that only holds an outlier pays for its own spread.
    noise = variance[left] * (weight[right] / weight[node]) + variance[right] * (weight[left] / weight[node])
    noise = np.maximum(noise, (errors[left] + errors[right]) / weight[node])
    prices = _SPLIT_PRICE + 2 * math.log(max(n_columns, 1)) + grouping_price(n_values[node], weight[node])
    n_leaves = 1
    while True:
        charges = np.maximum(prices - 2 * math.log(n_leaves), 2) * noise
        charges = np.maximum(
            charges + (0 if worst is None else worst[node] / n_leaves), _LEAST_SHARE * median * weight[0]
        )
        costs, kept = (errors + 2 * n_parameters * variance).tolist(), [0] * len(tree)
        for at, first, second, charge in zip(
            *(part.tolist() for part in (node, left, right, charges)), strict=True
        ):
            if (cost := costs[first] + costs[second] + charge) < costs[at] * (1 - 1e-9):
                costs[at], kept[at] = cost, kept[first] + kept[second] + 1
        if kept[0] < n_leaves:
            return np.array(kept) == 0
        n_leaves = kept[0] + 1
