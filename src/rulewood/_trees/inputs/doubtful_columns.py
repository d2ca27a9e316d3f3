"""Warns of columns that a tree would misuse: ids, and numbers or dates that it would split by value."""

import re
from collections.abc import Sequence

import numpy as np

from rulewood._runtime.arrays import Array, Bools
from rulewood._runtime.errors import by_interface, warn
from rulewood._trees.features import Feature

# Among fewer values than this, a column says too little about what it is.
_LEAST_VALUES = 12
_LABELS_READ = 200
_NUMBER = re.compile(r"\s*[-+]?(?!0\d)(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4})([ T]\d\d?:\d\d.*)?")
# Distinct whole numbers may be a measurement, so only the name can tell that they are ids.
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|no|nr|number)|id[\W_].*|index|row|rowid|rownames|unnamed: 0)|.*[a-z](Id|ID)"
)


def screen_columns(
    features: Sequence[Feature], arrays: Sequence[Array], chosen: set[int], passes_over_ids: bool
) -> Bools:
    """Which columns a tree may split on. Those `chosen` as categorical are taken as meant, unless ids."""
    usable = np.ones(len(features), bool)
    found: dict[str, list[str]] = {}
    for at, (feature, array) in enumerate(zip(features, arrays, strict=True)):
        is_id = _is_id(feature, array)
        usable[at] = not (is_id and passes_over_ids)
        if problem := _problem(feature, is_id, at in chosen, passes_over_ids):
            found.setdefault(problem, []).append(repr(feature.name))
    for problem, names in found.items():
        more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
        warn(f"column{'s' * (len(names) > 1)} {', '.join(names[:10])}{more}: {problem}")
    return usable


def _problem(feature: Feature, is_id: bool, chosen: bool, passes_over_ids: bool) -> str | None:
    fate = "passes over" if is_id and passes_over_ids else "splits by value"
    if feature.kind == "date" and len(feature.labels) > 2 and not (chosen or passes_over_ids):
        better = by_interface("TreeClassifier or ModelTreeRegressor", "--algorithm tree or model")
        return f"dates, which this tree splits by value. To cut them in order, use {better}."
    if feature.kind == "text" and not (chosen or feature.ordered):
        if _mostly(_NUMBER, feature.labels):
            return f"numbers held as text, which the tree {fate}. Unless they are codes, convert them."
        if _mostly(_DATE, feature.labels):
            return f"dates held as text, which the tree {fate}. Convert them to dates."
    if not is_id:
        return None
    if not passes_over_ids:
        return "a value for nearly every row, like an id. Splits on ids fail on new rows, so leave ids out."
    return (
        "a value for nearly every row, like an id, so the tree passes over it. Leave ids out. "
        "If a column of numbers is a measurement, give it a name that does not read as an id's."
    )


def _mostly(pattern: re.Pattern[str], labels: Sequence[str]) -> bool:
    read = labels[:: len(labels) // _LABELS_READ + 1]
    return len(labels) >= _LEAST_VALUES and sum(map(bool, map(pattern.fullmatch, read))) >= 0.9 * len(read)


def _is_id(feature: Feature, array: Array) -> bool:
    if feature.ordered or feature.dated:
        return False
    if not feature.numeric:
        n_values = len(feature.labels)
        return n_values >= _LEAST_VALUES and n_values >= 0.9 * int(np.count_nonzero(array >= 0))
    if len(array) < _LEAST_VALUES or not _ID_NAME.fullmatch(feature.name):
        return False
    first = array[:100_000]
    return bool((first == np.floor(first)).all()) and len(np.unique(first)) == len(first)
