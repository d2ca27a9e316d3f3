"""A model as tables: its leaves as rules, its nodes, its candidate splits and each row's reasons."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._columns.features import Condition
from rulewood._columns.kinds import equals
from rulewood._results.patterns import Patterns
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import encode_items
from rulewood._trees.export.text import equation_text
from rulewood._trees.models import Committee, Fitted, LeafCounts, LinearModel, Model, Rows, branch_conditions

# One Arrow array holds at most 2 GB of text.
_CHUNK_ROWS = 1 << 14
_MOST_CLASS_COUNTS = 250_000_000


def leaf_rules(model: Fitted, counts: LeafCounts) -> Rules | pa.Table:
    antecedents = _texts(path for part in model.parts for path in compress(part.paths(), part.is_leaf))
    first, second = counts.measures
    if model.classes is None:
        columns = {"antecedent": antecedents, "count": counts.count, "mean": first, "std": second}
        if isinstance(model, LinearModel):
            columns["equation"] = [
                equation_text(model, leaf) for leaf in np.flatnonzero(model.is_leaf).tolist()
            ]
        return pa.table(columns)
    labels = np.concatenate([part.labels[part.is_leaf] for part in model.parts])
    conditions = antecedents.flatten()
    classes = pa.array([equals(model.target, label) for label in model.class_labels], pa.string())
    vocabulary, codes = encode_items(pa.concat_arrays([conditions, classes]))
    sides = (
        Sets.of_sizes(antecedents.value_lengths().to_numpy(), codes[: len(conditions)]).tidied(),
        Sets.singletons(codes[len(conditions) :][labels]),
    )
    return Rules._from_counts(Patterns(vocabulary, sides), first, counts.count, second, counts.n_rows)


def explain(model: Fitted, rows: Rows, job: Job) -> pa.Table:
    nodes = model.stops(rows, job)
    if isinstance(model, Committee):
        owners, nodes, weights = _voters(model, nodes)
    elif isinstance(model, Model) and model.shares_missing:
        owners, nodes, weights = _shares(model, nodes, rows)
    else:
        owners, weights = np.arange(rows.n_rows), np.ones(rows.n_rows)
    conditions = _texts(path for part in model.parts for path in part.paths())
    columns = {"row": owners, "conditions": _take(conditions, nodes), "weight": weights}
    if isinstance(model, LinearModel):
        return pa.table(columns | _equations(model, nodes, rows, job))
    predictions = pa.array(np.concatenate([part.predictions for part in model.parts]))
    return pa.table(columns | {"prediction": _take(predictions, nodes)})


def _equations(model: LinearModel, nodes: Counts, rows: Rows, job: Job) -> dict[str, Any]:
    held = model.equations
    by_node, by_term = np.full(len(held.level), np.inf), np.full(len(held.column), np.inf)
    unbounded = replace(held, floor=-by_node, ceiling=by_node, low=-by_term, high=by_term)
    predicted = held.values(nodes, rows, job)
    capped = predicted != unbounded.values(nodes, rows, job)
    notes = np.full(len(nodes), "", object)
    notes[capped] = [f", capped at {value:.6g}" for value in predicted[capped].tolist()]
    equations = _take(pa.array([equation_text(model, node) for node in range(len(model.tree))]), nodes)
    equations = pc.binary_join_element_wise(equations, pa.array(notes, pa.string()), "")
    return {"prediction": predicted, "equation": equations, "capped": capped}


def _voters(model: Committee, nodes: Counts) -> tuple[Counts, Counts, Floats]:
    """The row, node (counted through all trees) and weight of each vote: how far its classes lie apart."""
    n_rows, n_members = nodes.shape
    nodes = nodes + np.cumsum([0, *map(len, model.votes[:-1])])
    spreads = np.ptp(np.concatenate(model.votes), axis=1)[nodes]
    spreads[~spreads.any(axis=1)] = 1
    weights = spreads / spreads.sum(axis=1, keepdims=True)
    return np.repeat(np.arange(n_rows), n_members), nodes.ravel(), weights.ravel()


def _shares(model: Model, reached: Counts, rows: Rows) -> tuple[Counts, Counts, Floats]:
    """The row, node and weight of each part, where a missing value sends a row down every branch."""
    tree, conditions, children = model.tree, branch_conditions(model), model.tree.children()
    whole = tree.is_leaf[reached]
    parts = [(np.flatnonzero(whole), reached[whole], np.ones(whole.sum()))]
    waiting = [(0, np.flatnonzero(~whole), np.ones((~whole).sum()))]
    while waiting:
        node, owners, weights = waiting.pop()
        stays = np.ones(len(owners), bool)
        if children[node]:
            column = int(tree.column[node])
            values = rows.array_of(column)[owners]
            missing = Condition(column, model.features[column], "missing").holds(values)
        for child in children[node]:
            if (goes := missing | conditions[child - 1].holds(values)).any():
                shares = np.where(missing[goes], tree.weight[child] / tree.weight[node], 1)
                waiting.append((child, owners[goes], weights[goes] * shares))
                stays &= ~goes
        parts.append((owners[stays], np.full(stays.sum(), node), weights[stays]))
    owners, nodes, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((nodes, owners))
    return owners[order], nodes[order], weights[order]


def _texts(paths: Iterable[Iterable[Condition]]) -> pa.Array:
    return pa.array([[condition.text for condition in path] for path in paths], pa.list_(pa.string()))


def _take(values: pa.Array, nodes: Counts) -> pa.ChunkedArray:
    starts = range(0, len(nodes), _CHUNK_ROWS)
    return pa.chunked_array([values.take(nodes[at : at + _CHUNK_ROWS]) for at in starts], values.type)


def of_each_tree(make: Callable[[Model], pa.Table], model: Model | Committee) -> pa.Table:
    if isinstance(model, Model):
        return make(model)
    tables = enumerate(map(make, model.members))
    return pa.concat_tables(table.add_column(0, "tree", [np.full(len(table), at)]) for at, table in tables)


def node_table(model: Model) -> pa.Table:
    tree, labels = model.tree, model.class_labels
    if len(tree) * len(labels) > _MOST_CLASS_COUNTS:
        raise LimitError(
            f"{len(tree):,} nodes by {len(labels):,} classes is more than the {_MOST_CLASS_COUNTS:,} counts "
            "that a node table holds. Use to_rules(), or grow a smaller tree with max_depth."
        )
    weights = np.append(tree.weight, tree.cell_weights)
    count_type = np.int64 if ((weights == np.floor(weights)) & (weights < 2**53)).all() else np.float64
    columns = {
        "node": np.arange(len(tree)),
        "parent": pa.array(tree.parent, mask=tree.parent < 0),
        "condition": pa.array([None, *(each.text for each in branch_conditions(model))], pa.string()),
        "count": tree.weight.astype(count_type),
        "prediction": model.predictions,
    }
    if model.classes is None:
        with np.errstate(divide="ignore", invalid="ignore"):
            columns |= {"std": tree.impurity, "cv": tree.impurity / np.abs(tree.mean)}
    else:
        counts = np.zeros((len(labels), len(tree)), count_type)
        counts[tree.cell_labels, tree.cell_nodes] = tree.cell_weights
        columns |= {f"count_{label}": row for label, row in zip(labels, counts, strict=True)}
        columns["entropy"] = tree.impurity
    return pa.table(columns | {"depth": tree.depth, "leaf": tree.is_leaf})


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
