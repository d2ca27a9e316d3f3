"""Reads the frequent items of an index, block by block, into the root of a search."""

from collections.abc import Iterator

import numpy as np

from rulewood._kernels.mining.budget import Budget
from rulewood._kernels.mining.root import Root
from rulewood._runtime.arrays import Bools, Codes, Counts
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._search.limits import MAX_TRANSACTIONS
from rulewood._transactions.index import Block, BlockIndex


def rarest_first(index: BlockIndex, wanted: Bools) -> Codes:
    codes = np.flatnonzero(wanted)
    # Sorting distinct keys is several times as fast as a stable sort of counts.
    return (np.sort(index.item_counts[codes] << 32 | codes) & 0xFFFFFFFF).astype(np.int32)


def build_root(
    index: BlockIndex,
    codes: Codes,
    groups: Codes | None,
    min_count: int,
    max_size: int,
    budget: Budget,
    job: Job,
) -> Root:
    """`codes` are the items to search, in order of rank. `groups` has a number for each transaction."""
    if len(index) + 64 * len(index.blocks) > MAX_TRANSACTIONS:
        raise LimitError("one index is mined for up to two billion transactions. Use rulewood.distributed.")
    counts = index.item_counts[codes]
    ranks = np.full(index.n_items, -1, np.int32)
    ranks[codes] = np.arange(len(codes))
    sizes = np.diff(index.block_starts)
    first_words = np.concatenate([[0], np.cumsum((sizes + 63) // 64)])
    root = Root(counts, len(index), first_words[-1], budget)
    if groups is not None:
        budget.spend(256 * first_words[-1])
        padded = np.full(64 * first_words[-1], -1, np.int32)
        for word, start, size in zip(first_words, index.block_starts, sizes, strict=False):
            padded[64 * word : 64 * word + size] = groups[start : start + size]
        root.set_groups(padded)
    if root.as_lists:
        _fill_lists(root, index, ranks, first_words, job)
    else:
        n_words = len(codes) * int(first_words[-1])
        job.map(
            lambda at: root.fill_bitsets(index.blocks[at], first_words[at], ranks),
            range(len(sizes)),
            cost=2 * n_words + min(2 * int(counts.sum()), 8 * n_words),
        )
        job.run(lambda: root.shorten(min_count, max_size), cost=20 * n_words)
    return root


def _fill_lists(root: Root, index: BlockIndex, ranks: Codes, first_words: Counts, job: Job) -> None:
    def frequent_items(block: Block, _: int) -> Counts:
        held = ranks[np.concatenate([block.dense_items, block.sparse_items])]
        places = np.flatnonzero(held >= 0)
        places = places[np.argsort(held[places])]
        return np.stack(
            [places, held[places], np.concatenate([block.dense_counts, np.diff(block.starts)])[places]]
        )

    def placed() -> Iterator[tuple[int, int, Counts]]:
        """Each block's share of the root starts where that of the blocks before it ends."""
        counted, n_entries = np.zeros(len(ranks), np.int64), 0
        for at, items in enumerate(index.each_block(frequent_items, job)):
            here = items[2].copy()
            items[2] = counted[items[1]]
            counted[items[1]] += here
            yield at, n_entries + int(index.block_starts[at]), items
            n_entries += int(here.sum())

    def fill(task: tuple[int, int, Counts]) -> None:
        at, first_cell, items = task
        root.fill_lists(index.blocks[at], first_words[at], first_cell, items)

    for _ in job.stream(fill, placed(), cost=10 * (len(index) + index.n_entries)):
        pass
