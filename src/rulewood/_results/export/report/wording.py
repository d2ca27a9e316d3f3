"""Numbers, lists and a search's settings in plain words."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

_MOST_LISTED = 8
_SETTINGS = {
    "k": "At most the best {}",
    "rank_by": "Ranked by {}",
    "min_support": "In at least {} of baskets",
    "min_count": "In at least {} baskets",
    "min_confidence": "True at least {} of the time",
    "min_lift": "At least {} times the usual rate",
    "max_size": "At most {} items",
    "max_consequent": "Expected items: at most {}",
    "max_per_consequent": "At most {} for the same expected items",
    "max_per_antecedent": "At most {} for the same first items",
    "max_per_itemset": "At most {} over the same items",
    "antecedent_items": "First items among {}",
    "consequent_items": "Expected items among {}",
    "non_redundant": "Only rules that beat every shorter one",
    "distinct": "Counting the different values of {}",
    "min_distinct": "At least {} different values",
    "customer": "Customers told apart by {}",
    "adjust": "Allowing for {}",
    "test_adjust": "Tested allowing for {}",
    "alpha": "Significance level {}",
    "across": "Sides differ in {}",
    "within": "Items share their {}",
    "weight": "Baskets weighted by {}",
    "kind": "Kind of itemset: {}",
}
_SHARES = ("min_support", "min_confidence", "alpha")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    """`a, b and c`; with semicolons where a word has a comma of its own."""
    if len(words) < 2:
        return "".join(words)
    comma = "; " if any("," in word for word in words) else ", "
    return f"{comma.join(words[:-1])} and {words[-1]}"


def percent(share: float) -> str:
    """Two significant digits, and more where those would wrongly say 100%."""
    digits = 2
    while share < 1 and float(f"{100 * share:.{digits}g}") >= 100 and digits < 17:
        digits += 1
    return f"{rounded(100 * share, digits)}%"


def rounded(value: float, digits: int = 2) -> str:
    """To so many significant digits, but with all that stand before the point."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def allowances(settings: Mapping[str, Any]) -> str:
    """What the adjusted measures allow for, or nothing if that is not known."""
    adjust = settings.get("adjust") or []
    names = [adjust] if isinstance(adjust, str) else adjust
    return listed(["basket size" if name == "basket_size" else str(name) for name in names])


def described_settings(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each option that was given: as Python has it, and in words."""
    given = {name: value for name, value in settings.items() if value is not None and value is not False}
    return [
        (name if isinstance(value, list | tuple) else f"{name}={value}", _described(name, value))
        for name, value in given.items()
        if value != []
    ]


def _described(name: str, value: Any) -> str:
    if (name, value) == ("direction", "negative"):
        return "Items that meet less often than expected"
    if (name, value) == ("alternative", "less"):
        return "Tested for avoidance"
    if name in ("adjust", "test_adjust"):
        text = allowances({"adjust": value})
    elif name in _SHARES and isinstance(value, int | float):
        text = f"{Decimal(str(value)).scaleb(2).normalize():f}%"
    elif isinstance(value, list | tuple):
        more = [f"{len(value) - _MOST_LISTED} more"] if len(value) > _MOST_LISTED else []
        text = listed([*map(str, value[:_MOST_LISTED]), *more])
    elif isinstance(value, bool):
        text = "yes"
    else:
        text = f"{value:,}".removesuffix(".0") if isinstance(value, int | float) else str(value)
    return _SETTINGS[name].format(text) if name in _SETTINGS else f"{name.replace('_', ' ')}: {text}"
