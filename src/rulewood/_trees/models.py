"""What fitting gives: a flat tree, a committee of them or a list of rules, and the conditions on a path."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, lru_cache, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from rulewood._columns.features import Condition, Feature, encode
from rulewood._columns.kinds import equals, value_label
from rulewood._kernels.trees.binning import Columns
from rulewood._kernels.trees.walk import NUMBER_KEY, Walker, evaluate
from rulewood._results.patterns import Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats, gather_runs
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.job import Job
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import encode_items
from rulewood._trees.inputs import read_inputs

_TASK_ROWS = 1 << 16
_TASK_PROBABILITIES = 1 << 20

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered from the root, each before its branches and those in order of key.

    A node's routes, `route_offsets[node]:route_offsets[node + 1]`, take a key to a child: see
    `Feature.missing_key`. Its cells give the weight of each class that it holds.
    """

    column: Codes  # -1 in a leaf
    threshold: Floats  # NaN unless the node cuts a numeric column
    weight: Floats
    impurity: Floats  # entropy or standard deviation
    mean: Floats  # empty for classes
    route_offsets: Counts
    route_keys: Codes
    route_children: Codes
    cell_offsets: Counts
    cell_labels: Codes
    cell_weights: Floats

    def __len__(self) -> int:
        return len(self.column)

    @cached_property
    def is_leaf(self) -> Bools:
        return self.column < 0

    @cached_property
    def route_nodes(self) -> Counts:
        return np.repeat(np.arange(len(self)), np.diff(self.route_offsets))

    @cached_property
    def cell_nodes(self) -> Counts:
        return np.repeat(np.arange(len(self)), np.diff(self.cell_offsets))

    @cached_property
    def parent(self) -> Counts:
        parent = np.full(len(self), -1)
        parent[self.route_children] = self.route_nodes
        return parent

    @cached_property
    def depth(self) -> Counts:
        """By pointer doubling, so a tree thousands of levels deep takes a dozen steps."""
        above, depth = np.maximum(self.parent, 0), (self.parent >= 0).astype(np.int64)
        while above.any():
            depth, above = depth + depth[above], above[above]
        return depth

    @cached_property
    def best_cell(self) -> Counts:
        """Each node's likeliest class, the first on a tie, as a position among the cells."""
        shares = self.cell_weights / self.weight[self.cell_nodes]
        starts = self.cell_offsets[:-1]
        is_best = shares == np.maximum.reduceat(shares, starts)[self.cell_nodes]
        return np.minimum.reduceat(np.where(is_best, np.arange(len(shares)), len(shares)), starts)

    @cached_property
    def best_label(self) -> Codes:
        return self.cell_labels[self.best_cell]

    def class_weights(self, n_classes: int) -> Floats:
        """The cells as a table of nodes by classes."""
        table = np.zeros((len(self), n_classes))
        table[self.cell_nodes, self.cell_labels] = self.cell_weights
        return table

    def pruned(self, make_leaf: Bools) -> tuple["Tree", Counts]:
        """The tree with these nodes as leaves, and the old number of each node that is left."""
        above, gone = np.maximum(self.parent, 0), make_leaf[self.parent] & (self.parent >= 0)
        while above.any():
            gone, above = gone | gone[above], above[above]
        kept = np.flatnonzero(~gone)
        splits = ~(make_leaf | self.is_leaf)[kept]
        n_routes = np.diff(self.route_offsets)[kept] * splits
        route_offsets, routes = gather_runs(self.route_offsets[kept], n_routes)
        cell_offsets, cells = gather_runs(self.cell_offsets[kept], np.diff(self.cell_offsets)[kept])
        tree = Tree(
            column=np.where(splits, self.column[kept], np.int32(-1)),
            threshold=np.where(splits, self.threshold[kept], np.nan),
            weight=self.weight[kept],
            impurity=self.impurity[kept],
            mean=self.mean[kept] if len(self.mean) else self.mean,
            route_offsets=route_offsets,
            route_keys=self.route_keys[routes],
            route_children=np.searchsorted(kept, self.route_children[routes]).astype(np.int32),
            cell_offsets=cell_offsets,
            cell_labels=self.cell_labels[cells],
            cell_weights=self.cell_weights[cells],
        )
        return tree, kept


