"""From the user's data to a model."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rulewood._columns.information import safe_unit
from rulewood._kernels.trees.nodes import preorder
from rulewood._runtime.arrays import Array, Floats
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._trees.binning import Scale, Scaler
from rulewood._trees.features import Feature, chosen_categorical, learn_feature
from rulewood._trees.growing import Examples, Growth, Recipe
from rulewood._trees.kernel_records import Records, gather_runs
from rulewood._trees.leaf_rules import count_leaves, counts_from_nodes
from rulewood._trees.predict import Walk
from rulewood._trees.tree import Candidates, LeafCounts, Model, Tree
from rulewood._trees.validate_x import Column, Inputs, check_fit_inputs, filtered, read_inputs
from rulewood._trees.validate_y import encode_classes, encode_numbers, read_target, read_weights

MOST_ROWS = 2**31 - 2
_SMALL_ROWS, _SMALL_CELLS = 2_000, 50_000


class Fit:
    """The data of one `fit`, checked, without its rows of weight 0."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        inputs = read_inputs(X)
        check_fit_inputs(inputs)
        if inputs.n_rows > MOST_ROWS:
            raise LimitError(
                f"X has {inputs.n_rows:,} rows, and a tree takes {MOST_ROWS:,}. Fit on a sample."
            )
        self._name, target = read_target(y, inputs.n_rows)
        weights = read_weights(sample_weight, inputs.n_rows)
        if weights is not None and not (present := weights > 0).all():
            inputs, target, weights = inputs.filtered(present), filtered(target, present), weights[present]
        self._inputs: Inputs = inputs
        self._target: Column = target
        self._weights = weights
        self._small = inputs.n_rows <= _SMALL_ROWS and inputs.n_rows * len(inputs.columns) <= _SMALL_CELLS

    def run(self, recipe: Recipe, categorical: object, job: Job) -> tuple[Model, LeafCounts]:
        classes, targets = (
            (None, encode_numbers(self._target)) if recipe.regression else encode_classes(self._target)
        )
        features, arrays, scales = self._learn_columns(recipe, categorical, job)
        unit = safe_unit(targets) if recipe.regression else 1
        n_classes = 0 if classes is None else len(classes)
        examples = Examples(
            arrays, scales, targets if unit == 1 else targets / unit, n_classes, self._weights
        )
        growth = Growth(examples, recipe, job, self._small)
        grown = growth.grow()
        if recipe.c45:
            _move_cuts_to_values(grown.nodes, scales)
            grown = growth.prune(grown)
        tree, nodes = _flatten(grown, scales, recipe, unit)
        model = Model(
            tree=tree,
            features=features,
            named=self._inputs.named,
            target=self._name or ("target" if classes is None else "class"),
            classes=classes,
            shares_missing=recipe.c45,
            candidates=partial(_candidates, nodes, grown.scores, scales, recipe.c45, unit),
        )
        if self._weights is None and not growth.shares_missing:
            return model, counts_from_nodes(model)
        reached = Walk(model, arrays.__getitem__, len(targets), job).nodes()
        return model, count_leaves(model, reached, targets)

    def _learn_columns(
        self, recipe: Recipe, categorical: object, job: Job
    ) -> tuple[tuple[Feature, ...], list[Array], list[Scale | int]]:
        inputs = self._inputs
        chosen = chosen_categorical(inputs, categorical)
        scaler = Scaler(inputs.n_rows, recipe.max_bins, self._weights, at_values=recipe.c45)

        def learn(at: int) -> tuple[Feature, Array, Scale | int]:
            feature, array = learn_feature(inputs.names[at], inputs.columns[at], at in chosen)
            return feature, array, scaler.scale(array) if feature.numeric else len(feature.labels)

        learnt = job.map(learn, range(len(inputs.names)), small=inputs.n_rows <= 4 * _SMALL_ROWS)
        features, arrays, scales = zip(*learnt, strict=True)
        return features, list(arrays), list(scales)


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
    tree = Tree(
        column=columns,
        threshold=_thresholds(columns, nodes, scales, recipe.c45),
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
