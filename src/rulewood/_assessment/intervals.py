"""Confidence intervals for the measures of rules."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rulewood._assessment.assess import (
    RuleSides,
    own_groups,
    own_strata,
    patterns_of,
    refuse_groups,
    rules_or_groups,
)
from rulewood._assessment.clusters import Pooled, design_effect
from rulewood._assessment.strata import (
    BASKET_SIZE,
    Adjustment,
    Comparison,
    check_adjust,
    normal_quantile,
    rule_tables,
    with_comparison,
)
from rulewood._results.measures import (
    RULE_MEASURES,
    AdjustedMeasure,
    RuleMeasure,
    check_measure,
    rule_measure,
)
from rulewood._results.patterns import ADJUSTED_COLUMNS
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Array, Codes, Counts, Floats
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer, check_number
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.groups import find_kept
from rulewood._transactions.sets import Sets, distinct_sets
from rulewood._transactions.transactions import Transactions, check_local

MAX_LEVEL = 0.999
FEWEST_GROUPS = 5

_LEAST_ROUNDS = 1000
_ROUNDS_OUTSIDE = 20
_DRAWS_PER_TASK = 1 << 16
# More groups than this are pooled at random. Pools of independent groups are independent too.
_MOST_POOLS = 2048
_CELLS_PER_BATCH = 1 << 24


def intervals(
    db: Countable,
    rules: Any,
    *,
    measure: RuleMeasure | AdjustedMeasure = "confidence",
    adjust: str | Sequence[str] | None = "auto",
    level: float = 0.95,
    cluster: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Add a confidence interval for one measure of each rule.

    Support and confidence get Wilson's interval, the adjusted measures a jackknife within strata, and any
    other measure a percentile bootstrap.

    Parameters
    ----------
    db : Transactions
        The transactions, which may be on a Dask cluster unless a plain measure is given `cluster`.
    rules : Rules, path, frame or iterable
        In any form that `assess` takes. Each row of a `group_by` table gets the interval of its own group.
    measure : str
        A name in `RULE_MEASURES`, or `"adjusted_lift"`, `"adjusted_leverage"` or `"expected_count"`.
    adjust : str, list of str or None
        The strata of an adjusted measure: `"basket_size"`, kept columns, or both. `"auto"` is whatever the
        rules were adjusted for, or else basket size. Beside a plain measure, it adds the interval of
        `adjusted_lift`.
    level : float
        The confidence level. A bootstrap takes at most 0.999.
    cluster : str, optional
        A kept column, such as the customer, whose transactions are not independent. Its groups
        are resampled whole, and a transaction with no value is a group of its own. It does not work on a
        `group_by` table.
    seed : int
        Fixes the bootstrap.
    n_jobs : int, optional
        The number of threads; by default every core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Rules
        The rules counted on `db`, with `<measure>_low` and `<measure>_high`. These are NaN where the
        measure is, and with `cluster` where fewer than five groups hold the rule.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea"], ["tea"], ["tea"]])
    >>> rules = rw.intervals(db, ["{tea} => {jam}"])
    >>> print(rules["confidence_low"].round(2), rules["confidence_high"].round(2))
    [0.05] [0.7]
    """
    db = check_countable(db)
    check_measure(measure, {**RULE_MEASURES, **dict.fromkeys(ADJUSTED_COLUMNS, "")})
    level = check_number("level", level, most=1, strict=True)
    seed = check_integer("seed", seed, least=0)
    with Job("finding intervals", n_jobs, progress) as job:
        patterns = patterns_of(db, rules, job)
        if cluster is not None:
            refuse_groups(patterns, f"an interval with {option('cluster')}")
        table = rules_or_groups(db, rules, patterns, job)
        if measure in ADJUSTED_COLUMNS:
            adjustment = needed_strata(db, own_strata(db, patterns, table, adjust, job), adjust, measure)
            return _with_adjusted_interval(db, table, measure, adjustment, level, cluster, job)
        if adjust != "auto" and (named := check_adjust(db, adjust)):
            table = _with_adjusted_interval(db, table, "adjusted_lift", named, level, cluster, job)
        count, antecedent_count, _, n = table._four_counts()
        if cluster is not None:
            db = check_local(db, option("cluster"))
            low, high = Bootstrap(measure, level, seed, job).of_groups(db, table, cluster)
        elif measure in ("support", "confidence"):
            low, high = _wilson(count, n if measure == "support" else antecedent_count, level)
        else:
            low, high = Bootstrap(measure, level, seed, job).of_transactions(table)
    return table._with_computed(db, {f"{measure}_low": low, f"{measure}_high": high})


