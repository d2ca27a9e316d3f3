"""Handing sources and work to Dask, and waiting for it."""

import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from dask import is_dask_collection
from distributed import Client, Future, get_client

from rulewood._io import is_paths, list_files
from rulewood._runtime.errors import InputError, silenced, warn
from rulewood._runtime.job import Job

_POLL_SECONDS = 0.2
# Dask warns of a submission above 10 MB.
_PARCEL_BYTES = 4 << 20


def chosen_client(client: Client | None) -> Client:
    if client is None:
        try:
            return get_client()
        except ValueError:
            raise InputError(
                "there is no Dask client. Start one with dask.distributed.Client(), or pass client=."
            ) from None
    if not isinstance(client, Client):
        raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
    return client


def thread_count(client: Client) -> int:
    return max(1, sum(client.nthreads().values()))


def worker_job() -> Job:
    """Dask runs a task per thread already."""
    return Job("", n_jobs=1, progress=False)


def shipped(client: Client, value: object) -> Future:
    """`value` on the cluster. It is sent once, and unlike scattered data it outlives a worker."""
    data = cloudpickle.dumps(value)
    starts = range(0, len(data), _PARCEL_BYTES)
    parcels = [client.submit(bytes, data[start : start + _PARCEL_BYTES], pure=False) for start in starts]
    return client.submit(_unpacked, *parcels, pure=False)


def _unpacked(*parcels: bytes) -> Any:
    return pickle.loads(b"".join(parcels))


def gathered(futures: Sequence[Future], job: Job) -> list[Any]:
    """The results in order, or the first error; an error or Ctrl-C withdraws the tasks."""
    try:
        while waiting := _unfinished(futures):
            job.report(len(futures) - len(waiting), len(futures))
            # Dask's `wait` would need the client to be the default one.
            with suppress(TimeoutError):
                waiting[-1].exception(timeout=_POLL_SECONDS)
        return list(futures[0].client.gather(futures))
    except BaseException:
        # A traceback would keep the futures, and so their tasks, alive.
        for future in futures:
            future.release()
        raise


def _unfinished(futures: Sequence[Future]) -> list[Future]:
    """Raises the error of any that failed."""
    for future in futures:
        if future.status in ("error", "cancelled"):
            future.result()
    return [future for future in futures if future.status != "finished"]


# Enough work to dwarf a task's overhead, and little enough for a worker to hold many.
_ENTRIES_PER_PARTITION = 8_000_000


def is_read_by_workers(source: Any) -> bool:
    """Not so what only the client has: a frame, a stream or a pipe."""
    if is_paths(source):
        return all(os.path.isfile(path) or os.path.isdir(path) for path in _listed(source))
    return is_dask_collection(source) and hasattr(source, "to_delayed")


def _listed(paths: Any) -> Sequence[Any]:
    return paths if isinstance(paths, list | tuple) else [paths]


def read_pieces(client: Client, source: Any, read: Callable[[Any, Job], object], job: Job) -> list[Future]:
    """`read` of each file or Dask partition, on a worker; or else of the whole, on the client."""
    if not is_read_by_workers(source):
        return [shipped(client, read(source, job))]
    if is_paths(source):
        pieces = list_files([os.path.abspath(path) for path in _listed(source)])
    else:
        pieces = client.compute(list(source.to_delayed()))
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
    with silenced() as messages, worker_job() as job:
        return read(piece, job), messages
