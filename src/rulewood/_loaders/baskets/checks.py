"""Five checks of the first baskets as they were read, with or without options.

    the first row is like the others       or it is a header or a title
    a row is one whole basket              or the file is a log, or has rows of several kinds
    a cell is one item                     or it is a basket, or joins an item to an id or a quantity
    a basket holds an item once            or the rows are filled up, or are a table of flags or codes
    every position holds the same things   or some hold ids, dates or amounts, or the file is a table

A check that fails proposes remedies, which `advice` tries.
"""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from rulewood._io.cells import stand_in_name
from rulewood._io.printed_lists import are_printed_lists
from rulewood._io.sniff import (
    LINE,
    SEPARATORS,
    HeaderRow,
    Row,
    find_header,
    is_number,
    is_number_or_date,
    shape,
)
from rulewood._loaders.baskets.layout import Reading
from rulewood._loaders.baskets.sample import (
    LAST,
    UNLIKELY,
    Packed,
    Sample,
    Stock,
    are_numbers,
    kind,
    pieces_of,
)
from rulewood._loaders.column_names import BASKET_NAME, ID_NAME, ITEM_NAME
from rulewood._loaders.items import is_placeholder
from rulewood._loaders.onehot import is_flag
from rulewood._runtime.errors import option

# Options to add. Under the key "call" may stand another reader, which then has all its options.
Remedy = dict[str, Any]

# A first row that is less likely than this may be a header.
_DOUBTFUL = 0.1
# As in tea:2, tea*2, tea x2, tea (2), tea[2] and 2x tea.
_COUNTED_ITEM = re.compile(r"(.+?)(?:[:*]| [x×] ?| ?[(\[])[-\d.,]+[)\]]?|\d+ ?[x×*] (.+)")


class Fault(NamedTuple):
    """`otherwise` is said if no remedy passes, and `unless` in any case."""

    what: str
    remedies: Sequence[Remedy] = ()
    otherwise: str = "Save it with a basket a line and an item a cell, or as a log."
    unless: str = ""
    refuse: bool = False


def fault_of(reading: Reading) -> Fault | None:
    """A first row that may be a header is taken for one if it surely is, or if the rows below it fail."""
    rows = _Rows(reading)
    if reading.layout.header is not None or reading.options.read.header is not None:
        return rows.fault()
    (header, chance), title = _suspected_header(rows.first), _title(reading)
    if header is not None and (header.position or not title):
        skipped = reading.records.place.number(header.position) - 1
        stated = {"skip_rows": skipped if header.position else None, "header": True}
        if below := reading.retry(stated):
            rows = _Rows(below)
            if fault := rows.fault():
                return fault._replace(remedies=[stated], refuse=fault.refuse or rows.are_named_as_a_log)
            what = f"{rows.top} is read as a basket, but looks like a header."
            fault = Fault(what, [stated], unless=f"If it is a basket, give {option('header', False)}.")
            return fault if chance < UNLIKELY else title
    return title or rows.fault()


def _title(reading: Reading) -> Fault | None:
    """A few words of their own, above the only blank line."""
    rows, place = reading.rows, reading.records.place
    if len(rows) < 4 or place.steps is None:
        return None
    gaps = [place.number(row + 1) - place.number(row) > 1 for row in range(len(rows) - 1)]
    words, first = " ".join(rows[0]).split(), list(filter(None, rows[0]))
    wordy = len(words) > 1 and any(len(word) > 3 and word.isalpha() for word in words)
    if not (wordy and gaps[0] and not any(gaps[1:]) and Sample(rows[1:]).new_words(first) == first):
        return None
    what = f"{place(0)} is read as a basket ({first[0]!r:.60}), but looks like a title."
    return Fault(what, [{"skip_rows": place.number(1) - 1}])


def _suspected_header(rows: list[Row]) -> tuple[HeaderRow | None, float]:
    """Below any titles, and with the chance that a basket would stand out as much."""
    below_titles = find_header(rows, ())
    candidates = [below_titles] * (below_titles.position > 0 and below_titles.fit(rows) > 0.7)
    for header in [*candidates, find_header(rows, (), True)] if any(rows[0]) else ():
        if (body := _below(header, rows)).cells:
            chance = 0 if _heads_a_grid(header.cells, body) else _chance_as_basket(header.cells, body)
            if chance < _DOUBTFUL:
                return header, chance
    return None, 1


