"""The labelled rows of a table: dividing them into training and test rows, and scoring the predictions."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._columns import kinds
from rulewood._io import find_column
from rulewood._results.notation import printable
from rulewood._runtime.arrays import Array, Bools, Counts, Floats
from rulewood._runtime.errors import InputError, RulewoodWarning, option
from rulewood._runtime.validation import check_integer
from rulewood._trees.inputs import encode_numbers, missing_targets, read_weights

_MOST_NUMBERED_CLASSES = 10
_MOST_LISTED_CLASSES = 100
_LONGEST_HEADINGS = 60


@dataclass(frozen=True)
class Labelled:
    """Rows that all have a target. `y` is a table of one column; `counts` says how often each occurs."""

    X: pa.Table
    y: pa.Table
    counts: Counts | None = None
    weights: Floats | None = None

    @classmethod
    def of(
        cls, table: pa.Table, target: str, features: Sequence[str], counts: str | None, weight: str | None
    ) -> "Labelled":
        def found(flag: str, name: str) -> str:
            return find_column(table.column_names, name, place=option(flag))

        roles = {found("counts", counts): "count"} if counts else {}
        roles |= {found("sample_weight", weight): "weight"} if weight else {}
        roles[target := found("target", target)] = "target"
        chosen = list(dict.fromkeys(found("features", name) for name in features))
        for name in roles.keys() & chosen:
            raise InputError(f"{name!r} is the {roles[name]}, so it cannot be a feature too.")
        if not (chosen := chosen or [name for name in table.column_names if name not in roles]):
            raise InputError(f"the table has no column but the target, {target!r}.")
        if kinds.is_numeric(table[target].type) and (rows := np.isinf(kinds.numbers(table[target]))).any():
            raise InputError(
                f"{target!r} is infinite in row {rows.argmax() + 1:,} of the data. Empty that cell."
            )
        repeats = _repeats(table, found("counts", counts)) if counts else None
        weights = read_weights(table[found("sample_weight", weight)], len(table)) if weight else None
        every = cls(table.select(chosen), table.select([target]), repeats, weights)
        if not len(labelled := every.part(every.repeats * ~missing_targets(table[target]))):
            raise InputError(f"no row has a value in the target column, {target!r}.")
        return labelled

    @property
    def repeats(self) -> Counts:
        return np.ones(len(self.y), np.int64) if self.counts is None else self.counts

    def __len__(self) -> int:
        return int(self.repeats.sum())

    def part(self, repeats: Array) -> "Labelled":
        """Each row that many times."""
        rows = repeats > 0
        X, y = (table if rows.all() else table.filter(rows) for table in (self.X, self.y))
        counts = None if self.counts is None else repeats[rows]
        return Labelled(X, y, counts, None if self.weights is None else self.weights[rows])

    def has_classes(self) -> bool:
        """Whether the target is anything but numbers, or is only a few whole ones."""
        if not kinds.is_numeric(self.y.column(0).type):
            return True
        values = np.unique(kinds.numbers(self.y.column(0)))
        return len(values) <= _MOST_NUMBERED_CLASSES and bool((values == np.floor(values)).all())

    def fit(self, model: Any) -> Any:
        return model.fit(self.X, self.y, self.weights, counts=self.counts)

    def split(self, share: float, seed: int, stratified: bool) -> tuple["Labelled", "Labelled"]:
        """The training rows and the test rows. A row's repeats are divided as if each had its own line."""
        if self.counts is None:
            held: Array = held_out(self._strata(stratified), share, seed)
        else:
            held = np.random.default_rng(seed).binomial(self.counts, share)
        return self.part(self.repeats - held), self.part(held)

    def folds(self, n_folds: int, seed: int, stratified: bool) -> Iterator[tuple["Labelled", "Labelled"]]:
        """As `split`, for each fold. Rows go to the folds in turn, class by class."""
        if check_integer("folds", n_folds, least=2) > len(self):
            raise InputError(f"{option('folds')} must be at most the number of rows, {len(self):,}.")
        order = np.lexsort((np.random.default_rng(seed).random(len(self.y)), self._strata(stratified)))
        repeats = self.repeats
        starts = np.empty_like(repeats)
        starts[order] = np.cumsum(repeats[order]) - repeats[order]
        for fold in range(n_folds):
            held = (starts + repeats - 1 - fold) // n_folds - (starts - 1 - fold) // n_folds
            yield self.part(repeats - held), self.part(held)

    def _strata(self, stratified: bool) -> Array:
        return (
            kinds.categories(self.y.column(0), "y").codes if stratified else np.zeros(len(self.y), np.int32)
        )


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


