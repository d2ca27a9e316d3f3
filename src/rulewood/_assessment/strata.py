"""`adjust=`: comparing transactions only with those of the same basket size, store or period."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from rulewood._io import find_column
from rulewood._kernels.stats import combinatorics as kernel
from rulewood._kernels.stats.hypergeometric import log_tails
from rulewood._results.patterns import ADJUSTED_COLUMNS
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats
from rulewood._runtime.errors import InputError, LimitError, option, unknown_name
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate import GroupCells
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Grouping
from rulewood._transactions.sets import Sets, spans

BASKET_SIZE = "basket_size"
# An antecedent of k items has 2 ** k subsets, each counted with and without the consequent.
MAX_ANTECEDENT = 16

_ROWS_PER_TASK = 1 << 14
_NANOSECONDS_PER_TAIL = 200
_CELLS_PER_BATCH = 1 << 26
_CELLS_PER_TASK = 1 << 19
_NANOSECONDS_PER_STRATUM = 1000
_STRATA_PER_TASK = 1 << 14


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What the transactions of a stratum agree in. With neither field, all are in one stratum."""

    columns: tuple[str, ...] = ()
    counted: Bools | None = None  # by item code, the items that make up a basket's size

    @property
    def names(self) -> list[str]:
        return [*([] if self.counted is None else [BASKET_SIZE]), *self.columns]

    def grouping(self, db: Countable, job: Job, by: Grouping | None = None) -> Grouping:
        """Each group of `by` is a run of adjacent groups here."""
        columns = dict.fromkeys([*(() if by is None else by.keys), *self.columns])
        return db._grouping(list(columns), job, basket_size=self.counted is not None)


def check_adjust(db: Countable, adjust: object) -> Adjustment | None:
    """None if there is nothing to adjust for."""
    if adjust is None:
        return None
    names: list[Any] = list(adjust) if isinstance(adjust, list | tuple) else [adjust]
    if not all(isinstance(name, str) for name in names):
        raise InputError(
            f"{option('adjust')} must be {BASKET_SIZE!r}, a kept column or a list of those, not {adjust!r}."
        )
    if BASKET_SIZE in names and BASKET_SIZE in db._kept_names:
        raise InputError(
            f"{option('adjust', BASKET_SIZE)} is ambiguous, because a kept column has that name. "
            "Rename the column, or do not keep it."
        )
    columns = tuple(dict.fromkeys(_kept_column(db, name) for name in names if name != BASKET_SIZE))
    vocabulary = db._vocabulary
    counted = vocabulary.catalogue.counted_in_size(len(vocabulary)) if BASKET_SIZE in names else None
    return Adjustment(columns, counted) if names else None


def _kept_column(db: Countable, name: str) -> str:
    try:
        return find_column(db._kept_names, name)
    except InputError:
        unknown = unknown_name("kept column", name, [BASKET_SIZE, *db._kept_names], place=option("adjust"))
        raise InputError(f"{unknown} To use a log's column, read it with {option('keep', name)}.") from None


class Comparison(NamedTuple):
    """How often the antecedent's transactions hold the consequent, beside the others of their strata.

    A transaction is no part of its own expectation, so small strata do not pull the ratio towards 1.
    """

    observed: Floats  # the count, in strata of two or more
    expected: Floats  # what the others of those strata lead one to expect

    def columns(self, count: Counts, n: Counts | int) -> dict[str, Floats]:
        with np.errstate(invalid="ignore", divide="ignore"):
            lift = self.observed / self.expected
            expected = np.where(self.observed > 0, self.expected * (count / self.observed), self.expected)
            expected[np.isnan(lift) & (count > 0)] = np.nan
            return dict(zip(ADJUSTED_COLUMNS, (expected, lift, (count - expected) / n), strict=True))


