"""What the estimators share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from sklearn.base import ClassifierMixin, is_regressor
from sklearn.utils.validation import check_is_fitted

from rulewood._estimators.exports import Exports
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Array, Bools, Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._tables.sources.columns import Column
from rulewood._trees.binning import MOST_BINS
from rulewood._trees.dataset import Dataset, Style
from rulewood._trees.export import node_tables as tables
from rulewood._trees.features import encode, learn_feature
from rulewood._trees.fitting import grow_model, training_counts
from rulewood._trees.growing import Recipe
from rulewood._trees.inputs.validate_y import encode_numbers, read_target, read_weights
from rulewood._trees.leaf_rules import count_leaves, leaf_rules
from rulewood._trees.predict import Walk
from rulewood._trees.tree import LeafCounts, Model

Result = TypeVar("Result")


class BaseTree(Exports):
    max_depth: int | None
    categorical: Any
    max_bins: int | str
    n_jobs: int | None
    _style: Style = "midpoints"

    def _recipe(self) -> Recipe:
        """The estimator's own parameters, checked."""
        raise NotImplementedError

    def _fit(self, data: Dataset, job: Job) -> tuple[Any, LeafCounts]:
        model = grow_model(data, replace(self._recipe(), max_depth=self._depth_limit()), job)
        return model, training_counts(model, data, job)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and return the estimator.

        `X` is a pandas, Polars, Arrow or DuckDB frame, a dict of columns or a 2D array; null and NaN are
        missing values. `y` has a target for each row. A weight is a repeat count: the `min_samples_*`
        parameters compare weights, and a row of weight 0 is absent. Raises `InputError` for a bad parameter,
        lengths that differ, a sparse `X`, or a missing or infinite target.
        """
        # A bad parameter is refused before the data is read.
        self._recipe()
        self._depth_limit()
        with Job("fit", self.n_jobs) as job:
            data = Dataset(
                X,
                y,
                sample_weight,
                job,
                regression=is_regressor(self),
                style=self._style,
                categorical=self.categorical,
                max_bins=self._bin_limit(),
            )
            return self._adopt(*self._fit(data, job))

    def predict(self, X: Any) -> Array:
        """The class or the number predicted for each row.

        If the model was fitted on a frame, a frame's columns are matched by name and any others are ignored;
        otherwise they are matched by position. A value that a node never saw gets that node's own prediction.
        Raises `InputError` if a column is absent, or holds text where it held numbers.
        """
        return self._walk(X, Walk.predictions)

    def apply(self, X: Any) -> Counts:
        """For each row, the `node` of `node_table()` where it stops.

        That is a leaf, or the first node with no branch for the row's value. C4.5 has none for a missing one.
        """
        return self._walk(X, Walk.nodes)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the entropy, or the standard deviation, that the tree's splits remove."""
        return self._fitted().importances()

    def get_depth(self) -> int:
        """The most splits on any path; 0 for a tree that is one leaf."""
        return int(self._fitted().tree.depth.max())

    def get_n_leaves(self) -> int:
        """The number of leaves. Each holds training rows: there are no empty ones."""
        return int(self._fitted().tree.is_leaf.sum())

    def node_table(self) -> pa.Table:
        """A `pyarrow.Table` with a row for each node, the root first and each node before its branches.

        It has `node`, `parent` and `condition` (null at the root), `count` (training weight), `prediction`,
        then `count_<class>` and `entropy`, or `std` and `cv`, and lastly `depth` and `leaf`.
        """
        return tables.node_table(self._fitted())

    def split_table(self) -> pa.Table:
        """A `pyarrow.Table` with a row for each splitting node and each column that could have split it.

        It has `node`, `column`, `threshold` (null for categories), `score` and `chosen`. The score is the
        information gain in bits, the gain ratio or the standard deviation reduction, as it stood in growing.
        """
        return tables.split_table(self._fitted())

    def to_rules(self, X: Any = None, y: Any = None) -> Rules | pa.Table:
        """A rule for each leaf, counted on the training rows or on `X` and `y`.

        A classifier gives `Rules`; a regressor gives a `pyarrow.Table` of `antecedent`, `count`,
        `mean` and `std`. Only whole, unweighted rows that meet every condition are counted.
        """
        model = self._fitted()
        if X is None and y is None:
            return leaf_rules(model, self._leaf_counts)
        if X is None or y is None:
            raise InputError("to_rules needs both X and y, or neither to count on the training rows.")
        reached = self.apply(X)
        _, target = read_target(y, len(reached))
        targets = encode_numbers(target) if model.classes is None else self._class_positions(target)
        return leaf_rules(model, count_leaves(model, reached, targets))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _adopt(self, model: Model, leaf_counts: LeafCounts) -> Self:
        self._model, self._leaf_counts = model, leaf_counts
        self.n_features_in_ = len(model.features)
        if model.named:
            self.feature_names_in_ = np.array([feature.name for feature in model.features], dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if model.classes is not None:
            self.classes_ = model.classes
        return self

    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _walk(self, X: Any, collect: Callable[[Walk], Result]) -> Result:
        model = self._fitted()
        with Job("predict", self.n_jobs) as job:
            return collect(Walk.of(model, X, job, type(self).__name__))

    def _class_positions(self, target: Column) -> Array:
        """Each target's place in `classes_`, or -1."""
        model = self._model
        feature, codes = learn_feature(model.target, pa.array(model.classes), categorical=True)
        positions = np.full(feature.missing_key + 2, -1)
        positions[codes] = np.arange(len(codes))
        return positions[encode(feature, target)]

    def _hits(self, predicted: Array, actual: Column) -> Bools:
        return np.asarray(self._class_positions(actual) == self._class_positions(pa.array(predicted)))

    def _depth_limit(self) -> int:
        if self.max_depth is None:
            return Recipe.max_depth
        return min(check_integer("max_depth", self.max_depth, least=0), Recipe.max_depth)

    def _bin_limit(self) -> int | None:
        bins = self.max_bins
        if isinstance(bins, str) and bins == "auto":
            return None
        if isinstance(bins, int | np.integer) and 2 <= bins <= MOST_BINS:
            return int(bins)
        raise InputError(f"max_bins must be 'auto' or a whole number from 2 to {MOST_BINS}, not {bins!r}.")


class BaseClassifier(ClassifierMixin, BaseTree):
    def predict_proba(self, X: Any) -> Floats:
        """For each row, the share of each of `classes_` among the training rows where it stops."""
        return self._walk(X, Walk.probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows, or of their weight, that `predict` gets right. `y` is read as in `fit`."""
        predicted = self.predict(X)
        if not len(predicted):
            raise InputError("X has no rows to score.")
        right = self._hits(predicted, read_target(y, len(predicted))[1])
        return float(np.average(right, weights=read_weights(sample_weight, len(right))))
