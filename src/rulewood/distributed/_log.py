"""A log on a cluster: read each file, shuffle the rows by id, and index each partition."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce
from operator import add, call, itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask import delayed
from distributed import Client, Future

from rulewood._io import ReadOptions, frame_to_arrow
from rulewood._io.numbering import in_one_type, recoded
from rulewood._loaders.baskets.checks import warn_if_no_log
from rulewood._loaders.items import warn_of_placeholders
from rulewood._loaders.log.coded_rows import CodedRows, index_rows, row_by_row
from rulewood._loaders.log.ids import key_hashes
from rulewood._loaders.log.piecewise_types import ColumnTypes, Samples, join_samples, sample_columns
from rulewood._loaders.log.source import Findings, LogSource
from rulewood._runtime.arrays import Codes, contiguous
from rulewood._runtime.errors import InputError, require
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate import Partition
from rulewood._transactions.vocabulary import Item, Vocabulary, merge_vocabularies
from rulewood.distributed._tasks import chosen_client, gathered, partition_count, read_pieces, shipped
from rulewood.distributed._transactions import ClusterTransactions


class _Summary(NamedTuple):
    """What the client learns of a piece of the log."""

    vocabulary: Vocabulary
    first_cells: list[pa.Array]  # show the columns' types
    findings: Findings


class _Piece(NamedTuple):
    summary: _Summary
    rows: pa.Table  # as `row_by_row` gives them, with the codes of the summary's vocabulary


def from_log(
    source: Any,
    *,
    transaction: str | Iterable[str],
    item: str,
    client: Client | None = None,
    keep: str | Iterable[str] = (),
    value: str | None = None,
    where: pc.Expression | None = None,
    drop_items: Item | Iterable[Item] = (),
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    decimal: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> ClusterTransactions:
    """Read transactions onto a cluster from a table with a row per (transaction, item), in any order.

    A transaction may span files. The errors and warnings are those of `rulewood.from_log`.

    Parameters
    ----------
    source : path, list of paths or frame
        A file, or a list or folder of files, that workers see under the same paths; a Dask DataFrame; or a
        frame in memory. One task reads one file whole, so give large data as many files.
    transaction : str or list of str
        The column of ids, or several columns that make the id together.
    item : str
        The column of items.
    client : dask.distributed.Client, optional
        By default, the current one.
    keep : str or list of str, optional
        Columns with one value per transaction, for `group_by`, `adjust` and `weight`.
    value : str, optional
        A column with a number for each row, such as the amount paid.
    where : pyarrow.compute.Expression, optional
        A condition that rows must pass. The columns of a text file are typed file by file for it.
    drop_items : item or list of items, optional
        Items to leave out. Their transactions remain.
    sep, encoding, sheet, header, skip_rows, decimal : optional
        How to read each file, as in `rulewood.from_log`.
    n_jobs : int, optional
        The threads that read a frame in memory. On workers, Dask decides.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    ClusterTransactions
        With `len` and `items`, for the calls that `rulewood.distributed` lists.

    Examples
    --------
    >>> import rulewood as rw
    >>> from dask.distributed import Client
    >>> log = {"order": [1, 1, 2], "product": ["tea", "jam", "tea"]}
    >>> with Client(processes=False, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"):
    ...     len(rw.distributed.from_log(log, transaction="order", item="product"))
    2
    """
    options = ReadOptions(sep, encoding, sheet, decimal, header=header, skip_rows=skip_rows)
    log = LogSource.of(
        None,
        options,
        transaction=transaction,
        item=item,
        keep=keep,
        value=value,
        where=where,
        drop_items=drop_items,
    )
    client = chosen_client(client)
    with Job("reading", n_jobs, progress) as job:
        pieces = read_pieces(client, source, partial(_read, log), job)
        summaries = gathered(client.map(itemgetter(0), pieces, pure=False), job)
        findings = reduce(add, (each.findings for each in summaries))
        findings.warn(log.where)
        vocabulary = merge_vocabularies([each.vocabulary for each in summaries])
        partitions = _partitions(client, log, pieces, summaries, vocabulary)
        # From here on, Dask frees each piece once it is shuffled.
        del pieces
        if log.keep and findings.untyped:
            samples = reduce(join_samples, gathered(client.map(_sampled, partitions, pure=False), job))
            types = shipped(client, ColumnTypes(samples, findings.sep, decimal))
            partitions = client.map(_typed, partitions, types=types, pure=False)
        db = ClusterTransactions(client, vocabulary, partitions, job)
    warn_if_no_log(vocabulary, db._item_counts, len(db), log.transaction[0], log.item)
    warn_of_placeholders(vocabulary, db._item_counts, log.drop_items)
    return db


def _read(log: LogSource, source: Any, job: Job) -> _Piece:
    rows = CodedRows(replace(log, source=source), job)
    table = pa.concat_tables(row_by_row(log, each) for each in rows)
    vocabulary, codes = rows.items()
    # Unlike a slice, what is taken does not pickle with the whole column.
    filled = (column.drop_null() for column in table.columns)
    first_cells = [contiguous(cells.take(np.arange(min(1, len(cells))))) for cells in filled]
    return _Piece(_Summary(vocabulary, first_cells, rows.findings), _recoded(log, table, codes))


def _recoded(log: LogSource, rows: pa.Table, codes: Codes) -> pa.Table:
    item = len(log.transaction) + len(log.keep)
    return rows.set_column(item, str(item), pa.array(recoded([rows.column(item).to_numpy()], codes)))


def _partitions(
    client: Client, log: LogSource, pieces: list[Future], summaries: list[_Summary], vocabulary: Vocabulary
) -> list[Future]:
    dataframe = require("dask.dataframe", extra="dask")
    columns = zip(*(each.first_cells for each in summaries), strict=True)
    schema = pa.schema((str(at), in_one_type(samples).type) for at, samples in enumerate(columns))
    as_frame = partial(_as_frame, log, schema, vocabulary)
    task = shipped(client, as_frame)
    frames = [client.submit(call, task, piece, pure=False) for piece in pieces]
    no_rows = as_frame(_Piece(summaries[0], pa.Table.from_batches([], schema)))
    whole = dataframe.from_delayed(frames, meta=no_rows, verify_meta=False)
    n_partitions = partition_count(client, sum(each.findings.n_rows for each in summaries))
    shuffled = whole.shuffle("hash", npartitions=n_partitions, ignore_index=True, shuffle_method="p2p")
    indexed = delayed(partial(_indexed, log, schema, len(vocabulary)))
    # The graph does not keep `frames` alive, so it must be submitted while they are.
    return list(client.compute([indexed(frame) for frame in shuffled.to_delayed()]))


def _as_frame(log: LogSource, schema: pa.Schema, vocabulary: Vocabulary, piece: _Piece) -> Any:
    """Under one vocabulary and one schema, with a hash of the id: Dask hashes that far faster than text."""
    import pandas as pd

    rows = _in_schema(_recoded(log, piece.rows, vocabulary.codes_of(piece.summary.vocabulary)), schema)
    frame = pd.DataFrame({name: pd.arrays.ArrowExtensionArray(rows[name]) for name in schema.names})
    return frame.assign(hash=key_hashes(rows.columns[: len(log.transaction)]).astype(np.uint32))


def _in_schema(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    try:
        columns = [
            cells.cast(kind) if cells.null_count < len(cells) else pa.nulls(len(cells), kind)
            for cells, kind in zip(rows.columns, schema.types, strict=True)
        ]
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"the files store a column in types that do not go together ({error}).") from None
    return pa.table(columns, schema=schema)


def _indexed(log: LogSource, schema: pa.Schema, n_items: int, frame: Any) -> Partition:
    rows = _in_schema(frame_to_arrow(frame.drop(columns="hash")), schema)
    index, _, kept = index_rows(log, rows, None, n_items)
    return Partition(index, kept if log.keep else None)


def _sampled(partition: Partition) -> Samples:
    return sample_columns(partition.kept)


def _typed(partition: Partition, types: ColumnTypes) -> Partition:
    return Partition(partition.index, types.convert(partition.kept))
