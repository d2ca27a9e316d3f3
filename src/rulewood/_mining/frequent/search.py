"""Runs the depth-first search on one index, in threads."""

from dataclasses import replace
from queue import SimpleQueue

import numpy as np

from rulewood._kernels.mining.budget import Exceeded
from rulewood._kernels.mining.expansion import Expansion
from rulewood._kernels.mining.result_log import ResultLog
from rulewood._kernels.mining.search import Searcher, SharedSearch
from rulewood._mining.frequent.closed_maximal import keep_generators
from rulewood._mining.frequent.query import Frequent, ItemsetQuery
from rulewood._mining.frequent.root import build_root, rarest_first
from rulewood._mining.limits import (
    BYTES_PER_HASHED_SET,
    intermediate,
    new_budget,
    working_limit,
)
from rulewood._runtime.arrays import Codes
from rulewood._runtime.job import Job, is_cheap
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets

# Small data is first tried on the calling thread, which cannot see Ctrl-C, for a few milliseconds' steps.
_FEW_ENTRIES = 50_000
_FEW_STEPS = 3_000
_PROGRESS_STEPS = 12


def search_index(index: BlockIndex, query: ItemsetQuery, job: Job) -> Frequent:
    """The itemsets that meet the query. Raises `Exceeded` past a limit."""
    if query.kind != "generators":
        return _search(index, query, job)
    wider = replace(
        query,
        allowed=query.allowed & (index.item_counts < len(index)),
        max_results=working_limit(query.max_results),
        bytes_per_set=2 * BYTES_PER_HASHED_SET,
    )
    with intermediate():
        candidates = _search(index, wider, job)
    generators = keep_generators(candidates, len(index), job)
    if len(generators.counts) > query.max_results:
        raise Exceeded("results")
    return generators


def _search(index: BlockIndex, query: ItemsetQuery, job: Job) -> Frequent:
    codes, n_pivots = _ranked_items(index, query)
    if not n_pivots:
        return Frequent.joined([])
    expansion = Expansion(
        _logs(index, codes, n_pivots, query, job), query.max_size, query.kind in ("closed", "maximal")
    )
    cost = 5 * len(expansion.codes)
    n_parts = 1 if is_cheap(cost) else 3 * job.threads
    job.map(lambda part: expansion.write(part, n_parts, job.stop), range(n_parts), cost=cost)
    return Frequent(Sets(expansion.offsets, expansion.codes), expansion.counts)


def _ranked_items(index: BlockIndex, query: ItemsetQuery) -> tuple[Codes, int]:
    """The frequent items, rarest first, and how many of them start itemsets.

    An itemset is found from its first item, so required items go first and no other item starts one.
    """
    codes = rarest_first(index, query.allowed & (index.item_counts >= query.min_count))
    if query.required is None:
        return codes, len(codes)
    required = query.required[codes]
    return np.concatenate([codes[required], codes[~required]]), int(required.sum())


def _logs(index: BlockIndex, codes: Codes, n_pivots: int, query: ItemsetQuery, job: Job) -> list[ResultLog]:
    capped = np.zeros(len(codes), np.uint8) if query.capped is None else query.capped[codes].view(np.uint8)

    def new_search() -> SharedSearch:
        budget = new_budget(query.max_results, job)
        root = build_root(index, codes, query.groups, query.min_count, query.max_size, budget, job)
        return SharedSearch(root, codes, capped, n_pivots)

    if index.item_counts[codes].sum() < _FEW_ENTRIES and len(index) < _FEW_ENTRIES:
        searcher = Searcher(new_search(), query, _FEW_STEPS)
        try:
            searcher.run(n_pivots)
            return [searcher.results]
        except Exceeded as error:
            if error.args[0] != "steps":
                raise
    return _search_in_threads(new_search(), n_pivots, query, job)


def _search_in_threads(search: SharedSearch, n_pivots: int, query: ItemsetQuery, job: Job) -> list[ResultLog]:
    searchers = [Searcher(search, query) for _ in range(job.threads)]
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
    return [searcher.results for searcher in searchers]
