"""The link between two items, among baskets of one size that agree in some other items.

A batch of itemsets of one size is a matrix of item codes, with a row for each.
"""

from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from rulewood._assessment.strata import Adjustment
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats, gather_runs
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate import GroupCells
from rulewood._transactions.countable import Countable
from rulewood._transactions.index import BLOCK_SIZE
from rulewood._transactions.sets import Sets, distinct_sets

Columns = TypeVar("Columns", bound=tuple[Any, ...])

_CELLS_PER_PASS = 1 << 23
_CELLS_PER_TASK = 1 << 17


def taken(columns: Columns, rows: Any) -> Columns:
    """These rows of a named tuple of arrays."""
    return type(columns)(*(column[rows] for column in columns))


def in_rows(matrix: Array) -> Sets:
    return Sets.of_sizes(np.full(len(matrix), matrix.shape[1]), matrix.ravel())


def as_sets(matrix: Array) -> Sets:
    return in_rows(np.sort(matrix, axis=1))


def signed_root_deviance(count: Floats, expected: Floats, doubt: Floats | float = 0.0) -> Floats:
    """A z-score of a Poisson count that holds far into the tail.

    `doubt` is the variance of `expected`, where that is an estimate, as a multiple of its value.
    """
    count, expected, doubt = np.maximum(count, 1e-9), np.maximum(expected, 1e-9), np.maximum(doubt, 1e-9)
    pooled = np.log1p(doubt * (count - expected) / (expected * (1 + doubt)))
    deviance = count * np.log(count / expected) - (count + expected / doubt) * pooled
    return np.asarray(np.sign(count - expected) * np.sqrt(2 * np.maximum(deviance, 0)))


class Links(NamedTuple):
    """Sums over strata of 2 x 2 tables. `together / apart` is Mantel and Haenszel's odds ratio."""

    observed: Floats
    expected: Floats
    variance: Floats
    together: Floats
    apart: Floats

    def take(self, rows: Array) -> Self:
        return taken(self, rows)

    def expecting(self, expected: Floats) -> Self:
        share = expected / np.maximum(self.expected, 1e-9)
        return self._replace(expected=expected, variance=self.variance * share, apart=self.apart * share)

    @property
    def dispersion(self) -> Floats:
        """The variance as a share of that of a Poisson count."""
        return np.maximum(self.variance, 1e-9) / np.maximum(self.expected, 1e-9)

    @property
    def lift(self) -> Floats:
        return self.observed / np.maximum(self.expected, 1e-9)

    @property
    def odds(self) -> Floats:
        return np.maximum(self.together, 1e-9) / np.maximum(self.apart, 1e-9)

    def z(self) -> Floats:
        z = signed_root_deviance(self.observed, self.expected) / np.sqrt(self.dispersion)
        return np.where(self.variance > 0, z, 0)

    def normal_z(self, odds: Floats | float = 1.0) -> Floats:
        """Against this odds ratio. It serves for both signs, but flatters small counts."""
        return np.asarray(
            (self.together - odds * self.apart) / np.sqrt(np.maximum(self.variance * odds, 1e-9))
        )


class Holders(NamedTuple):
    """Of each of some sets."""

    counts: Floats
    sizes: Floats  # the mean size of their baskets
    own_sizes: Floats  # how much of that is the set itself
    headroom: Floats  # the mean share of the baskets of their size that lack the set


