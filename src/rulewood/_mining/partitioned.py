"""Exact mining of transactions that lie in several partitions.

An itemset that reaches `min_count` in all reaches its share of that in some partition. So each partition
is searched at its share, and the candidates are counted once on all. A partition unlike the others can have
far too many; then the frequent items are brought together if they are few, else counted size by size.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from rulewood._kernels.mining.budget import Exceeded
from rulewood._mining.closed_maximal import hashed, keep_generators, keep_unextended
from rulewood._mining.itemset_query import ANY_SIZE, Frequent, Goal
from rulewood._mining.limits import BYTES_PER_HASHED_SET, check_memory, new_budget, on_the_way, working_limit
from rulewood._mining.search import search_index
from rulewood._runtime.arrays import Bools
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions

_MAX_LOCAL_CANDIDATES = 2_000_000
_MAX_POOLED_ENTRIES = 30_000_000
_CANDIDATES_PER_COUNT = 1_000_000
# At a lower count, chance alone makes most of a partition's candidates.
_LEAST_LOCAL_COUNT = 5
# The share of `min_count` that may be given up, so as not to search the smallest partitions.
_SKIPPED_SHARE = 1 / 16


def find_itemsets(db: Countable, goal: Goal, job: Job) -> Frequent:
    """The itemsets that meet the goal; for `required` and `capped`, perhaps others too."""
    if isinstance(db, Transactions):
        return search_index(db._index, goal, job)
    goal = replace(goal, allowed=goal.allowed & (db._item_counts >= goal.min_count))
    if not goal.allowed.any():
        return Frequent.joined([])
    sizes = db._map_partitions(lambda index, _: len(index), job)
    can_pool = len(db) + db._item_counts[goal.allowed].sum() <= _MAX_POOLED_ENTRIES
    wider = _all_itemsets_for(goal)
    found = None
    if not can_pool or goal.min_count >= _LEAST_LOCAL_COUNT * np.count_nonzero(sizes):
        found = _from_local_candidates(db, sizes, wider, job)
    if found is None and can_pool:
        return search_index(_pooled(db, goal.allowed, job), goal, job)
    if found is None and goal.kind == "all":
        found = _size_by_size(db, wider, job)
    elif found is None:
        with on_the_way():
            found = _size_by_size(db, wider, job)
    found = _of_kind(found, goal, len(db), job)
    if len(found.counts) > goal.max_results:
        raise Exceeded("results")
    return found


def _all_itemsets_for(goal: Goal) -> Goal:
    """The plain search from whose result those of the goal's kind can be picked."""
    if goal.kind == "all":
        return goal
    max_size = goal.max_size if goal.kind == "generators" else min(goal.max_size + 1, ANY_SIZE)
    return replace(goal, kind="all", max_size=max_size, max_results=working_limit(goal.max_results))


def _of_kind(frequent: Frequent, goal: Goal, n: int, job: Job) -> Frequent:
    if goal.kind == "all":
        return frequent
    if goal.kind == "generators":
        return keep_generators(frequent, n, job)
    kept = keep_unextended(frequent, closed=goal.kind == "closed", job=job)
    return kept.where(kept.sets.sizes <= goal.max_size)


def _from_local_candidates(db: Countable, sizes: list[int], goal: Goal, job: Job) -> Frequent | None:
    """None if a partition has too many candidates."""
    # An itemset below the threshold of every searched partition, even if it is in every skipped
    # transaction, has a count of at most `slack + skipped`, which is `min_count - 1`.
    ordered = np.sort(sizes)
    least_size = int(ordered[np.argmax(np.cumsum(ordered) > (goal.min_count - 1) * _SKIPPED_SHARE)])
    skipped = int(ordered[ordered < least_size].sum())
    slack, searched = goal.min_count - 1 - skipped, len(db) - skipped
    local_goal = replace(goal, max_results=_MAX_LOCAL_CANDIDATES)

    def candidates(index: BlockIndex, local_job: Job) -> Frequent | None:
        if len(index) < least_size:
            return Frequent.joined([])
        try:
            return search_index(
                index, replace(local_goal, min_count=slack * len(index) // searched + 1), local_job
            )
        except Exceeded:
            return None

    merged = Frequent.joined([])
    for part in db._map_partitions(candidates, job):
        if part is None or len(merged.counts) > 5 * _MAX_LOCAL_CANDIDATES:
            return None
        merged = Frequent.joined([merged, part])
        merged = merged.where(hashed(merged, job).is_first)
    return _reaching(db, merged.sets, goal.min_count, job)


def _reaching(db: Countable, candidates: Sets, min_count: int, job: Job) -> Frequent:
    counts = db._count(candidates, job) if len(candidates) else np.empty(0, np.int64)
    return Frequent(candidates, counts).where(counts >= min_count)


def _pooled(db: Countable, wanted: Bools, job: Job) -> BlockIndex:
    codes = np.where(wanted, np.arange(len(wanted)), -1).astype(np.int32)
    check_memory(16 * (len(db) + int(db._item_counts[wanted].sum())), job)
    parts = db._map_partitions(lambda index, local_job: index.baskets(local_job, codes), job)
    return BlockIndex.from_baskets(Sets.joined(parts), len(wanted), job)


def _size_by_size(db: Countable, goal: Goal, job: Job) -> Frequent:
    """Apriori: it counts only what has no infrequent subset, however the partitions differ."""
    codes = np.flatnonzero(goal.allowed)
    levels = [Frequent(Sets.singletons(codes), db._item_counts[codes])]
    budget, n_found = new_budget(0, job), len(codes)
    while len(levels[-1].counts) and len(levels) < goal.max_size:
        family, size, row, parts = hashed(levels[-1], job), len(levels) + 1, 0, []
        while row < len(levels[-1].counts):
            extended, row = job.run(partial(family.extend, row, _CANDIDATES_PER_COUNT, job.stop))
            candidates = Sets(np.arange(0, len(extended) + 1, size), extended)
            parts.append(_reaching(db, candidates, goal.min_count, job))
            n_found += len(parts[-1].counts)
            if n_found > goal.max_results:
                raise Exceeded("results")
            budget.spend(len(parts[-1].counts) * (2 * BYTES_PER_HASHED_SET + 12 * size))
        levels.append(Frequent.joined(parts))
    return Frequent.joined(levels)
