"""Tests and intervals for a mean that hold for rare events and for skewed amounts."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rulewood._columns.cuts import safe_unit
from rulewood._kernels.stats.hypergeometric import tails
from rulewood._runtime.arrays import Bools, Floats

_Z = NormalDist().inv_cdf(0.975)


class GroupMoments(NamedTuple):
    """The size, the mean, and the second and third central moments of some numbers."""

    n: int
    mean: float
    second: float
    third: float

    @classmethod
    def of(cls, values: Floats) -> "GroupMoments":
        mean = float(values.mean())
        deviations = values - mean
        squares = deviations * deviations
        return cls(len(values), mean, float(squares.mean()), float((squares * deviations).mean()))


class Outcome:
    """A target for each row. Two values are events, and get exact tests."""

    def __init__(self, values: Floats) -> None:
        self.unit = safe_unit(values)
        self.values = values / self.unit
        self.mean, self._low, self._high = (float(of(self.values)) for of in (np.mean, np.min, np.max))
        events = self.values == self._high
        self.events = events if (events | (self.values == self._low)).all() else None
        if {self._low, self._high} <= {0, 1}:
            self._low, self._high, self.events = 0, 1, self.values == 1

    def moves(self, rows: Bools, sign: int) -> bool:
        """Whether the rows' mean lies on that side of the mean of all."""
        return bool(rows.any() and sign * (self.values.compress(rows).mean() - self.mean) > 0)

    def strength(self, rows: Bools) -> float:
        """The rows' excess, over what it would vary by among as many random rows."""
        own = self.values.compress(rows)
        return float(abs(own.mean() - self.mean) * math.sqrt(len(own) / (1 - len(own) / len(rows))))

    def p_value(self, rows: Bools, among: Bools, sign: int) -> float:
        """Against the claim that, `among` some rows, the mean of these lies no further that way."""
        inside, outside = among & rows, among & ~rows
        if sign < 0:
            inside, outside = outside, inside
        if self.events is not None:
            table = (inside & self.events, inside, among & self.events, among)
            return float(tails(*(np.array([np.count_nonzero(each)], np.int64) for each in table))[0, 0])
        if min(np.count_nonzero(inside), np.count_nonzero(outside)) < 2:
            return 1.0
        first = GroupMoments.of(self.values.compress(inside))
        second = GroupMoments.of(self.values.compress(outside))
        # The one fails where the groups differ in spread, and the other where a small one lacks its outliers.
        return math.erfc(min(_permutation_z(first, second), _welch_z(first, second)) / math.sqrt(2)) / 2

    def interval(self, rows: Bools) -> tuple[float, float, float]:
        """The mean, and its 95% interval: Wilson's for events, and else Hall's, which allows for skew."""
        if (n := np.count_nonzero(rows)) == 0:
            return math.nan, math.nan, math.nan
        sample = GroupMoments.of(self.values.compress(rows))
        if self.events is not None:
            k = np.count_nonzero(rows & self.events)
            reach = _Z * math.sqrt(k * (n - k) / n + _Z**2 / 4)
            rates = np.clip((k + _Z**2 / 2 + np.array([-reach, reach])) / (n + _Z**2), 0, 1)
            low, high = self._low + (self._high - self._low) * rates
        elif n < 3 or not sample.second:
            low = high = math.nan if n < 3 else sample.mean
        else:
            skew = sample.third / sample.second**1.5 / math.sqrt(n)
            t = math.sqrt((n - 1) * math.expm1((_Z * (8 * n - 5) / (8 * n - 7)) ** 2 / (n - 1)))
            error = math.sqrt(sample.second / (n - 1))
            low, high = (sample.mean - error * _cube_root(end - skew / 6, skew) for end in (t, -t))
        return sample.mean * self.unit, min(low, sample.mean) * self.unit, max(high, sample.mean) * self.unit


def _permutation_z(first: GroupMoments, second: GroupMoments) -> float:
    """From the first three moments of a group's sum over all shuffles, by Wilson and Hilferty's cube root."""
    n, gap = first.n + second.n, first.mean - second.mean
    shifts = ((first, gap * second.n / n), (second, -gap * first.n / n))
    spread = sum(each.n * (each.second + by**2) for each, by in shifts) / n
    third = sum(each.n * (each.third + 3 * each.second * by + by**3) for each, by in shifts) / n
    if not ((deviation := math.sqrt(first.n * second.n / (n - 1) * spread)) ** 3):
        return -math.inf
    skew = first.n * second.n * (second.n - first.n) / ((n - 1) * (n - 2)) * third / deviation**3
    return _cube_root(gap * first.n * second.n / n / deviation, skew / 2) + skew / 6


def _welch_z(first: GroupMoments, second: GroupMoments) -> float:
    """Welch's t, with Hall's correction for skew and Wallace's for its degrees of freedom."""
    one, other = (each.second / (each.n - 1) for each in (first, second))
    if not ((variance := one + other) ** 2):
        return math.copysign(math.inf, first.mean - second.mean)
    skew = (first.third / first.n**2 - second.third / second.n**2) / variance**1.5
    t = (first.mean - second.mean) / math.sqrt(variance)
    t += skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
    freedom = 1 / ((one / variance) ** 2 / (first.n - 1) + (other / variance) ** 2 / (second.n - 1))
    return (
        math.copysign(math.sqrt(freedom * math.log1p(t**2 / freedom)), t)
        * (8 * freedom + 1)
        / (8 * freedom + 3)
    )


def _cube_root(x: float, skew: float) -> float:
    """The t for which t + skew t²/3 + skew² t³/27 is x."""
    root = math.cbrt(1 + skew * x)
    return 3 * x / (root**2 + root + 1)
