"""Measures that hold a pattern against its subsets: improvement and generalized lift."""

from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._assessment.assess import codes_in, count_with_and_without, itemsets_table, ungrouped_rules
from rulewood._kernels.stats.combinatorics import best_partitions, possible_blocks, shorten
from rulewood._results.reading import given_itemsets
from rulewood._results.tables import Itemsets, Rules
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats
from rulewood._runtime.errors import LimitError, option
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_integer
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.sets import Sets, distinct_sets, spans
from rulewood._transactions.vocabulary import Vocabulary

MAX_ANTECEDENT = 22

# A batch holds this many items of subsets at most, which is just enough for one antecedent at the limit.
_ITEMS_PER_BATCH = 1 << 26
_RULES_PER_BATCH = 1 << 19
_SUBSETS_PER_COUNT = 1 << 18

# An itemset of k items has up to 2^k subsets to count, and about 3^k / 4 steps to combine them.
MAX_ITEMS = 20
_SUBSETS_PER_BATCH = 1 << 22
_STEPS_PER_TASK = 1 << 22


def improvement(
    db: Countable, rules: Any, *, n_jobs: int | None = None, progress: bool | None = None
) -> Rules:
    """Add how much each rule's confidence exceeds that of the best simpler rule.

    A simpler rule has the same consequent and a proper subset of the antecedent, the empty one included.
    An antecedent of k items has 2**k subsets, so one of more than 22 items is a `LimitError`.

    Parameters
    ----------
    db : Transactions
        The transactions, which may be on a cluster.
    rules : Rules, path, frame or iterable
        In any form that `assess` takes, but not a `group_by` table.
    n_jobs : int, optional
        The number of threads; by default every core.
    progress : bool, optional
        Whether to show a progress bar; by default only on a terminal.

    Returns
    -------
    Rules
        The rules counted on `db`, with `improvement`. A rule is redundant where that is 0 or less. It is
        NaN where the antecedent is empty or never occurs.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam", "eggs"], ["tea", "jam"], ["eggs"], ["soap"]])
    >>> rw.improvement(db, ["{tea} => {jam}", "{tea, eggs} => {jam}"])["improvement"].tolist()
    [0.5, 0.0]
    """
    db = check_countable(db)
    with Job("comparing with simpler rules", n_jobs, progress) as job:
        table = ungrouped_rules(db, rules, job, "improvement")
        best = best_confidences(db, table, job)
    return table._with_computed(db, {"improvement": table["confidence"] - best})


def best_confidences(db: Countable, table: Rules, job: Job) -> Floats:
    """For rules counted on `db`, the best confidence of any proper subset of each antecedent."""
    return _Generalizations(db, table, job).best_confidences()


class _Level(NamedTuple):
    """The distinct rules, given or derived, whose antecedents have one size."""

    confidences: Floats
    links: Codes  # (open rules of the level above, their size): the rules here that have one item fewer
    open_rules: Counts  # those whose own generalizations are needed
    given_rows: Counts  # of the table
    given_numbers: Codes


class _Generalizations:
    """Goes down from the longest antecedents to the empty one, then carries the best confidence back up."""

    def __init__(self, db: Countable, table: Rules, job: Job) -> None:
        self._db, self._table, self._job = db, table, job
        self._codes = db._vocabulary.codes_of(table._patterns.vocabulary)
        self._antecedents = table._side("antecedent")
        self._sizes = self._antecedents.sizes
        self._consequents, self._consequent_numbers = distinct_sets(table._side("consequent"))
        self._confidences = table["confidence"]

    def best_confidences(self) -> Floats:
        _, antecedent_count, consequent_count, n = self._table._four_counts()
        defined = (antecedent_count > 0) & (self._sizes > 0)
        # A consequent that is in no transaction, or in all, has one confidence under every antecedent.
        best = np.where(defined, self._confidences, np.nan)
        rows = np.flatnonzero(defined & (consequent_count > 0) & (consequent_count < n))
        self._check_sizes(rows)
        # Only rules of one consequent share subsets.
        rows = rows[np.argsort(self._consequent_numbers[rows], kind="stable")]
        batches = [rows[start : start + _RULES_PER_BATCH] for start in range(0, len(rows), _RULES_PER_BATCH)]
        while batches:
            batch = batches.pop()
            if (levels := self._descend(batch)) is None:
                batches += np.array_split(batch, min(len(batch), 4))
            else:
                _ascend(levels, best)
        return best

    def _check_sizes(self, rows: Counts) -> None:
        too_long = rows[self._sizes[rows] > MAX_ANTECEDENT]
        if len(too_long):
            test = f"{option('significance')} with {option('against', 'generalizations')}"
            raise LimitError(
                f"rule {too_long[0] + 1:,} has {self._sizes[too_long[0]]:,} items in its antecedent; "
                f"improvement looks at every subset, and takes at most {MAX_ANTECEDENT}. Leave such rules "
                f"out, or use {test}, which drops one item at a time."
            )

    def _descend(self, batch: Counts) -> list[_Level] | None:
        """The levels, longest first; None if they would take too much memory."""
        sizes = self._sizes[batch]
        levels, room = [], _ITEMS_PER_BATCH
        longer = np.empty((0, sizes.max() + 2), np.int32)
        for size in range(sizes.max(), -1, -1):
            rows = batch[sizes == size]
            items = self._antecedents.take(rows).codes.reshape(len(rows), size)
            given = np.column_stack([self._consequent_numbers[rows], items])
            work = partial(shorten, longer, given, room // (size + 1), self._job.stop)
            if (found := self._job.run(work, cost=20 * (longer.size + given.size))) is None:
                return None
            rules, numbers, links = found
            confidences = self._confidences_of(rules, rows, numbers)
            # Nothing beats a confidence of 1, so the search below one, or beside one, can end.
            is_open = np.zeros(len(rules), bool)
            is_open[links[(confidences < 1)[links].all(axis=1)]] = True
            is_open[numbers] = True
            levels.append(_Level(confidences, links, np.flatnonzero(is_open), rows, numbers))
            longer, room = rules[is_open], room - rules.size
        return levels

    def _confidences_of(self, rules: Codes, given_rows: Counts, given_numbers: Codes) -> Floats:
        confidences = np.empty(len(rules))
        confidences[given_numbers] = self._confidences[given_rows]
        for start in range(given_numbers.max(initial=-1) + 1, len(rules), _SUBSETS_PER_COUNT):
            part = rules[start : start + _SUBSETS_PER_COUNT]
            antecedents = Sets.of_sizes(np.full(len(part), part.shape[1] - 1), part[:, 1:].ravel())
            consequents = self._consequents.take(part[:, 0])
            both, antecedent = count_with_and_without(
                self._db, antecedents, consequents, self._codes, self._job
            )
            confidences[start : start + len(part)] = both / antecedent
        return confidences


def _ascend(levels: list[_Level], best: Floats) -> None:
    """Write into `best`, for each given rule, the highest confidence on the levels below it."""
    at_or_below = levels[-1].confidences
    for lower, level in pairwise(reversed(levels)):
        below = np.zeros(len(level.confidences))
        below[level.open_rules] = reduce(np.maximum, (at_or_below[column] for column in lower.links.T))
        best[level.given_rows] = below[level.given_numbers]
        at_or_below = np.maximum(level.confidences, below)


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
