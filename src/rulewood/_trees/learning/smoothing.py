"""Turns the class weights of leaves or rules into probabilities that hold on new rows."""

import math
from collections.abc import Iterable

import numpy as np

from rulewood._kernels.trees.learning.subtrees import shrink
from rulewood._runtime.arrays import Floats
from rulewood._trees.binning import bin_count
from rulewood._trees.dataset import Dataset
from rulewood._trees.learning.pruning import Pruned


def node_probabilities(pruned: Pruned, data: Dataset) -> Floats:
    """Each node is shrunk towards its parent, and then all towards the root."""
    tree = pruned.model.tree
    shares = tree.class_weights(data.n_classes) / tree.weight[:, None]
    smoothed = shares.copy()
    shrink(tree.parent, tree.weight / (tree.weight + prior_weight(pruned.error_rate)), smoothed)
    doubt = tree_doubt(pruned, data)
    return keeping_classes((1 - doubt) * smoothed + doubt * shares[0], shares)


def prior_weight(error_rate: float) -> float:
    """The rows' worth of weight that smoothing adds to a node. Clean data needs little."""
    return 1 + 30 * error_rate


def tree_doubt(pruned: Pruned, data: Dataset) -> float:
    tree = pruned.model.tree
    splits = ~tree.is_leaf
    tests = zip(
        tree.column[splits].tolist(),
        tree.weight[splits].tolist(),
        np.diff(tree.route_offsets)[splits].tolist(),
        strict=True,
    )
    return doubt_of(tests, data, tree.weight[0] * tree.impurity[0])


def doubt_of(tests: Iterable[tuple[int, float, int]], data: Dataset, class_bits: float) -> float:
    """The share of probability to give back to the base rate, as tests were chosen on the rows they count.

    It rises as the bits that name the tests near those that name the classes. A test is its column, the
    weight that it divides, and the number of values that it places.
    """
    bits = 0.0
    for column, weight, n_values in tests:
        cuts = min(bin_count(data.scales[column]) - 1, weight)
        in_order = data.features[column].numeric or data.features[column].ordered
        bits += math.log2(len(data.features)) + (
            math.log2(max(cuts, 1)) if in_order else max(n_values - 2, 0)
        )
    return float(0.5 * min(bits / class_bits, 1) ** 1.5) if class_bits > 0 else 0.0


def keeping_classes(smoothed: Floats, shares: Floats) -> Floats:
    """Takes back as much smoothing as it needs for each row's commonest class to stay its likeliest."""
    rows = np.arange(len(shares))
    # Of classes that tie, the one that smoothing favours is kept.
    labels = np.where(shares == shares.max(axis=1, keepdims=True), smoothed, -1).argmax(axis=1)
    lag, lead = smoothed - smoothed[rows, labels, None], shares[rows, labels, None] - shares
    needed = np.divide(lag, lag + lead, out=np.zeros_like(lag), where=lag > 0).max(axis=1, keepdims=True)
    back = np.where(needed > 0, needed + (1 - needed) / 20, 0)
    return np.asarray((1 - back) * smoothed + back * shares)
