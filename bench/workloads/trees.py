"""One tree, beside one round of each histogram booster. An answer is the error on held-out rows."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import rulewood as rw
from bench.data import Data
from bench.workload import OURS, Run, Workload

_LEAF = 20
_HELD_OUT = 100_000  # at any scale, because errors on fewer rows differ by chance


class Table(NamedTuple):
    X: Any
    y: Any
    X_held_out: Any
    y_held_out: Any
    depth: int
    classes: bool

    def error(self, predicted: Any) -> float:
        wrong = predicted != self.y_held_out if self.classes else (predicted - self.y_held_out) ** 2
        return float(wrong.mean() if self.classes else np.sqrt(wrong.mean()))


def _numeric(rows: int, depth: int, classes: bool) -> Table:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows + _HELD_OUT, 28), np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) + X[:, 4:24:3] @ np.linspace(1, 0.1, 7)
    y = signal + rng.standard_normal(len(X)) * 0.7
    X[:, 1::4] = np.exp(2 * X[:, 1::4])
    y = (y > np.median(y)).astype(np.int64) if classes else y - y.mean()
    return Table(X[:rows], y[:rows], X[rows:], y[rows:], depth, classes)


def _categorical(rows: int) -> Table:
    import pandas as pd

    rng = np.random.default_rng(0)
    codes = rng.integers(8, size=(rows + _HELD_OUT, 20), dtype=np.int8)
    scores = sum(rng.standard_normal((8, 5))[codes[:, at]] / (1 + at) for at in range(8))
    y = (scores + rng.gumbel(size=(len(codes), 5)) * 0.3).argmax(axis=1)
    X = pd.DataFrame(
        {f"c{at}": pd.Categorical.from_codes(codes[:, at], list("abcdefgh")) for at in range(20)}
    )
    return Table(X[:rows], y[:rows], X[rows:], y[rows:], 16, True)


def _our_model(table: Table) -> Any:
    options = {"max_depth": table.depth, "min_samples_leaf": _LEAF}
    return rw.ID3Classifier(**options) if table.classes else rw.SDRRegressor(min_cv=0, **options)


def _lightgbm(table: Table) -> Any:
    from lightgbm import LGBMRegressor

    leaves = min(2**table.depth, len(table.y) // _LEAF + 2)
    options: dict[str, Any] = {"max_depth": table.depth, "num_leaves": leaves, "min_child_samples": _LEAF}
    return LGBMRegressor(
        n_estimators=1, learning_rate=1, force_col_wise=True, verbose=-1, n_jobs=os.cpu_count(), **options
    )


def _xgboost(table: Table) -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(
        n_estimators=1, learning_rate=1, max_depth=table.depth, min_child_weight=_LEAF, reg_lambda=0
    )


def _scikit_learn(table: Table) -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor

    options = {"max_depth": table.depth, "max_leaf_nodes": None, "min_samples_leaf": _LEAF}
    return HistGradientBoostingRegressor(max_iter=1, learning_rate=1, early_stopping=False, **options)


def _scored(table: Table, predicted: Any) -> float:
    # A booster's one tree is a regression on the 0/1 label.
    return table.error(np.rint(predicted) if table.classes else predicted)


def _fitting(table: Table, build: Any) -> Run:
    model = build(table)
    return Run(
        lambda: model.fit(table.X, table.y), lambda fitted: _scored(table, fitted.predict(table.X_held_out))
    )


def _one_binary_tree(table: Table) -> Run:
    model, first_class = _lightgbm(table), table.y == 0
    return Run(lambda: model.fit(table.X, first_class), lambda _: None)


def _predicting(table: Table, build: Any) -> Run:
    model = build(table).fit(table.X, table.y)
    return Run(lambda: model.predict(table.X), lambda _: _scored(table, model.predict(table.X_held_out)))


def _as_good(ours: float, theirs: float) -> bool:
    return ours <= 1.05 * theirs


def workloads(data: Data) -> Iterator[Workload]:
    rows = data.size(1_000_000)
    builders = {OURS: _our_model, "LightGBM": _lightgbm, "XGBoost": _xgboost, "scikit-learn": _scikit_learn}
    fitting = {name: partial(_fitting, build=build) for name, build in builders.items()}
    for criterion in ("entropy", "SDR"):
        for depth in (8, 16):
            make = partial(_numeric, rows, depth, criterion == "entropy")
            yield Workload("one tree", f"{criterion}, depth {depth}", make, dict(fitting), _as_good)
    # LightGBM needs a tree per class; its one tree separates only the first, so errors are not compared.
    contenders = {OURS: fitting[OURS], "LightGBM": _one_binary_tree}
    yield Workload("categorical tree", "5 classes", partial(_categorical, rows), contenders, None)
    predicting = {name: partial(_predicting, build=builders[name]) for name in (OURS, "XGBoost")}
    yield Workload("predict", "SDR, depth 8", partial(_numeric, rows, 8, False), dict(predicting), _as_good)
    tenth = partial(_numeric, rows // 10, 8, False)
    yield Workload("a tenth of the rows", "SDR, depth 8", tenth, {OURS: fitting[OURS]})
