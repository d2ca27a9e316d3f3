"""The groups that context columns make, and counts within them that add up across blocks and workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from rulewood._kernels.discovery import locate, meetings, sort_hashes
from rulewood._runtime import tuning
from rulewood._runtime.arrays import (
    Array,
    Bools,
    Codes,
    Counts,
    Floats,
    arrow_integers,
    contiguous,
    places_in,
    raw_values,
)
from rulewood._runtime.job import Job
from rulewood._search.discovery.links import SizeStrata, in_rows
from rulewood._search.discovery.partners import BasketReader, count_partners, partner_cells
from rulewood._transactions.context import key_hashes
from rulewood._transactions.countable import total
from rulewood._transactions.index import Block
from rulewood._transactions.partition import Partition
from rulewood._transactions.sets import Sets, distinct_sets, spans

_STEPS_PER_TASK = 1 << 19


class Key(NamedTuple):
    """Transactions share a group if they agree in these columns. A time counts by its week, or its day."""

    names: tuple[str, ...]
    by_day: bool = False

    def reader(self, part: Partition) -> Callable[..., Array]:
        """For a block's rows, or some of them, the hash of each one's group; 0 if a value is missing."""
        # Asked here, so that a file's table is read once and not by every thread.
        by_week = {name: part.is_time(name) and not self.by_day for name in self.names}

        def hashes(block: Block, start: int, rows: Array | None = None) -> Array:
            n = block.size if rows is None else len(rows)
            mixed, known = np.zeros(n, np.uint32), np.ones(n, bool)
            for name in self.names:
                cells = contiguous(part.context(name, slice(start, start + block.size), rows))
                values = raw_values(cells, np.int32)
                if by_week[name]:
                    values = (values + 3) // 7  # 1 January 1970 was a Thursday
                mixed = (mixed ^ mixed >> 15 ^ values.view(np.uint32)) * np.uint32(0x9E3779B1) + np.uint32(1)
                if cells.null_count:
                    known &= raw_values(cells.is_valid().cast(pa.uint8()), bool)
            return mixed * known

        return hashes


class GroupTable(NamedTuple):
    """The groups of two or more transactions, by ascending hash."""

    key: Key
    hashes: Array
    directory: Codes

    def reader(self, part: Partition) -> Callable[[Block, int, Array | None], Codes]:
        """For some rows of a block, the number of each one's group, or -1."""
        hashes = self.key.reader(part)
        return lambda block, start, rows: locate(self.hashes, self.directory, hashes(block, start, rows))


