"""The terms that a model tree's equations choose from, and their moments in a node."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from rulewood._columns.cuts import safe_unit
from rulewood._kernels.linear.design import Design
from rulewood._kernels.linear.evaluate import NO_NUMBER_KEY, NUMBER_KEY
from rulewood._runtime.arrays import Array, Codes, Floats
from rulewood._runtime.job import Job
from rulewood._trees.dataset import Dataset

# Each node costs the square of this. A wider table keeps the terms that alone explain most of the target.
MOST_TERMS = 256
_LEAST_INDICATOR_WEIGHT = 3
_TASK_ROWS = 1 << 15
_TILE_ROWS = 1 << 11


class Moments(NamedTuple):
    """Of each term in a node's rows, and lastly of the target. A missing number counts as its mean."""

    weight: float
    mean: Floats
    low: Floats
    high: Floats
    products: Floats  # of deviations from the means
    std: Floats

    @property
    def noise(self) -> float:
        """The variance of the target that rounding errors may amount to."""
        return float(1e-12 * self.products[-1, -1] / self.weight + (1e-15 * self.mean[-1]) ** 2)


class Terms:
    """Indicators of a category or a missing value, then numbers. Each has a `column` and a `key`.

    `units` are what the terms, and lastly the target, were divided by so that their squares stay finite.
    """

    def __init__(self, data: Dataset, job: Job) -> None:
        self._job = job
        self.weights = np.ones(data.n_rows) if data.weights is None else data.weights
        usable = np.flatnonzero(data.usable).tolist()
        found = [(column, key) for column in usable for key in self._keys(data, column)]
        self.n_considered = len(found)
        if len(found) > MOST_TERMS:
            found = self._strongest(data, found)
        found.sort(key=lambda term: term[1] == NUMBER_KEY)
        self.column, self.key = np.array(found, np.int32).reshape(-1, 2).T
        self.n_indicators = first = int((self.key != NUMBER_KEY).sum())
        indicated, places = np.unique(self.column[:first], return_inverse=True)
        self._places = np.append(places, np.arange(len(found) - first + 1)).astype(np.int64)
        indicators = np.empty((data.n_rows, len(indicated)), np.int32)
        for place, column in enumerate(indicated.tolist()):
            indicators[:, place] = self._indicated_terms(data, column)
        arrays = [_finite(data.arrays[column]) for column in self.column[first:]]
        self.units = np.array([1.0] * first + [unit for _, unit in arrays] + [safe_unit(data.targets)])
        numbers = _side_by_side([*(array for array, _ in arrays), data.targets], job)
        if (self.units != 1).any():
            numbers /= self.units[first:]
        self._design = Design(numbers, indicators, first, self.weights, job.stop)
        self.row_cost = 30 + 0.3 * (len(arrays) + 1 + len(indicated)) ** 2

    def __len__(self) -> int:
        return len(self.column)

    def moments(self, rows: Codes) -> Moments:
        first, weight, cost = self.n_indicators, float(self.weights[rows].sum()), self.row_cost * len(rows)
        ranges = self._job.run(lambda: self._design.ranges(rows), cost=cost / 4)
        mean, low, high = (np.where(np.isnan(part), 0, part) for part in ranges)
        chunks = (rows[start : start + _TASK_ROWS] for start in range(0, len(rows), _TASK_ROWS))
        upper = reduce(
            np.add, self._job.stream(lambda part: self._design.products(part, mean), chunks, cost=cost)
        )
        products = upper + upper.T
        np.fill_diagonal(products, np.diagonal(upper))
        shares = np.diagonal(upper)[:first] / weight
        products[:first, :first] -= weight * np.outer(shares, shares)
        everywhere = np.flatnonzero(shares > 1 - 1e-9)
        products[everywhere] = products[:, everywhere] = 0
        low, high = np.append(np.zeros(first), low), np.append(np.ones(first), high)
        return Moments(
            weight, np.append(shares, mean), low, high, products, np.sqrt(np.diagonal(products) / weight)
        )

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
        keys = np.flatnonzero(weights >= _LEAST_INDICATOR_WEIGHT) - 1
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

    def fill(start: int) -> None:
        for at in range(start, min(start + _TASK_ROWS, len(table)), _TILE_ROWS):
            for place, array in enumerate(arrays):
                table[at : at + _TILE_ROWS, place] = array[at : at + _TILE_ROWS]

    job.map(fill, range(0, len(table), _TASK_ROWS), cost=3.0 * table.size)
    return table
