"""The recommended tree, alone or as a boosted committee."""

from dataclasses import replace

import numpy as np

from rulewood._runtime.arrays import Floats
from rulewood._runtime.job import Job
from rulewood._trees.committee import Committee, softmax
from rulewood._trees.dataset import Dataset
from rulewood._trees.fitting import with_short_thresholds
from rulewood._trees.growing import Recipe
from rulewood._trees.learning.costs import row_stress, unstressed
from rulewood._trees.learning.pruning import grow_pruned, recounted, reweighted
from rulewood._trees.learning.smoothing import node_probabilities, tree_doubt
from rulewood._trees.predict import Walk
from rulewood._trees.tree import Model

_CALIBRATION_CELLS = 200_000
P = dict(strict=0.67, power=3, share=0.5, rate=1, charge=1)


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
    members, opinions, doubt = [], [], 0.0
    for trial in range(trials):
        # The sum of misses is held to what ten trials can give.
        factors = 1 + P["rate"] * (misses * min(1, 10 / trial)) ** P["power"] if trial else stress
        if trial and stress is not None:
            factors = factors * stress
        own = (
            replace(recipe, column_share=P["share"], seed=trial, cut_charge=P["charge"]) if trial else recipe
        )
        pruned = grow_pruned(data, reweighted(data, factors), own, job, P["strict"])
        opinion = node_probabilities(pruned, data)
        reached = Walk.of_dataset(pruned.model, data, job).nodes()
        misses += 1 - opinion[reached, labels]
        opinions.append(unstressed(opinion, data))
        scores += opinions[-1][reached[sample]]
        doubt = doubt if trial else tree_doubt(pruned, data)
        member = replace(recounted(pruned.model, data, reached), probabilities=opinions[-1], costs=None)
        members.append(with_short_thresholds(member, data, job))
    weights = np.ones(len(scores)) if data.weights is None else data.weights[sample]
    scale = _vote_scale(scores / trials, labels[sample], weights, doubt) / trials
    votes = tuple(opinion * scale for opinion in opinions)
    return Committee(**data.schema.header(), members=tuple(members), votes=votes)


def _vote_scale(scores: Floats, labels: Floats, weights: Floats, doubt: float) -> float:
    """The factor on the scores whose softmax best fits the classes, with a share `doubt` of them unknown."""
    doubt += 1 / (weights.sum() + 2)
    base_rate = np.bincount(labels, weights, scores.shape[1]) / weights.sum()
    wanted = weights @ ((1 - doubt) * scores[np.arange(len(scores)), labels] + doubt * scores @ base_rate)
    low, high = 0.5, 64.0
    for _ in range(10):
        middle = (low * high) ** 0.5
        if weights @ (softmax(scores * middle) * scores).sum(axis=1) < wanted:
            low = middle
        else:
            high = middle
    return float(low)
