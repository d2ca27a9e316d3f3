"""Numbers, settings and columns in plain words."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from rulewood._results.subject import Subject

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
    "max_per_item": "At most {} for the same item",
    "context": "Checked against {}",
    "tolerance": "A large loss is more than {}",
    "measure": "Compared by {}",
    "max_conditions": "At most {} conditions",
    "max_overlap": "Overlapping by at most {}",
    "features": "Conditions on {}",
}
_SHARES = ("min_support", "min_confidence", "alpha", "tolerance", "max_overlap")
_CHOICES = {
    ("direction", "negative"): "Items that meet less often than expected",
    ("direction", "higher"): "Higher than usual",
    ("direction", "lower"): "Lower than usual",
    ("direction", "both"): "Higher or lower than usual",
    ("alternative", "less"): "Tested for avoidance",
    ("explained", "drop"): "Without rules that something else explains",
    ("explained", "keep"): "With rules that something else explains",
}
_MEASURED_BY = {
    "leverage": "baskets beyond chance",
    "value": "value beyond chance",
    "lift": "times the usual rate",
    "confidence": "how often they hold",
    "adjusted_lift": "times the usual rate, adjusted",
}

# A verdict as the page words it. "Held" would be odd of a rule that went from 55% to 100% on a few baskets.
VERDICTS = {"weaker": "weaker", "stronger": "stronger", "held": "no large loss"}
VERDICTS |= {"inconclusive": "inconclusive", "no_evidence": "no evidence"}

_MOST_FIRST_COLUMNS = 7
_MOST_FIRST_USER_COLUMNS = 3

_OF_SEGMENTS = {
    "conditions": ("Rows where", "text", ""),
    "count": ("Rows", "count", "The rows that meet every condition."),
    "share": ("Of all rows", "share", ""),
    "mean": ("{Mean}", "{format}", ""),
    "mean_low": ("Low estimate", "{format}", "The lower end of the interval in which the true {mean} lies."),
    "mean_high": ("High estimate", "{format}", "Its upper end."),
    "overall_mean": ("In all rows", "{format}", "The {mean} in the whole table."),
    "lift": ("Times the usual", "times", "The segment's {mean} over that of all rows."),
    "excess": ("Excess", "number", "The segment's total, less what as many ordinary rows would give."),
    "p_adjusted": (
        "Chance of a fluke",
        "chance",
        "The p-value, allowing for the search. At {alpha} or below, chance is an unlikely explanation.",
    ),
}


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


def times(ratio: float) -> str:
    """As HTML."""
    text = rounded(ratio, 3 if 0.95 <= ratio < 1.05 else 2)
    return "about" if text == "1" else f"<strong>{text} times</strong>"


def outcome(settings: Mapping[str, Any]) -> str:
    """`late = yes` for a rate, `amount` for a mean."""
    target, positive = settings.get("target") or "the target", settings.get("positive")
    return str(target) if positive is None else f"{target} = {positive}"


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
    if isinstance(value, str) and (name, value) in _CHOICES:
        return _CHOICES[name, value]
    if name in ("rank_by", "measure"):
        value = _MEASURED_BY.get(value, value)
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
    "value_above_chance": ("Value above chance", "money",
        "The part of these items' value that comes from baskets beyond those that chance would give."),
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
    "explained_by": ("Explained by", "text",
        "The column or item that accounts for the link, which is then no reason to act on it."),
    "change_p_value": ("Chance of such a change", "chance",
        "The chance of so large a change by accident, allowing for the number of rules."),
    "verdict": ("Verdict", "verdict",
        "Weaker or stronger: the change is too large for chance. No large loss: the data show no change, and "
        "rule out a large fall. Inconclusive: too little data to tell. No evidence: one period never had the "
        "first items."),
}
# fmt: on


def derived_column(subject: Subject) -> str | None:
    """The name of the column that the page adds: a comparison's change, or how a group stands."""
    name = (
        f"{subject.compared}_change" if subject.compared else "standing" if subject.compares_groups else None
    )
    while name in subject.table.columns:
        name += "_"
    return name


