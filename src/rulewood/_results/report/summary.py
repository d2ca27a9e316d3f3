"""What a page says of a whole table: figures, settings and conclusions; and all that it says of segments."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
from markupsafe import Markup, escape

from rulewood._results.notation import counted, is_number, short_text
from rulewood._results.report.headings import (
    VERDICTS,
    derived_column,
    described_settings,
    heading_of,
    outcome,
    percent,
    rounded,
    times,
)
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
        n_changed, n_open = subject.changed.sum(), int(np.sum(subject.table["verdict"] == "inconclusive"))
        answer = f"{n_changed:,} of {counted(len(subject), 'rule')}" if n_changed else "No rule"
        doubt = f" For {counted(n_open, 'rule')} there is too little data to rule out a large loss."
        return f"{answer} changed by more than chance.{doubt if n_open else ''}"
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
    row = "row" if subject.noun == "segment" else "basket"
    return [(option, words.replace("basket", row)) for option, words in described_settings(settings)]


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


class Segment(NamedTuple):
    conditions: str
    sentence: Markup
    bar: dict[str, str]  # the interval's ends and both means, as shares of the bar's width


def described_segments(subject: Subject) -> list[Segment]:
    rows = subject.table.to_arrow().to_pylist()
    marked = ("mean_low", "mean", "mean_high", "overall_mean")
    finite = [row[name] for row in rows for name in marked if math.isfinite(row[name])]
    low, high = min([0, *finite]), max([0, *finite])

    def place(value: float) -> str:
        return f"{(min(max(value, low), high) - low) / ((high - low) or 1):.1%}"

    return [
        Segment(
            row["conditions"],
            Markup(_sentence(row, subject)),
            {name: place(row[name]) for name in marked}
            if not any(math.isnan(row[n]) for n in marked)
            else {},
        )
        for row in rows
    ]


def segment_columns(subject: Subject) -> list[dict[str, Any]]:
    """Each column's heading, and its cells as a person reads them."""
    columns = []
    for name in subject.table.columns:
        heading, cells = heading_of(subject, name), subject.table._arrow_column(name)
        write = _FORMATS.get(heading.format)
        texts = (
            ["–" if math.isnan(v) else write(v) for v in cells.to_pylist()] if write else short_text(cells)
        )
        columns.append(
            {"name": name, **heading._asdict(), "cells": texts, "is_number": is_number(cells.type)}
        )
    return columns


def _sentence(row: Mapping[str, Any], subject: Subject) -> str:
    if not row["count"]:
        return "No row meets these conditions."
    name, lift = f"<bdi>{escape(outcome(subject.settings))}</bdi>", row["lift"]
    is_rate = subject.settings.get("positive") is not None
    mean, low, high, overall = (
        percent(row[each]) if is_rate else rounded(row[each], 3)
        for each in ("mean", "mean_low", "mean_high", "overall_mean")
    )
    rows = f"these {row['count']:,} rows" if row["count"] > 1 else "this one row"
    if is_rate:
        hits = round(row["mean"] * row["count"])
        text = f"<strong>{hits:,} of {rows}</strong> have {name}: {mean}, against {overall} of all rows"
    else:
        text = f"In {rows}, {name} averages <strong>{mean}</strong>, against {overall} in all rows"
    if math.isfinite(lift) and min(row["mean"], row["overall_mean"]) > 0:
        text += f", or {times(lift)} as {'often' if is_rate else 'much'}"
    excess = counted(round(abs(row["excess"])), "row") if is_rate else rounded(abs(row["excess"]), 3)
    way = "more" if row["excess"] >= 0 else "fewer" if is_rate else "less"
    notes = [f"In all, that is {excess} {way} than usual."]
    if math.isfinite(row["mean_low"]) and math.isfinite(row["mean_high"]):
        notes.append(f"The true {'rate' if is_rate else 'average'} is probably from {low} to {high}.")
    if row["p_adjusted"] > subject.alpha:
        notes.append("It did not pass the test against chance.")
    return f'{text}. <span class="note">{" ".join(notes)}</span>'


_FORMATS = {
    "count": "{:,}".format,
    "share": percent,
    "number": lambda value: rounded(value, 3),
    "times": lambda value: f"{rounded(value, 3)}×",
    "chance": lambda value: "<0.001" if value < 0.001 else rounded(value),
}
