"""A block index as sections of a file, and as a view of them that checks each block on first use."""

import json
import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._kernels.index import blocks as verify
from rulewood._runtime.arrays import Array, Bools, Counts, contiguous
from rulewood._runtime.atomic_write import locked, replacing
from rulewood._runtime.errors import InputError
from rulewood._transactions.index import Block, BlockIndex
from rulewood._transactions.sections import ALIGNMENT, Bytes, SectionFile, SectionWriter, is_index
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import FLAGS, NO_CATALOGUE, Catalogue, Vocabulary

_MOST_ROWS = 65_536


class CheckedBlock(NamedTuple):
    """A block with its checksums, which threads work out before the one writer gets it."""

    block: Block
    checksum: int
    values_checksum: int

    @classmethod
    def of(cls, block: Block) -> "CheckedBlock":
        return cls(block, block.checksum(), block.values_checksum())


def checked_blocks(index: BlockIndex) -> Iterator[CheckedBlock]:
    for position, checksum in enumerate(index.checksums):
        values_checksum = index.value_checksums[position] if index.value_checksums else 0
        yield CheckedBlock(index.blocks[position], checksum, values_checksum)


def gathered_blocks(blocks: Iterable[CheckedBlock], n_items: int, has_values: bool) -> BlockIndex:
    checked, item_counts = list(blocks), np.zeros(n_items, np.int64)
    for each in checked:
        each.block.add_counts_to(item_counts)
    return BlockIndex(
        [each.block for each in checked],
        np.cumsum([0, *(each.block.size for each in checked)], dtype=np.int64),
        item_counts,
        tuple(each.checksum for each in checked),
        tuple(each.values_checksum for each in checked) if has_values else None,
    )


class Record(NamedTuple):
    """A row of the section `block_table`."""

    offset: int  # from the start of the section `blocks`
    size: int
    n_dense: int
    n_sparse: int
    n_listed: int
    n_entries: int
    checksum: int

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


def write_blocks(
    writer: SectionWriter, blocks: Iterable[CheckedBlock], n_items: int, has_values: bool
) -> None:
    """Write each block without keeping it."""
    records: list[Record] = []
    value_checksums: list[int] = []
    item_counts = np.zeros(n_items, np.int64)

    def chunks() -> Iterator[Bytes]:
        offset = 0
        for block, checksum, values_checksum in blocks:
            lengths = len(block.dense_items), len(block.sparse_items), len(block.lists)
            record = Record(offset, block.size, *lengths, block.n_entries, checksum)
            records.append(record)
            value_checksums.append(values_checksum)
            block.add_counts_to(item_counts)
            for name, (kind, _) in record.layout(has_values).items():
                yield np.ascontiguousarray(getattr(block, name), kind).reshape(-1).data
            length = record.length(has_values)
            yield bytes(-length % ALIGNMENT)
            offset += length + -length % ALIGNMENT

    writer.add("blocks", chunks(), checksummed=False)
    writer.add("block_table", [np.array(records, "<i8").tobytes()])
    writer.add("item_counts", [item_counts.astype("<i8").tobytes()])
    if has_values:
        writer.add("value_checksums", [np.array(value_checksums, "<i8").tobytes()])


def map_blocks(file: SectionFile) -> BlockIndex:
    """The index of a file, of which this reads only the table of blocks and the items' counts."""
    table = _integers(file, "block_table", len(Record._fields))
    item_counts = _integers(file, "item_counts", 1).reshape(-1)
    columns = dict(zip(Record._fields, table.T, strict=True))
    sizes = columns["size"]
    if (table < 0).any() or (sizes < 1).any() or (sizes > _MOST_ROWS).any():
        raise file.damaged("its table of blocks is malformed")
    starts = np.concatenate([[0], np.cumsum(sizes)])
    # No block may exceed what is left of an item's count, so equal totals make every item's count exact.
    totals_agree = sum(item_counts.tolist()) == sum(columns["n_entries"].tolist())
    if not totals_agree or (item_counts < 0).any() or (item_counts > starts[-1]).any():
        raise file.damaged("its counts do not add up")
    value_checksums = None
    if "value_checksums" in file:
        value_checksums = tuple(_integers(file, "value_checksums", 1).reshape(-1).tolist())
        if len(value_checksums) != len(table):
            raise file.damaged("the section 'value_checksums' has the wrong length")
    blocks = MappedBlocks(file, table, item_counts, value_checksums)
    return BlockIndex(blocks, starts, item_counts, tuple(columns["checksum"].tolist()), value_checksums)


