"""Transactions as the sections of an index file, each of which is checked when it is first read."""

import json
import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._kernels.index import blocks as kernel
from rulewood._runtime.arrays import Bools, Counts, contiguous
from rulewood._runtime.atomic_write import locked, replacing
from rulewood._runtime.errors import InputError
from rulewood._transactions.index import Block, BlockIndex
from rulewood._transactions.partition import TABLES, Partition
from rulewood._transactions.sections import ALIGNMENT, SectionFile, SectionWriter, is_index
from rulewood._transactions.sets import Sets, packed
from rulewood._transactions.vocabulary import FLAGS, Catalogue, Vocabulary

_MOST_ROWS = 65_536
_ROWS_PER_BATCH = 1 << 20
# A batch costs some hundred bytes and a chunk in every later call, so smaller tables are joined.
_FEW_ROWS = 1 << 15
_SECONDS_BETWEEN_FLUSHES = 0.05
# The columns that the section `item_roles` may have; each is a field of the catalogue.
_ROLE_TYPES = {"ancestors": pa.large_list(pa.int32()), **dict.fromkeys(FLAGS, pa.bool_())}


class About(NamedTuple):
    """How some transactions were made."""

    cuts: Mapping[str, Sequence[float]] = {}
    log: Mapping[str, Any] = {}  # the keywords of `from_log` with which to read more of the same log
    parts: Sequence[str] = ()  # the fingerprints of the parts without ids that `concat` has joined


class Contents(NamedTuple):
    """What an index holds. The blocks and then the tables are drawn once each, and not kept."""

    vocabulary: Vocabulary
    blocks: Iterable[Block]
    has_values: bool
    tables: Mapping[str, Iterable[pa.Table]]  # each of `TABLES` in pieces; in none if it has no columns
    about: About


