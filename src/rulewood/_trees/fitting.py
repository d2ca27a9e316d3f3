"""From a binned data set to a model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rulewood._columns.conditions import shortest_cuts
from rulewood._columns.cuts import safe_unit
from rulewood._kernels.trees.walk import preorder
from rulewood._runtime.arrays import Array, Bools, Floats, gather_runs
from rulewood._runtime.job import Job
from rulewood._trees.binning import Scale
from rulewood._trees.dataset import Dataset
from rulewood._trees.features import Feature
from rulewood._trees.growing import Growth, Recipe, Records
from rulewood._trees.leaf_rules import count_leaves, counts_from_nodes
from rulewood._trees.models import Candidates, LeafCounts, Model, Tree
from rulewood._trees.predict import Walk


def grow_model(data: Dataset, recipe: Recipe, job: Job, *, weights: Floats | None = None) -> Model:
    """A tree for the data's own weights, or for these."""
    unit = safe_unit(data.targets) if recipe.regression else 1
    targets = data.targets if unit == 1 else data.targets / unit
    growth = Growth(data, targets, data.weights if weights is None else weights, recipe, job)
    grown = growth.grow()
    if recipe.c45:
        _move_cuts_to_values(grown.nodes, data.scales)
        grown = growth.prune(grown)
    tree, nodes = _flatten(grown, data, recipe, unit)
    return Model(
        **data.schema.header(),
        tree=route_labels(tree, data.features),
        shares_missing=recipe.c45,
        candidates=partial(_candidates, nodes, grown.scores, data.scales, recipe.c45, unit),
    )


def training_counts(model: Model, data: Dataset, job: Job) -> LeafCounts:
    """What `to_rules` counts, for a model whose nodes hold the data's own targets and weights."""
    if data.importance is None and not (model.shares_missing and data.has_missing):
        return counts_from_nodes(model)
    return count_leaves(model, Walk.of_dataset(model, data, job).nodes(), data.targets, data.counts)


def with_short_thresholds(model: Model, data: Dataset, job: Job) -> Model:
    """The model with each threshold the shortest that separates the same training rows."""
    tree = model.tree
    cuts = np.flatnonzero(np.isfinite(tree.threshold))
    if not len(cuts):
        return model
    lower, upper = (side[cuts] for side in Walk.of_dataset(model, data, job).gaps())
    narrow = np.array([array.dtype == np.float32 for array in data.arrays])[tree.column[cuts]]
    dated = np.array([feature.dated for feature in data.features])[tree.column[cuts]]
    threshold = tree.threshold.copy()
    threshold[cuts] = shortest_cuts(lower, upper, narrow, dated)
    tree = replace(tree, threshold=threshold)

    def candidates() -> Candidates:
        found = model.candidates()
        chosen = tree.column[found.node] == found.column
        return found._replace(threshold=np.where(chosen, threshold[found.node], found.threshold))

    return replace(model, tree=tree, candidates=candidates)


def _numeric_runs(columns: Array, scales: list[Scale | int]) -> Iterator[tuple[Scale, Array]]:
    """Each numeric column's scale, and the positions in `columns` that name it."""
    order = np.argsort(columns, kind="stable")
    bounds = np.searchsorted(columns[order], np.arange(len(scales) + 1))
    for scale, start, stop in zip(scales, bounds, bounds[1:], strict=False):
        if isinstance(scale, Scale) and start < stop:
            yield scale, order[start:stop]


def _split_columns(nodes: Array) -> Array:
    return np.where(nodes["n_routes"] > 0, nodes["column"], np.int32(-1))


def _move_cuts_to_values(nodes: Array, scales: list[Scale | int]) -> None:
    """Pruning sends rows to nodes that never saw them, so each cut must first lie where it finally will."""
    for scale, at in _numeric_runs(_split_columns(nodes), scales):
        nodes["low"][at] = last = scale.last_bins(nodes["low"][at], nodes["high"][at])
        nodes["high"][at] = last + 1


def _thresholds(columns: Array, splits: Array, scales: list[Scale | int], at_values: bool) -> Floats:
    thresholds = np.full(len(columns), np.nan)
    for scale, at in _numeric_runs(columns, scales):
        thresholds[at] = scale.thresholds(splits["low"][at], splits["high"][at], at_values)
    return thresholds