def first_columns(subject: Subject) -> list[str]:
    """What was asked for goes before the usual columns, and few enough to be seen at once."""
    table = subject.table
    if subject.compared:
        core = [f"{subject.compared}_before", subject.compared, derived_column(subject), "verdict"]
        core += ["count", "antecedent_count"]
    elif subject.compares_groups:
        core = ["count", "antecedent_count", "confidence", derived_column(subject), subject.lift]
    else:
        core = ["count", "confidence", subject.lift] if subject.is_rules else ["count", "support", "lift"]
    notable = ("explained_by", "items_value", "p_adjusted", "distinct_count", "weighted_confidence")
    lesser = ("weighted_lift", "improvement", "generalized_lift", "permutation_p_value")
    ends = [name for name in table.columns if name in subject.computed and name.endswith(("_low", "_high"))]
    extra = [
        *(name for name in notable if name in subject.computed),
        *table._patterns.measures,
        *(name for name in ends if name not in interval_of(subject, "adjusted_lift")),
        *(name for name in lesser if name in subject.computed),
    ]
    users = subject.user_columns[:_MOST_FIRST_USER_COLUMNS]
    extra = [*extra[: max(_MOST_FIRST_COLUMNS - len(core) - len(users), 2)], *users]
    if not extra and not derived_column(subject):
        core.insert(1, "support")
    return list(dict.fromkeys(filter(None, [*table._SIDES, *subject.groups, *core, *extra])))


def interval_of(subject: Subject, name: str) -> list[str]:
    """The columns with the ends of a measure's interval, if the table has them."""
    ends = [f"{name}_low", f"{name}_high"]
    return ends if subject.computed.issuperset(ends) else []


def heading_of(subject: Subject, name: str) -> Heading:
    if name in subject.groups:
        return Heading(
            name, "text", "The group. All the numbers of a row come from its group's baskets alone."
        )
    if name in subject.user_columns:
        return Heading(name, "given", "")
    if subject.noun == "segment":
        is_rate = subject.settings.get("positive") is not None
        mean, kind = ("rate", "share") if is_rate else ("average", "number")
        words = {"mean": mean, "Mean": mean.capitalize(), "format": kind, "alpha": subject.alpha}
        return Heading(
            *(text.format(**words) for text in _OF_SEGMENTS.get(name, (_spaced(name), "given", "")))
        )
    if name == derived_column(subject):
        return _derived_heading(subject)
    if subject.compared and name in (subject.compared, f"{subject.compared}_before"):
        label, kind, meaning = _usual_heading(subject, subject.compared)
        if name == subject.compared:
            return Heading("After", kind, f"{meaning} This and the counts are of the later data.")
        return Heading("Before", kind, f"“{label}” in the earlier data.")
    return _usual_heading(subject, name)


def _derived_heading(subject: Subject) -> Heading:
    if subject.compared == "confidence":
        return Heading("Change", "points", "After less before, in percentage points.")
    if subject.compared:
        return Heading("Change", "difference", "After less before.")
    meaning = (
        f"Whether the rule holds more or less often in this {subject.group_noun} than in all the others, "
        "by more than chance. That allows for the number of rows, and takes baskets as independent."
    )
    return Heading("Stands out", "verdict", meaning)


def _usual_heading(subject: Subject, name: str) -> Heading:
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
        words = {
            "allowing": f"allowing for {allowances(subject.settings) or 'how the baskets differ'}",
            "distinct": subject.distinct_noun,
            "alpha": subject.alpha,
        }
        label, kind, meaning = (text.format(**words) for text in _COMPUTED[name])
        ranged = " Below it is the range in which the true figure probably lies." * bool(
            interval_of(subject, name)
        )
        return Heading(label, kind, meaning + ranged)
    measure, _, end = name.rpartition("_")
    if end not in ("low", "high", "before"):
        return Heading(_spaced(name), "number", "")
    label, kind, _ = _usual_heading(subject, measure)
    if end == "before":
        return Heading(f"{label}, before", kind, "In the earlier data.")
    bound = "lower" if end == "low" else "upper"
    meaning = f"The {bound} end of the interval in which the true figure probably lies."
    return Heading(f"{label}, {end} estimate", kind, meaning)


def _all_later(subject: Subject) -> bool:
    later = subject.vocabulary.catalogue.later
    return later is not None and bool(later[subject.table._side("consequent").codes].all())


def _spaced(name: str) -> str:
    return name.replace("_", " ").capitalize()