class Record(NamedTuple):
    """A row of the section `block_table`."""

    offset: int  # from the start of the section `blocks`
    size: int
    n_dense: int
    n_sparse: int
    n_listed: int
    n_entries: int
    checksum: int | None

    def layout(self, has_values: bool) -> dict[str, tuple[np.dtype[Any], tuple[int, ...]]]:
        """The block's arrays in their stored order: widest first, so that each is aligned without padding."""
        return {
            "bitsets": (np.dtype("<u8"), (self.n_dense, -(-self.size // 64))),
            **({"values": (np.dtype("<f8"), (self.n_entries,))} if has_values else {}),
            "starts": (np.dtype("<i8"), (self.n_sparse + 1,)),
            "dense_items": (np.dtype("<i4"), (self.n_dense,)),
            "dense_counts": (np.dtype("<i4"), (self.n_dense,)),
            "sparse_items": (np.dtype("<i4"), (self.n_sparse,)),
            "lists": (np.dtype("<u2"), (self.n_listed,)),
        }

    def length(self, has_values: bool) -> int:
        return sum(kind.itemsize * math.prod(shape) for kind, shape in self.layout(has_values).values())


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
    catalogue = _write_items(writer, vocabulary)
    _write_blocks(writer, contents.blocks, len(vocabulary), contents.has_values)
    names = {name: _write_table(writer, name, contents.tables[name]) for name in TABLES}
    cuts = {column: [float(cut) for cut in cuts] for column, cuts in contents.about.cuts.items()}
    about = {**contents.about._asdict(), "cuts": cuts, "kept": names["kept"], "context": names["context"]}
    if not vocabulary.catalogue.is_empty:
        about["catalogue"] = catalogue
    writer.add("about", json.dumps(about).encode())
    writer.finish()


def _write_items(writer: SectionWriter, vocabulary: Vocabulary) -> dict[str, Any]:
    """Returns what the section `about` says of their catalogue."""
    catalogue, attributes = vocabulary.catalogue, vocabulary.catalogue.attributes
    roles = catalogue.flags
    if (sets := catalogue.ancestors) is not None:
        roles = {"ancestors": pa.LargeListArray.from_arrays(sets.offsets, sets.codes), **roles}
    _write_table(writer, "items", [pa.table({"item": vocabulary.labels})])
    return {
        "attributes": None if attributes is None else _write_table(writer, "item_attributes", [attributes]),
        "label": catalogue.label,
        "roles": _write_table(writer, "item_roles", [pa.table(roles)]),
        "transforms": list(catalogue.transforms),
    }


def _write_blocks(writer: SectionWriter, blocks: Iterable[Block], n_items: int, has_values: bool) -> None:
    """Without keeping any."""
    records, value_checksums, item_counts, offset = [], [], np.zeros(n_items, np.int64), 0
    with writer.section("blocks", checksummed=False) as sink:
        for block in map(Block.checksummed, blocks):
            lengths = len(block.dense_items), len(block.sparse_items), len(block.lists)
            records.append(record := Record(offset, block.size, *lengths, block.n_entries, block.checksum))
            value_checksums.append(block.values_checksum)
            block.add_counts_to(item_counts)
            for name, (kind, _) in record.layout(has_values).items():
                offset += sink.write(np.ascontiguousarray(getattr(block, name), kind).reshape(-1).data)
            offset += sink.write(bytes(-offset % ALIGNMENT))
    writer.add("block_table", np.array(records, "<i8").tobytes())
    writer.add("item_counts", item_counts.astype("<i8").tobytes())
    if has_values:
        writer.add("value_checksums", np.array(value_checksums, "<i8").tobytes())


def _write_table(writer: SectionWriter, name: str, pieces: Iterable[pa.Table]) -> list[str]:
    """One Arrow IPC stream of them all, or no section if there are no columns. Returns their names."""
    rest = iter(pieces)
    first = next(rest, None)
    if first is None or not first.num_columns:
        return []
    with writer.section(name) as sink, pa.ipc.new_stream(sink, first.schema) as stream:
        for tables in packed(chain([first], rest), len, _FEW_ROWS):
            table = pa.concat_tables(tables).combine_chunks() if tables[1:] else tables[0]
            columns = [*map(_without_unused_values, table.columns)]
            stream.write_table(pa.table(columns, schema=table.schema), _ROWS_PER_BATCH)
    return list(first.column_names)


def _without_unused_values(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """After a filter, a column of categories still lists those of the rows that are gone."""
    if not pa.types.is_dictionary(column.type):
        return column
    cells = contiguous(column)
    used = cells.indices.unique().drop_null().sort()
    indices = pc.index_in(cells.indices, used).cast(cells.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, cells.dictionary.take(used), ordered=cells.type.ordered)


class IndexFile(Partition):
    """An open index, each part of which is read and checked when first needed."""

    def __init__(self, sections: SectionFile) -> None:
        super().__init__(_MappedBlocks(sections).as_index())
        self.sections = sections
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
                self.columns = {"ids": ["id"] if "ids" in sections else [], "kept": kept, "context": others}
                self.about, self._described = About(cuts, about["log"], parts), about.get("catalogue")
            case _:
                raise sections.damaged("the section 'about' is malformed")

    def pieces(self, name: str) -> Iterator[pa.Table]:
        for table in self._batches(name, len(self.index), self.columns[name]) if self.columns[name] else ():
            if name == "context" and not set(table.schema.types) <= {pa.uint32(), pa.date32()}:
                raise self.sections.damaged("the section 'context' is malformed")
            yield table

    def vocabulary(self) -> Vocabulary:
        labels = contiguous(self._by_item("items", ["item"])[0])
        is_plain = labels.type in (pa.int64(), pa.string()) and not labels.null_count
        if not (is_plain and Vocabulary(labels).is_in_order()):
            raise self.sections.damaged("its items are malformed")
        return Vocabulary(labels) if self._described is None else Vocabulary(labels, self._catalogue())

    def _catalogue(self) -> Catalogue:
        match self._described:
            case {
                "attributes": None | list() as names,
                "label": None | str() as label,
                "roles": list(roles),
                "transforms": list(transforms),
            } if all(isinstance(text, str) for text in [*(names or ()), *roles, *transforms]):
                attributes = None if names is None else self._by_item("item_attributes", names)
                catalogue = Catalogue(attributes, label, transforms=tuple(transforms), **self._roles(roles))
                with suppress(KeyError, pa.ArrowInvalid, pa.ArrowNotImplementedError):  # from `labels`
                    has_labels = label is None or catalogue.labels is not None
                    if has_labels and len(set(names or ())) == len(names or ()):
                        return catalogue
        raise self.sections.damaged("the description of its items is malformed")

    def _roles(self, names: list[str]) -> dict[str, Any]:
        roles: dict[str, Sets | Bools | None] = dict.fromkeys(names)
        for name, cells in zip(names, self._by_item("item_roles", names).columns, strict=True):
            if name in _ROLE_TYPES and cells.type == _ROLE_TYPES[name] and not cells.null_count:
                roles[name] = _ancestors(contiguous(cells)) if name == "ancestors" else np.array(cells, bool)
            if roles[name] is None:
                raise self.sections.damaged("the section 'item_roles' is malformed")
        return roles

    def _by_item(self, name: str, columns: list[str]) -> pa.Table:
        return pa.concat_tables(self._batches(name, self.index.n_items, columns)) if columns else pa.table({})

    def _batches(self, name: str, n_rows: int, columns: list[str]) -> Iterator[pa.Table]:
        """Those of a section, checked, or one empty table. Little of a large section stays resident."""
        data, seen = self.sections.read(name), 0
        try:
            stream = pa.ipc.open_stream(pa.py_buffer(data))
            sound = stream.schema.names == columns
            for batch in stream if sound else ():
                batch.validate(full=True)
                self.sections.will_touch(batch.nbytes)
                seen += len(batch)
                if seen > n_rows:
                    break
                yield pa.Table.from_batches([batch])
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError):
            sound = False
        if not sound or seen != n_rows:
            raise self.sections.damaged(f"the section {name!r} is malformed")
        if not seen:
            yield pa.Table.from_batches([], stream.schema)


def _ancestors(lists: pa.Array) -> Sets | None:
    """None unless each item's ancestors are other items, in ascending order."""
    if lists.flatten().null_count:
        return None
    sets = Sets.of_sizes(np.asarray(lists.value_lengths()), np.array(lists.flatten()))
    others = (sets.codes < len(sets)) & (sets.codes != sets.owners())
    return sets if others.all() and np.array_equal(sets.tidied().codes, sets.codes) else None


class _MappedBlocks(Sequence[Block]):
    """Each block is a fresh view of the file, so holding the sequence holds no memory."""

    def __init__(self, file: SectionFile) -> None:
        """Reads only the table of blocks and the items' counts."""
        self._file, self._section = file, file.section("blocks")
        self._table = self._integers("block_table", len(Record._fields))
        self._item_counts = self._integers("item_counts").ravel()
        self._value_checksums = None
        if "value_checksums" in file:
            self._value_checksums = tuple(self._integers("value_checksums").ravel().tolist())
            if len(self._value_checksums) != len(self):
                raise file.damaged("the section 'value_checksums' has the wrong length")
        self._unclaimed, self._verified = self._item_counts.copy(), np.zeros((len(self), 1), np.uint8)

    def as_index(self) -> BlockIndex:
        columns, counts = dict(zip(Record._fields, self._table.T.tolist(), strict=True)), self._item_counts
        if (self._table < 0).any() or not all(0 < size <= _MOST_ROWS for size in columns["size"]):
            raise self._file.damaged("its table of blocks is malformed")
        starts = np.cumsum([0, *columns["size"]], dtype=np.int64)
        # No block may exceed what is left of an item's count, so equal totals make every item's count exact.
        if sum(counts.tolist()) != sum(columns["n_entries"]) or ((counts < 0) | (counts > starts[-1])).any():
            raise self._file.damaged("its counts do not add up")
        return BlockIndex(self, starts, counts, tuple(columns["checksum"]), self._value_checksums)

    def __len__(self) -> int:
        return len(self._table)

    def __reduce__(self) -> tuple[type, tuple[list[Block]]]:
        return list, (list(self),)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[at] for at in range(len(self))[position]]
        record, has_values = Record(*self._table[position].tolist()), self._value_checksums is not None
        length = record.length(has_values)
        if record.offset % ALIGNMENT or record.offset + length > self._section.length:
            raise self._file.damaged(f"block {position} is out of place")
        data, arrays = self._file.view(self._section.offset + record.offset, length), dict[str, Any]()
        for name, (kind, shape) in record.layout(has_values).items():
            arrays[name] = np.frombuffer(data, kind, math.prod(shape)).reshape(shape)
            data = data[arrays[name].nbytes :]
        of_values = self._value_checksums[position] if self._value_checksums else 0
        block = Block(record.size, **arrays, checksum=record.checksum, values_checksum=of_values)
        if not self._verified[position, 0]:
            self._verify(block, record.n_entries, position)
        return block

    def _verify(self, block: Block, n_entries: int, position: int) -> None:
        found = block._replace(checksum=None, values_checksum=None).checksummed()
        if found.checksum != block.checksum:
            raise self._file.damaged(f"block {position} fails its checksum")
        if found.values_checksum != block.values_checksum:
            raise self._file.damaged(f"the values of block {position} fail their checksum")
        finite = block.values is None or np.isfinite(block.values).all()
        if not finite or kernel.count_entries(block, len(self._unclaimed)) != n_entries:
            raise self._file.damaged(f"block {position} is malformed")
        if not kernel.claim(block, self._unclaimed, self._verified[position]):
            raise self._file.damaged("its counts do not add up")

    def _integers(self, name: str, width: int = 1) -> Counts:
        data = self._file.read(name)
        if len(data) % (8 * width):
            raise self._file.damaged(f"the section {name!r} has the wrong length")
        return np.frombuffer(data, "<i8").reshape(-1, width).copy()
