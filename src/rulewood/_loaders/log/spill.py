"""Putting tables aside on disk, and regrouping their rows so that little is in memory at a time."""

import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa

from rulewood._io.numbering import distinct, in_one_type
from rulewood._loaders.log.rows import columns_of, decoded, id_hashes, without_repeats
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Codes, Counts, arrow_integers, contiguous, raw_values
from rulewood._runtime.job import Job
from rulewood._transactions.index import BLOCK_SIZE

Kept = TypeVar("Kept")

# A partition of more than this many times `tuning.SPILL_PART_BYTES` is scattered once more.
_MOST_PARTS = 4
# A power of two; each level takes the next byte of the hash.
_FAN_OUT = 256
_LEVELS = 8

Fetch = Callable[[], pa.Table]
# Reads all the rows of some keys.
Part = Callable[[], Iterable[pa.Table]]


class _SpillFile:
    """Arrow IPC in a file with no name, which goes with its last user, or however the process ends."""

    def __init__(self, folder: Path) -> None:
        self._file, self._lock = tempfile.TemporaryFile(dir=folder), threading.Lock()  # noqa: SIM115
        self.close, self.size = weakref.finalize(self, self._file.close), 0

    def put(self, batches: Iterable[pa.RecordBatch]) -> Counts:
        """Returns where each batch starts, then where the last ends. An empty one takes no room."""
        messages = [batch.serialize() if len(batch) else b"" for batch in batches]
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            self._file.writelines(messages)
            self.size = self._file.tell()
        return np.cumsum([start, *map(len, messages)], dtype=np.int64)

    def get(self, edges: Counts, schema: pa.Schema) -> pa.Table:
        """The batches between neighbouring `edges`."""
        data = pa.allocate_buffer(int(edges[-1] - edges[0]))
        with self._lock:
            self._file.seek(edges[0])
            self._file.readinto(data)
        spans = [(start, stop) for start, stop in pairwise((edges - edges[0]).tolist()) if stop > start]
        batches = [pa.ipc.read_record_batch(data[start:stop], schema) for start, stop in spans]
        return pa.Table.from_batches(batches, schema)


