"""The time to find segments. The tools answer differently; `bench.segments` judges what they find."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import rulewood as rw
from bench.data import Data
from bench.segments import TOOLS, planted_table, pysubgroup
from bench.workload import OURS, Run, Workload
from bench.workloads.trees import _numeric


def _adult(path: Path) -> tuple[Any, Any]:
    frame = rw.read_table(path).to_pandas()
    return frame.drop(columns="income"), (frame["income"] == ">50K").to_numpy()


def _planted(rows: int) -> tuple[Any, Any]:
    import pandas as pd

    table, y, _ = planted_table("rate", rows, seed=0)
    return pd.DataFrame(table), y


def _searching(table: tuple[Any, Any], tool: Any) -> Run:
    search, rows_of = tool(*table)
    return Run(search, lambda found: len(rows_of(found)))


def _segments(table: Any) -> Run:
    return Run(lambda: rw.segments(table.X, table.y), len)


def _one_tree(table: Any) -> Run:
    model = rw.ID3Classifier(max_depth=8) if table.classes else rw.SDRRegressor(min_cv=0, max_depth=8)
    return Run(lambda: model.fit(table.X, table.y), lambda fitted: fitted.get_n_leaves())


def workloads(data: Data) -> Iterator[Workload]:
    quickest = {**TOOLS, "pysubgroup": partial(pysubgroup, intervals_only=True)}
    tools = {name: partial(_searching, tool=tool) for name, tool in quickest.items()}
    yield Workload(
        "segments", "planted", partial(_planted, max(data.size(20_000), 500)), dict(tools), None, 30
    )
    # The public tables lie beside the folder of baskets.
    adult = next(iter(data.files.values())).parents[1] / "tables/adult.csv.gz"
    if adult.exists():
        yield Workload("segments", "adult", partial(_adult, adult), dict(tools), None, 30)
    for case, classes in (("a rate", True), ("a mean", False)):
        make = partial(_numeric, data.size(1_000_000), 8, classes)
        yield Workload(
            "segments", f"{case}, 28 columns", make, {OURS: _segments, "one tree": _one_tree}, None
        )
