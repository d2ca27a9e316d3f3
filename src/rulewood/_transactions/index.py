"""Tidsets stored block by block, under item codes and row positions: no labels and no ids."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats
from rulewood._runtime.job import Job, is_cheap
from rulewood._transactions.sets import Sets

Result = TypeVar("Result")

# Few enough rows that a hundred bitsets stay in the L2 cache while every itemset is counted.
BLOCK_BITS = 15
BLOCK_SIZE = 1 << BLOCK_BITS


@dataclass(frozen=True, eq=False)
class Baskets:
    """Transactions row by row."""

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

    def block(self, n_items: int) -> "Block":
        """Codes may come in any order; negative ones are no item. A repeated item's values add up."""
        return Block(len(self), *kernel.build(self.sets.offsets, self.sets.codes, n_items, self.values))

    def blocks(self, n_items: int, job: Job, rows: Array | None = None) -> list["Block"]:
        """Full blocks and a last one: of all rows, or of these in this order."""

        def build(start: int) -> Block:
            stop = start + BLOCK_SIZE
            return (self.slice(start, stop) if rows is None else self.take(rows[start:stop])).block(n_items)

        starts = range(0, len(self if rows is None else rows), BLOCK_SIZE)
        return job.map(build, starts, cost=tuning.BLOCK_NS_PER_ENTRY * (len(self) + len(self.sets.codes)))


class Block(NamedTuple):
    """At most 65,536 transactions (rows) item by item, with a directory of only the items they hold.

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
    # Worked out by `checksummed`, which a block that is never stored can do without.
    checksum: int | None = None  # of the size and the arrays above `values`
    values_checksum: int | None = None

    @property
    def n_entries(self) -> int:
        return int(self.dense_counts.sum()) + len(self.lists)

    def add_counts_to(self, item_counts: Counts) -> None:
        item_counts[self.dense_items] += self.dense_counts
        item_counts[self.sparse_items] += np.diff(self.starts)

    def checksummed(self) -> "Block":
        """With those of its checksums that it lacks."""
        checksum, of_values = self.checksum, self.values_checksum
        if checksum is None:
            checksum = self.size
            for array in self[1:7]:
                checksum = zlib.crc32(array.reshape(-1).data, checksum)
        if of_values is None:
            of_values = 0 if self.values is None else zlib.crc32(self.values.data)
        return self._replace(checksum=checksum, values_checksum=of_values)

    def recoded(self, new_codes: Codes) -> "Block":
        """With item c as `new_codes[c]`, which must keep the items' order."""
        dense, sparse = new_codes.take(self.dense_items), new_codes.take(self.sparse_items)
        if (dense == self.dense_items).all() and (sparse == self.sparse_items).all():
            return self
        return self._replace(dense_items=dense, sparse_items=sparse, checksum=None)

    def baskets(self, new_codes: Codes) -> Sets:
        """The rows, with item c as `new_codes[c]` (left out if negative), in the order of c."""
        return Sets(*kernel.baskets(self, new_codes, False)[:2])

    def baskets_with_values(self, new_codes: Codes) -> Baskets:
        offsets, codes, values = kernel.baskets(self, new_codes, self.values is not None)
        return Baskets(Sets(offsets, codes), values)

    def basket_values(self, counted: Bools | None = None) -> Floats:
        """The sum of each row's values. `counted` has a flag for each item, and is by default all."""
        return kernel.basket_values(self, counted)

    def basket_sizes(self, counted: Bools) -> Codes:
        return kernel.basket_sizes(self, counted)


