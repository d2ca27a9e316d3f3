"""Parquet files, a few row groups at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from rulewood._io.cells import Cells, Numbered, Request, Task
from rulewood._io.files import OpenFile
from rulewood._io.frames import BATCH_ROWS, is_stored_index, with_plain_text
from rulewood._runtime.errors import InputError


def parquet_tasks(file: OpenFile, request: Request) -> Iterator[Task]:
    request.options.refuse_line_options(f"the Parquet file {file.name}")
    # pyarrow would take a path for a URI, so it gets an open file or the bytes.
    unread = _Reader(file.name, None if file.on_disk else pa.py_buffer(file.read()))
    with unread.opened() as parquet:
        metadata, stored = parquet.metadata, parquet.schema_arrow.names
    names = [name for name in stored if not is_stored_index(name) or name in (request.columns or ())]
    wanted = [(name, names[position]) for name, position in request.pick(names, file.name)]
    leaves = {metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)}
    encoded = [source for name, source in wanted if name in request.encoded and source in leaves]
    reader = replace(unread, metadata=metadata, wanted=wanted, encoded=encoded)
    first = 0
    for groups, rows in _runs_of_groups(metadata):
        if rows <= 4 * BATCH_ROWS:
            yield partial(reader.read, groups, first)
        else:
            yield from reader.stream(groups, first)
        first += rows


def _runs_of_groups(metadata: Any) -> Iterator[tuple[list[int], int]]:
    """Row groups in runs that are worth a task, with their rows. A file without any gives one empty run."""
    groups, rows = [], 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        rows += metadata.row_group(group).num_rows
        if rows >= BATCH_ROWS // 2:
            yield groups, rows
            groups, rows = [], 0
    if groups or not metadata.num_row_groups:
        yield groups, rows


@dataclass(frozen=True)
class _Reader:
    """`wanted` has each column's name in the result and in the file."""

    name: str
    content: pa.Buffer | None
    metadata: Any = None
    wanted: Sequence[tuple[str, str]] = ()
    encoded: Sequence[str] = ()

    @property
    def stored(self) -> list[str]:
        return list(dict.fromkeys(source for _, source in self.wanted))

    @contextmanager
    def opened(self, **options: Any) -> Iterator[Any]:
        """A reader of its own for each task, since one cannot be shared between threads."""
        import pyarrow.parquet as pq

        try:
            with pa.OSFile(self.name) if self.content is None else pa.BufferReader(self.content) as source:
                yield pq.ParquetFile(
                    source,
                    metadata=self.metadata,
                    read_dictionary=self.encoded,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="us",  # nanoseconds would wrap round in the year 2262
                    **options,
                )
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{self.name}: this is not a Parquet file, or it is cut off or damaged ({error})."
            ) from None

    def read(self, groups: Sequence[int], first: int) -> Cells:
        with self.opened() as parquet:
            return self._cells(parquet.read_row_groups(groups, self.stored, use_threads=False), first)

    def stream(self, groups: Sequence[int], first: int) -> Iterator[Task]:
        """A row group too large to hold at once can only be read in order."""
        with self.opened(buffer_size=1 << 20) as parquet:
            for batch in parquet.iter_batches(BATCH_ROWS, groups, self.stored):
                yield partial(self._cells, pa.Table.from_batches([batch]), first)
                first += len(batch)

    def _cells(self, table: pa.Table, first: int) -> Cells:
        columns = [with_plain_text(table[source]) for _, source in self.wanted]
        names = [name for name, _ in self.wanted]
        table = pa.Table.from_arrays(columns, names, metadata=table.schema.metadata)
        return Cells(table, Numbered(f"{self.name}, row", first + 1))
