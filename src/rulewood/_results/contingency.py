"""The 2 x 2 tables of many rules, and the quantities that their measures share."""

from functools import cached_property

import numpy as np

from rulewood._runtime.arrays import Counts, Floats

_PRODUCTS_FIT_INT64 = 3_000_000_000


class Contingency:
    """For rules X => Y: `a`, `b`, `c`, `d` count XY, X¬Y, ¬XY and ¬X¬Y; `x`, `y` and `n` are the totals.

    They are floats, which hold counts exactly and whose products cannot overflow.
    """

    def __init__(self, count: Counts, antecedent_count: Counts, consequent_count: Counts, n: Counts) -> None:
        self.counts = (count, antecedent_count, consequent_count, n)
        self.a, self.x, self.y, self.n = (values.astype(np.float64) for values in self.counts)

    @property
    def b(self) -> Floats:
        return self.x - self.a

    @property
    def c(self) -> Floats:
        return self.y - self.a

    @property
    def d(self) -> Floats:
        return self.n - self.x - self.c

    @property
    def not_x(self) -> Floats:
        return self.n - self.x

    @property
    def not_y(self) -> Floats:
        return self.n - self.y

    @property
    def margins(self) -> Floats:
        return self.x * self.not_x * self.y * self.not_y

    @cached_property
    def det(self) -> Floats:
        """ad - bc, which is also an - xy, rounded only once: near independence it is all cancellation."""
        a, x, y, n = self.counts
        wrapped = a * n - x * y  # exact, modulo 2**64
        if n.max(initial=0) <= _PRODUCTS_FIT_INT64:
            return wrapped.astype(np.float64)
        wraps = np.rint((self.a * self.n - self.x * self.y - wrapped) / 2.0**64)
        return np.asarray((wraps * 2.0**64 + (wrapped >> 32) * 2.0**32) + (wrapped & 0xFFFFFFFF))

    def information(self, *, with_x: bool) -> Floats:
        """What the transactions with X, or those without, add to the mutual information of X and Y."""
        total, det = (self.x, self.det) if with_x else (self.not_x, -self.det)
        return (_divergence(total * self.y, det) + _divergence(total * self.not_y, -det)) / self.n**2

    def entropy(self, count: Floats) -> Floats:
        """The entropy of an event that holds in `count` transactions."""
        p = np.minimum(count, self.n - count) / self.n
        return np.where(p == 0, 0, -p * np.log(p) - (1 - p) * np.log1p(-p))


def _divergence(expected: Floats, excess: Floats) -> Floats:
    """o log(o / e) - (o - e), for o = e + excess. Unlike o log(o / e), such terms add without cancelling."""
    t = excess / expected
    series = t * t * (1 / 2 - t * (1 / 6 - t * (1 / 12 - t * (1 / 20 - t / 30))))
    direct = np.where(t <= -1, 1, (1 + t) * np.log1p(t) - t)
    return np.where(expected == 0, 0, expected * np.where(np.abs(t) < 2e-3, series, direct))
