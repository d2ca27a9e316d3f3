"""From a JSON document to a model, with every part checked."""

import datetime
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rulewood._kernels.linear.evaluate import NO_NUMBER_KEY, NUMBER_KEY
from rulewood._runtime.arrays import Floats
from rulewood._trees.committee import Committee
from rulewood._trees.conditions import Condition
from rulewood._trees.export.json_model import TEXTBOOK
from rulewood._trees.export.json_tree import read_arrays, read_candidates, read_tree, runs_cover
from rulewood._trees.export.json_values import (
    read_classes,
    read_floats,
    read_integers,
    read_table,
    read_texts,
    require,
)
from rulewood._trees.features import KINDS, Feature
from rulewood._trees.linear.equations import Equations, LinearModel
from rulewood._trees.rule_list import RuleList
from rulewood._trees.tree import Candidates, LeafCounts, Model, Schema

_N_THRESHOLDS = {"<=": 1, ">": 1, "between": 2, "known": 0}


def read_model(document: dict[str, Any]) -> tuple[Any, LeafCounts]:
    estimator = document["estimator"]
    schema = _schema(document, regression=estimator.endswith("Regressor"))
    model: Schema
    if estimator == "RuleSetClassifier":
        model = _rule_list(document, schema)
        n_leaves = len(model.rules)
    elif estimator == "TreeClassifier" and "members" in document:
        model = _committee(document["members"], schema)
        n_leaves = sum(int(member.tree.is_leaf.sum()) for member in model.members)
    else:
        model = _model(document, schema, estimator)
        n_leaves = int(model.tree.is_leaf.sum())
        if estimator == "ModelTreeRegressor" and "equations" in document:
            model = _linear_model(document, model)
    return model, _leaf_counts(document["leaves"], n_leaves, regression=schema.classes is None)


def _schema(document: dict[str, Any], regression: bool) -> Schema:
    features = tuple(_feature(entry) for entry in document["features"])
    require(0 < len(features) == len({feature.name for feature in features}), "features")
    require(isinstance(document["named"], bool), "names")
    [target] = read_texts([document["target"]], "names")
    classes, costs = None if regression else read_classes(document["classes"]), None
    if classes is not None and "costs" in document:
        costs = read_table(document["costs"], "costs", len(classes), len(classes), least=-1e300, most=1e300)
    return Schema(features=features, named=document["named"], target=target, classes=classes, costs=costs)


def _feature(entry: dict[str, Any]) -> Feature:
    name, kind, labels, ordered = entry["name"], entry["kind"], entry["labels"], entry.get("ordered", False)
    feature = Feature(read_texts([name], "features")[0], kind, read_texts(labels, "features"), ordered)
    require(kind in KINDS and isinstance(ordered, bool) and not (feature.numeric and labels), "features")
    require(kind != "code" or not np.isnan([float(label) for label in labels]).any(), "features")
    require(kind != "date" or all(map(datetime.datetime.fromisoformat, labels)), "features")
    return feature


def _probabilities(values: object, n_rows: int, schema: Schema) -> Floats:
    table = read_table(values, "probabilities", n_rows, len(schema.class_labels))
    require(np.allclose(table.sum(axis=1), 1), "probabilities")
    return table


def _model(entry: dict[str, Any], schema: Schema, estimator: str) -> Model:
    shares_missing = estimator == "C45Classifier"
    tree = read_tree(entry["tree"], schema, shares_missing, textbook=estimator in TEXTBOOK)
    smoothed = estimator == "TreeClassifier"
    return Model(
        **schema.header(),
        tree=tree,
        shares_missing=shares_missing,
        candidates=partial(Candidates, *read_candidates(entry["candidates"], tree, len(schema.features))),
        probabilities=_probabilities(entry["probabilities"], len(tree), schema) if smoothed else None,
    )


