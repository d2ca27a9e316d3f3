"""For each transaction, the same customer's later transactions within a time window."""

import math
from datetime import timedelta
from fractions import Fraction
from numbers import Real
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Array, Counts
from rulewood._runtime.errors import InputError, by_interface, warn
from rulewood._runtime.validation import as_float
from rulewood._transactions.groups import Groups

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Windows(NamedTuple):
    """By customer and then time: the rows `order[starts[p]:stops[p]]` follow the row `order[p]`."""

    order: Counts
    starts: Counts
    stops: Counts  # -1 where the log ends before the window does
    customer_starts: Counts


def windows(customers: Groups, times: Groups, within: object) -> Windows:
    numbers, span = _on_one_scale(times, within)
    rows = np.flatnonzero((customers.codes >= 0) & (times.codes >= 0))
    if unplaced := len(times.codes) - len(rows):
        warn(f"{unplaced:,} transactions have no {customers.name} or no {times.name}, and are left out.")
    n_times = max(len(numbers), 1)
    keys = customers.codes[rows].astype(np.int64) * n_times + times.codes[rows]
    # NumPy sorts 16-bit keys by radix.
    narrow = (each.codes[rows].astype(np.min_scalar_type(len(each.values))) for each in (times, customers))
    order = np.lexsort(list(narrow))
    keys = keys[order]
    customer, time = np.divmod(keys, n_times)
    time_ends = np.flatnonzero(np.diff(keys, append=-1)) + 1
    starts = np.repeat(time_ends, np.diff(time_ends, prepend=0))
    if span is None:
        is_whole = np.append(customer, -1)[starts] == customer
        stops = np.append(starts, 0)[starts]
    else:
        # The window of each distinct time, so that nothing is added that could overflow.
        whole_numbers = numbers.dtype == np.uint64
        fits = numbers[-1:] - numbers >= (math.ceil(span) if whole_numbers else span)
        last_time = np.zeros(len(numbers), np.int64)
        if fits.any():
            last_time[fits] = (
                np.searchsorted(
                    numbers, numbers[fits] + (math.floor(span) if whole_numbers else span), "right"
                )
                - 1
            )
        is_whole, stops = fits[time], np.searchsorted(keys, keys - time + last_time[time], "right")
    if len(rows) and not is_whole.any():
        window = by_interface("within", "--next-within")
        warn(
            f"no transaction is left, because no {customers.name} has transactions at two times."
            if span is None
            else f"no transaction is left, because {window} is longer than the log, whose {times.name} runs "
            f"from {times.values[0].as_py()} to {times.values[-1].as_py()}."
        )
    customer_starts = np.flatnonzero(np.diff(customer, prepend=-1))
    return Windows(rows[order], starts, np.where(is_whole, stops, -1), customer_starts)


def _on_one_scale(times: Groups, within: object) -> tuple[Array, float | Fraction | None]:
    """The distinct times as numbers, and the window's length in their unit."""
    kind, values = times.values.type, times.values
    name = by_interface("within", "--next-within")
    if isinstance(within, np.timedelta64):
        within = within.astype("timedelta64[us]").item()
    is_number = isinstance(within, Real) and not isinstance(within, bool)
    length: float | Fraction = (
        as_float(within)
        if isinstance(within, Real) and is_number
        else within.total_seconds()
        if isinstance(within, timedelta)
        else math.nan
    )
    if within is not None and not 0 < length < math.inf:
        raise InputError(f"{name} must be a timedelta or a number above 0, not {within!r}.")
    if not len(values):
        return np.empty(0), None if within is None else length
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        if is_number and not pa.types.is_date(kind):
            example = by_interface("timedelta(days=30)", "30d")
            raise InputError(f"{times.name!r} holds times, so {name} needs a unit, as in {example}.")
        values = values.cast(pa.timestamp("s")) if pa.types.is_date(kind) else values
        ticks = _PER_SECOND[values.type.unit]
        if isinstance(within, timedelta):
            length = Fraction(within // timedelta(microseconds=1) * ticks, 10**6)
        elif is_number:
            length *= 86_400 * ticks
        values = values.cast(pa.int64())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        raise InputError(
            f"{times.name!r} holds {kind}, such as {values[0].as_py()!r}, but a time is a date or a number."
        )
    elif isinstance(within, timedelta):
        raise InputError(f"{times.name!r} holds plain numbers, so {name} must be a number in their unit.")
    if not pa.types.is_integer(values.type):
        return np.asarray(values.cast(pa.float64())), None if within is None else length
    numbers = np.asarray(values).astype(np.uint64)
    return numbers - numbers[0], None if within is None else length
