"""The item `next:b` in each transaction after which the same customer buys b."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from rulewood._kernels.rows.later_items import later_items
from rulewood._runtime.arrays import Bools, Codes, Counts
from rulewood._runtime.errors import InputError, by_interface
from rulewood._runtime.free_memory import require_memory
from rulewood._runtime.job import Job
from rulewood._transactions.baskets import BLOCK_SIZE, Baskets
from rulewood._transactions.block import Block
from rulewood._transactions.groups import Groups
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transforms.added_items import (
    extended,
    marking_added,
    prefixed,
    side_by_side,
    with_copies,
)
from rulewood._transactions.transforms.windows import Windows, windows
from rulewood._transactions.vocabulary import Vocabulary

PREFIX = "next:"
_ENTRIES_PER_TASK = 1 << 17


def with_later_items(
    vocabulary: Vocabulary,
    index: BlockIndex,
    customers: Groups,
    times: Groups,
    within: object,
    new_only: bool,
    job: Job,
) -> tuple[Vocabulary, BlockIndex, Bools]:
    """The new vocabulary and index, and which of the old transactions they have."""
    catalogue, n_old = vocabulary.catalogue, len(vocabulary)
    if catalogue.later is not None:
        raise InputError(
            "with_next cannot follow with_next. Call it once, on the transactions as they were read."
        )
    found = windows(customers, times, within)
    kept = np.zeros(len(index), bool)
    kept[found.order[found.is_whole]] = True
    baskets = index.baskets_with_values(job)
    is_bought = np.ones(n_old, bool) if catalogue.absent is None else ~catalogue.absent
    later, originals = _later_baskets(baskets.take(found.order), found, is_bought, kept, new_only, job)

    call = f"with_next(by={customers.name!r}, time={times.name!r}, within={within!r}, new_only={new_only})"
    catalogue = replace(
        with_copies(vocabulary, PREFIX, originals),
        later=marking_added(None, n_old, len(originals)),
        transforms=(*catalogue.transforms, call),
    )
    vocabulary, codes = extended(vocabulary, prefixed(PREFIX, vocabulary.texts.take(originals)), catalogue)
    later_codes = np.empty(n_old, np.int32)
    later_codes[originals] = codes[n_old:]
    rows = np.flatnonzero(kept)

    def build(start: int) -> Block:
        present, then = baskets.take(rows[start : start + BLOCK_SIZE]), later.slice(start, start + BLOCK_SIZE)
        both = side_by_side(
            Baskets(present.sets.recoded(codes), present.values),
            Baskets(then.sets.recoded(later_codes), then.values),
        )
        return Block.from_baskets(both.sets, len(vocabulary), both.values)

    cost = 10 * (len(baskets.sets.codes) + len(later.sets.codes))
    blocks = job.map(build, range(0, len(rows), BLOCK_SIZE), cost=cost)
    return vocabulary, BlockIndex.from_blocks(blocks, len(vocabulary), index.has_values), kept


def _later_baskets(
    trips: Baskets, found: Windows, is_bought: Bools, kept: Bools, new_only: bool, job: Job
) -> tuple[Baskets, Codes]:
    """What follows each kept transaction, under the old codes; and the codes that occur."""
    entries_before = trips.sets.offsets[found.customer_starts]
    step = max(_ENTRIES_PER_TASK, len(is_bought))
    cuts = found.customer_starts[np.flatnonzero(np.diff(entries_before // step, prepend=-1))]
    spans = list(pairwise([*cuts.tolist(), len(trips)]))
    sizes, occurs = np.zeros(len(trips), np.int64), np.zeros(len(is_bought), np.uint8)

    def sweep(targets: Counts | None, out: Baskets | None, cost: float) -> None:
        given = (
            trips.sets.offsets,
            trips.sets.codes,
            trips.values,
            found.starts,
            found.stops,
            is_bought.view(np.uint8),
        )
        written = (None, None) if out is None else (out.sets.codes, out.values)
        job.map(
            lambda span: later_items(*given, new_only, *span, sizes, occurs, targets, *written, job.stop),
            spans,
            cost=cost,
        )

    sweep(None, None, 200 * len(trips.sets.codes))
    total = int(sizes.sum())
    require_memory(
        total * (8 if trips.values is None else 24),
        job.threads,
        f"the {total:,} later items of these transactions",
        f"Shorten {by_interface('within', '--next-within')}, or roll the items up first.",
    )
    positions = (np.cumsum(kept) - 1)[found.order]
    sizes_in_order = np.zeros(np.count_nonzero(kept), np.int64)
    sizes_in_order[positions[found.is_whole]] = sizes[found.is_whole]
    later = Baskets(
        Sets.of_sizes(sizes_in_order, np.empty(total, np.int32)),
        None if trips.values is None else np.empty(total),
    )
    sweep(later.sets.offsets[positions], later, 10 * (total + len(trips.sets.codes)))
    return later, np.flatnonzero(occurs).astype(np.int32)
