"""Where the items and the id lie in the rows of a text file or a sheet, and the baskets that gives."""

import re
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Numbered, Request, folded, stand_in_name
from rulewood._io.numbering import distinct, values_of
from rulewood._io.printed_lists import are_printed_lists
from rulewood._io.sniff import (
    LINE,
    SEPARATORS,
    HeaderRow,
    Row,
    advice_on_header,
    find_header,
    reach,
    repeats_header,
    sniff_baskets,
    sniff_table,
)
from rulewood._io.tokenize import TextBlock, TextRows
from rulewood._loaders.baskets.in_memory import BasketOptions, RawBaskets, baskets_of_column
from rulewood._loaders.baskets.sample import Sample
from rulewood._loaders.column_names import BASKET_NAME
from rulewood._runtime.errors import InputError, as_typed, option, silenced, warn

SAMPLE_LINES = 300
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 3_000
_TITLE_ROWS = 20
_NUMBERED_HEADING = re.compile(r"(\D*)(\d{1,9})")


@dataclass(frozen=True)
class FileStart:
    """The first lines of a text file, or a sheet's rows, to be read under any options.

    `sep` is the separator that the file declares, and `present` are those that occur in its first chunk.
    """

    name: str
    sample: TextBlock | TextRows
    sep: str | None = None
    present: tuple[str, ...] = ()

    def read(self, options: BasketOptions) -> "Reading | None":
        """None if there is no row."""
        records, sep, rivals = self.sample.below(options.read.skip_rows), None, []
        if isinstance(records, TextBlock):
            given = options.read.sep or self.sep
            sep, *rivals = [given] if given else self._separators(records, options)
            records = records.try_split(sep)[0]
        count = min(max(int(records.offsets.searchsorted(_SAMPLE_CELLS)), 25), _SAMPLE_ROWS)
        if not (rows := records.rows(count)):
            return None
        layout = RowLayout.of(rows, records.place, sep, options)
        first = replace(records, offsets=records.offsets[: len(rows) + 1])
        return Reading(self, options, first, rows, layout, rivals[0] if rivals else None)

    def _separators(self, sample: TextBlock, options: BasketOptions) -> list[str]:
        if not options.in_one_cell:
            return sniff_baskets(sample, self.present)
        lines = [row[0] for row in sample.try_split(LINE)[0].rows(SAMPLE_LINES)]
        if not lines or (options.column and folded(options.column) in map(folded, lines[:_TITLE_ROWS])):
            return [LINE]
        if implies_header(options):
            return [sniff_table(sample, None, Request(options.read, hints=options.named_columns)).sep]
        several = bool(options.id_columns) or options.column not in (None, stand_in_name(0))
        if not several and are_printed_lists(lines[1:] or lines, options.item_sep):
            return [LINE]
        for sep in sorted(SEPARATORS, key=lambda sep: sep == options.item_sep):
            records, bad_line = sample.try_split(sep)
            rows = records.rows(SAMPLE_LINES)
            if sep == options.item_sep and not several:
                if any(sep in cell for row in rows for cell in row):  # in quotes
                    return [sep]
            elif bad_line is None and len({*map(len, rows)}) == 1 and len(rows[0]) > 1:
                return [sep]
        return sniff_baskets(sample, self.present) if several else [LINE]


@dataclass(frozen=True)
class Reading:
    """The first rows of a file under some options. `rival` is a separator that fits as well."""

    start: FileStart
    options: BasketOptions
    records: TextRows
    rows: list[Row]
    layout: "RowLayout"
    rival: str | None

    def baskets(self) -> list[Row]:
        header = self.layout.header
        labels, sizes, codes, _ = self.layout.baskets(self.records.after(header.position if header else 0))
        items = [(item or "").strip() for item in values_of(labels.cast(pa.string()), codes).to_pylist()]
        return [items[start:stop] for start, stop in pairwise(accumulate(sizes.tolist(), initial=0))]

    def retry(self, changes: dict[str, Any]) -> "Reading | None":
        """Quietly, with more options. None if they are refused."""
        try:
            with silenced():
                trial = self.start.read(self.options.changed(**changes))
                return trial if trial and (trial.layout.basket_position is None or trial.baskets()) else None
        except InputError:
            return None


