"""Many sets of item codes in two flat arrays: baskets, itemsets, or one side of rules."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from rulewood._kernels.index import blocks as kernel
from rulewood._runtime.arrays import Array, Bools, Codes, Counts

Thing = TypeVar("Thing")


@dataclass(frozen=True, eq=False)
class Sets:
    """Set i is `codes[offsets[i]:offsets[i + 1]]`; `offsets` runs from 0 to `len(codes)`.

    In patterns each set ascends and has no repeat, which `tidied` brings about.
    """

    offsets: Counts
    codes: Codes

    @classmethod
    def of_sizes(cls, sizes: Array, codes: Array) -> "Sets":
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        return cls(offsets, np.ascontiguousarray(codes, np.int32))

    @classmethod
    def singletons(cls, codes: Array) -> "Sets":
        return cls(np.arange(len(codes) + 1, dtype=np.int64), np.ascontiguousarray(codes, np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Sets"]) -> "Sets":
        """The sets of every part, one part after another."""
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.codes) for part in parts)], dtype=np.int64)
        ends = (part.offsets[1:] + start for part, start in zip(parts, starts, strict=False))
        codes = np.concatenate([np.empty(0, np.int32), *(part.codes for part in parts)])
        return cls(np.concatenate([starts[:1], *ends]), codes)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Counts:
        return np.diff(self.offsets)

    def owners(self) -> Counts:
        """For each code, the position of its set."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def slice(self, start: int, stop: int) -> "Sets":
        offsets = self.offsets[start : stop + 1]
        return Sets(offsets - offsets[0], self.codes[offsets[0] : offsets[-1]])

    def take(self, positions: Array) -> "Sets":
        return Sets(*kernel.take(self.offsets, self.codes, np.ascontiguousarray(positions, np.int64)))

    def recoded(self, new_codes: Codes) -> "Sets":
        """Each code c replaced by `new_codes[c]`, in place and so perhaps out of order."""
        return Sets(self.offsets, new_codes.take(self.codes))

    def tidied(self) -> "Sets":
        """Each set in ascending order, without repeats and without negative codes."""
        return Sets(*kernel.tidy(self.offsets, self.codes))

    def sorted(self) -> "Sets":
        """Each set in ascending order, with nothing left out."""
        return Sets(self.offsets, kernel.sort(self.offsets, self.codes))

    def is_in(self, other: "Sets") -> Bools:
        """For each code, whether the same row of `other` holds it. Both must be sorted."""
        return kernel.is_in(self.offsets, self.codes, other.offsets, other.codes)

    def union(self, other: "Sets") -> "Sets":
        """Row by row, of tidy sets."""
        return Sets(*kernel.unite(self.offsets, self.codes, other.offsets, other.codes))

    def transposed(self, n_codes: int) -> "Sets":
        """For each code below `n_codes`, the ascending positions of the sets that hold it."""
        return Sets(*kernel.transpose(self.offsets, self.codes, n_codes))

    def as_bytes(self) -> pa.Array:
        """Values that compare as the sets do, item by item: their codes, big-endian."""
        buffers = [None, pa.py_buffer(4 * self.offsets), pa.py_buffer(self.codes.astype(">u4"))]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def holds_any(self, wanted: Bools) -> Bools:
        """For each set, whether `wanted[code]` is true for one of its codes."""
        running = np.concatenate([[0], np.cumsum(wanted[self.codes])])
        return np.diff(running[self.offsets]) > 0


class RepeatedSets(Sets):
    """Each of some sets many times in a row, which takes no memory until `offsets` or `codes` is read."""

    _once: Sets
    _times: int

    def __init__(self, once: Sets, times: int) -> None:
        vars(self).update(_once=once, _times=times)

    def __reduce__(self) -> tuple[type, tuple[Counts, Codes]]:
        return Sets, (self.offsets, self.codes)

    def __len__(self) -> int:
        return len(self._once) * self._times

    @cached_property
    def _expanded(self) -> Sets:
        return self.slice(0, len(self))

    @property
    def offsets(self) -> Counts:  # type: ignore[override]
        return self._expanded.offsets

    @property
    def codes(self) -> Codes:  # type: ignore[override]
        return self._expanded.codes

    @property
    def sizes(self) -> Counts:
        return np.repeat(self._once.sizes, self._times)

    def slice(self, start: int, stop: int) -> Sets:
        return self.take(np.arange(start, min(stop, len(self))))

    def take(self, positions: Array) -> Sets:
        return self._once.take(np.asarray(positions) // max(self._times, 1))

    def recoded(self, new_codes: Codes) -> Sets:
        return RepeatedSets(self._once.recoded(new_codes), self._times)

    def holds_any(self, wanted: Bools) -> Bools:
        return np.repeat(self._once.holds_any(wanted), self._times)


def distinct_sets(sets: Sets) -> tuple[Sets, Codes]:
    """The distinct sets in order of appearance, and the position of each set among them."""
    buffers = [None, pa.py_buffer(sets.offsets * 4), pa.py_buffer(sets.codes)]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(sets), buffers).dictionary_encode()
    numbers = np.asarray(encoded.indices)
    examples = np.empty(len(encoded.dictionary), np.int64)
    examples[numbers] = np.arange(len(sets))
    return sets.take(examples), numbers


def spans(costs: Counts, budget: int) -> list[slice]:
    """Consecutive rows in batches, each of which costs about `budget` at most, or is one row."""
    starts = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // budget, prepend=-1))
    return [slice(start, stop) for start, stop in pairwise([*starts, len(costs)])]


def packed(things: Iterable[Thing], size_of: Callable[[Thing], int], most: int) -> Iterator[list[Thing]]:
    """Consecutive things in batches, each of which has the size `most` at most, or is one thing."""
    batch: list[Thing] = []
    size = 0
    for thing in things:
        if batch and size + size_of(thing) > most:
            yield batch
            batch, size = [], 0
        batch.append(thing)
        size += size_of(thing)
    if batch:
        yield batch
