"""Mined rules as plain columns, the checks that take counts which their search lacks, and their table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rulewood._assessment.assess import with_values
from rulewood._assessment.improvement import best_confidences
from rulewood._assessment.strata import Adjustment, compared, group_keys, with_adjusted
from rulewood._kernels.mining.ranking import ExpectedFloors
from rulewood._results.measures import rule_measure
from rulewood._results.patterns import Origin, Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._search.queries import RuleQuery
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Grouping
from rulewood._transactions.sets import Sets, spans

_CELLS_PER_BATCH = 1 << 25
_RULES_PER_TASK = 10_000
# A longer antecedent has too many subsets for its floor to be quick.
_LONGEST_WITH_FLOOR = 8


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