def needed_strata(db: Countable, adjustment: Adjustment | None, adjust: object, measure: str) -> Adjustment:
    """For an adjusted measure. Where nothing names the strata they are basket sizes, which records lack."""
    if adjustment is None and adjust == "auto" and db._vocabulary.catalogue.targets is None:
        adjustment = check_adjust(db, BASKET_SIZE)
    if adjustment is None:
        raise InputError(f"{option('measure', measure)} needs strata. Name them in {option('adjust')}.")
    return adjustment


def _with_adjusted_interval(
    db: Countable,
    table: Rules,
    measure: str,
    adjustment: Adjustment,
    level: float,
    cluster: str | None,
    job: Job,
) -> Rules:
    """Groups widen the interval by as much as they widen that of the plain measure."""
    (count, _, _, n), z = table._four_counts(), np.full(len(table), normal_quantile(level))
    if cluster is not None:
        pooled = Pooled.of(db, RuleSides.on(db, table), find_kept(db._kept_names, cluster), job)
        effect = design_effect([pooled], measure.removeprefix("adjusted_"), job)
        z = np.where(effect.n_holding >= FEWEST_GROUPS, effect.quantile(level), np.nan)
    sums, bounds = np.zeros((2, 2, len(table)))
    for span, tables in rule_tables(db, table, adjustment, job, *own_groups(db, table, job)):
        sums[:, span] = tables.comparison()
        bounds[:, span] = tables.interval(measure, count[span], n[span], z[span])
    bounds[:, np.isnan(z)] = np.nan
    table = with_comparison(db, table, adjustment, Comparison(*sums))
    return table._with_computed(db, {f"{measure}_low": bounds[0], f"{measure}_high": bounds[1]})


def _wilson(hits: Counts, trials: Counts, level: float) -> tuple[Floats, Floats]:
    z = normal_quantile(level)
    with np.errstate(invalid="ignore"):
        rate = hits / trials
        upper = hits + z * z / 2 + z * np.sqrt(rate * (trials - hits) + z * z / 4)
        # The lower end comes from the product of the two roots, as their difference cancels near 0.
        return hits * rate / upper, np.where(rate == 1, 1, upper / (trials + z * z))


