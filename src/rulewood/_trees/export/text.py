"""A model as indented text and as a Graphviz graph, and an equation as a person reads it."""

import math

from rulewood._columns.kinds import number_text
from rulewood._results.notation import printable
from rulewood._runtime.errors import InputError, option
from rulewood._trees.models import Committee, Fitted, LinearModel, Model, RuleList, branch_conditions

_PREVIEW_LINES = 100

_DAY = 86_400
_LEAST_DIGITS = 3


def to_text(model: Fitted, max_depth: int | None = None) -> str:
    if isinstance(model, Committee):
        return "\n\n".join(f"{title}\n{to_text(member, max_depth)}" for title, member in _titled(model))
    if isinstance(model, RuleList):
        if max_depth is not None:
            raise InputError(f"a list of rules has no levels to leave out. Omit {option('max_depth')}.")
        tests = [
            " and ".join(
                printable(f"({each.text})" if each.or_missing and len(rule) > 1 else each.text)
                for each in rule
            )
            for rule in model.rules
        ]
        starts = [f"{'else if' if at else 'if'} {test}" for at, test in enumerate(tests)]
        starts.append("else" if tests else "always")
        return "\n".join(f"{start}: {outcome(model, at)}" for at, start in enumerate(starts))
    tree = model.tree
    if len(tree) == 1 or max_depth == 0:
        return _full_outcome(model, 0)
    lines = []
    depths = tree.depth.tolist()
    for node, condition in enumerate(branch_conditions(model), 1):
        if max_depth is not None and depths[node] > max_depth:
            continue
        line = "|   " * (depths[node] - 1) + printable(condition.text)
        if tree.is_leaf[node]:
            line += f": {_full_outcome(model, node)}"
        elif depths[node] == max_depth:
            line += f": {_full_outcome(model, node)} ..."
        lines.append(line)
    return "\n".join(lines)


def preview(model: Fitted) -> str:
    """The top of a large model, and a line on what is left out."""
    if isinstance(model, Committee):
        note = f"(the first of {len(model.members)} trees; to_text() gives them all)"
        return f"{preview(model.members[0])}\n{note}"
    if isinstance(model, RuleList):
        *lines, default = to_text(model).split("\n")
        if len(lines) > _PREVIEW_LINES:
            lines[_PREVIEW_LINES:] = [f"({_PREVIEW_LINES} of {len(lines):,} rules; to_text() gives them all)"]
        return "\n".join([*lines, default])
    tree = model.tree
    if len(tree) <= _PREVIEW_LINES + 1:
        return to_text(model)
    depth = max(int(sorted(tree.depth.tolist())[_PREVIEW_LINES + 1]) - 1, 1)
    lines = to_text(model, depth).split("\n")[:_PREVIEW_LINES]
    return "\n".join([*lines, f"({len(lines)} of {len(tree) - 1:,} branches; to_text() gives them all)"])


def to_dot(model: Fitted) -> str:
    lines = ["digraph tree {", '  node [shape=box, fontname="Helvetica"];', '  edge [fontname="Helvetica"];']
    if isinstance(model, Committee):
        first = 0
        for title, member in _titled(model):
            lines += [
                f"  subgraph cluster_{first} {{",
                f'  label="{title}";',
                *_tree_graph(member, first),
                "  }",
            ]
            first += len(member.tree)
    elif isinstance(model, RuleList):
        lines += _rule_graph(model)
    else:
        lines += _tree_graph(model, 0)
    return "\n".join([*lines, "}"])


def outcome(model: Model | RuleList, at: int) -> str:
    """Of a node or rule: `yes (5/1)` for 5 rows of which 1 is of another class; `46.25 (4, std 3.49)`."""
    if model.classes is not None:
        weight, agreeing = class_weights(model, at)
        errors = _amount(weight - agreeing)
        label = printable(model.class_labels[model.labels[at]])
        return f"{label} ({_amount(weight)}{'' if errors == '0' else '/' + errors})"
    assert isinstance(model, Model)
    mean = float(model.tree.mean[at])
    # A large mean, such as a timestamp, keeps the digits in which leaves differ.
    shown = number_text(round(mean, 2)) if abs(mean) >= 1000 else f"{mean:.5g}"
    return f"{shown} ({_amount(model.tree.weight[at])}, std {model.tree.impurity[at]:.3g})"


