"""Runs the depth-first search on one index, in threads."""

from dataclasses import replace
from queue import SimpleQueue

import numpy as np

from rulewood._kernels.mining.budget import Exceeded
from rulewood._kernels.mining.expansion import Expansion
from rulewood._kernels.mining.result_log import Trail
from rulewood._kernels.mining.search import Search, Searcher
from rulewood._mining.closed_maximal import keep_generators
from rulewood._mining.itemset_query import Frequent, Goal
from rulewood._mining.limits import (
    BYTES_PER_HASHED_SET,
    MAX_TRANSACTIONS,
    new_budget,
    on_the_way,
    working_limit,
)
from rulewood._mining.root import build_root
from rulewood._runtime.arrays import Codes
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets

# Small data is first tried on the calling thread, which cannot see Ctrl-C, for a few milliseconds' steps.
_FEW_ENTRIES = 50_000
_FEW_STEPS = 3_000
_FEW_CODES = 200_000
_PROGRESS_STEPS = 12


def search_index(index: BlockIndex, goal: Goal, job: Job) -> Frequent:
    """The itemsets that meet the goal. Raises `Exceeded` past a limit."""
    if goal.kind != "generators":
        return _search(index, goal, job)
    wider = replace(
        goal,
        allowed=goal.allowed & (index.item_counts < len(index)),
        max_results=working_limit(goal.max_results),
        bytes_per_set=2 * BYTES_PER_HASHED_SET,
    )
    with on_the_way():
        candidates = _search(index, wider, job)
    generators = keep_generators(candidates, len(index), job)
    if len(generators.counts) > goal.max_results:
        raise Exceeded("results")
    return generators


def _search(index: BlockIndex, goal: Goal, job: Job) -> Frequent:
    if len(index) + 64 * len(index.blocks) > MAX_TRANSACTIONS:
        raise LimitError("one index is mined for up to two billion transactions. Use rulewood.distributed.")
    codes, n_pivots = _ranked_items(index, goal)
    if not n_pivots:
        return Frequent.joined([])
    expansion = Expansion(
        _trails(index, codes, n_pivots, goal, job), goal.max_size, goal.kind in ("closed", "maximal")
    )
    small = len(expansion.codes) < _FEW_CODES
    n_parts = 1 if small else 3 * job.threads
    job.map(lambda part: expansion.write(part, n_parts, job.stop), range(n_parts), small=small)
    return Frequent(Sets(expansion.offsets, expansion.codes), expansion.counts)


def _ranked_items(index: BlockIndex, goal: Goal) -> tuple[Codes, int]:
    """The frequent items, rarest first, and how many of them start itemsets.

    An itemset is found from its first item, so required items go first and no other item starts one.
    """
    codes = np.flatnonzero(goal.allowed & (index.item_counts >= goal.min_count)).astype(np.int32)
    # Sorting distinct keys is several times as fast as a stable sort of counts.
    codes = (np.sort(index.item_counts[codes] << 32 | codes) & 0xFFFFFFFF).astype(np.int32)
    if goal.required is None:
        return codes, len(codes)
    required = goal.required[codes]
    return np.concatenate([codes[required], codes[~required]]), int(required.sum())


def _trails(index: BlockIndex, codes: Codes, n_pivots: int, goal: Goal, job: Job) -> list[Trail]:
    capped = np.zeros(len(codes), np.uint8) if goal.capped is None else goal.capped[codes].view(np.uint8)

    def new_search() -> Search:
        root = build_root(index, codes, goal, new_budget(goal.max_results, job), job)
        return Search(root, codes, capped, n_pivots)

    if index.item_counts[codes].sum() < _FEW_ENTRIES and len(index) < _FEW_ENTRIES:
        searcher = Searcher(new_search(), goal, _FEW_STEPS)
        try:
            searcher.run(n_pivots)
            return [searcher.trail]
        except Exceeded as error:
            if error.args[0] != "steps":
                raise
    return _search_in_threads(new_search(), n_pivots, goal, job)


def _search_in_threads(search: Search, n_pivots: int, goal: Goal, job: Job) -> list[Trail]:
    searchers = [Searcher(search, goal) for _ in range(job.threads)]
    idle: SimpleQueue[Searcher] = SimpleQueue()
    for searcher in searchers:
        idle.put(searcher)

    def run(until: int) -> None:
        searcher = idle.get()
        try:
            searcher.run(until)
        finally:
            idle.put(searcher)

    # Any thread takes any pivot; these stages only let the progress bar move.
    stages = {n_pivots * step // _PROGRESS_STEPS for step in range(_PROGRESS_STEPS)} - {0}
    job.map(run, [*sorted(stages), *[n_pivots] * job.threads])
    return [searcher.trail for searcher in searchers]
