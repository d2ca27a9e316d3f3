"""Mining frequent, closed, maximal and generator itemsets, in one index or over a cluster's partitions."""

import decimal
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from rulewood._kernels.mining.nodes import Exceeded
from rulewood._results.patterns import Origin, Patterns
from rulewood._results.tables import Itemsets
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools
from rulewood._runtime.errors import option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer
from rulewood._search.frequent import hashed, keep_generators, keep_unextended, search_index
from rulewood._search.queries import (
    ANY_SIZE,
    BYTES_PER_HASHED_SET,
    MAX_RESULTS,
    Frequent,
    ItemsetQuery,
    Kind,
    check_memory,
    check_size,
    explaining_limits,
    intermediate,
    least_count,
    new_budget,
    settings_of,
    without_ancestors,
    working_limit,
)
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions

# The share of `min_count` that may be given up, so as not to search the smallest partitions.
_SKIPPED_SHARE = 1 / 16


def mine_itemsets(
    db: Countable,
    *,
    min_support: float | None = None,
    min_count: int | None = None,
    max_size: int | None = None,
    kind: Kind = "all",
    max_results: int = MAX_RESULTS,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Itemsets:
    """Find every non-empty itemset that enough transactions hold.

    Give either `min_support` or `min_count`. After `roll_up(keep_items=True)` no itemset holds an item with
    its own ancestor: a closed or maximal one is given without the ancestors that its items imply.

    Parameters
    ----------
    db : Transactions
        The transactions to search.
    min_support : float, optional
        The least share of transactions that hold the itemset.
    min_count : int, optional
        The least number of them.
    max_size : int, optional
        Leave out the itemsets with more items, after judging their `kind` on the whole data.
    kind : {"all", "closed", "maximal", "generators"}, default "all"
        `"all"`, `"closed"` (no superset has the same count), `"maximal"` (no superset is frequent) or
        `"generators"` (no subset, the empty one included, has the same count).
    max_results : int, default 50_000_000
        The most itemsets to return rather than raise `LimitError`.
    n_jobs : int, optional
        The number of threads; by default one for each core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Itemsets
        The itemsets, in an order that does not depend on `n_jobs`.

    Raises
    ------
    LimitError
        If there are more than `max_results`, or they would not fit in memory.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "milk"], ["tea", "milk"], ["tea", "jam"], ["coffee"]])
    >>> closed = rw.mine_itemsets(db, min_count=2, kind="closed").sort("count")
    >>> closed["items"].tolist(), closed["count"].tolist()
    ([['tea'], ['milk', 'tea']], [3, 2])
    """
    options = dict(locals())
    db = check_countable(db)
    query = ItemsetQuery(
        min_count=least_count(min_support, min_count, len(db)),
        max_results=check_integer("max_results", max_results, least=0),
        allowed=np.ones(len(db._vocabulary), bool),
        kind=check_choice("kind", kind, get_args(Kind)),
        max_size=check_size("max_size", max_size, least=1),
    )
    with (
        Job("mining", n_jobs, progress) as job,
        explaining_limits("itemsets", query.max_results, _advice(kind)),
    ):
        ancestors = db._vocabulary.catalogue.ancestors
        # An ancestor does not lower an item's count, so no generator holds both.
        if ancestors is None or kind == "generators":
            sets, counts = find_itemsets(db, query, job)
        elif kind == "all":
            sets, counts = find_itemsets(db, replace(query, ancestors=ancestors), job)
        else:
            sets, counts = _most_specific(db, query, ancestors, job)
    settings = settings_of(mine_itemsets, options)
    remark = None if len(counts) else _why_no_itemset(db, query.min_count)
    origin = Origin(db._fingerprint, mined_on=db._fingerprint, settings=settings, remark=remark)
    return Itemsets._from_counts(
        Patterns(db._vocabulary, (sets,), origin=origin), counts, len(db), db._item_counts
    )


def _most_specific(db: Countable, query: ItemsetQuery, ancestors: Sets, job: Job) -> Frequent:
    """Closed or maximal itemsets hold every ancestor of their items, and stay distinct without them."""
    if query.max_size == ANY_SIZE:
        sets, counts = find_itemsets(db, query, job)
    else:
        max_size = min(query.max_size * (1 + int(ancestors.sizes.max(initial=0))), ANY_SIZE)
        wider = replace(query, max_size=max_size, max_results=working_limit(query.max_results))
        with intermediate():
            sets, counts = find_itemsets(db, wider, job)
    check_memory(64 * len(sets.codes), job)
    sets = job.run(lambda: without_ancestors(sets, ancestors), cost=50 * len(sets.codes))
    found = Frequent(sets, counts).where(sets.sizes <= query.max_size)
    if len(found.counts) > query.max_results:
        raise Exceeded("results")
    return found


def _advice(kind: Kind) -> str:
    closed, maximal, top = option("kind", "closed"), option("kind", "maximal"), option("top_rules")
    fewer = {
        "all": f", or ask for {closed} or {maximal}. For the best rules, {top} needs no support",
        "closed": f", or ask for {maximal}",
    }
    return (
        f"Use a higher {option('min_support')} or {option('min_count')}, "
        f"or a lower {option('max_size')}{fewer.get(kind, '')}."
    )


def _why_no_itemset(db: Countable, min_count: int) -> str:
    advice = "; loosen the other limits" if db._item_counts.max(initial=0) >= min_count else ""
    return f"No itemset was found. {best_item(db)}{advice}."


def best_item(db: Countable) -> str:
    if not db._item_counts.any():
        return "The data holds no item"
    return f"The best support is {as_support(db._item_counts.max(), len(db))} for one item"


def as_support(count: int, n: int) -> str:
    # Rounded down, so that it finds something as a `min_support`.
    share = decimal.Context(prec=4, rounding=decimal.ROUND_DOWN).divide(int(count), n)
    return f"{share:f} ({count:,} of {n:,} transactions)"


def find_itemsets(db: Countable, query: ItemsetQuery, job: Job) -> Frequent:
    """The itemsets that meet the query; for `required` and `capped`, perhaps others too.

    One that reaches `min_count` in all reaches its share of that in some partition. So each partition is
    searched at its share, and the candidates are counted once on all. A partition unlike the others can have
    far too many; then the frequent items are brought together if they are few, else counted size by size.
    """
    if isinstance(db, Transactions):
        return search_index(db._index, query, job)
    query = replace(query, allowed=query.allowed & (db._item_counts >= query.min_count))
    if not query.allowed.any():
        return Frequent.joined([])
    sizes = db._map_partitions(lambda index, _: len(index), job)
    can_pool = _can_pool(db, query.allowed)
    wider = _all_itemsets_for(query)
    found = None
    if not can_pool or query.min_count >= tuning.LEAST_LOCAL_COUNT * np.count_nonzero(sizes):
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
    local_query = replace(query, max_results=tuning.MOST_LOCAL_CANDIDATES)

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
        if part is None or len(merged.counts) > 5 * tuning.MOST_LOCAL_CANDIDATES:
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
    return bool(len(db) + db._item_counts[wanted].sum() <= tuning.MOST_POOLED_ENTRIES)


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
            extended, row = job.run(
                partial(itemsets.extend, row, tuning.APRIORI_CANDIDATES_PER_COUNT, job.stop)
            )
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
