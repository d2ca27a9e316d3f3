"""The aggregate operation: these sets, by these groups, summing this weight.

It goes one of two ways. Each holder of a set adds to a table of sets by groups, which needs no copy of the
index. Or a copy is sorted by group, which counts 64 rows at once and adds floats in a fixed order.
"""

import functools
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
    Table,
    count_marks,
    fill_table,
    nonzero_cells,
    sum_block,
    tally_block,
)
from rulewood._kernels.index.blocks import distinct_codes
from rulewood._kernels.index.count import count_block
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats, arrow_integers
from rulewood._runtime.job import Job
from rulewood._transactions.context import as_context
from rulewood._transactions.groups import Grouping, group_rows, narrowest, weights_of
from rulewood._transactions.index import BLOCK_SIZE, Baskets, Block, BlockIndex, BlockTask, Scan, plan_spans
from rulewood._transactions.sets import Sets


@dataclass(frozen=True, eq=False)
class GroupCells:
    """Set i has the cells `starts[i]:stops[i]`, one for each group that holds it. Sets may share cells."""

    starts: Counts
    stops: Counts
    groups: Codes  # ascending within a set
    counts: Counts
    sums: Floats  # (cells, the number of things summed)
    n_groups: int
    also_counted: Counts = field(default_factory=lambda: np.empty(0, np.int64))  # over all groups

    @classmethod
    def of_table(cls, table: Codes, n_groups: int) -> "GroupCells":
        """A set for each row, from its first `n_groups` columns."""
        offsets, groups, counts = nonzero_cells(table, n_groups)
        return cls(offsets[:-1], offsets[1:], groups, counts, np.empty((len(counts), 0)), n_groups)

    @classmethod
    def joined(cls, parts: Sequence["GroupCells"]) -> "GroupCells":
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
    def added(cls, parts: Sequence["GroupCells"]) -> "GroupCells":
        """The total, in the order given, of the same sets' cells in different transactions."""
        if len(parts) == 1:
            return parts[0]
        examples, numbers = _sets_that_share_cells(parts)
        n_groups, width = parts[0].n_groups, parts[0].sums.shape[1]
        owners, places = zip(*(part.take(examples).places() for part in parts), strict=True)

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

    def take(self, positions: Array | slice) -> "GroupCells":
        starts, stops = (np.ascontiguousarray(ends[positions]) for ends in (self.starts, self.stops))
        return replace(self, starts=starts, stops=stops)

    def dense(self) -> Counts:
        """The counts as (sets, groups)."""
        table = np.zeros((len(self), self.n_groups), np.int64)
        fill_table(self.starts, self.stops, self.groups, self.counts, table)
        return table

    def dense_sums(self, column: int = 0) -> Floats:
        table = np.zeros((len(self), self.n_groups))
        fill_table(self.starts, self.stops, self.groups, self.sums[:, column], table)
        return table

    def places(self) -> tuple[Counts, Counts]:
        """The set and the place of every set's every cell."""
        sizes = self.stops - self.starts
        owners = np.repeat(np.arange(len(self)), sizes)
        return owners, np.arange(len(owners)) + (self.stops - np.cumsum(sizes))[owners]


def _sets_that_share_cells(parts: Sequence[GroupCells]) -> tuple[Counts, Counts]:
    """One set of each kind that has the same cells in every part, and the kind of each set."""
    examples = numbers = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        ends = np.where(part.stops > part.starts, part.stops, 0)
        _, examples, numbers = np.unique(
            numbers * (len(part.groups) + 1) + ends, return_index=True, return_inverse=True
        )
    return examples, numbers


Value = TypeVar("Value")

_VALUES = object()  # in the key of a sorted copy that has them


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
        self.basket_values: dict[int, Any] = {}  # by block

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()


# Kept outside the transactions, so that no pickle or copy of them carries it.
_CACHES: WeakKeyDictionary[object, Cache] = WeakKeyDictionary()


def cache_of(owner: object) -> Cache:
    """It lives as long as `owner`."""
    return _CACHES.get(owner) or _CACHES.setdefault(owner, Cache())


