"""Files that name and type their own columns: Parquet, JSON Lines and ARFF."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import spellings
from rulewood._io.cells import Cells, Numbered, Picked, Place, Request, Task, folded, stand_in_name
from rulewood._io.column_types import type_columns
from rulewood._io.files import OpenFile
from rulewood._io.frames import BATCH_ROWS, column_name, column_to_arrow, is_stored_index, with_plain_text
from rulewood._io.numbering import clean_text, distinct, values_of
from rulewood._io.printed_lists import QUOTED
from rulewood._io.spellings import DATE, POINT, cast_if_plain, fit, plain_dates, plain_kinds
from rulewood._io.tokenize import TextBlock, TextFile
from rulewood._runtime.arrays import columns_by_name
from rulewood._runtime.errors import InputError, option, warn

# Arrow recurses through nested values without a limit.
_MOST_BRACKETS = 500
# Some 50 MB are held while a named key is sought, so that a misspelt one is refused in bounded memory.
_SEARCHED_BLOCKS = 24
# Marks a column that mixes numbers with text, such as "inf" or "n/a". It is typed as in a CSV file.
_MIXED = pa.large_string()

_CELLS_AT_ONCE = 1 << 22
_MOST_ROWS_AT_ONCE = 1 << 15
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({QUOTED}|[^\s{{]++)\s*(\{{.*\}}|\w+)\s*(.*)")
_BEFORE_COMMENT = re.compile(rf"""(?:[^%'"]++|{QUOTED}|['"])*+""")
_NUMERIC = ("numeric", "real", "integer")
_BETWEEN_VALUES = re.compile(rf"({QUOTED})|\s*,\s*|\s+")
_FIRST_COMMA = re.compile(rf"""(?:[^,'"]++|{QUOTED})*+,""")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity|nan))"
# Java's letters for the parts of a date, longest first, as `strptime` has them.
_DATE_LETTERS = {"yyy": "%Y", "yy": "%y", "y": "%Y", "MMM": "%b", "M": "%m", "d": "%d", "H": "%H", "h": "%I"}
_DATE_LETTERS |= {"m": "%M", "s": "%S", "S": "%f", "a": "%p", "E": "%a", "z": "%z", "Z": "%z", "X": "%z"}


def parquet_tasks(file: OpenFile, request: Request) -> Iterator[Task]:
    request.options.refuse_line_options(f"the Parquet file {file.name}")
    content = None if file.on_disk else pa.py_buffer(file.read())
    with _parquet_reader(file.name, content) as parquet:
        metadata, stored = parquet.metadata, parquet.schema_arrow.names
    names = [name for name in stored if not is_stored_index(name) or name in (request.columns or ())]
    picked = [(name, names[position]) for name, position in request.pick(names, file.name)]
    leaves = {metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)}
    encoded = [source for name, source in picked if name in request.encoded and source in leaves]
    sources = list(dict.fromkeys(source for _, source in picked))
    # A reader cannot be shared between threads, so each task opens its own.
    reader = partial(_parquet_reader, file.name, content, metadata=metadata, read_dictionary=encoded)

    def as_cells(table: pa.Table | pa.RecordBatch, first: int) -> Cells:
        columns = [with_plain_text(table[source]) for _, source in picked]
        table = pa.Table.from_arrays(columns, [name for name, _ in picked], metadata=table.schema.metadata)
        return Cells(table, Numbered(f"{file.name}, row", first))

    def read(groups: list[int], first: int) -> Cells:
        with reader() as parquet:
            return as_cells(parquet.read_row_groups(groups, sources, use_threads=False), first)

    first = 1
    for groups, n_rows in _runs_of_groups(metadata):
        if n_rows <= 4 * BATCH_ROWS:
            yield partial(read, groups, first)
            first += n_rows
            continue
        # A row group too large to hold at once can only be read in order.
        with reader(buffer_size=1 << 20) as parquet:
            for batch in parquet.iter_batches(BATCH_ROWS, groups, sources):
                yield partial(as_cells, batch, first)
                first += len(batch)


def _runs_of_groups(metadata: Any) -> Iterator[tuple[list[int], int]]:
    """Row groups in runs that are worth a task, with their rows. A file without any gives one empty run."""
    groups, rows = [], 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        rows += metadata.row_group(group).num_rows
        if rows >= BATCH_ROWS // 2:
            yield groups, rows
            groups, rows = [], 0
    if groups or not metadata.num_row_groups:
        yield groups, rows


