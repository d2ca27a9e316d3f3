"""The other columns of a given table: its counts, checked, and those that ride along, typed."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import Cells, find_column
from rulewood._io.cells import folded
from rulewood._results.base import PatternTable
from rulewood._results.header import ITEM_COUNTS
from rulewood._results.notation import (
    Place,
    exact_text,
    excerpt,
    is_list,
    is_number,
    is_text,
    list_offsets,
    parsed,
    plain,
)
from rulewood._results.patterns import Patterns
from rulewood._results.read.items import Side
from rulewood._results.tables import Itemsets, Rules
from rulewood._results.writing import without_formula_guard
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._transactions.sets import Sets

# What mlxtend and arules call their measures, in lower case and with only the letters.
_FOREIGN_MEASURES = frozenset(
    """antecedentsupport consequentsupport representativity zhangsmetric lhssupport rhssupport boost
    casualconfidence casualsupport centeredconfidence collectivestrength doc fishersexacttest importance
    lambda leastcontradiction lic mutualinformation ralambondrainy rld stdlift varyingliaison
    transidenticaltoitemsets""".split()  # noqa: SIM905
)
_NOT_FLOATS = ("partition", "verdict", "distinct_count", "explained_by", "conditions", "definition")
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
        if name in computed and name not in _NOT_FLOATS:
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


def rules_with_counts(patterns: Patterns, cells: Cells) -> Rules:
    both, x, y, n = _counts(cells, ("count", "antecedent_count", "consequent_count", "n"), "assess")
    _refuse(both > x, cells, "count is more than antecedent_count")
    _refuse(both > y, cells, "count is more than consequent_count")
    _refuse((x > n) | (y - both > n - x), cells, "more than n transactions hold one side or the other")
    return Rules._from_counts(patterns, both, x, y, n)


def itemsets_with_counts(patterns: Patterns, cells: Cells, given: Side) -> Itemsets:
    count, n = _counts(cells, ("count", "n"), "assess_itemsets")
    _refuse(count > n, cells, "count is more than n")
    names = cells.table.column_names
    if ITEM_COUNTS in names:
        items = given.coded_by(patterns.vocabulary)
        listed = _listed_counts(cells, items)
        owners = items.owners()
        impossible = owners[(listed < count[owners]) | (listed > n[owners])]
        _refuse(np.isin(np.arange(len(n)), impossible), cells, f"{ITEM_COUNTS} must lie between count and n")
        item_counts = np.zeros(len(patterns.vocabulary), np.int64)
        item_counts[items.codes] = listed
        # The rows of tables from different data may have been put in one file.
        if np.array_equal(item_counts[items.codes], listed):
            return Itemsets._from_counts(patterns, count, n, item_counts)
    measures = {name: _floats(cells, name) for name in names if name in {*Itemsets._MEASURES} - {"support"}}
    with np.errstate(invalid="ignore"):
        measures = {"lift": np.full(len(n), np.nan), **measures, "support": count / n}
    return Itemsets._from_counts(patterns, count, n, None, measures)


def _refuse(wrong: Bools, cells: Cells, reason: str) -> None:
    if wrong.any():
        raise InputError(
            f"{cells.place(int(wrong.argmax()))}: the counts are inconsistent: {reason}. "
            "Correct them, or assess the table to count it anew."
        )


def _counts(cells: Cells, names: Sequence[str], counter: str) -> list[Counts]:
    if missing := [name for name in names if name not in cells.table.column_names]:
        raise InputError(
            f"the table lacks its counts ({', '.join(missing)}), so it cannot be read back. "
            f"Count it on transactions instead, with {counter}."
        )
    return [_whole_numbers(cells, name) for name in names]


def _whole_numbers(cells: Cells, name: str) -> Counts:
    column = plain(cells.table[name])
    for spelling in (lambda: column, lambda: _bare_digits(column, cells)):
        with suppress(pa.ArrowException):
            numbers = np.asarray(spelling().cast(pa.int64()).fill_null(-1))
            if (numbers >= 0).all():
                return numbers
    row = int(np.argmin(pc.match_substring_regex(_bare_digits(column, cells), r"^\d{1,18}$")))
    raise InputError(
        f"{cells.place(row)}: {name} is {excerpt(exact_text(column)[row].as_py() or '')}, but a count is a "
        "whole number of at least 0. Correct it, or assess the table to count it anew."
    )


def _bare_digits(column: pa.Array, cells: Cells) -> pa.Array:
    """Without what a spreadsheet adds: `1,200` and `1200.0` are 1200, but `1.200` is left to be refused."""
    point, comma = (",", ".") if cells.sep == ";" else (".", ",")
    texts = pc.utf8_trim_whitespace(exact_text(column).fill_null(""))
    texts = pc.replace_substring_regex(texts, f"[{point}]00?$", "")
    return pc.replace_substring_regex(texts, rf"[{comma}'\pZ](\d{{3}})\b", r"\1")


def _floats(cells: Cells, name: str) -> Floats:
    column = plain(cells.table[name])
    if cells.sep == ";":
        column = pc.replace_substring(column, ",", ".")
    try:
        return np.asarray(column.cast(pa.float64()).fill_null(np.nan))
    except pa.ArrowException as error:
        raise InputError(f"the column {name!r} must hold numbers ({error}). Correct or remove it.") from None


def _listed_counts(cells: Cells, items: Sets) -> Counts:
    lists = plain(cells.table[ITEM_COUNTS])
    if not is_list(lists.type):
        lists = parsed(exact_text(lists), "itemset", cells.place).flatten()
    unequal = np.diff(list_offsets(lists)) != items.sizes
    _refuse(unequal, cells, f"{ITEM_COUNTS} must have one count per item")
    owners = items.owners()
    members = pa.table({ITEM_COUNTS: lists.flatten()})
    return _whole_numbers(Cells(members, lambda at: cells.place(int(owners[at]))), ITEM_COUNTS)
