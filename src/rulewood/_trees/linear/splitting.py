"""Which splits a regression tree makes, and which of them are worth keeping."""

import math
from typing import NamedTuple

import numpy as np

from rulewood._kernels.trees.regression import MOST_REGRESSORS, CutSearch
from rulewood._runtime.arrays import Array, Bools, Codes, Floats
from rulewood._runtime.job import Job
from rulewood._trees.binning import Scale, bin_count
from rulewood._trees.dataset import Dataset
from rulewood._trees.linear.regression import Regression, Terms
from rulewood._trees.models import Tree

_SAMPLE_ROWS = 3000
_ROWS_PER_REGRESSOR = 30
# Below what pruning asks, since a weak split may lead to strong ones.
_LEAST_EVIDENCE = 14
# A side that fits this much better than its node counts as exact, so that rounding does not choose the cut.
_EXACT_SHARE = 1e-4
# In variances of the residuals: what one column's best cut gains on noise, about once in a hundred times.
_SPLIT_PRICE = 14
# However many rows vouch for a split, it must remove this share of the squared error to be worth reading.
_LEAST_SHARE = 5e-4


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
    threshold: float
    route_keys: Array
    route_sides: Array  # 0 for the left branch, which has the first key
    n_values: int
    worst: float
    candidates: list[tuple[int, int, float]]


class Splitter:
    def __init__(self, data: Dataset, terms: Terms, min_leaf: float, job: Job) -> None:
        self._data, self._terms, self._min_leaf, self._job = data, terms, min_leaf, job
        first = terms.n_indicators
        self._number_terms = {column: first + at for at, column in enumerate(terms.column[first:].tolist())}
        self._n_bins = [bin_count(scale) for scale in data.scales]
        self._columns = np.flatnonzero(data.usable).tolist()
        self._jitter = np.random.default_rng(0).random(_SAMPLE_ROWS)

    def propose(self, rows: Codes, fit: Regression) -> Proposal | None:
        """The column with the best coarse cut. A large node compares its columns on a sample."""
        sample = rows
        if len(rows) > _SAMPLE_ROWS:
            places = (np.arange(_SAMPLE_ROWS) + self._jitter) * (len(rows) / _SAMPLE_ROWS)
            sample = rows.take(places.astype(np.intp), mode="clip")
        share = len(sample) / len(rows)
        cuts = self._compare(sample, fit, self._columns, share, exact=False)
        most = max((cut.evidence for cut in cuts), default=-math.inf)
        if most < _LEAST_EVIDENCE * share * 0.75:
            return None
        column = next(cut.column for cut in cuts if cut.evidence >= most * (1 - 1e-6))
        gain = -fit.error * math.expm1(-most / (fit.moments.weight * share))
        return Proposal(column, gain, [(cut.column, cut.last, cut.reduction) for cut in cuts])

    def split(self, rows: Codes, fit: Regression, proposal: Proposal) -> tuple[Split, Bools] | None:
        """The proposed column's exact cut of all the rows, and which of them go left."""
        column = proposal.column
        cuts = self._compare(rows, fit, [column], 1, exact=True)
        if not cuts or (cut := cuts[0]).evidence < _LEAST_EVIDENCE:
            return None
        candidates = [
            (column, cut.last, cut.reduction) if each[0] == column else each for each in proposal.candidates
        ]
        threshold, keys, sides, left = self._routes(cut, self._data.bins[rows, column])
        return Split(column, threshold, keys, sides, cut.n_values, cut.worst, candidates), left

    def _compare(
        self, rows: Codes, fit: Regression, columns: list[int], share: float, exact: bool
    ) -> list[Cut]:
        """Each column's best cut of `rows`, which are this `share` of the node's."""
        cost = 50.0 * len(rows) * len(columns)
        return self._job.run(lambda: self._cuts(rows, fit, columns, share, exact), cost=cost)

    def _cuts(self, rows: Codes, fit: Regression, columns: list[int], share: float, exact: bool) -> list[Cut]:
        moments, weights = fit.moments, self._terms.weights[rows]
        weight, std = float(weights.sum()), moments.std
        slopes = fit.coefficients * std[:-1] / std[-1]
        n_regressors = min(MOST_REGRESSORS, int(weight / _ROWS_PER_REGRESSOR + 1e-6))
        chosen = self._regressors(fit, slopes, n_regressors)
        n_regressors = min(n_regressors, len(chosen))
        own = [self._number_terms[column] for column in columns if column in self._number_terms]
        places = {term: at for at, term in enumerate(dict.fromkeys([*chosen, *own, len(slopes)]))}
        values = self._terms.standardized(rows, np.array(list(places), np.int64), moments)
        unexplained = fit.error / moments.products[-1, -1]
        noise = moments.noise / std[-1] ** 2 + _EXACT_SHARE * unexplained
        search = CutSearch(
            values, weights, slopes[chosen], n_regressors, self._min_leaf * share, noise, self._job.stop
        )
        bins = (
            self._data.bins[rows, columns[0]][None]
            if exact
            else self._data.bins.take(rows, axis=0).T[columns]
        )
        cuts, target_std = [], float(std[-1])
        for column, keys in zip(columns, bins.astype(np.int32, order="C"), strict=True):
            feature, missing_key, n_values = self._data.features[column], self._n_bins[column], 0
            if not (feature.numeric or feature.ordered):
                keys, n_values = _ranked(search, keys, missing_key + 1)
            place = places.get(self._number_terms.get(column, -1), -1)
            found = search.best(
                keys, missing_key + bool(n_values), place if place >= n_regressors else -1, exact
            )
            if found is None:
                continue
            before, after, last, missing_left = found
            # Akaike's price of the further slopes, and that of the grouping.
            chance = 2 * n_regressors + (float(grouping_price(n_values, weight)) if n_values else 0)
            evidence = 2 * weight * math.log(math.sqrt(unexplained + noise) * weight / after) - chance
            cuts.append(
                Cut(
                    column,
                    keys,
                    last,
                    missing_left,
                    (before - after) / weight * target_std,
                    evidence,
                    n_values,
                    search.worst * target_std**2,
                )
            )
        return cuts

    def _regressors(self, fit: Regression, slopes: Array, least: int) -> list[int]:
        """The equation's terms, strongest first, then the numbers likeliest to matter on one side only."""
        products, std = fit.moments.products, fit.moments.std
        chosen = np.argsort(-np.abs(slopes).round(9), kind="stable")[: np.count_nonzero(slopes)].tolist()
        if len(chosen) < least:
            others = np.flatnonzero((slopes == 0) & (std[:-1] > 0))
            others = others[others >= self._terms.n_indicators]
            left = products[others, -1] - (products[others, :-1] * fit.coefficients).sum(axis=1)
            order = np.argsort(-np.abs(left / std[others] / std[-1]).round(6), kind="stable")
            chosen += others[order[: least - len(chosen)]].tolist()
        return list(chosen)

    def _routes(self, cut: Cut, bins: Array) -> tuple[float, Array, Array, Bools]:
        """The threshold, the keys and sides of the routes, and which rows go left."""
        scale, missing = self._data.scales[cut.column], bins == self._n_bins[cut.column]
        left = cut.keys <= cut.last
        if not cut.n_values:
            left = np.where(missing, cut.missing_left, left)
        if isinstance(scale, Scale):
            below, above = bins[left & ~missing], bins[~left & ~missing]
            routes = [
                (0, 0),
                *[(1, 1)] * bool(len(above)),
                *[(2, int(not cut.missing_left))] * bool(missing.any()),
            ]
            # Any value that parts the rows will do, until the thresholds are shortened.
            threshold = float(scale.marks[below.max()]) if len(above) else math.inf
            keys, sides = np.array(routes).T
            return threshold, keys, sides, left
        by_key = np.full(scale + 1, -1)
        by_key[bins] = ~left
        if not cut.n_values and (by_key[:-1] == 1).any():
            # An ordered category's values that are not here go where their order puts them.
            middle = (np.flatnonzero(by_key[:-1] == 0)[-1] + np.flatnonzero(by_key[:-1] == 1)[0]) // 2
            by_key[:-1] = np.arange(scale) > middle
        keys = np.flatnonzero(by_key >= 0)
        first = by_key[keys[0]]
        return math.nan, keys, by_key[keys] ^ first, ~left if first else left


