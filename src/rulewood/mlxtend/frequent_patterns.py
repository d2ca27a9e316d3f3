"""Stands in for `mlxtend.frequent_patterns`."""

from collections.abc import Sequence
from typing import Any

from rulewood._runtime.validation import check_choice, check_number
from rulewood.mlxtend._itemsets import ItemsetSearch
from rulewood.mlxtend._metrics import METRICS
from rulewood.mlxtend._rules import RuleSource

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
    """The frequent itemsets of a one-hot frame, as a frame of `support` and `itemsets` (frozensets).

    `df` has a column per item, dense or sparse, of True/False or 0/1. Itemsets hold the positions of
    columns, or their names with `use_colnames`, and have at most `max_len` items. Smaller ones come first.
    `verbose` shows a progress bar, `low_memory` changes nothing, and the default `n_jobs` uses every core.
    Raises `ValueError` for any other cell, or a `min_support` outside (0, 1].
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
    """As `apriori`. With `null_values` a cell may be NaN; support is over the rows that know each item."""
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
    """As `fpgrowth`, but only the maximal itemsets: those that no larger frequent itemset holds."""
    search = ItemsetSearch(min_support, max_len, verbose, kind="maximal")
    return _float_if_empty(search.frame(df, use_colnames, null_values=null_values))


def hmine(
    df: Any,
    min_support: float = 0.5,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """As `apriori`, in the form of mlxtend's `hmine`: depth first, and with `support` of dtype object."""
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
    """The rules of a frame of frequent itemsets whose `metric` is at least `min_threshold`.

    The result has `antecedents` and `consequents` (frozensets), then the columns in `return_metrics`.
    `support_only` filters by support and leaves the other metrics NaN; without it, an itemset whose
    subsets are not all in `df` is a `KeyError`. With `null_values`, give the one-hot frame as `df_orig`
    and its number of rows as `num_itemsets`, or it is a `TypeError`. An empty `df` is a `ValueError`.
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
