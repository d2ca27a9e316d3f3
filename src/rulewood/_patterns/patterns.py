"""Rules or itemsets before they are counted: their items, the columns that ride along, and their origin."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from rulewood._patterns.measures import ITEMSET_MEASURES, RULE_MEASURES
from rulewood._runtime.arrays import Counts
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary

# Each family is added by one call. Its first name marks it, so a user's own `verdict` is not mistaken.
_COMPUTED_FAMILIES = (
    ("improvement",),
    ("adjusted_leverage", "adjusted_lift", "expected_count"),
    ("consequent_value", "items_value", "basket_value"),
    ("weighted_lift", "weighted_confidence", "weighted_support"),
    ("distinct_count",),
    ("generalized_lift", "partition"),
    ("test_p_value",),
    ("test_log10_p_value",),
    ("p_adjusted",),
    ("permutation_p_value",),
    ("change_p_value", "confidence_before", "verdict"),
    *((f"{measure}_low", f"{measure}_high") for measure in {*RULE_MEASURES, *ITEMSET_MEASURES}),
)


def computed_columns(names: Collection[str]) -> frozenset[str]:
    """The columns that rulewood computed, going by their names, for a source that does not say."""
    families = (family for family in _COMPUTED_FAMILIES if family[0] in names)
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
    mined_on: str | None = None
    search: Search | None = None
    context: str = ""  # the context fingerprint of the data on which columns were computed
    settings: Mapping[str, Any] = field(default_factory=dict)  # the search's options, as JSON values
    remark: str | None = None  # a sentence for the reader, such as why nothing was found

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
            origin=replace(self.origin, counted_on=db._fingerprint if whole else None, group_columns=()),
            computed=self.computed if current else frozenset(),
        )
