"""Runs of rows that agree in their ids and kept columns, which then need numbering only once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Chosen
from rulewood._kernels.log import rows as kernel
from rulewood._loaders.log.source import LogBatch
from rulewood._runtime.arrays import Array, Codes, Floats, arrow_integers, contiguous, text_buffers
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets


def in_runs(batch: LogBatch) -> tuple[LogBatch, Codes | None]:
    """With a row of ids and kept values for each run, and the runs' lengths, if that saves much."""
    starts = run_starts([*batch.ids.columns, *batch.kept.columns])
    if starts is None:
        return batch, None
    positions = arrow_integers(starts)
    runs = replace(batch, ids=batch.ids.take(positions), place=Chosen(batch.place, starts))
    runs = replace(runs, kept=batch.kept.take(positions)) if batch.kept.num_columns else runs
    return runs, np.diff(starts, append=np.int32(len(batch.items)))


def index_runs(
    owners: Codes, lengths: Codes | None, codes: Codes, values: Floats | None, n: int, n_items: int, job: Job
) -> BlockIndex:
    """Transaction `owners[r]`, unless it is -1, holds the next `lengths[r]` codes; without `lengths`, one."""
    if lengths is None:
        return BlockIndex.from_entries(owners, codes, n, n_items, job, values)
    if owners.min(initial=0) < 0 or (owners[1:] < owners[:-1]).any():
        return BlockIndex.from_entries(owners.repeat(lengths), codes, n, n_items, job, values)
    # Each transaction's rows are together already.
    sizes = np.bincount(owners, lengths, n).astype(np.int64)
    return BlockIndex.from_baskets(Sets.of_sizes(sizes, codes), n_items, job, values)


def run_starts(columns: Sequence[pa.ChunkedArray]) -> Codes | None:
    """The first row, and each that differs from the one before; None if those are most of the rows."""
    changed = np.zeros(len(columns[0]), np.uint8)
    changed[:1] = 1
    for column in columns:
        _mark_changes(contiguous(column), changed)
        if 2 * np.count_nonzero(changed) >= len(changed):
            return None
    return np.flatnonzero(changed.view(bool)).astype(np.int32)


def _mark_changes(cells: pa.Array, changed: Array) -> None:
    if pa.types.is_dictionary(cells.type):
        cells = cells.indices
    if not len(cells) or cells.null_count == len(cells):
        return
    if cells.null_count:
        _mark_unequal(np.asarray(cells.is_valid()), changed)
    if cells.type == pa.string():
        kernel.mark_changes(*text_buffers(cells), changed)
    elif cells.type == pa.bool_():
        _mark_unequal(np.asarray(cells.fill_null(False)), changed)
    elif pa.types.is_primitive(cells.type) and cells.type.bit_width <= 64:
        bits = np.frombuffer(cells.buffers()[1], f"i{cells.type.byte_width}", cells.offset + len(cells))
        _mark_unequal(bits[cells.offset :], changed)
    else:
        changed[:] = 1


def _mark_unequal(values: Array, changed: Array) -> None:
    changed[1:] |= values[1:] != values[:-1]
