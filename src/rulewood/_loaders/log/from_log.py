"""Transactions from a log, which has a row for each item of each transaction."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._loaders.log.kept_columns import first_rows, kept_per_transaction
from rulewood._loaders.log.rows import IdNumbering, LogSource, warn_dropped
from rulewood._runtime.arrays import Codes
from rulewood._runtime.job import Job
from rulewood._tables import Cells, ReadOptions, type_columns
from rulewood._tables.core.cells import Places
from rulewood._tables.core.numbering import Numbering, recoded
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Vocabulary, encode_items


def from_log(
    source: Any,
    *,
    transaction: str | Iterable[str],
    item: str,
    keep: str | Iterable[str] = (),
    out: str | os.PathLike[str] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transactions:
    """Transactions from a table with a row per (transaction, item), in any order.

    Ids and items from a text file stay text, trimmed: `007` is not `7`. A repeated item counts once, and a
    row with an id but no item still makes a transaction. `db.ids` gives the order of the transactions.

    Args:
        source: A CSV (or other delimited, also gzipped), Parquet or xlsx file; a list or a folder of them;
            "-" for standard input; or a pandas, Polars, Arrow or DuckDB frame, or a dict of columns.
        transaction: The column of ids, or several columns that make the id together.
        item: The column of items, which are text or integers.
        keep: Columns with one value per transaction, such as a store or a date. They become
            `db.attributes`, for `db.filter`, `group_by` and `distinct`.
        out: Build the index at this path, in bounded memory, and open it from there.
        sep: The separator of a text file. By default it is found from the file.
        encoding: The encoding of a text file.
        sheet: The name of a workbook's sheet, or its position from 0.
        n_jobs: The number of threads; by default, one for each core.
        progress: Whether to show a bar; by default, on a terminal or in a notebook.

    Raises:
        InputError: A column is missing, a row is ragged, or a kept column varies within a transaction.

    Warns:
        RulewoodWarning: Rows have no transaction id; they are left out.
    """
    log = LogSource.of(source, transaction, item, keep, ReadOptions(sep, encoding, sheet))
    with Job("reading", n_jobs, progress) as job:
        if out is None:
            return _in_memory(log, job)
        from rulewood._loaders.log.streaming import build_index

        return build_index(log, out, job)


def _in_memory(log: LogSource, job: Job) -> Transactions:
    """Threads read the next batches while this one numbers ids and items."""
    transactions, items, places = IdNumbering(log.transaction), Numbering(log.item), Places()
    item_codes, kept, untyped = [], [], False
    for batch in log.raw_batches(job):
        transactions.add(batch.ids)
        item_codes.append(items.add(batch.items))
        places.add(batch.place, len(batch.items))
        kept.append(batch.kept)
        untyped |= batch.untyped
    rows, ids = transactions.finish(job)
    if rows.min(initial=0) < 0:
        warn_dropped(int(np.count_nonzero(rows < 0)), places(int(rows.argmin())))
        vocabulary, codes = _items_of_rows_with_ids(items.values(), recoded(item_codes, None), rows)
    else:
        vocabulary, new = encode_items(items.values())
        codes = recoded(item_codes, new, job)
    attributes = None
    if log.keep:
        table = kept_per_transaction(rows, ids, kept, places)
        cells = Cells(table, lambda row: places(int(first_rows(rows, len(ids))[row])), untyped, batch.sep)
        attributes = type_columns(cells, job=job)
    index = BlockIndex.from_entries(rows, codes, len(ids), len(vocabulary), job)
    return Transactions._of(vocabulary, index, ids=ids, attributes=attributes)


def _items_of_rows_with_ids(labels: pa.Array, codes: Codes, rows: Codes) -> tuple[Vocabulary, Codes]:
    """A label that only the rows left out have, such as "Total", is no item."""
    used = np.zeros(len(labels) + 1, bool)
    used[codes[rows >= 0]] = True
    new = np.full(len(labels), -1, np.int32)
    vocabulary, new[used[:-1]] = encode_items(labels.filter(used[:-1]))
    return vocabulary, recoded([codes], new)
