"""A model as a JSON document."""

import datetime
import json
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from rulewood._columns.features import KINDS, Condition, Feature
from rulewood._kernels.trees.walk import NO_NUMBER_KEY, NUMBER_KEY, preorder
from rulewood._runtime.arrays import Array, Floats
from rulewood._runtime.errors import InputError
from rulewood._trees.models import (
    Candidates,
    Committee,
    Equations,
    Fitted,
    LeafCounts,
    LinearModel,
    Model,
    RuleList,
    Schema,
    Tree,
)

FORMAT = "rulewood-tree"
VERSION = 2
_TEXTBOOK = ("ID3Classifier", "C45Classifier", "SDRRegressor")
# What reading a damaged document raises.
DAMAGE = (ValueError, TypeError, LookupError, OverflowError, AttributeError, RecursionError)
_RECOMMENDED = ("TreeClassifier", "RuleSetClassifier", "ModelTreeRegressor")

_N_THRESHOLDS = {"<=": 1, ">": 1, "between": 2}

_INTEGER_FIELDS = {
    **dict.fromkeys(("column", "key", "route_keys", "route_children", "cell_labels"), np.int32),
    **dict.fromkeys(("offsets", "route_offsets", "cell_offsets"), np.int64),
}

# Values that JSON has no type for are stored as ISO text, under these names.
_DATED: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}
_NUMBER_CLASSES = {np.dtype(code).name for code in "?bBhHiIqQefd"}


def model_text(name: str, parameters: dict[str, Any] | None, model: Fitted, counts: LeafCounts) -> str:
    """Without `parameters` it is for a pickle, which keeps them and the classes itself."""
    used = {column for part in model.parts for column in part.needed_columns()}
    document: dict[str, Any] = {"format": FORMAT, "version": VERSION, "estimator": name}
    if parameters is not None:
        document |= {
            "parameters": {key: plain_parameter(each) for key, each in parameters.items() if key != "n_jobs"},
            "classes": None if model.classes is None else plain_classes(model.classes),
        }
    document |= {
        "target": model.target,
        "named": model.named,
        "features": [
            feature_entry(feature if at in used else replace(feature, labels=()))
            for at, feature in enumerate(model.features)
        ],
        **({} if model.costs is None else {"costs": listed(model.costs)}),
        **_body(model, list(used)),
        "leaves": {
            "n_rows": counts.n_rows,
            "count": listed(counts.count),
            "measures": [listed(measure) for measure in counts.measures],
        },
    }
    parts = (f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in document.items())
    return "{" + ",\n".join(parts) + "}\n"


def _body(model: Fitted, used: list[int]) -> dict[str, Any]:
    if isinstance(model, Committee):
        members = zip(model.members, model.votes, strict=True)
        return {"members": [{**_body(member, used), "votes": listed(votes)} for member, votes in members]}
    if isinstance(model, RuleList):
        return {
            "rules": [[condition_entry(condition) for condition in rule] for rule in model.rules],
            "class_weights": listed(model.class_weights),
            "probabilities": listed(model.probabilities),
        }
    found = model.candidates()
    # A threshold is a training value, or lies beside one.
    found = found._replace(threshold=np.where(np.isin(found.column, used), found.threshold, np.nan))
    body: dict[str, Any] = {
        "tree": _arrays(model.tree),
        "candidates": {name: listed(values) for name, values in found._asdict().items()},
    }
    if model.probabilities is not None:
        body["probabilities"] = listed(model.probabilities)
    if isinstance(model, LinearModel):
        body |= {"equations": _arrays(model.equations), "importances": listed(model.column_shares)}
    return body


def _arrays(record: Any) -> dict[str, Any]:
    return {field.name: listed(getattr(record, field.name)) for field in fields(record)}


def feature_entry(feature: Feature) -> dict[str, Any]:
    entry = {"name": feature.name, "kind": feature.kind, "labels": feature.labels}
    return {**entry, "ordered": True} if feature.ordered else entry


def condition_entry(condition: Condition) -> dict[str, Any]:
    return {
        "column": int(condition.column),
        "operator": condition.operator,
        "values": [] if condition.value is None else listed(np.asarray(condition.value)),
        "or_missing": bool(condition.or_missing),
    }


