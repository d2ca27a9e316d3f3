"""The blocks of several indexes under one vocabulary."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from rulewood._loaders.concat.parts import Part
from rulewood._runtime.arrays import Codes
from rulewood._runtime.job import Job
from rulewood._transactions.baskets import BLOCK_SIZE, Baskets
from rulewood._transactions.block import Block
from rulewood._transactions.index_file import MappedTransactions, release_pages
from rulewood._transactions.storage.blocks import CheckedBlock
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Vocabulary


class _Source(NamedTuple):
    """A part, and the joined code of each of its items."""

    db: Transactions
    codes: Codes
    keeps_order: bool  # false only where an integer of 19 digits becomes text


_Neighbours = list[tuple[_Source, int]]


def joined_blocks(
    parts: Sequence[Part], vocabulary: Vocabulary, job: Job, *, copy: bool
) -> Iterator[CheckedBlock]:
    """Small neighbours become one block; the others get new codes. `copy` detaches them from their files."""

    def joined(neighbours: _Neighbours) -> CheckedBlock:
        (source, position), *others = neighbours
        if others or not source.keeps_order:
            return _rebuilt(neighbours, len(vocabulary))
        return _recoded(source, position, copy and isinstance(source.db, MappedTransactions))

    groups = list(_neighbours_that_fit(parts, vocabulary))
    cost = 3 * sum(part.db._index.n_entries for part in parts)
    for group, block in zip(groups, job.stream(joined, groups, cost=cost), strict=True):
        yield block
        for source, position in group:
            if position == len(source.db._index.blocks) - 1:
                release_pages(source.db)


def _neighbours_that_fit(parts: Sequence[Part], vocabulary: Vocabulary) -> Iterator[_Neighbours]:
    """No two groups in a row would fit in one block, so blocks are more than half full on average."""
    group: _Neighbours = []
    n_rows = 0
    for db, _ in parts:
        codes = vocabulary.codes_of(db._vocabulary)
        source = _Source(db, codes, bool((np.diff(codes) > 0).all()))
        for position, size in enumerate(np.diff(db._index.block_starts).tolist()):
            if group and n_rows + size > BLOCK_SIZE:
                yield group
                group, n_rows = [], 0
            group.append((source, position))
            n_rows += size
    if group:
        yield group


def _rebuilt(neighbours: _Neighbours, n_items: int) -> CheckedBlock:
    baskets = Baskets.joined(
        [each.db._index.blocks[at].baskets_with_values(each.codes) for each, at in neighbours]
    )
    return CheckedBlock.of(Block.from_baskets(baskets.sets, n_items, baskets.values))


def _recoded(source: _Source, position: int, copy: bool) -> CheckedBlock:
    index = source.db._index
    block, checksum = index.blocks[position], index.checksums[position]
    if copy:
        block = deepcopy(block)
    dense, sparse = source.codes.take(block.dense_items), source.codes.take(block.sparse_items)
    if (dense != block.dense_items).any() or (sparse != block.sparse_items).any():
        block = block._replace(dense_items=dense, sparse_items=sparse)
        checksum = block.checksum()
    return CheckedBlock(block, checksum, index.value_checksums[position] if index.value_checksums else 0)
