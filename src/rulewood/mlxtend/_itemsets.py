"""Frequent itemsets in mlxtend's frame."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from rulewood._kernels.index.sets import to_lists
from rulewood._loaders.onehot import from_onehot
from rulewood._runtime.arrays import Floats
from rulewood._runtime.errors import InputError
from rulewood._search.itemsets import mine_itemsets
from rulewood._transactions.sets import Sets
from rulewood.mlxtend._onehot import PartlyKnown, flags_of, pd


@dataclass(frozen=True)
class ItemsetSearch:
    min_support: float
    max_len: int | None
    verbose: int
    kind: str = "all"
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
