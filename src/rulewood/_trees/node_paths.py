"""The conditions that lead to each node."""

import math
from collections.abc import Iterator

from rulewood._trees.conditions import Condition
from rulewood._trees.features import Feature
from rulewood._trees.tree import Model, Tree


def branch_conditions(model: Model) -> list[Condition]:
    """The condition on the branch into each node but the root."""
    tree = model.tree
    keys: list[list[int]] = [[] for _ in range(len(tree))]
    for key, child in zip(tree.route_keys.tolist(), tree.route_children.tolist(), strict=True):
        keys[child].append(key)
    parents = tree.parent[1:]
    splits = zip(tree.column[parents].tolist(), tree.threshold[parents].tolist(), keys[1:], strict=True)
    return [_condition(column, model.features[column], threshold, own) for column, threshold, own in splits]


def branches(tree: Tree) -> list[list[int]]:
    """Each node's children, in order."""
    children: list[list[int]] = [[] for _ in range(len(tree))]
    for node, parent in enumerate(tree.parent[1:].tolist(), 1):
        children[parent].append(node)
    return children


def paths(model: Model) -> Iterator[tuple[int, dict[int, Condition]]]:
    """Each node in order, with the one condition on each column that its path amounts to."""
    by_depth: list[dict[int, Condition]] = [{}]
    yield 0, by_depth[0]
    steps = zip(model.tree.depth[1:].tolist(), branch_conditions(model), strict=True)
    for node, (depth, condition) in enumerate(steps, 1):
        above, column = by_depth[depth - 1], condition.column
        by_depth[depth:] = [{**above, column: condition & above[column] if column in above else condition}]
        yield node, by_depth[depth]


def _condition(column: int, feature: Feature, threshold: float, keys: list[int]) -> Condition:
    or_missing = keys[-1] == feature.missing_key
    known = keys[:-1] if or_missing else keys
    if not known:
        return Condition(column, feature, "missing")
    if not feature.numeric:
        return Condition(column, feature, "in", tuple(known), or_missing)
    if threshold == math.inf and not known[0]:
        return Condition(column, feature, "known", None, or_missing)
    return Condition(column, feature, ">" if known[0] else "<=", threshold, or_missing)
