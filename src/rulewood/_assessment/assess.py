"""Counting given rules and itemsets on transactions, whole or by group."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._assessment.strata import (
    BASKET_SIZE,
    Adjustment,
    check_adjust,
    compared,
    with_adjusted,
    with_comparison,
)
from rulewood._results.patterns import ADJUSTED_COLUMNS, VALUE_COLUMNS, Patterns
from rulewood._results.reading import given_itemsets, given_rules
from rulewood._results.tables import Itemsets, Rules, SegmentTable
from rulewood._runtime.arrays import Array, Codes, Counts, Floats, arrow_integers, numpy_codes
from rulewood._runtime.errors import InputError, LimitError, option, warn
from rulewood._runtime.free_memory import require_memory
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.groups import Grouping, find_kept
from rulewood._transactions.sets import RepeatedSets, Sets, distinct_sets

WEIGHTED_COLUMNS = ("weighted_support", "weighted_confidence", "weighted_lift")
MAX_GROUPED_ROWS = 200_000_000

_ROWS_PER_BATCH = 1 << 22
_WORKING_BYTES_PER_ROW = 80


def assess(
    db: Countable,
    rules: Any,
    *,
    group_by: str | Sequence[str] | None = None,
    distinct: str | None = None,
    weight: str | None = None,
    adjust: str | Sequence[str] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Count given rules on transactions.

    Given a table and `Segments`, it is `Segments.assess`.
    Transactions with values add `basket_value`, `items_value` and `consequent_value`: sums over those
    that hold the rule, of all their items, of the rule's items, and of its consequent's.

    Parameters
    ----------
    db : Transactions
        The transactions, on this machine or on a cluster.
    rules : Rules, path, frame or iterable
        An iterable holds `(antecedent, consequent)` pairs or strings like `"{a, b} => {c}"`. Your own
        columns ride along. An unknown item gives count 0 and a warning.
    group_by : str or list of str, optional
        Kept columns. Each rule gets a row for each combination of their values that occurs, counted on
        that group's transactions. Groups ascend, and a missing value is a group that comes last.
    distinct : str, optional
        A kept column. Adds `distinct_count`, the number of its values among the transactions that hold
        the rule.
    weight : str, optional
        A kept column of finite weights of 0 or more. Adds `weighted_support`, `weighted_confidence` and
        `weighted_lift`. The counts and all other columns stay unweighted.
    adjust : str or list of str, optional
        `"basket_size"`, kept columns, or both. Adds `expected_count`, `adjusted_lift` and
        `adjusted_leverage`, which compare only transactions that agree in those.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a progress bar; by default, on a terminal.

    Returns
    -------
    Rules
        The rules in the given order, with their counts and every measure.

    Examples
    --------
    >>> import rulewood as rw
    >>> log = {"order": [1, 1, 2, 3, 3], "item": ["tea", "jam", "tea", "tea", "jam"], "store": list("NNNSS")}
    >>> db = rw.from_log(log, transaction="order", item="item", keep="store")
    >>> rw.assess(db, ["{tea} => {jam}"])["count"].tolist()
    [2]
    >>> by_store = rw.assess(db, ["{tea} => {jam}"], group_by="store")
    >>> by_store["store"].tolist(), by_store["confidence"].tolist()
    (['N', 'S'], [0.5, 1.0])
    """
    if isinstance(rules, SegmentTable):
        if group_by or distinct or weight or adjust:
            raise InputError("group_by, distinct, weight and adjust are for rules, not segments.")
        return cast(Rules, rules.assess(db))
    db = check_countable(db)
    columns, adjustment = _group_columns(db, group_by), check_adjust(db, adjust)
    if distinct is not None:
        distinct = _kept_column(db, "distinct", distinct)
    extras = Extras(db._has_values, distinct, None if weight is None else _kept_column(db, "weight", weight))
    with Job("assessing", n_jobs, progress) as job:
        patterns = given_rules(rules, db=db, job=job)
        sides = RuleSides.of(patterns, codes_in(db, patterns))
        if columns:
            return grouped_rules(db, patterns, sides, db._grouping(columns, job), extras, adjustment, job)
        return with_adjusted(db, _counted(db, patterns, sides, extras, job), adjustment, job)


