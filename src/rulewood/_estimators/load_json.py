"""Loads a saved model. The kernels trust a tree, so every field is checked here first."""

import json
import os
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rulewood._estimators.base import BaseTree
from rulewood._estimators.textbook import ESTIMATORS
from rulewood._kernels.trees.nodes import preorder
from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError
from rulewood._trees.export.json_model import DATED_CLASSES, FORMAT, VERSION
from rulewood._trees.features import KINDS, Feature
from rulewood._trees.tree import Candidates, LeafCounts, Model, Tree

_INTEGER_FIELDS = {
    **dict.fromkeys(("column", "route_keys", "route_children", "cell_labels"), np.int32),
    **dict.fromkeys(("route_offsets", "cell_offsets"), np.int64),
}
_NUMBER_CLASSES = {np.dtype(code).name for code in "?bBhHiIqQefd"}


def load_model(path: str | os.PathLike[str]) -> BaseTree:
    """The estimator that `save` wrote. Raises `InputError` for any other file, or a damaged or newer one."""
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a saved model, or is damaged: it is not JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is JSON, but not a saved model. If it holds rules, use read_rules.")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(
            f"{path} is in version {version} of the model format, which is newer than this rulewood's "
            f"({VERSION}). Upgrade rulewood."
        )
    try:
        _require(version == VERSION, "version")
        return _estimator(document)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        problem = f"{error} is absent" if isinstance(error, KeyError) else str(error).removesuffix(".")
        raise InputError(f"{path} is a damaged model: {problem}. Save it again.") from None


def _require(sound: object, what: str) -> None:
    if not sound:
        raise ValueError(f"there is a fault in its {what}")


def _estimator(document: dict[str, Any]) -> BaseTree:
    kind = {kind.__name__: kind for kind in ESTIMATORS.values()}.get(document["estimator"])
    if kind is None:
        raise ValueError(f"there is no estimator {document['estimator']!r}")
    # A later release may add parameters, which change nothing about a tree that is already grown.
    known = kind().get_params()
    estimator = kind(**{name: value for name, value in dict(document["parameters"]).items() if name in known})
    recipe = estimator._recipe()
    features = tuple(_feature(**entry) for entry in document["features"])
    _require(0 < len(features) == len({feature.name for feature in features}), "features")
    _require(isinstance(document["target"], str) and isinstance(document["named"], bool), "names")
    document["target"].encode()
    classes = (
        None if recipe.regression else _classes(document["classes"]["type"], document["classes"]["values"])
    )
    tree = Tree(**{field.name: _tree_field(document["tree"], field.name) for field in fields(Tree)})
    _check_shape(tree)
    _check_routes(tree, features, recipe.c45)
    _check_contents(tree, 0 if classes is None else len(classes))
    candidates = partial(Candidates, *_candidates(document["candidates"], tree, len(features)))
    model = Model(
        tree=tree,
        features=features,
        named=document["named"],
        target=document["target"],
        classes=classes,
        shares_missing=recipe.c45,
        candidates=candidates,
    )
    return estimator._adopt(model, _leaf_counts(document["leaves"], tree, recipe.regression))


def _integers(values: object, what: str, kind: type = np.int64) -> Array:
    _require(isinstance(values, list) and set(map(type, values)) <= {int}, what)
    return np.array(values, kind)


def _floats(values: Any, what: str) -> Array:
    _require(isinstance(values, list), what)
    _require(all(type(value) in (int, float) or value in (None, "inf", "-inf") for value in values), what)
    return np.array(values, np.float64)


def _texts(values: Any, what: str) -> tuple[str, ...]:
    _require(isinstance(values, list) and set(map(type, values)) <= {str}, what)
    "".join(values).encode()  # JSON can spell a lone surrogate, which nothing can print.
    return tuple(values)


def _tree_field(tree: dict[str, Any], name: str) -> Array:
    return (
        _integers(tree[name], name, _INTEGER_FIELDS[name])
        if name in _INTEGER_FIELDS
        else _floats(tree[name], name)
    )


def _feature(name: str, kind: str, labels: list[str], **_: object) -> Feature:
    feature = Feature(_texts([name], "features")[0], kind, _texts(labels, "features"))
    _require(kind in KINDS and not (feature.numeric and labels), "features")
    _require(kind != "code" or not np.isnan([float(label) for label in labels]).any(), "features")
    return feature


def _classes(kind: str, values: Any) -> Array:
    _require(isinstance(values, list) and 0 < len(values) == len(set(values)), "classes")
    if kind == "text":
        return np.array(_texts(values, "classes"), dtype=object)
    if kind in DATED_CLASSES:
        return np.array([DATED_CLASSES[kind].fromisoformat(value) for value in values], dtype=object)
    _require(kind in _NUMBER_CLASSES and set(map(type, values)) <= {bool, int, float}, "classes")
    with np.errstate(over="ignore"):
        classes = np.array(values, kind)
    _require(classes.tolist() == values, "classes")
    return classes


