"""The conditions on a rule that take counts which its search does not have."""

import numpy as np

from rulewood._assessment.improvement import best_confidences
from rulewood._assessment.strata import adjusted_columns, expected_counts
from rulewood._runtime.arrays import Bools, Floats
from rulewood._runtime.job import Job
from rulewood._search.rule_query import RuleQuery
from rulewood._search.rule_table import RuleColumns
from rulewood._transactions.countable import Countable
from rulewood._transactions.transactions import check_local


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