def _below(header: HeaderRow | None, rows: list[Row]) -> Sample:
    if header is None:
        return Sample(rows)
    return Sample([row for row in rows[header.position + 1 :] if row != rows[header.position]])


def _heads_a_grid(names: Row, body: Sample) -> bool:
    """Such names may come back: a one-hot table's as its marks, and pandas' 0, 1 and 2 as items."""
    if not (body.is_rectangle and 2 < body.width <= len(names)):
        return False
    if names == list(map(str, range(len(names)))):
        return body.is_ragged
    flags = len(body.rows) > 2 and all(map(is_flag, {cell for row in body.rows for cell in row[1:]}))
    marks = all(cell in ("", name) for row in body.rows for cell, name in zip(row, names, strict=False))
    has_gaps = sum(not all(row) for row in body.trimmed) > 1
    return (flags or (marks and has_gaps)) and 2 * sum(map(is_flag, names)) < len(names)


def _chance_as_basket(row: Row, body: Sample) -> float:
    """That a basket would have only words that never come back, and have them above these rows."""
    # The numbers that pandas gives its columns come back among those of its rows.
    unnamed_index = not row[0] and body.width > 1 and body.never_repeats(0)
    words = [cell for cell in row if cell and not (unnamed_index and is_number(cell))]
    new, packed = body.new_words(words), body.packed_column
    if (
        len(words) - len(new) > len(words) // 10  # of a wide table's names, a few may be values too
        or (is_number_or_date(row[0]) and len(row) > 1)
        or {*map(kind, pieces_of(words))} & {*map(kind, body.pieces.values)} - {""}  # as "item7" and "item8"
        or any(word[0] in "[{(" or (packed and (packed.sep or ",") in word) for word in words)
    ):
        return 1
    named = [any(each.fullmatch(cell) for each in (ID_NAME, ITEM_NAME, BASKET_NAME)) for cell in row if cell]
    if all(named):
        return 0
    # A single word is also unlike a column of codes, or of whole baskets.
    pairs = zip(row, body.columns, strict=False)
    codes = [
        len(set(column)) + 1 for cell, column in pairs if cell and not kind(cell) and all(map(kind, column))
    ]
    chance: float = (
        body.pieces.chance_of(new) ** len(set(new)) / math.prod(codes) ** 2 / (100 if packed else 1)
    )
    if len(row) == 1:
        chance *= (body.reaches.count(1) + 1) / (len(body.rows) + 1)
    if any(named) or unnamed_index:
        return min(chance, _DOUBTFUL / 2)
    # A few rare items above longer rows are a basket, though they never come back.
    return chance if len(named) == 1 or len(row) >= body.width - 1 else max(chance, UNLIKELY)


