"""Column names, which match whatever their case and outer spaces."""

import unicodedata
from collections.abc import Sequence

from rulewood._runtime.errors import InputError, unknown_name


def tidy_name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name).strip())


def folded(name: object) -> str:
    return tidy_name(name).casefold()


def stand_in_name(position: int) -> str:
    """What a column without a name is called."""
    return f"column_{position + 1}"


def find_column(names: Sequence[str], wanted: object, *, place: str = "") -> str:
    """The one of `names` that `wanted` means. An exact match comes first."""
    exact, loose = str(wanted), folded(wanted)
    matches = [name for name in names if name == exact] or [name for name in names if folded(name) == loose]
    if not matches:
        raise unknown_name("column", wanted, names, place=place)
    if len(matches) > 1:
        raise InputError(
            f"{place + ': ' if place else ''}{wanted!r} names {len(matches)} columns "
            f"({', '.join(map(repr, matches))}). Rename all but one."
        )
    return matches[0]
