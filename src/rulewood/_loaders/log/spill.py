"""Regrouping rows by key on disk, so that only a few parts of a table are in memory at a time."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from rulewood._loaders.log.ids import key_hashes
from rulewood._runtime.arrays import Counts, arrow_integers, contiguous
from rulewood._runtime.job import Job

# Rows are scattered, and gathered again, about this many bytes at a time.
PART_BYTES = 12 << 20
# A partition of more than this many times that is scattered once more.
_MOST_PARTS = 4
# A power of two; each level takes the next byte of the hash.
_FAN_OUT = 256
_LEVELS = 8

# Reads all the rows of some keys.
Part = Callable[[], Iterator[pa.Table]]


class Spill:
    """Tables as Arrow IPC in a file with no name, which the system removes however the process ends."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._file.close()

    def put(self, batches: Iterable[pa.RecordBatch]) -> Counts:
        """Returns where each batch starts, then where the last ends. An empty one takes no room."""
        messages = [batch.serialize() if len(batch) else b"" for batch in batches]
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            self._file.writelines(messages)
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

    def store(self, table: pa.Table) -> Callable[[], pa.Table]:
        """Put a table aside, and give the call that fetches it."""
        plain = pa.table([*map(decoded, table.columns)], table.column_names)
        return partial(self.get, self.put(plain.to_batches()), plain.schema)


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


@dataclass(frozen=True)
class Regrouping:
    """Brings together the rows that agree in their first `n_keys` columns.

    `thinned` drops repeated rows, which is how a key with very many rows comes to fit in memory.
    """

    spill: Spill
    n_keys: int
    thinned: Callable[[pa.Table], pa.Table]
    job: Job

    def parts(self, tables: Iterable[pa.Table]) -> list[Part]:
        """Every row of `tables`, with each key in one part. A single part never touches the disk."""
        chunks = _in_chunks(tables)
        first = list(islice(chunks, 2))
        if len(first) < 2:
            return [partial(iter, first)]
        return self._scattered(chain((first.pop(0) for _ in range(2)), chunks), level=0)

    def _scattered(self, chunks: Iterator[pa.Table], level: int) -> list[Part]:
        schemas, all_edges = zip(*self.job.stream(partial(self._scatter, level=level), chunks), strict=True)
        edges = np.array(all_edges)
        sizes = np.diff(edges).sum(axis=0)
        parts: list[Part] = []
        for start, stop in _neighbours_up_to(PART_BYTES, sizes):
            part = partial(self._gather, edges[:, start : stop + 1], schemas[0])
            if sizes[start] > _MOST_PARTS * PART_BYTES and level + 1 < _LEVELS:
                parts += self._scattered(_in_chunks(part()), level + 1)
            else:
                parts.append(part)
        return parts

    def _scatter(self, chunk: pa.Table, level: int) -> tuple[pa.Schema, Counts]:
        """Returns the edges of the chunk's rows for each partition."""
        # What is still too large after two levels is one key, which no hash can split.
        chunk = (self.thinned(chunk) if level >= 2 else chunk).combine_chunks()
        hashes = key_hashes(chunk.columns[: self.n_keys]) >> np.uint64(8 * level)
        partitions = hashes.astype(np.uint8) & np.uint8(_FAN_OUT - 1)
        batch = pa.record_batch([*map(contiguous, chunk.columns)], schema=chunk.schema).take(
            arrow_integers(np.argsort(partitions, kind="stable"))
        )
        sizes = np.bincount(partitions, minlength=_FAN_OUT)
        spans = zip((np.cumsum(sizes) - sizes).tolist(), sizes.tolist(), strict=True)
        return chunk.schema, self.spill.put(batch.slice(start, size) for start, size in spans)

    def _gather(self, edges_by_chunk: Counts, schema: pa.Schema) -> Iterator[pa.Table]:
        return (self.spill.get(edges, schema) for edges in edges_by_chunk)


def _in_chunks(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, cut and joined into tables of a half to one and a half `PART_BYTES`."""
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        n_bytes = table.nbytes
        n_slices = n_bytes // PART_BYTES + 1
        step = len(table) // n_slices + 1
        for start in range(0, max(len(table), 1), step):
            waiting.append(table.slice(start, step))
            size += n_bytes // n_slices
            if size >= PART_BYTES // 2:
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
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
