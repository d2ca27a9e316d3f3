"""Checks of the first baskets as they were read, with or without options, and advice that passes them.

A check that fails proposes remedies. Each is tried on the same rows and checked again, and only a chain of
remedies that leaves no fault is offered.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from rulewood._io.cells import stand_in_name
from rulewood._io.printed_lists import are_printed_lists
from rulewood._io.sniff import (
    LINE,
    SEPARATORS,
    HeaderRow,
    Row,
    chance_of_new_value,
    find_header,
    is_number,
    is_number_or_date,
    reach,
    shape,
    weigh,
)
from rulewood._loaders.baskets.layout import Reading, is_stand_in
from rulewood._loaders.baskets.sample import JOINTS, Packed, Sample
from rulewood._loaders.column_names import BASKET_NAME, ID_NAME, ITEM_NAME
from rulewood._loaders.items import is_placeholder
from rulewood._loaders.onehot import is_flag
from rulewood._runtime.arrays import Counts
from rulewood._runtime.errors import InputError, as_typed, option, warn
from rulewood._transactions.vocabulary import Vocabulary

# Options to add. Under the key "call" may stand another reader, which then has all its options.
Remedy = dict[str, Any]

_LONGEST_CHAIN = 4
_SAMPLE_ITEMS = 300
_SHAPES = {
    "from_log": "a row per transaction and item",
    "from_onehot": "a column per item",
    "from_table": "records",
    "from_baskets": "baskets",
}
_RESHAPE = "No option reads this. Save it as a log, with a row per transaction and item."


class _Fault(NamedTuple):
    """`otherwise` is said if no remedy passes, and `unless` in any case."""

    what: str
    remedies: Sequence[Remedy] = ()
    otherwise: str = "Save it with a basket a line and an item a cell, or as a log."
    unless: str = ""
    refuse: bool = False


def check_reading(reading: Reading) -> bool:
    """Whether the baskets pass. If not, this warns or, where the misread is beyond doubt, raises."""
    if (fault := _fault_of(reading)) is None:
        if reading.rival:
            raise InputError(
                f"{reading.start.name}: either {reading.layout.sep!r} or {reading.rival!r} may separate the "
                f"items. Say which, as in {option('sep', reading.layout.sep)}."
            )
        return True
    message = (
        f"{fault.what} {_advice(_passing(reading, fault, {})) or fault.otherwise} {fault.unless}".strip()
    )
    if fault.refuse:
        raise InputError(message)
    warn(message)
    return False


def _passing(reading: Reading, fault: _Fault, before: Remedy, depth: int = 1) -> Iterator[Remedy]:
    for proposed in fault.remedies:
        remedy = {name: value for name, value in proposed.items() if value is not None}
        if "call" in remedy:
            yield remedy
        elif not ("sep" in before and "sep" in remedy) and (trial := reading.retry(remedy)):
            if (left := _fault_of(trial)) is None:
                yield before | remedy
            elif depth < _LONGEST_CHAIN:
                yield from _passing(trial, left, before | remedy, depth + 1)


def _advice(remedies: Iterator[Remedy]) -> str | None:
    if (first := next(remedies, None)) is None:
        return None
    if "call" not in first:
        ids = first.get("id_column", [])
        names = [first.get("column", ""), *([ids] if isinstance(ids, str) else ids)]
        implied = any(name and not is_stand_in(name) for name in names)
        return f"Give {as_typed(**first | ({'header': None} if implied else {}))}."
    ways: dict[str, str] = {}
    for remedy in [first, *islice(remedies, len(_SHAPES))]:
        call = remedy.get("call", "from_baskets")
        ways.setdefault(call, f"{_SHAPES[call]} with {as_typed(**remedy | {'call': call})}")
    return f"Read {'; or '.join(ways.values())}."


def _fault_of(reading: Reading) -> _Fault | None:
    checks = _Checks(reading)
    unasked = reading.layout.header is None and reading.options.read.header is None
    header, is_sure = _suspected_header(checks.rows) if unasked and any(checks.rows[0]) else (None, False)
    if header is not None:
        skipped = reading.records.place.number(header.position) - 1
        stated = {"skip_rows": skipped if header.position else None, "header": True}
        if below := reading.retry(stated):
            checks = _Checks(below)
            if fault := checks.fault():
                return fault._replace(remedies=[stated], refuse=fault.refuse or checks.names_a_log())
            if is_sure:
                what = f"{checks.top()} is read as a basket, but looks like a header."
                return _Fault(what, [stated], unless=f"If it is a basket, give {option('header', False)}.")
            return _title(reading)
    return checks.fault() or (_title(reading) if unasked else None)


def _suspected_header(rows: list[Row]) -> tuple[HeaderRow | None, bool]:
    """A row of words that never come back, where a basket's would. Unless it is sure, it counts only beside
    other signs of a misread."""
    first = find_header(rows, (), True)
    if _heads_marks(first.cells, rows[1:]):
        return first, True
    if not is_number_or_date(rows[0][0]):
        below_titles = find_header(rows, ())
        for header in [below_titles] * (below_titles.position > 0 and below_titles.fit(rows) > 0.7) + [first]:
            if (is_sure := _is_sure_header(rows, header)) is not None:
                return header, is_sure
    return None, False


def _heads_marks(names: Row, rows: list[Row]) -> bool:
    """As in a one-hot table, perhaps after a column of ids, whatever its items are called."""
    marks = (is_flag(cell) and cell != "" for row in rows for cell in row[1:])
    wide = len(rows) > 2 and all(len(row) == len(names) > 3 for row in rows)
    return wide and all(marks) and 2 * sum(map(is_flag, names)) < len(names)


def _is_sure_header(rows: list[Row], header: HeaderRow) -> bool | None:
    """None if it is surely a basket."""
    body, names = Sample(_rows_below(rows, header)), list(filter(None, header.cells))
    # In a one-hot table, each cell may be its column's name or empty.
    marks = (cell in ("", name) for row in body.rows for cell, name in zip(row, header.cells, strict=False))
    gaps = (not all(row[: reach(row)]) for row in body.rows)
    if body.is_rectangle and body.width <= len(names) > 2 and all(marks) and sum(gaps) > 1:
        return True
    # The numbers that pandas gives its columns come back among those of its rows.
    unnamed_index = not header.cells[0] and body.width > 1 and body.never_repeats(0)
    words = [name for name in names if not (unnamed_index and is_number(name))]
    # Of a wide table's names, a few may be values too.
    new = body.new_words(words)
    if not body.rows or len(words) - len(new) > len(words) // 10:
        return None
    if (packed := body.packed_column) and any((packed.sep or ",") in w or w[0] in "[{(" for w in words):
        return None
    # Items may be called "item7" or "cart" too, but then others are called alike.
    if not set(map(shape, set(body.pieces))).isdisjoint(own for own in map(shape, words) if "#" in own):
        return None
    named = [any(pattern.fullmatch(name) for pattern in (ID_NAME, ITEM_NAME, BASKET_NAME)) for name in names]
    chance = chance_of_new_value(body.pieces) ** len(set(new))
    # A few rare items above longer rows are a basket, though they never come back.
    heads_all = len(names) == 1 or len(header.cells) >= body.width - 1 or any(named)
    if all(named) or (chance < (0.1 if packed else 0.001) and heads_all):
        return True
    above_numbers = (
        header.fit(rows) > 0.7 and len(body.rows) > 1 and not weigh(header.cells, body.rows).chance
    )
    if packed and above_numbers:
        return True
    return False if any(named) or chance < 0.1 or above_numbers or unnamed_index else None


def _rows_below(rows: list[Row], header: HeaderRow | None) -> list[Row]:
    if header is None:
        return rows
    return [row for row in rows[header.position + 1 :] if row != rows[header.position]]


def _title(reading: Reading) -> _Fault | None:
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
    return _Fault(what, [{"skip_rows": place.number(1) - 1}])


class _Checks:
    """`table` has the rows below the header as they were split, and `baskets` the items that they gave."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._layout, self._header = reading, reading.layout, reading.layout.header
        # Placeholders that fill rows up get a warning of their own. Here they would hide ragged rows.
        last_cells = {row[-1] for row in reading.rows[1:] if not row[-1].isdigit()} - {"?", "-"}
        self._blank = {*reading.options.dropped, *filter(is_placeholder, last_cells)}
        self.rows = self._blanked(reading.rows)
        self.table = self.baskets = Sample(_rows_below(self.rows, self._header))
        self._ids = self._layout.id_positions
        # Where each of the baskets' columns is in the table. Items from within one cell are nowhere.
        self._positions = [at for at in range(self.table.width) if at not in self._ids]
        if self._layout.basket_position is not None:
            self._positions, self.baskets = [], Sample(self._blanked(reading.baskets()))
        elif self._ids:
            self.baskets = self._only(self._positions)

    def fault(self) -> _Fault | None:
        checks = (
            self._lines_are_no_baskets,
            self._header_names_a_log,
            self._items_are_joined,
            self._id_is_joined,
            self._lists_are_split,
            self._columns_are_no_items,
            self._rows_are_filled_up,
        )
        return next(filter(None, (check() for check in checks)), None) if self.baskets.cells else None

    def top(self) -> str:
        position = self._header.position if self._header else 0
        return f"{self._reading.records.place(position)} ({', '.join(self.rows[position][:6]):.80})"

    def names_a_log(self) -> bool:
        names = self._header.names if self._header and self._header.fit(self.rows) > 0.7 else []
        return not self._ids and any(map(ID_NAME.fullmatch, names)) and any(map(ITEM_NAME.fullmatch, names))

    def _lines_are_no_baskets(self) -> _Fault | None:
        """No option mends these. Whoever gives `sep` has looked at the file, and gets only a warning."""
        table, baskets, sure = self.table, self.baskets, not self._reading.options.read.sep
        if tags := table.kinds_of_row():
            what = f"the first cell ({', '.join(tags):.40}) tells kinds of row apart, so a line is no basket."
            sure &= all(tag.isupper() or tag.isdigit() for tag in tags)
        elif table.has_quantities():
            what = "each item seems to come with a quantity, which would be read as an item too."
        elif baskets.is_ragged and len(baskets.rows) > 4 and (what := baskets.odd_endings() or ""):
            sure = False
        else:
            return None
        return self._at_first_row(what, otherwise=_RESHAPE, refuse=sure)

    def _header_names_a_log(self) -> _Fault | None:
        table = self.table
        names = self._header.names[: len(table.columns)] if self._header and table.is_rectangle else []
        repeats = any(
            ID_NAME.fullmatch(name) and not table.never_repeats(at) for at, name in enumerate(names)
        )
        items = (name for at, name in enumerate(names) if at != self._layout.basket_position)
        single = any(ITEM_NAME.fullmatch(name) and name[-1] not in "sS)0123456789" for name in items)
        return self._table("from_log") if repeats and single else None

    def _items_are_joined(self) -> _Fault | None:
        baskets = self.baskets
        packed = baskets.packed_column or self._named_packed()
        if packed is None or self._reading.options.read.sep == LINE:
            return None
        remedies = self._other_separators()
        if self._positions:
            table, position = self.table, self._positions[packed.position]
            column = self._name(position) if self._header or table.width > 1 else None
            remedy: Remedy = {"column": column, "item_sep": packed.sep or (None if column else ",")}
            if position and table.never_repeats(0):
                remedy |= self._id_option([0])
            if self._layout.sep == " " and table.width > 1:
                remedy["sep"] = " "
            # In the first of several columns, it is more likely the separator that is wrong.
            remedies.insert(len(remedies) if baskets.width > 1 and not position else 0, remedy)
            # Where ids group the rows, the lists only describe the items of a log.
            if table.width > 2 and not table.never_repeats(0) and table.has_grouped_ids():
                remedies[:0] = [each for each in self._other_readers() if each["call"] == "from_log"]
        example = max(baskets.columns[packed.position][:5], key=len)
        what = f"a cell such as {example!r:.60} is read as one item, but seems to hold a whole basket."
        return self._at_first_row(what, remedies)

    def _named_packed(self) -> Packed | None:
        """A few rows under "TID,Items" are too few for their pieces to recur."""
        table = self.table
        if table.width == 2 and 1 in self._positions and BASKET_NAME.fullmatch(self._name(1)):
            seps = [sep for sep in JOINTS if sep in "".join(table.columns[1])]
            if seps and self._name(1)[-1] in "sS" and table.never_repeats(0):
                return Packed(self._positions.index(1), seps[0])
        return None

    def _id_is_joined(self) -> _Fault | None:
        """The first cells start with numbers that all differ, and end in items, as in "T1: tea"."""
        cells = self.baskets.columns[0][1:50]
        for joint in (
            joint for joint in SEPARATORS + ": " if cells[1:] and all(joint in cell for cell in cells)
        ):
            ids, items = zip(
                *(c.split(joint, 1) if joint == " " else c.rsplit(joint, 1) for c in cells), strict=True
            )
            numbered = len(set(ids)) == len(ids) and all("#" in shape(each) for each in ids)
            if numbered and not set(self.baskets.others(0)).isdisjoint(map(str.strip, items)):
                return self._at_first_row(
                    f"a cell such as {cells[0]!r:.60} seems to join an id to the first item.",
                    [{"sep": joint}] * (joint != " " and self._layout.sep is not None),
                    otherwise=f"If so, put a {self._layout.sep or ','!r} between the two in each line.",
                )
        return None

    def _lists_are_split(self) -> _Fault | None:
        rows = self.table.rows if self._positions and not self.table.all_digits else [[]]
        start = next(
            (at for at, cell in enumerate(rows[0]) if re.match(r"(?:c|\w*set\()?[\[{(]", cell)), None
        )
        if start is None or not are_printed_lists([",".join(row[start:]).rstrip(",") for row in rows], ","):
            return None
        remedy = {"column": self._name(start) if self._header else None, "item_sep": ","}
        what = "the brackets around baskets are read as parts of items."
        return self._at_first_row(what, [remedy], otherwise="Put quotes around each list.")

    def _columns_are_no_items(self) -> _Fault | None:
        """Beside baskets, such columns are for `id_column`. Otherwise they make a table."""
        table, baskets, found = self.table, self.baskets, self._unlike_items()
        if not self._positions:
            first = found.get(0)
            return self._at_first_row(f"each basket starts with a cell that {first}.") if first else None
        rest = self._only([at for at in self._positions if at not in found]) if found else baskets
        flags = rest.is_rectangle and rest.width > 1 and all(map(is_flag, set(rest.cells)))
        if flags and (self._header or rest.most_rows_repeat_a_value()):
            return self._table("from_onehot")
        if found:
            remedy, (position, does) = self._id_option(list(found)), next(iter(found.items()))
            one = len(found) + len(self._ids) == 1
            if not table.is_rectangle or (rest.are_like_baskets() and (one or rest.is_ragged)):
                what = f"column {self._name(position)!r} is read as items, but it {does}."
                return self._at_first_row(what, [remedy, *self._other_readers()])
            return self._table(also=[remedy] * (one and rest.width > 1 and table.never_repeats(position)))
        if self._ids:
            grouped = self._ids[0] < len(table.columns) and table.runs(self._ids[0])
            return self._table("from_log") if grouped and not baskets.are_like_baskets() else None
        # Columns with names of their own, unlike "Item 1" and "Item 2", may hold anything but baskets.
        names = set(self._header.names if self._header and table.is_rectangle else ())
        named = len(set(map(shape, names))) > 1 and not names.issuperset(table.cells)
        numbers = table.all_digits and not table.is_ragged and not table.ascends
        unlike = numbers or not table.are_like_baskets() or table.most_rows_repeat_a_value()
        categories = named and len(table.rows) > 2 and table.width > 1 and unlike and not table.filler()
        coded = table.is_coded_table() and not table.filler()
        return self._table() if categories or coded or table.is_integer_log() else None

    def _unlike_items(self) -> dict[int, str]:
        baskets = self.baskets
        judged = (
            len(baskets.columns) if baskets.is_rectangle and not baskets.all_digits else min(3, baskets.width)
        )
        does = {at: baskets.unlike_items(at) for at in range(judged if baskets.width > 1 else 0)}
        if self._header and self.table.width > 1 and 0 in self._positions and not does.get(0):
            if ID_NAME.fullmatch(self._name(0)):
                does[0] = "is named as ids are"
            elif not self._header.cells[0] and baskets.never_repeats(0):
                does[0] = "never repeats"
        return {self._positions[at] if self._positions else at: what for at, what in does.items() if what}

    def _rows_are_filled_up(self) -> _Fault | None:
        if (item := self.baskets.filler()) is None or is_placeholder(item):
            return None
        remedy = {"drop_items": [*self._reading.options.dropped, item]}
        return self._at_first_row(
            f"{item!r} is counted as an item, but seems to fill short rows up.", [remedy]
        )

    def _table(self, likeliest: str | None = None, also: Sequence[Remedy] = ()) -> _Fault:
        what = f"{self.top()}: the file looks like a table, not like a basket a line."
        return _Fault(what, [*self._other_readers(likeliest), *also])

    def _other_readers(self, likeliest: str | None = None) -> list[Remedy]:
        """Those whose own checks these rows pass, the likeliest first."""
        table, header, read = self.table, self._header, self._reading.options.read
        if len(table.columns) < 2 or not (header.fit(self.rows) > 0.95 if header else table.is_rectangle):
            return []
        # Blanks between two columns are never found by themselves.
        sep = " " if self._layout.sep == " " else read.sep
        file = {"sep": sep, "skip_rows": read.skip_rows or None, "header": None if header else False}
        readers = [{"call": "from_onehot", **file}] * (likeliest == "from_onehot")
        readers.append({"call": "from_table", **file})
        transaction, item = self._log_columns()
        if table.may_be_log(transaction, item, named=self.names_a_log()):
            grouped = any(map(table.runs, range(len(table.columns)))) or table.width < 4 or self.names_a_log()
            first = likeliest == "from_log" or (grouped and likeliest is None)
            columns = {"transaction": self._name(transaction), "item": self._name(item)}
            readers.insert(0 if first else len(readers), {"call": "from_log", **columns, **file})
        return readers

    def _log_columns(self) -> tuple[int, int]:
        """The likeliest positions of the transaction and of the item."""
        table, positions = self.table, range(len(self.table.columns))
        words = [not all(map(is_number_or_date, filter(None, column))) for column in table.columns]
        whole = ["".join(column).isdigit() for column in table.columns]
        packed = table.packed_column and table.packed_column.position

        def as_id(at: int) -> tuple[int, ...]:
            named = bool(ID_NAME.fullmatch(self._name(at)))
            return named, whole[at] or words[at], table.runs(at), whole[at], -at

        def as_item(at: int) -> tuple[int, ...]:
            named = bool(ITEM_NAME.fullmatch(self._name(at)))
            variety = min(len(set(table.columns[at])), 12)  # a quantity has less
            return named, at != packed, not table.runs(at), words[at], whole[at], variety, -at

        transaction = max(positions, key=as_id)
        return transaction, max((at for at in positions if at != transaction), key=as_item)

    def _other_separators(self) -> list[Remedy]:
        """Those that are in most rows."""
        lines, own = ["".join(row) for row in self.table.rows], self._layout.sep
        return [
            {"sep": sep}
            for sep in SEPARATORS
            if own not in (None, sep) and sum(sep in line for line in lines) > 0.8 * len(lines)
        ]

    def _id_option(self, positions: list[int]) -> Remedy:
        names = [self._name(position) for position in dict.fromkeys([*self._ids, *sorted(positions)])]
        return {"id_column": names if len(names) > 1 else names[0]}

    def _name(self, position: int) -> str:
        names = self._header.names if self._header else []
        return names[position] if position < len(names) else stand_in_name(position)

    def _only(self, positions: list[int]) -> Sample:
        return Sample([[row[at] for at in positions if at < len(row)] for row in self.table.rows])

    def _blanked(self, rows: list[Row]) -> list[Row]:
        return (
            [["" if cell in self._blank else cell for cell in row] for row in rows] if self._blank else rows
        )

    def _at_first_row(self, what: str, remedies: Sequence[Remedy] = (), **more: Any) -> _Fault:
        position = min(self._header.position + 1 if self._header else 0, len(self.rows) - 1)
        return _Fault(f"{self._reading.records.place(position)}: {what}", remedies, **more)


