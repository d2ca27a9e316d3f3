"""From a frame of itemsets to mlxtend's frame of rules. Metrics come from rounded supports, as its own do."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._runtime.errors import InputError, LimitError
from rulewood._search.queries import MAX_RESULTS
from rulewood._transactions.sets import Sets
from rulewood.mlxtend._itemsets import PartlyKnown, pd

_SPLITS_PER_BATCH = 1 << 18


class Supports(NamedTuple):
    """Of rules X => Y over `n` rows. The rest count rows with missing cells, and are 0 without any."""

    both: Floats
    x: Floats
    y: Floats
    n: float
    both_unknown: Any = 0
    x_unknown: Any = 0
    y_unknown: Any = 0
    x_held_y_unknown: Any = 0
    y_held_x_unknown: Any = 0

    @property
    def confidence(self) -> Floats:
        return self._given(self.x, self.x_unknown, self.x_held_y_unknown)

    @property
    def reverse_confidence(self) -> Floats:
        return self._given(self.y, self.y_unknown, self.y_held_x_unknown)

    @property
    def leverage(self) -> Floats:
        return self.both - self.x * self.y

    def _given(self, side: Floats, unknown: Any, other_unknown: Any) -> Floats:
        return np.asarray(
            self.both * (self.n - self.both_unknown) / (side * (self.n - unknown) - other_unknown)
        )


def _ratio_or_zero(above: Floats, below: Floats) -> Floats:
    return np.where(below == 0, 0, above / below)


_FORMULAS: dict[str, Callable[[Supports], Any]] = {
    "antecedent support": lambda s: s.x,
    "consequent support": lambda s: s.y,
    "support": lambda s: s.both,
    "confidence": lambda s: s.confidence,
    "lift": lambda s: s.confidence / s.y,
    "representativity": lambda s: np.full(len(s.both), (s.n - s.both_unknown) / s.n),
    "leverage": lambda s: s.leverage,
    "conviction": lambda s: np.where(s.confidence < 1, (1 - s.y) / (1 - s.confidence), np.inf),
    "zhangs_metric": lambda s: _ratio_or_zero(
        s.leverage, np.maximum(s.both * (1 - s.x), s.x * (s.y - s.both))
    ),
    "jaccard": lambda s: s.both / (s.x + s.y - s.both),
    "certainty": lambda s: _ratio_or_zero(s.confidence - s.y, 1 - s.y),
    "kulczynski": lambda s: (s.confidence + s.reverse_confidence) / 2,
}
METRICS = tuple(_FORMULAS)


def metric_of(name: str, supports: Supports) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(_FORMULAS[name](supports))


class Splits(NamedTuple):
    """Rules, as the rows of three itemsets each."""

    whole: Counts
    antecedent: Counts
    consequent: Counts

    def take(self, which: Array) -> "Splits":
        return Splits(*(rows[which] for rows in self))


def antecedents_of(itemset: Any) -> Iterator[tuple[Any, ...]]:
    """The proper subsets that are not empty, in the order of mlxtend's rules."""
    return chain.from_iterable(combinations(itemset, size) for size in reversed(range(1, len(itemset))))


class Lattice:
    """Raises `KeyError`, as mlxtend does, unless the frame holds every subset of each itemset."""

    def __init__(self, itemsets: Array) -> None:
        self.items = list(dict.fromkeys(chain.from_iterable(itemsets)))
        code_of = {item: code for code, item in enumerate(self.items)}
        codes = np.fromiter(map(code_of.__getitem__, chain.from_iterable(itemsets)), np.int32)
        self.sets = Sets.of_sizes(np.fromiter(map(len, itemsets), np.int64), codes)
        sizes = self.sets.sizes
        self._rows_by_size = {int(size): np.flatnonzero(sizes == size) for size in np.unique(sizes) if size}
        # At offsets[row] + i, the row of that itemset without its i-th lowest code.
        self._without = np.zeros(len(codes), np.int64)
        for size in sorted(self._rows_by_size.keys() - {1}):
            self._link_to_smaller(size)

    def splits(self) -> Iterator[Splits]:
        """In batches; the splits of one itemset are together and in order."""
        for size in sorted(self._rows_by_size.keys() - {1}):
            chosen = np.zeros((size, 2**size - 2), np.int64)
            for split, positions in enumerate(antecedents_of(range(size))):
                chosen[list(positions), split] = 1
            rows, step = self._rows_by_size[size], max(1, _SPLITS_PER_BATCH >> size)
            for start in range(0, len(rows), step):
                yield self._split(rows[start : start + step], chosen)

    def _split(self, rows: Counts, chosen: Array) -> Splits:
        size = len(chosen)
        # subsets[:, mask] has the items whose ranks are the bits of mask. Dropping the highest rank first
        # leaves the lower ranks as they were.
        subsets = rows[:, None]
        for rank in reversed(range(size)):
            smaller = self._without[self.sets.offsets[subsets] + rank]
            subsets = np.stack([smaller, subsets], axis=2).reshape(len(rows), -1)
        masks = (1 << self._codes(rows, size).argsort(axis=1).argsort(axis=1)) @ chosen
        sides = (np.take_along_axis(subsets, side, axis=1).ravel() for side in (masks, 2**size - 1 - masks))
        return Splits(np.repeat(rows, chosen.shape[1]), *sides)

    def _link_to_smaller(self, size: int) -> None:
        rows, smaller_rows = self._rows_by_size[size], self._rows_by_size.get(size - 1, np.empty(0, np.int64))
        codes = np.sort(self._codes(rows, size), axis=1)
        wanted = np.concatenate([np.delete(codes, rank, axis=1) for rank in range(size)])
        found = pc.index_in(
            _keys(wanted), value_set=_keys(np.sort(self._codes(smaller_rows, size - 1), axis=1))
        )
        if found.null_count:
            missing = frozenset(self.items[code] for code in wanted[pc.index(found.is_null(), True).as_py()])
            raise KeyError(
                f"the frame lacks the support of {missing}, which is one side of a rule. "
                "Give every frequent itemset, or use support_only=True."
            )
        places = self.sets.offsets[rows] + np.arange(size)[:, None]
        self._without[places.ravel()] = smaller_rows[np.asarray(found)]

    def _codes(self, rows: Counts, size: int) -> Array:
        return self.sets.take(rows).codes.reshape(len(rows), size)


def _keys(codes: Array) -> pa.Array:
    """Each row of a matrix as one value."""
    kind = pa.binary(codes.itemsize * codes.shape[1])
    return pa.Array.from_buffers(kind, len(codes), [None, pa.py_buffer(np.ascontiguousarray(codes).ravel())])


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
