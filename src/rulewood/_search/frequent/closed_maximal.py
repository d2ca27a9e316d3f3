"""Picks closed, maximal or generator itemsets from a larger collection, by looking up subsets."""

from collections.abc import Callable

import numpy as np

from rulewood._kernels.mining.itemset_table import ItemsetTable
from rulewood._runtime.job import Job
from rulewood._search.frequent.query import Frequent

_LEAST_SPAN = 5_000


def hashed(frequent: Frequent, job: Job) -> ItemsetTable:
    sets, counts = frequent
    return job.run(lambda: ItemsetTable(sets.offsets, sets.codes, counts, job.stop), cost=30 * len(counts))


def spans(n_sets: int, job: Job, most: int = 100_000) -> list[tuple[int, int]]:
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
    job.map(lambda span: mark(itemsets, span, marks), spans(len(marks), job), cost=150 * len(marks))
    return job.run(lambda: frequent.where(marks), cost=30 * len(marks))