def read_model(
    saved: str | bytes, source: str, classes: Array | None = None
) -> tuple[str, dict[str, Any], Fitted, LeafCounts]:
    """The estimator's name, its parameters, and what it learnt. A pickle gives its own `classes`."""
    try:
        document = json.loads(saved)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not a saved model, or is damaged: it is not JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{source} is JSON, but not a saved model. Rules are opened by read_rules.")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(
            f"{source} is in version {version} of the model format, which is newer than this rulewood's "
            f"({VERSION}). Upgrade rulewood."
        )
    try:
        require(type(version) is int and version >= 1, "version")
        require(document["estimator"] in _TEXTBOOK + _RECOMMENDED, "estimator's name")
        parameters = {name: read_parameter(value) for name, value in document.get("parameters", {}).items()}
        return document["estimator"], parameters, *_learnt(document, classes)
    except DAMAGE as error:
        problem = f"{error} is absent" if isinstance(error, KeyError) else str(error).removesuffix(".")
        raise InputError(f"{source} is a damaged model: {problem}. Save it again.") from None


def _learnt(document: dict[str, Any], classes: Array | None) -> tuple[Fitted, LeafCounts]:
    estimator = document["estimator"]
    if classes is None and estimator.endswith("Classifier"):
        classes = read_classes(document["classes"])
    schema = _schema(document, classes)
    model: Fitted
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


def _schema(document: dict[str, Any], classes: Array | None) -> Schema:
    features = tuple(read_feature(entry) for entry in document["features"])
    require(0 < len(features) == len({feature.name for feature in features}), "features")
    require(isinstance(document["named"], bool), "names")
    [target] = read_texts([document["target"]], "names")
    costs = None
    if classes is not None and "costs" in document:
        costs = read_table(document["costs"], "costs", len(classes), len(classes), least=-1e300, most=1e300)
    return Schema(features=features, named=document["named"], target=target, classes=classes, costs=costs)


def read_feature(entry: dict[str, Any]) -> Feature:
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
    tree = read_tree(entry["tree"], schema, shares_missing, textbook=estimator in _TEXTBOOK)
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
    rules = tuple(
        tuple(read_condition(entry, schema.features) for entry in rule) for rule in document["rules"]
    )
    require(all(rules), "rules")
    weights = read_table(document["class_weights"], "class weights", len(rules) + 1, len(schema.class_labels))
    probabilities = _probabilities(document["probabilities"], len(rules) + 1, schema)
    return RuleList(**schema.header(), rules=rules, class_weights=weights, probabilities=probabilities)


def read_condition(entry: dict[str, Any], features: tuple[Feature, ...]) -> Condition:
    column, operator, or_missing = entry["column"], entry["operator"], entry["or_missing"]
    require(type(column) is int and 0 <= column < len(features) and type(or_missing) is bool, "rules")
    feature = features[column]
    if operator in ("missing", "known"):
        return Condition(column, feature, operator, None, or_missing)
    if not feature.numeric:
        codes = read_integers(entry["values"], "rules").tolist()
        require(operator == "in" and codes and 0 <= min(codes) <= max(codes) < len(feature.labels), "rules")
        return Condition(column, feature, operator, tuple(codes), or_missing)
    bounds = read_floats(entry["values"], "rules").tolist()
    require(_N_THRESHOLDS.get(operator) == len(bounds) and not np.isnan(bounds).any(), "rules")
    return Condition(column, feature, operator, bounds[0] if len(bounds) == 1 else tuple(bounds), or_missing)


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
    n_rows = int(read_integers([entry["n_rows"]], "leaves")[0])
    count = read_integers(entry["count"], "leaves")
    first, second = (
        (read_floats if regression else read_integers)(part, "leaves") for part in entry["measures"]
    )
    require(n_leaves == len(count) == len(first) == len(second), "leaves")
    require(n_rows > 0 and ((count >= 0) & (count <= n_rows)).all(), "leaves")
    if not regression:
        consistent = (first >= 0) & (first <= count) & (first <= second) & (second - first <= n_rows - count)
        require(consistent.all(), "leaves")
    return LeafCounts(n_rows, count, (first, second))


