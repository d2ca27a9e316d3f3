"""A committee of trees that vote."""

from dataclasses import dataclass

import numpy as np

from rulewood._runtime.arrays import Floats
from rulewood._trees.tree import Model, Schema


@dataclass(frozen=True, eq=False, kw_only=True)
class Committee(Schema):
    """A row's probabilities are the softmax of the sum, in order, of `votes[member][its node]`."""

    members: tuple[Model, ...]
    votes: tuple[Floats, ...]

    def importances(self) -> Floats:
        totals = np.sum([member.importances() for member in self.members], axis=0)
        return np.asarray(totals / totals.sum() if totals.any() else totals)


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
