"""The seam between whatever holds transactions (memory, a file, a cluster) and whoever needs counts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from rulewood._runtime.arrays import Counts
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item, Vocabulary

Result = TypeVar("Result")


class Countable(ABC):
    """Transactions in one or more partitions, each an index under the one vocabulary."""

    _vocabulary: Vocabulary

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def _item_counts(self) -> Counts: ...

    @property
    @abstractmethod
    def _fingerprint(self) -> str:
        """Equal for equal data, so that a table can tell whether it was counted here."""

    @property
    def _context_fingerprint(self) -> str:
        """Equal for equal kept columns, values and item attributes; empty where there are none."""
        return ""

    @property
    def _has_values(self) -> bool:
        return False

    @abstractmethod
    def _map_partitions(self, work: Callable[[BlockIndex, Job], Result], job: Job) -> list[Result]:
        """`work` on each partition, wherever that lives; so `work` and its result must pickle."""

    @property
    def items(self) -> list[Item]:
        """Every item: integers by value, then text by code point."""
        return list(self._vocabulary.items)

    def _count(self, sets: Sets, job: Job) -> Counts:
        """How many transactions hold each set of codes; a negative code is an item that none holds."""
        first, *others = self._map_partitions(lambda index, local_job: index.count(sets, local_job), job)
        return sum(others, first)


def check_countable(db: object, name: str = "db") -> Countable:
    if not isinstance(db, Countable):
        raise InputError(
            f"{name} must be transactions, not {type(db).__name__}. "
            "Load them first with from_baskets, from_log, from_onehot, from_table or load."
        )
    return db
