"""Rows as they were read, with the file and line of each for messages."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from rulewood._runtime.arrays import Array, Codes

Place = Callable[[int], str]


@dataclass(frozen=True)
class Cells:
    """Some rows of a source.

    `place(row)` names a row of `table` for a message: "orders.csv, line 12".
    `untyped` says that the rows came from a text file or a sheet, so that every cell is text as it was
    typed, but for padding outside quotes, and null where empty. Parquet files and frames keep their types.
    `sep` is the separator of a text file.
    """

    table: pa.Table
    place: Place
    untyped: bool = False
    sep: str | None = None


# Reads one batch. Finding the batches of a source is cheap and in order; reading them is for threads.
Task = Callable[[], Cells]


@dataclass(frozen=True)
class Numbered:
    """The places of rows numbered from `first`, one by one or by `steps`. `label` ends in "line" or "row"."""

    label: str
    first: int
    steps: Codes | None = None

    def __call__(self, row: int) -> str:
        return f"{self.label} {self.number(row)}"

    def number(self, row: int) -> int:
        return self.first + int(row if self.steps is None else self.steps[row])


@dataclass(frozen=True)
class Chosen:
    """The places of some of the rows."""

    place: Place
    rows: Array

    def __call__(self, row: int) -> str:
        return self.place(int(self.rows[row]))


@dataclass
class Places:
    """The places of batches laid end to end."""

    starts: list[int] = field(default_factory=lambda: [0])
    parts: list[Place] = field(default_factory=list)

    def add(self, place: Place, rows: int) -> None:
        self.parts.append(place)
        self.starts.append(self.starts[-1] + rows)

    def __call__(self, row: int) -> str:
        part = bisect_right(self.starts, row) - 1
        return self.parts[part](row - self.starts[part])