@dataclass(frozen=True, eq=False)
class ContextColumn:
    """A context column, or several crossed."""

    table: GroupTable
    n: Counts  # of each group
    is_time: bool
    strata: SizeStrata

    @classmethod
    def of(cls, key: Key, strata: SizeStrata) -> Self:
        db, job = strata.db, strata.job
        of_rows, is_time = db._reduce(partial(_row_hashes, key), _joined_hashes, job)
        hashes, n = job.run(lambda: _repeated(of_rows), cost=10 * len(of_rows))
        bounds = np.linspace(0, 2**32, len(hashes) + 1, endpoint=False).astype(np.uint32)
        directory = np.searchsorted(hashes, bounds).astype(np.int32)
        return cls(GroupTable(key, hashes, directory), n, is_time, strata)

    @cached_property
    def coverage(self) -> float:
        """The share of transactions that have another in their group."""
        return float(self.n.sum()) / len(self.strata.db)

    @cached_property
    def fineness(self) -> float:
        """The mean of 1 / (the others in a transaction's group)."""
        return float((self.n / (self.n - 1)).sum() / self.n.sum()) if len(self.n) else 1.0

    @property
    def noise(self) -> float:
        return self.fineness / max(self.coverage, 1e-12)

    @cached_property
    def _sizes(self) -> Counts:
        """For each group, the sums of its baskets' sizes and of their squares."""
        db, job, counted = self.strata.db, self.strata.job, self.strata.counted
        if counted is None:
            return np.zeros((2, len(self.n)), np.int64)
        return db._reduce(partial(_size_sums, self.table, counted), total, job)

    @cached_property
    def size_products(self) -> float:
        """The mean product of the sizes of two baskets of one group."""
        sums, squares = self._sizes.astype(np.float64)
        return float(((sums**2 - squares) / (self.n - 1)).sum() / self.n.sum())

    def meetings(self, sets: Sets, triples: Codes, counts: Floats) -> Array:
        """The kernel's sums. `triples` ends in an axis of three places in `sets`, which have these counts."""
        distinct, places = distinct_sets(in_rows(triples.reshape(-1, 3)))
        order = np.argsort(distinct.codes[1::3], kind="stable")
        waiting, sums = distinct.codes.reshape(-1, 3)[order], []
        cells = partner_cells(np.full(len(sets), len(self.n)), counts)
        while len(waiting):
            # A set takes room only where it first occurs in a pass.
            room, (used, firsts) = np.zeros(waiting.size, np.int64), np.unique(waiting, return_index=True)
            room[firsts] = cells[used]
            rows = spans(room.reshape(-1, 3).sum(axis=1), tuning.PARTNER_CELLS_PER_PASS)[0]
            sums += self._in_one_pass(sets, counts, waiting[rows])
            waiting = waiting[rows.stop :]
        return np.concatenate(sums)[np.argsort(order)][places].reshape(triples.shape[:-1])

    def _in_one_pass(self, sets: Sets, counts: Floats, triples: Codes) -> list[Array]:
        used, places = np.unique(triples, return_inverse=True)
        widths, reader_of = np.full(len(used), len(self.n)), partial(_groups_as_baskets, self.table)
        groups = count_partners(self.strata, sets.take(used), widths, counts[used], reader_of)
        triples = places.reshape(-1, 3).astype(np.int32)
        steps = partner_cells(widths, counts[used])[triples[:, 0]]
        tasks = [triples[span] for span in spans(steps, max(_STEPS_PER_TASK, 4 * len(self.n)))]
        work = partial(meetings, groups, self.n, np.ascontiguousarray(self._sizes[0]))
        return self.strata.job.map(work, tasks, cost=10 * steps.sum())


def follow_from_basket(names: Sequence[str], strata: SizeStrata) -> list[bool]:
    """For each column, whether equal baskets share its value far more often than baskets an item apart."""
    db, job, counts = strata.db, strata.job, strata.db._item_counts
    # A sample of items, not of rows, keeps equal and neighbouring baskets together.
    order = np.argsort(-counts, kind="stable")
    order = order[counts[order] <= max(tuning.SAMPLED_HOLDERS // 10, np.quantile(counts[counts > 0], 0.1))]
    sampled = np.zeros(len(counts), bool)
    sampled[order[np.cumsum(counts[order]) - counts[order] < tuning.SAMPLED_HOLDERS]] = True
    largest = max(3, round(counts.sum() / len(db) / 2))
    work = partial(_small_baskets, [Key((name,)) for name in names], sampled, largest)
    baskets, hashes = db._reduce(work, _joined_baskets, job)

    def judged(own: Array) -> bool:
        return _is_function(baskets.take(np.flatnonzero(own)), own[own > 0])

    return job.map(judged, hashes, cost=200 * hashes.size)


def _is_function(baskets: Sets, values: Array) -> bool:
    """Each basket that recurs and has larger neighbours votes, with a weight that grows with the evidence."""
    items = key_hashes([arrow_integers(baskets.codes)])
    contents = np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(items)])[baskets.offsets])
    kinds, kind_of, n = np.unique(contents, return_inverse=True, return_counts=True)
    if not len(kinds):
        return False
    cells, cell_counts = np.unique((kind_of << 32) + values, return_counts=True)
    equal = np.bincount(cells >> 32, cell_counts * (cell_counts - 1.0)) / np.maximum(n * (n - 1.0), 1)

    owners = baskets.owners()
    smaller = places_in(kinds, contents[owners] - items)
    owners, smaller = owners[smaller >= 0], smaller[smaller >= 0]
    agreeing = np.append(cell_counts, 0)[places_in(cells, (smaller << 32) + values[owners])]
    n_neighbours = np.bincount(smaller, minlength=len(kinds))
    near = np.bincount(smaller, agreeing, len(kinds)) / np.maximum(n * n_neighbours, 1)
    weights = np.minimum(np.minimum(n - 1, n_neighbours), 50)
    votes = equal * (1 - near) > 3 * near * (1 - equal)
    if np.count_nonzero(weights) < 5 or 2 * weights[votes].sum() <= weights.sum():
        return False
    # A regular's usual basket recurs too, but with an item more it is still far likelier to be theirs.
    by_chance = np.square(np.unique(values, return_counts=True)[1] / len(values)).sum()
    return bool(weights @ near <= 5 * by_chance * weights.sum() + 0.02 * weights @ equal)


