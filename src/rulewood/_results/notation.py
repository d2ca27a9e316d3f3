"""Cells as text: the notation `{whole milk, "nuts, salted"} => {c}` both ways, and any other column."""

import json
import math
from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._kernels.text import labels as kernel
from rulewood._runtime.arrays import Counts, contiguous, text_buffers
from rulewood._runtime.errors import InputError
from rulewood._transactions.context import wall_clock

Place = Callable[[int], str]
Form = Literal["itemset", "rule", "partition"]

ARROW = "=>|->|⇒|→"

# A leading apostrophe is quoted so that `{'a'}` can only be Python's spelling of a set.
_NEEDS_QUOTES = rf"""^$|^[!¬'\s\v\xa0]|\s$|[,"{{}}\r\n]|{ARROW}"""
_ROWS_AT_ONCE = 1 << 17
_HOW_TO_QUOTE = 'Put such an item in double quotes, as in {milk, "nuts, salted"}.'
FAULTS = {
    "quote": "has a quote that is never closed. Close it, and double any quote within an item.",
    "after quote": "has text after a closing quote. Put a comma there, or double the quotes within the item.",
    "unclosed": "has a bracket that is never closed. Close it.",
    "brace": f"has a stray brace, or an item with a brace in its name. {_HOW_TO_QUOTE}",
    "negation": "has an item that starts with ! or ¬, but items cannot be negated, except after "
    f"with_absent or --absent. Or is the sign part of its name? {_HOW_TO_QUOTE}",
    "no arrow": "is not a rule. Write it as {a, b} => {c}, or name the columns antecedent and consequent.",
    "arrow": f"has an arrow too many, or an item with an arrow in its name. {_HOW_TO_QUOTE}",
    "tail": "has text after the closing brace. Remove it, or give the file a header that names its columns.",
    "pair": "is not a rule. Give a list of (antecedent, consequent) pairs, such as [(['a', 'b'], ['c'])], "
    "or of strings, such as ['{a, b} => {c}'].",
    "item": "holds something other than items, which are text or integers. Give flat collections of them.",
}


def excerpt(value: object) -> str:
    """A value as a message quotes it."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def as_large_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return contiguous(column.cast(pa.large_string()))


def concatenated(*parts: pa.Array | str, sep: str = "") -> pa.Array:
    """Row by row, of columns of large text and constants."""
    texts = (pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, sep))
    return pc.binary_join_element_wise(*texts)


def all_match(texts: pa.Array, pattern: str) -> bool:
    """Nulls aside. The first cells are tried alone, which spares most columns the whole search."""
    return not any(pc.match_substring_regex(part, pattern).false_count for part in (texts[:100], texts))


def quoted_where(texts: pa.Array, pattern: str) -> pa.Array:
    """Large text, quoted as in CSV where it matches the regular expression."""
    needed = pc.match_substring_regex(texts, pattern)
    if not needed.true_count:
        return texts
    return pc.if_else(needed, concatenated('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def spelled_items(labels: pa.Array) -> pa.Array:
    """Each item as it stands between braces."""
    return quoted_where(exact_text(labels), _NEEDS_QUOTES)


def spelled_lists(column: pa.Array) -> pa.Array:
    """The text of a column of lists of items, or of lists of such lists."""
    is_nested = is_list(column.type.value_type)
    return joined_lists(column, spelled_lists if is_nested else spelled_items, "{}")


def joined_lists(column: pa.Array, spell: Callable[[pa.Array], pa.Array], brackets: str) -> pa.Array:
    """Each list as its spelled members between two brackets. Null stays null."""
    members = column.flatten()
    if is_text(members.type) or pa.types.is_integer(members.type):  # few are distinct, so spell each once
        encoded = members.dictionary_encode(null_encoding="encode")
        members = spell(encoded.dictionary).fill_null("").take(encoded.indices)
    else:
        members = spell(members).fill_null("")
    lists = pa.LargeListArray.from_arrays(list_offsets(column), members, mask=column.is_null())
    return concatenated(brackets[0], pc.binary_join(lists, pa.scalar(", ", pa.large_string())), brackets[1])


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType)


def list_offsets(column: pa.Array) -> Counts:
    """Where each list lies in `column.flatten()`."""
    return np.concatenate([[0], np.cumsum(pc.list_value_length(column).fill_null(0), dtype=np.int64)])


def parsed(
    texts: pa.Array | pa.ChunkedArray, form: Form, place: Place, negations: list[InputError] | None = None
) -> pa.Array:
    """For each text the list of its sets, each a list of items as they were typed. Null reads as empty.

    An unquoted `!item` is refused, unless there is a list to take that error until the data is known.
    """
    texts = as_large_text(texts).fill_null("")

    def fault(row: int, name: str) -> InputError:
        return InputError(f"{place(row)}: {excerpt(texts[row].as_py())} {FAULTS[name]}")

    chunks = []
    for start in range(0, max(len(texts), 1), _ROWS_AT_ONCE):
        try:
            rows, sets, ends, data, negated = kernel.parse(
                *text_buffers(texts.slice(start, _ROWS_AT_ONCE)), form
            )
        except kernel.Malformed as error:
            raise fault(start + error.args[0], error.args[1]) from None
        if negated >= 0:
            if negations is None:
                raise fault(start + negated, "negation")
            negations.append(fault(start + negated, "negation"))
        items = pa.LargeStringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(data))
        chunks.append(pa.LargeListArray.from_arrays(rows, pa.LargeListArray.from_arrays(sets, items)))
    return contiguous(pa.chunked_array(chunks))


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
    if pa.types.is_timestamp(column.type) and column.type.tz:
        return _zoned_text(column)
    try:
        return spelled_lists(column) if is_list(column.type) else as_large_text(column)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        texts = [json.dumps(cell, ensure_ascii=False, default=str) for cell in column.to_pylist()]
        return pc.if_else(column.is_valid(), pa.array(texts, pa.large_string()), None)


def _zoned_text(times: pa.Array) -> pa.Array:
    """As Arrow writes them where it has a database of zones: `2025-03-01 13:30:00+0100`."""
    local = wall_clock(times)
    if times.type.tz == "UTC":
        return concatenated(as_large_text(local), "Z")
    offsets = pc.minutes_between(times.cast(local.type), local).dictionary_encode()
    texts = [
        f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}{abs(minutes) % 60:02}"
        for minutes in offsets.dictionary.to_pylist()
    ]
    return concatenated(as_large_text(local), pa.array(texts, pa.large_string()).take(offsets.indices))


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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """With line ends and control characters as escapes, so that they cannot act on a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(text: str, most: int) -> str:
    """Cut in the middle, because long names tend to differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
