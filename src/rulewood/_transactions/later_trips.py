"""The item `next:b` in each transaction after which the same customer buys b."""

import math
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction
from numbers import Real
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._kernels.baskets import trips_with_later_items
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.free_memory import fits, require_memory
from rulewood._runtime.job import Job
from rulewood._runtime.validation import as_float
from rulewood._transactions.groups import Groups
from rulewood._transactions.index import Baskets, Block, BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transforms import extended, marking_added, prefixed, with_copies
from rulewood._transactions.vocabulary import Vocabulary

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

PREFIX = "next:"
_ENTRIES_PER_TASK = 1 << 17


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
        warn(
            f"no transaction is left, because no {customers.name} has transactions at two times."
            if span is None
            else f"no transaction is left, because {option('within')} is longer than the log, whose "
            f"{times.name} runs from {times.values[0].as_py()} to {times.values[-1].as_py()}."
        )
    customer_starts = np.flatnonzero(np.diff(customer, prepend=-1))
    return Windows(rows[order], starts, np.where(is_whole, stops, -1), customer_starts)


def _on_one_scale(times: Groups, within: object) -> tuple[Array, float | Fraction | None]:
    """The distinct times as numbers, and the window's length in their unit."""
    kind, values = times.values.type, times.values
    name = option("within")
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
            raise InputError(
                f"{times.name!r} holds times, so {name} needs a unit: a timedelta, or on the command line "
                "30d."
            )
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


def with_later_items(
    vocabulary: Vocabulary,
    index: BlockIndex,
    customers: Groups,
    times: Groups,
    within: object,
    new_only: bool,
    job: Job,
) -> tuple[Vocabulary, BlockIndex, Bools]:
    """The new vocabulary and index, and which of the old transactions they have."""
    catalogue, n_old = vocabulary.catalogue, len(vocabulary)
    if catalogue.later is not None:
        raise InputError(
            "with_next cannot follow with_next. Call it once, on the transactions as they were read."
        )
    bought = np.arange(n_old, dtype=np.int32)
    bought = bought if catalogue.absent is None else bought[~catalogue.absent]
    call = f"with_next(by={customers.name!r}, time={times.name!r}, within={within!r}, new_only={new_only})"
    catalogue = replace(
        with_copies(vocabulary, PREFIX, bought),
        later=marking_added(None, n_old, len(bought)),
        transforms=(*catalogue.transforms, call),
    )
    vocabulary, codes = extended(vocabulary, prefixed(PREFIX, vocabulary.texts.take(bought)), catalogue)
    later_codes = np.full(n_old, -1, np.int32)
    later_codes[bought] = codes[n_old:]

    found = windows(customers, times, within)
    trips = index.baskets_with_values(job).take(found.order)
    baskets, places = _with_windows(trips, found, codes[:n_old], later_codes, new_only, job)
    place_of_row = np.full(len(index), -1)
    place_of_row[found.order] = np.where(found.stops >= 0, places, -1)
    kept = place_of_row >= 0
    blocks = baskets.blocks(len(vocabulary), job, place_of_row[kept])
    return *_without_unused(vocabulary, blocks, index.has_values), kept


def _with_windows(
    trips: Baskets, found: Windows, present_codes: Codes, later_codes: Codes, new_only: bool, job: Job
) -> tuple[Baskets, Counts]:
    """Each trip with its later items, among sets that are only padding; and the position of each trip."""
    offsets = trips.sets.offsets
    task_of_customer = offsets[found.customer_starts] // max(_ENTRIES_PER_TASK, len(later_codes))
    edges = np.append(
        found.customer_starts[np.flatnonzero(np.diff(task_of_customer, prepend=-1))], len(trips)
    )
    tasks = np.arange(len(edges) - 1)
    firsts = edges + np.arange(len(edges))  # a set of padding follows each task's
    ends = np.zeros(firsts[-1] + 1, np.int64)

    def sweep(task: int, out: tuple[Codes, Floats | None] | None) -> None:
        span, own_ends = edges[task : task + 2].tolist(), ends[firsts[task] : firsts[task + 1]]
        given = trips, found.starts, found.stops, present_codes, later_codes, new_only
        trips_with_later_items(*given, span[0], span[1], own_ends, out, job.stop)

    in_window = np.minimum(offsets[found.stops] - offsets[found.starts], len(later_codes))
    most = np.where(found.stops >= 0, trips.sets.sizes + in_window, 0)
    room, entry_bytes = np.diff(np.append(0, np.cumsum(most))[edges]), 8 if trips.values is None else 24
    if not fits(room.sum() * entry_bytes, job.threads):
        job.map(lambda task: sweep(task, None), tasks.tolist())
        room = ends[firsts[1:] - 1]
        advice = f"Shorten {option('within')}, or roll the items up first."
        require_memory(
            room.sum() * entry_bytes, job.threads, f"{room.sum():,} present and later items", advice
        )
    ends[firsts] = np.append(0, np.cumsum(room + 1))
    out = np.empty(ends[-1], np.int32), None if trips.values is None else np.empty(ends[-1])
    job.map(lambda task: sweep(task, out), tasks.tolist(), cost=3 * ends[-1])
    # A task writes its trips backwards.
    places = np.repeat(edges[:-1] + edges[1:] - 1 + tasks, np.diff(edges)) - np.arange(len(trips))
    return Baskets(Sets(ends, out[0]), out[1]), places


def _without_unused(
    vocabulary: Vocabulary, blocks: list[Block], has_values: bool
) -> tuple[Vocabulary, BlockIndex]:
    """An item that nobody bought later gets no `next:` item."""
    counts = np.zeros(len(vocabulary), np.int64)
    for block in blocks:
        block.add_counts_to(counts)
    assert vocabulary.catalogue.later is not None
    used = (counts > 0) | ~vocabulary.catalogue.later
    new_codes = np.cumsum(used, dtype=np.int32) - 1
    blocks = [block.recoded(new_codes) for block in blocks]
    vocabulary = vocabulary.take(np.flatnonzero(used).astype(np.int32))
    return vocabulary, BlockIndex.from_blocks(blocks, len(vocabulary), has_values)
