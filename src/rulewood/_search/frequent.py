"""Finds the itemsets of one index: the search's root, its threads, and its race with a search over rows."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from time import perf_counter
from typing import Any

import numpy as np

from rulewood._kernels.mining.itemsets import (
    Expansion,
    RowMatrix,
    RowSearcher,
    Searcher,
    SharedRowSearch,
    SharedSearch,
)
from rulewood._kernels.mining.nodes import Budget, Exceeded, Root
from rulewood._kernels.mining.splitting import ItemsetTable
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools, Codes, Counts
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job, is_cheap
from rulewood._search.queries import (
    BYTES_PER_HASHED_SET,
    MAX_TRANSACTIONS,
    Frequent,
    ItemsetQuery,
    check_memory,
    intermediate,
    new_budget,
    working_limit,
)
from rulewood._transactions.index import Block, BlockIndex
from rulewood._transactions.sets import Sets

_PROGRESS_STEPS = 12
_SECONDS_PER_TASK = 0.2
# The calling thread cannot see Ctrl-C while it searches.
_TURNS_ON_CALLING_THREAD = 4
_LEAST_SPAN = 5_000


class PausableSearch:
    """A search that can pause, with a searcher (a kernel's state) for each thread."""

    def __init__(self, new_searcher: Callable[[], Any]) -> None:
        self._new_searcher = new_searcher
        self.searchers = [new_searcher()]
        self.is_done = [False]
        self._seconds = [1e-9]

    def use_threads(self, threads: int) -> None:
        for _ in range(len(self.searchers), threads):
            self.searchers.append(self._new_searcher())
            self.is_done.append(False)
            self._seconds.append(0)

    def take_turn(self, thread: int) -> None:
        start = perf_counter()
        self.is_done[thread] = self.searchers[thread].run(tuning.RACE_TURN_NANOSECONDS)
        self._seconds[thread] += perf_counter() - start

    @property
    def seconds(self) -> float:
        return sum(self._seconds)

    @property
    def rate(self) -> float:
        return float(self.searchers[0].results.found_by_all + 1) / self.seconds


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
    is_small = max(index.item_counts[codes].sum(), len(index)) < tuning.FEW_ENTRIES_TO_MINE
    over_items = _search_over_items(index, codes, n_pivots, query, job)
    rows = few_rows(index, codes, job) if query.kind in ("closed", "maximal") else None
    if rows is None:
        run_alone(over_items, n_pivots, job, try_here=is_small)
        return _written(over_items, query, job)
    winner = first_to_finish([rows.search(query, job), over_items], job, try_here=is_small)
    found = _written(winner, query, job)
    return rows.in_search_order(found, job) if winner is over_items else found


def _written(search: PausableSearch, query: ItemsetQuery, job: Job) -> Frequent:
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
    codes = rarest_first(index.item_counts, query.allowed & (index.item_counts >= query.min_count))
    if query.required is None:
        return codes, len(codes)
    required = query.required[codes]
    return np.concatenate([codes[required], codes[~required]]), int(required.sum())


def _search_over_items(
    index: BlockIndex, codes: Codes, n_pivots: int, query: ItemsetQuery, job: Job
) -> PausableSearch:
    capped = np.zeros(len(codes), np.uint8) if query.capped is None else query.capped[codes].view(np.uint8)
    budget = new_budget(query.max_results, job)
    root = build_root(index, codes, query.groups, query.min_count, query.max_size, budget, job)
    return PausableSearch(partial(Searcher, SharedSearch(root, codes, capped, n_pivots), query))


def rarest_first(item_counts: Counts, wanted: Bools) -> Codes:
    codes = np.flatnonzero(wanted)
    # Sorting distinct keys is several times as fast as a stable sort of counts.
    return (np.sort(item_counts[codes] << 32 | codes) & 0xFFFFFFFF).astype(np.int32)


def build_root(
    index: BlockIndex,
    codes: Codes,
    groups: Codes | None,
    min_count: int,
    max_size: int,
    budget: Budget,
    job: Job,
) -> Root:
    """`codes` are the items to search, in order of rank. `groups` has a number for each transaction."""
    if len(index) + 64 * len(index.blocks) > MAX_TRANSACTIONS:
        raise LimitError("one index is mined for up to two billion transactions. Use rulewood.distributed.")
    counts = index.item_counts[codes]
    ranks = np.full(index.n_items, -1, np.int32)
    ranks[codes] = np.arange(len(codes))
    sizes = np.diff(index.block_starts)
    first_words = np.concatenate([[0], np.cumsum((sizes + 63) // 64)])
    root = Root(counts, len(index), first_words[-1], budget)
    root.make_room()
    if groups is not None:
        budget.spend(256 * first_words[-1])
        padded = np.full(64 * first_words[-1], -1, np.int32)
        for word, start, size in zip(first_words, index.block_starts, sizes, strict=False):
            padded[64 * word : 64 * word + size] = groups[start : start + size]
        root.set_groups(padded)
    if root.as_lists:
        _fill_lists(root, index, ranks, first_words, job)
    else:
        n_words = len(codes) * int(first_words[-1])
        job.map(
            lambda at: root.fill_bitsets(index.blocks[at], first_words[at], ranks),
            range(len(sizes)),
            cost=2 * n_words + min(2 * int(counts.sum()), 8 * n_words),
        )
        job.run(lambda: root.shorten(min_count, max_size), cost=20 * n_words)
    return root


def _fill_lists(root: Root, index: BlockIndex, ranks: Codes, first_words: Counts, job: Job) -> None:
    def frequent_items(block: Block, _: int) -> Counts:
        held = ranks[np.concatenate([block.dense_items, block.sparse_items])]
        places = np.flatnonzero(held >= 0)
        places = places[np.argsort(held[places])]
        return np.stack(
            [places, held[places], np.concatenate([block.dense_counts, np.diff(block.starts)])[places]]
        )

    def placed() -> Iterator[tuple[int, int, Counts]]:
        """Each block's share of the root starts where that of the blocks before it ends."""
        counted, n_entries = np.zeros(len(ranks), np.int64), 0
        for at, items in enumerate(index.each_block(frequent_items, job)):
            here = items[2].copy()
            items[2] = counted[items[1]]
            counted[items[1]] += here
            yield at, n_entries + int(index.block_starts[at]), items
            n_entries += int(here.sum())

    def fill(task: tuple[int, int, Counts]) -> None:
        at, first_cell, items = task
        root.fill_lists(index.blocks[at], first_words[at], first_cell, items)

    for _ in job.stream(fill, placed(), cost=10 * (len(index) + index.n_entries)):
        pass


def run_alone(search: PausableSearch, n_pivots: int, job: Job, *, try_here: bool) -> None:
    if try_here and _try_on_calling_thread([search]):
        return
    search.use_threads(job.threads)
    # Any thread takes any pivot; these stages only let the progress bar move.
    stages = {n_pivots * step // _PROGRESS_STEPS for step in range(_PROGRESS_STEPS)} - {0}
    job.map(
        _with_free_thread(lambda thread, until: search.searchers[thread].run(math.inf, until), job),
        [*sorted(stages), *[-1] * job.threads],
    )


def first_to_finish(searches: Sequence[PausableSearch], job: Job, *, try_here: bool) -> PausableSearch:
    """Which search is faster, often by a factor of thousands, depends on structure that only searching shows.

    So they take turns. One that was quick at first and then stalls loses the lead, since its rate falls.
    """
    if try_here and (winner := _try_on_calling_thread(searches)):
        return winner
    for search in searches:
        search.use_threads(job.threads)

    def take_turns(thread: int, _: int) -> None:
        end = perf_counter() + _SECONDS_PER_TASK
        while not _finished(searches) and perf_counter() < end and _take_turn(searches, thread):
            pass

    def tasks() -> Iterator[int]:
        while not _finished(searches):
            yield 0

    for _ in job.stream(_with_free_thread(take_turns, job), tasks()):
        pass
    return next(search for search in searches if all(search.is_done))


def _finished(searches: Sequence[PausableSearch]) -> PausableSearch | None:
    return next((search for search in searches if all(search.is_done)), None)


def _take_turn(searches: Sequence[PausableSearch], thread: int) -> bool:
    """Returns whether any search had work for this thread."""
    least_rate = max(search.rate for search in searches) / tuning.RACE_LEAD
    unfinished = [search for search in searches if not search.is_done[thread]]
    if unfinished:
        min(unfinished, key=lambda each: each.seconds / max(each.rate, least_rate)).take_turn(thread)
    return bool(unfinished)


def _try_on_calling_thread(searches: Sequence[PausableSearch]) -> PausableSearch | None:
    for _ in range(_TURNS_ON_CALLING_THREAD):
        _take_turn(searches, 0)
        if winner := _finished(searches):
            return winner
    return None


def _with_free_thread(work: Callable[[int, int], object], job: Job) -> Callable[[int], None]:
    """Gives each task a thread number that no running task has. The numbers take turns."""
    free: SimpleQueue[int] = SimpleQueue()
    for thread in range(job.threads):
        free.put(thread)

    def run(task: int) -> None:
        thread = free.get()
        try:
            work(thread, task)
        finally:
            free.put(thread)

    return run


@dataclass(frozen=True, eq=False)
class FewRows:
    matrix: RowMatrix
    codes: Codes  # of the matrix's items, ascending
    places: Codes  # by code, the item's place in the matrix

    def search(self, query: ItemsetQuery, job: Job) -> PausableSearch:
        shared = SharedRowSearch(self.matrix, self.codes, new_budget(query.max_results, job))
        return PausableSearch(partial(RowSearcher, shared, query))

    def in_search_order(self, found: Frequent, job: Job) -> Frequent:
        """The closed itemsets of another search, as the search over rows would have given them."""
        sets, counts = found

        def ordered() -> Frequent:
            order = self.matrix.order(sets.offsets, sets.codes, self.places, job.stop)
            return found if job.stop[0] else Frequent(sets.take(order), counts[order])

        check_memory((8 * self.matrix.words + 32) * len(counts) + sets.codes.nbytes, job)
        return job.run(ordered, cost=300 * len(counts) + 5 * len(sets.codes))


def few_rows(index: BlockIndex, codes: Codes, job: Job) -> FewRows | None:
    """The transactions with only these items; None if a search over them has no chance to be the faster.

    A node of the search over items costs as much as there are items, and one over rows as there are rows.
    """
    if len(codes) < tuning.ROW_SEARCH_LEAST_ITEMS:
        return None
    codes, places = np.sort(codes), np.full(index.n_items, -1, np.int32)
    places[codes] = np.arange(len(codes))
    most_rows = min(len(codes) - 1, tuning.ROW_SEARCH_MOST_ROWS)
    repeats: Counter[bytes] = Counter()
    for block in index.blocks:
        check_memory(8 * block.n_entries, job)
        job.run(partial(_count_rows, block, places, repeats, most_rows), cost=5 * block.n_entries)
        if len(repeats) > most_rows:
            return None
    return FewRows(_matrix(repeats, len(codes), job), codes, places)


def _count_rows(block: Block, places: Codes, repeats: Counter[bytes], most_rows: int) -> None:
    baskets = block.baskets(places)
    for start, end in pairwise(baskets.offsets.data):
        if end > start:
            repeats[baskets.codes[start:end].tobytes()] += 1
        if len(repeats) > most_rows:
            return


def _matrix(repeats: Counter[bytes], n_items: int, job: Job) -> RowMatrix:
    words, n_digits = (len(repeats) + 63) // 64, max(repeats.values()).bit_length()
    check_memory(8 * words * n_items, job)
    masks, weight_digits = np.zeros((n_items, words), np.uint64), np.zeros((n_digits, words), np.uint64)
    # An early row has the most children, so short rows go first. That keeps the search small.
    for row, items in enumerate(sorted(repeats, key=len)):
        bit = np.uint64(1 << row % 64)
        masks[np.frombuffer(items, np.int32), row // 64] |= bit
        weight_digits[[digit for digit in range(n_digits) if repeats[items] >> digit & 1], row // 64] |= bit
    return RowMatrix(masks, weight_digits, len(repeats))


def hashed(frequent: Frequent, job: Job) -> ItemsetTable:
    sets, counts = frequent
    return job.run(lambda: ItemsetTable(sets.offsets, sets.codes, counts, job.stop), cost=30 * len(counts))


def task_spans(n_sets: int, job: Job, most: int = 100_000) -> list[tuple[int, int]]:
    """Runs of rows, as tasks that are short enough to need no look at the stop flag."""
    step = min(max(n_sets // (4 * job.threads), _LEAST_SPAN), most)
    return [(start, min(start + step, n_sets)) for start in range(0, n_sets, step)]


def keep_generators(frequent: Frequent, n: int, job: Job) -> Frequent:
    """`frequent` holds every frequent generator, and perhaps other itemsets."""
    return _marked(frequent, lambda itemsets, span, marks: itemsets.mark_generators(*span, n, marks), job)


def keep_unextended(frequent: Frequent, *, closed: bool, job: Job) -> Frequent:
    """The members with no superset among them, or if `closed` with none of equal count."""
    return _marked(frequent, lambda itemsets, span, marks: itemsets.unmark_subsets(*span, closed, marks), job)


def _marked(
    frequent: Frequent, mark: Callable[[ItemsetTable, tuple[int, int], np.ndarray], None], job: Job
) -> Frequent:
    itemsets, marks = hashed(frequent, job), np.ones(len(frequent.counts), np.uint8)
    job.map(lambda span: mark(itemsets, span, marks), task_spans(len(marks), job), cost=150 * len(marks))
    return job.run(lambda: frequent.where(marks), cost=30 * len(marks))
