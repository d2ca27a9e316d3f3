"""A model tree beside Cubist, both with their defaults. An answer is the RMSE on held-out rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import rulewood as rw
from bench.data import Data
from bench.workload import OURS, Run, Workload

_HELD_OUT = 10_000


def _friedman(rows: int, columns: int = 10) -> tuple[Any, Any]:
    import pandas as pd
    from sklearn.datasets import make_friedman1

    X, y = make_friedman1(rows + _HELD_OUT, columns, noise=1, random_state=0)
    return pd.DataFrame(X).add_prefix("x"), y


def _mixed(rows: int) -> tuple[Any, Any]:
    """Eight numbers, one with gaps, and four categories that shift the target or change its slopes."""
    import pandas as pd

    rng, size = np.random.default_rng(0), rows + _HELD_OUT
    numbers, codes = rng.standard_normal((8, size)), rng.integers(6, size=(4, size))
    slopes = rng.standard_normal((3, 6))
    y = (
        slopes[0, codes[0]] * numbers[0]
        + slopes[1, codes[1]]
        + np.abs(numbers[1])
        + numbers[2] * (numbers[3] > 0)
    )
    numbers[2, rng.random(size) < 0.1] = np.nan
    columns = {f"x{at}": column for at, column in enumerate(numbers)}
    columns |= {f"c{at}": np.array(list("abcdef"), object)[column] for at, column in enumerate(codes)}
    return pd.DataFrame(columns), y + rng.standard_normal(size) * 0.5


def _cubist() -> Any:
    from cubist import Cubist

    return Cubist(random_state=0)


def _fitting(table: tuple[Any, Any], build: Any) -> Run:
    (X, y), model = table, build()
    X_training, y_training = X[:-_HELD_OUT], y[:-_HELD_OUT]
    return Run(
        lambda: model.fit(X_training, y_training),
        lambda fitted: float(np.sqrt(np.mean((fitted.predict(X[-_HELD_OUT:]) - y[-_HELD_OUT:]) ** 2))),
    )


def _as_good(ours: float, theirs: float) -> bool:
    return ours <= 1.03 * theirs


def workloads(data: Data) -> Iterator[Workload]:
    ours = {OURS: partial(_fitting, build=rw.ModelTreeRegressor)}
    both = {**ours, "Cubist": partial(_fitting, build=_cubist)}
    cases = [
        ("Friedman", _friedman, 30_000, both),
        ("Friedman of 20 columns", partial(_friedman, columns=20), 30_000, ours),
        ("Friedman of 200 columns", partial(_friedman, columns=200), 30_000, ours),
        ("mixed", _mixed, 30_000, both),
        ("mixed", _mixed, 100_000, both),
    ]
    for name, make, rows, contenders in [*cases, ("mixed", _mixed, 1_000_000, ours)]:
        yield Workload(
            "model tree", f"{name}, {rows:,} rows", partial(make, data.size(rows)), contenders, _as_good, 60
        )
