"""The best rules met so far, and which consequents a rule of lower count could still place for."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._mining.rule_constraints import Filters
from rulewood._mining.rule_generation import RuleColumns
from rulewood._patterns.measures import rule_measure
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._transactions.sets import Sets

# Far more than the rounding of the kernel's leverage, which is at most 1/4.
_LEVERAGE_MARGIN = 1e-14


@dataclass(frozen=True)
class Ranking:
    """Keeps the first `k` rules by `measure`, passing over those whose consequent has had its share."""

    measure: str
    k: int
    max_per_consequent: int | None
    n: int

    def best_of(self, rules: RuleColumns) -> RuleColumns:
        scores = self._scores(*rules[2:])
        most = self.k
        while most < len(scores):
            # Sorting is the cost, so first try whether the highest scores fill every place.
            rows = np.flatnonzero(scores >= np.partition(scores, -most)[-most])
            best = self._placed(rules.take(rows), scores[rows])
            if len(best.counts) == self.k or len(rows) == len(scores):
                return best
            most = 16 * len(rows)
        return self._placed(rules, scores)

    def narrowed(self, filters: Filters, best: RuleColumns) -> Filters:
        """The filters, also dropping the rules that score below the last of a full list."""
        bar = self._bar(best)
        if self.measure == "leverage":
            return replace(filters, min_leverage=bar - _LEVERAGE_MARGIN)
        if self.measure == "confidence":
            return replace(filters, min_confidence=max(filters.min_confidence, bar))
        return replace(filters, min_lift=max(filters.min_lift, bar)) if self.measure == "lift" else filters

    def hopeful(self, best: RuleColumns, counts: range, item_counts: Counts, max_consequent: int) -> Bools:
        """The items that may be in the consequent of a better rule, with a count in this range.

        Such a rule loses every tie, as those in `best` have higher counts. At best its confidence is 1.
        """
        count = np.minimum(item_counts, counts[-1]).clip(min=1)
        bars = np.full(len(item_counts), self._bar(best))
        if max_consequent == 1:
            consequent_count = item_counts.clip(min=1)
            if self.max_per_consequent is not None:
                last = _turns(best.consequents) == self.max_per_consequent - 1
                bars[best.consequents.codes[last]] = self._scores(*best[2:])[last]
        elif self.measure == "lift":
            count = consequent_count = np.full_like(count, counts[0])
        else:
            # Several items together may be as rare as the rule, and leverage then peaks at half of all.
            count = consequent_count = (
                count.clip(max=(self.n + 1) // 2) if self.measure == "leverage" else count
            )
        return (item_counts >= counts[0]) & (self._scores(count, count, consequent_count) > bars)

    def _scores(self, count: Counts, antecedent_count: Counts, consequent_count: Counts) -> Floats:
        return rule_measure(self.measure, count, antecedent_count, consequent_count, self.n, threaded=False)

    def _bar(self, best: RuleColumns) -> float:
        if len(best.counts) < self.k:
            return -np.inf
        return float(self._scores(*(counts[-1:] for counts in best[2:]))[0])

    def _placed(self, rules: RuleColumns, scores: Floats) -> RuleColumns:
        keys = [-scores, -rules.counts, rules.sizes, *map(Sets.as_bytes, rules[:2])]
        table = pa.table({str(at): key for at, key in enumerate(keys)})
        order = np.asarray(pc.sort_indices(table, [(name, "ascending") for name in table.column_names]))
        if self.max_per_consequent is not None:
            order = order[_turns(rules.consequents.take(order)) < self.max_per_consequent]
        return rules.take(order[: self.k].astype(np.int64))


def _turns(sets: Sets) -> Counts:
    """For each set, how many equal ones come before it."""
    kinds = np.asarray(sets.as_bytes().dictionary_encode().indices)
    order = np.argsort(kinds, kind="stable")
    turns = np.empty(len(sets), np.int64)
    turns[order] = np.arange(len(sets)) - np.searchsorted(kinds[order], kinds[order])
    return turns
