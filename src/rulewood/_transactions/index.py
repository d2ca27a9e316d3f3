"""Tidsets stored block by block, under item codes and row positions: no labels and no ids."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from threading import get_ident
from typing import TypeVar

import numpy as np

from rulewood._kernels.index import blocks as block_kernel
from rulewood._kernels.index.count import count_block
from rulewood._kernels.index.plan import Plan
from rulewood._runtime.arrays import Array, Bools, Codes, Counts
from rulewood._runtime.job import Job
from rulewood._transactions.block import BLOCK_BITS, BLOCK_SIZE, Block
from rulewood._transactions.sets import Sets

Result = TypeVar("Result")

# Below this many entries, or words to intersect, a thread costs more than it saves.
_FEW_ENTRIES = 200_000
_FEW_WORDS = 2_000_000
_ENTRIES_PER_TASK = 1 << 20
_CODES_PER_PLAN = 1 << 23


@dataclass(frozen=True, eq=False)
class BlockIndex:
    """`blocks` may be lazy, as a mapped file's are: reach one by position, in the task that uses it."""

    blocks: Sequence[Block]
    block_starts: Counts  # each block's first row, then the number of rows
    item_counts: Counts
    checksums: tuple[int, ...]

    @classmethod
    def from_blocks(cls, blocks: Sequence[Block], n_items: int) -> "BlockIndex":
        item_counts = np.zeros(n_items, np.int64)
        for block in blocks:
            block.add_counts_to(item_counts)
        starts = np.cumsum([0, *(block.size for block in blocks)], dtype=np.int64)
        return cls(blocks, starts, item_counts, tuple(block.checksum() for block in blocks))

    @classmethod
    def from_baskets(cls, baskets: Sets, n_items: int, job: Job) -> "BlockIndex":
        """Codes may repeat and come in any order; negative ones are no item."""

        def build(start: int) -> Block:
            return Block.from_baskets(baskets.slice(start, start + BLOCK_SIZE), n_items)

        small = len(baskets) + len(baskets.codes) < _FEW_ENTRIES
        return cls.from_blocks(job.map(build, range(0, len(baskets), BLOCK_SIZE), small=small), n_items)

    @classmethod
    def from_entries(cls, rows: Array, codes: Codes, n: int, n_items: int, job: Job) -> "BlockIndex":
        """Transaction `rows[i]` (int32 or int64, below `n`) holds `codes[i]`, in any order.

        An entry with a negative row or code is left out.
        """
        small = n + len(rows) < _FEW_ENTRIES
        edges, block_rows, block_codes = _grouped_by_block(rows, codes, -(-n // BLOCK_SIZE), job)

        def build(position: int) -> Block:
            span = slice(edges[position], edges[position + 1])
            size = min(BLOCK_SIZE, n - position * BLOCK_SIZE)
            baskets = Sets(*block_kernel.group_by_row(block_rows[span], block_codes[span], size))
            return Block.from_baskets(baskets, n_items)

        return cls.from_blocks(job.map(build, range(len(edges) - 1), small=small), n_items)

    def __len__(self) -> int:
        return int(self.block_starts[-1])

    @property
    def n_items(self) -> int:
        return len(self.item_counts)

    @property
    def n_entries(self) -> int:
        return int(self.item_counts.sum())

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)

    def each_block(self, work: Callable[[Block, int], Result], job: Job) -> Iterator[Result]:
        """`work(block, its first row)` on threads, in block order."""
        small = len(self) + self.n_entries < _FEW_ENTRIES
        starts = self.block_starts
        return job.stream(
            lambda at: work(self.blocks[at], int(starts[at])), range(len(self.blocks)), small=small
        )

    def is_quick(self, n_sets: int) -> bool:
        """Whether counting this many sets is too little work for a thread."""
        return n_sets * (len(self) // 64 + 50) + self.n_entries < _FEW_WORDS

    def count(self, sets: Sets, job: Job) -> Counts:
        """How many transactions hold each set; a negative code is an item that none holds."""
        # Batches bound the memory of a plan, and the time for which making one is deaf to Ctrl-C.
        edges = np.searchsorted(sets.offsets, range(_CODES_PER_PLAN, len(sets.codes), _CODES_PER_PLAN))
        spans = pairwise([0, *edges, len(sets)])
        return np.concatenate([self._count_batch(sets.slice(*span), job) for span in spans])

    def _count_batch(self, sets: Sets, job: Job) -> Counts:
        plan = Plan(sets.offsets, sets.codes, self.item_counts, 2)
        small = self.is_quick(plan.n_nodes)
        # With few blocks, threads share a block's itemsets instead.
        shares = 1 if small else min(job.threads, -(-2 * job.threads // max(len(self.blocks), 1)))
        by_thread: dict[int, Counts] = defaultdict(lambda: np.zeros(plan.n_nodes, np.int64))

        def count_share(task: int) -> None:
            count_block(
                plan, self.blocks[task // shares], by_thread[get_ident()], job.stop, task % shares, shares
            )

        job.map(count_share, range(len(self.blocks) * shares if plan.n_nodes else 0), small=small)
        return self.answers(plan, sum(by_thread.values(), np.zeros(plan.n_nodes, np.int64)))

    def answers(self, plan: Plan, node_counts: Counts) -> Counts:
        """The count of each set that the plan was made of."""
        return np.concatenate([[0, len(self)], node_counts, self.item_counts]).take(plan.answers)

    def baskets(self, job: Job, new_codes: Codes | None = None) -> Sets:
        """Every transaction, with item c as `new_codes[c]` (left out if negative), in the order of c."""
        codes = np.arange(self.n_items, dtype=np.int32) if new_codes is None else new_codes
        return Sets.joined(list(self.each_block(lambda block, _: block.baskets(codes), job)))

    def rows_with(self, codes: Codes, job: Job) -> Counts:
        """The rows that hold every one of these items."""
        found = self.each_block(lambda block, start: block.rows_with(codes) + start, job)
        return np.concatenate([np.empty(0, np.int64), *found])

    def filter(self, mask: Bools, job: Job) -> "BlockIndex":
        codes = np.arange(self.n_items, dtype=np.int32)

        def kept(block: Block, start: int) -> Sets:
            rows = np.flatnonzero(mask[start : start + block.size])
            return block.baskets(codes).take(rows) if len(rows) else Sets.joined([])

        full = job.stream(
            lambda baskets: Block.from_baskets(baskets, self.n_items),
            in_block_sizes(self.each_block(kept, job)),
            small=len(self) + self.n_entries < _FEW_ENTRIES,
        )
        return BlockIndex.from_blocks(list(full), self.n_items)


def in_block_sizes(parts: Iterator[Sets]) -> Iterator[Sets]:
    """The same baskets, cut anew into full blocks and a last one."""
    waiting: list[Sets] = []
    n_waiting = 0
    for part in parts:
        waiting.append(part)
        n_waiting += len(part)
        if n_waiting >= BLOCK_SIZE:
            baskets, full = Sets.joined(waiting), n_waiting - n_waiting % BLOCK_SIZE
            yield from (baskets.slice(start, start + BLOCK_SIZE) for start in range(0, full, BLOCK_SIZE))
            waiting, n_waiting = [baskets.slice(full, n_waiting)], n_waiting - full
    if n_waiting:
        yield Sets.joined(waiting)


def _grouped_by_block(rows: Array, codes: Codes, n_blocks: int, job: Job) -> tuple[Counts, Array, Codes]:
    """A counting sort of entries by block, so that sorting them by row can then stay in cache."""
    step = max(_ENTRIES_PER_TASK, 256 * n_blocks)
    spans = [slice(start, start + step) for start in range(0, max(len(rows), 1), step)]
    small = len(rows) < _FEW_ENTRIES
    sizes = np.array(
        job.map(lambda span: block_kernel.sizes(rows[span], BLOCK_BITS, n_blocks), spans, small=small)
    )
    edges = np.concatenate([[0], np.cumsum(sizes.sum(axis=0))])
    cursors = edges[:-1] + np.cumsum(sizes, axis=0) - sizes
    block_rows, block_codes = np.empty(edges[-1], np.uint16), np.empty(edges[-1], np.int32)

    def scatter(at: int) -> None:
        block_kernel.scatter(
            rows[spans[at]], codes[spans[at]], BLOCK_BITS, cursors[at], block_rows, block_codes
        )

    job.map(scatter, range(len(spans)), small=small)
    return edges, block_rows, block_codes
