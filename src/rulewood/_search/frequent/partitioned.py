"""Exact mining of transactions that lie in several partitions.

An itemset that reaches `min_count` in all reaches its share of that in some partition. So each partition
is searched at its share, and the candidates are counted once on all. A partition unlike the others can have
far too many; then the frequent items are brought together if they are few, else counted size by size.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from rulewood._kernels.mining.budget import Exceeded
from rulewood._runtime.arrays import Bools
from rulewood._runtime.job import Job
from rulewood._search.frequent.closed_maximal import hashed, keep_generators, keep_unextended
from rulewood._search.frequent.hierarchy import without_ancestors
from rulewood._search.frequent.query import ANY_SIZE, Frequent, ItemsetQuery
from rulewood._search.frequent.search import search_index
from rulewood._search.limits import (
    BYTES_PER_HASHED_SET,
    check_memory,
    intermediate,
    new_budget,
    working_limit,
)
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


def find_itemsets(db: Countable, query: ItemsetQuery, job: Job) -> Frequent:
    """The itemsets that meet the query; for `required` and `capped`, perhaps others too."""
    if isinstance(db, Transactions):
        return search_index(db._index, query, job)
    query = replace(query, allowed=query.allowed & (db._item_counts >= query.min_count))
    if not query.allowed.any():
        return Frequent.joined([])
    sizes = db._map_partitions(lambda index, _: len(index), job)
    can_pool = _can_pool(db, query.allowed)
    wider = _all_itemsets_for(query)
    found = None
    if not can_pool or query.min_count >= _LEAST_LOCAL_COUNT * np.count_nonzero(sizes):
        found = _from_local_candidates(db, sizes, wider, job)
    if found is None and can_pool:
        return search_index(_pooled(db, query.allowed, job), query, job)
    if found is None and query.kind == "all":
        found = _size_by_size(db, wider, job)
    elif found is None:
        with intermediate():
            found = _size_by_size(db, wider, job)
    found = _of_kind(found, query, len(db), job)
    if len(found.counts) > query.max_results:
        raise Exceeded("results")
    return found


def _all_itemsets_for(query: ItemsetQuery) -> ItemsetQuery:
    """The plain search from whose result those of the query's kind can be picked."""
    if query.kind == "all":
        return query
    max_size = query.max_size if query.kind == "generators" else min(query.max_size + 1, ANY_SIZE)
    return replace(query, kind="all", max_size=max_size, max_results=working_limit(query.max_results))


def _of_kind(frequent: Frequent, query: ItemsetQuery, n: int, job: Job) -> Frequent:
    if query.kind == "all":
        return frequent
    if query.kind == "generators":
        return keep_generators(frequent, n, job)
    kept = keep_unextended(frequent, closed=query.kind == "closed", job=job)
    return kept.where(kept.sets.sizes <= query.max_size)


def _from_local_candidates(db: Countable, sizes: list[int], query: ItemsetQuery, job: Job) -> Frequent | None:
    """None if a partition has too many candidates."""
    # An itemset below the threshold of every searched partition, even if it is in every skipped
    # transaction, has a count of at most `slack + skipped`, which is `min_count - 1`.
    ordered = np.sort(sizes)
    least_size = int(ordered[np.argmax(np.cumsum(ordered) > (query.min_count - 1) * _SKIPPED_SHARE)])
    skipped = int(ordered[ordered < least_size].sum())
    slack, searched = query.min_count - 1 - skipped, len(db) - skipped
    local_query = replace(query, max_results=_MAX_LOCAL_CANDIDATES)

    def candidates(index: BlockIndex, local_job: Job) -> Frequent | None:
        if len(index) < least_size:
            return Frequent.joined([])
        try:
            return search_index(
                index, replace(local_query, min_count=slack * len(index) // searched + 1), local_job
            )
        except Exceeded:
            return None

    merged = Frequent.joined([])
    for part in db._map_partitions(candidates, job):
        if part is None or len(merged.counts) > 5 * _MAX_LOCAL_CANDIDATES:
            return None
        merged = Frequent.joined([merged, part])
        merged = merged.where(hashed(merged, job).is_first)
    return _reaching(db, merged.sets, query.min_count, job)


def _reaching(db: Countable, candidates: Sets, min_count: int, job: Job) -> Frequent:
    counts = db._count(candidates, job) if len(candidates) else np.empty(0, np.int64)
    return Frequent(candidates, counts).where(counts >= min_count)


def one_index(db: Countable, wanted: Bools, job: Job) -> BlockIndex | None:
    """An index on this machine that has the wanted items; None if those of a cluster are too many."""
    if isinstance(db, Transactions):
        return db._index
    return _pooled(db, wanted, job) if _can_pool(db, wanted) else None


def _can_pool(db: Countable, wanted: Bools) -> bool:
    return bool(len(db) + db._item_counts[wanted].sum() <= _MAX_POOLED_ENTRIES)


def _pooled(db: Countable, wanted: Bools, job: Job) -> BlockIndex:
    codes = np.where(wanted, np.arange(len(wanted)), -1).astype(np.int32)
    check_memory(16 * (len(db) + int(db._item_counts[wanted].sum())), job)
    parts = db._map_partitions(lambda index, local_job: index.baskets(local_job, codes), job)
    return BlockIndex.from_baskets(Sets.joined(parts), len(wanted), job)


def _size_by_size(db: Countable, query: ItemsetQuery, job: Job) -> Frequent:
    """Apriori: it counts only what has no infrequent subset, however the partitions differ."""
    codes = np.flatnonzero(query.allowed)
    levels = [Frequent(Sets.singletons(codes), db._item_counts[codes])]
    budget, n_found = new_budget(0, job), len(codes)
    while len(levels[-1].counts) and len(levels) < query.max_size:
        itemsets, size, row, parts = hashed(levels[-1], job), len(levels) + 1, 0, []
        while row < len(levels[-1].counts):
            extended, row = job.run(partial(itemsets.extend, row, _CANDIDATES_PER_COUNT, job.stop))
            candidates = Sets(np.arange(0, len(extended) + 1, size), extended)
            if query.ancestors is not None:
                unrelated = without_ancestors(candidates, query.ancestors).sizes == size
                candidates = candidates.take(np.flatnonzero(unrelated))
            parts.append(_reaching(db, candidates, query.min_count, job))
            n_found += len(parts[-1].counts)
            if n_found > query.max_results:
                raise Exceeded("results")
            budget.spend(len(parts[-1].counts) * (2 * BYTES_PER_HASHED_SET + 12 * size))
        levels.append(Frequent.joined(parts))
    return Frequent.joined(levels)
