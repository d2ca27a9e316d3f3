"""From mlxtend's one-hot frames to its frames of frequent itemsets."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rulewood._kernels.index.blocks import to_lists
from rulewood._loaders.onehot import from_onehot
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.errors import InputError, require
from rulewood._runtime.job import Job
from rulewood._search.itemsets import mine_itemsets
from rulewood._transactions.sets import Sets

if TYPE_CHECKING:
    import pandas as pd
else:
    pd = require("pandas", extra="pandas")


def flags_of(df: Any) -> Any:
    """A frame without missing cells as a boolean matrix, sparse if the frame is."""
    _check_frame(df)
    if df.size and all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in df.dtypes):
        matrix = df.sparse.to_coo()
        _ones(matrix.data, nulls_allowed=False)
        return matrix.astype(bool)
    return _ones(df.to_numpy(), nulls_allowed=False)


class PartlyKnown:
    """A frame with missing cells, which counts the rows that hold some items and know some others."""

    def __init__(self, df: Any) -> None:
        _check_frame(df)
        self.held: Bools = _ones(df.to_numpy(), nulls_allowed=True)
        self.known: Bools = df.notna().to_numpy(dtype=bool)
        self._db = from_onehot(np.hstack([self.held, self.known]))

    def __len__(self) -> int:
        return len(self.held)

    def count(self, *, held: Sets | None = None, known: Sets | None = None) -> Counts:
        """Set by set, the rows with 1 in all columns of `held` and a value in all of `known`."""
        if known is not None:
            known = Sets(known.offsets, known.codes + np.int32(self.held.shape[1]))
        first, *others = (sets for sets in (held, known) if sets is not None)
        with Job("counting") as job:
            return self._db._count(first.union(others[0]) if others else first, job)


def _check_frame(df: object) -> None:
    if not isinstance(df, pd.DataFrame):
        raise InputError(
            f"expected a pandas DataFrame with a column per item, not {type(df).__name__}. "
            "TransactionEncoder makes its cells from lists of items."
        )


def _ones(cells: Any, *, nulls_allowed: bool) -> Bools:
    if cells.dtype == bool:
        return np.asarray(cells)
    missing = pd.isna(cells)
    if missing.any():
        if not nulls_allowed:
            raise InputError("the frame holds NaN values. Fill them, or use fpgrowth with null_values=True.")
        cells = np.where(missing, 0, cells)
    ones = cells == 1
    if (wrong := ~ones & (cells != 0)).any():
        raise InputError(
            f"the allowed values for a cell are True, False, 0 and 1, but one is {cells[wrong][0]}."
        )
    return np.asarray(ones)


@dataclass(frozen=True)
class ItemsetSearch:
    min_support: float
    max_len: int | None
    verbose: int
    kind: Literal["all", "maximal"] = "all"
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.min_support, Real) and 0 < float(self.min_support) <= 1):
            raise InputError(f"min_support must be a positive number in (0, 1], not {self.min_support!r}.")

    def frame(self, df: Any, use_colnames: bool, *, null_values: bool = False, by_size: bool = True) -> Any:
        """Rows are in the order of their columns' positions, and if `by_size`, smaller itemsets first."""
        sets, support = self._despite_nulls(PartlyKnown(df)) if null_values else self._mine(flags_of(df))
        if by_size:
            order = np.argsort(sets.sizes, kind="stable")
            sets, support = sets.take(order), support[order]
        labels = list(df.columns if use_colnames else range(df.shape[1]))
        itemsets = np.fromiter(map(frozenset, to_lists(sets.offsets, sets.codes, labels)), object, len(sets))
        return pd.DataFrame({"support": support, "itemsets": itemsets})

    def _mine(self, flags: Any) -> tuple[Sets, Floats]:
        found = mine_itemsets(
            from_onehot(flags, n_jobs=self.n_jobs),
            min_support=self.min_support,
            max_size=self.max_len or None,
            kind=self.kind,
            n_jobs=self.n_jobs,
            progress=True if self.verbose else None,
        ).sort("items", descending=False)
        positions = np.asarray(found._patterns.vocabulary.labels, np.int32)
        return found._side("items").recoded(positions), found["support"]

    def _despite_nulls(self, data: PartlyKnown) -> tuple[Sets, Floats]:
        """Support is over the rows that know every item. Candidates count a missing cell as held."""
        frequent = data.held.sum(axis=0) / data.known.sum(axis=0).clip(min=1) >= self.min_support
        sets, _ = self._mine((data.held | ~data.known) & frequent)
        support = data.count(held=sets) / data.count(known=sets).clip(min=1)
        rows = np.flatnonzero(support >= self.min_support)
        return sets.take(rows), support[rows]
