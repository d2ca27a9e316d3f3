"""A log as plain tables that can be regrouped by id, on disk or on a cluster, and then indexed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Chosen, Place
from rulewood._io.numbering import Numbering, distinct, recoded
from rulewood._loaders.items import without_items
from rulewood._loaders.log.ids import clean_ids, number_ids
from rulewood._loaders.log.kept_columns import KeptColumns, first_rows
from rulewood._loaders.log.runs import in_runs, index_runs
from rulewood._loaders.log.source import Findings, LogBatch, LogSource, RowCount
from rulewood._loaders.log.spill import decoded
from rulewood._loaders.log.where import Store, hold_in_memory
from rulewood._runtime.arrays import Array, Codes, arrow_integers, contiguous
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.vocabulary import Vocabulary, encode_items


class _CleanBatch(NamedTuple):
    batch: LogBatch  # of the rows that have an id; `ids` and `kept` have a row per run
    run_lengths: Codes | None
    rows: Array | None  # their positions, unless they are all
    without_id: RowCount


class CodedRows:
    """Tables of the id columns, the kept columns, a provisional item code and then the value, if any.

    There is at least one, all have the same types, and every row has a clean id. Where the log starts with
    its transactions' rows together, a row stands for a run of them, with lists of codes and values.
    """

    def __init__(self, log: LogSource, job: Job, store: Store = hold_in_memory) -> None:
        self._log, self._items, self.findings = log, Numbering(log.item), Findings()
        self._batches = log.read(_cleaned, self.findings, job, store)

    def __iter__(self) -> Iterator[pa.Table]:
        schema, as_lists = None, False
        for (batch, lengths, rows, without_id), values in self._batches:
            self.findings.without_id += without_id
            entries: list[Array] = [self._items.add(batch.items)]
            if values is not None:
                entries.append(values if rows is None else values[rows])
            as_lists = as_lists if schema else lengths is not None
            columns = [*batch.ids.columns, *batch.kept.columns]
            table = _table(columns, [*map(pa.array, entries)], lengths, as_lists)
            if len(table):
                schema = schema or table.schema
                yield self._in_types(schema, table, batch.place)
        if schema is None:
            yield table

    def items(self) -> tuple[Vocabulary, Codes]:
        """Once the rows are drawn: the vocabulary, and the final code for each provisional one."""
        return without_items(*encode_items(self._items.values()), self._log.drop_items)

    def _in_types(self, schema: pa.Schema, table: pa.Table, place: Place) -> pa.Table:
        for position, name in enumerate((*self._log.transaction, *self._log.keep)):
            own, wanted = table.schema.types[position], schema.types[position]
            if own == wanted:
                continue
            if (cells := _cast(table.column(position), wanted)) is None:
                raise InputError(
                    f"{place(0)}: {name!r} holds {own} here, which does not fit the {wanted} of the first "
                    "file. Store it alike in every file."
                )
            table = table.set_column(position, schema.field(position), cells)
        return table


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    # A cast would make 007 and 7 one, or take a local time for UTC.
    zoned = {bool(each.tz) for each in (cells.type, kind) if pa.types.is_timestamp(each)}
    try:
        return None if cells.type == pa.string() or len(zoned) > 1 else cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _cleaned(batch: LogBatch) -> _CleanBatch:
    runs, lengths = in_runs(batch)
    names = runs.ids.column_names
    ids = pa.table([clean_ids(runs.ids.column(at), name) for at, name in enumerate(names)], names)
    runs = replace(runs, ids=ids, kept=pa.table([*map(decoded, runs.kept.columns)], runs.kept.column_names))
    if not any(column.null_count for column in ids.columns):
        return _CleanBatch(runs, lengths, None, RowCount())
    has_id = np.all([np.asarray(contiguous(pc.is_valid(column))) for column in ids.columns], axis=0)
    row_has_id = has_id if lengths is None else has_id.repeat(lengths)
    chosen, rows = np.flatnonzero(has_id), np.flatnonzero(row_has_id)
    kept = runs.kept.take(chosen) if runs.kept.num_columns else runs.kept
    runs = LogBatch(ids.take(chosen), batch.items.take(rows), kept, Chosen(runs.place, chosen))
    return _CleanBatch(
        runs, None if lengths is None else lengths[chosen], rows, RowCount.of(~row_has_id, batch.place)
    )


def _table(
    columns: list[pa.ChunkedArray], entries: list[pa.Array], lengths: Codes | None, as_lists: bool
) -> pa.Table:
    """`columns` have a cell for each run of these `lengths`, and `entries` for each row."""
    if as_lists:
        ends = np.arange(len(entries[0]) + 1) if lengths is None else np.append(0, np.cumsum(lengths))
        entries = [pa.ListArray.from_arrays(arrow_integers(ends.astype(np.int32)), each) for each in entries]
    elif lengths is not None:
        runs = arrow_integers(np.arange(len(lengths)).repeat(lengths))
        columns = [column.take(runs) for column in columns]
    return pa.table({str(position): column for position, column in enumerate([*columns, *entries])})


def _entries(log: LogSource, table: pa.Table) -> tuple[list[pa.Array], Codes | None]:
    """The codes and any values row by row, and the lengths of the runs if the table has lists."""
    entries = [*map(contiguous, table.columns[len(log.transaction) + len(log.keep) :])]
    if not pa.types.is_list(entries[0].type):
        return entries, None
    return [each.flatten() for each in entries], np.asarray(entries[0].value_lengths())


def row_by_row(log: LogSource, table: pa.Table) -> pa.Table:
    """A table of `CodedRows` without lists."""
    entries, lengths = _entries(log, table)
    return _table(table.columns[: -len(entries)], entries, lengths, as_lists=False)


def without_repeats(log: LogSource, table: pa.Table) -> pa.Table:
    """A table of `CodedRows` in which rows that differ only in their value are one, with the sum."""
    columns = row_by_row(log, table).columns
    keys = columns if log.value is None else columns[:-1]
    # As codes, empty cells are values like any other.
    rows, kinds = number_ids(pa.table({str(at): distinct(cells)[1] for at, cells in enumerate(keys)}))
    firsts = first_rows(rows, len(kinds))[:-1]
    *others, codes = (cells.take(firsts) for cells in keys)
    sums = [
        pa.array(np.bincount(rows, np.asarray(cells), len(kinds)), cells.type)
        for cells in columns[len(keys) :]
    ]
    return _table(others, [contiguous(codes), *sums], None, pa.types.is_list(table.schema.types[-1]))


class Indexed(NamedTuple):
    tidsets: BlockIndex
    ids: pa.Array
    kept: pa.Table


def index_rows(log: LogSource, table: pa.Table, final_codes: Codes | None, n_items: int) -> Indexed:
    """Index a table of `CodedRows` that holds every row of its transactions, on this thread."""
    n_ids = len(log.transaction)
    owners, ids = number_ids(table.select(range(n_ids)).rename_columns(list(log.transaction)))
    kept = KeptColumns(log.keep)
    kept.add(table.select(range(n_ids, n_ids + len(log.keep))))
    (codes, *values), lengths = _entries(log, table)
    with Job("", 1, progress=False) as job:
        codes = recoded([np.asarray(codes)], final_codes)
        index = index_runs(
            owners, lengths, codes, np.asarray(values[0]) if values else None, len(ids), n_items, job
        )
    return Indexed(index, ids, kept.per_transaction(owners, ids, None))
