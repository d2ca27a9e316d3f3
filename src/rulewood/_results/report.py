"""Puts the report together, with every row packed for its script."""

import base64
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from rulewood._results.base import PatternTable
from rulewood._results.findings import Order, ascending_ranks, leading_findings, opening_order
from rulewood._results.headings import (
    VERDICTS,
    derived_column,
    described_settings,
    first_columns,
    heading_of,
    interval_of,
    outcome,
    percent,
    rounded,
    times,
)
from rulewood._results.notation import (
    as_large_text,
    counted,
    exact_text,
    is_number,
    is_text,
    plain,
    short_text,
    spelled_items,
)
from rulewood._results.patterns import numbered_rows
from rulewood._results.subject import ItemNames, Subject
from rulewood._runtime.arrays import Array, numpy_codes
from rulewood._version import __version__

MAX_ROWS = 1_000_000

_MODULE_SYNTAX = re.compile(r"^import [^;]+;\n|^export ", re.MULTILINE)
# columns.js computes these from the counts, to the same bits as long as a product of two counts is exact.
_FROM_COUNTS = ("support", "confidence", "lift", "leverage", "jaccard", "conviction", "odds_ratio")
_EXACT_INTEGERS = 2**53

_OF_COMPUTED_COLUMNS = ("adjust", "weight", "distinct", "test_adjust", "alternative", "alpha")
_SAID_ELSEWHERE = ("left_out", "target", "positive", "n_rows")

_FORMATS = {
    "count": "{:,}".format,
    "share": percent,
    "number": lambda value: rounded(value, 3),
    "times": lambda value: f"{rounded(value, 3)}×",
    "chance": lambda value: "<0.001" if value < 0.001 else rounded(value),
}


def report_page(table: PatternTable, title: str | None = None) -> str:
    subject = Subject(table)
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    if subject.noun == "segment":
        name = "segments.html"
        body = {"segments": described_segments(subject), "columns": segment_columns(subject)}
    else:
        name, body = "patterns.html", _patterns_body(subject, title)
    page = templates.get_template(name).render(
        title=title or _usual_title(subject),
        noun=subject.noun,
        figures=figures(subject),
        settings=settings_in_words(subject),
        settings_caption=settings_caption(subject),
        remark=subject.origin.remark,
        n_rows=len(table),
        version=__version__,
        **body,
    )
    # A title from the command line may hold a byte that was not valid text.
    return page.encode(errors="replace").decode()


def _patterns_body(subject: Subject, title: str | None) -> dict[str, Any]:
    order = opening_order(subject)
    held, held_order = _first_rows(subject, order) if len(subject) > MAX_ROWS else (subject, order)
    return {
        "conclusion": conclusion(subject),
        "left_out": left_out(subject),
        "has_context": bool(subject.settings.get("context")),
        "findings": leading_findings(subject, order),
        "n_held": len(held),
        "order": order.words,
        "data": {**_payload(held, held_order), "title": title} if len(subject) else None,
        "script": _joined_script(),
    }


def _joined_script() -> str:
    """The modules in one scope, so their top-level names must differ. Only `main.js` acts, and it is last."""
    modules = {path.name: path for path in (files(__package__) / "templates" / "script").iterdir()}
    names = sorted(modules, key=lambda name: (name == "main.js", name))
    return _MODULE_SYNTAX.sub("", "\n".join(modules[name].read_text(encoding="utf-8") for name in names))


def _first_rows(subject: Subject, order: Order) -> tuple[Subject, Order]:
    """The first `MAX_ROWS` of the opening order, less a last rule whose groups do not all fit."""
    if subject.groups:
        places = numbered_rows([pa.array(subject.pattern_of_row[order.rows])])
        rows = order.rows[np.argsort(places, kind="stable")]
        patterns = subject.pattern_of_row[rows[: MAX_ROWS + 1]]
        rows = rows[: np.count_nonzero(patterns != patterns[-1]) or MAX_ROWS]
        rows = order.rows[np.isin(order.rows, rows)]
    else:
        rows = order.rows[:MAX_ROWS]
    kept = np.sort(rows)
    held = Subject(subject.table[kept])
    if subject.compares_groups:  # judged among all the rows, as the summary has it
        held.standings = subject.standings[kept]
    return held, replace(order, rows=np.searchsorted(kept, rows))


def _usual_title(subject: Subject) -> str:
    if subject.noun == "segment":
        return f"Where {outcome(subject.settings)} is unusual"
    if subject.compared:
        return "How the rules changed"
    title = "Association rules" if subject.is_rules else "Items that occur together"
    return f"{title} by {' and '.join(subject.groups)}" if subject.groups else title


