"""The user's data, checked and binned once, to grow any number of trees on."""

from typing import Any, Literal

import numpy as np

from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._trees.binning import MOST_BINS, OpenScale, Scale, Scaler, Targets, bin_table
from rulewood._trees.features import Feature, chosen_categorical, learn_feature, screen_columns
from rulewood._trees.inputs import (
    check_fit_inputs,
    class_factors,
    cost_matrix,
    encode_classes,
    encode_numbers,
    filtered,
    read_inputs,
    read_target,
    read_weights,
)
from rulewood._trees.models import Schema

MOST_ROWS = 2**31 - 2
# ID3 and SDR cut between two values and C4.5 at one. The recommended trees also cut dates and ordered
# categories, and pass over ids.
Style = Literal["midpoints", "values", "recommended"]


class Dataset:
    """The rows of one `fit`, without those of weight 0.

    `arrays` has each column's numbers (NaN where missing) or codes (-1), and `bins` has them row by row.
    `targets` are numbers, or positions in `classes`. No tree splits on a column that is not `usable`.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        job: Job,
        *,
        regression: bool,
        style: Style,
        categorical: object = None,
        max_bins: int | None = None,
        exact_rows: int = MOST_BINS,
        class_weight: object = None,
        costs: object = None,
    ) -> None:
        inputs = read_inputs(X)
        check_fit_inputs(inputs)
        if inputs.n_rows > MOST_ROWS:
            raise LimitError(
                f"X has {inputs.n_rows:,} rows, and a tree takes {MOST_ROWS:,}. Fit on a sample."
            )
        name, target = read_target(y, inputs.n_rows)
        weights = read_weights(sample_weight, inputs.n_rows)
        if weights is not None and not (present := weights > 0).all():
            inputs, target, weights = inputs.filtered(present), filtered(target, present), weights[present]
        self.classes: Array | None
        self.targets: Array
        self.classes, self.targets = (None, encode_numbers(target)) if regression else encode_classes(target)
        if class_weight is not None and self.classes is not None:
            # A class of weight 0 keeps its rows and its column of probabilities, but sways nothing.
            factors = class_factors(class_weight, self.classes, self.targets, weights)
            by_row = np.maximum(factors, 1e-9 * factors.max())[self.targets]
            weights = by_row if weights is None else by_row * weights
        self.n_rows, self.weights = inputs.n_rows, weights

        recommended = style == "recommended"
        chosen = chosen_categorical(inputs, categorical)
        scaler = Scaler(self.n_rows, max_bins, weights, style == "values", exact_rows)

        def learn(at: int) -> tuple[Feature, Array, Scale | OpenScale | int]:
            feature, array = learn_feature(inputs.names[at], inputs.columns[at], at in chosen, recommended)
            return feature, array, scaler.scale(array) if feature.numeric else len(feature.labels)

        cost = 20.0 * self.n_rows * len(inputs.names)
        self.features, arrays, scales = zip(*job.map(learn, range(len(inputs.names)), cost=cost), strict=True)
        self.arrays: list[Array] = list(arrays)
        self.usable = screen_columns(self.features, self.arrays, chosen, recommended)
        # To the kernels, a column that is passed over is one value throughout.
        constant = np.broadcast_to(np.int8(0), self.n_rows)
        open_scales = [scale if usable else 1 for scale, usable in zip(scales, self.usable, strict=True)]
        binned = [array if usable else constant for array, usable in zip(arrays, self.usable, strict=True)]
        targets = Targets(self.targets, self.n_classes, weights)
        self.bins, self.scales, self.has_missing = bin_table(binned, open_scales, targets, job)
        self.schema = Schema(
            features=self.features,
            named=inputs.named,
            target=name or ("target" if regression else "class"),
            classes=self.classes,
            costs=None if costs is None or self.classes is None else cost_matrix(costs, self.classes),
        )

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)
