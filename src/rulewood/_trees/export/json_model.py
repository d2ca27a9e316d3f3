"""A model as a JSON document."""

import json
import os
from dataclasses import fields
from typing import Any

import numpy as np

from rulewood._runtime.atomic_write import replacing
from rulewood._trees.committee import Committee
from rulewood._trees.conditions import Condition
from rulewood._trees.export.json_values import listed, plain_classes, plain_parameter
from rulewood._trees.features import Feature
from rulewood._trees.linear.equations import LinearModel
from rulewood._trees.rule_list import RuleList
from rulewood._trees.tree import LeafCounts, Model, Schema

FORMAT = "rulewood-tree"
VERSION = 2
# These need nothing that the first version lacks, so release 0.1 can open their files.
TEXTBOOK = ("ID3Classifier", "C45Classifier", "SDRRegressor")


def write_model(
    path: str | os.PathLike[str],
    estimator: type,
    parameters: dict[str, Any],
    model: Schema,
    counts: LeafCounts,
) -> None:
    name = next(kind.__name__ for kind in estimator.__mro__ if kind.__module__ == "rulewood")
    document = {
        "format": FORMAT,
        "version": 1 if name in TEXTBOOK else VERSION,
        "estimator": name,
        "parameters": {key: plain_parameter(value) for key, value in parameters.items() if key != "n_jobs"},
        "target": model.target,
        "classes": None if model.classes is None else plain_classes(model.classes),
        "named": model.named,
        "features": [_feature(feature) for feature in model.features],
        **({} if model.costs is None else {"costs": listed(model.costs)}),
        **_body(model),
        "leaves": {
            "n_rows": counts.n_rows,
            "count": listed(counts.count),
            "measures": [listed(measure) for measure in counts.measures],
        },
    }
    parts = (f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in document.items())
    text = "{" + ",\n".join(parts) + "}\n"
    with replacing(path) as draft:
        draft.write_text(text, encoding="ascii")


def _body(model: Schema) -> dict[str, Any]:
    if isinstance(model, Committee):
        members = zip(model.members, model.votes, strict=True)
        return {"members": [{**_body(member), "votes": listed(votes)} for member, votes in members]}
    if isinstance(model, RuleList):
        return {
            "rules": [[_condition(condition) for condition in rule] for rule in model.rules],
            "class_weights": listed(model.class_weights),
            "probabilities": listed(model.probabilities),
        }
    assert isinstance(model, Model)
    body: dict[str, Any] = {
        "tree": _arrays(model.tree),
        "candidates": {name: listed(values) for name, values in model.candidates()._asdict().items()},
    }
    if model.probabilities is not None:
        body["probabilities"] = listed(model.probabilities)
    if isinstance(model, LinearModel):
        body |= {"equations": _arrays(model.equations), "importances": listed(model.column_shares)}
    return body


def _arrays(record: Any) -> dict[str, Any]:
    return {field.name: listed(getattr(record, field.name)) for field in fields(record)}


def _feature(feature: Feature) -> dict[str, Any]:
    entry = {"name": feature.name, "kind": feature.kind, "labels": feature.labels}
    return {**entry, "ordered": True} if feature.ordered else entry


def _condition(condition: Condition) -> dict[str, Any]:
    return {
        "column": int(condition.column),
        "operator": condition.operator,
        "values": [] if condition.value is None else listed(np.asarray(condition.value)),
        "or_missing": bool(condition.or_missing),
    }