class Candidates(NamedTuple):
    """The best split on each column that could split a node."""

    node: Array
    column: Array
    threshold: Floats
    score: Floats


class LeafCounts(NamedTuple):
    """Whole, unweighted rows that meet every condition of each leaf, out of `n_rows`.

    For classes `measures` are those rows that are of the leaf's class, and all rows of that class; for
    numbers, their mean and standard deviation.
    """

    n_rows: int
    count: Counts  # type: ignore[assignment]
    measures: tuple[Array, Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Schema:
    """What any fitted model knows of its columns and its target."""

    features: tuple[Feature, ...]
    named: bool  # whether a frame's columns are matched to the features by name
    target: str
    classes: Array | None
    costs: Floats | None = None  # by true class, then predicted class

    def header(self) -> dict[str, Any]:
        """The fields of the schema alone, as keywords for another model of the same data."""
        return {field.name: getattr(self, field.name) for field in fields(Schema)}

    @cached_property
    def class_labels(self) -> list[str]:
        return [] if self.classes is None else [value_label(value) for value in self.classes.tolist()]

    def decide(self, probabilities: Floats) -> Array:
        """The position of the likeliest class of each row, or of the one with the least expected cost."""
        if self.costs is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.asarray((probabilities @ self.costs).argmin(axis=1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(Schema):
    tree: Tree
    shares_missing: bool  # whether a missing value goes down every branch
    candidates: Callable[[], Candidates]  # put off, because there are many and few users look
    probabilities: Floats | None = None  # nodes by classes; None where they are the cells' plain shares

    @cached_property
    def labels(self) -> Array:
        """The position of the class that each node predicts."""
        return self.tree.best_label if self.probabilities is None else self.decide(self.probabilities)

    @cached_property
    def predictions(self) -> Array:
        """What each node predicts."""
        return self.tree.mean if self.classes is None else self.classes[self.labels]

    @cached_property
    def used_columns(self) -> list[int]:
        counts = np.bincount(self.tree.column + 1, minlength=1)[1:]
        return list(np.flatnonzero(counts).tolist())

    @cached_property
    def walker(self) -> Walker:
        """The tree laid out for the kernel, which reads the `used_columns` in that order."""
        column = self.tree.column
        # The last entry serves the leaves, whose column is -1.
        missing_keys = np.array([*(len(feature.labels) for feature in self.features), 0], np.int32)
        slots = np.searchsorted(self.used_columns, column).astype(np.int32)
        return Walker(self.tree, slots, missing_keys[column])

    def pruned(self, make_leaf: Bools) -> tuple[Self, Counts]:
        """The model with these nodes as leaves, and the old number of each node that is left."""
        tree, kept = self.tree.pruned(make_leaf)
        numbers = np.full(len(self.tree), -1)
        numbers[kept[~tree.is_leaf]] = np.flatnonzero(~tree.is_leaf)
        before = self.candidates

        def candidates() -> Candidates:
            found = before()
            stay = numbers[found.node] >= 0
            return Candidates(numbers[found.node[stay]], *(values[stay] for values in found[1:]))

        probabilities = None if self.probabilities is None else self.probabilities[kept]
        return replace(self, tree=tree, candidates=candidates, probabilities=probabilities), kept

    def importances(self) -> Floats:
        """Each column's share of the impurity that the splits remove."""
        tree = self.tree
        spread = tree.weight / tree.weight[0] * tree.impurity
        gains = np.maximum(spread - np.bincount(tree.parent[1:], spread[1:], len(tree)), 0)[~tree.is_leaf]
        totals = np.bincount(tree.column[~tree.is_leaf], gains, len(self.features)).astype(np.float64)
        return totals / totals.sum() if totals.any() else totals


class Term(NamedTuple):
    """Adds `coefficient` where `condition` holds or, without one, for each unit of a number above `centre`.

    The number is first held between `low` and `high`. A missing one adds nothing.
    """

    column: int
    condition: Condition | None
    coefficient: float
    centre: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Equations:
    """A node predicts its `level` plus its terms, held between its `floor` and its `ceiling`.

    Its terms are `offsets[node]:offsets[node + 1]` of the arrays from `column` on: see `Term`.
    """

    level: Floats
    floor: Floats
    ceiling: Floats
    residual_std: Floats
    offsets: Counts
    column: Codes
    key: Codes  # a category's code, -1 for a missing category, NO_NUMBER_KEY or NUMBER_KEY
    coefficient: Floats
    centre: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearModel(Model):
    equations: Equations
    column_shares: Floats  # the feature importances

    def terms(self, node: int) -> list[Term]:
        held = self.equations
        span = slice(held.offsets[node], held.offsets[node + 1])
        arrays = (held.column, held.key, held.coefficient, held.centre, held.low, held.high)
        return [
            Term(column, self._condition(column, key), *numbers)
            for column, key, *numbers in zip(*(array[span].tolist() for array in arrays), strict=True)
        ]

    def importances(self) -> Floats:
        return self.column_shares.copy()

    def _condition(self, column: int, key: int) -> Condition | None:
        if key == NUMBER_KEY:
            return None
        feature = self.features[column]
        return Condition(column, feature, "missing") if key < 0 else Condition(column, feature, "in", (key,))


@dataclass(frozen=True, eq=False, kw_only=True)
class Committee(Schema):
    """A row's probabilities are the softmax of the sum, in order, of `votes[member][its node]`."""

    members: tuple[Model, ...]
    votes: tuple[Floats, ...]

    def importances(self) -> Floats:
        totals = np.sum([member.importances() for member in self.members], axis=0)
        return np.asarray(totals / totals.sum() if totals.any() else totals)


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


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def trees_of(model: Schema) -> tuple[Model, ...]:
    return model.members if isinstance(model, Committee) else (model,) if isinstance(model, Model) else ()


def used_columns(model: Schema) -> set[int]:
    """The columns on which a prediction can depend."""
    if isinstance(model, RuleList):
        return {condition.column for rule in model.rules for condition in rule}
    in_equations = model.equations.column.tolist() if isinstance(model, LinearModel) else []
    return {*in_equations, *(column for each in trees_of(model) for column in each.used_columns)}


def branch_conditions(model: Model) -> list[Condition]:
    """The condition on the branch into each node but the root."""
    tree = model.tree
    keys: list[list[int]] = [[] for _ in range(len(tree))]
    for key, child in zip(tree.route_keys.tolist(), tree.route_children.tolist(), strict=True):
        keys[child].append(key)
    parents = tree.parent[1:]
    splits = zip(tree.column[parents].tolist(), tree.threshold[parents].tolist(), keys[1:], strict=True)
    return [_condition(column, model.features[column], threshold, own) for column, threshold, own in splits]


def branches(tree: Tree) -> list[list[int]]:
    """Each node's children, in order."""
    children: list[list[int]] = [[] for _ in range(len(tree))]
    for node, parent in enumerate(tree.parent[1:].tolist(), 1):
        children[parent].append(node)
    return children


def paths(model: Model) -> Iterator[tuple[int, dict[int, Condition]]]:
    """Each node in order, with the one condition on each column that its path amounts to."""
    by_depth: list[dict[int, Condition]] = [{}]
    yield 0, by_depth[0]
    steps = zip(model.tree.depth[1:].tolist(), branch_conditions(model), strict=True)
    for node, (depth, condition) in enumerate(steps, 1):
        above, column = by_depth[depth - 1], condition.column
        by_depth[depth:] = [{**above, column: condition & above[column] if column in above else condition}]
        yield node, by_depth[depth]


def _condition(column: int, feature: Feature, threshold: float, keys: list[int]) -> Condition:
    or_missing = keys[-1] == feature.missing_key
    known = keys[:-1] if or_missing else keys
    if not known:
        return Condition(column, feature, "missing")
    if not feature.numeric:
        return Condition(column, feature, "in", tuple(known), or_missing)
    if threshold == math.inf and not known[0]:
        return Condition(column, feature, "known", None, or_missing)
    return Condition(column, feature, ">" if known[0] else "<=", threshold, or_missing)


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


def counts_from_nodes(model: Model) -> LeafCounts:
    """The training counts, where every row weighed 1 and went down one branch."""
    tree = model.tree
    leaves = np.flatnonzero(tree.is_leaf)
    if model.classes is None:
        measures: tuple[Array, Array] = tree.mean[leaves], tree.impurity[leaves]
    else:
        predicted = tree.cell_labels == model.labels[tree.cell_nodes]
        right = np.bincount(tree.cell_nodes, tree.cell_weights * predicted, len(tree))
        # The root's cells come first, and it holds every class.
        measures = right[leaves].astype(np.int64), tree.cell_weights[model.labels[leaves]].astype(np.int64)
    return LeafCounts(int(tree.weight[0]), tree.weight[leaves].astype(np.int64), measures)


def count_leaves(model: Model, reached: Counts, targets: Array, repeats: Floats | None = None) -> LeafCounts:
    """Count rows by the node they reached. A target is a number, or a class's position (-1: other)."""
    tree = model.tree

    def sum_by_node(values: Array) -> Array:
        return np.bincount(reached, values if repeats is None else values * repeats, len(tree))

    count = np.bincount(reached, repeats, len(tree)).astype(np.int64)
    if model.classes is None:
        with np.errstate(invalid="ignore", over="ignore"):
            deviations = targets - tree.mean[reached]
            shift = sum_by_node(deviations) / count
            variance = sum_by_node((deviations - shift[reached]) ** 2) / count
        first, second = tree.mean + shift, np.sqrt(variance)
    else:
        first = sum_by_node(targets == model.labels[reached]).astype(np.int64)
        totals = np.bincount(targets.astype(np.intp) + 1, repeats, len(model.classes) + 1)
        second = totals[model.labels + 1].astype(np.int64)
    return LeafCounts(int(count.sum()), count[tree.is_leaf], (first[tree.is_leaf], second[tree.is_leaf]))


def leaf_rules(model: Schema, counts: LeafCounts) -> Rules | pa.Table:
    """A rule for each leaf of each tree, or each rule of a list."""
    if isinstance(model, RuleList):
        listed, labels = [[condition.text for condition in rule] for rule in model.rules], model.labels[:-1]
    else:
        trees = trees_of(model)
        listed = [
            [condition.text for condition in path.values()]
            for each in trees
            for node, path in paths(each)
            if each.tree.is_leaf[node]
        ]
        if model.classes is not None:
            labels = np.concatenate([each.labels[each.tree.is_leaf] for each in trees])
    antecedents = pa.array(listed, pa.list_(pa.string()))
    first, second = counts.measures
    if model.classes is None:
        return pa.table({"antecedent": antecedents, "count": counts.count, "mean": first, "std": second})
    conditions = antecedents.flatten()
    classes = pa.array([equals(model.target, label) for label in model.class_labels], pa.string())
    vocabulary, codes = encode_items(pa.concat_arrays([conditions, classes]))
    sides = (
        Sets.of_sizes(antecedents.value_lengths().to_numpy(), codes[: len(conditions)]).tidied(),
        Sets.singletons(codes[len(conditions) :][labels]),
    )
    return Rules._from_counts(Patterns(vocabulary, sides), first, counts.count, second, counts.n_rows)


def joined_counts(parts: Sequence[LeafCounts]) -> LeafCounts:
    """The counts of several trees' leaves, end to end."""
    first, second = (np.concatenate([part.measures[side] for part in parts]) for side in (0, 1))
    return LeafCounts(parts[0].n_rows, np.concatenate([part.count for part in parts]), (first, second))
