"""Some transactions with their kept columns, and the aggregate operation on them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from rulewood._kernels.index.values import RulePlan
from rulewood._runtime.arrays import Bools, Codes, Floats
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate import passes
from rulewood._transactions.aggregate.cache import Cache
from rulewood._transactions.aggregate.cells import Cells
from rulewood._transactions.aggregate.sorted_index import SortedIndex
from rulewood._transactions.groups import Grouping, group_rows, groups_of, weights_of
from rulewood._transactions.index import BlockIndex, plan_spans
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
        self, sets: Sets, by: Grouping | None, weight: str | None, distinct: str | None, job: Job
    ) -> Cells:
        weights = None if weight is None else weights_of(weight, self._column(weight))
        groups, n_groups = self._groups(by, job)

        def batch(span: tuple[int, int]) -> Cells:
            plan = self.index.plan(sets.slice(*span), 1, job)
            cost = 3 * self.index.cost(plan)
            if (
                groups is not None
                and weight is None
                and distinct is None
                and self._may_skip_sorting(by, sets)
            ):
                extra = passes.table_cost(self.index, plan, n_groups, job)
                if self._spend_unsorted(by, sets, extra):
                    return passes.tally_in_table(self.index, plan, groups, n_groups, cost + extra, job)
            rows = self._sorted(by, distinct, sets, job, with_values=False)
            return passes.tally(rows, plan, weights, n_groups, cost, job)

        return self._renumbered(Cells.joined([batch(span) for span in plan_spans(sets)]), by, job)

    def sum_values(
        self, wholes: Sets, in_consequent: Bools, counted: Bools | None, by: Grouping | None, job: Job
    ) -> Cells:
        """`in_consequent` flags codes of `wholes`; `counted` flags the items that make up a basket's value."""
        rows = self._sorted(by, None, wholes, job, with_values=True)
        all_values = None
        if rows.order is not None:
            each = job.map(
                lambda at: self._basket_values(at, counted),
                range(len(self.index.blocks)),
                cost=2 * self.index.n_entries,
            )
            all_values = np.concatenate([np.empty(0), *each])

        def basket_values(block: int) -> Floats:
            return (
                self._basket_values(block, counted) if all_values is None else rows.gather(all_values, block)
            )

        def batch(start: int, stop: int) -> Cells:
            part, flags = (
                wholes.slice(start, stop),
                in_consequent[wholes.offsets[start] : wholes.offsets[stop]],
            )
            rules = RulePlan(
                self.index.plan(part, 1, job), part.offsets, part.codes, flags, self.index.n_items
            )
            cost = 5 * self.index.cost(rules.plan)
            return passes.sum_values(rows, rules, basket_values, self._groups(by, job)[1], cost, job)

        return self._renumbered(Cells.joined([batch(*span) for span in plan_spans(wholes)]), by, job)

    def _column(self, name: str) -> pa.ChunkedArray:
        assert self.kept is not None
        return self.kept[name]

    def _groups(self, by: Grouping | None, job: Job) -> tuple[Codes | None, int]:
        """Each row's group among those that occur here, and their number."""
        if by is None:
            return None, 1
        if by.codes is not None:
            return by.codes, len(by)
        own, codes = self.row_groups(list(by.keys), by.counted, job)
        return codes, len(own)

    def _renumbered(self, cells: Cells, by: Grouping | None, job: Job) -> Cells:
        """With the group numbers that all partitions share."""
        if by is None or cells.n_groups == len(by):
            return cells
        numbers = self.row_groups(list(by.keys), by.counted, job)[0].numbers_in(by)
        return replace(cells, groups=numbers.take(cells.groups), n_groups=len(by))

    def _may_skip_sorting(self, by: Grouping | None, sets: Sets) -> bool:
        rows: SortedIndex | None = self.cache.sorted_indexes.get((_key(by), None, False))
        return rows is None or not rows.holds(sets.codes)

    def _spend_unsorted(self, by: Grouping | None, sets: Sets, cost: float) -> bool:
        """Whether to go without sorting once more: until that has cost as much as sorting would."""
        entries = int(self.index.item_counts[np.unique(sets.codes[sets.codes >= 0])].sum())
        spent = self.cache.unsorted_calls.put(
            _key(by), (self.cache.unsorted_calls.get(_key(by)) or 0.0) + cost
        )
        return bool(spent < 12 * entries + 40 * len(self.index))

    def _sorted(
        self, by: Grouping | None, distinct: str | None, sets: Sets, job: Job, *, with_values: bool
    ) -> SortedIndex:
        """The first copy has only the items of `sets`. A call that needs others gets one with all items."""
        index, key = self.index, (_key(by), distinct, with_values)
        if by is None and distinct is None:
            return SortedIndex(index.blocks, index.block_starts)
        rows: SortedIndex | None = self.cache.sorted_indexes.get(key)
        if rows is not None and rows.holds(sets.codes):
            return rows
        items = np.full(index.n_items, rows is not None and index.n_entries <= _MOST_ENTRIES_SORTED_WHOLE)
        items[sets.codes[sets.codes >= 0]] = True
        groups, _ = self._groups(by, job)
        groups = np.zeros(len(index), np.int32) if groups is None else groups
        units = None if distinct is None else groups_of(self.kept, distinct).codes
        return self.cache.sorted_indexes.put(
            key, SortedIndex.of(index, groups, units, items, with_values, job)
        )

    def _basket_values(self, block: int, counted: Bools | None) -> Floats:
        values: Floats | None = self.cache.basket_values.get(block)
        if values is None:
            values = self.index.blocks[block].basket_values(counted)
            if len(self.index) <= _MOST_BASKET_VALUES_KEPT:
                self.cache.basket_values[block] = values
        return values


def _key(by: Grouping | None) -> Hashable:
    return by if by is None or by.codes is not None else (tuple(by.keys), by.counted is not None)