class Spill:
    """Holds tables in several files of a folder, so that room comes free as they are used; or in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self._files, self._total = folder, weakref.WeakSet[_SpillFile](), 0
        self._last: _SpillFile | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in list(self._files):
            file.close()

    def start_file(self) -> None:
        self._last = None

    def file(self) -> _SpillFile:
        assert self.folder is not None
        with self._lock:
            # Files grow with the total, so that few are open.
            if self._last is None or self._last.size > max(tuning.SPILL_FILE_BYTES, self._total // 16):
                self._total += self._last.size if self._last else 0
                self._files.add(last := _SpillFile(self.folder))
                self._last = last
            return self._last

    def store(self, table: pa.Table) -> Fetch:
        if self.folder is None or not table.num_columns:
            return lambda: table
        file, plain = self.file(), pa.table([*map(decoded, table.columns)], table.column_names)
        return partial(file.get, file.put(plain.to_batches()), plain.schema)


def drained(waiting: deque[Kept]) -> Iterator[Kept]:
    """Lets go of each as it is drawn."""
    while waiting:
        yield waiting.popleft()


@dataclass(frozen=True)
class Regrouping:
    """Brings together the rows that have one hash.

    `thinned` drops repeated rows, which is how a key with very many rows comes to fit in memory.
    """

    spill: Spill
    job: Job
    hashes: Callable[[pa.Table], Array] = lambda table: raw_values(contiguous(table[0]), np.uint64)
    thinned: Callable[[pa.Table], pa.Table] = lambda table: table

    def parts(self, tables: Iterable[pa.Table]) -> list[Part]:
        """Every row of `tables`, with each key in one part. A single part never touches the disk."""
        chunks = _in_chunks(tables)
        first = deque(islice(chunks, None if self.spill.folder is None else 2))
        if len(first) < 2 or self.spill.folder is None:
            return [lambda: first]
        return self._scattered(chain(drained(first), chunks), level=0)

    def _scattered(self, chunks: Iterator[pa.Table], level: int) -> list[Part]:
        fetches, all_edges = zip(*self.job.stream(partial(self._scatter, level=level), chunks), strict=True)
        edges, most = np.array(all_edges), tuning.SPILL_PART_BYTES
        sizes = np.diff(edges).sum(axis=0)
        parts: list[Part] = []
        for start, stop in _neighbours_up_to(most, sizes):
            part = partial(_gathered, fetches, edges[:, start : stop + 1])
            if sizes[start] > _MOST_PARTS * most and level + 1 < _LEVELS:
                parts += self._scattered(_in_chunks(part()), level + 1)
            else:
                parts.append(part)
        return parts

    def _scatter(self, chunk: pa.Table, level: int) -> tuple[Callable[[Counts], pa.Table], Counts]:
        """Returns the call that fetches some of the chunk's partitions, and the edges of each."""
        # What is still too large after two levels is one key, which no hash can split.
        chunk = self.thinned(chunk) if level >= 2 else chunk
        partitions = (self.hashes(chunk) >> np.uint64(8 * level)).astype(np.uint8) & np.uint8(_FAN_OUT - 1)
        batch = pa.record_batch([contiguous(decoded(each)) for each in chunk.columns], chunk.column_names)
        batch = batch.take(arrow_integers(np.argsort(partitions, kind="stable")))
        sizes, file = np.bincount(partitions, minlength=_FAN_OUT), self.spill.file()
        spans = zip((np.cumsum(sizes) - sizes).tolist(), sizes.tolist(), strict=True)
        return partial(file.get, schema=batch.schema), file.put(batch.slice(*span) for span in spans)


def by_key(part: Part) -> tuple[Array, Codes, pa.Table]:
    """The distinct hashes of the first column, each row's position among them, and the other columns."""
    tables = list(part())
    names = [name for name in tables[-1].column_names if all(name in each.column_names for each in tables)]
    table = pa.table(
        {name: in_one_type([contiguous(decoded(each[name])) for each in tables]) for name in names}
    )
    hashes, owners = distinct(table[0])
    return raw_values(hashes, np.uint64), owners, table.remove_column(0)


def _gathered(fetches: Iterable[Callable[[Counts], pa.Table]], edges: Counts) -> Iterator[pa.Table]:
    """Small neighbours are joined, since a part has a few rows of each of thousands of chunks."""
    pieces = (fetch(own) for fetch, own in zip(fetches, edges, strict=True) if own[-1] > own[0])
    return (chunk.combine_chunks() for chunk in _in_chunks(pieces))


