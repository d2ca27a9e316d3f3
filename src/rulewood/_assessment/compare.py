"""Which rules changed between two sets of transactions."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._assessment.assess import RuleSides, own_strata, patterns_of, refuse_groups, rules_or_groups
from rulewood._assessment.clusters import DesignEffect, Pooled, design_effect, has_many_values
from rulewood._assessment.intervals import needed_strata
from rulewood._assessment.significance import NumberOfTests, corrected
from rulewood._assessment.strata import (
    Adjustment,
    Comparison,
    Tables,
    check_adjust,
    in_threads,
    rule_tables,
    with_comparison,
    without,
)
from rulewood._io import find_column
from rulewood._kernels.stats.hypergeometric import two_sided
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools, Counts, Floats, contiguous, numpy_codes
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_number
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions

ComparedMeasure = Literal["confidence", "lift", "adjusted_lift"]

_IDS_SOUGHT = 1 << 17
_BASKETS_COMPARED = 200
_VERDICTS = ("no_evidence", "weaker", "stronger", "held", "inconclusive")


def compare(
    before: Countable,
    after: Countable,
    rules: Any,
    *,
    measure: ComparedMeasure = "confidence",
    adjust: str | Sequence[str] | None = None,
    customer: str | None = None,
    alpha: float = 0.05,
    tolerance: float = 0.2,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Tell whether rules got weaker, got stronger or held from one set of transactions to another.

    The verdict is the first of these that applies:

    - `no_evidence`: the measure is undefined on one side, and the p-value is NaN;
    - `weaker` or `stronger`: the p-value is at most `alpha`;
    - `held`: the `1 - alpha` interval for the ratio of the measures excludes a loss above `tolerance`;
    - `inconclusive`: there is too little data to tell.

    One customer's, store's or day's transactions are alike. So the variance is the largest of the plain one
    and those clustered by `customer` and by each column of the context with 30 values on each side.

    Parameters
    ----------
    before, after : Transactions
        Two periods, stores or other sets. They are refused if they share transactions.
    rules : Rules, path, frame or iterable
        In any form that `assess` takes, but not a `group_by` table. Rules that were chosen on `before` tend
        to look weaker on `after` even if nothing changed.
    measure : {"confidence", "lift", "adjusted_lift"}
        What is compared. Confidence rises whenever the consequent sells more, as in season; lift does not.
    adjust : str or list of str, optional
        The strata of the lift: `"basket_size"`, kept columns, or both. For `"adjusted_lift"` they are by
        default those that the rules were adjusted for, or else basket size.
    customer : str, optional
        A column, kept or of the context, whose transactions are not independent, however few its values.
    alpha : float
        The significance level.
    tolerance : float
        The share of its measure that a rule may lose and still have held.
    n_jobs : int, optional
        The number of threads; by default every core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Rules
        The rules counted on `after`, with `confidence_before`, `<measure>_before`, `verdict` and
        `change_p_value`, which is two-sided and Holm-adjusted over the rules that can be tested.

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
    check_choice("measure", measure, get_args(ComparedMeasure))
    if adjust is not None and measure == "confidence":
        raise InputError(f"{option('adjust')} applies to the lift. Add {option('measure', 'adjusted_lift')}.")
    measure = measure if adjust is None else "adjusted_lift"
    with Job("comparing", n_jobs, progress) as job:
        _refuse_overlap(before, after, job)
        patterns = patterns_of(after, rules, job)
        refuse_groups(patterns, "compare")
        table = without(rules_or_groups(after, rules, patterns, job), {"lift_before", "adjusted_lift_before"})
        old = _counted_before(before, after, table, job)
        if measure == "adjusted_lift":
            adjust = "auto" if adjust is None else adjust
            adjustment = needed_strata(
                after, own_strata(after, patterns, table, adjust, job), adjust, measure
            )
            new_lift = _Lift.in_strata(after, table, adjustment, job)
            old_lift = _Lift.in_strata(before, old, check_adjust(before, adjustment.names) or adjustment, job)
            table = with_comparison(after, table, adjustment, Comparison(*new_lift[:2]))
            old = with_comparison(before, old, adjustment, Comparison(*old_lift[:2]))
        else:
            new_lift, old_lift = _Lift.plain(table), _Lift.plain(old)
        columns, effects = _cluster_columns(before, after, customer, job), []
        for column in columns:
            pooled = [Pooled.of(db, RuleSides.on(db, table), column, job) for db in (before, after)]
            effects.append(design_effect(pooled, measure.removeprefix("adjusted_"), job))
        effect = DesignEffect.largest(effects, len(table))
        counts = *table._four_counts()[:2], *old._four_counts()[:2]
        testable = ~np.isnan(table[measure]) & ~np.isnan(old[measure])
        with np.errstate(all="ignore"):
            change, margin = (
                _ratio_score(*counts, ratio) if measure == "confidence" else new_lift.score(old_lift, ratio)
                for ratio in (1.0, 1 - tolerance)  # as integers, the products of large counts would overflow
            )
            p = effect.p_values(np.nan_to_num(change))
            if measure == "confidence":
                exact = in_threads(
                    two_sided, [*counts[:2], counts[0] + counts[2], counts[1] + counts[3]], job
                )
                p = np.where(effect.factor > 1, np.maximum(p, exact), exact)
            tests = NumberOfTests.of(int(testable.sum()))
            p[testable], p[~testable] = corrected(p[testable], np.log(p[testable]), "holm", tests), np.nan
            changed, held = p <= alpha, margin > effect.quantile(1 - alpha)
            only_commoner = changed & (
                np.sign(change) * new_lift.score(old_lift, 1) < effect.quantile(1 - alpha)
            )
    verdicts = np.select([~testable, changed & (table[measure] < old[measure]), changed, held], range(4), 4)
    added = {f"{name}_before": old[name] for name in ("confidence", measure)}
    return table._with_computed(
        after, {**added, "change_p_value": p, "verdict": pa.array(_VERDICTS).take(verdicts)}
    )._with_origin(
        settings={**table._patterns.origin.settings, "alpha": alpha, "measure": measure, "context": columns},
        remark=_remark(columns, only_commoner),
    )


def _remark(columns: list[str], only_commoner: Bools) -> str | None:
    sentences = [f"The tests allow for transactions being alike within {', '.join(columns)}."] * bool(columns)
    if only_commoner.any():
        sentences.append(
            f"In {only_commoner.sum():,} of the changed rules the lift did not clearly follow, so the "
            "consequent may only have sold more or less, as in its season. "
            f"{option('measure', 'lift')} allows for that."
        )
    return " ".join(sentences) or None


def _counted_before(before: Countable, after: Countable, table: Rules, job: Job) -> Rules:
    patterns = table._patterns
    # Counting on `after` has already warned of the items that it lacks.
    new = before._vocabulary.codes_of(patterns.vocabulary) < 0
    new &= after._vocabulary.codes_of(patterns.vocabulary) >= 0
    if new.any():
        new &= np.bincount(Sets.joined(patterns.sides).codes, minlength=len(new)) > 0
        before._vocabulary.warn_unknown(patterns.vocabulary.labels.filter(new).to_pylist())
    both, x, y = before._count(Sets.joined(RuleSides.on(before, table)), job).reshape(3, len(table))
    return Rules._from_counts(patterns, both, x, y, len(before))


def _cluster_columns(before: Countable, after: Countable, customer: object, job: Job) -> list[str]:
    shared = [name for name in after.context if name in before.context]
    if customer is not None and not shared:
        raise InputError(
            f"{option('customer', customer)} is not a column of both sides. "
            f"Read each with {option('keep', customer)}."
        )
    named = None if customer is None else find_column(shared, customer)
    return [
        name
        for name in shared
        if name == named or all(has_many_values(db, name, job) for db in (before, after))
    ]


def _refuse_overlap(before: Countable, after: Countable, job: Job) -> None:
    if isinstance(before, Transactions) and isinstance(after, Transactions):
        overlap = before._numbered_in is after._numbered_in and _share_transactions(before, after, job)
    else:
        overlap = before._fingerprint == after._fingerprint
    if overlap:
        raise InputError(
            "the two sides share transactions, which hides a change and makes the test wrong. Give sides "
            "that have none in common, such as two periods that do not overlap."
        )


def _share_transactions(first: Transactions, second: Transactions, job: Job) -> bool:
    """Whether most of the ids that both have hold the same items, going by a sample of them."""
    first, second = sorted((first, second), key=len)
    sought = _evenly(np.arange(len(first)), _IDS_SOUGHT)
    ids = first._ids_at(sought)
    others = pa.array(np.arange(len(second))) if second._ids is None else second._ids
    if ids.type != others.type or pa.types.is_struct(ids.type):
        ids, others = _as_text(ids), _as_text(others)
    places = numpy_codes(contiguous(pc.index_in(others, value_set=ids)))
    rows = _evenly(np.flatnonzero(places >= 0), _BASKETS_COMPARED)
    if not len(rows):
        return False
    ours = _baskets_at(first, sought[places[rows]], job).recoded(
        second._vocabulary.codes_of(first._vocabulary)
    )
    same = pc.equal(ours.sorted().as_bytes(), _baskets_at(second, rows, job).as_bytes())
    return bool(2 * same.true_count > len(rows))


def _evenly(rows: Counts, most: int) -> Counts:
    return rows[:: len(rows) // most + 1]


def _as_text(ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    parts = ids.flatten() if pa.types.is_struct(ids.type) else [ids]
    return pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), "\0")


def _baskets_at(db: Transactions, rows: Counts, job: Job) -> Sets:
    distinct, places = np.unique(rows, return_inverse=True)
    mask = np.zeros(len(db), bool)
    mask[distinct] = True
    return db._index.filter(mask, job).baskets(job).take(places)


class _Lift(NamedTuple):
    """`observed / expected` on one side. `variance` is that of `observed`, with the doubt in `expected`."""

    observed: Floats
    expected: Floats
    variance: Floats

    @classmethod
    def plain(cls, table: Rules) -> "_Lift":
        both, x, y, n = table._four_counts()
        tables = Tables(np.arange(len(table) + 1), np.zeros(len(table), np.int32), x, y, n, both)
        return cls(both.astype(np.float64), x * (y / np.maximum(n, 1)), tables.lift_variance())

    @classmethod
    def in_strata(cls, db: Countable, table: Rules, adjustment: Adjustment, job: Job) -> "_Lift":
        columns = np.zeros((3, len(table)))
        for span, tables in rule_tables(db, table, adjustment, job):
            columns[:, span] = *tables.comparison(), tables.lift_variance()
        return cls(*columns)

    def score(self, old: "_Lift", ratio: float) -> Floats:
        """By how many standard errors this lift is above `ratio` times the old one.

        That is the root of the deviance of two Poisson counts, each scaled to its variance. A side with few
        counts may show too little of that, and so has at least the two sides' together.
        """
        observed, expected, variance = np.array([self, old]).swapaxes(0, 1)
        expected[0] *= ratio
        scale = np.fmax(np.fmax(variance / observed, variance.sum(axis=0) / observed.sum(axis=0)), 1e-12)
        observed, expected = observed / scale, expected / scale
        fitted = expected * observed.sum(axis=0) / expected.sum(axis=0)
        deviance = 2 * np.where(observed > 0, observed * np.log(observed / fitted), 0).sum(axis=0)
        return np.asarray(np.sign(observed[0] - fitted[0]) * np.sqrt(np.maximum(deviance, 0)))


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
