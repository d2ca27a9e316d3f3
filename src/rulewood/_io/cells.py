"""What every reader shares: cells with their places, column names, and the options."""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.spellings import Speller, date_regex
from rulewood._runtime.arrays import Bools, Codes, arrow_flags
from rulewood._runtime.errors import InputError, option, unknown_name
from rulewood._runtime.validation import as_float, check_integer

Place = Callable[[int], str]
# The name and the position of each column that is to be read.
Picked = list[tuple[str, int]]

_SPELLED = {"\\t": "\t", "tab": "\t", "space": " ", "\\n": "\n"}

MIXED_SEPS = ";,"


def sep_of_both(one: str | None, other: str | None) -> str | None:
    """For the cells of two files together. Semicolons go with a decimal comma, so they mix with no other."""
    return MIXED_SEPS if one and other and one != other and ";" in one + other else one or other


@dataclass(frozen=True)
class Cells:
    """Some rows of a source.

    `place(row)` names a row of `table` for a message: "orders.csv, line 12".
    `untyped` says that the rows came from a text file or a sheet, so that every cell is text as it was
    typed, but for padding outside quotes, and null where empty. Parquet files and frames keep their types.
    A quoted "NA" keeps a space after it, which tells it from R's missing value.
    `sep` is the separator of a text file, and `decimal` the mark that its first rows show.
    """

    table: pa.Table
    place: Place
    untyped: bool = False
    sep: str | None = None
    decimal: str | None = None

    def filter(self, flags: Bools) -> "Cells":
        if flags.all():
            return self
        # Places outlive their cells, so this one holds just a bit for each row.
        place, bits = self.place, np.packbits(flags)
        table = self.table.filter(arrow_flags(flags))
        return replace(self, table=table, place=lambda row: place(np.flatnonzero(np.unpackbits(bits))[row]))


def cells_as_typed(cells: Cells) -> pa.Table:
    """The table with its text as it was typed, to be written out again."""
    columns = [
        pc.replace_substring_regex(column, "^NA $", "NA")
        if cells.untyped and column.type == pa.string()
        else column
        for column in cells.table.columns
    ]
    return pa.Table.from_arrays(columns, cells.table.column_names)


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


def shown(value: object) -> str:
    """A short repr for a message. Python refuses to print an integer of thousands of digits."""
    try:
        return f"{value!r:.60}"
    except ValueError:
        return "a huge integer"


def tidy_name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name).strip())


def folded(name: object) -> str:
    return tidy_name(name).casefold()


def stand_in_name(position: int) -> str:
    """What a column without a name is called."""
    return f"column_{position + 1}"


def find_column(names: Sequence[str], wanted: object, *, place: str = "") -> str:
    """The one of `names` that `wanted` means. An exact match comes first."""
    return names[find_columns(names, [wanted], place=place)[0]]


def find_columns(names: Sequence[str], wanted: Sequence[object], *, place: str = "") -> list[int]:
    """The position among `names` of each wanted column."""
    exact, loose = _positions(names), cache(lambda: _positions(map(folded, names)))
    found = []
    for name in wanted:
        matches = exact.get(str(name)) or loose().get(folded(name))
        if not matches:
            raise unknown_name("column", name, names, place=place)
        if len(matches) > 1:
            raise InputError(
                f"{place + ': ' if place else ''}{name!r} names {len(matches)} columns "
                f"({', '.join(repr(names[at]) for at in matches)}). Rename all but one."
            )
        found.append(matches[0])
    return found


