"""Mining every rule that passes given thresholds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rulewood._kernels.mining.nodes import Exceeded
from rulewood._results.tables import Rules
from rulewood._runtime.errors import by_interface, option
from rulewood._runtime.job import Job
from rulewood._search.candidates import RuleColumns, as_table, has_enough_lift, passes_the_rest
from rulewood._search.limits import (
    MAX_RESULTS,
    IntermediateExceeded,
    explaining_limits,
    new_budget,
    working_limit,
)
from rulewood._search.queries import Items, RuleQuery, least_count
from rulewood._search.ranking import Cutoffs
from rulewood._search.rule_search import RuleSearch, Span
from rulewood._search.rule_splitting import Splitter
from rulewood._search.top_k import why_no_rule
from rulewood._transactions.countable import Countable, check_countable

_FEW_ITEMSETS = 1_000_000
# Past this many, a search that prunes by the thresholds, and holds no itemsets, is the better one.
_MANY_ITEMSETS = 10_000_000
_SHORT_SIZE = 4
_DENSE_SHARE = 0.1


def mine_rules(
    db: Countable,
    *,
    min_support: float | None = None,
    min_count: int | None = None,
    min_confidence: float = 0,
    min_lift: float = 0,
    max_size: int | None = None,
    max_consequent: int | None = 1,
    antecedent_items: Items = None,
    consequent_items: Items = None,
    across: str | None = None,
    within: str | None = None,
    non_redundant: bool = False,
    adjust: str | Sequence[str] | None = None,
    distinct: str | None = None,
    min_distinct: int = 1,
    max_results: int = MAX_RESULTS,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Find every rule whose reported measures are at least the thresholds.

    Give either `min_support` or `min_count`. Both sides of a rule hold at least one item. On transactions
    with values, the rules gain `basket_value`, `items_value` and `consequent_value`.

    Parameters
    ----------
    db : Transactions
        The transactions to search.
    min_support : float, optional
        The least share of transactions that hold the whole rule.
    min_count : int, optional
        The least number of them.
    min_confidence : float, default 0
        The least confidence.
    min_lift : float, default 0
        The least lift; with `adjust`, the least adjusted lift.
    max_size : int, optional
        The most items on both sides together.
    max_consequent : int or None, default 1
        The most items in a consequent; None allows any number.
    antecedent_items : item or iterable of items, optional
        The only items that an antecedent may hold.
    consequent_items : item or iterable of items, optional
        The only items that a consequent may hold.
    across : str, optional
        An item attribute, of which no antecedent item may share its value with a consequent item.
    within : str, optional
        An item attribute, of which all the rule's items must share one value.
    non_redundant : bool, default False
        Keep a rule only if it is more confident than with any part of its antecedent, or none.
    adjust : str or list of str, optional
        `"basket_size"` or kept columns. Only transactions that agree in them are compared, which adds
        `expected_count`, `adjusted_lift` and `adjusted_leverage`.
    distinct : str, optional
        A kept column, such as the customer. Adds `distinct_count`, the number of its values among the
        rule's transactions.
    min_distinct : int, default 1
        The least `distinct_count`.
    max_results : int, default 50_000_000
        The most rules to return rather than raise `LimitError`.
    n_jobs : int, optional
        The number of threads; by default one for each core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Rules
        The rules, in an order that does not depend on `n_jobs`.

    Raises
    ------
    LimitError
        If there are more than `max_results`, or they would not fit in memory.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "milk"], ["tea", "milk"], ["tea", "jam"], ["coffee"]])
    >>> rules = rw.mine_rules(db, min_count=2, min_confidence=0.8)
    >>> rules["antecedent"].tolist(), rules["consequent"].tolist()
    ([['milk']], [['tea']])
    """
    options = dict(locals())
    db = check_countable(db)
    count = least_count(min_support, min_count, len(db))
    query = RuleQuery.checked(db, options)
    advice = (
        f"Use a higher {option('min_support')} or {option('min_count')}, or a lower {option('max_size')}. "
        + by_interface(
            'top_rules finds the best rules without a support, and mine_itemsets(kind="closed")',
            "--top K finds the best rules without a support, and `rulewood itemsets --kind closed`",
        )
        + " sums up the data in fewer rows."
    )
    with Job("mining", n_jobs, progress) as job, explaining_limits("rules", query.max_results, advice):
        rules = _all_rules(db, query, count, job)
        table = as_table(db, rules, query, query.settings(db, mine_rules, options), job)
        return table if len(table) else table._with_origin(remark=why_no_rule(db, count, job))


def _all_rules(db: Countable, query: RuleQuery, min_count: int, job: Job) -> RuleColumns:
    if (
        query.items.limits_pairs
        or query.min_adjusted_lift
        or (query.non_redundant and _is_dense(db, min_count))
    ):
        return _by_antecedents(db, query, min_count, job)
    if not (query.min_confidence or query.min_plain_lift or query.non_redundant):
        return _by_itemsets(db, query, min_count, working_limit(query.max_results), job)
    with suppress(IntermediateExceeded):
        return _by_itemsets(db, query, min_count, _MANY_ITEMSETS, job)
    return _by_antecedents(db, query, min_count, job)


def _is_dense(db: Countable, min_count: int) -> bool:
    """Few itemsets are then generators, as the antecedent of a non-redundant rule is."""
    counts = db._item_counts[db._item_counts >= min_count]
    return bool(counts.sum() > _DENSE_SHARE * len(db) * len(counts))


def _by_itemsets(db: Countable, query: RuleQuery, min_count: int, max_itemsets: int, job: Job) -> RuleColumns:
    def search(max_size: int, most: int) -> RuleColumns:
        return Splitter(db, replace(query, max_size=max_size), min_count, most, job).rules(query.max_results)

    if query.max_results < _FEW_ITEMSETS:
        with suppress(IntermediateExceeded):
            return search(query.max_size, _FEW_ITEMSETS)
        # The short rules alone often pass a low limit, which saves holding millions of itemsets.
        with suppress(IntermediateExceeded):
            for size in range(2, min(query.max_size, _SHORT_SIZE + 1)):
                search(size, _FEW_ITEMSETS)
    return search(query.max_size, max_itemsets)


def _by_antecedents(db: Countable, query: RuleQuery, min_count: int, job: Job) -> RuleColumns:
    cutoffs, budget = Cutoffs.none(None, len(db._vocabulary)), new_budget(0, job)
    parts, branches, n_rules = [], [np.empty(0, np.int64)], 0
    for batch in RuleSearch(db, query, lambda: cutoffs, job).batches(
        Span(2, query.max_size, min_count, len(db))
    ):
        wanted = passes_the_rest(db, batch.rules, query, has_enough_lift(db, batch.rules, query, job), job)
        parts.append(batch.rules.where(wanted))
        branches.append(batch.branches[wanted])
        if (n_rules := n_rules + parts[-1].n_rules) > query.max_results:
            raise Exceeded("results")
        budget.spend(3 * parts[-1].nbytes)
    rules = RuleColumns.joined(parts)
    parts.clear()
    return job.run(lambda: rules.take(np.argsort(np.concatenate(branches), kind="stable")), cost=50 * n_rules)
