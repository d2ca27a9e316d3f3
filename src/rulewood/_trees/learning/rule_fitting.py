"""A rule list from the paths of a tree, after Quinlan's C4.5rules."""

from collections.abc import Sequence

import numpy as np

from rulewood._kernels.trees.learning.subtrees import cheapest_subtree
from rulewood._runtime.arrays import Bools, Floats
from rulewood._runtime.job import Job
from rulewood._trees.conditions import Condition
from rulewood._trees.dataset import Dataset
from rulewood._trees.fitting import with_short_thresholds
from rulewood._trees.growing import Recipe
from rulewood._trees.learning.pruning import (
    SIGNIFICANT_BITS,
    grow_pruned,
    informative_leaves,
)
from rulewood._trees.learning.row_sets import RowSets
from rulewood._trees.learning.rule_selection import Rule, covering_order, shortened
from rulewood._trees.learning.smoothing import doubt_of, keeping_classes, prior_weight
from rulewood._trees.learning.weighting import reweighted, row_stress, unstressed
from rulewood._trees.models import Model, RuleList, branch_conditions
from rulewood._trees.predict import first_met

MOST_CANDIDATES = 2_000


def fit_rules(data: Dataset, recipe: Recipe, most: int | None, job: Job) -> RuleList:
    weights = reweighted(data, row_stress(data))
    model, error_rate, leaf_price = grow_pruned(data, weights, recipe, job)
    model = with_short_thresholds(model.pruned(_best_leaves(model, MOST_CANDIDATES))[0], data, job)
    conditions: dict[Condition, int] = {}
    paths = _paths(model, conditions)
    candidates = [paths[node] for node in np.flatnonzero(model.tree.is_leaf) if node]
    tree = model.tree
    sets = RowSets(data, weights, list(conditions), job)
    price = 0.5 + 1.5 * leaf_price
    totals = sets.covers.class_weights(sets.all)

    def select() -> list[Rule]:
        pools = [candidates]
        if most is not None:
            # A few rules do better from a small tree's paths, than as the survivors of many narrow ones.
            pools.append([paths[node] for node in np.flatnonzero(_best_leaves(model, 2 * most + 1)) if node])
        lists = [covering_order(pool, sets, job) for pool in pools]
        defaults = np.argsort(-totals, kind="stable")[:2].tolist()
        found = [shortened(each, label, sets, price, most, job) for each in lists for label in defaults]
        rules = min(found, key=lambda each: each.errors + price * len(each.rules)).rules
        coarse = [paths[node] for node in np.flatnonzero(informative_leaves(tree)) if node]
        return _with_informative(rules, coarse, sets)[:most]

    listed = list(conditions)
    rules = job.run(select, cost=len(candidates) * (1e5 + 200.0 * len(sets.all)))
    merged = tuple(_merged([listed[at] for at in rule.conditions]) for rule in rules)
    return _with_probabilities(merged, data, weights, error_rate, job)


def _best_leaves(model: Model, most: int) -> Bools:
    """The leaves of the largest pruning by errors that has no more than `most`."""
    tree = model.tree
    errors = tree.weight - tree.cell_weights[tree.best_cell]
    leaves, price = tree.is_leaf, 0.5
    while leaves.sum() > most:
        leaves, price = cheapest_subtree(tree.parent, errors + price), price * 1.2
    return leaves


def _paths(model: Model, conditions: dict[Condition, int]) -> list[Rule]:
    """The rule that leads to each node. `conditions` gains a position for each new one."""
    tree = model.tree
    labels, parents = tree.best_label.tolist(), tree.parent.tolist()
    paths = [Rule((), labels[0])]
    for node, condition in enumerate(branch_conditions(model), 1):
        position = conditions.setdefault(condition, len(conditions))
        paths.append(Rule((*paths[parents[node]].conditions, position), labels[node]))
    return paths


def _with_informative(rules: list[Rule], coarse: list[Rule], sets: RowSets) -> list[Rule]:
    """Where one class prevails, few rules save errors. Add those that say most about the probabilities."""
    rules, remaining, left = list(rules), sets.all, 0.0
    for rule in rules:
        met = sets.meeting(rule.conditions)
        left, remaining = left + _bits(sets.covers.class_weights(remaining & met)), remaining & ~met
    whole = _bits(sets.covers.class_weights(sets.all))
    while coarse:
        rest = sets.covers.class_weights(remaining)
        parts = [sets.covers.class_weights(remaining & sets.meeting(rule.conditions)) for rule in coarse]
        gains = [_bits(rest) - _bits(part) - _bits(rest - part) for part in parts]
        best = int(np.argmax(gains))
        if gains[best] < max(SIGNIFICANT_BITS, (whole - left - _bits(rest)) / 3):
            break
        rules.append(coarse[best])
        left, remaining = left + _bits(parts[best]), remaining & ~sets.meeting(coarse[best].conditions)
    return rules


def _bits(class_weights: Floats) -> float:
    present = class_weights[class_weights > 0]
    return float(present @ np.log2(present.sum() / present))


def _merged(conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    by_column: dict[int, Condition] = {}
    for each in conditions:
        by_column[each.column] = each & by_column[each.column] if each.column in by_column else each
    return tuple(by_column.values())


def _with_probabilities(
    rules: tuple[tuple[Condition, ...], ...],
    data: Dataset,
    weights: Floats | None,
    error_rate: float,
    job: Job,
) -> RuleList:
    """Each rule's probabilities come from the rows that it decides, shrunk towards the base rate."""
    first = first_met(rules, data.arrays.__getitem__, data.n_rows, job)
    cells, size = first * data.n_classes + data.targets.astype(np.int64), (len(rules) + 1) * data.n_classes
    real, stressed = (
        np.bincount(cells, each, size).reshape(-1, data.n_classes).astype(np.float64)
        for each in (data.weights, weights)
    )
    totals, decided = stressed.sum(axis=0), stressed.sum(axis=1, keepdims=True)
    base_rate, added = totals / totals.sum(), prior_weight(error_rate)
    tests = [
        (each.column, totals.sum(), len(each.labels)) for each in {each for rule in rules for each in rule}
    ]
    doubt = doubt_of(tests, data, _bits(totals))
    smoothed = (1 - doubt) * (stressed + added * base_rate) / (decided + added) + doubt * base_rate
    shares = np.divide(stressed, decided, out=smoothed.copy(), where=decided > 0)
    probabilities = unstressed(keeping_classes(smoothed, shares), data)
    return RuleList(**data.schema.header(), rules=rules, class_weights=real, probabilities=probabilities)
