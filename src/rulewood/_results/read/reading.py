"""Rules and itemsets from every form in which a caller may give them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._export.format_cells import exact_text
from rulewood._patterns.notation import excerpt
from rulewood._patterns.patterns import Patterns, computed_columns
from rulewood._results.base import PatternTable
from rulewood._results.itemsets import Itemsets
from rulewood._results.read import sources
from rulewood._results.read.parse_items import (
    Side,
    checked_patterns,
    side_of_column,
    sides_of_objects,
    sides_of_rule_texts,
)
from rulewood._results.read.sources import Listed, Tabled, opened
from rulewood._results.read.user_columns import sorted_columns, typed_columns
from rulewood._results.read.validate_counts import itemsets_with_counts, rules_with_counts
from rulewood._results.rules import Rules
from rulewood._runtime.errors import InputError, near_matches
from rulewood._runtime.job import Job
from rulewood._tables import Cells, ReadOptions, find_column
from rulewood._tables.core.names import folded
from rulewood._transactions.vocabulary import Vocabulary

_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class _Read:
    patterns: Patterns
    sides: list[Side]  # with the items in the order in which they were given
    measured: Cells  # the counts and measures that came with them


def read_rules(
    source: Any,
    *,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """The `Rules` that `write` put in a file, or `to_arrow`, `to_pandas` or `to_polars` in a frame.

    No transactions are needed: the measures are computed anew from the columns `count`,
    `antecedent_count`, `consequent_count` and `n`, and other columns ride along. `sep`, `encoding` and
    `sheet` say how to read a text file or a workbook. `n_jobs` is the number of threads (by default, one
    for each core), and `progress` whether to show a bar (by default, on a terminal or in a notebook).

    Raises `InputError` where a count is missing or the counts of a row contradict each other. Rules
    without counts, such as those of other tools, go to `assess` as they are.
    """
    with Job("reading", n_jobs, progress) as job:
        if isinstance(source, Rules):
            return source
        read = _read(source, Rules, ReadOptions(sep, encoding, sheet), job)
    return rules_with_counts(read.patterns, read.measured)


def read_itemsets(
    source: Any,
    *,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Itemsets:
    """The `Itemsets` that `write` put in a file, or `to_arrow`, `to_pandas` or `to_polars` in a frame.

    As `read_rules`, from the columns `count` and `n`. A file also has `item_counts`, and so gives every
    measure; a frame gives those among its columns.
    """
    with Job("reading", n_jobs, progress) as job:
        if isinstance(source, Itemsets):
            return source
        read = _read(source, Itemsets, ReadOptions(sep, encoding, sheet), job)
    return itemsets_with_counts(read.patterns, read.measured, read.sides[0])


def given_rules(source: Any, options: ReadOptions = _DEFAULTS, *, job: Job | None = None) -> Patterns:
    """The rules of a table, a path, a frame, pairs or strings, without any counts that came with them."""
    return _given(source, Rules, options, job)


def given_itemsets(source: Any, options: ReadOptions = _DEFAULTS, *, job: Job | None = None) -> Patterns:
    """As `given_rules`, for itemsets."""
    return _given(source, Itemsets, options, job)


def _given(source: Any, kind: type[PatternTable], options: ReadOptions, job: Job | None) -> Patterns:
    if isinstance(source, Patterns):
        return source
    return source._patterns if isinstance(source, kind) else _read(source, kind, options, job).patterns


def _read(source: Any, kind: type[PatternTable], options: ReadOptions, job: Job | None) -> _Read:
    noun = kind.__name__.lower()
    if isinstance(source, PatternTable):
        raise InputError(f"this call takes {noun}, but it was given {type(source).__name__.lower()}.")
    try:
        rows = opened(source, options, noun, job)
        if isinstance(rows, Tabled):
            return _read_table(rows, kind)
        sides = _listed_sides(rows, len(kind._SIDES))
    except UnicodeEncodeError as error:
        raise InputError(
            f"{excerpt(error.object)} is not valid Unicode. Decode it with the right encoding."
        ) from None
    _refuse_blank_itemsets(rows, sides)
    return _Read(checked_patterns(sides, rows.place), sides, Cells(pa.table({}), rows.place))


def _listed_sides(listed: Listed, n_sides: int) -> list[Side]:
    if isinstance(listed.rows, list):
        return sides_of_objects(listed.rows, n_sides, listed.place)
    if n_sides == 1:
        return [side_of_column(listed.rows, listed.place)]
    return sides_of_rule_texts(exact_text(listed.rows), listed.place)


def _refuse_blank_itemsets(listed: Listed, sides: list[Side]) -> None:
    """The empty itemset holds in every transaction, which is not what a missing value means."""
    if len(sides) > 1:
        return
    for row in np.flatnonzero(sides[0].sets.tidied().sizes == 0).tolist():
        given = listed.rows[row] if isinstance(listed.rows, list) else listed.rows[row].as_py()
        if not (given.strip() if isinstance(given, str) else np.iterable(given)):
            raise InputError(
                f"{listed.place(row)}: the itemset is missing. Give its items, or remove the row."
            )


def _read_table(source: Tabled, kind: type[PatternTable]) -> _Read:
    cells, place = source.cells, source.cells.place
    names = _item_columns(source, kind)
    columns = [Listed(source.objects.get(name, cells.table[name]), place) for name in names]
    sides = [side for column in columns for side in _listed_sides(column, len(kind._SIDES) // len(names))]
    _refuse_blank_itemsets(columns[0], sides)
    patterns = checked_patterns(sides, place)
    if source.header.types.get(kind._SIDES[0]) == pa.int64():
        integers = Vocabulary(pa.array([], pa.int64()))
        patterns = replace(patterns, vocabulary=patterns.vocabulary.typed_like(integers))
    measured, own = sorted_columns(cells.table, kind, names)
    origin = source.header.origin
    patterns = replace(
        patterns,
        added=typed_columns(cells, own, source.header.types),
        measures=tuple(
            name for name in measured if name in kind._MEASURES and name not in kind._USUAL_COLUMNS
        ),
        origin=replace(origin, group_columns=tuple(name for name in origin.group_columns if name in own)),
        computed=computed_columns(own),
    )
    counts = pa.table({name: cells.table[given] for name, given in measured.items()})
    return _Read(patterns, sides, replace(cells, table=counts))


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
