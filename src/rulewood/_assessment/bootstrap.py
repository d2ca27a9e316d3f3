"""Percentile bootstraps of a rule measure, over transactions or over whole groups of them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rulewood._assessment.assess import whole_patterns
from rulewood._assessment.batching import distinct_sets
from rulewood._results.measures import rule_measure
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Array, Codes, Counts, Floats
from rulewood._runtime.errors import LimitError, option
from rulewood._runtime.job import Job
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions

MAX_LEVEL = 0.999
FEWEST_GROUPS = 5

_LEAST_ROUNDS = 1000
_ROUNDS_OUTSIDE = 20
_DRAWS_PER_TASK = 1 << 16
# More groups than this are pooled at random. Pools of independent groups are independent too.
_MOST_POOLS = 2048
_CELLS_PER_BATCH = 1 << 24


class Bootstrap:
    """Each task draws from a stream of its own, so the threads do not change the result."""

    def __init__(self, measure: str, level: float, seed: int, job: Job) -> None:
        if level > MAX_LEVEL:
            raise LimitError(
                f"a bootstrap takes a level of at most {MAX_LEVEL}, not {level}. Lower {option('level')}."
            )
        self._measure, self._seed, self._job = measure, seed, job
        self._tail = (1 - level) / 2
        self._rounds = max(_LEAST_ROUNDS, round(_ROUNDS_OUTSIDE / (1 - level)))
        self._rules_per_task = _DRAWS_PER_TASK // self._rounds

    def of_transactions(self, table: Rules) -> Floats:
        """Lows and highs. Resampling transactions is a multinomial draw from a rule's four cells."""
        # Many mined rules have the same counts, and so the same interval. `distinct_sets` compares bytes.
        cells = table.contingency().reshape(-1, 4)
        _, numbers = distinct_sets(Sets(np.arange(len(cells) + 1) * 8, cells.view(np.int32).ravel()))
        distinct = np.zeros((numbers.max(initial=-1) + 1, 4), np.int64)
        distinct[numbers] = cells

        def resample(start: int) -> Floats:
            observed = distinct[start : start + self._rules_per_task, np.newaxis]
            n = observed.sum(axis=2)
            shares = observed / np.maximum(n, 1)[..., np.newaxis]
            drawn = np.random.default_rng([self._seed, start]).multinomial(n, shares, (len(n), self._rounds))
            both = drawn[..., 0]
            return self._percentiles([both, both + drawn[..., 1], both + drawn[..., 2], n])

        return self._in_tasks(resample, len(distinct))[:, numbers]

    def of_groups(self, db: Transactions, table: Rules, column: str) -> Floats:
        """Lows and highs. A round's counts are those of each group, times how often it was drawn."""
        groups = db._groups(column).codes
        missing = groups < 0
        groups = np.where(missing, groups.max(initial=-1) + np.cumsum(missing), groups).astype(np.int32)
        codes = db._vocabulary.codes_of(table._patterns.vocabulary)
        parts = [part.recoded(codes) for part in (whole_patterns(table._patterns), *table._patterns.sides)]
        n_holding = db._count_distinct(parts[0], column, self._job)
        if missing.any():
            alone = db._grouping_of_codes(missing.astype(np.int32) - 1, self._job)
            n_holding = n_holding + db._aggregate(parts[0], self._job, by=alone).dense()[:, 0]
        rows = np.flatnonzero(n_holding >= FEWEST_GROUPS)
        bounds = np.full((2, len(table)), np.nan)
        if not len(rows):
            return bounds
        pools, weights = self._draw_pools(groups)
        by = db._grouping_of_codes(pools, self._job)
        n = (np.bincount(pools)[:, np.newaxis] * weights).sum(axis=0)
        for batch in np.array_split(rows, math.ceil(3 * len(rows) * max(weights.shape) / _CELLS_PER_BATCH)):
            sets, numbers = distinct_sets(Sets.joined([part.take(batch) for part in parts]))
            counts = db._aggregate(sets, self._job, by=by).dense()
            bounds[:, batch] = self._reweighted(counts, numbers.reshape(3, -1), weights, n)
        return bounds

    def _draw_pools(self, groups: Codes) -> tuple[Codes, Floats]:
        """The pool of each transaction, and how often each pool is drawn in each round."""
        random = np.random.default_rng(self._seed)
        n_groups = int(groups.max()) + 1
        n_pools = min(n_groups, _MOST_POOLS)
        pools = (random.permutation(n_groups) % n_pools).astype(np.int32)[groups]
        weights = np.empty((n_pools, self._rounds))
        for column in weights.T:
            column[:] = np.bincount(random.integers(n_pools, size=n_pools), minlength=n_pools)
        return pools, weights

    def _reweighted(self, counts: Counts, numbers: Codes, weights: Floats, n: Floats) -> Floats:
        # Most sets are in few groups. The sums are of whole numbers, and so exact in any order.
        from scipy.sparse import csr_array

        # A set that many rules share, as a consequent is, must be reweighted only once.
        def reweigh(start: int) -> None:
            rows = slice(start, start + self._rules_per_task)
            totals[rows] = csr_array(counts[rows].astype(np.float64)) @ weights

        def summarise(start: int) -> Floats:
            return self._percentiles([*totals[numbers[:, start : start + self._rules_per_task]], n])

        totals = np.empty((len(counts), self._rounds), np.int64)
        self._job.map(reweigh, range(0, len(counts), self._rules_per_task), cost=counts.size * self._rounds)
        return self._in_tasks(summarise, numbers.shape[1])

    def _in_tasks(self, work: Callable[[int], Floats], n_rules: int) -> Floats:
        found = self._job.map(
            work, range(0, n_rules, self._rules_per_task), cost=200 * n_rules * self._rounds
        )
        return np.concatenate([np.empty((2, 0)), *found], axis=1)

    def _percentiles(self, counts: Sequence[Array]) -> Floats:
        """From four counts by rule and round. Rounds where the measure is NaN are left out."""
        flat = (np.ravel(column) for column in np.broadcast_arrays(*counts))
        values = np.sort(rule_measure(self._measure, *flat, threaded=False).reshape(-1, self._rounds))
        defined = np.count_nonzero(~np.isnan(values), axis=1)
        # Order statistics, since interpolating next to an infinity gives NaN.
        outside = np.maximum(np.floor((defined + 1) * self._tail + 1e-9).astype(np.int64) - 1, 0)
        return values[np.arange(len(values)), [outside, defined - 1 - outside]]
