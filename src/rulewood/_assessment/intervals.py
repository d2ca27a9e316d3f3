"""Confidence intervals for the measures of rules."""

from statistics import NormalDist
from typing import Any

import numpy as np

from rulewood._assessment.bootstrap import Bootstrap
from rulewood._assessment.grouped_rows import rules_or_groups, ungrouped_rules
from rulewood._results.measures import RULE_MEASURES, check_measure
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer, check_number
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.transactions import check_local


def intervals(
    db: Countable,
    rules: Any,
    *,
    measure: str = "confidence",
    level: float = 0.95,
    cluster: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Add a confidence interval for one measure of each rule.

    Support and confidence get Wilson's interval, and any other measure a percentile bootstrap.

    Parameters
    ----------
    db : Transactions
        The transactions, which may be on a Dask cluster unless `cluster` is given.
    rules : Rules, path, frame or iterable
        In any form that `assess` takes. Each row of a `group_by` table gets the interval of its own group.
    measure : str
        A name in `RULE_MEASURES`.
    level : float
        The confidence level. A bootstrap takes at most 0.999.
    cluster : str, optional
        A kept column, such as the customer, whose transactions are not independent. Its groups are
        bootstrapped whole, for every measure, and a transaction with no value is a group of its own.
        It does not work on a `group_by` table.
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
    check_measure(measure, RULE_MEASURES)
    level = check_number("level", level, most=1, strict=True)
    seed = check_integer("seed", seed, least=0)
    with Job("finding intervals", n_jobs, progress) as job:
        if cluster is None:
            table = rules_or_groups(db, rules, job)
        else:
            table = ungrouped_rules(db, rules, job, f"an interval with {option('cluster')}")
        count, antecedent_count, _, n = table._four_counts()
        if cluster is not None:
            db = check_local(db, option("cluster"))
            low, high = Bootstrap(measure, level, seed, job).of_groups(db, table, cluster)
        elif measure in ("support", "confidence"):
            low, high = _wilson(count, n if measure == "support" else antecedent_count, level)
        else:
            low, high = Bootstrap(measure, level, seed, job).of_transactions(table)
    return table._with_computed(db, {f"{measure}_low": low, f"{measure}_high": high})


def _wilson(hits: Counts, trials: Counts, level: float) -> tuple[Floats, Floats]:
    z = -NormalDist().inv_cdf((1 - level) / 2)
    with np.errstate(invalid="ignore"):
        rate = hits / trials
        upper = hits + z * z / 2 + z * np.sqrt(rate * (trials - hits) + z * z / 4)
        # The lower end comes from the product of the two roots, as their difference cancels near 0.
        return hits * rate / upper, np.where(rate == 1, 1, upper / (trials + z * z))
