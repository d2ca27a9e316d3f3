"""From frequent itemsets to the columns of their rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewood._kernels.mining.budget import Budget
from rulewood._kernels.mining.itemset_table import ItemsetTable
from rulewood._kernels.mining.rules import RuleBatch
from rulewood._mining.frequent.closed_maximal import hashed
from rulewood._mining.frequent.partitioned import find_itemsets
from rulewood._mining.frequent.query import Frequent, ItemsetQuery
from rulewood._mining.limits import check_memory, intermediate
from rulewood._mining.rule_constraints import Filters
from rulewood._patterns.patterns import Origin, Patterns
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Bools, Counts
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import check_local

_FEW_CODES = 30_000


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
        antecedents, consequents, *counts = zip(*parts, strict=True)
        return cls(Sets.joined(antecedents), Sets.joined(consequents), *map(np.concatenate, counts))

    @property
    def sizes(self) -> Counts:
        return self.antecedents.sizes + self.consequents.sizes

    def take(self, rows: Counts) -> "RuleColumns":
        return RuleColumns(
            self.antecedents.take(rows), self.consequents.take(rows), *(counts[rows] for counts in self[2:])
        )


class Splitter:
    """The itemsets of a query, hashed together with every other side that their rules have."""

    def __init__(self, db: Countable, query: ItemsetQuery, job: Job) -> None:
        with intermediate():
            frequent = find_itemsets(db, query, job)
        self.n_itemsets = len(frequent.counts)
        self._n_codes = len(frequent.sets.codes)
        self._item_counts, self._n = db._item_counts, len(db)
        if query.required is not None and self.n_itemsets:
            frequent = _with_antecedents(db, frequent, query.required, job)
        self._family: ItemsetTable = hashed(frequent, job)

    def is_small(self, filters: Filters) -> bool:
        # Where subsets of an itemset are tried, n itemsets can take n ** 1.6 steps.
        tries_subsets = filters.max_consequent > 1 or filters.non_redundant
        return self._n_codes < (_FEW_CODES // 10 if tries_subsets else _FEW_CODES)

    def split(self, span: tuple[int, int], filters: Filters, budget: Budget) -> RuleBatch:
        batch = RuleBatch(self._family, self._item_counts, self._n, filters, budget)
        batch.search(*span)
        return batch


def _with_antecedents(db: Countable, frequent: Frequent, required: Bools, job: Job) -> Frequent:
    """Followed by the antecedents that hold no required item, which the search passed over."""

    def passed_over() -> Sets:
        codes = np.where(required, -1, np.arange(len(required))).astype(np.int32)
        rests = frequent.sets.recoded(codes).tidied()
        # Whatever goes with several required items also goes with one. Single items have known counts.
        return rests.take(np.flatnonzero((rests.sizes == frequent.sets.sizes - 1) & (rests.sizes > 1)))

    check_memory(100 * len(frequent.counts) + 16 * len(frequent.sets.codes), job)
    sets = job.run(passed_over, small=len(frequent.sets.codes) < _FEW_CODES)
    return Frequent.joined([frequent, Frequent(sets, db._count(sets, job))]) if len(sets) else frequent


def written(batches: Sequence[RuleBatch], job: Job, *, small: bool) -> RuleColumns:
    sizes = [(batch.n_rules, batch.n_antecedent_codes, batch.n_consequent_codes) for batch in batches]
    starts = np.cumsum([(0, 0, 0), *sizes], axis=0).tolist()
    columns = RuleColumns.blank(*starts[-1])
    job.map(lambda at: batches[at].write(columns, *starts[at]), range(len(batches)), small=small)
    return columns


def as_table(db: Countable, rules: RuleColumns, filters: Filters, largest: int, job: Job) -> Rules:
    """`largest` is the most items in any of the rules."""
    antecedents, consequents = rules[:2]
    origin = Origin(db._fingerprint, mined_on=db._fingerprint, search=filters.search_space(largest))
    patterns = Patterns(db._vocabulary, (antecedents, consequents), origin=origin)
    table = Rules._from_counts(patterns, *rules[2:], len(db))
    if filters.groups is None:
        return table
    counts = check_local(db, "distinct")._count_distinct(
        antecedents.union(consequents), filters.groups.name, job
    )
    return table._with_computed(db, {"distinct_count": counts.reshape(-1)})
