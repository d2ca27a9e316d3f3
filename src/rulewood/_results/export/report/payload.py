"""The table as the page's script reads it: compact arrays in JSON, with no digit lost."""

import base64
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.export.format_cells import exact_text, is_number, is_text, plain
from rulewood._results.export.report.headings import change_column, first_columns, headings
from rulewood._results.export.report.item_names import ItemNames
from rulewood._results.export.report.order import Order
from rulewood._results.export.report.subject import Subject
from rulewood._results.notation import as_large_text, spelled_items
from rulewood._runtime.arrays import Array, numpy_codes

# columns.js computes these from the counts, to the same bits as long as a product of two counts is exact.
_FROM_COUNTS = ("support", "confidence", "lift", "leverage", "jaccard", "conviction", "odds_ratio")
_EXACT_INTEGERS = 2**53


def payload(subject: Subject, order: Order) -> dict[str, Any]:
    table = subject.table
    first = first_columns(subject)
    if order.column is not None and order.column not in first:
        first.append(order.column)
    exported = list(dict.fromkeys([*table.columns, *first]))
    names = [name for name in exported if name not in subject.side_of_labels]
    columns = [
        {"name": name, **heading._asdict(), **_cells(subject, name)}
        for name, heading in headings(subject, names).items()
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
    }


def _chart(subject: Subject) -> dict[str, str | None]:
    if subject.is_comparison:
        return {"x": "confidence_before", "y": "confidence", "colour": "verdict"}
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
    if subject.is_comparison and name == change_column(subject):
        return {"kind": "number", "values": _packed(subject.confidence_change)}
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
    try:
        ascending = pc.array_sort_indices(cells.take(firsts[distinct >= 0])).to_numpy()
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
        ascending = pc.array_sort_indices(encoded.dictionary).to_numpy()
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
