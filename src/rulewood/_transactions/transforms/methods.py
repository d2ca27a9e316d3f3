"""The methods of `Transactions` that change its items."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, Literal, Self

import pyarrow as pa

from rulewood._io import ReadOptions
from rulewood._runtime.arrays import Bools
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_flag
from rulewood._transactions.groups import Groups
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.transforms.added_items import rolled_up, with_absent_items
from rulewood._transactions.transforms.item_table import with_item_table
from rulewood._transactions.transforms.later_trips import with_later_items
from rulewood._transactions.vocabulary import Item, Vocabulary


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
