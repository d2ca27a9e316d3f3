"""Rules or itemsets before they are counted: their items, the columns that ride along, and their origin."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.numbering import in_one_type
from rulewood._results.measures import ITEMSET_MEASURES, RULE_MEASURES, AdjustedMeasure
from rulewood._runtime.arrays import Bools, Codes, Counts, contiguous
from rulewood._runtime.errors import InputError
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Catalogue, Vocabulary, merge_vocabularies

MARKS = ("absent", "later")  # the flags of a catalogue that change what an item means
ADJUSTED_COLUMNS: tuple[str, ...] = get_args(AdjustedMeasure)
VALUE_COLUMNS = ("basket_value", "items_value", "consequent_value")  # in the order of `_sum_values`

# Each family is added by one call. Its first name marks it, so a user's own `verdict` is not mistaken.
_COMPUTED_FAMILIES = (
    ("improvement",),
    ("distinct_count",),
    ("generalized_lift", "partition"),
    ("test_p_value",),
    ("test_log10_p_value",),
    ("p_adjusted", "explained_by", "value_above_chance"),
    ("permutation_p_value",),
    ("change_p_value", "confidence_before", "lift_before", "adjusted_lift_before", "verdict"),
    *(
        (f"{measure}_low", f"{measure}_high")
        for measure in {*RULE_MEASURES, *ITEMSET_MEASURES, *ADJUSTED_COLUMNS}
    ),
)
# Names that a user may well choose, so they count as computed only all together.
_WHOLE_FAMILIES = (
    ADJUSTED_COLUMNS,
    VALUE_COLUMNS,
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
    came_with_counts: bool = False  # from a file or frame with counts or measures, so probably of a search

    @property
    def is_mined(self) -> bool:
        """Whether the patterns were chosen by their counts, which a correction must allow for."""
        return self.came_with_counts or self.mined_on is not None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of 0.1 have one `group_column`, and none of the later fields."""
        group = state.pop("group_column", None)
        vars(self).update(vars(Origin(group_columns=() if group is None else (group,))), **state)


@dataclass(frozen=True, eq=False)
class Patterns:
    """`sides` is (antecedents, consequents) or (itemsets,), each tidy and coded by `vocabulary`.

    Segments have no sides, and all their columns are `added`.
    """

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
        return len(self.sides[0] if self.sides else next(iter(self.added.values())))

    def take(self, positions: Counts) -> "Patterns":
        sides = tuple(side.take(positions) for side in self.sides)
        added = {name: column.take(positions) for name, column in self.added.items()}
        return replace(self, sides=sides, added=added)

    def numbered(self) -> Counts:
        """A number for each distinct pattern."""
        return numbered_rows(side.as_bytes() for side in self.sides)

    def uses(self) -> Bools:
        """For each item, whether a pattern holds it."""
        is_used = np.zeros(len(self.vocabulary), bool)
        for side in self.sides:
            is_used[side.codes] = True
        return is_used

    def compacted(self) -> tuple["Patterns", Codes]:
        """Under a vocabulary of only the items in use; and the old code of each."""
        is_used = self.uses()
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


def numbered_rows(columns: Iterable[pa.Array]) -> Counts:
    """Numbers the distinct rows from 0, in order of first appearance. A null is a value."""
    numbers: Any = 0
    for column in columns:
        codes = np.asarray(column.dictionary_encode(null_encoding="encode").indices, np.int64)
        numbers = np.asarray(pa.array(numbers * len(column) + codes).dictionary_encode().indices, np.int64)
    return numbers


def described(vocabulary: Vocabulary, labels: pa.Array | None, marks: Mapping[str, Bools]) -> Vocabulary:
    """With all that a result needs of a catalogue: each item's label, and which are `absent` or `later`."""
    attributes = None if labels is None else pa.table({"label": labels})
    flags: dict[str, Any] = {**marks, "transforms": tuple(marks)}
    return Vocabulary(vocabulary.labels, Catalogue(attributes, None if labels is None else "label", **flags))


def joined_patterns(parts: Sequence[Patterns]) -> Patterns:
    """One part after another. A column that a part lacks is missing there."""
    vocabulary = _joined_vocabulary([part.vocabulary for part in parts])
    recoded = [[side.recoded(vocabulary.codes_of(part.vocabulary)) for side in part.sides] for part in parts]
    computed = frozenset().union(*(part.computed for part in parts))
    added = {}
    for name, like in {name: cells for part in parts for name, cells in part.added.items()}.items():
        gap = np.nan if name in computed and pa.types.is_floating(like.type) else None
        gap = pa.scalar(gap, like.type)
        chunks = [part.added[name] if name in part.added else pa.repeat(gap, len(part)) for part in parts]
        added[name] = contiguous(in_one_type(chunks))
    return Patterns(
        vocabulary,
        tuple(Sets.joined(sides) for sides in zip(*recoded, strict=True)),
        added,
        tuple(dict.fromkeys(name for part in parts for name in part.measures)),
        _joined_origin(parts),
        computed,
    )


def _joined_vocabulary(parts: Sequence[Vocabulary]) -> Vocabulary:
    if all(part is parts[0] for part in parts):
        return parts[0]
    merged = merge_vocabularies(parts)
    catalogues = [part.catalogue.take(part.codes_of(merged)) for part in parts]
    labels = [each.labels for each in catalogues if each.labels is not None]
    marks = {
        mark: np.logical_or.reduce(flags)
        for mark in MARKS
        if (flags := [getattr(each, mark) for each in catalogues if getattr(each, mark) is not None])
    }
    return described(merged, pc.coalesce(*labels) if labels else None, marks)


def _joined_origin(parts: Sequence[Patterns]) -> Origin:
    """What is true of every part."""
    first, *others = origins = [part.origin for part in parts]
    if any(other.group_columns != first.group_columns for other in others):
        raise InputError("these tables are not grouped by the same columns. Assess them with one group_by.")
    shared = {
        name: value for name, value in vars(first).items() if all(vars(o)[name] == value for o in others)
    }
    settings = first.settings.items()
    origin = replace(
        Origin(**shared),
        settings={
            name: value for name, value in settings if all(o.settings.get(name) == value for o in others)
        },
        sorted_by=None,
        came_with_counts=any(origin.is_mined for origin in origins),
    )
    # Columns that were computed in different ways are computed anew by the next call that needs them.
    ways = [(part.computed, part.computed and part.origin.settings) for part in parts]
    return origin if ways.count(ways[0]) == len(ways) else replace(origin, counted_on=None, grouped_on=None)
