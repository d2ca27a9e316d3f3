"""Unequal costs of errors. Rows are stressed by the cost of getting them wrong while a model is learnt."""

import numpy as np

from rulewood._runtime.arrays import Floats
from rulewood._trees.dataset import Dataset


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
