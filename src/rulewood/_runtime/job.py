"""The threads, the stop flag and the progress bar of one public call."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cached_property
from itertools import islice
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np

from rulewood._runtime.errors import InputError, option
from rulewood._runtime.free_memory import usable_cores

_QUIET_SECONDS = 1.0

Task = TypeVar("Task")
Result = TypeVar("Result")

_POLL_SECONDS = 0.1
# Starting a pool takes a few hundred microseconds, and Ctrl-C can wait this long.
_CHEAP_NANOSECONDS = 3e6


def _someone_is_watching() -> bool:
    in_notebook = "ipykernel" in sys.modules
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """A bar on standard error that appears once the call has run for a second.

    `wanted` is the caller's `progress`: None shows it on a terminal or in a notebook, True anywhere.
    """

    def __init__(self, label: str, wanted: bool | None) -> None:
        self._label = label
        self._wanted = wanted
        self._started = time.monotonic()
        self._bar: Any = None

    def show(self, done: int, total: int | None) -> None:
        if self._bar is None:
            if self._wanted is False or time.monotonic() - self._started < _QUIET_SECONDS:
                return
            if self._wanted is None and not _someone_is_watching():
                self._wanted = False
                return
            from tqdm.std import tqdm

            self._bar = tqdm(
                desc=self._label, total=total, initial=done, leave=False, unit="step", miniters=0
            )
        if total != self._bar.total or done < self._bar.n:
            self._bar.total = total
            self._bar.reset()
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def is_cheap(cost: float) -> bool:
    """Whether work of this cost, in nanoseconds on one thread, runs on the calling thread."""
    return cost < _CHEAP_NANOSECONDS


def _checked_n_jobs(n_jobs: object) -> int:
    if n_jobs is None:
        return -1
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or int(n_jobs) == 0:
        raise InputError(
            f"{option('n_jobs')} must be a number of threads, or None or -1 for all cores, not {n_jobs!r}."
        )
    return int(n_jobs)


class Job:
    """Runs the tasks of one call. Use it in a `with` block and hand it down, instead of `n_jobs`.

    The pool lives no longer than the call, because a long-lived one hangs after `fork`. The calling
    thread only waits, so it sees Ctrl-C at once; leaving the block raises `stop[0]`, which kernels poll.
    """

    def __init__(self, label: str, n_jobs: int | None = None, progress: bool | None = None) -> None:
        self._n_jobs = _checked_n_jobs(n_jobs)
        self.stop = np.zeros(1, np.int32)
        self._progress = Progress(label, progress)
        self._pool: ThreadPoolExecutor | None = None
        self._share = self._until = self._share_per_task = 0.0

    @cached_property
    def threads(self) -> int:
        """A negative `n_jobs` counts back from the cores that a CPU quota leaves, as in scikit-learn."""
        if self._n_jobs > 0:
            return self._n_jobs
        return max(1, usable_cores() + 1 + self._n_jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop[0] = 1
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
        self._progress.close()

    def report(self, done: int, total: int | None = None) -> None:
        """Tell of progress that the calling thread made itself."""
        self._progress.show(*((round(1000 * self._share), 1000) if self._until else (done, total)))

    def stage(self, until: float, n_tasks: float) -> None:
        """Makes the bar show the whole call, and reach the share `until` after about so many more tasks."""
        self._share, self._until = self._until, max(until, self._until)
        self._share_per_task = (self._until - self._share) / max(n_tasks, 1)

    def map(
        self, work: Callable[[Task], Result], tasks: Iterable[Task], *, cost: float = math.inf
    ) -> list[Result]:
        """The results in task order. `cost` estimates the nanoseconds of all tasks on one thread."""
        tasks = list(tasks)
        return (
            [work(task) for task in tasks] if is_cheap(cost) else list(self._results(work, tasks, len(tasks)))
        )

    def stream(
        self, work: Callable[[Task], Result], tasks: Iterable[Task], *, cost: float = math.inf
    ) -> Iterator[Result]:
        """As `map`, but draws tasks lazily and holds only a few results at a time."""
        return map(work, tasks) if is_cheap(cost) else self._results(work, tasks, 2 * self.threads)

    def run(self, work: Callable[[], Result], *, cost: float = math.inf) -> Result:
        """One task that polls `stop`, kept off the calling thread so that Ctrl-C reaches it."""
        return self.map(lambda _: work(), [None], cost=cost)[0]

    def _results(self, work: Callable[[Task], Result], tasks: Iterable[Task], ahead: int) -> Iterator[Result]:
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.threads, thread_name_prefix="rulewood")
        total = len(tasks) if isinstance(tasks, Sized) else None
        waiting = iter(tasks)
        running: deque[Future[Result]] = deque()
        failures: list[BaseException] = []
        done = 0

        def attempt(task: Task) -> Result:
            # A later task's failure should not wait behind a long earlier task.
            try:
                return work(task)
            except BaseException as failure:
                failures.append(failure)
                raise

        while True:
            running.extend(
                self._pool.submit(copy_context().run, attempt, task)
                for task in islice(waiting, ahead - len(running))
            )
            if not running:
                return
            while not wait([running[0]], _POLL_SECONDS).done:
                self.report(done, total)
                if failures:
                    raise failures[0]
            done += 1
            self._share = min(self._share + self._share_per_task, self._until)
            self.report(done, total)
            yield running.popleft().result()
