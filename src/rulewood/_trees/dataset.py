"""The user's data, checked and binned once, to grow any number of trees on."""

from typing import Any, Literal

import numpy as np

from rulewood._columns.features import Feature, learn_feature
from rulewood._loaders.items import warn_of_twin_values
from rulewood._runtime.arrays import Array, Floats, arrow_texts
from rulewood._runtime.errors import InputError, LimitError, option, warn
from rulewood._runtime.job import Job
from rulewood._trees.binning import MOST_BINS, OpenScale, Scale, Scaler, Targets, bin_table
from rulewood._trees.inputs import (
    check_fit_inputs,
    chosen_categorical,
    class_factors,
    cost_matrix,
    encode_classes,
    encode_numbers,
    filtered,
    read_inputs,
    read_target,
    read_weights,
    screen_columns,
)
from rulewood._trees.models import Rows, Schema

MOST_ROWS = 2**31 - 2
_MOST_COUNT = 1e15  # of all rows together; a float holds every whole number up to here
# ID3 and SDR cut between two values and C4.5 at one. The recommended trees also cut dates and ordered
# categories, and pass over ids.
Style = Literal["midpoints", "values", "recommended"]


class Dataset:
    """The rows of one `fit`, without those of weight 0.

    `arrays` has each column's numbers (NaN where missing) or codes (-1), and `bins` their bins row by row.
    `targets` are numbers, or positions in `classes`. No tree splits on a column that is not `usable`.
    A row stands for `counts` rows, each of weight `importance`; `weights` is their product. None is all ones.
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
        counts: Any = None,
    ) -> None:
        inputs = read_inputs(X)
        check_fit_inputs(inputs)
        if inputs.n_rows > MOST_ROWS:
            raise LimitError(
                f"X has {inputs.n_rows:,} rows, and a tree takes {MOST_ROWS:,}. Fit on a sample."
            )
        name, target = read_target(y, inputs.n_rows)
        recommended = style == "recommended"
        importance = _read_importance(sample_weight, inputs.n_rows, recommended)
        counts = _read_counts(counts, inputs.n_rows)
        weights = product(importance, counts)
        if weights is not None and not (present := weights > 0).all():
            if not present.any():
                raise InputError(f"every row has 0 in {option('sample_weight')} or in {option('counts')}.")
            inputs, target, weights = inputs.filtered(present), filtered(target, present), weights[present]
            importance, counts = (None if each is None else each[present] for each in (importance, counts))
        self.classes: Array | None
        self.targets: Array
        self.classes, self.targets = (None, encode_numbers(target)) if regression else encode_classes(target)
        if self.classes is not None and isinstance(self.classes[0], str):
            warn_of_twin_values(arrow_texts(self.classes.tolist()), "classes")
        if class_weight is not None and self.classes is not None:
            # A class of weight 0 keeps its rows and its column of probabilities, but sways nothing.
            factors = class_factors(class_weight, self.classes, self.targets, weights)
            importance = product(importance, np.maximum(factors, 1e-9 * factors.max())[self.targets])
        if recommended and importance is not None:
            importance = to_effective_size(importance, counts)
        self.n_rows = inputs.n_rows
        self.importance, self.counts = _unless_ones(importance), _unless_ones(counts)
        self.weights = weights = product(self.importance, self.counts)

        chosen = chosen_categorical(inputs, categorical)
        scaler = Scaler(self.n_rows, max_bins, weights, style == "values", exact_rows)

        def learn(at: int) -> tuple[Feature, Array, Scale | OpenScale | int]:
            feature, array = learn_feature(inputs.names[at], inputs.columns[at], at in chosen, recommended)
            return feature, array, scaler.scale(array) if feature.numeric else len(feature.labels)

        cost = 20.0 * self.n_rows * len(inputs.names)
        self.features, arrays, scales = zip(*job.map(learn, range(len(inputs.names)), cost=cost), strict=True)
        self.arrays: list[Array] = list(arrays)
        self.rows = Rows(self.arrays.__getitem__, self.n_rows)
        self.usable = screen_columns(self.features, self.arrays, chosen, recommended, self.counts)
        # To the kernels, a column that is passed over is one value throughout.
        constant = np.broadcast_to(np.int8(0), self.n_rows)
        open_scales = [scale if usable else 1 for scale, usable in zip(scales, self.usable, strict=True)]
        binned = [array if usable else constant for array, usable in zip(arrays, self.usable, strict=True)]
        targets = Targets(self.targets, self.n_classes, weights)
        self.bins, self.bins_by_column, self.scales, self.has_missing = bin_table(
            binned, open_scales, targets, job
        )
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


def product(first: Floats | None, second: Floats | None) -> Floats | None:
    """None stands for all ones."""
    return second if first is None else first if second is None else first * second


def to_effective_size(importance: Floats, counts: Floats | None) -> Floats:
    """Scaled to sum to Kish's effective sample size, as stressing some rows adds no evidence."""
    # Single precision drops the rounding error by which multiples of the same weights differ.
    shares = np.maximum(importance / importance.max(), 1e-30).astype(np.float32).astype(np.float64)
    totals = shares if counts is None else shares * counts
    return np.asarray(shares * (totals.sum() / (totals * shares).sum()))


def _read_importance(sample_weight: Any, n_rows: int, rescaled_later: bool) -> Floats | None:
    weights = read_weights(sample_weight, n_rows)
    if weights is None:
        return None
    if rescaled_later and weights.max() > 1 and (weights == np.floor(weights)).all():
        warn(
            f"{option('sample_weight')} holds whole numbers, which are taken as importances: their scale "
            f"changes nothing. If they say how often each row is repeated, give them as {option('counts')}.",
            # Bagging gives each member its draws as weights, and its user has no way to pass counts.
            unless_from="sklearn.ensemble._bagging",
        )
    # A row's share of the total must not underflow to 0.
    weights = np.where(weights > 0, np.maximum(weights, 1e-100 * weights.max()), 0)
    if not rescaled_later and abs(weights.sum() - 1) < 1e-6:
        # A distribution, as AdaBoost gives, would be one row in all.
        weights = weights * (n_rows / weights.sum())
        if np.allclose(weights, whole := np.rint(weights), rtol=1e-9, atol=0):
            return np.asarray(whole)
    return weights


def _read_counts(given: Any, n_rows: int) -> Floats | None:
    counts = read_weights(given, n_rows, "counts")
    if counts is None:
        return None
    if (bad := np.flatnonzero(counts != np.floor(counts))).size:
        raise InputError(
            f"{option('counts')} must hold whole numbers, but at position {bad[0]} it is {counts[bad[0]]}. "
            f"Give importances as {option('sample_weight')}."
        )
    if counts.sum() > _MOST_COUNT:
        raise LimitError(f"{option('counts')} sums to {counts.sum():g}, and a tree takes {_MOST_COUNT:g}.")
    return counts


def _unless_ones(weights: Floats | None) -> Floats | None:
    return None if weights is None or (weights == 1).all() else weights
