"""Grows a classification tree on reweighted rows, and prunes it by estimated errors."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rulewood._kernels.trees.learning.subtrees import cheapest_subtree, sum_by_node
from rulewood._runtime.arrays import Bools, Floats
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_number
from rulewood._trees.binning import bin_count
from rulewood._trees.dataset import Dataset
from rulewood._trees.fitting import grow_model
from rulewood._trees.growing import Recipe
from rulewood._trees.models import Model, Tree

# A split pays for itself beyond chance if it saves this many bits.
SIGNIFICANT_BITS = 20
# These were settled by cross-validation on 47 public tables.
_LEAF_PRICE = 3
_VOTERS_PRICE = 2
_PRICE_GROWTH = 0.4
_CUT_CHARGE = 1.4
_NOISY = 0.1
_MOST_CELLS = 1 << 25  # in a table of a column's values by classes


class Pruned(NamedTuple):
    model: Model
    error_rate: float  # on the training rows, as they were weighted
    price: float  # the errors that a leaf had to save


def two_way_recipe(confidence: object, least: object) -> Recipe:
    """How the recommended classifiers grow a tree, given their parameters."""
    min_leaf = check_number("min_samples_leaf", least, strict=True)
    return Recipe(
        binary=True,
        by_ratio=True,
        cut_charge=_CUT_CHARGE,
        group_charge=1,
        min_leaf=min_leaf,
        min_split=2 * min_leaf,
        confidence=checked_confidence(confidence),
    )


def checked_confidence(value: object) -> float:
    confidence = check_number("pruning_confidence", value, most=1, strict=True)
    if confidence > 0.5:
        raise InputError(f"{option('pruning_confidence')} must be at most 0.5, not {confidence!r}.")
    return confidence


def grow_pruned(
    data: Dataset, weights: Floats | None, recipe: Recipe, job: Job, votes: bool = False
) -> Pruned:
    """C4.5's estimate of errors prunes clean data too much, and noisy data too little.

    So its pessimism fades as the noise does, and a leaf has a price that rises with the noise. A tree that
    `votes` pays less for a leaf, as a committee's errors partly cancel, and keeps the full pessimism.
    """
    if max(map(bin_count, data.scales)) * data.n_classes > _MOST_CELLS:
        raise LimitError(
            f"y has {data.n_classes:,} classes, too many for a column with this many values. "
            "If y is an amount, fit a regression tree."
        )
    model = grow_model(data, recipe, job, weights=weights)
    tree = model.tree
    errors = np.maximum(tree.weight - np.maximum.reduceat(tree.cell_weights, tree.cell_offsets[:-1]), 0)
    estimates = estimated_errors(tree.weight, errors, recipe.confidence or 0.25) + 0.1
    leaves = cheapest_subtree(tree.parent, estimates)
    for _ in range(2):
        # More rows offer more chances to fit noise.
        noise = estimates[leaves].sum() / tree.weight[0]
        price = float(
            (_VOTERS_PRICE if votes else _LEAF_PRICE) * noise * (tree.weight[0] / 1000) ** _PRICE_GROWTH
        )
        pessimism = 1 if votes else min(noise / _NOISY, 1) ** 0.5
        leaves = cheapest_subtree(tree.parent, errors + pessimism * (estimates - errors) + price)
    splits = _splits_above(tree, leaves) | _splits_above(tree, informative_leaves(tree))
    return Pruned(model.pruned(~splits)[0], float(errors[leaves].sum() / tree.weight[0]), price)


def informative_leaves(tree: Tree) -> Bools:
    """The few leaves that say most about the probabilities, even where all predict one class."""
    bits = tree.weight * tree.impurity
    saved = bits[0] - bits[cheapest_subtree(tree.parent, bits + SIGNIFICANT_BITS)].sum()
    return cheapest_subtree(tree.parent, bits + max(SIGNIFICANT_BITS, saved / 10))


def estimated_errors(weight: Floats, errors: Floats, confidence: float) -> Floats:
    """The upper confidence limit of each leaf's errors (Quinlan 1993)."""
    z = -NormalDist().inv_cdf(confidence)
    rate = np.minimum((np.maximum(errors, 1) + 0.5) / weight, 1)
    limit = weight * rate + z * z / 2 + z * np.sqrt(weight * rate * (1 - rate) + z * z / 4)
    limit /= 1 + z * z / weight
    flawless = weight * (1 - confidence ** (1 / weight))
    return np.asarray(flawless + np.minimum(errors, 1) * (limit - flawless))


def _splits_above(tree: Tree, leaves: Bools) -> Bools:
    below = sum_by_node(tree.parent, leaves.astype(np.float64)[:, None])[:, 0]
    return np.asarray((below > 0) & ~leaves)
