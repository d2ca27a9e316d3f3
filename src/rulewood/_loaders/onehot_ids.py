"""The column of ids that a one-hot table may have beside its items."""

from typing import Any

from rulewood._io import column_to_arrow
from rulewood._loaders.column_names import ID_NAME
from rulewood._loaders.onehot_cells import is_flag
from rulewood._runtime.errors import option, warn

_ID_ROWS = 100


def holds_ids(label: object, values: Any, position: int, place: str) -> bool:
    """Numbered ids would pass for counts, and so for an item that every transaction holds."""
    name = str(label)
    named = ID_NAME.fullmatch(name.strip()) or name == "Unnamed: 0"
    if not named and position:
        return False
    cells = [str(cell) for cell in column_to_arrow(values, name)[:_ID_ROWS].to_pylist()]
    if named:
        seem_ids = 1 < len(cells) == len(set(cells)) and not all(map(is_flag, cells))
    else:
        numbers = len(cells) > 5 and all(map(str.isdecimal, cells))
        seem_ids = numbers and (
            20 < len(cells) == len(set(cells)) or cells == _counting_from(cells[0], len(cells))
        )
    if seem_ids:
        warn(
            f"{place}: column {name!r} seems to hold ids, and is left out. To choose the columns yourself, "
            f"name them in {option('items')}."
        )
    return seem_ids


def _counting_from(start: str, count: int) -> list[str]:
    return [str(int(start[:18]) + step).zfill(len(start)) for step in range(count)]
