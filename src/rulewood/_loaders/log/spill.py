"""Putting tables aside on disk, and regrouping their rows so that little is in memory at a time."""

import math
import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa

from rulewood._loaders.log.rows import columns_of, decoded, id_hashes, without_repeats
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Counts, arrow_integers, contiguous, raw_values
from rulewood._runtime.job import Job
from rulewood._transactions.index import BLOCK_SIZE

Kept = TypeVar("Kept")

# A partition of more than this many times `tuning.SPILL_PART_BYTES` is scattered once more.
_MOST_PARTS = 4
# A power of two; each level takes the next byte of the hash.
_FAN_OUT = 256
_LEVELS = 8

Fetch = Callable[[], pa.Table]
# Reads all the rows of some transactions.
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
        file, batch = self.file(), _as_batch(table)
        return partial(file.get, file.put([batch]), batch.schema)


def _as_batch(table: pa.Table) -> pa.RecordBatch:
    return pa.record_batch([*map(decoded, table.columns)], table.column_names)


def drained(waiting: deque[Kept]) -> Iterator[Kept]:
    """Lets go of each as it is drawn."""
    while waiting:
        yield waiting.popleft()


def regrouped(tables: Iterable[pa.Table], spill: Spill, job: Job) -> list[Part]:
    """Every row of `tables`, with each id in one part. A single part never touches the disk."""
    chunks = _in_chunks(tables)
    first = deque(islice(chunks, None if spill.folder is None else 2))
    if spill.folder is None or len(first) < 2:
        return [lambda: first]
    return _scattered(chain(drained(first), chunks), spill, job, level=0)


def _scattered(chunks: Iterator[pa.Table], spill: Spill, job: Job, level: int) -> list[Part]:
    def scatter(chunk: pa.Table) -> tuple[Callable[[Counts], pa.Table], Counts]:
        """Returns the call that fetches some of the chunk's partitions, and the edges of each."""
        # What is still too large after two levels is one transaction, which no hash can split.
        chunk = without_repeats(chunk) if level >= 2 and "item" in chunk.column_names else chunk
        partitions = (id_hashes(chunk) >> np.uint64(8 * level)).astype(np.uint8) & np.uint8(_FAN_OUT - 1)
        batch = _as_batch(chunk).take(arrow_integers(np.argsort(partitions, kind="stable")))
        bounds, file = [0, *np.bincount(partitions, minlength=_FAN_OUT).cumsum().tolist()], spill.file()
        edges = file.put(batch.slice(start, stop - start) for start, stop in pairwise(bounds))
        return partial(file.get, schema=batch.schema), edges

    def gather(start: int, stop: int) -> Iterator[pa.Table]:
        """Small neighbours are joined, since a part has a few rows of each of thousands of chunks."""
        spans = zip(fetches, edges[:, start : stop + 1], strict=True)
        pieces = (fetch(span) for fetch, span in spans if span[-1] > span[0])
        return (chunk.combine_chunks() for chunk in _in_chunks(pieces))

    fetches, all_edges = zip(*job.stream(scatter, chunks), strict=True)
    edges, most = np.array(all_edges), tuning.SPILL_PART_BYTES
    sizes, parts = np.diff(edges).sum(axis=0), list[Part]()
    for start, stop in _neighbours_up_to(most, sizes):
        if sizes[start] > _MOST_PARTS * most and level + 1 < _LEVELS:
            parts += _scattered(_in_chunks(gather(start, stop)), spill, job, level + 1)
        else:
            parts.append(partial(gather, start, stop))
    return parts


