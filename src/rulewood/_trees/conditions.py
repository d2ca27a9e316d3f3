"""A condition on one column, kept as (column, operator, value) until it is printed."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rulewood._columns import conditions
from rulewood._runtime.arrays import Array, Bools
from rulewood._trees.features import Feature


@dataclass(frozen=True)
class Condition:
    """The operators and their values are `<=` and `>` a threshold, `between` (above, up_to), `in` a tuple of
    codes, `missing` and `known`. A missing value meets only `missing`, and a condition with `or_missing`.
    """

    column: int
    feature: Feature = field(compare=False)
    operator: str
    value: Any = None
    or_missing: bool = False

    @classmethod
    def interval(
        cls, column: int, feature: Feature, above: float | None, up_to: float | None, or_missing: bool = False
    ) -> "Condition":
        """None is an open end."""
        if above is None:
            if up_to is None:
                return cls(column, feature, "known", None, or_missing)
            return cls(column, feature, "<=", up_to, or_missing)
        if up_to is None:
            return cls(column, feature, ">", above, or_missing)
        return cls(column, feature, "between", (above, up_to), or_missing)

    @property
    def missing(self) -> bool:
        return self.operator == "missing"

    @property
    def above(self) -> float | None:
        return self.value[0] if self.operator == "between" else self.value if self.operator == ">" else None

    @property
    def up_to(self) -> float | None:
        return self.value[1] if self.operator == "between" else self.value if self.operator == "<=" else None

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.feature.labels[code] for code in self.value) if self.operator == "in" else ()

    @cached_property
    def text(self) -> str:
        name = self.feature.name
        if self.missing:
            return f"{name} is missing"
        if self.operator == "in":
            text = conditions.one_of(name, self.labels)
        else:
            text = conditions.interval(name, self.above, self.up_to, self.feature.cut_text)
        return f"{text} or missing" if self.or_missing else text

    def __and__(self, other: "Condition") -> "Condition":
        """Both conditions on one column as one. Some value must meet both."""
        or_missing = self.or_missing and other.or_missing
        nothing_known = Condition(self.column, self.feature, "missing")
        if self.missing or other.missing:
            return nothing_known
        if self.feature.numeric:
            above = max((side.above for side in (self, other) if side.above is not None), default=None)
            up_to = min((side.up_to for side in (self, other) if side.up_to is not None), default=None)
            return Condition.interval(self.column, self.feature, above, up_to, or_missing)
        codes = tuple(sorted(set(self.value) & set(other.value)))
        return Condition(self.column, self.feature, "in", codes, or_missing) if codes else nothing_known

    def holds(self, array: Array) -> Bools:
        """Which of a column's numbers or codes, as `encode` gives them, meet the condition."""
        if not self.feature.numeric:
            # After the labels come the missing key, a new value's code and, as -1, a missing value.
            allowed = np.full(len(self.feature.labels) + 3, self.operator == "known")
            allowed[list(self.value or ())] = True
            allowed[-1] = self.missing or self.or_missing
            return allowed.take(array)
        if self.missing:
            return np.asarray(array != array)
        # NumPy's own float64 keeps a float32 column from rounding the threshold.
        meets = array <= np.float64(math.inf if self.up_to is None else self.up_to)
        if self.above is not None:
            meets &= array > np.float64(self.above)
        return np.asarray(meets | (array != array) if self.or_missing else meets)
