"""A table of records as transactions: each cell becomes an item such as `outlook=sunny` or `x<=2.45`."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._columns.cuts import equal_frequency_cuts, mdl_cuts
from rulewood._columns.kinds import categories, equals, interval, is_numeric, numbers
from rulewood._io import ReadOptions, find_column, load_table
from rulewood._io.cells import shown
from rulewood._io.frames import column_name, is_sequence
from rulewood._loaders.items import warn_of_twin_values
from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._runtime.validation import as_float, check_integer
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Catalogue, Vocabulary, encode_items

_DEFAULT_BINS = 3
_FEW_CLASSES = 20
_NANOSECONDS_PER_CELL = 60


def from_table(
    source: Any,
    *,
    target: str | None = None,
    bins: Literal["mdl"] | int | Mapping[str, Iterable[float]] | None = None,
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
) -> Transactions:
    """Read transactions from one record a row; each cell that is not missing becomes an item.

    A category reads ``outlook=sunny``. A numeric column is cut into bins that read ``x<=2.45``,
    ``2.45<x<=4.75`` and ``x>4.75``; one that holds a single number gives no item.

    Parameters
    ----------
    source : path, list of paths or frame
        Whatever `read_table` reads, or a pandas, Polars, Arrow or DuckDB frame, or a dict of columns.
    target : str, optional
        The column of classes. Its values are classes even if they are numbers (``grade=12``), unless `bins`
        gives it cuts.
    bins : "mdl", int or dict, optional
        How to cut numbers. "mdl", the default with a `target`, takes the cuts that predict it (see
        `cut_points`), or else 3 bins. A number gives that many of equal frequency, 3 without a target.
        ``{column: cuts}``, such as another table's ``db.cuts``, gives held-out rows the same items; numeric
        columns that it does not name get the default.
    sep : str, optional
        The separator of a text file. By default it is found from the file.
    encoding : str, default "utf-8"
        The encoding of a text file.
    sheet : int or str, default 0
        The name of a workbook's sheet, or its position from 0.
    header : bool, optional
        True if the first row names the columns. False if none does: they are then ``column_1``,
        ``column_2`` and so on. By default the header is found, below any titles.
    skip_rows : int, default 0
        The lines to pass over at the top of each file.
    decimal : {".", ","}, optional
        The decimal mark. By default it is found from the numbers.
    date_format : str, optional
        A `strptime` pattern, such as ``%d/%m/%Y``, for dates that could be read two ways.
    missing : list of str, optional
        The spellings of a missing cell, besides an empty one. By default ``?``, ``\\N``, and ``NA`` without
        quotes.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Transactions
        One for each row, with the cut points in `cuts`.

    Raises
    ------
    InputError
        A column is unknown, or cuts are not numbers or are for a column of text.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.from_table({"sky": ["sun", "rain"], "heat": [30, 12]}, bins={"heat": [20]}).items
    ['heat<=20', 'heat>20', 'sky=rain', 'sky=sun']
    """
    given = _given_cuts(bins) if isinstance(bins, Mapping) else {}
    n_bins = _number_of_bins(None if isinstance(bins, Mapping) else bins, target)
    hints = list(map(column_name, given if target is None else [target]))
    with Job("reading", n_jobs, progress) as job:
        table = load_table(source, ReadOptions.among(locals()), hints=hints, job=job)
        names = _distinct_names(table)
        given = {find_column(names, name, place=option("bins")): cuts for name, cuts in given.items()}
        if header is not False and names and names[0] not in (target, *given):
            _warn_of_row_numbers(names[0], table.column(0))
        itemizer = _Itemizer(table, given, n_bins, job)
        columns: dict[str, _Items] = {}
        if target is not None:
            target = find_column(names, target)
            columns[target] = itemizer.classes(target)
        classes = None if target is None else columns[target].codes
        others = [name for name in names if name != target]
        cost = _NANOSECONDS_PER_CELL * len(table) * len(others)
        found = job.map(lambda name: itemizer.items(name, classes), others, cost=cost)
        columns.update(zip(others, found, strict=True))
        return _indexed({name: columns[name] for name in names}, target, len(table), job)


class _Items(NamedTuple):
    """One column: row r holds the item `labels[codes[r]]`, or none if the code is -1."""

    codes: Array
    labels: list[str]
    cuts: list[float] | None = None


@dataclass(frozen=True)
class _Itemizer:
    table: pa.Table
    given: dict[str, list[float]]
    n_bins: int | None  # None for MDL
    job: Job

    def classes(self, target: str) -> _Items:
        if target in self.given:
            return self.items(target, None)
        found = _categorised(target, self.table[target])
        if len(found.labels) > max(_FEW_CLASSES, len(self.table) // 2):
            warn(
                f"the target {target!r} has {len(found.labels):,} values in {len(self.table):,} rows, and "
                f"each is a class of its own. If it is a quantity, give it cuts in {option('bins')}."
            )
        return found

    def items(self, name: str, classes: Array | None) -> _Items:
        column = self.table[name]
        if is_numeric(column.type):
            values = numbers(column)
            return _binned(name, values, self._cuts(name, values, classes))
        if name not in self.given:
            return _categorised(name, column)
        if column.null_count < len(column):
            raise InputError(
                f"{option('bins')} has cuts for {name!r}, but that column holds {column.type}, not numbers."
            )
        # With no cell filled, a file cannot show that the column is numeric.
        return _binned(name, np.full(len(column), np.nan), self.given[name])

    def _cuts(self, name: str, values: Array, classes: Array | None) -> list[float]:
        if name in self.given:
            return self.given[name]
        telling = mdl_cuts(values, classes, self.job) if self.n_bins is None and classes is not None else []
        # A column that tells nothing alone may still matter together with others.
        return telling or equal_frequency_cuts(values, self.n_bins or _DEFAULT_BINS)


def _number_of_bins(bins: object, target: str | None) -> int | None:
    if bins is None:
        return None
    if isinstance(bins, Integral):
        return check_integer("bins", bins, least=2)
    if not (isinstance(bins, str) and bins == "mdl"):
        raise InputError(
            f"{option('bins')} must be 'mdl', a number of bins, or cuts by column, not {shown(bins)}."
        )
    if target is None:
        raise InputError(
            f"MDL cuts predict a class. Name its column in {option('target')}, or give a number of bins."
        )
    return None


def _given_cuts(bins: Mapping[str, Any]) -> dict[str, list[float]]:
    given = {}
    for name, cuts in bins.items():
        listed: list[Any] = list(cuts) if is_sequence(cuts) else [None]
        if not all(isinstance(cut, Real) and not math.isnan(as_float(cut)) for cut in listed):
            raise InputError(
                f"the cuts for {name!r} must be a list of numbers, such as [2.5, 7], not {shown(cuts)}."
            )
        # The outer bins are open anyway, so edges written for pandas.cut mean the same here.
        given[name] = sorted({float(cut) for cut in listed if math.isfinite(as_float(cut))})
    return given


def _distinct_names(table: pa.Table) -> list[str]:
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise InputError(
                f"{count} columns are called {name!r}, so their items would mix. Rename all but one."
            )
    return list(table.column_names)


def _warn_of_row_numbers(name: str, column: pa.ChunkedArray) -> None:
    """pandas, Dask and R write them as a first column without a name."""
    if name in ("column_1", "Unnamed: 0") and column[:3].to_pylist() in ([0, 1, 2], [1, 2, 3]):
        warn(
            f"the first column, {name!r}, seems to number the rows, but is cut into items. To leave it out, "
            f"give {option('bins', {name: []})}."
        )


def _binned(name: str, values: Array, cuts: list[float]) -> _Items:
    if not cuts:
        return _Items(np.full(len(values), -1, np.int32), [], cuts)
    codes = np.searchsorted(np.array(cuts), values).astype(np.int32)
    codes[np.isnan(values)] = -1
    return _Items(codes, [interval(name, *ends) for ends in pairwise([None, *cuts, None])], cuts)


def _categorised(name: str, column: pa.ChunkedArray) -> _Items:
    found = categories(column, name)
    # Cleaned as any item is, so that padding makes no class of its own and empty text is missing.
    values, codes = encode_items(pa.array(found.labels, pa.string()))
    warn_of_twin_values(values.labels, f"values of {name!r}")
    return _Items(np.append(codes, np.int32(-1))[found.codes], [equals(name, str(v)) for v in values.items])


def _indexed(columns: dict[str, _Items], target: str | None, n_rows: int, job: Job) -> Transactions:
    labels = [label for column in columns.values() for label in column.labels]
    vocabulary, item_codes = encode_items(pa.array(labels, pa.string()))
    cells, start = np.empty((n_rows, len(columns)), np.int32), 0
    targets = np.zeros(len(vocabulary), bool)
    for position, (name, column) in enumerate(columns.items()):
        own = item_codes[start : start + len(column.labels)]
        targets[own] |= name == target
        cells[:, position] = np.append(own, np.int32(-1))[column.codes]
        start += len(own)
    baskets = Sets(np.arange(n_rows + 1, dtype=np.int64) * len(columns), cells.reshape(-1))
    cuts = {name: column.cuts for name, column in columns.items() if column.cuts is not None}
    vocabulary = Vocabulary(vocabulary.labels, Catalogue(targets=targets))
    return Transactions._of(vocabulary, BlockIndex.from_baskets(baskets, len(vocabulary), job), cuts=cuts)
