"""Which rules a caller wants, checked, and the itemsets that those are made of."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rulewood._mining.frequent.query import ANY_SIZE, ItemsetQuery, check_size
from rulewood._mining.limits import BYTES_PER_HASHED_SET
from rulewood._patterns.patterns import Search
from rulewood._runtime.arrays import Bools
from rulewood._runtime.errors import InputError
from rulewood._runtime.validation import check_choice, check_integer, check_number
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Groups
from rulewood._transactions.transactions import check_local
from rulewood._transactions.vocabulary import Item

Items = Item | Iterable[Item] | None


@dataclass(frozen=True, eq=False)
class Filters:
    """The masks go by item code."""

    in_antecedent: Bools
    in_consequent: Bools
    min_confidence: float
    min_lift: float
    max_size: int
    max_consequent: int
    non_redundant: bool
    groups: Groups | None
    min_distinct: int
    min_leverage: float = -math.inf  # compared in rounded arithmetic, so to be set with a margin
    max_count: float = math.inf

    @classmethod
    def checked(
        cls,
        db: Countable,
        *,
        min_confidence: object,
        min_lift: object,
        max_size: object,
        max_consequent: object,
        antecedent_items: Items,
        consequent_items: Items,
        non_redundant: bool | np.bool_,
        distinct: str | None,
        min_distinct: object,
    ) -> "Filters":
        least_distinct = check_integer("min_distinct", min_distinct, least=0)
        if distinct is None and least_distinct > 1:
            raise InputError("min_distinct needs distinct=, the kept column whose values are counted.")
        if isinstance(non_redundant, np.bool_):
            non_redundant = bool(non_redundant)
        return cls(
            in_antecedent=_item_mask(db, antecedent_items),
            in_consequent=_item_mask(db, consequent_items),
            min_confidence=check_number("min_confidence", min_confidence, most=1),
            min_lift=check_number("min_lift", min_lift),
            max_size=check_size("max_size", max_size, least=2),
            max_consequent=check_size("max_consequent", max_consequent, least=1),
            non_redundant=check_choice("non_redundant", non_redundant, (False, True)),
            groups=None if distinct is None else check_local(db, "distinct")._groups(distinct),
            min_distinct=least_distinct,
        )

    def query(self, db: Countable, min_count: int, max_itemsets: int) -> ItemsetQuery:
        """The search for the itemsets that such rules, and their consequents, are made of."""
        counts = db._item_counts
        in_antecedent, in_consequent = self.in_antecedent, self.in_consequent
        allowed = (in_antecedent | in_consequent) & (counts >= min_count)
        if self.non_redundant and self.max_consequent == 1:
            # An item of every transaction adds nothing to an antecedent, and needs none.
            allowed &= counts < len(db)
        groups = self.groups if self.min_distinct else None
        n_groups = 0 if groups is None else len(groups.values)
        return ItemsetQuery(
            min_count=min_count,
            max_results=max_itemsets,
            allowed=allowed if (allowed & in_antecedent).any() else np.zeros_like(allowed),
            max_size=self.max_size,
            required=in_consequent if (allowed & ~in_consequent).any() else None,
            capped=~in_antecedent if self.max_consequent < ANY_SIZE else None,
            max_capped=self.max_consequent,
            groups=None if groups is None else groups.codes,
            min_groups=min(self.min_distinct, n_groups + 1),
            n_groups=n_groups,
            bytes_per_set=BYTES_PER_HASHED_SET,
        )

    def search_space(self, largest_rule: int) -> Search:
        either = int(np.count_nonzero(self.in_antecedent & self.in_consequent))
        return Search(
            either_side=either,
            antecedent_only=int(np.count_nonzero(self.in_antecedent)) - either,
            consequent_only=int(np.count_nonzero(self.in_consequent)) - either,
            max_size=self.max_size if self.max_size < ANY_SIZE else max(largest_rule, 2),
            max_consequent=self.max_consequent if self.max_consequent < ANY_SIZE else None,
        )


def _item_mask(db: Countable, items: Items) -> Bools:
    mask = np.full(len(db._vocabulary), items is None)
    if items is not None:
        codes = db._vocabulary.find(items)
        mask[codes[codes >= 0]] = True
    return mask