def assess_itemsets(
    db: Countable, itemsets: Any, *, n_jobs: int | None = None, progress: bool | None = None
) -> Itemsets:
    """Count given itemsets on transactions.

    Parameters
    ----------
    db : Transactions
        The transactions, on this machine or on a cluster.
    itemsets : Itemsets, path, frame or iterable
        An iterable holds collections of items or strings like `"{a, b}"`. Your own columns ride along.
        An unknown item gives count 0 and a warning.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a progress bar; by default, on a terminal.

    Returns
    -------
    Itemsets
        The itemsets in the given order, with their counts and every measure.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea"]])
    >>> rw.assess_itemsets(db, [["tea"], ["tea", "jam"]])["support"].tolist()
    [1.0, 0.5]
    """
    db = check_countable(db)
    with Job("assessing", n_jobs, progress) as job:
        return count_itemsets(db, given_itemsets(itemsets, db=db, job=job), job)


def count_rules(db: Countable, patterns: Patterns, job: Job, values: bool = True) -> Rules:
    """With the sums of values too, if `db` has any and `values` is true."""
    sides = RuleSides.of(patterns, codes_in(db, patterns))
    return _counted(db, patterns, sides, Extras(values and db._has_values), job)


def with_values(db: Countable, rules: Rules, job: Job) -> Rules:
    """`rules`, which were counted on `db`, with the sums of values if `db` has any."""
    if not db._has_values:
        return rules
    sides = RuleSides.on(db, rules)
    return rules._with_computed(db, Extras(values=True).columns(db, sides, None, job)[0])


def count_itemsets(db: Countable, patterns: Patterns, job: Job) -> Itemsets:
    codes = codes_in(db, patterns)
    return itemsets_table(db, patterns, codes, db._count(patterns.sides[0].recoded(codes), job))


def itemsets_table(db: Countable, patterns: Patterns, codes: Codes, count: Counts) -> Itemsets:
    item_counts = np.zeros(len(codes), np.int64)
    item_counts[codes >= 0] = db._item_counts[codes[codes >= 0]]
    return Itemsets._from_counts(patterns.moved_to(db), count, len(db), item_counts)


def counted_rules(db: Countable, rules: Any, job: Job) -> Rules:
    """A caller's rules with their counts on `db`; a table that already has those is not counted again."""
    if (
        isinstance(rules, Rules)
        and rules._patterns.is_current_on(db)
        and rules._patterns.vocabulary.is_integer == db._vocabulary.is_integer
    ):
        return rules if rules._patterns.computed.issuperset(VALUE_COLUMNS) else with_values(db, rules, job)
    return count_rules(db, given_rules(rules, db=db, job=job), job)


def count_with_and_without(
    db: Countable, antecedents: Sets, consequents: Sets, codes: Codes, job: Job
) -> Counts:
    """Two rows: the count of each rule and of its antecedent. `codes` translates their items for `db`."""
    sets = Sets.joined([antecedents.union(consequents), antecedents])
    return db._count(sets.recoded(codes), job).reshape(2, len(antecedents))


def whole_patterns(patterns: Patterns) -> Sets:
    """All the items of each rule or itemset."""
    first, *others = patterns.sides
    return first.union(others[0]) if others else first


def codes_in(db: Countable, patterns: Patterns) -> Codes:
    """The code in `db` of each item of the patterns' vocabulary; or -1, with a warning if it is in use."""
    codes = db._vocabulary.codes_of(patterns.vocabulary)
    if (codes < 0).any():
        used = np.zeros(len(codes), bool)
        for side in patterns.sides:
            used[side.codes] = True
        db._vocabulary.warn_unknown(patterns.vocabulary.labels.filter(used & (codes < 0)).to_pylist())
    return codes