def _payload(subject: Subject, order: Order) -> dict[str, Any]:
    table = subject.table
    first = first_columns(subject)
    if order.column is not None and order.column not in first:
        first.append(order.column)
    exported = list(dict.fromkeys([*table.columns, *first]))
    names = [name for name in exported if name not in subject.side_of_labels]
    columns = [
        {"name": name, **heading_of(subject, name)._asdict(), **_cells(subject, name)} for name in names
    ]
    return {
        "length": len(table),
        "noun": "recommendation" if subject.is_recommendations and not subject.groups else subject.noun,
        "items": _items(subject),
        "columns": columns,
        "first": first,
        "exported": exported,
        "labelColumns": subject.side_of_labels,
        "groups": subject.groups,
        "patterns": _packed(subject.pattern_of_row) if subject.groups else None,
        "opening": {
            "rows": None if order.is_own else _packed(order.rows),
            "words": order.words,
            "column": order.column,
            "descending": order.descending,
        },
        "chart": _chart(subject),
        "intervals": {name: ends for name in ["adjusted_lift"] if (ends := interval_of(subject, name))},
        "verdicts": VERDICTS,
    }


def _chart(subject: Subject) -> dict[str, str | None]:
    if subject.compared:
        return {"x": f"{subject.compared}_before", "y": subject.compared, "colour": "verdict"}
    if subject.is_rules:
        return {"x": "count", "y": "confidence", "colour": subject.lift}
    return {"x": "count", "y": "lift", "colour": None}


def _items(subject: Subject) -> dict[str, list[str]]:
    """A list that equals the one that the script falls back on is left out."""
    vocabulary = subject.vocabulary
    names = ItemNames(vocabulary)
    ids, labels = vocabulary.texts.to_pylist(), names.labels.to_pylist()
    items = {"ids": ids}
    for key, texts, usual in (
        ("labels", labels, ids),
        ("names", names.names(), labels),
        ("spelledIds", spelled_items(vocabulary.labels).to_pylist(), ids),
        ("spelledLabels", spelled_items(names.labels).to_pylist(), labels),
    ):
        if texts != usual:
            items[key] = texts
    return items


def _cells(subject: Subject, name: str) -> dict[str, Any]:
    table = subject.table
    if name in table._SIDES:
        side = table._side(name)
        return {"kind": "items", "sizes": _packed(side.sizes), "codes": _packed(side.codes)}
    if name == derived_column(subject):
        if subject.compared:
            return {"kind": "number", "values": _packed(subject.change)}
        return _dictionary(pa.array(subject.standings))
    is_derived = name in (_FROM_COUNTS if subject.is_rules else ("support",))
    if is_derived and int(table._counts["n"].max(initial=0)) ** 2 < _EXACT_INTEGERS:
        return {"kind": "number"}
    cells = plain(table._arrow_column(name))
    if name not in subject.groups and (cells.type == pa.float64() or pa.types.is_integer(cells.type)):
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if cells.type == pa.float64() or not (np.abs(values) >= _EXACT_INTEGERS).any():
            return {"kind": "number", "values": _packed(values)}
    return _dictionary(cells)


def _dictionary(cells: pa.Array) -> dict[str, Any]:
    """The distinct values as text, in ascending order, and each row's code. A null's is past the last."""
    if pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float32())
    texts = exact_text(cells)
    if pa.types.is_timestamp(cells.type) or pa.types.is_time(cells.type):
        texts = pc.replace_substring_regex(texts, r"\.0+($|\D)", r"\1")
    encoded = texts.dictionary_encode()
    codes = numpy_codes(encoded.indices)
    distinct, firsts = np.unique(codes, return_index=True)
    ascending = np.argsort(ascending_ranks(cells.take(firsts[distinct >= 0])), kind="stable")
    ranks = np.append(np.argsort(ascending), len(ascending))
    return {
        "kind": "number" if is_number(cells.type) else "text" if is_text(cells.type) else "other",
        "texts": as_large_text(encoded.dictionary).take(ascending).to_pylist(),
        "codes": _packed(ranks[codes]),
    }


def _packed(values: Array) -> dict[str, str]:
    """Little-endian base64, in the narrowest type that is exact. A constant is stored once."""
    constant = len(values) > 0 and bool((values == values[0]).all())
    values = values[:1] if constant else values
    is_whole = bool(((values >= 0) & (values < 2**32) & (values == np.floor(values))).all())
    kind = np.min_scalar_type(int(values.max(initial=0))) if is_whole else np.dtype(np.float64)
    data = base64.b64encode(values.astype(kind.newbyteorder("<")).tobytes()).decode()
    return {"type": kind.name, "constant" if constant else "data": data}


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
