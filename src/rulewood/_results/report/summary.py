"""The head of the page: figures over every row of the table, and the settings."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np

from rulewood._results.report.headings import VERDICTS, counted, derived_column, described_settings
from rulewood._results.report.subject import Subject

_OF_COMPUTED_COLUMNS = ("adjust", "weight", "distinct", "test_adjust", "alternative", "alpha")
_SAID_ELSEWHERE = ("left_out", "target", "positive", "n_rows")


class Figure(NamedTuple):
    value: str
    label: str
    view: str = ""  # the address of the rows that it counts


def figures(subject: Subject) -> list[Figure]:
    found = [_counted(subject.n_patterns, subject.noun)]
    if not len(subject) or subject.noun == "segment":
        n = subject.settings.get("n_rows", subject.origin.n_transactions)
        return found if n is None else [*found, _counted(n, "row" if subject.noun == "segment" else "basket")]
    sizes = subject.table._counts["n"]
    if subject.groups:
        firsts = np.unique(subject.group_of_row, return_index=True)[1]
        found.append(_counted(len(firsts), "group", f" by {' and '.join(subject.groups)}"))
        found.append(_counted(int(sizes[firsts].sum()), "basket"))
    elif sizes.min() == sizes.max():
        found.append(_counted(int(sizes[0]), "basket", " in the later data" if subject.compared else ""))
    else:
        found.append(Figure(f"{sizes.min():,} to {sizes.max():,}", "baskets"))
    found.append(_counted(len(subject.vocabulary), "item", f" in the {found[0].label}"))
    if subject.is_recommendations:
        found.insert(0, _counted(len(subject), "recommendation"))
    return found + _statistics(subject)


def conclusion(subject: Subject) -> str | None:
    """The answer to the question that a comparison asks, of two periods or of groups."""
    if subject.compared and len(subject):
        n_changed, n_open = (
            subject.changed.sum(),
            int(np.sum(subject.table["verdict"] == "inconclusive")),
        )
        answer = f"{n_changed:,} of {counted(len(subject), 'rule')}" if n_changed else "No rule"
        doubt = (
            f" For {counted(n_open, 'rule')} there is too little data to rule out a large loss."
            if n_open
            else ""
        )
        return f"{answer} changed by more than chance.{doubt}"
    if not subject.compares_groups:
        return None
    n_rules, noun = len(np.unique(subject.pattern_of_row[subject.standings != ""])), subject.group_noun
    if not n_rules:
        return (
            f"No {noun} differs from the others by more than chance, in how often any of these rules holds."
        )
    return (
        f"For {n_rules:,} of {counted(subject.n_patterns, 'rule')}, some {noun} differs from the others "
        "by more than chance. Any other difference below may be luck."
    )


def left_out(subject: Subject) -> list[tuple[str, str]] | None:
    """For a result of `discover`: how many rules each cause explains, the largest first."""
    causes = subject.settings.get("left_out")
    if not isinstance(causes, Mapping) or subject.compared or subject.groups:
        return None
    return [
        (counted(causes[cause], "rule"), cause)
        for cause in sorted(causes, key=causes.__getitem__, reverse=True)
    ]


def settings_in_words(subject: Subject) -> list[tuple[str, str]]:
    settings = {name: value for name, value in subject.settings.items() if (name, value) != ("seed", 0)}
    for name in _SAID_ELSEWHERE:
        settings.pop(name, None)
    if settings.get("test_adjust") == settings.get("adjust"):
        settings.pop("test_adjust", None)
    if subject.origin.mined_on is None and not subject.computed:
        # The columns that these describe were dropped when the rules were counted on other data.
        settings = {name: value for name, value in settings.items() if name not in _OF_COMPUTED_COLUMNS}
    described = described_settings(settings)
    return (
        [(option, words.replace("basket", "row")) for option, words in described]
        if subject.noun == "segment"
        else described
    )


def settings_caption(subject: Subject) -> str:
    """A search's thresholds need not hold on other baskets than its own."""
    origin = subject.origin
    if origin.mined_on is None:
        return "Settings"
    if subject.groups or origin.counted_on not in (None, origin.mined_on):
        return "Found by an earlier search"
    return "Search"


def _counted(number: int, noun: str, rest: str = "") -> Figure:
    return Figure(f"{number:,}", f"{noun}{'' if number == 1 else 's'}{rest}")


def _statistics(subject: Subject) -> list[Figure]:
    table, alpha = subject.table, subject.alpha
    bounds = {
        "p_adjusted": (alpha, "unlikely to be chance"),
        "permutation_p_value": (alpha, "rarely matched by shuffling"),
        "improvement": (0, "no better than a shorter rule"),
    }
    tallies = [
        (table[name] <= bound, label, {f"max_{name}": bound})
        for name, (bound, label) in bounds.items()
        if name in subject.computed
    ]
    if subject.compared:
        verdicts = table["verdict"]
        masks = {verdict: verdicts == verdict for verdict in VERDICTS}
        tallies += [
            (mask, VERDICTS[verdict], {"is_verdict": verdict})
            for verdict, mask in masks.items()
            if mask.any() or verdict in ("weaker", "stronger")
        ]
    if subject.compares_groups:
        key = f"is_{derived_column(subject)}"
        masks = {way: subject.standings == way for way in ("higher", "lower")}
        tallies += [(mask, f"{way} than elsewhere", {key: way}) for way, mask in masks.items() if mask.any()]
    rows = "rows " if subject.repeats_patterns else ""
    return [Figure(f"{mask.sum():,}", rows + label, f"#{urlencode(view)}") for mask, label, view in tallies]
