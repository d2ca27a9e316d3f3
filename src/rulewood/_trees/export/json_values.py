"""Values to and from JSON. A reader raises `ValueError` for what its writer would not have written."""

import datetime
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rulewood._runtime.arrays import Array, Floats
from rulewood._runtime.errors import InputError

# Values that JSON has no type for are stored as ISO text, under these names.
_DATED: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}
_NUMBER_CLASSES = {np.dtype(code).name for code in "?bBhHiIqQefd"}


def require(sound: object, what: str) -> None:
    if not sound:
        raise ValueError(f"there is a fault in its {what}")


def listed(values: Array) -> list[Any]:
    """JSON has neither NaN nor infinity: one is null, the other text. A table is listed row by row."""
    values = values.ravel()
    found: list[Any] = values.tolist()
    if values.dtype.kind == "f":
        for at in np.flatnonzero(~np.isfinite(values)).tolist():
            found[at] = None if np.isnan(values[at]) else str(found[at])
    return found


def read_integers(values: object, what: str, kind: type = np.int64) -> Array:
    require(isinstance(values, list) and set(map(type, values)) <= {int}, what)
    return np.array(values, kind)


def read_floats(values: Any, what: str) -> Floats:
    require(isinstance(values, list), what)
    require(all(type(value) in (int, float) or value in (None, "inf", "-inf") for value in values), what)
    return np.array(values, np.float64)


def read_table(values: Any, what: str, *shape: int, least: float = 0, most: float = 1e100) -> Floats:
    table = read_floats(values, what)
    require(len(table) == np.prod(shape) and ((table >= least) & (table <= most)).all(), what)
    return table.reshape(shape)


def read_texts(values: Any, what: str) -> tuple[str, ...]:
    require(isinstance(values, list) and set(map(type, values)) <= {str}, what)
    "".join(values).encode()  # JSON can spell a lone surrogate, which nothing can print.
    return tuple(values)


def plain_parameter(value: object) -> object:
    """A mapping's keys may be classes, or pairs of them, so it is stored as a list of pairs."""
    if isinstance(value, Mapping):
        return {"pairs": [plain_parameter(pair) for pair in value.items()]}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [plain_parameter(part) for part in value]
    value = value.item() if isinstance(value, np.generic) else value
    for name, kind in _DATED.items():
        if isinstance(value, kind):
            return {name: value.isoformat()}
    return value if value is None or isinstance(value, str | int | float) else float(value)  # type: ignore[arg-type]


def read_parameter(value: Any, sequence: type = list) -> Any:
    if isinstance(value, list):
        return sequence(map(read_parameter, value))
    if not isinstance(value, dict):
        return value
    [(name, content)] = value.items()
    if name == "pairs":
        return {read_parameter(key, tuple): read_parameter(part) for key, part in content}
    return _DATED[name].fromisoformat(content)


def plain_classes(classes: Array) -> dict[str, Any]:
    values = classes.tolist()
    if classes.dtype != object:
        return {"type": classes.dtype.name, "values": values}
    if isinstance(values[0], str):
        return {"type": "text", "values": values}
    for name, kind in _DATED.items():
        if isinstance(values[0], kind):
            return {"type": name, "values": [value.isoformat() for value in values]}
    raise InputError(f"classes such as {values[0]!r} cannot be saved. Turn y into text and fit again.")


def read_classes(entry: dict[str, Any]) -> Array:
    kind, values = entry["type"], entry["values"]
    require(isinstance(values, list) and 0 < len(values) == len(set(values)), "classes")
    if kind == "text":
        return np.array(read_texts(values, "classes"), dtype=object)
    if kind in _DATED:
        return np.array([_DATED[kind].fromisoformat(value) for value in values], dtype=object)
    require(kind in _NUMBER_CLASSES and set(map(type, values)) <= {bool, int, float}, "classes")
    with np.errstate(over="ignore"):
        classes = np.array(values, kind)
    require(classes.tolist() == values, "classes")
    return classes