class SizeStrata:
    """The transactions by basket size, or all as one where `counted` is None.

    Only the screen may have kept columns in `adjustment` too.
    """

    def __init__(self, db: Countable, adjustment: Adjustment, job: Job) -> None:
        self.db, self.job, self.counted = db, job, adjustment.counted
        self.grouping = adjustment.grouping(db, job)
        self._known_sets = Sets.joined([])
        self._known = GroupCells.of_table(np.zeros((0, 1), np.int32), 1)

    @cached_property
    def item_cells(self) -> GroupCells:
        return self.db._aggregate(
            Sets.singletons(np.arange(len(self.db._vocabulary))), self.job, by=self.grouping
        )

    def start_batch(self, items: Codes) -> None:
        """Forgets all counts but those of these distinct items."""
        cells = self.item_cells.take(items)
        offsets, places = gather_runs(cells.starts, cells.stops - cells.starts)
        own = cells.groups[places], cells.counts[places], cells.sums[places]
        self._known_sets = Sets.singletons(items)
        self._known = GroupCells(offsets[:-1], offsets[1:], *own, cells.n_groups)

    def cells(self, sets: Sets) -> GroupCells:
        """The aggregate by size. A batch asks for much the same sets in each step, and counts them once."""
        n_known, cells = len(self._known_sets), self._known
        distinct, places = distinct_sets(Sets.joined([self._known_sets, sets.tidied()]))
        if len(distinct) > n_known:
            new = self.db._aggregate(distinct.slice(n_known, len(distinct)), self.job, by=self.grouping)
            cells = GroupCells.joined([cells, new]) if n_known else new
            if len(cells.counts) <= _CELLS_PER_PASS:
                self._known_sets, self._known = distinct, cells
        return cells.take(places[n_known:])

    @property
    def sizes(self) -> Counts:
        sizes = self.grouping.basket_sizes
        return np.zeros(len(self.grouping), np.int64) if sizes is None else sizes.astype(np.int64)

    def stage(self, until: float, passes: int) -> None:
        """The next passes over the transactions take the progress bar to this share."""
        self.job.stage(until, passes * len(self.db) / BLOCK_SIZE)

    def shifts(self, items: Array) -> Bools:
        """Whether holding the item makes a basket larger."""
        return np.zeros(items.shape, bool) if self.counted is None else self.counted[items]

    @cached_property
    def mean_size(self) -> float:
        return float(np.average(self.sizes, weights=self.grouping.n))

    @cached_property
    def log_size_lift(self) -> float:
        """Of the lift that basket size alone gives to the usual pair."""
        rates = self.db._item_counts[self.counted] / len(self.db)
        pairs = np.average(self.sizes * (self.sizes - 1.0), weights=self.grouping.n)
        return float(np.log(max(pairs / max(rates.sum() ** 2 - (rates**2).sum(), 1e-12), 1.02)))

    def holders(self, sets: Sets) -> Holders:
        cells = self.cells(sets)
        owners, places = cells.places()
        counts, groups = cells.counts[places], cells.groups[places]
        terms = counts, counts * self.sizes[groups], counts * (1 - counts / self.grouping.n[groups])
        total, sizes, headroom = (np.bincount(owners, term, len(sets)).astype(np.float64) for term in terms)
        own_sizes = np.bincount(sets.owners(), self.shifts(sets.codes), len(sets)).astype(np.float64)
        return Holders(total, sizes / np.maximum(total, 1), own_sizes, headroom / np.maximum(total, 1))

    def links(self, bases: Codes, items: Codes, pairs: list[tuple[int, int]]) -> list[Links]:
        """For each of these pairs of columns of `items`, its links given the other columns.

        Only the holders of a row's base count. Size leaves out the first item of the pair.
        """
        per_row = len(self.grouping) << items.shape[1]
        step = max(1, _CELLS_PER_PASS // per_row)
        parts = [np.empty((len(pairs), len(Links._fields), 0))]
        for start in range(0, len(items), step):
            parts += self._links_in_one_pass(bases[start : start + step], items[start : start + step], pairs)
        return [Links(*sums) for sums in np.concatenate(parts, axis=2)]

    def _links_in_one_pass(self, bases: Codes, items: Codes, pairs: list[tuple[int, int]]) -> list[Floats]:
        width = items.shape[1]
        subsets = [
            np.column_stack([bases, items[:, np.array(held, bool)]]) for held in np.ndindex((2,) * width)
        ]
        cells = self.cells(Sets.joined([as_sets(subset) for subset in subsets]))
        numbers = np.arange(len(cells)).reshape(len(subsets), len(items))
        step = max(1, _CELLS_PER_TASK // (len(self.grouping) << width))

        def of_rows(start: int) -> Floats:
            rows = slice(start, start + step)
            counts = cells.take(numbers[:, rows].ravel()).dense().astype(np.float64)
            counts = counts.reshape(*(2,) * width, -1, len(self.grouping))
            # By inclusion and exclusion, index 0 of an axis comes to mean "without the item".
            for axis in range(width):
                lacking, holding = np.moveaxis(counts, axis, 0)
                lacking -= holding
            tables = (
                np.moveaxis(counts, pair, (0, 1)).reshape(2, 2, -1, *counts.shape[-2:]) for pair in pairs
            )
            shifts = (self.shifts(items[rows, tested]) for tested, _ in pairs)
            return np.array(list(map(self._summed, tables, shifts)))

        cost = 20 * len(pairs) * numbers.size * len(self.grouping)
        return self.job.map(of_rows, range(0, len(items), step), cost=cost)

    def _summed(self, tables: Floats, shifts: Bools) -> Links:
        """`tables` goes by tested item, other item, the rest, row and size."""
        lacking, (only_tested, both) = tables
        one_smaller = np.roll(lacking, 1, axis=-1) * (np.diff(self.sizes, prepend=-2) == 1)
        neither, only_other = np.where(shifts[:, None], one_smaller, lacking)
        x, y, rest = only_tested + both, only_other + both, neither + only_other
        n = np.maximum(x + rest, 1)
        expected = x * y / n
        variance = expected * rest * (n - y) / (n * np.maximum(n - 1, 1))
        terms = both, expected, variance, both * neither / n, only_tested * only_other / n
        return Links(*(term.sum(axis=(0, 2)) for term in terms))


class Edges(NamedTuple):
    """Each pair of items of some itemsets, the rarer first, with the rest of its itemset as the base."""

    bases: Codes
    pairs: Codes
    links: Links

    @classmethod
    def of(cls, itemsets: Codes, strata: SizeStrata) -> Self:
        """An itemset's edges are adjacent."""
        size = itemsets.shape[1]
        by_count = np.take_along_axis(
            itemsets, np.argsort(strata.db._item_counts[itemsets], kind="stable"), 1
        )
        orders = [
            [*pair, *(at for at in range(size) if at not in pair)] for pair in combinations(range(size), 2)
        ]
        items = by_count[:, orders].reshape(-1, size)
        return cls(items[:, 2:], items[:, :2], *strata.links(items[:, 2:], items[:, :2], [(0, 1)]))

    def take(self, rows: Array) -> Self:
        return type(self)(self.bases[rows], self.pairs[rows], self.links.take(rows))
