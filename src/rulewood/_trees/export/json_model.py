"""A model as a JSON document."""

import datetime
import json
import os
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import numpy as np

from rulewood._runtime.arrays import Array
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.errors import InputError
from rulewood._trees.tree import LeafCounts, Model, Tree

FORMAT = "rulewood-tree"
VERSION = 1

# Classes that JSON has no type for are stored as ISO text, under these names.
DATED_CLASSES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}


def write_model(
    path: str | os.PathLike[str],
    estimator: type,
    parameters: dict[str, Any],
    model: Model,
    counts: LeafCounts,
) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": next(kind.__name__ for kind in estimator.__mro__ if kind.__module__ == "rulewood"),
        "parameters": {name: _plain(value) for name, value in parameters.items() if name != "n_jobs"},
        "target": model.target,
        "classes": None if model.classes is None else _classes(model.classes),
        "named": model.named,
        "features": [feature.__getstate__() for feature in model.features],
        "tree": {field.name: _listed(getattr(model.tree, field.name)) for field in fields(Tree)},
        "leaves": {
            "n_rows": counts.n_rows,
            "count": _listed(counts.count),
            "measures": [_listed(measure) for measure in counts.measures],
        },
        "candidates": {name: _listed(values) for name, values in model.candidates()._asdict().items()},
    }
    parts = (f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in document.items())
    text = "{" + ",\n".join(parts) + "}\n"
    with replacing(path) as draft:
        draft.write_text(text, encoding="ascii")


def _listed(values: Array) -> list[Any]:
    """JSON has neither NaN nor infinity: one is null, the other text."""
    listed: list[Any] = values.tolist()
    if values.dtype.kind == "f":
        for at in np.flatnonzero(~np.isfinite(values)).tolist():
            listed[at] = None if np.isnan(values[at]) else str(listed[at])
    return listed


def _plain(value: object) -> object:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(part) for part in value]
    return value.item() if isinstance(value, np.generic) else value


def _classes(classes: Array) -> dict[str, Any]:
    values = classes.tolist()
    if classes.dtype != object:
        return {"type": classes.dtype.name, "values": values}
    if isinstance(values[0], str):
        return {"type": "text", "values": values}
    for name, kind in DATED_CLASSES.items():
        if isinstance(values[0], kind):
            return {"type": name, "values": [value.isoformat() for value in values]}
    raise InputError(f"classes such as {values[0]!r} cannot be saved. Turn y into text and fit again.")