@dataclass(frozen=True, eq=False)
class GroupedIndex:
    """Blocks with each row's group. A unit (a customer, for `distinct`) is in one group, and counts once."""

    blocks: Sequence[Block]
    block_starts: Counts
    n_groups: int = 1
    groups: Array | None = None  # by row, with `n_groups` for a row in no group; None is all 0
    units: Array | None = None  # by row
    order: Counts | None = None  # the original position of each row; None where nothing moved
    items: Bools | None = None  # those that were copied; None is all

    def sorted(
        self, index: BlockIndex, span: range, items: Bools, with_values: bool, job: Job
    ) -> "GroupedIndex":
        """A copy of these blocks of `index` and these items, with the rows by group and then by unit."""
        assert self.groups is not None
        first, stop = self.block_starts[[span.start, span.stop]]
        groups, units = self.groups[first:stop], None if self.units is None else self.units[first:stop]
        order = job.run(lambda: _sorted_rows(groups, units), cost=20 * len(groups))
        if len(order) == len(index) and (order[1:] > order[:-1]).all():
            return self
        codes = np.where(items, np.arange(len(items), dtype=np.int32), np.int32(-1))
        cost = tuning.SORT_NS_PER_ENTRY * index.n_entries

        def rows_in(at: int) -> Baskets:
            block = self.blocks[at]
            return block.baskets_with_values(codes) if with_values else Baskets(block.baskets(codes))

        def build(start: int) -> Block:
            part = baskets.take(order[start : start + BLOCK_SIZE])
            return Block.from_baskets(part.sets, index.n_items, part.values)

        baskets, starts = Baskets.joined(job.map(rows_in, span, cost=cost)), range(0, len(order), BLOCK_SIZE)
        blocks, units = job.map(build, starts, cost=cost), None if units is None else units.take(order)
        edges = np.array([*starts, len(order)])
        return GroupedIndex(blocks, edges, self.n_groups, groups.take(order), units, order + first, items)

    def holds(self, codes: Codes) -> bool:
        return self.items is None or bool(self.items[codes].all())

    def rows_of(self, block: int) -> slice:
        return slice(self.block_starts[block], self.block_starts[block + 1])

    def groups_in(self, block: int) -> Codes:
        rows = self.rows_of(block)
        return (
            np.zeros(rows.stop - rows.start, np.int32)
            if self.groups is None
            else self.groups[rows].astype(np.int32)
        )

    def gather(self, column: Array, block: int) -> Array:
        """A block's part of a column that is in the original order."""
        rows = self.rows_of(block)
        return column[rows] if self.order is None else column.take(self.order[rows])


def _sorted_rows(groups: Array, units: Array | None) -> Counts:
    if units is None:
        return _stable_order(groups)
    rows = _stable_order(units)
    return rows[_stable_order(groups[rows])]


def _stable_order(codes: Array) -> Counts:
    """Sixteen bits at a time, which NumPy sorts by radix."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    if int(codes.max(initial=0)) >> 16:
        order = order[np.argsort((codes[order] >> 16).astype(np.uint16), kind="stable")]
    return order


def _tallied(rows: GroupedIndex, scan: Scan, weights: Floats | None) -> GroupCells:
    """The counts of the listed sets, and the sums of their holders' weights."""

    def in_block(task: BlockTask) -> BlockCells:
        at = task.block
        units = None if rows.units is None else rows.units[rows.rows_of(at)].astype(np.int64)
        own_weights = None if weights is None else rows.gather(weights, at)
        return tally_block(scan.plan, rows.blocks[at], rows.groups_in(at), units, own_weights, task)

    totals = CellTotals(2 + scan.plan.n_nodes, weights is not None)
    return _total(rows, scan, in_block, totals).take(scan.listed)


def _summed(
    rows: GroupedIndex, scan: Scan, rules: RulePlan, basket_values: Callable[[int], Floats]
) -> GroupCells:
    """The three sums of each rule. `basket_values` gives the total of each row of a block."""

    def in_block(task: BlockTask) -> BlockCells:
        at = task.block
        return sum_block(rules, rows.blocks[at], rows.groups_in(at), basket_values(at), task)

    places = np.empty_like(rules.order)
    places[rules.order] = np.arange(len(places))
    return _total(rows, scan, in_block, CellTotals(len(places), 3)).take(places)


def _total(
    rows: GroupedIndex, scan: Scan, in_block: Callable[[BlockTask], BlockCells], totals: CellTotals
) -> GroupCells:
    """Blocks are added in order, so sums do not depend on the threads."""
    for cells in scan.stream(in_block, len(rows.blocks)):
        totals.add(cells)
    offsets, groups, counts, sums = totals.finish()
    starts, stops = offsets[:-1], offsets[1:]
    if len(groups):
        # The rows that belong to no group were sorted last, as one more group.
        stops = stops - ((stops > starts) & (groups[stops - 1] == rows.n_groups))
    return GroupCells(starts, stops, groups, counts, sums, rows.n_groups)


