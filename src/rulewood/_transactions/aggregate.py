"""The aggregate operation: these sets, by these groups, summing this weight."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from threading import get_ident
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from rulewood._kernels.index.aggregate import (
    BlockCells,
    CellTotals,
    RulePlan,
    add_to_table,
    fill_table,
    nonzero_cells,
    sum_block,
    tally_block,
)
from rulewood._kernels.index.blocks import distinct_codes
from rulewood._kernels.index.count import count_block
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._transactions.context import as_context
from rulewood._transactions.groups import Grouping, group_rows, groups_of, weights_of
from rulewood._transactions.index import BLOCK_SIZE, Baskets, Block, BlockIndex, BlockTask, Scan, plan_spans
from rulewood._transactions.sets import Sets


@dataclass(frozen=True, eq=False)
class Cells:
    """Set i has the cells `starts[i]:stops[i]`, one for each group that holds it. Sets may share cells."""

    starts: Counts
    stops: Counts
    groups: Codes  # ascending within a set
    counts: Counts
    sums: Floats  # (cells, the number of things summed)
    n_groups: int
    also_counted: Counts = field(default_factory=lambda: np.empty(0, np.int64))  # over all groups

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """The sets of every part, one part after another."""
        if len(parts) == 1:
            return parts[0]
        shifts = np.cumsum([0, *(len(part.groups) for part in parts[:-1])])
        return cls(
            np.concatenate([part.starts + shift for part, shift in zip(parts, shifts, strict=True)]),
            np.concatenate([part.stops + shift for part, shift in zip(parts, shifts, strict=True)]),
            np.concatenate([part.groups for part in parts]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.sums for part in parts]),
            parts[0].n_groups,
            np.concatenate([part.also_counted for part in parts]),
        )

    @classmethod
    def added(cls, parts: Sequence["Cells"]) -> "Cells":
        """The total, in the order given, of the same sets' cells in different transactions."""
        if len(parts) == 1:
            return parts[0]
        examples, numbers = _sets_that_share_cells(parts)
        n_groups, width = parts[0].n_groups, parts[0].sums.shape[1]
        owners, places = zip(*(part.take(examples)._places() for part in parts), strict=True)

        def gathered(name: str) -> Array:
            return np.concatenate([getattr(part, name)[at] for part, at in zip(parts, places, strict=True)])

        keys, cell = np.unique(np.concatenate(owners) * n_groups + gathered("groups"), return_inverse=True)
        counts, sums = np.zeros(len(keys), np.int64), np.zeros((len(keys), width))
        np.add.at(counts, cell, gathered("counts"))
        for column, terms in enumerate(gathered("sums").T):
            sums[:, column] = np.bincount(cell, terms, len(keys))
        offsets = np.searchsorted(keys, np.arange(len(examples) + 1) * n_groups)
        groups = (keys % max(n_groups, 1)).astype(np.int32)
        also_counted = np.sum([part.also_counted for part in parts], axis=0)
        return cls(offsets[numbers], offsets[numbers + 1], groups, counts, sums, n_groups, also_counted)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, positions: Array | slice) -> "Cells":
        starts, stops = (np.ascontiguousarray(ends[positions]) for ends in (self.starts, self.stops))
        return replace(self, starts=starts, stops=stops)

    def dense(self, out: Array | None = None) -> Counts:
        """The counts as (sets, groups). `out` is zeros of that shape to fill, of any signed integer type."""
        table = np.zeros((len(self), self.n_groups), np.int64) if out is None else out
        fill_table(self.starts, self.stops, self.groups, self.counts, table)
        return table

    def dense_sums(self, column: int = 0) -> Floats:
        table = np.zeros((len(self), self.n_groups))
        fill_table(self.starts, self.stops, self.groups, self.sums[:, column], table)
        return table

    def _places(self) -> tuple[Counts, Counts]:
        """The set and the place of every set's every cell."""
        sizes = self.stops - self.starts
        owners = np.repeat(np.arange(len(self)), sizes)
        return owners, np.arange(len(owners)) + (self.stops - np.cumsum(sizes))[owners]


