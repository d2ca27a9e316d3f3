"""Choosing, on one half, the few rules that the other half will test.

No choice made here can let a false rule through. A poor one only costs true rules: by missing them, or by
lengthening the list that the other half must correct for.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulewood._assessment.batching import distinct_sets
from rulewood._discovery.halves import Half, as_sets
from rulewood._discovery.screening import LEAST_COUNT, Screened, screen
from rulewood._mining.item_limits import ItemLimits
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats
from rulewood._runtime.job import Job

# A rule is strong if Benjamini and Hochberg's procedure passes it at this share of false rules.
_FALSE_SHARE = 0.2
# Of the rules of each size that are not strong, this many go on too.
_RUNNERS_UP = 8
_MAX_P_OF_PAIRS, _MAX_P_OF_OTHERS = 0.02, 0.004
_FAINT_ODDS = 1.1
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
        """Tests the screened rules in ever larger batches, until enough are strong."""
        max_p = _MAX_P_OF_PAIRS if size == 2 else _MAX_P_OF_OTHERS
        min_count, min_odds = max(LEAST_COUNT, int(least_excess)), min(self.min_lift, _FAINT_ODDS)
        screened = screen(half, size, self.limits, min_count, max_p, min_odds, job)
        waiting = screened.rules[self._in_order(screened)]
        budget = max(_LEAST_NANOSECONDS, _NANOSECONDS_PER_ROW * len(half))
        n_affordable = int(np.searchsorted(np.cumsum(half.costs(waiting)) * (size - 1), budget))
        waiting = waiting[: max(n_affordable, 4 * size * self.n_itemsets)]
        tested, step = _Tested(waiting[:0], np.empty(0), np.empty(0), np.empty(0, bool)), self.n_itemsets
        while len(waiting) and len(tested.itemset_excesses()) < self.n_itemsets:
            rules, waiting, step = waiting[:step], waiting[step:], step + step // 2
            p = half.p_values(rules, job, _MAX_P_OF_PAIRS)
            rules, p = rules[p <= _MAX_P_OF_PAIRS], p[p <= _MAX_P_OF_PAIRS]
            count, expected = half.counts(rules, job)
            kept = (count >= self.min_lift * expected) & (count - expected >= least_excess)
            rules, excess, p = (
                np.concatenate([old, new[kept]])
                for old, new in zip(tested, (rules, count - expected, p), strict=False)
            )
            tested = _Tested(rules, excess, p, p <= _strong_p(p, screened.n_rules))
        return tested

    def _in_order(self, screened: Screened) -> Counts:
        """The rules that may be strong or runners-up, the largest excess first."""
        rules, p, count, expected, n_rules = screened
        # Only for a pair is the screen's expected count that of the rule.
        rows = np.flatnonzero(count >= (self.min_lift if rules.shape[1] == 2 else 0) * expected)
        ascending = np.sort(p[rows])
        max_p = max(_strong_p(ascending, n_rules), ascending[: 10 * _RUNNERS_UP].max(initial=0))
        rows = rows[p[rows] <= max_p]
        return rows[np.lexsort([*rules[rows].T, (expected - count)[rows]])]


def _strong_p(p: Floats, n_tests: float) -> float:
    """The largest p-value that passes, if these are the best of `n_tests`; or -1."""
    p = np.sort(p)
    return float(p[p * n_tests <= _FALSE_SHARE * np.arange(1, len(p) + 1)].max(initial=-1))
