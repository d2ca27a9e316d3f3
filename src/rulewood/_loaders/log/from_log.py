"""Transactions from a log, which has a row for each item of each transaction."""

import os
import shutil
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.numbering import distinct
from rulewood._loaders.baskets.advice import warn_if_no_log
from rulewood._loaders.items import warn_of_near_twins, warn_of_placeholders, warn_of_rounded_codes
from rulewood._loaders.log.context import MOST_DIRTY
from rulewood._loaders.log.indexing import Conclusions, Gathering, PartEvidence, index_part
from rulewood._loaders.log.reader import LogBatch, LogReader
from rulewood._loaders.log.rows import SEVERAL, agreed, by_key, columns_of, keyed
from rulewood._loaders.log.source import LogSource
from rulewood._loaders.log.spill import (
    Fetch,
    Part,
    Spill,
    disk_needed,
    drained,
    regrouped,
    whole_transactions,
)
from rulewood._runtime.arrays import contiguous, numpy_codes
from rulewood._runtime.atomic_write import refuse_overwriting
from rulewood._runtime.errors import LimitError, silenced, warn
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.index import Block
from rulewood._transactions.partition import TABLES
from rulewood._transactions.storage import (
    About,
    Contents,
    new_index,
    write_index,
)
from rulewood._transactions.transactions import Transactions, open_index
from rulewood._transactions.vocabulary import Item

# Each thread reads ahead by whole row groups or parts, so their number bounds the memory of `out`.
_MOST_THREADS = 2
# So many rows suggest which columns are no context.
_FIRST_ROWS = 1 << 16


