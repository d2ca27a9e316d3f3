"""The item `!milk` in each transaction without milk."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rulewood._runtime.errors import InputError
from rulewood._runtime.free_memory import require_memory
from rulewood._runtime.job import Job
from rulewood._transactions.baskets import BLOCK_SIZE, Baskets
from rulewood._transactions.block import Block
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transforms.added_items import (
    extended,
    marking_added,
    prefixed,
    rebuilt,
    with_copies,
)
from rulewood._transactions.vocabulary import Item, Vocabulary, encode_items, item_array

PREFIX = "!"


def with_absent_items(
    vocabulary: Vocabulary, index: BlockIndex, items: Item | Iterable[Item], job: Job
) -> tuple[Vocabulary, BlockIndex]:
    wanted, _ = encode_items(item_array(items))
    if not len(wanted):
        raise InputError("with_absent needs at least one item.")
    n_old, n_added, originals = len(vocabulary), len(wanted), vocabulary.find(wanted.labels)
    per_entry = 8 * index.has_values
    require_memory(
        n_added
        * (
            len(index) * (1 / 8 + per_entry)
            + min(len(index), job.threads * BLOCK_SIZE) * (32 + 4 * per_entry)
        ),
        job.threads,
        f"the absence of {n_added:,} items from {len(index):,} transactions",
        "Name fewer items.",
    )
    catalogue = with_copies(vocabulary, PREFIX, originals)
    catalogue = replace(
        catalogue,
        absent=marking_added(catalogue.absent, n_old, n_added),
        transforms=(*catalogue.transforms, f"with_absent({wanted.texts.to_pylist()!r})"),
    )
    vocabulary, codes = extended(vocabulary, prefixed(PREFIX, wanted.texts), catalogue)
    column_of_item = np.full(n_old + 1, -1, np.int32)
    column_of_item[originals] = np.arange(n_added)

    def completed(block: Block, _: int) -> Baskets:
        held, lacking = block.baskets(column_of_item[:n_old]), np.ones((block.size, n_added), bool)
        lacking[held.owners(), held.codes] = False
        absent = Sets.of_sizes(lacking.sum(axis=1), np.broadcast_to(codes[n_old:], lacking.shape)[lacking])
        values = np.zeros(len(absent.codes)) if index.has_values else None
        return _side_by_side(block.baskets_with_values(codes[:n_old]), Baskets(absent, values))

    return vocabulary, rebuilt(index, len(vocabulary), completed, job)


def _side_by_side(first: Baskets, second: Baskets) -> Baskets:
    """Row by row, the entries of both."""
    turns = Baskets.joined([first, second]).take(np.arange(2 * len(first)).reshape(2, -1).T.ravel())
    return Baskets(Sets(turns.sets.offsets[::2].copy(), turns.sets.codes), turns.values)
