"""Rules or itemsets before they are counted: their items, the columns that ride along, and their origin."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._results.measures import ITEMSET_MEASURES, RULE_MEASURES
from rulewood._runtime.arrays import Codes, Counts
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary

# Each family is added by one call. Its first name marks it, so a user's own `verdict` is not mistaken.
_COMPUTED_FAMILIES = (
    ("improvement",),
    ("distinct_count",),
    ("generalized_lift", "partition"),
    ("test_p_value",),
    ("test_log10_p_value",),
    ("p_adjusted",),
    ("permutation_p_value",),
    ("change_p_value", "confidence_before", "verdict"),
    *((f"{measure}_low", f"{measure}_high") for measure in {*RULE_MEASURES, *ITEMSET_MEASURES}),
)
# Names that a user may well choose, so they count as computed only all together.
_WHOLE_FAMILIES = (
    ("expected_count", "adjusted_lift", "adjusted_leverage"),
    ("basket_value", "items_value", "consequent_value"),
    ("weighted_support", "weighted_confidence", "weighted_lift"),
)


def computed_columns(names: Collection[str]) -> frozenset[str]:
    """The columns that rulewood computed, going by their names, for a source that does not say."""
    families = [family for family in _COMPUTED_FAMILIES if family[0] in names]
    families += [family for family in _WHOLE_FAMILIES if all(name in names for name in family)]
    return frozenset(name for family in families for name in family if name in names)


@dataclass(frozen=True)
class Search:
    """The rules that a search could have returned, which is what a correction must allow for."""

    either_side: int  # items allowed on both sides
    antecedent_only: int
    consequent_only: int
    max_size: int  # as asked for, else the size of the largest rule found
    max_consequent: int | None


@dataclass(frozen=True)
class Origin:
    counted_on: str | None = None  # the fingerprint of the data, where each row counts all of it
    group_columns: tuple[str, ...] = ()  # added by `group_by`; each row then counts one group
    grouped_on: str | None = None  # both fingerprints of the data, where each row counts one group
    mined_on: str | None = None
    search: Search | None = None
    context: str = ""  # the context fingerprint of the data on which columns were computed
    settings: Mapping[str, Any] = field(default_factory=dict)  # the search's options, as JSON values
    remark: str | None = None  # a sentence for the reader, such as why nothing was found
    sorted_by: str | None = None  # the first key of the last sort; a later selection may have undone it
    n_transactions: int | None = field(default=None, compare=False)  # so that an empty table can tell

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of 0.1 have one `group_column`, and none of the later fields."""
        group = state.pop("group_column", None)
        vars(self).update(vars(Origin(group_columns=() if group is None else (group,))), **state)


@dataclass(frozen=True, eq=False)
class Patterns:
    """`sides` is (antecedents, consequents) or (itemsets,), each tidy and coded by `vocabulary`."""

    vocabulary: Vocabulary
    sides: tuple[Sets, ...]
    added: Mapping[str, pa.Array] = field(default_factory=dict)  # the user's columns, and computed ones
    measures: tuple[str, ...] = ()  # shown beside the usual ones
    origin: Origin = field(default_factory=Origin)
    computed: frozenset[str] = frozenset()  # those of `added` that rulewood computed

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of 0.1 do not say which columns were computed."""
        vars(self).update({"computed": computed_columns(state["added"]), **state})

    def __len__(self) -> int:
        return len(self.sides[0])

    def take(self, positions: Counts) -> "Patterns":
        sides = tuple(side.take(positions) for side in self.sides)
        added = {name: column.take(positions) for name, column in self.added.items()}
        return replace(self, sides=sides, added=added)

    def compacted(self) -> tuple["Patterns", Codes]:
        """Under a vocabulary of only the items in use; and the old code of each."""
        is_used = np.zeros(len(self.vocabulary), bool)
        for side in self.sides:
            is_used[side.codes] = True
        used = np.flatnonzero(is_used).astype(np.int32)
        if len(used) == len(is_used):
            return self, used
        new_codes = np.empty(len(is_used), np.int32)
        new_codes[used] = np.arange(len(used))
        sides = tuple(side.recoded(new_codes) for side in self.sides)
        return replace(self, vocabulary=self.vocabulary.take(used), sides=sides), used

    def is_current_on(self, db: Countable) -> bool:
        """Whether the counts and the computed columns are those of `db`."""
        return self.origin.counted_on == db._fingerprint and (
            not self.computed or self.origin.context == db._context_fingerprint
        )

    def moved_to(self, db: Countable, *, whole: bool = True) -> "Patterns":
        """Ready for counts on the `whole` of `db`, or on its groups: no column computed on other data."""
        current = whole and self.is_current_on(db)
        stale = () if current else {*self.computed, *self.origin.group_columns}
        return replace(
            self,
            vocabulary=self.vocabulary.described_by(db._vocabulary),
            added={name: column for name, column in self.added.items() if name not in stale},
            origin=replace(
                self.origin,
                counted_on=db._fingerprint if whole else None,
                grouped_on=None if whole else db._fingerprint + db._context_fingerprint,
                group_columns=(),
                sorted_by=self.origin.sorted_by if current else None,
            ),
            computed=self.computed if current else frozenset(),
        )
