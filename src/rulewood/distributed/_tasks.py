"""Handing work to Dask and waiting for it."""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from distributed import Client, Future, get_client

from rulewood._runtime.errors import InputError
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
