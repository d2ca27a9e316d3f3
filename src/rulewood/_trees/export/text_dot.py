"""A tree as indented text, and as a Graphviz graph."""

from rulewood._columns.conditions import number_text
from rulewood._export.format_cells import printable
from rulewood._trees.node_paths import branch_conditions
from rulewood._trees.tree import Model


def to_text(model: Model, max_depth: int | None = None) -> str:
    tree = model.tree
    if len(tree) == 1 or max_depth == 0:
        return _verdict(model, 0)
    lines = []
    depths = tree.depth.tolist()
    for node, condition in enumerate(branch_conditions(model), 1):
        if max_depth is not None and depths[node] > max_depth:
            continue
        line = "|   " * (depths[node] - 1) + printable(condition.text)
        if tree.is_leaf[node]:
            line += f": {_verdict(model, node)}"
        elif depths[node] == max_depth:
            line += f": {_verdict(model, node)} ..."
        lines.append(line)
    return "\n".join(lines)


def preview(model: Model, most_lines: int = 100) -> str:
    """As many whole levels as fit, and a line on what is left out."""
    tree = model.tree
    if len(tree) <= most_lines + 1:
        return to_text(model)
    depth = max(int(sorted(tree.depth.tolist())[most_lines + 1]) - 1, 1)
    lines = to_text(model, depth).split("\n")[:most_lines]
    return "\n".join([*lines, f"({len(lines)} of {len(tree) - 1:,} branches; to_text() gives them all)"])


def to_dot(model: Model) -> str:
    tree = model.tree
    lines = ["digraph tree {", '  node [shape=box, fontname="Helvetica"];', '  edge [fontname="Helvetica"];']
    for node, column in enumerate(tree.column.tolist()):
        if column < 0:
            lines.append(f'  {node} [label="{_dot(_verdict(model, node))}", style="rounded,filled"];')
        else:
            label = f"{_dot(model.features[column].name)}\\n{_dot(_verdict(model, node))}"
            lines.append(f'  {node} [label="{label}"];')
    for node, condition in enumerate(branch_conditions(model), 1):
        lines.append(f'  {tree.parent[node]} -> {node} [label="{_dot(condition.text)}"];')
    return "\n".join([*lines, "}"])


def _verdict(model: Model, node: int) -> str:
    """`yes (5/1)` for 5 rows of which 1 is of another class; `46.25 (4, std 3.49)` for numbers."""
    tree = model.tree
    weight, std = tree.weight[node], tree.impurity[node]
    if model.classes is None:
        mean = float(tree.mean[node])
        # A large mean, such as a timestamp, keeps the digits in which leaves differ.
        shown = number_text(round(mean, 2)) if abs(mean) >= 1000 else f"{mean:.5g}"
        return f"{shown} ({_amount(weight)}, std {std:.3g})"
    errors = _amount(weight - tree.cell_weights[tree.best_cell[node]])
    label = printable(model.class_labels[tree.best_label[node]])
    return f"{label} ({_amount(weight)}{'' if errors == '0' else '/' + errors})"


def _amount(weight: float) -> str:
    return number_text(round(float(weight), 2))


def _dot(text: str) -> str:
    # Graphviz reads backslash escapes and HTML entities even inside quotes.
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