@dataclass(frozen=True)
class Scores:
    """Predictions beside the truth. `model` names the classes, and gives the mean to beat."""

    model: Any
    predicted: Array
    actual: pa.ChunkedArray
    repeats: Counts

    @classmethod
    def of(cls, model: Any, test: Labelled) -> "Scores":
        return cls(model, model.predict(test.X), test.y.column(0), test.repeats)

    @classmethod
    def of_folds(cls, model: Any, folds: Iterator[tuple[Labelled, Labelled]]) -> "Scores":
        """Each row is predicted by a model like the fitted one, grown without the row's fold."""
        # The fit on all rows has given the same warnings.
        with warnings.catch_warnings(action="ignore", category=RulewoodWarning):
            parts = [
                cls.of(training.fit(type(model)(**model._parameters())), test) for training, test in folds
            ]
        return cls(
            model,
            np.concatenate([part.predicted for part in parts]),
            pa.chunked_array([chunk for part in parts for chunk in part.actual.chunks]),
            np.concatenate([part.repeats for part in parts]),
        )

    def summary(self) -> str:
        """The accuracy beside that of the commonest class, or the RMSE beside that of the training mean."""
        fitted = self.model._model
        if fitted.classes is None:
            truth = encode_numbers(self.actual)
            error, baseline = (
                np.sqrt(np.average((truth - guess) ** 2, weights=self.repeats))
                for guess in (self.predicted, fitted.tree.mean[0])
            )
            return f"RMSE {error:.4g} (predicting the mean: {baseline:.4g})"
        true, guessed, repeats = self._known()
        total, right = self.repeats.sum(), repeats[true == guessed].sum()
        sizes = np.bincount(true, repeats, minlength=1)
        return (
            f"accuracy {right / total:.1%} ({right:,} of {total:,}); majority baseline "
            f"{sizes.max() / total:.1%} (always {printable(fitted.class_labels[sizes.argmax()])})"
        )

    def by_class(self) -> str:
        """Each class's recall, and the confusion matrix: a line for each actual class."""
        labels = [printable(label) for label in self.model._model.class_labels]
        if (n := len(labels)) > _MOST_LISTED_CLASSES:
            return (
                f"Recall and the confusion matrix are not shown for more than {_MOST_LISTED_CLASSES} classes."
            )
        true, guessed, repeats = self._known()
        counts = np.bincount(true * n + guessed, repeats, n * n).astype(np.int64).reshape(n, n).tolist()
        recalls = [f"{labels[at]} {row[at] / sum(row):.1%}" for at, row in enumerate(counts) if any(row)]
        heads = labels
        if sum(map(len, labels)) > _LONGEST_HEADINGS:
            heads = [f"#{number}" for number in range(1, n + 1)]
            labels = [f"{head} {label}" for head, label in zip(heads, labels, strict=True)]
        lines = [["actual \\ predicted", *heads]]
        lines += [[label, *map(str, row)] for label, row in zip(labels, counts, strict=True)]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        matrix = ("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)
        return "\n".join([f"Each class's recall: {', '.join(recalls)}", "", "Confusion matrix", *matrix])

    def _known(self) -> tuple[Array, Array, Counts]:
        """Where the model has the actual class: its position, that of the prediction, and the repeats."""
        true, guessed = map(self.model._class_positions, (self.actual, pa.array(self.predicted)))
        return true[true >= 0].astype(np.int64), guessed[true >= 0], self.repeats[true >= 0]


def _repeats(table: pa.Table, name: str) -> Counts:
    values = kinds.numbers(table[name]) if kinds.is_numeric(table[name].type) else np.full(len(table), np.nan)
    if not (whole := (values >= 0) & (values < 2**53) & (values == np.floor(values))).all():
        row = int(whole.argmin())
        raise InputError(
            f"{option('counts')} needs whole numbers of 0 or more, but {name!r} holds "
            f"{table[name][row].as_py()!r} in row {row + 1:,} of the data."
        )
    return values.astype(np.int64)
