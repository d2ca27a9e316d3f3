"""Rules by splitting frequent itemsets: the quickest way to all the rules above a support."""

from collections.abc import Sequence

import numpy as np

from rulewood._kernels.mining.splitting import RuleBatch
from rulewood._runtime.arrays import Bools
from rulewood._runtime.job import Job
from rulewood._search.candidates import RuleColumns
from rulewood._search.frequent import hashed, spans
from rulewood._search.itemsets import find_itemsets
from rulewood._search.limits import BYTES_PER_HASHED_SET, check_memory, intermediate, new_budget
from rulewood._search.queries import ANY_SIZE, Frequent, ItemsetQuery, RuleQuery
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets

_NANOSECONDS_PER_CODE = 100


class Splitter:
    """The frequent itemsets that a query's rules are made of, hashed together with the rules' sides."""

    def __init__(self, db: Countable, query: RuleQuery, min_count: int, max_itemsets: int, job: Job) -> None:
        wanted = _itemsets_for(db, query, min_count, max_itemsets)
        with intermediate():
            frequent = find_itemsets(db, wanted, job)
        self._db, self._query, self._job = db, query, job
        self._offsets, self._n_codes = frequent.sets.offsets, len(frequent.sets.codes)
        if wanted.required is not None and len(frequent.counts):
            frequent = _with_antecedents(db, frequent, wanted.required, job)
        self._table = hashed(frequent, job)

    @property
    def largest_itemset(self) -> int:
        return int(np.diff(self._offsets).max(initial=0))

    def rules(self, max_results: int) -> RuleColumns:
        """Those that pass the item lists, confidence, plain lift and `non_redundant`."""
        db, query, job = self._db, self._query, self._job
        budget = new_budget(max_results, job)

        def split(span: tuple[int, int]) -> RuleBatch:
            batch = RuleBatch(self._table, db._item_counts, len(db), query, budget)
            batch.search(*span)
            return batch

        # Where subsets of an itemset are tried, n itemsets can take n ** 1.6 steps.
        tries_subsets = query.max_consequent > 1 or query.non_redundant
        cost = _NANOSECONDS_PER_CODE * self._n_codes * (10 if tries_subsets else 1)
        return _written(job.map(split, spans(len(self._offsets) - 1, job), cost=cost), job)


def _itemsets_for(db: Countable, query: RuleQuery, min_count: int, max_itemsets: int) -> ItemsetQuery:
    counts = db._item_counts
    in_antecedent, in_consequent = query.items.in_antecedent, query.items.in_consequent
    if query.min_plain_lift > 1:
        # Lift is at most n over the consequent's count, which for several items may be the rule's own.
        least_counts = counts if query.max_consequent == 1 else min_count
        in_consequent = in_consequent & (least_counts * query.min_plain_lift <= len(db) * (1 + 1e-12))
    allowed = (in_antecedent | in_consequent) & (counts >= min_count)
    if query.non_redundant and query.max_consequent == 1:
        # An item of every transaction adds nothing to an antecedent, and needs none.
        allowed &= counts < len(db)
    groups = query.distinct if query.min_distinct else None
    return ItemsetQuery(
        min_count=min_count,
        max_results=max_itemsets,
        allowed=allowed if (allowed & in_antecedent).any() else np.zeros_like(allowed),
        max_size=query.max_size,
        required=in_consequent if (allowed & ~in_consequent).any() else None,
        capped=~in_antecedent if query.max_consequent < ANY_SIZE else None,
        max_capped=query.max_consequent,
        groups=None if groups is None else groups.codes,
        min_groups=query.min_distinct,
        n_groups=0 if groups is None else len(groups.values),
        ancestors=query.items.ancestors,
        bytes_per_set=BYTES_PER_HASHED_SET,
    )


def _with_antecedents(db: Countable, frequent: Frequent, required: Bools, job: Job) -> Frequent:
    """Followed by the antecedents that hold no required item, which the search passed over."""

    def passed_over() -> Sets:
        codes = np.where(required, -1, np.arange(len(required))).astype(np.int32)
        rests = frequent.sets.recoded(codes).tidied()
        # Whatever goes with several required items also goes with one. Single items have known counts.
        return rests.take(np.flatnonzero((rests.sizes == frequent.sets.sizes - 1) & (rests.sizes > 1)))

    with intermediate():
        check_memory(100 * len(frequent.counts) + 16 * len(frequent.sets.codes), job)
    sets = job.run(passed_over, cost=20 * len(frequent.sets.codes))
    return Frequent.joined([frequent, Frequent(sets, db._count(sets, job))]) if len(sets) else frequent


def _written(batches: Sequence[RuleBatch], job: Job) -> RuleColumns:
    sizes = [(batch.n_rules, batch.n_antecedent_codes, batch.n_consequent_codes) for batch in batches]
    starts = np.cumsum([(0, 0, 0), *sizes], axis=0).tolist()
    columns = RuleColumns.blank(*starts[-1])
    job.map(lambda at: batches[at].write(columns, *starts[at]), range(len(batches)), cost=8 * sum(starts[-1]))
    return columns
