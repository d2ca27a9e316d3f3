"""Counts within groups of transactions, in one pass over an index whose rows are sorted by group."""

import numpy as np

from rulewood._kernels.index.plan import Plan
from rulewood._kernels.index.tally import tally_block
from rulewood._runtime.arrays import Bools, Codes, Counts
from rulewood._runtime.job import Job
from rulewood._transactions.block import BLOCK_SIZE, Block
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets


def count_by_group(index: BlockIndex, sets: Sets, groups: Codes, job: Job) -> Counts:
    """How many transactions of each group hold each set: (sets, groups). Group -1 is left out."""
    return _tally(index, sets, groups, None, job)


def count_distinct(index: BlockIndex, sets: Sets, values: Codes, groups: Codes | None, job: Job) -> Counts:
    """How many `values` (-1 is none) the transactions that hold each set have: (sets, groups or 1)."""
    return _tally(
        index, sets, np.zeros(len(index), np.int32) if groups is None else groups, values, job, groups is None
    )


def _tally(
    index: BlockIndex, sets: Sets, groups: Codes, values: Codes | None, job: Job, one_group: bool = False
) -> Counts:
    n_groups = 1 if one_group else int(groups.max(initial=-1)) + 1
    rows, units = _sorted_rows(groups, values)
    groups = groups[rows]
    plan = job.run(
        lambda: Plan(sets.offsets, sets.codes, index.item_counts, 1), small=len(sets.codes) < 1 << 20
    )
    n_sets, places = int(np.count_nonzero(plan.wanted)), np.cumsum(plan.wanted, dtype=np.int32) - 1
    answers = np.zeros((2 + n_sets, n_groups), np.int64)
    answers[1] = np.bincount(
        groups if units is None else groups[np.diff(units, prepend=-1) > 0], minlength=n_groups
    )
    totals = answers[2:]

    in_use = np.full(index.n_items + 1, -1, np.int32)
    in_use[sets.codes] = sets.codes
    baskets = index.baskets(job, in_use)

    def tally(start: int) -> tuple[Counts, Bools, Bools]:
        span = slice(start, start + BLOCK_SIZE)
        block = Block.from_baskets(baskets.take(rows[span]), index.n_items)
        return tally_block(
            plan, places, block, groups[span], None if units is None else units[span], totals, job.stop
        )

    starts = range(0, len(rows), BLOCK_SIZE)
    in_open_unit = np.zeros(n_sets, bool)
    tallies = job.stream(tally, starts, small=index.is_quick(n_sets))
    for start, (first_group, in_first_unit, in_last_unit) in zip(starts, tallies, strict=True):
        # A unit that runs on from the block before must count once.
        if units is not None and start and units[start] == units[start - 1]:
            first_group -= in_open_unit & in_first_unit
            if units[start] == units[min(start + BLOCK_SIZE, len(rows)) - 1]:
                in_last_unit |= in_open_unit
        in_open_unit = in_last_unit
        totals[:, groups[start]] += first_group
    return answers.take(np.concatenate([[0, 1], 2 + places])[plan.answers], axis=0)


def _sorted_rows(groups: Codes, values: Codes | None) -> tuple[Counts, Counts | None]:
    """The rows that take part, by group and then by value; and a number for each run of one value."""
    rows = np.flatnonzero((groups >= 0) if values is None else (groups >= 0) & (values >= 0))
    if values is None:
        return rows[_stable_order(groups[rows])], None
    rows = rows[_stable_order(values[rows])]
    rows = rows[_stable_order(groups[rows])]
    changes = (np.diff(groups[rows], prepend=-1) != 0) | (np.diff(values[rows], prepend=-1) != 0)
    return rows, np.cumsum(changes, dtype=np.int64)


def _stable_order(codes: Codes) -> Counts:
    """Sixteen bits at a time, which NumPy sorts by radix."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    if codes.max(initial=0) >> 16:
        order = order[np.argsort((codes[order] >> 16).astype(np.uint16), kind="stable")]
    return order
