"""Counting the partners of many itemsets in one pass: the items that they meet, or their holders' groups."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, pairwise

import numpy as np

from rulewood._kernels.discovery import Partners
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._search.discovery.links import SizeStrata
from rulewood._transactions.index import Block
from rulewood._transactions.partition import Partition
from rulewood._transactions.sets import Sets

# From each base's rows in a block, the block and its first row: each row's partners, and the rows to skip.
BasketReader = Callable[[Sets, Block, int], tuple[Sets, Bools]]

_CELLS_PER_BASE = 64


def partner_cells(widths: Counts, lengths: Floats) -> Counts:
    """The room that each base takes."""
    return np.minimum(widths, lengths).astype(np.int64) + _CELLS_PER_BASE


def count_partners(
    strata: SizeStrata,
    bases: Sets,
    widths: Counts,
    lengths: Floats,
    reader_of: Callable[[Partition, Job], BasketReader],
) -> Partners:
    """Base i has about `lengths[i]` partners, repeats included, below `widths[i]`."""
    work = partial(_count, bases, widths, lengths / len(strata.db), reader_of)
    return strata.db._reduce(work, _merged, strata.job)


def _count(
    bases: Sets,
    widths: Counts,
    lengths_per_row: Floats,
    reader_of: Callable[[Partition, Job], BasketReader],
    part: Partition,
    job: Job,
) -> Partners:
    """Threads first turn a few blocks into baskets, and then count them all, each for its own bases."""
    rooms = (lengths_per_row * len(part.index)).astype(np.int64) + _CELLS_PER_BASE
    partners, read = Partners(np.ascontiguousarray(widths, np.int64), rooms), reader_of(part, job)

    def prepared(holders: Sets, block: Block, start: int) -> tuple[Sets, Sets, Bools]:
        return holders, *read(holders, block, start)

    def count(blocks: list[tuple[Sets, Sets, Bools]], share: tuple[int, int]) -> None:
        for block in blocks:
            partners.count(*block, *share)

    stream = part.index.each_holders(bases, None, prepared, job)
    while blocks := list(islice(stream, tuning.PARTNER_BLOCKS_AT_ONCE)):
        offsets = blocks[0][0].offsets
        bounds = np.searchsorted(offsets, np.linspace(0, offsets[-1], 2 * job.threads, endpoint=False))
        cost = tuning.SCREEN_NS_PER_HOLDER * int(offsets[-1]) * len(blocks)
        job.map(partial(count, blocks), pairwise([*bounds.tolist(), len(bases)]), cost=cost)
    return partners


def _merged(parts: Sequence[Partners]) -> Partners:
    """Into a copy, since a cluster may run a merge again."""
    total = copy.copy(parts[0])
    for part in parts[1:]:
        total.merge(part)
    return total
