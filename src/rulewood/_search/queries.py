"""What a search for itemsets or rules is asked for, and the limits that end it early."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from rulewood._assessment.strata import Adjustment, check_adjust
from rulewood._kernels.mining.nodes import Budget, Exceeded
from rulewood._results.patterns import Search
from rulewood._runtime.arrays import Array, Bools, Codes, Counts
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.free_memory import free_bytes
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_flag, check_integer, check_number
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Groups, find_kept
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Item

MAX_RESULTS = 50_000_000
# Counts within one index are 32 bits wide, as are the rows of a table of itemsets.
MAX_TRANSACTIONS = 2**31 - 2**20
MAX_TABLE_ROWS = 2**31 - 1
# What an itemset needs besides its codes: its offset and count, and then its place in a hash table.
BYTES_PER_SET = 16
BYTES_PER_HASHED_SET = 50

# The rest is left for what the budget does not count, and for using the result.
_SHARE_OF_FREE_MEMORY = 0.7

ANY_SIZE = 2**31 - 1

Kind = Literal["all", "closed", "maximal", "generators"]

Items = Item | Iterable[Item] | None


class IntermediateExceeded(Exceeded):
    """The itemsets needed to work out the result are too many, whatever its own size."""


def new_budget(max_results: int, job: Job) -> Budget:
    return Budget(max_results, lambda: int(free_bytes(job.threads) * _SHARE_OF_FREE_MEMORY), job.stop)


def check_memory(n_bytes: int, job: Job) -> None:
    """Raises `Exceeded` unless this much more memory is free."""
    new_budget(0, job).spend(n_bytes)


def working_limit(max_results: int) -> int:
    """How many itemsets a call may hold in order to work out at most `max_results` rows."""
    return min(max(max_results, MAX_RESULTS), MAX_TABLE_ROWS)


@contextmanager
def intermediate() -> Iterator[None]:
    try:
        yield
    except Exceeded as error:
        raise IntermediateExceeded(*error.args) from None


@contextmanager
def explaining_limits(rows: str, max_results: int, advice: str) -> Iterator[None]:
    """Turns a search's early end into a LimitError that ends with `advice`."""
    try:
        yield
    except Exceeded as error:
        if error.args[0] == "memory":
            cause = f"the search for these {rows} would not fit in the memory that is free"
        elif error.args[0] == "depth":
            cause = f"the search for these {rows} goes more than 1,000 items deep"
        elif isinstance(error, IntermediateExceeded):
            limit = working_limit(max_results)
            cause = f"finding these {rows} takes more than {limit:,} itemsets (see {option('max_results')})"
        else:
            cause = f"there are more than {option('max_results')}={max_results:,} {rows}"
        raise LimitError(f"{cause}. {advice}") from None


@dataclass(frozen=True, eq=False)
class ItemsetQuery:
    """The masks go by item code. The fields from `required` to `ancestors` are for `kind="all"` alone."""

    min_count: int
    max_results: int
    allowed: Bools
    kind: Kind = "all"
    max_size: int = ANY_SIZE
    required: Bools | None = None  # an itemset holds at least one of these
    capped: Bools | None = None  # and at most `max_capped` of these
    max_capped: int = 0
    groups: Codes | None = None  # by transaction, or -1; an itemset occurs in at least `min_groups`
    min_groups: int = 0
    n_groups: int = 0
    ancestors: Sets | None = None  # no itemset holds an item with one of its own
    bytes_per_set: int = BYTES_PER_SET


class Frequent(NamedTuple):
    sets: Sets
    counts: Counts

    @classmethod
    def joined(cls, parts: Sequence["Frequent"]) -> "Frequent":
        counts = np.concatenate([np.empty(0, np.int64), *(part.counts for part in parts)])
        return cls(Sets.joined([part.sets for part in parts]), counts)

    def where(self, mask: Array) -> "Frequent":
        rows = np.flatnonzero(mask)
        return self if len(rows) == len(mask) else Frequent(self.sets.take(rows), self.counts[rows])


def settings_of(call: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The checked options that shape a call's result and differ from its defaults, as JSON values."""
    settings = {}
    for name, parameter in inspect.signature(call).parameters.items():
        value = options[name].item() if isinstance(options[name], np.generic) else options[name]
        if name not in ("db", "max_results", "n_jobs", "progress") and value != parameter.default:
            settings[name] = value if isinstance(value, int | str | list | None) else float(value)
    return settings


def check_size(name: str, size: object, *, least: int) -> int:
    return ANY_SIZE if size is None else min(check_integer(name, size, least=least), ANY_SIZE)


def least_count(min_support: object, min_count: object, n: int) -> int:
    """The least count that passes the caller's threshold, as the reported `count / n` would."""
    if (min_support is None) == (min_count is None):
        both = ", not both" if min_count is not None else ""
        raise InputError(
            f"give {option('min_support')} (a fraction such as 0.01) or {option('min_count')} "
            f"(a number of transactions){both}."
        )
    if min_count is not None:
        return min(check_integer("min_count", min_count, least=1), n + 1)
    is_number = isinstance(min_support, Real) and not isinstance(min_support, bool)
    support = cast(float, min_support) if is_number else math.nan
    if not 0 < support <= 1:
        raise InputError(
            f"{option('min_support')} must be a fraction above 0 and at most 1, not {min_support!r}. "
            f"For a number of transactions, use {option('min_count')}."
        )
    support = float(support)
    count = max(1, math.floor(support * n) - 1)
    while count < n and count / n < support:
        count += 1
    return count


def without_ancestors(sets: Sets, ancestors: Sets) -> Sets:
    """Each tidy set, less the items that are an ancestor of another in it."""
    above = ancestors.take(sets.codes)
    implied = Sets(above.offsets[sets.offsets], above.codes).tidied()
    return Sets(sets.offsets, np.where(sets.is_in(implied), np.int32(-1), sets.codes)).tidied()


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
    distinct: str | None = None
    distinct_groups: Groups | None = None  # by which a search on one machine can prune
    min_distinct: int = 0  # 0 if every rule that occurs has enough
    max_results: int = MAX_RESULTS

    @classmethod
    def checked(cls, db: Countable, options: Mapping[str, Any]) -> "RuleQuery":
        """`options` are the arguments of the public call, by name."""
        min_distinct = check_integer("min_distinct", options["min_distinct"], least=0)
        distinct = groups = None
        if options["distinct"] is not None:
            distinct = find_kept(db._kept_names, options["distinct"])
            groups = db._groups(distinct) if isinstance(db, Transactions) else None
        elif min_distinct > 1:
            raise InputError(
                f"{option('min_distinct')} needs {option('distinct')}, "
                "the kept column whose values are counted."
            )
        if distinct is None or (min_distinct == 1 and groups and groups.codes.min(initial=0) >= 0):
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
            distinct_groups=groups if min_distinct else None,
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
