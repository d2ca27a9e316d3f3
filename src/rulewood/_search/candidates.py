"""Mined rules as plain columns, and the table that is made of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from rulewood._assessment.assess import with_values
from rulewood._assessment.improvement import best_confidences
from rulewood._assessment.strata import (
    Adjustment,
    adjusted_columns,
    expected_counts,
    group_keys,
    with_adjusted,
)
from rulewood._kernels.mining.nodes import Exceeded
from rulewood._kernels.mining.rule_search.expected import GroupedBaskets
from rulewood._results.measures import rule_measure
from rulewood._results.patterns import Origin, Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._search.limits import check_memory
from rulewood._search.queries import RuleQuery
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions, check_local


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
    largest = int(np.diff(rules.antecedents.offsets + rules.consequents.offsets).max(initial=0))
    search = query.search_space(largest)
    table = rules.counted_on(db, mined_on=db._fingerprint, search=search, settings=settings)
    if query.distinct is not None:
        counts = check_local(db, "distinct")._count_distinct(rules.itemsets, query.distinct.name, job)
        table = table._with_computed(db, {"distinct_count": counts})
    return with_values(db, with_adjusted(db, table, query.adjustment, job), job)


def count_consequents(db: Countable, rules: RuleColumns, job: Job) -> None:
    """Replaces the search's lower bound on the count of each consequent of several items."""
    rows = np.flatnonzero(rules.consequents.sizes > 1)
    if len(rows):
        rules.consequent_counts[rows] = db._count(rules.consequents.take(rows), job)


def adjusted_measures(db: Countable, rules: RuleColumns, query: RuleQuery, job: Job) -> dict[str, Floats]:
    assert query.adjustment is not None
    expected = expected_counts(db, rules.antecedents, rules.consequents, query.adjustment, job)
    return adjusted_columns(rules.counts, expected, len(db))


def has_enough_lift(
    db: Countable, rules: RuleColumns, query: RuleQuery, job: Job, adjusted: dict[str, Floats] | None = None
) -> Bools:
    if not query.min_lift:
        return np.ones(rules.n_rules, bool)
    if query.adjustment is None:
        return rules.measure("lift", len(db)) >= query.min_lift
    return (adjusted or adjusted_measures(db, rules, query, job))["adjusted_lift"] >= query.min_lift


def passes_the_rest(db: Countable, rules: RuleColumns, query: RuleQuery, wanted: Bools, job: Job) -> Bools:
    """Those of the `wanted` rules that pass `min_distinct` and `non_redundant`."""
    passed = wanted.copy()
    if query.min_distinct and query.distinct is not None and passed.any():
        itemsets, local = rules.where(passed).itemsets, check_local(db, "distinct")
        passed[passed] = local._count_distinct(itemsets, query.distinct.name, job) >= query.min_distinct
    if query.non_redundant and passed.any():
        table = rules.where(passed).counted_on(db)
        passed[passed] = table["confidence"] > best_confidences(db, table, job)
    return passed


# Adjusting one rule on the index costs about as much as laying out this many entries by group.
_ENTRIES_PER_RULE = 50
_MOST_ENTRIES = 1 << 26
_BYTES_PER_ENTRY = 40
# The bound is loose by a few times, so it seldom shows that a lift is below this.
_LEAST_BOUNDED_LIFT = 10
_MARGIN = 1 + 1e-9
_RULES_PER_TASK = 10_000
_NANOSECONDS_PER_RULE = 300


class ExpectedCounts:
    """Counts on the index, until the candidates have been so many that a copy of the baskets pays."""

    def __init__(self, db: Countable, adjustment: Adjustment, job: Job) -> None:
        self._db, self._adjustment, self._job = db, adjustment, job
        self._n_entries, self._n_rules = int(db._item_counts.sum()), 0
        self._baskets: GroupedBaskets | None = None

    def of(self, rules: RuleColumns, least_lifts: Floats) -> Floats:
        """Exact, or infinite for a rule whose adjusted lift is below its `least_lifts`."""
        self._n_rules += rules.n_rules
        if self._baskets is None and self._n_entries <= min(_ENTRIES_PER_RULE * self._n_rules, _MOST_ENTRIES):
            with suppress(Exceeded):
                self._baskets = self._grouped_baskets()
        expected = np.full(rules.n_rules, np.nan)
        if self._baskets is not None:
            self._fill_from(self._baskets, rules, least_lifts, expected)
        if len(rows := np.flatnonzero(np.isnan(expected))):
            sides = rules.antecedents.take(rows), rules.consequents.take(rows)
            expected[rows] = expected_counts(self._db, *sides, self._adjustment, self._job)
        return expected

    def _fill_from(
        self, baskets: GroupedBaskets, rules: RuleColumns, least_lifts: Floats, expected: Floats
    ) -> None:
        job, is_pair = self._job, rules.sizes == 2
        is_bounded = ~is_pair & (rules.consequents.sizes == 1) & (least_lifts >= _LEAST_BOUNDED_LIFT)
        left, right = (side.codes[side.offsets[:-1]] for side in rules[:2])

        def fill(task: Counts) -> None:
            rows = task[is_pair[task]]
            expected[rows] = baskets.of_pairs(left[rows], right[rows], job.stop)
            rows = task[is_bounded[task]]
            limits = rules.counts[rows] / least_lifts[rows] * _MARGIN
            too_low = baskets.surely_exceed(rules.antecedents.take(rows), right[rows], limits, job.stop)
            expected[rows[too_low]] = np.inf

        rows = np.flatnonzero(is_pair | is_bounded)
        job.map(fill, _tasks(rows), cost=_NANOSECONDS_PER_RULE * len(rows))

    def _grouped_baskets(self) -> GroupedBaskets | None:
        """None on a cluster."""
        db, job, counted = self._db, self._job, self._adjustment.counted
        if not (isinstance(db, Transactions) and self._n_entries):
            return None
        check_memory(_BYTES_PER_ENTRY * (self._n_entries + len(db)), job)
        columns = self._adjustment.columns
        grouping, groups = db._reduce(
            lambda part, _: part.row_groups(columns, counted, job),
            itemgetter(0),
            job,
            needs_kept=bool(columns),
        )
        baskets = db._index.baskets(job)
        flags = np.zeros(len(db._vocabulary), bool) if counted is None else counted

        def lay_out() -> GroupedBaskets:
            in_order = baskets.take(np.argsort(groups))
            return GroupedBaskets(
                in_order, grouping.n, group_keys(grouping), flags, db._item_counts, job.stop
            )

        return job.run(lay_out, cost=30 * self._n_entries)


def _tasks(rows: Counts) -> Iterator[Counts]:
    return (rows[start : start + _RULES_PER_TASK] for start in range(0, len(rows), _RULES_PER_TASK))