def read_tree(entry: dict[str, Any], schema: Schema, shares_missing: bool, textbook: bool) -> Tree:
    """In a `textbook` tree, a missing value never shares a branch with other values."""
    tree = Tree(**read_arrays(entry, Tree))
    _check_shape(tree)
    _check_routes(tree, schema.features, shares_missing, textbook)
    _check_contents(tree, len(schema.class_labels))
    return tree


def read_arrays(entry: dict[str, Any], record: type) -> dict[str, Array]:
    """The fields of a dataclass of arrays."""
    return {
        name: read_integers(entry[name], name, _INTEGER_FIELDS[name])
        if name in _INTEGER_FIELDS
        else read_floats(entry[name], name)
        for name in (field.name for field in fields(record))
    }


def runs_cover(offsets: Array, n_runs: int, *pools: Array) -> bool:
    if len(offsets) != n_runs + 1 or offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
        return False
    return all(len(pool) == offsets[-1] for pool in pools)


def _ascend(values: Array, owners: Array) -> bool:
    return bool(((values[1:] > values[:-1]) | (owners[1:] != owners[:-1])).all())


def _check_shape(tree: Tree) -> None:
    """One tree, whose nodes are in the order that `Tree` describes."""
    size = len(tree)
    require(0 < size == len(tree.threshold) == len(tree.weight) == len(tree.impurity), "nodes")
    require(runs_cover(tree.route_offsets, size, tree.route_keys, tree.route_children), "routes")
    require(runs_cover(tree.cell_offsets, size, tree.cell_labels, tree.cell_weights), "class counts")
    children, n_routes = tree.route_children, np.diff(tree.route_offsets).astype(np.int32)
    require(((tree.route_nodes < children) & (children < size)).all(), "routes")
    require(np.array_equal(tree.parent[children], tree.route_nodes), "routes")
    require(np.array_equal(n_routes == 0, tree.column == -1), "routes")
    order = preorder(tree.route_offsets[:-1], n_routes, children)
    require(np.array_equal(order, np.arange(size)), "order of nodes")


def _check_routes(tree: Tree, features: tuple[Feature, ...], shares_missing: bool, textbook: bool) -> None:
    require(((tree.column >= -1) & (tree.column < len(features))).all(), "columns")
    columns, keys = tree.column[tree.route_nodes], tree.route_keys
    numeric = np.array([feature.numeric for feature in features])[columns]
    missing_keys = np.array([feature.missing_key for feature in features])[columns]
    require(((keys >= 0) & (keys <= missing_keys - shares_missing) & (missing_keys > 0)).all(), "routes")
    require(_ascend(keys, tree.route_nodes), "routes")
    alone = np.bincount(tree.route_children, minlength=len(tree))[tree.route_children] == 1
    require(alone[keys == missing_keys].all() or not textbook, "routes")
    known = numeric & (keys < missing_keys)
    require(np.bincount(tree.route_children[known], minlength=1).max() <= 1, "routes")
    require(np.array_equal(np.isnan(tree.threshold[tree.route_nodes]), ~numeric), "thresholds")


def _check_contents(tree: Tree, n_classes: int) -> None:
    require(((tree.weight > 0) & (tree.weight < 1e100)).all(), "weights")
    require((np.isfinite(tree.impurity) & (tree.impurity >= 0)).all(), "impurities")
    inherited = np.bincount(tree.parent[1:], tree.weight[1:], len(tree))
    require(np.allclose(inherited[~tree.is_leaf], tree.weight[~tree.is_leaf], rtol=1e-6, atol=0), "weights")
    if not n_classes:
        require(len(tree.mean) == len(tree) and np.isfinite(tree.mean).all(), "means")
        return
    labels = tree.cell_labels
    require(((labels >= 0) & (labels < n_classes)).all() and _ascend(labels, tree.cell_nodes), "class counts")
    require(((tree.cell_weights > 0) & (tree.cell_weights < 1e100)).all(), "class counts")
    totals = np.bincount(tree.cell_nodes, tree.cell_weights, len(tree))
    require(np.allclose(totals, tree.weight, rtol=1e-9, atol=0), "class counts")


