"""The exact best k rules: passes of a bounded search, from the short and common rules to the long and rare.

The rules of each pass tighten the cutoffs for the next, so most of the search's space is never entered.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from rulewood._mining.ranking.negative_pairs import candidate_pairs
from rulewood._mining.ranking.rule_values import VALUE_COLUMNS, RuleValues
from rulewood._mining.ranking.top_k_ranking import Cutoffs, Ranking
from rulewood._mining.rule_checks import adjusted_measures, has_enough_lift, passes_the_rest
from rulewood._mining.rule_columns import RuleColumns
from rulewood._mining.rule_query import RuleQuery
from rulewood._mining.rule_search import RuleSearch, Span
from rulewood._runtime.arrays import Bools, Floats
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable

# The first pass has about this many items, and each further one goes down to this share of the count.
_FIRST_ITEMS = 100
_COUNT_SHARE = 1 / 4
_LONG_TAIL = 1.3
_SLACK_GROWTH = 4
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
                scores, wanted = self._scores(rules)
                wanted &= scores >= ranking.cutoffs.least_score
                wanted = passes_the_rest(db, rules, query, wanted, job)
                ranking.add(rules.where(wanted), scores[wanted])
            ranking.merge()
            if (best := ranking.result()) is not None:
                return best
            slack *= _SLACK_GROWTH

    def _scores(self, rules: RuleColumns) -> tuple[Floats, Bools]:
        """And which rules have enough lift, and lie in the wanted direction."""
        db, query, job, adjusted = self._db, self._query, self._job, None
        if self._values is not None:
            cells = db._sum_values(rules.itemsets, rules.consequents, job)
            scores = cells.dense_sums(VALUE_COLUMNS.index(self._measure))[:, 0]
        elif self._measure in _UPPER_BOUNDS:
            adjusted = adjusted_measures(db, rules, query, job)
            scores = adjusted[self._measure]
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
        counts = db._item_counts[query.items.in_antecedent | query.items.in_consequent]
        first_level = (
            int(np.partition(counts, -_FIRST_ITEMS)[-_FIRST_ITEMS]) if len(counts) > _FIRST_ITEMS else 0
        )
        for min_size, max_size in _size_ranges(query.max_size):
            max_count, level = len(db), first_level
            while (least := search.bounds(self._min_count, min_size).min_count) <= max_count:
                # A pass over the common items may show that a long tail of rare ones need not be read.
                has_long_tail = counts[counts >= least].sum() > _LONG_TAIL * counts[counts >= level].sum()
                # Or it may spare most of them a costly score, by setting cutoffs for each item first.
                goes_by_steps = has_long_tail or (
                    ranking.side in ("antecedents", "consequents") and not is_final
                )
                if not goes_by_steps or min_size > 2 or self._measure.endswith("lift"):
                    level = least
                level = max(level, least)
                for batch in search.batches(Span(min_size, max_size, level, max_count)):
                    yield batch.rules
                ranking.merge()
                max_count, level = level - 1, int(level * _COUNT_SHARE)
            if not search.deepen():
                return


def _size_ranges(most: int) -> Iterator[tuple[int, int]]:
    size = 1
    while size < most:
        first, size = size + 1, min(size + 1 + size // 4, most)
        yield first, size
