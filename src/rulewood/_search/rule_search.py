"""The values of transactions, laid out for a search that ranks rules by one of their three sums."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from rulewood._kernels.mining.nodes import Budget, Root
from rulewood._kernels.mining.rule_search.bounds import Bounds
from rulewood._kernels.mining.rule_search.rows import RowScanner
from rulewood._kernels.mining.rule_search.search import RuleSearcher
from rulewood._kernels.mining.rule_search.stage import Stage
from rulewood._runtime.arrays import Bools, Codes, Counts
from rulewood._runtime.errors import InputError, by_interface, option
from rulewood._runtime.job import Job, is_cheap
from rulewood._search.candidates import RuleColumns, count_consequents
from rulewood._search.frequent import build_root, rarest_first
from rulewood._search.itemsets import one_index
from rulewood._search.limits import (
    IntermediateExceeded,
    check_memory,
    intermediate,
    new_budget,
    working_limit,
)
from rulewood._search.queries import RuleQuery
from rulewood._search.ranking import Cutoffs
from rulewood._search.rule_splitting import Splitter
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import check_local

VALUE_COLUMNS = ("basket_value", "items_value", "consequent_value")  # in the order of `_sum_values`

# Covers the difference between two orders of adding, per number added.
_ROUNDING = 4 * np.finfo(float).eps


class RuleValues:
    """Since no value is negative, a sum over a rule's transactions bounds that over any part of them."""

    def __init__(self, db: Countable, column: str, one_consequent: bool, job: Job) -> None:
        asked = option("rank_by", column)
        if not db._has_values:
            mend = by_interface("from_log(value=...)", "--value COL")
            raise InputError(f"{asked} needs a value for each row of the log. Name its column in {mend}.")
        index = check_local(db, asked)._index
        check_memory(32 * (index.n_entries + len(index)), job)
        self.column, self.baskets = column, index.baskets_with_values(job)
        sets, values = self.baskets.sets, self.baskets.values
        assert values is not None
        if values.min(initial=0) < 0:
            mend = by_interface("from_log(where=pc.field(COLUMN) >= 0)", "--where 'COLUMN>=0'")
            raise InputError(
                f"{asked} cannot rank with negative values, such as those of returns, and the lowest here is "
                f"{values.min():g}. Leave those rows out with {mend}."
            )
        counted = db._vocabulary.catalogue.counted_in_value()
        parts = index.each_block(lambda block, _: block.basket_values(counted), job)
        self.totals = np.concatenate([np.empty(0), *parts])
        self.block_starts = index.block_starts
        is_whole = values.sum() < 2**53 and np.array_equal(values, np.rint(values))
        self.margin = 1 if is_whole else 1 + _ROUNDING * (len(index) + index.n_items)

        # Unlike `totals`, these count an item's ancestors too, as a rule's items may.
        owners = sets.owners()
        most = np.bincount(owners, values, len(index)) * self.margin
        self._most_by_count = np.cumsum(np.sort(most)[::-1])
        self._most_by_item = np.bincount(sets.codes, most[owners], index.n_items)
        self._one_consequent, self._dearest = one_consequent, None
        if column == "consequent_value" and one_consequent:
            self._dearest = np.zeros(index.n_items)
            np.maximum.at(self._dearest, sets.codes, values * self.margin)

    def least_counts(self, cutoffs: Cutoffs) -> Counts:
        """For each item, the least count of a rule that has it in its consequent and reaches its cutoff."""
        rows = cutoffs.by_consequent
        values = cutoffs.scores[rows if self._one_consequent else np.full_like(rows, cutoffs.overall)]
        counts = np.searchsorted(self._most_by_count, values) + 1
        if self._dearest is None:
            return counts
        with np.errstate(all="ignore"):
            by_price = np.where(values > 0, values / self._dearest * (1 - 1e-9), 0).clip(max=2**31)
        return np.maximum(counts, np.ceil(by_price).astype(np.int64))

    def items_reaching(self, value: float) -> Bools:
        """Those that may be in a rule that reaches this value."""
        return self._most_by_item >= value


