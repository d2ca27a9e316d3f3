"""Rules in mlxtend's frame, from a frame of itemsets."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._runtime.errors import InputError, LimitError
from rulewood._search.limits import MAX_RESULTS
from rulewood._transactions.sets import Sets
from rulewood.mlxtend._lattice import Lattice, Splits, antecedents_of
from rulewood.mlxtend._metrics import Supports, metric_of
from rulewood.mlxtend._onehot import PartlyKnown, pd


class RuleSource:
    """The distinct itemsets of a frame, with their supports over `n` rows."""

    def __init__(self, df: Any, n: float, df_orig: Any = None) -> None:
        """`df_orig` is the one-hot frame, where it has missing cells."""
        if not (isinstance(df, pd.DataFrame) and {"support", "itemsets"} <= set(df.columns)):
            raise InputError(
                "expected a DataFrame with the columns 'support' and 'itemsets', as apriori gives."
            )
        if not len(df):
            raise InputError("the frame of frequent itemsets is empty. Mine it with a lower min_support.")
        cells = df["itemsets"].tolist()
        if any(issubclass(kind, str) or not hasattr(kind, "__iter__") for kind in set(map(type, cells))):
            raise InputError(
                "each cell of 'itemsets' must be a set of items; a CSV file turns them into text."
            )
        # Filled item by item, a set iterates as mlxtend's does, which decides the order of its rules.
        support_of = dict(zip(map(frozenset, map(iter, cells)), df["support"].tolist(), strict=True))
        self._itemsets = _objects(support_of)
        self._support = np.fromiter(support_of.values(), np.float64)
        self._n, self._df_orig = n, df_orig

    def rules(self, metric: str, least: float, metrics: Sequence[str]) -> Any:
        lattice = Lattice(self._itemsets)
        nulls = None if self._df_orig is None else _Nulls(self._df_orig, lattice)
        batches, n_rules = [Splits(*np.empty((3, 0), np.int64))], 0
        for splits in lattice.splits():
            batches.append(splits.take(metric_of(metric, self._supports(splits, nulls)) >= least))
            n_rules += len(batches[-1].whole)
            _check_size(n_rules)
        kept = Splits(*map(np.concatenate, zip(*batches, strict=True)))
        kept = kept.take(np.argsort(kept.whole, kind="stable"))
        supports = self._supports(kept, nulls)
        columns = {name: metric_of(name, supports) for name in metrics}
        return _frame(self._itemsets[kept.antecedent], self._itemsets[kept.consequent], columns)

    def rules_by_support(self, least: float, metrics: Sequence[str]) -> Any:
        """Needs no subset to be in the frame, and so leaves the other metrics NaN."""
        passing = self._support >= least
        itemsets = self._itemsets[passing]
        n_splits = [max(2 ** len(itemset) - 2, 0) for itemset in itemsets]
        _check_size(sum(n_splits))
        antecedents = _objects(map(frozenset, chain.from_iterable(map(antecedents_of, itemsets))))
        columns = {name: np.full(len(antecedents), np.nan) for name in metrics}
        if len(antecedents):
            columns["support"] = np.repeat(self._support[passing], n_splits)
        return _frame(antecedents, np.repeat(itemsets, np.array(n_splits, np.int64)) - antecedents, columns)

    def _supports(self, splits: Splits, nulls: "_Nulls | None") -> Supports:
        both, x, y = (self._support[rows] for rows in splits)
        return Supports(both, x, y, self._n, *(() if nulls is None else nulls.counts(splits)))


class _Nulls:
    """How many rows of the one-hot frame leave a rule, or a side of it, unknown."""

    def __init__(self, df: Any, lattice: Lattice) -> None:
        self._data = PartlyKnown(df)
        self._sets: Sets = lattice.sets.recoded(_positions(lattice.items, list(df.columns))).tidied()
        self._unknown = len(self._data) - self._data.count(known=self._sets)
        self._held = self._data.count(held=self._sets)

    def counts(self, splits: Splits) -> list[Counts]:
        _, x, y = splits
        return [*(self._unknown[rows] for rows in splits), self._held_unknown(x, y), self._held_unknown(y, x)]

    def _held_unknown(self, held: Counts, other: Counts) -> Counts:
        return self._held[held] - self._data.count(held=self._sets.take(held), known=self._sets.take(other))


def _positions(items: list[Any], columns: list[Any]) -> Array:
    """Itemsets hold the positions of columns, or their names."""
    for labels in (range(len(columns)), columns):
        position_of = {label: position for position, label in enumerate(labels)}
        if all(item in position_of for item in items):
            return np.array([position_of[item] for item in items], np.int32)
    raise KeyError(f"df_orig has no column {next(item for item in items if item not in position_of)!r}.")


def _check_size(n_rules: int) -> None:
    if n_rules > MAX_RESULTS:
        raise LimitError(
            f"these itemsets give more than {MAX_RESULTS:,} rules. Raise min_threshold, or mine them with a "
            "higher min_support or a max_len."
        )


def _objects(values: Any) -> Array:
    return np.fromiter(values, object)


def _frame(antecedents: Array, consequents: Array, metrics: dict[str, Floats]) -> Any:
    columns = {"antecedents": antecedents, "consequents": consequents, **metrics}
    return pd.DataFrame(columns) if len(antecedents) else pd.DataFrame(columns=list(columns))
