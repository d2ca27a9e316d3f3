"""Transactions on one machine: an index, with the labels, ids and kept columns that explain it."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Array, Bools, Codes, Counts, contiguous, row_mask
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate.cache import cache_of
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.groups import Grouping, Groups, groups_of
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.index_writer import save_index
from rulewood._transactions.partition import Partition
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item, Vocabulary

Result = TypeVar("Result")


class Transactions(Countable):
    """An immutable, indexed set of transactions; any number of threads may use one at once.

    Get one from `from_baskets`, `from_log`, `from_onehot`, `from_table` or `load`.
    """

    __module__ = "rulewood"

    _index: BlockIndex
    _ids: pa.Array | pa.ChunkedArray | None
    _attributes: pa.Table | None
    _cuts: Mapping[str, Sequence[float]]

    def __init__(self) -> None:
        raise TypeError("make Transactions with from_baskets, from_log, from_onehot, from_table or load")

    @classmethod
    def _of(
        cls,
        vocabulary: Vocabulary,
        index: BlockIndex,
        *,
        ids: pa.Array | pa.ChunkedArray | None = None,
        attributes: pa.Table | None = None,
        cuts: Mapping[str, Sequence[float]] | None = None,
    ) -> "Transactions":
        """`ids` (a struct where several columns make the id) and `attributes` have a row per transaction."""
        self = object.__new__(cls)
        self._vocabulary, self._index, self._ids, self._cuts = vocabulary, index, ids, cuts or {}
        self._attributes = attributes if attributes is not None and attributes.num_columns else None
        return self

    def __len__(self) -> int:
        return len(self._index)

    def __repr__(self) -> str:
        kept = f"; kept columns: {', '.join(self._kept_names)}" if self._kept_names else ""
        sizes = (
            f"{len(self):,} transactions, {len(self._vocabulary):,} items, {self._index.n_entries:,} entries"
        )
        return f"<Transactions: {sizes}{kept}>"

    @property
    def ids(self) -> Array:
        """Each transaction's id, in order: a tuple if several columns make it, a position if none does."""
        return np.arange(len(self)) if self._ids is None else _plain_ids(self._ids)

    @property
    def cuts(self) -> dict[str, list[float]]:
        """The cut points of each numeric column of `from_table`; pass them as another table's `bins`."""
        return {column: list(cuts) for column, cuts in self._cuts.items()}

    @property
    def attributes(self) -> pa.Table:
        """The kept columns, with a row per transaction in the order of `ids`."""
        return pa.table({}) if self._attributes is None else self._attributes

    def filter(self, mask: Any, *, n_jobs: int | None = None, progress: bool | None = None) -> "Transactions":
        """The transactions where `mask` is true, with their ids and the same `items`.

        `mask` has a boolean per transaction (null is false), or is a `pyarrow.compute` expression over
        the kept columns, such as `pc.field("store") == "north"`.
        """
        keep = self._evaluate(mask) if isinstance(mask, pc.Expression) else row_mask(mask, len(self))
        with Job("filtering", n_jobs, progress) as job:
            index = self._index.filter(keep, job)
        ids = pa.array(np.flatnonzero(keep)) if self._ids is None else self._ids.filter(keep)
        attributes = None if self._attributes is None else self._attributes.filter(keep)
        return Transactions._of(self._vocabulary, index, ids=ids, attributes=attributes, cuts=self._cuts)

    def save(self, path: str | os.PathLike[str], *, progress: bool | None = None) -> None:
        """Write an index that `rulewood.load` opens at once. A failed save leaves the old file."""
        with Job("saving", 1, progress) as job:
            save_index(
                path,
                self._vocabulary,
                self._index,
                ids=self._ids,
                kept=self.attributes,
                cuts=self._cuts,
                job=job,
            )

    @property
    def _kept_names(self) -> list[str]:
        return list(self.attributes.column_names)

    @property
    def _item_counts(self) -> Counts:
        return self._index.item_counts

    @property
    def _has_values(self) -> bool:
        return self._index.has_values

    @cached_property
    def _fingerprint(self) -> str:
        texts = self._vocabulary.texts
        digest = hashlib.sha256(repr((len(self), len(texts), self._index.checksums)).encode())
        if len(texts):
            _, offsets, characters = texts.buffers()
            ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
            digest.update(np.diff(ends).data)
            digest.update(characters[ends[0] : ends[-1]])
        return digest.hexdigest()

    def _map_partitions(self, work: Callable[[BlockIndex, Job], Result], job: Job) -> list[Result]:
        return [work(self._index, job)]

    def _reduce(
        self,
        work: Callable[[Partition, Job], Result],
        merge: Callable[[Sequence[Result]], Result],
        job: Job,
        *,
        needs_kept: bool = False,
    ) -> Result:
        # A saved index reads its kept columns only when they are asked for.
        return work(Partition(self._index, self._attributes if needs_kept else None, cache_of(self)), job)

    def _groups(self, column: str) -> Groups:
        return groups_of(self._attributes, column)

    def _grouping_of_codes(self, codes: Codes, job: Job) -> Grouping:
        """Transaction t is in group `codes[t]`, or in none if that is -1."""
        n = np.bincount(codes[codes >= 0])
        return Grouping({}, None, n, np.arange(len(n), dtype=np.int32), codes=codes)

    def _count_distinct(self, sets: Sets, column: str, job: Job) -> Counts:
        """How many values of a kept column the transactions that hold each set have."""
        return self._aggregate(sets, job, distinct=column).dense()[:, 0]

    def _evaluate(self, expression: pc.Expression) -> Bools:
        from pyarrow.dataset import dataset

        try:
            result = dataset(self.attributes).to_table(columns={"keep": expression})
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            kept = ", ".join(f"{field.name} ({field.type})" for field in self.attributes.schema)
            raise InputError(
                f"cannot filter by {expression}: {str(error).splitlines()[0]}. "
                f"The kept columns are: {kept or 'none; name some in from_log(keep=...)'}."
            ) from None
        return row_mask(result["keep"], len(self))


def check_local(db: object, needed_for: str) -> Transactions:
    """`db` as transactions on this machine, which kept columns and row order need."""
    checked = check_countable(db)
    if not isinstance(checked, Transactions):
        raise InputError(f"{needed_for} needs transactions on one machine; these live on a cluster.")
    return checked


def tidset(
    db: Transactions, items: Item | Iterable[Item], *, n_jobs: int | None = None, progress: bool | None = None
) -> Array:
    """The ids of the transactions that hold all of `items`, in the order of `db.ids`.

    An unknown item gives no ids, and a warning.
    """
    db = check_local(db, "tidset")
    with Job("searching", n_jobs, progress) as job:
        rows = db._index.rows_with(db._vocabulary.find(items), job)
    return rows if db._ids is None else _plain_ids(db._ids.take(rows))


def _plain_ids(ids: pa.Array | pa.ChunkedArray) -> Array:
    ids = contiguous(ids)
    if pa.types.is_struct(ids.type):
        return np.fromiter(zip(*(part.to_pylist() for part in ids.flatten()), strict=True), object, len(ids))
    return np.asarray(ids.to_numpy(zero_copy_only=False))
