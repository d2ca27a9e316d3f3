"""mlxtend's one-hot frames as transactions, whose items are the positions of the columns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rulewood._loaders.onehot import from_onehot
from rulewood._runtime.arrays import Bools, Counts
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._runtime.optional_imports import require
from rulewood._transactions.sets import Sets

if TYPE_CHECKING:
    import pandas as pd
else:
    pd = require("pandas", extra="pandas")


def flags_of(df: Any) -> Any:
    """A frame without missing cells as a boolean matrix, sparse if the frame is."""
    _check_frame(df)
    if df.size and all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in df.dtypes):
        matrix = df.sparse.to_coo()
        _ones(matrix.data, nulls_allowed=False)
        return matrix.astype(bool)
    return _ones(df.to_numpy(), nulls_allowed=False)


class PartlyKnown:
    """A frame with missing cells, which counts the rows that hold some items and know some others."""

    def __init__(self, df: Any) -> None:
        _check_frame(df)
        self.held: Bools = _ones(df.to_numpy(), nulls_allowed=True)
        self.known: Bools = df.notna().to_numpy(dtype=bool)
        self._db = from_onehot(np.hstack([self.held, self.known]))

    def __len__(self) -> int:
        return len(self.held)

    def count(self, *, held: Sets | None = None, known: Sets | None = None) -> Counts:
        """Set by set, the rows with 1 in all columns of `held` and a value in all of `known`."""
        if known is not None:
            known = Sets(known.offsets, known.codes + np.int32(self.held.shape[1]))
        first, *others = (sets for sets in (held, known) if sets is not None)
        with Job("counting") as job:
            return self._db._count(first.union(others[0]) if others else first, job)


def _check_frame(df: object) -> None:
    if not isinstance(df, pd.DataFrame):
        raise InputError(
            f"expected a pandas DataFrame with a column per item, not {type(df).__name__}. "
            "TransactionEncoder makes its cells from lists of items."
        )


def _ones(cells: Any, *, nulls_allowed: bool) -> Bools:
    if cells.dtype == bool:
        return np.asarray(cells)
    missing = pd.isna(cells)
    if missing.any():
        if not nulls_allowed:
            raise InputError("the frame holds NaN values. Fill them, or use fpgrowth with null_values=True.")
        cells = np.where(missing, 0, cells)
    ones = cells == 1
    if (wrong := ~ones & (cells != 0)).any():
        raise InputError(
            f"the allowed values for a cell are True, False, 0 and 1, but one is {cells[wrong][0]}."
        )
    return np.asarray(ones)
