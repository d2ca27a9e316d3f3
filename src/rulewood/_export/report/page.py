"""Chooses the rows and columns of the report, and fills its template."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined

from rulewood._export.chart_choices import highest
from rulewood._export.display import caption
from rulewood._export.format_cells import exact_text, is_number, plain, short_number, short_text
from rulewood._export.protocol import ResultTable, holds_rules
from rulewood._export.report.chart import scatter_chart
from rulewood._export.report.wording import figures, meanings
from rulewood._patterns.patterns import computed_columns
from rulewood._runtime.arrays import Counts
from rulewood._version import __version__

MAX_ROWS = 2_000
_COMMON_ITEMS = 10
_FIRST_COLUMNS = ("count", "support", "confidence", "lift")
_LAST_COLUMNS = ("test_p_value", "test_log10_p_value")


@dataclass(frozen=True)
class _Column:
    name: str
    kind: str  # "items", "number", "text", or "choice" for text that gets a filter
    cells: list[Any]
    exact: list[str | None] | None = None  # what numbers sort by


def report_page(table: ResultTable, title: str | None = None) -> str:
    positions, selection = _best_rows(table)
    listed = table[positions]
    vocabulary = table._patterns.vocabulary
    tallies = [np.bincount(side.codes, minlength=len(vocabulary)) for side in table._patterns.sides]
    uses = np.asarray(sum(tallies), np.float64)
    common = [code for code in highest(uses, _COMMON_ITEMS) if uses[code]]
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["short"] = lambda value: f"{float(short_number(value)):g}"
    return templates.get_template("page.html").render(
        title=caption(table),
        noun=type(table).__name__.lower(),
        sides=table._SIDES,
        figures=figures(table, int(np.count_nonzero(uses))),
        common=[(vocabulary.texts[code].as_py(), f"{uses[code]:,.0f}") for code in common],
        chart=scatter_chart(table, positions),
        selection=selection,
        n_listed=len(listed),
        columns=[_column(listed, name) for name in _column_order(table)],
        meanings=meanings(table),
        version=__version__,
    )


def _best_rows(table: ResultTable) -> tuple[Counts, str | None]:
    """The rows to list and, unless those are all, words for how they were chosen."""
    if len(table) <= MAX_ROWS:
        return np.arange(len(table)), None
    if (order := _sorted_by(table)) is not None:
        return np.arange(MAX_ROWS), f"the best by {order}"
    # Lift alone favours the rare, and the other measure alone the common.
    first, second = ("lift", "leverage") if holds_rules(table) else ("support", "lift")
    values = table[first]
    chosen = np.zeros(len(table), bool)
    chosen[highest(values, MAX_ROWS // 2)] = True
    others = np.flatnonzero(~chosen)
    chosen[others[highest(table[second][others], MAX_ROWS - MAX_ROWS // 2)]] = True
    rows = np.flatnonzero(chosen)
    words = f"the best {MAX_ROWS // 2:,} by {first}, and the best of the rest by {second}"
    return rows[highest(values[rows], MAX_ROWS)], words


def _sorted_by(table: ResultTable) -> str | None:
    """The measure by which the rows already run from best to worst, if there is one."""
    added = table._patterns.added
    for name in table.columns:
        if name in table._MEASURES or (
            name in added and name in computed_columns(added) and is_number(added[name].type)
        ):
            sign = -1 if name.endswith(("p_value", "p_adjusted")) else 1
            start = sign * table[: 2 * MAX_ROWS][name]
            if not (start[1:] > start[:-1]).any():
                values = sign * table[name]
                if not (values[1:] > values[:-1]).any() and values[0] > np.nanmin(values, initial=np.inf):
                    return name
    return None


def _column_order(table: ResultTable) -> list[str]:
    """What was asked for comes before the usual columns, so that it is seen without scrolling."""
    patterns = table._patterns
    first = [f"{name}{end}" for name in _FIRST_COLUMNS for end in ("", "_low", "_high")]
    added = [name for name in patterns.added if name not in _LAST_COLUMNS]
    wanted = [
        *table._SIDES,
        *patterns.origin.group_columns,
        *first,
        *added,
        *patterns.measures,
        *table.columns,
    ]
    return [name for name in dict.fromkeys(wanted) if name is not None and name in table.columns]


def _column(table: ResultTable, name: str) -> _Column:
    if name in table._SIDES:
        return _Column(name, "items", list(table[name]))
    cells = plain(table._arrow_column(name))
    choice = name in table._patterns.origin.group_columns or name == "verdict"
    if is_number(cells.type) and not choice:
        return _Column(
            name, "number", short_text(cells), exact_text(cells.cast(pa.float64(), safe=False)).to_pylist()
        )
    return _Column(name, "choice" if choice else "text", exact_text(cells).fill_null("").to_pylist())
