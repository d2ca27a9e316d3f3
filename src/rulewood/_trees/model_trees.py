"""Which splits a regression tree makes, and which of them are worth keeping."""

import heapq
import math
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from rulewood._kernels.trees.regression import MOST_REGRESSORS, CutSearch
from rulewood._kernels.trees.walk import NUMBER_KEY
from rulewood._runtime.arrays import Array, Bools, Codes, Floats
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._trees.binning import Scale, bin_count
from rulewood._trees.dataset import Dataset
from rulewood._trees.equations import Regression, Terms, regress
from rulewood._trees.growing import Recipe, grow_model, route_labels
from rulewood._trees.models import Candidates, Equations, LinearModel, Model, Tree

# A large node compares its columns on this many rows, or for a category on so many for each value.
_SAMPLE_ROWS, _ROWS_PER_VALUE = 3000, 30
# In a wider table only the columns that promise most are searched.
_SEARCHED_COLUMNS = 32
_ROWS_PER_REGRESSOR = 30
# Below what pruning asks, since a weak split may lead to strong ones.
_LEAST_EVIDENCE = 14
# A side that fits this much better than its node counts as exact, so that rounding does not choose the cut.
_EXACT_SHARE = 1e-4
# In variances of the residuals: what one column's best cut gains on noise, about once in a hundred times.
_SPLIT_PRICE = 14
# However many rows vouch for a split, it must remove this share of the squared error to be worth reading.
_LEAST_SHARE = 5e-4

# An equation's inputs and result may pass the range of its training rows by these shares of that range.
_INPUT_MARGIN, _OUTPUT_MARGIN = 0.5, 0.1
# A node is not worth splitting if it is this many times lighter than the average leaf of a full tree.
_SMALLEST_SPLIT = 20


class Cut(NamedTuple):
    """`keys` has each row's bin or, for a category, its rank. Those up to `last` go left."""

    column: int
    keys: Codes
    last: int
    missing_left: bool
    reduction: float  # of the residuals' standard deviation
    evidence: float  # twice the gain in log-likelihood, less what chance would give
    n_values: int  # of a category whose order was learnt here
    worst: float  # the greatest squared residual


class Proposal(NamedTuple):
    column: int
    gain: float  # in squared error, roughly
    candidates: list[tuple[int, int, float]]  # a column, the last bin below its cut, and its score


class Split(NamedTuple):
    column: int
    threshold: float  # for an ordered category, its last label on the left
    route_keys: Array
    route_sides: Array  # 0 for the left branch, which has the first key
    n_values: int
    worst: float
    candidates: list[tuple[int, int, float]]


