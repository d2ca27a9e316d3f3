"""A log on a cluster: read each file, shuffle the rows by id, and index each partition."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add, attrgetter, call, itemgetter
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask import delayed
from dask.sizeof import sizeof
from distributed import Client, Future

from rulewood._io import frame_to_arrow
from rulewood._io.cells import Cells
from rulewood._io.column_types import Survey
from rulewood._io.numbering import as_type, recoded
from rulewood._loaders.log.findings import LogFindings
from rulewood._loaders.log.from_log import check_items
from rulewood._loaders.log.indexing import Conclusions, Indexed, index_part
from rulewood._loaders.log.reader import LogReader
from rulewood._loaders.log.rows import NONE, id_hashes, row_by_row
from rulewood._loaders.log.source import LogSource
from rulewood._loaders.log.spill import Spill, drained
from rulewood._loaders.log.where import RowFilter
from rulewood._runtime.arrays import Codes
from rulewood._runtime.errors import require, silenced
from rulewood._runtime.job import Job
from rulewood._transactions.partition import Partition
from rulewood._transactions.vocabulary import Item, Vocabulary, merge_sources
from rulewood.distributed._cluster import (
    ClusterTransactions,
    chosen_client,
    gathered,
    is_read_by_workers,
    partition_count,
    read_pieces,
    shipped,
)


class _Summary(NamedTuple):
    """What the client learns of a piece of the log."""

    vocabulary: Vocabulary
    findings: LogFindings
    files: list[str]


class _Piece(NamedTuple):
    summary: _Summary
    tables: list[pa.Table]
    codes: Codes  # in the summary's vocabulary, for each of the tables' codes


def from_log(
    source: Any,
    *,
    transaction: str | Iterable[str],
    item: str,
    client: Client | None = None,
    keep: str | Iterable[str] = (),
    value: str | None = None,
    context: bool | str | Iterable[str] = True,
    where: pc.Expression | None = None,
    returns: Literal["drop", "keep"] = "drop",
    drop_items: Item | Iterable[Item] = (),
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
    context : bool or list of str, default True
        The columns that `discover` and `compare` take into account, as in `rulewood.from_log`.
    where : pyarrow.compute.Expression, optional
        A condition that rows must pass, as in `rulewood.from_log`. The source is then read twice.
    returns : {"drop", "keep"}, default "drop"
        Whether rows with a negative quantity are left out, or count as purchases.
    drop_items : item or list of items, optional
        Items to leave out. Their transactions remain.
    sep, encoding, sheet, header, skip_rows, decimal, date_format, missing : optional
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
    log = LogSource.of(locals())
    client = chosen_client(client)
    with Job("reading", n_jobs, progress) as job:
        where = _settled_filter(client, log, source, job)
        pieces = read_pieces(client, source, partial(_read, log, where), job)
        summaries = gathered(client.map(itemgetter(0), pieces, pure=False), job)
        findings = reduce(add, (each.findings for each in summaries))
        vocabulary = merge_sources([each.vocabulary for each in summaries])
        files = [path for each in summaries for path in each.files]
        parts = _indexed_parts(client, log, pieces, findings, vocabulary, len(files) > 1)
        # From here on, Dask frees each piece once it is shuffled.
        del pieces
        evidence = reduce(add, gathered(client.map(attrgetter("evidence"), parts, pure=False), job))
        decided = shipped(client, Conclusions(log, findings, evidence, files))
        db = ClusterTransactions(
            client, vocabulary, client.map(_finished, parts, decided=decided, pure=False), job
        )
    check_items(db, log)
    return db


def _settled_filter(client: Client, log: LogSource, source: Any, job: Job) -> RowFilter | None:
    """The types of a condition's columns, and what fills them in, take a pass over all the pieces."""
    if log.where is None or not is_read_by_workers(source):
        return None
    where, lean = RowFilter(log.where, log.options), replace(log, context=False, returns="keep")
    with silenced():  # what is wrong with the files is said as they are read again
        pieces = read_pieces(client, source, partial(_surveyed, lean, where), job)
    surveys = gathered(client.map(itemgetter(1), pieces, pure=False), job)

    def of_each_batch(work: Callable[[Cells], Any]) -> Iterator[Any]:
        task = shipped(client, lambda piece: [*map(work, piece[0])])
        results = deque(client.submit(call, task, piece, pure=False) for piece in pieces)
        for result in drained(results):
            yield from gathered([result], job)[0]

    with Spill(Path(gettempdir())) as spill, Job("", job.threads, progress=False) as working:
        where.settle(sum(surveys, Survey()), of_each_batch, spill, working)
    return where


