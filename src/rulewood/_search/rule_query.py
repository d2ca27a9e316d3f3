"""The options that `mine_rules` and `top_rules` share, checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rulewood._assessment.strata import Adjustment, check_adjust
from rulewood._results.patterns import Search
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.validation import check_flag, check_integer, check_number
from rulewood._search.frequent.query import ANY_SIZE, check_size, settings_of
from rulewood._search.item_limits import ItemLimits
from rulewood._search.limits import MAX_RESULTS
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Groups
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import check_local


@dataclass(frozen=True, eq=False)
class RuleQuery:
    """What a rule must satisfy, apart from its count."""

    items: ItemLimits
    min_confidence: float = 0
    min_lift: float = 0  # of the adjusted lift, if there is an adjustment
    max_size: int = ANY_SIZE
    max_consequent: int = 1
    non_redundant: bool = False
    adjustment: Adjustment | None = None
    distinct: Groups | None = None
    min_distinct: int = 0  # 0 if every rule that occurs has enough
    max_results: int = MAX_RESULTS

    @classmethod
    def checked(cls, db: Countable, options: Mapping[str, Any]) -> "RuleQuery":
        """`options` are the arguments of the public call, by name."""
        min_distinct = check_integer("min_distinct", options["min_distinct"], least=0)
        distinct = None
        if options["distinct"] is not None:
            distinct = check_local(db, option("distinct"))._groups(options["distinct"])
        elif min_distinct > 1:
            raise InputError(
                f"{option('min_distinct')} needs {option('distinct')}, "
                "the kept column whose values are counted."
            )
        if distinct is None or (min_distinct == 1 and distinct.codes.min(initial=0) >= 0):
            min_distinct = 0
        item_options = ("antecedent_items", "consequent_items", "across", "within")
        return cls(
            items=ItemLimits.checked(db, **{name: options[name] for name in item_options}),
            min_confidence=check_number("min_confidence", options["min_confidence"], most=1),
            min_lift=check_number("min_lift", options["min_lift"]),
            max_size=check_size("max_size", options["max_size"], least=2),
            max_consequent=check_size("max_consequent", options["max_consequent"], least=1),
            non_redundant=check_flag("non_redundant", options["non_redundant"]),
            adjustment=check_adjust(db, options["adjust"]),
            distinct=distinct,
            min_distinct=min(min_distinct, len(db) + 1),
            max_results=check_integer("max_results", options["max_results"], least=0),
        )

    @classmethod
    def any_pair(cls, db: Countable) -> "RuleQuery":
        return cls(ItemLimits.checked(db), max_size=2)

    @property
    def min_plain_lift(self) -> float:
        return self.min_lift if self.adjustment is None else 0

    @property
    def min_adjusted_lift(self) -> float:
        return 0 if self.adjustment is None else self.min_lift

    def search_space(self, largest_rule: int) -> Search:
        return self.items.search_space(
            max_size=self.max_size if self.max_size < ANY_SIZE else max(largest_rule, 2),
            max_consequent=self.max_consequent if self.max_consequent < ANY_SIZE else None,
        )

    def settings(self, db: Countable, call: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
        """For `Origin.settings`. An item list may have been any iterable, so it is read from its mask."""
        plain = {"adjust": self.adjustment and self.adjustment.names}
        masks = {"antecedent_items": self.items.in_antecedent, "consequent_items": self.items.in_consequent}
        for name, mask in masks.items():
            if options[name] is not None:
                codes = np.flatnonzero(mask)
                plain[name] = db._vocabulary.to_lists(Sets.of_sizes(np.array([len(codes)]), codes))[0]
        return settings_of(call, {**options, **plain})
