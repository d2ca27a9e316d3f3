"""Stands in for `mlxtend.frequent_patterns`."""

from collections.abc import Sequence
from typing import Any

from rulewood._runtime.validation import check_choice, check_number
from rulewood.mlxtend._itemsets import ItemsetSearch
from rulewood.mlxtend._rules import METRICS, RuleSource

__all__ = ["apriori", "association_rules", "fpgrowth", "fpmax", "hmine"]


def apriori(
    df: Any,
    min_support: float = 0.5,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
    low_memory: bool = False,
    n_jobs: int | None = 1,
) -> Any:
    """Find the frequent itemsets of a one-hot frame, smaller ones first.

    Parameters
    ----------
    df : pandas.DataFrame
        A column for each item, dense or sparse, of True/False or 0/1. Any other cell is a `ValueError`.
    min_support : float, default 0.5
        The least share of rows that hold the itemset, above 0 and at most 1.
    use_colnames : bool, default False
        Give items as the names of columns, not their positions.
    max_len : int, optional
        The most items in an itemset.
    verbose : int, default 0
        Unless 0, show a progress bar.
    low_memory : bool, default False
        Accepted for compatibility; it changes nothing.
    n_jobs : int or None, default 1
        The number of threads, except that the default uses every core.

    Returns
    -------
    pandas.DataFrame
        `support` and `itemsets`, which holds frozensets.

    Examples
    --------
    >>> import pandas as pd
    >>> from rulewood.mlxtend import apriori
    >>> df = pd.DataFrame({"tea": [True, True, True], "milk": [True, True, False]})
    >>> [sorted(items) for items in apriori(df, use_colnames=True)["itemsets"]]
    [['tea'], ['milk'], ['milk', 'tea']]
    """
    threads = None if n_jobs == 1 else n_jobs
    return ItemsetSearch(min_support, max_len, verbose, n_jobs=threads).frame(df, use_colnames)


