"""Grows a model tree, the most promising leaf first, and prunes it."""

import heapq
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rulewood._kernels.trees.walk import NUMBER_KEY
from rulewood._runtime.arrays import Bools, Codes, Floats
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._trees.binning import Scale
from rulewood._trees.dataset import Dataset
from rulewood._trees.fitting import grow_model, route_labels
from rulewood._trees.growing import Recipe
from rulewood._trees.linear.regression import Regression, Terms, regress
from rulewood._trees.linear.splitting import LinearSplitter, Proposal, Split, leaves_to_make
from rulewood._trees.models import Candidates, Equations, LinearModel, Model, Tree

# An equation's inputs and result may pass the range of its training rows by these shares of that range.
_INPUT_MARGIN, _OUTPUT_MARGIN = 0.5, 0.1
# A node is not worth splitting if it is this many times lighter than the average leaf of a full tree.
_SMALLEST_SPLIT = 20


@dataclass(eq=False)
class GrowingNode:
    fit: Regression
    depth: int
    split: Split | None = None
    branches: list["GrowingNode"] = field(default_factory=list)


def grow_linear(data: Dataset, min_leaf: float, max_depth: int, max_leaves: int, job: Job) -> LinearModel:
    terms = Terms(data, job)
    splitter = LinearSplitter(data, terms, min_leaf, job)
    waiting: dict[GrowingNode, tuple[Proposal, Codes]] = {}

    def make_node(rows: Codes, parent: GrowingNode | None) -> GrowingNode:
        moments = terms.moments(rows, parent.fit.coefficients if parent else None)
        fit = regress(moments, parent.fit if parent else None, terms.prices, terms.markups)
        node = GrowingNode(fit, parent.depth + 1 if parent else 0)
        inexact = node.fit.error > 10 * moments.weight * moments.noise
        roomy = node.depth < max_depth and moments.weight >= 2 * min_leaf - 1e-9
        if inexact and roomy and (proposal := splitter.propose(rows, node.fit)):
            waiting[node] = proposal, rows
        return node

    root, n_leaves = make_node(np.arange(data.n_rows, dtype=np.int32), None), 1
    while waiting and n_leaves < max_leaves:
        node = max(waiting, key=lambda node: waiting[node][0].gain)
        proposal, rows = waiting.pop(node)
        if found := splitter.split(rows, node.fit, proposal):
            node.split, left = found
            node.branches = [make_node(rows[left], node), make_node(rows[~left], node)]
            n_leaves += 1

    nodes = _preorder(root)
    make_leaf = leaves_to_make(
        _tree(nodes, 1),
        np.array([node.fit.error for node in nodes]),
        np.array([node.fit.n_parameters for node in nodes]),
        np.array([node.split.n_values if node.split else 0 for node in nodes]),
        int(data.usable.sum()),
        np.array([node.split.worst if node.split else 0 for node in nodes]),
    )
    for at in np.flatnonzero(make_leaf).tolist():
        nodes[at].split, nodes[at].branches = None, []
    nodes = _preorder(root)
    tree = _tree(nodes, terms.units[-1])
    return LinearModel(
        **data.schema.header(),
        tree=route_labels(tree, data.features),
        shares_missing=False,
        candidates=partial(Candidates, *_candidates(nodes, data, terms.units[-1])),
        equations=_equations(nodes, terms),
        column_shares=_importances(nodes, terms, len(data.features)),
    )


def _preorder(root: GrowingNode) -> list[GrowingNode]:
    nodes, waiting = [], [root]
    while waiting:
        nodes.append(waiting.pop())
        waiting += reversed(nodes[-1].branches)
    return nodes


def _tree(nodes: list[GrowingNode], unit: float) -> Tree:
    numbers = {node: at for at, node in enumerate(nodes)}
    routes = [
        (key, numbers[node.branches[side]])
        for node in nodes
        if node.split
        for key, side in zip(node.split.route_keys.tolist(), node.split.route_sides.tolist(), strict=True)
    ]
    keys, children = np.array(routes, np.int32).reshape(-1, 2).T.copy()
    return Tree(
        column=np.array([node.split.column if node.split else -1 for node in nodes], np.int32),
        threshold=np.array([node.split.threshold if node.split else np.nan for node in nodes]),
        weight=np.array([node.fit.moments.weight for node in nodes]),
        impurity=np.array([node.fit.moments.std[-1] for node in nodes]) * unit,
        mean=np.array([node.fit.moments.mean[-1] for node in nodes]) * unit,
        route_offsets=np.cumsum([0, *(len(node.split.route_keys) if node.split else 0 for node in nodes)]),
        route_keys=keys,
        route_children=children,
        cell_offsets=np.zeros(len(nodes) + 1, np.int64),
        cell_labels=np.empty(0, np.int32),
        cell_weights=np.empty(0),
    )


