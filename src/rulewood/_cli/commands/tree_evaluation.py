"""Fits a tree on part of a table, and judges it on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from rulewood._columns import kinds
from rulewood._estimators.base import BaseTree
from rulewood._export.format_cells import printable
from rulewood._runtime.arrays import Array, Bools
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer, check_number
from rulewood._tables import Cells, find_column, type_columns
from rulewood._tables.core.numbering import distinct, spread
from rulewood._tables.inference.spellings import Spellings
from rulewood._trees.inputs.validate_y import encode_numbers, missing_targets

_LONGEST_HEADINGS = 60
_MOST_NUMBERED_CLASSES = 10
_MOST_CONFUSED_CLASSES = 100


@dataclass(frozen=True)
class Labelled:
    """Rows that all have a target. `y` is a table of one column, which keeps its name."""

    X: pa.Table
    y: pa.Table

    @classmethod
    def of(cls, table: pa.Table, target: str, features: Sequence[str] | None) -> "Labelled":
        names = table.column_names
        target = find_column(names, target, place="target")
        if features is None:
            chosen = [name for name in names if name != target]
        else:
            chosen = list(dict.fromkeys(find_column(names, name, place="features") for name in features))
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
            raise InputError("test_size must be below 1, or no row is left to train on.")
        strata = (
            kinds.categories(self.y.column(0), "y").codes if stratified else np.zeros(len(self), np.int32)
        )
        held = held_out(strata, test_size, check_integer("seed", seed, least=0))
        return self.take(~held), self.take(held)


def held_out(strata: Array, share: float, seed: int) -> Bools:
    """A random `share` of each stratum's rows, as nearly as can be while one of each stays behind."""
    random = np.random.default_rng(seed)
    sizes = np.bincount(strata)
    quotas = np.minimum(np.floor(sizes * share).astype(np.int64), sizes - 1)
    # The strata that rounding down wronged most make up the total.
    claims = np.lexsort((random.random(len(sizes)), quotas - sizes * share))
    quotas[claims[(quotas < sizes - 1)[claims]][: max(round(len(strata) * share) - quotas.sum(), 0)]] += 1
    order = np.lexsort((random.random(len(strata)), strata))
    places = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = np.empty(len(strata), bool)
    held[order] = places < np.repeat(quotas, sizes)
    return held


def typed_for(model: BaseTree, cells: Cells, job: Job) -> pa.Table:
    """The typed table. What was text in training stays so, though here it may be all numbers or dates."""
    table, fitted = cells.table, model._model
    known = {feature.name: feature.labels for feature in fitted.features if feature.kind == "text"}
    if fitted.classes is not None and isinstance(fitted.classes[0], str):
        known[fitted.target] = tuple(fitted.class_labels)
    for at, field in enumerate(table.schema):
        if cells.untyped and field.name in known and field.type == pa.string():
            values, codes = distinct(table.column(at))
            clean = Spellings.of(values, np.ones(len(values), np.int64)).values
            if not set(known[field.name]).isdisjoint(clean.to_pylist()):
                # type_columns passes over large strings.
                table = table.set_column(at, field.name, spread(clean, codes).cast(pa.large_string()))
    return type_columns(replace(cells, table=table), job=job)


def verdict(model: BaseTree, predicted: Array, actual: pa.ChunkedArray) -> str:
    """The accuracy, or the root mean squared error beside that of predicting the training mean."""
    if model._model.classes is not None:
        right = int(model._hits(predicted, actual).sum())
        return f"accuracy {right / len(actual):.1%} ({right:,} of {len(actual):,})"
    truth = encode_numbers(actual)
    error, baseline = (
        np.sqrt(np.mean((truth - guess) ** 2)) for guess in (predicted, model._model.tree.mean[0])
    )
    return f"RMSE {error:.4g} (predicting the mean: {baseline:.4g})"


def confusion(model: BaseTree, predicted: Array, actual: pa.ChunkedArray) -> str:
    """A line for each actual class, and a column for each predicted one. The model must know every class."""
    labels = heads = [printable(label) for label in model._model.class_labels]
    if len(labels) > _MOST_CONFUSED_CLASSES:
        return f"is not shown for more than {_MOST_CONFUSED_CLASSES} classes, and there are {len(labels):,}."
    counts = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(counts, (model._class_positions(actual), model._class_positions(pa.array(predicted))), 1)
    if sum(map(len, labels)) > _LONGEST_HEADINGS:
        heads = [f"#{number}" for number in range(1, len(labels) + 1)]
        labels = [f"{head} {label}" for head, label in zip(heads, labels, strict=True)]
    lines = [["actual \\ predicted", *heads]]
    lines += [[label, *map(str, row)] for label, row in zip(labels, counts.tolist(), strict=True)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)


def with_predictions(
    model: BaseTree, table: pa.Table, predicted: Array, probabilities: Array | None
) -> pa.Table:
    """The table with the new columns last. One whose name is taken gets a number."""
    added = {"prediction": predicted}
    if probabilities is not None:
        labels = model._model.class_labels
        added |= {
            f"probability_{label}": column for label, column in zip(labels, probabilities.T, strict=True)
        }
    for name, values in added.items():
        numbered = (name if number == 1 else f"{name}_{number}" for number in range(1, table.num_columns + 2))
        table = table.append_column(
            next(n for n in numbered if n not in table.column_names), pa.array(values)
        )
    return table


def verdict_if_labelled(model: BaseTree, table: pa.Table, predicted: Array) -> str | None:
    """The verdict on those rows that hold a usable value of the model's target, if any do."""
    try:
        actual = table[find_column(table.column_names, model._model.target)]
        known = ~missing_targets(actual)
        return verdict(model, predicted[known], actual.filter(known)) if known.any() else None
    except InputError:
        return None
