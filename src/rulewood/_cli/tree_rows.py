"""The labelled rows of a table: dividing them into training and test rows, and scoring the predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._cli.flags import say
from rulewood._columns import kinds
from rulewood._io import find_column
from rulewood._results.notation import printable
from rulewood._runtime.arrays import Array, Bools, Counts
from rulewood._runtime.errors import InputError, option, silenced
from rulewood._runtime.validation import check_integer
from rulewood._trees.inputs import encode_numbers, missing_targets, read_weights

_MOST_NUMBERED_CLASSES = 10
_MOST_LISTED_CLASSES = 100
_LONGEST_HEADINGS = 60


class Labelled:
    """The rows that have a target. `roles` names its column, and any of `counts` or of `sample_weight`.

    A part of the rows is how often each one occurs in it, and `repeats` is the whole.
    """

    def __init__(self, table: pa.Table, roles: Mapping[str, str], features: Sequence[str]) -> None:
        names = table.column_names
        roles = {role: find_column(names, name, place=option(role)) for role, name in roles.items()}
        chosen = list(dict.fromkeys(find_column(names, name, place=option("features")) for name in features))
        for role, name in roles.items():
            if name in chosen:
                raise InputError(f"{name!r} is given to {option(role)}, so it cannot be a feature too.")
        self.target = target = roles["target"]
        if not (chosen := chosen or [name for name in names if name not in roles.values()]):
            raise InputError(f"the table has no column but the target, {target!r}.")
        if (infinite := np.isinf(_numbers(table[target]))).any():
            raise InputError(
                f"{target!r} is infinite in row {infinite.argmax() + 1:,} of the data. Empty that cell."
            )
        self._counted = "counts" in roles
        repeats = _repeats(table, roles["counts"]) if self._counted else np.ones(len(table), np.int64)
        weights = (
            read_weights(table[roles["sample_weight"]], len(table)) if "sample_weight" in roles else None
        )
        unlabelled = missing_targets(table[target])
        if not (kept := (repeats > 0) & ~unlabelled).any():
            raise InputError(f"no row has a value in the target column, {target!r}.")
        if unlabelled.any():
            say(f"left out {unlabelled.sum():,} of {len(table):,} rows, which have no {target}.")
        self.X, self.y = _rows(table.select(chosen), kept), _rows(table.select([target]), kept)
        self.repeats, self._weights = repeats[kept], None if weights is None else weights[kept]

    def has_classes(self) -> bool:
        """Whether the target is anything but numbers, or is only a few whole ones."""
        values = np.unique(np.nan_to_num(_numbers(self.y[0])))
        return len(values) <= _MOST_NUMBERED_CLASSES and bool((values == np.floor(values)).all())

    def fit(self, model: Any, part: Counts) -> Any:
        rows = part > 0
        weights = None if self._weights is None else self._weights[rows]
        return model.fit(
            _rows(self.X, rows), _rows(self.y, rows), weights, counts=part[rows] if self._counted else None
        )

    def scores(self, model: Any, part: Counts) -> "Scores":
        rows = part > 0
        return Scores(model, model.predict(_rows(self.X, rows)), _rows(self.y, rows)[0], part[rows])

    def test_part(self, model: Any, share: float, seed: int) -> Counts:
        """A row's repeats are divided as if each had its own line."""
        if self._counted:
            return np.random.default_rng(seed).binomial(self.repeats, share)
        return held_out(self._strata(model), share, seed).astype(np.int64)

    def cross_validated(self, model: Any, n_folds: int, seed: int) -> "Scores":
        """Each row is predicted by a model like the fitted one, grown without the row's fold."""
        with silenced():  # The fit on all rows has given the same warnings.
            parts = [
                self.scores(self.fit(type(model)(**model._parameters()), self.repeats - fold), fold)
                for fold in self._folds(self._strata(model), n_folds, seed)
            ]
        return Scores(
            model,
            np.concatenate([part.predicted for part in parts]),
            pa.chunked_array([chunk for part in parts for chunk in part.actual.chunks]),
            np.concatenate([part.repeats for part in parts]),
        )

    def _folds(self, strata: Array, n_folds: int, seed: int) -> Iterator[Counts]:
        """The rows and their repeats are dealt to the folds in turn, stratum by stratum."""
        if check_integer("folds", n_folds, least=2) > (total := self.repeats.sum()):
            raise InputError(f"{option('folds')} must be at most the number of rows, {total:,}.")
        order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
        ends = np.cumsum(self.repeats[order])[np.argsort(order)]
        for fold in range(n_folds):
            yield (ends - 1 - fold) // n_folds - (ends - self.repeats - 1 - fold) // n_folds

    def _strata(self, model: Any) -> Array:
        is_classifier = hasattr(model, "predict_proba")
        return kinds.categories(self.y[0], "y").codes if is_classifier else np.zeros(len(self.y), np.int32)


def held_out(strata: Array, share: float, seed: int) -> Bools:
    """A random `share` of each stratum's rows, as nearly as can be while one of each stays behind."""
    random = np.random.default_rng(seed)
    sizes = np.bincount(strata)
    quotas = np.minimum(np.floor(sizes * share).astype(np.int64), sizes - 1)
    # Largest-remainder rounding.
    claims = np.lexsort((random.random(len(sizes)), quotas - sizes * share))
    quotas[claims[(quotas < sizes - 1)[claims]][: max(round(len(strata) * share) - quotas.sum(), 0)]] += 1
    held = np.empty(len(strata), bool)
    order = np.lexsort((random.random(len(strata)), strata))
    held[order] = np.arange(len(strata)) < np.repeat(np.cumsum(sizes) - sizes + quotas, sizes)
    return held


@dataclass(frozen=True)
class Scores:
    """Predictions beside the truth. `model` names the classes, and gives the mean to beat."""

    model: Any
    predicted: Array
    actual: pa.ChunkedArray
    repeats: Counts

    def summary(self) -> str:
        """The accuracy beside that of the commonest class, or the RMSE beside that of the training mean."""
        fitted = self.model._model
        if fitted.classes is None:
            error, baseline = (
                np.sqrt(np.average((encode_numbers(self.actual) - guess) ** 2, weights=self.repeats))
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
        heads = labels = [printable(label) for label in self.model._model.class_labels]
        if (n := len(labels)) > _MOST_LISTED_CLASSES:
            return (
                f"Recall and the confusion matrix are not shown for more than {_MOST_LISTED_CLASSES} classes."
            )
        true, guessed, repeats = self._known()
        counts = np.bincount(true * n + guessed, repeats, n * n).astype(np.int64).reshape(n, n).tolist()
        recalls = [f"{labels[at]} {row[at] / sum(row):.1%}" for at, row in enumerate(counts) if any(row)]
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


def _rows(table: pa.Table, kept: Bools) -> pa.Table:
    return table if kept.all() else table.filter(kept)


def _numbers(column: pa.ChunkedArray) -> Array:
    """All NaN for a column of anything else."""
    return kinds.numbers(column) if kinds.is_numeric(column.type) else np.full(len(column), np.nan)


def _repeats(table: pa.Table, name: str) -> Counts:
    values = _numbers(table[name])
    if not (whole := (values >= 0) & (values < 2**53) & (values == np.floor(values))).all():
        row = int(whole.argmin())
        raise InputError(
            f"{option('counts')} needs whole numbers of 0 or more, but {name!r} holds "
            f"{table[name][row].as_py()!r} in row {row + 1:,} of the data."
        )
    return values.astype(np.int64)
