"""The rule set."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._trees.dataset import Dataset
from rulewood._trees.estimators.estimator import Classifier, wants_new_counts
from rulewood._trees.growing import Recipe
from rulewood._trees.inputs.validate_y import read_target
from rulewood._trees.leaf_rules import leaf_rules
from rulewood._trees.learning.pruning import two_way_recipe
from rulewood._trees.learning.rule_fitting import fit_rules
from rulewood._trees.predict import encoded_columns, first_rules
from rulewood._trees.rule_list import count_rules
from rulewood._trees.tree import LeafCounts


class RuleSetClassifier(Classifier):
    """A short list of simplified rules and a default class. The first rule that a row meets decides.

    It needs no tuning. The rules come from the paths of trees like `TreeClassifier`'s, which the
    parameters from `pruning_confidence` on shape.

    Parameters
    ----------
    max_rules : int, optional
        The most rules, not counting the default. Those that save most errors are kept.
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
        rows, and 255 bins in more.
    n_jobs : int, optional
        Threads; by default every core. The model does not depend on it.

    Examples
    --------
    >>> import rulewood as rw
    >>> X = {"sky": ["sun", "sun", "sun", "rain"] * 20, "km": [2, 9] * 4 * 5 + [9, 2] * 4 * 5}
    >>> late = ["yes" if sky == "rain" and km > 5 else "no" for sky, km in zip(*X.values())]
    >>> rules = rw.RuleSetClassifier().fit(X, late).to_rules()
    >>> rules["antecedent"].tolist(), rules["count"].tolist()
    ([['sky=sun'], ['km>6']], [60, 10])
    """

    __module__ = "rulewood"
    _style = "recommended"

    def __init__(
        self,
        *,
        max_rules: int | None = None,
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
        self.max_rules = max_rules

    def predict(self, X: Any) -> Array:
        """Predict the class of the first rule that each row meets, or else the default.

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
        >>> model = rw.RuleSetClassifier().fit({"km": range(40)}, ["near"] * 30 + ["far"] * 10)
        >>> model.predict({"km": [3, 35]}).tolist()
        ['near', 'far']
        """
        return np.asarray(self._fitted().predictions[self.apply(X)])

    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class, from the training rows that the same rule decided.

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
        >>> model = rw.RuleSetClassifier().fit({"km": range(40)}, ["near"] * 30 + ["far"] * 10)
        >>> model.predict_proba({"km": [35]}).round(1).tolist()
        [[0.9, 0.1]]
        """
        return np.asarray(self._fitted().probabilities[self.apply(X)])

    def apply(self, X: Any) -> Counts:
        """Find the rule that decides each row.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            Columns are matched by name if both `X` and the training data have names, and else by position.

        Returns
        -------
        numpy.ndarray
            Its position in `to_rules()`, from 0. The number of rules stands for the default.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.RuleSetClassifier().fit({"km": range(40)}, ["near"] * 30 + ["far"] * 10)
        >>> model.apply({"km": [3, 35]}).tolist()
        [1, 0]
        """
        model = self._fitted()
        with Job("predict", self.n_jobs) as job:
            return first_rules(model, X, job, type(self).__name__)

    def to_rules(self, X: Any = None, y: Any = None) -> Rules:
        """List the rules in their order, without the default.

        Each counts all the rows that meet it, unweighted, whether or not an earlier rule decides them.

        Parameters
        ----------
        X : frame, dict of columns or 2D array, optional
            Rows to count on; by default the training rows.
        y : array or column, optional
            Their classes.

        Returns
        -------
        Rules
            A row for each rule.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.RuleSetClassifier().fit({"km": range(40)}, ["near"] * 30 + ["far"] * 10)
        >>> model.to_rules()["count"].tolist()
        [10]
        """
        model, counts = self._fitted(), self._leaf_counts
        if wants_new_counts(X, y):
            array_of, n_rows = encoded_columns(model, X, type(self).__name__)
            targets = self._class_positions(read_target(y, n_rows)[1])
            with Job("count", self.n_jobs) as job:
                counts = count_rules(model, array_of, targets, job)
        return leaf_rules(model, counts)

    def _recipe(self) -> Recipe:
        if self.max_rules is not None:
            check_integer("max_rules", self.max_rules, least=1)
        return two_way_recipe(self.pruning_confidence, self.min_samples_leaf)

    def _fit(self, data: Dataset, job: Job) -> tuple[Any, LeafCounts]:
        most = None if self.max_rules is None else min(int(self.max_rules), 2**31)
        model = fit_rules(data, replace(self._recipe(), max_depth=self._depth_limit()), most, job)
        return model, count_rules(model, data.arrays.__getitem__, data.targets, job)
