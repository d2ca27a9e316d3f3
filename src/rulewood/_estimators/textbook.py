"""The three textbook estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from rulewood._estimators.base import BaseClassifier, BaseTree
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.validation import check_choice, check_number
from rulewood._trees.growing import Recipe

_SHARED_PARAMETERS = """
    max_depth: the most splits on any path; None for no limit.
    categorical: further columns to split by value, as names or positions, or "all". Text, boolean, date and
        categorical columns always are; other numbers are cut at a threshold.
    max_bins: the most bins of a numeric column, from 2 to 65,535. "auto" tries every distinct value in up to
        65,535 rows, and 255 quantile bins in more.
    n_jobs: threads; None for every core. The tree does not depend on it.

    After `fit` there are `n_features_in_`, `feature_importances_`, `feature_names_in_` (if `X` had names)
    and, in a classifier, `classes_`. `print(model)` shows the tree.
    """


class ID3Classifier(BaseClassifier):
    """A classification tree that splits by information gain, with a branch for each value of a category.

    A missing value is a branch of its own. Growth stops where no split gains anything, and nothing is pruned.

    criterion: "gain" or "gain_ratio", by which columns are compared. A threshold is always chosen by gain.
    min_samples_leaf: the weight that at least two branches of a split must have.
    """

    __module__ = "rulewood"

    def __init__(
        self,
        *,
        criterion: str = "gain",
        min_samples_leaf: float = 1,
        max_depth: int | None = None,
        categorical: Any = None,
        max_bins: int | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.categorical = categorical
        self.max_bins = max_bins
        self.n_jobs = n_jobs

    def _recipe(self) -> Recipe:
        least = _least_weight("min_samples_leaf", self.min_samples_leaf)
        by_ratio = check_choice("criterion", self.criterion, ("gain", "gain_ratio")) == "gain_ratio"
        return Recipe(by_ratio=by_ratio, min_leaf=least, min_split=2 * least)


class C45Classifier(BaseClassifier):
    """C4.5 release 8: splits by gain ratio, then prunes by estimated errors.

    A row with a missing value goes down every branch, in proportion, in fitting and in predicting.

    pruning_confidence: above 0 and at most 0.5; lower prunes more.
    min_samples_leaf: the weight that at least two branches of a split must have.
    prune: whether to prune. Splits that mend no training error are removed either way.
    group_values: whether to merge a column's values into subsets, which often gives a smaller, better tree.
    """

    __module__ = "rulewood"
    _style = "values"

    def __init__(
        self,
        *,
        pruning_confidence: float = 0.25,
        min_samples_leaf: float = 2,
        prune: bool = True,
        group_values: bool = False,
        max_depth: int | None = None,
        categorical: Any = None,
        max_bins: int | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.pruning_confidence = pruning_confidence
        self.min_samples_leaf = min_samples_leaf
        self.prune = prune
        self.group_values = group_values
        self.max_depth = max_depth
        self.categorical = categorical
        self.max_bins = max_bins
        self.n_jobs = n_jobs

    def _recipe(self) -> Recipe:
        least = _least_weight("min_samples_leaf", self.min_samples_leaf)
        confidence = check_number("pruning_confidence", self.pruning_confidence, most=1, strict=True)
        if confidence > 0.5:
            raise InputError(
                f"pruning_confidence must be at most 0.5, not {confidence!r}; or set prune=False."
            )
        return Recipe(
            c45=True,
            by_ratio=True,
            groups=_flag("group_values", self.group_values),
            min_leaf=least,
            min_split=2 * least,
            confidence=confidence if _flag("prune", self.prune) else None,
        )


class SDRRegressor(RegressorMixin, BaseTree):
    """A regression tree that splits by standard deviation reduction, and predicts a leaf's mean.

    A category has a branch for each value, and a missing value is a branch of its own.

    min_cv: a node whose standard deviation is below this share of its absolute mean is a leaf. Use 0 for
        targets far from zero, such as years; a `RulewoodWarning` tells if it stops the tree at the root.
    min_samples_split: the weight that a node needs to be split.
    min_samples_leaf: the weight that at least two branches of a split must have.
    """

    __module__ = "rulewood"

    def __init__(
        self,
        *,
        min_cv: float = 0.1,
        min_samples_split: float = 4,
        min_samples_leaf: float = 1,
        max_depth: int | None = None,
        categorical: Any = None,
        max_bins: int | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.min_cv = min_cv
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.categorical = categorical
        self.max_bins = max_bins
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        tree = super().fit(X, y, sample_weight)._model.tree
        std, size = float(tree.impurity[0]), abs(float(tree.mean[0]))
        if 0 < std < self.min_cv * size:
            warn(
                f"the tree is one leaf: the target's standard deviation is {std / size:.3g} of its mean, "
                f"which is below min_cv ({self.min_cv:g}). Lower min_cv, or set it to 0."
            )
        return self

    fit.__doc__ = BaseTree.fit.__doc__

    def _recipe(self) -> Recipe:
        least = _least_weight("min_samples_leaf", self.min_samples_leaf)
        return Recipe(
            regression=True,
            min_leaf=least,
            min_split=max(2 * least, check_number("min_samples_split", self.min_samples_split)),
            min_cv=check_number("min_cv", self.min_cv),
        )


ESTIMATORS: dict[str, type[BaseTree]] = {"id3": ID3Classifier, "c45": C45Classifier, "sdr": SDRRegressor}

for _estimator in ESTIMATORS.values():
    _estimator.__doc__ = (_estimator.__doc__ or "").rstrip() + _SHARED_PARAMETERS


def _least_weight(name: str, value: object) -> float:
    return check_number(name, value, strict=True)


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
