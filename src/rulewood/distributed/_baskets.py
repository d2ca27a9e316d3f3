"""Baskets on a cluster: index each file, then bring the indexes under one vocabulary."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Client

from rulewood._loaders.baskets import from_baskets as baskets
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary, merge_vocabularies
from rulewood.distributed._sources import partition_count, read_pieces
from rulewood.distributed._tasks import chosen_client, gathered, shipped, worker_job
from rulewood.distributed._transactions import ClusterTransactions

_Piece = tuple[Vocabulary, BlockIndex]


def from_baskets(
    source: Any,
    *,
    client: Client | None = None,
    column: str | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> ClusterTransactions:
    """Transactions on a cluster, from one basket of items each.

    The other arguments and the errors are those of `rulewood.from_baskets`.

    Args:
        source: A file, or a list or folder of files, that workers see under the same paths; a Dask Bag or
            DataFrame; or baskets in memory. One task reads one file whole, so give large data as many files.
        client: A `dask.distributed.Client`; by default, the current one.
        n_jobs: The threads that read baskets in memory. On workers, Dask decides.
    """
    client = chosen_client(client)
    options = {"column": column, "sep": sep, "encoding": encoding, "sheet": sheet}
    with Job("reading", n_jobs, progress) as job:
        pieces = read_pieces(client, source, partial(_read, options), job)
        vocabularies, n_blocks, n_entries = zip(
            *gathered(client.map(_summary, pieces, pure=False), job), strict=True
        )
        vocabulary = merge_vocabularies(vocabularies)
        shared = shipped(client, vocabulary)
        per_entry = partition_count(client, sum(n_entries)) / max(1, sum(n_entries))
        partitions = [
            client.submit(_partition, piece, start, stop, shared, pure=False)
            for piece, blocks, entries in zip(pieces, n_blocks, n_entries, strict=True)
            for start, stop in _spans(blocks, round(entries * per_entry))
        ]
        del pieces
        return ClusterTransactions(client, vocabulary, partitions, job)


def _read(options: dict[str, Any], source: Any, job: Job) -> _Piece:
    db = baskets.from_baskets(source, **options, n_jobs=job.threads, progress=False)
    return db._vocabulary, db._index


def _summary(piece: _Piece) -> tuple[Vocabulary, int, int]:
    vocabulary, index = piece
    return vocabulary, len(index.blocks), index.n_entries


def _spans(n_blocks: int, wanted: int) -> list[tuple[int, int]]:
    edges = np.linspace(0, n_blocks, max(1, min(wanted, n_blocks)) + 1).round().astype(int)
    return list(pairwise(edges.tolist()))


def _partition(piece: _Piece, start: int, stop: int, vocabulary: Vocabulary) -> BlockIndex:
    own, index = piece
    codes = vocabulary.codes_of(own)
    with worker_job() as job:
        recoded = Sets.joined([block.baskets(codes) for block in index.blocks[start:stop]])
        return BlockIndex.from_baskets(recoded, len(vocabulary), job)
