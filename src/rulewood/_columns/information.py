"""The textbook quantities behind a split: entropy, information gain and standard deviation reduction."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from rulewood._runtime.arrays import Array, Floats
from rulewood._runtime.errors import InputError


def entropy(counts: ArrayLike) -> float:
    """Compute the entropy of a node.

    Parameters
    ----------
    counts : list of float
        Each class's count, weight or share. None may be negative, and one must be above 0.

    Returns
    -------
    float
        The entropy in bits.

    Examples
    --------
    >>> import rulewood as rw
    >>> round(rw.entropy([9, 5]), 3)
    0.94
    """
    return float(entropies(_counts(counts, 1, "counts must be a list of class counts, such as [9, 5]")))


def information_gain(branch_counts: ArrayLike) -> float:
    """Compute the information gain of a split.

    Parameters
    ----------
    branch_counts : list of lists of float
        Each branch's class counts, with the classes in one order.

    Returns
    -------
    float
        The node's entropy less the weighted mean of its branches', in bits.

    Examples
    --------
    >>> import rulewood as rw
    >>> round(rw.information_gain([[21, 5], [8, 30]]), 3)
    0.266
    """
    wanted = "branch_counts must hold equally long lists of class counts, such as [[21, 5], [8, 30]]"
    table = _counts(branch_counts, 2, wanted)
    sizes = table.sum(axis=1)
    return max(0.0, float(entropies(table.sum(axis=0)) - sizes @ entropies(table) / sizes.sum()))


def sdr(groups: Iterable[ArrayLike]) -> float:
    """Compute the standard deviation reduction of a split.

    Parameters
    ----------
    groups : list of lists of float
        The targets in each branch.

    Returns
    -------
    float
        The population standard deviation of all targets, less the branches' own, weighted by their sizes.

    Examples
    --------
    >>> import rulewood as rw
    >>> round(rw.sdr([[8, 14, 11], [11, 19, 9], [18, 6]]), 3)
    0.32
    """
    wanted = "groups must hold a list of numbers for each branch, such as [[8, 14, 11], [18, 6]]"
    if not isinstance(groups, Iterable) or getattr(groups, "ndim", 1) == 0:
        raise InputError(f"{wanted}.")
    branches = [values for group in groups if len(values := _finite(group, 1, wanted))]
    if not branches:
        raise InputError(f"{wanted}; these hold none.")
    whole = np.concatenate(branches)
    unit = safe_unit(whole)
    left = sum(len(part) * (part / unit).std() for part in branches) / len(whole)
    return max(0.0, float((whole / unit).std() - left)) * unit


def safe_unit(values: Floats) -> float:
    """A power of two to divide the values by, if their squares would overflow or underflow."""
    largest = max(values.max(), -values.min())
    return 1 if largest == 0 or 1e-50 < largest < 1e50 else 2.0 ** (math.frexp(largest)[1] - 1)


def entropies(counts: Array) -> Floats:
    """The entropy in bits along the last axis, unchecked; 0 where all counts are 0."""
    totals = counts.sum(axis=-1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    return 0.0 - (shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)


def _finite(values: ArrayLike, dimensions: int, wanted: str) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{wanted}.") from None
    if array.ndim != dimensions:
        raise InputError(f"{wanted}.")
    if not np.isfinite(array).all():
        raise InputError(f"{wanted}; these hold NaN or infinity.")
    return array


def _counts(values: ArrayLike, dimensions: int, wanted: str) -> Floats:
    counts = _finite(values, dimensions, wanted)
    if (counts < 0).any() or not counts.any():
        raise InputError(f"{wanted}; none may be negative, and one must be above 0.")
    return counts / safe_unit(counts)
