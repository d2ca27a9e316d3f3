"""Antecedents against consequents, as a grid of colours."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Counts
from rulewood._runtime.validation import check_integer
from rulewood.plot import _canvas as canvas
from rulewood.plot._scales import highest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CANDIDATES = 5_000
_CELL_INCHES = 0.24
_LETTER_INCHES = 0.07


def matrix(rules: Rules, *, color: str = "lift", top: int = 30, ax: "Axes | None" = None) -> "Axes":
    """Draw a row per antecedent and a column per consequent. A blank cell is no rule.

    Parameters
    ----------
    rules : Rules
        The rules.
    color : str
        The measure or numeric column that colours the cells. Its highest rules choose the rows and columns.
    top : int
        The most rows, and the most columns.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure of the size that the labels need.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea", "oat"], ["tea"]])
    >>> rw.plot.matrix(rw.mine_rules(db, min_count=1)).figure.savefig("picture.png")
    """
    rules, top = canvas.check_rules(rules), check_integer("top", top, least=1)
    rules, values = rules._named(), canvas.numbers(rules, color)
    rows, columns = _chosen_sides(rules, highest(values, _CANDIDATES), top)
    row_names = [canvas.set_label(items) for items in rules[rows]["antecedent"]]
    column_names = [canvas.set_label(items, 32) for items in rules[columns]["consequent"]]
    row, column = _places(rules, "antecedent", rows), _places(rules, "consequent", columns)
    inside = np.flatnonzero((row >= 0) & (column >= 0))
    inside = inside[highest(values[inside], len(inside))]
    # A rule that is there once per group shows its highest value.
    inside = inside[np.unique(row[inside] * len(columns) + column[inside], return_index=True)[1]]
    left, below = (_LETTER_INCHES * max(map(len, names), default=0) for names in (row_names, column_names))
    width, height = (_CELL_INCHES * max(len(names), 10) for names in (columns, rows))
    ax = canvas.axes(ax, 2.2 + left + width, 1 + below + height)
    scale = canvas.colour_scale(ax, values[inside], color)
    image = np.zeros((max(len(rows), 1), max(len(columns), 1), 4))
    image[row[inside], column[inside]] = scale.to_rgba(np.clip(values[inside], *scale.get_clim()))
    ax.imshow(image, aspect="auto", interpolation="nearest")
    style = {"fontsize": canvas.FONT_SIZE, **canvas.AS_TYPED}
    ax.set_yticks(range(len(rows)), row_names, **style)
    ax.set_xticks(range(len(columns)), column_names, rotation=60, ha="right", rotation_mode="anchor", **style)
    ax.hlines(np.arange(1, len(rows)) - 0.5, *ax.get_xlim(), color="#e4e6ec", linewidth=0.8)
    ax.vlines(np.arange(1, len(columns)) - 0.5, *ax.get_ylim(), color="#e4e6ec", linewidth=0.8)
    ax.set(xlabel="consequent", ylabel="antecedent")
    canvas.title(ax, canvas.share_shown(len(inside), len(rules), "rules", f"around the highest by {color}"))
    return ax


def _chosen_sides(rules: Rules, ranked: Counts, top: int) -> tuple[list[int], list[int]]:
    """A rule for each row and one for each column: the best that bring a new antecedent or consequent."""
    best = rules[ranked]
    rows: dict[bytes, int] = {}
    columns: dict[bytes, int] = {}
    keys = (best._sort_key(side).to_pylist() for side in rules._SIDES)
    for rule, antecedent, consequent in zip(ranked.tolist(), *keys, strict=True):
        if (antecedent in rows or len(rows) < top) and (consequent in columns or len(columns) < top):
            rows.setdefault(antecedent, rule)
            columns.setdefault(consequent, rule)
    return list(rows.values()), list(columns.values())


def _places(rules: Rules, side: str, chosen: list[int]) -> Counts:
    """For each rule, which of the chosen ones has the same side, or -1."""
    places = pc.index_in(rules._sort_key(side), value_set=rules[chosen]._sort_key(side))
    return np.asarray(places.fill_null(-1), np.int64)