class LinearSplitter:
    """Scores a cut by the standard deviation that is left around a regression on each side.

    It takes two steps, as most nodes are never split: `propose` tries coarse cuts of every column on a
    sample, and `split` finds the exact cut of the best one.
    """

    def __init__(self, data: Dataset, terms: Terms, min_leaf: float, job: Job) -> None:
        self._data, self._terms, self._min_leaf, self._job = data, terms, min_leaf, job
        first = terms.n_indicators
        self._number_terms = {column: first + at for at, column in enumerate(terms.column[first:].tolist())}
        self._n_bins = np.array([bin_count(scale) for scale in data.scales])
        self._unordered = np.array([not (each.numeric or each.ordered) for each in data.features])
        sizes = np.maximum(self._unordered * data.usable * self._n_bins * _ROWS_PER_VALUE, _SAMPLE_ROWS)
        self._samples = [
            (np.flatnonzero(alike), np.random.default_rng(0).random(min(sizes[alike].max(), data.n_rows)))
            for alike in (data.usable & (sizes == _SAMPLE_ROWS), sizes > _SAMPLE_ROWS)
            if alike.any()
        ]

    def propose(self, rows: Codes, fit: Regression) -> Proposal | None:
        """The column with the best coarse cut."""
        cuts, share = [], min(_SAMPLE_ROWS / len(rows), 1)
        for columns, jitter in self._samples:
            sample = _sample(rows, jitter)
            own_share = len(sample) / len(rows)
            search = partial(self._cuts, sample, fit, columns, own_share, exact=False)
            found = self._job.run(search, cost=50.0 * len(sample) * len(columns))
            cuts += [cut._replace(evidence=cut.evidence * (share / own_share)) for cut in found]
        most = max((cut.evidence for cut in cuts), default=-math.inf)
        if most < _LEAST_EVIDENCE * share * 0.75:
            return None
        column = min(cut.column for cut in cuts if cut.evidence >= most * (1 - 1e-6))
        gain = -fit.error * math.expm1(-most / (fit.moments.weight * share))
        return Proposal(column, gain, sorted((cut.column, cut.last, cut.reduction) for cut in cuts))

    def split(self, rows: Codes, fit: Regression, proposal: Proposal) -> tuple[Split, Bools] | None:
        """The proposed column's exact cut of all the rows, and which of them go left."""
        column = proposal.column
        search = partial(self._cuts, rows, fit, np.array([column]), 1, exact=True)
        cuts = self._job.run(search, cost=50.0 * len(rows))
        if not cuts or (cut := cuts[0]).evidence < _LEAST_EVIDENCE:
            return None
        candidates = [
            (column, cut.last, cut.reduction) if each[0] == column else each for each in proposal.candidates
        ]
        threshold, keys, sides, left = self._routes(cut, self._data.bins_by_column[column, rows])
        return Split(column, threshold, keys, sides, cut.n_values, cut.worst, candidates), left

    def _cuts(self, rows: Codes, fit: Regression, columns: Array, share: float, exact: bool) -> list[Cut]:
        """Each column's best cut of `rows`, which are this `share` of the node's."""
        moments, weights = fit.moments, self._terms.weights[rows]
        weight, std = float(weights.sum()), float(moments.std[-1])
        slopes = fit.coefficients * moments.std[:-1] / std
        n_regressors = min(MOST_REGRESSORS, int(weight / _ROWS_PER_REGRESSOR + 1e-6))
        chosen = self._regressors(fit, slopes, n_regressors)
        n_regressors = min(n_regressors, len(chosen))
        unexplained = fit.error / moments.products[-1, -1]
        noise = moments.noise / std**2 + _EXACT_SHARE * unexplained

        def search_with(terms: list[int]) -> CutSearch:
            values = self._terms.standardized(rows, np.array([*terms, len(slopes)], np.int64), moments)
            least = self._min_leaf * share
            return CutSearch(values, weights, slopes[chosen], n_regressors, least, noise, self._job.stop)

        data = self._data
        table = (
            data.bins_by_column[columns[0], rows][None] if exact else data.bins.take(rows, axis=0).T[columns]
        )
        bins = table.astype(np.int32, order="C")
        if len(columns) > _SEARCHED_COLUMNS:
            promises = search_with(chosen).promises(bins)
            best = promises >= np.sort(promises)[-_SEARCHED_COLUMNS]
            # The score test needs an order, which a category has only once it is searched.
            searched = best | (self._unordered & (self._n_bins > 2))[columns]
            columns, bins = columns[searched], bins[searched]
        own = [self._number_terms[column] for column in columns.tolist() if column in self._number_terms]
        places = {term: at for at, term in enumerate(dict.fromkeys([*chosen, *own]))}
        search, cuts = search_with(list(places)), []
        for column, keys in zip(columns.tolist(), bins, strict=True):
            missing_key, n_values, lasting = self._n_bins[column], 0, 1.0
            if self._unordered[column]:
                missing_key += 1  # A missing value is ranked like any other.
                keys, n_values, lasting = _ranked(search, keys, missing_key)
            place = places.get(self._number_terms.get(column, -1), -1)
            if found := search.best(keys, missing_key, place if place >= n_regressors else -1, exact):
                before, after, last, missing_left = found
                likelihood = 2 * weight * math.log(math.sqrt(unexplained + noise) * weight / after)
                evidence = min(lasting * likelihood, likelihood - float(grouping_price(n_values)))
                evidence -= 2 * n_regressors  # Akaike's price of the further slopes
                reduction, worst = (before - after) / weight * std, search.worst * std**2
                cuts.append(Cut(column, keys, last, missing_left, reduction, evidence, n_values, worst))
        return cuts

    def _regressors(self, fit: Regression, slopes: Array, least: int) -> list[int]:
        """The equation's terms, strongest first, then the numbers likeliest to matter on one side only."""
        products, std = fit.moments.products, fit.moments.std
        chosen = np.argsort(-np.abs(slopes).round(9), kind="stable")[: np.count_nonzero(slopes)].tolist()
        if len(chosen) < least:
            others = np.flatnonzero((slopes == 0) & fit.moments.live[:-1])
            others = others[others >= self._terms.n_indicators]
            left = products[others, -1] - (products[others, :-1] * fit.coefficients).sum(axis=1)
            order = np.argsort(-np.abs(left / std[others] / std[-1]).round(6), kind="stable")
            chosen += others[order[: least - len(chosen)]].tolist()
        return list(chosen)

    def _routes(self, cut: Cut, bins: Array) -> tuple[float, Array, Array, Bools]:
        """The threshold, the keys and sides of the routes, and which rows go left."""
        scale, missing = self._data.scales[cut.column], bins == self._n_bins[cut.column]
        left = cut.keys <= cut.last
        if cut.n_values:
            keys, first_rows = np.unique(bins, return_index=True)
            left = left == left[first_rows[0]]
            return math.nan, keys, (~left[first_rows]).astype(int), left
        left = np.where(missing, cut.missing_left, left)
        below, above = bins[left & ~missing], bins[~left & ~missing]
        keys = np.flatnonzero([True, len(above), missing.any()])
        if not len(above):
            threshold = math.inf
        elif isinstance(scale, Scale):
            # Any value that parts the rows will do, until the thresholds are shortened.
            threshold = float(scale.marks[below.max()])
        else:
            threshold = (int(below.max()) + int(above.min())) // 2
        return threshold, keys, np.array([0, 1, not cut.missing_left])[keys], left


