"""Sends rows through a fitted tree, committee or rule list."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rulewood._kernels.trees.binning import Columns
from rulewood._kernels.trees.walk import evaluate
from rulewood._runtime.arrays import Array, Bools, Counts, Floats
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.job import Job
from rulewood._trees.conditions import Condition
from rulewood._trees.dataset import Dataset
from rulewood._trees.features import encode
from rulewood._trees.inputs import read_inputs
from rulewood._trees.models import (
    Committee,
    Equations,
    LeafCounts,
    LinearModel,
    Model,
    RuleList,
    Schema,
    softmax,
    trees_of,
)

_TASK_ROWS = 1 << 16
_TASK_PROBABILITIES = 1 << 20


class Rows(NamedTuple):
    """Rows to predict. `array_of(position)` gives a feature's numbers or codes."""

    array_of: Callable[[int], Array]
    n_rows: int


def predictions(model: Schema, rows: Rows, job: Job) -> Array:
    if isinstance(model, LinearModel):
        return equation_values(model.equations, stops(model, rows, job), rows, job)
    if isinstance(model, Model):
        return Walk(model, *rows, job).predictions()
    if isinstance(model, RuleList):
        return np.asarray(model.predictions[stops(model, rows, job)])
    assert isinstance(model, Committee)
    assert model.classes is not None
    votes = _summed_votes(model, rows, job)
    return np.asarray(model.classes[model.decide(votes if model.costs is None else softmax(votes))])


def probabilities(model: Schema, rows: Rows, job: Job) -> Floats:
    if isinstance(model, Model):
        return Walk(model, *rows, job).probabilities()
    if isinstance(model, RuleList):
        return np.asarray(model.probabilities[stops(model, rows, job)])
    assert isinstance(model, Committee)
    return softmax(_summed_votes(model, rows, job))


def stops(model: Schema, rows: Rows, job: Job) -> Counts:
    """The node where each row stops, or the first rule that it meets. A committee has a column a tree."""
    if isinstance(model, Model):
        return Walk(model, *rows, job).nodes()
    if isinstance(model, RuleList):
        return first_met(model.rules, *rows, job)
    return np.stack([stops(member, rows, job) for member in trees_of(model)], axis=1)