def _in_chunks(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, cut and joined into tables of about `SPILL_PART_BYTES`, each of one schema."""
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        n_bytes = table.nbytes
        n_slices = n_bytes // tuning.SPILL_PART_BYTES + 1
        step = len(table) // n_slices + 1
        for start in range(0, max(len(table), 1), step):
            if waiting and (size >= tuning.SPILL_PART_BYTES // 2 or table.schema != waiting[0].schema):
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
            waiting.append(table.slice(start, step))
            size += n_bytes // n_slices
    if waiting:
        yield pa.concat_tables(waiting)


def _neighbours_up_to(most: int, sizes: Counts) -> Iterator[tuple[int, int]]:
    """Spans of `sizes` that are not empty, and add up to more than `most` only if they are single."""
    start, total = 0, 0
    for at, size in enumerate(sizes.tolist()):
        if total + size > most or total > most:
            if total:
                yield start, at
            start, total = at, 0
        total += size
    if total:
        yield start, len(sizes)


def disk_needed(rows: pa.Table, n_tables: float) -> float:
    """The bytes that the spill and the index take at their peak, for so many tables like this one."""
    size = float(rows.nbytes * n_tables)
    is_scattered = not _Order().may_be_adjacent(rows)
    twice = is_scattered and size > _FAN_OUT * _MOST_PARTS * tuning.SPILL_PART_BYTES
    return size * (tuning.DISK_PER_BYTE_SPILLED + twice)


def whole_transactions(tables: Iterator[pa.Table], spill: Spill, job: Job) -> Iterator[Part]:
    """Stores all of a log's rows, and then gives parts that hold whole transactions.

    Where each transaction's rows are adjacent, the parts are the log in its own order. Others are regrouped.
    """
    stored, order = deque[Fetch](), _Order()
    for table in tables:
        stored.append(spill.store(table))
        if not order.may_be_adjacent(table):
            break
    else:
        if order.ascends or not _an_id_recurs(stored, spill, job):
            return _cut_into_blocks(fetch() for fetch in drained(stored))
    every = chain((fetch() for fetch in drained(stored)), tables)
    return iter(Regrouping(spill, job, id_hashes, without_repeats).parts(every))


class _Order:
    """Follows the ids of a log from table to table."""

    def __init__(self) -> None:
        self.ascends, self._greatest, self._last_hash, self._bytes_of_one = True, -(2**63), -1, 0

    def starts(self, rows: pa.Table) -> tuple[Array, Array]:
        """The rows at which the id changes, and its hashes there."""
        hashes = id_hashes(rows)
        changed = np.append(
            [each != self._last_hash for each in hashes[:1].tolist()], hashes[1:] != hashes[:-1]
        )
        self._last_hash = int(hashes[-1]) if len(rows) else self._last_hash
        return (starts := np.flatnonzero(changed)), hashes[starts]

    def may_be_adjacent(self, rows: pa.Table) -> bool:
        """Not if an id recurs within this table, or if one transaction is too large to hold."""
        (ids, *others), (_, hashes) = columns_of(rows, "id").values(), self.starts(rows)
        if len(rows) and self.ascends:
            self.ascends = not others and pa.types.is_signed_integer(ids.type)
        if len(rows) and self.ascends:
            numbers = raw_values(contiguous(ids), f"i{ids.type.byte_width}")
            self.ascends = int(numbers[0]) >= self._greatest and bool((numbers[1:] >= numbers[:-1]).all())
            self._greatest = int(numbers[-1])
        self._bytes_of_one = 0 if len(hashes) else self._bytes_of_one + rows.nbytes
        return self._bytes_of_one <= tuning.SPILL_PART_BYTES and (self.ascends or not _has_repeats(hashes))


def _has_repeats(hashes: Array) -> bool:
    return not np.diff(np.sort(hashes)).all()


def _an_id_recurs(stored: Iterable[Fetch], spill: Spill, job: Job) -> bool:
    order = _Order()
    tables = (pa.table({"": arrow_integers(order.starts(fetch())[1])}) for fetch in stored)
    parts = Regrouping(spill, job).parts(tables)
    return any(_has_repeats(raw_values(contiguous(pa.concat_tables(part())[0]), np.uint64)) for part in parts)


def _cut_into_blocks(tables: Iterable[pa.Table]) -> Iterator[Part]:
    """Each part has the transactions of one block, as in memory, or fewer if they are huge."""
    order, waiting, n_waiting = _Order(), list[pa.Table](), 0
    for table in tables:
        starts, done = order.starts(table)[0], 0
        is_large = sum(each.nbytes for each in waiting) > 2 * tuning.SPILL_PART_BYTES
        first = 0 if is_large and len(starts) else BLOCK_SIZE - n_waiting
        for cut in starts[first::BLOCK_SIZE].tolist():
            yield partial(iter, [*waiting, table[done:cut]])
            waiting, done = [], cut
        waiting.append(table[done:])
        n_waiting = (
            (len(starts) - first - 1) % BLOCK_SIZE + 1 if len(starts) > first else n_waiting + len(starts)
        )
    yield partial(iter, waiting)