def _sets_that_share_cells(parts: Sequence[Cells]) -> tuple[Counts, Counts]:
    """One set of each kind that has the same cells in every part, and the kind of each set."""
    examples = numbers = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        ends = np.where(part.stops > part.starts, part.stops, 0)
        _, examples, numbers = np.unique(
            numbers * (len(part.groups) + 1) + ends, return_index=True, return_inverse=True
        )
    return examples, numbers


Value = TypeVar("Value")


class Recent:
    """The few entries that were used last. Two threads may both compute one, which does no harm."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: dict[Hashable, Any] = {}

    def get(self, key: Hashable) -> Any:
        value = self._entries.get(key)
        return None if value is None else self.put(key, value)

    def put(self, key: Hashable, value: Value) -> Value:
        # Replaced whole, so that no thread sees it change.
        others = [entry for entry in self._entries.items() if entry[0] != key]
        self._entries = dict([*others, (key, value)][-self._size :])
        return value

    def computed(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        value: Value | None = self.get(key)
        return self.put(key, compute()) if value is None else value


class Cache:
    def __init__(self) -> None:
        self.groupings = Recent(8)  # of all partitions together
        self.row_groups = Recent(4)
        self.sorted_indexes = Recent(4)
        self.unsorted_costs = Recent(8)  # the time spent on each grouping without a sorted index
        self.basket_values: dict[int, Any] = {}  # by block

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()


# Kept outside the transactions, so that no pickle or copy of them carries it.
_CACHES: WeakKeyDictionary[object, Cache] = WeakKeyDictionary()


def cache_of(owner: object) -> Cache:
    """It lives as long as `owner`."""
    return _CACHES.get(owner) or _CACHES.setdefault(owner, Cache())


@dataclass(frozen=True, eq=False)
class SortedIndex:
    """Rows are sorted by group and then by unit. A unit (a customer, for `distinct`) counts once."""

    blocks: Sequence[Block]
    block_starts: Counts
    n_groups: int = 1
    groups: Codes | None = None  # by row, with `n_groups` for a row in no group; None is all 0
    units: Counts | None = None  # by row, ascending
    order: Counts | None = None  # the original position of each row; None where nothing moved
    items: Bools | None = None  # those that were copied; None is all

    @classmethod
    def of(
        cls,
        index: BlockIndex,
        groups: Codes,
        n_groups: int,
        units: Codes | None,
        items: Bools,
        with_values: bool,
        job: Job,
    ) -> "SortedIndex":
        order, numbers = job.run(lambda: _sorted_rows(groups, units), cost=20 * len(groups))
        if (order[1:] > order[:-1]).all():
            return cls(index.blocks, index.block_starts, n_groups, groups, numbers)
        codes = np.where(items, np.arange(len(items), dtype=np.int32), np.int32(-1))
        baskets = index.baskets_with_values(job, codes) if with_values else Baskets(index.baskets(job, codes))

        def build(start: int) -> Block:
            part = baskets.take(order[start : start + BLOCK_SIZE])
            return Block.from_baskets(part.sets, index.n_items, part.values)

        starts = range(0, len(order), BLOCK_SIZE)
        blocks = job.map(build, starts, cost=10 * (len(order) + len(baskets.sets.codes)))
        return cls(
            blocks, np.array([*starts, len(order)]), n_groups, groups.take(order), numbers, order, items
        )

    def holds(self, codes: Codes) -> bool:
        return self.items is None or bool(self.items[codes].all())

    def rows_of(self, block: int) -> slice:
        return slice(self.block_starts[block], self.block_starts[block + 1])

    def groups_in(self, block: int) -> Codes:
        rows = self.rows_of(block)
        return np.zeros(rows.stop - rows.start, np.int32) if self.groups is None else self.groups[rows]

    def gather(self, column: Array, block: int) -> Array:
        """A block's part of a column that is in the original order."""
        rows = self.rows_of(block)
        return column[rows] if self.order is None else column.take(self.order[rows])


