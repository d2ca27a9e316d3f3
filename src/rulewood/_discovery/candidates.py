"""Choosing, on one half, the few rules that the other half will test.

No choice made here can let a false rule through. A poor one only costs true rules: by missing them, or by
lengthening the list that the other half must correct for.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulewood._assessment.batching import distinct_sets
from rulewood._discovery.halves import Half, as_sets
from rulewood._discovery.screening import LEAST_COUNT, Screened, screen
from rulewood._mining.item_limits import ItemLimits
from rulewood._runtime.arrays import Bools, Codes, Floats
from rulewood._runtime.job import Job

# A rule is strong if Benjamini and Hochberg's procedure passes it at this share of false rules.
_FALSE_SHARE = 0.2
# Of the rules of each size that are not strong, this many go on too.
_RUNNERS_UP = 8
_MAX_P_OF_PAIRS, _MAX_P_OF_OTHERS = 0.02, 0.004
_FAINT_ODDS = 1.1
_FIRST_ITEMS_PER_ITEMSET = 40
# The time that the exact tests of one size may take.
_LEAST_NANOSECONDS, _NANOSECONDS_PER_ROW = 1e9, 5000


class _Tested(NamedTuple):
    rules: Codes
    excess: Floats  # of the count over the expected count
    p: Floats
    is_strong: Bools

    def itemset_excesses(self) -> Floats:
        """For each itemset with a strong rule, the largest excess of one."""
        itemsets, numbers = distinct_sets(as_sets(np.sort(self.rules[self.is_strong], axis=1)))
        largest = np.zeros(len(itemsets))
        np.maximum.at(largest, numbers, self.excess[self.is_strong])
        return largest


@dataclass(frozen=True)
class CandidateSearch:
    limits: ItemLimits
    min_lift: float
    max_size: int
    n_itemsets: int  # enough strong ones to end the search

    def on(self, half: Half, job: Job) -> list[Codes]:
        """The candidates of each size: the strong rules of highest leverage, and runners-up if few are strong."""
        levels: list[_Tested] = []
        least_excess = 0.0
        for size in range(2, self.max_size + 1):
            # A count is at least its excess.
            levels.append(self._of_size(half, size, least_excess, job))
            excesses = np.sort(np.concatenate([level.itemset_excesses() for level in levels]))
            least_excess = excesses[-self.n_itemsets] if len(excesses) >= self.n_itemsets else 0.0
        chosen = []
        for rules, excess, p, is_strong in levels:
            wanted = is_strong.copy()
            wanted[np.argsort(np.where(is_strong, 2, p), kind="stable")[:_RUNNERS_UP]] = True
            chosen.append(rules[wanted & (excess >= least_excess)])
        return chosen

    def _of_size(self, half: Half, size: int, least_excess: float, job: Job) -> _Tested:
        """Tests the screened rules until enough are strong, or the time for that is up."""
        tested = _Tested(np.empty((0, size), np.int32), np.empty(0), np.empty(0), np.empty(0, bool))
        budget = max(_LEAST_NANOSECONDS, _NANOSECONDS_PER_ROW * len(half))
        for rules, n_rules in self._batches(half, size, least_excess, job):
            budget -= half.costs(rules).sum() * (size - 1)
            p = half.p_values(rules, job, _MAX_P_OF_PAIRS)
            rules, p = rules[p <= _MAX_P_OF_PAIRS], p[p <= _MAX_P_OF_PAIRS]
            count, expected = half.counts(rules, job)
            kept = (count >= self.min_lift * expected) & (count - expected >= least_excess)
            rules, excess, p = (
                np.concatenate([old, new[kept]])
                for old, new in zip(tested, (rules, count - expected, p), strict=False)
            )
            tested = _Tested(rules, excess, p, p <= _strong_p(p, n_rules))
            if budget < 0 or len(tested.itemset_excesses()) >= self.n_itemsets:
                break
        return tested

    def _batches(self, half: Half, size: int, least_excess: float, job: Job) -> Iterator[tuple[Codes, float]]:
        """Screened rules, the largest excess first; each batch with the number of rules that were looked at."""
        max_p = _MAX_P_OF_PAIRS if size == 2 else _MAX_P_OF_OTHERS
        min_odds, step, ceiling = min(self.min_lift, _FAINT_ODDS), self.n_itemsets, np.inf
        *first_counts, last_count = self._min_counts(half, max(LEAST_COUNT, int(least_excess)))
        for min_count, floor in [*zip(first_counts, first_counts, strict=True), (last_count, 0)]:
            screened = screen(half, size, self.limits, min_count, max_p, min_odds, job)
            excess = screened.count - screened.expected
            rows = np.flatnonzero(self._is_promising(screened) & (floor <= excess) & (excess < ceiling))
            waiting = screened.rules[rows[np.lexsort([*screened.rules[rows].T, -excess[rows]])]]
            while len(waiting):
                yield waiting[:step], screened.n_rules
                waiting, step = waiting[step:], step + step // 4
            ceiling = floor

    def _min_counts(self, half: Half, least: int) -> list[int]:
        """Among many items the common ones are screened first, as they often have enough strong rules."""
        counts = np.sort(half.holders.sizes)[: -_FIRST_ITEMS_PER_ITEMSET * self.n_itemsets]
        first = int(counts.max(initial=0))
        return [*(count for count in (first, first // 3) if count >= 2 * least), least]

    def _is_promising(self, screened: Screened) -> Bools:
        """Which rules may turn out strong, or runners-up."""
        rules, p, count, expected, n_rules = screened
        # Only for a pair is the screen's expected count that of the rule.
        has_lift = count >= (self.min_lift if rules.shape[1] == 2 else 0) * expected
        ascending = np.sort(p[has_lift])
        return has_lift & (p <= max(_strong_p(ascending, n_rules), ascending[: 10 * _RUNNERS_UP].max(initial=0)))


def _strong_p(p: Floats, n_tests: float) -> float:
    """The largest p-value that passes, if these are the best of `n_tests`; or -1."""
    p = np.sort(p)
    return float(p[p * n_tests <= _FALSE_SHARE * np.arange(1, len(p) + 1)].max(initial=-1))
