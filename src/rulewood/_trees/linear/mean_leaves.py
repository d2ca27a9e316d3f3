"""The model tree whose leaves predict their means."""

import heapq

import numpy as np

from rulewood._runtime.arrays import Bools, Floats
from rulewood._runtime.job import Job
from rulewood._trees.dataset import Dataset
from rulewood._trees.fitting import grow_model
from rulewood._trees.growing import Recipe
from rulewood._trees.linear.pruning import leaves_to_make
from rulewood._trees.models import Model, Tree

# A node with less than the data's weight, over this many times the most leaves, is not worth splitting.
_SMALLEST_SPLIT = 20


def grow_means(data: Dataset, min_leaf: float, max_depth: int, max_leaves: int, job: Job) -> Model:
    weight = data.n_rows if data.weights is None else float(data.weights.sum())
    min_split = max(2 * min_leaf, weight / (_SMALLEST_SPLIT * max(max_leaves, 100)))
    recipe = Recipe(regression=True, binary=True, min_leaf=min_leaf, min_split=min_split, max_depth=max_depth)
    model = grow_model(data, recipe, job)
    tree = model.tree
    if len(tree) == 1:
        return model
    errors = tree.weight * (tree.impurity / tree.impurity[0]) ** 2
    grouped = np.array([not (feature.numeric or feature.ordered) for feature in data.features])[tree.column]
    n_values = np.diff(tree.route_offsets) * grouped
    n_columns = int(data.usable.sum())
    model, kept = model.pruned(leaves_to_make(tree, errors, np.ones(len(tree)), n_values, n_columns))
    return model.pruned(_beyond_the_best(model.tree, errors[kept], max_leaves))[0]


def _beyond_the_best(tree: Tree, errors: Floats, max_leaves: int) -> Bools:
    """The nodes left unsplit if the split that removes most error is always taken next."""
    gains = errors - np.bincount(tree.parent[1:], errors[1:], len(tree))
    unsplit, waiting = np.ones(len(tree), bool), [(0.0, 0)]
    for _ in range(min(max_leaves, int(tree.is_leaf.sum())) - 1):
        node = heapq.heappop(waiting)[1]
        unsplit[node] = False
        for child in set(tree.route_children[slice(*tree.route_offsets[node : node + 2])].tolist()):
            if not tree.is_leaf[child]:
                heapq.heappush(waiting, (-gains[child], child))
    return unsplit