@contextmanager
def _parquet_reader(path: str, content: pa.Buffer | None, **options: Any) -> Iterator[Any]:
    import pyarrow.parquet as pq

    try:
        # pyarrow would take a path for a URI.
        with pa.OSFile(path) if content is None else pa.BufferReader(content) as source:
            # In nanoseconds, Spark's times would wrap round in the year 2262.
            yield pq.ParquetFile(source, pre_buffer=False, coerce_int96_timestamp_unit="us", **options)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path}: this is not a Parquet file, or it is cut off or damaged ({error})."
        ) from None


def json_lines_tasks(file: OpenFile, request: Request) -> Iterator[Task]:
    """A key that a line leaves out is null there. Named columns must occur within the first blocks."""
    request.options.refuse_no_header(f"the JSON Lines file {file.name}")
    blocks = TextFile(file, request.options).line_blocks()
    named = {*map(folded, request.columns or ())}
    first, names, where = list[Cells](), list[str](), file.name
    for block in blocks:
        first.append(_parsed(block))
        names = list(dict.fromkeys([*names, *first[-1].table.column_names]))
        if request.columns is not None and named <= {*map(folded, names)}:
            break
        if named and len(first) == _SEARCHED_BLOCKS and not block.last:
            where = f"the first {sum(len(cells.table) for cells in first):,} records of {file.name}"
            break
    if not any(len(cells.table) for cells in first):  # Spark writes parts without rows
        names = list(request.columns or ())
    picked = [(name, names[position]) for name, position in request.pick(names, where)]
    for name, key in () if request.options.date_format else picked:
        if name not in request.labels and key in first[0].table.column_names:
            _warn_of_text_dates(first[0].table[key], name, first[0].place)
    for cells in first:
        yield partial(_picked, cells, picked, request)
    for block in blocks:
        yield partial(lambda block: _picked(_parsed(block), picked, request), block)


def _picked(cells: Cells, picked: list[tuple[str, str]], request: Request) -> Cells:
    stored = columns_by_name(cells.table)
    columns = []
    for name, key in picked:
        column = stored.get(key, pa.chunked_array([pa.nulls(len(cells.table))]))
        if column.type == _MIXED:
            text = pa.table({name: column.cast(pa.string())})
            untyped = Cells(text, cells.place, name not in request.labels, ",")
            column = type_columns(untyped, request.options)[0]
        elif column.type == pa.string() and name not in request.labels:  # JSON writes dates as text
            values, codes = distinct(column)
            column = values_of(cast_if_plain(clean_text(values), DATE), codes)
        columns.append(column)
    return Cells(pa.Table.from_arrays(columns, [name for name, _ in picked]), cells.place)


def _warn_of_text_dates(column: pa.ChunkedArray, name: str, place: Place) -> None:
    """This format is typed batch by batch, where day and month cannot be told apart safely."""
    if column.type != pa.string() or not len(cells := column[:50].combine_chunks().drop_null()):
        return
    kinds, codes = spellings.Speller().kinds(cells)
    shared = np.bitwise_and.reduce(kinds[codes])
    patterns = [
        option("date_format", pattern) for bit, pattern in spellings.DATE_FORMATS.items() if shared & bit
    ]
    if patterns and cast_if_plain(clean_text(cells), DATE).type == pa.string():
        warn(
            f"{place(pc.index(column, cells[0]).as_py())}, column {name!r}: {cells[0].as_py()!r:.60} looks "
            f"like a date, but is read as text. Give {' or '.join(patterns)}."
        )


def _parsed(block: TextBlock) -> Cells:
    """Arrow is fast. Python takes what Arrow cannot, such as a mix of types, and names a bad line."""
    text = pa.array([block.decode()], pa.string())
    lines = pc.ascii_trim_whitespace(pc.split_pattern(text, "\n").flatten())
    filled = np.flatnonzero(pc.binary_length(lines).to_numpy()).astype(np.int32)
    lines, place = lines.take(filled), Numbered(f"{block.name}, line", block.first, filled)
    if len(lines) and _suit_arrow(lines):
        with suppress(pa.ArrowException, UnicodeError):
            table = _with_arrow(block)
            if len(table) == len(lines) and not any(map(_may_be_rounded, table.columns)):
                return Cells(table, place)
    return Cells(_with_python(lines.to_pylist(), place), place)


def _suit_arrow(lines: pa.Array) -> bool:
    long = lines.filter(pc.greater(pc.binary_length(lines), _MOST_BRACKETS)).to_pylist()
    shallow = all(line.count("[") + line.count("{") <= _MOST_BRACKETS for line in long)
    return shallow and not pc.starts_with(lines, "{").false_count


def _with_arrow(block: TextBlock) -> pa.Table:
    from pyarrow import json as arrow_json

    def read(schema: pa.Schema | None) -> pa.Table:
        reading = arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1)
        return arrow_json.read_json(pa.BufferReader(block.data), reading, arrow_json.ParseOptions(schema))

    table = read(None)
    schema = pa.schema([field.with_type(_without_times(field.type)) for field in table.schema])
    table = table if schema == table.schema else read(schema)
    table.validate(full=True)
    return table


