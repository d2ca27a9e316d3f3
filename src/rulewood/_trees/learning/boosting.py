"""The recommended tree, alone or as a boosted committee."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rulewood._runtime.arrays import Array, Floats
from rulewood._runtime.job import Job
from rulewood._trees.dataset import Dataset
from rulewood._trees.fitting import with_short_thresholds
from rulewood._trees.growing import Recipe
from rulewood._trees.learning.pruning import grow_pruned
from rulewood._trees.learning.smoothing import node_probabilities, tree_doubt
from rulewood._trees.learning.weighting import recounted, reweighted, row_stress, unstressed
from rulewood._trees.models import Committee, Model, softmax
from rulewood._trees.predict import Walk

_CALIBRATION_CELLS = 200_000
_COLUMN_SHARE = 0.5


def fit_tree(data: Dataset, recipe: Recipe, job: Job) -> Model:
    weights = reweighted(data, row_stress(data))
    pruned = grow_pruned(data, weights, recipe, job)
    model = replace(pruned.model, probabilities=unstressed(node_probabilities(pruned, data), data))
    if weights is not data.weights:
        model = recounted(model, data, Walk.of_dataset(model, data, job).nodes())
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
        reached = Walk.of_dataset(pruned.model, data, job).nodes()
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
