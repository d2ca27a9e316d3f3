"""Shares threads out to a search, or to two searches that race for the same answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from rulewood._runtime.job import Job

_PROGRESS_STEPS = 12
_TURN_NANOSECONDS = 3e5
_SECONDS_PER_TASK = 0.2
# The calling thread cannot see Ctrl-C while it searches.
_TURNS_ON_CALLING_THREAD = 4
# Time is shared in proportion to the rate of finding itemsets, up to this ratio.
_LEAD = 12


class Search:
    """A search that can pause, with a searcher (a kernel's state) for each thread."""

    def __init__(self, new_searcher: Callable[[], Any]) -> None:
        self._new_searcher = new_searcher
        self.searchers = [new_searcher()]
        self.is_done = [False]
        self._seconds = [1e-9]

    def use_threads(self, threads: int) -> None:
        for _ in range(len(self.searchers), threads):
            self.searchers.append(self._new_searcher())
            self.is_done.append(False)
            self._seconds.append(0)

    def take_turn(self, thread: int) -> None:
        start = perf_counter()
        self.is_done[thread] = self.searchers[thread].run(_TURN_NANOSECONDS)
        self._seconds[thread] += perf_counter() - start

    @property
    def seconds(self) -> float:
        return sum(self._seconds)

    @property
    def rate(self) -> float:
        return float(self.searchers[0].results.found_by_all + 1) / self.seconds


def run_alone(search: Search, n_pivots: int, job: Job, *, try_here: bool) -> None:
    if try_here and _try_on_calling_thread([search]):
        return
    search.use_threads(job.threads)
    # Any thread takes any pivot; these stages only let the progress bar move.
    stages = {n_pivots * step // _PROGRESS_STEPS for step in range(_PROGRESS_STEPS)} - {0}
    job.map(
        _with_free_thread(lambda thread, until: search.searchers[thread].run(math.inf, until), job),
        [*sorted(stages), *[-1] * job.threads],
    )


def first_to_finish(searches: Sequence[Search], job: Job, *, try_here: bool) -> Search:
    """Which search is faster, often by a factor of thousands, depends on structure that only searching shows.

    So they take turns. One that was quick at first and then stalls loses the lead, since its rate falls.
    """
    if try_here and (winner := _try_on_calling_thread(searches)):
        return winner
    for search in searches:
        search.use_threads(job.threads)

    def take_turns(thread: int, _: int) -> None:
        end = perf_counter() + _SECONDS_PER_TASK
        while not _finished(searches) and perf_counter() < end and _take_turn(searches, thread):
            pass

    def tasks() -> Iterator[int]:
        while not _finished(searches):
            yield 0

    for _ in job.stream(_with_free_thread(take_turns, job), tasks()):
        pass
    return next(search for search in searches if all(search.is_done))


def _finished(searches: Sequence[Search]) -> Search | None:
    return next((search for search in searches if all(search.is_done)), None)


def _take_turn(searches: Sequence[Search], thread: int) -> bool:
    """Returns whether any search had work for this thread."""
    least_rate = max(search.rate for search in searches) / _LEAD
    unfinished = [search for search in searches if not search.is_done[thread]]
    if unfinished:
        min(unfinished, key=lambda each: each.seconds / max(each.rate, least_rate)).take_turn(thread)
    return bool(unfinished)


def _try_on_calling_thread(searches: Sequence[Search]) -> Search | None:
    for _ in range(_TURNS_ON_CALLING_THREAD):
        _take_turn(searches, 0)
        if winner := _finished(searches):
            return winner
    return None


def _with_free_thread(work: Callable[[int, int], object], job: Job) -> Callable[[int], None]:
    """Gives each task a thread number that no running task has. The numbers take turns."""
    free: SimpleQueue[int] = SimpleQueue()
    for thread in range(job.threads):
        free.put(thread)

    def run(task: int) -> None:
        thread = free.get()
        try:
            work(thread, task)
        finally:
            free.put(thread)

    return run
