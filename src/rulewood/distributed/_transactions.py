"""Transactions whose partitions are ordinary indexes in the memory of Dask workers."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future

from rulewood._runtime.arrays import Counts
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary
from rulewood.distributed._tasks import gathered, shipped, worker_job

Result = TypeVar("Result")

_SUMMED_AT_ONCE = 8


@sizeof.register(BlockIndex)
def _index_bytes(index: BlockIndex) -> int:
    """Dask places and spills results by their size."""
    return index.nbytes + index.item_counts.nbytes


class Signature(NamedTuple):
    """What stays the same when a lost partition is built again, though its rows may come in another order."""

    n: int
    counts_checksum: int

    @classmethod
    def of(cls, index: BlockIndex) -> "Signature":
        return cls(len(index), zlib.crc32(index.item_counts.data))


class ClusterTransactions(Countable):
    """Transactions on a Dask cluster, with `len` and `items`. Workers hold them while this lives."""

    def __init__(
        self, client: Client, vocabulary: Vocabulary, partitions: Sequence[Future], job: Job
    ) -> None:
        self._client, self._vocabulary, self._partitions = client, vocabulary, partitions
        summaries = gathered(client.map(_summary, partitions, pure=False), job)
        self._signatures: list[Signature] = [signature for signature, _ in summaries]
        self._totals = self._summed(lambda index, _: index.item_counts, job)
        self._digest = hashlib.sha256(repr((vocabulary.items, summaries)).encode()).hexdigest()

    def __len__(self) -> int:
        return sum(signature.n for signature in self._signatures)

    def __repr__(self) -> str:
        return (
            f"<Transactions on a cluster: {len(self):,} transactions, {len(self._vocabulary):,} items, "
            f"{int(self._totals.sum()):,} entries, {len(self._partitions):,} partitions>"
        )

    @property
    def _item_counts(self) -> Counts:
        return self._totals

    @property
    def _fingerprint(self) -> str:
        return self._digest

    def _map_partitions(self, work: Callable[[BlockIndex, Job], Result], job: Job) -> list[Result]:
        return gathered(self._submit(work), job)

    def _count(self, sets: Sets, job: Job) -> Counts:
        return self._summed(lambda index, local_job: index.count(sets, local_job), job)

    def _summed(self, work: Callable[[BlockIndex, Job], Counts], job: Job) -> Counts:
        """Workers add up the counts, so that the client holds a few arrays and not one per partition."""
        futures = self._submit(work)
        while len(futures) > _SUMMED_AT_ONCE:
            batches = [futures[at : at + _SUMMED_AT_ONCE] for at in range(0, len(futures), _SUMMED_AT_ONCE)]
            futures = self._client.map(_total, batches, pure=False)
            del batches
        return _total(gathered(futures, job))

    def _submit(self, work: Callable[[BlockIndex, Job], object]) -> list[Future]:
        if self._client.status in ("closing", "closed"):
            raise InputError("these transactions lived on a Dask client that is closed. Load them again.")
        task = shipped(self._client, work)
        signatures = [tuple(signature) for signature in self._signatures]
        return list(self._client.map(_run, self._partitions, signatures, work=task, pure=False))


def _summary(index: BlockIndex) -> tuple[Signature, tuple[int, ...]]:
    return Signature.of(index), index.checksums


def _run(index: BlockIndex, expected: tuple[int, int], work: Callable[[BlockIndex, Job], Result]) -> Result:
    if Signature.of(index) != expected:
        raise InputError(
            "a lost worker's transactions were read again, but their source has changed. Load them again."
        )
    with worker_job() as job:
        return work(index, job)


def _total(counts: Sequence[Counts]) -> Counts:
    return np.sum(counts, axis=0, dtype=np.int64)
