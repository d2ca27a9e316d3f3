"""Reads a saved tree. The kernels trust a tree, so every field is checked here first."""

from dataclasses import fields
from typing import Any

import numpy as np

from rulewood._kernels.trees.nodes import preorder
from rulewood._runtime.arrays import Array
from rulewood._trees.export.json_values import read_floats, read_integers, require
from rulewood._trees.features import Feature
from rulewood._trees.tree import Candidates, Schema, Tree

_INTEGER_FIELDS = {
    **dict.fromkeys(("column", "key", "route_keys", "route_children", "cell_labels"), np.int32),
    **dict.fromkeys(("offsets", "route_offsets", "cell_offsets"), np.int64),
}


def read_tree(entry: dict[str, Any], schema: Schema, shares_missing: bool, textbook: bool) -> Tree:
    """In a `textbook` tree, a missing value never shares a branch with other values."""
    tree = Tree(**read_arrays(entry, Tree))
    _check_shape(tree)
    _check_routes(tree, schema.features, shares_missing, textbook)
    _check_contents(tree, len(schema.class_labels))
    return tree


def read_arrays(entry: dict[str, Any], record: type) -> dict[str, Array]:
    """The fields of a dataclass of arrays."""
    return {
        name: read_integers(entry[name], name, _INTEGER_FIELDS[name])
        if name in _INTEGER_FIELDS
        else read_floats(entry[name], name)
        for name in (field.name for field in fields(record))
    }


def runs_cover(offsets: Array, n_runs: int, *pools: Array) -> bool:
    if len(offsets) != n_runs + 1 or offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
        return False
    return all(len(pool) == offsets[-1] for pool in pools)


def _ascend(values: Array, owners: Array) -> bool:
    return bool(((values[1:] > values[:-1]) | (owners[1:] != owners[:-1])).all())


def _check_shape(tree: Tree) -> None:
    """One tree, whose nodes are in the order that `Tree` describes."""
    size = len(tree)
    require(0 < size == len(tree.threshold) == len(tree.weight) == len(tree.impurity), "nodes")
    require(runs_cover(tree.route_offsets, size, tree.route_keys, tree.route_children), "routes")
    require(runs_cover(tree.cell_offsets, size, tree.cell_labels, tree.cell_weights), "class counts")
    children, n_routes = tree.route_children, np.diff(tree.route_offsets).astype(np.int32)
    require(((tree.route_nodes < children) & (children < size)).all(), "routes")
    require(np.array_equal(tree.parent[children], tree.route_nodes), "routes")
    require(np.array_equal(n_routes == 0, tree.column == -1), "routes")
    order = np.empty(size, np.int32)
    reached = preorder(tree.route_offsets[:-1], n_routes, children, order)
    require(reached == size and np.array_equal(order, np.arange(size)), "order of nodes")


def _check_routes(tree: Tree, features: tuple[Feature, ...], shares_missing: bool, textbook: bool) -> None:
    require(((tree.column >= -1) & (tree.column < len(features))).all(), "columns")
    columns, keys = tree.column[tree.route_nodes], tree.route_keys
    numeric = np.array([feature.numeric for feature in features])[columns]
    missing_keys = np.array([feature.missing_key for feature in features])[columns]
    require(((keys >= 0) & (keys <= missing_keys - shares_missing) & (missing_keys > 0)).all(), "routes")
    require(_ascend(keys, tree.route_nodes), "routes")
    alone = np.bincount(tree.route_children, minlength=len(tree))[tree.route_children] == 1
    require(alone[keys == missing_keys].all() or not textbook, "routes")
    known = numeric & (keys < missing_keys)
    require(np.bincount(tree.route_children[known], minlength=1).max() <= 1, "routes")
    require(np.array_equal(np.isnan(tree.threshold[tree.route_nodes]), ~numeric), "thresholds")


def _check_contents(tree: Tree, n_classes: int) -> None:
    require(((tree.weight > 0) & (tree.weight < 1e100)).all(), "weights")
    require((np.isfinite(tree.impurity) & (tree.impurity >= 0)).all(), "impurities")
    inherited = np.bincount(tree.parent[1:], tree.weight[1:], len(tree))
    require(np.allclose(inherited[~tree.is_leaf], tree.weight[~tree.is_leaf], rtol=1e-6, atol=0), "weights")
    if not n_classes:
        require(len(tree.mean) == len(tree) and np.isfinite(tree.mean).all(), "means")
        return
    labels = tree.cell_labels
    require(((labels >= 0) & (labels < n_classes)).all() and _ascend(labels, tree.cell_nodes), "class counts")
    require(((tree.cell_weights > 0) & (tree.cell_weights < 1e100)).all(), "class counts")
    totals = np.bincount(tree.cell_nodes, tree.cell_weights, len(tree))
    require(np.allclose(totals, tree.weight, rtol=1e-9, atol=0), "class counts")


def read_candidates(entry: dict[str, Any], tree: Tree, n_features: int) -> Candidates:
    node, column = (read_integers(entry[name], "candidates") for name in ("node", "column"))
    threshold, score = (read_floats(entry[name], "candidates") for name in ("threshold", "score"))
    require(len(node) == len(column) == len(threshold) == len(score), "candidates")
    require(((node >= 0) & (node < len(tree)) & (column >= 0) & (column < n_features)).all(), "candidates")
    return Candidates(node, column, threshold, score)
