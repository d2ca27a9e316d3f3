"""Which items may stand on each side of a rule, and which may stand together."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rulewood._results.patterns import Search
from rulewood._runtime.arrays import Bools, Codes, Counts
from rulewood._runtime.errors import InputError, option
from rulewood._search.frequent.hierarchy import without_ancestors
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item

Items = Item | Iterable[Item] | None


@dataclass(frozen=True, eq=False)
class ItemLimits:
    """Every array goes by item code. In an attribute's codes, -1 is a null, which equals nothing."""

    in_antecedent: Bools
    in_consequent: Bools
    across: Codes | None  # no value is on both sides
    within: Codes | None  # all items have one value
    ancestors: Sets | None  # no item stands with one of its own

    @classmethod
    def checked(
        cls,
        db: Countable,
        *,
        antecedent_items: Items = None,
        consequent_items: Items = None,
        across: str | None = None,
        within: str | None = None,
    ) -> "ItemLimits":
        catalogue = db._vocabulary.catalogue
        in_antecedent, in_consequent = _item_mask(db, antecedent_items), _item_mask(db, consequent_items)
        if catalogue.later is not None:
            in_antecedent &= ~catalogue.later
            in_consequent &= catalogue.later
        across_codes, within_codes = _attribute(db, "across", across), _attribute(db, "within", within)
        if across is not None and across == within:
            raise InputError(
                f"no rule can be both {option('across', across)} and {option('within', within)}. "
                "Leave one out, or name two attributes."
            )
        if within_codes is not None:
            in_antecedent &= within_codes >= 0
            in_consequent &= within_codes >= 0
        return cls(in_antecedent, in_consequent, across_codes, within_codes, catalogue.ancestors)

    @property
    def limits_pairs(self) -> bool:
        """Whether one item can rule out another."""
        return self.across is not None or self.within is not None or self.ancestors is not None

    def search_space(self, max_size: int, max_consequent: int | None) -> Search:
        left, right = self.in_antecedent, self.in_consequent
        either, left_only, right_only = (
            int(mask.sum()) for mask in (left & right, left & ~right, right & ~left)
        )
        return Search(either, left_only, right_only, max_size, max_consequent)

    def allows(self, antecedents: Sets, consequents: Sets) -> Bools:
        """Which of these rules keep every limit."""
        broken = antecedents.holds_any(~self.in_antecedent) | consequents.holds_any(~self.in_consequent)
        if self.across is not None:
            broken |= _overlap(antecedents.recoded(self.across), consequents.recoded(self.across))
        if self.within is not None:
            broken |= antecedents.union(consequents).recoded(self.within).tidied().sizes > 1
        if self.ancestors is not None:
            items = antecedents.union(consequents)
            broken |= without_ancestors(items, self.ancestors).sizes < items.sizes
        return ~broken


def _overlap(first: Sets, second: Sets) -> Bools:
    """Row by row, whether the two share a code that is not negative."""
    first, second = first.tidied(), second.tidied()
    apart: Counts = first.sizes + second.sizes
    return first.union(second).sizes < apart


def _item_mask(db: Countable, items: Items) -> Bools:
    mask = np.full(len(db._vocabulary), items is None)
    if items is not None:
        codes = db._vocabulary.find(items)
        mask[codes[codes >= 0]] = True
    return mask


def _attribute(db: Countable, name: str, attribute: object) -> Codes | None:
    if attribute is None:
        return None
    if not isinstance(attribute, str):
        raise InputError(f"{option(name)} must be the name of one item attribute, not {attribute!r}.")
    return db._vocabulary.catalogue.codes(attribute)
