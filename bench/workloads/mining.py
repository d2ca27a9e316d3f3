"""Itemsets and rules, beside pyfim, rusket and mlxtend. An answer is the rows and the sum of their counts."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

import rulewood as rw
from bench.data import Data, read_lists, read_matrix
from bench.workload import OURS, Run, Workload

# The least count of an itemset; then the least count and confidence of a rule.
_THRESHOLDS = {
    "chess": (1_600, 2_100, 0.95),
    "mushroom": (500, 1_000, 0.9),
    "connect": (54_046, 60_000, 0.95),
    "retail": (5, 9, 0.5),
    "T10I4D100K": (10, 20, 0.5),
}


class Task(NamedTuple):
    path: Path
    count: int
    confidence: float
    kind: str  # of itemset, or "rules"
    from_file: bool


def _task(data: Data, path: Path, kind: str, from_file: bool = False) -> Task:
    if path.stem in _THRESHOLDS and data.scale == 1:
        count, rule_count, confidence = _THRESHOLDS[path.stem]
    else:
        count, rule_count, confidence = (
            _count_for(path, data.size(500_000)),
            _count_for(path, data.size(50_000)),
            0.7,
        )
    return Task(path, rule_count if kind == "rules" else count, confidence, kind, from_file)


def _count_for(path: Path, wanted: int) -> int:
    """The lowest count at which there are at most `wanted` itemsets."""
    db = rw.from_baskets(path)
    too_low, enough = 1, len(db)
    while enough - too_low > 1:
        count = (too_low + enough) // 2
        try:
            rw.mine_itemsets(db, min_count=count, max_results=wanted)
            enough = count
        except rw.LimitError:
            too_low = count
    return enough


def _run(
    task: Task, load: Callable[[Path], Any], mine: Callable[[Any], Any], counts: Callable[[Any], Any]
) -> Run:
    loaded = None if task.from_file else load(task.path)
    n = len(read_lists(task.path))

    def answer(result: Any) -> tuple[int, int]:
        # pyfim leaves out what every transaction holds, so that is not compared.
        found = np.asarray(counts(result), float)
        found = np.rint(found * n if found.max(initial=0) <= 1 else found).astype(np.int64)
        return int((found < n).sum()), int(found[found < n].sum())

    return Run(lambda: mine(load(task.path) if task.from_file else loaded), answer)


def _ours(task: Task) -> Run:
    def mine(db: rw.Transactions) -> Any:
        if task.kind == "rules":
            return rw.mine_rules(db, min_count=task.count, min_confidence=task.confidence)
        return rw.mine_itemsets(db, min_count=task.count, kind=task.kind)

    return _run(task, rw.from_baskets, mine, lambda table: table["count"])


def _pyfim(task: Task, algorithm: str) -> Run:
    import fim

    options: dict[str, Any] = {
        "target": {"all": "s"}.get(task.kind, task.kind[0]),
        "supp": -task.count,
        "report": "a",
    }
    if task.kind == "rules":
        options |= {"conf": 100 * task.confidence - 1e-9, "zmin": 2, "mode": "o", "report": "abh"}
    at = 2 if task.kind == "rules" else 1
    mine = partial(getattr(fim, algorithm), **options)
    return _run(task, read_lists, mine, lambda rows: [row[at] for row in rows])


def _frame_miner(task: Task, package: str, algorithm: str) -> Run:
    """rusket and mlxtend share an interface: a one-hot table in, a frame out."""
    import pandas as pd

    module = import_module(package)

    def load(path: Path) -> Any:
        matrix = read_matrix(path)
        dense = matrix.nnz * 20 > matrix.shape[0] * matrix.shape[1]
        if package == "rusket":
            return matrix.toarray() if dense else csr_matrix(matrix)
        return pd.DataFrame(matrix.toarray())

    def mine(table: Any) -> Any:
        # Half a transaction below the threshold, as both can lose rows that lie exactly on it.
        found = getattr(module, algorithm)(
            table, min_support=(task.count - 0.5) / table.shape[0], use_colnames=False
        )
        if task.kind != "rules":
            return found
        return module.association_rules(found, table.shape[0], min_threshold=task.confidence - 1e-11)

    def supports(frame: Any) -> Any:
        return (
            frame["support"][frame["consequents"].map(len) == 1] if task.kind == "rules" else frame["support"]
        )

    return _run(task, load, mine, supports)


def _our_top_rules(task: Task) -> Run:
    db = rw.from_baskets(task.path)
    return Run(lambda: rw.top_rules(db, 100), lambda _: None)


def _patience(name: str) -> float:
    """Some peers would run for hours on a set where the fastest takes a second or two."""
    return 8 if name in (*_THRESHOLDS, "sparse", "dense") else 120


def workloads(data: Data) -> Iterator[Workload]:
    pyfim = {f"pyfim {name}": partial(_pyfim, algorithm=name) for name in ("fpgrowth", "eclat")}
    rusket = {
        f"rusket {name}": partial(_frame_miner, package="rusket", algorithm=name)
        for name in ("fpgrowth", "eclat")
    }
    mlxtend = {
        "mlxtend fpgrowth": partial(_frame_miner, package="mlxtend.frequent_patterns", algorithm="fpgrowth")
    }
    families = (
        ("itemsets", "all", False, pyfim | rusket | mlxtend),
        ("rules", "rules", False, pyfim | rusket),
        ("closed itemsets", "closed", False, pyfim),
        ("maximal itemsets", "maximal", False, pyfim),
        ("file to itemsets", "all", True, pyfim | rusket),
        ("file to rules", "rules", True, pyfim),
    )
    for family, kind, from_file, peers in families:
        for name, path in data.files.items():
            yield Workload(
                family,
                name,
                partial(_task, data, path, kind, from_file),
                {OURS: _ours, **peers},
                patience=_patience(name),
            )
    path = data.file("retail", "sparse")
    # The two answer different questions: pyfim has no top-k, so it mines its rules at a low count.
    contenders = {OURS: _our_top_rules, **pyfim}
    yield Workload("top 100 rules", path.stem, partial(_task, data, path, "rules"), contenders, None)
