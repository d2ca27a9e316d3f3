"""What a statistic does with a `group_by` table, whose rows each count one group."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._assessment.assess import count_rules, counted_rules
from rulewood._assessment.batching import distinct_sets
from rulewood._results.patterns import Patterns
from rulewood._results.read.reading import given_rules
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Counts, numpy_codes
from rulewood._runtime.errors import InputError, by_interface, option, warn
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Grouping
from rulewood._transactions.sets import Sets


def ungrouped_rules(db: Countable, rules: Any, job: Job, statistic: str) -> Rules:
    """A caller's rules, counted on all of `db`, for a statistic that cannot judge groups."""
    patterns = _patterns_of(db, rules, job)
    if patterns.origin.group_columns:
        one_group = by_interface("db.filter(...)", "--where")
        raise InputError(
            f"{statistic} works on all the data, so it cannot judge the rows of {option('group_by')}. "
            f"Leave that out, and select one group's transactions with {one_group}."
        )
    return _counted(db, rules, patterns, job)


def rules_or_groups(db: Countable, rules: Any, job: Job) -> Rules:
    """A caller's rules, counted on `db`. The rows of a `group_by` table stay on their groups."""
    patterns = _patterns_of(db, rules, job)
    if not patterns.origin.group_columns:
        return _counted(db, rules, patterns, job)
    if (
        not isinstance(rules, Rules)
        or patterns.origin.grouped_on != db._fingerprint + db._context_fingerprint
    ):
        raise InputError(
            f"these rows were counted with {option('group_by')}, and are not known to be groups of these "
            f"transactions. Assess each rule once on them with {option('group_by')}, and pass that table."
        )
    return rules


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


def _patterns_of(db: Countable, rules: Any, job: Job) -> Patterns:
    return rules._patterns if isinstance(rules, Rules) else given_rules(rules, db=db, job=job)


def _counted(db: Countable, rules: Any, patterns: Patterns, job: Job) -> Rules:
    # A frame or a CSV file does not record its groups.
    if named := [name for name in patterns.added if name in db._kept_names]:
        sides = np.stack([distinct_sets(side)[1] for side in patterns.sides])
        if np.unique(sides, axis=1).shape[1] < len(patterns):
            warn(
                f"the rules repeat and have a column {named[0]!r}, but each row is judged on all the "
                f"transactions. To judge groups, assess each rule once with {option('group_by', named[0])}."
            )
    return counted_rules(db, rules, job) if isinstance(rules, Rules) else count_rules(db, patterns, job)
