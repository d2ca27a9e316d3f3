"""A node's linear equation: stepwise least squares, smoothed towards its parent's."""

import math
from typing import NamedTuple

import numpy as np

from rulewood._kernels.linear.stepwise import select
from rulewood._runtime.arrays import Array, Floats
from rulewood._trees.linear.terms import Moments

_MOST_TERMS = 24
# Below the root. Rows that are repeated, as in bagging, could otherwise be fitted exactly.
_ROWS_PER_TERM = 5
# M5 smooths as if 15 rows lay on the parent's equation. Here the number falls as a node outdoes its parent.
_IMAGINED_ROWS = 25
# The root is smoothed towards a constant, only enough to steady terms that are nearly collinear.
_IMAGINED_ROOT_ROWS = 0.3
# A term that the parent has needs less evidence.
_INHERITED_DISCOUNT = 0.5


class Regression(NamedTuple):
    """The target is `level` at the node's means. `error` is the weighted sum of its squared residuals."""

    moments: Moments
    level: float
    coefficients: Floats
    error: float

    @property
    def n_parameters(self) -> int:
        return int(np.count_nonzero(self.coefficients)) + 1


def term_prices(n_terms: int) -> Floats:
    """What the first, second... term must add to twice the log-likelihood.

    That is Akaike's 2, and more the more terms there were to choose from.
    """
    return np.array([2 + math.log(n_terms / place) for place in range(1, min(n_terms, _MOST_TERMS) + 1)])


def regress(moments: Moments, parent: Regression | None, prices: Floats) -> Regression:
    """Adds imagined rows that lie on the parent's equation, as many as that equation deserves here."""
    weight, std = moments.weight, moments.std
    coefficients = np.zeros(len(std) - 1)
    if not std[-1]:
        return Regression(moments, float(moments.mean[-1]), coefficients, 0)
    live = np.flatnonzero(std)
    terms, scales = live[:-1], std[live]
    own = _standardized(moments.products, live, scales)
    noise = weight * moments.noise / std[-1] ** 2
    if parent is None:
        inherited, offset, spread = np.zeros(len(terms)), 0.0, np.eye(len(terms))
    else:
        inherited = parent.coefficients[terms] * scales[:-1] / std[-1]
        moved = (parent.coefficients * (moments.mean - parent.moments.mean)[:-1]).sum()
        offset = (parent.level - moments.mean[-1] + moved) / std[-1]
        spread = _standardized(parent.moments.products, terms, scales[:-1]) / parent.moments.weight
        prices = prices[: max(int(weight / _ROWS_PER_TERM + 1e-9), 1)]
    discounts = np.where(inherited != 0, _INHERITED_DISCOUNT, 1.0)

    alone = select(own.copy(), weight, prices, discounts, noise)
    paid = prices[: np.count_nonzero(alone)].sum() + 2
    expected_error = max(_error(own, alone) - 10 * noise, 0) * math.exp(min(paid / weight, 50))
    trust = min(expected_error / (_error(own, inherited) + weight * offset**2 + noise), 1)
    imagined = (_IMAGINED_ROOT_ROWS if parent is None else _IMAGINED_ROWS) * math.sqrt(trust)

    smoothed, pull = own.copy(), imagined * (spread * inherited).sum(axis=1)
    smoothed[:-1, :-1] += imagined * spread
    smoothed[:-1, -1] += pull
    smoothed[-1, :-1] += pull
    smoothed[-1, -1] += (pull * inherited).sum()
    slopes = select(smoothed, weight, prices, discounts, noise)
    shift = offset * imagined / (weight + imagined)
    coefficients[terms] = slopes * std[-1] / scales[:-1]
    error = (_error(own, slopes) + weight * shift**2) * std[-1] ** 2
    return Regression(moments, float(moments.mean[-1] + shift * std[-1]), coefficients, float(error))


def _standardized(products: Floats, terms: Array, scales: Floats) -> Floats:
    return np.asarray(products.take(terms, 0).take(terms, 1) / scales / scales[:, None])


def _error(products: Floats, slopes: Floats) -> float:
    # Not by BLAS, whose rounding differs from one CPU to the next.
    signs = np.append(slopes, -1)
    return max(float(((products * signs).sum(axis=1) * signs).sum()), 0)
