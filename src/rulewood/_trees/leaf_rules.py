"""A tree's leaves as rules."""

import numpy as np
import pyarrow as pa

from rulewood._columns.conditions import equals
from rulewood._patterns.patterns import Patterns
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Array, Counts
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import encode_items
from rulewood._trees.node_paths import paths
from rulewood._trees.tree import LeafCounts, Model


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


def count_leaves(model: Model, reached: Counts, targets: Array) -> LeafCounts:
    """Count rows by the node they reached. A target is a number, or a class's position (-1: other)."""
    tree = model.tree
    count = np.bincount(reached, minlength=len(tree))
    first: Array
    if model.classes is None:
        with np.errstate(invalid="ignore", over="ignore"):
            deviations = targets - tree.mean[reached]
            shift = np.bincount(reached, deviations, len(tree)) / count
            variance = np.bincount(reached, (deviations - shift[reached]) ** 2, len(tree)) / count
        first, second = tree.mean + shift, np.sqrt(variance)
    else:
        first = np.bincount(reached[targets == model.labels[reached]], minlength=len(tree))
        second = np.bincount(targets.astype(np.intp) + 1, minlength=len(model.classes) + 1)[model.labels + 1]
    return LeafCounts(len(reached), count[tree.is_leaf], (first[tree.is_leaf], second[tree.is_leaf]))


def leaf_rules(model: Model, counts: LeafCounts) -> Rules | pa.Table:
    is_leaf = model.tree.is_leaf
    listed = [[condition.text for condition in path.values()] for node, path in paths(model) if is_leaf[node]]
    antecedents = pa.array(listed, pa.list_(pa.string()))
    first, second = counts.measures
    if model.classes is None:
        return pa.table({"antecedent": antecedents, "count": counts.count, "mean": first, "std": second})
    conditions = antecedents.flatten()
    classes = pa.array([equals(model.target, label) for label in model.class_labels], pa.string())
    vocabulary, codes = encode_items(pa.concat_arrays([conditions, classes]))
    sides = (
        Sets.of_sizes(antecedents.value_lengths().to_numpy(), codes[: len(conditions)]).tidied(),
        Sets.singletons(codes[len(conditions) :][model.labels[is_leaf]]),
    )
    return Rules._from_counts(Patterns(vocabulary, sides), first, counts.count, second, counts.n_rows)
