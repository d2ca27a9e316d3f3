"""Dividing a source among workers."""

import os
from collections.abc import Callable
from itertools import chain
from operator import itemgetter
from typing import Any

from dask import is_dask_collection
from distributed import Client, Future

from rulewood._io import is_paths, list_files
from rulewood._runtime.errors import diverted, warn
from rulewood._runtime.job import Job
from rulewood.distributed._tasks import gathered, shipped, thread_count, worker_job

# Enough work to dwarf a task's overhead, and little enough for a worker to hold many.
_ENTRIES_PER_PARTITION = 8_000_000


def read_pieces(client: Client, source: Any, read: Callable[[Any, Job], object], job: Job) -> list[Future]:
    """`read` of each file or Dask partition, on a worker. What only the client has is read there."""
    paths = source if isinstance(source, list | tuple) else [source]
    if is_dask_collection(source) and hasattr(source, "to_delayed"):
        pieces = client.compute(list(source.to_delayed()))
    elif is_paths(source) and all(os.path.isfile(path) or os.path.isdir(path) for path in paths):
        pieces = list_files([os.path.abspath(path) for path in paths])
    else:
        return [shipped(client, read(source, job))]
    results = client.map(_on_worker, pieces, read=shipped(client, read), pure=False)
    for message in chain.from_iterable(gathered(client.map(itemgetter(1), results, pure=False), job)):
        warn(message)
    return list(client.map(itemgetter(0), results, pure=False))


def partition_count(client: Client, n_entries: int) -> int:
    """The same number for each of the cluster's threads."""
    threads = thread_count(client)
    return threads * max(1, -(-n_entries // (threads * _ENTRIES_PER_PARTITION)))


def _on_worker(piece: Any, read: Callable[[Any, Job], object]) -> tuple[object, list[str]]:
    """With the warnings, which would otherwise end in the worker's log."""
    messages: list[str] = []
    before = diverted.set(messages)
    try:
        with worker_job() as job:
            return read(piece, job), messages
    finally:
        diverted.reset(before)
