"""Mining every rule that passes given thresholds."""

from contextlib import suppress
from dataclasses import replace

from rulewood._mining.frequent.closed_maximal import spans
from rulewood._mining.frequent.query import least_count
from rulewood._mining.limits import (
    MAX_RESULTS,
    IntermediateExceeded,
    explaining_limits,
    new_budget,
    working_limit,
)
from rulewood._mining.rule_constraints import Filters, Items
from rulewood._mining.rule_generation import Splitter, as_table, written
from rulewood._results.rules import Rules
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._transactions.countable import Countable, check_countable

_ADVICE = (
    "Use a higher min_support or min_count, or a lower max_size. top_rules finds the best rules without a "
    'support, and mine_itemsets(kind="closed") sums up the data in fewer rows.'
)
_FEW_ITEMSETS = 1_000_000
_SHORT_SIZE = 4


def mine_rules(
    db: Countable,
    *,
    min_support: float | None = None,
    min_count: int | None = None,
    min_confidence: float = 0,
    min_lift: float = 0,
    max_size: int | None = None,
    max_consequent: int | None = 1,
    antecedent_items: Items = None,
    consequent_items: Items = None,
    non_redundant: bool = False,
    distinct: str | None = None,
    min_distinct: int = 1,
    max_results: int = MAX_RESULTS,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Every rule with two non-empty sides whose reported measures are at least the thresholds.

    Give `min_support` (a fraction) or `min_count`; it applies to the whole rule, as `max_size` does.
    `max_consequent` limits the items of a consequent (None: any number). `antecedent_items` and
    `consequent_items` are the only items that the side may hold. `non_redundant` keeps a rule only if it
    is more confident than with any part of its antecedent, the empty one included.

    `distinct` names a kept column, such as the customer. It adds `distinct_count`, the number of its values
    among the rule's transactions, and keeps the rules where that is at least `min_distinct`.

    Raises `LimitError`, early, if there are more than `max_results` or they would not fit in memory.
    """
    db = check_countable(db)
    count = least_count(min_support, min_count, len(db))
    max_results = check_integer("max_results", max_results, least=0)
    filters = Filters.checked(
        db,
        min_confidence=min_confidence,
        min_lift=min_lift,
        max_size=max_size,
        max_consequent=max_consequent,
        antecedent_items=antecedent_items,
        consequent_items=consequent_items,
        non_redundant=non_redundant,
        distinct=distinct,
        min_distinct=min_distinct,
    )
    with Job("mining", n_jobs, progress) as job, explaining_limits("rules", max_results, _ADVICE):
        return _all_rules(db, count, filters, max_results, job)


def _all_rules(db: Countable, min_count: int, filters: Filters, max_results: int, job: Job) -> Rules:
    def search(wanted: Filters, max_itemsets: int) -> Rules:
        splitter = Splitter(db, wanted.query(db, min_count, max_itemsets), job)
        return _rules_of(db, splitter, wanted, max_results, job)

    if max_results < _FEW_ITEMSETS:
        with suppress(IntermediateExceeded):
            return search(filters, _FEW_ITEMSETS)
        # The short rules alone often pass a low limit, which saves holding millions of itemsets.
        with suppress(IntermediateExceeded):
            for size in range(2, min(filters.max_size, _SHORT_SIZE + 1)):
                search(replace(filters, max_size=size), _FEW_ITEMSETS)
    return search(filters, working_limit(max_results))


def _rules_of(db: Countable, splitter: Splitter, filters: Filters, max_results: int, job: Job) -> Rules:
    budget, small = new_budget(max_results, job), splitter.is_small(filters)
    batches = job.map(
        lambda span: splitter.split(span, filters, budget), spans(splitter.n_itemsets, job), small=small
    )
    largest = max((batch.largest for batch in batches), default=0)
    return as_table(db, written(batches, job, small=small), filters, largest, job)