class Tables(NamedTuple):
    """2 x 2 tables. Rule i has `offsets[i]:offsets[i + 1]`: the strata of its antecedent."""

    offsets: Counts
    groups: Codes  # the group of the `by` in which each stratum lies, or 0
    antecedent_count: Counts
    consequent_count: Counts
    n: Counts
    together: Counts  # the count of both sides

    def owners(self) -> Counts:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def by_rule(self, terms: Floats) -> Floats:
        """The sums of a term for each stratum."""
        sums, filled = np.zeros(len(self.offsets) - 1), np.diff(self.offsets) > 0
        sums[filled] = np.add.reduceat(terms, self.offsets[:-1][filled])
        return sums

    def expected_by_rule(self) -> Floats:
        """The mean of the count under the conditional test's null hypothesis."""
        return self.by_rule(self.antecedent_count * (self.consequent_count / self.n))

    def terms(self) -> Comparison:
        """Of each stratum. One of a single transaction adds nothing to either."""
        _, _, x, y, n, both = self
        expected = np.multiply(x, y, dtype=np.float64)
        expected -= both
        expected /= np.maximum(n - 1, 1)
        return Comparison(np.multiply(both, n > 1, dtype=np.float64), expected)

    def comparison(self) -> Comparison:
        return Comparison(*map(self.by_rule, self.terms()))

    def variance(self, of_observed: float, of_expected: Floats | float) -> Floats:
        """Of `of_observed * observed - of_expected * expected`, by leaving out one transaction at a time."""
        _, _, x, y, n, both = self
        weight = np.repeat(np.broadcast_to(of_expected, len(self.offsets) - 1), np.diff(self.offsets))
        step = weight / np.maximum(n - 2, 1)
        # How a transaction with both sides, or only one, changes the sum, beside one with neither.
        changes = of_observed - step * (x + y - 2), -step * y, -step * x
        sizes = both, x - both, y - both
        first = sum(size * change for size, change in zip(sizes, changes, strict=True))
        second = sum(size * change**2 for size, change in zip(sizes, changes, strict=True))
        # Two transactions leave none to compare with, so theirs is the square of the sum itself.
        of_two = (of_observed * both - weight * (x * y - both)) ** 2
        of_more = np.maximum(n * second - first**2, 0) / np.maximum(n - 1, 1)
        return self.by_rule(np.select([n > 2, n == 2], [of_more, of_two]))

    def lift_variance(self) -> Floats:
        """Of `observed`, with the doubt in `expected` counted in. A Poisson count's would be `observed`."""
        observed, expected = self.comparison()
        lift = np.divide(observed, expected, out=np.zeros(len(observed)), where=expected > 0)
        return np.where(lift > 0, self.variance(1, lift), observed)

    def interval(self, measure: str, count: Counts, n: Counts, z: Floats | float) -> tuple[Floats, Floats]:
        """The lows and highs of an adjusted column, `z` standard errors away."""
        comparison = observed, expected = self.comparison()
        value = comparison.columns(count, n)[measure]
        with np.errstate(invalid="ignore", divide="ignore"):
            if measure == "adjusted_leverage":
                margin = z * np.sqrt(self.variance(1, 1)) * np.where(observed > 0, count / observed, 1) / n
                return value - margin, value + margin
            if measure == "expected_count":
                factor = _score_factor(z * np.sqrt(self.variance(0, 1)) / expected)
                factor[expected == 0] = 1
                return value / factor, value * factor
            factor = _score_factor(z * np.sqrt(self.lift_variance()) / observed)
            # An infinite lift takes its low end from the test's expectation, which is never 0.
            low = np.where(expected > 0, value, observed / self.expected_by_rule()) / factor
            return np.where(observed > 0, low, value), np.where(
                observed > 0, value * factor, value + z * z / expected
            )

    def log_p_values(self, counts: Counts, job: Job, *, less: bool) -> Floats:
        """Of the conditional test. Too few with the consequent is too many without it."""
        offsets, _, x, y, n, _ = self
        if less:
            counts, y = np.diff(np.concatenate([[0], np.cumsum(x)])[offsets]) - counts, n - y

        def of_span(span: slice) -> Floats:
            return log_tails(counts[span], offsets[span.start : span.stop + 1], x, y, n, job.stop)

        tasks = spans(np.diff(offsets) + 1, _STRATA_PER_TASK)
        return np.concatenate([np.empty(0), *job.map(of_span, tasks, cost=len(n) * _NANOSECONDS_PER_STRATUM)])


