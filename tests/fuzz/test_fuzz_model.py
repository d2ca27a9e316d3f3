import json

import numpy as np
import pytest

import rulewood as rw
from tests.fuzz.mutations import EDGES, mutated, run_cases

VALUES = [
    *EDGES,
    2,
    3,
    10**30,
    0.5,
    1e308,
    float("nan"),
    float("inf"),
    None,
    True,
    "",
    "x",
    [],
    {},
    [[0]],
    [0],
]


@pytest.fixture(params=["ID3Classifier", "C45Classifier", "SDRRegressor"])
def saved(request, tmp_path):
    """A model's file, and rows for it to predict."""
    rng = np.random.default_rng(0)
    size, colour = rng.integers(0, 9, 60).astype(float), rng.choice(["red", "green", "blue"], 60)
    y = (size > 3) + 2 * (colour == "red")
    size[::7] = np.nan
    rows = {"size": size, "colour": colour}
    getattr(rw, request.param)(max_depth=3).fit(rows, y).save(tmp_path / "model.json")
    return tmp_path / "model.json", rows


def outcome_of(path, rows):
    """A model is refused, or else everything that it offers works."""
    try:
        model = rw.load(path)
        assert len(model.predict(rows)) == len(model.apply(rows)) == 60
        assert model.get_depth() < len(model.node_table())
        assert all([model.to_text(), model.to_dot(), model.to_sql(dialect="ansi")])
        assert len(model.to_rules()) <= len(model.node_table())
        assert model.split_table().num_columns
        assert len(model.feature_importances_) == 2
    except ValueError as error:
        # scikit-learn words a changed column name itself.
        if not isinstance(error, rw.InputError) and "feature names" not in str(error):
            raise
        return "refused"
    return "read"


def change_one_value(document, rng):
    holder = document
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.9):
            break
        holder = holder[key]
    if rng.random() < 0.15:
        del holder[key]
    elif type(holder[key]) is int and rng.random() < 0.6:
        holder[key] += rng.choice([-2, -1, 1, 2])
    else:
        holder[key] = rng.choice(VALUES)


def test_damaged_bytes(saved):
    path, rows = saved
    original = path.read_bytes()

    def check(rng):
        path.write_bytes(mutated(original, rng))
        return outcome_of(path, rows)

    assert outcome_of(path, rows) == "read"
    assert "refused" in run_cases(check, 100)


def test_changed_values(saved):
    path, rows = saved
    original = path.read_bytes()

    def check(rng):
        document = json.loads(original)
        change_one_value(document, rng)
        path.write_text(json.dumps(document))
        return outcome_of(path, rows)

    assert "refused" in run_cases(check, 150)
