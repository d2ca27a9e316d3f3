"""The rules that a search offers: their columns, the checks that need more counts, and their ranking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._assessment.assess import with_values
from rulewood._assessment.strata import Adjustment, compared, group_keys, with_adjusted
from rulewood._assessment.subsets import best_confidences
from rulewood._kernels.mining.nodes import Exceeded
from rulewood._kernels.mining.ranking import ExpectedFloors, give_places
from rulewood._results.measures import rule_measure
from rulewood._results.patterns import Origin, Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats, arrow_integers
from rulewood._runtime.job import Job
from rulewood._search.queries import RuleQuery, check_memory
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Grouping
from rulewood._transactions.sets import Sets, distinct_sets, spans

_CELLS_PER_BATCH = 1 << 25
_RULES_PER_TASK = 10_000
# A longer antecedent has too many subsets for its floor to be quick.
_LONGEST_WITH_FLOOR = 8

_BYTES_PER_SORTED_RULE = 400


class RuleColumns(NamedTuple):
    antecedents: Sets
    consequents: Sets
    counts: Counts
    antecedent_counts: Counts
    consequent_counts: Counts

    @classmethod
    def blank(
        cls, n_rules: int = 0, n_antecedent_codes: int = 0, n_consequent_codes: int = 0
    ) -> "RuleColumns":
        offsets = np.empty((2, n_rules + 1), np.int64)
        offsets[:, 0] = 0
        antecedents = Sets(offsets[0], np.empty(n_antecedent_codes, np.int32))
        consequents = Sets(offsets[1], np.empty(n_consequent_codes, np.int32))
        return cls(antecedents, consequents, *np.empty((3, n_rules), np.int64))

    @classmethod
    def joined(cls, parts: Sequence["RuleColumns"]) -> "RuleColumns":
        if len(parts) < 2:
            return parts[0] if parts else cls.blank()
        antecedents, consequents, *counts = zip(*parts, strict=True)
        return cls(Sets.joined(antecedents), Sets.joined(consequents), *map(np.concatenate, counts))

    @property
    def n_rules(self) -> int:
        return len(self.counts)

    @property
    def nbytes(self) -> int:
        return 40 * self.n_rules + self.antecedents.codes.nbytes + self.consequents.codes.nbytes

    @property
    def sizes(self) -> Counts:
        return self.antecedents.sizes + self.consequents.sizes

    @property
    def largest_size(self) -> int:
        """In pieces, as fresh memory for all the sizes would take longer than the sums."""
        pieces = (slice(start, start + 8193) for start in range(0, self.n_rules, 8192))
        ends = (self.antecedents.offsets[piece] + self.consequents.offsets[piece] for piece in pieces)
        return int(max((np.diff(each).max() for each in ends), default=0))

    @property
    def itemsets(self) -> Sets:
        return self.antecedents.union(self.consequents)

    def measure(self, name: str, n: int) -> Floats:
        return rule_measure(name, *self[2:], n, threaded=False)

    def take(self, rows: Counts) -> "RuleColumns":
        return RuleColumns(
            self.antecedents.take(rows), self.consequents.take(rows), *(counts[rows] for counts in self[2:])
        )

    def where(self, mask: Bools) -> "RuleColumns":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def counted_on(self, db: Countable, **origin: Any) -> Rules:
        patterns = Patterns(db._vocabulary, self[:2], origin=Origin(db._fingerprint, **origin))
        return Rules._from_counts(patterns, *self[2:], len(db))


def as_table(
    db: Countable, rules: RuleColumns, query: RuleQuery, settings: Mapping[str, Any], job: Job
) -> Rules:
    """The result of a search, with every column that its options and the data add."""
    search = query.search_space(rules.largest_size)
    table = rules.counted_on(db, mined_on=db._fingerprint, search=search, settings=settings)
    if query.distinct is not None:
        counts = db._count_distinct(rules.itemsets, query.distinct, job)
        table = table._with_computed(db, {"distinct_count": counts})
    return with_values(db, with_adjusted(db, table, query.adjustment, job), job)


def has_enough_distinct(db: Countable, rules: RuleColumns, query: RuleQuery, job: Job) -> Bools:
    if query.distinct is None or not (query.min_distinct and rules.n_rules):
        return np.ones(rules.n_rules, bool)
    return db._count_distinct(rules.itemsets, query.distinct, job) >= query.min_distinct


def passes_the_rest(db: Countable, rules: RuleColumns, query: RuleQuery, wanted: Bools, job: Job) -> Bools:
    """Those of the `wanted` rules that pass `min_distinct` and `non_redundant`."""
    passed = wanted.copy()
    if query.min_distinct:
        passed[passed] = has_enough_distinct(db, rules.where(passed), query, job)
    if query.non_redundant and passed.any():
        table = rules.where(passed).counted_on(db)
        passed[passed] = table["confidence"] > best_confidences(db, table, job)
    return passed


def adjusted_measures(db: Countable, rules: RuleColumns, query: RuleQuery, job: Job) -> dict[str, Floats]:
    assert query.adjustment is not None
    comparison = compared(db, rules.antecedents, rules.consequents, query.adjustment, job)
    return comparison.columns(rules.counts, len(db))


def has_enough_lift(
    db: Countable, rules: RuleColumns, query: RuleQuery, job: Job, adjusted: dict[str, Floats] | None = None
) -> Bools:
    if not query.min_lift:
        return np.ones(rules.n_rules, bool)
    if query.adjustment is None:
        return rules.measure("lift", len(db)) >= query.min_lift
    return (adjusted or adjusted_measures(db, rules, query, job))["adjusted_lift"] >= query.min_lift


def adjusted_ceilings(
    db: Countable, rules: RuleColumns, adjustment: Adjustment, job: Job, *, tight: bool
) -> dict[str, Floats]:
    """Upper bounds on the adjusted lift and leverage, many times as quick as `adjusted_measures`.

    Loose ones are quicker still, since they count only the sides, which many rules share.
    """
    grouping, floors = adjustment.grouping(db, job), np.zeros(rules.n_rules)
    rows = np.flatnonzero(rules.antecedents.sizes <= _LONGEST_WITH_FLOOR)
    # Rules share most of their subsets, so these count for half.
    own, shared = (np.minimum(len(grouping), each[rows]) for each in (rules.counts, rules.consequent_counts))
    for span in spans(own + ((shared // 2 + 16) << rules.antecedents.sizes[rows]), _CELLS_PER_BATCH):
        floors[rows[span]] = _expected_floors(db, rules, rows[span], grouping, tight, job)
    with np.errstate(divide="ignore"):
        return {
            "adjusted_lift": rules.counts / floors,
            "adjusted_leverage": (rules.counts - floors) / len(db),
        }


def _expected_floors(
    db: Countable, rules: RuleColumns, rows: Counts, by: Grouping, tight: bool, job: Job
) -> Floats:
    counted = np.zeros(len(db._vocabulary), bool) if by.counted is None else by.counted
    tasks = [
        ExpectedFloors(rules.antecedents.take(part), rules.consequents.take(part), counted, tight)
        for part in np.array_split(rows, -(-len(rows) // _RULES_PER_TASK))
    ]
    sets = job.map(lambda task: Sets(*task.sets_to_count()), tasks, cost=100 * len(rows))
    cells, keys = db._aggregate(Sets.joined(sets), job, by=by), group_keys(by)
    parts = [
        replace(cells, starts=cells.starts[start:stop], stops=cells.stops[start:stop])
        for start, stop in pairwise(np.cumsum([0, *map(len, sets)]))
    ]
    cost = len(rows) * (300 + 10 * len(by))
    floors = job.map(lambda at: tasks[at].from_cells(parts[at], keys, job.stop), range(len(tasks)), cost=cost)
    return np.concatenate(floors)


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
            sets = getattr(rules, self.side)
            by_item = by_consequent if self.side == "consequents" else by_antecedent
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
