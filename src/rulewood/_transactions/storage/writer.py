"""Writing an index file, section by section. docs/index-format.md describes the format."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.storage.blocks import CheckedBlock, checked_blocks, write_blocks
from rulewood._transactions.storage.sections import SectionWriter
from rulewood._transactions.storage.tables import describe_catalogue, write_items, write_tables
from rulewood._transactions.vocabulary import Vocabulary

_SECONDS_BETWEEN_FLUSHES = 0.05


class Contents(NamedTuple):
    """What an index file holds. The iterables are drawn once each, in this order, and not kept."""

    vocabulary: Vocabulary
    blocks: Iterable[CheckedBlock]
    ids: Iterable[pa.Table]  # one column; no table at all if transactions have no ids
    kept: Iterable[pa.Table]
    kept_names: Sequence[str]
    cuts: Mapping[str, Sequence[float]]
    has_values: bool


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

    def blocks() -> Iterator[CheckedBlock]:
        for position, block in enumerate(checked_blocks(index)):
            job.report(position, len(index.blocks))
            yield block

    id_tables = [] if ids is None else [pa.table({"id": ids})]
    kept_tables = [kept] if kept.num_columns else []
    with replacing(path) as draft:
        write_index(
            draft,
            Contents(vocabulary, blocks(), id_tables, kept_tables, kept.column_names, cuts, index.has_values),
        )


@contextmanager
def _flushed_meanwhile(descriptor: int) -> Iterator[None]:
    """Sends what is written to the disk as it comes, so that the last `fsync` has little left to wait for."""
    done = threading.Event()

    def flush() -> None:
        while not done.wait(_SECONDS_BETWEEN_FLUSHES):
            os.fsync(descriptor)

    with ThreadPoolExecutor(1, thread_name_prefix="rulewood") as pool:
        flushing = pool.submit(flush)
        try:
            yield
        finally:
            done.set()
    flushing.result()


def write_index(path: Path, contents: Contents) -> None:
    cuts = {column: [float(cut) for cut in cuts] for column, cuts in contents.cuts.items()}
    about: dict[str, Any] = {"kept": list(contents.kept_names), "cuts": cuts}
    if not contents.vocabulary.catalogue.is_empty:
        about["catalogue"] = describe_catalogue(contents.vocabulary.catalogue)
    with path.open("wb") as file, _flushed_meanwhile(file.fileno()):
        writer = SectionWriter(file)
        writer.add("about", [json.dumps(about).encode()])
        write_items(writer, contents.vocabulary)
        write_blocks(writer, contents.blocks, len(contents.vocabulary), contents.has_values)
        write_tables(writer, "ids", contents.ids)
        write_tables(writer, "kept", contents.kept)
        # A reader of version 1 would silently lose the values and the catalogue.
        writer.finish(version=2 if contents.has_values or "catalogue" in about else 1)
