"""A tree's leaves as rules."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rulewood._columns.conditions import equals
from rulewood._results.patterns import Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import encode_items
from rulewood._trees.models import LeafCounts, Model, RuleList, Schema, paths, trees_of


def counts_from_nodes(model: Model) -> LeafCounts:
    """The training counts, where every row weighed 1 and went down one branch."""
    tree = model.tree
    leaves = np.flatnonzero(tree.is_leaf)
    if model.classes is None:
        measures: tuple[Array, Array] = tree.mean[leaves], tree.impurity[leaves]
    else:
        predicted = tree.cell_labels == model.labels[tree.cell_nodes]
        right = np.bincount(tree.cell_nodes, tree.cell_weights * predicted, len(tree))
        # The root's cells come first, and it holds every class.
        measures = right[leaves].astype(np.int64), tree.cell_weights[model.labels[leaves]].astype(np.int64)
    return LeafCounts(int(tree.weight[0]), tree.weight[leaves].astype(np.int64), measures)


def count_leaves(model: Model, reached: Counts, targets: Array, repeats: Floats | None = None) -> LeafCounts:
    """Count rows by the node they reached. A target is a number, or a class's position (-1: other)."""
    tree = model.tree

    def sum_by_node(values: Array) -> Array:
        return np.bincount(reached, values if repeats is None else values * repeats, len(tree))

    count = np.bincount(reached, repeats, len(tree)).astype(np.int64)
    if model.classes is None:
        with np.errstate(invalid="ignore", over="ignore"):
            deviations = targets - tree.mean[reached]
            shift = sum_by_node(deviations) / count
            variance = sum_by_node((deviations - shift[reached]) ** 2) / count
        first, second = tree.mean + shift, np.sqrt(variance)
    else:
        first = sum_by_node(targets == model.labels[reached]).astype(np.int64)
        totals = np.bincount(targets.astype(np.intp) + 1, repeats, len(model.classes) + 1)
        second = totals[model.labels + 1].astype(np.int64)
    return LeafCounts(int(count.sum()), count[tree.is_leaf], (first[tree.is_leaf], second[tree.is_leaf]))


def leaf_rules(model: Schema, counts: LeafCounts) -> Rules | pa.Table:
    """A rule for each leaf of each tree, or each rule of a list."""
    if isinstance(model, RuleList):
        listed, labels = [[condition.text for condition in rule] for rule in model.rules], model.labels[:-1]
    else:
        trees = trees_of(model)
        listed = [
            [condition.text for condition in path.values()]
            for each in trees
            for node, path in paths(each)
            if each.tree.is_leaf[node]
        ]
        if model.classes is not None:
            labels = np.concatenate([each.labels[each.tree.is_leaf] for each in trees])
    antecedents = pa.array(listed, pa.list_(pa.string()))
    first, second = counts.measures
    if model.classes is None:
        return pa.table({"antecedent": antecedents, "count": counts.count, "mean": first, "std": second})
    conditions = antecedents.flatten()
    classes = pa.array([equals(model.target, label) for label in model.class_labels], pa.string())
    vocabulary, codes = encode_items(pa.concat_arrays([conditions, classes]))
    sides = (
        Sets.of_sizes(antecedents.value_lengths().to_numpy(), codes[: len(conditions)]).tidied(),
        Sets.singletons(codes[len(conditions) :][labels]),
    )
    return Rules._from_counts(Patterns(vocabulary, sides), first, counts.count, second, counts.n_rows)


def joined_counts(parts: Sequence[LeafCounts]) -> LeafCounts:
    """The counts of several trees' leaves, end to end."""
    first, second = (np.concatenate([part.measures[side] for part in parts]) for side in (0, 1))
    return LeafCounts(parts[0].n_rows, np.concatenate([part.count for part in parts]), (first, second))