def _score_factor(relative_margin: Floats) -> Floats:
    """The factor between an estimate and either end of its score interval, as for a Poisson count."""
    return np.exp(2 * np.arcsinh(relative_margin / 2))


def strata_tables(
    db: Countable,
    sides: Sequence[Sets],
    adjustment: Adjustment,
    job: Job,
    by: Grouping | None = None,
    own_groups: Counts | None = None,
    count: Callable[[Sets], GroupCells] | None = None,
) -> Iterator[tuple[slice, Tables]]:
    """The tables of batches of rules. `sides` are bases, tested items and consequents, in the codes of `db`.

    An antecedent is its base and its tested items, and only the transactions that hold the base are compared.
    `own_groups` limits each rule to one group of `by`. `count` stands in for the aggregate over the strata.
    """
    bases, tested, consequents = sides
    counted = np.zeros(len(db._vocabulary), bool) if adjustment.counted is None else adjustment.counted
    is_counted = np.append(counted, False)[tested.codes]
    n_counted = np.diff(np.concatenate([[0], np.cumsum(is_counted)])[tested.offsets])
    _check_sizes(n_counted)
    grouping = adjustment.grouping(db, job, by)
    slots = np.cumsum(
        np.minimum(np.diff(group_keys(grouping), prepend=-1 << 32), n_counted.max(initial=0) + 1)
    )
    outer = grouping.within(by)
    own = np.zeros(len(tested), np.int64) if own_groups is None else own_groups
    firsts = np.searchsorted(outer, own)
    stops = np.full(len(own), len(outer)) if own_groups is None else np.searchsorted(outer, own + 1)

    cells_per_set = np.minimum(_most_transactions(db, sides), len(grouping))
    n_sets = 2 + (2 << n_counted)
    costs = n_sets * (cells_per_set + bases.sizes + tested.sizes + consequents.sizes + 16)

    def batch(span: slice) -> Iterator[tuple[slice, Tables]]:
        flags = is_counted[tested.offsets[span.start] : tested.offsets[span.stop]].view(np.uint8)
        base, items, consequent = (side.slice(span.start, span.stop) for side in sides)
        sets = Sets(*kernel.sets_to_count(base, items, consequent, flags, n_counted[span]))
        cells = count(sets) if count else db._aggregate(sets, job, by=grouping)
        edges = np.append(0, np.cumsum(n_sets[span]))
        work = ((cells.stops - cells.starts)[edges[:-1]] + 1) * n_sets[span]

        def tables(part: slice) -> tuple[slice, Tables]:
            rules = slice(span.start + part.start, span.start + part.stop)
            own_cells = cells.take(slice(edges[part.start], edges[part.stop]))
            offsets, groups, totals = kernel.margins(
                own_cells, n_counted[rules], slots, firsts[rules], stops[rules], job.stop
            )
            return rules, Tables(offsets, outer.take(groups), *totals)

        return job.stream(tables, spans(work, _CELLS_PER_TASK), cost=5 * work.sum())

    return chain.from_iterable(map(batch, spans(costs, _CELLS_PER_BATCH)))


def in_threads(kernel: Callable[..., Floats], columns: Sequence[Counts], job: Job) -> Floats:
    """A hypergeometric `kernel(*columns)`, in pieces. The last axis of its result runs over the rows."""
    n_rows = len(columns[0])

    def piece(start: int) -> Floats:
        return kernel(*(column[start : start + _ROWS_PER_TASK] for column in columns))

    pieces = job.map(piece, range(0, max(n_rows, 1), _ROWS_PER_TASK), cost=n_rows * _NANOSECONDS_PER_TAIL)
    return np.concatenate(pieces, axis=-1)


def group_keys(grouping: Grouping) -> Counts:
    """Ascending. A group's key is one more than that of the group whose baskets are one item smaller."""
    sizes = 0 if grouping.basket_sizes is None else grouping.basket_sizes
    return (grouping.strata.astype(np.int64) << 32) + sizes


