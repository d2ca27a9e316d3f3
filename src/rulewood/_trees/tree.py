"""The flat tree under every estimator, and the fitted model around it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulewood._columns.conditions import value_label
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats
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


@dataclass(frozen=True, eq=False)
class Model:
    tree: Tree
    features: tuple[Feature, ...]
    named: bool  # whether a frame's columns are matched to the features by name
    target: str
    classes: Array | None
    shares_missing: bool  # whether a missing value goes down every branch
    candidates: Callable[[], Candidates]  # put off, because there are many and few users look

    @cached_property
    def class_labels(self) -> list[str]:
        return [] if self.classes is None else [value_label(value) for value in self.classes.tolist()]

    @cached_property
    def predictions(self) -> Array:
        """What each node predicts."""
        return self.tree.mean if self.classes is None else self.classes[self.tree.best_label]

    def importances(self) -> Floats:
        """Each column's share of the impurity that the splits remove."""
        tree = self.tree
        spread = tree.weight / tree.weight[0] * tree.impurity
        gains = np.maximum(spread - np.bincount(tree.parent[1:], spread[1:], len(tree)), 0)[~tree.is_leaf]
        totals = np.bincount(tree.column[~tree.is_leaf], gains, len(self.features)).astype(np.float64)
        return totals / totals.sum() if totals.any() else totals
