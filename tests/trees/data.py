"""Seeded tables for the tree tests."""

import numpy as np
import pyarrow as pa

import rulewood as rw


def mixed_table(seed, n_rows, *, n_classes=3, missing=0.0):
    """Text and numeric columns, a class and a number that both depend on them, and noise."""
    random = np.random.default_rng(seed)
    raw = {
        "few": random.integers(0, 3, n_rows),
        "level": random.integers(0, 6, n_rows).astype(float),
        "many": random.integers(0, 7, n_rows),
        "fine": random.normal(size=n_rows).round(1),
        "pair": random.integers(0, 2, n_rows),
    }
    signal = sum(
        random.normal(size=200)[np.unique(column, return_inverse=True)[1] // 2] for column in raw.values()
    )
    number = signal + raw["pair"] * (raw["few"] - 1) + random.normal(size=n_rows) * 0.7
    labels = np.argsort(np.argsort(number)) * n_classes // n_rows
    columns = {}
    for name, column in raw.items():
        values = column if column.dtype == float else np.array(list("abcdefg"))[column]
        columns[name] = pa.array(values, mask=random.random(n_rows) < missing)
    return pa.table(columns), labels, number


def as_rows(table, targets, weights=None):
    values = zip(*(column.to_pylist() for column in table.columns), strict=True)
    weights = np.ones(len(targets)) if weights is None else weights
    return [row for row in zip(values, targets.tolist(), weights.tolist(), strict=True) if row[2] > 0]


def public_table(shared, name):
    """The features, and the target as a table of one column."""
    table = rw.read_table(next((shared / "data" / "tables").glob(f"{name}.csv*")))
    return table.drop_columns(table.column_names[-1]), table.select([table.num_columns - 1])


def folds(shared, name):
    return np.loadtxt(shared / "data" / "tables" / "folds" / f"{name}.txt", dtype=int)