def _sorted_rows(groups: Codes, units: Codes | None) -> tuple[Counts, Counts | None]:
    """The rows by group and then by unit; and a number for each run of one unit."""
    if units is None:
        return _stable_order(groups), None
    rows = _stable_order(units)
    rows = rows[_stable_order(groups[rows])]
    changes = (np.diff(groups[rows], prepend=-1) != 0) | (np.diff(units[rows], prepend=-1) != 0)
    return rows, np.cumsum(changes, dtype=np.int64)


def _stable_order(codes: Codes) -> Counts:
    """Sixteen bits at a time, which NumPy sorts by radix."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    if codes.max(initial=0) >> 16:
        order = order[np.argsort((codes[order] >> 16).astype(np.uint16), kind="stable")]
    return order


_MOST_TABLE_CELLS = 1 << 26


def tally(rows: SortedIndex, scan: Scan, weights: Floats | None) -> Cells:
    """The counts of the listed sets, and the sums of their holders' weights."""

    def in_block(task: BlockTask) -> BlockCells:
        at = task.block
        units = None if rows.units is None else rows.units[rows.rows_of(at)]
        own_weights = None if weights is None else rows.gather(weights, at)
        return tally_block(scan.plan, rows.blocks[at], rows.groups_in(at), units, own_weights, task)

    totals = CellTotals(2 + scan.plan.n_nodes, weights is not None)
    return _total(rows, scan, in_block, totals).take(scan.listed)


def sum_values(
    rows: SortedIndex, scan: Scan, rules: RulePlan, basket_values: Callable[[int], Floats]
) -> Cells:
    """The three sums of each rule. `basket_values` gives the total of each row of a block."""

    def in_block(task: BlockTask) -> BlockCells:
        at = task.block
        return sum_block(rules, rows.blocks[at], rows.groups_in(at), basket_values(at), task)

    places = np.empty_like(rules.order)
    places[rules.order] = np.arange(len(places))
    return _total(rows, scan, in_block, CellTotals(len(places), 3)).take(places)


def _total(
    rows: SortedIndex, scan: Scan, in_block: Callable[[BlockTask], BlockCells], totals: CellTotals
) -> Cells:
    for cells in scan.stream(in_block, len(rows.blocks)):
        totals.add(cells)
    offsets, groups, counts, sums = totals.finish()
    starts, stops = offsets[:-1], offsets[1:]
    if len(groups):
        # The rows that belong to no group were sorted last, as one more group.
        stops = stops - ((stops > starts) & (groups[stops - 1] == rows.n_groups))
    return Cells(starts, stops, groups, counts, sums, rows.n_groups, scan.counts())


