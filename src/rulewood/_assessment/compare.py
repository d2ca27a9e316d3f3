"""Which rules changed between two sets of transactions."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._assessment.assess import count_with_and_without, ungrouped_rules
from rulewood._assessment.corrections import NumberOfTests, corrected
from rulewood._assessment.strata import in_threads
from rulewood._kernels.stats.hypergeometric import two_sided
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_number
from rulewood._transactions.countable import Countable, check_countable

_VERDICTS = ("no_evidence", "weaker", "stronger", "held", "inconclusive")


def compare(
    before: Countable,
    after: Countable,
    rules: Any,
    *,
    alpha: float = 0.05,
    tolerance: float = 0.2,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Tell whether rules got weaker, got stronger or held from one set of transactions to another.

    The verdict is the first of these that applies:

    - `no_evidence`: one side never has the antecedent, and the p-value is NaN;
    - `weaker` or `stronger`: the p-value is at most `alpha`;
    - `held`: the `1 - alpha` interval for the ratio of the confidences excludes a loss above `tolerance`;
    - `inconclusive`: there is too little data to tell.

    Parameters
    ----------
    before, after : Transactions
        Two periods, stores or other sets that share no transactions.
    rules : Rules, path, frame or iterable
        In any form that `assess` takes, but not a `group_by` table. Rules that were chosen on `before` tend
        to look weaker on `after` even if nothing changed.
    alpha : float
        The significance level.
    tolerance : float
        The share of its confidence that a rule may lose and still have held.
    n_jobs : int, optional
        The number of threads; by default every core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Rules
        The rules counted on `after`, with `confidence_before`, `verdict` and `change_p_value`. That is
        Fisher's two-sided test of equal confidence, Holm-adjusted over the rules that can be tested.

    Examples
    --------
    >>> import rulewood as rw
    >>> spring = rw.from_baskets([["tea", "jam"]] * 18 + [["tea"]] * 2)
    >>> autumn = rw.from_baskets([["tea", "jam"]] * 5 + [["tea"]] * 15)
    >>> rw.compare(spring, autumn, ["{tea} => {jam}"])["verdict"].tolist()
    ['weaker']
    """
    before, after = check_countable(before, "before"), check_countable(after, "after")
    alpha = check_number("alpha", alpha, most=1, strict=True)
    tolerance = check_number("tolerance", tolerance, most=1)
    with Job("comparing", n_jobs, progress) as job:
        table = ungrouped_rules(after, rules, job, "compare")
        hits, trials, *_ = table._four_counts()
        old_hits, old_trials = _count_before(before, after, table, job)
        testable = (trials > 0) & (old_trials > 0)
        counts = [column[testable] for column in (hits, trials, hits + old_hits, trials + old_trials)]
        unadjusted = in_threads(two_sided, counts, job)
    p = np.full(len(table), np.nan)
    with np.errstate(all="ignore"):
        p[testable] = corrected(unadjusted, np.log(unadjusted), "holm", NumberOfTests.of(len(unadjusted)))
        old_confidence = old_hits / old_trials
        score = _ratio_score(hits, trials, old_hits, old_trials, 1 - tolerance)
    changed, held = p <= alpha, score > -NormalDist().inv_cdf(alpha / 2)
    verdicts = np.select(
        [~testable, changed & (table["confidence"] < old_confidence), changed, held], range(4), 4
    )
    return table._with_computed(
        after,
        {
            "confidence_before": old_confidence,
            "change_p_value": p,
            "verdict": pa.array(_VERDICTS).take(verdicts),
        },
    )._with_origin(settings={**table._patterns.origin.settings, "alpha": alpha})


def _count_before(before: Countable, after: Countable, table: Rules, job: Job) -> Counts:
    vocabulary = table._patterns.vocabulary
    antecedents, consequents = table._patterns.sides
    codes = before._vocabulary.codes_of(vocabulary)
    # Counting on `after` has already warned of the items that it lacks.
    new = (codes < 0) & (after._vocabulary.codes_of(vocabulary) >= 0)
    if new.any():
        new &= np.bincount(np.append(antecedents.codes, consequents.codes), minlength=len(new)) > 0
        before._vocabulary.warn_unknown(vocabulary.labels.filter(new).to_pylist())
    return count_with_and_without(before, antecedents, consequents, codes, job)


def _ratio_score(hits: Counts, trials: Counts, old_hits: Counts, old_trials: Counts, ratio: float) -> Floats:
    """Koopman's score: by how many standard errors the new rate is above `ratio` times the old one."""
    # The likeliest old rate, if the new one is `ratio` times it, is the smaller root of a quadratic.
    linear = ratio * (trials + old_hits) + hits + old_trials
    all_hits = hits + old_hits
    root = np.sqrt(np.maximum(linear**2 - 4 * ratio * (trials + old_trials) * all_hits, 0))
    old_rate = np.minimum(2 * all_hits / (linear + root), 1)
    rate = ratio * old_rate
    variance = rate * (1 - rate) / trials + ratio**2 * old_rate * (1 - old_rate) / old_trials
    return np.asarray((hits / trials - ratio * old_hits / old_trials) / np.sqrt(variance))
