"""Pictures of which items lead to which: a matrix and a graph."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc

from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.validation import check_integer
from rulewood._transactions.vocabulary import Item
from rulewood.plot import _canvas as canvas
from rulewood.plot._canvas import highest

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


if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNTANGLING_ROUNDS = 8
_ROW_INCHES = 0.26


def graph(rules: Rules, *, color: str = "lift", top: int = 20, ax: "Axes | None" = None) -> "Axes":
    """Draw the best rules as a graph.

    Each rule is a circle whose area grows with its support. Lines lead to it from the items of its
    antecedent, on the left, and arrows on to those of its consequent, on the right.

    Parameters
    ----------
    rules : Rules
        The rules.
    color : str
        The measure or numeric column that colours and ranks them.
    top : int
        How many rules to draw.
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
    >>> rw.plot.graph(rw.mine_rules(db, min_count=1)).figure.savefig("picture.png")
    """
    rules = canvas.check_rules(rules)
    values = canvas.numbers(rules, color)
    ranked = highest(values, check_integer("top", top, least=1))
    best, values = rules[ranked]._named(), values[ranked]
    sides = [list(best[side]) for side in rules._SIDES]
    heights, item_heights = _layout(sides)
    ax = canvas.axes(ax, 10, 1 + _ROW_INCHES * max(len(best), *map(len, item_heights), 8))
    scale = canvas.colour_scale(ax, values, color)
    colours = scale.to_rgba(np.clip(values, *scale.get_clim()))
    for rule, (antecedent, consequent) in enumerate(zip(*sides, strict=True)):
        for item in antecedent:
            _edge(ax, (-1, item_heights[0][item]), (0, heights[rule]), colours[rule])
        for item in consequent:
            _edge(ax, (0, heights[rule]), (1, item_heights[1][item]), colours[rule])
    supports = np.nan_to_num(best["support"])
    sizes = 40 + 200 * supports / (supports.max(initial=0) or 1)
    ax.scatter(np.zeros(len(best)), heights, sizes, colours, edgecolors="white", zorder=3, clip_on=False)
    for x, places in zip((-1, 1), item_heights, strict=True):
        style: dict[str, Any] = {
            "ha": "right" if x < 0 else "left",
            "va": "center",
            "fontsize": canvas.FONT_SIZE,
        }
        for item, y in places.items():
            ax.text(1.03 * x, y, canvas.label(item, 36), **style, **canvas.AS_TYPED)
    ax.set(xlim=(-1.03, 1.03), ylim=(1, 0))
    ax.set_axis_off()
    shown = canvas.share_shown(len(best), len(rules), "rules", f"the highest by {color}")
    canvas.title(ax, f"{shown}; size shows support")
    return ax


def _layout(sides: list[list[list[Item]]]) -> tuple[Floats, list[dict[Item, float]]]:
    """Heights from 0 to 1. Each node moves to the mean of its neighbours, so that few edges cross."""
    heights = _spread(np.arange(len(sides[0]), dtype=np.float64))
    for _ in range(_UNTANGLING_ROUNDS):
        left, right = (_item_heights(side, heights) for side in sides)
        pulls = [[*map(left.get, x), *map(right.get, y)] for x, y in zip(*sides, strict=True)]
        heights = _spread(np.array([np.mean(np.array(pull, np.float64)) for pull in pulls]))
    return heights, [_item_heights(side, heights) for side in sides]


def _item_heights(side: list[list[Item]], heights: Floats) -> dict[Item, float]:
    pulls = defaultdict(list)
    for items, height in zip(side, heights, strict=True):
        for item in items:
            pulls[item].append(height)
    return dict(zip(pulls, _spread(np.array([np.mean(pull) for pull in pulls.values()])), strict=True))


def _spread(wishes: Floats) -> Floats:
    """Even steps, in the order of `wishes`."""
    return (np.argsort(np.argsort(wishes, kind="stable")) + 0.5) / max(len(wishes), 1)


def _edge(ax: "Axes", start: tuple[float, float], end: tuple[float, float], colour: Floats) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    middle = (start[0] + end[0]) / 2
    curve = Path([start, (middle, start[1]), (middle, end[1]), end], [Path.MOVETO, *[Path.CURVE4] * 3])
    ax.add_patch(PathPatch(curve, color=tuple(colour), fill=False, alpha=0.75))
    if end[0] > 0:
        ax.plot(*end, marker=">", markersize=5, color="#545b6b")