def _flatten(grown: Records, data: Dataset, recipe: Recipe, unit: float) -> tuple[Tree, Array]:
    """The tree, and its nodes' records in its order."""
    order = preorder(grown.nodes["routes_start"], grown.nodes["n_routes"], grown.routes["child"])
    renumbered = np.empty(len(grown.nodes), np.int32)
    renumbered[order] = np.arange(len(order))
    nodes = grown.nodes.take(order)
    columns = _split_columns(nodes)
    route_offsets, routes = gather_runs(nodes["routes_start"], nodes["n_routes"])
    cell_offsets, cells = gather_runs(nodes["cells_start"], nodes["n_cells"])
    thresholds = _thresholds(columns, nodes, data.scales, recipe.c45)
    ordered = _cuts_labels(columns, data.features)
    thresholds[ordered] = ((nodes["low"] + nodes["high"] - 1) // 2)[ordered]
    if recipe.binary:
        # A cut with no bin above it parts the known values from the missing.
        thresholds[(nodes["low"] == nodes["high"]) & ~np.isnan(thresholds)] = np.inf
    tree = Tree(
        column=columns,
        threshold=thresholds,
        weight=nodes["weight"].copy(),
        impurity=nodes["impurity"] * unit + 0.0,
        mean=nodes["summary"] * unit if recipe.regression else np.empty(0),
        route_offsets=route_offsets,
        route_keys=grown.routes["key"][routes],
        route_children=renumbered[grown.routes["child"][routes]],
        cell_offsets=cell_offsets,
        cell_labels=grown.cells["label"][cells],
        cell_weights=grown.cells["weight"][cells],
    )
    return tree, nodes


def _cuts_labels(columns: Array, features: tuple[Feature, ...]) -> Bools:
    # The last entry serves the leaves, whose column is -1.
    return np.asarray(np.array([*(feature.ordered for feature in features), False])[columns])


def route_labels(tree: Tree, features: tuple[Feature, ...]) -> Tree:
    """An ordered category is cut as a number is, at a label's position. This routes its labels.

    Only those that can arrive get a route:

        size: at most M -> 1, above -> 2         S, M -> 1;  L, XL -> 2
          2: at most L -> 3, above -> 4    =>      2: L -> 3;  XL -> 4
    """
    ordered = _cuts_labels(tree.column, features)
    if not ordered.any():
        return tree
    keys, children = (
        np.split(each, tree.route_offsets[1:-1]) for each in (tree.route_keys, tree.route_children)
    )
    arriving: list[dict[int, Array]] = [{}] * len(tree)  # by node, the labels of each column cut above
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        column = int(tree.column[node])
        if ordered[node]:
            missing, by_side = features[column].missing_key, np.full(3, -1)
            by_side[keys[node]] = children[node]
            labels = arriving[node].get(column, np.arange(missing + 1))
            reached = by_side[np.where(labels == missing, 2, labels > tree.threshold[node])]
            keys[node], children[node] = labels[reached >= 0], reached[reached >= 0]
        for child in set(children[node].tolist()):
            narrowed = {column: keys[node][children[node] == child]} if ordered[node] else {}
            arriving[child] = arriving[node] | narrowed
    return replace(
        tree,
        threshold=np.where(ordered, np.nan, tree.threshold),
        route_offsets=np.cumsum([0, *map(len, keys)]),
        route_keys=np.concatenate(keys).astype(np.int32),
        route_children=np.concatenate(children).astype(np.int32),
    )


# Pickles of 0.1 name this function and its arguments.
def _candidates(
    nodes: Array, scores: Array, scales: list[Scale | int], at_values: bool, unit: float
) -> Candidates:
    sizes = np.where(nodes["n_routes"] > 0, nodes["n_scores"], 0)
    scores = scores.take(gather_runs(nodes["scores_start"], sizes)[1])
    return Candidates(
        np.repeat(np.arange(len(nodes)), sizes),
        scores["column"].copy(),
        _thresholds(scores["column"], scores, scales, at_values),
        scores["score"] * unit,
    )
