"""A log as plain tables that can be regrouped by id, on disk or on a cluster, and then indexed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._loaders.log.ids import clean_ids, number_ids
from rulewood._loaders.log.kept_columns import KeptColumns, first_rows
from rulewood._loaders.log.row_filter import Store, hold_in_memory
from rulewood._loaders.log.source import Findings, LogBatch, LogSource, RowCount
from rulewood._loaders.log.spill import decoded
from rulewood._loaders.unwanted_items import without_items
from rulewood._runtime.arrays import Array, Codes, arrow_integers, contiguous
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._tables.core.cells import Chosen, Place
from rulewood._tables.core.numbering import Numbering, distinct, recoded
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.vocabulary import Vocabulary, encode_items


class CodedRows:
    """Tables of the id columns, a provisional item code, the kept columns and then the value, if any.

    There is at least one, all have the same types, and every row has a clean id.
    """

    def __init__(self, log: LogSource, job: Job, store: Store = hold_in_memory) -> None:
        self._log, self._items, self.findings = log, Numbering(log.item), Findings()
        self._batches = log.read(_with_clean_ids, self.findings, job, store)

    def __iter__(self) -> Iterator[pa.Table]:
        log, schema = self._log, None
        for (batch, rows, without_id), values in self._batches:
            self.findings.without_id += without_id
            columns = [*batch.ids.columns, arrow_integers(self._items.add(batch.items)), *batch.kept.columns]
            names = [*log.transaction, log.item, *log.keep]
            if values is not None:
                columns, names = [*columns, pa.array(values if rows is None else values[rows])], [*names, ""]
            table = pa.Table.from_arrays(columns, names)
            schema = schema or table.schema
            yield _in_types(schema, table, batch.place)

    def items(self) -> tuple[Vocabulary, Codes]:
        """Once the rows are drawn: the vocabulary, and the final code for each provisional one."""
        return without_items(*encode_items(self._items.values()), self._log.drop_items)


def _with_clean_ids(batch: LogBatch) -> tuple[LogBatch, Array | None, RowCount]:
    """The rows that have an id; their positions, unless they are all; and the count of the others."""
    names = batch.ids.column_names
    ids = pa.table([clean_ids(batch.ids.column(at), name) for at, name in enumerate(names)], names)
    kept = pa.table([*map(decoded, batch.kept.columns)], batch.kept.column_names)
    if not any(column.null_count for column in ids.columns):
        return replace(batch, ids=ids, kept=kept), None, RowCount()
    lacking = np.any([np.asarray(contiguous(pc.is_null(column))) for column in ids.columns], axis=0)
    rows = np.flatnonzero(~lacking)
    kept = kept.take(rows) if kept.num_columns else kept
    chosen = LogBatch(ids.take(rows), batch.items.take(rows), kept, Chosen(batch.place, rows))
    return chosen, rows, RowCount.of(lacking, batch.place)


def _in_types(schema: pa.Schema, table: pa.Table, place: Place) -> pa.Table:
    if table.schema == schema:
        return table
    if not len(table):
        return pa.Table.from_batches([], schema)
    try:
        for field, wanted in zip(table.schema, schema, strict=True):
            # The cast would make 007 and 7 one, or take a local time for UTC.
            zoned = {bool(kind.tz) for kind in (field.type, wanted.type) if pa.types.is_timestamp(kind)}
            if field.type == pa.string() != wanted.type or len(zoned) > 1:
                raise pa.ArrowInvalid(f"{field.name!r} holds {field.type} here and {wanted.type} there")
        return table.cast(schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"{place(0)}: these columns have other types than the first file's ({error}). Store them alike."
        ) from None


class Indexed(NamedTuple):
    tidsets: BlockIndex
    ids: pa.Array
    kept: pa.Table


def index_rows(log: LogSource, table: pa.Table, final_codes: Codes | None, n_items: int) -> Indexed:
    """Index a table of `CodedRows` that holds every row of its transactions, on this thread."""
    item = len(log.transaction)
    rows, ids = number_ids(table.select(range(item)).rename_columns(log.transaction))
    kept = KeptColumns(log.keep)
    kept.add(table.select(range(item + 1, item + 1 + len(log.keep))))
    codes = recoded([np.asarray(contiguous(table.column(item)))], final_codes)
    values = None if log.value is None else np.asarray(contiguous(table.columns[-1]))
    with Job("", 1, progress=False) as job:
        index = BlockIndex.from_entries(rows, codes, len(ids), n_items, job, values)
    return Indexed(index, ids, kept.per_transaction(rows, ids, None))


def without_repeats(log: LogSource, table: pa.Table) -> pa.Table:
    """A table of `CodedRows` in which rows that differ only in their value are one, with the sum."""
    keys = table.columns if log.value is None else table.columns[:-1]
    # As codes, empty cells are values like any other.
    rows, kinds = number_ids(pa.table({str(at): distinct(cells)[1] for at, cells in enumerate(keys)}))
    thinned = table.take(first_rows(rows, len(kinds))[:-1])
    if log.value is None:
        return thinned
    sums = np.bincount(rows, np.asarray(contiguous(table.columns[-1])), len(kinds))
    return thinned.set_column(len(keys), "", pa.array(sums, pa.float64()))
