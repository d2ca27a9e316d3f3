"""A product table, joined to the items by their ids."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import (
    Cells,
    ReadOptions,
    find_column,
    format_of,
    is_frame,
    read_cells,
    rereadable,
    type_columns,
)
from rulewood._io.cells import folded
from rulewood._io.numbering import clean_text
from rulewood._io.reading import read_header
from rulewood._runtime.arrays import Bools, Counts, columns_by_name, contiguous
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._transactions.transforms import prefixed, refuse_added_items, value_codes
from rulewood._transactions.vocabulary import Vocabulary, encode_items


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
        sep, encoding : optional
            As in `read_table`.
        sheet : int or str
            The name of a workbook's sheet, or its position from 0.
        header : bool, optional
            Whether the first row names the columns. By default the header is found.
        skip_rows : int
            Lines to pass over before anything else.
        decimal, date_format, missing : optional
            As in `read_table`.
        n_jobs, progress : optional
            As in `assess`.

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
        options = ReadOptions.among(locals())
        with Job("reading", n_jobs, progress) as job:
            return self._described_by(_with_item_table(self._vocabulary, source, item, label, options, job))


def _with_item_table(
    vocabulary: Vocabulary, source: Any, item: object, label: object, options: ReadOptions, job: Job
) -> Vocabulary:
    refuse_added_items(vocabulary, "with_items")
    wanted = list(label) if isinstance(label, list | tuple) else [] if label is None else [label]
    cells = _read(
        vocabulary, source, [str(name) for name in (item, *wanted) if name is not None], options, job
    )
    names = cells.table.column_names
    if len(names) < 2:
        raise InputError(
            f"the product table needs a column of item ids and at least one other, but it has {names}."
        )
    item = names[0] if item is None else find_column(names, item, place="the product table")
    labels = [find_column(names, name, place="the product table") for name in wanted]
    try:
        listed, codes = encode_items(cells.table[item])
    except InputError as error:
        raise InputError(f"the product table's id column {item!r}: {error}") from None
    # A label stays as it was typed, so that 1.50 is not shown as 1.5.
    typed = type_columns(
        replace(cells, table=cells.table.drop_columns([item])), options, job=job, as_text=labels
    )
    columns = {name: _plain(typed[name]) for name in typed.column_names}
    texts = [
        _label_text(columns[name] if name != item else _plain(cells.table[item]), name) for name in labels
    ]
    if len(labels) > 1:
        joined_texts = pc.binary_join_element_wise(*(prefixed(" ", each).fill_null("") for each in texts), "")
        columns[" + ".join(labels)] = clean_text(joined_texts)
    # The extra last place is for rows with no id, and then for items with no row.
    first_row = np.full(len(listed) + 1, -1, np.int64)
    first_row[codes[::-1]] = np.arange(len(codes))[::-1]
    first_row[-1] = -1
    for name, column in columns.items() if np.count_nonzero(codes >= 0) > len(listed) else ():
        if (differs := _differs(column, first_row[codes]) & (codes >= 0)).any():
            row = int(differs.argmax())
            raise InputError(
                f"{cells.place(row)}: the item {listed.items[codes[row]]!r} is listed again with another "
                f"{name}. Keep one row for each item, or name the id column with {option('item')}."
            )
    rows = first_row[listed.codes_of(vocabulary)]
    _warn_of_missing(vocabulary, rows < 0, cells.table, item)
    catalogue = vocabulary.catalogue
    earlier = {} if catalogue.attributes is None else columns_by_name(catalogue.attributes)
    joined = {name: column.take(pa.array(rows, mask=rows < 0)) for name, column in columns.items()}
    attributes = pa.table({**earlier, **joined})
    shown = None if labels == [item] else " + ".join(labels) or catalogue.label
    return Vocabulary(vocabulary.labels, replace(catalogue, attributes=attributes, label=shown))


def _read(vocabulary: Vocabulary, source: Any, hints: list[str], options: ReadOptions, job: Job) -> Cells:
    if is_frame(source):
        # A pandas frame is often indexed by its ids.
        if any(getattr(getattr(source, "index", None), "names", ())):
            source = source.reset_index(drop=set(source.index.names) <= set(source.columns))
    elif options.header is None and isinstance(source, str | os.PathLike):
        # A first row that names an item is no header.
        names = read_header(source := rereadable(os.fspath(source)), options)
        first = vocabulary.find(names[:1], warn_unknown=False)
        is_text = format_of(source) in ("text", "workbook")
        if is_text and (first >= 0).any() and not {*map(folded, hints)} & {*map(folded, names)}:
            options = replace(options, header=False)
    return read_cells(source, options, hints=hints, job=job)


def _plain(column: pa.ChunkedArray) -> pa.Array:
    cells = contiguous(column)
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if cells.type in (pa.string(), pa.large_string(), pa.string_view()):
        return clean_text(cells.cast(pa.string()))
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float64())
        return pc.if_else(pc.is_nan(cells), None, cells)
    return cells


def _label_text(cells: pa.Array, name: str) -> pa.Array:
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"{option('label')} must name a column of text or numbers, but {name!r} holds {cells.type}."
        ) from None


def _differs(column: pa.Array, other_rows: Counts) -> Bools:
    codes = value_codes(column)
    return np.asarray(codes != codes[other_rows])


def _warn_of_missing(vocabulary: Vocabulary, missing: Bools, table: pa.Table, item: str) -> None:
    if not missing.any():
        return
    examples = ", ".join(map(repr, vocabulary.labels.take(np.flatnonzero(missing)[:3]).to_pylist()))
    advice = _likely_cause(vocabulary, missing, table, item)
    warn(
        f"the product table lacks {np.count_nonzero(missing):,} of the {len(vocabulary):,} items, such as "
        f"{examples}, so their attributes are null.{advice}"
    )


def _likely_cause(vocabulary: Vocabulary, missing: Bools, table: pa.Table, item: str) -> str:
    lacking = vocabulary.texts.filter(missing)
    listed = encode_items(table[item])[0].texts
    twins = pc.index_in(pc.utf8_ltrim(lacking, "0"), value_set=pc.utf8_ltrim(listed, "0"))
    if len(found := twins.drop_null()):
        ours, theirs = lacking.filter(twins.is_valid())[0].as_py(), listed[found[0].as_py()].as_py()
        return (
            f" It has {theirs!r} for {ours!r}: a spreadsheet drops leading zeros unless the column is text. "
            "Give the ids the same zeros in both."
        )
    for name in table.column_names:
        with suppress(InputError):
            n_found = np.count_nonzero(encode_items(table[name])[0].codes_of(vocabulary) >= 0)
            if n_found > max(len(missing) - len(lacking), len(missing) // 2):
                mend = option("item", name)
                return f" Its ids were read from {item!r}, but {name!r} has {n_found:,} of them: give {mend}."
    return f" Its ids were read from {item!r}; name another with {option('item')}." if missing.all() else ""