def _runs_cover(offsets: Array, n_runs: int, *pools: Array) -> bool:
    if len(offsets) != n_runs + 1 or offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
        return False
    return all(len(pool) == offsets[-1] for pool in pools)


def _ascend(values: Array, owners: Array) -> bool:
    return bool(((values[1:] > values[:-1]) | (owners[1:] != owners[:-1])).all())


def _check_shape(tree: Tree) -> None:
    """One tree, whose nodes are in the order that `Tree` describes."""
    size = len(tree)
    _require(0 < size == len(tree.threshold) == len(tree.weight) == len(tree.impurity), "nodes")
    _require(_runs_cover(tree.route_offsets, size, tree.route_keys, tree.route_children), "routes")
    _require(_runs_cover(tree.cell_offsets, size, tree.cell_labels, tree.cell_weights), "class counts")
    children, n_routes = tree.route_children, np.diff(tree.route_offsets).astype(np.int32)
    _require(((tree.route_nodes < children) & (children < size)).all(), "routes")
    _require(np.array_equal(tree.parent[children], tree.route_nodes), "routes")
    _require(np.array_equal(n_routes == 0, tree.column == -1), "routes")
    order = np.empty(size, np.int32)
    reached = preorder(tree.route_offsets[:-1], n_routes, children, order)
    _require(reached == size and np.array_equal(order, np.arange(size)), "order of nodes")


def _check_routes(tree: Tree, features: tuple[Feature, ...], shares_missing: bool) -> None:
    _require(((tree.column >= -1) & (tree.column < len(features))).all(), "columns")
    columns, keys = tree.column[tree.route_nodes], tree.route_keys
    numeric = np.array([feature.numeric for feature in features])[columns]
    missing_keys = np.array([feature.missing_key for feature in features])[columns]
    _require(((keys >= 0) & (keys <= missing_keys - shares_missing) & (missing_keys > 0)).all(), "routes")
    _require(_ascend(keys, tree.route_nodes), "routes")
    alone = np.bincount(tree.route_children, minlength=len(tree))[tree.route_children] == 1
    _require(alone[numeric | (keys == missing_keys)].all(), "routes")
    _require(np.array_equal(np.isnan(tree.threshold[tree.route_nodes]), ~numeric), "thresholds")


def _check_contents(tree: Tree, n_classes: int) -> None:
    _require(((tree.weight > 0) & (tree.weight < 1e100)).all(), "weights")
    _require((np.isfinite(tree.impurity) & (tree.impurity >= 0)).all(), "impurities")
    inherited = np.bincount(tree.parent[1:], tree.weight[1:], len(tree))
    _require(np.allclose(inherited[~tree.is_leaf], tree.weight[~tree.is_leaf], rtol=1e-6, atol=0), "weights")
    if not n_classes:
        _require(len(tree.mean) == len(tree) and np.isfinite(tree.mean).all(), "means")
        return
    labels = tree.cell_labels
    _require(
        ((labels >= 0) & (labels < n_classes)).all() and _ascend(labels, tree.cell_nodes), "class counts"
    )
    _require(((tree.cell_weights > 0) & (tree.cell_weights < 1e100)).all(), "class counts")
    totals = np.bincount(tree.cell_nodes, tree.cell_weights, len(tree))
    _require(np.allclose(totals, tree.weight, rtol=1e-9, atol=0), "class counts")


def _candidates(entry: dict[str, Any], tree: Tree, n_features: int) -> Candidates:
    node, column = (_integers(entry[name], "candidates") for name in ("node", "column"))
    threshold, score = (_floats(entry[name], "candidates") for name in ("threshold", "score"))
    _require(len(node) == len(column) == len(threshold) == len(score), "candidates")
    _require(((node >= 0) & (node < len(tree)) & (column >= 0) & (column < n_features)).all(), "candidates")
    return Candidates(node, column, threshold, score)


def _leaf_counts(entry: dict[str, Any], tree: Tree, regression: bool) -> LeafCounts:
    n_rows, count = int(_integers([entry["n_rows"]], "leaves")[0]), _integers(entry["count"], "leaves")
    first, second = ((_floats if regression else _integers)(part, "leaves") for part in entry["measures"])
    _require(tree.is_leaf.sum() == len(count) == len(first) == len(second), "leaves")
    _require(n_rows > 0 and ((count >= 0) & (count <= n_rows)).all(), "leaves")
    if not regression:
        consistent = (first >= 0) & (first <= count) & (first <= second) & (second - first <= n_rows - count)
        _require(consistent.all(), "leaves")
    return LeafCounts(n_rows, count, (first, second))
