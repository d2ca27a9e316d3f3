"""A tree as one SQL expression."""

import math

from rulewood._columns.conditions import value_label
from rulewood._runtime.errors import LimitError
from rulewood._trees.conditions import Condition
from rulewood._trees.node_paths import paths
from rulewood._trees.tree import Model

# SQLite refuses an expression more than 1,000 deep, and each level adds at most one AND.
MOST_DEPTH = 500


def to_sql(model: Model) -> str:
    """A node's own WHEN follows those of its branches, and so takes the rows that no branch does."""
    tree = model.tree
    if (depth := int(tree.depth.max())) > MOST_DEPTH:
        raise LimitError(
            f"this tree is {depth:,} levels deep, and to_sql takes {MOST_DEPTH}. Fit it with max_depth."
        )
    results = [_literal(prediction) for prediction in model.predictions.tolist()]
    lines: list[str] = []
    waiting: list[str] = []
    for node, path in paths(model):
        lines += reversed(waiting[tree.depth[node] :])
        test = " AND ".join(map(_test, path.values()))
        needed = node and (tree.is_leaf[node] or results[node] != results[tree.parent[node]])
        waiting[tree.depth[node] :] = [f"  WHEN {test} THEN {results[node]}\n" if needed else ""]
    body = "".join([*lines, *reversed(waiting)]) or f"  WHEN 1 = 1 THEN {results[0]}\n"
    return f"CASE\n{body}  ELSE {results[0]}\nEND"


def _test(condition: Condition) -> str:
    feature = condition.feature
    name = '"' + feature.name.replace('"', '""') + '"'
    if condition.missing:
        return f"{name} IS NULL"
    if condition.operator == "known":
        return f"{name} IS NOT NULL"
    if feature.numeric:
        bounds = ((">", condition.above), ("<=", condition.up_to))
        return " AND ".join(f"{name} {sign} {_literal(bound)}" for sign, bound in bounds if bound is not None)
    values = [_category(feature.kind, label) for label in condition.labels]
    if feature.kind == "date":
        # SQLite keeps dates as text, and midnight is written both ways.
        values += [_literal(f"{label} 00:00:00") for label in condition.labels if " " not in label]
    return f"{name} = {values[0]}" if len(values) == 1 else f"{name} IN ({', '.join(values)})"


def _category(kind: str, label: str) -> str:
    if kind == "code":
        return _literal(int(label) if label.removeprefix("-").isdecimal() else float(label))
    return _literal(label == "True" if kind == "boolean" else label)


def _literal(value: object) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float) and math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    if isinstance(value, int | float):
        return repr(value)
    return "'" + value_label(value).replace("'", "''") + "'"