def _group_columns(db: Countable, group_by: object) -> list[str]:
    if group_by is None:
        return []
    given = group_by if isinstance(group_by, list | tuple) else [group_by]
    names = [_kept_column(db, "group_by", name) for name in given]
    if repeated := [name for at, name in enumerate(names) if name in names[:at]]:
        raise InputError(f"{option('group_by')} names the column {repeated[0]!r} twice.")
    return names


def _kept_column(db: Countable, keyword: str, name: object) -> str:
    if not isinstance(name, str | Integral):
        raise InputError(
            f"{option(keyword)} needs the name of a kept column, not {type(name).__name__}. "
            "To use an array, first add it with db.with_columns(name=array)."
        )
    return find_kept(db._kept_names, name)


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

    @classmethod
    def on(cls, db: Countable, table: Rules) -> "RuleSides":
        return cls.of(table._patterns, db._vocabulary.codes_of(table._patterns.vocabulary))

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
            cells = db._distinct(sides.wholes, self.distinct, job, by, None if counts else also_count)
            tables.append(cells.dense())
            counts.append(cells.also_counted)
        if self.weight is not None:
            sets = Sets.joined([*sides, Sets.of_sizes(np.zeros(1, np.int64), np.empty(0))])
            cells = db._aggregate(sets, job, by, self.weight, None if counts else also_count)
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