class Bootstrap:
    """Each task draws from a stream of its own, so the threads do not change the result."""

    def __init__(self, measure: str, level: float, seed: int, job: Job) -> None:
        if level > MAX_LEVEL:
            raise LimitError(
                f"a bootstrap takes a level of at most {MAX_LEVEL}, not {level}. Lower {option('level')}."
            )
        self._measure, self._seed, self._job = measure, seed, job
        self._tail = (1 - level) / 2
        self._rounds = max(_LEAST_ROUNDS, round(_ROUNDS_OUTSIDE / (1 - level)))
        self._rules_per_task = _DRAWS_PER_TASK // self._rounds

    def of_transactions(self, table: Rules) -> Floats:
        """Lows and highs. Resampling transactions is a multinomial draw from a rule's four cells."""
        # Many mined rules have the same counts, and so the same interval. `distinct_sets` compares bytes.
        cells = table.contingency().reshape(-1, 4)
        _, numbers = distinct_sets(Sets(np.arange(len(cells) + 1) * 8, cells.view(np.int32).ravel()))
        distinct = np.zeros((numbers.max(initial=-1) + 1, 4), np.int64)
        distinct[numbers] = cells

        def resample(start: int) -> Floats:
            observed = distinct[start : start + self._rules_per_task, np.newaxis]
            n = observed.sum(axis=2)
            shares = observed / np.maximum(n, 1)[..., np.newaxis]
            drawn = np.random.default_rng([self._seed, start]).multinomial(n, shares, (len(n), self._rounds))
            both = drawn[..., 0]
            return self._percentiles([both, both + drawn[..., 1], both + drawn[..., 2], n])

        return self._in_tasks(resample, len(distinct))[:, numbers]

    def of_groups(self, db: Transactions, table: Rules, column: str) -> Floats:
        """Lows and highs. A round's counts are those of each group, times how often it was drawn."""
        groups = db._groups(column).codes
        missing = groups < 0
        groups = np.where(missing, groups.max(initial=-1) + np.cumsum(missing), groups).astype(np.int32)
        parts = RuleSides.on(db, table)
        n_holding = db._count_distinct(parts[0], column, self._job)
        if missing.any():
            alone = db._grouping_by(lambda _: missing.astype(np.int32) - 1, self._job)
            n_holding = n_holding + db._aggregate(parts[0], self._job, by=alone).dense()[:, 0]
        rows = np.flatnonzero(n_holding >= FEWEST_GROUPS)
        bounds = np.full((2, len(table)), np.nan)
        if not len(rows):
            return bounds
        pools, weights = self._draw_pools(groups)
        by = db._grouping_by(lambda _: pools, self._job)
        n = (np.bincount(pools)[:, np.newaxis] * weights).sum(axis=0)
        for batch in np.array_split(rows, math.ceil(3 * len(rows) * max(weights.shape) / _CELLS_PER_BATCH)):
            sets, numbers = distinct_sets(Sets.joined([part.take(batch) for part in parts]))
            counts = db._count_by_group(sets, by, self._job)
            bounds[:, batch] = self._reweighted(counts, numbers.reshape(3, -1), weights, n)
        return bounds

    def _draw_pools(self, groups: Codes) -> tuple[Codes, Floats]:
        """The pool of each transaction, and how often each pool is drawn in each round."""
        random = np.random.default_rng(self._seed)
        n_groups = int(groups.max()) + 1
        n_pools = min(n_groups, _MOST_POOLS)
        pools = (random.permutation(n_groups) % n_pools).astype(np.int32)[groups]
        weights = np.empty((n_pools, self._rounds))
        for column in weights.T:
            column[:] = np.bincount(random.integers(n_pools, size=n_pools), minlength=n_pools)
        return pools, weights

    def _reweighted(self, counts: Counts, numbers: Codes, weights: Floats, n: Floats) -> Floats:
        # Most sets are in few groups. The sums are of whole numbers, and so exact in any order.
        from scipy.sparse import csr_array

        # A set that many rules share, as a consequent is, must be reweighted only once.
        def reweigh(start: int) -> None:
            rows = slice(start, start + self._rules_per_task)
            totals[rows] = csr_array(counts[rows].astype(np.float64)) @ weights

        def summarise(start: int) -> Floats:
            return self._percentiles([*totals[numbers[:, start : start + self._rules_per_task]], n])

        totals = np.empty((len(counts), self._rounds), np.int64)
        self._job.map(reweigh, range(0, len(counts), self._rules_per_task), cost=counts.size * self._rounds)
        return self._in_tasks(summarise, numbers.shape[1])

    def _in_tasks(self, work: Callable[[int], Floats], n_rules: int) -> Floats:
        found = self._job.map(
            work, range(0, n_rules, self._rules_per_task), cost=200 * n_rules * self._rounds
        )
        return np.concatenate([np.empty((2, 0)), *found], axis=1)

    def _percentiles(self, counts: Sequence[Array]) -> Floats:
        """From four counts by rule and round. Rounds where the measure is NaN are left out."""
        flat = (np.ravel(column) for column in np.broadcast_arrays(*counts))
        values = np.sort(rule_measure(self._measure, *flat, threaded=False).reshape(-1, self._rounds))
        defined = np.count_nonzero(~np.isnan(values), axis=1)
        # Order statistics, since interpolating next to an infinity gives NaN.
        outside = np.maximum(np.floor((defined + 1) * self._tail + 1e-9).astype(np.int64) - 1, 0)
        return values[np.arange(len(values)), [outside, defined - 1 - outside]]
