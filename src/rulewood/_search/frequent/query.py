"""What a search for itemsets is asked for, and what it gives back."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Codes, Counts
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.validation import check_integer
from rulewood._search.limits import BYTES_PER_SET
from rulewood._transactions.sets import Sets

ANY_SIZE = 2**31 - 1


@dataclass(frozen=True, eq=False)
class ItemsetQuery:
    """The masks go by item code. The fields from `required` to `ancestors` are for `kind="all"` alone."""

    min_count: int
    max_results: int
    allowed: Bools
    kind: str = "all"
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
