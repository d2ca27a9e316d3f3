"""Writing a large report, beside writing the same rules as CSV."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import rulewood as rw
from bench.data import Data
from bench.workload import OURS, Run, Workload

Case = tuple[rw.Rules, Path]


def _many_rules(data: Data) -> Case:
    db = rw.from_baskets(data.file("retail", "sparse"))
    rules = rw.mine_rules(db, min_count=10, max_size=4)
    return rules[np.random.default_rng(0).permutation(len(rules))[: data.size(200_000)]], data.scratch


def _report(case: Case) -> Run:
    rules, path = case[0], case[1] / "report.html"

    def rows_held(_: None) -> int:
        (length,) = re.findall(r'id="data">\{"length":(\d+)', path.read_text(encoding="utf-8"))
        return int(length)

    return Run(lambda: rules.write(path), rows_held)


def _csv(case: Case) -> Run:
    rules, path = case[0], case[1] / "report.csv"
    return Run(lambda: rules.write(path), lambda _: path.read_bytes().count(b"\n") - 1)


def workloads(data: Data) -> Iterator[Workload]:
    contenders = {OURS: _report, "the same as CSV": _csv}
    yield Workload("report", "200,000 rules", lambda: _many_rules(data), contenders, patience=60)
