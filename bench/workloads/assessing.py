"""Given rules and generalized lift, beside plain loops over Roaring bitmaps, in Python and in C."""

import ctypes
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

import rulewood as rw
from bench.data import Data, drawn_itemsets, enlarged, read_matrix
from bench.workload import OURS, Run, Workload


class Given(NamedTuple):
    matrix: csr_array
    itemsets: list[tuple[int, ...]]
    scratch: Path

    @property
    def rules(self) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
        return [(items[:-1], items[-1:]) for items in self.itemsets]


def given(data: Data, path: Path, largest: int = 4, how_many: int = 100_000) -> Given:
    matrix = enlarged(read_matrix(path), data.size(1_070_000))
    return Given(matrix, drawn_itemsets(matrix, data.size(how_many), largest), data.scratch)


def _bitmaps(matrix: csr_array) -> list[Any]:
    from array import array

    from pyroaring import BitMap

    columns = matrix.tocsc()
    tidsets = np.split(columns.indices.astype(np.uint32), columns.indptr[1:-1])
    return [BitMap(array("I", rows.tobytes())) for rows in tidsets]


def _roaring_counter(matrix: csr_array) -> Any:
    bitmaps = _bitmaps(matrix)
    sizes = [len(bitmap) for bitmap in bitmaps]

    def count(items: Any) -> int:
        if len(items) == 1:
            return sizes[items[0]]
        first, *middle, last = sorted(items, key=sizes.__getitem__)
        held = bitmaps[first]
        for item in middle:
            held = held & bitmaps[item]
        return int(held.intersection_cardinality(bitmaps[last]))

    return count


def _roaring_rules(case: Given) -> Run:
    bitmaps, rules = _bitmaps(case.matrix), case.rules
    sizes = [len(bitmap) for bitmap in bitmaps]

    def assess() -> list[tuple[int, int, int]]:
        counts = []
        for antecedent, (consequent,) in rules:
            # The antecedent's tidset is built once, rarest item first, and serves both counts.
            first, *others = sorted(antecedent, key=sizes.__getitem__)
            held = bitmaps[first]
            for item in others:
                held = held & bitmaps[item]
            counts.append((held.intersection_cardinality(bitmaps[consequent]), len(held), sizes[consequent]))
        return counts

    return Run(assess, np.array)


def _croaring_rules(case: Given) -> Run:
    """The same loop in C, on every core. Debian's CRoaring has no SIMD, so this uses pyroaring's."""
    import pyroaring
    from joblib import cpu_count

    path, source = case.scratch / "croaring.so", Path(__file__).with_name("croaring.c")
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, pyroaring.__file__, "-o", path], check=True)
    library = ctypes.CDLL(str(path))

    def call(name: str, *arguments: Any) -> None:
        library[name](*(each.ctypes if np.ndim(each) else ctypes.c_int64(each) for each in arguments))

    columns = case.matrix.tocsc()
    starts, tidsets = columns.indptr.astype(np.int64), np.zeros(columns.shape[1], np.uintp)
    call("build", tidsets, starts, columns.indices.astype(np.uint32), len(tidsets))
    sizes, offsets = np.diff(starts), np.cumsum([0, *map(len, case.itemsets)])
    items = np.array(
        [item for x, y in case.rules for item in (*sorted(x, key=sizes.__getitem__), *y)], np.int32
    )

    def assess() -> Any:
        n = len(case.itemsets)
        counts = np.empty((n, 3), np.int64)
        count = partial(call, "count", tidsets, sizes, offsets, items, counts)
        with ThreadPoolExecutor(cpu_count()) as pool:
            list(pool.map(lambda first: count(first, min(first + 1_000, n)), range(0, n, 1_000)))
        return counts

    return Run(assess, np.asarray)


def _our_rules(case: Given, form: str = "table", n_jobs: int | None = None) -> Run:
    db = rw.from_onehot(case.matrix)
    rules: Any = case.rules if form == "tuples" else rw.assess(db, case.rules)
    if form == "file":
        rules = case.scratch / "rules.txt"
        rules.write_text("".join(f"{{{', '.join(map(str, x))}}} => {{{y}}}\n" for x, (y,) in case.rules))
    counts = ("count", "antecedent_count", "consequent_count")
    return Run(
        lambda: rw.assess(db, rules, n_jobs=n_jobs),
        lambda table: np.column_stack([table[name] for name in counts]),
    )


def _partitions(items: tuple[int, ...], q: int) -> Iterator[list[tuple[int, ...]]]:
    if q == 1 or q == len(items):
        yield [items] if q == 1 else [(item,) for item in items]
    elif q < len(items):
        for blocks in _partitions(items[1:], q - 1):
            yield [items[:1], *blocks]
        for blocks in _partitions(items[1:], q):
            for at in range(q):
                yield [*blocks[:at], items[:1] + blocks[at], *blocks[at + 1 :]]


def _roaring_lift(case: Given, q: int) -> Run:
    count, n = _roaring_counter(case.matrix), case.matrix.shape[0]

    def lift(items: tuple[int, ...]) -> float:
        largest = max((prod(map(count, blocks)) for blocks in _partitions(items, q)), default=0)
        return float(count(items) * n ** (q - 1) / largest) if largest else np.nan

    return Run(lambda: [lift(items) for items in case.itemsets], np.array)


def _our_lift(case: Given, q: int) -> Run:
    db = rw.from_onehot(case.matrix)
    itemsets = rw.assess_itemsets(db, case.itemsets)
    return Run(lambda: rw.generalized_lift(db, itemsets, q=q), lambda table: table["generalized_lift"])


def _one_large_itemset(data: Data, path: Path) -> Given:
    matrix = enlarged(read_matrix(path), data.size(1_070_000))
    return Given(matrix, [tuple(np.argsort(-matrix.sum(axis=0))[:14].tolist())], data.scratch)


def workloads(data: Data) -> Iterator[Workload]:
    close = partial(np.allclose, rtol=1e-12, equal_nan=True)
    sparse, dense = data.file("retail", "sparse"), data.file("connect", "dense")
    for path in (sparse, dense):
        make, log = partial(given, data, path), f"{path.stem} log"
        for family, name, peer in (
            ("given rules", "pyroaring", _roaring_rules),
            ("given rules, beside C", "CRoaring", _croaring_rules),
        ):
            yield Workload(family, log, make, {OURS: _our_rules, name: peer}, np.array_equal)
        one_thread: dict[str, Any] = {OURS: _our_rules, "one thread": partial(_our_rules, n_jobs=1)}
        yield Workload("threads", log, make, one_thread, np.array_equal)
    for form in ("tuples", "file"):
        contenders: dict[str, Any] = {OURS: partial(_our_rules, form=form), "held as Rules": _our_rules}
        yield Workload("rule source", form, partial(given, data, sparse), contenders, np.array_equal)
    for q in (2, 3):
        contenders = {OURS: partial(_our_lift, q=q), "pyroaring": partial(_roaring_lift, q=q)}
        make = partial(given, data, sparse, largest=6)
        yield Workload("generalized lift", f"{sparse.stem} log, q={q}", make, contenders, close)
    make = partial(_one_large_itemset, data, dense)
    yield Workload(
        "generalized lift", f"14 items of {dense.stem} log, q=7", make, {OURS: partial(_our_lift, q=7)}
    )
