"""The beam search for the conjunction of conditions under which some values are highest."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rulewood._columns.conditions import shortest_cuts
from rulewood._kernels.trees.segments import SegmentScorer, histograms, select
from rulewood._runtime.arrays import Array, Bools, Codes, Floats
from rulewood._runtime.job import Job
from rulewood._trees.binning import bin_count
from rulewood._trees.conditions import Condition
from rulewood._trees.dataset import Dataset

_WIDTH = 10
_N_TUNED = 2  # of each level's best
# In nats, besides the log of the number of columns and the kernel's own prices.
_CONDITION_PRICE = 1
# What a shorter threshold may lose: half a nat, and a thousandth of what the segment's rows are worth.
_SLACK, _SLACK_SHARE = 0.5, 0.001
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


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


class BinnedTable:
    """A table's bins, laid out for the kernel."""

    def __init__(self, X: Any, n_rows: int, job: Job) -> None:
        # The bins of a column's tails follow a tree's target. These must know nothing of the tested rows.
        blank = np.zeros(n_rows)
        self.data = data = Dataset(X, blank, None, job, regression=True, style="recommended", exact_rows=0)
        self.columns = data.bins_by_column
        self.offsets = np.cumsum([0, *(bin_count(scale) + 1 for scale in data.scales)], dtype=np.int64)
        self.ordered = np.array([each.numeric or each.ordered for each in data.features], np.uint8)
        self.column_price = _CONDITION_PRICE + math.log(max(data.usable.sum(), 1))

    def order(self, values: Floats) -> Array:
        """The rows by a hash of their bins and their value, which is the same however they were sorted."""
        hashes = (values + 0.0).view(np.uint64)
        for bins in self.columns:
            hashes *= _HASH_FACTOR
            hashes += bins
        return np.argsort(hashes)

    def passing(self, tests: Tests) -> list[Bools]:
        return [np.frombuffer(test.allowed, bool).take(self.columns[test.column]) for test in tests]

    def meeting(self, condition: Condition) -> Bools:
        """As `condition.holds`, but of the numbers it reads only those in a threshold's own bin."""
        array, scale = self.data.arrays[condition.column], self.data.scales[condition.column]
        if isinstance(scale, int) or condition.value is None:
            return condition.holds(array)
        bins, ends = self.columns[condition.column], (condition.above, condition.up_to)
        low, high = (
            far if end is None else int(np.searchsorted(scale.edges, end))
            for end, far in zip(ends, (-1, scale.n_bins), strict=True)
        )
        rows = (bins > low) & (bins < high)
        unsure = np.flatnonzero((bins == low) | (bins == high))
        rows[unsure] = condition.holds(array[unsure])
        return rows


