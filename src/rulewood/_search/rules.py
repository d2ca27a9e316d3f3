"""Mining every rule that passes given thresholds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rulewood._kernels.mining.nodes import Exceeded
from rulewood._kernels.mining.splitting import RuleBatch
from rulewood._results.tables import Rules
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools
from rulewood._runtime.errors import option
from rulewood._runtime.job import Job
from rulewood._search.candidates import (
    Cutoffs,
    RuleColumns,
    adjusted_ceilings,
    as_table,
    has_enough_distinct,
    has_enough_lift,
    passes_the_rest,
)
from rulewood._search.frequent import hashed, task_spans
from rulewood._search.itemsets import find_itemsets
from rulewood._search.queries import (
    ANY_SIZE,
    BYTES_PER_HASHED_SET,
    MAX_RESULTS,
    Frequent,
    IntermediateExceeded,
    Items,
    ItemsetQuery,
    RuleQuery,
    check_memory,
    explaining_limits,
    intermediate,
    least_count,
    new_budget,
    working_limit,
)
from rulewood._search.rule_search import RuleSearch, Span
from rulewood._search.top_k import why_no_rule
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.sets import Sets

_SHORT_SIZE = 4
_NANOSECONDS_PER_CODE = 100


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
        f"{option('top_rules')} finds the best rules without a support, and closed itemsets sum up the data "
        "in fewer rows."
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
        return _by_itemsets(db, query, min_count, tuning.MANY_ITEMSETS, job)
    return _by_antecedents(db, query, min_count, job)


def _is_dense(db: Countable, min_count: int) -> bool:
    """Few itemsets are then generators, as the antecedent of a non-redundant rule is."""
    counts = db._item_counts[db._item_counts >= min_count]
    return bool(counts.sum() > tuning.DENSE_SHARE * len(db) * len(counts))


def _by_itemsets(db: Countable, query: RuleQuery, min_count: int, max_itemsets: int, job: Job) -> RuleColumns:
    def search(max_size: int, most: int) -> RuleColumns:
        return _split_itemsets(db, replace(query, max_size=max_size), min_count, most, job)

    if query.max_results < tuning.FEW_ITEMSETS:
        with suppress(IntermediateExceeded):
            return search(query.max_size, tuning.FEW_ITEMSETS)
        # The short rules alone often pass a low limit, which saves holding millions of itemsets.
        with suppress(IntermediateExceeded):
            for size in range(2, min(query.max_size, _SHORT_SIZE + 1)):
                search(size, tuning.FEW_ITEMSETS)
    return search(query.max_size, max_itemsets)


def _by_antecedents(db: Countable, query: RuleQuery, min_count: int, job: Job) -> RuleColumns:
    cutoffs, budget = Cutoffs.none(None, len(db._vocabulary)), new_budget(0, job)
    parts, branches, n_rules = [], [np.empty(0, np.int64)], 0
    for batch in RuleSearch(db, query, lambda: cutoffs, job).batches(
        Span(2, query.max_size, min_count, len(db))
    ):
        wanted = np.ones(batch.rules.n_rules, bool)
        if query.adjustment is not None and query.min_lift:
            ceilings = adjusted_ceilings(db, batch.rules, query.adjustment, job, tight=True)
            wanted = ceilings["adjusted_lift"] >= query.min_lift
        wanted[wanted] = has_enough_lift(db, batch.rules.where(wanted), query, job)
        wanted = passes_the_rest(db, batch.rules, query, wanted, job)
        parts.append(batch.rules.where(wanted))
        branches.append(batch.branches[wanted])
        if (n_rules := n_rules + parts[-1].n_rules) > query.max_results:
            raise Exceeded("results")
        budget.spend(3 * parts[-1].nbytes)
    rules = RuleColumns.joined(parts)
    parts.clear()
    return job.run(lambda: rules.take(np.argsort(np.concatenate(branches), kind="stable")), cost=50 * n_rules)


def _split_itemsets(
    db: Countable, query: RuleQuery, min_count: int, max_itemsets: int, job: Job
) -> RuleColumns:
    """The frequent itemsets are hashed together with the rules' sides, whose counts are then looked up."""
    wanted = _itemsets_for(db, query, max(min_count, query.min_distinct), max_itemsets)
    with intermediate():
        frequent = find_itemsets(db, wanted, job)
    n_itemsets, n_codes = len(frequent.counts), len(frequent.sets.codes)
    if wanted.required is not None and n_itemsets:
        frequent = _with_antecedents(db, frequent, wanted.required, job)
    # A cluster's distinct values are counted only afterwards.
    is_final = not query.min_distinct or query.distinct_groups is not None
    table = hashed(frequent, job)
    budget = new_budget(query.max_results if is_final else working_limit(query.max_results), job)

    def split(span: tuple[int, int]) -> RuleBatch:
        batch = RuleBatch(table, db._item_counts, len(db), query, budget)
        batch.search(*span)
        return batch

    # Where subsets of an itemset are tried, n itemsets can take n ** 1.6 steps.
    tries_subsets = query.max_consequent > 1 or query.non_redundant
    cost = _NANOSECONDS_PER_CODE * n_codes * (10 if tries_subsets else 1)
    rules = _written(job.map(split, task_spans(n_itemsets, job), cost=cost), job)
    if not is_final:
        rules = rules.where(has_enough_distinct(db, rules, query, job))
    if rules.n_rules > query.max_results:
        raise Exceeded("results")
    return rules


