"""Which columns of a given table ride along with its patterns, and under what types."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import Cells, find_column
from rulewood._io.cells import folded
from rulewood._results.base import PatternTable
from rulewood._results.export.csv_json import without_formula_guard
from rulewood._results.export.file_metadata import ITEM_COUNTS
from rulewood._results.export.format_cells import exact_text, is_number, is_text, plain
from rulewood._results.notation import Place, is_list, list_offsets, parsed
from rulewood._results.read.parse_items import Side
from rulewood._runtime.errors import InputError

# What mlxtend and arules call their measures, in lower case and with only the letters.
_FOREIGN_MEASURES = frozenset(
    """antecedentsupport consequentsupport representativity zhangsmetric lhssupport rhssupport boost
    casualconfidence casualsupport centeredconfidence collectivestrength doc fishersexacttest importance
    lambda leastcontradiction lic mutualinformation ralambondrainy rld stdlift varyingliaison
    transidenticaltoitemsets""".split()  # noqa: SIM905
)
_ROW_NAMES = ("", "column_1", "Unnamed: 0")
_ANY_NUMBER = re.compile(r"[-+]?([\d.,'\s]+(e[-+]?\d+)?\s*%?|inf(inity)?)|nan?|", re.IGNORECASE)
# A column becomes numbers only where that loses nothing: `007` and an id of 20 digits stay text.
_INTEGER = r"0|-?[1-9]\d{0,18}"
_FLOAT = r"-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|-?inf|nan"
_DATE = r"\d{4}-\d\d-\d\d"


def is_foreign(table: pa.Table) -> bool:
    """Whether another tool wrote the table: it has measures, but not rulewood's counts."""
    names = {folded(name) for name in table.column_names}
    return "support" in names and "n" not in names


def sorted_columns(
    table: pa.Table, kind: type[PatternTable], item_columns: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The counts and measures, and the user's own columns, each from its new name to its name in `table`.

    Another tool's measures are in neither. Nor are row numbers, and empty columns with no name.
    """
    reserved = {*kind._USUAL_COLUMNS, *kind._MEASURES, ITEM_COUNTS}
    foreign = {*map(_letters, reserved), *_FOREIGN_MEASURES} if is_foreign(table) else ()
    usual = {_letters(name): name for name in kind._USUAL_COLUMNS}
    measured, own = {}, {}
    for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if name in item_columns:
            continue
        key = usual.get(_letters(name), folded(name))
        if key == ITEM_COUNTS or (key in reserved and _holds_numbers(column)):
            measured[key] = find_column(table.column_names, name)
        elif not (_is_filler(at, name, column) or (_letters(name) in foreign and _holds_numbers(column))):
            new_name = f"{name}_given" if name in reserved else name
            if new_name in own:
                raise InputError(f"two columns are called {new_name!r}. Rename one of them.")
            own[new_name] = name
    return measured, own


def typed_columns(
    cells: Cells, own: Mapping[str, str], types: Mapping[str, pa.DataType], computed: Collection[str]
) -> dict[str, pa.Array]:
    """The user's columns. Text gets the type that the header states, or else one that loses nothing."""
    columns = {}
    names = (
        list(own)
        if cells.sep is None
        else without_formula_guard(pa.array(list(own), pa.string())).to_pylist()
    )
    for name, source in zip(names, own.values(), strict=True):
        column = plain(cells.table[source])
        if cells.sep is not None:
            column = without_formula_guard(column)
        if name in types:
            column = _converted(column, types[name], cells.place)
        elif cells.untyped and name in computed and name == "partition":
            column = _converted(column, pa.list_(pa.list_(pa.string())), cells.place)
        elif cells.untyped:
            column = _guessed(column, cells)
        if name in computed and name not in ("partition", "verdict", "distinct_count"):
            column = _with_nan(column, cells.place)
        columns[name] = column
    return columns


def label_lists(cells: Cells, names: Sequence[str], sides: Sequence[Side]) -> list[pa.Array]:
    """For each side the label of each item in turn; none unless these columns hold just that."""
    labels = []
    for name, side in zip(names, sides, strict=True):
        lists = _converted(plain(cells.table[name]), pa.list_(pa.string()), cells.place)
        if not is_list(lists.type) or not np.array_equal(list_offsets(lists), side.sets.offsets):
            return []
        labels.append(exact_text(lists.flatten()))
    return labels


def _letters(name: str) -> str:
    return re.sub(r"[\s_.]", "", name).lower()


def _all_match(texts: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py())


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    """Judged by the first rows; a single number among them is enough."""
    first = plain(column[:100])
    if not is_text(first.type):
        return is_number(first.type) or first.null_count == len(first)
    cells = [cell.strip()[:100] for cell in first.to_pylist() if cell is not None]
    return not cells or any(map(_ANY_NUMBER.fullmatch, cells))


def _is_filler(at: int, name: str, column: pa.ChunkedArray) -> bool:
    if at == 0 and name in _ROW_NAMES and _all_match(exact_text(column[:100]), r"^\s*\[?\d+\]?\s*$"):
        return True
    return name in ("", f"column_{at + 1}") and _all_match(exact_text(column), r"^\s*(=>)?\s*$")


def _guessed(texts: pa.Array, cells: Cells) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(texts)
    trimmed = pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    if trimmed.null_count == len(trimmed):
        return texts
    numbers = trimmed
    if cells.sep == ";" and not pc.match_substring(trimmed, ".").true_count:
        numbers = pc.replace_substring(trimmed, ",", ".")
    guesses = (
        (_INTEGER, pa.int64()),
        (_FLOAT, pa.float64()),
        ("(?i)true|false", pa.bool_()),
        (_DATE, pa.date32()),
    )
    for pattern, kind in guesses:
        if all(_all_match(part, f"^({pattern})$") for part in (numbers[:100], numbers)):
            converted = _converted(numbers, kind, cells.place)
            return converted if converted.type == kind else texts
    return texts


def _converted(column: pa.Array, kind: pa.DataType, place: Place) -> pa.Array:
    """Of that type, unless someone has since put other values in the column."""
    if column.type == kind:
        return column
    try:
        if is_list(kind) and is_text(column.type):
            nested = is_list(kind.value_type)
            lists = (
                parsed(column, "partition", place) if nested else parsed(column, "itemset", place).flatten()
            )
            offsets = list_offsets(lists).astype(np.int32)
            return pa.ListArray.from_arrays(offsets, lists.flatten(), mask=column.is_null()).cast(kind)
        return column.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, InputError):
        return column


def _with_nan(column: pa.Array, place: Place) -> pa.Array:
    """JSON and sheets have an empty cell where a computed number is NaN."""
    column = _converted(column, pa.float64(), place) if column.null_count == len(column) else column
    return column.fill_null(np.nan) if pa.types.is_floating(column.type) else column
