"""What a stored table holds besides its visible columns: a header with the version, and hidden columns."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.patterns import MARKS, Origin, ResultTable, Search, Table, computed_columns
from rulewood._runtime.arrays import Bools
from rulewood._runtime.errors import InputError
from rulewood._transactions.vocabulary import Vocabulary

VERSION = 3
# Names the header in Arrow's and Parquet's metadata, in a JSON object, and among the sheets of a workbook.
HEADER_KEY = "rulewood"
ITEM_COUNTS = "item_counts"

# A file may be edited, so its counts are never taken for those of any transactions. A pickle's are.
_IN_FILES = ("group_columns", "mined_on", "search", "settings", "remark")
_IN_PICKLES = ("counted_on", "grouped_on", "context", "sorted_by", "n_transactions", "came_with_counts")


@dataclass(frozen=True)
class TableHeader:
    """`types` has the type of the items, under the name of the first side, and of each added column."""

    origin: Origin = field(default_factory=Origin)
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    computed: frozenset[str] | None = None  # None where a source does not say
    marked: Mapping[str, list[str]] | None = None  # the items that have each of the `MARKS`; likewise
    table: str | None = None  # "rules", "itemsets" or "segments"

    def marks(self, vocabulary: Vocabulary) -> dict[str, Bools]:
        """The flags of these items. Where a source does not say, `!milk` is taken for an absence."""
        if self.marked is None:
            absent = np.asarray(pc.starts_with(vocabulary.texts, "!"))
            return {"absent": absent} if absent.any() else {}
        return {
            mark: np.asarray(pc.is_in(vocabulary.texts, pa.array(items, pa.string())))
            for mark, items in self.marked.items()
        }


def header_text(table: ResultTable, *, for_pickle: bool = False) -> str:
    patterns = table._patterns
    vocabulary, origin = patterns.vocabulary, asdict(patterns.origin)
    marked = {}
    for mark in MARKS:
        if (flags := getattr(vocabulary.catalogue, mark)) is not None:
            marked[mark] = vocabulary.texts.filter(flags & patterns.uses()).to_pylist()
    columns = {**dict.fromkeys(table._SIDES[:1], vocabulary.labels), **patterns.added}
    fields = {
        "version": VERSION,
        "table": table._NOUN + "s",
        **{name: origin[name] for name in (*_IN_FILES, *(_IN_PICKLES if for_pickle else ()))},
        "computed": sorted(patterns.computed),
        "marked": marked,
        "types": {name: str(getattr(column, "dictionary", column).type) for name, column in columns.items()},
    }
    return json.dumps(
        fields, default=lambda value: value.item() if isinstance(value, np.generic) else str(value)
    )


def parsed_header(header: Any, source: str, *, of_pickle: bool = False) -> TableHeader:
    """From its JSON text, or from what that decodes to."""
    try:
        fields = json.loads(header) if isinstance(header, str | bytes) else header
        version = fields["version"]
        if 1 <= version <= VERSION:
            return _header(fields if version > 1 else _upgraded(fields), _IN_PICKLES if of_pickle else ())
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(f"{source}: its {HEADER_KEY!r} header is damaged. Write the file again.") from None
    raise InputError(
        f"{source} has format version {version}, but this rulewood reads up to version {VERSION}. "
        "Upgrade rulewood to read it."
    )


def stored_columns(
    table: Table, sides: Mapping[str, pa.Array] | None = None, *, for_sheet: bool = False
) -> pa.Table:
    """The columns that a file gets; `sides` stand in for the lists of items."""
    if isinstance(table, pa.Table):
        return table
    sides = sides or {}
    columns = {name: sides[name] if name in sides else table._arrow_column(name) for name in table.columns}
    # Segments are read back only from JSON, so a spreadsheet is spared their definitions.
    return pa.table(columns if for_sheet and not table._SIDES else {**columns, **table._file_only_columns()})


def without_unused_values(rows: pa.Table) -> pa.Table:
    """A dictionary keeps the values of rows that were left out, and Arrow would store it whole."""
    for at, column in enumerate(rows.columns):
        if pa.types.is_dictionary(column.type):
            column = column.combine_chunks()
            used = column.indices.unique().drop_null().sort()
            indices = pc.index_in(column.indices, used).cast(column.type.index_type)
            cells = pa.DictionaryArray.from_arrays(
                indices, column.dictionary.take(used), ordered=column.type.ordered
            )
            rows = rows.set_column(at, rows.field(at), cells)
    return rows


def _upgraded(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has one group column at most, and marks computed columns by their names alone."""
    groups = [] if fields["group_column"] is None else [fields["group_column"]]
    computed = list(computed_columns(fields["types"]))
    return {**fields, "group_columns": groups, "computed": computed, "settings": {}, "remark": None}


def _header(fields: dict[str, Any], trusted: tuple[str, ...]) -> TableHeader:
    groups, computed, marked = fields["group_columns"], fields["computed"], fields.get("marked")
    if marked is not None:
        marked = {mark: list(marked[mark]) for mark in MARKS if mark in marked}
    items = (item for listed in (marked or {}).values() for item in listed)
    "".join(
        [*groups, *computed, *items, fields["mined_on"] or "", fields["remark"] or ""]
    ).encode()  # all text
    origin = Origin(
        group_columns=tuple(groups),
        mined_on=fields["mined_on"],
        search=_search(fields["search"]),
        settings={**fields["settings"]},
        remark=fields["remark"] or None,
        **{name: fields[name] for name in trusted},
    )
    types = {name: kind for name, text in fields["types"].items() if (kind := _named_type(text))}
    return TableHeader(origin, types, frozenset(computed), marked, fields.get("table"))


def _search(fields: Any) -> Search | None:
    if fields is None:
        return None
    for name, value in fields.items():
        if not (type(value) is int and value >= 0) and (name, value) != ("max_consequent", None):
            raise ValueError(name)
    return Search(**fields)


def _named_type(text: str) -> pa.DataType | None:
    if zoned := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", text):
        return pa.timestamp(*zoned.groups())
    if digits := re.fullmatch(r"decimal128\((\d\d?), (\d\d?)\)", text):
        return pa.decimal128(*map(int, digits.groups()))
    if listed := re.fullmatch(r"(?:large_)?list<\w+: (.+)>", text):
        member = _named_type(listed[1])
        return member and pa.list_(member)
    try:
        return pa.type_for_alias(text)
    except ValueError:
        return None
