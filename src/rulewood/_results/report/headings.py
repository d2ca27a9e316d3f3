"""Numbers, settings and columns in plain words."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from rulewood._results.report.subject import Subject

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


CHANGE = "confidence_change"

_MOST_FIRST_COLUMNS = 7
_MOST_FIRST_USER_COLUMNS = 3


class Heading(NamedTuple):
    label: str
    format: str  # a key of FORMATS in format.js
    meaning: str


# fmt: off
_MEASURES = {
    "antecedent": ("Baskets with", "items", "The items that a basket must hold for the rule to apply."),
    "consequent": ("Also had", "items", "The items that the rule then expects."),
    "items": ("Items", "items", "The items that were in a basket together."),
    "count": ("Baskets", "count", "The baskets that held all the items. A few prove little."),
    "support": ("Of all baskets", "share", "The baskets that held all the items, as a share of all baskets."),
    "confidence": ("How often", "share",
        "Of the baskets with the first items, the share that had the others too."),
    "lift": ("Times the usual", "times",
        "How many times as often the items met as they would by chance. 1 is no link; less is avoidance."),
    "leverage": ("Above chance", "share",
        "The baskets with all the items, less those that chance would give, as a share of all baskets."),
    "jaccard": ("Overlap", "share", "Of the baskets with either side, the share with both."),
    "conviction": ("Times fewer misses", "times",
        "How many times as often the rule would fail if its sides were unrelated."),
    "odds_ratio": ("Times the odds", "times",
        "The odds of the expected items with the first ones, over their odds without."),
    "coverage": ("Applies to", "share", "The share of all baskets that held the first items."),
    "p_value": ("Chance of a fluke, alone", "chance",
        "The chance of so high a count if the sides were unrelated, for this rule alone."),
    "antecedent_count": ("With the first items", "count", "The baskets to which the rule applies."),
    "consequent_count": ("With the expected items", "count", "The baskets that held the expected items."),
    "n": ("Baskets counted", "count", "All the baskets, or transactions, that were counted for this row."),
}
_COMPUTED = {
    "expected_count": ("Baskets expected", "number", "The count that chance would give, {allowing}."),
    "adjusted_lift": ("Times the usual, adjusted", "times",
        "How many times as often the items met as chance would give, {allowing}. 1 is no link."),
    "adjusted_leverage": ("Above chance, adjusted", "share",
        "The baskets with all the items, less those expected {allowing}, as a share of all baskets."),
    "items_value": ("Value of these items", "money",
        "What the rule's items were worth in all, in the baskets that held every one of them."),
    "consequent_value": ("Value of the expected items", "money",
        "What the expected items were worth in all, in the baskets that held the whole rule."),
    "basket_value": ("Value of the baskets", "money",
        "What the baskets that held the whole rule were worth in all, with everything else in them."),
    "weighted_support": ("Of all baskets, weighted", "share", "Support, with each basket at its weight."),
    "weighted_confidence": ("How often, weighted", "share", "Confidence, with each basket at its weight."),
    "weighted_lift": ("Times the usual, weighted", "times", "Lift, with each basket at its weight."),
    "distinct_count": ("Different {distinct}", "count",
        "How many different {distinct} stand behind the baskets. Just one may be a mere habit."),
    "improvement": ("Gain on a shorter rule", "share",
        "The confidence, less the best with fewer first items. At 0 or below the rule adds nothing."),
    "generalized_lift": ("Weakest link", "times", "The lowest lift over the ways to cut the set into parts."),
    "partition": ("Weakest cut", "text", "A cut that gives that lowest lift."),
    "test_p_value": ("Chance of a fluke, one test", "chance",
        "The chance of so extreme a count if there were no link, for this rule alone."),
    "test_log10_p_value": ("Its logarithm", "number",
        "The logarithm of test_p_value, which tells apart values too small to print."),
    "p_adjusted": ("Chance of a fluke", "chance",
        "The p-value, with any correction for the number of rules tested. "
        "At {alpha} or below, chance is an unlikely explanation."),
    "permutation_p_value": ("Matched by shuffling", "chance",
        "How often shuffled data, with the same basket sizes and item counts, did as well. "
        "It does not allow for the number of rows tested."),
    "confidence_before": ("Before", "share", "How often the rule held in the earlier data."),
    "change_p_value": ("Chance of such a change", "chance",
        "The chance of so large a change by accident, allowing for the number of rules."),
    "verdict": ("Verdict", "verdict",
        "Weaker or stronger: the change is too large for chance. Held: the data rule out a large loss. "
        "Inconclusive: too little data to tell. No evidence: one period never had the first items."),
}
# fmt: on


def headings(subject: Subject, names: list[str]) -> dict[str, Heading]:
    return {name: _heading(subject, name) for name in names}


def plain_heading(subject: Subject, name: str) -> str:
    return _heading(subject, name).label


def change_column(subject: Subject) -> str:
    """The name under which a comparison's change shows, which no column of the table has."""
    name = CHANGE
    while name in subject.table.columns:
        name += "_"
    return name


