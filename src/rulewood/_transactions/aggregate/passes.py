"""One pass over the blocks for one plan. Blocks are added in order, so sums do not depend on the threads."""

from collections import defaultdict
from collections.abc import Callable
from threading import get_ident

import numpy as np

from rulewood._kernels.index.cells import BlockCells, CellTotals, nonzero_cells
from rulewood._kernels.index.count import count_block
from rulewood._kernels.index.holders import add_to_table
from rulewood._kernels.index.plan import Plan
from rulewood._kernels.index.tally import tally_block
from rulewood._kernels.index.values import RulePlan, sum_block
from rulewood._runtime.arrays import Codes, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate.cells import Cells
from rulewood._transactions.aggregate.sorted_index import SortedIndex
from rulewood._transactions.index import BlockIndex, BlockShare, block_shares

_MOST_TABLE_CELLS = 1 << 26


def tally(
    rows: SortedIndex, plan: Plan, weights: Floats | None, n_groups: int, cost: float, job: Job
) -> Cells:
    """The counts of the plan's sets, and the sums of their holders' weights."""

    def in_block(task: BlockShare) -> BlockCells:
        at = task.block
        units = None if rows.units is None else rows.units[rows.rows_of(at)]
        own = None if weights is None else rows.gather(weights, at)
        return tally_block(plan, rows.blocks[at], rows.groups_in(at), units, own, job.stop, *task[1:])

    totals = CellTotals(2 + plan.n_nodes, weights is not None)
    return _total(rows, in_block, totals, n_groups, cost, job).take(plan.answers)


def sum_values(
    rows: SortedIndex,
    rules: RulePlan,
    basket_values: Callable[[int], Floats],
    n_groups: int,
    cost: float,
    job: Job,
) -> Cells:
    """The three sums of each rule. `basket_values` gives the total of each row of a block."""

    def in_block(task: BlockShare) -> BlockCells:
        at = task.block
        return sum_block(rules, rows.blocks[at], rows.groups_in(at), basket_values(at), job.stop, *task[1:])

    places = np.empty_like(rules.order)
    places[rules.order] = np.arange(len(places))
    return _total(rows, in_block, CellTotals(len(places), 3), n_groups, cost, job).take(places)


def _total(
    rows: SortedIndex,
    in_block: Callable[[BlockShare], BlockCells],
    totals: CellTotals,
    n_groups: int,
    cost: float,
    job: Job,
) -> Cells:
    for cells in job.stream(in_block, block_shares(len(rows.blocks), cost, job), cost=cost):
        totals.add(cells)
    offsets, *columns = totals.finish()
    return Cells(offsets[:-1], offsets[1:], *columns, n_groups)


def table_cost(index: BlockIndex, plan: Plan, n_groups: int, job: Job) -> float:
    """The nanoseconds that `tally_in_table` takes beyond a plain count, going by one block."""
    cells = np.count_nonzero(plan.wanted) * (n_groups + 1)
    if cells * job.threads > _MOST_TABLE_CELLS or not 0 < len(index) < 1 << 31:
        return np.inf
    counts, block = np.zeros(plan.n_nodes, np.int64), index.blocks[(len(index.blocks) - 1) // 2]
    job.run(lambda: count_block(plan, block, counts, job.stop), cost=index.cost(plan) / len(index.blocks))
    holders = int(counts[np.asarray(plan.wanted) > 0].sum()) * len(index) / block.size
    return 3.0 * (holders + cells)


def tally_in_table(
    index: BlockIndex, plan: Plan, groups: Codes, n_groups: int, cost: float, job: Job
) -> Cells:
    """The counts of the plan's sets, one holder at a time, which needs no sorting."""
    # Rows 0 and 1 are for the answers that are no node, and the last column is for group -1.
    places = np.concatenate([[0, 1], 1 + np.cumsum(plan.wanted, dtype=np.int64)]).astype(np.int32)
    shape = places[-1] + 1, n_groups + 1
    by_thread: dict[int, Codes] = defaultdict(lambda: np.zeros(shape, np.int32))
    starts: Counts = index.block_starts

    def in_block(task: BlockShare) -> None:
        own = groups[starts[task.block] : starts[task.block + 1]]
        own = np.where(own < 0, np.int32(n_groups), own)
        add_to_table(plan, index.blocks[task.block], own, places, by_thread[get_ident()], job.stop, *task[1:])

    job.map(in_block, block_shares(len(index.blocks), cost, job), cost=cost)
    _, table = by_thread.popitem()
    while by_thread:
        table += by_thread.popitem()[1]
    offsets, cell_groups, counts = nonzero_cells(table, n_groups)
    cells = Cells(offsets[:-1], offsets[1:], cell_groups, counts, np.empty((len(counts), 0)), n_groups)
    return cells.take(places.take(plan.answers))