def read_candidates(entry: dict[str, Any], tree: Tree, n_features: int) -> Candidates:
    node, column = (read_integers(entry[name], "candidates") for name in ("node", "column"))
    threshold, score = (read_floats(entry[name], "candidates") for name in ("threshold", "score"))
    require(len(node) == len(column) == len(threshold) == len(score), "candidates")
    require(((node >= 0) & (node < len(tree)) & (column >= 0) & (column < n_features)).all(), "candidates")
    return Candidates(node, column, threshold, score)


def require(sound: object, what: str) -> None:
    if not sound:
        raise ValueError(f"there is a fault in its {what}")


def listed(values: Array) -> list[Any]:
    """JSON has neither NaN nor infinity: one is null, the other text. A table is listed row by row."""
    values = values.ravel()
    found: list[Any] = values.tolist()
    if values.dtype.kind == "f":
        for at in np.flatnonzero(~np.isfinite(values)).tolist():
            found[at] = None if np.isnan(values[at]) else str(found[at])
    return found


def read_integers(values: object, what: str, kind: type = np.int64) -> Array:
    require(isinstance(values, list) and set(map(type, values)) <= {int}, what)
    return np.array(values, kind)


def read_floats(values: Any, what: str) -> Floats:
    require(isinstance(values, list), what)
    require(all(type(value) in (int, float) or value in (None, "inf", "-inf") for value in values), what)
    return np.array(values, np.float64)


def read_table(values: Any, what: str, *shape: int, least: float = 0, most: float = 1e100) -> Floats:
    table = read_floats(values, what)
    require(len(table) == np.prod(shape) and ((table >= least) & (table <= most)).all(), what)
    return table.reshape(shape)


def read_texts(values: Any, what: str) -> tuple[str, ...]:
    require(isinstance(values, list) and set(map(type, values)) <= {str}, what)
    "".join(values).encode()  # JSON can spell a lone surrogate, which nothing can print.
    return tuple(values)


def plain_parameter(value: object) -> object:
    """A mapping's keys may be classes, or pairs of them, so it is stored as a list of pairs."""
    if isinstance(value, Mapping):
        return {"pairs": [plain_parameter(pair) for pair in value.items()]}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [plain_parameter(part) for part in value]
    value = value.item() if isinstance(value, np.generic) else value
    for name, kind in _DATED.items():
        if isinstance(value, kind):
            return {name: value.isoformat()}
    return value if value is None or isinstance(value, str | int | float) else float(value)  # type: ignore[arg-type]


def read_parameter(value: Any, sequence: type = list) -> Any:
    if isinstance(value, list):
        return sequence(map(read_parameter, value))
    if not isinstance(value, dict):
        return value
    [(name, content)] = value.items()
    if name == "pairs":
        return {read_parameter(key, tuple): read_parameter(part) for key, part in content}
    return _DATED[name].fromisoformat(content)


def plain_classes(classes: Array) -> dict[str, Any]:
    values = classes.tolist()
    if classes.dtype != object:
        return {"type": classes.dtype.name, "values": values}
    if isinstance(values[0], str):
        return {"type": "text", "values": values}
    for name, kind in _DATED.items():
        if isinstance(values[0], kind):
            return {"type": name, "values": [value.isoformat() for value in values]}
    raise InputError(f"classes such as {values[0]!r} cannot be saved. Turn y into text and fit again.")


def read_classes(entry: dict[str, Any]) -> Array:
    kind, values = entry["type"], entry["values"]
    require(isinstance(values, list) and 0 < len(values) == len(set(values)), "classes")
    if kind == "text":
        return np.array(read_texts(values, "classes"), dtype=object)
    if kind in _DATED:
        return np.array([_DATED[kind].fromisoformat(value) for value in values], dtype=object)
    require(kind in _NUMBER_CLASSES and set(map(type, values)) <= {bool, int, float}, "classes")
    with np.errstate(over="ignore"):
        classes = np.array(values, kind)
    require(classes.tolist() == values, "classes")
    return classes
