"""The aggregate operation: these sets, by these groups, summing this weight.

It goes one of two ways. Each holder of a set adds to a table of sets by groups, which needs no copy of the
index. Or a copy is sorted by group, which counts 64 rows at once and adds floats in a fixed order.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from rulewood._kernels.index import aggregate as kernel
from rulewood._kernels.index.blocks import distinct_codes
from rulewood._kernels.index.count import count_block
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._transactions.groups import Grouping, narrowest, weights_of
from rulewood._transactions.index import BLOCK_SIZE, Baskets, Block, BlockTask, Scan, plan_spans
from rulewood._transactions.partition import Partition
from rulewood._transactions.sets import Sets

_BlockWork = Callable[[Block, BlockTask], kernel.BlockCells]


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
        offsets, groups, counts = kernel.nonzero_cells(table, n_groups)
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
        # Sets that share their cells in every part are added up once.
        examples = numbers = np.zeros(len(parts[0]), np.int64)
        for part in parts:
            kinds = numbers * (len(part.groups) + 1) + np.where(part.stops > part.starts, part.stops, 0)
            _, examples, numbers = np.unique(kinds, return_index=True, return_inverse=True)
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

    def dense(self, dtype: DTypeLike = np.int64) -> Array:
        """The counts as (sets, groups)."""
        table = np.zeros((len(self), self.n_groups), dtype)
        kernel.fill_table(self.starts, self.stops, self.groups, self.counts.astype(dtype, copy=False), table)
        return table

    def dense_sums(self, column: int = 0) -> Floats:
        table = np.zeros((len(self), self.n_groups))
        kernel.fill_table(self.starts, self.stops, self.groups, self.sums[:, column], table)
        return table

    def places(self) -> tuple[Counts, Counts]:
        """The set and the place of every set's every cell."""
        sizes = self.stops - self.starts
        owners = np.repeat(np.arange(len(self)), sizes)
        return owners, np.arange(len(owners)) + (self.stops - np.cumsum(sizes))[owners]


class _Layout(NamedTuple):
    """The blocks of an index as they lie, or a sorted copy of some."""

    blocks: Sequence[Block]
    block_starts: Counts
    labels: Array  # each row's group, or with `distinct` its unit
    order: Counts | None = None  # each row's position in the index; None where nothing moved
    items: Bools | None = None  # those that were copied; None is all

    def labels_in(self, block: int) -> Codes:
        return self.labels[self.block_starts[block] : self.block_starts[block + 1]].astype(np.int32)

    def gather(self, column: Array, block: int) -> Array:
        """A block's part of a column that is in the order of the index."""
        rows = slice(self.block_starts[block], self.block_starts[block + 1])
        return column[rows] if self.order is None else column.take(self.order[rows])