def fpgrowth(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """Find the frequent itemsets of a one-hot frame, which may have missing cells.

    Parameters
    ----------
    df : pandas.DataFrame
        A column for each item, dense or sparse, of True/False or 0/1. Any other cell is a `ValueError`.
    min_support : float, default 0.5
        The least share of rows that hold the itemset, above 0 and at most 1.
    null_values : bool, default False
        Allow NaN cells. Support is then over the rows that know each item.
    use_colnames : bool, default False
        Give items as the names of columns, not their positions.
    max_len : int, optional
        The most items in an itemset.
    verbose : int, default 0
        Unless 0, show a progress bar.

    Returns
    -------
    pandas.DataFrame
        `support` and `itemsets`, which holds frozensets.

    Examples
    --------
    >>> import pandas as pd
    >>> from rulewood.mlxtend import fpgrowth
    >>> df = pd.DataFrame({"tea": [True, True, True], "milk": [True, True, False]})
    >>> [sorted(items) for items in fpgrowth(df, use_colnames=True)["itemsets"]]
    [['tea'], ['milk'], ['milk', 'tea']]
    """
    search = ItemsetSearch(min_support, max_len, verbose)
    return _float_if_empty(search.frame(df, use_colnames, null_values=null_values))


def fpmax(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """Find the maximal itemsets of a one-hot frame: those that no larger frequent itemset holds.

    Parameters
    ----------
    df : pandas.DataFrame
        A column for each item, dense or sparse, of True/False or 0/1. Any other cell is a `ValueError`.
    min_support : float, default 0.5
        The least share of rows that hold the itemset, above 0 and at most 1.
    null_values : bool, default False
        Allow NaN cells. Support is then over the rows that know each item.
    use_colnames : bool, default False
        Give items as the names of columns, not their positions.
    max_len : int, optional
        The most items in an itemset.
    verbose : int, default 0
        Unless 0, show a progress bar.

    Returns
    -------
    pandas.DataFrame
        `support` and `itemsets`, which holds frozensets.

    Examples
    --------
    >>> import pandas as pd
    >>> from rulewood.mlxtend import fpmax
    >>> df = pd.DataFrame({"tea": [True, True, True], "milk": [True, True, False]})
    >>> [sorted(items) for items in fpmax(df, use_colnames=True)["itemsets"]]
    [['milk', 'tea']]
    """
    search = ItemsetSearch(min_support, max_len, verbose, kind="maximal")
    return _float_if_empty(search.frame(df, use_colnames, null_values=null_values))


def hmine(
    df: Any,
    min_support: float = 0.5,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """Find the frequent itemsets of a one-hot frame, depth first.

    Parameters
    ----------
    df : pandas.DataFrame
        A column for each item, dense or sparse, of True/False or 0/1. Any other cell is a `ValueError`.
    min_support : float, default 0.5
        The least share of rows that hold the itemset, above 0 and at most 1.
    use_colnames : bool, default False
        Give items as the names of columns, not their positions.
    max_len : int, optional
        The most items in an itemset.
    verbose : int, default 0
        Unless 0, show a progress bar.

    Returns
    -------
    pandas.DataFrame
        `support`, of dtype object as in mlxtend, and `itemsets`, which holds frozensets.

    Examples
    --------
    >>> import pandas as pd
    >>> from rulewood.mlxtend import hmine
    >>> df = pd.DataFrame({"tea": [True, True, True], "milk": [True, True, False]})
    >>> [sorted(items) for items in hmine(df, use_colnames=True)["itemsets"]]
    [['tea'], ['milk', 'tea'], ['milk']]
    """
    search = ItemsetSearch(min_support, max_len, verbose)
    return _float_if_empty(search.frame(df, use_colnames, by_size=False).astype(object))


def association_rules(
    df: Any,
    num_itemsets: int | None = 1,
    df_orig: Any = None,
    null_values: bool = False,
    metric: str = "confidence",
    min_threshold: float = 0.8,
    support_only: bool = False,
    return_metrics: Sequence[str] = METRICS,
) -> Any:
    """Find the rules of a frame of frequent itemsets.

    Parameters
    ----------
    df : pandas.DataFrame
        `support` and `itemsets`. An empty frame is a `ValueError`, and a missing subset a `KeyError`.
    num_itemsets : int, default 1
        The number of rows of the one-hot frame.
    df_orig : pandas.DataFrame, optional
        The one-hot frame.
    null_values : bool, default False
        Allow for its NaN cells. Without `df_orig` and `num_itemsets` this is a `TypeError`.
    metric : str, default "confidence"
        The metric to filter by.
    min_threshold : float, default 0.8
        The least value of that metric.
    support_only : bool, default False
        Filter by support and leave the other metrics NaN, which needs no subset to be in `df`.
    return_metrics : sequence of str
        The metrics to return; by default all.

    Returns
    -------
    pandas.DataFrame
        `antecedents` and `consequents`, which hold frozensets, and then the metrics.

    Examples
    --------
    >>> import pandas as pd
    >>> from rulewood.mlxtend import apriori, association_rules
    >>> df = pd.DataFrame({"tea": [True, True, True], "milk": [True, True, False]})
    >>> association_rules(apriori(df, use_colnames=True))["antecedents"].tolist()
    [frozenset({'milk'})]
    """
    if null_values and (df_orig is None or num_itemsets in (None, 1)):
        raise TypeError("null_values=True needs df_orig, the one-hot frame, and num_itemsets, its length.")
    n_rows = 1 if num_itemsets is None else check_number("num_itemsets", num_itemsets, strict=True)
    source = RuleSource(df, n_rows, df_orig if null_values else None)
    if support_only:
        return source.rules_by_support(min_threshold, return_metrics)
    return source.rules(check_choice("metric", metric, METRICS), min_threshold, return_metrics)


def _float_if_empty(itemsets: Any) -> Any:
    """Those are the dtypes of an empty result in mlxtend, but for `apriori`."""
    return itemsets if len(itemsets) else itemsets.astype(float)
