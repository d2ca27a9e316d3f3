"""The terms that a model tree's equations choose from, and a node's equation."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from rulewood._columns.cuts import safe_unit
from rulewood._kernels.trees.regression import Design, select
from rulewood._kernels.trees.walk import NO_NUMBER_KEY, NUMBER_KEY
from rulewood._runtime.arrays import Array, Bools, Codes, Floats
from rulewood._runtime.job import Job
from rulewood._runtime.tuning import DESIGN_TILE_CELLS, PRODUCTS_TASK_ROWS
from rulewood._trees.dataset import Dataset

# A wider table keeps the terms that alone explain most of the target.
MOST_TERMS = 256
# Beside those of its parent's equation, a node considers the terms of this many columns.
_NEW_COLUMNS = 32
_LEAST_INDICATOR_WEIGHT = 3
_LONGEST_EQUATION = 24
# Below the root. Rows that are repeated, as in bagging, could otherwise be fitted exactly.
_ROWS_PER_TERM = 5
# M5 smooths as if 15 rows lay on the parent's equation. Here the number falls as a node outdoes its parent.
_IMAGINED_ROWS = 25
# The root is smoothed towards a constant, only enough to steady terms that are nearly collinear.
_IMAGINED_ROOT_ROWS = 0.3
# A term that the parent has needs less evidence.
_INHERITED_DISCOUNT = 0.5


class Moments(NamedTuple):
    """Of each term in a node's rows, and lastly of the target. A missing number counts as its mean."""

    weight: float
    mean: Floats
    low: Floats
    high: Floats
    products: Floats  # of deviations from the means; only the squares are known for every term
    std: Floats
    live: Bools  # whether the node's equation may have the term

    @property
    def noise(self) -> float:
        """The variance of the target that rounding errors may amount to."""
        return float(1e-12 * self.products[-1, -1] / self.weight + (1e-15 * self.mean[-1]) ** 2)


