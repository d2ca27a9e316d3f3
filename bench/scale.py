"""Indexes generated logs in bounded memory and appends to them, then compares Dask workers with threads.

python -m bench.scale --rows 200_000_000 --cluster-rows 0
python -m bench.scale --rows 10_000_000 50_000_000 --cluster-rows 0 --format csv --keep --in-order
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import rulewood as rw
from bench.generated_log import ROWS_PER_ORDER, Log, popular_items


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="*", default=[20_000_000, 200_000_000])
    parser.add_argument("--cluster-rows", type=int, default=20_000_000, help="0 leaves Dask out")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--text", action="store_true", help="ids and items are text, not integers")
    parser.add_argument("--keep", action="store_true", help="keep a store, a customer and a time per order")
    parser.add_argument("--in-order", action="store_true", help="each transaction's rows are together")
    parser.add_argument("--folder", help="for the logs and indexes; needs up to 150 bytes a row")
    args = parser.parse_args()
    shape = Log(0, ["store", "customer", "time"] if args.keep else [], not args.in_order, args.text)
    print("| Rows | Step | Seconds | Peak resident MB |\n|--:|---|--:|--:|")
    for rows in args.rows:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            for step, seconds, megabytes in _steps(replace(shape, rows=rows), Path(folder), args):
                print(f"| {rows:,} | {step} | {seconds:.2f} | {megabytes:.0f} |", flush=True)
    if args.cluster_rows:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            files = [Path(folder, f"log{number}.{args.format}") for number in range(8)]
            replace(shape, rows=args.cluster_rows).write(files)
            _compare_with_dask(files)


def _steps(log: Log, folder: Path, args: argparse.Namespace) -> Iterator[tuple[str, float, float]]:
    history, week, index = folder / f"history.{args.format}", folder / f"week.{args.format}", folder / "index"
    # The week has a new item that sorts first, so that every code of the history changes.
    later = replace(log, rows=log.rows // 100, first_order=log.rows // ROWS_PER_ORDER + 1, first_item=0)
    _in_child(log.write, [history])
    _in_child(later.write, [week])
    seconds, megabytes, n = _in_child(_measured, _index, history, index, log.kept)
    yield "index", seconds, megabytes
    seconds, megabytes, _ = _in_child(_measured, _assess, index)
    yield "assess", seconds, megabytes
    seconds, megabytes, n_added = _in_child(_measured, _append, week, index, log.kept)
    yield "read 1% more and append it", seconds, megabytes
    if len(rw.load(index)) != n + n_added:
        raise SystemExit("the appended index has the wrong length")


def _in_child(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _timed(function: Callable[..., Any], *arguments: object, **options: object) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def _measured(step: Callable[..., object], *arguments: object) -> tuple[float, float, object]:
    rw.from_log({"order": [1], "item": [1]}, transaction="order", item="item")  # Imports are not timed.
    seconds, result = _timed(step, *arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), result


def _rules() -> list[tuple[list[int], int]]:
    drawn = popular_items(np.random.default_rng(99), (20_000, 3)).tolist()
    return [(items[:2], items[2]) for items in drawn if len(set(items)) == 3]


def _index(file: Path, index: Path, kept: Sequence[str]) -> int:
    return len(rw.from_log(file, transaction="order", item="item", keep=kept, out=index))


def _append(file: Path, index: Path, kept: Sequence[str]) -> int:
    added = rw.from_log(file, transaction="order", item="item", keep=kept)
    rw.concat([index, added], out=index)
    return len(added)


def _assess(index: Path) -> list[int]:
    return list(rw.assess(rw.load(index), _rules())["count"])


def _compare_with_dask(files: list[Path]) -> None:
    from distributed import Client, LocalCluster

    import rulewood.distributed

    def steps(from_log: Callable[..., Any], **options: object) -> dict[str, tuple[float, Any]]:
        from_log(files[0], transaction="order", item="item", **options)  # Imports are not timed.
        seconds, db = _timed(from_log, files, transaction="order", item="item", **options)
        assessing, assessed = _timed(rw.assess, db, _rules(), **options)
        mining, mined = _timed(rw.mine_rules, db, min_support=0.001, **options)
        return {
            "from_log": (seconds, len(db)),
            "assess": (assessing, assessed["count"].tolist()),
            "mine_rules": (mining, sorted(mined["count"])),
        }

    threads = steps(rw.from_log, n_jobs=2)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
    )
    with cluster, Client(cluster):
        workers = steps(rulewood.distributed.from_log)
    print("\n| Step | Two threads, s | Two workers, s |\n|---|--:|--:|")
    for step, (seconds, answer) in threads.items():
        if answer != workers[step][1]:
            raise SystemExit(f"{step}: the cluster's answer differs")
        print(f"| {step} | {seconds:.2f} | {workers[step][0]:.2f} |")


if __name__ == "__main__":
    main()
