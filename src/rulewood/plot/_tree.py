"""A decision tree from left to right: a row per leaf and a column per level, so nothing overlaps."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from rulewood._runtime.arrays import Counts
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.validation import check_integer
from rulewood._trees.export.text import class_weights, equation_parts, fit_counts, outcome
from rulewood._trees.learner import Learner
from rulewood._trees.models import Committee, LinearModel, Model, RuleList, Schema, Tree, branch_conditions
from rulewood.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Lengths are in points.
_LINE, _BORDER, _SPACE, _PADDING, _GAP, _MARGIN = 11.5, 2, 5, 6, 20, 8
_SMALLEST_FONT = 4
_PALEST, _DEEPEST = 0.08, 0.6
_MOST_ROWS = 150
_MOST_LEVELS = 24
_LINE_CHARACTERS = 60


@dataclass
class Box:
    """The first `n_bold` lines are conditions. A leaf has a `shade` from 0 to 1 of its `label`'s colour."""

    lines: list[str]
    depth: int
    n_bold: int = 1
    label: int = 0
    shade: float | None = None
    children: list["Box"] = field(default_factory=list)
    y: float = 0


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
    from rulewood.plot._scaled_text import ScaledText

    left, width = span
    outline = {"boxstyle": "round,pad=0,rounding_size=4", "linewidth": 0.6, "edgecolor": "#8a90a0"}
    top = box.y - _height(box) / 2
    ax.add_patch(
        canvas.library("patches").FancyBboxPatch((left, top), width, _height(box), facecolor=fill, **outline)
    )
    for at, line in enumerate(box.lines):
        weight = "bold" if at < box.n_bold else "normal"
        baseline = top + _LINE * (at + 1) - 0.5
        ScaledText(ax, left + _PADDING, baseline, line, fontsize=font_size, weight=weight, **canvas.AS_TYPED)
    right = left + width
    for child in box.children:
        xs = right + _GAP * np.array([0, 0.5, 0.5, 1])
        ax.plot(xs, [box.y, box.y, child.y, child.y], color="#8a90a0", linewidth=0.9)


def boxes_of(model: Schema, max_depth: int | None) -> tuple[list[Box], str]:
    """The root first and each box before its children, and a note on what is left out."""
    if isinstance(model, Committee):
        boxes, note = boxes_of(model.members[0], max_depth)
        return boxes, "; ".join(filter(None, [f"tree 1 of {len(model.members)}", note]))
    if isinstance(model, RuleList):
        if max_depth is not None:
            raise InputError(f"a list of rules has no levels to leave out. Omit {option('max_depth')}.")
        return _rule_boxes(model)
    assert isinstance(model, Model)
    nodes = _drawn_nodes(model.tree, _MOST_LEVELS if max_depth is None else min(max_depth, _MOST_LEVELS))
    note = f"{len(nodes):,} of {len(model.tree):,} nodes" if len(nodes) < len(model.tree) else ""
    return _tree_boxes(model, nodes), note


def _drawn_nodes(tree: Tree, deepest: int) -> Counts:
    """Whole levels from the root down, as many as fit; of a root with too many branches, the largest."""
    per_level = np.bincount(tree.depth)
    leaves = np.bincount(tree.depth[tree.is_leaf], minlength=len(per_level))
    rows = per_level + np.cumsum(leaves) - leaves
    fitting = int(np.count_nonzero(rows <= _MOST_ROWS)) - 1
    if fitting or not deepest:
        return np.flatnonzero(tree.depth <= min(fitting, deepest))
    branches = np.flatnonzero(tree.depth == 1)
    largest = np.argsort(-tree.weight[branches], kind="stable")[:_MOST_ROWS]
    return np.append(0, np.sort(branches[largest]))


def _tree_boxes(model: Model, nodes: Counts) -> list[Box]:
    tree, conditions, boxes = model.tree, branch_conditions(model), dict[int, Box]()
    for node in nodes.tolist():
        condition = canvas.label(conditions[node - 1].text, 48) if node else "all rows"
        box = boxes[node] = Box([condition, *_outcome_lines(model, node)], int(tree.depth[node]))
        if tree.is_leaf[node]:
            box.label, box.shade = _colour(model, node)
        if node:
            boxes[tree.parent[node]].children.append(box)
    for box in boxes.values():
        if box.shade is None and not box.children:
            box.lines[-1] += " …"
    return list(boxes.values())


def _rule_boxes(model: RuleList) -> tuple[list[Box], str]:
    n_rules = len(model.rules)
    root = Box(["all rows", "take the first that holds"], 0)
    for at in [*range(min(n_rules, _MOST_ROWS)), n_rules]:
        texts = [condition.text for condition in model.rules[at]] if at < n_rules else []
        words = [f"{'and' if place else f'{at + 1}.'} {text}" for place, text in enumerate(texts)]
        lines = _wrapped(words or ["else"])
        root.children.append(Box([*lines, *_outcome_lines(model, at)], 1, len(lines), *_colour(model, at)))
    return [root, *root.children], f"{_MOST_ROWS} of {n_rules:,} rules" if n_rules > _MOST_ROWS else ""


def _outcome_lines(model: Model | RuleList, at: int) -> list[str]:
    if isinstance(model, LinearModel) and model.tree.is_leaf[at]:
        return _wrapped([*equation_parts(model, at), fit_counts(model, at)])
    prediction, bracket, counts = outcome(model, at).rpartition(" (")
    return [canvas.label(prediction, 30) + bracket + counts]


def _colour(model: Model | RuleList, at: int) -> tuple[int, float]:
    """Purity runs from an even mix of the classes to one alone; a mean, from the lowest to the highest."""
    if isinstance(model, Model) and model.classes is None:
        halves = model.tree.mean / 2
        return 0, float((halves[at] - halves.min()) / (np.ptp(halves) or 1))
    (weight, agreeing), even = class_weights(model, at), 1 / max(len(model.class_labels), 2)
    return int(model.labels[at]), float(np.clip((agreeing / (weight or 1) - even) / (1 - even), 0, 1))


def _wrapped(parts: list[str]) -> list[str]:
    lines: list[str] = []
    for part in (canvas.label(part, _LINE_CHARACTERS) for part in parts):
        if lines and len(lines[-1]) + len(part) < _LINE_CHARACTERS:
            lines[-1] += f" {part}"
        else:
            lines.append(part)
    return lines
