"""Rules as a graph in three columns: antecedent items, rules, consequent items."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Floats
from rulewood._runtime.validation import check_integer
from rulewood._transactions.vocabulary import Item
from rulewood.plot import _canvas as canvas
from rulewood.plot._scales import highest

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
