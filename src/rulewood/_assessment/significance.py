"""Exact tests of rules, corrected for how many were looked at."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from rulewood._assessment.assess import (
    count_with_and_without,
    own_groups,
    own_strata,
    patterns_of,
    rules_or_groups,
)
from rulewood._assessment.strata import (
    Adjustment,
    Comparison,
    in_threads,
    rule_tables,
    strata_tables,
    with_comparison,
)
from rulewood._kernels.stats.hypergeometric import tails
from rulewood._results.patterns import Patterns, Search
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.groups import Grouping
from rulewood._transactions.sets import Sets, spans

Against = Literal["independence", "generalizations"]
Alternative = Literal["greater", "less"]
Tests = Literal["auto", "rows", "search_space"]
Correction = Literal["holm", "bonferroni", "bh", "by"]

_ITEMS_PER_BATCH = 1 << 22
_LOG_OF_LARGEST = 690.0  # of a number that still leaves room for a product


class NumberOfTests(NamedTuple):
    """A number of tests: `value`, times e ** `log_excess` where a float cannot hold it."""

    value: float
    log_excess: float = 0.0

    @classmethod
    def of(cls, number: int) -> "NumberOfTests":
        return cls(float(number)) if number.bit_length() < 990 else cls.from_log(math.log(number))

    @classmethod
    def from_log(cls, logarithm: float) -> "NumberOfTests":
        value = round(math.exp(min(logarithm, _LOG_OF_LARGEST)))
        return cls(float(value), max(logarithm - _LOG_OF_LARGEST, 0))

    def harmonic_sum(self) -> float:
        if self.value <= 1000:
            return float(np.sum(1 / np.arange(1, self.value + 1)))
        step = 1 / self.value
        return math.log(self.value) + self.log_excess + np.euler_gamma + step / 2 - step * step / 12


def significance(
    db: Countable,
    rules: Any,
    *,
    against: Against = "independence",
    correction: Correction | None = "holm",
    n_tests: int | Tests = "auto",
    adjust: str | Sequence[str] | None = "auto",
    alternative: Alternative = "greater",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Test whether rules could be chance, with a correction for how many were looked at.

    Without strata the test is Fisher's, one-sided. On baskets of uneven size nearly every rule passes it,
    because large baskets hold more of everything.

    Parameters
    ----------
    db : Transactions
        The transactions, which may be on a cluster.
    rules : Rules, path, frame or iterable
        In any form that `assess` takes. Each row of a `group_by` table is tested on its own group.
    against : {"independence", "generalizations"}
        The first asks whether the antecedent makes the consequent likelier. The second asks that of each
        antecedent item, among the transactions that hold the others, and reports the worst p-value.
    correction : {"holm", "bonferroni", "bh", "by", None}
        The first two bound the chance of any false rule, the next two the expected share of false rules.
    n_tests : {"auto", "rows", "search_space"} or int
        The number of tests to correct for. The search space is every rule that the search could have
        returned. `"auto"` is that for rules that were mined or came with counts, and otherwise the rows.
        Pass `"rows"` for transactions that had no part in choosing the rules.
    adjust : str, list of str or None
        Compare only transactions that agree in `"basket_size"`, kept columns, or both. `"auto"` is whatever
        the rules were adjusted for, and None is the plain test.
    alternative : {"greater", "less"}
        `"less"` tests whether the antecedent makes the consequent less likely.
    n_jobs : int, optional
        The number of threads; by default every core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Rules
        The rules counted on `db`, with `test_p_value`, `test_log10_p_value` (which does not underflow) and
        `p_adjusted`. In strata also `expected_count`, `adjusted_lift` and `adjusted_leverage`. A `p_adjusted`
        from `discover`, whose test is stricter, is never lowered, but on other data with `n_tests` given.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"]] * 3 + [["soap"]] * 3)
    >>> rw.significance(db, ["{tea} => {jam}"])["test_p_value"].tolist()
    [0.05]
    """
    db = check_countable(db)
    check_choice("against", against, get_args(Against))
    check_choice("correction", correction, (*get_args(Correction), None))
    check_choice("alternative", alternative, get_args(Alternative))
    with Job("testing", n_jobs, progress) as job:
        patterns = patterns_of(db, rules, job)
        table = rules_or_groups(db, rules, patterns, job)
        adjustment = own_strata(db, patterns, table, adjust, job)
        test = _Test(db, table, adjustment, alternative == "less", *own_groups(db, table, job), job)
        tests = _number_of_tests(db, table, n_tests, 1 if test.by is None else len(test.by))
        if adjustment is not None:
            comparison, log_p = test.in_strata(adjustment, with_tails=against == "independence")
            table, p = with_comparison(db, table, adjustment, comparison), np.exp(log_p)
        if against == "generalizations":
            p, log_p = test.against_generalizations()
        elif adjustment is None:
            p, log_p = test.fisher(*table._four_counts())
    settings = {**table._patterns.origin.settings, "test_adjust": adjustment and adjustment.names}
    settings["alternative"] = alternative if test.less else None
    return table._with_computed(
        db,
        {
            "test_p_value": p,
            "test_log10_p_value": log_p / math.log(10),
            "p_adjusted": np.fmax(corrected(p, log_p, correction, tests), _discovered(db, patterns, n_tests)),
        },
    )._with_origin(settings={name: value for name, value in settings.items() if value is not None})


