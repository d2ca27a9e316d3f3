"""Rules and itemsets from every form in which a caller may give them."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import Cells, ReadOptions, find_column
from rulewood._io.cells import folded
from rulewood._io.files import note_result
from rulewood._results import sources
from rulewood._results.base import PatternTable
from rulewood._results.header import ITEM_COUNTS, TableHeader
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
from rulewood._results.patterns import Origin, Patterns, computed_columns, described
from rulewood._results.sides import (
    Side,
    checked_patterns,
    printed_sides,
    refuse_foreign_text,
    rejoined,
    sides_of,
)
from rulewood._results.sources import Listed, Tabled, opened
from rulewood._results.tables import Itemsets, Rules, SegmentTable
from rulewood._results.writing import without_formula_guard
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.errors import InputError, near_matches
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary


@dataclass(frozen=True)
class Parsed:
    """A caller's rules or itemsets, parsed but not yet read against the items of any data."""

    sides: list[Side]  # with the items in the order in which they were given
    place: Place
    measured: Cells  # the counts and measures that came with them
    rest: Mapping[str, Any] = field(default_factory=dict)  # the other fields of `Patterns`
    labels: Sequence[pa.Array] = ()  # for each side, the labels of its items
    header: TableHeader = field(default_factory=TableHeader)
    has_integer_items: bool = False
    never_quoted: bool = False  # written by a tool that leaves a separator within an item unquoted
    is_bare_text: bool = False  # lines of a file, with no braces to show that they are in the notation

    def patterns(self, db: Countable | None) -> Patterns:
        sides, items = self.sides, None if db is None else db._vocabulary
        if items is None or items.catalogue.absent is None:
            for error in (error for side in sides for error in side.negations):
                raise error
        if items is not None:
            sides = [rejoined(side, items, self.place, never_quoted=self.never_quoted) for side in sides]
            if self.is_bare_text:
                refuse_foreign_text(sides, items, self.place)
        patterns = checked_patterns(sides, self.place)
        vocabulary = patterns.vocabulary
        if self.has_integer_items:
            vocabulary = vocabulary.typed_like(Vocabulary(pa.array([], pa.int64())))
        if db is None and "n" in self.measured.table.column_names:
            labels = _item_labels(vocabulary, sides, self.labels) if self.labels else None
            vocabulary = described(vocabulary, labels, self.header.marks(vocabulary))
        return replace(patterns, vocabulary=vocabulary, **self.rest)


def parse(source: Any, kind: type[PatternTable], options: ReadOptions, job: Job | None) -> Parsed:
    noun = f"{kind._NOUN}s"
    if isinstance(source, PatternTable):
        raise InputError(f"this call takes {noun}, but it was given {type(source).__name__.lower()}.")
    try:
        rows = opened(source, options, noun, job)
        parsed = (
            _parsed_table(rows, kind) if isinstance(rows, Tabled) else _parsed_list(rows, len(kind._SIDES))
        )
    except UnicodeEncodeError as error:
        raise InputError(
            f"{excerpt(error.object)} is not valid Unicode. Decode it with the right encoding."
        ) from None
    if isinstance(source, str | os.PathLike) and "n" in parsed.measured.table.column_names:
        note_result(source)
    return parsed


def _parsed_list(listed: Listed, n_sides: int) -> Parsed:
    unmeasured, lines = Cells(pa.table({}), listed.place), listed.rows
    if isinstance(lines, list) and lines and all(isinstance(line, str) for line in lines):
        lines = pa.array(lines, pa.large_string())
    if not isinstance(lines, list) and (spelled := printed_sides(lines, n_sides, listed.place)):
        return Parsed(*spelled, unmeasured, {"origin": Origin(came_with_counts=True)}, never_quoted=True)
    sides = sides_of(lines, n_sides, listed.place)
    _refuse_blank_itemsets(listed.rows, sides, listed.place)
    is_bare_text = listed.is_text_file and not pc.match_substring(lines, "{").true_count
    return Parsed(sides, listed.place, unmeasured, is_bare_text=is_bare_text)


