"""A rule list from the paths of a tree, after Quinlan's C4.5rules."""

import heapq
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rulewood._columns.features import Condition
from rulewood._kernels.trees.covers import Covers
from rulewood._kernels.trees.walk import cheapest_subtree
from rulewood._runtime.arrays import Array, Bools, Floats
from rulewood._runtime.job import Job
from rulewood._trees.classifiers import (
    SIGNIFICANT_BITS,
    doubt_of,
    grow_pruned,
    informative_leaves,
    keeping_classes,
    prior_weight,
    reweighted,
    row_stress,
    unstressed,
)
from rulewood._trees.dataset import Dataset
from rulewood._trees.growing import Recipe, with_short_thresholds
from rulewood._trees.models import Model, RuleList, branch_conditions, first_met

MOST_CANDIDATES = 2_000
# Rules are chosen on a sample of a larger table, as their bitsets take memory in proportion.
MOST_ROWS = 1 << 18
# Rules are judged by their accuracy less this many standard errors.
_CAUTION = 2


class Rule(NamedTuple):
    conditions: tuple[int, ...]
    label: int


class Selection(NamedTuple):
    rules: list[Rule]
    default: int
    errors: float


class RowSets:
    """A condition is known by its position. Rows are sorted by class, and each class starts a new word."""

    def __init__(
        self, data: Dataset, weights: Floats | None, conditions: Sequence[Condition], job: Job
    ) -> None:
        weights = np.ones(data.n_rows) if weights is None else weights
        by_class = _rows_by_class(data, weights)
        sizes = np.array([len(rows) for rows, _ in by_class])
        n_words = -(-sizes // 64)
        rows, own = (
            np.concatenate([np.pad(part[side], (0, -len(part[side]) % 64)) for part in by_class])
            for side in (0, 1)
        )
        self.all = _packed(own > 0)
        word_labels = np.repeat(np.arange(data.n_classes, dtype=np.int32), n_words)
        bits = np.empty((len(conditions), len(self.all)), np.uint64)

        def fill(column: int) -> None:
            values = data.arrays[column][rows]
            values = values if data.features[column].numeric else values.astype(np.intp)
            for at, condition in enumerate(conditions):
                if condition.column == column and not job.stop[0]:
                    bits[at] = _packed(condition.holds(values))

        job.map(fill, {condition.column for condition in conditions}, cost=64.0 * bits.size)
        words = own.reshape(-1, 64)
        uniform = ((words == words[:, :1]) | (words == 0)).all(axis=1)
        word_weights = np.where(uniform, words[:, 0], -1)
        self.covers = Covers(bits, word_labels, word_weights, own, data.n_classes)
        self.meeting = self.covers.meeting
        everything = self.all
        self.of_class = lru_cache(256)(lambda label: everything * (word_labels == label))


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
    errors = tree.weight - tree.weight_of(tree.best_labels())
    leaves, price = tree.is_leaf, 0.5
    while leaves.sum() > most:
        leaves, price = cheapest_subtree(tree.parent, errors + price), price * 1.2
    return leaves


def _paths(model: Model, conditions: dict[Condition, int]) -> list[Rule]:
    """The rule that leads to each node. `conditions` gains a position for each new one."""
    tree = model.tree
    labels, parents = tree.best_labels().tolist(), tree.parent.tolist()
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
    first = first_met(rules, data.rows, job)
    cells, size = first * data.n_classes + data.targets.astype(np.int64), (len(rules) + 1) * data.n_classes
    real, stressed = (
        np.bincount(cells, each, size).reshape(-1, data.n_classes).astype(np.float64)
        for each in (data.weights, weights)
    )
    totals, decided = stressed.sum(axis=0), stressed.sum(axis=1, keepdims=True)
    base_rate, added = totals / totals.sum(), prior_weight(error_rate)
    # In the rules' order, since a set's order, and so the rounding, differs between processes.
    distinct = dict.fromkeys(each for rule in rules for each in rule)
    tests = [(each.column, totals.sum(), len(each.labels)) for each in distinct]
    doubt = doubt_of(tests, data, _bits(totals))
    smoothed = (1 - doubt) * (stressed + added * base_rate) / (decided + added) + doubt * base_rate
    shares = np.divide(stressed, decided, out=smoothed.copy(), where=decided > 0)
    probabilities = unstressed(keeping_classes(smoothed, shares), data)
    return RuleList(**data.schema.header(), rules=rules, class_weights=real, probabilities=probabilities)


def _rows_by_class(data: Dataset, weights: Floats) -> list[tuple[Array, Floats]]:
    """Each class's rows and their weights. Only the classes with many rows are sampled."""
    order = np.argsort(data.targets.astype(np.min_scalar_type(data.n_classes)), kind="stable")
    sizes = np.bincount(data.targets.astype(np.intp))
    most = data.n_rows
    while np.minimum(sizes, most).sum() > MOST_ROWS and most > 64:
        most = most * 9 // 10
    parts = []
    for rows in np.split(order, np.cumsum(sizes)[:-1]):
        kept = (
            np.sort(np.random.default_rng(0).choice(rows, most, replace=False)) if len(rows) > most else rows
        )
        parts.append((kept, weights[kept] * (len(rows) / len(kept))))
    return parts


def _packed(flags: Array) -> Array:
    return np.packbits(flags, bitorder="little").view("<u8").astype(np.uint64, copy=False)


def covering_order(candidates: Sequence[Rule], sets: RowSets, job: Job) -> list[Rule]:
    """Again and again, the rule that is surest on the rows that no earlier rule covers.

    A rule is simplified anew for those rows when its turn seems to have come.
    """
    # A condition that is not needed among all rows goes for good, or chance would keep it for the few.
    general = (
        Rule(sets.covers.simplify(each, sets.all, label, _CAUTION)[0], label) for each, label in candidates
    )
    candidates = list(dict.fromkeys(general))
    remaining = sets.all.copy()
    waiting = [(-1.0, at) for at in range(len(candidates))]
    chosen = []
    while waiting and not job.stop[0]:
        _, at = heapq.heappop(waiting)
        conditions, label = candidates[at]
        kept, accuracy = sets.covers.simplify(conditions, remaining, label, _CAUTION)
        if accuracy <= 0:
            continue
        if waiting and accuracy < -waiting[0][0]:
            heapq.heappush(waiting, (-accuracy, at))
        else:
            chosen.append(Rule(kept, label))
            remaining &= ~sets.meeting(kept)
    return chosen


def shortened(
    rules: list[Rule], default: int, sets: RowSets, price: float, most: int | None, job: Job
) -> Selection:
    """The list without the rules that save no more errors than `price`, and with at most `most`."""
    # Weak rules go first, since one may be weak only because another does the same work.
    for least in (0, price / 2, price, price):
        rules, savings = _thinned(rules, default, sets, least)
    while most is not None and len(rules) > most and not job.stop[0]:
        weakest = set(np.argsort(savings, kind="stable")[: (len(rules) - most) // 8 + 1].tolist())
        rules, savings = _thinned(
            [rule for at, rule in enumerate(rules) if at not in weakest], default, sets, 0
        )
    right = sets.of_class(default)
    for rule in reversed(rules):
        met = sets.meeting(rule.conditions)
        right = (right & ~met) | (met & sets.of_class(rule.label))
    return Selection(rules, default, float(sets.covers.class_weights(sets.all & ~right).sum()))


def _thinned(rules: list[Rule], default: int, sets: RowSets, least: float) -> tuple[list[Rule], list[float]]:
    """From the last rule up, drop each condition that saves no errors, and each rule that saves too few."""
    reaching = [sets.all]
    for rule in rules[:-1]:
        reaching.append(reaching[-1] & ~sets.meeting(rule.conditions))
    right = sets.of_class(default)  # the rows that the rules below get right
    kept, savings = [], []
    for (conditions, label), rows in zip(reversed(rules), reversed(reaching), strict=False):
        own = sets.of_class(label)
        # Only these rows' fate hangs on the rule: it mends those of its class, and spoils the others.
        at_stake = rows & (own ^ right)
        conditions, saving = sets.covers.widen(conditions, at_stake, label)
        if saving > least + 1e-9:
            met = sets.meeting(conditions)
            right = (right & ~met) | (met & own)
            kept.append(Rule(conditions, label))
            savings.append(saving)
    return kept[::-1], savings[::-1]
