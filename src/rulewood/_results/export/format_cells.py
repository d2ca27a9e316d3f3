"""Any column as text, for files and for people."""

import json
import math

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.notation import as_large_text, is_list, spelled_lists
from rulewood._runtime.arrays import contiguous


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and with no dictionary."""
    column = contiguous(column)
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def exact_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Large text that loses no digit, with lists in the notation. Null stays null."""
    column = plain(column)
    try:
        return spelled_lists(column) if is_list(column.type) else as_large_text(column)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        texts = [json.dumps(cell, ensure_ascii=False, default=str) for cell in column.to_pylist()]
        return pc.if_else(column.is_valid(), pa.array(texts, pa.large_string()), None)


def short_text(column: pa.Array | pa.ChunkedArray) -> list[str]:
    """The cells as a person reads them: numbers rounded, and each cell on one line."""
    column = plain(column)
    if pa.types.is_floating(column.type):
        return ["" if value is None else short_number(value) for value in column.to_pylist()]
    return [printable(text or "") for text in exact_text(column).to_pylist()]


def short_number(value: float) -> str:
    """Four significant digits, or all that stand before the point."""
    if math.isnan(value):
        return "NaN"
    return f"{value:.0f}" if 999.95 <= abs(value) < 1e15 else f"{value:#.4g}" if value else "0"


def printable(text: str) -> str:
    """With line ends and control characters as escapes, so that they cannot act on a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(text: str, most: int) -> str:
    """Cut in the middle, because long names tend to differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
