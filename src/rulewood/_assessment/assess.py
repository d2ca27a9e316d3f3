"""Counting given rules and itemsets on transactions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._patterns.patterns import Patterns
from rulewood._results.itemsets import Itemsets
from rulewood._results.read.reading import given_itemsets, given_rules
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Codes, Counts
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate import count_by_group, count_distinct
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.groups import Groups
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions, check_local

MAX_GROUPED_ROWS = 200_000_000


def assess(
    db: Countable,
    rules: Any,
    *,
    group_by: str | None = None,
    distinct: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Count `rules` on `db`, and return them in the given order with every measure at hand.

    `rules` is a `Rules`, a path, a frame, or an iterable of `(antecedent, consequent)` pairs or of
    strings like `"{a, b} => {c}"`. Your own columns ride along. An unknown item gives count 0 and a warning.

    `group_by` names a kept column: each rule then gets a row per value, in order of value, counted
    on that value's transactions. `distinct` names a kept column and adds `distinct_count`, the number
    of its values among the transactions that hold the whole rule.
    """
    db = check_countable(db)
    with Job("assessing", n_jobs, progress) as job:
        patterns = given_rules(rules, job=job)
        if group_by is None and distinct is None:
            return count_rules(db, patterns, job)
        db = check_local(db, "group_by" if distinct is None else "distinct")
        groups, customers = (None if name is None else db._groups(name) for name in (group_by, distinct))
        if groups is None:
            table = count_rules(db, patterns, job)
        else:
            groups = _with_missing_last(groups)
            table = _count_rules_by_group(db, patterns, groups, job)
        if customers is None:
            return table
        whole = whole_patterns(patterns).recoded(db._vocabulary.codes_of(patterns.vocabulary))
        counts = count_distinct(db._index, whole, customers.codes, groups and groups.codes, job)
        return table._with_computed(db, {"distinct_count": counts.reshape(-1)})


def assess_itemsets(
    db: Countable, itemsets: Any, *, n_jobs: int | None = None, progress: bool | None = None
) -> Itemsets:
    """Count `itemsets` on `db`, and return them in the given order.

    `itemsets` is an `Itemsets`, a path, a frame, or an iterable of item collections or of strings like
    `"{a, b}"`. Your own columns ride along. An unknown item gives count 0 and a warning.
    """
    db = check_countable(db)
    with Job("assessing", n_jobs, progress) as job:
        return count_itemsets(db, given_itemsets(itemsets, job=job), job)


def count_rules(db: Countable, patterns: Patterns, job: Job) -> Rules:
    sets = Sets.joined([whole_patterns(patterns), *patterns.sides]).recoded(codes_in(db, patterns))
    both, antecedent, consequent = db._count(sets, job).reshape(3, len(patterns))
    return Rules._from_counts(patterns.moved_to(db), both, antecedent, consequent, len(db))


def count_itemsets(db: Countable, patterns: Patterns, job: Job) -> Itemsets:
    codes = codes_in(db, patterns)
    return itemsets_table(db, patterns, codes, db._count(patterns.sides[0].recoded(codes), job))


def itemsets_table(db: Countable, patterns: Patterns, codes: Codes, count: Counts) -> Itemsets:
    item_counts = np.append(db._item_counts, 0)[codes]
    return Itemsets._from_counts(patterns.moved_to(db), count, len(db), item_counts)


def counted_rules(db: Countable, rules: Any, job: Job) -> Rules:
    """A caller's rules with their counts on `db`; a table that already has those is not counted again."""
    if (
        isinstance(rules, Rules)
        and rules._patterns.is_current_on(db)
        and rules._patterns.vocabulary.is_integer == db._vocabulary.is_integer
    ):
        return rules
    return count_rules(db, given_rules(rules, job=job), job)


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


def _with_missing_last(groups: Groups) -> Groups:
    """Transactions with no value make a group of their own, so that the groups add up to the whole."""
    if not (groups.codes < 0).any():
        return groups
    values = pa.concat_arrays([groups.values, pa.nulls(1, groups.values.type)])
    return Groups(groups.name, groups.codes % np.int32(len(values)), values)


def _count_rules_by_group(db: Transactions, patterns: Patterns, groups: Groups, job: Job) -> Rules:
    n_rules, n_groups = len(patterns), len(groups.values)
    if n_rules * n_groups > MAX_GROUPED_ROWS:
        raise LimitError(
            f"{n_rules:,} rules in {n_groups:,} groups of {groups.name!r} would be more than "
            f"{MAX_GROUPED_ROWS:,} rows. Assess fewer rules at a time, or group by a coarser column."
        )
    sets = Sets.joined([whole_patterns(patterns), *patterns.sides]).recoded(codes_in(db, patterns))
    both, antecedent, consequent = count_by_group(db._index, sets, groups.codes, job).reshape(
        3, n_rules * n_groups
    )
    name = groups.name
    if name in Rules._USUAL_COLUMNS or name in Rules._MEASURES:
        name = f"{name}_group"
    rows = patterns.moved_to(db, whole=False).take(np.repeat(np.arange(n_rules), n_groups))
    group_of_row = np.tile(np.arange(n_groups, dtype=np.int32), n_rules)
    added = {**rows.added, name: groups.values.take(group_of_row)}
    rows = replace(rows, added=added, origin=replace(rows.origin, group_columns=(name,)))
    sizes = np.tile(np.bincount(groups.codes, minlength=n_groups), n_rules)
    return Rules._from_counts(rows, both, antecedent, consequent, sizes)
