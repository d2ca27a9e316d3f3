"""What fitting gives: a tree, a committee of trees or a list of rules. Each predicts, and counts rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, lru_cache, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from rulewood._columns.features import Condition, Feature
from rulewood._columns.kinds import value_label
from rulewood._kernels.trees.binning import Columns
from rulewood._kernels.trees.walk import NUMBER_KEY, Walker, evaluate
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats, chunks, gather_runs
from rulewood._runtime.job import Job
from rulewood._runtime.tuning import PREDICTION_TASK_CELLS, PREDICTION_TASK_ROWS

Result = TypeVar("Result")


class Rows(NamedTuple):
    """Rows to predict. `array_of(position)` gives a feature's numbers or codes."""

    array_of: Callable[[int], Array]
    n_rows: int

    def columns(self, positions: list[int], job: Job, cost: float) -> Columns:
        return Columns(job.map(self.array_of, positions, cost=cost), self.n_rows)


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

    def best_labels(self) -> Codes:
        """Each node's likeliest class, the first on a tie."""
        shares = self.cell_weights / self.weight[self.cell_nodes]
        starts = self.cell_offsets[:-1]
        is_best = shares == np.maximum.reduceat(shares, starts)[self.cell_nodes]
        return np.minimum.reduceat(np.where(is_best, self.cell_labels, self.cell_labels.max()), starts)

    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in range(len(self))]
        for node, parent in enumerate(self.parent[1:].tolist(), 1):
            children[parent].append(node)
        return children

    def weight_of(self, labels: Array) -> Floats:
        """In each node, the weight of the class that `labels` gives for it."""
        chosen = self.cell_labels == labels[self.cell_nodes]
        return np.bincount(self.cell_nodes, self.cell_weights * chosen, len(self)).astype(np.float64)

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

    @classmethod
    def joined(cls, parts: Sequence["LeafCounts"]) -> Self:
        first, second = map(np.concatenate, zip(*(part.measures for part in parts), strict=True))
        return cls(parts[0].n_rows, np.concatenate([part.count for part in parts]), (first, second))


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

    def _classes_at(self, labels: Array) -> Array:
        assert self.classes is not None
        return np.asarray(self.classes[labels])

    def _class_sizes(self, targets: Array, repeats: Floats | None) -> Counts:
        """The rows of each class. A target of -1 is of none."""
        sizes = np.bincount(targets.astype(np.intp) + 1, repeats, len(self.class_labels) + 1)
        return sizes[1:].astype(np.int64)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(Schema):
    """One tree. A row stops at a leaf, or at the first node that has no branch for it."""

    tree: Tree
    shares_missing: bool  # whether a missing value goes down every branch
    candidates: Callable[[], Candidates]  # put off, because there are many and few users look
    probabilities: Floats | None = None  # nodes by classes; None where they are the cells' plain shares

    @property
    def parts(self) -> tuple[Self]:
        return (self,)

    @property
    def is_leaf(self) -> Bools:
        return self.tree.is_leaf

    @cached_property
    def labels(self) -> Array:
        """The position of the class that each node predicts."""
        return self.tree.best_labels() if self.probabilities is None else self.decide(self.probabilities)

    @cached_property
    def predictions(self) -> Array:
        return self.tree.mean if self.classes is None else self.classes[self.labels]

    def needed_columns(self) -> set[int]:
        return set(self._split_columns)

    def paths(self) -> Iterator[Iterable[Condition]]:
        """For each node, the one condition on each column that its path amounts to."""
        by_depth: list[dict[int, Condition]] = [{}]
        yield ()
        for depth, condition in zip(self.tree.depth[1:].tolist(), branch_conditions(self), strict=True):
            above, column = by_depth[depth - 1], condition.column
            by_depth[depth:] = [above | {column: condition & above[column] if column in above else condition}]
            yield by_depth[depth].values()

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
        return _shares(np.bincount(tree.column[~tree.is_leaf], gains, len(self.features)).astype(np.float64))

    def stops(self, rows: Rows, job: Job) -> Counts:
        result = np.empty(rows.n_rows, np.int64)
        self._walk(rows, job, lambda _, chunk, nodes: np.copyto(result[chunk], nodes))
        return result

    def predict(self, rows: Rows, job: Job) -> Array:
        result = np.empty(rows.n_rows, self.predictions.dtype)

        def fill(columns: Columns, chunk: slice, nodes: Counts) -> None:
            self.predictions.take(nodes, out=result[chunk], mode="clip")
            if self.shares_missing:
                early = np.flatnonzero(~self.is_leaf[nodes])
                blended = np.zeros((len(early), len(self.class_labels)))
                self._walker.blend(columns, job.stop, chunk.start + early, nodes[early], True, blended)
                result[chunk][early] = self._classes_at(blended.argmax(axis=1))

        self._walk(rows, job, fill)
        return result

    def predict_proba(self, rows: Rows, job: Job) -> Floats:
        result = np.zeros((rows.n_rows, len(self.class_labels)))

        def fill(columns: Columns, chunk: slice, nodes: Counts) -> None:
            if self.probabilities is None:
                positions = np.arange(chunk.start, chunk.stop)
                self._walker.blend(columns, job.stop, positions, nodes, self.shares_missing, result[chunk])
            else:
                self.probabilities.take(nodes, axis=0, out=result[chunk], mode="clip")

        self._walk(rows, job, fill)
        return result

    def gaps(self, rows: Rows, job: Job) -> tuple[Floats, Floats]:
        """At each cut, the greatest value at or below it and the least above it, among the rows there."""
        cost = self._walk_cost(rows)
        walker, columns = self._walker, rows.columns(self._split_columns, job, cost)

        def measure(chunk: slice) -> Floats:
            ends = np.full((len(self.tree), 2), -np.inf)
            walker.walk(columns, job.stop, chunk.start, np.empty(chunk.stop - chunk.start, np.int64), ends)
            return ends

        tasks = chunks(rows.n_rows, max(PREDICTION_TASK_ROWS, len(self.tree)))
        ends = reduce(np.maximum, job.stream(measure, tasks, cost=cost))
        return ends[:, 0], -ends[:, 1]

    def count(self, rows: Rows, targets: Array, job: Job, repeats: Floats | None = None) -> LeafCounts:
        """The rows in each leaf. A target is a number, or a class's position (-1 for any other)."""
        tree, reached = self.tree, self.stops(rows, job)

        def sum_by_node(values: Array) -> Array:
            return np.bincount(reached, values if repeats is None else values * repeats, len(tree))

        count = np.bincount(reached, repeats, len(tree)).astype(np.int64)
        if self.classes is not None:
            right = sum_by_node(targets == self.labels[reached]).astype(np.int64)
            return self._at_leaves(
                count.sum(), count, right, self._class_sizes(targets, repeats)[self.labels]
            )
        with np.errstate(invalid="ignore", over="ignore"):
            deviations = targets - tree.mean[reached]
            shift = sum_by_node(deviations) / count
            variance = sum_by_node((deviations - shift[reached]) ** 2) / count
        return self._at_leaves(count.sum(), count, tree.mean + shift, np.sqrt(variance))

    def counts_in_nodes(self) -> LeafCounts:
        """What `count` gives for the training rows, if each weighed 1 and went down one branch."""
        tree, count = self.tree, self.tree.weight.astype(np.int64)
        if self.classes is None:
            return self._at_leaves(count[0], count, tree.mean, tree.impurity)
        # The root's cells come first, and it holds every class.
        right, sizes = tree.weight_of(self.labels), tree.cell_weights[self.labels]
        return self._at_leaves(count[0], count, right.astype(np.int64), sizes.astype(np.int64))

    def _at_leaves(self, n_rows: np.integer, count: Counts, first: Array, second: Array) -> LeafCounts:
        return LeafCounts(int(n_rows), count[self.is_leaf], (first[self.is_leaf], second[self.is_leaf]))

    @cached_property
    def _split_columns(self) -> list[int]:
        return list(np.flatnonzero(np.bincount(self.tree.column + 1)[1:]).tolist())

    @cached_property
    def _walker(self) -> Walker:
        """The tree laid out for the kernel, which reads the `_split_columns` in that order."""
        column = self.tree.column
        # The last entry serves the leaves, whose column is -1.
        missing_keys = np.array([*(len(feature.labels) for feature in self.features), 0], np.int32)
        slots = np.searchsorted(self._split_columns, column).astype(np.int32)
        return Walker(self.tree, slots, missing_keys[column])

    def _walk_cost(self, rows: Rows) -> float:
        # A row that goes down every branch may visit every node.
        steps = len(self.tree) if self.shares_missing else min(len(self.tree), 5_000)
        return rows.n_rows * (100 + 0.03 * steps)

    def _walk(self, rows: Rows, job: Job, finish: Callable[[Columns, slice, Counts], None]) -> None:
        """`finish` gets the columns, a chunk of the rows, and the node at which each of those stops."""
        cost = self._walk_cost(rows)
        walker, columns = self._walker, rows.columns(self._split_columns, job, cost)

        def work(chunk: slice) -> None:
            nodes = np.empty(chunk.stop - chunk.start, np.int64)
            walker.walk(columns, job.stop, chunk.start, nodes, None)
            finish(columns, chunk, nodes)

        size = max(PREDICTION_TASK_CELLS // max(len(self.class_labels), 1), 128)
        job.map(work, chunks(rows.n_rows, min(size, PREDICTION_TASK_ROWS)), cost=cost)


def branch_conditions(model: Model) -> list[Condition]:
    """The condition on the branch into each node but the root."""
    tree = model.tree
    keys: list[list[int]] = [[] for _ in range(len(tree))]
    for key, child in zip(tree.route_keys.tolist(), tree.route_children.tolist(), strict=True):
        keys[child].append(key)
    parents = tree.parent[1:]
    splits = zip(tree.column[parents].tolist(), tree.threshold[parents].tolist(), keys[1:], strict=True)
    return [_condition(column, model.features[column], threshold, own) for column, threshold, own in splits]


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

    def values(self, nodes: Counts, rows: Rows, job: Job) -> Floats:
        """What the equation of each row's node gives."""
        used, slots = np.unique(self.column, return_inverse=True)
        cost = 5.0 * rows.n_rows * (len(used) + 1)
        columns, result = rows.columns(used.tolist(), job, cost), np.empty(rows.n_rows)

        def fill(chunk: slice) -> None:
            evaluate(self, columns, slots.astype(np.int32), chunk.start, nodes[chunk], result[chunk])

        job.map(fill, chunks(rows.n_rows, PREDICTION_TASK_ROWS), cost=cost)
        return result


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

    def needed_columns(self) -> set[int]:
        return super().needed_columns() | set(self.equations.column.tolist())

    def importances(self) -> Floats:
        return self.column_shares.copy()

    def predict(self, rows: Rows, job: Job) -> Floats:
        return self.equations.values(self.stops(rows, job), rows, job)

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

    @property
    def parts(self) -> tuple[Model, ...]:
        return self.members

    def importances(self) -> Floats:
        return _shares(np.sum([member.importances() for member in self.members], axis=0))

    def stops(self, rows: Rows, job: Job) -> Counts:
        return np.stack([member.stops(rows, job) for member in self.members], axis=1)

    def predict(self, rows: Rows, job: Job) -> Array:
        votes = self._summed_votes(rows, job)
        return self._classes_at(self.decide(votes if self.costs is None else softmax(votes)))

    def predict_proba(self, rows: Rows, job: Job) -> Floats:
        return softmax(self._summed_votes(rows, job))

    def _summed_votes(self, rows: Rows, job: Job) -> Floats:
        total = np.zeros((rows.n_rows, len(self.class_labels)))
        for member, votes in zip(self.members, self.votes, strict=True):
            total += votes.take(member.stops(rows, job), axis=0)
        return total


@dataclass(frozen=True, eq=False, kw_only=True)
class RuleList(Schema):
    """A row stops at the first rule that it meets, or else at the default, which is numbered last.

    To those who show a model, each rule is a leaf and the default is a node with no conditions.
    """

    rules: tuple[tuple[Condition, ...], ...]
    class_weights: Floats  # of the training rows that stop at each rule, and at the default
    probabilities: Floats

    @property
    def parts(self) -> tuple[Self]:
        return (self,)

    @property
    def is_leaf(self) -> Bools:
        return np.arange(len(self.rules) + 1) < len(self.rules)

    @cached_property
    def labels(self) -> Array:
        return self.decide(self.probabilities)

    @cached_property
    def predictions(self) -> Array:
        return self._classes_at(self.labels)

    def needed_columns(self) -> set[int]:
        return {condition.column for rule in self.rules for condition in rule}

    def paths(self) -> Iterable[Iterable[Condition]]:
        return [*self.rules, ()]

    def importances(self) -> Floats:
        """A rule's conditions share the weight of the rows that it decides."""
        totals = np.zeros(len(self.features))
        for rule, weight in zip(self.rules, self.class_weights.sum(axis=1), strict=False):
            totals[[condition.column for condition in rule]] += weight / len(rule)
        return _shares(totals)

    def stops(self, rows: Rows, job: Job) -> Counts:
        return first_met(self.rules, rows, job)

    def predict(self, rows: Rows, job: Job) -> Array:
        return self.predictions[self.stops(rows, job)]

    def predict_proba(self, rows: Rows, job: Job) -> Floats:
        return self.probabilities[self.stops(rows, job)]

    def count(self, rows: Rows, targets: Array, job: Job, repeats: Floats | None = None) -> LeafCounts:
        """The rows that meet each rule, whatever comes before it."""
        labels = self.labels[:-1]

        def count(chunk: slice, matches: Iterator[Bools]) -> list[tuple[Any, Any]]:
            of_class = cache(lambda label: targets[chunk] == label)
            total = np.count_nonzero if repeats is None else repeats[chunk].dot
            pairs = zip(matches, labels.tolist(), strict=True)
            return [(total(met), total(met & of_class(label))) for met, label in pairs]

        parts = _match(self.rules, rows, job, count)
        met, right = np.array(parts, np.int64).reshape(len(parts), len(labels), 2).sum(axis=0).T
        n_rows = rows.n_rows if repeats is None else int(repeats.sum())
        return LeafCounts(n_rows, met, (right, self._class_sizes(targets, repeats)[labels]))


# Each has `parts`: a committee's trees, or else the model itself.
Fitted = Model | Committee | RuleList


def first_met(rules: Sequence[Sequence[Condition]], rows: Rows, job: Job) -> Counts:
    """The position of the first rule that each row meets; the number of rules if it meets none."""
    first = np.zeros(rows.n_rows, np.int64)

    def decide(chunk: slice, matches: Iterator[Bools]) -> None:
        passed = np.zeros(len(first[chunk]), np.min_scalar_type(len(rules)))
        undecided = np.ones(len(passed), bool)
        for met in matches:
            undecided &= ~met
            passed += undecided
        first[chunk] = passed

    _match(rules, rows, job, decide)
    return first


def _match(
    rules: Sequence[Sequence[Condition]],
    rows: Rows,
    job: Job,
    work: Callable[[slice, Iterator[Bools]], Result],
) -> list[Result]:
    """`work` gets a chunk of the rows and, rule by rule, which of them meet it."""
    features = {each.column: each.feature for rule in rules for each in rule}
    arrays = {column: rows.array_of(column) for column in features}

    def run(chunk: slice) -> Result:
        part = {
            column: np.ascontiguousarray(array[chunk], None if features[column].numeric else np.intp)
            for column, array in arrays.items()
        }
        # Rules from one tree have most of their conditions in common.
        holds = lru_cache(512)(lambda condition: condition.holds(part[condition.column]))
        return work(chunk, (reduce(np.logical_and, map(holds, rule)) for rule in rules))

    return job.map(run, chunks(rows.n_rows, PREDICTION_TASK_ROWS), cost=2.0 * rows.n_rows * len(rules))


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _shares(totals: Floats) -> Floats:
    return totals / totals.sum() if totals.any() else totals
