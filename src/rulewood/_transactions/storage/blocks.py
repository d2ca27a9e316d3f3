"""A block index as sections of a file, and as a view of them that checks each block on first use."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rulewood._kernels.index import blocks as verify
from rulewood._runtime.arrays import Array, Counts
from rulewood._transactions.index import Block, BlockIndex
from rulewood._transactions.storage.sections import ALIGNMENT, Bytes, SectionFile, SectionWriter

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
