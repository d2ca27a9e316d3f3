"""Tidsets stored block by block, under item codes and row positions: no labels and no ids."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from threading import get_ident
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulewood._kernels.index import blocks as kernel
from rulewood._kernels.index.aggregate import list_holders
from rulewood._kernels.index.count import Plan, count_block
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats
from rulewood._runtime.job import Job, is_cheap
from rulewood._transactions.sets import Sets

# Few enough rows that a hundred bitsets stay in the L2 cache while every itemset is counted.
BLOCK_BITS = 15
BLOCK_SIZE = 1 << BLOCK_BITS

_ENTRIES_PER_TASK = 1 << 20


@dataclass(frozen=True, eq=False)
class Baskets:
    sets: Sets
    values: Floats | None = None  # one for each of `sets.codes`

    @classmethod
    def joined(cls, parts: Sequence["Baskets"]) -> "Baskets":
        """One part after another. Either all of those that hold anything have values, or none has."""
        values = [part.values for part in parts if part.values is not None]
        return cls(Sets.joined([part.sets for part in parts]), np.concatenate(values) if values else None)

    def __len__(self) -> int:
        return len(self.sets)

    def slice(self, start: int, stop: int) -> "Baskets":
        first, last = self.sets.offsets[[start, min(stop, len(self))]]
        return Baskets(self.sets.slice(start, stop), None if self.values is None else self.values[first:last])

    def take(self, positions: Array) -> "Baskets":
        if self.values is None:
            return Baskets(self.sets.take(positions))
        # The kernel moves 4-byte words, of which a value is two.
        halves = Sets(2 * self.sets.offsets, self.values.view(np.int32)).take(positions)
        return Baskets(self.sets.take(positions), halves.codes.view(np.float64))


def in_block_sizes(parts: Iterator[Baskets]) -> Iterator[Baskets]:
    """The same baskets, cut anew into full blocks and a last one."""
    waiting: list[Baskets] = []
    n_waiting = 0
    for part in parts:
        waiting.append(part)
        n_waiting += len(part)
        if n_waiting >= BLOCK_SIZE:
            baskets, full = Baskets.joined(waiting), n_waiting - n_waiting % BLOCK_SIZE
            yield from (baskets.slice(start, start + BLOCK_SIZE) for start in range(0, full, BLOCK_SIZE))
            waiting, n_waiting = [baskets.slice(full, n_waiting)], n_waiting - full
    if n_waiting:
        yield Baskets.joined(waiting)


class EntriesByBlock:
    """(row, code, value) entries after a counting sort by block, so that sorting by row stays in cache."""

    def __init__(self, rows: Array, codes: Codes, values: Floats | None, n: int, job: Job) -> None:
        self.n_blocks, self._n = -(-n // BLOCK_SIZE), n
        step = max(_ENTRIES_PER_TASK, 256 * self.n_blocks)
        spans = [slice(start, start + step) for start in range(0, max(len(rows), 1), step)]
        sizes = np.array(
            job.map(
                lambda span: kernel.entries_by_block(rows[span], BLOCK_BITS, self.n_blocks),
                spans,
                cost=len(rows),
            )
        )
        self._edges: Counts = np.concatenate([[0], np.cumsum(sizes.sum(axis=0))])
        cursors = self._edges[:-1] + np.cumsum(sizes, axis=0) - sizes
        self._rows, self._codes = np.empty(self._edges[-1], np.uint16), np.empty(self._edges[-1], np.int32)
        self._values = None if values is None else np.empty(self._edges[-1])

        def scatter(at: int) -> None:
            span = spans[at]
            moved = (None if values is None else values[span]), self._values
            kernel.scatter(rows[span], codes[span], BLOCK_BITS, cursors[at], self._rows, self._codes, *moved)

        job.map(scatter, range(len(spans)), cost=5 * len(rows))

    def baskets(self, block: int) -> Baskets:
        span = slice(self._edges[block], self._edges[block + 1])
        size = min(BLOCK_SIZE, self._n - block * BLOCK_SIZE)
        values = None if self._values is None else self._values[span]
        offsets, codes, values = kernel.group_by_row(self._rows[span], self._codes[span], values, size)
        return Baskets(Sets(offsets, codes), values)


class Block(NamedTuple):
    """At most 65,536 transactions (rows), with a directory of only the items they hold.

    An item is in one of two ascending directories: as a bitset where that is smaller, else as a list.
    """

    size: int
    dense_items: Codes
    dense_counts: Codes
    bitsets: NDArray[np.uint64]  # (dense items, ceil(size / 64)); the bits past `size` are 0
    sparse_items: Codes
    starts: Counts  # sparse item i is in the rows `lists[starts[i]:starts[i + 1]]`, ascending
    lists: NDArray[np.uint16]
    values: Floats | None = None  # one per entry: each dense item's by row, then those of `lists`

    @classmethod
    def from_baskets(cls, baskets: Sets, n_items: int, values: Floats | None = None) -> "Block":
        """Codes may come in any order; negative ones are no item. A repeated item's values add up."""
        return cls(len(baskets), *kernel.build(baskets.offsets, baskets.codes, n_items, values))

    @property
    def n_entries(self) -> int:
        return int(self.dense_counts.sum()) + len(self.lists)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[1:] if array is not None)

    def checksum(self) -> int:
        """Of everything but the values."""
        crc = self.size
        for array in self[1:-1]:
            crc = zlib.crc32(array.reshape(-1).data, crc)
        return crc

    def values_checksum(self) -> int:
        return 0 if self.values is None else zlib.crc32(self.values.data)

    def add_counts_to(self, item_counts: Counts) -> None:
        item_counts[self.dense_items] += self.dense_counts
        item_counts[self.sparse_items] += np.diff(self.starts)

    def baskets(self, new_codes: Codes) -> Sets:
        """The rows, with item c as `new_codes[c]` (left out if negative), in the order of c."""
        offsets, codes, _ = kernel.baskets(self, new_codes, False)
        return Sets(offsets, codes)

    def baskets_with_values(self, new_codes: Codes) -> Baskets:
        offsets, codes, values = kernel.baskets(self, new_codes, self.values is not None)
        return Baskets(Sets(offsets, codes), values)

    def basket_values(self, counted: Bools | None = None) -> Floats:
        """The sum of each row's values. `counted` has a flag for each item, and is by default all."""
        return kernel.basket_values(self, counted)

    def basket_sizes(self, counted: Bools) -> Codes:
        return kernel.basket_sizes(self, counted)