def _committee(entries: list[dict[str, Any]], schema: Schema) -> Committee:
    members = tuple(_model(entry, replace(schema, costs=None), "TreeClassifier") for entry in entries)
    require(members, "members")
    votes = tuple(
        read_table(entry["votes"], "votes", len(member.tree), len(schema.class_labels), least=-1e100)
        for entry, member in zip(entries, members, strict=True)
    )
    return Committee(**schema.header(), members=members, votes=votes)


def _rule_list(document: dict[str, Any], schema: Schema) -> RuleList:
    rules = tuple(tuple(_condition(entry, schema) for entry in rule) for rule in document["rules"])
    require(all(rules), "rules")
    weights = read_table(document["class_weights"], "class weights", len(rules) + 1, len(schema.class_labels))
    probabilities = _probabilities(document["probabilities"], len(rules) + 1, schema)
    return RuleList(**schema.header(), rules=rules, class_weights=weights, probabilities=probabilities)


def _condition(entry: dict[str, Any], schema: Schema) -> Condition:
    column, operator, or_missing = entry["column"], entry["operator"], entry["or_missing"]
    require(type(column) is int and 0 <= column < len(schema.features) and type(or_missing) is bool, "rules")
    feature = schema.features[column]
    if operator == "missing":
        return Condition(column, feature, operator)
    if not feature.numeric:
        codes = read_integers(entry["values"], "rules").tolist()
        require(operator == "in" and codes and 0 <= min(codes) <= max(codes) < len(feature.labels), "rules")
        return Condition(column, feature, operator, tuple(codes), or_missing)
    bounds = read_floats(entry["values"], "rules").tolist()
    require(_N_THRESHOLDS.get(operator) == len(bounds) and not np.isnan(bounds).any(), "rules")
    return Condition(
        column, feature, operator, bounds[0] if len(bounds) == 1 else tuple(bounds) or None, or_missing
    )


def _linear_model(document: dict[str, Any], model: Model) -> LinearModel:
    arrays = read_arrays(document["equations"], Equations)
    held, size, features = Equations(**arrays), len(model.tree), model.features
    require(all(np.isfinite(values).all() for values in arrays.values()), "equations")
    require(
        size == len(held.level) == len(held.floor) == len(held.ceiling) == len(held.residual_std), "equations"
    )
    by_term = (held.column, held.key, held.coefficient, held.centre, held.low, held.high)
    require(runs_cover(held.offsets, size, *by_term), "equations")
    require(((held.floor <= held.ceiling) & (held.residual_std >= 0)).all(), "equations")
    require(((held.low <= held.centre) & (held.centre <= held.high)).all(), "equations")
    require(((held.column >= 0) & (held.column < len(features))).all(), "equations")
    numeric = np.array([feature.numeric for feature in features])[held.column]
    n_labels = np.array([len(feature.labels) for feature in features])[held.column]
    is_code = (held.key >= -1) & (held.key < n_labels)
    require(np.where(numeric, np.isin(held.key, (NUMBER_KEY, NO_NUMBER_KEY)), is_code).all(), "equations")
    return LinearModel(
        **model.header(),
        tree=model.tree,
        shares_missing=False,
        candidates=model.candidates,
        equations=held,
        column_shares=read_table(document["importances"], "importances", len(features), most=1),
    )


def _leaf_counts(entry: dict[str, Any], n_leaves: int, regression: bool) -> LeafCounts:
    n_rows, count = (
        int(read_integers([entry["n_rows"]], "leaves")[0]),
        read_integers(entry["count"], "leaves"),
    )
    first, second = (
        (read_floats if regression else read_integers)(part, "leaves") for part in entry["measures"]
    )
    require(n_leaves == len(count) == len(first) == len(second), "leaves")
    require(n_rows > 0 and ((count >= 0) & (count <= n_rows)).all(), "leaves")
    if not regression:
        consistent = (first >= 0) & (first <= count) & (first <= second) & (second - first <= n_rows - count)
        require(consistent.all(), "leaves")
    return LeafCounts(n_rows, count, (first, second))
