"""The three recommended estimators."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import RegressorMixin

from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer, check_number
from rulewood._trees.classifiers import fit_committee, fit_tree, two_way_recipe
from rulewood._trees.dataset import Dataset
from rulewood._trees.estimators.base import BaseClassifier, BaseTree, Classifier, wants_new_counts
from rulewood._trees.export.text import equation_text
from rulewood._trees.fitting import training_counts, with_short_thresholds
from rulewood._trees.growing import Recipe
from rulewood._trees.inputs import read_target
from rulewood._trees.leaf_rules import joined_counts, leaf_rules
from rulewood._trees.linear.equations import LinearModel, predict_linear
from rulewood._trees.linear.growing import grow_linear, grow_means
from rulewood._trees.models import Committee, LeafCounts, Model, softmax
from rulewood._trees.predict import count_rules, encoded_columns, first_rules, summed_votes
from rulewood._trees.rule_learning import fit_rules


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
        return model, count_rules(model, data.arrays.__getitem__, data.targets, job, data.counts)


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
