"""Corrections for multiple testing, where the number of tests may be too large for a float."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from rulewood._results.patterns import Search
from rulewood._runtime.arrays import Floats

Correction = Literal["holm", "bonferroni", "bh", "by"]
CORRECTIONS = (*get_args(Correction), None)

_LOG_OF_LARGEST = 690.0  # of a number that still leaves room for a product


class NumberOfTests(NamedTuple):
    """A number of tests: `value`, times e ** `log_excess` where a float cannot hold it."""

    value: float
    log_excess: float = 0.0

    @classmethod
    def of(cls, number: int) -> "NumberOfTests":
        return cls(float(number)) if number.bit_length() < 990 else cls.from_log(math.log(number))

    @classmethod
    def from_log(cls, logarithm: float) -> "NumberOfTests":
        value = round(math.exp(min(logarithm, _LOG_OF_LARGEST)))
        return cls(float(value), max(logarithm - _LOG_OF_LARGEST, 0))

    def harmonic_sum(self) -> float:
        if self.value <= 1000:
            return float(np.sum(1 / np.arange(1, self.value + 1)))
        step = 1 / self.value
        return math.log(self.value) + self.log_excess + np.euler_gamma + step / 2 - step * step / 12


def search_space(search: Search, n_groups: int = 1) -> NumberOfTests:
    """How many rules, with both sides filled, the search could have returned, times the groups."""
    shared, pool = search.either_side, search.either_side + search.antecedent_only
    size = min(search.max_size, pool + search.consequent_only)
    widest = min(size - 1, search.max_consequent or size)
    own_ways = _log_binomials(search.consequent_only, widest)
    total = -math.inf
    # Each shared item that the consequent takes is one fewer for the antecedent.
    for n_shared, shared_ways in enumerate(_log_binomials(shared, widest)):
        antecedents = _log_binomials(pool - n_shared, size - n_shared)
        antecedents[0] = -math.inf
        up_to_size = np.logaddexp.accumulate(antecedents)
        n_own = np.arange(0 if n_shared else 1, min(len(own_ways), widest - n_shared + 1))
        ways = own_ways[n_own] + up_to_size[np.minimum(size - n_shared - n_own, len(up_to_size) - 1)]
        total = np.logaddexp(total, shared_ways + np.logaddexp.reduce(ways))
    return NumberOfTests.from_log(float(total) + math.log(n_groups))


def _log_binomials(n: int, most: int) -> Floats:
    """log C(n, k), for k from 0 to `most` or n."""
    k = np.arange(1, min(n, most) + 1)
    return np.concatenate([[0], np.cumsum(np.log((n - k + 1) / k))])


def corrected(p: Floats, log_p: Floats, correction: Correction | None, tests: NumberOfTests) -> Floats:
    """The adjusted p-values, where these are some of `tests` and every other test is taken to have p = 1."""
    if correction is None:
        return p
    if correction == "bonferroni":
        return _scaled(p, log_p, np.full(len(p), tests.value), tests.log_excess)
    order = np.argsort(log_p)
    ranks = np.arange(1, len(p) + 1, dtype=np.float64)
    result = np.empty(len(p))
    if correction == "holm":
        factors = tests.value + 1 - ranks
        result[order] = np.maximum.accumulate(_scaled(p[order], log_p[order], factors, tests.log_excess))
    else:
        factors = tests.value / ranks * (tests.harmonic_sum() if correction == "by" else 1)
        scaled = _scaled(p[order], log_p[order], factors, tests.log_excess)
        result[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return result


def _scaled(p: Floats, log_p: Floats, factors: Floats, log_excess: float) -> Floats:
    """min(1, p * factor), through logarithms only where a float cannot hold one of the two."""
    result = np.minimum(p * factors, 1)
    extreme = slice(None) if log_excess else np.flatnonzero(log_p < -_LOG_OF_LARGEST)
    result[extreme] = np.exp(np.minimum(log_p[extreme] + np.log(factors[extreme]) + log_excess, 0))
    return result
