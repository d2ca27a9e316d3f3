"""How well a tree predicts: accuracy, recall and the confusion matrix, or the RMSE."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn import metrics
from sklearn.base import clone

from rulewood._cli.commands.tree_rows import Labelled
from rulewood._io import find_column
from rulewood._results.notation import printable
from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError, RulewoodWarning
from rulewood._trees.inputs import encode_numbers, missing_targets

_LONGEST_HEADINGS = 60
_MOST_LISTED_CLASSES = 100


def cross_predict(model: Any, data: Labelled, folds: Array) -> Array:
    """Each row's prediction by a model like the fitted `model`, grown without the row's fold."""
    predicted = np.empty(len(data), getattr(model, "classes_", np.empty(0)).dtype)
    with warnings.catch_warnings():
        # The fit on all rows has given the same warnings.
        warnings.simplefilter("ignore", RulewoodWarning)
        for fold in range(folds.max() + 1):
            training = data.take(folds != fold)
            predicted[folds == fold] = (
                clone(model).fit(training.X, training.y).predict(data.take(folds == fold).X)
            )
    return predicted


def summary(model: Any, predicted: Array, actual: pa.ChunkedArray) -> str:
    """The accuracy beside that of the commonest class, or the RMSE beside that of the training mean."""
    if model._model.classes is None:
        truth = encode_numbers(actual)
        mean = np.full(len(truth), model._model.tree.mean[0])
        error, baseline = (metrics.root_mean_squared_error(truth, guess) for guess in (predicted, mean))
        return f"RMSE {error:.4g} (predicting the mean: {baseline:.4g})"
    true, guessed = _positions(model, predicted, actual)
    right = int(metrics.accuracy_score(true, guessed, normalize=False))
    sizes = np.bincount(true[true >= 0], minlength=1)
    commonest = printable(model._model.class_labels[sizes.argmax()])
    return (
        f"accuracy {right / len(true):.1%} ({right:,} of {len(true):,}); "
        f"majority baseline {sizes.max() / len(true):.1%} (always {commonest})"
    )


def by_class(model: Any, predicted: Array, actual: pa.ChunkedArray) -> str:
    """Each class's recall, and the confusion matrix. The model must know every class."""
    labels = [printable(label) for label in model._model.class_labels]
    if len(labels) > _MOST_LISTED_CLASSES:
        return f"Recall and the confusion matrix are not shown for more than {_MOST_LISTED_CLASSES} classes."
    true, guessed, classes = *_positions(model, predicted, actual), np.arange(len(labels))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A single label was found")
        counts = metrics.confusion_matrix(true, guessed, labels=classes)
    recalls = metrics.recall_score(true, guessed, labels=classes, average=None, zero_division=np.nan)
    listed = (
        f"{label} {recall:.1%}" for label, recall in zip(labels, recalls, strict=True) if recall == recall
    )
    return f"Each class's recall: {', '.join(listed)}\n\nConfusion matrix\n{_matrix(labels, counts)}"


def summary_if_labelled(model: Any, table: pa.Table, predicted: Array) -> str | None:
    """The summary of those rows that hold a usable value of the model's target, if any do."""
    try:
        actual = table[find_column(table.column_names, model._model.target)]
        known = ~missing_targets(actual)
        return summary(model, predicted[known], actual.filter(known)) if known.any() else None
    except InputError:
        return None


def _positions(model: Any, predicted: Array, actual: pa.ChunkedArray) -> tuple[Array, Array]:
    return model._class_positions(actual), model._class_positions(pa.array(predicted))


def _matrix(labels: list[str], counts: Array) -> str:
    """A line for each actual class, and a column for each predicted one."""
    heads = labels
    if sum(map(len, labels)) > _LONGEST_HEADINGS:
        heads = [f"#{number}" for number in range(1, len(labels) + 1)]
        labels = [f"{head} {label}" for head, label in zip(heads, labels, strict=True)]
    lines = [["actual \\ predicted", *heads]]
    lines += [[label, *map(str, row)] for label, row in zip(labels, counts.tolist(), strict=True)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)
