"""The passes that turn a scan into cells. Blocks are added in order, so sums do not depend on the threads."""

from collections import defaultdict
from collections.abc import Callable
from threading import get_ident

import numpy as np

from rulewood._kernels.index.cells import BlockCells, CellTotals, nonzero_cells
from rulewood._kernels.index.count import count_block
from rulewood._kernels.index.holders import add_to_table
from rulewood._kernels.index.tally import tally_block
from rulewood._kernels.index.values import RulePlan, sum_block
from rulewood._runtime.arrays import Codes, Floats
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate.cells import Cells
from rulewood._transactions.aggregate.sorted_index import SortedIndex
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.scan import BlockTask, Scan

_MOST_TABLE_CELLS = 1 << 26


def tally(rows: SortedIndex, scan: Scan, weights: Floats | None) -> Cells:
    """The counts of the listed sets, and the sums of their holders' weights."""

    def in_block(task: BlockTask) -> BlockCells:
        at = task.block
        units = None if rows.units is None else rows.units[rows.rows_of(at)]
        own_weights = None if weights is None else rows.gather(weights, at)
        return tally_block(scan.plan, rows.blocks[at], rows.groups_in(at), units, own_weights, task)

    totals = CellTotals(2 + scan.plan.n_nodes, weights is not None)
    return _total(rows, scan, in_block, totals).take(scan.listed)


def sum_values(
    rows: SortedIndex, scan: Scan, rules: RulePlan, basket_values: Callable[[int], Floats]
) -> Cells:
    """The three sums of each rule. `basket_values` gives the total of each row of a block."""

    def in_block(task: BlockTask) -> BlockCells:
        at = task.block
        return sum_block(rules, rows.blocks[at], rows.groups_in(at), basket_values(at), task)

    places = np.empty_like(rules.order)
    places[rules.order] = np.arange(len(places))
    return _total(rows, scan, in_block, CellTotals(len(places), 3)).take(places)


def _total(
    rows: SortedIndex, scan: Scan, in_block: Callable[[BlockTask], BlockCells], totals: CellTotals
) -> Cells:
    for cells in scan.stream(in_block, len(rows.blocks)):
        totals.add(cells)
    offsets, groups, counts, sums = totals.finish()
    starts, stops = offsets[:-1], offsets[1:]
    if len(groups):
        # The rows that belong to no group were sorted last, as one more group.
        stops = stops - ((stops > starts) & (groups[stops - 1] == rows.n_groups))
    return Cells(starts, stops, groups, counts, sums, rows.n_groups, scan.counts())


def table_cost(index: BlockIndex, scan: Scan, n_groups: int, job: Job) -> float:
    """The nanoseconds that `tally_in_table` takes beyond a plain count, going by one block."""
    wanted = np.asarray(scan.plan.wanted) > 0
    cells = np.count_nonzero(wanted) * (n_groups + 1)
    if cells * job.threads > _MOST_TABLE_CELLS or not 0 < len(index) < 1 << 31:
        return np.inf
    counts, block = np.zeros(len(wanted), np.int64), index.blocks[(len(index.blocks) - 1) // 2]
    job.run(lambda: count_block(scan.plan, block, counts, job.stop), cost=scan.cost / len(index.blocks))
    holders = int(counts[wanted].sum()) * len(index) / block.size
    return float(3 * (holders + cells))


def tally_in_table(index: BlockIndex, scan: Scan, groups: Codes, n_groups: int, extra_cost: float) -> Cells:
    """The counts of the listed sets, one holder at a time, which needs no sorting."""
    # Rows 0 and 1 are for the answers that are no node, and the last column is for the rows in no group.
    places = np.concatenate([[0, 1], 1 + np.cumsum(np.asarray(scan.plan.wanted) > 0)]).astype(np.int32)
    by_thread: dict[int, Codes] = defaultdict(lambda: np.zeros((places[-1] + 1, n_groups + 1), np.int32))

    def in_block(task: BlockTask) -> None:
        own_groups = groups[slice(*index.block_starts[task.block : task.block + 2])]
        add_to_table(scan.plan, index.blocks[task.block], own_groups, places, by_thread[get_ident()], task)

    scan.map(in_block, len(index.blocks), extra_cost)
    _, table = by_thread.popitem()
    while by_thread:
        table += by_thread.popitem()[1]
    offsets, cell_groups, counts = nonzero_cells(table, n_groups)
    no_sums = np.empty((len(counts), 0))
    cells = Cells(offsets[:-1], offsets[1:], cell_groups, counts, no_sums, n_groups, scan.counts())
    return cells.take(places.take(scan.listed))
