"""Rules and itemsets from every form in which a caller may give them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import Cells, ReadOptions, find_column
from rulewood._io.cells import folded
from rulewood._io.files import note_result
from rulewood._results.base import PatternTable
from rulewood._results.header import TableHeader
from rulewood._results.notation import Place, excerpt
from rulewood._results.patterns import Origin, Patterns, computed_columns, described
from rulewood._results.read import sources
from rulewood._results.read.columns import (
    is_foreign,
    itemsets_with_counts,
    label_lists,
    rules_with_counts,
    sorted_columns,
    typed_columns,
)
from rulewood._results.read.items import (
    Side,
    checked_patterns,
    printed_sides,
    refuse_foreign_text,
    rejoined,
    sides_of,
)
from rulewood._results.read.sources import Listed, Tabled, opened
from rulewood._results.tables import Itemsets, Rules, SegmentTable
from rulewood._runtime.errors import InputError, near_matches
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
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
