"""Runs the kernels that grow and prune a tree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rulewood._columns.cuts import safe_unit, shortest_cuts
from rulewood._columns.features import Feature
from rulewood._kernels.trees.grow import MOST_VALUES, LargeNode, TrainingSet, grow, prune, root
from rulewood._kernels.trees.walk import preorder
from rulewood._runtime.arrays import Array, Bools, Floats, chunks, gather_runs
from rulewood._runtime.job import Job
from rulewood._runtime.tuning import HISTOGRAM_TASK_ROWS, LEAST_SUBTREE_CELLS
from rulewood._trees.binning import Scale, bin_count
from rulewood._trees.dataset import Dataset
from rulewood._trees.models import Candidates, Model, Tree

WEIGHT_STEP = 2.0**-12


def _record(**groups: str) -> np.dtype:
    """A struct of _kernels/trees/grower/records.pxi."""
    return np.dtype([(name, kind) for kind, names in groups.items() for name in names.split()], align=True)


ROW = _record(int32="index label", float64="value")
COLUMN = _record(int64="offset", int32="n_values numeric in_mean")
NODE = _record(
    float64="weight impurity summary",
    int64="cells_start routes_start scores_start",
    int32="n_cells n_routes n_scores column low high tentative",
)
CELL = _record(float64="weight", int32="label")
ROUTE = _record(int32="key branch child")
SCORE = _record(float64="score", int32="column", uint16="low high")


class Records(NamedTuple):
    """Nodes, and the pools that they point into. Node 0 is the root; it may not reach all the others."""

    nodes: Array
    cells: Array
    routes: Array
    scores: Array


@dataclass(frozen=True)
class Recipe:
    """How to grow a tree: an estimator's parameters, checked."""

    regression: bool = False
    c45: bool = False
    by_ratio: bool = False
    groups: bool = False
    binary: bool = False  # every split is two-way, and missing values join a side
    column_share: float = 1  # of the columns, that each node draws to try first
    seed: int = 0
    min_leaf: float = 1
    min_split: float = 0
    min_cv: float = 0
    # A two-way split of classes pays for the bits that name it. Where none can, the best is made anyway,
    # and kept if a split just below it pays.
    charged: bool = False
    confidence: float | None = None  # of pruning
    max_depth: int = 2**31


