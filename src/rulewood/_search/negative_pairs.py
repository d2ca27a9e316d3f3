"""Finds the pairs that meet less often than expected, which a search by count would miss.

A pair falls short of its expected count by at most the product of two weights, one for each of its items.
So each item meets its partners in order of falling weight, until that product is below its cutoff.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulewood._assessment.strata import Adjustment, group_keys
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._search.candidates import RuleColumns
from rulewood._search.limits import IntermediateExceeded, working_limit
from rulewood._search.queries import RuleQuery
from rulewood._search.ranking import Ranking
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets

_MOST_PAIRS = 500_000
_MARGIN = 1 + 1e-9


class _Side(NamedTuple):
    """By item code, on one side of a pair."""

    weights: Floats
    # Transactions that may be alone in their stratum. The others' shortfall is scaled up to stand for them.
    n_alone: Floats

    @property
    def scaled_weights(self) -> Floats:
        return self.weights * np.sqrt(1 + self.n_alone)


class _Partners:
    """Items in one run for each value of `within`, and by falling weight inside a run."""

    def __init__(self, codes: Counts, weights: Floats, within: Counts) -> None:
        self._falling, self._within = weights[codes], within
        self._keys = np.sort(within[codes] << 32 | np.arange(len(codes)))
        self.codes = codes[self._keys & 0xFFFFFFFF]

    def ends(self, items: Counts, least_weights: Floats | float) -> Counts:
        """For each item, the position after the last of its run that has this weight."""
        n_heavier = np.searchsorted(-self._falling, -least_weights, "right")
        return np.searchsorted(self._keys, self._within[items] << 32 | n_heavier)


def candidate_pairs(
    db: Countable, query: RuleQuery, min_count: int, ranking: Ranking, job: Job
) -> Iterator[RuleColumns]:
    """Batches of counted pairs that pass the item limits, `min_count` and `min_confidence`."""
    left, right = _plain_sides(db) if query.adjustment is None else _adjusted_sides(db, query.adjustment, job)
    for antecedents, consequents in _pairs_to_try(db, query, min_count, left, right, ranking):
        rules = _counted(db, antecedents, consequents, query, min_count, job)
        x, y = rules.antecedents.codes, rules.consequents.codes
        # Nor can a pair be expected more often than its rarer item occurs.
        room = np.minimum(rules.antecedent_counts, rules.consequent_counts) - rules.counts
        n_compared = rules.counts - np.minimum(left.n_alone[x], right.n_alone[y])
        scale = np.maximum(rules.counts, 1) / np.maximum(n_compared, 1)
        shortfall = np.minimum(room, left.weights[x] * right.weights[y]) * scale
        yield rules.where(shortfall * _MARGIN >= ranking.cutoffs.least_score * len(db))


def _pairs_to_try(
    db: Countable, query: RuleQuery, min_count: int, left: _Side, right: _Side, ranking: Ranking
) -> Iterator[tuple[Counts, Counts]]:
    """Antecedents and consequents. Each item of the side with its own cutoffs takes its next partners."""
    occurs, by_consequent = db._item_counts >= max(min_count, 1), ranking.side == "consequents"
    sides = [
        (query.items.in_antecedent, left.scaled_weights),
        (query.items.in_consequent, right.scaled_weights),
    ]
    (is_item, weights), (is_partner, partner_weights) = sides[::-1] if by_consequent else sides
    within = (
        np.zeros(len(occurs), np.int64) if query.items.within is None else query.items.within.astype(np.int64)
    )
    items = _by_weight(is_item & occurs, weights)
    partners = _Partners(_by_weight(is_partner & occurs, partner_weights), partner_weights, within)
    firsts = partners.ends(items, np.inf)
    n_met, most_pairs = np.zeros(len(items), np.int64), tuning.FIRST_PAIRS
    while True:
        cutoffs = ranking.cutoffs
        least_scores = cutoffs.scores[
            (cutoffs.by_consequent if by_consequent else cutoffs.by_antecedent)[items]
        ]
        with np.errstate(divide="ignore"):
            ends = partners.ends(items, least_scores * len(db) / (weights[items] * _MARGIN))
        sizes = np.clip(ends - firsts - n_met, 0, np.maximum(n_met, tuning.FIRST_PARTNERS))
        sizes[np.cumsum(sizes) - sizes >= most_pairs] = 0
        if not sizes.any():
            return
        if n_met.sum() + sizes.sum() > working_limit(query.max_results):
            raise IntermediateExceeded("results")
        places = np.arange(sizes.sum()) + np.repeat(firsts + n_met + sizes - np.cumsum(sizes), sizes)
        own, others = np.repeat(items, sizes), partners.codes[places]
        yield (others, own) if by_consequent else (own, others)
        n_met, most_pairs = n_met + sizes, min(2 * most_pairs, _MOST_PAIRS)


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


def _plain_sides(db: Countable) -> tuple[_Side, _Side]:
    side = _Side(db._item_counts / np.sqrt(max(len(db), 1)), np.zeros(len(db._vocabulary)))
    return side, side


def _adjusted_sides(db: Countable, adjustment: Adjustment, job: Job) -> tuple[_Side, _Side]:
    """A stratum's shortfall is at most x * y / (n - 1), with y counted in baskets without the antecedent.

    Those lie in one group, of m baskets. The Cauchy-Schwarz inequality bounds the sum over strata by the
    product of two lengths: that of x * sqrt(m) / (n - 1), and that of y / sqrt(m).
    """
    n_items, grouping = len(db._vocabulary), adjustment.grouping(db, job)
    cells = db._aggregate(Sets.singletons(np.arange(n_items)), job, by=grouping)
    items, places = cells.places()
    groups, counts = cells.groups[places], cells.counts[places]
    n = m = grouping.n[groups]
    if adjustment.counted is not None:
        # Baskets with the antecedent are compared with the baskets without it that are one item smaller.
        has_smaller = (np.diff(group_keys(grouping), prepend=-2) == 1)[groups]
        n_smaller = np.where(has_smaller, grouping.n[groups - 1], 0)
        is_in_smaller = has_smaller & (np.diff(items, prepend=-1) == 0) & (np.diff(groups, prepend=-2) == 1)
        n_without = n_smaller - np.where(is_in_smaller, np.roll(counts, 1), 0)
        is_counted = adjustment.counted[items]
        n, m = np.where(is_counted, counts + n_without, n), np.where(is_counted, n_smaller, m)

    def by_item(terms: Floats | Counts | Bools) -> Floats:
        return np.bincount(items, terms, n_items).astype(float)

    left = _Side(np.sqrt(by_item((counts / np.maximum(n - 1, 1)) ** 2 * m)), by_item(n == 1))
    n_beside_lone = by_item(counts * np.isin(groups, groups[n == 1]))
    return left, _Side(np.sqrt(by_item(counts * (counts / grouping.n[groups]))), n_beside_lone)
