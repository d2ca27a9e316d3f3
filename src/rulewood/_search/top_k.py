"""The best k rules, with no support to choose."""

from collections.abc import Sequence
from dataclasses import replace

from rulewood._results.tables import Rules
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer
from rulewood._search.empty_results import NO_NEGATIVE_PAIR, why_no_rule
from rulewood._search.frequent.query import least_count
from rulewood._search.item_limits import Items
from rulewood._search.limits import MAX_RESULTS, explaining_limits
from rulewood._search.ranking.rule_values import VALUE_COLUMNS
from rulewood._search.ranking.top_k_search import TopSearch
from rulewood._search.rule_query import RuleQuery
from rulewood._search.rule_table import as_table
from rulewood._transactions.countable import Countable, check_countable

_CAPS = {
    "consequents": "max_per_consequent",
    "antecedents": "max_per_antecedent",
    "itemsets": "max_per_itemset",
}


def top_rules(
    db: Countable,
    k: int,
    *,
    rank_by: str = "leverage",
    direction: str = "positive",
    max_size: int | None = 4,
    max_per_consequent: int | None = None,
    max_per_antecedent: int | None = None,
    max_per_itemset: int | None = None,
    min_support: float | None = None,
    min_count: int | None = None,
    min_confidence: float = 0,
    min_lift: float = 0,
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
    """Find exactly the `k` best rules, best first.

    Ties go to the higher count, then to fewer items, then to the antecedent and the consequent whose items
    come first in `db.items`. Going down that order, a rule is passed over if one of the three caps is reached
    by the rules already taken.

    Parameters
    ----------
    db : Transactions
        The transactions to search.
    k : int
        The number of rules wanted.
    rank_by : str, default "leverage"
        `"leverage"`, `"support"`, `"confidence"` or `"lift"`; or on transactions with values, none negative,
        `"basket_value"`, `"items_value"` or `"consequent_value"`. Confidence and lift need `min_support` or
        `min_count`, because a rule that occurs once scores highest on them.
    direction : {"positive", "negative"}, default "positive"
        `"negative"` finds pairs that meet less often than expected, or never, lowest leverage first.
    max_size : int or None, default 4
        The most items on both sides together.
    max_per_consequent : int, optional
        The most places for rules with one consequent.
    max_per_antecedent : int, optional
        The most places for rules with one antecedent.
    max_per_itemset : int, optional
        The most places for rules over the same items; 1 keeps only the first of two mirror rules.
    min_support : float, optional
        The least share of transactions that hold the whole rule.
    min_count : int, optional
        The least number of them.
    min_confidence : float, default 0
        The least confidence.
    min_lift : float, default 0
        The least lift; with `adjust`, the least adjusted lift.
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
        `expected_count`, `adjusted_lift` and `adjusted_leverage`. `rank_by` then means the adjusted measure.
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
        `k` rules, or fewer if the data has no more.

    Raises
    ------
    LimitError
        If the search is too large, or would not fit in memory.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "milk"], ["tea", "milk"], ["tea", "jam"], ["coffee"]])
    >>> best = rw.top_rules(db, 2, max_per_itemset=1)
    >>> best["antecedent"].tolist(), best["consequent"].tolist()
    ([['milk'], ['jam']], [['tea'], ['tea']])
    >>> rw.top_rules(db, 1, direction="negative")["leverage"].tolist()
    [-0.1875]
    """
    options = dict(locals())
    db = check_countable(db)
    k = check_integer("k", k, least=1)
    caps = {
        side: check_integer(name, options[name], least=1)
        for side, name in _CAPS.items()
        if options[name] is not None
    }
    check_choice("rank_by", rank_by, ("leverage", "support", "confidence", "lift", *VALUE_COLUMNS))
    negative = check_choice("direction", direction, ("positive", "negative")) == "negative"
    query = RuleQuery.checked(db, options)
    if negative:
        query = _for_negative_pairs(query, rank_by)
    if min_support is not None or min_count is not None:
        count = least_count(min_support, min_count, len(db))
    elif rank_by in ("confidence", "lift"):
        raise InputError(
            f"{option('rank_by', rank_by)} needs {option('min_support')} or {option('min_count')}, "
            "because rules that occur once would win."
        )
    else:
        count = 0 if negative else 1

    advice = (
        f"Use a lower {option('k')} or {option('max_size')}, "
        f"or a higher {option('min_support')} or {option('min_count')}."
    )
    with Job("mining", n_jobs, progress) as job, explaining_limits("rules", query.max_results, advice):
        search = TopSearch(db, query, rank_by, count, negative=negative, job=job)
        best = search.best(k, {side: cap for side, cap in caps.items() if cap < k})
        table = as_table(db, best, query, {**query.settings(db, top_rules, options), "rank_by": rank_by}, job)
        if len(table):
            return table
        return table._with_origin(remark=NO_NEGATIVE_PAIR if negative else why_no_rule(db, count, job))


def _for_negative_pairs(query: RuleQuery, rank_by: str) -> RuleQuery:
    asked = option("direction", "negative")
    if rank_by != "leverage":
        raise InputError(
            f"{asked} ranks by leverage, so it cannot be used with {option('rank_by', rank_by)}."
        )
    if query.non_redundant:
        raise InputError(
            f"{asked} cannot be used with {option('non_redundant')}, which keeps only rules whose antecedent "
            "makes the consequent likelier."
        )
    # Pairs that never meet have no distinct values, and the default must not drop them.
    min_distinct = query.min_distinct if query.min_distinct > 1 else 0
    return replace(query, max_size=2, max_consequent=1, min_distinct=min_distinct)
