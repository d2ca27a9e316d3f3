"""The best k rules, with no support to choose."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulewood._assessment.strata import adjusted_columns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools, Floats
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer
from rulewood._search.candidates import (
    ExpectedCounts,
    RuleColumns,
    adjusted_measures,
    as_table,
    has_enough_lift,
    passes_the_rest,
)
from rulewood._search.itemsets import as_support, best_item
from rulewood._search.limits import MAX_RESULTS, explaining_limits
from rulewood._search.negative_pairs import candidate_pairs
from rulewood._search.queries import Items, RuleQuery, least_count
from rulewood._search.ranking import Cutoffs, Ranking
from rulewood._search.rule_search import VALUE_COLUMNS, RuleSearch, RuleValues, Span
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.transactions import Transactions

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


# The exact best k rules: passes of a bounded search, from the short and common rules to the long and rare.
#
# The rules of each pass tighten the cutoffs for the next, so most of the search's space is never entered.


# The first pass has about this many items, and each further one goes down to this share of the count.
_FIRST_ITEMS = 100
_COUNT_SHARE = 1 / 4
_LONG_TAIL = 1.3
_SLACK_GROWTH = 4
# In baskets this short, reading them is most of a pass, so one pass takes all rules up to this size.
_SHORT_BASKET, _SPARSE_SIZE = 12, 4
# What the search scores by, where a rule's own score has to be worked out afterwards.
_UPPER_BOUNDS = {
    "adjusted_leverage": "support",
    "adjusted_lift": None,
    **dict.fromkeys(VALUE_COLUMNS, "value"),
}


class TopSearch:
    """`negative` ranks pairs by falling short of their expected count."""

    def __init__(
        self, db: Countable, query: RuleQuery, rank_by: str, min_count: int, *, negative: bool, job: Job
    ) -> None:
        self._db, self._query, self._min_count, self._negative, self._job = (
            db,
            query,
            min_count,
            negative,
            job,
        )
        is_adjusted = query.adjustment is not None and rank_by in ("leverage", "lift")
        self._measure = f"adjusted_{rank_by}" if is_adjusted else rank_by
        self._expected = None
        # Negative pairs do not come antecedent by antecedent, and their own bound keeps them few.
        if query.adjustment is not None and (is_adjusted or query.min_lift) and not negative:
            self._expected = ExpectedCounts(db, query.adjustment, job)
        self._values = (
            RuleValues(db, rank_by, query.max_consequent == 1, job) if rank_by in VALUE_COLUMNS else None
        )

    def best(self, k: int, caps: Mapping[str, int]) -> RuleColumns:
        """`caps` are those of `Ranking`."""
        db, query, job = self._db, self._query, self._job
        slack = 1 if len(caps) < 2 else _SLACK_GROWTH
        while True:
            cutoffs = Cutoffs.none(_UPPER_BOUNDS.get(self._measure, self._measure), len(db._vocabulary))
            ranking = Ranking(k, caps, slack, cutoffs, query.max_results, job)
            batches = (
                candidate_pairs(db, query, self._min_count, ranking, job)
                if self._negative
                else self._candidate_rules(ranking)
            )
            for rules in batches:
                least_scores = ranking.cutoffs.least_scores(rules)
                scores, wanted = self._scores(rules, least_scores)
                wanted &= scores >= least_scores
                wanted = passes_the_rest(db, rules, query, wanted, job)
                ranking.add(rules.where(wanted), scores[wanted])
            ranking.merge()
            if (best := ranking.result()) is not None:
                return best
            slack *= _SLACK_GROWTH

    def _scores(self, rules: RuleColumns, least_scores: Floats) -> tuple[Floats, Bools]:
        """Exact where they reach `least_scores`. And which rules have the wanted lift and direction."""
        db, query, job, adjusted = self._db, self._query, self._job, None
        if self._expected is not None:
            least_lifts = np.full(rules.n_rules, query.min_lift, float)
            if self._measure == "adjusted_lift":
                least_lifts = np.maximum(least_lifts, least_scores)
            adjusted = adjusted_columns(rules.counts, self._expected.of(rules, least_lifts), len(db))
        if self._values is not None:
            cells = db._sum_values(rules.itemsets, rules.consequents, job)
            scores = cells.dense_sums(VALUE_COLUMNS.index(self._measure))[:, 0]
        elif self._measure in _UPPER_BOUNDS:
            scores = (adjusted or adjusted_measures(db, rules, query, job))[self._measure]
        else:
            scores = rules.measure(self._measure, len(db))
        wanted = has_enough_lift(db, rules, query, job, adjusted)
        return (-scores, wanted & (scores < 0)) if self._negative else (scores, wanted)

    def _candidate_rules(self, ranking: Ranking) -> Iterator[RuleColumns]:
        db, query = self._db, self._query
        is_final = not (
            self._measure in _UPPER_BOUNDS
            or query.max_consequent > 1
            or query.non_redundant
            or query.min_distinct
            or query.min_adjusted_lift
        )
        per_antecedent = (
            min(ranking.quota, len(db._vocabulary)) if is_final and ranking.side == "antecedents" else 0
        )
        search = RuleSearch(db, query, lambda: ranking.cutoffs, self._job, self._values, per_antecedent)
        for span in self._passes(search, ranking, is_final):
            for batch in search.batches(span):
                yield batch.rules
            ranking.merge()

    def _passes(self, search: RuleSearch, ranking: Ranking, is_final: bool) -> Iterator[Span]:
        """They cover each rule that may place once. Each is chosen by the cutoffs that the last one left."""
        db, items = self._db, self._query.items
        counts = db._item_counts[items.in_antecedent | items.in_consequent]
        is_capped = ranking.side in ("antecedents", "consequents")
        # Where rules compete for the same places by their count, common long ones shut out rare pairs.
        by_count = not (is_capped or self._measure.endswith(("lift", "confidence")))
        max_count = len(db)
        level = int(np.partition(counts, -_FIRST_ITEMS)[-_FIRST_ITEMS]) if len(counts) > _FIRST_ITEMS else 0
        while (least := search.bounds(self._min_count, 2).min_count) <= max_count:
            # A pass over the common items may show that a long tail of rare ones need not be read.
            has_long_tail = counts[counts >= least].sum() > _LONG_TAIL * counts[counts >= level].sum()
            # Or it may fill the list, or spare most items a costly score by setting a cutoff for each.
            goes_by_steps = has_long_tail or (not ranking.is_full if by_count else is_capped and not is_final)
            level = max(level, least) if goes_by_steps and not self._measure.endswith("lift") else least
            if by_count:
                is_sparse = counts[counts >= level].sum() <= _SHORT_BASKET * len(db)
                size = min(_SPARSE_SIZE if is_sparse else 2, self._query.max_size)
                search.reopen()
                yield Span(2, size, level, max_count)
                yield from self._longer_passes(search, size, level, max_count)
            else:
                yield Span(2, 2, level, max_count)
            max_count, level = level - 1, int(level * _COUNT_SHARE)
        if not by_count:
            yield from self._longer_passes(search, 2, self._min_count, len(db))

    def _longer_passes(self, search: RuleSearch, size: int, min_count: int, max_count: int) -> Iterator[Span]:
        most = self._query.max_size
        while size < most and search.deepen():
            first, size = size + 1, min(size + 1 + size // 4, most)
            if search.bounds(min_count, first).min_count <= max_count:
                yield Span(first, size, min_count, max_count)


NO_NEGATIVE_PAIR = "No pair within these limits meets less often than expected."


def why_no_rule(db: Countable, min_count: int, job: Job) -> str:
    start = f"No rule was found. {best_item(db)}"
    if not (isinstance(db, Transactions) and db._item_counts.any()):
        return f"{start}."
    best = TopSearch(db, RuleQuery.any_pair(db), "support", 1, negative=False, job=job).best(1, {})
    if not best.n_rules:
        return f"{start}, and no transaction holds two that could make a rule."
    advice = "; loosen the other limits" if best.counts[0] >= min_count else ""
    return f"{start}, and {as_support(best.counts[0], len(db))} for a rule{advice}."
