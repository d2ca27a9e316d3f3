"""The header that files and pickles store beside a table's columns, and the pickles themselves."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.base import PatternTable
from rulewood._results.notation import list_offsets
from rulewood._results.patterns import MARKS, Origin, Patterns, Search, computed_columns, described
from rulewood._runtime.arrays import contiguous
from rulewood._runtime.errors import InputError
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary

VERSION = 3
# Names the header in Arrow's and Parquet's metadata, in a JSON object, and among the sheets of a workbook.
HEADER_KEY = "rulewood"

# A file may be edited, so its counts are never taken for those of any transactions. A pickle's are.
_IN_FILES = ("group_columns", "mined_on", "search", "settings", "remark")
_IN_PICKLES = (
    *_IN_FILES,
    "counted_on",
    "grouped_on",
    "context",
    "sorted_by",
    "n_transactions",
    "came_with_counts",
)


@dataclass(frozen=True)
class TableHeader:
    """`types` has the type of the items, under the name of the first side, and of each added column."""

    origin: Origin = field(default_factory=Origin)
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    computed: frozenset[str] | None = None  # None where a source does not say
    marked: Mapping[str, list[str]] | None = None  # the items that have each of the `MARKS`; likewise
    table: str | None = None  # "rules", "itemsets" or "segments"

    def describe(self, vocabulary: Vocabulary, labels: pa.Array | None) -> Vocabulary:
        """With these labels, and the marks. Where a source does not say, `!milk` is taken for an absence."""
        texts, marked = vocabulary.texts, (self.marked or {}).items()
        marks = {mark: np.asarray(pc.is_in(texts, pa.array(items, pa.string()))) for mark, items in marked}
        if self.marked is None and (absent := pc.starts_with(texts, "!")).true_count:
            marks["absent"] = np.asarray(absent)
        return described(vocabulary, labels, marks)


def header_text(table: PatternTable, of_origin: tuple[str, ...] = _IN_FILES) -> str:
    patterns = table._patterns
    vocabulary, origin = patterns.vocabulary, asdict(patterns.origin)
    columns = {**dict.fromkeys(table._SIDES[:1], vocabulary.labels), **patterns.added}
    fields = {
        "version": VERSION,
        "table": table._NOUN + "s",
        **{name: origin[name] for name in of_origin},
        "computed": sorted(patterns.computed),
        "marked": {
            mark: vocabulary.texts.filter(flags & patterns.uses()).to_pylist()
            for mark, flags in vocabulary.catalogue.flags.items()
            if mark in MARKS
        },
        "types": {name: str(getattr(column, "dictionary", column).type) for name, column in columns.items()},
    }
    return json.dumps(fields, default=lambda each: each.item() if isinstance(each, np.generic) else str(each))


def parsed_header(header: Any, source: str, of_origin: tuple[str, ...] = _IN_FILES) -> TableHeader:
    """From its JSON text, or from what that decodes to."""
    try:
        fields = json.loads(header) if isinstance(header, str | bytes) else header
        if 1 <= (version := fields["version"]) <= VERSION:
            return _checked(fields, of_origin)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(f"{source}: its {HEADER_KEY!r} header is damaged. Write the file again.") from None
    raise InputError(
        f"{source} has format version {version}, but this rulewood reads up to version {VERSION}. "
        "Upgrade rulewood to read it."
    )


def _checked(fields: dict[str, Any], of_origin: tuple[str, ...]) -> TableHeader:
    if fields["version"] == 1:  # It has one group column at most, and does not list the computed ones.
        groups = [] if fields["group_column"] is None else [fields["group_column"]]
        computed = computed_columns(fields["types"])
        fields = {**fields, "group_columns": groups, "computed": computed, "settings": {}, "remark": None}
    if (marked := fields.get("marked")) is not None:
        marked = {mark: list(marked[mark]) for mark in MARKS if mark in marked}
    texts = [*fields["group_columns"], *fields["computed"], fields["mined_on"] or "", fields["remark"] or ""]
    "".join([*texts, *map("".join, (marked or {}).values())]).encode()  # raises unless all are valid text
    origin = {name: fields[name] for name in of_origin}
    origin.update(group_columns=tuple(origin["group_columns"]), settings={**origin["settings"]})
    if (search := origin["search"]) is not None:
        for name, value in search.items():
            if not (type(value) is int and value >= 0) and (name, value) != ("max_consequent", None):
                raise ValueError(name)
        origin["search"] = Search(**search)
    types = {name: kind for name, text in fields["types"].items() if (kind := _named_type(text))}
    return TableHeader(Origin(**origin), types, frozenset(fields["computed"]), marked, fields.get("table"))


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


def without_unused_values(rows: pa.Table) -> pa.Table:
    """A dictionary keeps the values of rows that were left out, and Arrow would store it whole."""
    for at, column in enumerate(rows.columns):
        if pa.types.is_dictionary(kind := column.type):
            column = column.combine_chunks()
            used = column.indices.unique().drop_null().sort()
            indices = pc.index_in(column.indices, used).cast(kind.index_type)
            cells = pa.DictionaryArray.from_arrays(
                indices, column.dictionary.take(used), ordered=kind.ordered
            )
            rows = rows.set_column(at, rows.field(at), cells)
    return rows


def pickled(table: PatternTable) -> bytes:
    """Two Arrow streams: the rows, under the header and less the measures that counts give; and the items."""
    table = table._compacted()
    patterns, vocabulary = table._patterns, table._patterns.vocabulary
    coded = (pa.LargeListArray.from_arrays(side.offsets, side.codes) for side in patterns.sides)
    counts = {name: table[name] for name, values in table._counts.items() if values.strides != (0,)}
    shared = {name: int(values[:1].sum()) for name, values in table._counts.items() if name not in counts}
    layout = {"measures": patterns.measures, "counts": list(counts), "shared": shared}
    rows = pa.table(
        {**dict(zip(table._SIDES, coded, strict=True)), **counts, **patterns.added, **table._given_measures},
        metadata={HEADER_KEY: header_text(table, _IN_PICKLES), "layout": json.dumps(layout)},
    )
    known = {"item": vocabulary.labels, "count": table._item_counts, "label": vocabulary.catalogue.labels}
    items = pa.table({name: cells for name, cells in known.items() if cells is not None})
    sink = pa.BufferOutputStream()
    for part in (without_unused_values(rows), items):
        with pa.ipc.new_stream(sink, part.schema) as writer:
            writer.write_table(part)
    return bytes(sink.getvalue())


def unpickled(kind: type[PatternTable], state: bytes) -> PatternTable:
    source = pa.BufferReader(state)
    metadata = (stream := pa.ipc.open_stream(source)).schema.metadata
    header = parsed_header(metadata[HEADER_KEY.encode()], "this pickle", _IN_PICKLES)
    layout = json.loads(metadata[b"layout"])
    rows, items = (
        {name: contiguous(part[name]) for name in part.column_names}
        for part in (stream.read_all(), pa.ipc.open_stream(source).read_all())
    )
    sides = tuple(Sets(list_offsets(side), np.asarray(side.flatten())) for side in map(rows.pop, kind._SIDES))
    counts = {name: np.asarray(rows.pop(name)) for name in layout["counts"]} | layout["shared"]
    measures = {name: np.asarray(rows.pop(name)) for name in kind._MEASURES if name in rows}
    vocabulary = header.describe(Vocabulary(items["item"]), items.get("label"))
    computed = header.computed or frozenset()
    patterns = Patterns(vocabulary, sides, rows, tuple(layout["measures"]), header.origin, computed)
    table = kind._of(patterns, counts)._with(patterns)
    table._item_counts = np.asarray(items["count"]) if "count" in items else None
    table._given_measures = measures
    return table
