"""Opening an index file without reading it."""

import json
import os
from functools import cached_property
from typing import Any

import pyarrow as pa

from rulewood._runtime.arrays import contiguous
from rulewood._runtime.errors import InputError
from rulewood._transactions.sections import SectionFile
from rulewood._transactions.stored_blocks import map_blocks
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Vocabulary, merge_vocabularies


def open_index(path: str | os.PathLike[str]) -> Transactions:
    return MappedTransactions(SectionFile(os.fspath(path)))


class MappedTransactions(Transactions):
    """Transactions in an index file, each part of which is read and checked when first needed."""

    def __init__(self, file: SectionFile) -> None:
        self._file = file
        self._index = map_blocks(file)
        self._names, self._cuts = _read_about(file)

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
        labels = contiguous(self._only_column("items", self._index.n_items))
        vocabulary = Vocabulary(labels)
        sound = labels.type in (pa.int64(), pa.string()) and not labels.null_count
        if not (sound and merge_vocabularies([vocabulary]).labels.equals(labels)):
            raise self._file.damaged("its items are malformed")
        return vocabulary

    @cached_property
    def _ids(self) -> pa.ChunkedArray | None:  # type: ignore[override]
        return self._only_column("ids", len(self)) if "ids" in self._file else None

    @cached_property
    def _attributes(self) -> pa.Table | None:  # type: ignore[override]
        return self._table("kept", len(self), self._names) if self._names else None

    def _only_column(self, section: str, n_rows: int) -> pa.ChunkedArray:
        return self._table(section, n_rows, [section.removesuffix("s")]).column(0)

    def _table(self, section: str, n_rows: int, names: list[str]) -> pa.Table:
        data = self._file.read(section)
        try:
            stream = pa.ipc.open_stream(pa.py_buffer(data))
            batches = []
            for batch in stream:
                batch.validate(full=True)
                batches.append(batch)
            table = pa.Table.from_batches(batches, stream.schema)
            sound = table.num_rows == n_rows and table.column_names == names
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, ValueError):
            sound = False
        if not sound:
            raise self._file.damaged(f"the section {section!r} is malformed")
        return table


def _reopened(path: str, identity: int) -> Transactions:
    file = SectionFile(path) if os.path.isfile(path) else None
    if file is None or file.identity != identity:
        raise InputError(
            f"{path}: this index is missing or has changed. A large saved index is pickled as its path, "
            "so the file must stay in place."
        )
    return MappedTransactions(file)


def _read_about(file: SectionFile) -> tuple[list[str], dict[str, list[float]]]:
    data = bytes(file.read("about"))
    try:
        about = json.loads(data)
    except (ValueError, RecursionError):
        about = None
    match about:
        case {"kept": list(names), "cuts": dict(cuts)}:
            if _is_list_of(str, names) and all(_is_list_of(float, each) for each in cuts.values()):
                return names, cuts
    raise file.damaged("the section 'about' is malformed")


def _is_list_of(kind: type, values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)
