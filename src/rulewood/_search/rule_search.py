"""Runs the branch and bound search over antecedents, in rounds between which the bounds may tighten.

The search copies the transactions of the items that it needs, if that is small. Otherwise it holds none,
and counts a batch of nodes in each pass over the blocks, which may lie in a mapped file or on a cluster.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from threading import Lock
from typing import NamedTuple

import numpy as np

from rulewood._kernels.mining.antecedents import (
    Bounds,
    Child,
    RuleSearcher,
    SharedRuleSearch,
    count_beside,
    sum_beside,
)
from rulewood._kernels.mining.nodes import Root
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job, is_cheap
from rulewood._search.bounds import RuleValues, ValueTerms
from rulewood._search.candidates import Cutoffs, RuleColumns
from rulewood._search.frequent import build_root, rarest_first
from rulewood._search.itemsets import one_index
from rulewood._search.queries import (
    MAX_TRANSACTIONS,
    IntermediateExceeded,
    RuleQuery,
    intermediate,
    new_budget,
    working_limit,
)
from rulewood._transactions.countable import Countable, total
from rulewood._transactions.index import Baskets, Block
from rulewood._transactions.partition import Partition
from rulewood._transactions.sets import Sets, spans

_FIRST_NANOSECONDS, _MOST_NANOSECONDS = 2_000_000, 200_000_000
# Bounds on the memory of a pass: the items of the nodes set aside, the nodes of a batch that one transaction
# holds on average, and the sets that are intersected at once.
_MOST_SAVED_ITEMS, _MOST_HELD, _SETS_PER_COUNT = 500_000, 128, 1 << 18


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


class RuleSearch:
    """Finds a superset of the wanted rules: `candidates` has what remains to be checked."""

    def __init__(
        self,
        db: Countable,
        query: RuleQuery,
        cutoffs: Callable[[], Cutoffs],
        job: Job,
        values: RuleValues | None = None,
        per_antecedent: int = 0,
    ) -> None:
        if len(db) > MAX_TRANSACTIONS:
            raise LimitError("this search takes up to two billion transactions. Search a part of them.")
        if query.non_redundant:
            # An item of every transaction adds nothing to an antecedent.
            in_antecedent = query.items.in_antecedent & (db._item_counts < len(db))
            query = replace(query, items=replace(query.items, in_antecedent=in_antecedent))
        self._db, self._query, self._cutoffs, self._job = db, query, cutoffs, job
        self._values, self._per_antecedent = values, per_antecedent
        self._latest: tuple[Cutoffs, int, int, Bounds] | None = None
        self._kept_root: tuple[Root, Codes] | None = None
        self._n_found = self._round_rules = 0
        # By item: the branches to search, and those that the sizes so far have cut short.
        self._branches = np.ones(len(db._vocabulary), bool)
        self._unfinished = np.zeros_like(self._branches)

    def restart(self) -> None:
        """Call to begin again from pairs, at other counts."""
        self._branches, self._unfinished = np.ones_like(self._branches), np.zeros_like(self._unfinished)

    def deepen(self) -> bool:
        """Call between sizes. Returns whether a larger size has anything to search."""
        self._branches, self._unfinished = self._unfinished, np.zeros_like(self._unfinished)
        return bool(self._branches.any())

    def bounds(self, min_count: int, min_size: int) -> Bounds:
        cutoffs = self._cutoffs()
        if self._latest is None or self._latest[:3] != (cutoffs, min_count, min_size):
            least = np.full(len(cutoffs.by_consequent), max(min_count, self._query.min_distinct))
            if self._values is not None:
                least = np.maximum(least, self._values.least_counts(cutoffs))
            bounds = Bounds(self._query, cutoffs, self._db._item_counts, len(self._db), least, min_size)
            self._latest = cutoffs, min_count, min_size, bounds
        return self._latest[3]

    def batches(self, span: Span) -> Iterator[Batch]:
        bounds = self.bounds(span.min_count, span.min_size)
        in_consequent = bounds.needs <= self._db._item_counts
        in_antecedent = self._antecedent_items(in_consequent, bounds)
        if not (in_antecedent & self._branches).any():
            return
        span = span._replace(min_count=bounds.min_count)
        root, codes = self._root_with(in_antecedent | in_consequent, span)
        query = replace(self._query, items=replace(self._query.items, in_antecedent=in_antecedent))
        shared = SharedRuleSearch(
            root, codes, query, span, self._branches, self._unfinished, self._per_antecedent
        )
        self._round_rules = tuning.FIRST_ROUND_RULES
        if root.has_rows:
            yield from self._depth_first(shared, root.n_entries, span)
        else:
            searcher = RuleSearcher(shared, query, self._values)
            yield from self._breadth_first(searcher, searcher.root_children(), codes, span)

    def _antecedent_items(self, in_consequent: Bools, bounds: Bounds) -> Bools:
        wanted = self._query.items.in_antecedent & (self._db._item_counts >= bounds.min_count)
        if self._values is not None:
            wanted &= self._values.items_reaching(self._cutoffs().least_score)
        codes, consequents = np.flatnonzero(wanted), np.flatnonzero(in_consequent)
        if len(consequents) <= tuning.FEW_CONSEQUENTS < len(codes):
            # Most items of a sparse log seldom meet any of so few.
            pairs = Sets.singletons(np.tile(codes, len(consequents))).union(
                Sets.singletons(np.repeat(consequents, len(codes)))
            )
            counts = self._db._count(pairs, self._job).reshape(len(consequents), len(codes))
            wanted[codes] = (counts >= bounds.needs[consequents, None]).any(axis=0)
        return wanted & in_consequent.any()

    def _root_with(self, wanted: Bools, span: Span) -> tuple[Root, Codes]:
        """And its items' codes by rank. The last pass's root will do if it has these items and few others."""
        db, query, values, job = self._db, self._query, self._values, self._job
        codes = rarest_first(db._item_counts, wanted)
        budget = new_budget(working_limit(query.max_results), job)
        bare = Root(db._item_counts[codes], len(db), len(db) // 64 + 1, budget)
        if self._kept_root is not None:
            root, held = self._kept_root
            if wanted[held].sum() == len(codes) and root.n_entries < 1.5 * bare.n_entries:
                if not root.as_lists:
                    job.run(partial(root.shorten, span.min_count, span.max_size), cost=bare.n_entries)
                return root, held
            self._kept_root = None
            del root
        scans_rows = query.distinct_groups is not None or values is not None
        fits = bare.nbytes + 8 * len(db) * scans_rows <= tuning.MOST_ROOT_BYTES
        if not fits or (values and not values.copied) or (index := one_index(db, wanted, job)) is None:
            return bare, codes
        positions = np.arange(len(index), dtype=np.int32) if scans_rows else None
        root = build_root(index, codes, positions, span.min_count, span.max_size, budget, job)
        self._kept_root = root, codes
        return self._kept_root

    def _depth_first(self, shared: SharedRuleSearch, n_entries: int, span: Span) -> Iterator[Batch]:
        new_searcher = partial(RuleSearcher, shared, self._query, self._values)
        searchers, has_branches_left, max_cost = [new_searcher()], True, _FIRST_NANOSECONDS
        while searchers:
            # One step may read the whole root.
            cost = max(5 * n_entries, max_cost)
            if has_branches_left and not is_cheap(cost):
                searchers += [new_searcher() for _ in range(len(searchers), self._job.threads)]
            advance = methodcaller(
                "advance", self.bounds(span.min_count, span.min_size), self._round_rules, max_cost
            )
            shared.resume()
            with intermediate():
                finished = self._job.map(advance, searchers, cost=cost)
            yield from self._found_by(searchers)
            searchers = [searcher for searcher, done in zip(searchers, finished, strict=True) if not done]
            has_branches_left &= not any(finished)
            max_cost = min(4 * max_cost, _MOST_NANOSECONDS)

    def _breadth_first(
        self, searcher: RuleSearcher, waiting: list[Child], codes: Codes, span: Span
    ) -> Iterator[Batch]:
        """Visits these nodes, and then their children. So the short rules set the cutoffs for the long."""
        bounds = self.bounds(span.min_count, span.min_size)
        while waiting := [child for child in waiting if child.count >= bounds.min_count]:
            columns, counts, sums = _count_children(self._db, waiting, codes, self._values, self._job)
            children, waiting, deeper, n_saved = waiting[: len(counts)], waiting[len(counts) :], [], 0
            for at, child in enumerate(children):
                with intermediate():
                    more = searcher.visit(bounds, child, columns, counts[at], sums[at])
                deeper += more
                n_saved += len(more[0].ranks) if more else 0
                descends = child is children[-1] or n_saved > _MOST_SAVED_ITEMS
                if descends or searcher.n_found >= self._round_rules:
                    yield from self._found_by([searcher])
                    if descends:
                        yield from self._breadth_first(searcher, deeper, codes, span)
                        deeper, n_saved = [], 0
                    bounds = self.bounds(span.min_count, span.min_size)
            del counts, sums

    def _found_by(self, searchers: list[RuleSearcher]) -> Iterator[Batch]:
        if not any(searcher.n_found for searcher in searchers):
            return
        parts = zip(*(searcher.take_found() for searcher in searchers), strict=True)
        antecedents, consequents, numbers = (np.concatenate(arrays, axis=-1) for arrays in parts)
        sides = Sets.of_sizes(numbers[0], antecedents), Sets.of_sizes(numbers[1], consequents)
        rules = RuleColumns(*sides, *numbers[2:5])
        # For a consequent of several items, the search has only a lower bound on its count.
        if len(rows := np.flatnonzero(numbers[1] > 1)):
            rules.consequent_counts[rows] = self._db._count(rules.consequents.take(rows), self._job)
        yield Batch(rules, numbers[5])
        self._round_rules = min(2 * self._round_rules, tuning.MOST_ROUND_RULES)
        self._n_found += rules.n_rules
        if self._n_found > working_limit(self._query.max_results):
            raise IntermediateExceeded("results")


def _count_children(
    db: Countable, children: list[Child], codes: Codes, values: RuleValues | None, job: Job
) -> tuple[Codes, Codes, Floats]:
    """The arguments of `RuleSearcher.visit`, with a row for as many children as one pass takes."""
    is_counted = np.zeros(len(db._vocabulary), bool)
    for ranks in {id(child.ranks): child.ranks for child in children}.values():
        is_counted[codes[ranks]] = True
    if values is not None:
        is_counted[[code for child in children for code in child.path]] = True
    items = np.flatnonzero(is_counted)
    columns = np.where(is_counted, np.cumsum(is_counted) - 1, -1).astype(np.int32)
    most = tuning.CELLS_PER_PASS // (len(items) * (5 if values else 1)) + 1  # two sums take four cells
    n_holders = np.array([child.count for child in children[:most]])
    n_holders = n_holders[np.cumsum(n_holders) <= _MOST_HELD * len(db)]
    children = children[: len(n_holders)]
    paths = _as_sets([child.path for child in children])

    n_entries = n_holders.sum() * (db._item_counts[items].sum() / len(db))
    if values is None and n_entries > tuning.ENTRIES_PER_WORD * len(children) * len(items) * len(db) / 64:
        return columns[codes], _by_intersection(db, paths, items, job), np.empty((len(children), 2, 0))
    terms = values.terms if values else None
    whole_path = terms and terms.column == "items_value"
    summed = _as_sets([child.path[0 if whole_path else child.n_antecedent :] for child in children])
    work = partial(_by_rows, paths, n_holders, columns, terms, summed.recoded(columns))
    return columns[codes], *db._reduce(work, _added, job)


def _as_sets(paths: list[tuple[int, ...]]) -> Sets:
    codes = np.array([code for path in paths for code in path], np.int32)
    return Sets.of_sizes(np.array(list(map(len, paths))), codes).sorted()


def _by_intersection(db: Countable, paths: Sets, items: Counts, job: Job) -> Codes:
    counts = np.empty(len(paths) * len(items), np.int32)
    for start in range(0, len(counts), _SETS_PER_COUNT):
        rows, places = np.divmod(np.arange(start, min(start + _SETS_PER_COUNT, len(counts))), len(items))
        counts[start : start + len(rows)] = db._count(
            paths.take(rows).union(Sets.singletons(items[places])), job
        )
    return counts.reshape(len(paths), len(items))


def _by_rows(
    paths: Sets,
    costs: Counts,
    columns: Codes,
    terms: ValueTerms | None,
    summed: Sets,
    part: Partition,
    job: Job,
) -> tuple[Codes, Floats]:
    """Threads take a block each. They share the tables, and take turns at each stripe of rows."""
    width, totals_of = int(columns.max()) + 1, terms.totals_in(part, job) if terms else None
    counts, sums = np.zeros((len(paths), width), np.int32), np.zeros((len(paths), 2, width if terms else 0))
    stripes = [(Lock(), span.start, span.stop) for span in spans(costs, costs.sum() // (8 * job.threads) + 1)]

    def add(holders: Sets, block: Block, first_row: int) -> None:
        baskets = block.baskets_with_values(columns) if terms else Baskets(block.baskets(columns))
        totals = totals_of(block, first_row) if totals_of else None
        for lock, start, end in stripes:
            with lock:
                count_beside(holders, baskets.sets, start, end, counts)
                if terms:
                    sum_beside(holders, baskets, totals, summed, start, end, sums)

    for _ in part.index.each_holders(paths, None, add, job):
        pass
    return counts, sums


def _added(parts: Sequence[tuple[Codes, Floats]]) -> tuple[Codes, Floats]:
    counts, sums = zip(*parts, strict=True)
    return total(counts), total(sums)
