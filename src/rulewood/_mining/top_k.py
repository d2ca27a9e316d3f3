"""The exact best k rules, by branch and bound on the count.

A rule's count and consequent bound its score. So rules are met in rounds of falling count; each round
searches only for the consequents whose bound beats the rules in hand, and the last leaves none.
"""

from bisect import bisect_left
from dataclasses import replace

from rulewood._kernels.mining.budget import Exceeded
from rulewood._mining.frequent.closed_maximal import spans
from rulewood._mining.frequent.query import least_count
from rulewood._mining.limits import MAX_RESULTS, check_memory, explaining_limits, new_budget, working_limit
from rulewood._mining.rule_constraints import Filters, Items
from rulewood._mining.rule_generation import RuleColumns, Splitter, as_table, written
from rulewood._mining.top_k_ranking import Ranking
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Bools
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer
from rulewood._transactions.countable import Countable, check_countable

_ADVICE = "Use a lower k or max_size, or a higher min_support or min_count."
# A round is retried at a higher count if its itemsets pass both this and `_GROWTH` times the last round's.
_FEW_ITEMSETS = 200_000
_GROWTH = 16
_BYTES_PER_SORTED_RULE = 400


def top_rules(
    db: Countable,
    k: int,
    *,
    rank_by: str = "leverage",
    max_size: int | None = 4,
    max_per_consequent: int | None = None,
    min_support: float | None = None,
    min_count: int | None = None,
    min_confidence: float = 0,
    min_lift: float = 0,
    max_consequent: int | None = 1,
    antecedent_items: Items = None,
    consequent_items: Items = None,
    non_redundant: bool = False,
    distinct: str | None = None,
    min_distinct: int = 1,
    max_results: int = MAX_RESULTS,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """The `k` best rules by `rank_by`, best first; fewer if the data has no more.

    `rank_by` is `"leverage"`, `"support"`, `"confidence"` or `"lift"`. The last two need `min_support` or
    `min_count`, because a rule that occurs once scores highest on them. Ties go to the higher count, then
    to fewer items, then to the antecedent and the consequent whose items come first in `db.items`.
    `max_per_consequent` limits the places that one consequent may take.

    The other options, and `LimitError`, are those of `mine_rules`.
    """
    db = check_countable(db)
    if max_per_consequent is not None:
        max_per_consequent = check_integer("max_per_consequent", max_per_consequent, least=1)
    check_choice("rank_by", rank_by, ("leverage", "support", "confidence", "lift"))
    ranking = Ranking(rank_by, check_integer("k", k, least=1), max_per_consequent, len(db))
    has_floor = min_support is not None or min_count is not None
    if rank_by in ("confidence", "lift") and not has_floor:
        raise InputError(
            f"rank_by={rank_by!r} needs min_support or min_count, because rules that occur once would win."
        )
    floor = least_count(min_support, min_count, len(db)) if has_floor else 1
    max_results = check_integer("max_results", max_results, least=0)
    filters = Filters.checked(
        db,
        min_confidence=min_confidence,
        min_lift=min_lift,
        max_size=max_size,
        max_consequent=max_consequent,
        antecedent_items=antecedent_items,
        consequent_items=consequent_items,
        non_redundant=non_redundant,
        distinct=distinct,
        min_distinct=min_distinct,
    )
    with Job("mining", n_jobs, progress) as job, explaining_limits("rules", max_results, _ADVICE):
        best = _Descent(db, ranking, filters, floor, job).run(max_results)
        return as_table(db, best, filters, int(best.sizes.max(initial=0)), job)


class _Descent:
    """`best` is right for the rules with a count of at least `level`."""

    def __init__(self, db: Countable, ranking: Ranking, filters: Filters, floor: int, job: Job) -> None:
        self.db, self.ranking, self.filters, self.floor, self.job = db, ranking, filters, floor, job
        self.best = RuleColumns.blank()
        self.level = int(db._item_counts.max(initial=0)) + 1

    def run(self, max_results: int) -> RuleColumns:
        allowance, share, max_itemsets = _FEW_ITEMSETS, 1.0, working_limit(max_results)
        while self.level > self.floor and (consequents := self._hopeful(self.level - 1)).any():
            filters = replace(self.filters, in_consequent=consequents, max_count=self.level - 1)
            # The bound does not tell rules of low count from others by lift, so steps would save nothing.
            level = self._next_level(1.0 if self.ranking.measure == "lift" else share * 0.6)
            last_try = level == self.level - 1 or self.ranking.measure == "lift" or allowance >= max_itemsets
            try:
                query = filters.query(self.db, level, max_itemsets if last_try else allowance)
                splitter = Splitter(self.db, query, self.job)
            except Exceeded as error:
                if last_try or error.args[0] != "results":
                    raise
                share = (self.level - level) / self.level / 2
                continue
            self._take_in(splitter, filters, max_results)
            if splitter.n_itemsets < allowance // 8:
                share = min(1.0, 2 * share)
            self.level, allowance = level, max(allowance, _GROWTH * splitter.n_itemsets)
        return self.best

    def _hopeful(self, count: int) -> Bools:
        counts = range(self.floor, count + 1)
        hopeful = self.ranking.hopeful(self.best, counts, self.db._item_counts, self.filters.max_consequent)
        return hopeful & self.filters.in_consequent

    def _next_level(self, share: float) -> int:
        """Lower by this share, but not below the least count at which a rule could place."""
        counts = range(max(self.floor, self.level - max(1, int(self.level * share))), self.level)
        if self._hopeful(counts[0]).any():
            return counts[0]
        return counts[bisect_left(counts, True, key=lambda count: bool(self._hopeful(count).any()))]

    def _take_in(self, splitter: Splitter, filters: Filters, max_results: int) -> None:
        def best_in(span: tuple[int, int]) -> RuleColumns:
            # Whichever `best` a thread sees, it drops only rules that could never place.
            narrowed = self.ranking.narrowed(filters, self.best)
            batch = splitter.split(span, narrowed, new_budget(2**62, self.job))
            check_memory(_BYTES_PER_SORTED_RULE * batch.n_rules, self.job)
            return self.ranking.best_of(written([batch], self.job, small=True))

        # One itemset has few rules with one consequent, but may have thousands with several.
        tasks = spans(splitter.n_itemsets, self.job, most=20_000 if filters.max_consequent == 1 else 500)
        waiting: list[RuleColumns] = []
        n_waiting = 0
        for done, rules in enumerate(self.job.stream(best_in, tasks, small=splitter.is_small(filters)), 1):
            waiting.append(rules)
            n_waiting += len(rules.counts)
            # Merging sorts the whole list, so a long one waits for as many newcomers.
            if n_waiting and (n_waiting >= len(self.best.counts) or done == len(tasks)):
                check_memory(_BYTES_PER_SORTED_RULE * (n_waiting + len(self.best.counts)), self.job)
                self.best = self.ranking.best_of(RuleColumns.joined([self.best, *waiting]))
                waiting, n_waiting = [], 0
                if len(self.best.counts) > max_results:
                    raise Exceeded("results")