def _check_sizes(n_counted: Counts) -> None:
    if n_counted.max(initial=0) > MAX_ANTECEDENT:
        raise LimitError(
            f"a rule has {n_counted.max():,} items in its antecedent, and {option('adjust', BASKET_SIZE)} "
            f"takes at most {MAX_ANTECEDENT}. Leave such rules out, or adjust for kept columns only."
        )


def _most_transactions(db: Countable, sides: Sequence[Sets]) -> Counts:
    """The count of the commonest item in each antecedent, which no set that holds one of them can pass."""
    item_counts, most = np.append(db._item_counts, 0), np.zeros(len(sides[0]), np.int64)
    for side in sides[:2]:
        np.maximum.at(most, side.owners(), item_counts[side.codes])
    return np.where(sides[0].sizes + sides[1].sizes > 0, most, len(db))


def no_bases(n_rules: int) -> Sets:
    return Sets(np.zeros(n_rules + 1, np.int64), np.empty(0, np.int32))


def rule_tables(
    db: Countable,
    table: Rules,
    adjustment: Adjustment,
    job: Job,
    by: Grouping | None = None,
    own_groups: Counts | None = None,
) -> Iterator[tuple[slice, Tables]]:
    """The `strata_tables` of each rule's whole antecedent."""
    codes = db._vocabulary.codes_of(table._patterns.vocabulary)
    sides = no_bases(len(table)), *(side.recoded(codes) for side in table._patterns.sides)
    return strata_tables(db, sides, adjustment, job, by, own_groups)


def compared(
    db: Countable,
    antecedents: Sets,
    consequents: Sets,
    adjustment: Adjustment,
    job: Job,
    by: Grouping | None = None,
) -> Comparison:
    """Of each rule; or with `by`, of each rule's every group."""
    n_groups = 1 if by is None else len(by)
    sums = np.zeros((2, len(antecedents), n_groups))
    sides = (no_bases(len(antecedents)), antecedents, consequents)
    for span, tables in strata_tables(db, sides, adjustment, job, by):
        if by is None:
            sums[:, span, 0] = tables.comparison()
            continue
        places = tables.owners() * n_groups + tables.groups
        for total, terms in zip(sums[:, span], tables.terms(), strict=True):
            total.flat = np.bincount(places, terms, total.size)
    return Comparison(*sums.reshape(2, -1))


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def with_adjusted(
    db: Countable, table: Rules, adjustment: Adjustment | None, job: Job, *, level: float | None = None
) -> Rules:
    """`table`, counted on all of `db`, with the adjusted columns; and with `level`, the lift's interval."""
    if adjustment is None:
        return table
    count, _, _, n = table._four_counts()
    sums, bounds = np.zeros((2, 2, len(table)))
    for span, tables in rule_tables(db, table, adjustment, job):
        sums[:, span] = tables.comparison()
        if level is not None:
            bounds[:, span] = tables.interval("adjusted_lift", count[span], n[span], normal_quantile(level))
    table = with_comparison(db, table, adjustment, Comparison(*sums))
    if level is None:
        return table
    return table._with_computed(db, {"adjusted_lift_low": bounds[0], "adjusted_lift_high": bounds[1]})


def without(table: Rules, names: set[str]) -> Rules:
    """Without those of these columns that rulewood computed."""
    patterns, stale = table._patterns, table._patterns.computed & names
    added = {name: cells for name, cells in patterns.added.items() if name not in stale}
    return table._with(replace(patterns, added=added, computed=patterns.computed - stale))


def with_comparison(db: Countable, table: Rules, adjustment: Adjustment, comparison: Comparison) -> Rules:
    """`table` with the three adjusted columns, and without their intervals if those were of other strata."""
    patterns, (count, _, _, n) = table._patterns, table._four_counts()
    if patterns.origin.settings.get("adjust") != adjustment.names:
        table = without(table, {f"{name}_{end}" for name in ADJUSTED_COLUMNS for end in ("low", "high")})
    settings = {**patterns.origin.settings, "adjust": adjustment.names}
    return table._with_computed(db, comparison.columns(count, n))._with_origin(settings=settings)
