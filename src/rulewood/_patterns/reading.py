"""Rules and itemsets from every form in which a caller may give them."""

import os
from dataclasses import replace
from typing import Any

from rulewood._patterns.itemsets import Itemsets
from rulewood._patterns.patterns import Patterns
from rulewood._patterns.rules import Rules
from rulewood._patterns.sides import checked_patterns, side_of_column, sides_of_objects
from rulewood._runtime.arrays import contiguous
from rulewood._tables import ReadOptions, is_frame, read_cells, read_lines


def given_rules(source: Any) -> Patterns:
    return _given(source, Rules)


def given_itemsets(source: Any) -> Patterns:
    return _given(source, Itemsets)


def _given(source: Any, kind: Any) -> Patterns:
    if isinstance(source, kind):
        return source._patterns
    place = "row {}".format
    is_path = isinstance(source, str | os.PathLike) and os.path.exists(source)
    if is_path and str(source).endswith(".txt"):
        source = list(filter(None, read_lines(source, ReadOptions())))
    elif is_path or is_frame(source):
        table = read_cells(source, ReadOptions()).table
        patterns = checked_patterns([side_of_column(table[name], place) for name in kind._SIDES], place)
        return replace(patterns, added={name: contiguous(table[name]) for name in table.column_names})
    rows = [source] if isinstance(source, str) else list(source)
    return checked_patterns(sides_of_objects(rows, len(kind._SIDES), place), place)
