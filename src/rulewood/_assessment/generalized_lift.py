"""The least lift of an itemset over all its partitions into q blocks."""

from collections.abc import Iterator
from itertools import pairwise
from math import comb
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._assessment.assess import codes_in, itemsets_table
from rulewood._kernels.stats.q_partitions import best_partitions, possible_blocks
from rulewood._results.itemsets import Itemsets
from rulewood._results.read.reading import given_itemsets
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary

# An itemset of k items has 2^k subsets to count, and about 3^k / 4 steps to combine them.
MAX_ITEMS = 20
_SUBSETS_PER_BATCH = 1 << 22
_STEPS_PER_TASK = 1 << 20


def generalized_lift(
    db: Countable, itemsets: Any, *, q: int = 2, n_jobs: int | None = None, progress: bool | None = None
) -> Itemsets:
    """Add the least lift of each itemset over all the ways to split it into `q` parts.

    That is P(X) over the largest product of the supports of `q` non-empty blocks that make up X. Above 1,
    no split of X into `q` independent parts explains how often it occurs.

    Parameters
    ----------
    db : Transactions
        The transactions, which may be on a cluster.
    itemsets : Itemsets, path, frame or iterable
        In any form that `assess_itemsets` takes. An itemset may have up to 20 items.
    q : int
        The number of blocks.
    n_jobs : int, optional
        The number of threads; by default every core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Itemsets
        The itemsets counted on `db`, with `generalized_lift` and a `partition` that attains it. These are
        NaN and null where an itemset has fewer than `q` items, or the product is 0.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam", "eggs"], ["tea", "jam"], ["eggs"], ["soap"]])
    >>> found = rw.generalized_lift(db, [["tea", "jam", "eggs"]])
    >>> found["generalized_lift"].tolist(), found["partition"].tolist()
    ([1.0], [[['eggs'], ['jam', 'tea']]])
    """
    db = check_countable(db)
    q = check_integer("q", q, least=2)
    patterns = given_itemsets(itemsets, db=db)
    sizes = patterns.sides[0].sizes
    if sizes.max(initial=0) > MAX_ITEMS:
        raise LimitError(
            f"itemset {sizes.argmax() + 1} has {sizes.max():,} items, and generalized lift takes at most "
            f"{MAX_ITEMS}. Leave out the larger itemsets."
        )
    q = min(q, MAX_ITEMS + 1)
    codes = codes_in(db, patterns)
    with Job("generalized lift", n_jobs, progress) as job:
        solved = [_solve(db, batch, q, job) for batch in _batches(patterns.sides[0].recoded(codes))]
    counts, largest, block_of = map(np.concatenate, zip(*solved, strict=True))
    table = itemsets_table(db, patterns, codes, counts)
    rows = np.flatnonzero(sizes >= q)
    products = np.zeros(len(patterns))
    products[rows] = largest
    defined = products > 0
    lifts = np.full(len(patterns), np.nan)
    lifts[defined] = table["count"][defined] * float(len(db)) ** (q - 1) / products[defined]
    blocks = _blocks(patterns.sides[0].take(rows), block_of, q, defined[rows])
    partition = _partition_column(table._patterns.vocabulary, blocks, q, defined)
    return table._with_computed(db, {"generalized_lift": lifts, "partition": partition})


def _spans(costs: Counts, budget: int) -> Iterator[tuple[int, int]]:
    """Runs of rows that cost about `budget` each."""
    edges = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // budget)) + 1
    return pairwise([0, *edges.tolist(), len(costs)])


def _batches(sets: Sets) -> Iterator[Sets]:
    return (sets.slice(start, stop) for start, stop in _spans(1 << sets.sizes, _SUBSETS_PER_BATCH))


def _solve(db: Countable, itemsets: Sets, q: int, job: Job) -> tuple[Counts, Floats, Codes]:
    """Each itemset's count; and for those of at least q items, the largest product and each item's block."""
    sets = itemsets.take(np.flatnonzero(itemsets.sizes >= q))
    sizes = sets.sizes
    block_sizes = [range(1, size - q + 2) for size in range(MAX_ITEMS + 1)]
    n_blocks = np.array([sum(comb(size, k) for k in ks) for size, ks in enumerate(block_sizes)])[sizes]
    n_codes = np.array([sum(k * comb(size, k) for k in ks) for size, ks in enumerate(block_sizes)])[sizes]
    edges = np.concatenate([[0], np.cumsum(n_blocks)])
    blocks = Sets(*possible_blocks(sets.offsets, sets.codes, q, edges[-1], n_codes.sum()))
    counts = db._count(Sets.joined([blocks, itemsets]), job)

    def solve(span: tuple[int, int]) -> tuple[Floats, Codes]:
        start, stop = span
        return best_partitions(sizes[start:stop], counts[edges[start] : edges[stop]], q, job.stop)

    steps = 3**sizes
    parts = job.map(solve, _spans(steps, _STEPS_PER_TASK), cost=steps.sum())
    products, block_of = map(np.concatenate, zip(*parts, strict=True))
    return counts[len(blocks) :], products, block_of


def _blocks(sets: Sets, block_of: Codes, q: int, defined: Bools) -> Sets:
    """The q blocks of each defined itemset."""
    kept = np.repeat(defined, sets.sizes)
    numbers = (np.repeat(np.cumsum(defined) - 1, sets.sizes) * q + block_of)[kept]
    return Sets.of_sizes(np.bincount(numbers), sets.codes[kept][np.argsort(numbers, kind="stable")])


def _partition_column(vocabulary: Vocabulary, blocks: Sets, q: int, defined: Bools) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(defined) * q]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, vocabulary.to_arrow(blocks), mask=pa.array(~defined))
