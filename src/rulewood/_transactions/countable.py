"""The seam between whatever holds transactions (memory, a file, a cluster) and whoever needs counts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TypeVar

import numpy as np

from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Counts
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate import Aggregation, GroupCells, unit_columns
from rulewood._transactions.groups import Grouping, find_kept
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.partition import Partition, Recent
from rulewood._transactions.sets import Sets, spans
from rulewood._transactions.vocabulary import Item, Vocabulary

Result = TypeVar("Result")


class Countable(ABC):
    """Transactions in one or more partitions, each an index under the one vocabulary."""

    _vocabulary: Vocabulary
    _item_counts: Counts
    _has_values: bool = False
    _kept_names: Sequence[str] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def _fingerprint(self) -> str:
        """Equal for equal data, so that a table can tell whether it was counted here."""

    @property
    def _context_fingerprint(self) -> str:
        """Equal for equal kept columns, values and item attributes; empty where there are none."""
        return ""

    @property
    def _context_names(self) -> list[str]:
        return []

    @property
    def context(self) -> list[str]:
        """The log's columns with one value per transaction, kept or not, which `discover` and `compare` use.

        Of a column that is not kept, only a hash of each value is held, or for a time its day.

        Examples
        --------
        >>> import rulewood as rw
        >>> log = {"order": [8, 8, 9], "item": ["tea", "jam", "tea"], "store": ["north", "north", "south"]}
        >>> rw.from_log(log, transaction="order", item="item").context
        ['store']
        """
        return list(self._context_names)

    @property
    def items(self) -> list[Item]:
        """Every item: integers by value, then text by code point.

        Examples
        --------
        >>> import rulewood as rw
        >>> rw.from_baskets([["tea", "jam"], ["tea"]]).items
        ['jam', 'tea']
        """
        return list(self._vocabulary.items)

    @property
    def item_counts(self) -> Counts:
        """How many transactions hold each item, in the order of `items`.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea"]])
        >>> dict(zip(db.items, db.item_counts.tolist()))
        {'jam': 1, 'tea': 2}
        """
        return self._item_counts.copy()

    @abstractmethod
    def _reduce(
        self,
        work: Callable[[Partition, Job], Result],
        merge: Callable[[Sequence[Result]], Result],
        job: Job,
    ) -> Result:
        """`work` on each partition, and the results merged in a fixed order, perhaps a few at a time.

        A partition may live on another machine, so both functions and their results must pickle.
        """

    def _map_partitions(self, work: Callable[[BlockIndex, Job], Result], job: Job) -> list[Result]:
        return self._reduce(lambda part, job: [work(part.index, job)], lambda lists: [*chain(*lists)], job)

    @cached_property
    def _groupings(self) -> Recent:
        return Recent(8)

    def _count(self, sets: Sets, job: Job) -> Counts:
        """How many transactions hold each set of codes; a negative code is an item that none holds."""
        return self._reduce(lambda part, job: part.index.count(sets, job), total, job)

    def _grouping(self, columns: Sequence[str], job: Job, basket_size: bool = False) -> Grouping:
        """The groups of transactions that agree in these kept columns, and perhaps in basket size."""
        names = tuple(dict.fromkeys(find_kept(self._kept_names, column) for column in columns))

        def compute() -> Grouping:
            vocabulary = self._vocabulary
            counted = vocabulary.catalogue.counted_in_size(len(vocabulary)) if basket_size else None
            return self._reduce(
                lambda part, job: part.row_groups(names, counted, job)[0], Grouping.merged, job
            )

        return self._groupings.computed((names, basket_size), compute)

    def _grouping_by(self, chosen: Callable[[Partition], Array], job: Job) -> Grouping:
        """Groups of the caller's own: `chosen` gives each of a partition's transactions a number, or -1."""

        def sizes(part: Partition, _: Job) -> Counts:
            codes = chosen(part)
            return np.bincount(codes[codes >= 0])

        def merge(parts: Sequence[Counts]) -> Counts:
            return total([np.pad(part, (0, max(map(len, parts)) - len(part))) for part in parts])

        n = self._reduce(sizes, merge, job)
        return Grouping({}, None, n, np.arange(len(n), dtype=np.int32), chosen=chosen)

    def _aggregate(
        self,
        sets: Sets,
        job: Job,
        by: Grouping | None = None,
        weight: str | None = None,
        also_count: Sets | None = None,
    ) -> GroupCells:
        """How many transactions of each group hold each set, and the sum of their kept column `weight`.

        `also_count` is counted over all groups in the same pass, which is quicker than a `_count` of its own.
        """
        weight = None if weight is None else find_kept(self._kept_names, weight)
        return self._reduce(
            lambda part, job: Aggregation(part, job, sets, by, also_count).cells(weight),
            GroupCells.added,
            job,
        )

    def _count_by_group(self, sets: Sets, by: Grouping, job: Job, n_batches: int = 1) -> Array:
        """A table of sets by groups, in the narrowest signed type. A large one comes in `n_batches`."""
        return self._reduce(
            lambda part, job: Aggregation(part, job, sets, by).table(by.count_type, n_batches), total, job
        )

    def _count_distinct(self, sets: Sets, column: str, job: Job) -> Counts:
        """How many values of a kept column the transactions that hold each set have."""
        return self._distinct(sets, find_kept(self._kept_names, column), job).dense()[:, 0]

    def _distinct(
        self, sets: Sets, column: str, job: Job, by: Grouping | None = None, also_count: Sets | None = None
    ) -> GroupCells:
        """The same within each group. These do not add up across partitions, but cells by value do."""
        units = self._grouping(unit_columns(by, column), job)
        n_groups, group_of_unit = 1 if by is None else len(by), units.known_within(by, column)
        parts = [GroupCells.of_table(np.zeros((0, 1), np.int32), n_groups)]
        most_cells = np.minimum(self._count(sets, job), len(units)) + n_groups
        for span in spans(most_cells, tuning.MOST_TABLE_CELLS // 16):
            cells = self._aggregate(sets.slice(span.start, span.stop), job, units)
            owners, places = cells.places()
            table = np.zeros((len(cells), n_groups + 1), np.int32)
            np.add.at(table, (owners, group_of_unit[cells.groups[places]]), 1)
            parts.append(GroupCells.of_table(table, n_groups))
        cells = GroupCells.joined(parts)
        return cells if also_count is None else replace(cells, also_counted=self._count(also_count, job))

    def _sum_values(
        self,
        wholes: Sets,
        consequents: Sets,
        job: Job,
        by: Grouping | None = None,
        also_count: Sets | None = None,
    ) -> GroupCells:
        """Three sums over each rule's transactions: of all their items, the rule's, and its consequent's."""
        counted = self._vocabulary.catalogue.counted_in_value()
        wholes = wholes.sorted()
        in_consequent = wholes.is_in(consequents.sorted())
        return self._reduce(
            lambda part, job: Aggregation(part, job, wholes, by, also_count).values(in_consequent, counted),
            GroupCells.added,
            job,
        )


def total(counts: Sequence[Array]) -> Array:
    return sum(counts[1:], counts[0])


def check_countable(db: object, name: str = "db") -> Countable:
    if not isinstance(db, Countable):
        raise InputError(
            f"{name} must be transactions, not {type(db).__name__}. "
            "Load them first with from_baskets, from_log, from_onehot, from_table or load."
        )
    return db
