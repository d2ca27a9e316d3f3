"""An ordered list of rules, of which the first that a row meets decides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, reduce
from typing import Any, TypeVar

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._trees.conditions import Condition
from rulewood._trees.tree import LeafCounts, Schema

_TASK_ROWS = 1 << 16
Result = TypeVar("Result")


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


def first_met(
    rules: Sequence[Sequence[Condition]], array_of: Callable[[int], Array], n_rows: int, job: Job
) -> Counts:
    """The position of the first rule that each row meets; the number of rules if it meets none."""
    first = np.zeros(n_rows, np.int64)

    def decide(rows: slice, matches: Iterator[Bools]) -> None:
        passed = np.zeros(len(first[rows]), np.min_scalar_type(len(rules)))
        undecided = np.ones(len(passed), bool)
        for met in matches:
            undecided &= ~met
            passed += undecided
        first[rows] = passed

    _by_chunks(decide, rules, array_of, n_rows, job)
    return first


def count_rules(model: RuleList, array_of: Callable[[int], Array], targets: Array, job: Job) -> LeafCounts:
    """The rows that meet each rule, whatever comes before it. A target is a class's position, or -1."""
    labels = model.labels[:-1]

    def count(rows: slice, matches: Iterator[Bools]) -> list[tuple[Any, Any]]:
        of_class = cache(lambda label: targets[rows] == label)
        return [
            (np.count_nonzero(met), np.count_nonzero(met & of_class(label)))
            for met, label in zip(matches, labels.tolist(), strict=False)
        ]

    parts = _by_chunks(count, model.rules, array_of, len(targets), job)
    met, right = np.array(parts, np.int64).reshape(len(parts), len(labels), 2).sum(axis=0).T
    totals = np.bincount(targets.astype(np.intp) + 1, minlength=len(model.class_labels) + 1)
    return LeafCounts(len(targets), met, (right, totals[labels + 1]))


def _by_chunks(
    work: Callable[[slice, Iterator[Bools]], Result],
    rules: Sequence[Sequence[Condition]],
    array_of: Callable[[int], Array],
    n_rows: int,
    job: Job,
) -> list[Result]:
    """`work` is given a chunk of rows and, rule by rule, which of them meet it."""
    features = {each.column: each.feature for rule in rules for each in rule}
    arrays = {column: array_of(column) for column in features}

    def run(start: int) -> Result:
        rows = slice(start, start + _TASK_ROWS)
        part = {
            column: np.ascontiguousarray(array[rows], None if features[column].numeric else np.intp)
            for column, array in arrays.items()
        }
        # Rules from one tree have most of their conditions in common.
        holds = lru_cache(512)(lambda condition: condition.holds(part[condition.column]))
        return work(rows, (reduce(np.logical_and, map(holds, rule)) for rule in rules))

    return job.map(run, range(0, n_rows, _TASK_ROWS), cost=2.0 * n_rows * len(rules))
