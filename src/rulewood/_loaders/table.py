"""A table of records as transactions: each cell becomes an item such as `outlook=sunny` or `x<=2.45`."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._columns.conditions import equals, interval
from rulewood._columns.cuts import FEW_CELLS, equal_frequency_cuts, mdl_cuts
from rulewood._columns.kinds import categories, is_numeric, numbers
from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._tables import ReadOptions, find_column, load_table
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import encode_items

_DEFAULT_BINS = 3
_FEW_CLASSES = 20


def from_table(
    source: Any,
    *,
    target: str | None = None,
    bins: str | int | Mapping[str, Iterable[float]] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transactions:
    """Transactions from a file or frame with one record a row; each cell that is not missing is an item.

    A category reads `outlook=sunny`. A numeric column is cut into bins that read `x<=2.45`,
    `2.45<x<=4.75` and `x>4.75`; one that gets no cut gives no item. `bins` says how:

    - `"mdl"`, the default with a `target`: the cuts that predict the target (see `cut_points`);
    - a number: that many bins of equal frequency, 3 by default without a target;
    - `{column: cuts}`, such as another table's `db.cuts`, so that held-out rows get the same items.
      Numeric columns that it does not name get the default.

    The target's values are classes even if they are numbers (`grade=12`), unless `bins` gives it cuts.
    Raises `InputError` for an unknown column, or cuts that are not numbers or are for a column of text.
    """
    given = _given_cuts(bins) if isinstance(bins, Mapping) else {}
    n_bins = _number_of_bins(None if isinstance(bins, Mapping) else bins, target)
    hints = list(given) if target is None else [target]
    with Job("reading", n_jobs, progress) as job:
        table = load_table(
            source,
            ReadOptions(sep, encoding, sheet, header=header, skip_rows=skip_rows),
            hints=hints,
            job=job,
        )
        names = _distinct_names(table)
        given = {find_column(names, name, place="bins"): cuts for name, cuts in given.items()}
        itemizer = _Itemizer(table, given, n_bins, job)
        columns: dict[str, _Items] = {}
        if target is not None:
            target = find_column(names, target)
            columns[target] = itemizer.classes(target)
        classes = None if target is None else columns[target].codes
        others = [name for name in names if name != target]
        small = len(table) * len(names) < FEW_CELLS
        found = job.map(lambda name: itemizer.items(name, classes), others, small=small)
        columns.update(zip(others, found, strict=True))
        return _indexed({name: columns[name] for name in names}, len(table), job)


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
                "each is a class of its own. If it is a quantity, give it cuts in bins=."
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
            raise InputError(f"bins has cuts for {name!r}, but that column holds {column.type}, not numbers.")
        # With no cell filled, a file cannot show that the column is numeric.
        return _binned(name, np.full(len(column), np.nan), self.given[name])

    def _cuts(self, name: str, values: Array, classes: Array | None) -> list[float]:
        if name in self.given:
            return self.given[name]
        if self.n_bins is None and classes is not None:
            return mdl_cuts(values, classes, self.job)
        return equal_frequency_cuts(values, self.n_bins or _DEFAULT_BINS)


def _number_of_bins(bins: object, target: str | None) -> int | None:
    if bins is None:
        return None
    if isinstance(bins, Integral):
        return check_integer("bins", bins, least=2)
    if not (isinstance(bins, str) and bins == "mdl"):
        raise InputError(f"bins must be 'mdl', a number of bins, or cuts by column, not {bins!r}.")
    if target is None:
        raise InputError("MDL cuts predict a class. Name its column in target=, or give a number of bins.")
    return None


def _given_cuts(bins: Mapping[str, Any]) -> dict[str, list[float]]:
    given = {}
    for name, cuts in bins.items():
        listed: list[Any] = (
            list(cuts) if isinstance(cuts, Iterable) and not isinstance(cuts, str | bytes) else [None]
        )
        if not all(isinstance(cut, Real) and not math.isnan(cut) for cut in listed):
            raise InputError(
                f"the cuts for {name!r} must be a list of numbers, such as [2.5, 7], not {cuts!r}."
            )
        # The outer bins are open anyway, so edges written for pandas.cut mean the same here.
        given[name] = sorted({float(cut) for cut in listed if math.isfinite(cut)})
    return given


def _distinct_names(table: pa.Table) -> list[str]:
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise InputError(
                f"{count} columns are called {name!r}, so their items would mix. Rename all but one."
            )
    return list(table.column_names)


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
    return _Items(np.append(codes, np.int32(-1))[found.codes], [equals(name, str(v)) for v in values.items])


def _indexed(columns: dict[str, _Items], n_rows: int, job: Job) -> Transactions:
    labels = [label for column in columns.values() for label in column.labels]
    vocabulary, item_codes = encode_items(pa.array(labels, pa.string()))
    cells, start = np.empty((n_rows, len(columns)), np.int32), 0
    for position, column in enumerate(columns.values()):
        own = item_codes[start : start + len(column.labels)]
        cells[:, position] = np.append(own, np.int32(-1))[column.codes]
        start += len(own)
    baskets = Sets(np.arange(n_rows + 1, dtype=np.int64) * len(columns), cells.reshape(-1))
    cuts = {name: column.cuts for name, column in columns.items() if column.cuts is not None}
    return Transactions._of(vocabulary, BlockIndex.from_baskets(baskets, len(vocabulary), job), cuts=cuts)
