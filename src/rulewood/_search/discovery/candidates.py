"""Choosing, on one half, the few rules that the other half will test.

No choice made here can let a false rule through. A poor one only costs true rules: by missing them, or by
lengthening the list that the other half must correct for.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Codes, Floats
from rulewood._runtime.job import Job
from rulewood._search.discovery.halves import Half, as_sets
from rulewood._search.discovery.screening import LEAST_COUNT, screen
from rulewood._search.queries import ItemLimits
from rulewood._transactions.sets import distinct_sets

# A rule is strong if Benjamini and Hochberg's procedure passes it at this share of false rules.
_FALSE_SHARE = 0.2
# It is strong too if it passes so in the screen, which ignores customers, and then has this p-value.
_CLEAR_P = 1e-4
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

    def on(self, half: Half, job: Job) -> list[tuple[Codes, Bools]]:
        """The candidates of each size, and which are strong: the best by leverage, and a few runners-up."""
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
            wanted &= excess >= least_excess
            chosen.append((rules[wanted], is_strong[wanted]))
        return chosen

    def _of_size(self, half: Half, size: int, least_excess: float, job: Job) -> _Tested:
        """Tests the screened rules until enough are strong, or the time for that is up."""
        tested = _Tested(np.empty((0, size), np.int32), np.empty(0), np.empty(0), np.empty(0, bool))
        budget = max(_LEAST_NANOSECONDS, _NANOSECONDS_PER_ROW * len(half))
        for rules, looks_strong, n_rules in self._batches(half, size, least_excess, job):
            budget -= half.costs(rules).sum() * (size - 1)
            p = half.p_values(rules, job)
            rows = np.flatnonzero(p <= _MAX_P_OF_PAIRS)
            count, expected = half.counts(rules[rows], job)
            new: tuple[Array, ...] = (
                rules[rows],
                count - expected,
                p[rows],
                (looks_strong & (p <= _CLEAR_P))[rows],
            )
            kept = (count >= self.min_lift * expected) & (count - expected >= least_excess)
            tested = _Tested(
                *(np.concatenate([old, more[kept]]) for old, more in zip(tested, new, strict=True))
            )
            tested.is_strong[tested.p <= _strong_p(tested.p, n_rules)] = True
            if budget < 0 or len(tested.itemset_excesses()) >= self.n_itemsets:
                break
        return tested

    def _batches(
        self, half: Half, size: int, least_excess: float, job: Job
    ) -> Iterator[tuple[Codes, Bools, float]]:
        """Rules, the largest excess first; which the screen finds strong; and how many it looked at."""
        max_p = _MAX_P_OF_PAIRS if size == 2 else _MAX_P_OF_OTHERS
        min_odds, step, ceiling = min(self.min_lift, _FAINT_ODDS), self.n_itemsets, np.inf
        *first_counts, last_count = self._min_counts(half, max(LEAST_COUNT, int(least_excess)))
        for min_count, floor in [*zip(first_counts, first_counts, strict=True), (last_count, 0)]:
            rules, p, count, expected, n_rules = screen(
                half, size, self.limits, min_count, max_p, min_odds, job
            )
            # Only for a pair is the screen's expected count that of the rule.
            rows = np.flatnonzero(count >= (self.min_lift if size == 2 else 0) * expected)
            strong_p, excess = _strong_p(p[rows], n_rules), count - expected
            rows = rows[p[rows] <= np.sort(p[rows])[: 10 * _RUNNERS_UP].max(initial=strong_p)]
            rows = rows[(floor <= excess[rows]) & (excess[rows] < ceiling)]
            rows = rows[np.lexsort([*rules[rows].T, -excess[rows]])]
            while len(rows):
                yield rules[rows[:step]], p[rows[:step]] <= strong_p, n_rules
                rows, step = rows[step:], step + step // 4
            ceiling = floor

    def _min_counts(self, half: Half, least: int) -> list[int]:
        """Among many items the common ones are screened first, as they often have enough strong rules."""
        counts = np.sort(half.holders.sizes)[: -_FIRST_ITEMS_PER_ITEMSET * self.n_itemsets]
        first = int(counts.max(initial=0))
        return [*(count for count in (first, first // 3) if count >= 2 * least), least]


def _strong_p(p: Floats, n_tests: float) -> float:
    """The largest p-value that passes, if these are the best of `n_tests`; or -1."""
    p = np.sort(p)
    return float(p[p * n_tests <= _FALSE_SHARE * np.arange(1, len(p) + 1)].max(initial=-1))