def _positions(names: Iterable[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions


def checked_separator(name: str, sep: object) -> str | None:
    """A tab is hard to type in a shell, so it may be spelled out. The space in ", " is padding."""
    if sep is None:
        return None
    if not isinstance(sep, str) or not sep or any("\ud800" <= letter <= "\udfff" for letter in sep):
        raise InputError(f"{option(name)} must be a character, such as ';', not {shown(sep)}.")
    return _SPELLED.get(sep) or sep.strip(" ") or " "


def _is_encoding(name: Any) -> bool:
    try:
        return bool("a".encode(name))
    except (LookupError, TypeError, ValueError):
        return False


def _is_spelling(word: object) -> bool:
    if isinstance(word, str):
        return word.isprintable()
    return isinstance(word, Real) and abs(as_float(word)) < 1e300


@dataclass(frozen=True)
class ReadOptions:
    """The options that every reader shares, checked."""

    sep: str | None = None
    encoding: str = "utf-8"
    sheet: int | str = 0
    decimal: str | None = None
    _: KW_ONLY
    header: bool | None = None
    skip_rows: int = 0
    date_format: str | None = None
    missing: Any = None  # a tuple of text, or None, once checked

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "ReadOptions":
        """Those that a public call has, from its `locals()`."""
        return cls(**{each.name: arguments[each.name] for each in fields(cls) if each.name in arguments})

    def __post_init__(self) -> None:
        sheet, mark, missing = self.sheet, self.decimal, self.missing
        words = missing if isinstance(missing, list | tuple | set | frozenset) else [missing]

        def demand(name: str, is_met: bool, what: str) -> None:
            if not is_met:
                raise InputError(f"{option(name)} must {what}, not {shown(getattr(self, name))}.")

        demand("encoding", _is_encoding(self.encoding), "name a text encoding, such as 'cp1252'")
        is_sheet = isinstance(sheet, str | Integral) and not isinstance(sheet, bool)
        demand("sheet", is_sheet, "be a name or a position from 0")
        demand("decimal", isinstance(mark, str | None) and mark in (".", ",", None), "be '.' or ','")
        is_flag = isinstance(self.header, bool | None)
        demand("header", is_flag, "be True, False or None (skip_rows passes over lines above it)")
        demand("missing", missing is None or all(map(_is_spelling, words)), "list spellings, such as 'NA'")
        demand("date_format", isinstance(self.date_format, str | None), "be text")
        if self.date_format is not None:
            date_regex(self.date_format)
        object.__setattr__(self, "sep", checked_separator("sep", self.sep))
        object.__setattr__(self, "skip_rows", check_integer("skip_rows", self.skip_rows, least=0))
        object.__setattr__(self, "missing", None if missing is None else tuple(map(tidy_name, words)))

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.missing, self.date_format)

    def refuse_line_options(self, what: str) -> None:
        """For a source that has no lines, such as a frame, where these options would do nothing."""
        if self.skip_rows:
            raise InputError(f"{option('skip_rows')} is for text files and sheets, not for {what}.")
        self.refuse_no_header(what)

    def refuse_no_header(self, what: str) -> None:
        if self.header is False:
            raise InputError(f"{option('header', False)} is not for {what}, which names its own columns.")


@dataclass(frozen=True)
class Request:
    """What is wanted of each file."""

    options: ReadOptions
    columns: Sequence[str] | None = None  # None is all of them
    hints: Sequence[str] = ()  # names that mark the header line
    _: KW_ONLY
    labels: Collection[str] = ()  # ids and items, which may mix integers with text and are never dates
    encoded: Collection[str] = ()  # read from Parquet as dictionaries
    optional: Collection[str] = ()  # read from a frame as nulls if they cannot be converted
    summed: Collection[str] = ()  # a sheet's merged cell counts in its first row only
    folder_columns: bool = True  # whether a folder such as `store=north` gives a column
    picker: Callable[[Sequence[str], str], Picked] | None = None  # for a choice that depends on the header

    def pick(self, names: Sequence[str], place: str) -> Picked:
        """The wanted columns of a file that has these `names`."""
        if self.picker:
            return self.picker(names, place)
        if self.columns is not None:
            return list(zip(self.columns, find_columns(names, self.columns, place=place), strict=True))
        positions: dict[str, int] = {}
        for position, name in enumerate(names):
            if positions.setdefault(name, position) != position:
                raise InputError(
                    f"{place}: columns {positions[name] + 1} and {position + 1} are both called {name!r}. "
                    "Rename one."
                )
        return list(positions.items())
