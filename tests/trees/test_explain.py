import numpy as np
import pytest

import rulewood as rw
from tests.trees.data import mixed_table

TRAINING, OTHER = mixed_table(0, 600, missing=0.05), mixed_table(1, 200, missing=0.1)[0]
SINGLE = {
    "id3": lambda: rw.ID3Classifier(),
    "sdr": lambda: rw.SDRRegressor(min_cv=0),
    "tree": lambda: rw.TreeClassifier(),
    "rules": lambda: rw.RuleSetClassifier(),
    "linear": lambda: rw.ModelTreeRegressor(),
    "mean": lambda: rw.ModelTreeRegressor(leaves="mean"),
}


def fitted(model):
    table, labels, numbers = TRAINING
    return model.fit(table, labels if hasattr(model, "predict_proba") else numbers)


def meets(condition, row):
    name = next(name for name in row if name in condition)
    if row[name] is None or condition.endswith(("is missing", "is known")):
        return condition.endswith("missing") == (row[name] is None)
    condition = condition.removesuffix(" or missing")
    if isinstance(row[name], float):
        return eval(condition, {name: row[name]})
    return row[name] in condition.removeprefix(name).removeprefix(" in").strip("= ()").split(", ")


def assert_conditions_hold(parts):
    rows = OTHER.to_pylist()
    assert any(part["conditions"] for part in parts)
    assert all(meets(condition, rows[part["row"]]) for part in parts for condition in part["conditions"])


@pytest.mark.parametrize("name", SINGLE)
def test_one_part_whose_conditions_hold_gives_the_prediction(name):
    model = fitted(SINGLE[name]())
    parts = model.explain(OTHER)
    assert parts.column_names[:4] == ["row", "conditions", "weight", "prediction"]
    assert (parts["row"].to_pylist(), set(parts["weight"].to_pylist())) == (list(range(200)), {1})
    assert parts["prediction"].to_pylist() == model.predict(OTHER).tolist()
    assert_conditions_hold(parts.to_pylist())
    assert model.explain(OTHER[:0]).schema == parts.schema


def test_a_committee_has_a_part_for_each_tree():
    model = fitted(rw.TreeClassifier(trials=4))
    parts = model.explain(OTHER)
    assert parts["row"].to_pylist() == np.repeat(range(200), 4).tolist()
    assert np.bincount(parts["row"], parts["weight"]) == pytest.approx(1)
    assert_conditions_hold(parts.to_pylist())
    votes = parts["prediction"].to_numpy().reshape(200, 4)
    agreed = (votes == votes[:, :1]).all(axis=1)
    assert agreed.any()
    assert np.array_equal(votes[agreed, 0], model.predict(OTHER)[agreed])


def test_c45_shares_a_row_with_a_missing_value():
    model = rw.C45Classifier(prune=False).fit({"x": ["p", "p", "p", "q", "q"]}, list("yyynn"))
    assert [tuple(part.values()) for part in model.explain({"x": ["q", None, "z"]}).to_pylist()] == [
        (0, ["x=q"], 1, "n"),
        (1, ["x=p"], 0.6, "y"),
        (1, ["x=q"], 0.4, "n"),
        (2, [], 1, "y"),
    ]


def test_c45s_parts_add_up_to_its_probabilities():
    model = fitted(rw.C45Classifier())
    nodes, paths = model.node_table().to_pylist(), model.to_rules()["antecedent"]
    shares = (
        [node[f"count_{label}"] / node["count"] for label in range(3)] for node in nodes if node["leaf"]
    )
    by_path = dict(zip(map(frozenset, paths), shares, strict=True))
    totals = np.zeros((200, 3))
    for part in model.explain(OTHER).to_pylist():
        totals[part["row"]] += part["weight"] * np.array(by_path.get(frozenset(part["conditions"]), np.nan))
    at_leaves = ~np.isnan(totals[:, 0])
    assert at_leaves.sum() > 150
    assert totals[at_leaves] == pytest.approx(model.predict_proba(OTHER)[at_leaves])


def test_a_capped_prediction_says_so():
    model = rw.ModelTreeRegressor().fit({"km": [1, 2, 3, 4, 5, 6]}, [5, 7, 9, 11, 13, 15])
    parts = model.explain({"km": [2.5, 1000, None, np.inf]})
    assert parts["capped"].to_pylist() == [False, True, False, True]
    assert parts["equation"].to_pylist()[:2] == ["target = 3 + 2*km", "target = 3 + 2*km, capped at 16"]
