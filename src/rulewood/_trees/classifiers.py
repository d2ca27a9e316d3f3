"""The recommended classification tree: grown on reweighted rows, pruned, smoothed and boosted."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rulewood._kernels.trees.walk import cheapest_subtree, shrink, sum_by_node
from rulewood._runtime.arrays import Array, Bools, Counts, Floats
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_number
from rulewood._trees.binning import bin_count
from rulewood._trees.dataset import Dataset, product, to_effective_size
from rulewood._trees.growing import WEIGHT_STEP, Recipe, grow_model, with_short_thresholds
from rulewood._trees.models import Committee, Model, Tree, softmax

_CALIBRATION_CELLS = 200_000
_COLUMN_SHARE = 0.5
# A split pays for itself beyond chance if it saves this many bits.
SIGNIFICANT_BITS = 20
# Chosen by cross-validation on public tables.
_LEAF_PRICE = 3
_VOTERS_PRICE = 2
_PRICE_GROWTH = 0.4
_NOISY = 0.1
_MOST_CELLS = 1 << 25  # in a table of a column's values by classes


class Pruned(NamedTuple):
    model: Model
    error_rate: float  # on the training rows, as they were weighted
    price: float  # the errors that a leaf had to save


def fit_tree(data: Dataset, recipe: Recipe, job: Job) -> Model:
    weights = reweighted(data, row_stress(data))
    pruned = grow_pruned(data, weights, recipe, job)
    model = replace(pruned.model, probabilities=unstressed(node_probabilities(pruned, data), data))
    if weights is not data.weights:
        model = recounted(model, data, model.stops(data.rows, job))
    return with_short_thresholds(model, data, job)


def fit_committee(data: Dataset, recipe: Recipe, trials: int, job: Job) -> Committee:
    """Breiman's arcing: a row's weight grows with the probability that earlier trees withheld from its class.

    Unlike AdaBoost's, the weights grow no faster than a power, so wrong labels do not take over. After
    the first tree each node sees a random part of the columns, which makes the trees' errors differ.
    """
    stress, labels = row_stress(data), data.targets.astype(np.intp)
    sample = slice(None, None, data.n_rows * data.n_classes // _CALIBRATION_CELLS + 1)
    misses, scores = np.zeros(data.n_rows), np.zeros((len(labels[sample]), data.n_classes))
    members, opinions = [], []
    for trial in range(trials):
        factors = stress
        if trial:
            # The sum of misses is held to what ten trials can give.
            factors = (1 + (misses * min(1, 10 / trial)) ** 3) * (1 if stress is None else stress)
        own = replace(recipe, column_share=_COLUMN_SHARE, seed=trial) if trial else recipe
        pruned = grow_pruned(data, reweighted(data, factors), own, job, votes=True)
        opinion = node_probabilities(pruned, data)
        reached = pruned.model.stops(data.rows, job)
        misses += 1 - opinion[reached, labels]
        opinions.append(unstressed(opinion, data))
        scores += opinions[-1][reached[sample]]
        if not trial:
            doubt, alone = tree_doubt(pruned, data), scores.max(axis=1)
        member = replace(recounted(pruned.model, data, reached), probabilities=opinions[-1], costs=None)
        members.append(with_short_thresholds(member, data, job))
    weights = np.ones(len(scores)) if data.weights is None else data.weights[sample]
    scale = _vote_scale(scores / trials, labels[sample], weights, doubt, weights @ alone) / trials
    votes = tuple(opinion * scale for opinion in opinions)
    return Committee(**data.schema.header(), members=tuple(members), votes=votes)


def _vote_scale(scores: Floats, labels: Array, weights: Floats, doubt: float, confidence: float) -> float:
    """The factor on the scores before their softmax, which lies between two others.

    The one that best fits the training classes, with a share `doubt` of them unknown, is too bold. The one
    that leaves the committee no surer than its first tree, whose summed `confidence` is given, is too timid.
    """
    doubt += 1 / (weights.sum() + 2)
    base_rate = np.bincount(labels, weights, scores.shape[1]) / weights.sum()
    fitted = weights @ ((1 - doubt) * scores[np.arange(len(scores)), labels] + doubt * scores @ base_rate)

    def solve(measure: Callable[[Floats], Floats], wanted: float) -> float:
        low, high = 0.5, 64.0
        for _ in range(10):
            middle = math.sqrt(low * high)
            reached = weights @ measure(softmax(scores * middle)) >= wanted
            low, high = (low, middle) if reached else (middle, high)
        return low

    bold = solve(lambda probabilities: (probabilities * scores).sum(axis=1), fitted)
    timid = solve(lambda probabilities: probabilities.max(axis=1), confidence)
    return math.cbrt(bold * min(bold, timid) ** 2)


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
    """The weights to grow on: the data's, stressed by `factors`. They are rounded, to subtract exactly."""
    importance = product(data.importance, factors)
    if importance is None:
        return data.counts
    steps = np.maximum(np.rint(to_effective_size(importance, data.counts) / WEIGHT_STEP), 1)
    return product(steps * WEIGHT_STEP, data.counts)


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


def two_way_recipe(confidence: object, least: object) -> Recipe:
    """How the recommended classifiers grow a tree, given their parameters."""
    min_leaf = check_number("min_samples_leaf", least, strict=True)
    return Recipe(
        binary=True,
        by_ratio=True,
        charged=True,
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
    # Among many classes a small pure leaf is seldom luck, so errors that are only feared count less.
    agreement = min(2 * ((tree.cell_weights[: tree.cell_offsets[1]] / tree.weight[0]) ** 2).sum(), 1)
    for _ in range(2):
        noise = max(errors[leaves].sum(), agreement * estimates[leaves].sum()) / tree.weight[0]
        # More rows offer more chances to fit noise.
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
