"""The best rules met so far, and the cutoffs that another must beat."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._kernels.mining.nodes import Exceeded
from rulewood._kernels.mining.ranking import give_places
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats, arrow_integers
from rulewood._runtime.job import Job
from rulewood._search.candidates import RuleColumns
from rulewood._search.limits import check_memory
from rulewood._transactions.sets import Sets, distinct_sets

_BYTES_PER_SORTED_RULE = 400


@dataclass(frozen=True, eq=False)
class Cutoffs:
    """Ranked rules, followed by one that every rule beats. A cutoff is the row that a rule must beat."""

    measure: str | None  # by which the search scores a rule, or bounds its score from above
    scores: Floats
    counts: Counts
    sizes: Counts
    antecedents: Sets
    by_consequent: Codes  # by item code, for a side of that one item
    by_antecedent: Codes
    overall: int

    @classmethod
    def none(cls, measure: str | None, n_items: int) -> "Cutoffs":
        rows, zero = np.zeros(n_items, np.int32), np.zeros(1, np.int64)
        return cls(measure, np.full(1, -np.inf), zero, zero, Sets.joined([]), rows, rows, 0)

    @property
    def least_score(self) -> float:
        """Of any rule that may place."""
        return float(self.scores[self.overall])

    def least_scores(self, rules: RuleColumns) -> Floats:
        """With which each of these rules may place."""
        rows = np.full(rules.n_rules, self.overall, np.int32)
        for side, by_item in (rules.antecedents, self.by_antecedent), (rules.consequents, self.by_consequent):
            if by_item.min(initial=self.overall) < self.overall:
                np.minimum(rows, by_item[side.codes[side.offsets[:-1]]], out=rows, where=side.sizes == 1)
        return self.scores[rows]


class Ranking:
    """Going down the ranked rules, each takes one of `k` places unless a cap is reached for it.

    `caps` holds the most places for one of the `"consequents"`, `"antecedents"` or `"itemsets"`. Under one
    cap, a rule that misses a place never regains it, and can be dropped. Under several it can, when a
    newcomer displaces a rule that blocked it. So only the first cap drops rules, with `slack` times its
    places, and `result` tells whether that was enough.
    """

    def __init__(
        self, k: int, caps: Mapping[str, int], slack: int, cutoffs: Cutoffs, max_results: int, job: Job
    ) -> None:
        self._k, self._caps, self._max_results, self._job = k, caps, max_results, job
        self._most = k * slack
        self.side = next(iter(caps), None)
        self.quota = 0 if self.side is None else min(caps[self.side] * slack, self._most)
        self.cutoffs = cutoffs
        self._rules, self._scores = RuleColumns.blank(), np.empty(0)
        self._fills_quota = np.empty(0, bool)
        self._waiting: list[tuple[RuleColumns, Floats]] = []

    @property
    def is_full(self) -> bool:
        return len(self._scores) == self._most

    def add(self, rules: RuleColumns, scores: Floats) -> None:
        self._waiting.append((rules, scores))
        # Merging sorts the whole list, so a long one waits for more newcomers.
        if 2 * sum(len(scores) for _, scores in self._waiting) >= len(self._scores):
            self.merge()

    def merge(self) -> None:
        waiting, self._waiting = [part for part in self._waiting if len(part[1])], []
        if not waiting:
            return
        scores = np.concatenate([self._scores, *(scores for _, scores in waiting)])
        check_memory(_BYTES_PER_SORTED_RULE * len(scores), self._job)
        rules = RuleColumns.joined([self._rules, *(rules for rules, _ in waiting)])
        rows, self._fills_quota = self._job.run(lambda: self._kept(rules, scores), cost=500 * len(scores))
        self._rules, self._scores = rules.take(rows), scores[rows]
        if len(self._caps) < 2 and len(rows) > self._max_results:
            raise Exceeded("results")
        self.cutoffs = self._new_cutoffs()

    def result(self) -> RuleColumns | None:
        """None if a rule that was dropped might have had a place."""
        if len(self._caps) < 2:
            return self._rules
        groups = np.stack([distinct_sets(getattr(self._rules, side))[1] for side in self._caps])
        places = give_places(
            groups, np.array([min(cap, self._k, len(groups[0])) for cap in self._caps.values()])
        )
        rows = np.flatnonzero(places)[: self._k]
        if len(rows) < self._k and self.is_full:
            return None
        end = rows[-1] if len(rows) == self._k else len(places)
        cut_short = groups[0, :end][self._fills_quota[:end]]
        taken = np.bincount(groups[0, rows], minlength=len(places))
        if (taken[cut_short] < next(iter(self._caps.values()))).any():
            return None
        if len(rows) > self._max_results:
            raise Exceeded("results")
        return self._rules.take(rows)

    def _kept(self, rules: RuleColumns, scores: Floats) -> tuple[Counts, Bools]:
        """The rows to keep, best first, and which of them is the last that its side may keep."""
        most = self._most
        while True:
            # Sorting is the cost, so first try whether the highest scores fill every place.
            least = np.partition(scores, -most)[-most] if most < len(scores) else -np.inf
            rows = np.flatnonzero(scores >= least)
            is_all = len(rows) == len(scores)
            rows = rows[_ranked(rules if is_all else rules.take(rows), scores[rows])]
            most, places = 16 * len(rows), np.ones(len(rows), np.int64)
            if self.side is not None:
                groups = distinct_sets(getattr(rules, self.side).take(rows))[1]
                places = give_places(groups[None], np.array([min(self.quota, len(rows))]))
            kept = np.flatnonzero(places)[: self._most]
            if len(kept) == self._most or is_all:
                return rows[kept], places[kept] == self.quota

    def _new_cutoffs(self) -> Cutoffs:
        rules, scores = self._rules, np.append(self._scores, -np.inf)
        last = rules.n_rules - self.is_full
        by_consequent, by_antecedent = np.full((2, len(self.cutoffs.by_consequent)), last, np.int32)
        if self.side in ("consequents", "antecedents"):
            sets, by_item = (
                getattr(rules, self.side),
                by_consequent if self.side == "consequents" else by_antecedent,
            )
            rows = np.flatnonzero(self._fills_quota & (sets.sizes == 1))
            by_item[sets.codes[sets.offsets[rows]]] = rows
        counts, sizes = np.append(rules.counts, 0), np.append(rules.sizes, 0)
        return Cutoffs(
            self.cutoffs.measure, scores, counts, sizes, rules.antecedents, by_consequent, by_antecedent, last
        )


def _ranked(rules: RuleColumns, scores: Floats) -> Counts:
    keys = [*map(arrow_integers, (-scores, -rules.counts, rules.sizes)), *map(Sets.as_bytes, rules[:2])]
    table = pa.table({str(at): key for at, key in enumerate(keys)})
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return np.frombuffer(order.buffers()[1], np.int64, len(order))
