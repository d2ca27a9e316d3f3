"""Writing an index file, and reading one part by part. docs/index-format.md describes the format."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, get_args

import pyarrow as pa

from rulewood._runtime.atomic_write import locked, replacing
from rulewood._runtime.errors import InputError
from rulewood._transactions.storage.blocks import CheckedBlock, map_blocks, write_blocks
from rulewood._transactions.storage.sections import SectionFile, SectionWriter, is_index
from rulewood._transactions.storage.tables import (
    describe_catalogue,
    read_items,
    stream_table,
    write_items,
    write_tables,
)
from rulewood._transactions.vocabulary import Vocabulary

# The tables with a row per transaction. That of the ids has the one column "id".
TableName = Literal["ids", "kept", "context"]
TABLES: tuple[TableName, ...] = get_args(TableName)

_SECONDS_BETWEEN_FLUSHES = 0.05


class About(NamedTuple):
    """How some transactions were made."""

    cuts: Mapping[str, Sequence[float]] = {}
    log: Mapping[str, Any] = {}  # the keywords of `from_log` with which to read more of the same log
    parts: Sequence[str] = ()  # the fingerprints of the parts without ids that `concat` has joined


class Contents(NamedTuple):
    """What an index holds. The blocks and then the tables are drawn once each, and not kept."""

    vocabulary: Vocabulary
    blocks: Iterable[CheckedBlock]
    has_values: bool
    tables: Mapping[TableName, Iterable[pa.Table]]  # each in pieces; no piece at all if there is none
    about: About


@contextmanager
def new_index(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A draft that replaces `path` if the block ends well. Writers of one path take turns."""
    if isinstance(path, str | os.PathLike) and _holds_other_data(Path(path)):
        raise InputError(
            f"{os.fspath(path)} is not an index, and would be overwritten. Write another file, or delete it."
        )
    with locked(path), replacing(path) as draft, draft.open("wb") as file, _flushed_meanwhile(file):
        yield file


def _holds_other_data(path: Path) -> bool:
    return path.suffix != ".rwi" and os.path.isfile(path) and path.stat().st_size > 0 and not is_index(path)


@contextmanager
def _flushed_meanwhile(file: BinaryIO) -> Iterator[None]:
    """Sends what is written to the disk as it comes, so that the last `fsync` has little left to wait for."""
    done = threading.Event()

    def flush() -> None:
        while not done.wait(_SECONDS_BETWEEN_FLUSHES):
            os.fsync(file.fileno())

    with ThreadPoolExecutor(1, thread_name_prefix="rulewood") as pool:
        flushing = pool.submit(flush)
        try:
            yield
        finally:
            done.set()
    flushing.result()


def write_index(file: BinaryIO, contents: Contents) -> None:
    writer, vocabulary = SectionWriter(file), contents.vocabulary
    write_items(writer, vocabulary)
    write_blocks(writer, contents.blocks, len(vocabulary), contents.has_values)
    names = {name: write_tables(writer, name, contents.tables.get(name, ())) for name in TABLES}
    cuts = {column: [float(cut) for cut in cuts] for column, cuts in contents.about.cuts.items()}
    about = {**contents.about._asdict(), "cuts": cuts, "kept": names["kept"], "context": names["context"]}
    if not vocabulary.catalogue.is_empty:
        about["catalogue"] = describe_catalogue(vocabulary.catalogue)
    writer.add("about", [json.dumps(about).encode()])
    writer.finish()


class IndexFile:
    """An open index, each part of which is read and checked when first needed."""

    def __init__(self, sections: SectionFile) -> None:
        self.sections, self.index = sections, map_blocks(sections)
        try:
            about = {"context": [], "log": {}, "parts": []} | json.loads(bytes(sections.read("about")))
        except (json.JSONDecodeError, UnicodeError, TypeError, RecursionError):
            about = {}
        match about:
            case {"kept": list(kept), "context": list(others), "parts": list(parts), "cuts": dict(cuts)} if (
                all(isinstance(text, str) for text in chain(kept, others, parts))
                and all(type(each) is list and {*map(type, each)} <= {float} for each in cuts.values())
                and isinstance(about["log"], dict)
            ):
                self.names = {"ids": ["id"] if "ids" in sections else [], "kept": kept, "context": others}
                self.about, self._catalogue = About(cuts, about["log"], parts), about.get("catalogue")
            case _:
                raise sections.damaged("the section 'about' is malformed")

    def vocabulary(self) -> Vocabulary:
        return read_items(self.sections, self.index.n_items, self._catalogue)

    def pieces(self, name: TableName) -> Iterator[pa.Table]:
        """A table in pieces, so that a large file is never resident."""
        names = self.names[name]
        for table in stream_table(self.sections, name, len(self.index), names) if names else ():
            if name == "context" and not set(table.schema.types) <= {pa.uint32(), pa.date32()}:
                raise self.sections.damaged("the section 'context' is malformed")
            yield table
