"""Reading a log, beside pyarrow's own read and dictionary encoding; and the cost of a tiny call."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.random import default_rng

import rulewood as rw
from bench.data import Data, enlarged, read_matrix
from bench.workload import OURS, Run, Workload

_SIX = [list(basket) for basket in ("ABDE", "BCE", "ABDE", "ABCE", "ABCDE", "BCD")]


def _parquet_log(data: Data, shuffled: bool, text_ids: bool) -> Path:
    matrix = read_matrix(data.file("retail", "sparse"))
    orders, items = enlarged(matrix, data.size(round(20e6 / 0.9 * matrix.shape[0] / matrix.nnz))).nonzero()
    names = pa.array([f"product {item}" for item in range(matrix.shape[1])])
    ids = pa.array(orders.astype("int64") * 7 + 10**9)
    log = pa.table({"order": ids.cast(pa.string()) if text_ids else ids, "item": names.take(items)})
    pq.write_table(
        log.take(default_rng(0).permutation(len(log))) if shuffled else log, data.scratch / "log.parquet"
    )
    return data.scratch / "log.parquet"


def _our_log(path: Path) -> Run:
    return Run(
        lambda: rw.from_log(path, transaction="order", item="item"), lambda db: [len(db), len(db.items)]
    )


def _arrow_log(path: Path) -> Run:
    return Run(
        lambda: [pc.dictionary_encode(column) for column in pq.read_table(path).columns],
        lambda columns: [len(column.chunks[-1].dictionary) for column in columns],
    )


def _tiny(call: str) -> Run:
    db, rng = rw.from_baskets(_SIX), default_rng(0)
    X, y = pa.table({name: rng.choice(list("pqr"), 14) for name in "abcd"}), rng.choice(["yes", "no"], 14)
    calls: dict[str, Any] = {
        "from_baskets": lambda: rw.from_baskets(_SIX),
        "assess": lambda: rw.assess(db, [(["A"], ["E"])]),
        "mine_rules": lambda: rw.mine_rules(db, min_count=3),
        "ID3 on 14 rows": lambda: rw.ID3Classifier().fit(X, y),
    }
    return Run(calls[call], lambda _: None)


def workloads(data: Data) -> Iterator[Workload]:
    for case, shuffled, text_ids in (
        ("in order", False, False),
        ("shuffled", True, False),
        ("text ids", False, True),
    ):
        make = partial(_parquet_log, data, shuffled, text_ids)
        yield Workload("20M-row Parquet log", case, make, {OURS: _our_log, "pyarrow": _arrow_log})
    for call in ("from_baskets", "assess", "mine_rules", "ID3 on 14 rows"):
        yield Workload("tiny call", call, partial(str, call), {OURS: _tiny})