class Terms:
    """Indicators of a category or a missing value, then numbers. Each has a `column` and a `key`.

    `units` are what the terms, and lastly the target, were divided by so that their squares stay finite.
    Among many values some stand out by chance, so the price of each has a `markup`, and it needs more rows.
    """

    def __init__(self, data: Dataset, job: Job) -> None:
        self._job = job
        self.weights = np.ones(data.n_rows) if data.weights is None else data.weights
        usable = np.flatnonzero(data.usable).tolist()
        found = [(column, key) for column in usable for key in self._keys(data, column)]
        self.prices = term_prices(len(found))
        if len(found) > MOST_TERMS:
            found = self._strongest(data, found)
        found.sort(key=lambda term: term[1] == NUMBER_KEY)
        self.column, self.key = np.array(found, np.int32).reshape(-1, 2).T
        self.n_indicators = first = int((self.key != NUMBER_KEY).sum())
        indicated, places = np.unique(self.column[:first], return_inverse=True)
        self._places = np.append(places, np.arange(len(found) - first + 1)).astype(np.int64)
        n_values = np.array([len(data.features[column].labels) for column in self.column.tolist()])
        self._least_weights = _least_weight(n_values[:first])
        self.markups = 1 + np.log(np.maximum(n_values / 2, 1)) / self.prices[:1].sum()
        indicators = np.empty((data.n_rows, len(indicated)), np.int32)
        for place, column in enumerate(indicated.tolist()):
            indicators[:, place] = self._indicated_terms(data, column)
        arrays = [_finite(data.arrays[column]) for column in self.column[first:]]
        self.units = np.array([1.0] * first + [unit for _, unit in arrays] + [safe_unit(data.targets)])
        numbers = _side_by_side([*(array for array, _ in arrays), data.targets], job)
        if (self.units != 1).any():
            numbers /= self.units[first:]
        self._design = Design(numbers, indicators, first, self.weights, job.stop)
        self._row_cost = 30 + 0.3 * (len(arrays) + 1 + len(indicated)) ** 2

    def __len__(self) -> int:
        return len(self.column)

    def moments(self, rows: Codes, inherited: Floats | None) -> Moments:
        """`inherited` are the coefficients of the parent's equation."""
        first, weight = self.n_indicators, float(self.weights[rows].sum())
        ranges = self._job.run(lambda: self._design.ranges(rows), cost=self._row_cost * len(rows) / 4)
        mean, low, high = (np.where(np.isnan(part), 0, part) for part in ranges)
        live, products = np.ones(len(self) + 1, bool), np.zeros((len(self) + 1, len(self) + 1))
        if inherited is not None and len(set(self.column.tolist())) > _NEW_COLUMNS:
            live, squares = self._screened(rows, weight, mean, inherited)
            np.fill_diagonal(products, squares)
        indicated, numbers = np.unique(self._places[:first][live[:first]]), np.flatnonzero(live[first:])
        upper = self._summed(lambda part: self._design.products(part, mean, indicated, numbers), rows)
        known = upper + upper.T
        np.fill_diagonal(known, np.diagonal(upper))
        shares = np.diagonal(upper)[:first] / weight
        known[:first, :first] -= weight * np.outer(shares, shares)
        everywhere = np.flatnonzero(shares > 1 - 1e-9)
        known[everywhere] = known[:, everywhere] = 0
        counted = np.append(live[:first], live[first + numbers])
        products[np.ix_(live, live)] = known[counted][:, counted]
        std = np.sqrt(np.diagonal(products) / weight)
        live[:first] &= shares * weight >= self._least_weights
        low, high = np.append(np.zeros(first), low), np.append(np.ones(first), high)
        return Moments(weight, np.append(shares, mean), low, high, products, std, live & (std > 0))

    def _screened(self, rows: Codes, weight: float, mean: Floats, inherited: Floats) -> tuple[Bools, Floats]:
        """The terms of the inherited columns and of those that best explain the residuals; and all squares.

        So a node's time grows with the columns, where all their cross-products would take the square.
        """
        first = self.n_indicators
        squares, pulls = self._summed(lambda part: self._design.pulls(part, mean, inherited), rows)
        shares = squares[:first] / weight
        pulls[:first] += shares * (inherited[:first] * squares[:first]).sum()
        squares[:first] *= np.where(shares > 1 - 1e-9, 0, 1 - shares)
        gains = np.divide(pulls**2, squares, out=np.zeros(len(pulls)), where=squares > 0)[:-1]
        ranked = list(dict.fromkeys(self.column[np.argsort(-gains, kind="stable")].tolist()))
        chosen = np.isin(self.column, [*ranked[:_NEW_COLUMNS], *self.column[inherited != 0]])
        return np.append(chosen, True), squares

    def _summed(self, work: Callable[[Codes], Floats], rows: Codes) -> Floats:
        chunks = (
            rows[start : start + PRODUCTS_TASK_ROWS] for start in range(0, len(rows), PRODUCTS_TASK_ROWS)
        )
        return reduce(np.add, self._job.stream(work, chunks, cost=self._row_cost * len(rows)))

    def standardized(self, rows: Codes, terms: Array, moments: Moments) -> Floats:
        """A column for each of `terms`, with the node's mean 0 and variance 1."""
        std = moments.std
        return self._design.standardized(
            rows, terms, self._places, moments.mean, 1 / np.where(std > 0, std, 1)
        )

    def _keys(self, data: Dataset, column: int) -> list[int]:
        array, feature = data.arrays[column], data.features[column]
        if feature.numeric:
            missing = self.weights[array != array].sum() if data.has_missing else 0
            return [NO_NUMBER_KEY] * bool(missing >= _LEAST_INDICATOR_WEIGHT) + [NUMBER_KEY]
        weights = np.bincount(array.astype(np.intp) + 1, self.weights)
        least = max(_LEAST_INDICATOR_WEIGHT, float(_least_weight(len(feature.labels))))
        keys = np.flatnonzero(weights >= least) - 1
        # Of two values, one says all.
        return list((keys[-1:] if np.count_nonzero(weights) == 2 else keys).tolist())

    def _strongest(self, data: Dataset, found: list[tuple[int, int]]) -> list[tuple[int, int]]:
        weights, targets = self.weights, data.targets / safe_unit(data.targets)
        pulls = weights * (targets - np.average(targets, weights=weights))
        explained: dict[tuple[int, int], float] = {}
        for column in dict.fromkeys(column for column, _ in found):
            array = data.arrays[column]
            if numeric := data.features[column].numeric:
                known, (values, unit) = array == array, _finite(array)
                values = values[known].astype(np.float64) / unit
                values -= np.average(values, weights=weights[known]) if len(values) else 0
                squares = (weights[known] * values**2).sum()
                explained[column, NUMBER_KEY] = (pulls[known] * values).sum() ** 2 / squares if squares else 0
            codes = known.astype(np.intp) if numeric else array.astype(np.intp) + 1
            gains = np.bincount(codes, pulls) ** 2 / np.maximum(np.bincount(codes, weights), 1)
            keys = [NO_NUMBER_KEY] if numeric else range(-1, len(gains) - 1)
            explained |= {(column, key): gain for key, gain in zip(keys, gains.tolist(), strict=False)}
        return sorted(sorted(found, key=lambda term: -explained[term])[:MOST_TERMS])

    def _indicated_terms(self, data: Dataset, column: int) -> Array:
        array, terms = data.arrays[column], np.flatnonzero((self.column == column) & (self.key != NUMBER_KEY))
        if data.features[column].numeric:
            return np.where(array != array, terms[0], -1)
        by_code = np.full(len(data.features[column].labels) + 1, -1, np.int32)
        by_code[self.key[terms]] = terms
        return by_code[array]