def first_columns(subject: Subject) -> list[str]:
    """What was asked for goes before the usual columns, and few enough to be seen at once."""
    table = subject.table
    if subject.is_comparison:
        core = ["confidence_before", "confidence", change_column(subject), "verdict", "count"]
    else:
        core = ["count", "confidence", subject.lift] if subject.is_rules else ["count", "support", "lift"]
    notable = ("items_value", "p_adjusted", "distinct_count", "weighted_confidence", "weighted_lift")
    lesser = ("improvement", "generalized_lift", "permutation_p_value")
    extra = [
        *(name for name in notable if name in subject.computed),
        *table._patterns.measures,
        *(name for name in table.columns if name in subject.computed and name.endswith(("_low", "_high"))),
        *(name for name in lesser if name in subject.computed),
    ]
    users = subject.user_columns[:_MOST_FIRST_USER_COLUMNS]
    extra = [*extra[: max(_MOST_FIRST_COLUMNS - len(core) - len(users), 2)], *users]
    if not extra and not subject.is_comparison:
        core.insert(1, "support")
    return list(dict.fromkeys([*table._SIDES, *subject.groups, *core, *extra]))


def _heading(subject: Subject, name: str) -> Heading:
    if name in subject.groups:
        return Heading(
            name, "text", "The group. All the numbers of a row come from its group's baskets alone."
        )
    if name in subject.user_columns:
        return Heading(name, "given", "")
    if subject.is_comparison and name == change_column(subject):
        return Heading("Change", "points", "After less before, in percentage points.")
    if subject.is_comparison and name == "confidence":
        meaning = f"{_MEASURES[name][2]} This and every column but Before are of the later data."
        return Heading("After", "share", meaning)
    if name in subject.computed:
        return _computed_heading(subject, name)
    if subject.groups and name == "support":
        return Heading(
            "Of the group", "share", "The baskets that held all the items, as a share of the group's."
        )
    if name == "consequent" and _all_later(subject):
        return Heading("Followed by", "items", "The items that the same buyer then bought at a later time.")
    if name in _MEASURES:
        return Heading(*_MEASURES[name])
    formula = subject.table._MEASURES.get(name)
    sides = "X is the first items and Y the expected ones" if subject.is_rules else "X is the items"
    return Heading(_spaced(name), "number", f"{formula}, where {sides}." if formula else "")


def _computed_heading(subject: Subject, name: str) -> Heading:
    if name in _COMPUTED:
        settings = subject.origin.settings
        words = {
            "allowing": f"allowing for {allowances(settings) or 'how the baskets differ'}",
            "distinct": subject.distinct_noun,
            "alpha": settings.get("alpha", 0.05),
        }
        return Heading(*(text.format(**words) for text in _COMPUTED[name]))
    measure, _, end = name.rpartition("_")
    if end not in ("low", "high"):
        return Heading(_spaced(name), "number", "")
    label, kind, _ = _heading(subject, measure)
    bound = "lower" if end == "low" else "upper"
    meaning = f"The {bound} end of the interval in which the true {measure} plausibly lies."
    return Heading(f"{label}, {end} estimate", kind, meaning)


def _all_later(subject: Subject) -> bool:
    later = subject.vocabulary.catalogue.later
    return later is not None and bool(later[subject.table._side("consequent").codes].all())


def _spaced(name: str) -> str:
    return name.replace("_", " ").capitalize()
