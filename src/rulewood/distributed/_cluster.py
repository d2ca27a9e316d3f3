"""Transactions on a Dask cluster: handing sources and work to it, and waiting for them."""

import copy
import hashlib
import os
import pickle
import uuid
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

import cloudpickle  # type: ignore[import-untyped]
from dask import is_dask_collection
from dask.sizeof import sizeof
from distributed import Client, Future, get_client

from rulewood._io import is_paths, list_files
from rulewood._runtime.errors import InputError, silenced, warn
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable, total
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.item_table import ItemAttributes
from rulewood._transactions.partition import Partition
from rulewood._transactions.vocabulary import Vocabulary

_POLL_SECONDS = 0.2
# Dask warns of a submission above 10 MB.
_PARCEL_BYTES = 4 << 20

# Enough work to dwarf a task's overhead, and little enough for a worker to hold many.
_ENTRIES_PER_PARTITION = 8_000_000

Result = TypeVar("Result")

_MERGED_AT_ONCE = 8
_LOCAL_METHODS = ("filter", "roll_up", "save", "with_absent", "with_columns", "with_next")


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


@sizeof.register(BlockIndex)
def _index_bytes(index: BlockIndex) -> int:
    """Dask places and spills results by their size."""
    return index.nbytes + index.item_counts.nbytes


@sizeof.register(Partition)
def _partition_bytes(partition: Partition) -> int:
    return _index_bytes(partition.index) + sum(each.nbytes for each in partition.tables().values())


class Signature(NamedTuple):
    """What stays the same when a lost partition is built again, though its rows may come in another order."""

    n: int
    counts_checksum: int

    @classmethod
    def of(cls, index: BlockIndex) -> "Signature":
        return cls(len(index), zlib.crc32(index.item_counts.data))


class _PartitionSummary(NamedTuple):
    """What the client learns of a partition."""

    signature: Signature
    checksums: tuple[int | None, ...]
    kept_names: list[str]
    context_names: list[str]
    has_values: bool


class ClusterTransactions(Countable, ItemAttributes):
    """Transactions on a Dask cluster. Workers hold them while this object lives."""

    def __init__(
        self, client: Client, vocabulary: Vocabulary, partitions: Sequence[Future], job: Job
    ) -> None:
        """Each future gives a `Partition`."""
        self._client, self._vocabulary, self._partitions = client, vocabulary, partitions
        summaries = gathered(client.map(_summary, partitions, pure=False), job)
        self._signatures: list[Signature] = [summary.signature for summary in summaries]
        self._first: _PartitionSummary = summaries[0]
        self._kept_names, self._has_values = self._first.kept_names, self._first.has_values
        self._item_counts = self._reduce(lambda part, _: part.index.item_counts, total, job)
        contents = [(summary.signature, summary.checksums) for summary in summaries]
        self._digest = hashlib.sha256(repr((vocabulary.items, contents)).encode()).hexdigest()
        # Reading again may deal the rows out differently, so only this very object has the same context.
        self._token = uuid.uuid4().hex if self._kept_names or self._has_values else ""

    def __len__(self) -> int:
        return sum(signature.n for signature in self._signatures)

    def __repr__(self) -> str:
        kept = f"; kept columns: {', '.join(self._kept_names)}" if self._kept_names else ""
        return (
            f"<Transactions on a cluster: {len(self):,} transactions, {len(self._vocabulary):,} items, "
            f"{int(self._item_counts.sum()):,} entries, {len(self._partitions):,} partitions{kept}>"
        )

    def __getattr__(self, name: str) -> Any:
        if name not in _LOCAL_METHODS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

        def refuse(*_: object, **__: object) -> NoReturn:
            raise InputError(
                f"{name} needs transactions on one machine; these live on a cluster. "
                "Read the log with rulewood.from_log, whose out= keeps a large one on disk."
            )

        return refuse

    @property
    def _fingerprint(self) -> str:
        return self._digest

    @property
    def _context_fingerprint(self) -> str:
        return self._token

    @property
    def _context_names(self) -> list[str]:
        return self._first.context_names

    def _described_by(self, vocabulary: Vocabulary) -> Self:
        described = copy.copy(self)
        described._vocabulary, described._token = vocabulary, uuid.uuid4().hex
        return described

    def _map_partitions(self, work: Callable[[BlockIndex, Job], Result], job: Job) -> list[Result]:
        return gathered(self._submit(lambda part, local_job: work(part.index, local_job)), job)

    def _reduce(
        self,
        work: Callable[[Partition, Job], Result],
        merge: Callable[[Sequence[Result]], Result],
        job: Job,
    ) -> Result:
        """Workers merge the results, so that the client holds a few and not one per partition."""
        futures = self._submit(work)
        while len(futures) > _MERGED_AT_ONCE:
            batches = [futures[at : at + _MERGED_AT_ONCE] for at in range(0, len(futures), _MERGED_AT_ONCE)]
            futures = self._client.map(merge, batches, pure=False)
            del batches
        return merge(gathered(futures, job))

    def _submit(self, work: Callable[[Partition, Job], object]) -> list[Future]:
        if self._client.status in ("closing", "closed"):
            raise InputError("these transactions lived on a Dask client that is closed. Load them again.")
        task = shipped(self._client, work)
        signatures = [tuple(signature) for signature in self._signatures]
        return list(self._client.map(_run, self._partitions, signatures, work=task, pure=False))


def _summary(part: Partition) -> _PartitionSummary:
    names, context = part.columns["kept"], part.context_names()
    return _PartitionSummary(
        Signature.of(part.index), part.index.checksums, names, context, part.index.has_values
    )


def _run(part: Partition, expected: tuple[int, int], work: Callable[[Partition, Job], Result]) -> Result:
    if Signature.of(part.index) != expected:
        raise InputError(
            "a lost worker's transactions were read again, but their source has changed. Load them again."
        )
    with worker_job() as job:
        return work(part, job)
