"""The methods of `Transactions` that change its items."""

import hashlib
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import ReadOptions
from rulewood._io.cells import folded
from rulewood._io.frames import given_column, library_of
from rulewood._runtime.arrays import Array, Bools, Counts, contiguous, row_mask
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._runtime.pickling import stamped, unstamped
from rulewood._runtime.validation import check_flag
from rulewood._transactions.aggregate import GroupCells, Partition, cache_of
from rulewood._transactions.context import context_names
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.expressions import ARROW_ERRORS, evaluate, evaluate_condition
from rulewood._transactions.groups import Grouping, Groups, groups_of
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.item_table import with_item_table
from rulewood._transactions.later_trips import with_later_items
from rulewood._transactions.sections import SectionFile, is_index
from rulewood._transactions.sets import Sets
from rulewood._transactions.storage import (
    TABLES,
    About,
    CheckedBlock,
    Contents,
    IndexFile,
    TableName,
    checked_blocks,
    gathered_blocks,
    new_index,
    write_index,
)
from rulewood._transactions.transforms import rolled_up, with_absent_items
from rulewood._transactions.vocabulary import Catalogue, Item, Vocabulary


class ItemAttributes(ABC):
    """What changes only the vocabulary, and so works on a cluster too."""

    _vocabulary: Vocabulary

    @abstractmethod
    def _described_by(self, vocabulary: Vocabulary) -> Self:
        """The same transactions, under the same items with another catalogue."""

    @property
    def item_attributes(self) -> pa.Table:
        """The product table of `with_items`, with a row per item in the order of `items`.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([[7, 3]]).with_items({"sku": [7, 3], "name": ["tea", "jam"]})
        >>> db.items, db.item_attributes.to_pydict()
        ([3, 7], {'name': ['jam', 'tea']})
        """
        attributes = self._vocabulary.catalogue.attributes
        return pa.table({"item": self._vocabulary.labels}).select([]) if attributes is None else attributes

    def with_items(
        self,
        source: Any,
        *,
        item: str | None = None,
        label: str | Sequence[str] | None = None,
        sep: str | None = None,
        encoding: str = "utf-8",
        sheet: int | str = 0,
        header: bool | None = None,
        skip_rows: int = 0,
        decimal: Literal[".", ","] | None = None,
        date_format: str | None = None,
        missing: str | Sequence[str] | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Attach a product table, whose columns `across`, `within` and `roll_up` can then name.

        Items that the table lacks get nulls and one warning. An item listed twice with different values is
        refused. The attributes of an earlier call stay, unless this table has the same column.

        Parameters
        ----------
        source : path or frame
            A table with a row per item.
        item : str, optional
            Its column of item ids; by default, the first.
        label : str or list of str, optional
            The column that results, pictures and the report show beside the ids. Several are joined.
        sep : str, optional
            The separator of a text file. By default it is found from the file.
        encoding : str
            The encoding of a text file.
        sheet : int or str
            The name of a workbook's sheet, or its position from 0.
        header : bool, optional
            Whether the first row names the columns. By default the header is found.
        skip_rows : int
            Lines to pass over before anything else.
        decimal : {".", ","}, optional
            The decimal mark. By default it is found from the numbers.
        date_format : str, optional
            A `strptime` pattern, such as ``%d/%m/%Y``, for dates that could be read two ways.
        missing : list of str, optional
            The spellings of a missing cell, besides an empty one.
        n_jobs : int, optional
            The number of threads; by default, one for each core.
        progress : bool, optional
            Whether to show a bar; by default, on a terminal or in a notebook.

        Returns
        -------
        Transactions
            The same transactions, with `item_attributes`.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([[7, 3]]).with_items({"sku": [7, 3], "name": ["tea", "jam"]}, label="name")
        >>> rw.assess(db, ["7 => 3"])["consequent_labels"].tolist()
        [['jam']]
        """
        options = ReadOptions(
            sep,
            encoding,
            sheet,
            decimal,
            header=header,
            skip_rows=skip_rows,
            date_format=date_format,
            missing=missing,
        )
        with Job("reading", n_jobs, progress) as job:
            return self._described_by(with_item_table(self._vocabulary, source, item, label, options, job))


class ItemTransforms(ItemAttributes):
    _index: BlockIndex

    @abstractmethod
    def _groups(self, column: str) -> Groups: ...

    @abstractmethod
    def _derived(self, vocabulary: Vocabulary, index: BlockIndex, keep: Bools | None = None) -> Self:
        """With these items and entries, and the ids and kept columns of the transactions in `keep`."""

    def _described_by(self, vocabulary: Vocabulary) -> Self:
        return self._derived(vocabulary, self._index)

    def roll_up(
        self,
        columns: str | Sequence[str],
        *,
        keep_items: bool = False,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Self:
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
        n_jobs : int, optional
            The number of threads; by default, one for each core.
        progress : bool, optional
            Whether to show a bar; by default, on a terminal or in a notebook.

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
    ) -> Self:
        """Add the item `!milk` to each transaction without milk.

        Parameters
        ----------
        items : item or list of items
            The items whose absence matters.
        n_jobs : int, optional
            The number of threads; by default, one for each core.
        progress : bool, optional
            Whether to show a bar; by default, on a terminal or in a notebook.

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
    ) -> Self:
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
        n_jobs : int, optional
            The number of threads; by default, one for each core.
        progress : bool, optional
            Whether to show a bar; by default, on a terminal or in a notebook.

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


