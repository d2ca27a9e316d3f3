"""What aggregating adds to rules: sums of values, weighted measures, distinct counts, and groups."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._assessment.strata import Adjustment, expected_counts, with_adjusted
from rulewood._results.patterns import Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Array, Codes, Counts, Floats, arrow_integers
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.free_memory import require_memory
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Grouping
from rulewood._transactions.sets import RepeatedSets, Sets

VALUE_COLUMNS = ("basket_value", "items_value", "consequent_value")
WEIGHTED_COLUMNS = ("weighted_support", "weighted_confidence", "weighted_lift")
ADJUSTED_COLUMNS = ("expected_count", "adjusted_lift", "adjusted_leverage")
MAX_GROUPED_ROWS = 200_000_000

_ROWS_PER_BATCH = 1 << 22
_WORKING_BYTES_PER_ROW = 80


class RuleSides(NamedTuple):
    """Rules in the codes of the transactions."""

    wholes: Sets
    antecedents: Sets
    consequents: Sets

    @classmethod
    def of(cls, patterns: Patterns, codes: Codes) -> "RuleSides":
        antecedents, consequents = patterns.sides
        return cls(
            *(sets.recoded(codes) for sets in (antecedents.union(consequents), antecedents, consequents))
        )

    def slice(self, start: int, stop: int) -> "RuleSides":
        return RuleSides(*(sets.slice(start, stop) for sets in self))


@dataclass(frozen=True)
class Extras:
    """The columns to compute beside the counts. `distinct` and `weight` name kept columns."""

    values: bool
    distinct: str | None = None
    weight: str | None = None

    @property
    def names(self) -> list[str]:
        return [
            *(VALUE_COLUMNS if self.values else ()),
            *(() if self.distinct is None else ["distinct_count"]),
            *(() if self.weight is None else WEIGHTED_COLUMNS),
        ]

    def columns(
        self, db: Countable, sides: RuleSides, by: Grouping | None, job: Job, also_count: Sets | None = None
    ) -> tuple[dict[str, Array], Counts]:
        """The columns, with a row per rule and group; and the counts of `also_count`, from the same pass."""
        if not self.names:
            return {}, np.empty(0, np.int64) if also_count is None else db._count(also_count, job)
        tables: list[Array] = []
        counts: list[Counts] = []
        if self.values:
            cells = db._sum_values(sides.wholes, sides.consequents, job, by, also_count)
            tables += map(cells.dense_sums, range(len(VALUE_COLUMNS)))
            counts.append(cells.also_counted)
        if self.distinct is not None:
            cells = db._aggregate(sides.wholes, job, by, None, self.distinct, None if counts else also_count)
            tables.append(cells.dense())
            counts.append(cells.also_counted)
        if self.weight is not None:
            sets = Sets.joined([*sides, Sets.of_sizes(np.zeros(1, np.int64), np.empty(0))])
            cells = db._aggregate(sets, job, by, self.weight, None, None if counts else also_count)
            tables += _weighted_measures(cells.dense_sums(), self.weight)
            counts.append(cells.also_counted)
        return {name: table.reshape(-1) for name, table in zip(self.names, tables, strict=True)}, counts[0]


def _weighted_measures(sums: Floats, weight: str) -> list[Floats]:
    """From the weights of the whole rules, their antecedents, their consequents, and the empty set."""
    (both, antecedent, consequent), total = np.split(sums[:-1], 3), sums[-1]
    if not np.isfinite(total).all():
        raise InputError(f"the weights in {weight!r} are too large to add up. Scale them down.")
    with np.errstate(all="ignore"):
        confidence = both / antecedent
        return [both / total, confidence, confidence / (consequent / total)]


def grouped_rules(
    db: Countable,
    patterns: Patterns,
    sides: RuleSides,
    by: Grouping,
    extras: Extras,
    adjustment: Adjustment | None,
    job: Job,
) -> Rules:
    """A row for each rule and group: all the groups of the first rule, then those of the next."""
    rules, n_groups = patterns.moved_to(db, whole=False), len(by)
    count_type = np.min_scalar_type(-1 - int(by.n.max(initial=0)))  # the narrowest signed one
    # Adjusting also widens four counts for a moment.
    _check_size(
        rules, by, 4 * count_type.itemsize + 8 * len(extras.names) + (0 if adjustment is None else 56), job
    )
    written = [*extras.names, *(() if adjustment is None else ADJUSTED_COLUMNS)]
    keys = _key_columns(by, len(rules), written)
    rows = replace(
        rules,
        sides=tuple(RepeatedSets(side, n_groups) for side in rules.sides),
        added={
            name: _taken(cells, np.repeat(np.arange(len(rules), dtype=np.int32), n_groups), n_groups)
            for name, cells in rules.added.items()
        },
        origin=replace(rules.origin, group_columns=tuple(keys)),
    )
    counts = np.zeros((3, len(rules), n_groups), count_type)
    columns: dict[str, Array] = {}
    step = max(1, _ROWS_PER_BATCH // max(n_groups, 1))
    for start in range(0, max(len(rules), 1), step):
        batch = sides.slice(start, start + step)
        cells, n = db._aggregate(Sets.joined(batch), job, by), len(batch.wholes)
        for side in range(3):
            cells.take(slice(side * n, (side + 1) * n)).dense(counts[side, start : start + n])
        del cells
        for name, column in extras.columns(db, batch, by, job)[0].items():
            if name not in columns:
                columns[name] = np.empty(len(rows), column.dtype)
            columns[name][start * n_groups : (start + n) * n_groups] = column
    both, antecedent, consequent = counts.reshape(3, len(rows))
    table = Rules._from_counts(
        rows, both, antecedent, consequent, np.tile(by.n.astype(count_type), len(rules))
    )
    table = table._with_columns(keys)
    if columns:
        table = table._with_computed(db, columns)
    if adjustment is None:
        return table
    expected = expected_counts(db, sides.antecedents, sides.consequents, adjustment, job, by)
    return with_adjusted(db, table, adjustment, job, expected.reshape(-1))


def _check_size(rules: Patterns, by: Grouping, bytes_per_row: int, job: Job) -> None:
    n_rows = len(rules) * len(by)
    needed = (
        n_rows * bytes_per_row
        + len(rules) * sum(key.nbytes for key in by.keys.values())
        + len(by) * sum(cells.nbytes for cells in rules.added.values())
        + min(n_rows, _ROWS_PER_BATCH) * _WORKING_BYTES_PER_ROW
    )
    what = f"{len(rules):,} rules in {len(by):,} groups of {', '.join(map(repr, by.keys))}"
    advice = f"Assess fewer rules at a time, or give {option('group_by')} a column with fewer values."
    if n_rows > MAX_GROUPED_ROWS:
        raise LimitError(f"{what} would be more than {MAX_GROUPED_ROWS:,} rows. {advice}")
    require_memory(needed, job.threads, what, advice)


def _key_columns(by: Grouping, n_rules: int, written: list[str]) -> dict[str, pa.Array]:
    """Each row's group. A kept column with the name of a measure or another result becomes `<name>_group`."""
    reserved = {*Rules._USUAL_COLUMNS, *Rules._MEASURES, *Rules._LABELS, *written}
    group_of_row = np.tile(np.arange(len(by), dtype=np.int32), n_rules)
    keys = {}
    for name, values in by.keys.items():
        if name in reserved:
            while name in reserved or name in by.keys:
                name += "_group"
        keys[name] = _taken(values, group_of_row, n_rules)
    return keys


def _taken(cells: pa.Array, positions: Array, times: int) -> pa.Array:
    """Each cell is taken this many times, which may be more text than 32-bit offsets can address."""
    if cells.type == pa.string() and cells.nbytes * times >= 1 << 31:
        cells = cells.cast(pa.large_string())
    return cells.take(arrow_integers(positions))
