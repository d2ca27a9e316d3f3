"""One plan's pass over the blocks of an index, on threads."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from threading import get_ident
from typing import NamedTuple, TypeVar

import numpy as np

from rulewood._kernels.index.plan import Plan
from rulewood._runtime.arrays import Codes, Counts
from rulewood._runtime.job import Job, is_cheap
from rulewood._transactions.sets import Sets

Result = TypeVar("Result")

_CODES_PER_PLAN = 1 << 23
_PLAN_NS_PER_CODE = 25


class BlockTask(NamedTuple):
    """In one block, every `shares`-th group of the plan from `share` on."""

    block: int
    share: int
    shares: int
    counts: Counts  # by node; only this thread adds to them
    stop: Codes


class Scan:
    """Finds the holders of the `listed` sets, and counts the `counted` ones."""

    def __init__(
        self, listed: Sets | None, counted: Sets | None, item_counts: Counts, n: int, job: Job
    ) -> None:
        sets = Sets.joined([part for part in (listed, counted) if part is not None])
        n_listed, cost = 0 if listed is None else len(listed), _PLAN_NS_PER_CODE * len(sets.codes)
        n_tasks = 1 if is_cheap(cost) else job.threads
        self.plan = plan = Plan(
            sets.offsets, sets.codes, item_counts, n_listed, partial(job.map, cost=cost), n_tasks
        )
        self.listed, self._counted = plan.answers[:n_listed], plan.answers[n_listed:]
        # Roughly the nanoseconds on one thread.
        self.cost = (plan.n_nodes * (n / 256 + 20) + 2 * float(plan.rank_counts.sum()) + n) * (
            3 if n_listed else 1
        )
        self._n, self._job = n, job
        self._by_thread: dict[int, Counts] = defaultdict(lambda: np.zeros(plan.n_nodes, np.int64))

    def map(self, work: Callable[[BlockTask], object], n_blocks: int, extra_cost: float = 0) -> None:
        cost = self.cost + extra_cost
        self._job.map(partial(self._run, work), self._shares(n_blocks, is_cheap(cost)), cost=cost)

    def stream(
        self,
        work: Callable[[BlockTask], Result],
        n_blocks: int,
        extra_cost: float = 0,
        *,
        whole_blocks: bool = False,
    ) -> Iterator[Result]:
        """The results in block order."""
        cost = self.cost + extra_cost
        shares = self._shares(n_blocks, whole_blocks or is_cheap(cost))
        return self._job.stream(partial(self._run, work), shares, cost=cost)

    def counts(self) -> Counts:
        """Of the counted sets, once every block is done."""
        node_counts = sum(self._by_thread.values(), np.zeros(self.plan.n_nodes, np.int64))
        return counts_by_answer(self.plan, node_counts, self._n).take(self._counted)

    def _shares(self, n_blocks: int, whole_blocks: bool) -> list[tuple[int, int, int]]:
        """With few blocks, threads share a block's itemsets."""
        shares = 1 if whole_blocks else min(self._job.threads, -(-2 * self._job.threads // max(n_blocks, 1)))
        return [(block, share, shares) for block in range(n_blocks) for share in range(shares)]

    def _run(self, work: Callable[[BlockTask], Result], share: tuple[int, int, int]) -> Result:
        return work(BlockTask(*share, self._by_thread[get_ident()], self._job.stop))


def counts_by_answer(plan: Plan, node_counts: Counts, n: int) -> Counts:
    return np.concatenate([[0, n], node_counts, plan.rank_counts])


def plan_spans(sets: Sets) -> list[tuple[int, int]]:
    """Batches bound the memory of a plan, and the time for which making one is deaf to Ctrl-C."""
    edges = np.searchsorted(sets.offsets, range(_CODES_PER_PLAN, len(sets.codes), _CODES_PER_PLAN))
    return list(pairwise([0, *edges.tolist(), len(sets)]))