def _without_times(kind: pa.DataType) -> pa.DataType:
    """Arrow takes text that looks like a date for a timestamp, and drops its zone."""
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow reads an integer past 64 bits as a float."""
    values = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    return values.type == pa.float64() and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53


def _with_python(lines: list[str], place: Numbered) -> pa.Table:
    rows = []
    for position, line in enumerate(lines):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it is too long or too deep")
            raise InputError(
                f"{place(position)}: this is not JSON ({reason}). Write one record a line."
            ) from None
        if not isinstance(row, dict | list):
            raise InputError(f"{place(position)}: expected a JSON object or array, not {line!r:.60}.")
        rows.append(row if isinstance(row, dict) else {stand_in_name(0): row})
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    columns = [_column([row.get(name) for row in rows], name) for name in names]
    return pa.Table.from_arrays(columns, list(map(column_name, names)))


def _column(cells: list[Any], name: str) -> pa.ChunkedArray:
    """Values that share no type become text."""
    with suppress(InputError):
        return column_to_arrow(cells, name)
    if all(cell is None or isinstance(cell, list) for cell in cells):
        return column_to_arrow([cell and list(map(_as_text, cell)) for cell in cells], name)
    return column_to_arrow(list(map(_as_text, cells)), name).cast(_MIXED)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class _Attribute:
    """`kind` is "numeric", "date", "string" or "nominal". `values` are those that a nominal one declares."""

    name: str
    kind: str
    values: tuple[str | None, ...] = ()
    date_format: str | None = None

    @property
    def omitted(self) -> str | None:
        """The value where a sparse row leaves it out."""
        return self.values[0] if self.values else "0" if self.kind == "numeric" else None


class _Lines:
    """The lines that are not blank, without comments. `number` is that of the last one taken."""

    def __init__(self, file: TextFile) -> None:
        self.name, self.number = file.name, 1
        self.remaining = self._lines(file)

    def _lines(self, file: TextFile) -> Iterator[str]:
        for block in file.line_blocks():
            for number, line in enumerate(re.split(r"\r\n?|\n", block.decode()), block.first):
                if "%" in line:
                    line = _BEFORE_COMMENT.findall(line)[0]
                if line := line.strip():
                    self.number = number
                    yield line

    def error(self, what: str) -> InputError:
        return InputError(f"{self.name}, line {self.number}: {what}")


def arff_tasks(file: OpenFile, request: Request) -> Iterator[Task]:
    request.options.refuse_no_header(f"the ARFF file {file.name}")
    lines = _Lines(TextFile(file, request.options))
    attributes = list(_attributes(lines))
    picked = request.pick([attribute.name for attribute in attributes], file.name)
    rows = _rows(lines, attributes)
    step = max(1, min(_MOST_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(attributes)))
    while True:
        batch = list(islice(rows, step))
        place = Numbered(f"{file.name}, line", 0, np.array([number for number, _ in batch], np.int32))
        yield partial(_cells, [row for _, row in batch], attributes, picked, place)
        if len(batch) < step:
            return


def _attributes(lines: _Lines) -> Iterator[_Attribute]:
    seen = False
    for line in lines.remaining:
        if line.lower() == "@data" and seen:
            return
        if declared := _ATTRIBUTE.fullmatch(line):
            seen, kind = True, declared[2].lower()
            (name,) = _values(declared[1], 1, lines) if declared[1][0] in "'\"" else (declared[1],)
            if kind.startswith("{"):
                yield _Attribute(name or "", "nominal", _declared_values(declared[2][1:-1].strip(), lines))
            elif kind == "date":
                pattern = _date_format(declared[3])
                yield _Attribute(name or "", "date" if pattern else "string", (), pattern)
            elif kind in (*_NUMERIC, "string"):
                yield _Attribute(name or "", "numeric" if kind in _NUMERIC else kind)
            else:
                raise lines.error(
                    f"the type {declared[2]!r} is not read. Use numeric, string, date or {{a, b}}."
                )
        elif not line.lower().startswith("@relation"):
            raise lines.error(f"expected @attribute NAME TYPE, or @data after those, not {line!r:.60}.")
    raise lines.error("the file ends before its line @data. If it was cut off, copy it again.")


def _date_format(declared: str) -> str | None:
    """None if the pattern names no day in the calendar, as "HH:mm" does not."""

    def translated(part: re.Match[str]) -> str:
        known = (directive for letters, directive in _DATE_LETTERS.items() if part[0].startswith(letters))
        return next(known, "%?") if part[1] else part[0].strip("'")

    quoted = re.fullmatch(QUOTED, declared)
    java = declared[1:-1].replace("\\'", "'") if quoted else declared
    pattern = re.sub(r"([A-Za-z])\1*|'[^']*'", translated, java) or "%Y-%m-%d"
    with suppress(InputError):
        return spellings.date_regex(pattern) and pattern
    return None


def _with_commas(line: str) -> str:
    """Weka takes tabs or spaces between values too."""
    if line.startswith("{"):
        return line.replace("\t", " ")
    commas = "\t" not in line and _FIRST_COMMA.match(line)
    return line if commas else _BETWEEN_VALUES.sub(lambda part: part[1] or ",", line)


def _declared_values(text: str, lines: _Lines) -> tuple[str | None, ...]:
    text = _with_commas(text)
    return tuple(_values(text, re.sub(QUOTED, "", text).count(",") + 1, lines)) if text else ()


def _values(text: str, count: int, lines: _Lines) -> Any:
    return next(_decoded(iter([text]), count, lines, sparse=False), [None] * count)


def _decoded(rows: Iterator[str], width: int, lines: _Lines, *, sparse: bool) -> Iterator[Any]:
    """liac-arff gets every attribute as a string: it knows no dates, and would round long ids."""
    import arff

    header = ["@relation r", *(f"@attribute a{position} string" for position in range(width)), "@data"]
    layout = arff.LOD_GEN if sparse else arff.DENSE_GEN
    try:
        yield from arff.load(chain(header, rows), return_type=layout)["data"]
    except InputError:
        raise
    except (arff.ArffException, ValueError, OverflowError, csv.Error):
        form = "as in {0 tea, 3 jam}" if sparse else "with commas between them"
        raise lines.error(
            f"expected values for {width:,} attribute{'s' * (width > 1)}, {form}. Put quotes around a value "
            "that holds a space, and leave out instance weights."
        ) from None


def _rows(lines: _Lines, attributes: list[_Attribute]) -> Iterator[tuple[int, Any]]:
    """Each row's line, and its cells: a list, or a dict by position if the row is sparse."""
    for sparse, run in groupby(lines.remaining, lambda line: line.startswith("{")):
        for row in _decoded(map(_with_commas, run), len(attributes), lines, sparse=sparse):
            yield lines.number, row