def _sample(rows: Codes, jitter: Floats) -> Codes:
    """A row from each of as many stretches as `jitter` has values."""
    if len(rows) <= len(jitter):
        return rows
    places = (np.arange(len(jitter)) + jitter) * (len(rows) / len(jitter))
    return rows.take(places.astype(np.intp), mode="clip")


def _ranked(search: CutSearch, codes: Codes, n_codes: int) -> tuple[Codes, int, float]:
    """Each row's rank in an order that puts like categories together, their number, and the lasting share.

    They are ordered by their pull on the intercept, or on the slope in which they differ most. What the rows
    of a category agree on is real. The rest is chance, however wide or skewed the noise, and on new rows it
    is not gained but lost, so it comes off twice (Mallows' Cp). That leaves the lasting share of a gain.
    """
    sums = search.category_sums(codes, n_codes)
    present = np.flatnonzero(sums[0, :, 0])
    squares, pulls, alone = sums[:, present]
    weights, scores = squares[:, :1], pulls / (squares + 1)
    agreed = (pulls**2 - alone) * weights / np.maximum(weights - 1, 1) * (weights >= 2)
    between = (scores * pulls).sum(axis=0)
    # Two values have no order to learn.
    chance = np.maximum(between - (agreed / (squares + 1)).sum(axis=0), 0) * max(1 - 2 / len(present), 0)
    lasting = np.maximum(between - 2 * chance, 0)
    best = int(lasting.argmax())
    ranks = np.zeros(n_codes, np.int32)
    ranks[present[np.argsort(scores[:, best].round(9), kind="stable")]] = np.arange(len(present))
    return ranks[codes], len(present), lasting[best] / between[best] if lasting[best] else 0


def grouping_price(n_values: Array | int) -> Array:
    """What noise gains from the best two groups of a category's values: 2/pi of a variance each."""
    return np.asarray(2 / math.pi * np.maximum(np.subtract(n_values, 2), 0))


def leaves_to_make(
    tree: Tree,
    errors: Floats,
    n_parameters: Array,
    n_values: Array,
    n_columns: int,
    worst: Floats | None = None,
) -> Bools:
    """The nodes that are better as leaves, in a tree whose splits have two branches.

    Each node has its sum of squared `errors`, and the `n_values` that its split grouped. As in control of the
    false discovery rate, the price of a split falls with the number that are kept. Equations can bend to one
    outlier, so their splits must also pay for the node's `worst` squared residual.
    """
    weight, leaves = tree.weight, np.flatnonzero(tree.is_leaf)
    variance = errors / np.maximum(weight - n_parameters, weight / 4)
    order = leaves[np.argsort(variance[leaves])]
    median = variance[order[np.searchsorted(np.cumsum(weight[order]), weight[0] * (0.5 - 1e-9))]]
    left, right = np.argsort(tree.parent[1:], kind="stable").reshape(-1, 2)[::-1].T + 1
    node = tree.parent[left]
    # Welch's variance: a small branch that only holds an outlier pays for its own spread.
    noise = variance[left] * (weight[right] / weight[node]) + variance[right] * (weight[left] / weight[node])
    noise = np.maximum(noise, (errors[left] + errors[right]) / weight[node])
    prices = _SPLIT_PRICE + 2 * math.log(max(n_columns, 1)) + grouping_price(n_values[node])
    # A term that was chosen among many columns gains more by chance than Mallows' 2.
    places = np.arange(1, n_parameters.max())
    parameter_prices = np.cumsum([2, *(2 + np.log(np.maximum(n_columns / places, 1)))])[n_parameters - 1]
    n_leaves = 1
    while True:
        charges = np.maximum(prices - 2 * math.log(n_leaves), 2) * noise
        charges = np.maximum(
            charges + (0 if worst is None else worst[node] / n_leaves), _LEAST_SHARE * median * weight[0]
        )
        costs, kept = (errors + parameter_prices * variance).tolist(), [0] * len(tree)
        for at, first, second, charge in zip(
            *(part.tolist() for part in (node, left, right, charges)), strict=True
        ):
            if (cost := costs[first] + costs[second] + charge) < costs[at] * (1 - 1e-9):
                costs[at], kept[at] = cost, kept[first] + kept[second] + 1
        if kept[0] < n_leaves:
            return np.array(kept) == 0
        n_leaves = kept[0] + 1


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