def _row_hashes(key: Key, part: Partition, job: Job) -> tuple[Array, bool]:
    hashes, reader = np.empty(len(part.index), np.uint32), key.reader(part)

    def fill(block: Block, start: int) -> None:
        hashes[start : start + block.size] = reader(block, start)

    list(part.index.each_block(fill, job))
    return hashes, any(map(part.is_time, key.names))


def _joined_hashes(parts: Sequence[tuple[Array, bool]]) -> tuple[Array, bool]:
    return np.concatenate([hashes for hashes, _ in parts]), any(is_time for _, is_time in parts)


def _repeated(hashes: Array) -> tuple[Array, Counts]:
    """The hashes that occur twice or more, and their counts. Sorts in place."""
    sort_hashes(hashes)
    hashes = hashes[np.searchsorted(hashes, np.uint32(1)) :]
    edges = np.flatnonzero(np.diff(hashes[1:] == hashes[:-1], prepend=False, append=False))
    return hashes[edges[::2]], edges[1::2] - edges[::2] + 1


def _size_sums(table: GroupTable, counted: Bools, part: Partition, job: Job) -> Counts:
    sums, reader = np.zeros((2, len(table.hashes) + 1), np.int64), table.reader(part)
    by_size, places = part.row_groups((), counted, job)
    of_place = np.asarray(by_size.basket_sizes, np.int64)

    def in_block(block: Block, start: int) -> tuple[Codes, Counts]:
        return reader(block, start, None), of_place.take(places[start : start + block.size])

    for groups, sizes in part.index.each_block(in_block, job):
        np.add.at(sums[0], groups, sizes)
        np.add.at(sums[1], groups, sizes * sizes)
    return sums[:, :-1]


def _groups_as_baskets(table: GroupTable, part: Partition, _: Job) -> BasketReader:
    reader = table.reader(part)

    def read(holders: Sets, block: Block, start: int) -> tuple[Sets, Bools]:
        if len(holders.codes) < block.size:
            groups = np.zeros(block.size, np.int32)
            groups[holders.codes] = reader(block, start, holders.codes)
        else:
            groups = reader(block, start, None)
        return Sets.singletons(groups), groups < 0

    return read


def _small_baskets(
    keys: list[Key], sampled: Bools, largest: int, part: Partition, job: Job
) -> tuple[Sets, Array]:
    """Those that hold a sampled item, and their hashes in each column."""
    readers, codes = [key.reader(part) for key in keys], np.arange(len(sampled), dtype=np.int32)

    def in_block(block: Block, start: int) -> tuple[Sets, Array]:
        baskets = block.baskets(codes)
        rows = np.flatnonzero(baskets.sizes <= largest)
        rows = rows[baskets.take(rows).holds_any(sampled)]
        return baskets.take(rows), np.array([reader(block, start, rows) for reader in readers])

    return _joined_baskets(
        [(Sets.joined([]), np.empty((len(keys), 0), np.uint32)), *part.index.each_block(in_block, job)]
    )


def _joined_baskets(parts: Sequence[tuple[Sets, Array]]) -> tuple[Sets, Array]:
    baskets, hashes = zip(*parts, strict=True)
    return Sets.joined(baskets), np.concatenate(hashes, axis=1)
