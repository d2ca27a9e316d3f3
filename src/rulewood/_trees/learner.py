"""What the estimators share: fitting, predicting, showing and saving.

A learner is an estimator without scikit-learn, which takes longer to import than most commands take to run.
The public classes, in `estimators.py`, add it.
"""

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa

from rulewood._columns.features import encode, learn_feature
from rulewood._io.frames import Column
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._trees.binning import MOST_BINS
from rulewood._trees.dataset import Dataset, Style
from rulewood._trees.export import json_model, sql, tables, text
from rulewood._trees.export.sql_dialects import Dialect
from rulewood._trees.growing import Recipe, grow_model
from rulewood._trees.inputs import encode_numbers, matched_rows, read_target, read_weights
from rulewood._trees.models import Committee, Fitted, LeafCounts, Model, Rows, RuleList

Bins = int | Literal["auto"]


class Learner:
    max_depth: int | None
    categorical: Any
    max_bins: Bins
    n_jobs: int | None
    _name: ClassVar[str]  # of the public class
    _style: ClassVar[Style] = "midpoints"

    def _recipe(self) -> Recipe:
        """The estimator's own parameters, checked."""
        raise NotImplementedError

    def _fit(self, data: Dataset, recipe: Recipe, job: Job) -> Fitted:
        return grow_model(data, recipe, job)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, counts: Any = None) -> Self:
        """Learn the model.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            A pandas, Polars, Arrow or DuckDB frame will do. Null and NaN are missing values.
        y : array or column
            A target for each row. None may be missing or infinite.
        sample_weight : array, optional
            How much each row matters; 0 leaves it out. `TreeClassifier`, `RuleSetClassifier` and
            `ModelTreeRegressor` scale the weights to sum to their effective sample size, so their scale
            changes nothing. The textbook trees count a weight of 2 as two rows, and rescale only weights
            that sum to 1.
        counts : array of whole numbers, optional
            How many times each row occurs, as in a frequency table; 0 leaves it out.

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
        recipe = replace(self._recipe(), max_depth=self._depth_limit())
        with Job("fit", self.n_jobs) as job:
            data = Dataset(
                X,
                y,
                sample_weight,
                job,
                regression=recipe.regression,
                style=self._style,
                categorical=self.categorical,
                max_bins=self._bin_limit(),
                exact_rows=self._exact_rows(),
                class_weight=getattr(self, "class_weight", None),
                costs=getattr(self, "costs", None),
                counts=counts,
            )
            model = self._fit(data, recipe, job)
            return self._adopt(model, _training_counts(model, data, job))

    def predict(self, X: Any) -> Array:
        """Predict a class or a number for each row.

        The class is the likeliest or, with `costs`, the one that should cost least. An equation's result is
        held to the range of its leaf's training targets, widened by a tenth at each end. A value that a
        node never saw gets that node's own prediction.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            Columns are matched by name if both `X` and the training data have names, and else by position.

        Returns
        -------
        numpy.ndarray
            A prediction for each row.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"km": [1, 2, 8, 9]}, ["near", "near", "far", "far"])
        >>> model.predict({"km": [3, 7]}).tolist()
        ['near', 'far']
        """
        with Job("predict", self.n_jobs) as job:
            return self._fitted().predict(self._rows(X), job)

    def apply(self, X: Any) -> Counts:
        """Find where each row stops: at a leaf, at the first node with no branch for it, or at a rule.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            The rows.

        Returns
        -------
        numpy.ndarray
            Each row's `node` in `node_table()`. For a committee it has a column for each tree.
            For a rule set it is the position in `to_rules()`, and the number of rules stands for the default.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"km": [1, 2, 8, 9]}, ["near", "near", "far", "far"])
        >>> model.apply({"km": [3, 7, None]}).tolist()
        [1, 2, 0]
        """
        with Job("predict", self.n_jobs) as job:
            return self._fitted().stops(self._rows(X), job)

    def explain(self, X: Any) -> pa.Table:
        """Show the leaves or rules behind each row's prediction.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            Rows, as for `predict`.

        Returns
        -------
        pyarrow.Table
            A line for each leaf or rule that took part: `row` (its position in `X`), `conditions` (a list),
            `weight` (a row's weights sum to 1) and that part's `prediction`. A row has several lines in a
            committee, and where C4.5 meets a missing value. Linear leaves add their `equation`, and
            `capped`: whether a number, or the result, was held to the range that the leaf knows.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"heat": [20, 22, 30, 31]}, ["go", "go", "stay", "stay"])
        >>> model.explain({"heat": [35]}).to_pylist()
        [{'row': 0, 'conditions': ['heat>26'], 'weight': 1.0, 'prediction': 'stay'}]
        """
        with Job("predict", self.n_jobs) as job:
            return tables.explain(self._fitted(), self._rows(X), job)

    def to_rules(self, X: Any = None, y: Any = None) -> Rules | pa.Table:
        """List a rule for each leaf, or a rule set's rules in their order, without the default.

        Each counts the whole, unweighted rows that meet it, whether or not an earlier rule decides them.

        Parameters
        ----------
        X : frame, dict of columns or 2D array, optional
            Rows to count on; by default the training rows.
        y : array or column, optional
            Their targets.

        Returns
        -------
        Rules or pyarrow.Table
            `Rules` for a classifier; for a regressor, a table of `antecedent`, `count`, `mean` and `std`.
            Linear leaves add their `equation`.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"km": [1, 2, 8]}, ["near", "near", "far"])
        >>> model.to_rules()["count"].tolist()
        [2, 1]
        """
        model = self._fitted()
        if (X is None) != (y is None):
            raise InputError("to_rules needs both X and y, or neither to count on the training rows.")
        return tables.leaf_rules(model, self._leaf_counts if X is None else self._counts_on(self._rows(X), y))

    def to_text(self, *, max_depth: int | None = None) -> str:
        """Write the model as lines of text.

        Parameters
        ----------
        max_depth : int, optional
            The most levels of a tree to show.

        Returns
        -------
        str
            A leaf or rule reads `yes (5/1)`: 5 training rows, 1 of them of another class. In regression it
            reads `46.25 (4, std 3.49)`, or gives its equation with its rows and their RMSE.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"heat": [20, 22, 30, 31]}, ["go", "go", "stay", "stay"])
        >>> print(model.to_text())
        heat<=26: go (2)
        heat>26: stay (2)
        """
        depth = None if max_depth is None else check_integer("max_depth", max_depth, least=0)
        return text.to_text(self._fitted(), depth)

    def to_dot(self) -> str:
        """Write the model as a graph for Graphviz.

        Returns
        -------
        str
            The graph in the DOT language.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"heat": [20, 22, 30, 31]}, ["go", "go", "stay", "stay"])
        >>> model.to_dot().splitlines()[-2]
        '  0 -> 2 [label="heat>26"];'
        """
        return text.to_dot(self._fitted())

    def to_sql(self, *, dialect: Dialect, probability_of: Any = None) -> str:
        """Write the model as one SQL expression that predicts as `predict` does.

        Parameters
        ----------
        dialect : {"sqlite", "duckdb", "postgresql", "mysql", "spark", "ansi"}
            The database. `"ansi"` is for any other that reads double quotes as names; it does not treat
            NaN as missing, and compares text by the column's collation.
        probability_of : class, optional
            Give this class's probability, in place of the predicted class.

        Returns
        -------
        str
            An expression over the columns that the model uses, for a `SELECT`.

        Raises
        ------
        LimitError
            If a tree is more than 500 levels deep, or the text would pass 200 million characters.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"heat": [20, 22, 30, 31]}, ["go", "go", "stay", "stay"])
        >>> print(model.to_sql(dialect="mysql", probability_of="go"))
        CASE
          WHEN `heat` <= 26.0e0 THEN 1.0e0
          WHEN `heat` > 26.0e0 THEN 0.0e0
          ELSE 0.5e0
        END
        """
        return sql.to_sql(self._fitted(), dialect, probability_of)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `rulewood.load`. It holds no value of a column that it does not use.

        Parameters
        ----------
        path : str or path
            The file. If writing fails, a file that is already there is kept.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"heat": [20, 22, 30, 31]}, ["go", "go", "stay", "stay"])
        >>> model.save("model.json")
        >>> rw.load("model.json").predict({"heat": [35]}).tolist()
        ['stay']
        """
        saved = json_model.model_text(self._name, self._parameters(), self._fitted(), self._leaf_counts)
        with replacing(path) as draft:
            draft.write_bytes(saved.encode())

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
        return self._fitted().importances()

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _adopt(self, model: Fitted, leaf_counts: LeafCounts) -> Self:
        self._model, self._leaf_counts = model, leaf_counts
        self.n_features_in_ = len(model.features)
        if model.named:
            self.feature_names_in_ = np.array([feature.name for feature in model.features], dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if model.classes is not None:
            self.classes_ = model.classes
        return self

    def _fitted(self) -> Fitted:
        return self._model

    def _rows(self, X: Any) -> Rows:
        return matched_rows(self._fitted(), X, type(self).__name__)

    def _counts_on(self, rows: Rows, y: Any) -> LeafCounts:
        model, (_, target) = self._model, read_target(y, rows.n_rows)
        targets = encode_numbers(target) if model.classes is None else self._class_positions(target)
        with Job("count", self.n_jobs) as job:
            return LeafCounts.joined([part.count(rows, targets, job) for part in model.parts])

    def _class_positions(self, target: Column) -> Array:
        """Each target's place in `classes_`, or -1."""
        model = self._model
        feature, codes = learn_feature(model.target, pa.array(model.classes), categorical=True)
        positions = np.full(feature.missing_key + 2, -1)
        positions[codes] = np.arange(len(codes))
        return positions[encode(feature, target)]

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


def _training_counts(model: Fitted, data: Dataset, job: Job) -> LeafCounts:
    """A tree's nodes have them already, if each row weighed 1 and went down one branch."""

    def count(part: Model | RuleList) -> LeafCounts:
        if (
            isinstance(part, Model)
            and data.importance is None
            and not (part.shares_missing and data.has_missing)
        ):
            return part.counts_in_nodes()
        return part.count(data.rows, data.targets, job, data.counts)

    return LeafCounts.joined([count(part) for part in model.parts])


class ClassLearner(Learner):
    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class, from the training rows that stopped at the same place.

        In `TreeClassifier` and `RuleSetClassifier` those of a small leaf or rule are smoothed.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            The rows.

        Returns
        -------
        numpy.ndarray
            A row for each row, and a column for each of `classes_`.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"sky": ["sun", "sun", "rain"]}, ["yes", "no", "no"])
        >>> model.predict_proba({"sky": ["sun"]}).tolist()
        [[0.5, 0.5]]
        """
        with Job("predict", self.n_jobs) as job:
            return self._fitted().predict_proba(self._rows(X), job)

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
        right = self._class_positions(read_target(y, len(predicted))[1]) == self._class_positions(
            pa.array(predicted)
        )
        return float(np.average(right, weights=read_weights(sample_weight, len(right))))


class NodeLearner(Learner):
    """A learner of one tree or several, whose nodes can be listed."""

    _fitted: Callable[[], Model | Committee]

    def get_depth(self) -> int:
        """Count the splits on the longest path.

        Returns
        -------
        int
            0 for a tree that is one leaf.

        Examples
        --------
        >>> import rulewood as rw
        >>> rw.ID3Classifier().fit({"km": [1, 2, 3]}, ["a", "b", "c"]).get_depth()
        2
        """
        return max(int(each.tree.depth.max()) for each in self._fitted().parts)

    def get_n_leaves(self) -> int:
        """Count the leaves. Each holds training rows: there are no empty ones.

        Returns
        -------
        int
            For a committee, the leaves of all its trees.

        Examples
        --------
        >>> import rulewood as rw
        >>> rw.ID3Classifier().fit({"km": [1, 2, 3]}, ["a", "b", "c"]).get_n_leaves()
        3
        """
        return sum(int(each.tree.is_leaf.sum()) for each in self._fitted().parts)

    def node_table(self) -> pa.Table:
        """List the nodes, the root first and each node before its branches.

        Returns
        -------
        pyarrow.Table
            `node`, `parent` and `condition` (null at the root), `count` (training weight), `prediction`,
            then `count_<class>` and `entropy`, or `std` and `cv`, and lastly `depth` and `leaf`.
            A committee's table starts with `tree`.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"km": [1, 2, 8, 9]}, ["near", "near", "far", "far"])
        >>> model.node_table()["condition"].to_pylist()
        [None, 'km<=5', 'km>5']
        """
        return tables.of_each_tree(tables.node_table, self._fitted())

    def split_table(self) -> pa.Table:
        """List, for each node that splits, the best split on each column that had one.

        Returns
        -------
        pyarrow.Table
            `node`, `column`, `threshold` (null for categories), `score` and `chosen`. The score is the
            information gain in bits, the gain ratio or the standard deviation reduction, as it stood in
            growing. A committee's table starts with `tree`.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"km": [1, 2, 8, 9]}, ["near", "near", "far", "far"])
        >>> model.split_table().to_pylist()
        [{'node': 0, 'column': 'km', 'threshold': 5.0, 'score': 1.0, 'chosen': True}]
        """
        return tables.of_each_tree(tables.split_table, self._fitted())
