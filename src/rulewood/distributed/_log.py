"""A log on a cluster: read each file, shuffle the rows by id, and index each partition."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from operator import call, itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask import delayed
from distributed import Client, Future

from rulewood._loaders.log.rows import LogSource, number_ids, warn_dropped
from rulewood._loaders.log.spill import key_hashes
from rulewood._loaders.log.streaming import CodedRows
from rulewood._runtime.arrays import Codes, contiguous
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._runtime.optional_imports import require
from rulewood._tables import ReadOptions, frame_to_arrow
from rulewood._tables.core.numbering import in_one_type, recoded
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.vocabulary import Vocabulary, encode_items, merge_vocabularies
from rulewood.distributed._sources import partition_count, read_pieces
from rulewood.distributed._tasks import chosen_client, gathered, shipped, worker_job
from rulewood.distributed._transactions import ClusterTransactions


class _Summary(NamedTuple):
    """What the client learns of a piece of the log."""

    vocabulary: Vocabulary
    n_rows: int
    first_id: list[pa.Array]  # shows the id columns' types
    dropped: int
    first_dropped: str


class _Piece(NamedTuple):
    summary: _Summary
    ids: list[pa.ChunkedArray]
    codes: Codes


def from_log(
    source: Any,
    *,
    transaction: str | Iterable[str],
    item: str,
    client: Client | None = None,
    keep: Iterable[str] = (),
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> ClusterTransactions:
    """Transactions on a cluster, from a table with a row per (transaction, item), in any order.

    A transaction may span files. The other arguments and the errors are those of `rulewood.from_log`.

    Args:
        source: A file, or a list or folder of files, that workers see under the same paths; a Dask DataFrame;
            or a frame in memory. One task reads one file whole, so give large data as many files.
        client: A `dask.distributed.Client`; by default, the current one.
        keep: Refused unless empty: a cluster keeps no columns.
        n_jobs: The threads that read a frame in memory. On workers, Dask decides.
    """
    log = LogSource.of(None, transaction, item, keep, ReadOptions(sep, encoding, sheet))
    if log.keep:
        raise InputError("a cluster keeps no columns. Leave out keep=, or use rulewood.from_log with out=.")
    client = chosen_client(client)
    with Job("reading", n_jobs, progress) as job:
        pieces = read_pieces(client, source, partial(_read, log), job)
        summaries = gathered(client.map(itemgetter(0), pieces, pure=False), job)
        first_dropped = next((each.first_dropped for each in summaries if each.dropped), "")
        warn_dropped(sum(each.dropped for each in summaries), first_dropped)
        vocabulary = merge_vocabularies([each.vocabulary for each in summaries])
        partitions = _partitions(client, pieces, summaries, vocabulary)
        # From here on, Dask frees each piece once it is shuffled.
        del pieces
        return ClusterTransactions(client, vocabulary, partitions, job)


def _read(log: LogSource, source: Any, job: Job) -> _Piece:
    rows = CodedRows(replace(log, source=source), job)
    *ids, provisional = pa.concat_tables(rows).columns
    vocabulary, codes = encode_items(rows.items.values())
    first_id = [contiguous(column.take(np.arange(min(1, len(column))))) for column in ids]
    summary = _Summary(vocabulary, len(provisional), first_id, rows.dropped, rows.first_dropped)
    return _Piece(summary, ids, recoded([provisional.to_numpy()], codes))


def _partitions(
    client: Client, pieces: list[Future], summaries: list[_Summary], vocabulary: Vocabulary
) -> list[Future]:
    dataframe = require("dask.dataframe", extra="dask")
    columns = zip(*(each.first_id for each in summaries), strict=True)
    id_types = [in_one_type(samples).type for samples in columns]
    as_frame = partial(_as_frame, id_types, vocabulary)
    no_rows = _Piece(summaries[0], [pa.chunked_array([], kind) for kind in id_types], np.empty(0, np.int32))
    task = shipped(client, as_frame)
    frames = [client.submit(call, task, piece, pure=False) for piece in pieces]
    whole = dataframe.from_delayed(frames, meta=as_frame(no_rows), verify_meta=False)
    n_partitions = partition_count(client, sum(each.n_rows for each in summaries))
    shuffled = whole.shuffle("hash", npartitions=n_partitions, ignore_index=True, shuffle_method="p2p")
    # The graph does not keep `frames` alive, so it must be submitted while they are.
    return list(
        client.compute([delayed(_indexed)(frame, len(vocabulary)) for frame in shuffled.to_delayed()])
    )


def _as_frame(id_types: list[pa.DataType], vocabulary: Vocabulary, piece: _Piece) -> Any:
    """Under one vocabulary and one type of id. Dask hashes an integer far faster than text."""
    import pandas as pd

    ids = [_as_type(column, kind) for column, kind in zip(piece.ids, id_types, strict=True)]
    frame = pd.DataFrame({f"id{at}": pd.arrays.ArrowExtensionArray(column) for at, column in enumerate(ids)})
    codes = recoded([piece.codes], vocabulary.codes_of(piece.summary.vocabulary))
    return frame.assign(code=codes, hash=key_hashes(ids).astype(np.uint32))


def _as_type(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    try:
        return column.cast(kind) if len(column) else pa.chunked_array([], kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"the files store the ids in types that do not go together ({error}).") from None


def _indexed(frame: Any, n_items: int) -> BlockIndex:
    rows, ids = number_ids(frame_to_arrow(frame.drop(columns=["code", "hash"])))
    with worker_job() as job:
        return BlockIndex.from_entries(rows, frame["code"].to_numpy(), len(ids), n_items, job)
