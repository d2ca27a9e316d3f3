"""How to read a file, and which of its columns."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral

from rulewood._io.core.names import find_columns, shown
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.validation import check_integer

_SPELLED = {"\\t": "\t", "tab": "\t", "space": " ", "\\n": "\n"}


def checked_separator(name: str, sep: object) -> str | None:
    """A tab is hard to type in a shell, so it may be spelled out. The space in ", " is padding."""
    if sep is None:
        return None
    if not isinstance(sep, str) or not sep or any("\ud800" <= letter <= "\udfff" for letter in sep):
        raise InputError(f"{option(name)} must be a character, such as ';', not {shown(sep)}.")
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
                f"{option('encoding')} must name a text encoding, such as 'cp1252', not "
                f"{shown(self.encoding)}."
            ) from None
        if isinstance(self.sheet, bool) or not isinstance(self.sheet, str | Integral):
            raise InputError(
                f"{option('sheet')} must be a name or a position from 0, not {shown(self.sheet)}."
            )
        if not (self.decimal is None or (isinstance(self.decimal, str) and self.decimal in (".", ","))):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {shown(self.decimal)}.")
        if self.header is not None and not isinstance(self.header, bool):
            raise InputError(
                f"header must be True, False or None, not {shown(self.header)}. To pass over lines above the "
                "header, give skip_rows."
            )
        object.__setattr__(self, "skip_rows", check_integer("skip_rows", self.skip_rows, least=0))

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
    """What is wanted of each file.

    `columns` is None for all of them. `hints` are names that mark the header line. Parquet columns in
    `encoded` are read as dictionaries. A frame's columns in `labels` may mix integers with text.
    """

    options: ReadOptions
    columns: Sequence[str] | None = None
    hints: Sequence[str] = ()
    encoded: Collection[str] = ()
    labels: Collection[str] = ()

    def is_optional(self, name: str) -> bool:
        """Whether a frame's column that cannot be converted may be read as nulls."""
        return False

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
