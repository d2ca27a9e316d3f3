"""Finds the pairs that meet less often than expected, which a search by count would miss.

A pair falls short of its expected count by at most the product of two weights, one for each of its items.
So each item meets its partners in order of falling weight, until that product is below its cutoff.
"""

from collections.abc import Iterator

import numpy as np

from rulewood._assessment.strata import group_keys
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._search.candidates import RuleColumns
from rulewood._search.limits import IntermediateExceeded, working_limit
from rulewood._search.queries import RuleQuery
from rulewood._search.ranking import Ranking
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets

_FIRST_PAIRS, _MOST_PAIRS = 2_000, 500_000
_FIRST_PARTNERS = 8
_MARGIN = 1 + 1e-9


def candidate_pairs(
    db: Countable, query: RuleQuery, min_count: int, ranking: Ranking, job: Job
) -> Iterator[RuleColumns]:
    """Batches of counted pairs that pass the item limits, `min_count` and `min_confidence`."""
    occurs = db._item_counts >= max(min_count, 1)
    masks = (query.items.in_antecedent, query.items.in_consequent)
    sides = [
        (_by_weight(mask & occurs, weights), weights)
        for mask, weights in zip(masks, _weights(db, query, job), strict=True)
    ]
    step = -1 if ranking.side == "consequents" else 1
    (leads, lead_weights), (partners, partner_weights) = sides[::step]

    # The partners of one value of `within` lie together, still in order of weight.
    within = (
        np.zeros(len(occurs), np.int64) if query.items.within is None else query.items.within.astype(np.int64)
    )
    falling = -partner_weights[partners]
    keys = np.sort(within[partners] << 32 | np.arange(len(partners)))
    partners = partners[keys & 0xFFFFFFFF]
    firsts = np.searchsorted(keys, within[leads] << 32)

    starts, most_pairs, n_tried = firsts.copy(), _FIRST_PAIRS, 0
    while True:
        cutoffs = ranking.cutoffs
        least_scores = cutoffs.scores[(cutoffs.by_antecedent if step == 1 else cutoffs.by_consequent)[leads]]
        with np.errstate(divide="ignore"):
            least_weights = least_scores * len(db) / (lead_weights[leads] * _MARGIN)
        stops = np.searchsorted(keys, within[leads] << 32 | np.searchsorted(falling, -least_weights, "right"))
        sizes = np.clip(stops - starts, 0, np.maximum(starts - firsts, _FIRST_PARTNERS))
        sizes[np.cumsum(sizes) - sizes >= most_pairs] = 0
        if not sizes.any():
            return
        if (n_tried := n_tried + sizes.sum()) > working_limit(query.max_results):
            raise IntermediateExceeded("results")
        places = np.arange(sizes.sum()) + np.repeat(starts + sizes - np.cumsum(sizes), sizes)
        left, right = [np.repeat(leads, sizes), partners[places]][::step]
        rules = _counted(db, left, right, query, min_count, job)
        # Nor can a pair be expected more often than its rarer item occurs.
        room = np.minimum(rules.antecedent_counts, rules.consequent_counts) - rules.counts
        yield rules.where(room * _MARGIN >= cutoffs.least_score * len(db))
        starts, most_pairs = starts + sizes, min(2 * most_pairs, _MOST_PAIRS)


def _by_weight(mask: Bools, weights: Floats) -> Counts:
    codes = np.flatnonzero(mask)
    return codes[np.argsort(-weights[codes], kind="stable")]


def _counted(
    db: Countable, left: Counts, right: Counts, query: RuleQuery, min_count: int, job: Job
) -> RuleColumns:
    allowed = (left != right) & query.items.allows(Sets.singletons(left), Sets.singletons(right))
    left, right = left[allowed], right[allowed]
    antecedents, consequents = Sets.singletons(left), Sets.singletons(right)
    counts = db._count(antecedents.union(consequents), job)
    rules = RuleColumns(antecedents, consequents, counts, db._item_counts[left], db._item_counts[right])
    return rules.where((counts >= min_count) & (counts / rules.antecedent_counts >= query.min_confidence))


def _weights(db: Countable, query: RuleQuery, job: Job) -> tuple[Floats, Floats]:
    """Of each item as an antecedent, and as a consequent.

    Within strata, the shortfall is at most the sum of x * y / n, where y counts the consequent among the
    transactions without the antecedent. The Cauchy-Schwarz inequality bounds that sum by a product.
    """
    if query.adjustment is None:
        weights = db._item_counts / np.sqrt(max(len(db), 1))
        return weights, weights
    n_items, grouping = len(db._vocabulary), query.adjustment.grouping(db, job)
    cells = db._aggregate(Sets.singletons(np.arange(n_items)), job, by=grouping)
    sizes = cells.stops - cells.starts
    places = np.arange(sizes.sum()) + np.repeat(cells.stops - np.cumsum(sizes), sizes)
    items, groups, counts = np.repeat(np.arange(n_items), sizes), cells.groups[places], cells.counts[places]
    squares = as_consequent = counts * (counts / grouping.n[groups])
    if query.adjustment.counted is not None:
        # Baskets with the antecedent are compared with the baskets without it that are one item smaller.
        follows = np.diff(group_keys(grouping), prepend=-2) == 1
        n_smaller = np.where(follows, np.roll(grouping.n, 1), 0)[groups]
        has_cell_before = (
            (np.diff(items, prepend=-1) == 0) & (np.diff(groups, prepend=-2) == 1) & follows[groups]
        )
        n_compared = counts + n_smaller - np.where(has_cell_before, np.roll(counts, 1), 0)
        squares = np.where(query.adjustment.counted[items], (counts / n_compared) ** 2 * n_smaller, squares)
    return np.sqrt(np.bincount(items, squares, n_items)), np.sqrt(np.bincount(items, as_consequent, n_items))
