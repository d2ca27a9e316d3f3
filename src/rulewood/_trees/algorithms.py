"""The six learners, three recommended and three from the textbooks, and opening a saved one."""

import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_flag, check_integer, check_number
from rulewood._trees.classifiers import checked_confidence, fit_committee, fit_tree, two_way_recipe
from rulewood._trees.dataset import Dataset
from rulewood._trees.export.json_model import read_model
from rulewood._trees.growing import Recipe, grow_model, with_short_thresholds
from rulewood._trees.learner import Bins, ClassLearner, Learner, NodeLearner
from rulewood._trees.model_trees import grow_linear, grow_means
from rulewood._trees.models import Fitted
from rulewood._trees.rule_learning import fit_rules

_LEAF_WEIGHTS = {"linear": 20, "mean": 4}


@dataclass(kw_only=True, eq=False, repr=False)
class TreeLearner(ClassLearner, NodeLearner):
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

    _name = "TreeClassifier"
    _style = "recommended"

    trials: int = 1
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None
    costs: Mapping[tuple[Any, Any], float] | None = None
    pruning_confidence: float = 0.25
    min_samples_leaf: float = 2
    max_depth: int | None = None
    categorical: Any = None
    max_bins: Bins = "auto"
    n_jobs: int | None = None

    def _exact_rows(self) -> int:
        return super()._exact_rows() if self.trials == 1 else 10_000

    def _recipe(self) -> Recipe:
        check_integer("trials", self.trials, least=1)
        return two_way_recipe(self.pruning_confidence, self.min_samples_leaf)

    def _fit(self, data: Dataset, recipe: Recipe, job: Job) -> Fitted:
        if self.trials == 1:
            return fit_tree(data, recipe, job)
        return fit_committee(data, recipe, int(self.trials), job)


@dataclass(kw_only=True, eq=False, repr=False)
class RuleSetLearner(ClassLearner):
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

    _name = "RuleSetClassifier"
    _style = "recommended"

    max_rules: int | None = None
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None
    costs: Mapping[tuple[Any, Any], float] | None = None
    pruning_confidence: float = 0.25
    min_samples_leaf: float = 2
    max_depth: int | None = None
    categorical: Any = None
    max_bins: Bins = "auto"
    n_jobs: int | None = None

    def _recipe(self) -> Recipe:
        if self.max_rules is not None:
            check_integer("max_rules", self.max_rules, least=1)
        return two_way_recipe(self.pruning_confidence, self.min_samples_leaf)

    def _fit(self, data: Dataset, recipe: Recipe, job: Job) -> Fitted:
        most = None if self.max_rules is None else min(int(self.max_rules), 2**31)
        return fit_rules(data, recipe, most, job)


@dataclass(kw_only=True, eq=False, repr=False)
class ModelTreeLearner(NodeLearner):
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

    _name = "ModelTreeRegressor"
    _style = "recommended"

    leaves: Literal["linear", "mean"] = "linear"
    max_leaves: int = 100
    min_samples_leaf: float | None = None
    max_depth: int | None = None
    categorical: Any = None
    max_bins: Bins = "auto"
    n_jobs: int | None = None

    def _recipe(self) -> Recipe:
        least = _LEAF_WEIGHTS[check_choice("leaves", self.leaves, tuple(_LEAF_WEIGHTS))]
        check_integer("max_leaves", self.max_leaves, least=1)
        if self.min_samples_leaf is None:
            return Recipe(regression=True, min_leaf=least)
        return Recipe(
            regression=True, min_leaf=check_number("min_samples_leaf", self.min_samples_leaf, strict=True)
        )

    def _fit(self, data: Dataset, recipe: Recipe, job: Job) -> Fitted:
        grow = grow_linear if self.leaves == "linear" else grow_means
        model = grow(data, recipe.min_leaf, recipe.max_depth, int(self.max_leaves), job)
        return with_short_thresholds(model, data, job)


@dataclass(kw_only=True, eq=False, repr=False)
class ID3Learner(ClassLearner, NodeLearner):
    """A classification tree that splits by information gain, with a branch for each value of a category.

    A missing value is a branch of its own. Growth stops where no split gains anything, and nothing is pruned.

    Parameters
    ----------
    criterion : {"gain", "gain_ratio"}
        How columns are compared. A threshold is always chosen by gain.
    min_samples_leaf : float
        The weight that at least two branches of a split must have.
    max_depth : int, optional
        The most splits on any path.
    categorical : list or "all", optional
        Further columns to split by value, by name or position. Text, booleans, dates and categorical columns
        always are.
    max_bins : int or "auto"
        The most bins of a numeric column, from 2 to 65,535. "auto" keeps every distinct value in up to 65,535
        rows, and 255 bins in more.
    n_jobs : int, optional
        Threads; by default every core. The tree does not depend on it.

    Examples
    --------
    >>> import rulewood as rw
    >>> print(rw.ID3Classifier().fit({"sky": ["sun", "fog", None]}, ["go", "stay", "stay"]).to_text())
    sky=fog: stay (1)
    sky=sun: go (1)
    sky is missing: stay (1)
    """

    _name = "ID3Classifier"

    criterion: Literal["gain", "gain_ratio"] = "gain"
    min_samples_leaf: float = 1
    max_depth: int | None = None
    categorical: Any = None
    max_bins: Bins = "auto"
    n_jobs: int | None = None

    def _recipe(self) -> Recipe:
        least = check_number("min_samples_leaf", self.min_samples_leaf, strict=True)
        by_ratio = check_choice("criterion", self.criterion, ("gain", "gain_ratio")) == "gain_ratio"
        return Recipe(by_ratio=by_ratio, min_leaf=least, min_split=2 * least)