def _discovered(db: Countable, patterns: Patterns, n_tests: object) -> Floats | float:
    """The `p_adjusted` of `discover`, which also rules out the context; or 0 if there is none to respect."""
    origin, computed = patterns.origin, patterns.computed
    is_discovered = "p_adjusted" in computed and (
        "test_p_value" not in computed or "left_out" in origin.settings
    )
    is_holdout = n_tests not in ("auto", "search_space") and origin.mined_on not in (None, db._fingerprint)
    if not is_discovered or is_holdout:
        return 0
    return np.asarray(patterns.added["p_adjusted"].cast(pa.float64()).to_numpy(zero_copy_only=False))


def _number_of_tests(db: Countable, table: Rules, n_tests: Any, n_groups: int) -> NumberOfTests:
    rows, origin = NumberOfTests.of(len(table)), table._patterns.origin
    if not isinstance(n_tests, str):
        is_whole = isinstance(n_tests, Real) and not isinstance(n_tests, bool) and n_tests < math.inf
        if not (is_whole and n_tests >= len(table) and n_tests == int(n_tests)):
            raise InputError(
                f"{option('n_tests')} must be 'auto', 'rows', 'search_space' or a whole number of at least "
                f"{len(table):,}, the rules being tested, not {n_tests!r}."
            )
        return NumberOfTests.of(int(n_tests))
    check_choice("n_tests", n_tests, get_args(Tests))
    if n_tests == "rows" or not len(table) or (n_tests == "auto" and not origin.is_mined):
        return rows
    return max(rows, search_space(origin.search or _implied_search(db, table), n_groups))


def _implied_search(db: Countable, table: Rules) -> Search:
    """The smallest search over all the items of `db` that could have returned these rules."""
    antecedents, consequents = (side.sizes for side in table._patterns.sides)
    return Search(len(db._vocabulary), 0, 0, int((antecedents + consequents).max()), int(consequents.max()))


