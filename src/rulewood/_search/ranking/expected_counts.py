"""The expected counts of a search's candidates, which may be millions for a few places."""

from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter

import numpy as np

from rulewood._assessment.strata import Adjustment, expected_counts, group_keys
from rulewood._kernels.mining.budget import Exceeded
from rulewood._kernels.mining.rule_search.expected import GroupedBaskets
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.job import Job
from rulewood._search.limits import check_memory
from rulewood._search.rule_table import RuleColumns
from rulewood._transactions.countable import Countable
from rulewood._transactions.transactions import Transactions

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
