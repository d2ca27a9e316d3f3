"""How to read a file, and which of its columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral

from rulewood._runtime.errors import InputError
from rulewood._runtime.validation import check_choice
from rulewood._tables.core.names import find_columns

_SPELLED = {"\\t": "\t", "tab": "\t", "space": " ", "\\n": "\n"}


@dataclass(frozen=True)
class ReadOptions:
    """The options that every reader shares, checked."""

    sep: str | None = None
    encoding: str = "utf-8"
    sheet: int | str = 0
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.sep is not None:
            if not isinstance(self.sep, str) or not self.sep:
                raise InputError(f"sep (--sep) must be a character, such as ';', not {self.sep!r}.")
            # A tab is hard to type in a shell, and the space in ", " is padding.
            object.__setattr__(self, "sep", _SPELLED.get(self.sep) or self.sep.strip(" ") or " ")
        try:
            "a".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"encoding (--encoding) must name a text encoding, such as 'cp1252', not {self.encoding!r}."
            ) from None
        if isinstance(self.sheet, bool) or not isinstance(self.sheet, str | Integral):
            raise InputError(f"sheet (--sheet) must be a name or a position from 0, not {self.sheet!r}.")
        check_choice("decimal", self.decimal, (None, ".", ","))


@dataclass(frozen=True)
class Request:
    """What is wanted of each file.

    `columns` is None for all of them. `hints` are names that mark the header line. Parquet columns in
    `encoded` are read as dictionaries. A frame's columns in `labels` may mix integers with text.
    """

    options: ReadOptions
    columns: Sequence[str] | None = None
    hints: Sequence[str] = ()
    encoded: Collection[str] = ()
    labels: Collection[str] = ()

    def pick(self, names: Sequence[str], place: str) -> list[tuple[str, int]]:
        """Each wanted column's name, and its position among `names`."""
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
