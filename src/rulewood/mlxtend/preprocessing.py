"""Stands in for the encoder of `mlxtend.preprocessing`."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

__all__ = ["TransactionEncoder"]


class TransactionEncoder(TransformerMixin, BaseEstimator):
    """Turns lists of items into a boolean matrix with a column per item, and back.

    After `fit`, `columns_` lists the items in sorted order and `columns_mapping_` gives each one's column.
    """

    def fit(self, X: Iterable[Iterable[Any]]) -> Self:
        """Learn the items of the transactions `X`."""
        self.columns_ = sorted(set(chain.from_iterable(X)))
        self.columns_mapping_ = {item: column for column, item in enumerate(self.columns_)}
        return self

    def transform(self, X: Iterable[Iterable[Any]], sparse: bool = False) -> Any:
        """A boolean array, or a CSR matrix if `sparse`. An item that `fit` did not see is a `KeyError`."""
        check_is_fitted(self)
        baskets = list(map(tuple, X))
        offsets = np.append(0, np.cumsum(np.fromiter(map(len, baskets), np.int64, len(baskets))))
        columns = np.fromiter(map(self.columns_mapping_.__getitem__, chain.from_iterable(baskets)), np.int64)
        matrix = csr_matrix(
            (np.ones(len(columns), bool), columns, offsets), (len(baskets), len(self.columns_))
        )
        if not sparse:
            return matrix.toarray()
        matrix.sum_duplicates()
        return matrix

    def fit_transform(self, X: Iterable[Iterable[Any]], sparse: bool = False) -> Any:
        """`fit`, then `transform`."""
        baskets = list(X) if isinstance(X, Iterator) else X
        return self.fit(baskets).transform(baskets, sparse=sparse)

    def inverse_transform(self, array: Any) -> list[list[Any]]:
        """The items of each row of a dense or sparse matrix."""
        check_is_fitted(self)
        if not (issparse(array) or len(array)):
            return []
        matrix = csr_matrix(array != 0 if issparse(array) else np.asarray(array, bool)).sorted_indices()
        items = list(map(self.columns_.__getitem__, matrix.indices.tolist()))
        return [items[start:stop] for start, stop in pairwise(matrix.indptr.tolist())]

    def get_feature_names_out(self, input_features: object = None) -> Any:
        """The items, as an array; with it, `set_output(transform="pandas")` names the columns."""
        check_is_fitted(self)
        return np.fromiter(self.columns_, object, len(self.columns_))