Result = TypeVar("Result")


class Transactions(ItemTransforms, Countable):
    """An immutable, indexed set of transactions; any number of threads may use one at once.

    Get one from `from_baskets`, `from_log`, `from_onehot`, `from_table`, `concat` or `load`.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.from_baskets([["tea", "jam"], ["tea"]])
    <Transactions: 2 transactions, 2 items, 3 entries>
    """

    __module__ = "rulewood"

    _index: BlockIndex
    _about: About
    _file: IndexFile | None = None  # from which the cached properties below are read, unless they were given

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
        self = object.__new__(cls)
        self._vocabulary, self._index, self._ids = vocabulary, index, ids
        self._attributes, self._context = (
            table if table is not None and table.num_columns else None for table in (attributes, context)
        )
        self._about = about or About(cuts or {})
        return self

    @classmethod
    def _in_file(cls, file: IndexFile) -> "Transactions":
        self = object.__new__(cls)
        self._file, self._index, self._about = file, file.index, file.about
        return self

    @classmethod
    def _in_memory(cls, contents: Contents) -> "Transactions":
        index = gathered_blocks(contents.blocks, len(contents.vocabulary), contents.has_values)
        ids, kept, context = (_whole(contents.tables[name]) for name in TABLES)
        ids = None if ids is None else ids[0]
        return cls._of(
            contents.vocabulary, index, ids=ids, attributes=kept, context=context, about=contents.about
        )

    @cached_property
    def _vocabulary(self) -> Vocabulary:  # type: ignore[override]
        assert self._file is not None
        return self._file.vocabulary()

    @cached_property
    def _ids(self) -> pa.Array | pa.ChunkedArray | None:
        ids = _whole(self._pieces("ids"))
        return None if ids is None else ids[0]

    @cached_property
    def _attributes(self) -> pa.Table | None:
        return _whole(self._pieces("kept"))

    @cached_property
    def _context(self) -> pa.Table | None:
        """The columns of the context that are not kept."""
        return _whole(self._pieces("context"))

    def _pieces(self, name: TableName) -> Iterator[pa.Table]:
        """A table with a row per transaction, in pieces; no piece if there is no such table."""
        if self._file is not None:
            return self._file.pieces(name)
        ids = None if self._ids is None else pa.table({"id": self._ids})
        table = {"ids": ids, "kept": self._attributes, "context": self._context}[name]
        return iter([] if table is None else [table])

    def _contents(self) -> Contents:
        tables = {name: self._pieces(name) for name in TABLES}
        return Contents(self._vocabulary, checked_blocks(self._index), self._has_values, tables, self._about)

    def __len__(self) -> int:
        return len(self._index)

    def __getstate__(self) -> dict[str, Any]:
        """The bytes of its index file. A large saved one travels as its path, to share its pages."""
        if self._file is not None and (sections := self._file.sections).is_large and sections.is_in_place():
            return stamped({"path": sections.path, "identity": sections.identity})
        write_index(file := io.BytesIO(), self._contents())
        return stamped({"file": file.getvalue()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        match unstamped(state):
            case {"path": path, "identity": identity}:
                stored = self._in_file(IndexFile(SectionFile.reopened(path, identity)))
            case {"file": data}:
                stored = self._in_memory(self._in_file(IndexFile(SectionFile(data)))._contents())
            case old:  # of 0.1 and 0.2
                fields = {
                    name: old[f"_{name}"] for name in ("vocabulary", "index", "ids", "attributes", "cuts")
                }
                stored = self._of(**fields)
        vars(self).update(vars(stored))

    def __repr__(self) -> str:
        kept = f"; kept columns: {', '.join(self._kept_names)}" if self._kept_names else ""
        sizes = (
            f"{len(self):,} transactions, {len(self._vocabulary):,} items, {self._index.n_entries:,} entries"
        )
        attributes = self._vocabulary.catalogue.attributes
        described = "" if attributes is None else f"; item attributes: {', '.join(attributes.column_names)}"
        return f"<Transactions: {sizes}{' with values' * self._has_values}{kept}{described}>"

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
        return pa.table({}) if self._attributes is None else self._attributes

    def filter(self, mask: Any, *, n_jobs: int | None = None, progress: bool | None = None) -> "Transactions":
        """Select transactions.

        Parameters
        ----------
        mask : array-like or pyarrow.compute.Expression
            A boolean per transaction (null is false), or an expression over the kept columns. A bare date is
            a whole day in the column's own zone.
        n_jobs : int, optional
            The number of threads; by default, one for each core.
        progress : bool, optional
            Whether to show a bar; by default, on a terminal or in a notebook.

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
        is_expression = isinstance(mask, pc.Expression)
        keep = row_mask(
            self._evaluate(mask, as_condition=True) if is_expression else self._in_order(mask), len(self)
        )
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
        kept = dict(zip(self.attributes.column_names, self.attributes.columns, strict=True))
        for name, cells in columns.items():
            # Names match in any case, so two that differ only so could not be told apart.
            same = next((old for old in kept if folded(old) == folded(name)), name)
            kept[same] = given_column(name, self._in_order(cells), len(self))
        context, given = self._context, set(map(folded, columns))
        if context is not None:
            context = context.select([name for name in context.column_names if folded(name) not in given])
        parts = {"ids": self._ids, "attributes": pa.table(kept), "context": context}
        return Transactions._of(self._vocabulary, self._index, about=self._about, **parts)._numbered_as(self)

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
        contents = self._contents()

        def blocks() -> Iterator[CheckedBlock]:
            for position, block in enumerate(contents.blocks):
                job.report(position, len(self._index.blocks))
                yield block

        with Job("saving", 1, progress) as job, new_index(path) as file:
            write_index(file, contents._replace(blocks=blocks()))

    @property
    def _kept_names(self) -> list[str]:
        return list(self._file.names["kept"] if self._file else self.attributes.column_names)

    @property
    def _context_names(self) -> list[str]:
        kept = next(self._pieces("kept"), None)
        others = self._file.names["context"] if self._file else getattr(self._context, "column_names", [])
        return context_names(None if kept is None else kept.schema, others)

    @property
    def _item_counts(self) -> Counts:
        return self._index.item_counts

    @property
    def _has_values(self) -> bool:
        return self._index.has_values

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._vocabulary, self._index)

    @cached_property
    def _context_fingerprint(self) -> str:
        return context_fingerprint(self._attributes, self._index, self._vocabulary.catalogue)

    def _derived(self, vocabulary: Vocabulary, index: BlockIndex, keep: Bools | None = None) -> Any:
        ids, tables = self._ids, [self._attributes, self._context]
        if keep is not None:
            ids = pa.array(np.flatnonzero(keep)) if ids is None else ids.filter(keep)
            tables = [None if table is None else table.filter(keep) for table in tables]
        about = self._about if keep is None else self._about._replace(parts=())
        return Transactions._of(
            vocabulary, index, ids=ids, attributes=tables[0], context=tables[1], about=about
        )._numbered_as(self)

    @cached_property
    def _numbered_in(self) -> object:
        """Where the ids are positions, a token that all filters of one source share; else None."""
        return object() if self._ids is None else None

    def _numbered_as(self, source: "Transactions") -> "Transactions":
        self._numbered_in = source._numbered_in
        return self

    def _ids_at(self, rows: Counts) -> pa.Array:
        return pa.array(rows) if self._ids is None else contiguous(self._ids.take(rows))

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
        kept, others = (self._attributes, self._context) if needs_kept else (None, None)
        return work(Partition(self._index, kept, cache_of(self), others), job)

    def _groups(self, column: str) -> Groups:
        return groups_of(self._attributes, column)

    def _distinct(
        self, sets: Sets, column: str, job: Job, by: Grouping | None = None, also_count: Sets | None = None
    ) -> GroupCells:
        partition = Partition(self._index, self._attributes, cache_of(self))
        return partition.count_distinct(sets, also_count, by, column, job)

    def _in_order(self, given: Any) -> Any:
        """A value per transaction, of an expression or a pandas Series indexed by the ids; else as given."""
        if isinstance(given, pc.Expression):
            return self._evaluate(given)
        if "pandas" in library_of(given) and any(getattr(getattr(given, "index", None), "names", ())):
            # The ids of a text file are text, where pandas has read numbers.
            index, ids = (list(map(_id_text, each.tolist())) for each in (given.index, self.ids))
            rows = dict(zip(index, range(len(given)), strict=True))
            if len(rows) == len(given) and all(each in rows for each in ids):
                return given.iloc[[rows[each] for each in ids]]
        return given

    def _evaluate(self, expression: pc.Expression, *, as_condition: bool = False) -> pa.ChunkedArray:
        # A table with no column has no rows, for a constant to fill.
        table = pa.table({"": pa.nulls(len(self))}) if self._attributes is None else self._attributes
        try:
            if as_condition:
                return evaluate_condition(
                    expression, dict(zip(table.column_names, table.columns, strict=True)), len(self)
                )
            return evaluate(expression, table)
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
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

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


def _whole(pieces: Iterable[pa.Table]) -> pa.Table | None:
    listed = list(pieces)
    return pa.concat_tables(listed) if listed else None


def _id_text(given: object) -> object:
    return tuple(map(str, given)) if isinstance(given, tuple) else str(given)


def _plain_ids(ids: pa.Array | pa.ChunkedArray) -> Array:
    ids = contiguous(ids)
    if pa.types.is_struct(ids.type):
        return np.fromiter(zip(*(part.to_pylist() for part in ids.flatten()), strict=True), object, len(ids))
    return np.asarray(ids.to_numpy(zero_copy_only=False))


_ROWS_AT_ONCE = 1 << 20


def fingerprint(vocabulary: Vocabulary, index: BlockIndex) -> str:
    """Of the items alone. Result files store it as `mined_on`, so it must not change between releases."""
    texts = vocabulary.texts
    digest = hashlib.sha256(repr((len(index), len(texts), index.checksums)).encode())
    if len(texts):
        _, offsets, characters = texts.buffers()
        ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
        digest.update(np.diff(ends).data)
        digest.update(characters[ends[0] : ends[-1]])
    return digest.hexdigest()


def context_fingerprint(kept: pa.Table | None, index: BlockIndex, catalogue: Catalogue) -> str:
    """Of the kept columns, the values and the item attributes; empty where there are none."""
    if kept is None and not index.has_values and catalogue.is_empty:
        return ""
    digest = hashlib.sha256(repr((index.value_checksums, catalogue.transforms)).encode())
    for table in (kept, catalogue.attributes):
        digest.update(repr(table is not None and table.column_names).encode())
        for column in () if table is None else table.columns:
            for start in range(0, len(column), _ROWS_AT_ONCE):
                # Copied into one array, so that the bytes do not depend on how the column is chunked.
                part = column.slice(start, _ROWS_AT_ONCE)
                part = part.cast(part.type.value_type) if pa.types.is_dictionary(part.type) else part
                digest.update(pa.record_batch([pa.concat_arrays(part.chunks)], [""]).serialize())
    return digest.hexdigest()


__all__ = ["is_index", "open_index"]


def open_index(path: str | os.PathLike[str], *, hold: bool = True) -> Transactions:
    """Without `hold`, the file is open only while a view of it is in use, and must stay in place."""
    return Transactions._in_file(IndexFile(SectionFile(os.fspath(path), hold=hold)))


def _reopened(path: str, identity: int) -> Transactions:
    """Pickles of 0.1 and 0.2 name this."""
    return Transactions._in_file(IndexFile(SectionFile.reopened(path, identity)))
