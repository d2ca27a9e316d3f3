"""The labelled rows of a table, and their division into training and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rulewood._columns import kinds
from rulewood._io import find_column
from rulewood._runtime.arrays import Array, Bools
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.validation import check_integer, check_number
from rulewood._trees.inputs import missing_targets

_MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True)
class Labelled:
    """Rows that all have a target. `y` is a table of one column, which keeps its name."""

    X: pa.Table
    y: pa.Table

    @classmethod
    def of(cls, table: pa.Table, target: str, features: Sequence[str] | None) -> "Labelled":
        names = table.column_names
        target = find_column(names, target, place=option("target"))
        if features is None:
            chosen = [name for name in names if name != target]
        else:
            chosen = list(
                dict.fromkeys(find_column(names, name, place=option("features")) for name in features)
            )
        if target in chosen:
            raise InputError(f"{target!r} is the target, so it cannot be a feature too.")
        if not chosen:
            raise InputError(f"the table has no column but the target, {target!r}.")
        if kinds.is_numeric(table[target].type) and (rows := np.isinf(kinds.numbers(table[target]))).any():
            raise InputError(
                f"{target!r} is infinite in row {rows.argmax() + 1:,} of the data. Empty that cell."
            )
        labelled = cls(table.select(chosen), table.select([target])).take(~missing_targets(table[target]))
        if not len(labelled):
            raise InputError(f"no row has a value in the target column, {target!r}.")
        return labelled

    def __len__(self) -> int:
        return int(self.y.num_rows)

    def take(self, rows: Bools) -> "Labelled":
        return self if rows.all() else Labelled(self.X.filter(rows), self.y.filter(rows))

    def has_classes(self) -> bool:
        """Whether the target is anything but numbers, or is only a few whole ones."""
        if not kinds.is_numeric(self.y.column(0).type):
            return True
        values = np.unique(kinds.numbers(self.y.column(0)))
        return len(values) <= _MOST_NUMBERED_CLASSES and bool((values == np.floor(values)).all())

    def split(self, test_size: float, seed: int, stratified: bool) -> tuple["Labelled", "Labelled"]:
        """The training rows and the test rows."""
        if check_number("test_size", test_size, most=1) == 1:
            raise InputError(f"{option('test_size')} must be below 1, or no row is left to train on.")
        held = held_out(self._strata(stratified), test_size, check_integer("seed", seed, least=0))
        return self.take(~held), self.take(held)

    def folds(self, n_folds: int, seed: int, stratified: bool) -> Array:
        """Each row's fold. Rows are dealt out in turn, class by class, so a rare class is no obstacle."""
        if check_integer("folds", n_folds, least=2) > len(self):
            raise InputError(f"{option('folds')} must be at most the number of rows, {len(self):,}.")
        shuffled = np.random.default_rng(check_integer("seed", seed, least=0)).random(len(self))
        folds = np.empty(len(self), np.int64)
        folds[np.lexsort((shuffled, self._strata(stratified)))] = np.arange(len(self)) % n_folds
        return folds

    def _strata(self, stratified: bool) -> Array:
        return kinds.categories(self.y.column(0), "y").codes if stratified else np.zeros(len(self), np.int32)


def held_out(strata: Array, share: float, seed: int) -> Bools:
    """A random `share` of each stratum's rows, as nearly as can be while one of each stays behind."""
    random = np.random.default_rng(seed)
    sizes = np.bincount(strata)
    quotas = np.minimum(np.floor(sizes * share).astype(np.int64), sizes - 1)
    # Largest-remainder rounding.
    claims = np.lexsort((random.random(len(sizes)), quotas - sizes * share))
    quotas[claims[(quotas < sizes - 1)[claims]][: max(round(len(strata) * share) - quotas.sum(), 0)]] += 1
    order = np.lexsort((random.random(len(strata)), strata))
    places = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = np.empty(len(strata), bool)
    held[order] = places < np.repeat(quotas, sizes)
    return held
