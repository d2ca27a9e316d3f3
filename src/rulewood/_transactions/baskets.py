"""Transactions row by row, with a value for each item where there are values: what blocks are built from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rulewood._kernels.index import entries as kernel
from rulewood._runtime.arrays import Array, Codes, Counts, Floats
from rulewood._runtime.job import Job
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
            job.map(lambda span: kernel.sizes(rows[span], BLOCK_BITS, self.n_blocks), spans, cost=len(rows))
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
