"""What a written table holds besides its visible columns: item counts, and a header with the version."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa

from rulewood._results.patterns import Origin, Search, computed_columns
from rulewood._results.protocol import ResultTable, Table
from rulewood._runtime.errors import InputError

VERSION = 2
# Names the header in Parquet's metadata, in a JSON object, and among the sheets of a workbook.
HEADER_KEY = "rulewood"
ITEM_COUNTS = "item_counts"

_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Header:
    """`types` has the type of the items, under the name of the first side, and of each added column."""

    origin: Origin = field(default_factory=Origin)
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    computed: frozenset[str] | None = None  # None where a source does not say


def header_text(table: ResultTable) -> str:
    patterns = table._patterns
    columns = {table._SIDES[0]: patterns.vocabulary.labels, **patterns.added}
    origin = asdict(patterns.origin)
    # A file may be edited, so its counts are never taken for those of any transactions.
    origin = {name: origin[name] for name in ("group_columns", "mined_on", "search", "settings", "remark")}
    types = {name: str(getattr(column, "dictionary", column).type) for name, column in columns.items()}
    about = {"version": VERSION, "table": type(table).__name__.lower(), **origin}
    return json.dumps({**about, "computed": sorted(patterns.computed), "types": types}, default=str)


def parsed_header(header: Any, source: str) -> Header:
    """From its JSON text, or from what that decodes to."""
    try:
        fields = json.loads(header) if isinstance(header, str | bytes) else header
        version = fields["version"]
        if 1 <= version <= VERSION:
            return _header(fields if version > 1 else _upgraded(fields))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(f"{source}: its {HEADER_KEY!r} header is damaged. Write the file again.") from None
    raise InputError(
        f"{source} has format version {version}, but this rulewood reads up to version {VERSION}. "
        "Upgrade rulewood to read it."
    )


def _upgraded(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has one group column at most, and marks computed columns by their names alone."""
    groups = [] if fields["group_column"] is None else [fields["group_column"]]
    computed = list(computed_columns(fields["types"]))
    return {**fields, "group_columns": groups, "computed": computed, "settings": {}, "remark": None}


def _header(fields: dict[str, Any]) -> Header:
    groups, computed = fields["group_columns"], fields["computed"]
    texts = [*groups, *computed, fields["mined_on"] or "", fields["remark"] or ""]
    "".join(texts).encode()  # raises unless all are text
    origin = Origin(
        group_columns=tuple(groups),
        mined_on=fields["mined_on"],
        search=_search(fields["search"]),
        settings={**fields["settings"]},
        remark=fields["remark"] or None,
    )
    types = {name: kind for name, text in fields["types"].items() if (kind := _named_type(text))}
    return Header(origin, types, frozenset(computed))


def parts_of(table: Table) -> Iterator[Table]:
    """At least one, and each small enough to turn into text at once."""
    return (table[start : start + _ROWS_AT_ONCE] for start in range(0, max(len(table), 1), _ROWS_AT_ONCE))


def stored_columns(table: Table, sides: Mapping[str, pa.Array] | None = None) -> pa.Table:
    """The columns that a file gets; `sides` stand in for the lists of items."""
    if isinstance(table, pa.Table):
        return table
    sides = sides or {}
    columns = {name: sides[name] if name in sides else table._arrow_column(name) for name in table.columns}
    return pa.table({**columns, **table._file_only_columns()})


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
