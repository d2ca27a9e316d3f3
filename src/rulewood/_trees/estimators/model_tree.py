"""The model tree."""

from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import RegressorMixin

from rulewood._runtime.arrays import Array
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer, check_number
from rulewood._trees.dataset import Dataset
from rulewood._trees.estimators.base import BaseTree
from rulewood._trees.export.equation_text import equation_text
from rulewood._trees.fitting import training_counts, with_short_thresholds
from rulewood._trees.growing import Recipe
from rulewood._trees.linear.equations import LinearModel, predict_linear
from rulewood._trees.linear.growing import grow_linear
from rulewood._trees.linear.mean_leaves import grow_means
from rulewood._trees.predict import encoded_columns
from rulewood._trees.tree import LeafCounts, Model

_LEAF_WEIGHTS = {"linear": 20, "mean": 4}


class ModelTreeRegressor(RegressorMixin, BaseTree):
    """A pruned regression tree with a short linear equation in each leaf.

    It needs no tuning. It groups a column's values, cuts dates and ordered categories in their order, and
    passes over ids with a warning. Shifting or scaling the target shifts or scales the predictions alike.

    Parameters
    ----------
    leaves : {"linear", "mean"}
        Whether a leaf predicts by an equation, or gives the mean of its training rows.
    max_leaves : int
        The most leaves. Those that remove most error are kept.
    min_samples_leaf : float, optional
        The least weight of a leaf; by default 20 for an equation and 4 for a mean.
    max_depth : int, optional
        The most splits on any path.
    categorical : list or "all", optional
        Further columns to treat as categories, by name or position. Text, booleans and categorical columns
        always are.
    max_bins : int or "auto"
        The most bins of a numeric column, from 2 to 65,535. "auto" keeps every distinct value in up to 65,535
        rows, and 255 quantile bins in more. Equations always use the values themselves.
    n_jobs : int, optional
        Threads; by default every core. The tree does not depend on it.

    Examples
    --------
    >>> import rulewood as rw
    >>> km = list(range(1, 101))
    >>> fare = [3 + 2 * each if each <= 40 else 60 + each for each in km]
    >>> model = rw.ModelTreeRegressor().fit({"km": km}, fare)
    >>> model.to_rules()["equation"].to_pylist()
    ['target = 3 + 2*km', 'target = 60 + 1*km']
    >>> model.predict({"km": [10, 70]}).round(2).tolist()
    [23.0, 130.0]
    """

    __module__ = "rulewood"
    _style = "recommended"

    def __init__(
        self,
        *,
        leaves: str = "linear",
        max_leaves: int = 100,
        min_samples_leaf: float | None = None,
        max_depth: int | None = None,
        categorical: Any = None,
        max_bins: int | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.leaves = leaves
        self.max_leaves = max_leaves
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.categorical = categorical
        self.max_bins = max_bins
        self.n_jobs = n_jobs

    def predict(self, X: Any) -> Array:
        """Predict a number for each row.

        An equation's result is held to the range of its leaf's training targets, widened by a tenth at each
        end. A missing number counts as the leaf's mean of it.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            Columns are matched by name if both `X` and the training data have names, and else by position.

        Returns
        -------
        numpy.ndarray
            A float for each row.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ModelTreeRegressor().fit({"km": [1, 2, 3, 4, 5, 6]}, [5, 7, 9, 11, 13, 15])
        >>> model.predict({"km": [2.5, 1000]}).round(2).tolist()
        [8.0, 16.0]
        """
        model = self._fitted()
        if not isinstance(model, LinearModel):
            return super().predict(X)
        with Job("predict", self.n_jobs) as job:
            return predict_linear(model, *encoded_columns(model, X, type(self).__name__), job)[1]

    def to_rules(self, X: Any = None, y: Any = None) -> pa.Table:
        """List a rule for each leaf.

        Parameters
        ----------
        X : frame, dict of columns or 2D array, optional
            Rows to count on; by default the training rows.
        y : array or column, optional
            Their targets.

        Returns
        -------
        pyarrow.Table
            `antecedent`, and the `count`, `mean` and `std` of the rows that meet it. Linear leaves add their
            `equation`.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ModelTreeRegressor().fit({"km": [1, 2, 3, 4, 5, 6]}, [5, 7, 9, 11, 13, 15])
        >>> model.to_rules().select(["antecedent", "count", "equation"]).to_pylist()
        [{'antecedent': [], 'count': 6, 'equation': 'target = 3 + 2*km'}]
        """
        model, rules = self._fitted(), super().to_rules(X, y)
        assert isinstance(rules, pa.Table)
        if not isinstance(model, LinearModel):
            return rules
        equations = [equation_text(model, node) for node in np.flatnonzero(model.tree.is_leaf).tolist()]
        return rules.append_column("equation", pa.array(equations))

    def _recipe(self) -> Recipe:
        least = _LEAF_WEIGHTS[check_choice("leaves", self.leaves, tuple(_LEAF_WEIGHTS))]
        check_integer("max_leaves", self.max_leaves, least=1)
        if self.min_samples_leaf is None:
            return Recipe(regression=True, min_leaf=least)
        return Recipe(
            regression=True, min_leaf=check_number("min_samples_leaf", self.min_samples_leaf, strict=True)
        )

    def _fit(self, data: Dataset, job: Job) -> tuple[Model, LeafCounts]:
        grow = grow_linear if self.leaves == "linear" else grow_means
        model = grow(data, self._recipe().min_leaf, self._depth_limit(), int(self.max_leaves), job)
        model = with_short_thresholds(model, data, job)
        return model, training_counts(model, data, job)
