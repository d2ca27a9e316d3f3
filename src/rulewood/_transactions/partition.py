"""Some transactions with their kept columns, and the aggregate operation on them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from rulewood._kernels.index.sets import distinct_codes
from rulewood._kernels.index.values import RulePlan
from rulewood._runtime.arrays import Bools, Codes, Floats
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate import passes
from rulewood._transactions.aggregate.cache import Cache
from rulewood._transactions.aggregate.cells import Cells
from rulewood._transactions.aggregate.sorted_index import SortedIndex
from rulewood._transactions.groups import Grouping, group_rows, groups_of, weights_of
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.scan import Scan, plan_spans
from rulewood._transactions.sets import Sets

# Past these sizes, only what a call needs is held in memory.
_MOST_ENTRIES_SORTED_WHOLE = 1 << 27
_MOST_BASKET_VALUES_KEPT = 1 << 24


@dataclass(frozen=True, eq=False)
class Partition:
    """All the transactions of one machine, or a part of those on a cluster."""

    index: BlockIndex
    kept: pa.Table | None = None  # a row per transaction
    cache: Cache = field(default_factory=Cache)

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
            return passes.tally(self._sorted(by, distinct, needed, job, with_values=False), scan, weights)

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
            return passes.sum_values(rows, scan, rules, basket_values)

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
        cost = passes.table_cost(self.index, scan, n_groups, job)
        spent = self.cache.unsorted_costs.put(
            _key(by), (self.cache.unsorted_costs.get(_key(by)) or 0.0) + cost
        )
        if spent < 12 * self.index.item_counts[needed].sum() + 40 * len(self.index):
            return passes.tally_in_table(self.index, scan, groups, n_groups, cost)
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
