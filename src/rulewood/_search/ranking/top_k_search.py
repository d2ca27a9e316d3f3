"""The exact best k rules: passes of a bounded search, from the short and common rules to the long and rare.

The rules of each pass tighten the cutoffs for the next, so most of the search's space is never entered.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from rulewood._assessment.strata import adjusted_columns
from rulewood._runtime.arrays import Bools, Floats
from rulewood._runtime.job import Job
from rulewood._search.ranking.expected_counts import ExpectedCounts
from rulewood._search.ranking.negative_pairs import candidate_pairs
from rulewood._search.ranking.rule_values import VALUE_COLUMNS, RuleValues
from rulewood._search.ranking.top_k_ranking import Cutoffs, Ranking
from rulewood._search.rule_checks import adjusted_measures, has_enough_lift, passes_the_rest
from rulewood._search.rule_query import RuleQuery
from rulewood._search.rule_search import RuleSearch, Span
from rulewood._search.rule_table import RuleColumns
from rulewood._transactions.countable import Countable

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