def _itemsets_for(db: Countable, query: RuleQuery, min_count: int, max_itemsets: int) -> ItemsetQuery:
    counts = db._item_counts
    in_antecedent, in_consequent = query.items.in_antecedent, query.items.in_consequent
    if query.min_plain_lift > 1:
        # Lift is at most n over the consequent's count, which for several items may be the rule's own.
        least_counts = counts if query.max_consequent == 1 else min_count
        in_consequent = in_consequent & (least_counts * query.min_plain_lift <= len(db) * (1 + 1e-12))
    allowed = (in_antecedent | in_consequent) & (counts >= min_count)
    if query.non_redundant and query.max_consequent == 1:
        # An item of every transaction adds nothing to an antecedent, and needs none.
        allowed &= counts < len(db)
    groups = query.distinct_groups
    return ItemsetQuery(
        min_count=min_count,
        max_results=max_itemsets,
        allowed=allowed if (allowed & in_antecedent).any() else np.zeros_like(allowed),
        max_size=query.max_size,
        required=in_consequent if (allowed & ~in_consequent).any() else None,
        capped=~in_antecedent if query.max_consequent < ANY_SIZE else None,
        max_capped=query.max_consequent,
        groups=None if groups is None else groups.codes,
        min_groups=query.min_distinct,
        n_groups=0 if groups is None else len(groups.values),
        ancestors=query.items.ancestors,
        bytes_per_set=BYTES_PER_HASHED_SET,
    )


def _with_antecedents(db: Countable, frequent: Frequent, required: Bools, job: Job) -> Frequent:
    """Followed by the antecedents that hold no required item, which the search passed over."""

    def passed_over() -> Sets:
        codes = np.where(required, -1, np.arange(len(required))).astype(np.int32)
        rests = frequent.sets.recoded(codes).tidied()
        # Whatever goes with several required items also goes with one. Single items have known counts.
        return rests.take(np.flatnonzero((rests.sizes == frequent.sets.sizes - 1) & (rests.sizes > 1)))

    with intermediate():
        check_memory(100 * len(frequent.counts) + 16 * len(frequent.sets.codes), job)
    sets = job.run(passed_over, cost=20 * len(frequent.sets.codes))
    return Frequent.joined([frequent, Frequent(sets, db._count(sets, job))]) if len(sets) else frequent


def _written(batches: Sequence[RuleBatch], job: Job) -> RuleColumns:
    sizes = [(batch.n_rules, batch.n_antecedent_codes, batch.n_consequent_codes) for batch in batches]
    starts = np.cumsum([(0, 0, 0), *sizes], axis=0).tolist()
    columns = RuleColumns.blank(*starts[-1])
    job.map(lambda at: batches[at].write(columns, *starts[at]), range(len(batches)), cost=8 * sum(starts[-1]))
    return columns