# A thread's share of a round starts small, so that the first findings tighten the bounds, and doubles.
_FIRST_RULES, _MOST_RULES = 2_000, 100_000
_FIRST_NANOSECONDS, _MOST_NANOSECONDS = 2_000_000, 200_000_000
_FEW_CONSEQUENTS = 8


class Span(NamedTuple):
    """The rules with these numbers of items and these counts, both ends included."""

    min_size: int
    max_size: int
    min_count: int
    max_count: int


class Batch(NamedTuple):
    """A branch's rules come in one order on any threads; the branches do not."""

    rules: RuleColumns
    branches: Counts


class _Root(NamedTuple):
    root: Root
    codes: Codes  # by rank
    n_entries: int
    budget: Budget


class RuleSearch:
    """Finds a superset of the wanted rules: `rule_checks` has what remains to be checked."""

    def __init__(
        self,
        db: Countable,
        query: RuleQuery,
        cutoffs: Callable[[], Cutoffs],
        job: Job,
        values: RuleValues | None = None,
        per_antecedent: int = 0,
    ) -> None:
        if query.non_redundant:
            # An item of every transaction adds nothing to an antecedent.
            in_antecedent = query.items.in_antecedent & (db._item_counts < len(db))
            query = replace(query, items=replace(query.items, in_antecedent=in_antecedent))
        self._db, self._query, self._cutoffs, self._job = db, query, cutoffs, job
        self._values, self._per_antecedent = values, per_antecedent
        self._latest: tuple[Cutoffs, int, int, Bounds] | None = None
        self._root: _Root | None = None
        self._n_found = 0
        # By item: the branches to search, and those that the sizes so far have cut short.
        self._open, self._cut = np.ones(len(db._vocabulary), bool), np.zeros(len(db._vocabulary), bool)

    def reopen(self) -> None:
        """Call to begin again from pairs, at other counts."""
        self._open, self._cut = np.ones_like(self._open), np.zeros_like(self._cut)

    def deepen(self) -> bool:
        """Call between sizes. Returns whether a larger size has anything to search."""
        self._open, self._cut = self._cut, np.zeros_like(self._cut)
        return bool(self._open.any())

    def bounds(self, min_count: int, min_size: int) -> Bounds:
        cutoffs = self._cutoffs()
        if self._latest is None or self._latest[:3] != (cutoffs, min_count, min_size):
            least = np.full(len(cutoffs.by_consequent), min_count)
            if self._values is not None:
                least = np.maximum(least, self._values.least_counts(cutoffs))
            bounds = Bounds(self._query, cutoffs, self._db._item_counts, len(self._db), least, min_size)
            self._latest = cutoffs, min_count, min_size, bounds
        return self._latest[3]

    def batches(self, span: Span) -> Iterator[Batch]:
        bounds = self.bounds(span.min_count, span.min_size)
        in_consequent = bounds.needs <= self._db._item_counts
        in_antecedent = self._antecedent_items(in_consequent, bounds)
        if not (in_antecedent & self._open).any():
            return
        span = span._replace(min_count=bounds.min_count)
        root = self._root_with(in_antecedent | in_consequent, span)
        if root is None:
            yield self._from_itemsets(span, in_consequent)
        else:
            yield from self._rounds(root, in_antecedent, span)

    def _antecedent_items(self, in_consequent: Bools, bounds: Bounds) -> Bools:
        wanted = self._query.items.in_antecedent & (self._db._item_counts >= bounds.min_count)
        if self._values is not None:
            wanted &= self._values.items_reaching(self._cutoffs().least_score)
        codes, consequents = np.flatnonzero(wanted), np.flatnonzero(in_consequent)
        if len(consequents) <= _FEW_CONSEQUENTS < len(codes):
            # Most items of a sparse log seldom meet any of so few.
            pairs = Sets.singletons(np.tile(codes, len(consequents))).union(
                Sets.singletons(np.repeat(consequents, len(codes)))
            )
            counts = self._db._count(pairs, self._job).reshape(len(consequents), len(codes))
            wanted[codes] = (counts >= bounds.needs[consequents, None]).any(axis=0)
        return wanted & in_consequent.any()

    def _root_with(self, wanted: Bools, span: Span) -> _Root | None:
        """None for a cluster whose wanted items are too many to bring together."""
        counts, job, kept = self._db._item_counts, self._job, self._root
        n_entries = int(counts[wanted].sum())
        if kept is not None and wanted[kept.codes].sum() == wanted.sum() and kept.n_entries < 1.5 * n_entries:
            if not kept.root.as_lists:
                job.run(partial(kept.root.shorten, span.min_count, span.max_size), cost=n_entries)
            return kept
        self._root = kept = None
        if (index := one_index(self._db, wanted, job)) is None:
            return None
        scans_rows = self._query.min_distinct or self._values is not None
        positions = np.arange(len(index), dtype=np.int32) if scans_rows else None
        codes, budget = rarest_first(index, wanted), new_budget(working_limit(self._query.max_results), job)
        root = build_root(index, codes, positions, span.min_count, span.max_size, budget, job)
        self._root = _Root(root, codes, n_entries, budget)
        return self._root

    def _rounds(self, root: _Root, in_antecedent: Bools, span: Span) -> Iterator[Batch]:
        query = replace(self._query, items=replace(self._query.items, in_antecedent=in_antecedent))
        stage = Stage(root.root, root.codes, query, span, self._open, self._cut, self._per_antecedent)

        def new_searcher() -> RuleSearcher:
            return RuleSearcher(stage, RowScanner(root.budget, query, self._values, len(in_antecedent)))

        searchers, has_branches_left = [new_searcher()], True
        max_rules, max_cost = _FIRST_RULES, _FIRST_NANOSECONDS
        while searchers:
            # One step may read the whole root.
            cost = max(5 * root.n_entries, max_cost)
            if has_branches_left and not is_cheap(cost):
                searchers += [new_searcher() for _ in range(len(searchers), self._job.threads)]
            advance = methodcaller("advance", self.bounds(span.min_count, span.min_size), max_rules, max_cost)
            stage.resume()
            with intermediate():
                finished = self._job.map(advance, searchers, cost=cost)
            batch = self._taken(searchers)
            searchers = [searcher for searcher, done in zip(searchers, finished, strict=True) if not done]
            has_branches_left &= not any(finished)
            max_cost = min(4 * max_cost, _MOST_NANOSECONDS)
            if batch.rules.n_rules:
                yield batch
                max_rules = min(2 * max_rules, _MOST_RULES)
            self._n_found += batch.rules.n_rules
            if self._n_found > working_limit(query.max_results):
                raise IntermediateExceeded("results")

    def _taken(self, searchers: list[RuleSearcher]) -> Batch:
        parts = zip(*(searcher.found.take() for searcher in searchers), strict=True)
        antecedents, consequents, numbers = (np.concatenate(arrays, axis=-1) for arrays in parts)
        sides = Sets.of_sizes(numbers[0], antecedents), Sets.of_sizes(numbers[1], consequents)
        rules = RuleColumns(*sides, *numbers[2:5])
        count_consequents(self._db, rules, self._job)
        return Batch(rules, numbers[5])

    def _from_itemsets(self, span: Span, in_consequent: Bools) -> Batch:
        items, limit = replace(self._query.items, in_consequent=in_consequent), self._query.max_results
        query = replace(self._query, items=items, max_size=span.max_size)
        splitter = Splitter(self._db, query, span.min_count, working_limit(limit), self._job)
        with intermediate():
            rules = splitter.rules(working_limit(limit))
        self._cut |= splitter.largest_itemset == span.max_size
        rules = rules.where((rules.sizes >= span.min_size) & (rules.counts <= span.max_count))
        rules = rules.where(items.allows(rules.antecedents, rules.consequents))
        return Batch(rules, np.zeros(rules.n_rules, np.int64))