class Walk:
    """`array_of(position)` gives a feature's numbers or codes. Only those in the tree are asked for."""

    def __init__(self, model: Model, array_of: Callable[[int], Array], n_rows: int, job: Job) -> None:
        self._model, self._job, self.n_rows = model, job, n_rows
        self._walker = model.walker
        # A row that goes down every branch may visit every node.
        steps = len(model.tree) if model.shares_missing else min(len(model.tree), 5_000)
        self._cost = n_rows * (100 + 0.03 * steps)
        self._columns = Columns(job.map(array_of, model.used_columns, cost=self._cost), n_rows)

    @classmethod
    def of_dataset(cls, model: Model, data: Dataset, job: Job) -> "Walk":
        return cls(model, data.arrays.__getitem__, data.n_rows, job)

    def gaps(self) -> tuple[Floats, Floats]:
        """At each cut, the greatest value at or below it and the least above it, among the rows there."""
        size = len(self._model.tree)
        step = max(_TASK_ROWS, size)

        def measure(start: int) -> Floats:
            ends = np.full((size, 2), -np.inf)
            nodes = np.empty(min(step, self.n_rows - start), np.int64)
            self._walker.walk(self._columns, self._job.stop, start, nodes, ends)
            return ends

        ends = reduce(np.maximum, self._job.stream(measure, range(0, self.n_rows, step), cost=self._cost))
        return ends[:, 0], -ends[:, 1]

    def nodes(self) -> Counts:
        """The last node that each row reaches on its own."""
        return self._fill(np.empty(self.n_rows, np.int64), lambda _, nodes, out: np.copyto(out, nodes))

    def predictions(self) -> Array:
        model = self._model
        by_node, is_leaf = model.predictions, model.tree.is_leaf

        def predict(start: int, nodes: Counts, out: Array) -> None:
            by_node.take(nodes, out=out, mode="clip")
            if model.shares_missing and model.classes is not None:
                stopped = np.flatnonzero(~is_leaf[nodes])
                probabilities = np.zeros((len(stopped), len(model.classes)))
                self._blend(start + stopped, nodes[stopped], probabilities)
                out[stopped] = model.classes[probabilities.argmax(axis=1)]

        return self._fill(np.empty(self.n_rows, by_node.dtype), predict)

    def probabilities(self) -> Floats:
        def blend(start: int, nodes: Counts, out: Array) -> None:
            if self._model.probabilities is None:
                self._blend(np.arange(start, start + len(nodes)), nodes, out)
            else:
                self._model.probabilities.take(nodes, axis=0, out=out, mode="clip")

        return self._fill(np.zeros((self.n_rows, len(self._model.class_labels))), blend)

    def _blend(self, rows: Counts, nodes: Counts, out: Floats) -> None:
        self._walker.blend(self._columns, self._job.stop, rows, nodes, self._model.shares_missing, out)

    def _fill(self, result: Array, finish: Callable[[int, Counts, Array], None]) -> Array:
        n_classes = 1 if self._model.classes is None else len(self._model.classes)
        step = min(_TASK_ROWS, max(_TASK_PROBABILITIES // n_classes, 128))

        def work(start: int) -> None:
            out = result[start : start + step]
            nodes = np.empty(len(out), np.int64)
            self._walker.walk(self._columns, self._job.stop, start, nodes, None)
            finish(start, nodes, out)

        self._job.map(work, range(0, self.n_rows, step), cost=self._cost)
        return result


def _summed_votes(committee: Committee, rows: Rows, job: Job) -> Floats:
    total = np.zeros((rows.n_rows, len(committee.class_labels)))
    for member, votes in zip(committee.members, committee.votes, strict=True):
        total += votes.take(stops(member, rows, job), axis=0)
    return total


def equation_values(equations: Equations, nodes: Counts, rows: Rows, job: Job) -> Floats:
    """What the equation of each row's node gives."""
    values = np.empty(rows.n_rows)
    used, places = np.unique(equations.column, return_inverse=True)
    cost = 5.0 * rows.n_rows * (len(used) + 1)
    columns = Columns(job.map(rows.array_of, used.tolist(), cost=cost), rows.n_rows)

    def work(start: int) -> None:
        part = slice(start, start + _TASK_ROWS)
        evaluate(equations, columns, places.astype(np.int32), start, nodes[part], values[part])

    job.map(work, range(0, rows.n_rows, _TASK_ROWS), cost=cost)
    return values


Result = TypeVar("Result")


def matched_rows(model: Schema, X: Any, estimator: str) -> Rows:
    """A column of `X` for each feature: by name where both sides have names, else by position."""
    inputs = read_inputs(X)
    names, columns = [feature.name for feature in model.features], inputs.columns
    # Names that are not text, such as pandas' 0, 1, 2, count only if they are the same ones.
    if inputs.named if model.named else not inputs.named and set(inputs.names) == set(names):
        places = inputs.positions(names, "the model needs every column that it was fitted on")
        columns = [columns[at] for at in places]
    elif len(columns) != len(names):
        raise InputError(
            f"X has {len(columns)} features, but {estimator} is expecting {len(names)} features as input."
        )
    elif model.named != inputs.named:
        # In scikit-learn's words, which users' warning filters know.
        has, fitted = ("does not have valid", "with") if model.named else ("has", "without")
        warn(
            f"X {has} feature names, but {estimator} was fitted {fitted} feature names, so its columns "
            "are taken in their order."
        )
    return Rows(cache(lambda at: encode(model.features[at], columns[at])), inputs.n_rows)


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


def count_rules(
    model: RuleList, array_of: Callable[[int], Array], targets: Array, job: Job, repeats: Floats | None = None
) -> LeafCounts:
    """The rows that meet each rule, whatever comes before it. A target is a class's position, or -1."""
    labels = model.labels[:-1]

    def count(rows: slice, matches: Iterator[Bools]) -> list[tuple[Any, Any]]:
        of_class = cache(lambda label: targets[rows] == label)
        total = np.count_nonzero if repeats is None else repeats[rows].dot
        return [
            (total(met), total(met & of_class(label)))
            for met, label in zip(matches, labels.tolist(), strict=False)
        ]

    parts = _by_chunks(count, model.rules, array_of, len(targets), job)
    met, right = np.array(parts, np.int64).reshape(len(parts), len(labels), 2).sum(axis=0).T
    totals = np.bincount(targets.astype(np.intp) + 1, repeats, len(model.class_labels) + 1).astype(np.int64)
    return LeafCounts(int(totals.sum()), met, (right, totals[labels + 1]))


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
