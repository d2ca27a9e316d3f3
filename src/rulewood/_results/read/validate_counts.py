"""The counts of a table that is read back, checked to be ones that some transactions could give."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import Cells
from rulewood._results.export.file_metadata import ITEM_COUNTS
from rulewood._results.export.format_cells import exact_text, plain
from rulewood._results.itemsets import Itemsets
from rulewood._results.notation import excerpt, is_list, list_offsets, parsed
from rulewood._results.patterns import Patterns
from rulewood._results.read.parse_items import Side
from rulewood._results.rules import Rules
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.errors import InputError, by_interface
from rulewood._transactions.sets import Sets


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
        mend = by_interface(f"{counter}(db, source)", "rulewood assess DATA RULES -o FILE")
        raise InputError(
            f"the table lacks its counts ({', '.join(missing)}), so it cannot be read back. "
            f"Count it on transactions instead, with {mend}."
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
