"""Rules or itemsets before they are counted: their items, the columns that ride along, and their origin."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from rulewood._patterns.measures import ITEMSET_MEASURES, RULE_MEASURES
from rulewood._runtime.arrays import Counts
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


def computed_columns(names: Collection[str]) -> set[str]:
    """Those of these added columns that rulewood computes, and that other data would change."""
    return {name for family in _COMPUTED_FAMILIES if family[0] in names for name in family if name in names}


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
    group_column: str | None = None  # added by `group_by`; each row then counts one group
    mined_on: str | None = None
    search: Search | None = None


@dataclass(frozen=True, eq=False)
class Patterns:
    """`sides` is (antecedents, consequents) or (itemsets,), each tidy and coded by `vocabulary`."""

    vocabulary: Vocabulary
    sides: tuple[Sets, ...]
    added: Mapping[str, pa.Array] = field(default_factory=dict)  # the user's columns, and computed ones
    measures: tuple[str, ...] = ()  # shown beside the usual ones
    origin: Origin = Origin()

    def __len__(self) -> int:
        return len(self.sides[0])

    def take(self, positions: Counts) -> "Patterns":
        sides = tuple(side.take(positions) for side in self.sides)
        added = {name: column.take(positions) for name, column in self.added.items()}
        return replace(self, sides=sides, added=added)

    def moved_to(self, fingerprint: str | None, vocabulary: Vocabulary) -> "Patterns":
        """Ready for counts on that data: its type of item, and no column computed on other data."""
        stale: set[str | None] = set()
        if fingerprint is None or fingerprint != self.origin.counted_on:
            stale = {*computed_columns(self.added), self.origin.group_column}
        return replace(
            self,
            vocabulary=self.vocabulary.typed_like(vocabulary),
            added={name: column for name, column in self.added.items() if name not in stale},
            origin=replace(self.origin, counted_on=fingerprint, group_column=None),
        )
