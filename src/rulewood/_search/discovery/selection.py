"""Testing candidates, the most promising first, until the best rules are known."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np

from rulewood._assessment.assess import count_rules
from rulewood._assessment.strata import Adjustment, Tables, no_bases, strata_tables
from rulewood._results.patterns import Patterns
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Bools, Codes, Floats, arrow_integers
from rulewood._search.discovery.context import Context
from rulewood._search.discovery.explanations import UNEXPLAINED, Explainer, Levels
from rulewood._search.discovery.links import Edges, SizeStrata, as_sets, taken
from rulewood._search.discovery.screen import PairGraph, Screen, Screened
from rulewood._search.queries import ItemLimits
from rulewood._transactions.sets import Sets

MAX_SIZE = 5

# The screen's expected counts are rough: it asks this much less of a z, and its lifts may be this far out.
_Z_SLACK, _LIFT_SLACK, _RARE_LIFT_SLACK = 1.0, 1.15, 2.0
# Pairs have this share of alpha, and the larger sizes share the rest.
_SHARE_OF_PAIRS = 0.6
_FEWEST_SCREENED = 20
_FIRST_BATCH, _BATCH_GROWTH, _LARGEST_BATCH = 256, 4, 32_768
_MOST_TESTED, _TESTED_PER_RULE = 200_000, 20
# Once there are enough rules, this many more candidates may outrank them. Past that, they are near ties.
_MOST_RIVALS = 5000


class Found(NamedTuple):
    """Rules that passed their test. A row of `items` has the consequent first, and is filled up with -1."""

    items: Codes
    score: Floats
    p_adjusted: Floats
    cause: Array

    @classmethod
    def ranked(cls, parts: Sequence[Self]) -> Self:
        none = np.empty((0, MAX_SIZE), np.int32), np.empty(0), np.empty(0), np.empty(0, np.int64)
        found = cls(*map(np.concatenate, zip(none, *parts, strict=True)))
        return found.take(np.lexsort([*found.items.T, -found.score]))

    def take(self, rows: Any) -> Self:
        return taken(self, rows)

    @property
    def sides(self) -> tuple[Sets, Sets]:
        return as_sets(self.items[:, 1:]).tidied(), as_sets(self.items[:, :1])


class Shortlist(NamedTuple):
    rules: Found
    explained_by: Sequence[str | None] = ()  # of each of those: a column's name, or an item
    left_out: Sequence[str] = ()  # the cause of each explained rule above the last one listed
    n_tested: int = 0
    is_complete: bool = True  # false if the search gave up before it had `k` rules


@dataclass(frozen=True, eq=False)
class Selector:
    strata: SizeStrata
    adjustment: Adjustment
    context: Context
    limits: ItemLimits
    alpha: float
    min_lift: float
    max_size: int
    rank_by: str

    def best(self, k: int, keep_explained: bool, max_per_item: int | None) -> Shortlist:
        items, bounds = self._queue()
        most = max(_MOST_TESTED, _TESTED_PER_RULE * k)
        found, done, step = Found.ranked([]), 0, min(max(4 * k, _FIRST_BATCH), _LARGEST_BATCH)
        listed, wanted = np.empty(0, np.int64), len(items)
        passes = 12 + 6 * len(self.strata.db.context)
        while done < min(wanted, most):
            self.strata.stage(0.97 - 0.1 * _FIRST_BATCH / (_FIRST_BATCH + done), passes)
            batch = items[done : min(done + step, wanted, most)]
            self.strata.start_batch(np.unique(batch[batch >= 0]))
            sizes = (batch >= 0).sum(axis=1)
            tested = [self._tested(batch[sizes == size, :size]) for size in np.unique(sizes)]
            found = Found.ranked([found, *tested])
            done, step = done + len(batch), min(step * _BATCH_GROWTH, _LARGEST_BATCH)
            listed = _first(found, keep_explained | (found.cause == UNEXPLAINED), k, max_per_item)
            if len(listed) == k:
                wanted = int(np.count_nonzero(bounds >= found.score[listed[-1]]))
                most = min(most, done + _MOST_RIVALS + k)
        ahead = found.cause[: listed[-1] if len(listed) == k else None]
        left_out = [] if keep_explained else self._names(ahead[ahead != UNEXPLAINED], labelled=True)
        explained_by = [name or None for name in self._names(found.cause[listed], labelled=False)]
        return Shortlist(found.take(listed), explained_by, left_out, done, done >= wanted or len(listed) == k)

    def _names(self, causes: Array, labelled: bool) -> list[str]:
        """An item goes by its id, or by its label in the product table. No cause has no name."""
        vocabulary = self.strata.db._vocabulary
        items = np.unique(causes[(causes != UNEXPLAINED) & (causes < len(vocabulary))]).astype(np.int32)
        texts = vocabulary.names(items) if labelled else vocabulary.labels.take(arrow_integers(items))
        names = {UNEXPLAINED: "", **dict(zip(items.tolist(), map(str, texts.to_pylist()), strict=True))}
        return [
            names[at] if at in names else self.context.causes[at - len(vocabulary)] for at in causes.tolist()
        ]

    def _log_tests(self, size: int) -> float:
        """The log of the number of rules of that size, over their share of alpha.

        Limits on the items do not lower it, so that trying one limit after another finds nothing new.
        """
        n_rules = size * math.comb(len(self.strata.db._vocabulary), size)
        return math.log(max(n_rules, 1) / self._share(size))

    def _share(self, size: int) -> float:
        if self.max_size == 2:
            return 1
        return _SHARE_OF_PAIRS if size == 2 else (1 - _SHARE_OF_PAIRS) / (self.max_size - 2)

    def _searched_z(self, size: int) -> float:
        return _z_of(self.alpha * math.exp(-self._log_tests(size)))

    @cached_property
    def _screened(self) -> tuple[PairGraph, dict[int, Screened]]:
        """All the pairs that stood out, and the candidates of each size that the limits allow."""
        strata, usable = self.strata, self.limits.in_antecedent | self.limits.in_consequent
        if self.adjustment.columns:
            finer = SizeStrata(strata.db, self.adjustment, strata.job)
            if max(len(usable), 1000) ** 2 * len(finer.grouping) <= tuning.SCREEN_STEPS_IN_STRATA:
                strata = finer
        screen = Screen(strata, usable, self.min_lift)
        found = screen.pairs(max(self._searched_z(2) - _Z_SLACK, 1))
        graph, allowed = PairGraph(found), {}
        for size in range(2, self.max_size + 1):
            if size > 2:
                found = screen.larger(found, graph, max(self._searched_z(size) - _Z_SLACK, 1))
            allowed[size] = found.take(self._allowed(found.items).any(axis=1))
        return graph, allowed

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.strata, self.context, self._screened[0], self.min_lift)

    def _allowed(self, itemsets: Codes) -> Bools:
        """Whether each item of each itemset may be the consequent."""
        rules = _directions(itemsets)
        return self.limits.allows(as_sets(rules[:, 1:]), as_sets(rules[:, :1])).reshape(itemsets.shape)

    def _queue(self) -> tuple[Codes, Floats]:
        """The candidates of all sizes, and about the best score that each could have, the highest first."""
        items, bounds = [], []
        for itemsets, count, expected in self._screened[1].values():
            lift = count / expected * (_RARE_LIFT_SLACK if self.rank_by == "lift" else _LIFT_SLACK)
            worth = np.fmax(self._values(itemsets), 0) if self.rank_by == "value" else count
            bounds.append(lift if self.rank_by == "lift" else worth * (1 - 1 / lift))
            items.append(_padded(itemsets))
        order = np.argsort(-np.concatenate(bounds), kind="stable")
        return np.concatenate(items)[order], np.concatenate(bounds)[order]

    def _values(self, rules: Codes) -> Floats:
        db = self.strata.db
        patterns = Patterns(db._vocabulary, (as_sets(rules[:, 1:]), as_sets(rules[:, :1])))
        return count_rules(db, patterns, self.strata.job)["items_value"]

    def _tested(self, itemsets: Codes) -> Found:
        """The best rule of each itemset that has one which passes, and what explains it."""
        size = itemsets.shape[1]
        n_edges, n_screened = math.comb(size, 2), max(len(self._screened[1][size].items), _FEWEST_SCREENED)
        levels = Levels(self._searched_z(size), _z_of(self.alpha * self._share(size) / n_screened))
        edges, rows = Edges.of(itemsets, self.strata), np.arange(len(itemsets))
        if size > 2:
            # No item may add nothing to the others, or make two of them independent.
            is_link = (edges.links.odds >= self.min_lift) & (edges.links.z() >= min(levels))
            rows = np.flatnonzero(is_link.reshape(-1, n_edges).all(axis=1))
        owners, rules, score, p_adjusted, expected = self._best_directions(itemsets[rows])
        edges = edges.take((rows[owners, None] * n_edges + np.arange(n_edges)).ravel())
        if size == 2 and self.adjustment.columns:
            # The caller's strata may show a link that size alone hides.
            edges = edges._replace(links=edges.links.expecting(np.minimum(expected, edges.links.expected)))
        is_tested = (edges.pairs == np.repeat(rules[:, :1], n_edges, axis=0)).any(axis=1)
        causes, effects = (
            each.reshape(-1, n_edges) for each in self._explainer.causes(edges, is_tested, levels)
        )
        largest = causes[np.arange(len(causes)), effects.argmax(axis=1)]
        return Found(_padded(rules), score, p_adjusted, largest)

    def _best_directions(self, itemsets: Codes) -> tuple[Array, Codes, Floats, Floats, Floats]:
        """The rows with a rule that passes; and the items, score, p and expected count of the best."""
        db, size = self.strata.db, itemsets.shape[1]
        places = np.flatnonzero(self._allowed(itemsets))
        rules = _directions(itemsets)[places]
        figures = [np.empty((4, 0))]
        sides = no_bases(len(rules)), as_sets(rules[:, 1:]), as_sets(rules[:, :1])
        for _, tables in self._tables(sides):
            count = tables.by_rule(tables.together.astype(np.float64)).astype(np.int64)
            columns = tables.comparison().columns(count, len(db))
            excess = count - tables.expected_by_rule()
            figures.append(
                np.array([count, excess, columns["adjusted_lift"], columns["adjusted_leverage"] * len(db)])
            )
        count, excess, lift, leverage = np.concatenate(figures, axis=1)
        p_adjusted = np.ones(len(rules))
        # The other direction is tested only where the better one fails.
        waiting = np.flatnonzero(lift >= self.min_lift)
        waiting = waiting[np.argsort(-excess[waiting].round(6), kind="stable")]
        while len(waiting):
            best = waiting[np.unique(places[waiting] // size, return_index=True)[1]]
            log_p = self._log_p_values(rules[best], count[best])
            p_adjusted[best] = np.exp(np.minimum(log_p + self._log_tests(size), 0))
            # Another direction seldom does much better.
            is_settled = (p_adjusted[best] <= self.alpha) | (log_p + self._log_tests(size) > 2)
            waiting = waiting[
                ~np.isin(waiting, best) & ~np.isin(places[waiting] // size, places[best[is_settled]] // size)
            ]
        passed = np.flatnonzero(p_adjusted <= self.alpha)
        score = (lift if self.rank_by == "lift" else leverage)[passed]
        if self.rank_by == "value":
            score = value_above_chance(self._values(rules[passed]), lift[passed])
        return places[passed] // size, rules[passed], score, p_adjusted[passed], (count - excess)[passed]

    def _tables(self, sides: Sequence[Sets]) -> Iterator[tuple[slice, Tables]]:
        count = None if self.adjustment.columns else self.strata.cells
        return strata_tables(self.strata.db, sides, self.adjustment, self.strata.job, count=count)

    def _log_p_values(self, rules: Codes, counts: Array) -> Floats:
        """Of the hypothesis that some antecedent item adds nothing among the holders of the others."""
        job, size = self.strata.job, rules.shape[1]
        tests = np.column_stack([np.repeat(rules[:, 0], size - 1), _directions(rules[:, 1:])])
        sides = as_sets(tests[:, 2:]), as_sets(tests[:, 1:2]), as_sets(tests[:, :1])
        counts, log_p = np.repeat(counts.astype(np.int64), size - 1), np.empty(len(tests))
        for span, tables in self._tables(sides):
            log_p[span] = tables.log_p_values(counts[span], job, less=False)
        return np.asarray(log_p.reshape(-1, size - 1).max(axis=1))


def value_above_chance(items_value: Floats, adjusted_lift: Floats) -> Floats:
    return items_value * (1 - 1 / adjusted_lift)


def _padded(items: Codes) -> Codes:
    return np.pad(items, [(0, 0), (0, MAX_SIZE - items.shape[1])], constant_values=-1)


def _z_of(p: float) -> float:
    return -NormalDist().inv_cdf(min(max(p, 1e-300), 0.5))


def _directions(itemsets: Codes) -> Codes:
    """Each itemset once with each of its items first."""
    size = itemsets.shape[1]
    orders = [[first, *(at for at in range(size) if at != first)] for first in range(size)]
    return itemsets[:, orders].reshape(-1, size)


def _first(found: Found, allowed: Bools, k: int, max_per_item: int | None) -> Array:
    """The positions of the first `k` allowed rules, skipping one whose item has had its share."""
    rows = np.flatnonzero(allowed)
    if max_per_item is None:
        return rows[:k]
    chosen: list[int] = []
    uses: Counter[int] = Counter()
    for row in rows.tolist():
        items = [item for item in found.items[row].tolist() if item >= 0]
        if len(chosen) == k:
            break
        if all(uses[item] < max_per_item for item in items):
            uses.update(items)
            chosen.append(row)
    return np.array(chosen, np.int64)
