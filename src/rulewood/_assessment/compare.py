"""Which rules changed between two sets of transactions."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._assessment.assess import counted_rules
from rulewood._assessment.batching import count_with_and_without, four_counts, in_threads
from rulewood._assessment.corrections import Family, adjusted
from rulewood._kernels.stats.hypergeometric import two_sided
from rulewood._results.rules import Rules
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
    """`rules` counted on `after`, with `confidence_before`, `change_p_value` and `verdict`.

    `change_p_value` is Fisher's two-sided test that the confidence is the same on both sides, Holm-adjusted
    over the rules that can be tested. The verdict is the first of these that applies:

    - `no_evidence`: one side never has the antecedent, and the p-value is NaN;
    - `weaker` or `stronger`: the p-value is at most `alpha`;
    - `held`: the `1 - alpha` interval for the ratio of the confidences excludes a loss of more than
      `tolerance` (0.2 is a fifth of the confidence);
    - `inconclusive`: there is too little data to tell.

    The two sides should share no transactions. Rules that were chosen on `before` tend to look weaker on
    `after` even if nothing changed.
    """
    before, after = check_countable(before, "before"), check_countable(after, "after")
    alpha = check_number("alpha", alpha, most=1, strict=True)
    tolerance = check_number("tolerance", tolerance, most=1)
    with Job("comparing", n_jobs, progress) as job:
        table = counted_rules(after, rules, job)
        hits, trials, *_ = four_counts(table)
        old_hits, old_trials = _count_before(before, after, table, job)
        testable = (trials > 0) & (old_trials > 0)
        counts = [column[testable] for column in (hits, trials, hits + old_hits, trials + old_trials)]
        unadjusted = in_threads(two_sided, counts, job)
    p = np.full(len(table), np.nan)
    with np.errstate(all="ignore"):
        p[testable] = adjusted(unadjusted, np.log(unadjusted), "holm", Family.of(len(unadjusted)))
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
    )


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