def implies_header(options: BasketOptions) -> bool:
    return options.read.header is not False and not all(map(is_stand_in, options.named_columns))


def is_stand_in(name: str) -> bool:
    return re.fullmatch(r"column_\d+", folded(name)) is not None


@dataclass(frozen=True)
class RowLayout:
    """`basket_position` is that of the cell with the whole basket, or None if each cell is an item."""

    header: HeaderRow | None
    id_positions: tuple[int, ...]
    basket_position: int | None
    width: int
    sep: str | None
    item_sep: str | None

    @classmethod
    def of(cls, rows: list[Row], place: Numbered, sep: str | None, options: BasketOptions) -> "RowLayout":
        """From the first rows of a file."""
        header = _header(rows, place, options)
        width = max(map(reach, rows)) if header is None else len(header.cells)
        names = header.names if header else list(map(stand_in_name, range(max(map(len, rows)))))
        top = place(header.position if header else 0)
        # Under a header too, column_N is the Nth column, unless one has that name.
        by_position = {stand_in_name(at): at for at in range(len(names))} | {
            name: at for at, name in enumerate(names)
        }
        by_name = [name for name in options.named_columns if not (is_stand_in(name) and name in by_position)]
        try:
            positions = by_position | dict(Request(options.read, by_name).pick(names, top))
        except InputError as error:
            advice = advice_on_header(header, rows, place) if header and options.read.header is None else ""
            raise InputError(f"{error}{advice}") from None
        id_positions = tuple(dict.fromkeys(positions[name] for name in options.id_columns))
        basket_position = None if options.column is None else positions[options.column]
        if basket_position in id_positions:
            raise InputError(f"{option('column')} and {option('id_column')} cannot be the same column.")
        if options.column is None and options.item_sep is not None:
            others = [at for at in range(header.width if header else width) if at not in id_positions]
            if len(others) > 1:
                raise InputError(
                    f"{top}: the file has several columns ({', '.join(rows[0][:6]):.80}). Name the one with "
                    f"the baskets in {option('column')}; without a header they are column_1, column_2 and so "
                    f"on. If each line is one basket, give {option('sep', options.item_sep)} alone."
                )
            basket_position = others[0] if others else len(id_positions) or 1
        return cls(header, id_positions, basket_position, width, sep, options.item_sep)

    def baskets(self, records: TextRows) -> RawBaskets:
        starts, ends = records.offsets[:-1], records.offsets[1:]
        names = enumerate(self.header.cells if self.header else ())
        headings = ((at, _cells_at(records, at).fill_null(""), name) for at, name in names)
        wanted = ~repeats_header(headings, len(records)) if self.header else np.ones(len(records), bool)
        ids = _cells_at(records, self.id_positions[0]).filter(wanted) if self.id_positions else None
        if self.basket_position is not None:
            rows = np.flatnonzero(wanted)
            cells = self._basket_cells(records, self.basket_position).filter(wanted)
            found = baskets_of_column(cells, self.item_sep, lambda row: records.place(int(rows[row])))
            return found._replace(ids=ids)
        cells, sizes = records.cells[records.offsets[0] : records.offsets[-1]], ends - starts
        if ids is not None or not wanted.all():
            items = wanted.repeat(sizes)
            for position in self.id_positions:
                has_id = ends - starts > position
                items[starts[has_id] + position - records.offsets[0]] = False
                sizes = sizes - has_id
            cells, sizes = cells.filter(items), sizes[wanted]
        labels, codes = distinct(cells)
        return RawBaskets(labels, sizes, codes, ids)

    def _basket_cells(self, records: TextRows, position: int) -> pa.Array:
        offsets, text_offsets = records.offsets, records.text_offsets()
        beyond = text_offsets[offsets[1:]] > text_offsets[np.minimum(offsets[:-1] + self.width, offsets[1:])]
        # The last column's items may spill over into further cells, as in "1,tea,jam" under "id,items".
        if (
            self.header
            and position == self.header.width - 1
            and self.sep
            and self.sep == self.item_sep
            and beyond.any()
        ):
            rest = pc.list_slice(pa.ListArray.from_arrays(offsets, records.cells), position)
            return pc.utf8_rtrim(pc.binary_join(rest, self.sep), self.sep)
        filled = text_offsets[offsets[1:]] > text_offsets[offsets[:-1]]
        if (ragged := beyond | (filled & (np.diff(offsets) <= position))).any():
            row = int(ragged.argmax())
            raise InputError(
                f"{records.place(row)}: this row has {'more' if beyond[row] else 'fewer'} cells than the "
                f"{self.width} columns of the file. Put quotes around a cell that holds {self.sep!r}; if "
                f"that is not the separator, give {option('sep')}."
            )
        return _cells_at(records, position)


