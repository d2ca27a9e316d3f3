"""Tables as a terminal and a notebook show them."""

import html
import shutil
import textwrap
import unicodedata
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pyarrow as pa

from rulewood._results.notation import counted, is_number, printable, short_text, shortened
from rulewood._results.patterns import ResultTable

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


@dataclass
class _Column:
    name: str
    cells: list[str]
    numeric: bool

    @property
    def width(self) -> int:
        return max(map(_width, [self.name, *self.cells]))

    def lines(self) -> list[str]:
        width = self.width
        padded = ((text, " " * (width - _width(text))) for text in [self.name, *self.cells])
        return [space + text if self.numeric else text + space for text, space in padded]


def as_text(table: ResultTable) -> str:
    """The first and last rows, aligned, under a line that says how many there are."""
    width = max(shutil.get_terminal_size((160, 0)).columns, 80)
    return "\n".join([_heading(table), *_aligned(_columns(table, _ROWS), width, _LONGEST_CELL)])


def as_html(table: ResultTable) -> str:
    columns = _columns(table, _ROWS)

    def row(tag: str, cells: list[str]) -> str:
        sides = ("right" if column.numeric else "left" for column in columns)
        # A notebook would set the text between two dollar signs as a formula.
        texts = (html.escape(cell).replace("$", "<span>$</span>") for cell in cells)
        tags = (
            f'<{tag} style="text-align:{side}">{text}</{tag}>'
            for side, text in zip(sides, texts, strict=True)
        )
        return f"<tr>{''.join(tags)}</tr>"

    head = row("th", [column.name for column in columns])
    body = "\n".join(
        row("td", list(cells)) for cells in zip(*(column.cells for column in columns), strict=True)
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(_heading(table))}</p>\n'
        f"<table><thead>{head}</thead>\n<tbody>{body}</tbody></table></div>"
    )


def print_table(table: ResultTable | pa.Table, stream: TextIO, *, max_rows: int = 100) -> None:
    """Print aligned rows for a terminal: all of them, or past `max_rows` the first and last, saying so."""
    lines = _aligned(_columns(table, max_rows), shutil.get_terminal_size((160, 0)).columns, 4 * _LONGEST_CELL)
    if len(table) > max_rows:
        lines.append(f"{max_rows:,} of {len(table):,} rows are shown; a file or a pipe gets them all.")
    encoding = stream.encoding or "utf-8"
    stream.write("".join(f"{line}\n" for line in lines).encode(encoding, "backslashreplace").decode(encoding))


def _heading(table: ResultTable) -> str:
    caption, remark = counted(len(table), table._NOUN), table._patterns.origin.remark
    return f"{caption}. {printable(remark)}" if remark else caption


def _columns(table: ResultTable | pa.Table, max_rows: int) -> list[_Column]:
    cut = len(table) > max_rows
    n_first = max_rows - max_rows // 2
    shown = np.r_[:n_first, len(table) - max_rows // 2 : len(table)] if cut else np.arange(len(table))
    rows = table.take(shown) if isinstance(table, pa.Table) else _with_distinct_labels(table[shown])
    named = zip(rows.column_names, rows.columns, strict=True)
    columns = [_Column(printable(name), short_text(cells), is_number(cells.type)) for name, cells in named]
    for column in columns if cut else ():
        column.cells.insert(n_first, "...")
    return columns


def _with_distinct_labels(table: ResultTable) -> pa.Table:
    """The ids may find no room, so products that share a label have theirs beside it."""
    rows, named = table.to_arrow(), table._named()
    for side, name in zip(table._SIDES, table._label_columns, strict=False):
        rows = rows.set_column(rows.column_names.index(name), name, named._arrow_column(side))
    return rows


def _aligned(columns: list[_Column], width: int, longest_cell: int) -> list[str]:
    """The lines of the table; columns that are left out to fit the width are named below it."""
    for column in columns:
        longest = 2 * longest_cell if column.name == "conditions" else longest_cell
        column.cells = [shortened(cell, longest) for cell in column.cells]
    widths = {column.name: column.width + len(_GAP) for column in columns}
    if widths.keys() & {"antecedent", "items"}:
        for name in _DISPENSABLE:
            is_needed = name in _IDS and f"{name.removesuffix('s')}_labels" not in widths
            if sum(widths.values()) - len(_GAP) > width and not is_needed:
                widths.pop(name, None)
    shown = (column.lines() for column in columns if column.name in widths)
    lines = [_GAP.join(cells).rstrip() for cells in zip(*shown, strict=True)]
    hidden = [column.name for column in columns if column.name not in widths]
    return lines + textwrap.wrap(f"Not shown: {', '.join(hidden)}" if hidden else "", width)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
