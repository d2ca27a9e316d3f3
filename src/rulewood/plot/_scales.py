"""Which values a picture shows, and on what scale."""

import numpy as np

from rulewood._runtime.arrays import Counts, Floats


def highest(values: Floats, most: int) -> Counts:
    """The positions of the highest values, highest first; NaN is lowest, and the earlier row wins a tie."""
    keys = np.where(np.isnan(values), np.inf, -values)
    if len(keys) <= most:
        return np.argsort(keys, kind="stable")
    candidates = np.flatnonzero(keys <= np.partition(keys, most - 1)[most - 1])
    return candidates[np.argsort(keys[candidates], kind="stable")[:most]]


def finite_range(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)


def needs_log_scale(low: float, high: float) -> bool:
    """Whether a linear scale would press most values against its lower end."""
    return low > 0 and high >= 20 * low


def shares(values: Floats, low: float, high: float, *, log: bool) -> Floats:
    """How far each value lies from `low` to `high`, from 0 to 1."""
    values = np.clip(values, low, high)
    if log:
        values, low, high = np.log(values), np.log(low), np.log(high)
    return (values - low) / (high - low) if high > low else values - low + 0.5
