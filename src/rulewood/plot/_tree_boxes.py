"""What the boxes in the picture of a tree or a list of rules say."""

from dataclasses import dataclass, field

import numpy as np

from rulewood._runtime.arrays import Counts
from rulewood._runtime.errors import InputError, option
from rulewood._trees.export.text import class_weights, equation_parts, fit_counts, outcome
from rulewood._trees.models import Committee, LinearModel, Model, RuleList, Schema, Tree, branch_conditions
from rulewood.plot import _canvas as canvas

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
