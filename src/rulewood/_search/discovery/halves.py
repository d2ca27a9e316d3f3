"""Two independent halves of the transactions, and the test of rules on one of them.

Here a batch of rules of one size is a matrix: a row holds the ascending antecedent, then the consequent.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulewood._assessment.strata import Adjustment, Tables
from rulewood._kernels.stats.row_tests import Tester
from rulewood._runtime.arrays import Array, Codes, Counts, Floats
from rulewood._runtime.errors import LimitError, by_interface
from rulewood._runtime.free_memory import require_memory
from rulewood._runtime.job import Job
from rulewood._transactions.sets import Sets, spans
from rulewood._transactions.transactions import Transactions

MAX_SIZE = 5

# The test within customers has this share of the significance level. It is tried where the p-value across
# customers is between the other two.
_WITHIN_SHARE = 0.2
_SETTLED_P, _LEANING_P = 1e-7, 0.1

_MAX_TRANSACTIONS = 400_000_000  # so that `MAX_SIZE` cells for each fit in 32 bits
_NANOSECONDS_PER_TASK = 4_000_000
_BYTES_PER_ENTRY, _BYTES_PER_TRANSACTION = 40, 400


def as_sets(matrix: Array) -> Sets:
    return Sets.of_sizes(np.full(len(matrix), matrix.shape[1]), matrix.ravel())


@dataclass(frozen=True, eq=False)
class Half:
    """Transactions in order of cell. A cell is a stratum's kept columns together with a basket size."""

    baskets: Sets
    holders: Sets  # the rows of each item
    cells: Codes
    n_cells: int
    shift: int  # 1 if an antecedent's items count towards a basket's size, else 0
    customers: Codes  # empty if transactions are independent

    @classmethod
    def of(
        cls, baskets: Sets, n_items: int, rows: Counts, cells: Codes, shift: int, customers: Codes
    ) -> "Half":
        """Of these rows, in any order."""
        rows = rows[np.argsort(cells[rows], kind="stable")]
        own, n_cells = baskets.take(rows), int(cells.max(initial=0)) + 1
        return cls(
            own, own.transposed(n_items), cells[rows], n_cells, shift, customers[rows[: len(customers)]]
        )

    def __len__(self) -> int:
        return len(self.cells)

    def counts(self, rules: Codes, job: Job) -> tuple[Floats, Floats]:
        """Each rule's count, and what its strata lead one to expect."""

        def of_span(span: slice) -> Floats:
            count, _, tables = self._tables(rules[span, :0], rules[span], self.customers[:0], job)
            return np.stack([count, tables.expected_by_rule()])

        parts = self._in_tasks(of_span, rules, job)
        count, expected = np.concatenate([np.empty((2, 0)), *parts], axis=1)
        return count, expected

    def p_values(self, rules: Codes, job: Job) -> Floats:
        """Of the hypothesis that some antecedent item adds nothing among the holders of the others."""
        size = rules.shape[1]
        # A test is a row of the other items, the tested item and the consequent.
        tests = np.concatenate(
            [rules[:, [*range(at), *range(at + 1, size - 1), at, -1]] for at in range(size - 1)]
        )
        order = np.lexsort(tests.T[::-1])
        p = np.empty(len(tests))
        p[order] = self._p_values_of_items(tests[order], job)
        return np.asarray(p.reshape(size - 1, len(rules)).max(axis=0))

    def _p_values_of_items(self, tests: Codes, job: Job) -> Floats:
        """The exact test must pass, and with customers also a test across them or one within them.

        The last has more power where a few fans buy most of an item, but it answers a narrower question. So
        it counts only where the test across customers leans the same way.
        """

        def exact_and_across(span: slice) -> Floats:
            count, p, tables = self._tables(tests[span, :-2], tests[span, -2:], self.customers, job)
            # A count of 0 has p = 1 at no cost.
            return np.stack([np.exp(tables.log_tails(np.where(p > _LEANING_P, 0, count), job.stop)), p])

        exact, across = np.concatenate(
            [np.empty((2, 0)), *self._in_tasks(exact_and_across, tests, job)], axis=1
        )
        p = across / (1 - _WITHIN_SHARE)
        if len(rows := np.flatnonzero(p > np.maximum(exact, _SETTLED_P))):
            p[rows] = np.minimum(
                p[rows], self._by_customer._within_customers(tests[rows], job) / _WITHIN_SHARE
            )
        return np.asarray(np.clip(p, exact, 1))

    def _within_customers(self, tests: Codes, job: Job) -> Floats:
        def of_span(span: slice) -> Floats:
            return self._tables(tests[span, :-2], tests[span, -2:], self.customers, job, within=True)[1]

        return np.concatenate(self._in_tasks(of_span, tests, job))

    @cached_property
    def _by_customer(self) -> "Half":
        """The same transactions, in strata that also agree in the customer."""
        cells = _numbered((self.customers.astype(np.int64) << 32) + self.cells)
        return Half.of(
            self.baskets, len(self.holders), np.arange(len(self)), cells, self.shift, self.customers
        )

    def costs(self, rules: Codes) -> Counts:
        """The nanoseconds of one test of each rule, roughly."""
        n_holders = self.holders.offsets[rules + 1] - self.holders.offsets[rules]
        every_row = len(self.customers) if rules.shape[1] == 2 else 0
        return np.asarray(10_000 + 5 * n_holders.sum(axis=1) + 2 * every_row)

    def _in_tasks(self, work: Callable[[slice], Floats], rules: Codes, job: Job) -> list[Floats]:
        # A task starts with a pass over every row, so it must be worth that.
        costs, per_task = self.costs(rules), max(_NANOSECONDS_PER_TASK, 50 * len(self))
        return job.map(work, spans(costs, per_task), cost=costs.sum())

    def _tables(
        self, bases: Codes, rules: Codes, customers: Codes, job: Job, within: bool = False
    ) -> tuple[Counts, Floats, Tables]:
        tester = Tester(self.holders, self.cells, self.n_cells, customers, self.shift)
        consequents = np.ascontiguousarray(rules[:, -1])
        count, p, offsets, margins = tester.run(
            as_sets(bases), as_sets(rules[:, :-1]), consequents, within, job.stop
        )
        return count, p, Tables(offsets, np.zeros(len(margins), np.int32), *margins.T, np.empty(0, np.int64))


