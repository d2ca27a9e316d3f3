"""The exact best k rules: passes of a bounded search, from the short and common rules to the long and rare.

The rules of each pass tighten the cutoffs for the next, so most of the search's space is never entered.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

import numpy as np

from rulewood._assessment.strata import Adjustment, group_keys
from rulewood._results.patterns import ADJUSTED_COLUMNS, VALUE_COLUMNS
from rulewood._results.tables import Rules
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer
from rulewood._search.bounds import RuleValues, excess_terms
from rulewood._search.candidates import (
    Cutoffs,
    Ranking,
    RuleColumns,
    adjusted_ceilings,
    adjusted_measures,
    as_table,
    has_enough_lift,
    passes_the_rest,
)
from rulewood._search.itemsets import as_support, best_item
from rulewood._search.queries import (
    MAX_RESULTS,
    MAX_TRANSACTIONS,
    IntermediateExceeded,
    Items,
    RuleQuery,
    explaining_limits,
    least_count,
    working_limit,
)
from rulewood._search.rule_search import RuleSearch, Span
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.sets import Sets

RankBy = Literal[
    "leverage",
    "support",
    "confidence",
    "lift",
    "adjusted_leverage",
    "adjusted_lift",
    "expected_count",
    "basket_value",
    "items_value",
    "consequent_value",
]
Direction = Literal["positive", "negative"]

_CAPS = {
    "consequents": "max_per_consequent",
    "antecedents": "max_per_antecedent",
    "itemsets": "max_per_itemset",
}
# What the search scores by, where a rule's own score has to be worked out afterwards.
_UPPER_BOUNDS = {"adjusted_leverage": "support", "adjusted_lift": None, "expected_count": None}
_BOUNDED_BY_EXCESS = ("adjusted_leverage", "adjusted_lift")
_SPARSE_SIZE = 4
_NO_NEGATIVE_PAIR = "No pair within these limits meets less often than expected."

_MOST_PAIRS = 500_000
_MARGIN = 1 + 1e-9


def top_rules(
    db: Countable,
    k: int,
    *,
    rank_by: RankBy = "leverage",
    direction: Direction = "positive",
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
        The measure: leverage, support, confidence, lift, an adjusted column or a sum of money.
        `"adjusted_leverage"`, `"adjusted_lift"` and `"expected_count"` need `adjust`. `"basket_value"`,
        `"items_value"` and `"consequent_value"` need transactions with values, none negative. Confidence and
        lifts need `min_support` or `min_count`, because a rule that occurs once scores highest on them.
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
    check_choice("rank_by", rank_by, get_args(RankBy))
    negative = check_choice("direction", direction, get_args(Direction)) == "negative"
    query = RuleQuery.checked(db, options)
    measure = _measure_for(query, rank_by)
    if negative:
        query = _for_negative_pairs(query, rank_by)
    if min_support is not None or min_count is not None:
        count = least_count(min_support, min_count, len(db))
    elif rank_by in ("confidence", "lift", "adjusted_lift"):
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
        search = TopSearch(db, query, measure, count, job, negative)
        best = search.best(k, {side: cap for side, cap in caps.items() if cap < k})
        table = as_table(db, best, query, {**query.settings(db, top_rules, options), "rank_by": rank_by}, job)
        if len(table):
            return table
        return table._with_origin(remark=_NO_NEGATIVE_PAIR if negative else why_no_rule(db, count, job))


def _measure_for(query: RuleQuery, rank_by: str) -> str:
    if query.adjustment is None and rank_by in ADJUSTED_COLUMNS:
        example = option("adjust", "basket_size")
        raise InputError(f"{option('rank_by', rank_by)} needs something to adjust for, such as {example}.")
    return (
        f"adjusted_{rank_by}" if query.adjustment is not None and rank_by in ("leverage", "lift") else rank_by
    )


def _for_negative_pairs(query: RuleQuery, rank_by: str) -> RuleQuery:
    asked = option("direction", "negative")
    if not rank_by.endswith("leverage"):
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


def why_no_rule(db: Countable, min_count: int, job: Job) -> str:
    """A sentence that says what support would find a rule."""
    start = f"No rule was found. {best_item(db)}"
    if not db._item_counts.any() or len(db) > MAX_TRANSACTIONS:
        return f"{start}."
    best = TopSearch(db, RuleQuery.any_pair(db), "support", 1, job).best(1, {})
    if not best.n_rules:
        return f"{start}, and no transaction holds two that could make a rule."
    advice = "; loosen the other limits" if best.counts[0] >= min_count else ""
    return f"{start}, and {as_support(best.counts[0], len(db))} for a rule{advice}."


class TopSearch:
    """`measure` is the column to rank by. `negative` ranks pairs by falling short of their expected count."""

    def __init__(
        self, db: Countable, query: RuleQuery, measure: str, min_count: int, job: Job, negative: bool = False
    ) -> None:
        self._db, self._query, self._job = db, query, job
        self._measure, self._min_count, self._negative = measure, min_count, negative
        self._values, one_consequent = None, query.max_consequent == 1
        if measure in VALUE_COLUMNS:
            self._values = RuleValues.checked(db, measure, one_consequent, job)
        elif query.adjustment is not None and measure in _BOUNDED_BY_EXCESS and not negative:
            terms = excess_terms(db, query.adjustment, query.max_size, job)
            self._values = RuleValues(db, terms, one_consequent, job) if terms else None
        self._searched_by = "value" if self._values else _UPPER_BOUNDS.get(measure, measure)

    def best(self, k: int, caps: Mapping[str, int]) -> RuleColumns:
        """`caps` are those of `Ranking`."""
        db, query, job = self._db, self._query, self._job
        slack = 1 if len(caps) < 2 else tuning.CAP_SLACK
        while True:
            cutoffs = Cutoffs.none(self._searched_by, len(db._vocabulary))
            ranking = Ranking(k, caps, slack, cutoffs, query.max_results, job)
            batches = (
                _negative_pairs(db, query, self._min_count, ranking, job)
                if self._negative
                else self._candidate_rules(ranking)
            )
            for rules in batches:
                scores, wanted = self._scores(rules)
                wanted = passes_the_rest(
                    db, rules, query, wanted & (scores >= ranking.cutoffs.least_scores(rules)), job
                )
                ranking.add(rules.where(wanted), scores[wanted])
            ranking.merge()
            if (best := ranking.result()) is not None:
                return best
            slack *= tuning.CAP_SLACK

    def _scores(self, rules: RuleColumns) -> tuple[Floats, Bools]:
        """And which rules have the wanted lift and direction."""
        db, query, job, adjusted = self._db, self._query, self._job, None
        if self._measure in VALUE_COLUMNS:
            cells = db._sum_values(rules.itemsets, rules.consequents, job)
            scores = cells.dense_sums(VALUE_COLUMNS.index(self._measure))[:, 0]
        elif self._measure in ADJUSTED_COLUMNS:
            adjusted = adjusted_measures(db, rules, query, job)
            scores = adjusted[self._measure]
        else:
            scores = rules.measure(self._measure, len(db))
        wanted = has_enough_lift(db, rules, query, job, adjusted)
        return (-scores, wanted & (scores < 0)) if self._negative else (scores, wanted)

    def _candidate_rules(self, ranking: Ranking) -> Iterator[RuleColumns]:
        db, query = self._db, self._query
        # Whether a rule that the search finds has its true score, and passes every check.
        is_final = self._searched_by == self._measure and not (
            query.max_consequent > 1 or query.non_redundant or query.min_distinct or query.min_adjusted_lift
        )
        per_antecedent = (
            min(ranking.quota, len(db._vocabulary)) if is_final and ranking.side == "antecedents" else 0
        )
        as_searched = lru_cache(1)(self._as_searched)
        search = RuleSearch(
            db, query, lambda: as_searched(ranking.cutoffs), self._job, self._values, per_antecedent
        )
        # Where rules compete for the same places by their count, common long ones shut out rare pairs.
        has_own_cutoffs = ranking.side in ("antecedents", "consequents")
        if has_own_cutoffs or self._measure.endswith(("lift", "confidence", "expected_count")):
            # A first band then spares most items a costly score, by setting a cutoff for each.
            passes = self._pairs_first(search, always_split=has_own_cutoffs and not is_final)
        else:
            passes = self._common_rules_first(search, ranking)
        for span in passes:
            for batch in search.batches(span):
                yield from self._likeliest_first(batch.rules, ranking)
            ranking.merge()

    def _as_searched(self, cutoffs: Cutoffs) -> Cutoffs:
        """An adjusted lift above 1 takes an excess: that share of the rule's count which was not expected."""
        if self._measure != "adjusted_lift" or self._values is None:
            return cutoffs
        excess = self._min_count * (1 - 1 / np.maximum(cutoffs.scores, 1))
        return replace(cutoffs, scores=excess / len(self._db))

    def _likeliest_first(self, rules: RuleColumns, ranking: Ranking) -> Iterator[RuleColumns]:
        """Spares most rules their adjusted measures, by two bounds and then by the best rules' cutoffs."""
        db, query, most = self._db, self._query, tuning.FEW_TO_ADJUST
        scores = np.full(rules.n_rules, np.inf)
        is_bounded = query.min_lift or self._measure in _BOUNDED_BY_EXCESS
        for tight in (False, True):
            if query.adjustment is None or not is_bounded or rules.n_rules <= most:
                if rules.n_rules:
                    yield rules
                return
            ceilings = adjusted_ceilings(db, rules, query.adjustment, self._job, tight=tight)
            scores = ceilings.get(self._measure, scores)
            may_place = (ceilings["adjusted_lift"] >= query.min_lift) & (
                scores >= ranking.cutoffs.least_scores(rules)
            )
            rules, scores = rules.where(may_place), scores[may_place]
        rows = np.argsort(-scores)
        while len(rows := rows[scores[rows] >= ranking.cutoffs.least_scores(rules)[rows]]):
            yield rules.take(rows[:most])
            rows, most = rows[most:], 4 * most

    # The passes cover each rule that may place once. Each is chosen by the cutoffs that the last one left.

    def _common_rules_first(self, search: RuleSearch, ranking: Ranking) -> Iterator[Span]:
        for min_count, max_count in self._count_bands(search, lambda: not ranking.is_full):
            is_sparse = self._n_entries(min_count) <= tuning.SHORT_BASKET * len(self._db)
            first = Span(2, min(_SPARSE_SIZE if is_sparse else 2, self._query.max_size), min_count, max_count)
            search.restart()
            yield first
            yield from self._longer_than(first, search)

    def _pairs_first(self, search: RuleSearch, *, always_split: bool) -> Iterator[Span]:
        pairs = Span(2, 2, self._min_count, len(self._db))
        if self._measure.endswith(("lift", "expected_count")):  # common rules set no useful cutoff
            yield pairs
        else:
            yield from (Span(2, 2, *band) for band in self._count_bands(search, lambda: always_split))
        yield from self._longer_than(pairs, search)

    def _longer_than(self, span: Span, search: RuleSearch) -> Iterator[Span]:
        size, most = span.max_size, self._query.max_size
        while size < most and search.deepen():
            first, size = size + 1, min(size + 1 + size // 4, most)
            if search.bounds(span.min_count, first).min_count <= span.max_count:
                yield span._replace(min_size=first, max_size=size)

    def _count_bands(self, search: RuleSearch, should_split: Callable[[], bool]) -> Iterator[tuple[int, int]]:
        """Falling ranges of counts, down to the least that a wanted rule can have.

        The first has the commonest items, and each further one goes down to a quarter of the count. A band
        takes all that is left where stopping short would spare few entries, unless `should_split()`.
        """
        counts, n_first = self._item_counts, tuning.FIRST_PASS_ITEMS
        low = int(np.partition(counts, -n_first)[-n_first]) if len(counts) > n_first else 0
        high = len(self._db)
        while (least := search.bounds(self._min_count, 2).min_count) <= high:
            has_long_tail = self._n_entries(least) > tuning.LONG_TAIL * self._n_entries(low)
            low = max(low, least) if has_long_tail or should_split() else least
            yield low, high
            low, high = low // 4, low - 1

    @property
    def _item_counts(self) -> Counts:
        return self._db._item_counts[self._query.items.in_antecedent | self._query.items.in_consequent]

    def _n_entries(self, min_count: int) -> int:
        """Of the items that have this count."""
        return int(self._item_counts[self._item_counts >= min_count].sum())


class _Side(NamedTuple):
    """By item code, on one side of a pair."""

    weights: Floats
    # Transactions that may be alone in their stratum. The others' shortfall is scaled up to stand for them.
    n_alone: Floats

    @property
    def scaled_weights(self) -> Floats:
        return self.weights * np.sqrt(1 + self.n_alone)


class _Partners:
    """Items in one run for each value of `within`, and by falling weight inside a run."""

    def __init__(self, codes: Counts, weights: Floats, within: Counts) -> None:
        self._falling, self._within = weights[codes], within
        self._keys = np.sort(within[codes] << 32 | np.arange(len(codes)))
        self.codes = codes[self._keys & 0xFFFFFFFF]

    def ends(self, items: Counts, least_weights: Floats | float) -> Counts:
        """For each item, the position after the last of its run that has this weight."""
        n_heavier = np.searchsorted(-self._falling, -least_weights, "right")
        return np.searchsorted(self._keys, self._within[items] << 32 | n_heavier)


def _negative_pairs(
    db: Countable, query: RuleQuery, min_count: int, ranking: Ranking, job: Job
) -> Iterator[RuleColumns]:
    """Batches of pairs that may meet less often than expected, which a search by count would miss.

    A pair falls short of its expected count by at most the product of two weights, one for each of its items.
    So each item meets its partners in order of falling weight, until that product is below its cutoff.
    """
    left, right = _plain_sides(db) if query.adjustment is None else _adjusted_sides(db, query.adjustment, job)
    for antecedents, consequents in _pairs_to_try(db, query, min_count, left, right, ranking):
        rules = _counted(db, antecedents, consequents, query, min_count, job)
        x, y = rules.antecedents.codes, rules.consequents.codes
        # Nor can a pair be expected more often than its rarer item occurs.
        room = np.minimum(rules.antecedent_counts, rules.consequent_counts) - rules.counts
        n_compared = rules.counts - np.minimum(left.n_alone[x], right.n_alone[y])
        scale = np.maximum(rules.counts, 1) / np.maximum(n_compared, 1)
        shortfall = np.minimum(room, left.weights[x] * right.weights[y]) * scale
        yield rules.where(shortfall * _MARGIN >= ranking.cutoffs.least_score * len(db))


def _pairs_to_try(
    db: Countable, query: RuleQuery, min_count: int, left: _Side, right: _Side, ranking: Ranking
) -> Iterator[tuple[Counts, Counts]]:
    """Antecedents and consequents. Each item of the side with its own cutoffs takes its next partners."""
    occurs, by_consequent = db._item_counts >= max(min_count, 1), ranking.side == "consequents"
    sides = [
        (query.items.in_antecedent, left.scaled_weights),
        (query.items.in_consequent, right.scaled_weights),
    ]
    (is_item, weights), (is_partner, partner_weights) = sides[::-1] if by_consequent else sides
    within = (
        np.zeros(len(occurs), np.int64) if query.items.within is None else query.items.within.astype(np.int64)
    )
    items = _by_weight(is_item & occurs, weights)
    partners = _Partners(_by_weight(is_partner & occurs, partner_weights), partner_weights, within)
    firsts = partners.ends(items, np.inf)
    n_met, most_pairs = np.zeros(len(items), np.int64), tuning.FIRST_PAIRS
    while True:
        cutoffs = ranking.cutoffs
        least_scores = cutoffs.scores[
            (cutoffs.by_consequent if by_consequent else cutoffs.by_antecedent)[items]
        ]
        with np.errstate(divide="ignore"):
            ends = partners.ends(items, least_scores * len(db) / (weights[items] * _MARGIN))
        sizes = np.clip(ends - firsts - n_met, 0, np.maximum(n_met, tuning.FIRST_PARTNERS))
        sizes[np.cumsum(sizes) - sizes >= most_pairs] = 0
        if not sizes.any():
            return
        if n_met.sum() + sizes.sum() > working_limit(query.max_results):
            raise IntermediateExceeded("results")
        places = np.arange(sizes.sum()) + np.repeat(firsts + n_met + sizes - np.cumsum(sizes), sizes)
        own, others = np.repeat(items, sizes), partners.codes[places]
        yield (others, own) if by_consequent else (own, others)
        n_met, most_pairs = n_met + sizes, min(2 * most_pairs, _MOST_PAIRS)


def _by_weight(mask: Bools, weights: Floats) -> Counts:
    codes = np.flatnonzero(mask)
    return codes[np.argsort(-weights[codes], kind="stable")]


def _counted(
    db: Countable, left: Counts, right: Counts, query: RuleQuery, min_count: int, job: Job
) -> RuleColumns:
    allowed = (left != right) & query.items.allows(Sets.singletons(left), Sets.singletons(right))
    left, right = left[allowed], right[allowed]
    antecedents, consequents = Sets.singletons(left), Sets.singletons(right)
    counts = db._count(antecedents.union(consequents), job)
    rules = RuleColumns(antecedents, consequents, counts, db._item_counts[left], db._item_counts[right])
    return rules.where((counts >= min_count) & (counts / rules.antecedent_counts >= query.min_confidence))


def _plain_sides(db: Countable) -> tuple[_Side, _Side]:
    side = _Side(db._item_counts / np.sqrt(max(len(db), 1)), np.zeros(len(db._vocabulary)))
    return side, side


def _adjusted_sides(db: Countable, adjustment: Adjustment, job: Job) -> tuple[_Side, _Side]:
    """A stratum's shortfall is at most x * y / (n - 1), with y counted in baskets without the antecedent.

    Those lie in one group, of m baskets. The Cauchy-Schwarz inequality bounds the sum over strata by the
    product of two lengths: that of x * sqrt(m) / (n - 1), and that of y / sqrt(m).
    """
    n_items, grouping = len(db._vocabulary), adjustment.grouping(db, job)
    cells = db._aggregate(Sets.singletons(np.arange(n_items)), job, by=grouping)
    items, places = cells.places()
    groups, counts = cells.groups[places], cells.counts[places]
    n = m = grouping.n[groups]
    if adjustment.counted is not None:
        # Baskets with the antecedent are compared with the baskets without it that are one item smaller.
        has_smaller = (np.diff(group_keys(grouping), prepend=-2) == 1)[groups]
        n_smaller = np.where(has_smaller, grouping.n[groups - 1], 0)
        is_in_smaller = has_smaller & (np.diff(items, prepend=-1) == 0) & (np.diff(groups, prepend=-2) == 1)
        n_without = n_smaller - np.where(is_in_smaller, np.roll(counts, 1), 0)
        is_counted = adjustment.counted[items]
        n, m = np.where(is_counted, counts + n_without, n), np.where(is_counted, n_smaller, m)

    def by_item(terms: Floats | Counts | Bools) -> Floats:
        return np.bincount(items, terms, n_items).astype(float)

    left = _Side(np.sqrt(by_item((counts / np.maximum(n - 1, 1)) ** 2 * m)), by_item(n == 1))
    n_beside_lone = by_item(counts * np.isin(groups, groups[n == 1]))
    return left, _Side(np.sqrt(by_item(counts * (counts / grouping.n[groups]))), n_beside_lone)