def _surveyed(log: LogSource, where: RowFilter, source: Any, _: Job) -> tuple[Sequence[Cells], Survey]:
    batches, surveys = zip(*map(where.surveyed, LogReader(log, source).tasks), strict=True)
    return batches, sum(surveys, Survey())


@sizeof.register(Cells)
def _batch_bytes(cells: Cells) -> int:
    return int(cells.table.nbytes)


def _read(log: LogSource, where: RowFilter | None, source: Any, job: Job) -> _Piece:
    reader = LogReader(log, source, settled=where)
    tables = [table for table, _ in reader.tables(Spill(None), job)]
    vocabulary, codes = reader.items()
    return _Piece(_Summary(vocabulary, reader.findings, reader.files), tables, codes)


def _indexed_parts(
    client: Client,
    log: LogSource,
    pieces: list[Future],
    findings: LogFindings,
    vocabulary: Vocabulary,
    by_file: bool,
) -> list[Future]:
    dataframe = require("dask.dataframe", extra="dask")
    numbers = [f"context:{key}" for key, each in findings.candidates.items() if not each.unusable]
    types = findings.types | dict.fromkeys([*numbers, *["file"] * by_file, "item"], pa.int32())
    schema = pa.schema(types | ({} if log.value is None else {"value": pa.float64()}))
    task = shipped(client, partial(_as_frame, schema, vocabulary))
    frames = [client.submit(call, task, piece, file, pure=False) for file, piece in enumerate(pieces)]
    whole = dataframe.from_delayed(frames, meta=_with_hashes(schema.empty_table()), verify_meta=False)
    n_partitions = partition_count(client, findings.n_rows)
    shuffled = whole.shuffle("hash", npartitions=n_partitions, ignore_index=True, shuffle_method="p2p")
    indexed = shipped(client, partial(_indexed, log, findings, schema, len(vocabulary)))
    # The graph does not keep `frames` alive, so it must be submitted while they are.
    return list(client.compute([delayed(call)(indexed, frame) for frame in shuffled.to_delayed()]))


def _as_frame(schema: pa.Schema, vocabulary: Vocabulary, piece: _Piece, file: int) -> Any:
    """Under one vocabulary and one schema."""
    codes = recoded([piece.codes], vocabulary.codes_of(piece.summary.vocabulary))
    return _with_hashes(
        pa.concat_tables(_in_schema(row_by_row(each, codes), schema, file) for each in piece.tables)
    )


def _in_schema(rows: pa.Table, schema: pa.Schema, file: int = 0) -> pa.Table:
    """A piece may lack the number of its `file`, and some of the context."""
    for name in set(schema.names).difference(rows.column_names):
        rows = rows.append_column(
            name, pa.array(np.full(len(rows), file if name == "file" else NONE, np.int32))
        )
    return pa.table({each.name: as_type(rows[each.name], each.type) for each in schema})


def _with_hashes(rows: pa.Table) -> Any:
    """Dask hashes a number far faster than text."""
    import pandas as pd

    frame = pd.DataFrame({name: pd.arrays.ArrowExtensionArray(rows[name]) for name in rows.column_names})
    return frame.assign(hash=id_hashes(rows).astype(np.uint32))


def _indexed(log: LogSource, findings: LogFindings, schema: pa.Schema, n_items: int, frame: Any) -> Indexed:
    return index_part(log, findings, [_in_schema(frame_to_arrow(frame), schema)], None, n_items)


def _finished(part: Indexed, decided: Conclusions) -> Partition:
    kept, others = decided.types.convert(part.kept), decided.context(part.hashes)
    return Partition(part.tidsets, kept=kept, context=others)