class _Rows:
    """`table` has the rows below the header as they were split, and `baskets` the items that they gave."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._layout, self._header = reading, reading.layout, reading.layout.header
        self._ids, self._read = self._layout.id_positions, reading.options.read
        # Placeholders that fill rows up get a warning of their own. Here they would hide ragged rows.
        last_cells = {row[-1] for row in reading.rows[1:] if not row[-1].isdigit()} - {"?", "-"}
        self._as_read = dict.fromkeys([*reading.options.dropped, *filter(is_placeholder, last_cells)], "")
        # pandas writes 12 as 12.0 in a column with gaps.
        self._as_read |= {cell: cell[:-2] for cell in set().union(*reading.rows) if cell.endswith(".0")}
        self.first = self._respelt(reading.rows)
        self.table = self.baskets = _below(self._header, self.first)
        # Where each of the baskets' columns is in the table. Items from within one cell are nowhere.
        self._positions = [at for at in range(self.table.width) if at not in self._ids]
        if self._layout.basket_position is not None:
            self._positions, self.baskets = [], Sample(self._respelt(reading.baskets()))
        elif self._ids:
            self.baskets = self.table.without(self._ids)

    def fault(self) -> Fault | None:
        checks = self._rows_are_whole, self._cells_are_items, self._items_come_once, self._positions_agree
        return next(filter(None, (check() for check in checks)), None) if self.baskets.cells else None

    # A row is one whole basket

    def _rows_are_whole(self) -> Fault | None:
        if tags := self.table.kinds_of_row():
            what = f"the first cell ({', '.join(tags):.40}) tells kinds of row apart, so a line is no basket."
            return self._unreadable(what, sure=all(tag.isupper() or tag.isdigit() for tag in tags))
        return self._no_baskets("from_log") if self._is_log() else None

    def _is_log(self) -> bool:
        """Its ids recur beside a column of single items. Unless both are named so, the ids come in runs."""
        table = self.table
        is_fimi = table.all_digits and table.width > 2 and table.ascends
        if not table.is_rectangle or is_fimi or self._log_columns is None:
            return False
        ids, items = self._log_columns
        has_own_ids = table.never_repeats(0) and (table.width > 2 or table.packed_column)
        if has_own_ids or table.never_repeats(ids) or items == self._layout.basket_position:
            return False
        if ID_NAME.fullmatch(self._name(ids)) and ITEM_NAME.fullmatch(name := self._name(items)):
            return name[-1] not in "sS)0123456789"
        runs, n, first = table.runs(ids), len(table.rows), table.columns[ids][0]
        if not 0 < runs < 0.9 * n or (is_number_or_date(first) and not first.isdecimal()):
            return False
        # Baskets in order come in runs of their first item too, and so may those of one customer.
        in_order = table.ascends and not Stock(table.columns[items]).lacks(table.columns[ids])
        enough = (n - runs > 2 or ids in table.foreign) if kind(first) else runs > max(7, n / 10)
        return enough and not in_order and not table.without([ids]).are_like_baskets()

    @cached_property
    def are_named_as_a_log(self) -> bool:
        names = self._header.names if self._header and self._header.fit(self.first) > 0.7 else []
        return not self._ids and any(map(ID_NAME.fullmatch, names)) and any(map(ITEM_NAME.fullmatch, names))

    @cached_property
    def _log_columns(self) -> tuple[int, int] | None:
        """Those of the transaction and the item, if the ids come back, but seldom with the same item."""
        table, positions = self.table, range(len(self.table.columns))
        if len(positions) < 2:
            return None
        words = [not are_numbers(column) for column in table.columns]
        whole = ["".join(column).isdigit() for column in table.columns]
        packed = table.packed_column and table.packed_column.position

        def as_id(at: int) -> tuple[int, ...]:
            named = bool(ID_NAME.fullmatch(self._name(at)))
            return named, whole[at] or words[at], table.runs(at), whole[at], -at

        def as_item(at: int) -> tuple[int, ...]:
            named, full = bool(ITEM_NAME.fullmatch(self._name(at))), all(table.columns[at])
            variety = min(len(set(table.columns[at])), 12)  # a quantity has less
            return named, at != packed, full, not table.runs(at), words[at], whole[at], variety, -at

        transaction = max(positions, key=as_id)
        item = max((at for at in positions if at != transaction), key=as_item)
        ids, items, n = table.columns[transaction], table.columns[item], len(table.rows)
        n_ids = len(set(ids))
        recur = table.runs(transaction) or 3 < n_ids < n or n_ids == n >= 100 or n_ids < n < 8
        fits = recur and len(set(zip(ids, items, strict=True))) > 0.6 * n and 10 * items.count("") <= n
        is_single = not Sample([[cell] for cell in items]).packed_column
        return (transaction, item) if is_single and (fits or self.are_named_as_a_log) else None

    # A cell is one item

    def _cells_are_items(self) -> Fault | None:
        baskets = self.baskets
        if self._read.sep == LINE or baskets.all_digits:
            return None
        if packed := baskets.packed_column or self._named_packed():
            example = max(baskets.columns[packed.position][:5], key=len)
            what = f"a cell such as {example!r:.60} is read as one item, but seems to hold a whole basket."
            return self._fault(what, self._unpacking(packed))
        if joint := self._joint_after_id():
            return self._fault(
                f"a cell such as {baskets.columns[0][0]!r:.60} seems to join an id to the first item.",
                [{"sep": joint}] * (joint != " " and self._layout.sep is not None),
                otherwise=f"If so, put a {self._layout.sep or ','!r} between the two in each line.",
            )
        if (start := self._start_of_split_lists()) is not None:
            remedy = {"column": self._name(start) if self._header else None, "item_sep": ","}
            what = "the brackets around baskets are read as parts of items."
            return self._fault(what, [remedy], otherwise="Put quotes around each list.")
        if len(baskets.rows) > 2 and baskets.is_ragged and all(map(_COUNTED_ITEM.fullmatch, baskets.cells)):
            names = [_COUNTED_ITEM.findall(cell)[0] for cell in baskets.cells]
            what = f"an item such as {baskets.cells[0]!r:.60} {'ends in' if names[0][0] else 'starts with'}"
            return self._unreadable(f"{what} a quantity.") if len(set(names)) > 1 else None
        return None

    def _named_packed(self) -> Packed | None:
        """A few rows under "TID,Items" are too few for their pieces to recur."""
        for at, position in enumerate(self._positions[:3] if self.table.is_rectangle else ()):
            if BASKET_NAME.fullmatch(name := self._name(position)) and name[-1] in "sS":
                text = "".join(self.table.columns[position])
                return next((Packed(at, sep) for sep in self.table.joints(position) if sep in text), None)
        return None

    def _unpacking(self, packed: Packed) -> list[Remedy]:
        """Splitting the cells, or the lines at another separator that most of them have."""
        table, own, lines = self.table, self._layout.sep, ["".join(row) for row in self.table.rows]
        seps = [sep for sep in SEPARATORS if sum(sep in line for line in lines) > 0.8 * len(lines)]
        other_seps: list[Remedy] = [{"sep": sep} for sep in seps if own not in (None, sep)]
        if not self._positions:
            return other_seps
        position = self._positions[packed.position]
        column = self._name(position) if self._header or table.width > 1 else None
        remedy: Remedy = {"column": column, "item_sep": packed.sep or (None if column else ",")}
        if position and table.never_repeats(0):
            remedy |= self._id_option([0])
        if own == " " and table.width > 1:
            remedy["sep"] = " "
        # In the first of several unnamed columns, it is more likely the separator that is wrong.
        is_first = self.baskets.width > 1 and not position and not self._header
        return [*other_seps, remedy] if is_first else [remedy, *other_seps]

    def _joint_after_id(self) -> str | None:
        """The first cells start with numbers that all differ, and end in items, as in "T1: tea"."""
        cells = self.baskets.columns[0][1:50]
        for joint in (joint for joint in SEPARATORS + ": " if cells[1:] and all(joint in c for c in cells)):
            ids, items = zip(*(cell.split(joint, 1) for cell in cells), strict=True)
            if len(set(ids)) == len(ids) and len(set(map(kind, ids))) == 1 and kind(ids[0]):
                others, tails = Stock(self.baskets.without([0]).cells), {item.strip() for item in items}
                if others.chance_of(tails) ** len(tails) > UNLIKELY and others.lacks(ids):
                    return joint
        return None

    def _start_of_split_lists(self) -> int | None:
        rows = self.table.rows if self._positions else [[]]
        opening = (at for at, cell in enumerate(rows[0]) if re.match(r"(?:c|\w*set\()?[\[{(]", cell))
        if (start := next(opening, None)) is None:
            return None
        return start if are_printed_lists([",".join(row[start:]).rstrip(",") for row in rows], ",") else None

    # A basket holds an item once

    def _items_come_once(self) -> Fault | None:
        baskets = self.baskets
        if not (self._positions and baskets.is_rectangle) or (baskets.all_digits and baskets.ascends):
            return None
        rest = baskets.without(baskets.foreign)
        repeats = rest.most_rows_repeat_a_value()
        if rest.width > 1 and all(map(is_flag, set(rest.cells))) and (self._header or repeats):
            return self._no_baskets("from_onehot")
        if item := baskets.filler():
            what = f"{item!r} is counted as an item, but seems to fill short rows up."
            return self._fault(what, [{"drop_items": [*self._reading.options.dropped, item]}])
        is_grid = not rest.is_ragged and rest.width > 2 and len(rest.rows) > (2 if self._header else 9)
        return self._no_baskets() if is_grid and repeats and not self._ids else None

    # Every position holds the same things

    def _positions_agree(self) -> Fault | None:
        """Beside baskets, columns of other things are for `id_column`. Otherwise they make a table."""
        table, baskets = self.table, self.baskets
        if baskets.grows_in_steps():
            what = "each item seems to come with a quantity, which would be read as an item too."
            return self._unreadable(what, sure=True)
        if list(baskets.foreign) == [LAST]:
            return self._unreadable("each row ends in a number or a code, which is read as an item.")
        if not self._positions:
            first = baskets.foreign.get(0)
            return self._fault(f"each basket starts with a cell that {first}.") if first else None
        if found := self._foreign_columns():
            remedy, (position, does) = self._id_option(list(found)), min(found.items())
            rest, one = table.without([*self._ids, *found]), len(found) + len(self._ids) == 1
            if not table.is_rectangle or (rest.are_like_baskets() and (one or rest.is_ragged)):
                what = f"column {self._name(position)!r} is read as items, but it {does}."
                return self._fault(what, [remedy, *self._other_readers()])
            return self._no_baskets(
                also=[remedy] * (one and rest.width > 1 and table.never_repeats(position))
            )
        # Columns with names of their own, unlike "Item 1" and "Item 2", may hold anything but baskets.
        names = set(self._header.names if self._header and table.is_rectangle else ())
        named = len(set(map(shape, names))) > 1 and not names.issuperset(table.cells) and len(table.rows) > 2
        codes = table.all_digits and not table.is_ragged and not table.ascends
        are_records = named and table.width > 1 and (codes or not table.are_like_baskets())
        return self._no_baskets() if not self._ids and (are_records or table.columns_differ()) else None

    def _foreign_columns(self) -> dict[int, str]:
        found = {self._positions[at]: does for at, does in self.baskets.foreign.items() if at != LAST}
        if self._header and self.table.width > 1 and 0 in self._positions:
            if ID_NAME.fullmatch(self._name(0)):
                found.setdefault(0, "is named as ids are")
            elif not self._header.cells[0] and self.table.never_repeats(0):
                found.setdefault(0, "never repeats")
        return found

    # Faults and their remedies

    @property
    def top(self) -> str:
        position = self._header.position if self._header else 0
        return f"{self._reading.records.place(position)} ({', '.join(self._reading.rows[position][:6]):.80})"

    def _fault(self, what: str, remedies: Sequence[Remedy] = (), **more: Any) -> Fault:
        position = min(self._header.position + 1 if self._header else 0, len(self.first) - 1)
        return Fault(f"{self._reading.records.place(position)}: {what}", remedies, **more)

    def _unreadable(self, what: str, *, sure: bool = False) -> Fault:
        """Whoever gives `sep` has looked at the file, and gets only a warning."""
        advice = "No option reads this. Save it as a log, with a row per transaction and item."
        return self._fault(what, otherwise=advice, refuse=sure and not self._read.sep)

    def _no_baskets(self, likeliest: str | None = None, also: Sequence[Remedy] = ()) -> Fault:
        what = f"{self.top}: the file looks like a table, not like a basket a line."
        return Fault(what, [*self._other_readers(likeliest), *also])

    def _other_readers(self, likeliest: str | None = None) -> list[Remedy]:
        """Those whose own checks these rows pass, the likeliest first."""
        table, header = self.table, self._header
        if len(table.columns) < 2 or not (header.fit(self.first) > 0.95 if header else table.is_rectangle):
            return []
        # Blanks between two columns are never found by themselves.
        sep = " " if self._layout.sep == " " else self._read.sep
        file = {"sep": sep, "skip_rows": self._read.skip_rows or None, "header": None if header else False}
        readers = [{"call": "from_onehot", **file}] * (likeliest == "from_onehot") + [
            {"call": "from_table", **file}
        ]
        if self._log_columns is not None:
            names = dict(zip(("transaction", "item"), map(self._name, self._log_columns), strict=True))
            is_first = likeliest == "from_log" or (
                not likeliest and (table.width < 4 or self.are_named_as_a_log)
            )
            readers.insert(0 if is_first else len(readers), {"call": "from_log", **names, **file})
        return readers

    def _id_option(self, positions: list[int]) -> Remedy:
        names = [self._name(position) for position in dict.fromkeys([*self._ids, *sorted(positions)])]
        return {"id_column": names if len(names) > 1 else names[0]}

    def _name(self, position: int) -> str:
        names = self._header.names if self._header else []
        return names[position] if position < len(names) else stand_in_name(position)

    def _respelt(self, rows: list[Row]) -> list[Row]:
        return [[self._as_read.get(cell, cell) for cell in row] for row in rows] if self._as_read else rows
