"""A decision tree from left to right: a row per leaf and a column per level, so nothing overlaps."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.validation import check_integer
from rulewood._trees.learner import Learner
from rulewood.plot import _canvas as canvas
from rulewood.plot._tree_boxes import Box, boxes_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Lengths are in points.
_LINE, _BORDER, _SPACE, _PADDING, _GAP, _MARGIN = 11.5, 2, 5, 6, 20, 8
_SMALLEST_FONT = 4
_PALEST, _DEEPEST = 0.08, 0.6


def tree(model: Any, *, max_depth: int | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw a fitted tree, or a list of rules, from left to right.

    A box gives the condition that leads to it, then its prediction and counts as `to_text` does. A leaf has
    its class's colour, and the purer it is, the deeper. In regression a higher mean is deeper. Of a
    committee, the first tree is drawn.

    Parameters
    ----------
    model : estimator
        Any fitted rulewood estimator.
    max_depth : int, optional
        The most levels to draw. Levels past 150 rows or 24 columns are left out anyway; a box that hides
        more ends in an ellipsis.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The text shrinks to fit, with a warning if it cannot be read. By default the figure is
        as large as the tree needs.

    Returns
    -------
    matplotlib.axes.Axes
        The picture's axes.

    Examples
    --------
    >>> import rulewood as rw
    >>> model = rw.ID3Classifier().fit({"heat": [20, 22, 30, 31]}, ["go", "go", "stay", "stay"])
    >>> rw.plot.tree(model).figure.savefig("tree.png")
    """
    if not isinstance(model, Learner):
        raise InputError(f"expected a fitted rulewood tree, not {type(model).__name__}.")
    boxes, note = boxes_of(
        model._fitted(), None if max_depth is None else check_integer("max_depth", max_depth, least=0)
    )
    height = _stack(boxes) + _MARGIN + (_LINE + _BORDER if note else 0)
    widths = _level_widths(boxes)
    lefts = _MARGIN + np.cumsum(widths + _GAP) - (widths + _GAP)
    ax, font_size = _fitted_axes(ax, lefts[-1] + widths[-1] + _MARGIN, height)
    for box, fill in zip(boxes, _fills(boxes), strict=True):
        _draw(ax, box, (lefts[box.depth], widths[box.depth]), fill, font_size)
    if note:
        ax.text(_MARGIN, height - _MARGIN, note, fontsize=font_size, color="#545b6b")
    return ax


def _height(box: Box) -> float:
    return _LINE * len(box.lines) + 2 * _BORDER


def _stack(boxes: list[Box]) -> float:
    """Gives each end its own row, in depth-first order, and centres each parent; returns the bottom."""
    bottom, waiting = float(_MARGIN), [boxes[0]]
    while waiting:
        box = waiting.pop()
        waiting += reversed(box.children)
        if not box.children:
            box.y, bottom = bottom + (_height(box) + _SPACE) / 2, bottom + _height(box) + _SPACE
    for box in reversed(boxes):
        if box.children:
            box.y = (box.children[0].y + box.children[-1].y) / 2
    return bottom


def _level_widths(boxes: list[Box]) -> np.ndarray:
    measure = canvas.library("textpath").text_to_path.get_text_width_height_descent
    font = canvas.library("font_manager").FontProperties
    fonts = [font(size=canvas.FONT_SIZE, weight=weight) for weight in ("bold", "normal")]
    widths = np.zeros(max(box.depth for box in boxes) + 1)
    for box in boxes:
        lengths = (measure(line, fonts[at >= box.n_bold], False)[0] for at, line in enumerate(box.lines))
        widths[box.depth] = max(widths[box.depth], *lengths)
    # Hinting makes small text a little wider than its outline.
    return 1.06 * widths + 2 * _PADDING


def _fitted_axes(ax: "Axes | None", width: float, height: float) -> tuple["Axes", float]:
    """Axes whose unit is one point of the layout, and the size of text that fits them."""
    own, ax = ax is None, canvas.axes(ax, width / 72, height / 72)
    if own:
        ax.figure.set_layout_engine("none")  # type: ignore[union-attr]
        ax.set_position((0, 0, 1, 1))
    room = np.array(ax.get_window_extent().size) * 72 / ax.figure.dpi
    zoom = min(room[0] / width, room[1] / height, 1.5)
    if zoom * canvas.FONT_SIZE < _SMALLEST_FONT:
        warn(
            f"this tree needs {width / 72:.0f} by {height / 72:.0f} inches to be read. "
            "Give larger axes, a max_depth, or no ax."
        )
    spare = (room / zoom - (width, height)) / 2
    ax.set(xlim=(-spare[0], width + spare[0]), ylim=(height + spare[1], -spare[1]))
    ax.set_axis_off()
    return ax, zoom * canvas.FONT_SIZE


def _fills(boxes: list[Box]) -> list[Any]:
    from matplotlib import colormaps, colors

    classes = [
        label for label, _ in Counter(box.label for box in boxes if box.shade is not None).most_common()
    ]
    palette = canvas.PALETTE[:-1] if len(classes) < len(canvas.PALETTE) else colormaps["tab20"](range(20))
    hues = dict(zip(classes, palette, strict=False))
    return [
        "#f3f4f7"
        if box.shade is None
        else colors.to_rgba(hues.get(box.label, canvas.GREY), _PALEST + (_DEEPEST - _PALEST) * box.shade)
        for box in boxes
    ]


def _draw(ax: "Axes", box: Box, span: tuple[float, float], fill: Any, font_size: float) -> None:
    left, width = span
    outline = {"boxstyle": "round,pad=0,rounding_size=4", "linewidth": 0.6, "edgecolor": "#8a90a0"}
    top = box.y - _height(box) / 2
    ax.add_patch(
        canvas.library("patches").FancyBboxPatch((left, top), width, _height(box), facecolor=fill, **outline)
    )
    for at, line in enumerate(box.lines):
        weight = "bold" if at < box.n_bold else "normal"
        ax.text(
            left + _PADDING,
            top + _LINE * (at + 1) - 0.5,
            line,
            fontsize=font_size,
            weight=weight,
            **canvas.AS_TYPED,
        )
    right = left + width
    for child in box.children:
        xs = right + _GAP * np.array([0, 0.5, 0.5, 1])
        ax.plot(xs, [box.y, box.y, child.y, child.y], color="#8a90a0", linewidth=0.9)
