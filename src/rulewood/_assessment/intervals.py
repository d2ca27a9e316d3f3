"""Confidence intervals for the measures of rules."""

from statistics import NormalDist
from typing import Any

import numpy as np

from rulewood._assessment.assess import counted_rules
from rulewood._assessment.batching import four_counts
from rulewood._assessment.bootstrap import Bootstrap
from rulewood._patterns.measures import RULE_MEASURES, check_measure
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Counts, Floats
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
    """`rules` counted on `db`, with the columns `<measure>_low` and `<measure>_high`.

    Support and confidence get Wilson's interval, and any other measure a percentile bootstrap that depends
    on `seed`. An interval is NaN where the measure is.

    Both take transactions to be independent, which those of a repeat customer are not. `cluster` names a
    kept column, and bootstraps its groups whole, for every measure; a transaction with no value is a group
    of its own. The interval is then NaN where fewer than five groups hold the rule.

    A bootstrap at a `level` above 0.999 is a `LimitError`.
    """
    db = check_countable(db)
    check_measure(measure, RULE_MEASURES)
    level = check_number("level", level, most=1, strict=True)
    seed = check_integer("seed", seed, least=0)
    with Job("finding intervals", n_jobs, progress) as job:
        table = counted_rules(db, rules, job)
        count, antecedent_count, _, n = four_counts(table)
        if cluster is not None:
            db = check_local(db, "cluster")
            low, high = Bootstrap(measure, level, seed, job).of_groups(db, table, db._groups(cluster).codes)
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
