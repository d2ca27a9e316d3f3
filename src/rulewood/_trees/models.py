"""What fitting gives: a flat tree, a committee of them or a list of rules, and the conditions on a path."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rulewood._columns.conditions import value_label
from rulewood._kernels.trees.walk import NUMBER_KEY, Walker
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats, gather_runs
from rulewood._trees.conditions import Condition
from rulewood._trees.features import Feature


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
