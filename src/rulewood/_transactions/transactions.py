"""The public class `Transactions`: a vocabulary and one partition, in memory or in a file."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import folded
from rulewood._io.frames import given_column, library_of
from rulewood._runtime.arrays import (
    Array,
    Bools,
    Counts,
    columns_by_name,
    contiguous,
    decoded_type,
    row_mask,
    text_buffers,
)
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._runtime.pickling import stamped, unstamped
from rulewood._runtime.validation import check_flag
from rulewood._transactions.aggregate import Aggregation, GroupCells
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.expressions import ARROW_ERRORS, evaluate, evaluate_condition
from rulewood._transactions.groups import Grouping, Groups, groups_of
from rulewood._transactions.index import Block, BlockIndex
from rulewood._transactions.item_table import ItemAttributes
from rulewood._transactions.later_trips import with_later_items
from rulewood._transactions.partition import TABLES, Partition
from rulewood._transactions.sections import SectionFile
from rulewood._transactions.sets import Sets
from rulewood._transactions.storage import About, Contents, IndexFile, new_index, write_index
from rulewood._transactions.transforms import rolled_up, with_absent_items
from rulewood._transactions.vocabulary import Item, Vocabulary

Result = TypeVar("Result")

_ROWS_AT_ONCE = 1 << 20


class Transactions(Countable, ItemAttributes):
    """An immutable, indexed set of transactions; any number of threads may use one at once.

    Get one from `from_baskets`, `from_log`, `from_onehot`, `from_table`, `concat` or `load`.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.from_baskets([["tea", "jam"], ["tea"]])
    <Transactions: 2 transactions, 2 items, 3 entries>
    """

    __module__ = "rulewood"

    _part: Partition
    _index: BlockIndex
    _about: About
    _numbered_in: object  # where the ids are positions, a token that all filters of one source share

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
        context: pa.Table | None = None,
        cuts: Mapping[str, Sequence[float]] | None = None,
        about: About | None = None,
    ) -> "Transactions":
        """`ids` (a struct where several columns make the id) and both tables have a row per transaction."""
        ids = None if ids is None else pa.table({"id": ids})
        part = Partition(index, ids=ids, kept=attributes, context=context)
        return cls._holding(part, about or About(cuts or {}), vocabulary)

    @classmethod
    def _holding(cls, part: Partition, about: About, vocabulary: Vocabulary | None) -> "Transactions":
        """Without a vocabulary, `part` is a file from which that is read when first needed."""
        self = object.__new__(cls)
        self._part, self._index, self._about, self._kept_names = part, part.index, about, part.columns["kept"]
        self._item_counts, self._has_values = part.index.item_counts, part.index.has_values
        self._numbered_in = None if part.columns["ids"] else object()
        if vocabulary is not None:
            self._vocabulary = vocabulary
        return self

    @classmethod
    def _in_file(cls, sections: SectionFile) -> "Transactions":
        file = IndexFile(sections)
        return cls._holding(file, file.about, None)

    @classmethod
    def _in_memory(cls, contents: Contents) -> "Transactions":
        index = BlockIndex.from_blocks(contents.blocks, len(contents.vocabulary), contents.has_values)
        pieces = {name: list(each) for name, each in contents.tables.items()}
        tables = {name: pa.concat_tables(each) for name, each in pieces.items() if each}
        return cls._holding(Partition(index, **tables), contents.about, contents.vocabulary)

    def _contents(self) -> Contents:
        tables = {name: self._part.pieces(name) for name in TABLES}
        return Contents(self._vocabulary, self._index.blocks, self._has_values, tables, self._about)

    def __len__(self) -> int:
        return len(self._index)

    def __getstate__(self) -> dict[str, Any]:
        """The bytes of its index file. A large saved one travels as its path, to share its pages."""
        if self._file is not None and self._file.is_large and self._file.is_in_place():
            return stamped({"path": self._file.path, "identity": self._file.identity})
        write_index(file := io.BytesIO(), self._contents())
        return stamped({"file": file.getvalue()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        match unstamped(state):
            case {"path": path, "identity": identity}:
                stored = _reopened(path, identity)
            case {"file": data}:
                stored = self._in_memory(self._in_file(SectionFile(data))._contents())
            case old:  # of 0.1 and 0.2
                names = "vocabulary", "index", "ids", "attributes", "cuts"
                stored = self._of(**{name: old[f"_{name}"] for name in names})
        vars(self).update(vars(stored))

    def __repr__(self) -> str:
        sizes = f"{len(self):,} transactions, {len(self._vocabulary):,} items"
        entries = f"{self._index.n_entries:,} entries{' with values' * self._has_values}"
        kept = f"; kept columns: {', '.join(self._kept_names)}" if self._kept_names else ""
        attributes = self._vocabulary.catalogue.attributes
        described = "" if attributes is None else f"; item attributes: {', '.join(attributes.column_names)}"
        return f"<Transactions: {sizes}, {entries}{kept}{described}>"

    @property
    def ids(self) -> Array:
        """Each transaction's id, in order: a tuple if several columns make it, a position if none does.

        Examples
        --------
        >>> import rulewood as rw
        >>> log = {"order": [8, 8, 9], "item": ["tea", "jam", "tea"], "store": ["north", "north", "south"]}
        >>> db = rw.from_log(log, transaction="order", item="item", keep=["store"])
        >>> db.ids.tolist()
        [8, 9]
        """
        return np.arange(len(self)) if self._ids is None else _plain_ids(self._ids)

    @property
    def cuts(self) -> dict[str, list[float]]:
        """The cut points of each numeric column of `from_table`; pass them as another table's `bins`.

        Examples
        --------
        >>> import rulewood as rw
        >>> rw.from_table({"km": [1.5, 2.5, 7.5, 8.5]}, bins=2).cuts
        {'km': [5.0]}
        """
        return {column: list(cuts) for column, cuts in self._about.cuts.items()}

    @property
    def attributes(self) -> pa.Table:
        """The kept columns, with a row per transaction in the order of `ids`.

        Examples
        --------
        >>> import rulewood as rw
        >>> log = {"order": [8, 8, 9], "item": ["tea", "jam", "tea"], "store": ["north", "north", "south"]}
        >>> db = rw.from_log(log, transaction="order", item="item", keep=["store"])
        >>> db.attributes.to_pydict()
        {'store': ['north', 'south']}
        """
        return self._part.table("kept")

    def filter(self, mask: Any, *, n_jobs: int | None = None, progress: bool | None = None) -> "Transactions":
        """Select transactions.

        Parameters
        ----------
        mask : array-like or pyarrow.compute.Expression
            A boolean per transaction (null is false), or an expression over the kept columns. A bare date is
            a whole day in the column's own zone.
        n_jobs, progress : optional
            As in `assess`.

        Returns
        -------
        Transactions
            Those where `mask` is true, with their ids and the same `items`.

        Examples
        --------
        >>> import rulewood as rw
        >>> log = {"order": [8, 8, 9], "item": ["tea", "jam", "tea"], "store": ["north", "north", "south"]}
        >>> db = rw.from_log(log, transaction="order", item="item", keep=["store"])
        >>> import pyarrow.compute as pc
        >>> db.filter(pc.field("store") == "south").ids.tolist()
        [9]
        """
        keep = row_mask(self._in_order(mask, as_condition=True), len(self))
        with Job("filtering", n_jobs, progress) as job:
            return self._derived(self._vocabulary, self._index.filter(keep, job), keep)

    def with_columns(self, /, **columns: Any) -> "Transactions":
        """Add kept columns, or replace some.

        Parameters
        ----------
        **columns : array-like or pyarrow.compute.Expression
            A value per transaction, in the order of `ids` unless it is a pandas Series whose named index
            holds them; or an expression over the kept columns.

        Returns
        -------
        Transactions
            The same transactions, which share their index with these.

        Examples
        --------
        >>> import rulewood as rw
        >>> log = {"order": [8, 8, 9], "item": ["tea", "jam", "tea"], "store": ["north", "north", "south"]}
        >>> db = rw.from_log(log, transaction="order", item="item", keep=["store"])
        >>> import pyarrow.compute as pc
        >>> db.with_columns(north=pc.field("store") == "north").attributes["north"].to_pylist()
        [True, False]
        """
        kept = columns_by_name(self.attributes)
        for name, cells in columns.items():
            # Names match in any case, so two that differ only so could not be told apart.
            same = next((old for old in kept if folded(old) == folded(name)), name)
            kept[same] = given_column(name, self._in_order(cells), len(self))
        given = set(map(folded, columns))
        context = self._part.table("context")
        context = context.select([name for name in context.column_names if folded(name) not in given])
        return self._derived(self._vocabulary, self._index, kept=pa.table(kept), context=context)

    def roll_up(
        self,
        columns: str | Sequence[str],
        *,
        keep_items: bool = False,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> "Transactions":
        """Use the values of an item attribute as the items.

        An item whose value is null is left out. Ids and kept columns stay, as do the attributes in which a
        new item's members agree. The members' values add up.

        Parameters
        ----------
        columns : str or list of str
            An attribute, or with `keep_items` several.
        keep_items : bool
            Keep the items, and add ones that read `category=dairy`. Every item is then text, and no mined
            pattern holds an item with its own ancestor.
        n_jobs, progress : optional
            As in `assess`.

        Returns
        -------
        Transactions
            The same transactions, with those items.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([[7, 3]]).with_items({"sku": [7, 3], "aisle": ["drinks", "pantry"]})
        >>> db.roll_up("aisle").items
        ['drinks', 'pantry']
        >>> db.roll_up(["aisle"], keep_items=True).items
        ['3', '7', 'aisle=drinks', 'aisle=pantry']
        """
        keep_items = check_flag("keep_items", keep_items)
        with Job("rolling up", n_jobs, progress) as job:
            return self._derived(*rolled_up(self._vocabulary, self._index, columns, keep_items, job))

    def with_absent(
        self, items: Item | Iterable[Item], *, n_jobs: int | None = None, progress: bool | None = None
    ) -> "Transactions":
        """Add the item `!milk` to each transaction without milk.

        Parameters
        ----------
        items : item or list of items
            The items whose absence matters.
        n_jobs, progress : optional
            As in `assess`.

        Returns
        -------
        Transactions
            Every item is text, and an unquoted `!milk` in a typed rule names the added item.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "milk"], ["tea"], ["tea"]]).with_absent(["milk"])
        >>> rw.assess(db, ["tea => !milk"])["count"].tolist()
        [2]
        """
        with Job("adding absent items", n_jobs, progress) as job:
            return self._derived(*with_absent_items(self._vocabulary, self._index, items, job))

    def with_next(
        self,
        *,
        by: str,
        time: str,
        within: timedelta | float | None = None,
        new_only: bool = False,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> "Transactions":
        """Add the item `next:b` to each transaction after which the same customer buys `b`.

        A transaction is left out if its window passes the log's last time, or if it has no next. Mining then
        puts present items in antecedents and `next:` items in consequents. The value of `next:b` is what
        was spent on `b` in the window.

        Parameters
        ----------
        by : str
            The kept column that names the customer.
        time : str
            The kept column of dates, timestamps or numbers. Only a strictly later time counts.
        within : timedelta or number, optional
            How much later at most; a number is in the column's unit, which for dates is days. By default,
            the customer's next time only.
        new_only : bool
            Leave out what the transaction itself holds.
        n_jobs, progress : optional
            As in `assess`.

        Returns
        -------
        Transactions
            Every item is text, and `basket_size` counts only the `next:` items.

        Examples
        --------
        >>> import rulewood as rw
        >>> log = {"trip": [1, 2], "item": ["razor", "blades"], "card": ["a", "a"], "day": [1, 20]}
        >>> db = rw.from_log(log, transaction="trip", item="item", keep=["card", "day"])
        >>> rw.assess(db.with_next(by="card", time="day"), ["razor => next:blades"])["confidence"].tolist()
        [1.0]
        """
        new_only = check_flag("new_only", new_only)
        customers, times = self._groups(by), self._groups(time)
        with Job("adding later items", n_jobs, progress) as job:
            return self._derived(
                *with_later_items(self._vocabulary, self._index, customers, times, within, new_only, job)
            )

    def save(self, path: str | os.PathLike[str], *, progress: bool | None = None) -> None:
        """Write an index that `rulewood.load` opens at once.

        It replaces no file but an index, and a failed save leaves the old one.

        Parameters
        ----------
        path : str or path
            The file to write; `.rwi` is the usual extension.
        progress : bool, optional
            Whether to show a bar; by default, on a terminal or in a notebook.

        Examples
        --------
        >>> import rulewood as rw
        >>> rw.from_baskets([["tea", "jam"], ["tea"]]).save("shop.rwi")
        >>> len(rw.load("shop.rwi"))
        2
        """

        def blocks() -> Iterator[Block]:
            for position, block in enumerate(self._index.blocks):
                job.report(position, len(self._index.blocks))
                yield block

        with Job("saving", 1, progress) as job, new_index(path) as file:
            write_index(file, self._contents()._replace(blocks=blocks()))

    @cached_property
    def _vocabulary(self) -> Vocabulary:  # type: ignore[override]
        assert isinstance(self._part, IndexFile)
        return self._part.vocabulary()

    @property
    def _file(self) -> SectionFile | None:
        return self._part.sections if isinstance(self._part, IndexFile) else None

    @property
    def _ids(self) -> pa.ChunkedArray | None:
        return self._part.table("ids")[0] if self._part.columns["ids"] else None

    @property
    def _context_names(self) -> list[str]:
        return self._part.context_names()

    @cached_property
    def _fingerprint(self) -> str:
        """Of the items alone. Result files store it as `mined_on`, so it must not change between releases."""
        texts = self._vocabulary.texts
        digest = hashlib.sha256(repr((len(self), len(texts), self._index.checksums)).encode())
        characters, ends = text_buffers(texts)
        digest.update(np.diff(ends).data)
        digest.update(characters[ends[0] : ends[-1]].data)
        return digest.hexdigest()

    @cached_property
    def _context_fingerprint(self) -> str:
        catalogue, kept = self._vocabulary.catalogue, self.attributes if self._kept_names else None
        if kept is None and not self._has_values and catalogue.is_empty:
            return ""
        digest = hashlib.sha256(repr((self._index.value_checksums, catalogue.transforms)).encode())
        for table in (kept, catalogue.attributes):
            digest.update(repr(table is not None and table.column_names).encode())
            for column in () if table is None else table.columns:
                for start in range(0, len(column), _ROWS_AT_ONCE):
                    # Copied into one array, so that the bytes do not depend on how the column is chunked.
                    part = column.slice(start, _ROWS_AT_ONCE).cast(decoded_type(column.type))
                    digest.update(pa.record_batch([pa.concat_arrays(part.chunks)], [""]).serialize())
        return digest.hexdigest()

    def _derived(
        self, vocabulary: Vocabulary, index: BlockIndex, keep: Bools | None = None, **changed: pa.Table
    ) -> "Transactions":
        """With these items and entries, and the tables' rows for the transactions in `keep`."""
        tables, about = self._part.tables() | changed, self._about
        if keep is not None:
            tables = {name: table.filter(keep) for name, table in tables.items()}
            about = about._replace(parts=())
            if "ids" not in tables:
                tables["ids"] = pa.table({"id": np.flatnonzero(keep)})
        derived = Transactions._holding(Partition(index, **tables), about, vocabulary)
        derived._numbered_in = self._numbered_in
        return derived

    def _described_by(self, vocabulary: Vocabulary) -> Any:
        return self._derived(vocabulary, self._index)

    def _ids_at(self, rows: Counts) -> pa.Array:
        return pa.array(rows) if self._ids is None else contiguous(self._ids.take(rows))

    def _reduce(
        self,
        work: Callable[[Partition, Job], Result],
        merge: Callable[[Sequence[Result]], Result],
        job: Job,
    ) -> Result:
        return work(self._part, job)

    def _groups(self, column: str) -> Groups:
        return groups_of(self.attributes, column)

    def _distinct(
        self, sets: Sets, column: str, job: Job, by: Grouping | None = None, also_count: Sets | None = None
    ) -> GroupCells:
        return Aggregation(self._part, job, sets, by, also_count, distinct=column).cells()

    def _in_order(self, given: Any, *, as_condition: bool = False) -> Any:
        """A value per transaction, of an expression or a pandas Series indexed by the ids; else as given."""
        if isinstance(given, pc.Expression):
            return self._evaluate(given, as_condition)
        if "pandas" in library_of(given) and any(getattr(getattr(given, "index", None), "names", ())):
            # The ids of a text file are text, where pandas has read numbers.
            index, ids = (list(map(_id_text, each.tolist())) for each in (given.index, self.ids))
            rows = dict(zip(index, range(len(given)), strict=True))
            if len(rows) == len(given) and all(each in rows for each in ids):
                return given.iloc[[rows[each] for each in ids]]
        return given

    def _evaluate(self, expression: pc.Expression, as_condition: bool) -> pa.ChunkedArray:
        # A table with no column has no rows, for a constant to fill.
        columns = columns_by_name(self.attributes) or {"": pa.nulls(len(self))}
        try:
            if as_condition:
                return evaluate_condition(expression, columns, len(self))
            return evaluate(expression, pa.table(columns))
        except ARROW_ERRORS as error:
            kept = ", ".join(f"{field.name} ({field.type})" for field in self.attributes.schema)
            kept = kept or f"none; name some in {option('keep')} when the log is read"
            raise InputError(
                f"cannot evaluate {expression}: {str(error).splitlines()[0]}. The kept columns are: {kept}."
            ) from None