class Growth:
    """The tasks that grow one tree. Their bounds do not depend on the threads, so neither does the tree.

    No weight may be 0.
    """

    def __init__(
        self, data: Dataset, targets: Array, weights: Floats | None, recipe: Recipe, job: Job
    ) -> None:
        self._data, self._targets, self._weights = data, targets, weights
        self._recipe, self._job = recipe, job
        self._n_rows = data.n_rows
        self._shares_missing = recipe.c45 and data.has_missing
        self._width = 3 if recipe.regression else data.n_classes
        self._columns = self._describe_columns()
        # One pass over the rows, in nanoseconds. A tree takes about as long as 40 of them.
        self._pass_cost = self._n_rows * (2.0 + 1.5 * len(self._columns))
        self._rows = np.empty(2 * self._n_rows, ROW)
        # A class's weight travels in its row, where a regression has its target.
        apart = weights if recipe.regression else None
        self._training = TrainingSet(
            data.bins, data.bins_by_column, self._columns, self._rows, apart, self._settings(), job.stop
        )
        # A chunk is long enough to outweigh the adding of its histogram.
        self._chunk_rows = max(HISTOGRAM_TASK_ROWS, self._training.histogram_bytes // len(self._columns))

    def grow(self) -> Records:
        """A large node leaves its large children to the next round of tasks; any other is grown whole."""
        large = max(self._n_rows // 32, LEAST_SUBTREE_CELLS // len(self._columns), 2)
        charges = self._grouping_charges()
        pieces: list[tuple[bytes, ...]] = []
        grafts: list[tuple[int, int]] = []
        self._start_rows()
        nodes = [root(self._training, float(self._targets.mean()) if self._recipe.regression else 0)]

        def grow_node(node: LargeNode) -> tuple[tuple[bytes, ...], list[LargeNode]]:
            leave_from = large // 4 if node.size >= large else self._n_rows + 1
            return grow(node, leave_from, 2 * self._chunk_rows, charges)

        while nodes:
            self._count([node for node in nodes if node.lacks_histogram])
            grown = self._job.map(grow_node, nodes, cost=40 * self._pass_cost)
            left = [(len(pieces) + at, child) for at, (_, children) in enumerate(grown) for child in children]
            left.sort(key=lambda pair: -pair[1].size)
            pieces += [piece for piece, _ in grown]
            grafts += [(home, child.node) for home, child in left]
            nodes = [child for _, child in left]
        records = _joined(pieces, grafts)
        if self._recipe.charged:
            _undo_fruitless_splits(records)
        return records

    def prune(self, grown: Records) -> Records:
        confidence = self._recipe.confidence
        if confidence is not None:
            self._start_rows()
        z = 0 if confidence is None else -NormalDist().inv_cdf(confidence)
        pools = tuple(pool.tobytes() for pool in grown[:3])
        pruned = self._job.run(lambda: prune(self._training, pools, confidence, z), cost=40 * self._pass_cost)
        return _joined([(*pruned, b"")], [])._replace(scores=grown.scores)

    def _count(self, nodes: list[LargeNode]) -> None:
        """Sums the histograms of large nodes, chunk by chunk and in order."""
        by_node = [chunks(node.size, self._chunk_rows) for node in nodes]
        tasks = [
            (node, chunk.start, chunk.stop) for node, own in zip(nodes, by_node, strict=True) for chunk in own
        ]
        parts = self._job.stream(lambda task: LargeNode.count(*task), tasks, cost=self._pass_cost)
        for node, own in zip(nodes, by_node, strict=True):
            node.adopt(np.asarray(sum(islice(parts, len(own)))).tobytes())

    def _start_rows(self) -> None:
        def fill(chunk: slice) -> None:
            rows, targets, weights = self._rows[chunk], self._targets[chunk], self._weights
            rows["index"] = np.arange(chunk.start, chunk.stop, dtype=np.int32)
            if self._recipe.regression:
                rows["value"] = targets
            else:
                rows["label"], rows["value"] = targets, 1 if weights is None else weights[chunk]

        self._job.map(fill, chunks(self._n_rows, HISTOGRAM_TASK_ROWS), cost=5.0 * self._n_rows)

    def _describe_columns(self) -> Array:
        scales, weights = self._data.scales, self._weights
        columns = np.zeros(len(scales), COLUMN)
        columns["n_values"] = [bin_count(scale) for scale in scales]
        columns["numeric"] = [
            isinstance(scale, Scale) or feature.ordered
            for scale, feature in zip(scales, self._data.features, strict=True)
        ]
        total = self._n_rows if weights is None else weights.sum()
        many_valued = (columns["numeric"] == 0) & (columns["n_values"] >= 0.3 * total - 1e-6)
        columns["in_mean"] = ~many_valued | many_valued.all()
        # A column goes in the histograms only if its share of one stays small beside its share of the data.
        sizes = (columns["n_values"] + np.int64(1)) * self._width
        sizes[sizes > max(min(1024, self._n_rows // 4), self._n_rows // 32)] = 0
        columns["offset"] = np.where(sizes > 0, np.cumsum(sizes) - sizes, -1)
        return columns

    def _settings(self) -> dict[str, float]:
        recipe, weights = self._recipe, self._weights
        # Sums of multiples of one power of two are exact.
        whole = weights is None or bool(
            (weights / WEIGHT_STEP == np.floor(weights / WEIGHT_STEP)).all()
            and weights.sum() < 2**53 * WEIGHT_STEP
        )
        return {
            **vars(recipe),
            "counted": weights is None and not recipe.regression and not self._shares_missing,
            "subtracts": whole and not self._shares_missing,
            "shares_missing": self._shares_missing,
            "width": self._width,
        }

    def _grouping_charges(self) -> Floats:
        """log2 of the Stirling numbers of the second kind: the ways to put v values in k groups."""
        sizes = self._columns["n_values"][self._columns["numeric"] == 0]
        most = min(sizes.max(initial=0), MOST_VALUES) if self._recipe.groups else 0
        charges = np.full((most + 1, most + 1), -np.inf)
        charges[0, 0] = 0
        for v in range(1, most + 1):
            joining = np.log2(np.arange(1, v + 1)) + charges[v - 1, 1 : v + 1]
            charges[v, 1 : v + 1] = np.logaddexp2(joining, charges[v - 1, :v])
        return charges


def _undo_fruitless_splits(records: Records) -> None:
    """A tentative split stays only if one of its branches splits."""
    nodes = records.nodes
    tentative = np.flatnonzero((nodes["tentative"] > 0) & (nodes["n_routes"] > 0))
    offsets, routes = gather_runs(nodes["routes_start"][tentative], nodes["n_routes"][tentative])
    fruitful = np.logical_or.reduceat(nodes["n_routes"][records.routes["child"][routes]] > 0, offsets[:-1])
    nodes["n_routes"][tentative[~fruitful]] = 0


def _joined(pieces: list[tuple[bytes, ...]], grafts: list[tuple[int, int]]) -> Records:
    """One tree from those of many tasks. Piece i + 1 takes the place of the (piece, node) in `grafts[i]`."""
    kinds = (NODE, CELL, ROUTE, SCORE)
    pools = list(zip(*pieces, strict=True))
    records = Records(
        *(np.frombuffer(bytearray().join(pool), kind) for pool, kind in zip(pools, kinds, strict=True))
    )
    if not grafts:
        return records
    sizes = np.array([[len(part) for part in pool] for pool in pools]) // [[kind.itemsize] for kind in kinds]
    starts = np.cumsum(sizes, axis=1) - sizes
    for pool, field in enumerate(("cells_start", "routes_start", "scores_start"), 1):
        records.nodes[field] += np.repeat(starts[pool], sizes[0])
    homes, places = np.array(grafts).T
    moved = np.arange(len(records.nodes))
    moved[starts[0][homes] + places] = starts[0][1:]
    records.routes["child"] = moved[records.routes["child"] + np.repeat(starts[0], sizes[2])]
    return records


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


def with_short_thresholds(model: Model, data: Dataset, job: Job) -> Model:
    """The model with each threshold the shortest that separates the same training rows."""
    tree = model.tree
    cuts = np.flatnonzero(np.isfinite(tree.threshold))
    if not len(cuts):
        return model
    lower, upper = (side[cuts] for side in model.gaps(data.rows, job))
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