def from_log(
    source: Any,
    *,
    transaction: str | Iterable[str],
    item: str,
    keep: str | Iterable[str] = (),
    value: str | None = None,
    context: bool | str | Iterable[str] = True,
    where: pc.Expression | None = None,
    returns: Literal["drop", "keep"] = "drop",
    drop_items: Item | Iterable[Item] = (),
    out: str | os.PathLike[str] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: str | Sequence[str] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transactions:
    """Read transactions from a table with a row per (transaction, item), in any order.

    Ids and items from a text file stay text, trimmed: `007` is not `7`. A repeated item counts once, and a
    row with an id but no item still makes a transaction.

    Parameters
    ----------
    source : path, list of paths or frame
        A delimited text, Parquet or xlsx file; a list or a folder of them; "-" for standard input; or a
        pandas, Polars, Arrow or DuckDB frame, or a dict of columns.
    transaction : str or list of str
        The column of ids, or several columns that make the id together.
    item : str
        The column of items, which are text or integers.
    keep : str or list of str, optional
        Columns with one value per transaction, such as a store or a date. They become `db.attributes`.
    value : str, optional
        A column with a number for each row, such as the amount paid. A repeated item's values add up, and a
        missing one is 0. Rules then have `basket_value`, `items_value` and `consequent_value`.
    context : bool or list of str, default True
        The columns, such as the store, the customer or the time, that `discover` and `compare` take into
        account. By default, each that has one value per transaction. Only a hash of each value is held, or
        for a time its day.
    where : pyarrow.compute.Expression, optional
        A condition on any of the log's columns, typed as kept columns are. Rows for which it is false or
        null are not read. A column with exactly one value in every transaction chooses whole transactions,
        though some of their rows leave it empty. A bare date is a whole day in the column's own zone.
    returns : {"drop", "keep"}, default "drop"
        Whether rows with a negative quantity are left out, or count as purchases. The column is found by a
        name such as `quantity` or `qty`; a `where` on it decides instead.
    drop_items : item or list of items, optional
        Items to leave out, with their values. Their transactions remain.
    out : path, optional
        Build the index at this path, in bounded memory, and open it from there.
    sep : str, optional
        The separator of a text file. By default it is found from the file.
    encoding : str, default "utf-8"
        The encoding of a text file.
    sheet : int or str, default 0
        The name of a workbook's sheet, or its position from 0.
    header : bool, optional
        Whether the first row names the columns; without a header they are `column_1`, `column_2` and so on.
        By default the header is found.
    skip_rows : int, default 0
        Lines to pass over before anything else.
    decimal : {".", ","}, optional
        The decimal mark of numbers held as text. By default it is found from the numbers.
    date_format : str, optional
        A `strptime` pattern, such as ``%d/%m/%Y``, for dates that could be read two ways.
    missing : list of str, optional
        The spellings of a missing cell, besides an empty one. By default ``?``, ``\\N``, and ``NA`` without
        quotes; among a text file's ids also ``NULL`` and ``nan``. Items are missing only if empty.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Transactions
        In the order of their `ids`.

    Raises
    ------
    InputError
        A column is missing, a row is ragged, a value is not a number, a kept column varies within a
        transaction, or files overlap.
    LimitError
        The disk is too small for `out`.

    Warns
    -----
    RulewoodWarning
        Rows are left out as returns or totals, or for having no transaction id; ids seem to be used again; a
        value is negative; or an item looks like a placeholder, such as `nan`.

    Examples
    --------
    >>> import rulewood as rw
    >>> import pyarrow.compute as pc
    >>> log = {
    ...     "order": [1, 1, 2, 3],
    ...     "product": ["tea", "jam", "tea", "jam"],
    ...     "paid": [2.5, 4.0, 2.5, -4.0],
    ... }
    >>> db = rw.from_log(log, transaction="order", item="product", value="paid", where=pc.field("paid") > 0)
    >>> db.ids.tolist(), db.items
    ([1, 2], ['jam', 'tea'])
    """
    reader = LogReader(log := LogSource.of(locals()), source)
    with Job("reading", n_jobs, progress) as job:
        read = partial(_in_memory, job=job) if out is None else partial(_on_disk, out=out, job=job)
        guess = _likely_varying(reader)
        db = read(LogReader(log, source, passed_over=guess) if guess else reader)
        if guess:
            with silenced(), Spill(None if out is None else Path(out).resolve().parent) as spill:
                if doubtful := _unproven(guess, LogReader(log, source), len(db), spill, job):
                    del db
                    db = read(LogReader(log, source, passed_over=guess.keys() - doubtful))
    check_items(db, log)
    return db


def check_items(db: Countable, log: LogSource) -> None:
    warn_if_no_log(db._vocabulary, db._item_counts, len(db), log.transaction[0], log.item)
    warn_of_placeholders(db._vocabulary, db._item_counts, log.drop_items)
    warn_of_near_twins(db._vocabulary, db._item_counts)
    warn_of_rounded_codes(db._vocabulary)
    if len(db) and not len(db._vocabulary) and not len(log.drop_items):
        warn(f"the column {log.item!r} is empty in every row, so no transaction has an item.")


def _in_memory(reader: LogReader, job: Job) -> Transactions:
    """Threads read the next batches while this one numbers ids, items and kept values."""
    log, gathering = reader.log, Gathering(reader.log)
    with Job("", job.threads, progress=False) as reading:
        for table, place in reader.tables(Spill(None), reading, job.report):
            gathering.add(table, place)
    vocabulary, codes = reader.items()
    index, ids, kept, hashes, evidence = gathering.finish(reader.findings, codes, len(vocabulary), job)
    decided = Conclusions(log, reader.findings, evidence, reader.files)
    kept, context = decided.types.convert(kept, job), decided.context(hashes)
    return Transactions._of(
        vocabulary, index, ids=ids, attributes=kept, context=context, about=About(log=decided.keywords)
    )


def _on_disk(reader: LogReader, out: str | os.PathLike[str], job: Job) -> Transactions:
    """The bar counts each row twice: once as it is read, and once as it is indexed."""
    refuse_overwriting(reader.files, [out] if isinstance(out, str | os.PathLike) else [])

    def report_read(done: int, total: int | None) -> None:
        job.report(done, total and 2 * total)

    def report_indexed(n_entries: int) -> None:
        half = max(reader.n_read, reader.expected_rows or 0)
        job.report(half + half * n_entries // max(reader.findings.n_rows, 1), 2 * half)

    working = Job("", min(job.threads, _MOST_THREADS), progress=False)
    with new_index(out) as file, Spill(folder := Path(file.name).parent) as spill, working:
        tables = (table for table, _ in reader.tables(spill, working, report_read))
        parts = whole_transactions(_within_disk(reader, tables, folder), spill, working)
        write_index(file, _contents(reader, parts, spill, working, report_indexed))
    return open_index(out)


def _within_disk(reader: LogReader, tables: Iterator[pa.Table], folder: Path) -> Iterator[pa.Table]:
    """Judges the whole log by its first table. How many rows will pass a `where` cannot be told."""
    first, n_rows = next(tables), reader.expected_rows
    if n_rows and reader.findings.n_rows and not reader.log.where:
        needed, free = disk_needed(first, n_rows / reader.findings.n_rows), shutil.disk_usage(folder).free
        if needed > free:
            raise LimitError(
                f"indexing about {n_rows:,} rows takes about {needed / 2**20:,.0f} MB of disk in {folder}, "
                f"but {free / 2**20:,.0f} MB are free. Make room, or write the index to another disk."
            )
    yield first
    yield from tables


def _contents(
    reader: LogReader, parts: Iterator[Part], spill: Spill, job: Job, report: Callable[[int], None]
) -> Contents:
    """The tables with a row per transaction follow the blocks in the file, so they wait in the spill."""
    log, findings, (vocabulary, codes) = reader.log, reader.findings, reader.items()
    waiting, decided = {name: deque[Fetch]() for name in TABLES}, list[Conclusions]()
    about = About(log=(keywords := dict[str, Any]()))  # which is written last
    # Files of their own, so that those of the rows go as soon as they are indexed.
    spill.start_file()

    def blocks() -> Iterator[Block]:
        evidence, n_entries = PartEvidence(), 0
        for part in job.stream(lambda part: index_part(log, findings, part(), codes, len(vocabulary)), parts):
            evidence, n_entries = evidence + part.evidence, n_entries + part.tidsets.n_entries
            for name, table in zip(TABLES, (pa.table({"id": part.ids}), part.kept, part.hashes), strict=True):
                waiting[name].append(spill.store(table))
            yield from part.tidsets.blocks
            report(n_entries)
        decided.append(Conclusions(log, findings, evidence, reader.files))
        keywords.update(decided[0].keywords)

    ids = (fetch() for fetch in drained(waiting["ids"]))
    kept = job.stream(lambda fetch: decided[0].types.convert(fetch()), drained(waiting["kept"]))
    context = (decided[0].context(fetch()) for fetch in drained(waiting["context"]))
    tables = dict(zip(TABLES, (ids, kept, context), strict=True))
    return Contents(vocabulary, blocks(), log.value is not None, tables, about)


def _likely_varying(reader: LogReader) -> dict[str, int]:
    """The columns, such as prices and descriptions, that a large log's first rows show to be no context.

    They come by folded name, with the number of transactions that are known to vary in each.
    """
    # Which rows pass a `where` can take the whole log to tell.
    if reader.log.context is not True or reader.log.where or not reader.is_large:
        return {}
    with silenced() as messages:
        task, guess = next(reader.tasks), dict[str, int]()
        if any(name.startswith("context:") for name in reader.roles.columns):
            task = partial(replace, cells := task())  # so that it is not read again
            batch = reader.batch(partial(task, table=cells.table[:_FIRST_ROWS]))
            hashes = _context_hashes(batch)
            n_long = np.count_nonzero(np.bincount(distinct(hashes[0])[1], batch.lengths) > 1)
            for key, n in _n_varying([hashes]).items():
                if n >= max(50, n_long / 4) and not batch.findings.may_restart_ids(reader.log, key):
                    guess[key] = n
            guess |= {key: sys.maxsize for key, each in batch.findings.candidates.items() if each.unusable}
    reader.tasks = chain([task], reader.tasks)
    # Without a guess this reader goes on, so no other will say them.
    for message in () if guess else messages:
        warn(message)
    return guess


def _unproven(guess: dict[str, int], reader: LogReader, n: int, spill: Spill, job: Job) -> set[str]:
    """Those of the guess that may yet be context, in a log of `n` transactions.

    As much of it is read again as proves the guess, so that the context never depends on the order of rows.
    """
    keys, stored = {key for key, count in guess.items() if count <= MOST_DIRTY * n}, list[Fetch]()
    for batch in map(reader.batch, reader.tasks) if keys else ():
        stored.append(spill.store(_context_hashes(batch)))
        if len(stored).bit_count() == 1:  # each time that the rows have doubled
            parts = regrouped((fetch() for fetch in stored), spill, job)
            counts = sum((_n_varying(part()) for part in parts), Counter[str]())
            if not (keys := {key for key in keys if counts[key] <= MOST_DIRTY * n}):
                break
    return keys


def _context_hashes(batch: LogBatch) -> pa.Table:
    return keyed(batch.runs.table, pa.table(columns_of(batch.runs.table, "context")))


def _n_varying(tables: Iterable[pa.Table]) -> Counter[str]:
    ids, owners, hashes = by_key(tables)
    chosen = {
        key: agreed(owners, numpy_codes(contiguous(hashes[key])), len(ids)) for key in hashes.column_names
    }
    return Counter({key: int(np.count_nonzero(each == SEVERAL)) for key, each in chosen.items()})
