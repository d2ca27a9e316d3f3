"""Mining frequent, closed, maximal and generator itemsets."""

from dataclasses import replace

import numpy as np

from rulewood._kernels.mining.budget import Exceeded
from rulewood._results.patterns import Origin, Patterns
from rulewood._results.tables import Itemsets
from rulewood._runtime.errors import by_interface, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer
from rulewood._search.empty_results import why_no_itemset
from rulewood._search.frequent.hierarchy import without_ancestors
from rulewood._search.frequent.partitioned import find_itemsets
from rulewood._search.frequent.query import (
    ANY_SIZE,
    Frequent,
    ItemsetQuery,
    check_size,
    least_count,
    settings_of,
)
from rulewood._search.limits import MAX_RESULTS, check_memory, explaining_limits, intermediate, working_limit
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.sets import Sets


def mine_itemsets(
    db: Countable,
    *,
    min_support: float | None = None,
    min_count: int | None = None,
    max_size: int | None = None,
    kind: str = "all",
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
    kind : str, default "all"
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
        kind=check_choice("kind", kind, ("all", "closed", "maximal", "generators")),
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
    remark = None if len(counts) else why_no_itemset(db, query.min_count)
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


def _advice(kind: str) -> str:
    closed, maximal = (
        by_interface('kind="closed"', "--kind closed"),
        by_interface('kind="maximal"', "--kind maximal"),
    )
    top = by_interface("top_rules", "`rulewood rules --top K`")
    fewer = {
        "all": f", or ask for {closed} or {maximal}. For the best rules, {top} needs no support",
        "closed": f", or ask for {maximal}",
    }
    return (
        f"Use a higher {option('min_support')} or {option('min_count')}, "
        f"or a lower {option('max_size')}{fewer.get(kind, '')}."
    )
