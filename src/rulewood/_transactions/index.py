"""Tidsets stored block by block, under item codes and row positions: no labels and no ids."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from rulewood._kernels.index.count import count_block
from rulewood._kernels.index.holders import list_holders
from rulewood._kernels.index.plan import Plan
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._transactions.baskets import BLOCK_SIZE, Baskets, EntriesByBlock, in_block_sizes
from rulewood._transactions.block import Block
from rulewood._transactions.scan import BlockTask, Scan, counts_by_answer, plan_spans
from rulewood._transactions.sets import Sets

Result = TypeVar("Result")

_NS_PER_ENTRY = 15


@dataclass(frozen=True, eq=False)
class BlockIndex:
    """`blocks` may be lazy, as a mapped file's are: reach one by position, in the task that uses it."""

    blocks: Sequence[Block]
    block_starts: Counts  # each block's first row, then the number of rows
    item_counts: Counts
    checksums: tuple[int, ...]
    value_checksums: tuple[int, ...] | None = None  # None where there are no values

    @classmethod
    def from_blocks(cls, blocks: Sequence[Block], n_items: int, has_values: bool = False) -> "BlockIndex":
        """`has_values` matters only where there is no block to tell."""
        item_counts = np.zeros(n_items, np.int64)
        for block in blocks:
            block.add_counts_to(item_counts)
        starts = np.cumsum([0, *(block.size for block in blocks)], dtype=np.int64)
        has_values = blocks[0].values is not None if blocks else has_values
        value_checksums = tuple(block.values_checksum() for block in blocks) if has_values else None
        return cls(blocks, starts, item_counts, tuple(block.checksum() for block in blocks), value_checksums)

    @classmethod
    def from_baskets(
        cls, baskets: Sets, n_items: int, job: Job, values: Floats | None = None
    ) -> "BlockIndex":
        """Codes may come in any order; negative ones are no item. A repeated item's values add up."""
        whole = Baskets(baskets, values)

        def build(start: int) -> Block:
            part = whole.slice(start, start + BLOCK_SIZE)
            return Block.from_baskets(part.sets, n_items, part.values)

        cost = _NS_PER_ENTRY * (len(baskets) + len(baskets.codes))
        blocks = job.map(build, range(0, len(baskets), BLOCK_SIZE), cost=cost)
        return cls.from_blocks(blocks, n_items, values is not None)

    @classmethod
    def from_entries(
        cls, rows: Array, codes: Codes, n: int, n_items: int, job: Job, values: Floats | None = None
    ) -> "BlockIndex":
        """Transaction `rows[i]` (int32 or int64, below `n`) holds `codes[i]`, in any order.

        An entry with a negative row or code is left out. A repeated item's values add up in the order given.
        """
        if values is not None and len(values) != len(codes):
            raise ValueError("there must be a value for each code")
        entries = EntriesByBlock(rows, codes, values, n, job)

        def build(position: int) -> Block:
            part = entries.baskets(position)
            return Block.from_baskets(part.sets, n_items, part.values)

        blocks = job.map(build, range(entries.n_blocks), cost=_NS_PER_ENTRY * (n + len(rows)))
        return cls.from_blocks(blocks, n_items, values is not None)

    def __len__(self) -> int:
        return int(self.block_starts[-1])

    @property
    def n_items(self) -> int:
        return len(self.item_counts)

    @property
    def n_entries(self) -> int:
        return int(self.item_counts.sum())

    @property
    def has_values(self) -> bool:
        return self.value_checksums is not None

    @property
    def _pass_cost(self) -> float:
        return _NS_PER_ENTRY * (len(self) + self.n_entries)

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)

    def each_block(self, work: Callable[[Block, int], Result], job: Job) -> Iterator[Result]:
        """`work(block, its first row)` on threads, in block order."""
        starts = self.block_starts
        return job.stream(
            lambda at: work(self.blocks[at], int(starts[at])), range(len(self.blocks)), cost=self._pass_cost
        )

    def count(self, sets: Sets, job: Job) -> Counts:
        """How many transactions hold each set; a negative code is an item that none holds."""
        return np.concatenate([self._count_batch(sets.slice(*span), job) for span in plan_spans(sets)])

    def _count_batch(self, sets: Sets, job: Job) -> Counts:
        scan = self.scan(None, sets, job)

        def count(task: BlockTask) -> None:
            count_block(scan.plan, self.blocks[task.block], task.counts, task.stop, task.share, task.shares)

        scan.map(count, len(self.blocks) if scan.plan.n_nodes else 0)
        return scan.counts()

    def scan(self, listed: Sets | None, counted: Sets | None, job: Job) -> Scan:
        return Scan(listed, counted, self.item_counts, len(self), job)

    def answers(self, plan: Plan, node_counts: Counts) -> Counts:
        """The count of each set that the plan was made of."""
        return counts_by_answer(plan, node_counts, len(self)).take(plan.answers)

    def sets_held(self, sets: Sets, job: Job, unless: Sets | None = None) -> Sets:
        """For each transaction, the ascending positions i where it holds `sets[i]` and not `unless[i]`.

        `count` tells beforehand how many that will be.
        """
        held = self._each_holders(sets, unless, lambda holders, block, _: holders.transposed(block.size), job)
        return Sets.joined(list(held))

    def rows_with(self, codes: Codes, job: Job) -> Counts:
        """The rows that hold every one of these items."""
        one = Sets.of_sizes(np.array([len(codes)]), codes)
        found = self._each_holders(one, None, lambda holders, _, start: holders.codes + np.int64(start), job)
        return np.concatenate([np.empty(0, np.int64), *found])

    def _each_holders(
        self, sets: Sets, unless: Sets | None, work: Callable[[Sets, Block, int], Result], job: Job
    ) -> Iterator[Result]:
        """`work(each set's rows in the block, the block, its first row)` on threads, in block order."""
        scan = self.scan(sets if unless is None else Sets.joined([sets, unless]), None, job)
        wanted = scan.listed[: len(sets)]
        unwanted = np.zeros_like(wanted) if unless is None else scan.listed[len(sets) :]

        def in_block(task: BlockTask) -> Result:
            block = self.blocks[task.block]
            holders = Sets(*list_holders(scan.plan, block, wanted, unwanted, task))
            return work(holders, block, int(self.block_starts[task.block]))

        return scan.stream(in_block, len(self.blocks), len(self) * len(sets) / 256, whole_blocks=True)

    def baskets(self, job: Job, new_codes: Codes | None = None) -> Sets:
        """Every transaction, with item c as `new_codes[c]` (left out if negative), in the order of c."""
        codes = np.arange(self.n_items, dtype=np.int32) if new_codes is None else new_codes
        return Sets.joined(list(self.each_block(lambda block, _: block.baskets(codes), job)))

    def baskets_with_values(self, job: Job, new_codes: Codes | None = None) -> Baskets:
        codes = np.arange(self.n_items, dtype=np.int32) if new_codes is None else new_codes
        nothing = Baskets(Sets.joined([]), np.empty(0) if self.has_values else None)
        return Baskets.joined(
            list(self.each_block(lambda block, _: block.baskets_with_values(codes), job)) or [nothing]
        )

    def filter(self, mask: Bools, job: Job) -> "BlockIndex":
        codes = np.arange(self.n_items, dtype=np.int32)

        def kept(block: Block, start: int) -> Baskets:
            rows = np.flatnonzero(mask[start : start + block.size])
            return block.baskets_with_values(codes).take(rows) if len(rows) else Baskets.joined([])

        full = job.stream(
            lambda baskets: Block.from_baskets(baskets.sets, self.n_items, baskets.values),
            in_block_sizes(self.each_block(kept, job)),
            cost=self._pass_cost,
        )
        return BlockIndex.from_blocks(list(full), self.n_items, self.has_values)
