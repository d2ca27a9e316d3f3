"""The methods that show a fitted model, or take it elsewhere."""

import html
import os
from typing import Any

import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._trees.export import explanations, json_model, sql, text_dot
from rulewood._trees.tree import LeafCounts


class Exports(BaseEstimator):
    n_jobs: int | None
    _model: Any
    _leaf_counts: LeafCounts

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
            committee, and where C4.5 meets a missing value. A tree with linear leaves adds `equation`.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"heat": [20, 22, 30, 31]}, ["go", "go", "stay", "stay"])
        >>> model.explain({"heat": [35]}).to_pylist()
        [{'row': 0, 'conditions': ['heat>26'], 'weight': 1.0, 'prediction': 'stay'}]
        """
        check_is_fitted(self)
        with Job("explain", self.n_jobs) as job:
            return explanations.explain(self._model, X, job, type(self).__name__)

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
        check_is_fitted(self)
        depth = None if max_depth is None else check_integer("max_depth", max_depth, least=0)
        return text_dot.to_text(self._model, depth)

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
        check_is_fitted(self)
        return text_dot.to_dot(self._model)

    def to_sql(self, *, dialect: str = "ansi") -> str:
        """Write the model as one SQL expression that predicts as `predict` does.

        Parameters
        ----------
        dialect : {"ansi", "sqlite", "duckdb", "postgresql", "mysql", "spark"}
            The database. Name yours: `"ansi"` does not treat NaN as missing, compares text by the column's
            collation, and stops a C4.5 row at the first node that finds its value missing.

        Returns
        -------
        str
            An expression over the columns that the model was fitted on, for a `SELECT`.

        Raises
        ------
        LimitError
            If a tree is more than 500 levels deep, or the text would pass 200 million characters.

        Examples
        --------
        >>> import rulewood as rw
        >>> model = rw.ID3Classifier().fit({"heat": [20, 22, 30, 31]}, ["go", "go", "stay", "stay"])
        >>> print(model.to_sql(dialect="sqlite"))
        CASE
          WHEN `heat` <= 26.0 THEN 'go'
          WHEN `heat` > 26.0 THEN 'stay'
          ELSE 'go'
        END
        """
        check_is_fitted(self)
        return sql.to_sql(self._model, dialect)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `rulewood.load`.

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
        check_is_fitted(self)
        json_model.write_model(path, type(self), self.get_params(), self._model, self._leaf_counts)

    def __str__(self) -> str:
        return f"{self!r}\n{text_dot.preview(self._model)}" if hasattr(self, "_model") else repr(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "_model"):
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": str(self), "text/html": f"<pre>{html.escape(str(self))}</pre>"}
