"""The beam search for the conjunction of conditions under which some values are highest."""

import math
from typing import NamedTuple

import numpy as np

from rulewood._columns.conditions import shortest_cuts
from rulewood._kernels.trees.segments import SegmentScorer, histograms, select
from rulewood._runtime.arrays import Array, Codes, Floats
from rulewood._runtime.job import Job
from rulewood._trees.binning import bin_count
from rulewood._trees.conditions import Condition
from rulewood._trees.dataset import Dataset

_WIDTH = 10
_N_TUNED = 2  # of each level's best
# In nats. With the log of the number of columns, a condition that means nothing pays about one time in ten.
_CONDITION_PRICE = 2
_THRESHOLD_SLACK = 0.5  # the nats that a shorter threshold may lose


class BinTest(NamedTuple):
    """A condition as a flag for each bin of its column."""

    column: int
    allowed: bytes
    price: float


Tests = tuple[BinTest, ...]


class Conjunction(NamedTuple):
    """`score` is its gain, less the prices of its tests."""

    score: float
    tests: Tests


class Beam:
    """Searches among `rows`. `values` lie from 0 to 1, and a segment's mean must be above that of all."""

    def __init__(self, data: Dataset, values: Floats, rows: Codes, min_count: float, job: Job) -> None:
        self._data, self._values, self._job = data, values, job
        self._rows: dict[Tests, Codes] = {(): rows}
        self._offsets = np.cumsum([0, *(bin_count(scale) + 1 for scale in data.scales)], dtype=np.int64)
        self._ordered = np.array([each.numeric or each.ordered for each in data.features], np.uint8)
        self._column_price = _CONDITION_PRICE + math.log(max(data.usable.sum(), 1))
        own = values[rows]
        self._total, self._scorer = float(own.sum()), None
        if len(own) and own.min() < own.max():
            mean = self._total / len(own)
            self._dispersion = float(own.var()) / (mean * (1 - mean))
            self._scorer = SegmentScorer(len(own), self._total, self._dispersion, values.mean(), min_count)

    def rows_of(self, tests: Tests) -> Codes:
        if tests not in self._rows:
            *_, (column, allowed, _) = tests
            self._rows[tests] = select(self._data.bins, self.rows_of(tests[:-1]), column, allowed)
        return self._rows[tests]

    def search(self, max_conditions: int) -> Conjunction | None:
        level, best = [Conjunction(0, ())], list[Conjunction]()
        for size in range(1, max_conditions + 1):
            cost = 0.5 * len(level) * len(self._rows[()]) * len(self._ordered)
            longer = [each for part in self._job.map(self._extended, level, cost=cost) for each in part]
            # One for each set of columns, lest near copies fill the beam.
            by_columns = {frozenset(test.column for test in each.tests): each for each in sorted(longer)}
            level = sorted(by_columns.values(), reverse=True)[:_WIDTH]
            if size > 1:
                level[:_N_TUNED] = self._job.map(self.tuned, level[:_N_TUNED], cost=cost / _WIDTH)
            best += level[:_N_TUNED]
            if not level:
                break
        return max(best, default=None)

    def tuned(self, found: Conjunction) -> Conjunction:
        """With each test chosen again, among the rows that meet the others."""
        for _ in found.tests:
            first, others = found.tests[0], found.tests[1:]
            again = self._narrowed(others, first.column, first.column + 1)
            found = max([Conjunction(found.score, (*others, first)), *again])
        return found

    def conditions(self, tests: Tests, *, polish: bool) -> list[Condition]:
        """The tests on the values themselves. If `polish`, a threshold may leave the edge of its bin."""
        return [self._condition(test, tests[:at] + tests[at + 1 :], polish) for at, test in enumerate(tests)]

    def _extended(self, parent: Conjunction) -> list[Conjunction]:
        """A condition need not pay its price at once, since it may with the next. But it must gain."""
        longer = self._narrowed(parent.tests, 0, len(self._ordered))
        return [each for each in longer if each.score + each.tests[-1].price > parent.score]

    def _narrowed(self, tests: Tests, first: int, stop: int) -> list[Conjunction]:
        """The best few with one more test, on one of the columns from `first` to `stop`."""
        if self._scorer is None:
            return []
        offsets = self._offsets[first : stop + 1] - self._offsets[first]
        sums = histograms(self._data.bins, self._values, self.rows_of(tests), first, offsets)
        scores, prices, allowed = self._scorer.best(sums, offsets, self._ordered[first:stop])
        scores[[test.column - first for test in tests if first <= test.column < stop]] = -np.inf
        paid, found = self._column_price + sum(test.price for test in tests), []
        for at in np.argsort(-scores, kind="stable")[: min(_WIDTH, np.isfinite(scores).sum())].tolist():
            flags = allowed[offsets[at] : offsets[at + 1]].tobytes()
            test = BinTest(first + at, flags, self._column_price + prices[at])
            found.append(Conjunction(scores[at] - paid, (*tests, test)))
        return found

    def _condition(self, test: BinTest, others: Tests, polish: bool) -> Condition:
        feature, allowed = self._data.features[test.column], np.frombuffer(test.allowed, bool)
        if allowed[-1]:
            return Condition(test.column, feature, "missing")
        if not feature.numeric:
            return Condition(test.column, feature, "in", tuple(np.flatnonzero(allowed).tolist()))
        rows = self.rows_of(others)
        bins = self._data.bins[rows, test.column]
        held = np.flatnonzero(np.bincount(bins, minlength=len(allowed))[:-1])
        inside, bounds = allowed[bins], {}
        # Where the flags change, among the bins that hold rows: up for a lower bound, down for an upper.
        for edge in np.flatnonzero(np.diff(allowed[held])).tolist():
            near = (bins >= held[max(edge - 1, 0)]) & (bins <= held[edge + 1 : edge + 3][-1])
            rises = bool(allowed[held[edge + 1]])
            worth = self._worth(rows[near], rows[inside]) if polish else np.where(inside[near], 1.0, -1.0)
            numbers = self._data.arrays[test.column][rows[near]]
            bounds[rises] = _best_cut(numbers, worth if rises else -worth, feature.dated)
        return Condition.interval(test.column, feature, bounds.get(True), bounds.get(False))

    def _worth(self, rows: Codes, segment: Codes) -> Floats:
        """What the gain rises by if each of the rows is in the segment."""
        values, total = self._values[rows], self._values[segment].sum()
        inner = (total + 0.5) / (len(segment) + 1)
        outer = (self._total - total + 0.5) / (len(self._rows[()]) - len(segment) + 1)
        ratios = values * math.log(inner / outer) + (1 - values) * math.log((1 - inner) / (1 - outer))
        return ratios / self._dispersion


def _best_cut(numbers: Array, worth: Floats, dated: bool) -> float:
    """The shortest cut above which the rows are worth about the most."""
    distinct, places = np.unique(numbers, return_inverse=True)
    kept = -np.cumsum(np.bincount(places, worth))[:-1]
    good = np.flatnonzero(kept >= kept.max() - _THRESHOLD_SLACK)
    lower, upper = distinct[[good[0], good[-1] + 1], None].astype(np.float64)
    return float(shortest_cuts(lower, upper, np.array([numbers.dtype == np.float32]), np.array([dated]))[0])
