"""What every estimator shares: fitting, and scoring classes."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import ClassifierMixin, is_regressor
from sklearn.utils.validation import check_is_fitted

from rulewood._io.frames import Column
from rulewood._runtime.arrays import Array, Bools, Floats
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._runtime.pickling import stamped, unstamped
from rulewood._runtime.validation import check_integer
from rulewood._trees.binning import MOST_BINS
from rulewood._trees.dataset import Dataset, Style
from rulewood._trees.estimators.exports import Exports
from rulewood._trees.features import encode, learn_feature
from rulewood._trees.growing import Recipe
from rulewood._trees.inputs.validate_y import read_target, read_weights
from rulewood._trees.tree import LeafCounts


class Estimator(Exports):
    max_depth: int | None
    categorical: Any
    max_bins: int | str
    n_jobs: int | None
    _style: Style = "midpoints"

    def _recipe(self) -> Recipe:
        """The estimator's own parameters, checked."""
        raise NotImplementedError

    def _fit(self, data: Dataset, job: Job) -> tuple[Any, LeafCounts]:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the model.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            A pandas, Polars, Arrow or DuckDB frame will do. Null and NaN are missing values.
        y : array or column
            A target for each row. None may be missing or infinite.
        sample_weight : array, optional
            A repeat count for each row; 0 leaves it out. Weights that sum to 1 are rescaled to the number
            of rows.

        Returns
        -------
        self
            The estimator, fitted.

        Examples
        --------
        >>> import rulewood as rw
        >>> print(rw.ID3Classifier().fit({"sky": ["sun", "sun", "rain"]}, ["yes", "yes", "no"]).to_text())
        sky=rain: no (1)
        sky=sun: yes (2)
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
                exact_rows=self._exact_rows(),
                class_weight=getattr(self, "class_weight", None),
                costs=getattr(self, "costs", None),
            )
            return self._adopt(*self._fit(data, job))

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the entropy, or the standard deviation, that the splits remove.

        In a rule set, a rule's columns share the weight of the training rows that it decides.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}, ["x", "x", "y", "y"])
        >>> model.feature_importances_.tolist()
        [1.0, 0.0]
        """
        return np.asarray(self._fitted().importances())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return stamped(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unstamped(state))

    def _adopt(self, model: Any, leaf_counts: LeafCounts) -> Self:
        self._model, self._leaf_counts = model, leaf_counts
        self.n_features_in_ = len(model.features)
        if model.named:
            self.feature_names_in_ = np.array([feature.name for feature in model.features], dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if model.classes is not None:
            self.classes_ = model.classes
        return self

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self._model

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

    def _exact_rows(self) -> int:
        """The most rows in which `max_bins="auto"` keeps every distinct value."""
        return MOST_BINS

    def _bin_limit(self) -> int | None:
        bins = self.max_bins
        if isinstance(bins, str) and bins == "auto":
            return None
        if isinstance(bins, int | np.integer) and 2 <= bins <= MOST_BINS:
            return int(bins)
        raise InputError(
            f"{option('max_bins')} must be 'auto' or a whole number from 2 to {MOST_BINS}, not {bins!r}."
        )


class Classifier(ClassifierMixin, Estimator):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            The rows to predict.
        y : array or column
            Their true classes.
        sample_weight : array, optional
            Their weights.

        Returns
        -------
        float
            The share of rows, or of their weight, that `predict` gets right.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"km": [1, 2, 8, 9]}, ["near", "near", "far", "far"])
        >>> model.score({"km": [3, 4]}, ["near", "far"])
        0.5
        """
        predicted = self.predict(X)
        if not len(predicted):
            raise InputError("X has no rows to score.")
        right = self._hits(predicted, read_target(y, len(predicted))[1])
        return float(np.average(right, weights=read_weights(sample_weight, len(right))))


def wants_new_counts(X: Any, y: Any) -> bool:
    """Whether `to_rules` was given rows to count on."""
    if (X is None) != (y is None):
        raise InputError("to_rules needs both X and y, or neither to count on the training rows.")
    return X is not None
