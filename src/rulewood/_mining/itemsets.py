"""Mining frequent, closed, maximal and generator itemsets."""

import numpy as np

from rulewood._mining.frequent.partitioned import find_itemsets
from rulewood._mining.frequent.query import ItemsetQuery, check_size, least_count
from rulewood._mining.limits import MAX_RESULTS, explaining_limits
from rulewood._patterns.patterns import Origin, Patterns
from rulewood._results.itemsets import Itemsets
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice, check_integer
from rulewood._transactions.countable import Countable, check_countable

_FEWER = {
    "all": ', or ask for kind="closed" or "maximal". For the best rules, top_rules needs no support',
    "closed": ', or ask for kind="maximal"',
    "maximal": "",
    "generators": "",
}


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
    """Every non-empty itemset that at least `min_support` (a fraction) or `min_count` transactions hold.

    `kind` is `"all"`, `"closed"` (no superset has the same count), `"maximal"` (no superset is frequent)
    or `"generators"` (no subset, the empty one included, has the same count). The kind is judged on the
    whole data; `max_size` then leaves out the itemsets with more items.

    Raises `LimitError`, early, if there are more than `max_results` or they would not fit in memory.
    """
    db = check_countable(db)
    query = ItemsetQuery(
        min_count=least_count(min_support, min_count, len(db)),
        max_results=check_integer("max_results", max_results, least=0),
        allowed=np.ones(len(db._vocabulary), bool),
        kind=check_choice("kind", kind, tuple(_FEWER)),
        max_size=check_size("max_size", max_size, least=1),
    )
    advice = f"Use a higher min_support or min_count, or a lower max_size{_FEWER[kind]}."
    with Job("mining", n_jobs, progress) as job, explaining_limits("itemsets", query.max_results, advice):
        sets, counts = find_itemsets(db, query, job)
    patterns = Patterns(db._vocabulary, (sets,), origin=Origin(db._fingerprint, mined_on=db._fingerprint))
    return Itemsets._from_counts(patterns, counts, len(db), db._item_counts)
