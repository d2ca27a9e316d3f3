"""Sends rows down a fitted tree."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from rulewood._kernels.trees.columns import Columns
from rulewood._kernels.trees.walk import Walker
from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._tables import find_column
from rulewood._trees.features import encode
from rulewood._trees.tree import Model
from rulewood._trees.validate_x import Column, read_inputs

_TASK_ROWS = 1 << 16
_TASK_PROBABILITIES = 1 << 20
_SMALL_ROWS = 20_000


class Walk:
    """`array_of(position)` gives a feature's numbers or codes. Only those in the tree are asked for."""

    def __init__(self, model: Model, array_of: Callable[[int], Array], n_rows: int, job: Job) -> None:
        self._model, self._job, self.n_rows = model, job, n_rows
        self._small = n_rows <= _SMALL_ROWS and len(model.tree) * n_rows <= 1e8
        column = model.tree.column
        # The first entry of each look-up serves the leaves, whose column is -1.
        used = np.bincount(column + 1, minlength=len(model.features) + 1)[1:] > 0
        slots = np.concatenate([[0], np.cumsum(used) - 1]).astype(np.int32)
        missing_keys = np.array([0, *(len(feature.labels) for feature in model.features)], np.int32)
        columns = Columns(job.map(array_of, np.flatnonzero(used).tolist(), small=self._small), n_rows)
        self._walker = Walker(model.tree, columns, slots[column + 1], missing_keys[column + 1], job.stop)

    @classmethod
    def of(cls, model: Model, X: Any, job: Job, estimator: str) -> "Walk":
        columns, n_rows = _matched_columns(model, X, estimator)
        return cls(model, lambda at: encode(model.features[at], columns[at]), n_rows, job)

    def nodes(self) -> Counts:
        """The last node that each row reaches on its own."""
        return self._fill(np.empty(self.n_rows, np.int64), lambda _, nodes, out: np.copyto(out, nodes))

    def predictions(self) -> Array:
        model = self._model
        by_node, is_leaf = model.predictions, model.tree.is_leaf

        def predict(start: int, nodes: Counts, out: Array) -> None:
            by_node.take(nodes, out=out, mode="clip")
            if model.shares_missing and model.classes is not None:
                stopped = np.flatnonzero(~is_leaf[nodes])
                probabilities = np.zeros((len(stopped), len(model.classes)))
                self._walker.blend(start + stopped, nodes[stopped], True, probabilities)
                out[stopped] = model.classes[probabilities.argmax(axis=1)]

        return self._fill(np.empty(self.n_rows, by_node.dtype), predict)

    def probabilities(self) -> Floats:
        def blend(start: int, nodes: Counts, out: Array) -> None:
            self._walker.blend(np.arange(start, start + len(nodes)), nodes, self._model.shares_missing, out)

        return self._fill(np.zeros((self.n_rows, len(self._model.class_labels))), blend)

    def _fill(self, result: Array, finish: Callable[[int, Counts, Array], None]) -> Array:
        n_classes = 1 if self._model.classes is None else len(self._model.classes)
        step = min(_TASK_ROWS, max(_TASK_PROBABILITIES // n_classes, 128))

        def work(start: int) -> None:
            out = result[start : start + step]
            nodes = np.empty(len(out), np.int64)
            self._walker.walk(start, nodes)
            finish(start, nodes, out)

        self._job.map(work, range(0, self.n_rows, step), small=self._small)
        return result


def _matched_columns(model: Model, X: Any, estimator: str) -> tuple[list[Column], int]:
    """A column for each feature: by name where both sides have names, else by position."""
    inputs = read_inputs(X)
    names = [feature.name for feature in model.features]
    # Names that are not text, such as pandas' 0, 1, 2, count only if they are the same ones.
    by_name = inputs.named if model.named else not inputs.named and set(inputs.names) == set(names)
    if by_name and inputs.names != names:
        place = f"{estimator} needs every column that it was fitted on"
        times, positions = Counter(inputs.names), {name: at for at, name in enumerate(inputs.names)}
        found = [
            positions[name if times[name] == 1 else find_column(inputs.names, name, place=place)]
            for name in names
        ]
        if len(set(found)) < len(found):
            absent = next(name for name in names if name not in inputs.names)
            raise InputError(f"{place}: there is no column {absent!r}.")
        return [inputs.columns[at] for at in found], inputs.n_rows
    if len(inputs.columns) != len(names):
        raise InputError(
            f"X has {len(inputs.columns)} features, but {estimator} is expecting {len(names)} features "
            "as input."
        )
    return inputs.columns, inputs.n_rows
