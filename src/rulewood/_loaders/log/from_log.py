"""Transactions from a log, which has a row for each item of each transaction."""

import os
from collections.abc import Iterable
from typing import Any

import pyarrow.compute as pc

from rulewood._io import ReadOptions
from rulewood._loaders.baskets.checks import warn_if_no_log
from rulewood._loaders.items import warn_of_placeholders, warn_of_rounded_codes
from rulewood._loaders.log.in_memory import read_into_memory
from rulewood._loaders.log.source import LogSource
from rulewood._runtime.job import Job
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Item


def from_log(
    source: Any,
    *,
    transaction: str | Iterable[str],
    item: str,
    keep: str | Iterable[str] = (),
    value: str | None = None,
    where: pc.Expression | None = None,
    drop_items: Item | Iterable[Item] = (),
    out: str | os.PathLike[str] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    decimal: str | None = None,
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
    where : pyarrow.compute.Expression, optional
        A condition on any of the log's columns, typed as kept columns are. Rows for which it is false or
        null are not read.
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
        A column is missing, a row is ragged, a value is not a number, or a kept column varies within a
        transaction.

    Warns
    -----
    RulewoodWarning
        Rows have no transaction id and are left out; a quantity is negative; or an item looks like a
        placeholder, such as `nan`.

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
    options = ReadOptions(sep, encoding, sheet, decimal, header=header, skip_rows=skip_rows)
    log = LogSource.of(
        source,
        options,
        transaction=transaction,
        item=item,
        keep=keep,
        value=value,
        where=where,
        drop_items=drop_items,
    )
    with Job("reading", n_jobs, progress) as job:
        if out is None:
            db = read_into_memory(log, job)
        else:
            from rulewood._loaders.log.streaming import build_index

            db = build_index(log, out, job)
    warn_if_no_log(db._vocabulary, db._item_counts, len(db), log.transaction[0], log.item)
    warn_of_placeholders(db._vocabulary, db._item_counts, log.drop_items)
    warn_of_rounded_codes(db._vocabulary)
    return db