def _table(rows: GroupedIndex, scan: Scan, width: int, *, marks: bool = False) -> tuple[Codes, Codes]:
    """A table of distinct sets by groups, of counts or of bits; and the row of each listed set."""
    # Rows 0 and 1 are for the answers that are no node.
    places = np.concatenate([[0, 1], 1 + np.cumsum(scan.is_listed)]).astype(np.int32)
    by_thread: dict[int, Table] = defaultdict(lambda: Table(places, width, marks))

    def in_block(task: BlockTask) -> None:
        by_thread[get_ident()].add_block(scan.plan, rows.blocks[task.block], rows.groups_in(task.block), task)

    scan.map(in_block, len(rows.blocks))
    table, *others = (each.finish() for each in by_thread.values() or [by_thread[0]])
    for other in others:
        (np.bitwise_or if marks else np.add)(table, other, out=table)
    return table, places.take(scan.listed)


@dataclass(frozen=True, eq=False)
class Partition:
    """All the transactions of one machine, or a part of those on a cluster."""

    index: BlockIndex
    kept: pa.Table | None = None  # a row per transaction
    cache: Cache = field(default_factory=Cache)
    others: pa.Table | None = None  # the columns of the context that are not kept

    def context(self, name: str, span: slice = slice(None), rows: Array | None = None) -> pa.ChunkedArray:
        """A `uint32` hash of each value, or the `date32` of a time; null is missing.

        A kept column is hashed on each call, so ask only for a span of transactions, or for some of its rows.
        """
        is_kept = self.others is None or name not in self.others.column_names
        cells = (self._column(name) if is_kept else self.others[name])[span]  # type: ignore[index]
        cells = cells if rows is None else cells.take(arrow_integers(rows))
        return as_context(cells) if is_kept else cells

    def is_time(self, name: str) -> bool:
        """Whether a column of the context holds days."""
        return bool(self.context(name, slice(0)).type == pa.date32())

    def row_groups(self, columns: Sequence[str], counted: Bools | None, job: Job) -> tuple[Grouping, Array]:
        """By these kept columns and, with `counted`, by the number of those items in the basket."""

        def sizes_in(block: Block, _: int) -> Array:
            sizes = block.basket_sizes(np.asarray(counted))
            return sizes.astype(narrowest(int(sizes.max())))

        def compute() -> tuple[Grouping, Array]:
            sizes = None
            if counted is not None:
                sizes = np.concatenate([np.empty(0, np.uint8), *self.index.each_block(sizes_in, job)])
            cells = {name: self._column(name) for name in columns}
            return job.run(
                lambda: group_rows(cells, sizes, counted, len(self.index)), cost=20 * len(self.index)
            )

        return self.cache.row_groups.computed((tuple(columns), counted is not None), compute)

    def aggregate(
        self, sets: Sets, also_count: Sets | None, by: Grouping | None, weight: str | None, job: Job
    ) -> GroupCells:
        weights = None if weight is None else weights_of(weight, self._column(weight))
        rows, needed = self._rows(by, job), _distinct_items(sets, also_count, self.index.n_items)

        def batch(listed: Sets, counted: Sets | None) -> GroupCells:
            scan, width = self.index.scan(listed, counted, job), rows.n_groups + 1
            if by is not None and weight is None and not self._sorts(scan, (_key(by),), needed, width, job):
                return self._in_tables(rows, scan, listed, counted, width, GroupCells.of_table, job)
            pieces = self._sorted(rows, (_key(by),), needed, job)
            return _with_counts([_tallied(piece, scan, weights) for piece in pieces], scan)

        return self._renumbered([batch(*each[1:]) for each in _batches(sets, also_count)], by, job)

    def count_by_group(self, sets: Sets, by: Grouping, dtype: np.dtype[Any], job: Job) -> Array:
        """As `aggregate(...).dense()`, for few enough sets that every thread can hold their table."""
        rows, needed = self._rows(by, job), _distinct_items(sets, None, self.index.n_items)
        scan, n_groups = self.index.scan(sets, None, job), rows.n_groups
        if self._sorts(scan, (_key(by),), needed, 0, job) and self._fits:
            (rows,) = self._sorted(rows, (_key(by),), needed, job)
        table, places = _table(rows, scan, n_groups + 1)
        counts = table[:, :-1].astype(dtype).take(places, axis=0)
        if n_groups == len(by):
            return counts
        renumbered = np.zeros((len(sets), len(by)), dtype)
        renumbered[:, self._numbers_in(by, job)] = counts
        return renumbered

    def count_distinct(
        self, sets: Sets, also_count: Sets | None, by: Grouping | None, column: str, job: Job
    ) -> GroupCells:
        """Of all the transactions, since these counts do not add up. A unit is a value within a group."""
        names, n_groups = [*(() if by is None else by.keys), column], 1 if by is None else len(by)
        units, unit_of_row = self.row_groups(list(dict.fromkeys(names)), None, job)
        group_of_unit = units.known_within(by, column)
        key, needed = (_key(by), column), _distinct_items(sets, also_count, self.index.n_items)
        by_unit = GroupedIndex(self.index.blocks, self.index.block_starts, n_groups, unit_of_row)

        def of_marks(marks: Codes, _: int) -> GroupCells:
            return GroupCells.of_table(
                count_marks(marks.view(np.uint64), group_of_unit, n_groups + 1), n_groups
            )

        def batch(listed: Sets, counted: Sets | None) -> GroupCells:
            scan, width = self.index.scan(listed, counted, job), 2 * (len(units) // 64 + 1)
            if not (self._fits and self._sorts(scan, key, needed, width, job)):
                return self._in_tables(by_unit, scan, listed, counted, width, of_marks, job, marks=True)
            rows = self._cached(key, needed) or replace(
                by_unit, groups=group_of_unit.take(unit_of_row), units=unit_of_row
            )
            return _with_counts(
                [_tallied(each, scan, None) for each in self._sorted(rows, key, needed, job)], scan
            )

        return GroupCells.joined([batch(*each[1:]) for each in _batches(sets, also_count)])

    def sum_values(
        self,
        wholes: Sets,
        in_consequent: Bools,
        also_count: Sets | None,
        counted: Bools | None,
        by: Grouping | None,
        job: Job,
    ) -> GroupCells:
        """`in_consequent` flags codes of `wholes`; `counted` flags the items in a basket's value."""
        index, rows = self.index, self._rows(by, job)
        needed = _distinct_items(wholes, also_count, index.n_items)
        of_block = partial(self._basket_values, counted)
        of_all = functools.cache(
            lambda: np.concatenate(job.map(of_block, range(len(index.blocks)), cost=index.n_entries))
        )

        def batch(first: int, listed: Sets, others: Sets | None) -> GroupCells:
            scan, flags = index.scan(listed, others, job), in_consequent[first : first + len(listed.codes)]
            rules = RulePlan(scan.plan, listed.offsets, listed.codes, flags, index.n_items)
            parts = [
                _summed(
                    piece, scan, rules, of_block if piece.order is None else partial(piece.gather, of_all())
                )
                for piece in self._sorted(rows, (_key(by), _VALUES), needed, job)
            ]
            return _with_counts(parts, scan)

        return self._renumbered([batch(*each) for each in _batches(wholes, also_count)], by, job)

    def _column(self, name: str) -> pa.ChunkedArray:
        assert self.kept is not None
        return self.kept[name]

    def _rows(self, by: Grouping | None, job: Job) -> GroupedIndex:
        """The index as it lies, with each row's group among those that occur here."""
        rows = partial(GroupedIndex, self.index.blocks, self.index.block_starts)
        if by is None:
            return rows()
        if by.chosen is not None:
            codes = by.chosen(self)
            return rows(len(by), np.where(codes < 0, np.int32(len(by)), codes).astype(narrowest(len(by))))
        own, codes = self.row_groups(list(by.keys), by.counted, job)
        return rows(len(own), codes)

    def _numbers_in(self, by: Grouping, job: Job) -> Codes:
        """The number that all partitions share, of each group that occurs here."""
        return self.row_groups(list(by.keys), by.counted, job)[0].numbers_in(by)

    def _renumbered(self, batches: Sequence[GroupCells], by: Grouping | None, job: Job) -> GroupCells:
        cells = GroupCells.joined(batches)
        if by is None or cells.n_groups == len(by):
            return cells
        return replace(cells, groups=self._numbers_in(by, job).take(cells.groups), n_groups=len(by))

    @property
    def _fits(self) -> bool:
        return self.index.n_entries <= tuning.MOST_SORTED_ENTRIES

    def _cached(self, key: tuple[Hashable, ...], needed: Codes) -> GroupedIndex | None:
        rows: GroupedIndex | None = self.cache.sorted_indexes.get(key)
        return rows if rows is not None and rows.holds(needed) else None

    def _sorts(self, scan: Scan, key: tuple[Hashable, ...], needed: Codes, width: int, job: Job) -> bool:
        """Whether a sorted copy is at hand, or quicker than tables of this width. One block tells."""
        index = self.index
        if self._cached(key, needed) or not 0 < len(index) < 1 << 31:
            return True
        counts, block = np.zeros(scan.plan.n_nodes, np.int64), index.blocks[(len(index.blocks) - 1) // 2]
        job.run(lambda: count_block(scan.plan, block, counts, job.stop), cost=scan.cost / len(index.blocks))
        holders = int(counts[scan.is_listed].sum()) * len(index) / block.size
        cells = np.count_nonzero(scan.is_listed) * width
        scan.cost += holders
        sorting = tuning.SORT_NS_PER_ENTRY * index.item_counts[needed].sum() + tuning.SORT_NS_PER_ROW * len(
            index
        )
        return bool(tuning.TABLE_NS_PER_HOLDER * holders + tuning.TABLE_NS_PER_CELL * cells > sorting)

    def _in_tables(
        self,
        rows: GroupedIndex,
        scan: Scan,
        listed: Sets,
        counted: Sets | None,
        width: int,
        to_cells: Callable[[Codes, int], GroupCells],
        job: Job,
        *,
        marks: bool = False,
    ) -> GroupCells:
        """The cells of the listed sets, from tables of a bounded size."""

        def cells_of(own: Scan) -> GroupCells:
            table, places = _table(rows, own, width, marks=marks)
            return _with_counts([to_cells(table, rows.n_groups).take(places)], own)

        step = max(1, tuning.MOST_TABLE_CELLS // max(job.threads, 2) // width)
        if np.count_nonzero(scan.is_listed) <= step:
            return cells_of(scan)
        # In the plan's order, so that the sets of one pivot stay together.
        _, examples, numbers = np.unique(scan.listed, return_index=True, return_inverse=True)
        parts = [
            cells_of(
                self.index.scan(listed.take(examples[start : start + step]), None if start else counted, job)
            )
            for start in range(0, len(examples), step)
        ]
        return GroupCells.joined(parts).take(numbers)

    def _sorted(
        self, rows: GroupedIndex, key: tuple[Hashable, ...], needed: Codes, job: Job
    ) -> Iterator[GroupedIndex]:
        """`rows` in the order of their groups: whole and kept for later calls, or else piece by piece.

        The first copy has only the items needed. A call that needs others gets one with all items.
        """
        index, items = self.index, np.zeros(self.index.n_items, bool)
        items[needed] = True
        if rows.groups is None:
            yield rows
        elif self._fits:
            items |= self.cache.sorted_indexes.get(key) is not None
            yield self._cached(key, needed) or self.cache.sorted_indexes.put(
                key, rows.sorted(index, range(len(index.blocks)), items, _VALUES in key, job)
            )
        else:
            step = max(1, len(index.blocks) * tuning.MOST_SORTED_ENTRIES // (2 * index.n_entries))
            for start in range(0, len(index.blocks), step):
                yield rows.sorted(
                    index, range(len(index.blocks))[start : start + step], items, _VALUES in key, job
                )

    def _basket_values(self, counted: Bools | None, block: int) -> Floats:
        values: Floats | None = self.cache.basket_values.get(block)
        if values is None:
            values = self.index.blocks[block].basket_values(counted)
            if len(self.index) <= tuning.MOST_BASKET_VALUES_KEPT:
                self.cache.basket_values[block] = values
        return values


def _batches(listed: Sets, counted: Sets | None) -> Iterator[tuple[int, Sets, Sets | None]]:
    """Each batch of the listed sets, after the place of its first code, with an equal part of the counted."""
    spans = plan_spans(listed)
    for at, (start, stop) in enumerate(spans):
        part = counted and counted.slice(
            len(counted) * at // len(spans), len(counted) * (at + 1) // len(spans)
        )
        yield int(listed.offsets[start]), listed.slice(start, stop), part


def _with_counts(parts: Sequence[GroupCells], scan: Scan) -> GroupCells:
    return replace(GroupCells.added(parts), also_counted=scan.counts())


def _key(by: Grouping | None) -> Hashable:
    return by if by is None or by.chosen is not None else (tuple(by.keys), by.counted is not None)


def _distinct_items(sets: Sets, others: Sets | None, n_items: int) -> Codes:
    return distinct_codes(sets.codes if others is None else np.append(sets.codes, others.codes), n_items)[0]
