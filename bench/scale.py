"""Indexes generated logs in bounded memory, then sets two Dask workers beside two threads.

python -m bench.scale --rows 20_000_000 200_000_000
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import rulewood as rw

_ITEMS = 20_000
_ROWS_PER_ORDER = 10
_ROWS_PER_BATCH = 1_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="*", default=[20_000_000, 200_000_000])
    parser.add_argument("--cluster-rows", type=int, default=20_000_000, help="0 leaves Dask out")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--text", action="store_true", help="ids and items are text, not integers")
    parser.add_argument("--keep", action="store_true", help="keep two columns")
    parser.add_argument("--folder", help="for the logs and indexes; needs about 100 bytes a row")
    args = parser.parse_args()
    print("| Rows | Step | Seconds | Peak resident MB |\n|--:|---|--:|--:|")
    for rows in args.rows:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            files, index = _in_child(_write_log, Path(folder), rows, 1, args), Path(folder, "index")
            for step, arguments in ((_index, (files, index, args.keep)), (_assess, (index,))):
                seconds, megabytes = _in_child(_measured, step, *arguments)
                print(f"| {rows:,} | {step.__name__[1:]} | {seconds:.2f} | {megabytes:.0f} |", flush=True)
    if args.cluster_rows:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            _compare_with_dask(_write_log(Path(folder), args.cluster_rows, 8, args))


def _in_child(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _timed(function: Callable[..., Any], *arguments: object, **options: object) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def _measured(step: Callable[..., None], *arguments: object) -> tuple[float, float]:
    seconds, _ = _timed(step, *arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def _popular_items(rng: np.random.Generator, shape: int | tuple[int, int]) -> Any:
    """Item k is about 1/k as frequent as item 1."""
    return (_ITEMS ** rng.random(shape)).astype(np.int64)


def _batches(rows: int, n_orders: int, seed: int, text: bool) -> Iterator[pa.Table]:
    """The hardest order: each transaction's rows are spread over the whole log."""
    rng = np.random.default_rng(seed)
    for start in range(0, rows, _ROWS_PER_BATCH):
        orders = rng.integers(n_orders, size=min(_ROWS_PER_BATCH, rows - start))
        keys = pa.table({"order": 10**9 + orders, "item": _popular_items(rng, len(orders))})
        keys = keys.cast(pa.schema(dict.fromkeys(keys.column_names, pa.string()))) if text else keys
        yield keys.append_column("store", [orders % 50]).append_column("customer", [orders // 7])


def _write_log(folder: Path, rows: int, n_files: int, args: argparse.Namespace) -> list[str]:
    files = [str(folder / f"log{number}.{args.format}") for number in range(n_files)]
    open_writer = pyarrow.csv.CSVWriter if args.format == "csv" else pyarrow.parquet.ParquetWriter
    for seed, file in enumerate(files):
        with open_writer(file, next(_batches(1, 1, 0, args.text)).schema) as writer:
            for batch in _batches(rows // n_files, rows // _ROWS_PER_ORDER, seed, args.text):
                writer.write_table(batch)
    return files


def _rules() -> list[tuple[list[int], int]]:
    drawn = _popular_items(np.random.default_rng(99), (20_000, 3)).tolist()
    return [(items[:2], items[2]) for items in drawn if len(set(items)) == 3]


def _index(files: list[str], index: Path, keep: bool) -> None:
    rw.from_log(
        files, transaction="order", item="item", keep=["store", "customer"] if keep else [], out=index
    )


def _assess(index: Path) -> None:
    rw.assess(rw.load(index), _rules())


def _compare_with_dask(files: list[str]) -> None:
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