class MappedBlocks(Sequence[Block]):
    """Each block is a fresh view of the file, so holding the sequence holds no memory."""

    def __init__(
        self, file: SectionFile, table: Counts, item_counts: Counts, value_checksums: tuple[int, ...] | None
    ) -> None:
        self._file, self._value_checksums = file, value_checksums
        self._section = file.section("blocks")
        self._table = table
        self._unclaimed = item_counts.copy()
        self._verified = np.zeros((len(table), 1), np.uint8)

    def __len__(self) -> int:
        return len(self._table)

    def __reduce__(self) -> tuple[type, tuple[list[Block]]]:
        return list, (list(self),)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[at] for at in range(len(self))[position]]
        record = Record(*self._table[position].tolist())
        has_values = self._value_checksums is not None
        length = record.length(has_values)
        if record.offset % ALIGNMENT or record.offset + length > self._section.length:
            raise self._file.damaged(f"block {position} is out of place")
        block = _block_in(self._file.view(self._section.offset + record.offset, length), record, has_values)
        if not self._verified[position, 0]:
            self._verify(block, record, position)
        return block

    def _verify(self, block: Block, record: Record, position: int) -> None:
        if block.checksum() != record.checksum:
            raise self._file.damaged(f"block {position} fails its checksum")
        if self._value_checksums and block.values_checksum() != self._value_checksums[position]:
            raise self._file.damaged(f"the values of block {position} fail their checksum")
        finite = block.values is None or np.isfinite(block.values).all()
        if not finite or verify.count_entries(block, len(self._unclaimed)) != record.n_entries:
            raise self._file.damaged(f"block {position} is malformed")
        if not verify.claim(block, self._unclaimed, self._verified[position]):
            raise self._file.damaged("its counts do not add up")


def _block_in(data: memoryview, record: Record, has_values: bool) -> Block:
    arrays: dict[str, Array] = {}
    offset = 0
    for name, (kind, shape) in record.layout(has_values).items():
        arrays[name] = np.frombuffer(data, kind, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    return Block(record.size, **arrays)


def _integers(file: SectionFile, name: str, width: int) -> Counts:
    data = file.read(name)
    if len(data) % (8 * width):
        raise file.damaged(f"the section {name!r} has the wrong length")
    return np.frombuffer(data, "<i8").reshape(-1, width).copy()


_ROWS_PER_BATCH = 1 << 20
# A batch costs some hundred bytes and a chunk in every later call, so smaller tables are joined.
_FEW_ROWS = 1 << 15


def write_tables(writer: SectionWriter, name: str, tables: Iterable[pa.Table]) -> list[str]:
    """One Arrow IPC stream of them all, or no section if there are none. Returns the columns' names."""
    rest = iter(tables)
    first = next(rest, None)
    if first is None or not first.num_columns:
        return []
    with writer.section(name) as sink, pa.ipc.new_stream(sink, first.schema) as stream:
        for table in _small_ones_joined(chain([first], rest)):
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


def _small_ones_joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for table in tables:
        if waiting and sum(map(len, waiting)) + len(table) > _FEW_ROWS:
            yield _joined(waiting)
            waiting = []
        waiting.append(table)
    yield _joined(waiting)


def _joined(tables: list[pa.Table]) -> pa.Table:
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables).combine_chunks()


def _read_table(file: SectionFile, name: str, n_rows: int, columns: Sequence[str]) -> pa.Table:
    return pa.concat_tables(stream_table(file, name, n_rows, columns))


def stream_table(file: SectionFile, name: str, n_rows: int, columns: Sequence[str]) -> Iterator[pa.Table]:
    """The section's batches, checked, or one empty table. Little of a large one stays resident."""
    data = file.read(name)
    seen = 0
    try:
        stream = pa.ipc.open_stream(pa.py_buffer(data))
        sound = stream.schema.names == list(columns)
        for batch in stream if sound else ():
            batch.validate(full=True)
            file.will_touch(batch.nbytes)
            seen += len(batch)
            if seen > n_rows:
                break
            yield pa.Table.from_batches([batch])
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError):
        sound = False
    if not sound or seen != n_rows:
        raise file.damaged(f"the section {name!r} is malformed")
    if not seen:
        yield pa.Table.from_batches([], stream.schema)


