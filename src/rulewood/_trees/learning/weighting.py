"""The weights that a tree is grown on. With unequal costs, rows are stressed by what their errors cost."""

from dataclasses import replace

import numpy as np

from rulewood._kernels.trees.learning.subtrees import sum_by_node
from rulewood._runtime.arrays import Counts, Floats
from rulewood._trees.dataset import Dataset
from rulewood._trees.growing import WEIGHT_STEP
from rulewood._trees.models import Model


def class_stress(data: Dataset) -> Floats:
    """For each class, the mean of what its errors cost more than the right answer, with the dearest as 1."""
    costs = data.schema.costs
    if costs is None:
        return np.ones(data.n_classes)
    regrets = (costs - costs.min(axis=1, keepdims=True)).sum(axis=1)
    return np.asarray(np.maximum(regrets / (regrets.max() or 1), 1e-3))


def row_stress(data: Dataset) -> Floats | None:
    return None if data.schema.costs is None else class_stress(data)[data.targets]


def unstressed(probabilities: Floats, data: Dataset) -> Floats:
    """Probabilities that were learnt on stressed rows, as they are among the rows themselves."""
    odds = probabilities / class_stress(data)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def reweighted(data: Dataset, factors: Floats | None) -> Floats | None:
    """The weights to grow on: the data's, times `factors`.

    Whole weights are repeat counts. Other weights only stress some rows, and add no evidence, so they
    are scaled to the effective sample size. All are rounded so that histograms subtract exactly.
    """
    counts = data.weights
    if counts is not None and (counts != np.floor(counts)).any():
        shares = counts / counts.max() * (1 if factors is None else factors)
        return _rounded(shares * min(shares.sum() / (shares * shares).sum(), counts.sum() / shares.sum()))
    if factors is None:
        return counts
    shares = factors if counts is None else counts * factors
    rounded = _rounded(factors * (shares.sum() / (shares * factors).sum()))
    return rounded if counts is None else rounded * counts


def recounted(model: Model, data: Dataset, reached: Counts) -> Model:
    """The model with the data's own weights in its nodes, given the node that each row reaches."""
    tree, width = model.tree, data.n_classes
    stopped = np.bincount(reached * width + data.targets.astype(np.int64), data.weights, len(tree) * width)
    table = sum_by_node(tree.parent, stopped.reshape(-1, width).astype(np.float64))
    nodes, labels = np.nonzero(table)
    weight, cells = table.sum(axis=1), table[nodes, labels]
    shares = cells / weight[nodes]
    tree = replace(
        tree,
        weight=weight,
        impurity=np.abs(np.bincount(nodes, shares * np.log2(shares))),
        cell_offsets=np.searchsorted(nodes, np.arange(len(tree) + 1)),
        cell_labels=labels.astype(np.int32),
        cell_weights=cells,
    )
    return replace(model, tree=tree)


def _rounded(weights: Floats) -> Floats:
    return np.asarray(np.maximum(np.rint(weights / WEIGHT_STEP), 1) * WEIGHT_STEP)
