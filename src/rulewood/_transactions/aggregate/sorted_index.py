"""A copy of an index with its rows sorted by group, in which a group's count is that of a run of bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Codes, Counts
from rulewood._runtime.job import Job
from rulewood._transactions.baskets import BLOCK_SIZE, Baskets
from rulewood._transactions.block import Block
from rulewood._transactions.index import BlockIndex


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
