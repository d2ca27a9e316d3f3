"""The share of each headline job's one-thread time that is spent outside parallel tasks.

A task is parallel if a job's threads ran it as one of several. All else is serial: the calling thread's work,
and a task that ran alone. Times are CPU times, so other work on the machine hardly matters. Tasks of unequal
length can cost more speed than this shows.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from bench.catalogue import all_workloads
from bench.data import find_data
from bench.workload import OURS
from rulewood._runtime.job import Job

_HEADLINES = r"^(given rules|itemsets|one tree): |^generalized lift: .* q=2$"
_SECONDS_OF_REPEATS = 0.3


def serial_seconds(call: Callable[[], Any], threads: int) -> tuple[float, float]:
    """The CPU time of one call on this many threads: outside parallel tasks, and in all."""
    in_threads = Job._results
    batches: list[list[float]] = []

    def timed_results(
        job: Job, work: Callable[[Any], Any], tasks: Iterable[Any], ahead: int
    ) -> Iterator[Any]:
        times: list[float] = []
        batches.append(times)

        def timed(task: Any) -> Any:
            start = time.thread_time()
            result = work(task)
            times.append(time.thread_time() - start)
            return result

        return in_threads(job, timed, tasks, ahead)

    with patch.object(Job, "_results", timed_results), patch.object(Job, "threads", threads):
        start = time.process_time()
        _result = call()  # freeing it is no part of the job
        total = time.process_time() - start
    return total - sum(sum(times) for times in batches if len(times) > 1), total


def _least(call: Callable[[], Any], threads: int) -> tuple[float, float]:
    runs: list[tuple[float, float]] = []
    while sum(total for _, total in runs) < _SECONDS_OF_REPEATS:
        runs.append(serial_seconds(call, threads))
    return min(serial for serial, _ in runs), min(total for _, total in runs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.serial_share", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of FIMI .dat files (default: generated data)")
    parser.add_argument("--only", default=_HEADLINES, metavar="REGEX", help="these workloads instead")
    parser.add_argument("--scale", type=float, default=1, help="shrink the inputs")
    options = parser.parse_args()
    print("| Workload | One thread | Serial | Serial share |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for workload in all_workloads(find_data(options.data, Path(scratch), options.scale)):
            if re.search(options.only, workload.name):
                call = workload.contenders[OURS](workload.make()).call
                call()  # imports and caches are not measured
                # Some jobs make a single task for a single thread, so the serial time is taken on two.
                serial, total = _least(call, 2)[0], _least(call, 1)[1]
                times = f"{1e3 * total:,.1f} ms | {1e3 * serial:,.1f} ms"
                print(f"| {workload.name} | {times} | {serial / total:.1%} |", flush=True)


if __name__ == "__main__":
    main()
