"""Finds the itemsets of one index."""

from dataclasses import replace
from functools import partial

import numpy as np

from rulewood._kernels.mining.budget import Exceeded
from rulewood._kernels.mining.expansion import Expansion
from rulewood._kernels.mining.search import Searcher, SharedSearch
from rulewood._runtime.arrays import Codes
from rulewood._runtime.job import Job, is_cheap
from rulewood._search.frequent.closed_maximal import keep_generators
from rulewood._search.frequent.few_rows import few_rows
from rulewood._search.frequent.query import Frequent, ItemsetQuery
from rulewood._search.frequent.root import build_root, rarest_first
from rulewood._search.frequent.scheduling import Search, first_to_finish, run_alone
from rulewood._search.limits import (
    BYTES_PER_HASHED_SET,
    intermediate,
    new_budget,
    working_limit,
)
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets

# The cost of the search is unknown beforehand, so data this small is first tried on the calling thread.
_FEW_ENTRIES = 50_000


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
    is_small = max(index.item_counts[codes].sum(), len(index)) < _FEW_ENTRIES
    over_items = _search_over_items(index, codes, n_pivots, query, job)
    rows = few_rows(index, codes, job) if query.kind in ("closed", "maximal") else None
    if rows is None:
        run_alone(over_items, n_pivots, job, try_here=is_small)
        return _written(over_items, query, job)
    winner = first_to_finish([rows.search(query, job), over_items], job, try_here=is_small)
    found = _written(winner, query, job)
    return rows.in_search_order(found, job) if winner is over_items else found


def _written(search: Search, query: ItemsetQuery, job: Job) -> Frequent:
    logs = [searcher.results for searcher in search.searchers]
    expansion = Expansion(logs, query.max_size, query.kind in ("closed", "maximal"))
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


def _search_over_items(
    index: BlockIndex, codes: Codes, n_pivots: int, query: ItemsetQuery, job: Job
) -> Search:
    capped = np.zeros(len(codes), np.uint8) if query.capped is None else query.capped[codes].view(np.uint8)
    budget = new_budget(query.max_results, job)
    root = build_root(index, codes, query.groups, query.min_count, query.max_size, budget, job)
    return Search(partial(Searcher, SharedSearch(root, codes, capped, n_pivots), query))