@dataclass(frozen=True, eq=False)
class _Test:
    """The p-values of a counted table. `groups` is the group of `by` that each row counts."""

    db: Countable
    table: Rules
    adjustment: Adjustment | None
    less: bool
    by: Grouping | None
    groups: Counts | None
    job: Job

    def fisher(self, count: Counts, x: Counts, y: Counts, n: Counts) -> tuple[Floats, Floats]:
        """The p-values and their logarithms. Too few with the consequent is too many without it."""
        p, _, log_p = in_threads(tails, [x - count, x, n - y, n] if self.less else [count, x, y, n], self.job)
        return p, log_p

    def in_strata(self, adjustment: Adjustment, *, with_tails: bool) -> tuple[Comparison, Floats]:
        """The comparison, and if asked for the log p-values against independence."""
        count = self.table._four_counts()[0]
        sums, log_p = np.zeros((2, len(count))), np.zeros(len(count))
        for span, tables in rule_tables(self.db, self.table, adjustment, self.job, self.by, self.groups):
            sums[:, span] = tables.comparison()
            if with_tails:
                log_p[span] = tables.log_p_values(count[span], self.job, less=self.less)
        return Comparison(*sums), log_p

    def against_generalizations(self) -> tuple[Floats, Floats]:
        antecedents, consequents = self.table._patterns.sides
        count, antecedent_count, *_ = self.table._four_counts()
        # Any other rule has p = 1.
        rows = np.flatnonzero(
            (antecedents.sizes > 0) & (count < antecedent_count if self.less else count > 0)
        )
        sizes = antecedents.sizes[rows]
        owners = np.repeat(rows, sizes)
        places = np.arange(len(owners)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        p, log_p = np.ones(len(count)), np.zeros(len(count))
        p[rows], log_p[rows] = 0, -np.inf
        for span in spans((antecedents.sizes + consequents.sizes)[owners], _ITEMS_PER_BATCH):
            for batch, own_p, own_log_p in self._of_one_item(owners[span], places[span]):
                np.maximum.at(p, batch, own_p)
                np.maximum.at(log_p, batch, own_log_p)
        return p, log_p

    def _of_one_item(self, rows: Counts, places: Counts) -> Iterator[tuple[Counts, Floats, Floats]]:
        """Tests the item at this place of each row's antecedent, among transactions that hold the others."""
        antecedents, consequents = (side.take(rows) for side in self.table._patterns.sides)
        count, antecedent_count = (column[rows] for column in self.table._four_counts()[:2])
        positions = antecedents.offsets[:-1] + places
        others = Sets.of_sizes(antecedents.sizes - 1, np.delete(antecedents.codes, positions))
        if self.adjustment is None and self.groups is None:
            codes = self.db._vocabulary.codes_of(self.table._patterns.vocabulary)
            with_consequent, n = count_with_and_without(self.db, others, consequents, codes, self.job)
            yield rows, *self.fisher(count, antecedent_count, with_consequent, n)
            return
        sides = self._recoded(others, Sets.singletons(antecedents.codes[positions]), consequents)
        groups = None if self.groups is None else self.groups[rows]
        adjustment = self.adjustment or Adjustment()
        for span, tables in strata_tables(self.db, sides, adjustment, self.job, self.by, groups):
            log_p = tables.log_p_values(count[span], self.job, less=self.less)
            yield rows[span], np.exp(log_p), log_p

    def _recoded(self, *sides: Sets) -> list[Sets]:
        codes = self.db._vocabulary.codes_of(self.table._patterns.vocabulary)
        return [side.recoded(codes) for side in sides]


def search_space(search: Search, n_groups: int = 1) -> NumberOfTests:
    """How many rules, with both sides filled, the search could have returned, times the groups."""
    shared, pool = search.either_side, search.either_side + search.antecedent_only
    size = min(search.max_size, pool + search.consequent_only)
    widest = min(size - 1, search.max_consequent or size)
    own_ways = _log_binomials(search.consequent_only, widest)
    total = -math.inf
    # Each shared item that the consequent takes is one fewer for the antecedent.
    for n_shared, shared_ways in enumerate(_log_binomials(shared, widest)):
        antecedents = _log_binomials(pool - n_shared, size - n_shared)
        antecedents[0] = -math.inf
        up_to_size = np.logaddexp.accumulate(antecedents)
        n_own = np.arange(0 if n_shared else 1, min(len(own_ways), widest - n_shared + 1))
        ways = own_ways[n_own] + up_to_size[np.minimum(size - n_shared - n_own, len(up_to_size) - 1)]
        total = np.logaddexp(total, shared_ways + np.logaddexp.reduce(ways))
    return NumberOfTests.from_log(float(total) + math.log(n_groups))


def _log_binomials(n: int, most: int) -> Floats:
    """log C(n, k), for k from 0 to `most` or n."""
    k = np.arange(1, min(n, most) + 1)
    return np.concatenate([[0], np.cumsum(np.log((n - k + 1) / k))])


def corrected(p: Floats, log_p: Floats, correction: Correction | None, tests: NumberOfTests) -> Floats:
    """The adjusted p-values, where these are some of `tests` and every other test is taken to have p = 1."""
    if correction is None:
        return p
    if correction == "bonferroni":
        return _scaled(p, log_p, np.full(len(p), tests.value), tests.log_excess)
    order = np.argsort(log_p)
    ranks = np.arange(1, len(p) + 1, dtype=np.float64)
    result = np.empty(len(p))
    if correction == "holm":
        factors = tests.value + 1 - ranks
        result[order] = np.maximum.accumulate(_scaled(p[order], log_p[order], factors, tests.log_excess))
    else:
        factors = tests.value / ranks * (tests.harmonic_sum() if correction == "by" else 1)
        scaled = _scaled(p[order], log_p[order], factors, tests.log_excess)
        result[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return result


def _scaled(p: Floats, log_p: Floats, factors: Floats, log_excess: float) -> Floats:
    """min(1, p * factor), through logarithms only where a float cannot hold one of the two."""
    result = np.minimum(p * factors, 1)
    extreme = slice(None) if log_excess else np.flatnonzero(log_p < -_LOG_OF_LARGEST)
    result[extreme] = np.exp(np.minimum(log_p[extreme] + np.log(factors[extreme]) + log_excess, 0))
    return result
