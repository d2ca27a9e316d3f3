"""The head of the page: figures over every row of the table, and the settings."""

from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np

from rulewood._results.report.headings import described_settings
from rulewood._results.report.subject import Subject

_OF_COMPUTED_COLUMNS = ("adjust", "weight", "distinct", "test_adjust", "alternative", "alpha")
_VERDICTS = ("weaker", "stronger", "held", "inconclusive", "no_evidence")


class Figure(NamedTuple):
    value: str
    label: str
    view: str = ""  # the address of the rows that it counts


def figures(subject: Subject) -> list[Figure]:
    found = [_counted(subject.n_patterns, subject.noun)]
    if not len(subject):
        n = subject.origin.n_transactions
        return found if n is None else [*found, _counted(n, "basket")]
    sizes = subject.table._counts["n"]
    if subject.groups:
        firsts = np.unique(subject.group_of_row, return_index=True)[1]
        found.append(_counted(len(firsts), "group", f" by {' and '.join(subject.groups)}"))
        found.append(_counted(int(sizes[firsts].sum()), "basket"))
    elif sizes.min() == sizes.max():
        found.append(_counted(int(sizes[0]), "basket", " in the later data" if subject.is_comparison else ""))
    else:
        found.append(Figure(f"{sizes.min():,} to {sizes.max():,}", "baskets"))
    found.append(_counted(len(subject.vocabulary), "item", f" in the {found[0].label}"))
    if subject.is_recommendations:
        found.insert(0, _counted(len(subject), "recommendation"))
    return found + _statistics(subject)


def settings_in_words(subject: Subject) -> list[tuple[str, str]]:
    settings = {
        name: value for name, value in subject.origin.settings.items() if (name, value) != ("seed", 0)
    }
    if settings.get("test_adjust") == settings.get("adjust"):
        settings.pop("test_adjust", None)
    if subject.origin.mined_on is None and not subject.computed:
        # The columns that these describe were dropped when the rules were counted on other data.
        settings = {name: value for name, value in settings.items() if name not in _OF_COMPUTED_COLUMNS}
    return described_settings(settings)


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
    table, alpha = subject.table, subject.origin.settings.get("alpha", 0.05)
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
    if subject.is_comparison:
        verdicts = table["verdict"]
        masks = {verdict: verdicts == verdict for verdict in _VERDICTS}
        tallies += [
            (mask, verdict.replace("_", " "), {"is_verdict": verdict})
            for verdict, mask in masks.items()
            if mask.any() or verdict in ("weaker", "stronger")
        ]
    rows = "rows " if subject.repeats_patterns else ""
    return [Figure(f"{mask.sum():,}", rows + label, f"#{urlencode(view)}") for mask, label, view in tallies]