class Beam:
    """Searches among `rows`. `values` lie from 0 to 1, and a segment's mean must be above that of all."""

    def __init__(self, table: BinnedTable, values: Floats, rows: Codes, min_count: float, job: Job) -> None:
        self._table, self._values, self._job = table, values, job
        self._rows: dict[Tests, Codes] = {(): rows}
        own = values[rows]
        self._total, self._dispersion, self._scorer = float(own.sum()), 1.0, None
        if len(own) and own.min() < own.max():
            mean = self._total / len(own)
            self._dispersion = float(own.var()) / (mean * (1 - mean))
            self._scorer = SegmentScorer(len(own), self._total, self._dispersion, values.mean(), min_count)

    def rows_of(self, tests: Tests) -> Codes:
        if tests not in self._rows:
            *_, (column, allowed, _) = tests
            self._rows[tests] = select(self._table.columns[column], self.rows_of(tests[:-1]), allowed)
        return self._rows[tests]

    def search(self, max_conditions: int) -> list[Conjunction]:
        """All that the beam held, the best first."""
        level, best = [Conjunction(0, ())], list[Conjunction]()
        for size in range(1, max_conditions + 1):
            cost = 0.5 * len(level) * len(self._rows[()]) * len(self._table.ordered)
            longer = [each for part in self._job.map(self._extended, level, cost=cost) for each in part]
            # One for each set of columns, lest near copies fill the beam.
            by_columns = {frozenset(test.column for test in each.tests): each for each in sorted(longer)}
            level = sorted(by_columns.values(), reverse=True)[:_WIDTH]
            if size > 1:
                level[:_N_TUNED] = self._job.map(self.tuned, level[:_N_TUNED], cost=cost / _WIDTH)
            best += level
            if not level:
                break
        return sorted(best, reverse=True)

    def tuned(self, found: Conjunction) -> Conjunction:
        """With each test chosen again, among the rows that meet the others."""
        for _ in found.tests:
            first, others = found.tests[0], found.tests[1:]
            again = self._narrowed(others, first.column)
            found = max([Conjunction(found.score, (*others, first)), *again])
        return found

    def conditions(self, tests: Tests, *, polish: bool) -> list[Condition]:
        """The tests on the values themselves. If `polish`, a threshold may leave the edge of its bin."""
        segment = self.rows_of(tests)
        size, total = len(segment), float(self._values[segment].sum())
        inner = (total + 0.5) / (size + 1)
        outer = (self._total - total + 0.5) / (len(self._rows[()]) - size + 1)
        # What the gain rises by if a row of value 0, or 1, is in the segment.
        low, high = np.log([(1 - inner) / (1 - outer), inner / outer]) / self._dispersion
        slack = _SLACK + _SLACK_SHARE * abs(low * (size - total) + high * total)

        def condition(test: BinTest) -> Condition:
            feature, allowed = self._table.data.features[test.column], np.frombuffer(test.allowed, bool)
            if allowed[-1]:
                return Condition(test.column, feature, "missing")
            if allowed[:-1].all() and len(feature.labels) != 1:
                return Condition(test.column, feature, "known")
            if not feature.numeric:
                return Condition(test.column, feature, "in", tuple(np.flatnonzero(allowed).tolist()))
            bounds = {}
            for sign, rows, inside in self._edges(test, tuple(each for each in tests if each != test)):
                worth = low + (high - low) * self._values[rows] if polish else np.where(inside, 2, -2) * slack
                numbers = self._table.data.arrays[test.column][rows]
                bounds[sign] = _best_cut(numbers, sign * worth, slack, feature.dated)
            return Condition.interval(test.column, feature, bounds.get(1), bounds.get(-1))

        return self._job.map(condition, tests, cost=10.0 * len(self._rows[()]))

    def _extended(self, parent: Conjunction) -> list[Conjunction]:
        """A condition need not pay its price at once, since it may with the next. But it must gain."""
        longer = self._narrowed(parent.tests)
        return [each for each in longer if each.score + each.tests[-1].price > parent.score]

    def _narrowed(self, tests: Tests, only: int | None = None) -> list[Conjunction]:
        """The best few with one more test, on any other column or on `only` one."""
        if self._scorer is None:
            return []
        first, stop = (0, len(self._table.ordered)) if only is None else (only, only + 1)
        offsets = self._table.offsets[first : stop + 1] - self._table.offsets[first]
        bins = self._table.data.bins if only is None else self._table.columns[only, :, None]
        sums = histograms(bins, self._values, self.rows_of(tests), offsets)
        scores, prices, allowed = self._scorer.best(sums, offsets, self._table.ordered[first:stop])
        scores[[test.column - first for test in tests if first <= test.column < stop]] = -np.inf
        paid, found = self._table.column_price + sum(test.price for test in tests), []
        for at in np.argsort(-scores, kind="stable")[: min(_WIDTH, np.isfinite(scores).sum())].tolist():
            flags = allowed[offsets[at] : offsets[at + 1]].tobytes()
            test = BinTest(first + at, flags, self._table.column_price + prices[at])
            found.append(Conjunction(scores[at] - paid, (*tests, test)))
        return found

    def _edges(self, test: BinTest, others: Tests) -> Iterator[tuple[int, Codes, Bools]]:
        """For a lower bound (1) and an upper (-1): the rows in two bins on either side, and which pass."""
        rows, allowed = self.rows_of(others), np.frombuffer(test.allowed, bool)
        bins = self._table.columns[test.column].take(rows)
        held = np.flatnonzero(np.bincount(bins, minlength=len(allowed))[:-1])
        for at in np.flatnonzero(np.diff(allowed[held])).tolist():
            near = (bins >= held[max(at - 1, 0)]) & (bins <= held[at + 1 : at + 3][-1])
            yield 1 if allowed[held[at + 1]] else -1, rows[near], allowed[bins[near]]


def _best_cut(numbers: Array, worth: Floats, slack: float, dated: bool) -> float:
    """The shortest cut above which the rows are worth about the most."""
    distinct, places = np.unique(numbers, return_inverse=True)
    kept = -np.cumsum(np.bincount(places, worth))[:-1]
    good = np.flatnonzero(kept >= kept.max() - slack)
    lower, upper = distinct[[good[0], good[-1] + 1], None].astype(np.float64)
    return float(shortest_cuts(lower, upper, np.array([numbers.dtype == np.float32]), dated)[0])