@dataclass(frozen=True, eq=False)
class BlockIndex:
    """`blocks` may be lazy, as a mapped file's are: reach one by position, in the task that uses it."""

    blocks: Sequence[Block]
    block_starts: Counts  # each block's first row, then the number of rows
    item_counts: Counts
    checksums: tuple[int | None, ...]  # of each block, known without reading it
    value_checksums: tuple[int | None, ...] | None = None  # None where there are no values

    @classmethod
    def from_blocks(cls, blocks: Iterable[Block], n_items: int, has_values: bool = False) -> "BlockIndex":
        blocks, item_counts = [block.checksummed() for block in blocks], np.zeros(n_items, np.int64)
        for block in blocks:
            block.add_counts_to(item_counts)
        starts = np.cumsum([0, *(block.size for block in blocks)], dtype=np.int64)
        checksums = tuple(block.checksum for block in blocks)
        of_values = tuple(block.values_checksum for block in blocks) if has_values else None
        return cls(blocks, starts, item_counts, checksums, of_values)

    @classmethod
    def from_baskets(
        cls, baskets: Sets, n_items: int, job: Job, values: Floats | None = None
    ) -> "BlockIndex":
        """As in `Baskets.block`, codes may be untidy."""
        return cls.from_blocks(Baskets(baskets, values).blocks(n_items, job), n_items, values is not None)

    @classmethod
    def from_entries(
        cls, rows: Array, codes: Codes, n: int, n_items: int, job: Job, values: Floats | None = None
    ) -> "BlockIndex":
        """Transaction `rows[i]` (int32 or int64, below `n`) holds `codes[i]`, in any order.

        An entry with a negative row or code is left out. A repeated item's values add up in the order given.
        """
        if values is not None and len(values) != len(codes):
            raise ValueError("there must be a value for each code")
        # A counting sort by block comes first, so that sorting by row stays in the cache.
        n_blocks = -(-n // BLOCK_SIZE)
        step = max(tuning.SCATTER_TASK_ENTRIES, 256 * n_blocks)
        spans = [slice(start, start + step) for start in range(0, max(len(rows), 1), step)]
        sizes = job.map(
            lambda span: kernel.entries_by_block(rows[span], BLOCK_BITS, n_blocks), spans, cost=len(rows)
        )
        edges = np.append(0, np.cumsum(np.sum(sizes, axis=0)))
        cursors = edges[:-1] + np.cumsum(sizes, axis=0) - sizes  # by span and block
        block_rows, block_codes = np.empty(edges[-1], np.uint16), np.empty(edges[-1], np.int32)
        block_values = None if values is None else np.empty(edges[-1])

        def scatter(task: int) -> None:
            span = spans[task]
            moved = (None if values is None else values[span]), block_values
            kernel.scatter(
                rows[span], codes[span], BLOCK_BITS, cursors[task], block_rows, block_codes, *moved
            )

        def build(block: int) -> Block:
            span, size = slice(edges[block], edges[block + 1]), min(BLOCK_SIZE, n - block * BLOCK_SIZE)
            own = None if block_values is None else block_values[span]
            offsets, items, own = kernel.group_by_row(block_rows[span], block_codes[span], own, size)
            return Baskets(Sets(offsets, items), own).block(n_items)

        job.map(scatter, range(len(spans)), cost=5 * len(rows))
        blocks = job.map(build, range(n_blocks), cost=tuning.BLOCK_NS_PER_ENTRY * (n + len(rows)))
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
    def nbytes(self) -> int:
        return sum(array.nbytes for block in self.blocks for array in block if isinstance(array, np.ndarray))

    @property
    def _pass_cost(self) -> float:
        return tuning.BLOCK_NS_PER_ENTRY * (len(self) + self.n_entries)

    def each_block(self, work: Callable[[Block, int], Result], job: Job) -> Iterator[Result]:
        """`work(block, its first row)` on threads, in block order."""
        starts, positions = self.block_starts.tolist(), range(len(self.blocks))
        return job.stream(lambda at: work(self.blocks[at], starts[at]), positions, cost=self._pass_cost)

    def count(self, sets: Sets, job: Job) -> Counts:
        """How many transactions hold each set; a negative code is an item that none holds."""
        return np.concatenate([Scan(self, None, sets.slice(*span), job).count() for span in plan_spans(sets)])

    def answers(self, plan: Plan, node_counts: Counts) -> Counts:
        """The count of each set that the plan was made of."""
        return np.concatenate([[0, len(self)], node_counts, plan.rank_counts]).take(plan.answers)

    def sets_held(self, sets: Sets, job: Job, unless: Sets | None = None) -> Sets:
        """For each transaction, the ascending positions i where it holds `sets[i]` and not `unless[i]`."""
        held = self.each_holders(sets, unless, lambda holders, block, _: holders.transposed(block.size), job)
        return Sets.joined(list(held))

    def rows_with(self, codes: Codes, job: Job) -> Counts:
        """The rows that hold every one of these items."""
        one = Sets.of_sizes(np.array([len(codes)]), codes)
        found = self.each_holders(one, None, lambda holders, _, start: holders.codes + np.int64(start), job)
        return np.concatenate([np.empty(0, np.int64), *found])

    def each_holders(
        self, sets: Sets, unless: Sets | None, work: Callable[[Sets, Block, int], Result], job: Job
    ) -> Iterable[Result]:
        """`work(each set's rows in the block, the block, its first row)` on threads, in block order."""
        scan = Scan(self, sets if unless is None else Sets.joined([sets, unless]), None, job)
        scan.cost += len(self) * len(sets) / 256
        wanted = scan.answers[: len(sets)]
        unwanted = np.zeros_like(wanted) if unless is None else scan.answers[len(sets) :]

        def in_block(block: Block, task: BlockTask) -> Result:
            holders = Sets(*list_holders(scan.plan, block, wanted, unwanted, task))
            return work(holders, block, int(self.block_starts[task.block]))

        return scan.run(in_block, self.blocks, streamed=True, whole_blocks=True)

    def baskets(self, job: Job, new_codes: Codes | None = None) -> Sets:
        """Every transaction, with item c as `new_codes[c]` (left out if negative), in the order of c."""
        codes = np.arange(self.n_items, dtype=np.int32) if new_codes is None else new_codes
        return Sets.joined(list(self.each_block(lambda block, _: block.baskets(codes), job)))

    def baskets_with_values(self, job: Job) -> Baskets:
        codes = np.arange(self.n_items, dtype=np.int32)
        parts = list(self.each_block(lambda block, _: block.baskets_with_values(codes), job))
        return Baskets.joined(parts or [Baskets(Sets.joined([]), np.empty(0) if self.has_values else None)])

    def filter(self, mask: Bools, job: Job) -> "BlockIndex":
        codes = np.arange(self.n_items, dtype=np.int32)

        def kept(block: Block, start: int) -> Baskets:
            rows = np.flatnonzero(mask[start : start + block.size])
            return block.baskets_with_values(codes).take(rows) if len(rows) else Baskets.joined([])

        full = _in_block_sizes(self.each_block(kept, job))
        blocks = job.stream(lambda baskets: baskets.block(self.n_items), full, cost=self._pass_cost)
        return BlockIndex.from_blocks(blocks, self.n_items, self.has_values)


def _in_block_sizes(parts: Iterator[Baskets]) -> Iterator[Baskets]:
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


class BlockTask(NamedTuple):
    """In one block, every `shares`-th group of the plan from `share` on."""

    block: int
    share: int
    shares: int
    counts: Counts  # by node; only this thread adds to them
    stop: Codes


class Scan:
    """One pass over an index, which finds the holders of the `listed` sets and counts the `counted` ones."""

    def __init__(self, index: BlockIndex, listed: Sets | None, counted: Sets | None, job: Job) -> None:
        sets = Sets.joined([part for part in (listed, counted) if part is not None])
        n_listed, cost = len(listed or ()), tuning.PLAN_NS_PER_CODE * len(sets.codes)
        run, n_tasks = partial(job.map, cost=cost), 1 if is_cheap(cost) else job.threads
        self.plan = plan = Plan(sets.offsets, sets.codes, index.item_counts, n_listed, run, n_tasks)
        self.answers = plan.answers[:n_listed]  # of the listed sets; equal sets share one
        # Roughly the nanoseconds on one thread.
        self.cost = plan.n_nodes * (len(index) / 256 + 20) + 2 * float(plan.rank_counts.sum()) + len(index)
        self.cost *= 3 if n_listed else 1
        self._index, self._job = index, job
        self._by_thread: dict[int, Counts] = defaultdict(lambda: np.zeros(plan.n_nodes, np.int64))

    @cached_property
    def is_listed(self) -> Bools:
        """For each node."""
        return np.asarray(self.plan.wanted) > 1

    def run(
        self,
        work: Callable[[Block, BlockTask], Result],
        blocks: Sequence[Block],
        *,
        streamed: bool = False,
        whole_blocks: bool = False,
    ) -> Iterable[Result]:
        """The results in block order. With few blocks, threads share a block's sets."""
        job, shares = self._job, 1
        if not (whole_blocks or is_cheap(self.cost)):
            shares = min(job.threads, -(-2 * job.threads // max(len(blocks), 1)))

        def in_block(number: int) -> Result:
            at, share = divmod(number, shares)
            return work(blocks[at], BlockTask(at, share, shares, self._by_thread[get_ident()], job.stop))

        return (job.stream if streamed else job.map)(in_block, range(len(blocks) * shares), cost=self.cost)

    def count(self) -> Counts:
        """Makes the pass, where no set is listed."""

        def in_block(block: Block, task: BlockTask) -> None:
            count_block(self.plan, block, task.counts, task.stop, task.share, task.shares)

        self.run(in_block, self._index.blocks if self.plan.n_nodes else [])
        return self.counts()

    def counts(self) -> Counts:
        """Of the counted sets, once every block is done."""
        node_counts = sum(self._by_thread.values(), np.zeros(self.plan.n_nodes, np.int64))
        return self._index.answers(self.plan, node_counts)[len(self.answers) :]


def plan_spans(sets: Sets) -> list[tuple[int, int]]:
    """Batches bound the memory of a plan, and the time for which making one is deaf to Ctrl-C."""
    step = tuning.CODES_PER_PLAN
    edges = np.searchsorted(sets.offsets, range(step, len(sets.codes), step))
    return list(pairwise([0, *edges.tolist(), len(sets)]))