def warn_of_joined_items(vocabulary: Vocabulary, counts: Counts, n_transactions: int) -> None:
    """For baskets in memory, as `frame.values` gives them from a column of joined items."""
    if counts.sum() <= n_transactions and (packed := _packed(vocabulary)):
        warn(
            "each basket has one item at most, and the items seem to be whole baskets. Pass them as strings, "
            f"not as lists of one string, with {option('item_sep', packed.sep or ',')}."
        )


def warn_if_no_log(vocabulary: Vocabulary, counts: Counts, n_transactions: int, ids: str, item: str) -> None:
    """For a log whose columns `ids` and `item` turn out to hold a basket a row."""
    if counts.sum() > n_transactions or n_transactions < 3:
        return
    packed = _packed(vocabulary)
    if packed or re.fullmatch(r"(?i)(?:item|product|article)[ _]?\d", item):
        call = as_typed("from_baskets", column=packed and item, item_sep=packed and packed.sep, id_column=ids)
        warn(
            "each transaction has one item at most, and a row seems to be a whole basket. If so, read it "
            f"with {call}, in place of {option('transaction')} and {option('item')}."
        )


def _packed(vocabulary: Vocabulary) -> Packed | None:
    if vocabulary.is_integer:
        return None
    labels = vocabulary.labels[:: max(1, len(vocabulary) // _SAMPLE_ITEMS)]
    return Sample([[label] for label in labels.to_pylist()]).packed_column