def _ranked(search: CutSearch, codes: Codes, n_codes: int) -> tuple[Codes, int]:
    """Each row's rank in an order of the categories that puts like ones together, and how many there are."""
    weights, scores = search.category_scores(codes, n_codes)
    present = np.flatnonzero(weights)
    ranks = np.zeros(n_codes, np.int32)
    ranks[present[np.argsort(scores[present].round(9), kind="stable")]] = np.arange(len(present))
    return ranks[codes], len(present)


def grouping_price(n_values: Array | int, weight: Array | float) -> Array:
    """What noise gains from the best two groups of a category's values: about 2/pi of a variance each."""
    return np.asarray(0.6 * np.maximum(np.minimum(n_values, weight / 4) - 2, 0))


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
    prices = _SPLIT_PRICE + 2 * math.log(max(n_columns, 1)) + grouping_price(n_values[node], weight[node])
    n_leaves = 1
    while True:
        charges = np.maximum(prices - 2 * math.log(n_leaves), 2) * noise
        charges = np.maximum(
            charges + (0 if worst is None else worst[node] / n_leaves), _LEAST_SHARE * median * weight[0]
        )
        costs, kept = (errors + 2 * n_parameters * variance).tolist(), [0] * len(tree)
        for at, first, second, charge in zip(
            *(part.tolist() for part in (node, left, right, charges)), strict=True
        ):
            if (cost := costs[first] + costs[second] + charge) < costs[at] * (1 - 1e-9):
                costs[at], kept[at] = cost, kept[first] + kept[second] + 1
        if kept[0] < n_leaves:
            return np.array(kept) == 0
        n_leaves = kept[0] + 1
