"""From a binned data set to a model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rulewood._columns.conditions import shortest_cuts
from rulewood._columns.cuts import safe_unit
from rulewood._kernels.trees.walk import preorder
from rulewood._runtime.arrays import Array, Floats, gather_runs
from rulewood._runtime.job import Job
from rulewood._trees.binning import Scale
from rulewood._trees.dataset import Dataset
from rulewood._trees.features import Feature
from rulewood._trees.growing import Growth, Recipe, Records
from rulewood._trees.leaf_rules import count_leaves, counts_from_nodes
from rulewood._trees.models import Candidates, LeafCounts, Model, Tree
from rulewood._trees.predict import Walk

# The seconds that a cut between two dates is a multiple of, if one of these fits.
_TIME_STEPS = (86_400, 3_600, 60)


def grow_model(
    data: Dataset, recipe: Recipe, job: Job, *, targets: Array | None = None, weights: Floats | None = None
) -> Model:
    """A tree for the data's own targets and weights, or for these. A row of weight 0 is left out."""
    targets = data.targets if targets is None else targets
    unit = safe_unit(targets) if recipe.regression else 1
    if unit != 1:
        targets, recipe = targets / unit, replace(recipe, min_std=recipe.min_std / unit)
    growth = Growth(data, targets, data.weights if weights is None else weights, recipe, job)
    grown = growth.grow()
    if recipe.c45:
        _move_cuts_to_values(grown.nodes, data.scales)
        grown = growth.prune(grown)
    tree, nodes = _flatten(grown, data.scales, recipe, unit)
    return Model(
        **data.schema.header(),
        tree=_route_ranks(tree, nodes, data.features),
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
    short = shortest_cuts(lower, upper, narrow)
    for step in reversed(_TIME_STEPS if dated.any() else ()):
        whole = np.maximum(np.floor((lower / 2 + upper / 2) / step), np.ceil(lower / step)) * step
        short = np.where(dated & (whole < upper), whole, short)
    threshold = tree.threshold.copy()
    threshold[cuts] = short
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


def _flatten(grown: Records, scales: list[Scale | int], recipe: Recipe, unit: float) -> tuple[Tree, Array]:
    """The tree, and its nodes' records in its order."""
    order = np.empty(len(grown.nodes), np.int32)
    links = (grown.nodes["routes_start"], grown.nodes["n_routes"], grown.routes["child"])
    order = order[: preorder(*(link.copy() for link in links), order)]  # type: ignore[call-arg]
    renumbered = np.empty(len(grown.nodes), np.int32)
    renumbered[order] = np.arange(len(order))
    nodes = grown.nodes.take(order)
    columns = _split_columns(nodes)
    route_offsets, routes = gather_runs(nodes["routes_start"], nodes["n_routes"])
    cell_offsets, cells = gather_runs(nodes["cells_start"], nodes["n_cells"])
    thresholds = _thresholds(columns, nodes, scales, recipe.c45)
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


def _route_ranks(tree: Tree, nodes: Array, features: tuple[Feature, ...]) -> Tree:
    """The kernels cut an ordered category as a number. This gives each label that can arrive its route."""
    ordered = np.array([*(feature.ordered for feature in features), False])[tree.column]
    if not ordered.any():
        return tree
    kept = ~ordered[tree.route_nodes]
    routes = [np.stack([tree.route_nodes, tree.route_keys, tree.route_children])[:, kept]]
    spans: list[dict[int, tuple[int, int]]] = [{}] * len(tree)
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        own = slice(*tree.route_offsets[node : node + 2])
        column, low, high = (int(nodes[field][node]) for field in ("column", "low", "high"))
        for key, child in zip(tree.route_keys[own].tolist(), tree.route_children[own].tolist(), strict=True):
            if not ordered[node]:
                spans[child] = spans[node]
                continue
            n_labels = len(features[column].labels)
            start, stop = spans[node].get(column, (0, n_labels))
            cut = stop if low == high else (low + high + 1) // 2
            span = ((start, cut), (cut, stop), (n_labels, n_labels + 1))[key]
            if key < 2 or not spans[child]:
                spans[child] = {**spans[node], column: span}
            routes.append(np.stack(np.broadcast_arrays(node, np.arange(*span), child)))
    owners, keys, children = np.concatenate(routes, axis=1)
    order = np.argsort(owners, kind="stable")
    return replace(
        tree,
        route_offsets=np.searchsorted(owners[order], np.arange(len(tree) + 1)),
        route_keys=keys[order].astype(np.int32),
        route_children=children[order].astype(np.int32),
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
