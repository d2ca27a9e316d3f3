"""A tree's nodes and candidate splits as tables."""

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Array, Floats
from rulewood._runtime.errors import LimitError
from rulewood._trees.node_paths import branch_conditions
from rulewood._trees.tree import Model

_MOST_CLASS_COUNTS = 250_000_000


def node_table(model: Model) -> pa.Table:
    tree = model.tree
    columns = {
        "node": np.arange(len(tree)),
        "parent": pa.array(tree.parent, mask=tree.parent < 0),
        "condition": pa.array(
            [None, *(condition.text for condition in branch_conditions(model))], pa.string()
        ),
        "count": _whole_if_possible(tree.weight, tree.weight, tree.cell_weights),
        "prediction": model.predictions,
    }
    if model.classes is None:
        with np.errstate(divide="ignore", invalid="ignore"):
            columns |= {"std": tree.impurity, "cv": tree.impurity / np.abs(tree.mean)}
    else:
        columns |= {**_class_counts(model), "entropy": tree.impurity}
    return pa.table({**columns, "depth": tree.depth, "leaf": tree.is_leaf})


def split_table(model: Model) -> pa.Table:
    found = model.candidates()
    names = pa.array([feature.name for feature in model.features], pa.string())
    return pa.table(
        {
            "node": found.node,
            "column": names.take(found.column),
            "threshold": pa.array(found.threshold, mask=np.isnan(found.threshold)),
            "score": found.score,
            "chosen": model.tree.column[found.node] == found.column,
        }
    )


def _class_counts(model: Model) -> dict[str, Array]:
    tree, labels = model.tree, model.class_labels
    if len(tree) * len(labels) > _MOST_CLASS_COUNTS:
        raise LimitError(
            f"{len(tree):,} nodes by {len(labels):,} classes is more than the {_MOST_CLASS_COUNTS:,} counts "
            "that a node table holds. Use to_rules(), or grow a smaller tree with max_depth."
        )
    weights = _whole_if_possible(tree.cell_weights, tree.weight, tree.cell_weights)
    counts = np.zeros((len(labels), len(tree)), weights.dtype)
    counts[tree.cell_labels, tree.cell_nodes] = weights
    return {f"count_{label}": row for label, row in zip(labels, counts, strict=True)}


def _whole_if_possible(values: Floats, *judged: Floats) -> Array:
    whole = all(((weights == np.floor(weights)) & (weights < 2**53)).all() for weights in judged)
    return values.astype(np.int64) if whole else values