@dataclass(kw_only=True, eq=False, repr=False)
class C45Learner(ClassLearner, NodeLearner):
    """C4.5 release 8: splits by gain ratio, then prunes by estimated errors.

    A row with a missing value goes down every branch, in proportion, in fitting and in predicting.

    Parameters
    ----------
    pruning_confidence : float
        Above 0 and at most 0.5; lower prunes more.
    min_samples_leaf : float
        The weight that at least two branches of a split must have.
    prune : bool
        Whether to prune. Splits that mend no training error are removed either way.
    group_values : bool
        Whether to merge a column's values into subsets, which often gives a smaller, better tree.
    max_depth : int, optional
        The most splits on any path.
    categorical : list or "all", optional
        Further columns to split by value, by name or position. Text, booleans, dates and categorical columns
        always are.
    max_bins : int or "auto"
        The most bins of a numeric column, from 2 to 65,535. "auto" keeps every distinct value in up to 65,535
        rows, and 255 bins in more.
    n_jobs : int, optional
        Threads; by default every core. The tree does not depend on it.

    Examples
    --------
    >>> import rulewood as rw
    >>> print(rw.C45Classifier().fit({"km": [1, 2, 3, 7, 8, 9]}, ["near"] * 3 + ["far"] * 3).to_text())
    km<=3: near (3)
    km>3: far (3)
    """

    _name = "C45Classifier"
    _style = "values"

    pruning_confidence: float = 0.25
    min_samples_leaf: float = 2
    prune: bool = True
    group_values: bool = False
    max_depth: int | None = None
    categorical: Any = None
    max_bins: Bins = "auto"
    n_jobs: int | None = None

    def _recipe(self) -> Recipe:
        least = check_number("min_samples_leaf", self.min_samples_leaf, strict=True)
        confidence = checked_confidence(self.pruning_confidence)
        return Recipe(
            c45=True,
            by_ratio=True,
            groups=check_flag("group_values", self.group_values),
            min_leaf=least,
            min_split=2 * least,
            confidence=confidence if check_flag("prune", self.prune) else None,
        )


@dataclass(kw_only=True, eq=False, repr=False)
class SDRLearner(NodeLearner):
    """A regression tree that splits by standard deviation reduction, and predicts a leaf's mean.

    A category has a branch for each value, and a missing value is a branch of its own.

    Parameters
    ----------
    min_cv : float
        A node whose standard deviation is below this share of its absolute mean is a leaf. Use 0 for
        targets far from zero, such as years; a warning tells if it stops the tree at the root.
    min_samples_split : float
        The weight that a node needs to be split.
    min_samples_leaf : float
        The weight that at least two branches of a split must have.
    max_depth : int, optional
        The most splits on any path.
    categorical : list or "all", optional
        Further columns to split by value, by name or position. Text, booleans, dates and categorical columns
        always are.
    max_bins : int or "auto"
        The most bins of a numeric column, from 2 to 65,535. "auto" keeps every distinct value in up to 65,535
        rows, and 255 bins in more.
    n_jobs : int, optional
        Threads; by default every core. The tree does not depend on it.

    Examples
    --------
    >>> import rulewood as rw
    >>> print(rw.SDRRegressor().fit({"km": [1, 2, 8, 9]}, [10, 12, 40, 42]).to_text())
    km<=5: 11 (2, std 1)
    km>5: 41 (2, std 1)
    """

    _name = "SDRRegressor"

    min_cv: float = 0.1
    min_samples_split: float = 4
    min_samples_leaf: float = 1
    max_depth: int | None = None
    categorical: Any = None
    max_bins: Bins = "auto"
    n_jobs: int | None = None

    def _fit(self, data: Dataset, recipe: Recipe, job: Job) -> Fitted:
        model = grow_model(data, recipe, job)
        std, size = float(model.tree.impurity[0]), abs(float(model.tree.mean[0]))
        if 0 < std < self.min_cv * size:
            warn(
                f"the tree is one leaf: the target's standard deviation is {std / size:.3g} of its mean, "
                f"which is below {option('min_cv')} ({self.min_cv:g}). Lower it, or set it to 0."
            )
        return model

    def _recipe(self) -> Recipe:
        least = check_number("min_samples_leaf", self.min_samples_leaf, strict=True)
        return Recipe(
            regression=True,
            min_leaf=least,
            min_split=max(2 * least, check_number("min_samples_split", self.min_samples_split)),
            min_cv=check_number("min_cv", self.min_cv),
        )


ALGORITHMS: dict[str, type[Learner]] = {
    "tree": TreeLearner,
    "rules": RuleSetLearner,
    "model": ModelTreeLearner,
    "id3": ID3Learner,
    "c45": C45Learner,
    "sdr": SDRLearner,
}


def load_model(path: str | os.PathLike[str], kinds: Iterable[type[Learner]] = ALGORITHMS.values()) -> Learner:
    """What `save` wrote, as one of `kinds`. Any other file, or a damaged or newer one, is refused."""
    try:
        name, parameters, model, counts = read_model(Path(path).read_bytes(), os.fspath(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    kind = next(kind for kind in kinds if kind._name == name)
    # A later release may add parameters, which change nothing about a tree that is already grown.
    known = inspect.signature(kind).parameters
    learner = kind(**{key: value for key, value in parameters.items() if key in known})
    try:
        learner._recipe()
    except InputError as error:
        raise InputError(f"{path} is a damaged model: {error} Save it again.") from None
    return learner._adopt(model, counts)