def _candidates(nodes: list[GrowingNode], data: Dataset, unit: float) -> Candidates:
    found = [(at, *each) for at, node in enumerate(nodes) if node.split for each in node.split.candidates]
    table = np.array(found, np.float64).reshape(-1, 4)
    node, column, last = table[:, :3].T.astype(np.int64)
    threshold = np.full(len(found), np.nan)
    for at, scale in enumerate(data.scales):
        if isinstance(scale, Scale) and len(own := np.flatnonzero(column == at)):
            threshold[own] = scale.thresholds(last[own], np.minimum(last[own] + 1, scale.n_bins - 1), False)
    return Candidates(node, column, threshold, table[:, 3] * unit)


def _equations(nodes: list[GrowingNode], terms: Terms) -> Equations:
    fits, units, is_number = [node.fit for node in nodes], terms.units, terms.key == NUMBER_KEY
    coefficients = np.array([fit.coefficients for fit in fits])
    mean, low, high = (
        np.array([getattr(fit.moments, name) for fit in fits]) for name in ("mean", "low", "high")
    )
    margins = (high - low) * np.append(np.full(len(terms), _INPUT_MARGIN), _OUTPUT_MARGIN)
    with np.errstate(over="ignore"):
        low, high = np.nan_to_num((low - margins) * units), np.nan_to_num((high + margins) * units)
    levels = np.array([fit.level for fit in fits]) - (coefficients * mean[:, :-1] * ~is_number).sum(axis=1)
    # A node's numbers come before its indicators.
    order = np.argsort(~is_number, kind="stable")
    owners, used = np.nonzero(coefficients[:, order])
    used = order[used]
    with np.errstate(over="ignore"):
        slopes = coefficients[owners, used] * (units[-1] / units[used])
    if not np.isfinite(slopes).all():
        raise LimitError("a slope of the target on a column is too steep for a float. Rescale either one.")
    return Equations(
        level=levels * units[-1],
        floor=low[:, -1].copy(),
        ceiling=high[:, -1].copy(),
        residual_std=np.array([fit.residual_std for fit in fits]) * units[-1],
        offsets=np.searchsorted(owners, np.arange(len(nodes) + 1)),
        column=terms.column[used],
        key=terms.key[used],
        coefficient=slopes,
        centre=mean[owners, used] * units[used] * is_number[used],
        low=low[owners, used] * is_number[used],
        high=high[owners, used] * is_number[used],
    )


def _importances(nodes: list[GrowingNode], terms: Terms, n_columns: int) -> Floats:
    """The squared error that the root's equation removes goes to its terms, and a split's to its column."""
    totals = np.zeros(n_columns)
    root = nodes[0].fit
    effects = (root.coefficients * root.moments.std[:-1]) ** 2
    if effects.any():
        np.add.at(
            totals, terms.column, effects / effects.sum() * (root.moments.products[-1, -1] - root.error)
        )
    for node in nodes:
        if node.split:
            gain = max(node.fit.error - sum(branch.fit.error for branch in node.branches), 0)
            changes = np.zeros(len(node.fit.coefficients))
            for side in node.branches:
                moved = (side.fit.coefficients - node.fit.coefficients) * side.fit.moments.std[:-1]
                changes += moved**2 * side.fit.moments.weight
            # Half of what new slopes gain is due to their terms.
            to_terms = min(changes.sum(), gain) / 2
            totals[node.split.column] += gain - to_terms
            if to_terms:
                np.add.at(totals, terms.column, changes / changes.sum() * to_terms)
    return totals / totals.sum() if totals.any() else totals


def grow_means(data: Dataset, min_leaf: float, max_depth: int, max_leaves: int, job: Job) -> Model:
    weight = data.n_rows if data.weights is None else float(data.weights.sum())
    min_split = max(2 * min_leaf, weight / (_SMALLEST_SPLIT * max(max_leaves, 100)))
    recipe = Recipe(regression=True, binary=True, min_leaf=min_leaf, min_split=min_split, max_depth=max_depth)
    model = grow_model(data, recipe, job)
    tree = model.tree
    if len(tree) == 1:
        return model
    errors = tree.weight * (tree.impurity / tree.impurity[0]) ** 2
    grouped = np.array([not (feature.numeric or feature.ordered) for feature in data.features])[tree.column]
    n_values = np.diff(tree.route_offsets) * grouped
    n_columns = int(data.usable.sum())
    model, kept = model.pruned(leaves_to_make(tree, errors, np.ones(len(tree), int), n_values, n_columns))
    return model.pruned(_beyond_the_best(model.tree, errors[kept], max_leaves))[0]


def _beyond_the_best(tree: Tree, errors: Floats, max_leaves: int) -> Bools:
    """The nodes left unsplit if the split that removes most error is always taken next."""
    gains = errors - np.bincount(tree.parent[1:], errors[1:], len(tree))
    unsplit, waiting = np.ones(len(tree), bool), [(0.0, 0)]
    for _ in range(min(max_leaves, int(tree.is_leaf.sum())) - 1):
        node = heapq.heappop(waiting)[1]
        unsplit[node] = False
        for child in set(tree.route_children[slice(*tree.route_offsets[node : node + 2])].tolist()):
            if not tree.is_leaf[child]:
                heapq.heappush(waiting, (-gains[child], child))
    return unsplit