def check_local(db: object, needed_for: str) -> Transactions:
    """`db` as transactions on this machine, which kept columns and row order need."""
    checked = check_countable(db)
    if not isinstance(checked, Transactions):
        raise InputError(f"{needed_for} needs transactions on one machine; these live on a cluster.")
    return checked


def tidset(
    db: Transactions, items: Item | Iterable[Item], *, n_jobs: int | None = None, progress: bool | None = None
) -> Array:
    """Find the transactions that hold some items.

    Parameters
    ----------
    db : Transactions
        The transactions, on one machine.
    items : item or list of items
        All of these must be held. An unknown item gives no ids, and a warning.
    n_jobs, progress : optional
        As in `assess`.

    Returns
    -------
    numpy.ndarray
        Their ids, in the order of `db.ids`.

    Examples
    --------
    >>> import rulewood as rw
    >>> log = {"order": [8, 8, 9], "item": ["tea", "jam", "tea"], "store": ["north", "north", "south"]}
    >>> db = rw.from_log(log, transaction="order", item="item", keep=["store"])
    >>> rw.tidset(db, ["tea", "jam"]).tolist()
    [8]
    """
    db = check_local(db, "tidset")
    with Job("searching", n_jobs, progress) as job:
        rows = db._index.rows_with(db._vocabulary.find(items), job)
    return rows if db._ids is None else _plain_ids(db._ids.take(rows))


def _id_text(given: object) -> object:
    return tuple(map(str, given)) if isinstance(given, tuple) else str(given)


def _plain_ids(ids: pa.Array | pa.ChunkedArray) -> Array:
    ids = contiguous(ids)
    if pa.types.is_struct(ids.type):
        return np.fromiter(zip(*(part.to_pylist() for part in ids.flatten()), strict=True), object, len(ids))
    return np.asarray(ids.to_numpy(zero_copy_only=False))


def open_index(path: str | os.PathLike[str], *, hold: bool = True) -> Transactions:
    """Without `hold`, the file is open only while a view of it is in use, and must stay in place."""
    return Transactions._in_file(SectionFile(os.fspath(path), hold=hold))


def _reopened(path: str, identity: int) -> Transactions:
    """Pickles of 0.1 and 0.2 name this."""
    return Transactions._in_file(SectionFile.reopened(path, identity))
