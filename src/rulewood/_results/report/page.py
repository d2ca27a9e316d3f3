"""Puts the report together, with every row packed for its script."""

import base64
import re
from dataclasses import replace
from importlib.resources import files
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jinja2 import Environment, PackageLoader, StrictUndefined

from rulewood._results.notation import as_large_text, exact_text, is_number, is_text, plain, spelled_items
from rulewood._results.patterns import ResultTable, numbered_rows
from rulewood._results.report.findings import (
    Order,
    ascending_ranks,
    leading_findings,
    opening_order,
)
from rulewood._results.report.headings import (
    VERDICTS,
    derived_column,
    first_columns,
    heading_of,
    interval_of,
    outcome,
)
from rulewood._results.report.subject import ItemNames, Subject
from rulewood._results.report.summary import (
    conclusion,
    described_segments,
    figures,
    left_out,
    segment_columns,
    settings_caption,
    settings_in_words,
)
from rulewood._runtime.arrays import Array, numpy_codes
from rulewood._version import __version__

MAX_ROWS = 1_000_000

_MODULE_SYNTAX = re.compile(r"^import [^;]+;\n|^export ", re.MULTILINE)
# columns.js computes these from the counts, to the same bits as long as a product of two counts is exact.
_FROM_COUNTS = ("support", "confidence", "lift", "leverage", "jaccard", "conviction", "odds_ratio")
_EXACT_INTEGERS = 2**53


def report_page(table: ResultTable, title: str | None = None) -> str:
    subject = Subject(table)
    templates = Environment(
        loader=PackageLoader(__package__, "."),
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
    modules = {
        path.name: path for path in files(f"{__package__}.script").iterdir() if path.name.endswith(".js")
    }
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
