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
    """Turn lists of items into a boolean matrix with a column per item, and back.

    Attributes
    ----------
    columns_ : list
        The items, in sorted order.
    columns_mapping_ : dict
        The column of each item.

    Examples
    --------
    >>> from rulewood.mlxtend import TransactionEncoder
    >>> encoder = TransactionEncoder().fit([["tea", "milk"], ["tea"]])
    >>> encoder.columns_
    ['milk', 'tea']
    """

    def fit(self, X: Iterable[Iterable[Any]]) -> Self:
        """Learn the items.

        Parameters
        ----------
        X : iterable of iterables
            The transactions.

        Returns
        -------
        TransactionEncoder
            This encoder.

        Examples
        --------
        >>> from rulewood.mlxtend import TransactionEncoder
        >>> encoder = TransactionEncoder().fit([["tea", "milk"], ["tea"]])
        >>> encoder.columns_mapping_
        {'milk': 0, 'tea': 1}
        """
        self.columns_ = sorted(set(chain.from_iterable(X)))
        self.columns_mapping_ = {item: column for column, item in enumerate(self.columns_)}
        return self

    def transform(self, X: Iterable[Iterable[Any]], sparse: bool = False) -> Any:
        """Encode transactions. An item that `fit` did not see is a `KeyError`.

        Parameters
        ----------
        X : iterable of iterables
            The transactions.
        sparse : bool, default False
            Return a sparse matrix.

        Returns
        -------
        numpy.ndarray or scipy.sparse.csr_matrix
            Booleans, with a row for each transaction and a column for each item.

        Examples
        --------
        >>> from rulewood.mlxtend import TransactionEncoder
        >>> encoder = TransactionEncoder().fit([["tea", "milk"], ["tea"]])
        >>> encoder.transform([["milk"]]).tolist()
        [[True, False]]
        """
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
        """Learn the items, and encode the same transactions.

        Parameters
        ----------
        X : iterable of iterables
            The transactions.
        sparse : bool, default False
            Return a sparse matrix.

        Returns
        -------
        numpy.ndarray or scipy.sparse.csr_matrix
            Booleans, with a row for each transaction and a column for each item.

        Examples
        --------
        >>> from rulewood.mlxtend import TransactionEncoder
        >>> TransactionEncoder().fit_transform([["tea", "milk"], ["tea"]]).tolist()
        [[True, True], [False, True]]
        """
        baskets = list(X) if isinstance(X, Iterator) else X
        return self.fit(baskets).transform(baskets, sparse=sparse)

    def inverse_transform(self, array: Any) -> list[list[Any]]:
        """Decode a matrix into lists of items.

        Parameters
        ----------
        array : array-like or sparse matrix
            A column for each item.

        Returns
        -------
        list of lists
            The items of each row.

        Examples
        --------
        >>> from rulewood.mlxtend import TransactionEncoder
        >>> encoder = TransactionEncoder().fit([["tea", "milk"], ["tea"]])
        >>> encoder.inverse_transform([[0, 1]])
        [['tea']]
        """
        check_is_fitted(self)
        if not (issparse(array) or len(array)):
            return []
        matrix = csr_matrix(array != 0 if issparse(array) else np.asarray(array, bool)).sorted_indices()
        items = list(map(self.columns_.__getitem__, matrix.indices.tolist()))
        return [items[start:stop] for start, stop in pairwise(matrix.indptr.tolist())]

    def get_feature_names_out(self, input_features: object = None) -> Any:
        """Name the columns, as `set_output(transform="pandas")` needs.

        Parameters
        ----------
        input_features : object, optional
            Ignored.

        Returns
        -------
        numpy.ndarray
            The items.

        Examples
        --------
        >>> from rulewood.mlxtend import TransactionEncoder
        >>> encoder = TransactionEncoder().fit([["tea", "milk"], ["tea"]])
        >>> encoder.get_feature_names_out().tolist()
        ['milk', 'tea']
        """
        check_is_fitted(self)
        return np.fromiter(self.columns_, object, len(self.columns_))
