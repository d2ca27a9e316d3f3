"""A model's nodes, its candidate splits, and the parts behind each prediction, as tables."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._columns.features import Condition
from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._trees.export.text import equation_text
from rulewood._trees.models import (
    Committee,
    LinearModel,
    Model,
    Rows,
    RuleList,
    Schema,
    branch_conditions,
    branches,
    equation_values,
    paths,
    stops,
)

# One Arrow array holds at most 2 GB of text.
_CHUNK_ROWS = 1 << 14

_MOST_CLASS_COUNTS = 250_000_000


def explain(model: Schema, rows: Rows, job: Job) -> pa.Table:
    places = stops(model, rows, job)
    if isinstance(model, Committee):
        return _explain_votes(model, places)
    if isinstance(model, RuleList):
        return _table(_texts([*model.rules, ()]), places, _take(pa.array(model.predictions), places))
    if isinstance(model, LinearModel):
        return _explain_equations(model, places, rows, job)
    assert isinstance(model, Model)
    owners, weights = None, None
    if model.shares_missing:
        owners, places, weights = _shares(model, places, rows.array_of)
    return _table(_paths(model), places, _take(pa.array(model.predictions), places), owners, weights)


def _explain_equations(model: LinearModel, nodes: Counts, rows: Rows, job: Job) -> pa.Table:
    held = model.equations
    by_node, by_term = np.full(len(held.level), np.inf), np.full(len(held.column), np.inf)
    unbounded = replace(held, floor=-by_node, ceiling=by_node, low=-by_term, high=by_term)
    predicted = equation_values(held, nodes, rows, job)
    capped = predicted != equation_values(unbounded, nodes, rows, job)
    notes = np.full(len(nodes), "", object)
    notes[capped] = [f", capped at {value:.6g}" for value in predicted[capped].tolist()]
    equations = _take(pa.array([equation_text(model, node) for node in range(len(model.tree))]), nodes)
    equations = pc.binary_join_element_wise(equations, pa.array(notes, pa.string()), "")
    table = _table(_paths(model), nodes, predicted)
    return table.append_column("equation", equations).append_column("capped", pa.array(capped))


def _explain_votes(model: Committee, nodes: Counts) -> pa.Table:
    """A tree weighs by how far its votes for the classes lie apart."""
    n_rows, n_members = nodes.shape
    nodes = nodes + np.cumsum([0, *map(len, model.votes[:-1])])
    spreads = np.ptp(np.concatenate(model.votes), axis=1)[nodes]
    spreads[~spreads.any(axis=1)] = 1
    weights = spreads / spreads.sum(axis=1, keepdims=True)
    conditions = pa.concat_arrays([_paths(member) for member in model.members])
    predictions = _take(
        pa.array(np.concatenate([member.predictions for member in model.members])), nodes.ravel()
    )
    return _table(
        conditions, nodes.ravel(), predictions, np.repeat(np.arange(n_rows), n_members), weights.ravel()
    )


def _shares(model: Model, reached: Counts, array_of: Callable[[int], Array]) -> tuple[Counts, Counts, Floats]:
    """The row, node and weight of each part, where a missing value sends a row down every branch."""
    tree, conditions, children = model.tree, branch_conditions(model), branches(model.tree)
    whole = tree.is_leaf[reached]
    parts = [(np.flatnonzero(whole), reached[whole], np.ones(whole.sum()))]
    waiting = [(0, np.flatnonzero(~whole), np.ones((~whole).sum()))]
    while waiting:
        node, rows, weights = waiting.pop()
        stays = np.ones(len(rows), bool)
        if children[node]:
            column = int(tree.column[node])
            values = array_of(column)[rows]
            missing = Condition(column, model.features[column], "missing").holds(values)
        for child in children[node]:
            if (goes := missing | conditions[child - 1].holds(values)).any():
                shares = np.where(missing[goes], tree.weight[child] / tree.weight[node], 1)
                waiting.append((child, rows[goes], weights[goes] * shares))
                stays &= ~goes
        parts.append((rows[stays], np.full(stays.sum(), node), weights[stays]))
    rows, nodes, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((nodes, rows))
    return rows[order], nodes[order], weights[order]


def _table(
    conditions: pa.Array,
    places: Counts,
    predictions: Any,
    rows: Counts | None = None,
    weights: Floats | None = None,
) -> pa.Table:
    """Without `rows` and `weights`, each row has one part."""
    return pa.table(
        {
            "row": np.arange(len(places)) if rows is None else rows,
            "conditions": _take(conditions, places),
            "weight": np.ones(len(places)) if weights is None else weights,
            "prediction": predictions,
        }
    )


def _paths(model: Model) -> pa.Array:
    return _texts(path.values() for _, path in paths(model))


def _texts(rules: Iterable[Iterable[Condition]]) -> pa.Array:
    return pa.array([[condition.text for condition in rule] for rule in rules], pa.list_(pa.string()))


def _take(values: pa.Array, places: Counts) -> pa.ChunkedArray:
    chunks = [
        values.take(places[start : start + _CHUNK_ROWS]) for start in range(0, len(places), _CHUNK_ROWS)
    ]
    return pa.chunked_array(chunks, values.type)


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
