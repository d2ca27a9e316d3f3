"""The result of aggregating: a sparse table of sets by groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rulewood._kernels.index.cells import fill_table
from rulewood._runtime.arrays import Array, Codes, Counts, Floats


@dataclass(frozen=True, eq=False)
class Cells:
    """Set i has the cells `starts[i]:stops[i]`, one for each group that holds it. Sets may share cells."""

    starts: Counts
    stops: Counts
    groups: Codes  # ascending within a set
    counts: Counts
    sums: Floats  # (cells, the number of things summed)
    n_groups: int
    also_counted: Counts = field(default_factory=lambda: np.empty(0, np.int64))  # over all groups

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """The sets of every part, one part after another."""
        if len(parts) == 1:
            return parts[0]
        shifts = np.cumsum([0, *(len(part.groups) for part in parts[:-1])])
        return cls(
            np.concatenate([part.starts + shift for part, shift in zip(parts, shifts, strict=True)]),
            np.concatenate([part.stops + shift for part, shift in zip(parts, shifts, strict=True)]),
            np.concatenate([part.groups for part in parts]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.sums for part in parts]),
            parts[0].n_groups,
            np.concatenate([part.also_counted for part in parts]),
        )

    @classmethod
    def added(cls, parts: Sequence["Cells"]) -> "Cells":
        """The total, in the order given, of the same sets' cells in different transactions."""
        if len(parts) == 1:
            return parts[0]
        examples, numbers = _sets_that_share_cells(parts)
        n_groups, width = parts[0].n_groups, parts[0].sums.shape[1]
        owners, places = zip(*(part.take(examples)._places() for part in parts), strict=True)

        def gathered(name: str) -> Array:
            return np.concatenate([getattr(part, name)[at] for part, at in zip(parts, places, strict=True)])

        keys, cell = np.unique(np.concatenate(owners) * n_groups + gathered("groups"), return_inverse=True)
        counts, sums = np.zeros(len(keys), np.int64), np.zeros((len(keys), width))
        np.add.at(counts, cell, gathered("counts"))
        for column, terms in enumerate(gathered("sums").T):
            sums[:, column] = np.bincount(cell, terms, len(keys))
        offsets = np.searchsorted(keys, np.arange(len(examples) + 1) * n_groups)
        groups = (keys % max(n_groups, 1)).astype(np.int32)
        also_counted = np.sum([part.also_counted for part in parts], axis=0)
        return cls(offsets[numbers], offsets[numbers + 1], groups, counts, sums, n_groups, also_counted)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, positions: Array | slice) -> "Cells":
        starts, stops = (np.ascontiguousarray(ends[positions]) for ends in (self.starts, self.stops))
        return replace(self, starts=starts, stops=stops)

    def dense(self, out: Array | None = None) -> Counts:
        """The counts as (sets, groups). `out` is zeros of that shape to fill, of any signed integer type."""
        table = np.zeros((len(self), self.n_groups), np.int64) if out is None else out
        fill_table(self.starts, self.stops, self.groups, self.counts, table)
        return table

    def dense_sums(self, column: int = 0) -> Floats:
        table = np.zeros((len(self), self.n_groups))
        fill_table(self.starts, self.stops, self.groups, self.sums[:, column], table)
        return table

    def _places(self) -> tuple[Counts, Counts]:
        """The set and the place of every set's every cell."""
        sizes = self.stops - self.starts
        owners = np.repeat(np.arange(len(self)), sizes)
        return owners, np.arange(len(owners)) + (self.stops - np.cumsum(sizes))[owners]


def _sets_that_share_cells(parts: Sequence[Cells]) -> tuple[Counts, Counts]:
    """One set of each kind that has the same cells in every part, and the kind of each set."""
    examples = numbers = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        ends = np.where(part.stops > part.starts, part.stops, 0)
        _, examples, numbers = np.unique(
            numbers * (len(part.groups) + 1) + ends, return_index=True, return_inverse=True
        )
    return examples, numbers