def _refuse_blank_itemsets(rows: list[Any] | pa.Array, sides: list[Side], place: Place) -> None:
    """The empty itemset holds in every transaction, which is not what a missing value means."""
    if len(sides) > 1:
        return
    for row in np.flatnonzero(sides[0].sets.tidied().sizes == 0).tolist():
        given = rows[row] if isinstance(rows, list) else rows[row].as_py()
        if not (given.strip() if isinstance(given, str) else np.iterable(given)):
            raise InputError(f"{place(row)}: the itemset is missing. Give its items, or remove the row.")


def _parsed_table(source: Tabled, kind: type[PatternTable]) -> Parsed:
    cells, place, header = source.cells, source.cells.place, source.header
    names = _item_columns(source, kind)
    columns = [source.objects.get(name, cells.table[name]) for name in names]
    sides = [side for column in columns for side in sides_of(column, len(kind._SIDES) // len(names), place)]
    _refuse_blank_itemsets(columns[0], sides, place)
    measured, own = sorted_columns(cells.table, kind, names)
    is_ours, foreign = "n" in measured, is_foreign(cells.table)
    labels = label_lists(cells, kind._LABELS, sides) if is_ours and own.keys() >= {*kind._LABELS} else []
    own = {name: given for name, given in own.items() if not (labels and name in kind._LABELS)}
    if header.computed is not None:
        computed = header.computed.intersection(own)
    else:
        computed = computed_columns(own if is_ours else ())
    groups = tuple(name for name in header.origin.group_columns if name in own)
    rest = {
        "added": typed_columns(cells, own, header.types, computed),
        "measures": tuple(
            name for name in measured if name in kind._MEASURES and name not in kind._USUAL_COLUMNS
        ),
        "origin": replace(header.origin, group_columns=groups, came_with_counts=bool(measured) or foreign),
        "computed": computed,
    }
    counts = replace(cells, table=pa.table({name: cells.table[given] for name, given in measured.items()}))
    has_integer_items = header.types.get(kind._SIDES[0]) == pa.int64()
    return Parsed(sides, place, counts, rest, labels, header, has_integer_items, foreign)


def _item_labels(vocabulary: Vocabulary, sides: Sequence[Side], labels: Sequence[pa.Array]) -> pa.Array:
    codes = np.concatenate([side.coded_by(vocabulary).codes for side in sides])
    # The extra last place takes the labels of blank items.
    source_of_item = np.zeros(len(vocabulary) + 1, np.int64)
    source_of_item[codes] = np.arange(len(codes))
    return pa.concat_arrays(labels).take(source_of_item[:-1])


def _item_columns(source: Tabled, kind: type[PatternTable]) -> list[str]:
    names = source.cells.table.column_names
    present = set(map(folded, names))
    layouts: list[list[tuple[str, ...]]] = (
        [[sources.ANTECEDENT, sources.CONSEQUENT], [sources.RULE]] if kind is Rules else [[sources.ITEMS]]
    )
    for layout in layouts:
        found = [next((name for name in spellings if name in present), None) for spellings in layout]
        if all(found):
            return [find_column(names, name, place=source.name) for name in found]
    wanted = "'antecedent' and 'consequent', or one called 'rule'" if kind is Rules else "'items'"
    near = [name for side in kind._SIDES if side not in present for name in near_matches(side, names)[:1]]
    raise InputError(
        f"{source.name} has the columns {', '.join(names[:20]) or '(none)'}, but {kind.__name__.lower()} are "
        f"read from {wanted}. Rename {' and '.join(map(repr, near)) or 'the columns that hold them'}."
    )


_DEFAULTS = ReadOptions()


def read_rules(
    source: Any,
    *,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Read back rules that were written to a file or turned into a frame.

    No transactions are needed: the measures are computed anew from the columns `count`,
    `antecedent_count`, `consequent_count` and `n`, and other columns ride along. Rules without
    those counts, such as another tool's, go to `assess` as they are.

    Parameters
    ----------
    source : path, list of paths or frame
        What `write`, `to_arrow`, `to_pandas` or `to_polars` made.
    sep : str, optional
        The separator of a text file. By default it is found from the file.
    encoding : str
        The encoding of a text file.
    sheet : int or str
        The name of a workbook's sheet, or its position from 0.
    header : bool, optional
        Whether the first row names the columns. By default the header is found.
    skip_rows : int
        Lines to pass over before anything else.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Rules
        The table as it was written.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.assess(rw.from_baskets([["tea", "jam"], ["tea"]]), ["tea => jam"]).write("rules.parquet")
    >>> rw.read_rules("rules.parquet")["confidence"].tolist()
    [0.5]
    """
    if isinstance(source, Rules):
        return source
    options = ReadOptions(sep, encoding, sheet, header=header, skip_rows=skip_rows)
    with Job("reading", n_jobs, progress) as job:
        given = parse(source, Rules, options, job)
    return rules_with_counts(given.patterns(None), given.measured)


def read_itemsets(
    source: Any,
    *,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Itemsets:
    """Read back itemsets that were written to a file or turned into a frame.

    As `read_rules`, from the columns `count` and `n`. A file also has `item_counts`, and so gives every
    measure; a frame gives those among its columns.

    Parameters
    ----------
    source : path, list of paths or frame
        What `write`, `to_arrow`, `to_pandas` or `to_polars` made.
    sep : str, optional
        The separator of a text file. By default it is found from the file.
    encoding : str
        The encoding of a text file.
    sheet : int or str
        The name of a workbook's sheet, or its position from 0.
    header : bool, optional
        Whether the first row names the columns. By default the header is found.
    skip_rows : int
        Lines to pass over before anything else.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Itemsets
        The table as it was written.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.mine_itemsets(rw.from_baskets([["tea", "jam"], ["tea"]]), min_count=2).write("itemsets.csv")
    >>> rw.read_itemsets("itemsets.csv")["items"].tolist()
    [['tea']]
    """
    if isinstance(source, Itemsets):
        return source
    options = ReadOptions(sep, encoding, sheet, header=header, skip_rows=skip_rows)
    with Job("reading", n_jobs, progress) as job:
        given = parse(source, Itemsets, options, job)
    return itemsets_with_counts(given.patterns(None), given.measured, given.sides[0])


def saved_table(path: str, segments: Callable[[], type[SegmentTable]]) -> PatternTable:
    """The table that `write` put in a JSON file. `segments` gives that class, from a higher layer."""
    source = opened(path, _DEFAULTS, "tables", None)
    kind = source.header.table if isinstance(source, Tabled) else None
    if not isinstance(source, Tabled) or kind != "segments":
        return read_itemsets(path) if kind == "itemsets" else read_rules(path)
    names, header = source.cells.table.column_names, source.header
    columns = typed_columns(source.cells, {name: name for name in names}, header.types, header.computed or ())
    try:
        return segments()._from_columns(columns, header.origin)
    except (KeyError, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged ({error}). Write the segments again.") from None


def _given(
    kind: type[PatternTable],
    source: Any,
    options: ReadOptions = _DEFAULTS,
    *,
    db: Countable | None = None,
    job: Job | None = None,
) -> Patterns:
    """The patterns of a table, a path, a frame, pairs or strings, without any counts that came with them.

    The items of `db`, on which they will be counted, settle what their text leaves open.
    """
    if isinstance(source, Patterns):
        return source
    if isinstance(source, kind):
        return source._patterns
    return (source if isinstance(source, Parsed) else parse(source, kind, options, job)).patterns(db)


given_rules, given_itemsets = partial(_given, Rules), partial(_given, Itemsets)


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
