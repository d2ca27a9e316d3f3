"""Rules and itemsets from every form in which a caller may give them, with their counts and other columns."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import Cells, ReadOptions, find_column
from rulewood._io.cells import folded
from rulewood._io.files import note_result
from rulewood._results import sides, sources
from rulewood._results.base import ITEM_COUNTS, PatternTable
from rulewood._results.notation import (
    Place,
    all_match,
    exact_text,
    excerpt,
    is_list,
    is_number,
    is_text,
    list_offsets,
    parsed,
    plain,
)
from rulewood._results.patterns import Patterns, computed_columns
from rulewood._results.sources import Source, opened
from rulewood._results.tables import RULE_COUNTS, Itemsets, Rules, SegmentTable
from rulewood._results.writing import without_formula_guard
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.errors import InputError, near_matches
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.vocabulary import Vocabulary

_DEFAULTS = ReadOptions()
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
_PLAIN_SPELLINGS = {
    pa.int64(): r"0|-?[1-9]\d{0,18}",
    pa.float64(): r"-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|-?inf|nan",
    pa.bool_(): "(?i)true|false",
    pa.date32(): r"\d{4}-\d\d-\d\d",
}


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
        return Parsed(source, Rules, options, job).as_rules()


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
        return Parsed(source, Itemsets, options, job).as_itemsets()


def saved_table(path: str, segments: type[SegmentTable]) -> PatternTable:
    """The table that `write` put in a JSON file. The class of segments comes from a higher layer."""
    source = opened(path, _DEFAULTS, "tables", None)
    note_result(path)
    if source.header.table == "itemsets":
        return Parsed(source, Itemsets).as_itemsets()
    if source.header.table != "segments":
        return Parsed(source, Rules).as_rules()
    columns = _typed(
        source, {name: name for name in source.cells.table.column_names}, source.header.computed or ()
    )
    try:
        return segments._from_columns(columns, source.header.origin)
    except (KeyError, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged ({error}). Write the segments again.") from None


def _given(
    kind: type[PatternTable], source: Any, *, db: Countable | None = None, job: Job | None = None
) -> Patterns:
    """The patterns of a table, a path, a frame, pairs or strings, without any counts that came with them."""
    if isinstance(source, Patterns):
        return source
    if isinstance(source, kind):
        return source._patterns
    return (source if isinstance(source, Parsed) else Parsed(source, kind, job=job)).patterns(db)


given_rules, given_itemsets = partial(_given, Rules), partial(_given, Itemsets)


class Parsed:
    """A caller's rules or itemsets, parsed but not yet read against the items of any data.

    `added`, `computed` and `origin` are those that their `Patterns` will have.
    """

    def __init__(
        self, given: Any, kind: type[PatternTable], options: ReadOptions = _DEFAULTS, job: Job | None = None
    ) -> None:
        noun = f"{kind._NOUN}s"
        if isinstance(given, PatternTable):
            raise InputError(f"this call takes {noun}, but it was given {given._NOUN}s.")
        try:
            source = given if isinstance(given, Source) else opened(given, options, noun, job)
            self._parse(source, kind)
        except UnicodeEncodeError as error:
            text = excerpt(error.object)
            raise InputError(f"{text} is not valid Unicode. Decode it with the right encoding.") from None
        if isinstance(given, str | os.PathLike) and "n" in self._measured:
            note_result(given)

    def _parse(self, source: Source, kind: type[PatternTable]) -> None:
        self._source, self._kind, self._place = source, kind, source.cells.place
        table, header, n_sides = source.cells.table, source.header, len(kind._SIDES)
        names = _item_columns(source, kind) if source.rows is None else []
        columns = [source.objects.get(name, table[name]) for name in names] or [source.rows]
        printed = sides.printed_by_a_tool(source.rows, n_sides, self._place)
        self._sides, self._place = printed or (sides.of_columns(columns, n_sides, self._place), self._place)
        # Another tool's table has measures, but not rulewood's counts.
        present = set(map(folded, table.column_names))
        self._is_foreign = bool(printed) or ("support" in present and "n" not in present)
        self._measured, own = _sorted_columns(table, kind, names, is_foreign=self._is_foreign)
        self._labels = self._take_labels(own) if "n" in self._measured else None
        self.computed = frozenset(own.keys() & (header.computed or ()))
        if header.computed is None and "n" in self._measured:
            self.computed = computed_columns(own)
        self.added = _typed(source, own, self.computed)
        groups = tuple(name for name in header.origin.group_columns if name in own)
        has_counts = bool(self._measured) or self._is_foreign
        self.origin = replace(header.origin, group_columns=groups, came_with_counts=has_counts)

    def _take_labels(self, own: dict[str, str]) -> pa.Array | None:
        """The label of each item in turn, side after side; if columns among `own` hold just that."""
        if not own.keys() >= {*self._kind._LABELS}:
            return None
        labels = []
        for name, side in zip(self._kind._LABELS, self._sides, strict=True):
            lists = _converted(plain(self._source.cells.table[name]), pa.list_(pa.string()), self._place)
            if not is_list(lists.type) or not np.array_equal(list_offsets(lists), side.sets.offsets):
                return None
            labels.append(exact_text(lists.flatten()))
        for name in self._kind._LABELS:
            del own[name]
        return pa.chunked_array(labels)

    def patterns(self, db: Countable | None = None) -> Patterns:
        """The items of `db`, on which they will be counted, settle what their text leaves open."""
        source, kind, given = self._source, self._kind, self._sides
        if db is None or db._vocabulary.catalogue.absent is None:
            for error in (error for side in given for error in side.negations):
                raise error
        if db is not None:
            given = [sides.rejoined(side, db._vocabulary, self._place, self._is_foreign) for side in given]
            if (
                source.is_text
                and not self._is_foreign
                and not pc.match_substring(source.rows, "{").true_count
            ):
                sides.refuse_foreign_text(given, db._vocabulary, self._place)
        vocabulary, sets = sides.checked(given, self._place)
        if source.header.types.get(kind._SIDES[0]) == pa.int64():
            vocabulary = vocabulary.typed_like(Vocabulary(pa.array([], pa.int64())))
        if db is None and "n" in self._measured:
            vocabulary = source.header.describe(vocabulary, self._labels_of(vocabulary))
        measures = (
            name for name in self._measured if name in kind._MEASURES and name not in kind._USUAL_COLUMNS
        )
        return Patterns(vocabulary, sets, self.added, tuple(measures), self.origin, self.computed)

    def _labels_of(self, vocabulary: Vocabulary) -> pa.Array | None:
        if self._labels is None:
            return None
        codes = np.concatenate([side.coded_by(vocabulary).codes for side in self._sides])
        mentions = np.zeros(len(vocabulary) + 1, np.int64)  # The extra last place is for blank items.
        mentions[codes] = np.arange(len(codes))
        return plain(self._labels.take(mentions[:-1]))

    def as_rules(self) -> Rules:
        """With the counts that came with them."""
        patterns, (both, x, y, n) = self.patterns(), self._counts(RULE_COUNTS, "assess")
        self._refuse(both > x, "count is more than antecedent_count")
        self._refuse(both > y, "count is more than consequent_count")
        self._refuse((x > n) | (y - both > n - x), "more than n transactions hold one side or the other")
        return Rules._from_counts(patterns, both, x, y, n)

    def as_itemsets(self) -> Itemsets:
        """With the counts that came with them, and with the measures that these cannot give."""
        patterns, (count, n) = self.patterns(), self._counts(("count", "n"), "assess_itemsets")
        self._refuse(count > n, "count is more than n")
        table = Itemsets._of(patterns, {"count": count, "n": n})
        if ITEM_COUNTS in self._measured:
            lists = plain(self._measured[ITEM_COUNTS])
            lists = (
                lists if is_list(lists.type) else parsed(exact_text(lists), "itemset", self._place).flatten()
            )
            items = self._sides[0].coded_by(patterns.vocabulary)
            self._refuse(
                np.diff(list_offsets(lists)) != items.sizes, f"{ITEM_COUNTS} must have one count per item"
            )
            rows = items.owners()
            listed = _whole_numbers(lists.flatten(), ITEM_COUNTS, lambda at: self._place(rows[at]), None)
            impossible = np.bincount(rows[(listed < count[rows]) | (listed > n[rows])]) > 0
            self._refuse(impossible, f"{ITEM_COUNTS} must lie between count and n")
            if table._take_item_counts(items.codes, listed):
                return table
        stated = {
            name: self._floats(name)
            for name in self._measured
            if name in Itemsets._MEASURES and name != "support"
        }
        with np.errstate(invalid="ignore"):
            table._given_measures = {"lift": np.full(len(n), np.nan), **stated, "support": count / n}
        return table

    def _counts(self, names: Sequence[str], counter: str) -> list[Counts]:
        if missing := [name for name in names if name not in self._measured]:
            raise InputError(
                f"the table lacks its counts ({', '.join(missing)}), so it cannot be read back. "
                f"Count it on transactions instead, with {counter}."
            )
        return [
            _whole_numbers(plain(self._measured[name]), name, self._place, self._source.cells.sep)
            for name in names
        ]

    def _floats(self, name: str) -> Floats:
        column = plain(self._measured[name])
        column = pc.replace_substring(column, ",", ".") if self._source.cells.sep == ";" else column
        try:
            return np.asarray(column.cast(pa.float64()).fill_null(np.nan))
        except pa.ArrowException as error:
            raise InputError(
                f"the column {name!r} must hold numbers ({error}). Correct or remove it."
            ) from None

    def _refuse(self, is_wrong: Bools, reason: str) -> None:
        if is_wrong.any():
            raise InputError(
                f"{self._place(int(is_wrong.argmax()))}: the counts are inconsistent: {reason}. "
                "Correct them, or assess the table to count it anew."
            )


def _whole_numbers(column: pa.Array, name: str, place: Place, sep: str | None) -> Counts:
    with suppress(pa.ArrowException):
        if (numbers := np.asarray(column.cast(pa.int64()).fill_null(-1))).min(initial=0) >= 0:
            return numbers
    # A spreadsheet writes 1200 as `1,200` or `1200.0`. But `1.200` is left to be refused.
    point, comma = (",", ".") if sep == ";" else (".", ",")
    texts = exact_text(column).fill_null("")
    digits = pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), f"[{point}]00?$", "")
    digits = pc.replace_substring_regex(digits, rf"[{comma}'\pZ](\d{{3}})\b", r"\1")
    if (row := pc.index(pc.match_substring_regex(digits, r"^\d{1,18}$"), False).as_py()) < 0:
        return np.asarray(digits.cast(pa.int64()))
    raise InputError(
        f"{place(row)}: {name} is {excerpt(texts[row].as_py())}, but a count is a whole number of at least "
        "0. Correct it, or assess the table to count it anew."
    )


def _item_columns(source: Source, kind: type[PatternTable]) -> list[str]:
    names = source.cells.table.column_names
    present = set(map(folded, names))
    for layout in sources.LAYOUTS[kind._NOUN]:
        found = [next((name for name in spellings if name in present), None) for spellings in layout]
        if all(found):
            return [find_column(names, name, place=source.name) for name in found]
    wanted = "'antecedent' and 'consequent', or one called 'rule'" if kind is Rules else "'items'"
    near = [name for side in kind._SIDES if side not in present for name in near_matches(side, names)[:1]]
    raise InputError(
        f"{source.name} has the columns {', '.join(names[:20]) or '(none)'}, but {kind._NOUN}s are read "
        f"from {wanted}. Rename {' and '.join(map(repr, near)) or 'the columns that hold them'}."
    )


def _sorted_columns(
    table: pa.Table, kind: type[PatternTable], item_columns: Collection[str], *, is_foreign: bool
) -> tuple[dict[str, pa.ChunkedArray], dict[str, str]]:
    """The counts and measures; and the user's own columns, each from its new name to its name in `table`.

    Another tool's measures are in neither. Nor are row numbers, and empty columns with no name.
    """
    reserved = {*kind._USUAL_COLUMNS, *kind._MEASURES, ITEM_COUNTS}
    foreign = {*map(_letters, reserved), *_FOREIGN_MEASURES} if is_foreign else ()
    usual = {_letters(name): name for name in kind._USUAL_COLUMNS}
    measured, own = {}, {}
    for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if name in item_columns:
            continue
        key = usual.get(_letters(name), folded(name))
        if key == ITEM_COUNTS or (key in reserved and _holds_numbers(column)):
            measured[key] = table[find_column(table.column_names, name)]
        elif not (_is_filler(at, name, column) or (_letters(name) in foreign and _holds_numbers(column))):
            new_name = f"{name}_given" if name in reserved else name
            if new_name in own:
                raise InputError(f"two columns are called {new_name!r}. Rename one of them.")
            own[new_name] = name
    return measured, own


def _letters(name: str) -> str:
    return re.sub(r"[\s_.]", "", name).lower()


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    """Judged by the first rows; a single number among them is enough."""
    first = plain(column[:100])
    if not is_text(first.type):
        return is_number(first.type) or first.null_count == len(first)
    cells = [cell.strip()[:100] for cell in first.to_pylist() if cell is not None]
    return not cells or any(map(_ANY_NUMBER.fullmatch, cells))


def _is_filler(at: int, name: str, column: pa.ChunkedArray) -> bool:
    if at == 0 and name in _ROW_NAMES and all_match(exact_text(column[:100]), r"^\s*\[?\d+\]?\s*$"):
        return True
    return name in ("", f"column_{at + 1}") and all_match(exact_text(column), r"^\s*(=>)?\s*$")


def _typed(source: Source, own: Mapping[str, str], computed: Collection[str]) -> dict[str, pa.Array]:
    """The user's columns. Text gets the type that the header states, or else one that loses nothing."""
    cells, columns = source.cells, {}
    for name, given in own.items():
        column = plain(cells.table[given])
        if cells.sep is not None:
            name, column = without_formula_guard(name).as_py(), without_formula_guard(column)
        if name in source.header.types:
            column = _converted(column, source.header.types[name], cells.place)
        elif cells.untyped and name in computed and name == "partition":
            column = _converted(column, pa.list_(pa.list_(pa.string())), cells.place)
        elif cells.untyped:
            column = _guessed(column, cells)
        if name in computed and name not in _NOT_FLOATS:  # JSON and sheets have an empty cell for NaN.
            column = pa.nulls(len(column), pa.float64()) if column.null_count == len(column) else column
            column = column.fill_null(np.nan) if pa.types.is_floating(column.type) else column
        columns[name] = column
    return columns


def _guessed(texts: pa.Array, cells: Cells) -> pa.Array:
    values = pc.utf8_trim_whitespace(texts)
    values = pc.if_else(pc.equal(values, ""), None, values)
    if cells.sep == ";" and not pc.match_substring(values, ".").true_count:
        values = pc.replace_substring(values, ",", ".")
    for kind, pattern in _PLAIN_SPELLINGS.items() if values.null_count < len(values) else ():
        if all_match(values, f"^({pattern})$"):
            converted = _converted(values, kind, cells.place)
            return converted if converted.type == kind else texts
    return texts


def _converted(column: pa.Array, kind: pa.DataType, place: Place) -> pa.Array:
    """Of that type, unless someone has since put other values in the column."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, InputError):
        if not (is_list(kind) and is_text(column.type)):
            return column.cast(kind)
        lists = (
            parsed(column, "partition", place)
            if is_list(kind.value_type)
            else parsed(column, "itemset", place).flatten()
        )
        offsets = list_offsets(lists).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, lists.flatten(), mask=column.is_null()).cast(kind)
    return column
