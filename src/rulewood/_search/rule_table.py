"""Mined rules as plain columns, and the table that is made of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rulewood._assessment.assess import with_values
from rulewood._assessment.strata import with_adjusted
from rulewood._results.measures import rule_measure
from rulewood._results.patterns import Origin, Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._search.rule_query import RuleQuery
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import check_local


class RuleColumns(NamedTuple):
    antecedents: Sets
    consequents: Sets
    counts: Counts
    antecedent_counts: Counts
    consequent_counts: Counts

    @classmethod
    def blank(
        cls, n_rules: int = 0, n_antecedent_codes: int = 0, n_consequent_codes: int = 0
    ) -> "RuleColumns":
        offsets = np.empty((2, n_rules + 1), np.int64)
        offsets[:, 0] = 0
        antecedents = Sets(offsets[0], np.empty(n_antecedent_codes, np.int32))
        consequents = Sets(offsets[1], np.empty(n_consequent_codes, np.int32))
        return cls(antecedents, consequents, *np.empty((3, n_rules), np.int64))

    @classmethod
    def joined(cls, parts: Sequence["RuleColumns"]) -> "RuleColumns":
        if len(parts) < 2:
            return parts[0] if parts else cls.blank()
        antecedents, consequents, *counts = zip(*parts, strict=True)
        return cls(Sets.joined(antecedents), Sets.joined(consequents), *map(np.concatenate, counts))

    @property
    def n_rules(self) -> int:
        return len(self.counts)

    @property
    def nbytes(self) -> int:
        return 40 * self.n_rules + self.antecedents.codes.nbytes + self.consequents.codes.nbytes

    @property
    def sizes(self) -> Counts:
        return self.antecedents.sizes + self.consequents.sizes

    @property
    def itemsets(self) -> Sets:
        return self.antecedents.union(self.consequents)

    def measure(self, name: str, n: int) -> Floats:
        return rule_measure(name, *self[2:], n, threaded=False)

    def take(self, rows: Counts) -> "RuleColumns":
        return RuleColumns(
            self.antecedents.take(rows), self.consequents.take(rows), *(counts[rows] for counts in self[2:])
        )

    def where(self, mask: Bools) -> "RuleColumns":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def counted_on(self, db: Countable, **origin: Any) -> Rules:
        patterns = Patterns(db._vocabulary, self[:2], origin=Origin(db._fingerprint, **origin))
        return Rules._from_counts(patterns, *self[2:], len(db))


def as_table(
    db: Countable, rules: RuleColumns, query: RuleQuery, settings: Mapping[str, Any], job: Job
) -> Rules:
    """The result of a search, with every column that its options and the data add."""
    largest = int(np.diff(rules.antecedents.offsets + rules.consequents.offsets).max(initial=0))
    search = query.search_space(largest)
    table = rules.counted_on(db, mined_on=db._fingerprint, search=search, settings=settings)
    if query.distinct is not None:
        counts = check_local(db, "distinct")._count_distinct(rules.itemsets, query.distinct.name, job)
        table = table._with_computed(db, {"distinct_count": counts})
    return with_values(db, with_adjusted(db, table, query.adjustment, job), job)