# The columns that the section `item_roles` may have; each is a field of the catalogue.
_ROLE_TYPES = {"ancestors": pa.large_list(pa.int32()), **dict.fromkeys(FLAGS, pa.bool_())}


def describe_catalogue(catalogue: Catalogue) -> dict[str, Any]:
    """The key `catalogue` of the section `about`."""
    return {
        "attributes": None if catalogue.attributes is None else catalogue.attributes.column_names,
        "label": catalogue.label,
        "roles": list(_roles(catalogue)),
        "transforms": list(catalogue.transforms),
    }


def write_items(writer: SectionWriter, vocabulary: Vocabulary) -> None:
    write_tables(writer, "items", [pa.table({"item": vocabulary.labels})])
    attributes = vocabulary.catalogue.attributes
    if attributes is not None:
        write_tables(writer, "item_attributes", [attributes])
    if roles := _roles(vocabulary.catalogue):
        write_tables(writer, "item_roles", [pa.table(roles)])


def _roles(catalogue: Catalogue) -> dict[str, pa.Array]:
    roles = {name: getattr(catalogue, name) for name in _ROLE_TYPES}
    if (sets := catalogue.ancestors) is not None:
        roles["ancestors"] = pa.LargeListArray.from_arrays(sets.offsets, sets.codes)
    return {name: pa.array(role, _ROLE_TYPES[name]) for name, role in roles.items() if role is not None}


def read_items(file: SectionFile, n_items: int, description: object) -> Vocabulary:
    """`description` is what `describe_catalogue` gave, or None."""
    labels = contiguous(_read_table(file, "items", n_items, ["item"]).column(0))
    if (
        labels.type not in (pa.int64(), pa.string())
        or labels.null_count
        or not Vocabulary(labels).is_in_order()
    ):
        raise file.damaged("its items are malformed")
    return Vocabulary(labels, NO_CATALOGUE if description is None else _catalogue(file, n_items, description))


def _catalogue(file: SectionFile, n_items: int, description: object) -> Catalogue:
    match description:
        case {
            "attributes": None | list() as names,
            "label": None | str() as label,
            "roles": list(role_names),
            "transforms": list(transforms),
        } if all(isinstance(text, str) for text in [*(names or ()), *role_names, *transforms]):
            attributes = None if names is None else pa.table({})
            if names:
                attributes = _read_table(file, "item_attributes", n_items, names)
            roles = _read_roles(file, n_items, role_names) if role_names else {}
            catalogue = Catalogue(attributes, label, transforms=tuple(transforms), **roles)
            if len(set(names or ())) == len(names or ()) and (label is None or _has_labels(catalogue)):
                return catalogue
    raise file.damaged("the description of its items is malformed")


def _has_labels(catalogue: Catalogue) -> bool:
    try:
        return catalogue.labels is not None
    except (KeyError, pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False


def _read_roles(file: SectionFile, n_items: int, names: list[str]) -> dict[str, Any]:
    roles: dict[str, Sets | Bools | None] = {}
    for name, column in zip(names, _read_table(file, "item_roles", n_items, names).columns, strict=True):
        if name not in _ROLE_TYPES or column.type != _ROLE_TYPES[name] or column.null_count:
            roles[name] = None
        else:
            roles[name] = _ancestors(contiguous(column)) if name == "ancestors" else np.array(column, bool)
    if any(role is None for role in roles.values()):
        raise file.damaged("the section 'item_roles' is malformed")
    return roles


def _ancestors(lists: pa.Array) -> Sets | None:
    """None unless each item's ancestors are other items, in ascending order."""
    if lists.flatten().null_count:
        return None
    sets = Sets.of_sizes(np.asarray(lists.value_lengths()), np.array(lists.flatten()))
    others = (sets.codes < len(sets)) & (sets.codes != sets.owners())
    return sets if others.all() and np.array_equal(sets.tidied().codes, sets.codes) else None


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
