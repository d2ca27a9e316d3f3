"""What the estimators that hold trees share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._trees.committee import Committee
from rulewood._trees.dataset import Dataset
from rulewood._trees.estimators.estimator import Classifier, Estimator, wants_new_counts
from rulewood._trees.export import node_tables
from rulewood._trees.fitting import grow_model, training_counts
from rulewood._trees.inputs.validate_y import encode_numbers, read_target
from rulewood._trees.leaf_rules import count_leaves, joined_counts, leaf_rules
from rulewood._trees.predict import Walk, member_nodes
from rulewood._trees.tree import LeafCounts, Model

Result = TypeVar("Result")


class BaseTree(Estimator):
    def _fit(self, data: Dataset, job: Job) -> tuple[Any, LeafCounts]:
        model = grow_model(data, replace(self._recipe(), max_depth=self._depth_limit()), job)
        return model, training_counts(model, data, job)

    def predict(self, X: Any) -> Array:
        """Predict a class or a number for each row.

        A value that a node never saw gets that node's own prediction.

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
        return self._walk(X, Walk.predictions)

    def apply(self, X: Any) -> Counts:
        """Find the node where each row stops: a leaf, or the first node with no branch for its value.

        Parameters
        ----------
        X : frame, dict of columns or 2D array
            The rows.

        Returns
        -------
        numpy.ndarray
            Each row's `node` in `node_table()`. For a committee it has a column for each tree.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"km": [1, 2, 8, 9]}, ["near", "near", "far", "far"])
        >>> model.apply({"km": [3, 7, None]}).tolist()
        [1, 2, 0]
        """
        if not isinstance(model := self._fitted(), Committee):
            return self._walk(X, Walk.nodes)
        with Job("predict", self.n_jobs) as job:
            return np.stack(member_nodes(model, X, job, type(self).__name__), axis=1)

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
        return max(int(each.tree.depth.max()) for each in self._trees())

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
        return sum(int(each.tree.is_leaf.sum()) for each in self._trees())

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
        return self._table(node_tables.node_table)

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
        return self._table(node_tables.split_table)

    def to_rules(self, X: Any = None, y: Any = None) -> Rules | pa.Table:
        """List a rule for each leaf. It counts the whole, unweighted rows that meet every condition.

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

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"km": [1, 2, 8]}, ["near", "near", "far"])
        >>> model.to_rules()["count"].tolist()
        [2, 1]
        """
        model = self._fitted()
        if not wants_new_counts(X, y):
            return leaf_rules(model, self._leaf_counts)
        reached = np.atleast_2d(self.apply(X).T)
        _, target = read_target(y, reached.shape[1])
        targets = encode_numbers(target) if model.classes is None else self._class_positions(target)
        counts = [count_leaves(*pair, targets) for pair in zip(self._trees(), reached, strict=True)]
        return leaf_rules(model, joined_counts(counts))

    def _trees(self) -> tuple[Model, ...]:
        return model.members if isinstance(model := self._fitted(), Committee) else (model,)

    def _table(self, make: Callable[[Model], pa.Table]) -> pa.Table:
        if not isinstance(model := self._fitted(), Committee):
            return make(model)
        tables = map(make, model.members)
        return pa.concat_tables(
            table.add_column(0, "tree", pa.array(np.full(len(table), at))) for at, table in enumerate(tables)
        )

    def _walk(self, X: Any, collect: Callable[[Walk], Result]) -> Result:
        model = self._fitted()
        with Job("predict", self.n_jobs) as job:
            return collect(Walk.of(model, X, job, type(self).__name__))


class BaseClassifier(Classifier, BaseTree):
    def predict_proba(self, X: Any) -> Floats:
        """Give the share of each class among the training rows where each row stops.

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
        return self._walk(X, Walk.probabilities)