class Aggregation:
    """Some sets by the groups of one partition. `also_count` is counted over all groups in the same pass.

    With `distinct`, a group counts its units: its values of that kept column, such as its customers. Those do
    not add up, so the partition must hold all the transactions.
    """

    def __init__(
        self,
        part: Partition,
        job: Job,
        sets: Sets,
        by: Grouping | None,
        also_count: Sets | None = None,
        distinct: str | None = None,
    ) -> None:
        self._part, self._index, self._job = part, part.index, job
        self._sets, self._also_count = sets, also_count
        self._n_groups = self._n_groups_in_all = 1 if by is None else len(by)
        self._numbers_in_all: Codes | None = None  # of the groups that occur here, unless all do
        self._group_of_unit: Codes | None = None
        self._sort_key: Hashable = None  # stays None where all rows are one group
        if distinct is not None:
            units, labels = part.row_groups(unit_columns(by, distinct), None, job)
            self._group_of_unit = units.known_within(by, distinct)
            self._sort_key = (*(() if by is None else by.keys), distinct)
        elif by is None:
            labels = np.broadcast_to(np.uint8(0), len(part.index))
        elif by.chosen is not None:
            codes, self._sort_key = by.chosen(part), by
            labels = np.where(codes < 0, np.int32(len(by)), codes).astype(narrowest(len(by)))
        else:
            own, labels = part.row_groups(list(by.keys), by.counted, job)
            self._n_groups, self._sort_key = len(own), (*by.keys, by.counted is None)
            self._numbers_in_all = None if len(own) == len(by) else own.numbers_in(by)
        self._unsorted = _Layout(part.index.blocks, part.index.block_starts, labels)
        self._sorts_whole = part.index.n_entries <= tuning.MOST_SORTED_ENTRIES

    def cells(self, weight: str | None = None) -> GroupCells:
        """The counts, and the sums of the holders' kept column `weight`."""
        weights = None if weight is None else weights_of(weight, self._part.table("kept")[weight])
        must_sort = weights is not None or self._sort_key is None
        may_sort = self._sorts_whole or self._group_of_unit is None  # a unit would count in every piece

        def batch(_: int, listed: Sets, counted: Sets | None) -> GroupCells:
            scan = Scan(self._index, listed, counted, self._job)
            if must_sort or (may_sort and self._sorting_is_quicker(self._holders(scan), self._n_cells(scan))):
                return self._tallied(scan, weights)
            return self._from_tables(scan, listed, counted)

        return self._in_batches(batch)

    def _tallied(self, scan: Scan, weights: Array | None) -> GroupCells:
        def tally(layout: _Layout, block: Block, task: BlockTask) -> kernel.BlockCells:
            groups, units = layout.labels_in(task.block), None
            if self._group_of_unit is not None:
                groups, units = self._group_of_unit.take(groups), groups.astype(np.int64)
            own_weights = None if weights is None else layout.gather(weights, task.block)
            return kernel.tally_block(scan.plan, block, groups, units, own_weights, task)

        n_answers, n_sums = 2 + scan.plan.n_nodes, int(weights is not None)
        return self._from_sorted(scan, lambda rows: partial(tally, rows), scan.answers, n_answers, n_sums)

    def values(self, in_consequent: Bools, counted: Bools | None) -> GroupCells:
        """`in_consequent` flags codes of the sets; `counted` flags the items in a basket's value."""
        index, job, in_block = self._index, self._job, partial(self._part.basket_values, counted)

        @cache
        def in_all_blocks() -> Floats:
            return np.concatenate(job.map(in_block, range(len(index.blocks)), cost=index.n_entries))

        def batch(first: int, listed: Sets, others: Sets | None) -> GroupCells:
            scan, flags = Scan(index, listed, others, job), in_consequent[first : first + len(listed.codes)]
            rules = kernel.RulePlan(scan.plan, listed.offsets, listed.codes, flags, index.n_items)

            def add_up(layout: _Layout) -> _BlockWork:
                baskets = in_block if layout.order is None else partial(layout.gather, in_all_blocks())
                return lambda block, task: kernel.sum_block(
                    rules, block, layout.labels_in(task.block), baskets(task.block), task
                )

            places = np.empty_like(rules.order)
            places[rules.order] = np.arange(len(places))
            return self._from_sorted(scan, add_up, places, len(places), 3, with_values=True)

        return self._in_batches(batch)

    def table(self, dtype: np.dtype[Any], n_batches: int = 1) -> Array:
        """As `cells().dense()`, for few enough sets that every thread can hold their table.

        The sets are one of `n_batches`, which would all use one sorted copy.
        """
        scan = Scan(self._index, self._sets, None, self._job)
        holders, n_cells = self._holders(scan) if self._sorts_whole else 0, self._n_cells(scan)
        # Where most cells stay empty, the tables of the threads cost more than the counting.
        spared = n_cells if n_cells > holders else 0
        sorts = self._sorts_whole and self._sorting_is_quicker(n_batches * holders, n_batches * spared)
        if sorts and spared:
            counts = self._tallied(scan, None).dense(dtype)
        else:
            layout = next(self._sorted(with_values=False)) if sorts else self._unsorted
            table, places = self._table(scan, layout)
            counts = table[:, :-1].astype(dtype).take(places, axis=0)
        if self._numbers_in_all is None:
            return counts
        renumbered = np.zeros((len(counts), self._n_groups_in_all), dtype)
        renumbered[:, self._numbers_in_all] = counts
        return renumbered

    def _in_batches(self, work: Callable[[int, Sets, Sets | None], GroupCells]) -> GroupCells:
        """`work(the place of a batch's first code, its sets, an equal part of `also_count`)`."""
        sets, others, spans, parts = self._sets, self._also_count, plan_spans(self._sets), []
        shares = np.arange(len(spans) + 1) * len(others or ()) // len(spans)
        for (start, stop), share in zip(spans, pairwise(shares.tolist()), strict=True):
            counted = others and others.slice(*share)
            parts.append(work(int(sets.offsets[start]), sets.slice(start, stop), counted))
        cells = GroupCells.joined(parts)
        if self._numbers_in_all is None:
            return cells
        return replace(cells, groups=self._numbers_in_all.take(cells.groups), n_groups=self._n_groups_in_all)

    @cached_property
    def _needed_items(self) -> Codes:
        codes = self._sets.codes
        codes = codes if self._also_count is None else np.append(codes, self._also_count.codes)
        return distinct_codes(codes, self._index.n_items)[0]

    @property
    def _width(self) -> int:
        """Of a table: a column for each group and one for the rows in none, or else a bit for each unit."""
        return self._n_groups + 1 if self._group_of_unit is None else 2 * (len(self._group_of_unit) // 64 + 1)

    def _n_cells(self, scan: Scan) -> int:
        return int(np.count_nonzero(scan.is_listed)) * self._width

    def _holders(self, scan: Scan) -> float:
        """Of all the listed sets, going by one block."""
        index, job = self._index, self._job
        if not len(index):
            return 0
        counts, block = np.zeros(scan.plan.n_nodes, np.int64), index.blocks[(len(index.blocks) - 1) // 2]
        job.run(lambda: count_block(scan.plan, block, counts, job.stop), cost=scan.cost / len(index.blocks))
        holders = int(counts[scan.is_listed].sum()) * len(index) / block.size
        scan.cost += holders
        return float(holders)

    def _sorting_is_quicker(self, holders: float, n_cells: int) -> bool:
        """Than tables. What earlier calls have sorted plays no part."""
        index = self._index
        if not 0 < len(index) < 1 << 31:  # a table's counts have 31 bits
            return True
        entries = index.item_counts[self._needed_items].sum()
        in_tables = tuning.TABLE_NS_PER_HOLDER * holders + tuning.TABLE_NS_PER_CELL * n_cells
        return bool(in_tables > tuning.SORT_NS_PER_ENTRY * entries + tuning.SORT_NS_PER_ROW * len(index))

    def _table(self, scan: Scan, layout: _Layout) -> tuple[Codes, Codes]:
        """A table with a row for each distinct set; and the row of each listed set."""
        # Rows 0 and 1 are for the answers that are no node.
        places = np.concatenate([[0, 1], 1 + np.cumsum(scan.is_listed)]).astype(np.int32)
        has_bits = self._group_of_unit is not None
        by_thread = defaultdict[int, kernel.Table](lambda: kernel.Table(places, self._width, has_bits))

        def add(block: Block, task: BlockTask) -> None:
            by_thread[get_ident()].add_block(scan.plan, block, layout.labels_in(task.block), task)

        scan.run(add, layout.blocks)
        table, *others = (each.finish() for each in by_thread.values() or [by_thread[0]])
        for other in others:
            (np.bitwise_or if has_bits else np.add)(table, other, out=table)
        return table, places.take(scan.answers)

    def _from_tables(self, scan: Scan, listed: Sets, counted: Sets | None) -> GroupCells:
        """Through tables of a bounded size."""

        def cells_of(own: Scan) -> GroupCells:
            table, places = self._table(own, self._unsorted)
            if self._group_of_unit is not None:
                table = kernel.count_marks(table.view(np.uint64), self._group_of_unit, self._n_groups + 1)
            return replace(GroupCells.of_table(table, self._n_groups).take(places), also_counted=own.counts())

        step = max(1, tuning.MOST_TABLE_CELLS // max(self._job.threads, 2) // self._width)
        if np.count_nonzero(scan.is_listed) <= step:
            return cells_of(scan)
        # In the plan's order, so that the sets of one pivot stay together.
        _, examples, numbers = np.unique(scan.answers, return_index=True, return_inverse=True)
        scans = (
            Scan(self._index, listed.take(examples[at : at + step]), None if at else counted, self._job)
            for at in range(0, len(examples), step)
        )
        return GroupCells.joined([*map(cells_of, scans)]).take(numbers)

    def _from_sorted(
        self,
        scan: Scan,
        work_on: Callable[[_Layout], _BlockWork],
        owners: Array,
        n_owners: int,
        n_sums: int,
        with_values: bool = False,
    ) -> GroupCells:
        """Adds up the work on each sorted block, in order, so that sums do not depend on the threads.

        The cells of set i are those that the work gives to `owners[i]`.
        """
        parts = []
        for layout in self._sorted(with_values):
            totals = kernel.CellTotals(n_owners, n_sums)
            for cells in scan.run(work_on(layout), layout.blocks, streamed=True):
                totals.add(cells)
            offsets, groups, counts, sums = totals.finish()
            starts, stops = offsets[:-1], offsets[1:]
            if len(groups):  # The rows in no group were sorted last, as one more group.
                stops = stops - ((stops > starts) & (groups[stops - 1] == self._n_groups))
            parts.append(GroupCells(starts, stops, groups, counts, sums, self._n_groups).take(owners))
        return replace(GroupCells.added(parts), also_counted=scan.counts())

    def _sorted(self, with_values: bool) -> Iterator[_Layout]:
        """The rows in the order of their groups: whole and kept for later calls, or else piece by piece."""
        if self._sort_key is None:
            yield self._unsorted
            return
        index, copies, key = self._index, self._part.sorted_copies, (self._sort_key, with_values)
        blocks, copy = range(len(index.blocks)), copies.entries.get(key)
        # The first copy has only the items needed. A call that needs others gets one with all items.
        items = np.full(index.n_items, copy is not None)
        items[self._needed_items] = True
        if self._sorts_whole:
            serves = copy is not None and (copy.items is None or copy.items[self._needed_items].all())
            yield copies.put(key, copy if copy and serves else self._copy(blocks, items, with_values))
        else:
            step = max(1, len(blocks) * tuning.MOST_SORTED_ENTRIES // (2 * index.n_entries))
            for start in blocks[::step]:
                yield self._copy(blocks[start : start + step], items, with_values)

    def _copy(self, blocks: range, items: Bools, with_values: bool) -> _Layout:
        """Of these blocks and these items, with the rows by group and then by unit."""
        index, job = self._index, self._job
        first, stop = index.block_starts[[blocks.start, blocks.stop]]
        labels = self._unsorted.labels[first:stop]
        order = job.run(lambda: _stable_order(labels), cost=20 * len(labels))
        if self._group_of_unit is not None:  # Units ascend by group, but for those of a missing value.
            order = order[_stable_order(self._group_of_unit[labels[order]])]
        if len(order) == len(index) and (order[1:] > order[:-1]).all():
            return self._unsorted
        codes = np.where(items, np.arange(len(items), dtype=np.int32), np.int32(-1))

        def rows_in(at: int) -> Baskets:
            block = index.blocks[at]
            return block.baskets_with_values(codes) if with_values else Baskets(block.baskets(codes))

        baskets = Baskets.joined(job.map(rows_in, blocks, cost=tuning.SORT_NS_PER_ENTRY * index.n_entries))
        starts = np.array([*range(0, len(order), BLOCK_SIZE), len(order)])
        copied = baskets.blocks(len(items), job, order)
        return _Layout(copied, starts, labels.take(order), order + first, items)


def unit_columns(by: Grouping | None, distinct: str) -> list[str]:
    """The kept columns in which the transactions of one unit agree."""
    return list(dict.fromkeys([*(() if by is None else by.keys), distinct]))


def _stable_order(codes: Array) -> Counts:
    """Sixteen bits at a time, which NumPy sorts by radix."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    if int(codes.max(initial=0)) >> 16:
        order = order[np.argsort((codes[order] >> 16).astype(np.uint16), kind="stable")]
    return order
