"""An ordered list of rules, of which the first that a row meets decides."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulewood._runtime.arrays import Array, Floats
from rulewood._trees.conditions import Condition
from rulewood._trees.tree import Schema


@dataclass(frozen=True, eq=False, kw_only=True)
class RuleList(Schema):
    """`class_weights` and `probabilities` have a row for each rule, of the training rows that it decides,
    and a last one for the default.
    """

    rules: tuple[tuple[Condition, ...], ...]
    class_weights: Floats
    probabilities: Floats

    @cached_property
    def labels(self) -> Array:
        """The position of the class that each rule, and lastly the default, predicts."""
        return self.decide(self.probabilities)

    @cached_property
    def predictions(self) -> Array:
        assert self.classes is not None
        return np.asarray(self.classes[self.labels])

    def importances(self) -> Floats:
        """A rule's conditions share the weight of the rows that it decides."""
        totals = np.zeros(len(self.features))
        for rule, weight in zip(self.rules, self.class_weights.sum(axis=1), strict=False):
            totals[[condition.column for condition in rule]] += weight / len(rule)
        return totals / totals.sum() if totals.any() else totals