def _least_weight(n_values: Array | int) -> Floats:
    """Of a value with a term of its own. On fewer rows, one outlier would pay the term's price."""
    return np.asarray(2 * np.log(np.maximum(n_values, 1)))


def _finite(array: Array) -> tuple[Array, float]:
    """The numbers with each infinity moved to the end of the finite ones, and their unit."""
    if array.dtype.kind != "f":
        return array, 1
    if np.isinf(array).any():
        finite = array[np.isfinite(array)]
        array = np.clip(array, *((finite.min(), finite.max()) if len(finite) else (0, 0)))
    if array.itemsize < 8:
        return array, 1
    return array, safe_unit(np.array([np.fmax.reduce(np.abs(array), initial=0)], np.float64))


def _side_by_side(arrays: list[Array], job: Job) -> Floats:
    table = np.empty((len(arrays[0]), len(arrays)))
    step = max(DESIGN_TILE_CELLS // len(arrays), 128)

    def fill(start: int) -> None:
        for at in range(start, min(start + 16 * step, len(table)), step):
            for place, array in enumerate(arrays):
                table[at : at + step, place] = array[at : at + step]

    job.map(fill, range(0, len(table), 16 * step), cost=3.0 * table.size)
    return table


class Regression(NamedTuple):
    """The target is `level` at the node's means. `error` is the weighted sum of its squared residuals."""

    moments: Moments
    level: float
    coefficients: Floats
    error: float

    @property
    def n_parameters(self) -> int:
        return int(np.count_nonzero(self.coefficients)) + 1

    @property
    def residual_std(self) -> float:
        """0 for an exact fit, whatever rounding leaves."""
        variance = self.error / self.moments.weight
        return math.sqrt(variance) if variance > self.moments.noise else 0


def term_prices(n_terms: int) -> Floats:
    """What the first, second... term must add to twice the log-likelihood.

    That is Akaike's 2, and more the more terms there were to choose from.
    """
    return np.array(
        [2 + math.log(n_terms / place) for place in range(1, min(n_terms, _LONGEST_EQUATION) + 1)]
    )


def regress(moments: Moments, parent: Regression | None, prices: Floats, markups: Floats) -> Regression:
    """Adds imagined rows that lie on the parent's equation, as many as that equation deserves here."""
    weight, std = moments.weight, moments.std
    coefficients = np.zeros(len(std) - 1)
    if not std[-1]:
        return Regression(moments, float(moments.mean[-1]), coefficients, 0)
    live = np.flatnonzero(moments.live)
    terms, scales = live[:-1], std[live]
    own = _standardized(moments.products, live, scales)
    noise = weight * moments.noise / std[-1] ** 2
    if parent is None:
        inherited, offset, spread = np.zeros(len(terms)), 0.0, np.eye(len(terms))
    else:
        inherited = parent.coefficients[terms] * scales[:-1] / std[-1]
        moved = (parent.coefficients * (moments.mean - parent.moments.mean)[:-1]).sum()
        offset = (parent.level - moments.mean[-1] + moved) / std[-1]
        spread = _standardized(parent.moments.products, terms, scales[:-1]) / parent.moments.weight
        prices = prices[: max(int(weight / _ROWS_PER_TERM + 1e-9), 1)]
    discounts = np.where(inherited != 0, _INHERITED_DISCOUNT, 1.0) * markups[terms]

    alone = select(own.copy(), weight, prices, discounts, noise)
    paid = prices[: np.count_nonzero(alone)].sum() + 2
    expected_error = max(_error(own, alone) - 10 * noise, 0) * math.exp(min(paid / weight, 50))
    trust = min(expected_error / (_error(own, inherited) + weight * offset**2 + noise), 1)
    imagined = (_IMAGINED_ROOT_ROWS if parent is None else _IMAGINED_ROWS) * math.sqrt(trust)

    smoothed, pull = own.copy(), imagined * (spread * inherited).sum(axis=1)
    smoothed[:-1, :-1] += imagined * spread
    smoothed[:-1, -1] += pull
    smoothed[-1, :-1] += pull
    smoothed[-1, -1] += (pull * inherited).sum()
    slopes = select(smoothed, weight, prices, discounts, noise)
    shift = offset * imagined / (weight + imagined)
    coefficients[terms] = slopes * std[-1] / scales[:-1]
    error = (_error(own, slopes) + weight * shift**2) * std[-1] ** 2
    return Regression(moments, float(moments.mean[-1] + shift * std[-1]), coefficients, float(error))


def _standardized(products: Floats, terms: Array, scales: Floats) -> Floats:
    return np.asarray(products.take(terms, 0).take(terms, 1) / scales / scales[:, None])


def _error(products: Floats, slopes: Floats) -> float:
    # Not by BLAS, whose rounding differs from one CPU to the next.
    signs = np.append(slopes, -1)
    return max(float(((products * signs).sum(axis=1) * signs).sum()), 0)