def table_cost(index: BlockIndex, scan: Scan, n_groups: int, job: Job) -> float:
    """The nanoseconds that `tally_in_table` takes beyond a plain count, going by one block."""
    wanted = np.asarray(scan.plan.wanted) > 0
    cells = np.count_nonzero(wanted) * (n_groups + 1)
    if cells * job.threads > _MOST_TABLE_CELLS or not 0 < len(index) < 1 << 31:
        return np.inf
    counts, block = np.zeros(len(wanted), np.int64), index.blocks[(len(index.blocks) - 1) // 2]
    job.run(lambda: count_block(scan.plan, block, counts, job.stop), cost=scan.cost / len(index.blocks))
    holders = int(counts[wanted].sum()) * len(index) / block.size
    return float(3 * (holders + cells))


def tally_in_table(index: BlockIndex, scan: Scan, groups: Codes, n_groups: int, extra_cost: float) -> Cells:
    """The counts of the listed sets, one holder at a time, which needs no sorting."""
    # Rows 0 and 1 are for the answers that are no node, and the last column is for the rows in no group.
    places = np.concatenate([[0, 1], 1 + np.cumsum(np.asarray(scan.plan.wanted) > 0)]).astype(np.int32)
    by_thread: dict[int, Codes] = defaultdict(lambda: np.zeros((places[-1] + 1, n_groups + 1), np.int32))

    def in_block(task: BlockTask) -> None:
        own_groups = groups[slice(*index.block_starts[task.block : task.block + 2])]
        add_to_table(scan.plan, index.blocks[task.block], own_groups, places, by_thread[get_ident()], task)

    scan.map(in_block, len(index.blocks), extra_cost)
    _, table = by_thread.popitem()
    while by_thread:
        table += by_thread.popitem()[1]
    offsets, cell_groups, counts = nonzero_cells(table, n_groups)
    no_sums = np.empty((len(counts), 0))
    cells = Cells(offsets[:-1], offsets[1:], cell_groups, counts, no_sums, n_groups, scan.counts())
    return cells.take(places.take(scan.listed))


# Past these sizes, only what a call needs is held in memory.
_MOST_ENTRIES_SORTED_WHOLE = 1 << 27
_MOST_BASKET_VALUES_KEPT = 1 << 24


@dataclass(frozen=True, eq=False)
class Partition:
    """All the transactions of one machine, or a part of those on a cluster."""

    index: BlockIndex
    kept: pa.Table | None = None  # a row per transaction
    cache: Cache = field(default_factory=Cache)
    others: pa.Table | None = None  # the columns of the context that are not kept

    def context(self, name: str) -> pa.ChunkedArray:
        """For each transaction a `uint32` hash of its value, or the `date32` of a time; null is missing."""
        if self.others is not None and name in self.others.column_names:
            return self.others[name]
        assert self.kept is not None
        return as_context(self.kept[name])

    def row_groups(self, columns: Sequence[str], counted: Bools | None, job: Job) -> tuple[Grouping, Codes]:
        """By these kept columns and, with `counted`, by the number of those items in the basket."""

        def compute() -> tuple[Grouping, Codes]:
            sizes = None
            if counted is not None:
                by_block = self.index.each_block(lambda block, _: block.basket_sizes(counted), job)
                sizes = np.concatenate([np.empty(0, np.int32), *by_block])
            cells = {name: self._column(name) for name in columns}
            return job.run(
                lambda: group_rows(cells, sizes, counted, len(self.index)), cost=20 * len(self.index)
            )

        return self.cache.row_groups.computed((tuple(columns), counted is not None), compute)

    def aggregate(
        self,
        sets: Sets,
        also_count: Sets | None,
        by: Grouping | None,
        weight: str | None,
        distinct: str | None,
        job: Job,
    ) -> Cells:
        weights = None if weight is None else weights_of(weight, self._column(weight))
        needed = _distinct_items(sets, also_count, self.index.n_items)

        def batch(scan: Scan) -> Cells:
            if by is not None and weight is None and distinct is None:
                cells = self._without_sorting(scan, by, needed, job)
                if cells is not None:
                    return cells
            return tally(self._sorted(by, distinct, needed, job, with_values=False), scan, weights)

        return self._renumbered([batch(scan) for _, scan in self._scans(sets, also_count, job)], by, job)

    def sum_values(
        self,
        wholes: Sets,
        in_consequent: Bools,
        also_count: Sets | None,
        counted: Bools | None,
        by: Grouping | None,
        job: Job,
    ) -> Cells:
        """`in_consequent` flags codes of `wholes`; `counted` flags the items in a basket's value."""
        index = self.index
        rows = self._sorted(
            by, None, _distinct_items(wholes, also_count, index.n_items), job, with_values=True
        )
        basket_values: Callable[[int], Floats] = partial(self._basket_values, counted)
        if rows.order is not None:
            by_block = job.map(basket_values, range(len(index.blocks)), cost=2 * index.n_entries)
            basket_values = partial(rows.gather, np.concatenate(by_block))

        def batch(start: int, stop: int, scan: Scan) -> Cells:
            part = wholes.slice(start, stop)
            flags = in_consequent[wholes.offsets[start] : wholes.offsets[stop]]
            rules = RulePlan(scan.plan, part.offsets, part.codes, flags, index.n_items)
            return sum_values(rows, scan, rules, basket_values)

        scans = self._scans(wholes, also_count, job)
        return self._renumbered([batch(*span, scan) for span, scan in scans], by, job)

    def _scans(self, listed: Sets, counted: Sets | None, job: Job) -> Iterator[tuple[tuple[int, int], Scan]]:
        """Each batch of the listed sets takes an equal part of the counted ones."""
        spans = plan_spans(listed)
        for at, span in enumerate(spans):
            part = counted and counted.slice(
                len(counted) * at // len(spans), len(counted) * (at + 1) // len(spans)
            )
            yield span, self.index.scan(listed.slice(*span), part, job)

    def _column(self, name: str) -> pa.ChunkedArray:
        assert self.kept is not None
        return self.kept[name]

    def _groups(self, by: Grouping | None, job: Job) -> tuple[Codes, int]:
        """Each row's group among those that occur here, and their number, which also stands for no group."""
        if by is None:
            return np.zeros(len(self.index), np.int32), 1
        if by.codes is not None:
            return by.codes % np.int32(len(by) + 1), len(by)
        own, codes = self.row_groups(list(by.keys), by.counted, job)
        return codes, len(own)

    def _renumbered(self, batches: Sequence[Cells], by: Grouping | None, job: Job) -> Cells:
        """Joined, and with the group numbers that all partitions share."""
        cells = Cells.joined(batches)
        if by is None or cells.n_groups == len(by):
            return cells
        numbers = self.row_groups(list(by.keys), by.counted, job)[0].numbers_in(by)
        return replace(cells, groups=numbers.take(cells.groups), n_groups=len(by))

    def _without_sorting(self, scan: Scan, by: Grouping, needed: Codes, job: Job) -> Cells | None:
        """None if there is a sorted copy, or once going without one would have cost as much as making it."""
        rows: SortedIndex | None = self.cache.sorted_indexes.get((_key(by), None, False))
        if rows is not None and rows.holds(needed):
            return None
        groups, n_groups = self._groups(by, job)
        cost = table_cost(self.index, scan, n_groups, job)
        spent = self.cache.unsorted_costs.put(
            _key(by), (self.cache.unsorted_costs.get(_key(by)) or 0.0) + cost
        )
        if spent < 12 * self.index.item_counts[needed].sum() + 40 * len(self.index):
            return tally_in_table(self.index, scan, groups, n_groups, cost)
        return None

    def _sorted(
        self, by: Grouping | None, distinct: str | None, needed: Codes, job: Job, *, with_values: bool
    ) -> SortedIndex:
        """The first copy has only the items needed. A call that needs others gets one with all items."""
        index, key = self.index, (_key(by), distinct, with_values)
        if by is None and distinct is None:
            return SortedIndex(index.blocks, index.block_starts)
        rows: SortedIndex | None = self.cache.sorted_indexes.get(key)
        if rows is not None and rows.holds(needed):
            return rows
        items = np.zeros(index.n_items, bool)
        items[needed] = True
        if rows is not None:
            items |= rows.items if index.n_entries > _MOST_ENTRIES_SORTED_WHOLE else True
        (groups, n_groups), units = self._groups(by, job), None
        if distinct is not None:
            units = groups_of(self.kept, distinct).codes
            groups, units = np.where(units < 0, np.int32(n_groups), groups), np.maximum(units, 0)
        rows = SortedIndex.of(index, groups, n_groups, units, items, with_values, job)
        return self.cache.sorted_indexes.put(key, rows)

    def _basket_values(self, counted: Bools | None, block: int) -> Floats:
        values: Floats | None = self.cache.basket_values.get(block)
        if values is None:
            values = self.index.blocks[block].basket_values(counted)
            if len(self.index) <= _MOST_BASKET_VALUES_KEPT:
                self.cache.basket_values[block] = values
        return values


def _key(by: Grouping | None) -> Hashable:
    return by if by is None or by.codes is not None else (tuple(by.keys), by.counted is not None)


def _distinct_items(sets: Sets, others: Sets | None, n_items: int) -> Codes:
    return distinct_codes(sets.codes if others is None else np.append(sets.codes, others.codes), n_items)[0]
