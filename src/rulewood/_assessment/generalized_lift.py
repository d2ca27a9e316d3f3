"""The least lift of an itemset over all its partitions into q blocks."""

from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._assessment.assess import codes_in, itemsets_table
from rulewood._kernels.stats.combinatorics import best_partitions, possible_blocks
from rulewood._results.reading import given_itemsets
from rulewood._results.tables import Itemsets
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.errors import LimitError
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.sets import Sets, spans
from rulewood._transactions.vocabulary import Vocabulary

# An itemset of k items has up to 2^k subsets to count, and about 3^k / 4 steps to combine them.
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
    codes, (items,) = codes_in(db, patterns), patterns.sides
    sets = items.recoded(codes)
    with Job("generalized lift", n_jobs, progress) as job:
        is_counted = isinstance(itemsets, Itemsets) and patterns.origin.counted_on == db._fingerprint
        counts = itemsets["count"] if is_counted else db._count(sets, job)
        batches = spans(1 << sizes, _SUBSETS_PER_BATCH) or [slice(0, 0)]
        solved = [part for span in batches for part in _solve(db, sets, counts, span, q, job)]
    products, block_sizes, places = map(np.concatenate, zip(*solved, strict=True))
    table, defined = itemsets_table(db, patterns, codes, counts), products > 0
    lifts = np.full(len(patterns), np.nan)
    lifts[defined] = counts[defined] * float(len(db)) ** (q - 1) / products[defined]
    blocks = Sets.of_sizes(block_sizes, items.codes[places])
    partition = _partition_column(table._patterns.vocabulary, blocks, q, defined)
    return table._with_computed(db, {"generalized_lift": lifts, "partition": partition})


def _solve(
    db: Countable, itemsets: Sets, counts: Counts, batch: slice, q: int, job: Job
) -> list[tuple[Floats, Counts, Counts]]:
    """The `best_partitions` of a batch, in parts, with places among all the codes of `itemsets`."""
    sets = itemsets.slice(batch.start, batch.stop)
    sizes, item_counts = sets.sizes, np.append(db._item_counts, 0)[sets.codes]
    firsts, masks, offsets, codes = possible_blocks(sets.offsets, sets.codes, item_counts, counts[batch], q)
    block_counts, steps = db._count(Sets(offsets, codes), job), (4 << sizes) + (q > 2) * np.power(3, sizes)

    def solve(span: slice) -> tuple[Floats, Counts, Counts]:
        start, stop = sets.offsets[[span.start, span.stop]]
        products, block_sizes, places = best_partitions(
            sizes[span], item_counts[start:stop], firsts[span.start :], masks, block_counts, q, job.stop
        )
        return products, block_sizes, places + start + itemsets.offsets[batch.start]

    return job.map(solve, spans(steps, _STEPS_PER_TASK) or [slice(0, 0)], cost=steps.sum())


def _partition_column(vocabulary: Vocabulary, blocks: Sets, q: int, defined: Bools) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(defined) * q]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, vocabulary.to_arrow(blocks), mask=pa.array(~defined))
