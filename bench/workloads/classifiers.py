"""The recommended classifiers beside R's C5.0, and awkward categories beside the last release."""

import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

import rulewood as rw
from bench.data import Data
from bench.workload import OURS, Run, Workload

# Reads the table, then fits or scores for each line on its input. The last fifth is held out.
_C50 = """
library(C50)
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE, na.strings = "")
held <- seq_len(nrow(table)) > nrow(table) %/% 5 * 4
X <- table[!held, -ncol(table)]
y <- table$y[!held]
input <- file("stdin", "r")
while (length(request <- readLines(input, 1))) {
  if (request == "fit")
    model <- C5.0(X, y, rules = arguments[2] == "rules", trials = as.integer(arguments[3]))
  cat(if (request == "score") mean(predict(model, table[held, ]) != table$y[held]) else 0, "\\n")
  flush(stdout())
}
"""


def _customers(rows: int) -> pa.Table:
    """Ten numbers and six categories, some with gaps, and a noisy class."""
    rng, size = np.random.default_rng(0), rows // 4 * 5
    numbers = rng.standard_normal((10, size)).round(3)
    codes = [rng.integers(count, size=size) for count in (2, 3, 5, 8, 12, 40)]
    signal = numbers[0] * numbers[1] + np.sin(2 * numbers[2]) + numbers[3] + numbers[4] / 2
    signal += sum(rng.standard_normal(40)[each] * 0.7 for each in codes[1::2])
    signal += rng.standard_normal(size) * 0.7
    columns = [*numbers, *(np.char.add("v", each.astype(str)) for each in codes)]
    table = {
        f"x{at}": pa.array(each, mask=rng.random(size) < 0.05 * (at % 4 == 3))
        for at, each in enumerate(columns)
    }
    return pa.table({**table, "y": np.where(signal > np.quantile(signal, 0.7), "yes", "no")})


def _ours(table: pa.Table, kind: str, trials: int) -> Run:
    model = rw.RuleSetClassifier() if kind == "rules" else rw.TreeClassifier(trials=trials)
    X, y, end = table.drop_columns("y"), table["y"], len(table) // 5 * 4
    return Run(lambda: model.fit(X[:end], y[:end]), lambda fitted: 1 - fitted.score(X[end:], y[end:]))


def _c50(table: pa.Table, kind: str, trials: int, scratch: Path) -> Run:
    csv.write_csv(table, scratch / "c50.csv")
    (scratch / "c50.R").write_text(_C50)
    command = ["Rscript", str(scratch / "c50.R"), str(scratch / "c50.csv"), kind, str(trials)]
    r: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(request: str) -> float:
        print(request, file=r.stdin, flush=True)
        return float(r.stdout.readline())

    ask("ready")
    return Run(lambda: ask("fit"), lambda _: ask("score"))


def _as_good(ours: float, theirs: float) -> bool:
    """An error at most 5% higher, give or take the chance in a small held-out set."""
    return ours <= 1.05 * theirs + 0.02


def _wide_category(rows: int, n_values: int, missing: float) -> tuple[pa.Table, Any]:
    rng = np.random.default_rng(0)
    codes = rng.integers(n_values, size=rows)
    y = (codes % 2 == 0) ^ (rng.random(rows) < 0.1)
    product = pa.array(np.char.add("p", codes.astype(str)), mask=rng.random(rows) < missing)
    return pa.table({"product": product, "price": rng.lognormal(size=rows).round(2)}), y


def _frequency_table(given: tuple[pa.Table, Any], counted: bool) -> Run:
    counts = np.random.default_rng(0).integers(1, 40, len(given[1]))
    rows = np.arange(len(counts)) if counted else np.repeat(np.arange(len(counts)), counts)
    X, y, model = given[0].take(rows), given[1][rows], rw.TreeClassifier(max_depth=1)
    return Run(lambda: model.fit(X, y, counts=counts if counted else None), lambda fitted: fitted.to_text())


def _c45(given: tuple[pa.Table, Any]) -> Run:
    return Run(lambda: rw.C45Classifier().fit(*given), lambda model: model.get_n_leaves())


def _one_row(given: tuple[pa.Table, Any]) -> Run:
    model = rw.ID3Classifier(max_depth=1).fit(*given)
    row = given[0].slice(7, 1)
    return Run(lambda: model.predict(row), lambda predicted: predicted.tolist())


def workloads(data: Data) -> Iterator[Workload]:
    cases = [("tree", 1, 30_000), ("rules", 1, 30_000), ("committee", 10, 30_000), ("tree", 1, 300_000)]
    for kind, trials, rows in [*cases, ("rules", 1, 300_000)]:
        contenders: dict[str, Any] = {OURS: partial(_ours, kind=kind, trials=trials)}
        if shutil.which("Rscript") and rows == 30_000:
            contenders["C5.0"] = partial(_c50, kind=kind, trials=trials, scratch=data.scratch)
        make = partial(_customers, data.size(rows))
        yield Workload(
            "untuned classifier", f"{kind}, {rows:,} rows", make, contenders, _as_good, patience=60
        )
    both = {
        OURS: partial(_frequency_table, counted=True),
        "repeated rows": partial(_frequency_table, counted=False),
    }
    yield Workload(
        "counts", "50,000 rows for a million", partial(_wide_category, data.size(50_000), 20, 0), both
    )
    half_missing = partial(_wide_category, data.size(100_000), data.size(10_000), 0.5)
    yield Workload("C4.5", "10,000 values, half missing", half_missing, {OURS: _c45}, patience=60)
    wide = partial(_wide_category, data.size(400_000), data.size(96_500), 0)
    yield Workload("predict", "one row, 95,000 values", wide, {OURS: _one_row})
