"""How to read a file, and which of its columns."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral

from rulewood._runtime.errors import InputError, option
from rulewood._runtime.validation import check_choice, check_integer
from rulewood._tables.core.names import find_columns

_SPELLED = {"\\t": "\t", "tab": "\t", "space": " ", "\\n": "\n"}


def checked_separator(name: str, sep: object) -> str | None:
    """A tab is hard to type in a shell, so it may be spelled out. The space in ", " is padding."""
    if sep is None:
        return None
    if not isinstance(sep, str) or not sep:
        raise InputError(f"{option(name)} must be a character, such as ';', not {sep!r}.")
    return _SPELLED.get(sep) or sep.strip(" ") or " "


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

    def __post_init__(self) -> None:
        object.__setattr__(self, "sep", checked_separator("sep", self.sep))
        try:
            "a".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"{option('encoding')} must name a text encoding, such as 'cp1252', not {self.encoding!r}."
            ) from None
        if isinstance(self.sheet, bool) or not isinstance(self.sheet, str | Integral):
            raise InputError(f"{option('sheet')} must be a name or a position from 0, not {self.sheet!r}.")
        check_choice("decimal", self.decimal, (None, ".", ","))
        if self.header is not None and not isinstance(self.header, bool):
            raise InputError(
                f"header must be True, False or None, not {self.header!r}. To pass over lines above the "
                "header, give skip_rows."
            )
        object.__setattr__(self, "skip_rows", check_integer("skip_rows", self.skip_rows, least=0))

    def refuse_line_options(self, what: str) -> None:
        """For a source that has no lines, such as a frame, where these options would do nothing."""
        if self.skip_rows or self.header is False:
            given = option("skip_rows") if self.skip_rows else option("header", False)
            raise InputError(f"{given} is for delimited text and sheets, not for {what}.")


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
