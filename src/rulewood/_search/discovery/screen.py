"""The itemsets that are worth a test, from exact counts and a rough expectation.

The tests correct for the whole search space, so no choice made here can let a false rule through. Every pair
is counted. Larger itemsets are counted among as many items as a budget allows, and around those found.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from rulewood._kernels.discovery import Partners
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats, places_in
from rulewood._runtime.job import Job
from rulewood._search.discovery.links import SizeStrata, as_sets, in_rows, signed_root_deviance, taken
from rulewood._search.discovery.partners import BasketReader, count_partners, partner_cells
from rulewood._transactions.index import BLOCK_SIZE
from rulewood._transactions.partition import Partition
from rulewood._transactions.sets import distinct_sets, spans

LEAST_COUNT = 4
MOST_CANDIDATES = 500_000  # of each size

# Past size 8, a class of basket size is a quarter wider than the one before.
_EXACT_SIZES, _CLASS_GROWTH = 8, 1.25
# A basket this many times the size of the 99th percentile costs much and shows little.
_OUTSIZE = 4
_CELLS_PER_TASK = 1 << 20


class Screened(NamedTuple):
    items: Codes  # a row for each, ascending
    observed: Floats
    expected: Floats

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.empty((0, size), np.int32), np.empty(0), np.empty(0))

    @property
    def excess(self) -> Floats:
        return self.observed - self.expected

    def take(self, rows: Any) -> Self:
        return taken(self, rows)

    @classmethod
    def best(cls, parts: Sequence[Self]) -> Self:
        """Each itemset once, the largest excess first."""
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        if len(joined.items) > MOST_CANDIDATES:
            joined = joined.take(
                joined.excess >= np.partition(joined.excess, -MOST_CANDIDATES)[-MOST_CANDIDATES]
            )
        joined = joined.take(np.lexsort([*joined.items.T, -joined.excess]))
        firsts = np.unique(distinct_sets(in_rows(joined.items))[1], return_index=True)[1]
        return joined.take(firsts[:MOST_CANDIDATES])


class PairGraph:
    """The pairs that stood out, to be looked up."""

    def __init__(self, pairs: Screened) -> None:
        self.pairs = pairs
        keys = self._keys(*pairs.items.T)
        self._order = np.argsort(keys)
        self._sorted = keys[self._order]

    def of(self, figures: Floats, first: Codes, second: Codes, default: float) -> Floats:
        """The entry of `figures`, which goes as `pairs` does, for each of these pairs."""
        return np.append(figures[self._order], default)[places_in(self._sorted, self._keys(first, second))]

    @staticmethod
    def _keys(first: Codes, second: Codes) -> Counts:
        return (np.minimum(first, second).astype(np.int64) << 32) + np.maximum(first, second)


@dataclass(frozen=True, eq=False)
class Screen:
    strata: SizeStrata
    usable: Bools  # the items that may be in a rule
    min_lift: float

    def pairs(self, least_z: float) -> Screened:
        """Of all items, usable or not, since any item may explain a rule."""
        items = np.flatnonzero(self.strata.db._item_counts >= LEAST_COUNT).astype(np.int32)
        return self._surprises(items[:, None], items, np.arange(len(items)), least_z, 0.45)

    def larger(self, smaller: Screened, graph: PairGraph, least_z: float) -> Screened:
        """The itemsets of one item more than those of `smaller`."""
        counts, size = self.strata.db._item_counts, smaller.items.shape[1] + 1
        common = self._affordable_items(size)
        places = np.array(list(combinations(range(1, len(common)), size - 1)), np.int64).reshape(-1, size - 1)
        among_common = self._surprises(common[places], common, places[:, 0], least_z, 0.55)

        items = np.flatnonzero(self.usable & (counts >= LEAST_COUNT)).astype(np.int32)
        bases = smaller.take(
            self.usable[smaller.items].all(axis=1) & ~np.isin(smaller.items, common).all(axis=1)
        )
        bases = bases.take(slice(None) if len(items) > len(common) else slice(0))
        costs = np.cumsum(
            bases.observed * (tuning.SCREEN_NS_PER_HOLDER + 2 * self._mean_size) + self._ns_per_base
        )
        bases = bases.take(costs <= self._budget / 2)
        around = self._surprises(bases.items, items, np.full(len(bases.items), len(items)), least_z, 0.6)
        return Screened.best([self._beyond_pairs(found, graph) for found in (among_common, around)])

    def _beyond_pairs(self, found: Screened, graph: PairGraph) -> Screened:
        """Without those that a pair accounts for, and with the expected count of items that are unrelated."""
        items, observed, expected = found
        bases, partners = items[:, :-1], items[:, -1:]
        lifts = graph.pairs.observed / graph.pairs.expected
        lift = graph.of(lifts, bases, partners, 1).max(axis=1)
        gain = graph.of(graph.pairs.excess, bases, partners, 0) / self.strata.db._item_counts[bases]
        holders = expected / np.maximum(self._rates_among_holders(bases, partners[:, 0]), 1e-12)
        # A pair may multiply the partner's odds, or add to its chance.
        by_pair = np.maximum(
            expected * lift / (1 + expected / holders * (lift - 1)), expected + holders * gain.max(axis=1)
        )
        z = signed_root_deviance(observed, by_pair) / np.sqrt(np.maximum(1 - by_pair / holders, 0.01))
        for first, second in combinations(bases.T, 2):
            expected = expected / graph.of(lifts, first, second, 1)
        return Screened(np.sort(items, axis=1), observed, expected).take(z >= 2)

    def _surprises(
        self, bases: Codes, items: Codes, widths: Counts, least_z: float, until: float
    ) -> Screened:
        """Base i with each of `items[:widths[i]]` that it meets too often. The partner is the last column.

        `until` is how far the progress bar should get.
        """
        strata, job = self.strata, self.strata.job
        new_codes = np.full(len(strata.db._vocabulary), -1, np.int32)
        new_codes[items] = np.arange(len(items))
        lengths = self._list_lengths(bases, items, widths)
        cells = partner_cells(widths, lengths)
        bands = spans(cells, tuning.PARTNER_CELLS_PER_PASS)
        strata.stage(until, 2 * len(bands))
        item_shares, item_rates = self._shares(items[:, None]), self._rates[items]
        item_counts = strata.db._item_counts[items]
        least_lift = 1 + (self.min_lift - 1) / 2

        def of_bases(partners: Partners, band: Codes, rows: slice) -> Screened:
            own = band[rows]
            rates = self._rates[own[:, 0]] if own.shape[1] == 1 else None
            figures = self._shares(own), item_shares, rates, item_rates, item_counts, len(strata.db)
            base, partner, *counts = partners.surprises(
                rows.start, *figures, least_lift, least_z**2, LEAST_COUNT
            )
            is_new = (band[base] != items[partner, None]).all(axis=1)
            return Screened(np.column_stack([band[base], items[partner]]), *counts).take(is_new)

        found = [Screened.none(bases.shape[1] + 1)]
        for band in bands:
            codes = np.where(new_codes < widths[band].max(), new_codes, np.int32(-1))
            baskets = partial(_baskets, codes, strata.counted, self._largest_size)
            partners = count_partners(strata, as_sets(bases[band]), widths[band], lengths[band], baskets)
            work, tasks = partial(of_bases, partners, bases[band]), spans(cells[band], _CELLS_PER_TASK)
            for part in job.stream(work, tasks, cost=5 * cells[band].sum()):
                found.append(part)
                if sum(len(each.items) for each in found) > 2 * MOST_CANDIDATES:
                    found = [Screened.best(found)]
            del work, partners
        return Screened.best(found)

    def _list_lengths(self, bases: Codes, items: Codes, widths: Counts) -> Floats:
        """A generous guess at how many partners each base will list."""
        rates = self._rates[items].astype(np.float64)
        partners = np.cumsum(np.vstack([np.zeros(rates.shape[1]), rates]), axis=0)[widths]
        lengths = (self._holders_by_class(bases) * partners).sum(axis=1)
        return np.asarray(1.1 * lengths + 8 * np.sqrt(lengths))

    @cached_property
    def _largest_size(self) -> int:
        """Larger baskets are not screened."""
        sizes, n = self.strata.sizes, self.strata.grouping.n
        return _OUTSIZE * int(np.quantile(sizes, 0.99, weights=n, method="inverted_cdf")) + _EXACT_SIZES

    @cached_property
    def _by_class(self) -> tuple[Array, Array, Array]:
        """By class: all baskets, each item's holders, and those by their size without the item."""
        strata, n_items = self.strata, len(self.usable)
        screened = strata.sizes <= self._largest_size
        classes = _size_classes(np.maximum(strata.sizes - [[0], [1]], 0)) * screened
        classes += strata.grouping.strata * (classes.max() + 1)
        width = (classes.max() // 4 + 1) * 4
        cells = strata.item_cells
        owners, places = cells.places()
        groups = cells.groups[places]
        counts = cells.counts[places] * screened[groups]
        held, without = (
            np.bincount(owners * width + classes[shifts, groups], counts, n_items * width).astype(np.float32)
            for shifts in (0, strata.shifts(owners).astype(int))
        )
        n = np.bincount(classes[0], strata.grouping.n * screened, width)
        return n, held.reshape(-1, width), without.reshape(-1, width)

    @cached_property
    def _rates(self) -> Array:
        """Each item's share of the baskets of each class. An empty class takes that of the next."""
        n, held, _ = self._by_class
        filled = np.flatnonzero(n)
        classes = filled[np.minimum(np.searchsorted(filled, np.arange(len(n))), len(filled) - 1)]
        return np.ascontiguousarray(held[:, classes] / n[classes], np.float32)

    def _holders_by_class(self, bases: Codes) -> Floats:
        """If the items of each base were unrelated."""
        n, _, without = self._by_class
        holders = without[bases[:, 0]].astype(np.float64)
        for items in bases.T[1:]:
            holders *= np.minimum(without[items] / np.maximum(n, 1), 1)
        return holders

    def _shares(self, bases: Codes) -> Array:
        holders = self._holders_by_class(bases)
        return np.asarray(holders / np.maximum(holders.sum(axis=1, keepdims=True), 1e-30), np.float32)

    def _rates_among_holders(self, bases: Codes, partners: Codes) -> Floats:
        return np.asarray((self._shares(bases) * self._rates[partners]).sum(axis=1, dtype=np.float64))

    @cached_property
    def _mean_size(self) -> float:
        return float(self.strata.db._item_counts.sum()) / len(self.strata.db)

    @property
    def _budget(self) -> float:
        return max(tuning.SCREEN_LEAST_NS, tuning.SCREEN_NS_PER_ENTRY * self._mean_size * len(self.strata.db))

    @property
    def _ns_per_base(self) -> float:
        return tuning.SCREEN_NS_PER_BASE_AND_BLOCK * (len(self.strata.db) / BLOCK_SIZE + 10)

    def _affordable_items(self, size: int) -> Codes:
        """Those nearest to being in half the baskets, as many as the budget lets meet in every way."""
        counts, n = self.strata.db._item_counts, self._by_class[0]
        items = np.flatnonzero(self.usable & (counts >= LEAST_COUNT))
        items = items[np.argsort(np.abs(counts[items] - len(self.strata.db) / 2), kind="stable")[:2000]]
        held = np.cumsum(self._rates[items], axis=0, dtype=np.float64)
        subsets = np.array([float(math.comb(at + 1, size - 1)) for at in range(len(items))])
        holders = n * held ** (size - 1) / math.factorial(size - 1)
        visits = (holders * (tuning.SCREEN_NS_PER_HOLDER + held / size)).sum(axis=1)
        costs = visits + subsets * self._ns_per_base
        return np.sort(items[costs <= self._budget]).astype(np.int32)


def _size_classes(sizes: Counts) -> Counts:
    steps = np.log(np.maximum(sizes / _EXACT_SIZES, 1)) / math.log(_CLASS_GROWTH)
    return np.asarray(np.minimum(sizes, _EXACT_SIZES) + np.ceil(steps), np.int64)


def _baskets(codes: Codes, counted: Bools | None, largest: int, part: Partition, job: Job) -> BasketReader:
    by_size, places = part.row_groups((), counted, job)
    is_outsize = (
        np.zeros(len(by_size), bool) if by_size.basket_sizes is None else by_size.basket_sizes > largest
    )
    return lambda _, block, start: (block.baskets(codes), is_outsize.take(places[start : start + block.size]))