def _in_chunks(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, cut and joined into tables of about `SPILL_PART_BYTES`, each of one schema.

    A table without rows is dropped unless it is the only one.
    """
    waiting, size = list[pa.Table](), 0
    for table in tables:
        n_bytes = table.nbytes
        n_slices = n_bytes // tuning.SPILL_PART_BYTES + 1
        step = len(table) // n_slices + 1
        for start in range(0, len(table), step):
            if waiting and (size >= tuning.SPILL_PART_BYTES // 2 or table.schema != waiting[0].schema):
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
            waiting.append(table.slice(start, step))
            size += n_bytes // n_slices
    yield pa.concat_tables(waiting or [table])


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
    twice = size > _FAN_OUT * _MOST_PARTS * tuning.SPILL_PART_BYTES and _has_repeats(
        next(_with_starts([rows]))[2]
    )
    return size * (tuning.DISK_PER_BYTE_SPILLED + twice)


def whole_transactions(tables: Iterator[pa.Table], spill: Spill, job: Job) -> Iterator[Part]:
    """Stores all of a log's rows, and then gives parts that hold whole transactions.

    Where each transaction's rows are adjacent, the parts are the log in its own order. Others are regrouped.
    """
    stored, greatest, bytes_of_one = deque[Fetch](), -math.inf, 0
    stored_rows = (fetch() for fetch in drained(stored))
    for table, starts, hashes in _with_starts(tables):
        stored.append(spill.store(table))
        greatest = _greatest_id(table, greatest)
        bytes_of_one = 0 if len(starts) else bytes_of_one + table.nbytes
        if bytes_of_one > tuning.SPILL_PART_BYTES or (greatest == math.inf and _has_repeats(hashes)):
            break
    else:
        if greatest < math.inf or not _an_id_recurs(stored, spill, job):
            return _cut_into_blocks(stored_rows)
    return iter(regrouped(chain(stored_rows, tables), spill, job))


def _with_starts(tables: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, Array, Array]]:
    """Each table, the rows at which the id changes, and the hashes of the ids there."""
    last = None
    for table in tables:
        hashes = id_hashes(table)
        starts = np.flatnonzero(np.append(hashes[:1] != last, hashes[1:] != hashes[:-1]))
        last = hashes[-1] if len(table) else last
        yield table, starts, hashes[starts]


def _greatest_id(rows: pa.Table, before: float) -> float:
    """The last id while ids are integers that ascend, and so cannot recur; after that, infinity."""
    ids, *others = columns_of(rows, "id").values()
    if not len(rows) or before == math.inf:
        return before
    if others or not pa.types.is_signed_integer(ids.type):
        return math.inf
    numbers = raw_values(contiguous(ids), f"i{ids.type.byte_width}")
    return int(numbers[-1]) if int(numbers[0]) >= before and (numbers[1:] >= numbers[:-1]).all() else math.inf


def _has_repeats(hashes: Array) -> bool:
    return not np.diff(np.sort(hashes)).all()


def _an_id_recurs(stored: Iterable[Fetch], spill: Spill, job: Job) -> bool:
    runs = _with_starts(fetch() for fetch in stored)
    tables = (pa.table({"id:": arrow_integers(hashes.view(np.int64))}) for _, _, hashes in runs)
    parts = (contiguous(pa.concat_tables(part())[0]) for part in regrouped(tables, spill, job))
    return any(_has_repeats(raw_values(hashes, np.int64)) for hashes in parts)


def _cut_into_blocks(tables: Iterable[pa.Table]) -> Iterator[Part]:
    """Each part has the transactions of one block, as in memory, or fewer if they are huge."""
    waiting, n_waiting = list[pa.Table](), 0
    for table, starts, _ in _with_starts(tables):
        is_large = sum(each.nbytes for each in waiting) > 2 * tuning.SPILL_PART_BYTES
        cuts = range(0 if is_large else BLOCK_SIZE - n_waiting, len(starts), BLOCK_SIZE)
        done, n_waiting = 0, n_waiting + len(starts)
        for cut in cuts:
            yield partial(iter, [*waiting, table[done : starts[cut]]])
            waiting, done, n_waiting = [], starts[cut], len(starts) - cut
        waiting.append(table[done:])
    yield partial(iter, waiting)
