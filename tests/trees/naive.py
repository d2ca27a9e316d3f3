"""Slow, recursive growers that follow the definitions, to hold the kernels to.

A row is (values, target, weight), with None for a missing value. Columns whose values are floats are numeric.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import NormalDist

MISSING = "~missing"


@dataclass
class Node:
    rows: list
    column: int | None = None
    threshold: float | None = None
    children: dict = field(default_factory=dict)


def weight(rows):
    return math.fsum(w for _, _, w in rows)


def class_weights(rows):
    counts = defaultdict(float)
    for _, label, w in rows:
        counts[label] += w
    return counts


def bits(weights):
    total = sum(weights)
    return -sum(w / total * math.log2(w / total) for w in weights if w > 0)


def entropy(rows):
    return bits(list(class_weights(rows).values()))


def mean(rows):
    return math.fsum(y * w for _, y, w in rows) / weight(rows)


def std(rows):
    centre = mean(rows)
    if len({y for _, y, _ in rows}) == 1:
        return 0
    return math.sqrt(math.fsum(w * (y - centre) ** 2 for _, y, w in rows) / weight(rows))


def errors(rows):
    return weight(rows) - max(class_weights(rows).values())


def groups_of(rows, column, threshold):
    groups = defaultdict(list)
    for row in rows:
        value = row[0][column]
        groups[MISSING if value is None else value if threshold is None else "ab"[value > threshold]].append(
            row
        )
    return dict(sorted(groups.items()))


def known_values(rows, column):
    return sorted({values[column] for values, _, _ in rows} - {None})


def gain_of(impurity, rows, groups):
    return impurity(rows) - sum(weight(group) * impurity(group) for group in groups) / weight(rows)


def grow(rows, *, impurity, min_leaf=1, max_depth=None, min_split=0, min_cv=0, by_ratio=False):
    """ID3 with `entropy`, SDR with `std`."""
    node, tie = Node(rows), 1e-9 * impurity(rows)
    if (
        max_depth == 0
        or weight(rows) < min_split
        or not tie
        or (min_cv and std(rows) < min_cv * abs(mean(rows)))
    ):
        return node
    best = 0
    for column in range(len(rows[0][0])):
        values = known_values(rows, column)
        numeric = values and isinstance(values[0], float)
        cuts = [(a + b) / 2 for a, b in pairwise(values)] or values if numeric else [None]
        gain, found = -1, None
        for cut in cuts:
            groups = groups_of(rows, column, cut).values()
            if sum(weight(group) >= min_leaf for group in groups) >= 2:
                tried = gain_of(impurity, rows, groups)
                gain, found = (tried, (cut, groups)) if tried > gain + tie else (gain, found)
        if gain > tie:
            score = gain / bits([weight(group) for group in found[1]]) if by_ratio else gain
            if score > best + tie:
                best, node.column, node.threshold = score, column, found[0]
    if node.column is not None:
        options = {"min_leaf": min_leaf, "min_split": min_split, "min_cv": min_cv, "by_ratio": by_ratio}
        for key, group in groups_of(rows, node.column, node.threshold).items():
            node.children[key] = grow(
                group, impurity=impurity, max_depth=max_depth and max_depth - 1, **options
            )
    return node


class C45:
    def __init__(self, rows, min_leaf=2, confidence=0.25, groups=False):
        self.all_rows, self.min_leaf, self.confidence, self.groups = rows, min_leaf, confidence, groups
        self.values = [known_values(rows, column) for column in range(len(rows[0][0]))]
        self.numeric = [bool(values) and isinstance(values[0], float) for values in self.values]
        many = [
            not n and len(v) >= 0.3 * weight(rows) - 1e-6
            for n, v in zip(self.numeric, self.values, strict=True)
        ]
        self.in_mean = [all(many) or not flag for flag in many]
        self.root = self.grow(rows)
        self.collapse(self.root)
        if confidence:
            self.prune(self.root, rows)

    def deal(self, node, rows):
        """Keys are tuples of the values that share a branch."""
        groups = groups_of(rows, node.column, node.threshold)
        missing, dealt = groups.pop(MISSING, []), defaultdict(list)
        for value, group in groups.items():
            dealt[next((key for key in node.children if value in key), (value,))] += group
        known = sum(map(weight, dealt.values()))
        return {
            key: group + [(values, y, w * weight(group) / known) for values, y, w in missing]
            for key, group in sorted(dealt.items())
        }

    def scored(self, rows, groups, charge=0):
        known = [row for group in groups for row in group]
        gain = (gain_of(entropy, known, groups) * weight(known) - charge) / weight(rows)
        return gain, gain / bits([*map(weight, groups), weight(rows) - weight(known)])

    def best_cut(self, rows, column):
        known = [row for row in rows if row[0][column] is not None]
        least = max(self.min_leaf, min(25, 0.1 * weight(known) / len(class_weights(self.all_rows))))
        values, best, n_cuts = known_values(rows, column), None, 0
        for low, high in pairwise(values):
            groups = list(groups_of(known, column, low).values())
            if min(map(weight, groups)) >= least - 1e-6:
                n_cuts += 1
                if best is None or self.scored(rows, groups)[0] > best[0] + 1e-6:
                    best = self.scored(rows, groups)[0], groups, round((low + high) / 2, 9)
        if best and (scores := self.scored(rows, best[1], math.log2(n_cuts)))[0] > 1e-6:
            return *scores, max(value for value in self.values[column] if value <= best[2]), []
        return None

    def best_grouping(self, rows, column):
        groups = {(key,): group for key, group in groups_of(rows, column, None).items() if key != MISSING}
        n_values, best = len(groups), None
        while len(groups) >= 2:
            if sum(weight(group) >= self.min_leaf - 1e-6 for group in groups.values()) >= 2:
                gain, ratio = self.scored(
                    rows, list(groups.values()), math.log2(stirling(n_values, len(groups)))
                )
                if (gain > 0 or len(groups) == n_values) and (best is None or ratio > best[1] + 1e-6):
                    best = gain, ratio, None, list(groups)
            if not self.groups:
                break
            pairs = [(a, b) for a in sorted(groups) for b in sorted(groups) if a < b]
            loss = {(a, b): merging_loss(groups[a], groups[b]) for a, b in pairs}
            a, b = next(pair for pair in pairs if loss[pair] <= min(loss.values()) + 1e-9)
            groups[tuple(sorted(a + b))] = groups.pop(a) + groups.pop(b)
        return best

    def grow(self, rows):
        node = Node(rows)
        if weight(rows) < 2 * self.min_leaf - 1e-6 or errors(rows) < 1e-6:
            return node
        found = {c: (self.best_cut if n else self.best_grouping)(rows, c) for c, n in enumerate(self.numeric)}
        found = {column: split for column, split in found.items() if split}
        gains, best = [split[0] for column, split in found.items() if self.in_mean[column]], 0
        for column, (gain, ratio, threshold, keys) in found.items():
            if gains and gain >= sum(gains) / len(gains) - 1e-3 and ratio > best + 1e-6:
                best, node.column, node.threshold, node.children = (
                    ratio,
                    column,
                    threshold,
                    dict.fromkeys(keys),
                )
        if node.column is not None:
            node.children = {key: self.grow(group) for key, group in self.deal(node, rows).items()}
        return node

    def collapse(self, node):
        if node.children and sum(errors(leaf.rows) for leaf in leaves(node)) >= errors(node.rows) - 1e-3:
            node.children = {}
        for child in node.children.values():
            self.collapse(child)

    def estimate(self, n, e):
        z, flawless = NormalDist().inv_cdf(1 - self.confidence), n * (1 - self.confidence ** (1 / n))
        if e < 1:
            return flawless + e * (max(self.estimate(n, 1), 1) - flawless)
        f = (e + 0.5) / n
        if f >= 1:
            return n
        return (
            n * (f + z * z / (2 * n) + z * math.sqrt(f * (1 - f) / n + z * z / (4 * n * n))) / (1 + z * z / n)
        )

    def tried(self, node, rows):
        if node is None or not node.children:
            return self.estimate(weight(rows), errors(rows))
        return sum(self.tried(node.children.get(key), group) for key, group in self.deal(node, rows).items())

    def prune(self, node, rows):
        node.rows = rows
        if not node.children:
            return
        dealt = self.deal(node, rows)
        node.children = {key: node.children.get(key) or Node(group) for key, group in dealt.items()}
        for key, group in dealt.items():
            self.prune(node.children[key], group)
        most = max(weight(group) for group in dealt.values())
        heaviest = max((key for key in dealt if weight(dealt[key]) >= most - 1e-6), key=max)
        branch = node.children[heaviest]
        as_leaf, as_is, raised = self.tried(None, rows), self.tried(node, rows), self.tried(branch, rows)
        if as_leaf <= min(as_is, raised) + 0.1 + 1e-6:
            node.children = {}
        elif raised <= as_is + 0.1 + 1e-6:
            node.column, node.threshold, node.children = branch.column, branch.threshold, branch.children
            self.prune(node, rows)


def merging_loss(first, second):
    return gain_of(entropy, first + second, [first, second]) * weight(first + second)


def stirling(n, k):
    return sum((-1) ** i * math.comb(k, i) * (k - i) ** n for i in range(k + 1)) // math.factorial(k)


def leaves(node):
    return [leaf for child in node.children.values() for leaf in leaves(child)] if node.children else [node]


def in_order(node):
    return [node, *(below for child in node.children.values() for below in in_order(child))]