def _counted(db: Countable, patterns: Patterns, sides: RuleSides, extras: Extras, job: Job) -> Rules:
    columns, counts = extras.columns(db, sides, None, job, Sets.joined(sides))
    both, antecedent, consequent = counts.reshape(3, len(patterns))
    table = Rules._from_counts(patterns.moved_to(db), both, antecedent, consequent, len(db))
    return table._with_computed(db, columns) if columns else table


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
    count_type = by.count_type
    # Adjusting also widens four counts for a moment.
    _check_size(
        rules, by, 4 * count_type.itemsize + 8 * len(extras.names) + (0 if adjustment is None else 80), job
    )
    written = [*extras.names, *(() if adjustment is None else ADJUSTED_COLUMNS)]
    keys = _key_columns(by, len(rules), written)
    rows = replace(
        rules,
        sides=tuple(RepeatedSets(side, n_groups) for side in rules.sides),
        added={
            name: _with_room(cells, n_groups).take(
                arrow_integers(np.arange(len(rules), dtype=np.int32).repeat(n_groups))
            )
            for name, cells in rules.added.items()
        },
        origin=replace(rules.origin, group_columns=tuple(keys)),
    )
    counts = np.empty((3, len(rules), n_groups), count_type)
    columns: dict[str, Array] = {}
    step = max(1, _ROWS_PER_BATCH // max(n_groups, 1))
    for start in (starts := range(0, max(len(rules), 1), step)):
        batch = sides.slice(start, start + step)
        n = len(batch.wholes)
        found = db._count_by_group(Sets.joined(batch), by, job, len(starts))
        counts[:, start : start + n] = found.reshape(3, n, n_groups)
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
    comparison = compared(db, sides.antecedents, sides.consequents, adjustment, job, by)
    return with_comparison(db, table, adjustment, comparison)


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
    keys = {}
    for name, values in by.keys.items():
        if name in reserved:
            while name in reserved or name in by.keys:
                name += "_group"
        keys[name] = pa.concat_arrays([_with_room(values, n_rules)] * n_rules or [values[:0]])
    return keys


def _with_room(cells: pa.Array, times: int) -> pa.Array:
    """To be repeated so many times, which may be more text than 32-bit offsets can address."""
    is_long = cells.type == pa.string() and cells.nbytes * times >= 1 << 31
    return cells.cast(pa.large_string()) if is_long else cells


def patterns_of(db: Countable, rules: Any, job: Job) -> Patterns:
    """A caller's rules with all their columns, also those that were computed on other data."""
    return rules._patterns if isinstance(rules, Rules) else given_rules(rules, db=db, job=job)


def ungrouped_rules(db: Countable, rules: Any, job: Job, statistic: str) -> Rules:
    """A caller's rules, counted on all of `db`, for a statistic that cannot judge groups."""
    patterns = patterns_of(db, rules, job)
    refuse_groups(patterns, statistic)
    return rules_or_groups(db, rules, patterns, job)


def refuse_groups(patterns: Patterns, statistic: str) -> None:
    if patterns.origin.group_columns:
        raise InputError(
            f"{statistic} works on all the data, so it cannot judge the rows of {option('group_by')}. "
            f"Leave that out, and select one group's transactions with {option('filter')}."
        )


def rules_or_groups(db: Countable, rules: Any, patterns: Patterns, job: Job) -> Rules:
    """A caller's rules, whose `patterns_of` these are, counted on `db`. Grouped rows stay on their groups."""
    if patterns.origin.group_columns:
        if (
            isinstance(rules, Rules)
            and patterns.origin.grouped_on == db._fingerprint + db._context_fingerprint
        ):
            return rules
        raise InputError(
            f"these rows were counted with {option('group_by')}, and are not known to be groups of these "
            f"transactions. Assess each rule once on them with {option('group_by')}, and pass that table."
        )
    # A frame or a CSV file does not record its groups.
    if named := [name for name in patterns.added if name in db._kept_names]:
        sides = np.stack([distinct_sets(side)[1] for side in patterns.sides])
        if np.unique(sides, axis=1).shape[1] < len(patterns):
            warn(
                f"the rules repeat and have a column {named[0]!r}, but each row is judged on all the "
                f"transactions. To judge groups, assess each rule once with {option('group_by', named[0])}."
            )
    return counted_rules(db, rules, job) if isinstance(rules, Rules) else count_rules(db, patterns, job)


def own_strata(
    db: Countable, patterns: Patterns, table: Rules, adjust: object, job: Job
) -> Adjustment | None:
    """As `check_adjust`, where "auto" is whatever these rules were adjusted for."""
    if not (isinstance(adjust, str) and adjust == "auto"):
        return check_adjust(db, adjust)
    if names := patterns.origin.settings.get("adjust"):
        try:
            return check_adjust(db, names)
        except InputError as error:
            other = f"{option('adjust')} can name other strata, and {option('adjust', None)} is none"
            raise InputError(f"these rules were adjusted for {names}, but {error} Or {other}.") from None
    if "adjusted_lift" not in patterns.computed:
        return None
    # A frame or a CSV file records no strata, but its figures may show them.
    with suppress(InputError):
        by_size, given = check_adjust(db, BASKET_SIZE), patterns.added["adjusted_lift"].cast(pa.float64())
        found = with_adjusted(db, table, by_size, job)["adjusted_lift"]
        if np.allclose(found, given.to_numpy(zero_copy_only=False), equal_nan=True):
            return by_size
    raise InputError(
        f"these rules have an adjusted_lift, but do not say what it was adjusted for. Name that in "
        f"{option('adjust')}, or use {option('adjust', None)} for no adjustment."
    )


def own_groups(db: Countable, table: Rules, job: Job) -> tuple[Grouping | None, Counts | None]:
    """The groups of a table from `rules_or_groups`, and the group of each row. None if it has no groups."""
    patterns = table._patterns
    if not (shown := patterns.origin.group_columns):
        return None, None
    by = db._grouping(
        [name if name in db._kept_names else name.removesuffix("_group") for name in shown], job
    )
    codes = []
    for name, keys in zip(shown, by.keys.values(), strict=True):
        cells = pa.concat_arrays([keys, patterns.added[name].cast(keys.type)])
        codes.append(numpy_codes(pc.index_in(cells, value_set=pc.unique(keys))))
    # The groups come first and all differ, so a row gets the number of its group.
    _, numbers = distinct_sets(Sets.of_sizes(np.full(len(codes[0]), len(codes)), np.stack(codes, 1).ravel()))
    return by, numbers[len(by) :].astype(np.int64)
