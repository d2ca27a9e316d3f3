"""The recommended classification tree."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rulewood._runtime.arrays import Array, Floats
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._trees.committee import Committee, softmax
from rulewood._trees.dataset import Dataset
from rulewood._trees.estimators.base import BaseClassifier
from rulewood._trees.fitting import training_counts
from rulewood._trees.growing import Recipe
from rulewood._trees.leaf_rules import joined_counts
from rulewood._trees.learning.boosting import fit_committee, fit_tree
from rulewood._trees.learning.pruning import two_way_recipe
from rulewood._trees.predict import summed_votes
from rulewood._trees.tree import LeafCounts


class TreeClassifier(BaseClassifier):
    """One small tree with smoothed probabilities, or a boosted committee of them.

    It needs no tuning. It groups a column's values, cuts dates and ordered categories in their order, sends
    missing values down the branch that suits them, prunes, and passes over ids with a warning.

    Parameters
    ----------
    trials : int
        The number of trees. Ten are usually more accurate than one, but no longer a model to read.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows, as in scikit-learn.
    costs : dict, optional
        The cost of each `(true, predicted)` pair; an error that is not listed costs 1. `predict` then
        gives the class with the least expected cost.
    pruning_confidence : float
        Above 0 and at most 0.5; lower prunes more.
    min_samples_leaf : float
        The least weight of a leaf.
    max_depth : int, optional
        The most splits on any path.
    categorical : list or "all", optional
        Further columns to treat as categories with no order, by name or position.
    max_bins : int or "auto"
        The most bins of a numeric column, from 2 to 65,535. "auto" keeps every distinct value in up to 65,535
        rows (10,000 for a committee), and 255 bins in more.
    n_jobs : int, optional
        Threads; by default every core. The model does not depend on it.

    Examples
    --------
    >>> import rulewood as rw
    >>> sky = ["sun", "fog", "rain", "snow"] * 10
    >>> late = ["no", "no", "yes", "yes"] * 10
    >>> print(rw.TreeClassifier().fit({"sky": sky}, late).to_text())
    sky in (fog, sun): no (20)
    sky in (rain, snow): yes (20)
    """

    __module__ = "rulewood"
    _style = "recommended"

    def __init__(
        self,
        *,
        trials: int = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        costs: Mapping[tuple[Any, Any], float] | None = None,
        pruning_confidence: float = 0.25,
        min_samples_leaf: float = 2,
        max_depth: int | None = None,
        categorical: Any = None,
        max_bins: int | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.class_weight = class_weight
        self.costs = costs
        self.pruning_confidence = pruning_confidence
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.categorical = categorical
        self.max_bins = max_bins
        self.n_jobs = n_jobs
        self.trials = trials

    def predict(self, X: Any) -> Array:
        """Predict the likeliest class of each row or, with `costs`, the one that should cost least.

        A value that a node never saw gets that node's own prediction.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            Columns are matched by name if both `X` and the training data have names, and else by position.

        Returns
        -------
        numpy.ndarray
            A class for each row.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.TreeClassifier().fit({"km": range(40)}, ["near"] * 30 + ["far"] * 10)
        >>> model.predict({"km": [3, 35]}).tolist()
        ['near', 'far']
        """
        if not isinstance(model := self._fitted(), Committee):
            return super().predict(X)
        votes = self._votes(X)
        return np.asarray(self.classes_[model.decide(votes if model.costs is None else softmax(votes))])

    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class. Those of a small leaf lean towards its parent's.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            Columns are matched by name if both `X` and the training data have names, and else by position.

        Returns
        -------
        numpy.ndarray
            A row for each row, and a column for each of `classes_`.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.TreeClassifier().fit({"km": range(40)}, ["near"] * 30 + ["far"] * 10)
        >>> model.predict_proba({"km": [35]}).round(1).tolist()
        [[0.9, 0.1]]
        """
        return softmax(self._votes(X)) if isinstance(self._fitted(), Committee) else super().predict_proba(X)

    def _votes(self, X: Any) -> Floats:
        with Job("predict", self.n_jobs) as job:
            return summed_votes(self._model, X, job, type(self).__name__)

    def _exact_rows(self) -> int:
        return super()._exact_rows() if self.trials == 1 else 10_000

    def _recipe(self) -> Recipe:
        check_integer("trials", self.trials, least=1)
        return two_way_recipe(self.pruning_confidence, self.min_samples_leaf)

    def _fit(self, data: Dataset, job: Job) -> tuple[Any, LeafCounts]:
        recipe = replace(self._recipe(), max_depth=self._depth_limit())
        if self.trials == 1:
            model = fit_tree(data, recipe, job)
            return model, training_counts(model, data, job)
        committee = fit_committee(data, recipe, int(self.trials), job)
        return committee, joined_counts([training_counts(each, data, job) for each in committee.members])
