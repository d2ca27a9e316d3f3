"""Opening an index file without reading it."""

import json
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa

from rulewood._runtime.errors import InputError
from rulewood._transactions.storage.blocks import map_blocks
from rulewood._transactions.storage.sections import MAGIC, SectionFile
from rulewood._transactions.storage.tables import read_items, read_table_section, stream_table_section
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Vocabulary


def is_index(path: str | os.PathLike[str]) -> bool:
    """Whether the file is, or was before some damage, a saved index. A pipe is left unread."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(4) == MAGIC[:4]


def open_index(path: str | os.PathLike[str]) -> Transactions:
    return MappedTransactions(SectionFile(os.fspath(path)))


class MappedTransactions(Transactions):
    """Transactions in an index file, each part of which is read and checked when first needed."""

    def __init__(self, file: SectionFile) -> None:
        self._file = file
        self._index = map_blocks(file)
        self._names, self._cuts, self._catalogue_description = _read_about(file)

    def __reduce__(self) -> tuple[Any, ...]:
        """A large index travels as its path, so that processes share its pages; a small one travels whole."""
        if self._file.is_large and self._file.is_in_place():
            return _reopened, (self._file.path, self._file.identity)
        names = "_vocabulary", "_index", "_ids", "_attributes", "_cuts"
        return object.__new__, (Transactions,), {name: getattr(self, name) for name in names}

    @property
    def _kept_names(self) -> list[str]:
        return self._names

    @cached_property
    def _vocabulary(self) -> Vocabulary:  # type: ignore[override]
        return read_items(self._file, self._index.n_items, self._catalogue_description)

    @cached_property
    def _ids(self) -> pa.ChunkedArray | None:  # type: ignore[override]
        return read_table_section(self._file, "ids", len(self), ["id"])[0] if "ids" in self._file else None

    @cached_property
    def _attributes(self) -> pa.Table | None:  # type: ignore[override]
        return read_table_section(self._file, "kept", len(self), self._names) if self._names else None


def stream_ids(db: Transactions) -> Iterator[pa.Table]:
    """The column `id` in pieces, so that a large file is never resident; nothing for positional ids."""
    if not isinstance(db, MappedTransactions):
        return iter([] if db._ids is None else [pa.table({"id": db._ids})])
    return stream_table_section(db._file, "ids", len(db), ["id"]) if "ids" in db._file else iter([])


def stream_kept(db: Transactions) -> Iterator[pa.Table]:
    """As `stream_ids`, for the kept columns."""
    if isinstance(db, MappedTransactions) and db._names:
        return stream_table_section(db._file, "kept", len(db), db._names)
    return iter([db.attributes] if db._kept_names else [])


def release_pages(db: Transactions) -> None:
    """For a pass over many files, none of which may be large enough to release its own."""
    if isinstance(db, MappedTransactions):
        db._file.release()


def _reopened(path: str, identity: int) -> Transactions:
    file = SectionFile(path) if os.path.isfile(path) else None
    if file is None or file.identity != identity:
        raise InputError(
            f"{path}: this index is missing or has changed. A large saved index is pickled as its path, "
            "so the file must stay in place."
        )
    return MappedTransactions(file)


def _read_about(file: SectionFile) -> tuple[list[str], dict[str, list[float]], object]:
    data = bytes(file.read("about"))
    try:
        about = json.loads(data)
    except (ValueError, RecursionError):
        about = None
    match about:
        case {"kept": list(names), "cuts": dict(cuts)}:
            if _is_list_of(str, names) and all(_is_list_of(float, each) for each in cuts.values()):
                return names, cuts, about.get("catalogue")
    raise file.damaged("the section 'about' is malformed")


def _is_list_of(kind: type, values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)
