"""What the report says of segments: a sentence and a bar for each, and their table."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from markupsafe import Markup, escape

from rulewood._results.notation import is_number, short_text
from rulewood._results.report.headings import counted, headings, outcome, percent, rounded, times
from rulewood._results.report.subject import Subject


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
    for name, heading in headings(subject, subject.table.columns).items():
        cells = subject.table._arrow_column(name)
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
