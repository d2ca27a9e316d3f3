"""Fisher's exact test of rules, corrected for how many were looked at."""

import math
from numbers import Real
from typing import Any

import numpy as np

from rulewood._assessment.assess import counted_rules
from rulewood._assessment.batching import count_with_and_without, four_counts, in_threads, spans
from rulewood._assessment.corrections import CORRECTIONS, Family, adjusted, search_space
from rulewood._kernels.stats.hypergeometric import tails
from rulewood._patterns.patterns import Search
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.sets import Sets

_ITEMS_PER_BATCH = 1 << 22


def significance(
    db: Countable,
    rules: Any,
    *,
    against: str = "independence",
    correction: str | None = "holm",
    n_tests: int | str = "auto",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """`rules` counted on `db`, with `test_p_value`, `test_log10_p_value` and `p_adjusted`.

    The test is Fisher's, one-sided. The logarithm stays accurate where the p-value underflows to 0.

    `against="independence"` asks whether the antecedent makes the consequent likelier.
    `"generalizations"` asks that of each antecedent item, among the transactions that hold the other ones,
    and reports the worst p-value.

    `correction` is `"holm"` or `"bonferroni"` (the chance of any false rule), `"bh"` or `"by"` (the
    expected share of false rules), or None.

    `n_tests` is the number of tests to correct for: a number, at least that of the rows; `"rows"`;
    `"search_space"`, every rule that the search could have returned; or `"auto"`, which is the search
    space for rules that were mined on this `db` and otherwise the rows.
    """
    db = check_countable(db)
    check_choice("against", against, ("independence", "generalizations"))
    check_choice("correction", correction, CORRECTIONS)
    with Job("testing", n_jobs, progress) as job:
        table = counted_rules(db, rules, job)
        tests = _family(db, table, n_tests)
        if against == "independence":
            p, _, log_p = in_threads(tails, four_counts(table), job)
        else:
            p, log_p = _against_generalizations(db, table, job)
    return table._with_computed(
        db,
        {
            "test_p_value": p,
            "test_log10_p_value": log_p / math.log(10),
            "p_adjusted": adjusted(p, log_p, correction, tests),
        },
    )


def _family(db: Countable, table: Rules, n_tests: Any) -> Family:
    rows, origin = Family.of(len(table)), table._patterns.origin
    if not isinstance(n_tests, str):
        is_whole = isinstance(n_tests, Real) and not isinstance(n_tests, bool) and n_tests < math.inf
        if not (is_whole and n_tests >= len(table) and n_tests == int(n_tests)):
            raise InputError(
                "n_tests must be 'auto', 'rows', 'search_space' or a whole number of at least "
                f"{len(table):,}, the rules being tested, not {n_tests!r}."
            )
        return Family.of(int(n_tests))
    check_choice("n_tests", n_tests, ("auto", "rows", "search_space"))
    if n_tests == "rows" or not len(table) or (n_tests == "auto" and origin.mined_on != db._fingerprint):
        return rows
    return max(rows, search_space(origin.search or _implied_search(db, table)))


def _implied_search(db: Countable, table: Rules) -> Search:
    """The smallest search over all the items of `db` that could have returned these rules."""
    antecedents, consequents = (side.sizes for side in table._patterns.sides)
    return Search(len(db._vocabulary), 0, 0, int((antecedents + consequents).max()), int(consequents.max()))


def _against_generalizations(db: Countable, table: Rules, job: Job) -> tuple[Floats, Floats]:
    antecedents, consequents = table._patterns.sides
    codes = db._vocabulary.codes_of(table._patterns.vocabulary)
    count, antecedent_count, *_ = four_counts(table)
    # Any other rule has p = 1.
    rows = np.flatnonzero((antecedents.sizes > 0) & (count > 0))
    sizes = antecedents.sizes[rows]
    owners, gaps = np.repeat(rows, sizes), _places(sizes)
    p, log_p = np.ones(len(table)), np.zeros(len(table))
    p[rows], log_p[rows] = 0, -np.inf
    for span in spans((antecedents.sizes + consequents.sizes)[owners], _ITEMS_PER_BATCH):
        owner = owners[span]
        rest = _without(antecedents.take(owner), gaps[span])
        rest_with_consequent, n = count_with_and_without(db, rest, consequents.take(owner), codes, job)
        found = in_threads(tails, [count[owner], antecedent_count[owner], rest_with_consequent, n], job)
        np.maximum.at(p, owner, found[0])
        np.maximum.at(log_p, owner, found[2])
    return p, log_p


def _places(sizes: Counts) -> Counts:
    """0 to size - 1, for each size in turn."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _without(sets: Sets, places: Counts) -> Sets:
    return Sets.of_sizes(sets.sizes - 1, np.delete(sets.codes, sets.offsets[:-1] + places))
