"""Large logs: from Parquet to the report, beside a C loop; indexing and appending; Dask beside threads.

python -m bench.scale discover --rows 9_500_000 95_000_000
python -m bench.scale command --rows 1_000_000_000
python -m bench.scale index --rows 10_000_000 50_000_000 --format csv --keep --in-order
python -m bench.scale cluster --rows 20_000_000
"""

import argparse
import ctypes
import math
import multiprocessing
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet

import rulewood as rw
from bench import zipf_log
from bench.generated_log import ROWS_PER_ORDER, Log

Step = tuple[str, float, float, str]  # its name, seconds, megabytes and result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    jobs = {
        "discover": _search_steps,
        "command": _command_steps,
        "index": _index_steps,
        "cluster": _cluster_steps,
    }
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--rows", type=int, nargs="+", default=[9_500_000, 95_000_000])
    parser.add_argument("--folder", help="for the logs and indexes; needs up to 150 bytes a row")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet", help="for index")
    parser.add_argument("--text", action="store_true", help="for index: ids and items are text")
    parser.add_argument("--keep", action="store_true", help="for index: keep a store, a customer and a time")
    parser.add_argument("--in-order", action="store_true", help="for index: an order's rows are together")
    args = parser.parse_args()
    print("| Rows | Step | Seconds | Peak private MB | Result |\n|--:|---|--:|--:|---|")
    for rows in args.rows:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            for step, seconds, megabytes, result in jobs[args.job](rows, Path(folder), args):
                print(f"| {rows:,} | {step} | {seconds:.2f} | {megabytes:.0f} | {result} |", flush=True)


def _search_steps(rows: int, folder: Path, _: argparse.Namespace) -> Iterator[Step]:
    log, index, loop = folder / "log.parquet", folder / "log.rwi", folder / "pair_loop.so"
    _in_child(zipf_log.write, log, rows)
    source = Path(__file__).with_name("pair_loop.c")
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, "-o", loop], check=True)
    yield "the loop", *_in_child(_count_pairs, log, loop)
    yield "index", *_in_child(_measured, _index, log, index, ())
    for k in (50, 1000):
        yield f"discover(k={k})", *_in_child(_measured, _discover, index, k)
    yield "top_rules(100, max_size=3)", *_in_child(_measured, _top_rules, index)


def _command_steps(rows: int, folder: Path, _: argparse.Namespace) -> Iterator[Step]:
    _in_child(zipf_log.write, log := folder / "log.parquet", rows)
    yield "rulewood discover log.parquet -o report.html", *_in_child(_measured, _command, log)


def _index_steps(rows: int, folder: Path, args: argparse.Namespace) -> Iterator[Step]:
    log = Log(rows, ["store", "customer", "time"] if args.keep else [], not args.in_order, args.text)
    history, week, index = folder / f"history.{args.format}", folder / f"week.{args.format}", folder / "index"
    # The week has a new item that sorts first, so that every code of the history changes.
    later = replace(log, rows=log.rows // 100, first_order=log.rows // ROWS_PER_ORDER + 1, first_item=0)
    _in_child(log.write, [history])
    _in_child(later.write, [week])
    yield "index", *_in_child(_measured, _index, history, index, log.kept)
    yield "read 1% more and append it", *_in_child(_measured, _append, week, index, log.kept)


def _cluster_steps(rows: int, folder: Path, _: argparse.Namespace) -> Iterator[Step]:
    from distributed import Client, LocalCluster

    paths = [folder / f"log{number}.parquet" for number in range(8)]
    batches = list(zipf_log.batches(rows))
    for number, path in enumerate(paths[: len(batches)]):
        pyarrow.parquet.write_table(pa.concat_tables(batches[number::8]), path)
    del paths[len(batches) :], batches

    def steps(where: str, from_log: Callable[..., Any]) -> Iterator[Step]:
        seconds, megabytes, db = _measured(partial(from_log, paths, transaction="order", item="item"))
        yield f"from_log, {where}", seconds, megabytes, f"{len(db):,} transactions"
        yield f"discover(k=50), {where}", *_measured(lambda: _judged(rw.discover(db)))
        yield (
            f"top_rules(100, max_size=3), {where}",
            *_measured(lambda: _summed(rw.top_rules(db, 100, max_size=3))),
        )

    yield from steps("threads", rw.from_log)
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        yield from steps("two workers", rw.distributed.from_log)


def _in_child(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _measured(step: Callable[..., Any], *arguments: object) -> tuple[float, float, Any]:
    """Private memory leaves out mapped files, which the system can drop. It is sampled, on Linux."""
    rw.discover(rw.from_log({"order": [1], "item": [1]}, transaction="order", item="item"))  # the imports
    peak, done, process = 0, threading.Event(), psutil.Process()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.02):
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    result = step(*arguments)
    done.set()
    return time.perf_counter() - start, peak / 2**20, result


def _count_pairs(log: Path, library: Path) -> tuple[float, float, str]:
    """The best of three, each into a new table. Reading the log is not timed."""
    table = pyarrow.parquet.read_table(log, columns=["order", "item"])
    orders, items = table["order"].to_numpy(), table["item"].to_numpy()
    offsets, loop = np.searchsorted(orders, np.arange(orders[-1] + 2)), ctypes.CDLL(str(library)).count_pairs

    def count() -> str:
        triangle = np.zeros(math.comb(zipf_log.ITEMS, 2), np.uint32)
        loop(offsets.ctypes, ctypes.c_int64(len(offsets) - 1), items.ctypes, triangle.ctypes)
        return f"{len(triangle):,} counters"

    return min(_measured(count) for _ in range(3))


def _index(file: Path, index: Path, kept: Sequence[str]) -> str:
    return f"{len(rw.from_log(file, transaction='order', item='item', keep=kept, out=index)):,} transactions"


def _append(file: Path, index: Path, kept: Sequence[str]) -> str:
    added = rw.from_log(file, transaction="order", item="item", keep=kept)
    return f"{len(rw.concat([index, added], out=index)):,} transactions"


def _discover(index: Path, k: int) -> str:
    return _judged(rw.discover(rw.load(index), k))


def _top_rules(index: Path) -> str:
    return _summed(rw.top_rules(rw.load(index), 100, max_size=3))


def _command(log: Path) -> str:
    from rulewood._cli import main

    report, table = log.with_name("report.html"), log.with_name("rules.json")
    if main(
        [
            "discover",
            str(log),
            "--transaction",
            "order",
            "--item",
            "item",
            "-o",
            str(report),
            "-o",
            str(table),
        ]
    ):
        raise SystemExit("the command failed")
    return _judged(rw.read_rules(table))


def _judged(rules: rw.Rules) -> str:
    planted = set(map(frozenset, zipf_log.planted_pairs().tolist()))
    sides = zip(rules["antecedent"], rules["consequent"], strict=True)
    n_true = sum(frozenset([*left, *right]) in planted for left, right in sides)
    return f"{n_true} planted pairs, {len(rules) - n_true} false rules"


def _summed(rules: rw.Rules) -> str:
    return f"counts add up to {rules['count'].sum():,}"


if __name__ == "__main__":
    main()
