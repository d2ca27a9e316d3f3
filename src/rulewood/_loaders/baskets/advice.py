"""What to say when a file's first rows are not a basket each: the options that would read it right."""

import re
from dataclasses import dataclass

from rulewood._loaders.baskets.options import BasketOptions, as_typed
from rulewood._loaders.baskets.sample_checks import Sample
from rulewood._loaders.baskets.suspected_header import rows_below, suspected_header
from rulewood._loaders.column_names import ID_NAME, ITEM_NAME
from rulewood._loaders.unwanted_items import is_placeholder
from rulewood._runtime.errors import InputError, by_interface, option
from rulewood._tables.core.cells import Numbered
from rulewood._tables.core.names import stand_in_name
from rulewood._tables.text.detect_header import Header
from rulewood._tables.text.header_evidence import Row, is_number, is_number_or_date, shape


@dataclass
class FirstRows:
    """The first `rows` of a file that is read with a cell for each item. `header` is the one in use."""

    rows: list[Row]
    place: Numbered
    sep: str | None
    options: BasketOptions
    header: Header | None
    id_position: int | None

    def __post_init__(self) -> None:
        if dropped := set(self.options.dropped):
            self.rows = [["" if cell in dropped else cell for cell in row] for row in self.rows]
        unasked = self.header is None and self.options.read.header is None
        self._suspect = suspected_header(self.rows) if unasked and any(self.rows[0]) else None
        self._top = self._suspect.header if self._suspect else self.header
        self._body = rows_below(self.rows, self._top)

    def doubt(self) -> str | None:
        """A warning, if they seem misread. If they stand under the header of a log, that is an error."""
        doubt = self._in_one_cell() or self._not_items()
        if self._suspect is not None and self._names_a_log():
            raise InputError(doubt or self._is_table())
        return doubt or self._is_header() or self._is_padded() or self._is_title()

    def _names_a_log(self) -> bool:
        names = self._top.names if self._top else []
        fits = self._top is not None and self._top.fit(self.rows) > 0.7
        return fits and any(map(ID_NAME.fullmatch, names)) and any(map(ITEM_NAME.fullmatch, names))

    def _name(self, position: int) -> str:
        names = self._top.names if self._top else []
        return names[position] if position < len(names) else stand_in_name(position)

    def _give(self, **options: str | None) -> str:
        """These options, after those that pass over the header."""
        named = any(
            options.get(key) not in (None, *map(stand_in_name, range(50))) for key in ("column", "id_column")
        )
        skipped = self.place.number(self._top.position) - 1 if self._top and self._top.position else None
        header = True if self._top and not named else None
        advice = f"Give {as_typed(skip_rows=skipped, header=header, **options)}."
        unsure = self._top is None and self.options.read.header is None
        if unsure and Sample(self.rows[1:]).is_new(self.rows[0][:2]) and not is_number(self.rows[0][0]):
            advice += f" If the first row is a header, add {option('header', True)}."
        return advice

    def _first_row(self) -> str:
        position = self._top.position + 1 if self._top else 0
        return self.place(min(position, len(self.rows) - 1))

    def _in_one_cell(self) -> str | None:
        body, given = self._body, self.options.read.sep
        if given != "\n" and (packed := body.packed_column()):
            ids = self._name(0) if packed.position and body.never_repeats(0) else None
            column = self._name(packed.position) if self._top or body.width > 1 else None
            example = max(body.columns[packed.position][:5], key=len)
            item_sep = None if packed.printed and column else packed.sep
            sep = self.sep if body.width > 1 and (given or self.sep == " ") else None
            return (
                f"{self._first_row()}: a cell such as {example!r:.60} is read as one item, but seems to hold "
                f"a whole basket. {self._give(sep=sep, column=column, item_sep=item_sep, id_column=ids)}"
            )
        if (start := body.bracketed_from()) is not None:
            column = self._name(start) if self._top else None
            advice = (
                self._give(column=column, item_sep=",")
                if column or not start
                else "Put quotes around each list."
            )
            return f"{self._first_row()}: the brackets around baskets are read as parts of items. {advice}"
        return None

    def _not_items(self) -> str | None:
        body = self._body
        found = body.non_item_columns()
        if self._top and body.width > 1 and ID_NAME.fullmatch(self._name(0)):
            found.setdefault(0, "is named as ids are")
        if self._top and body.width > 1 and not self._top.cells[0] and body.never_repeats(0):
            found.setdefault(0, "never repeats")
        if self.id_position is not None:
            found[self.id_position] = "holds ids"
        items = [position for position in range(body.width) if position not in found]
        like_baskets = (
            len(items) > 1
            and (body.is_ragged or body.share_items(items))
            and not self._has_column_names(items)
        )
        if body.is_onehot(skip=list(found), has_header=self._top is not None):
            return self._is_table(onehot=True)
        others = {position: what for position, what in found.items() if position != self.id_position}
        if self.id_position is not None and not others:
            return (
                self._is_table()
                if not like_baskets and self.id_position < len(body.columns) and body.runs(self.id_position)
                else None
            )
        if found and ((like_baskets and (len(found) == 1 or body.is_ragged)) or not body.is_rectangle):
            return self._hold_no_items(others, found)
        categories = (
            self._suspect is not None and self._suspect.is_sure and len(items) > 1 and not like_baskets
        )
        if found or categories or body.is_integer_log() or body.is_coded_table():
            return self._is_table()
        return None

    def _has_column_names(self, positions: list[int]) -> bool:
        """Whether these full columns have names of their own, unlike "Item 1" and "Item 2"."""
        names = {shape(self._name(position)) for position in positions}
        return self._top is not None and not self._body.is_ragged and len(names) > 2

    def _hold_no_items(self, others: dict[int, str], found: dict[int, str]) -> str:
        position, what = next(iter(others.items()))
        said = f"{self._first_row()}: column {self._name(position)!r} is read as items, but it {what}."
        tails = {re.split(r"[ :\t]+", cell, maxsplit=1)[-1] for cell in self._body.columns[position]}
        if tails.isdisjoint(self._body.columns[position]) and not tails.isdisjoint(
            self._body.others(position)
        ):
            return f"{said} If each holds an id and the first item, put a {self.sep!r} between the two."
        if len(found) == 1:
            return f"{said} {self._give(id_column=self._name(position))}"
        names = ", ".join(map(self._name, sorted(found)))
        return f"{said} Of {names}, {option('id_column')} leaves out one; remove the others from the file."

    def _is_table(self, *, onehot: bool = False) -> str:
        top = self._top
        shared = {
            "sep": " " if self.sep == " " else None,
            "header": None if top else False,
        }
        transaction, item = map(self._name, self._likely_log_columns())
        log = as_typed(transaction=transaction, item=item, **shared)
        both = as_typed(**shared)
        extra = by_interface(f", {both}", f" {both}") if both else ""
        readers = [
            "a row per transaction and item with " + by_interface(f"from_log(source, {log})", log),
            "records with " + by_interface(f"from_table(source{extra})", f"--table{extra}"),
            "a column per item with " + by_interface(f"from_onehot(source{extra})", f"--onehot{extra}"),
        ]
        likely_log = self._names_a_log() or any(map(self._body.runs, range(len(self._body.columns))))
        first = readers.pop(2 if onehot else 0 if likely_log or self._body.width < 4 else 1)
        position = top.position if top else 0
        shown = ", ".join(self.rows[position][:6])
        return (
            f"{self.place(position)} ({shown:.80}): the file looks like a table, not like a basket a line. "
            f"Read {first}; {readers[0]}; or {readers[1]}."
        )

    def _likely_log_columns(self) -> tuple[int, int]:
        body, positions = self._body, range(max(len(self._body.columns), 2))
        if len(body.columns) < 2:
            return 0, 1
        numeric = [all(map(is_number_or_date, filter(None, column))) for column in body.columns]
        whole = ["".join(column).isdigit() for column in body.columns]

        def as_id(at: int) -> tuple[object, ...]:
            dates = numeric[at] and not whole[at]
            return bool(ID_NAME.fullmatch(self._name(at))), not dates, body.runs(at), whole[at], -at

        transaction = max(positions, key=as_id)

        def as_item(at: int) -> tuple[object, ...]:
            return (
                bool(ITEM_NAME.fullmatch(self._name(at))),
                not body.runs(at),
                not numeric[at],
                whole[at],
                -at,
            )

        return transaction, max((at for at in positions if at != transaction), key=as_item)

    def _is_header(self) -> str | None:
        if self._suspect is None or not self._suspect.is_sure:
            return None
        shown = ", ".join(self._suspect.header.cells[:6])
        return (
            f"{self.place(self._suspect.header.position)} is read as a basket ({shown:.80}), but looks like "
            f"a header. {self._give()} If it is a basket, give {option('header', False)}."
        )

    def _is_padded(self) -> str | None:
        item = self._body.padding()
        if item is None or is_placeholder(item):
            return None
        return (
            f"{self._first_row()}: {item!r} is counted as an item, but seems to fill short rows up. "
            f"Give {option('drop_items', [*self.options.dropped, item])}."
        )

    def _is_title(self) -> str | None:
        """A few words of their own, above the only blank line."""
        rows, number = self.rows, self.place.number
        if (
            self.header is not None
            or self.options.read.header is not None
            or len(rows) < 4
            or number(1) == number(0) + 1
        ):
            return None
        words = " ".join(rows[0]).split()
        wordy = len(words) > 1 and any(len(word) > 3 and word.isalpha() for word in words)
        if (
            not wordy
            or number(len(rows) - 1) - number(1) > len(rows) - 2
            or not Sample(rows[1:]).is_new(rows[0])
        ):
            return None
        return (
            f"{self.place(0)} is read as a basket ({rows[0][0]!r:.60}). If it is a title, give "
            f"{option('skip_rows', number(1) - 1)}."
        )