Result = TypeVar("Result")

_CODES_PER_PLAN = 1 << 23
_PLAN_NS_PER_CODE = 25


class BlockTask(NamedTuple):
    """In one block, every `shares`-th group of the plan from `share` on."""

    block: int
    share: int
    shares: int
    counts: Counts  # by node; only this thread adds to them
    stop: Codes


class Scan:
    """Finds the holders of the `listed` sets, and counts the `counted` ones."""

    def __init__(
        self, listed: Sets | None, counted: Sets | None, item_counts: Counts, n: int, job: Job
    ) -> None:
        sets = Sets.joined([part for part in (listed, counted) if part is not None])
        n_listed, cost = 0 if listed is None else len(listed), _PLAN_NS_PER_CODE * len(sets.codes)
        n_tasks = 1 if is_cheap(cost) else job.threads
        self.plan = plan = Plan(
            sets.offsets, sets.codes, item_counts, n_listed, partial(job.map, cost=cost), n_tasks
        )
        self.listed, self._counted = plan.answers[:n_listed], plan.answers[n_listed:]
        # Roughly the nanoseconds on one thread.
        self.cost = (plan.n_nodes * (n / 256 + 20) + 2 * float(plan.rank_counts.sum()) + n) * (
            3 if n_listed else 1
        )
        self._n, self._job = n, job
        self._by_thread: dict[int, Counts] = defaultdict(lambda: np.zeros(plan.n_nodes, np.int64))

    @cached_property
    def is_listed(self) -> Bools:
        """For each node."""
        return np.asarray(self.plan.wanted) > 1

    def map(self, work: Callable[[BlockTask], object], n_blocks: int) -> None:
        self._job.map(partial(self._run, work), self._shares(n_blocks, is_cheap(self.cost)), cost=self.cost)

    def stream(
        self,
        work: Callable[[BlockTask], Result],
        n_blocks: int,
        extra_cost: float = 0,
        *,
        whole_blocks: bool = False,
    ) -> Iterator[Result]:
        """The results in block order."""
        cost = self.cost + extra_cost
        shares = self._shares(n_blocks, whole_blocks or is_cheap(cost))
        return self._job.stream(partial(self._run, work), shares, cost=cost)

    def counts(self) -> Counts:
        """Of the counted sets, once every block is done."""
        node_counts = sum(self._by_thread.values(), np.zeros(self.plan.n_nodes, np.int64))
        return counts_by_answer(self.plan, node_counts, self._n).take(self._counted)

    def _shares(self, n_blocks: int, whole_blocks: bool) -> list[tuple[int, int, int]]:
        """With few blocks, threads share a block's itemsets."""
        shares = 1 if whole_blocks else min(self._job.threads, -(-2 * self._job.threads // max(n_blocks, 1)))
        return [(block, share, shares) for block in range(n_blocks) for share in range(shares)]

    def _run(self, work: Callable[[BlockTask], Result], share: tuple[int, int, int]) -> Result:
        return work(BlockTask(*share, self._by_thread[get_ident()], self._job.stop))


def counts_by_answer(plan: Plan, node_counts: Counts, n: int) -> Counts:
    return np.concatenate([[0, n], node_counts, plan.rank_counts])


def plan_spans(sets: Sets) -> list[tuple[int, int]]:
    """Batches bound the memory of a plan, and the time for which making one is deaf to Ctrl-C."""
    edges = np.searchsorted(sets.offsets, range(_CODES_PER_PLAN, len(sets.codes), _CODES_PER_PLAN))
    return list(pairwise([0, *edges.tolist(), len(sets)]))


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
