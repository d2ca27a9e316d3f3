"""A fitted model tree, and its predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulewood._kernels.trees.binning import Columns
from rulewood._kernels.trees.walk import NUMBER_KEY, evaluate
from rulewood._runtime.arrays import Array, Codes, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._trees.conditions import Condition
from rulewood._trees.models import Model
from rulewood._trees.predict import Walk

_TASK_ROWS = 1 << 16


class Term(NamedTuple):
    """Adds `coefficient` where `condition` holds or, without one, for each unit of a number above `centre`.

    The number is first held between `low` and `high`. A missing one adds nothing.
    """

    column: int
    condition: Condition | None
    coefficient: float
    centre: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Equations:
    """A node predicts its `level` plus its terms, held between its `floor` and its `ceiling`.

    Its terms are `offsets[node]:offsets[node + 1]` of the arrays from `column` on: see `Term`.
    """

    level: Floats
    floor: Floats
    ceiling: Floats
    residual_std: Floats
    offsets: Counts
    column: Codes
    key: Codes  # a category's code, -1 for a missing category, NO_NUMBER_KEY or NUMBER_KEY
    coefficient: Floats
    centre: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearModel(Model):
    equations: Equations
    column_shares: Floats  # the feature importances

    def terms(self, node: int) -> list[Term]:
        held = self.equations
        span = slice(held.offsets[node], held.offsets[node + 1])
        arrays = (held.column, held.key, held.coefficient, held.centre, held.low, held.high)
        return [
            Term(column, self._condition(column, key), *numbers)
            for column, key, *numbers in zip(*(array[span].tolist() for array in arrays), strict=True)
        ]

    def importances(self) -> Floats:
        return self.column_shares.copy()

    def _condition(self, column: int, key: int) -> Condition | None:
        if key == NUMBER_KEY:
            return None
        feature = self.features[column]
        return Condition(column, feature, "missing") if key < 0 else Condition(column, feature, "in", (key,))


def predict_linear(
    model: LinearModel, array_of: Callable[[int], Array], n_rows: int, job: Job
) -> tuple[Counts, Floats]:
    """The node where each row stops, and what its equation gives."""
    nodes, predicted = Walk(model, array_of, n_rows, job).nodes(), np.empty(n_rows)
    used, places = np.unique(model.equations.column, return_inverse=True)
    cost = 5.0 * n_rows * (len(used) + 1)
    columns, slots = Columns(job.map(array_of, used.tolist(), cost=cost), n_rows), places.astype(np.int32)

    def work(start: int) -> None:
        part = slice(start, start + _TASK_ROWS)
        evaluate(model.equations, columns, slots, start, nodes[part], predicted[part])

    job.map(work, range(0, n_rows, _TASK_ROWS), cost=cost)
    return nodes, predicted
