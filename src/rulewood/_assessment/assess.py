"""Counting given rules and itemsets on transactions."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from rulewood._assessment.rule_columns import VALUE_COLUMNS, Extras, RuleSides, grouped_rules
from rulewood._assessment.strata import check_adjust, with_adjusted
from rulewood._results.patterns import Patterns
from rulewood._results.read.reading import given_itemsets, given_rules
from rulewood._results.tables import Itemsets, Rules
from rulewood._runtime.arrays import Codes, Counts
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.groups import find_kept
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import check_local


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
        the rule. Not on a cluster.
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
    db = check_countable(db)
    columns, adjustment = _group_columns(db, group_by), check_adjust(db, adjust)
    if distinct is not None:
        check_local(db, option("distinct"))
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
    sides = RuleSides.of(rules._patterns, db._vocabulary.codes_of(rules._patterns.vocabulary))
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


def _counted(db: Countable, patterns: Patterns, sides: RuleSides, extras: Extras, job: Job) -> Rules:
    columns, counts = extras.columns(db, sides, None, job, Sets.joined(sides))
    both, antecedent, consequent = counts.reshape(3, len(patterns))
    table = Rules._from_counts(patterns.moved_to(db), both, antecedent, consequent, len(db))
    return table._with_computed(db, columns) if columns else table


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
