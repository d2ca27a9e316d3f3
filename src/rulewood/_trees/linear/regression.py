"""A node's linear equation: stepwise least squares, smoothed towards its parent's."""

import math
from typing import NamedTuple

import numpy as np

from rulewood._kernels.linear.stepwise import select
from rulewood._runtime.arrays import Floats
from rulewood._trees.linear.terms import Moments

O = dict(k=15, k0=0.3, base=2, fdr=1, most=24, inh=0.5, adapt=1, a=2, split=14, cat=0.6, leaf=12, power=0.5, per=30, stop=6, xin=0.5, xout=0.1, floor=5e-4, leaves=100, sample=4096, pick=1)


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
    """What the first, second... term must add to twice the log-likelihood."""
    places = np.arange(1, min(n_terms, O["most"]) + 1)
    return np.array([O["base"] + O["fdr"] * math.log(n_terms / place) for place in places.tolist()])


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
    discounts = np.where(inherited != 0, O["inh"], 1.0)

    alone = select(own.copy(), weight, prices, discounts, noise)
    paid = prices[: np.count_nonzero(alone)].sum() + 2
    expected_error = _error(own, alone) * math.exp(min(paid / weight, 50))
    trust = min(expected_error / (_error(own, inherited) + weight * offset**2 + noise), 1)
    imagined = (O["k0"] if parent is None else O["k"]) * (trust ** O["adapt"])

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


def _standardized(products: Floats, terms: np.ndarray, scales: Floats) -> Floats:
    return np.asarray(products.take(terms, 0).take(terms, 1) / scales / scales[:, None])


def _error(products: Floats, slopes: Floats) -> float:
    # Not by BLAS, whose rounding differs from one CPU to the next.
    signs = np.append(slopes, -1)
    return max(float(((products * signs).sum(axis=1) * signs).sum()), 0)
