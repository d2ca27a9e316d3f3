"""A decision tree from left to right: a row per leaf and a column per level, so nothing overlaps."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from rulewood._export.format_cells import short_number
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.validation import check_integer
from rulewood.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 150
_MOST_LEVELS = 24
# Lengths are in points.
_BOX, _ROW, _PADDING, _GAP, _MARGIN = 27, 32, 6, 20, 8
_SMALLEST_FONT = 4


@dataclass
class _Box:
    lines: tuple[str, str]
    depth: int
    prediction: Any
    leaf: bool
    children: list["_Box"] = field(default_factory=list)
    y: float = 0


def tree(model: Any, *, max_depth: int | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw a fitted tree from left to right, and return the axes.

    A box gives the condition that leads to it, then the prediction with the training rows that agree
    (in regression, the rows and their standard deviation). Leaves are coloured by their prediction.

    Levels below `max_depth` are left out, and so are those that would take the picture past 150 rows
    or 24 levels; a box that hides more ends in an ellipsis. Without `ax` the figure is as large as the
    tree needs; on your own axes the text shrinks to fit, with a warning if it cannot be read.
    """
    if not hasattr(model, "node_table") or isinstance(model, type):
        raise InputError(f"expected a fitted rulewood tree, not {type(model).__name__}.")
    nodes = model.node_table()
    deepest = _MOST_LEVELS if max_depth is None else check_integer("max_depth", max_depth, least=0)
    boxes = _boxes(nodes.take(_drawn_nodes(nodes, min(deepest, _MOST_LEVELS))))
    note = f"{len(boxes):,} of {len(nodes):,} nodes" if len(boxes) < len(nodes) else ""
    height = _ROW * _stack(boxes) + 2 * _MARGIN + (_BOX / 2 if note else 0)
    widths = _level_widths(boxes)
    lefts = _MARGIN + np.cumsum(widths + _GAP) - (widths + _GAP)
    ax, font_size = _fitted_axes(ax, lefts[-1] + widths[-1] + _MARGIN, height)
    fills = _fills([box.prediction for box in boxes if box.leaf], regression="std" in nodes.column_names)
    for box in boxes:
        fill = fills[box.prediction] if box.leaf else "#f3f4f7"
        _draw(ax, box, (lefts[box.depth], widths[box.depth]), fill, font_size)
    if note:
        ax.text(_MARGIN, height - _MARGIN, note, fontsize=font_size, color="#545b6b")
    return ax


def _drawn_nodes(nodes: pa.Table, deepest: int) -> np.ndarray:
    """Whole levels from the root down, as many as fit; of a root with too many branches, the largest."""
    depth, leaf = np.asarray(nodes["depth"]), np.asarray(nodes["leaf"])
    per_level = np.bincount(depth)
    leaves = np.bincount(depth[leaf], minlength=len(per_level))
    rows = per_level + np.cumsum(leaves) - leaves
    fitting = int(np.count_nonzero(rows <= _MOST_ROWS)) - 1
    if fitting or not deepest:
        return np.flatnonzero(depth <= min(fitting, deepest))
    branches = np.flatnonzero(depth == 1)
    largest = np.argsort(-np.asarray(nodes["count"])[branches], kind="stable")[:_MOST_ROWS]
    return np.append(0, np.sort(branches[largest]))


def _boxes(nodes: pa.Table) -> list[_Box]:
    """The root first, and each box before its children."""
    boxes: dict[int, _Box] = {}
    for node in nodes.to_pylist():
        condition = "all rows" if node["parent"] is None else canvas.label(node["condition"], 48)
        box = boxes[node["node"]] = _Box(
            (condition, _outcome(node)), node["depth"], node["prediction"], node["leaf"]
        )
        if node["parent"] is not None:
            boxes[node["parent"]].children.append(box)
    for box in boxes.values():
        if not (box.leaf or box.children):
            box.lines = (box.lines[0], f"{box.lines[1]} …")
    return list(boxes.values())


def _outcome(node: dict[str, Any]) -> str:
    if "std" in node:
        spread = f", std {_rounded(node['std'])}" if node["count"] else ""
        return f"{_rounded(node['prediction'])} (n = {_weight(node['count'])}{spread})"
    agreeing = max(count for name, count in node.items() if name.startswith("count_"))
    return f"{canvas.label(node['prediction'], 30)} ({_weight(agreeing)} of {_weight(node['count'])})"


def _rounded(value: float) -> str:
    return f"{float(short_number(value)):.15g}"


def _weight(rows: float) -> str:
    return f"{rows:,.0f}" if rows >= 100 else f"{rows:.3g}"


def _stack(boxes: list[_Box]) -> int:
    """Gives each end its own row, in depth-first order, and centres each parent; returns the rows."""
    rows, waiting = 0, [boxes[0]]
    while waiting:
        box = waiting.pop()
        waiting += reversed(box.children)
        if not box.children:
            box.y, rows = _MARGIN + _ROW * (rows + 0.5), rows + 1
    for box in reversed(boxes):
        if box.children:
            box.y = (box.children[0].y + box.children[-1].y) / 2
    return rows


def _level_widths(boxes: list[_Box]) -> np.ndarray:
    measure = canvas.library("textpath").text_to_path.get_text_width_height_descent
    font = canvas.library("font_manager").FontProperties
    fonts = [font(size=canvas.FONT_SIZE, weight=weight) for weight in ("bold", "normal")]
    widths = np.zeros(max(box.depth for box in boxes) + 1)
    for box in boxes:
        lengths = (measure(line, face, False)[0] for line, face in zip(box.lines, fonts, strict=True))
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


def _fills(predictions: list[Any], *, regression: bool) -> dict[Any, Any]:
    """A pale colour for each prediction."""
    from matplotlib import cm, colormaps, colors

    if regression:
        tones = cm.ScalarMappable(cmap="Blues").to_rgba(np.array(predictions), alpha=0.5)
        return dict(zip(predictions, map(tuple, tones), strict=True))
    classes = [name for name, _ in Counter(predictions).most_common()]
    palette = canvas.PALETTE[:-1] if len(classes) < len(canvas.PALETTE) else colormaps["tab20"](range(20))
    return {
        name: colors.to_rgba(palette[at] if at < len(palette) else "white", 0.35)
        for at, name in enumerate(classes)
    }


def _draw(ax: "Axes", box: _Box, span: tuple[float, float], fill: Any, font_size: float) -> None:
    left, width = span
    outline = {"boxstyle": "round,pad=0,rounding_size=4", "linewidth": 0.6, "edgecolor": "#8a90a0"}
    corner = (left, box.y - _BOX / 2)
    ax.add_patch(canvas.library("patches").FancyBboxPatch(corner, width, _BOX, facecolor=fill, **outline))
    for line, shift, weight in zip(box.lines, (-2.5, 9), ("bold", "normal"), strict=True):
        ax.text(left + _PADDING, box.y + shift, line, fontsize=font_size, weight=weight, **canvas.AS_TYPED)
    right = left + width
    for child in box.children:
        xs = right + _GAP * np.array([0, 0.5, 0.5, 1])
        ax.plot(xs, [box.y, box.y, child.y, child.y], color="#8a90a0", linewidth=0.9)
