"""The three textbook estimators."""

from dataclasses import dataclass
from typing import Any, Literal

from rulewood._runtime.errors import option, warn
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_flag, check_number
from rulewood._trees.classifiers import checked_confidence
from rulewood._trees.dataset import Dataset
from rulewood._trees.estimators.base import Bins, ClassLearner, NodeLearner
from rulewood._trees.growing import Recipe, grow_model, training_counts
from rulewood._trees.models import LeafCounts, Schema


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

    def _fit(self, data: Dataset, recipe: Recipe, job: Job) -> tuple[Schema, LeafCounts]:
        model = grow_model(data, recipe, job)
        std, size = float(model.tree.impurity[0]), abs(float(model.tree.mean[0]))
        if 0 < std < self.min_cv * size:
            warn(
                f"the tree is one leaf: the target's standard deviation is {std / size:.3g} of its mean, "
                f"which is below {option('min_cv')} ({self.min_cv:g}). Lower it, or set it to 0."
            )
        return model, training_counts(model, data, job)

    def _recipe(self) -> Recipe:
        least = check_number("min_samples_leaf", self.min_samples_leaf, strict=True)
        return Recipe(
            regression=True,
            min_leaf=least,
            min_split=max(2 * least, check_number("min_samples_split", self.min_samples_split)),
            min_cv=check_number("min_cv", self.min_cv),
        )
