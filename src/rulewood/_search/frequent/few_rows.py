"""Data with fewer distinct transactions than items, whose closed itemsets can also be searched over rows."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from rulewood._kernels.mining.row_search.matrix import RowMatrix
from rulewood._kernels.mining.row_search.search import RowSearcher, SharedRowSearch
from rulewood._runtime.arrays import Codes
from rulewood._runtime.job import Job
from rulewood._search.frequent.query import Frequent, ItemsetQuery
from rulewood._search.frequent.scheduling import Search
from rulewood._search.limits import check_memory, new_budget
from rulewood._transactions.index import Block, BlockIndex

# A node of the search over items costs as much as there are items, and one over rows as there are rows.
_LEAST_ITEMS = 128
_MOST_ROWS = 1024


@dataclass(frozen=True, eq=False)
class FewRows:
    matrix: RowMatrix
    codes: Codes  # of the matrix's items, ascending
    places: Codes  # by code, the item's place in the matrix

    def search(self, query: ItemsetQuery, job: Job) -> Search:
        shared = SharedRowSearch(self.matrix, self.codes, new_budget(query.max_results, job))
        return Search(partial(RowSearcher, shared, query))

    def in_search_order(self, found: Frequent, job: Job) -> Frequent:
        """The closed itemsets of another search, as the search over rows would have given them."""
        sets, counts = found

        def ordered() -> Frequent:
            order = self.matrix.order(sets.offsets, sets.codes, self.places, job.stop)
            return found if job.stop[0] else Frequent(sets.take(order), counts[order])

        check_memory((8 * self.matrix.words + 32) * len(counts) + sets.codes.nbytes, job)
        return job.run(ordered, cost=300 * len(counts) + 5 * len(sets.codes))


def few_rows(index: BlockIndex, codes: Codes, job: Job) -> FewRows | None:
    """The transactions with only these items; None if a search over them has no chance to be the faster."""
    if len(codes) < _LEAST_ITEMS:
        return None
    codes, places = np.sort(codes), np.full(index.n_items, -1, np.int32)
    places[codes] = np.arange(len(codes))
    most_rows = min(len(codes) - 1, _MOST_ROWS)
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
