"""Tables as a terminal and a notebook show them."""

import html
import shutil
import textwrap
import unicodedata
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from rulewood._results.base import PatternTable
from rulewood._results.notation import counted, is_number, printable, short_text, shortened

_ROWS = 20
_LONGEST_CELL = 60
_GAP = "  "
_IDS = ("antecedent", "consequent", "items")
# Where a line is too long these are left out, the first ones first; so are ids that have labels.
_DISPENSABLE = (
    *("consequent_count", "antecedent_count", "n", "odds_ratio", "jaccard", "conviction", "leverage"),
    *("test_log10_p_value", *_IDS, "support", "adjusted_leverage", "basket_value", "consequent_value"),
    "expected_count",
)


class _TextColumn(NamedTuple):
    name: str
    cells: list[str]
    is_number: bool


def as_text(table: PatternTable) -> str:
    """The first and last rows, aligned, under a line that says how many there are."""
    width = max(shutil.get_terminal_size((160, 0)).columns, 80)
    return "\n".join([_caption(table), *_aligned(_columns(table, _ROWS), width, _LONGEST_CELL)])


def as_html(table: PatternTable) -> str:
    def tags(column: _TextColumn) -> list[str]:
        style = f'style="text-align:{"right" if column.is_number else "left"}"'
        # A notebook would set the text between two dollar signs as a formula.
        name, *cells = (
            html.escape(text).replace("$", "<span>$</span>") for text in [column.name, *column.cells]
        )
        return [f"<th {style}>{name}</th>", *(f"<td {style}>{cell}</td>" for cell in cells)]

    head, *rows = (f"<tr>{''.join(row)}</tr>" for row in zip(*map(tags, _columns(table, _ROWS)), strict=True))
    body = "\n".join(rows)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(_caption(table))}</p>\n'
        f"<table><thead>{head}</thead>\n<tbody>{body}</tbody></table></div>"
    )


def print_table(table: PatternTable | pa.Table, stream: TextIO, *, max_rows: int = 100) -> None:
    """Print aligned rows for a terminal: all of them, or past `max_rows` the first and last, saying so."""
    lines = _aligned(_columns(table, max_rows), shutil.get_terminal_size((160, 0)).columns, 4 * _LONGEST_CELL)
    if len(table) > max_rows:
        lines.append(f"{max_rows:,} of {len(table):,} rows are shown; a file or a pipe gets them all.")
    encoding = stream.encoding or "utf-8"
    stream.write("".join(f"{line}\n" for line in lines).encode(encoding, "backslashreplace").decode(encoding))


def _caption(table: PatternTable) -> str:
    caption, remark = counted(len(table), table._NOUN), table._patterns.origin.remark
    return f"{caption}. {printable(remark)}" if remark else caption


def _columns(table: PatternTable | pa.Table, max_rows: int) -> list[_TextColumn]:
    is_cut, n_first = len(table) > max_rows, max_rows - max_rows // 2
    shown = np.r_[:n_first, len(table) - max_rows // 2 : len(table)] if is_cut else np.arange(len(table))
    if isinstance(table, pa.Table):
        named = list(zip(table.column_names, table.take(shown).columns, strict=True))
    else:
        # The ids may find no room, so products that share a label have theirs beside it.
        rows, sides = table[shown], table._label_columns
        named = [
            (name, rows._named()._arrow_column(sides[name]) if name in sides else rows._arrow_column(name))
            for name in table.columns
        ]
    columns = [
        _TextColumn(printable(name), short_text(cells), is_number(cells.type)) for name, cells in named
    ]
    for column in columns if is_cut else ():
        column.cells.insert(n_first, "...")
    return columns


def _aligned(columns: list[_TextColumn], width: int, longest_cell: int) -> list[str]:
    """The lines of the table; columns that are left out to fit the width are named below it."""
    padded = {column.name: _padded(column, longest_cell) for column in columns}
    for name in _DISPENSABLE if padded.keys() & {"antecedent", "items"} else ():
        is_needed = name in _IDS and f"{name.removesuffix('s')}_labels" not in padded
        if _width(_GAP.join(cells[0] for cells in padded.values())) > width and not is_needed:
            padded.pop(name, None)
    lines = [_GAP.join(cells).rstrip() for cells in zip(*padded.values(), strict=True)]
    hidden = [column.name for column in columns if column.name not in padded]
    return lines + textwrap.wrap(f"Not shown: {', '.join(hidden)}" if hidden else "", width)


def _padded(column: _TextColumn, longest_cell: int) -> list[str]:
    """The name and the cells, all equally wide."""
    longest = 2 * longest_cell if column.name == "conditions" else longest_cell
    texts = [column.name, *(shortened(cell, longest) for cell in column.cells)]
    width, pad = max(map(_width, texts)), str.rjust if column.is_number else str.ljust
    return [pad(text, width + len(text) - _width(text)) for text in texts]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
