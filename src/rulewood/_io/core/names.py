"""Column names, which match whatever their case and outer spaces."""

import unicodedata
from collections.abc import Iterable, Sequence

from rulewood._runtime.errors import InputError, unknown_name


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
    exact, loose = _positions(names), None
    found = []
    for name in wanted:
        if not (matches := exact.get(str(name))):
            loose = loose or _positions(map(folded, names))
            matches = loose.get(folded(name))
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
