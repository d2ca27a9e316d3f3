"""The least lift of an itemset over all its partitions into q blocks."""

from math import comb
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._assessment.assess import codes_in, itemsets_table
from rulewood._kernels.stats.combinatorics import best_partitions, write_subsets
from rulewood._results.read.reading import given_itemsets
from rulewood._results.tables import Itemsets
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.sets import Sets, spans
from rulewood._transactions.vocabulary import Vocabulary

# An itemset of k items has 2^k subsets to count, and about 3^k / 4 steps to combine them.
MAX_ITEMS = 20
_SUBSETS_PER_BATCH = 1 << 22
_STEPS_PER_TASK = 1 << 22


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
    sets = patterns.sides[0].recoded(codes)
    with Job("generalized lift", n_jobs, progress) as job:
        batches = spans(1 << sizes, _SUBSETS_PER_BATCH) or [slice(0, 0)]
        solved = [part for span in batches for part in _solve(db, sets.slice(span.start, span.stop), q, job)]
    counts, products, block_sizes, order = map(np.concatenate, zip(*solved, strict=True))
    table = itemsets_table(db, patterns, codes, counts)
    defined = products > 0
    lifts = np.full(len(patterns), np.nan)
    lifts[defined] = counts[defined] * float(len(db)) ** (q - 1) / products[defined]
    starts = np.repeat(sets.offsets[:-1][defined], sizes[defined])
    blocks = Sets.of_sizes(block_sizes, patterns.sides[0].codes[starts + order])
    partition = _partition_column(table._patterns.vocabulary, blocks, q, defined)
    return table._with_computed(db, {"generalized_lift": lifts, "partition": partition})


def _solve(db: Countable, itemsets: Sets, q: int, job: Job) -> list[tuple[Counts, Floats, Counts, Counts]]:
    """In parts: each itemset's count and largest product, and the `_blocks` of those that are defined."""
    sizes = itemsets.sizes
    block_sizes = [range(2, size - q + 2) for size in range(MAX_ITEMS + 1)]
    n_sets = np.array([1 + sum(comb(size, k) for k in ks) for size, ks in enumerate(block_sizes)])
    n_codes = np.array([size + sum(k * comb(size, k) for k in ks) for size, ks in enumerate(block_sizes)])
    first_set, first_code = (np.concatenate([[0], np.cumsum(n[sizes])]) for n in (n_sets, n_codes))
    subsets = Sets(np.zeros(first_set[-1] + 1, np.int64), np.empty(first_code[-1], np.int32))
    steps: Counts = (10 << sizes) + (q > 2) * np.power(3, sizes)
    tasks = spans(steps, _STEPS_PER_TASK) or [slice(0, 0)]

    def write(span: slice) -> None:
        offsets, ends = (
            itemsets.offsets[span.start : span.stop + 1],
            subsets.offsets[first_set[span.start] + 1 :],
        )
        write_subsets(offsets, itemsets.codes, q, ends, subsets.codes, first_code[span.start])

    job.map(write, tasks, cost=3 * len(subsets.codes))
    counts, item_counts = db._count(subsets, job), np.append(db._item_counts, 0)

    def solve(span: slice) -> tuple[Counts, Floats, Counts, Counts]:
        sets, edges = itemsets.slice(span.start, span.stop), first_set[span.start : span.stop + 1]
        products, block_of = best_partitions(
            sizes[span], item_counts[sets.codes], counts[edges[0] :], q, job.stop
        )
        return counts[edges[1:] - 1], products, *_blocks(sets, block_of, q, products > 0)

    return job.map(solve, tasks, cost=steps.sum())


def _blocks(sets: Sets, block_of: Codes, q: int, defined: Bools) -> tuple[Counts, Counts]:
    """The sizes of the q blocks of each defined itemset, and the places of their items in the itemset."""
    kept = np.repeat(defined, sets.sizes)
    numbers = (np.repeat(np.cumsum(defined) - 1, sets.sizes) * q + block_of)[kept]
    places = (np.arange(len(kept)) - np.repeat(sets.offsets[:-1], sets.sizes))[kept]
    return np.bincount(numbers), places[np.argsort(numbers, kind="stable")]


def _partition_column(vocabulary: Vocabulary, blocks: Sets, q: int, defined: Bools) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(defined) * q]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, vocabulary.to_arrow(blocks), mask=pa.array(~defined))
