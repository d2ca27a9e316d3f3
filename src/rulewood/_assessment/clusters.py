"""How much less transactions tell when they come in clusters, such as one customer's or one day's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._assessment.assess import RuleSides
from rulewood._assessment.strata import normal_quantile
from rulewood._runtime.arrays import Array, Counts, Floats, raw_values
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Grouping
from rulewood._transactions.partition import Partition
from rulewood._transactions.sets import Sets

FEWEST_VALUES = 30

# Clusters are pooled by their hash, which all partitions agree on. Pools of independent clusters are
# independent too. The group after the last pool holds the transactions with no value.
_POOLS = 1021
_RULES_PER_COUNT = 1 << 12
_RULES_PER_TASK = 64
_ROWS_AT_ONCE = 1 << 16

# Of the counts of the rule, its antecedent, its consequent and all transactions.
_MEASURES: dict[str, Callable[[Array, Array, Array, Array], Floats]] = {
    "confidence": lambda both, x, y, n: both / x,
    "lift": lambda both, x, y, n: both * n / (x * y),
    "leverage": lambda both, x, y, n: (both - x * y / n) / n,
    "expected_count": lambda both, x, y, n: x * y / n**2,
}
# Those counts, of one transaction with both sides, only the antecedent, only the consequent, and neither.
_KINDS = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1]])


class Pooled(NamedTuple):
    """Rules on transactions that are pooled by one column of their context."""

    db: Countable
    sides: RuleSides
    pools: Grouping

    @classmethod
    def of(cls, db: Countable, sides: RuleSides, column: str, job: Job) -> "Pooled":
        def pools_in(part: Partition) -> Array:
            return part.row_cache.computed(column, lambda: _pools(part.context(column)))

        return cls(db, sides, db._grouping_by(pools_in, job))

    def counts(self, start: int, job: Job) -> Array:
        """Of a batch of rules: the four counts, by rule and pool."""
        sides, n_groups = self.sides.slice(start, start + _RULES_PER_COUNT), len(self.pools)
        found = self.db._count_by_group(Sets.joined(sides), self.pools, job)
        counts = np.zeros((4, len(sides.wholes), _POOLS + 1), found.dtype)
        counts[:3, :, :n_groups] = found.reshape(3, len(sides.wholes), n_groups)
        counts[3, :, :n_groups] = self.pools.n
        return counts


def _pools(cells: pa.ChunkedArray) -> Array:
    pools = [
        np.where(np.asarray(chunk.is_null()), _POOLS, raw_values(chunk, np.int32) % _POOLS).astype(np.int16)
        for chunk in cells.chunks
    ]
    return np.concatenate([np.empty(0, np.int16), *pools])


def has_many_values(db: Countable, column: str, job: Job) -> bool:
    """Whether a column of the context has enough values to estimate a variance from."""

    def some_values(part: Partition, _: Job) -> set[object]:
        cells, found = part.context(column), set[object]()
        for start in range(0, len(cells), _ROWS_AT_ONCE):
            if len(found) < FEWEST_VALUES:
                found.update(
                    pc.unique(cells.slice(start, _ROWS_AT_ONCE)).drop_null()[:FEWEST_VALUES].to_pylist()
                )
        return found

    return len(db._reduce(some_values, lambda parts: set().union(*parts), job)) >= FEWEST_VALUES


class DesignEffect(NamedTuple):
    """For each rule, how many times the clusters raise a variance."""

    factor: Floats  # at least 1
    freedom: Floats  # the degrees of freedom of that estimate; infinite where the factor is 1
    n_holding: Counts  # the clusters that hold the rule, at least

    @classmethod
    def largest(cls, effects: Sequence["DesignEffect"], n_rules: int) -> "DesignEffect":
        table = np.array([np.broadcast_to([[1], [np.inf], [0]], (3, n_rules)), *effects])
        return cls(*table[table[:, 0].argmax(axis=0), :, np.arange(n_rules)].T)

    def p_values(self, z: Floats) -> Floats:
        """Two-sided, of scores that took the transactions to be independent."""
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.freedom, -np.abs(z) / np.sqrt(self.factor)))

    def quantile(self, level: float) -> Floats:
        """How far such a score reaches in a two-sided interval."""
        from scipy.special import stdtrit

        reach = stdtrit(np.minimum(self.freedom, 1e9), (1 + level) / 2)
        return np.where(self.factor > 1, reach * np.sqrt(self.factor), normal_quantile(level))


def design_effect(pooled: Sequence[Pooled], measure: str, job: Job) -> DesignEffect:
    """Of a plain measure; or given two sets of transactions, of its difference between them."""
    parts = [np.empty((3, 0))]
    for start in range(0, len(pooled[0].sides.wholes), _RULES_PER_COUNT):
        counts = np.array([each.counts(start, job) for each in pooled])
        tasks = np.array_split(counts, -(-counts.shape[2] // _RULES_PER_TASK), axis=2)
        parts += job.map(lambda task: _jackknife(task, measure), tasks, cost=10 * counts.size)
    factor, freedom, n_holding = np.concatenate(parts, axis=1)
    return DesignEffect(factor, freedom, n_holding.astype(np.int64))


def _jackknife(counts: Array, measure: str) -> Floats:
    """Leaves out one pool at a time, from every side at once. `counts` is by side, count, rule and pool."""
    formula, totals = _MEASURES[measure], counts.sum(axis=3, keepdims=True, dtype=np.float64)
    pools, alone = counts[..., :-1], counts[..., -1:]
    pools = pools[..., pools[:, 3, 0].any(axis=0)]

    def changes(left_out: Array) -> Floats:
        return formula(*(totals - left_out).swapaxes(0, 1)) - formula(*totals.swapaxes(0, 1))

    def variance_of_independent(transactions: Array) -> Floats:
        both, x, y, n = transactions.swapaxes(0, 1).astype(np.float64)
        sizes = np.concatenate([both, x - both, y - both, n - x - y + both], axis=2)
        return np.asarray(np.nansum(sizes * changes(_KINDS[:, np.newaxis]) ** 2, axis=(0, 2)))

    with np.errstate(all="ignore"):
        by_side = changes(pools)
        squares = (by_side[0] - by_side[1:].sum(axis=0)) ** 2
        variance = squares.sum(axis=1) + variance_of_independent(alone)
        plain = variance_of_independent(totals)
        # Where one cluster is all that the measure rests on, nothing can be told.
        factor = np.where(np.isfinite(variance), np.where(plain > 0, variance / plain, 1), np.inf)
        # Satterthwaite's: a few large clusters make the variance itself uncertain.
        freedom = np.fmax(3 * variance**2 / (squares**2).sum(axis=1) - 2, 1)
    n_holding = np.count_nonzero(pools[:, 0], axis=(0, 2)) + alone[:, 0].sum(axis=(0, 2))
    return np.array([np.fmax(factor, 1), np.where(factor > 1, freedom, np.inf), n_holding])