def customers_of(db: Transactions, column: str | None) -> Codes:
    """A number for each transaction's customer. A transaction with none is a customer of its own."""
    codes = np.full(len(db), -1, np.int32) if column is None else db._groups(column).codes
    missing = codes < 0
    return np.where(missing, codes.max(initial=-1) + np.cumsum(missing), codes).astype(np.int32)


def check_fits(db: Transactions, job: Job) -> None:
    advice = f"Select a period or some of the customers with {by_interface('db.filter(...)', '--where')}."
    if len(db) > _MAX_TRANSACTIONS:
        raise LimitError(f"discover takes at most {_MAX_TRANSACTIONS:,} transactions. {advice}")
    needed = _BYTES_PER_ENTRY * db._index.n_entries + _BYTES_PER_TRANSACTION * len(db)
    require_memory(needed, job.threads, f"discovering rules in {len(db):,} transactions", advice)


def split(db: Transactions, adjustment: Adjustment, customers: Codes, seed: int, job: Job) -> list[Half]:
    """Two random halves that share no customer."""
    baskets, counted = db._index.baskets(job), adjustment.counted
    cells = _cells(db, baskets, adjustment)
    n_customers = int(customers.max(initial=-1)) + 1
    places = np.random.default_rng(seed).permutation(n_customers).astype(np.int32)[customers]

    # After `with_next` only the later items count, and no antecedent holds one of those.
    shift = int(counted is not None and db._vocabulary.catalogue.later is None)
    repeating = places // 2 if n_customers < len(db) else places[:0]

    def half(side: int) -> Half:
        return Half.of(
            baskets, len(db._vocabulary), np.flatnonzero(places % 2 == side), cells, shift, repeating
        )

    return job.map(half, range(2), cost=20 * len(baskets.codes))


def _cells(db: Transactions, baskets: Sets, adjustment: Adjustment) -> Codes:
    keys = np.zeros(len(db), np.int64)
    for column in adjustment.columns:
        keys = np.unique(keys + db._groups(column).codes + 1, return_inverse=True)[1] << 32
    if adjustment.counted is not None and adjustment.counted.all():
        keys += baskets.sizes
    elif adjustment.counted is not None:
        keys += np.diff(np.concatenate([[0], np.cumsum(adjustment.counted[baskets.codes])])[baskets.offsets])
    return _numbered(keys)


def _numbered(keys: Counts) -> Codes:
    """Small numbers that differ by j where the keys do, for each j below `MAX_SIZE`."""
    distinct, positions = np.unique(keys, return_inverse=True)
    gaps = np.minimum(np.diff(distinct, prepend=-MAX_SIZE), MAX_SIZE)
    return np.cumsum(gaps, dtype=np.int32)[positions]