def _cells_at(records: TextRows, position: int) -> pa.Array:
    """Null where a row is too short."""
    wanted = records.offsets[:-1] + np.int32(position)
    return values_of(records.cells, np.where(wanted < records.offsets[1:], wanted, np.int32(-1)))


def _header(rows: list[Row], place: Numbered, options: BasketOptions) -> HeaderRow | None:
    if options.read.header:
        return find_header(rows, options.named_columns, True)
    if implies_header(options):
        wanted = {folded(name) for name in options.named_columns if not is_stand_in(name)}
        for position in (position for position, row in enumerate(rows) if wanted <= set(map(folded, row))):
            return replace(find_header(rows[position:], (), True), position=position)
        return find_header(rows, options.named_columns)
    if options.read.header is False or len(rows) < 2:
        return None
    if options.in_one_cell:
        return _header_above_whole_baskets(rows)
    if not any(_NUMBERED_HEADING.fullmatch(cell.strip()) for row in rows[:_TITLE_ROWS] for cell in row[2:3]):
        return None
    header = find_header(rows, (), rows[0][0].isdigit() or None)
    names, body = [cell.strip() for cell in header.cells if cell], rows[header.position + 1 :]
    if _are_numbered_headings(names, body):
        stated = as_typed(
            skip_rows=place.number(header.position) - 1 if header.position else None, header=True
        )
        warn(
            f"{place(header.position)} is taken as a header, and left out ({', '.join(names[:6])}). To say "
            f"so, give {stated}; if it is a basket, give {option('header', False)}."
        )
        return header
    return None


def _header_above_whole_baskets(rows: list[Row]) -> HeaderRow | None:
    """A name such as "items" that does not come back, or the "0" that pandas calls a Series."""
    first, body = list(filter(None, rows[0])), Sample(rows[1:])
    series = first == ["0"] and not re.fullmatch(r"[\d\s,;|]*", "".join(body.cells))
    named = any(map(BASKET_NAME.fullmatch, first)) and body.new_words(first) == first
    return find_header(rows, (), True) if series or named else None


def _are_numbered_headings(names: list[str], body: list[Row]) -> bool:
    """As in "Item 1, Item 2, Item 3", or the "0, 1, 2" of pandas, unless items are called so too."""
    first = _NUMBERED_HEADING.fullmatch(names[0]) if len(names) > 2 and body else None
    if first is None or int(first[2]) > 1:
        return False
    stem = first[1]
    parts = [(match[1], int(match[2])) for match in map(_NUMBERED_HEADING.fullmatch, names) if match]
    if parts != [(stem, int(first[2]) + step) for step in range(len(names))]:
        return False
    if any(cell.startswith(stem) and cell[len(stem) :].isdigit() for row in body for cell in row):
        return False
    # Beside an unnamed index, rows are longer by one.
    return max(map(reach, body)) <= len(names) + 1 and (bool(stem) or {*map(len, body)} == {len(names)})
