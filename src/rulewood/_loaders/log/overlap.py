"""Exports that overlap, which show by transactions that have the same rows in each of their files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rulewood._kernels.log import rows as kernel
from rulewood._loaders.log.rows import SEVERAL, agreed
from rulewood._runtime.arrays import Bools, Codes, Floats
from rulewood._runtime.errors import InputError, option, warn

# If rows went to files at random, a few of the transactions that span files recur by chance.
_SHARE_BY_CHANCE = 0.2


@dataclass(frozen=True)
class Copies:
    """Of `n` transactions that span files, so many recur whole."""

    n: int = 0
    recurring: int = 0
    example: tuple[object, int, int] | None = None  # the id of one, and two of its files

    def __add__(self, later: "Copies") -> "Copies":
        return Copies(self.n + later.n, self.recurring + later.recurring, self.example or later.example)

    @property
    def are_many(self) -> bool:
        return self.recurring > _SHARE_BY_CHANCE * self.n

    def described(self, files: Sequence[str], claim: str) -> str:
        assert self.example is not None
        transaction, first, second = self.example
        return (
            f"{files[first]} and {files[second]} {claim}: both hold the whole of transaction {transaction!r}"
        )


@dataclass(frozen=True)
class Overlap:
    every: Copies = Copies()
    several: Copies = Copies()  # those that have several rows in a file
    paired: Copies = Copies()  # those of them whose rows all have a twin; chance parts most of these unevenly

    @classmethod
    def of(
        cls,
        ids: pa.Array,
        owners: Codes,
        files: Codes,
        lengths: Codes | None,
        codes: Codes,
        values: Floats | None,
    ) -> "Overlap":
        """`owners`, `files` and `lengths` describe runs of the rows. A log in one file has no `files`."""
        if not len(files) or not (spanning := agreed(owners, files, len(ids)) == SEVERAL).any():
            return cls()
        tallies = np.zeros((len(ids), 6), np.uint64)
        bits = None if values is None else values.view(np.uint64)
        kernel.tally_rows(owners, files, lengths, codes, bits, spanning.view(np.uint8), tallies)
        _, n_first, sum_first, n_rows, sum_all, unpaired = tallies.T
        recurs = spanning & (sum_all * n_first == sum_first * n_rows) & (n_rows % np.maximum(n_first, 1) == 0)

        def among(chosen: Bools) -> Copies:
            found, example = np.flatnonzero(chosen & recurs), None
            if len(found):
                example = (ids[found[0]].as_py(), *np.unique(files[owners == found[0]])[:2].tolist())
            return Copies(int(np.count_nonzero(chosen)), len(found), example)

        several = np.where(recurs, n_first > 1, n_rows > 2)
        return cls(among(spanning), among(several), among(several & (unpaired == 0)))

    def __add__(self, later: "Overlap") -> "Overlap":
        return Overlap(self.every + later.every, self.several + later.several, self.paired + later.paired)

    def check(self, files: Sequence[str], value: str | None) -> None:
        """Refuses what chance cannot explain. Where it can, a repeated row matters only by its amount."""
        # Five standard deviations above a half.
        if self.several.are_many or self.paired.recurring > self.paired.n / 2 + 2.5 * math.sqrt(
            self.paired.n
        ):
            raise InputError(
                f"{self.several.described(files, 'overlap')}, whose rows would count twice. Export periods "
                f"that do not overlap. If ids are used again, add a column such as the date to "
                f"{option('transaction')}."
            )
        doubled = self.every if self.every.are_many else self.several
        if value is not None and doubled.recurring:
            warn(
                f"{doubled.described(files, 'may overlap')} ({doubled.recurring:,} in all), whose {value!r} "
                "is added up from both. If those are the same sales, export periods that do not overlap."
            )