def _cells(rows: list[Any], attributes: list[_Attribute], picked: Picked, place: Numbered) -> Cells:
    texts = [attribute.omitted for attribute in attributes]
    # The position in `texts` of each cell, so that what sparse rows leave out is never spelled out.
    positions = np.arange(len(attributes), dtype=np.int32)[:, None].repeat(len(rows), axis=1)
    for number, row in enumerate(rows):
        sparse = isinstance(row, dict)
        positions[list(row) if sparse else slice(None), number] = np.arange(len(texts), len(texts) + len(row))
        texts += row.values() if sparse else row
    values = column_to_arrow(texts, "values").cast(pa.string()).chunk(0)
    columns = []
    for _, position in picked:
        attribute, own = attributes[position], positions[position]
        columns.append(_typed(values_of(values, own), attribute, place))
        omitted = own == position
        if len(attribute.values) == 1 and omitted.any() and columns[-1].filter(~omitted).drop_null():
            warn(
                f"{place(int(omitted.argmax()))}: a sparse row that leaves out {attribute.name!r} "
                f"has its first value, {attribute.omitted!r}. If that means no, declare it as "
                f"{{f, {attribute.omitted}}}."
            )
    return Cells(pa.Table.from_arrays(columns, [name for name, _ in picked]), place)


def _typed(text: pa.Array, attribute: _Attribute, place: Numbered) -> pa.Array:
    def refusal(row: int, what: str) -> InputError:
        return InputError(
            f"{place(row)}: {text[row].as_py()!r:.60} is {what} that {attribute.name!r} declares."
        )

    if attribute.kind == "nominal":
        declared = pc.is_in(text, pa.array([*attribute.values, None], pa.string()))
        if declared.false_count:
            raise refusal(pc.index(declared, False).as_py(), "not one of the values")
    if attribute.date_format:
        dates = pc.coalesce(plain_dates(text, attribute.date_format), text)
        if (wrong := (plain_kinds(dates) & DATE == 0) & fit(text, ".+")).any():
            raise refusal(int(wrong.argmax()), "not the date")
        return cast_if_plain(dates, DATE)
    if attribute.kind != "numeric":
        return text
    if (numbers := cast_if_plain(text, POINT)).type != pa.string():
        return numbers
    if (wrong := fit(text, ".*") & ~fit(text, _NUMBER)).any():
        raise refusal(int(wrong.argmax()), "not the number")
    return text.cast(pa.int64() if text.null_count == len(text) else pa.float64())