def class_weights(model: Model | RuleList, at: int) -> tuple[float, float]:
    """The training weight of a node or rule, and of the class that it predicts."""
    if isinstance(model, RuleList):
        return float(model.class_weights[at].sum()), float(model.class_weights[at, model.labels[at]])
    tree = model.tree
    cells = slice(tree.cell_offsets[at], tree.cell_offsets[at + 1])
    return float(tree.weight[at]), float(
        tree.cell_weights[cells][tree.cell_labels[cells] == model.labels[at]].sum()
    )


def fit_counts(model: LinearModel, node: int) -> str:
    return f"({_amount(model.tree.weight[node])}, RMSE {model.equations.residual_std[node]:.3g})"


def _full_outcome(model: Model, node: int) -> str:
    if isinstance(model, LinearModel):
        return f"{printable(equation_text(model, node))} {fit_counts(model, node)}"
    return outcome(model, node)


def _titled(model: Committee) -> list[tuple[str, Model]]:
    return [
        (f"Tree {number} of {len(model.members)}", member) for number, member in enumerate(model.members, 1)
    ]


def _tree_graph(model: Model, first: int) -> list[str]:
    """Its nodes are numbered from `first`."""
    tree, lines = model.tree, []
    for node, column in enumerate(tree.column.tolist()):
        if column >= 0:
            lines.append(f"  {first + node} [{_label(model.features[column].name, outcome(model, node))}];")
        elif isinstance(model, LinearModel):
            lines.append(_leaf(first + node, *equation_parts(model, node), fit_counts(model, node)))
        else:
            lines.append(_leaf(first + node, outcome(model, node)))
    for node, condition in enumerate(branch_conditions(model), 1):
        lines.append(f"  {first + tree.parent[node]} -> {first + node} [{_label(condition.text)}];")
    return lines


def _rule_graph(model: RuleList) -> list[str]:
    lines = []
    for at, rule in enumerate(model.rules):
        node = 2 * at
        lines += [
            f"  {node} [{_label(*(condition.text for condition in rule))}];",
            _leaf(node + 1, outcome(model, at)),
        ]
        lines += [f'  {node} -> {node + 1} [label="all hold"];', f'  {node} -> {node + 2} [label="else"];']
    return [*lines, _leaf(2 * len(model.rules), outcome(model, len(model.rules)))]


def _leaf(node: int, *lines: str) -> str:
    return f'  {node} [{_label(*lines)}, style="rounded,filled"];'


def _label(*lines: str) -> str:
    # Graphviz reads backslash escapes and HTML entities even inside quotes.
    escaped = (
        printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return 'label="' + "\\n".join(escaped) + '"'


def _amount(weight: float) -> str:
    return number_text(round(float(weight), 2))


def equation_parts(model: LinearModel, node: int) -> list[str]:
    """`12.5`, `+ 0.31*age`, `- 2*[sex=F]`: rounded by no more than a hundredth of the error, each."""
    tolerance = max(model.equations.residual_std[node] / 100, model.tree.impurity[node] / 1e6)
    constant, parts = float(model.equations.level[node]), []
    for term in model.terms(node):
        feature = model.features[term.column]
        if term.condition is not None:
            coefficient, name = _rounded(term.coefficient, tolerance), f"[{term.condition.text}]"
        else:
            unit = _DAY if feature.dated else 1
            origin = term.centre // _DAY * _DAY if feature.dated else 0
            coefficient = _rounded(
                term.coefficient * unit, tolerance * unit / max(term.high / 4 - term.low / 4, 1e-300)
            )
            name = f"days({feature.name} - {feature.cut_text(origin)})" if feature.dated else feature.name
            # The rounded line still passes through the node's means.
            constant -= coefficient * (term.centre - origin) / unit
        parts.append(f"{'-' if coefficient < 0 else '+'} {number_text(abs(coefficient))}*{name}")
    return [number_text(0 if abs(constant) < tolerance else _rounded(constant, tolerance)), *parts]


def equation_text(model: LinearModel, node: int) -> str:
    return " ".join([model.target, "=", *equation_parts(model, node)])


def _rounded(value: float, tolerance: float) -> float:
    tries = (float(f"{value:.{digits}g}") for digits in range(_LEAST_DIGITS, 16))
    return next((near for near in tries if math.isclose(near, value, rel_tol=0, abs_tol=tolerance)), value)
