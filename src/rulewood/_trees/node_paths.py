"""The conditions that lead to each node."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rulewood._columns import conditions
from rulewood._trees.features import Feature
from rulewood._trees.tree import Model


@dataclass(frozen=True)
class Condition:
    """The value is `missing`, or among `labels`, or in an interval whose open end is None."""

    feature: Feature
    missing: bool = False
    labels: tuple[str, ...] = ()
    above: float | None = None
    up_to: float | None = None

    @cached_property
    def text(self) -> str:
        if self.missing:
            return conditions.is_missing(self.feature.name)
        if self.feature.numeric:
            return conditions.interval(self.feature.name, self.above, self.up_to)
        return conditions.one_of(self.feature.name, self.labels)

    def within(self, earlier: "Condition | None") -> "Condition":
        """Both conditions as one. A later split divides the earlier's rows, so it is the tighter."""
        if earlier is None or not self.feature.numeric or self.missing:
            return self
        above = earlier.above if self.above is None else self.above
        return Condition(self.feature, above=above, up_to=earlier.up_to if self.up_to is None else self.up_to)


def branch_conditions(model: Model) -> list[Condition]:
    """The condition on the branch into each node but the root."""
    tree = model.tree
    keys: list[list[int]] = [[] for _ in range(len(tree))]
    for key, child in zip(tree.route_keys.tolist(), tree.route_children.tolist(), strict=True):
        keys[child].append(key)
    parents = tree.parent[1:]
    splits = zip(tree.column[parents].tolist(), tree.threshold[parents].tolist(), keys[1:], strict=True)
    return [_condition(model.features[column], threshold, own) for column, threshold, own in splits]


def paths(model: Model) -> Iterator[tuple[int, dict[int, Condition]]]:
    """Each node in order, with the one condition on each column that its path amounts to."""
    tree = model.tree
    trail: list[dict[int, Condition]] = [{}]
    yield 0, trail[0]
    steps = zip(
        tree.depth[1:].tolist(), tree.column[tree.parent[1:]].tolist(), branch_conditions(model), strict=True
    )
    for node, (depth, column, condition) in enumerate(steps, 1):
        above = trail[depth - 1]
        trail[depth:] = [{**above, column: condition.within(above.get(column))}]
        yield node, trail[depth]


def _condition(feature: Feature, threshold: float, keys: list[int]) -> Condition:
    if keys == [feature.missing_key]:
        return Condition(feature, missing=True)
    if not feature.numeric:
        return Condition(feature, labels=tuple(feature.labels[key] for key in keys))
    return Condition(feature, above=threshold) if keys[0] else Condition(feature, up_to=threshold)
