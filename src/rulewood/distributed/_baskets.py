"""Baskets on a cluster: index each file, then bring the indexes under one vocabulary."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Client

import rulewood._loaders.baskets.from_baskets
from rulewood._loaders.items import checked_drop_items
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.partition import Partition
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item, Vocabulary, merge_sources
from rulewood.distributed._cluster import (
    ClusterTransactions,
    chosen_client,
    gathered,
    partition_count,
    read_pieces,
    shipped,
    worker_job,
)

_Piece = tuple[Vocabulary, BlockIndex]


def from_baskets(
    source: Any,
    *,
    client: Client | None = None,
    column: str | None = None,
    item_sep: str | None = None,
    id_column: str | Sequence[str] | None = None,
    keep_blank: bool = False,
    drop_items: Item | Iterable[Item] = (),
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> ClusterTransactions:
    """Read transactions onto a cluster, from one basket of items each.

    The errors and warnings are those of `rulewood.from_baskets`.

    Parameters
    ----------
    source : path, list of paths, iterable or frame
        A file, or a list or folder of files, that workers see under the same paths; a Dask Bag or DataFrame;
        or baskets in memory. One task reads one file whole, so give large data as many files.
    client : dask.distributed.Client, optional
        By default, the current one.
    column, item_sep, id_column, keep_blank, drop_items, sep, encoding, sheet, header, skip_rows : optional
        How to read each file, as in `rulewood.from_baskets`. A cluster keeps no ids.
    n_jobs : int, optional
        The threads that read baskets in memory. On workers, Dask decides.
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
    >>> with Client(processes=False, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"):
    ...     rw.distributed.from_baskets([["tea", "jam"], ["tea"]]).items
    ['jam', 'tea']
    """
    client = chosen_client(client)
    options: dict[str, Any] = {"column": column, "item_sep": item_sep, "id_column": id_column}
    options |= {"keep_blank": keep_blank, "drop_items": checked_drop_items(drop_items).items}
    options |= {"sep": sep, "encoding": encoding, "sheet": sheet, "header": header, "skip_rows": skip_rows}
    with Job("reading", n_jobs, progress) as job:
        pieces = read_pieces(client, source, partial(_read, options), job)
        vocabularies, n_blocks, n_entries = zip(
            *gathered(client.map(_summary, pieces, pure=False), job), strict=True
        )
        vocabulary = merge_sources(vocabularies)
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
    db = rulewood._loaders.baskets.from_baskets.from_baskets(
        source, **options, n_jobs=job.threads, progress=False
    )
    return db._vocabulary, db._index


def _summary(piece: _Piece) -> tuple[Vocabulary, int, int]:
    vocabulary, index = piece
    return vocabulary, len(index.blocks), index.n_entries


def _spans(n_blocks: int, wanted: int) -> list[tuple[int, int]]:
    edges = np.linspace(0, n_blocks, max(1, min(wanted, n_blocks)) + 1).round().astype(int)
    return list(pairwise(edges.tolist()))


def _partition(piece: _Piece, start: int, stop: int, vocabulary: Vocabulary) -> Partition:
    own, index = piece
    codes = vocabulary.codes_of(own)
    with worker_job() as job:
        recoded = Sets.joined([block.baskets(codes) for block in index.blocks[start:stop]])
        return Partition(BlockIndex.from_baskets(recoded, len(vocabulary), job))
