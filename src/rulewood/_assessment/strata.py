"""`adjust=`: comparing transactions only with those of the same basket size, store or period."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rulewood._io import find_column
from rulewood._kernels.stats import combinatorics as kernel
from rulewood._kernels.stats.hypergeometric import log_tails
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats
from rulewood._runtime.errors import InputError, LimitError, by_interface, option, unknown_name
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Grouping
from rulewood._transactions.sets import Sets, spans

BASKET_SIZE = "basket_size"
# An antecedent of k items has 2 ** k subsets, each counted with and without the consequent.
MAX_ANTECEDENT = 16

_ROWS_PER_TASK = 1 << 14
_NANOSECONDS_PER_TAIL = 200
_CELLS_PER_BATCH = 1 << 25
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
        keep = by_interface("from_log(keep=...)", "--keep")
        raise InputError(f"{unknown} To keep another column of a log, name it in {keep}.") from None


class Tables(NamedTuple):
    """The margins of 2 x 2 tables. Rule i has `offsets[i]:offsets[i + 1]`: the strata of its antecedent."""

    offsets: Counts
    groups: Codes  # the group of the `by` in which each stratum lies, or 0
    antecedent_count: Counts
    consequent_count: Counts
    n: Counts

    def owners(self) -> Counts:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def expected(self) -> Floats:
        """Of each stratum."""
        return self.antecedent_count * self.consequent_count.astype(np.float64) / self.n

    def expected_by_rule(self) -> Floats:
        return np.bincount(self.owners(), self.expected(), len(self.offsets) - 1).astype(np.float64)

    def log_tails(self, counts: Counts, stop: Codes) -> Floats:
        """The log of the chance that each rule's count is at least this."""
        return log_tails(counts, self.offsets, self.antecedent_count, self.consequent_count, self.n, stop)

    def log_p_values(self, counts: Counts, job: Job, *, less: bool) -> Floats:
        """Of the conditional test. Too few with the consequent is too many without it."""
        offsets, _, x, y, n = self
        if less:
            counts, y = np.diff(np.concatenate([[0], np.cumsum(x)])[offsets]) - counts, n - y

        def of_span(span: slice) -> Floats:
            return log_tails(counts[span], offsets[span.start : span.stop + 1], x, y, n, job.stop)

        tasks = spans(np.diff(offsets) + 1, _STRATA_PER_TASK)
        return np.concatenate([np.empty(0), *job.map(of_span, tasks, cost=len(n) * _NANOSECONDS_PER_STRATUM)])


def strata_tables(
    db: Countable,
    sides: Sequence[Sets],
    adjustment: Adjustment,
    job: Job,
    by: Grouping | None = None,
    own_groups: Counts | None = None,
) -> Iterator[tuple[slice, Tables]]:
    """The tables of batches of rules. `sides` are bases, tested items and consequents, in the codes of `db`.

    An antecedent is its base and its tested items, and only the transactions that hold the base are compared.
    `own_groups` limits each rule to one group of `by`.
    """
    bases, tested, consequents = sides
    counted = np.zeros(len(db._vocabulary), bool) if adjustment.counted is None else adjustment.counted
    is_counted = np.append(counted, False)[tested.codes]
    n_counted = np.diff(np.concatenate([[0], np.cumsum(is_counted)])[tested.offsets])
    _check_sizes(n_counted)
    grouping = adjustment.grouping(db, job, by)
    keys = group_keys(grouping)
    outer = np.zeros(len(grouping), np.int32)
    if by is not None:
        outer[:] = np.searchsorted(np.cumsum(by.n), np.cumsum(grouping.n))
    own = np.zeros(len(tested), np.int64) if own_groups is None else own_groups
    firsts = np.searchsorted(outer, own)
    stops = np.full(len(own), len(outer)) if own_groups is None else np.searchsorted(outer, own + 1)

    cells_per_set = np.minimum(_most_transactions(db, sides), len(grouping))
    costs = (2 << n_counted) * (cells_per_set + bases.sizes + tested.sizes + consequents.sizes + 16)

    def tables(span: slice) -> Tables:
        flags = is_counted[tested.offsets[span.start] : tested.offsets[span.stop]].view(np.uint8)
        base, items, consequent = (side.slice(span.start, span.stop) for side in sides)
        sets = Sets(*kernel.sets_to_count(base, items, consequent, flags, n_counted[span]))
        cells = db._aggregate(sets, job, by=grouping)
        offsets, groups, totals = job.run(
            lambda: kernel.margins(cells, n_counted[span], keys, firsts[span], stops[span], job.stop),
            cost=3 * costs[span].sum(),
        )
        return Tables(offsets, outer[groups], *totals)

    return ((span, tables(span)) for span in spans(costs, _CELLS_PER_BATCH))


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


def expected_counts(
    db: Countable,
    antecedents: Sets,
    consequents: Sets,
    adjustment: Adjustment,
    job: Job,
    by: Grouping | None = None,
) -> Floats:
    """The count of each rule if its sides were independent within strata: (rules,), or (rules, groups)."""
    n_groups = 1 if by is None else len(by)
    expected = np.zeros((len(antecedents), n_groups))
    sides = (no_bases(len(antecedents)), antecedents, consequents)
    for span, tables in strata_tables(db, sides, adjustment, job, by):
        places = tables.owners() * n_groups + tables.groups
        expected[span].reshape(-1)[:] = np.bincount(places, tables.expected(), expected[span].size)
    return expected[:, 0] if by is None else expected


def adjusted_columns(count: Counts, expected: Floats, n: Counts | int) -> dict[str, Floats]:
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "expected_count": expected,
            "adjusted_lift": count / expected,
            "adjusted_leverage": (count - expected) / n,
        }


def with_adjusted(
    db: Countable, table: Rules, adjustment: Adjustment | None, job: Job, expected: Floats | None = None
) -> Rules:
    """`table`, counted on `db`, with the three adjusted columns. A grouped table must be given `expected`."""
    if adjustment is None:
        return table
    if expected is None:
        codes = db._vocabulary.codes_of(table._patterns.vocabulary)
        antecedents, consequents = (side.recoded(codes) for side in table._patterns.sides)
        expected = expected_counts(db, antecedents, consequents, adjustment, job)
    count, _, _, n = table._four_counts()
    settings = {**table._patterns.origin.settings, "adjust": adjustment.names}
    return table._with_computed(db, adjusted_columns(count, expected, n))._with_origin(settings=settings)
