"""Writing an index file, part by part. docs/index-format.md describes the format."""

import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.job import Job
from rulewood._transactions.block import Block
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sections import Bytes, SectionWriter
from rulewood._transactions.stored_blocks import write_blocks
from rulewood._transactions.vocabulary import Vocabulary

_ROWS_PER_BATCH = 1 << 20


class Contents(NamedTuple):
    """What an index file holds. The iterables are drawn once each, in this order, and not kept."""

    vocabulary: Vocabulary
    blocks: Iterable[tuple[Block, int]]  # each with its checksum
    ids: Iterable[pa.Table]  # one column; no table at all if transactions have no ids
    kept: Iterable[pa.Table]
    kept_names: Sequence[str]
    cuts: Mapping[str, Sequence[float]]


def save_index(
    path: str | os.PathLike[str],
    vocabulary: Vocabulary,
    index: BlockIndex,
    *,
    ids: pa.Array | pa.ChunkedArray | None,
    kept: pa.Table,
    cuts: Mapping[str, Sequence[float]],
    job: Job,
) -> None:
    """Write transactions that are at hand. A failure leaves the old file."""

    def blocks() -> Iterator[tuple[Block, int]]:
        for position, checksum in enumerate(index.checksums):
            job.report(position, len(index.checksums))
            yield index.blocks[position], checksum

    id_tables = [] if ids is None else [pa.table({"id": ids})]
    kept_tables = [kept] if kept.num_columns else []
    with replacing(path) as draft:
        write_index(draft, Contents(vocabulary, blocks(), id_tables, kept_tables, kept.column_names, cuts))


def write_index(path: Path, contents: Contents) -> None:
    cuts = {column: [float(cut) for cut in cuts] for column, cuts in contents.cuts.items()}
    with path.open("wb") as file:
        writer = SectionWriter(file)
        writer.add("about", [json.dumps({"kept": list(contents.kept_names), "cuts": cuts}).encode()])
        _add_tables(writer, "items", [pa.table({"item": contents.vocabulary.labels})])
        write_blocks(writer, contents.blocks, len(contents.vocabulary))
        _add_tables(writer, "ids", contents.ids)
        _add_tables(writer, "kept", contents.kept)
        writer.finish()


def _add_tables(writer: SectionWriter, name: str, tables: Iterable[pa.Table]) -> None:
    """One Arrow IPC stream of them all, or no section if there are none."""
    rest = iter(tables)
    first = next(rest, None)
    if first is None:
        return

    def chunks() -> Iterator[Bytes]:
        sink = io.BytesIO()
        with pa.ipc.new_stream(sink, first.schema) as stream:
            for table in chain([first], rest):
                for batch in table.to_batches(_ROWS_PER_BATCH):
                    stream.write_batch(batch)
                    yield sink.getvalue()
                    sink.seek(0)
                    sink.truncate()
        yield sink.getvalue()

    writer.add(name, chunks())
