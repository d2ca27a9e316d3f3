"""What to say when a file's first rows are not a basket each: the options that would read it right."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rulewood._io.cells import Numbered, stand_in_name
from rulewood._io.delimited import SEPARATORS
from rulewood._io.sniff import Header, Row, is_number, shape
from rulewood._loaders.baskets.options import BasketOptions, as_typed
from rulewood._loaders.baskets.row_layout import is_stand_in
from rulewood._loaders.baskets.sample_checks import Packed, Sample
from rulewood._loaders.baskets.suspected_header import read_as_basket, rows_below, suspected_header
from rulewood._loaders.baskets.table_advice import (
    Shape,
    how_to_read,
    is_coded_table,
    is_integer_log,
    is_onehot,
)
from rulewood._loaders.column_names import ID_NAME, ITEM_NAME
from rulewood._loaders.items import is_placeholder
from rulewood._runtime.errors import InputError, option


@dataclass
class FirstRows:
    """The first `rows` of a file that is read with a cell for each item. `header` is the one in use."""

    rows: list[Row]
    place: Numbered
    sep: str | None
    options: BasketOptions
    header: Header | None
    id_positions: tuple[int, ...]

    def __post_init__(self) -> None:
        # Placeholders that fill rows up get a warning of their own. Here they would hide ragged rows.
        last_cells = {row[-1] for row in self.rows[1:] if not row[-1].isdigit()}
        if blank := {*self.options.dropped, *filter(is_placeholder, last_cells - {"?", "-"})}:
            self.rows = [["" if cell in blank else cell for cell in row] for row in self.rows]
        unasked = self.header is None and self.options.read.header is None
        self._suspect = suspected_header(self.rows) if unasked and any(self.rows[0]) else None
        self._top = self._suspect.header if self._suspect else self.header
        self._body = rows_below(self.rows, self._top)

    def doubt(self) -> str | None:
        """A warning, if they seem misread. If they stand under the header of a log, that is an error."""
        doubt = self._in_one_cell() or self._about_joined_id() or self._not_items()
        if self._suspect is not None and self._names_a_log() and not self.id_positions:
            raise InputError(doubt or self._about_table())
        return doubt or self._about_header() or self._about_padding() or self._about_title()

    def _names_a_log(self) -> bool:
        names = self._top.names if self._top else []
        fits = self._top is not None and self._top.fit(self.rows) > 0.7
        return fits and any(map(ID_NAME.fullmatch, names)) and any(map(ITEM_NAME.fullmatch, names))

    def _name(self, position: int) -> str:
        names = self._top.names if self._top else []
        return names[position] if position < len(names) else stand_in_name(position)

    def _give(self, ids: Iterable[int] = (), **options: Any) -> str:
        """These options, and `id_column` for the positions `ids`, after those for the header."""
        names = list(map(self._name, ids))
        options["id_column"] = names if len(names) > 1 else names[0] if names else None
        named = any(name and not is_stand_in(name) for name in [options.get("column"), *names])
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
        if given != "\n" and (packed := body.packed_column or self._named_as_packed()):
            ids = [0] if packed.position and body.never_repeats(0) else []
            column = self._name(packed.position) if self._top or body.width > 1 else None
            example = max(body.columns[packed.position][:5], key=len)
            item_sep = None if packed.printed and column else packed.sep
            sep = self.sep if body.width > 1 and (given or self.sep == " ") else None
            return (
                f"{self._first_row()}: a cell such as {example!r:.60} is read as one item, but seems to hold "
                f"a whole basket. {self._give(ids, sep=sep, column=column, item_sep=item_sep)}"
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

    def _named_as_packed(self) -> Packed | None:
        """A few rows under "TID,Items" are too few for their pieces to recur."""
        body = self._body
        if body.width != 2 or not (
            self._names_a_log() and self._name(1)[-1] in "sS" and body.never_repeats(0)
        ):
            return None
        return next((Packed(1, sep) for sep in ",;| " if sep in "".join(body.columns[1])), None)

    def _about_joined_id(self) -> str | None:
        if (joint := self._body.after_joined_id()) is None:
            return None
        cell = self._body.rows[1][0]
        said = f"{self._first_row()}: a cell such as {cell!r:.60} seems to join an id to the first item."
        if joint in SEPARATORS:
            return f"{said} Give {as_typed(sep=joint)}."
        if joint == " " or self._top or self.sep is None:
            return f"{said} If so, put a {self.sep!r} between the two in each line."
        return (
            f"{said} Give {as_typed(sep=joint, column=stand_in_name(cell.count(joint)), item_sep=self.sep)}."
        )

    def _not_items(self) -> str | None:
        """Columns that hold no items: beside baskets they are for `id_column`, and else they make a table."""
        body, ids = self._body, self.id_positions
        found = {position: what for position, what in self._non_item_columns().items() if position not in ids}
        items = [position for position in range(body.width) if position not in found and position not in ids]
        if is_onehot(body, items, has_header=self._top is not None):
            return self._about_table("onehot")
        like_baskets = self._are_like_baskets(items)
        if ids and not found:
            grouped = ids[0] < len(body.columns) and body.runs(ids[0])
            return self._about_table("log") if grouped and not like_baskets else None
        alone = len(found) == 1 and not ids
        if found and (not body.is_rectangle or (like_baskets and (alone or body.is_ragged))):
            position, what = next(iter(found.items()))
            return (
                f"{self._first_row()}: column {self._name(position)!r} is read as items, but it {what}. "
                f"{self._give([*ids, *sorted(found)])}"
            )
        if alone and 0 in found and len(items) > 1 and body.never_repeats(0):
            return f"{self._about_table()} Or are they baskets with an id? {self._give([0])}"
        categories = self._has_sure_suspect() and len(items) > 1 and not like_baskets and not body.is_ragged
        is_table = (
            found or categories or is_integer_log(body) or (is_coded_table(body) and not body.padding())
        )
        return self._about_table() if is_table else None

    def _non_item_columns(self) -> dict[int, str]:
        body, found = self._body, self._body.non_item_columns()
        if self._top is not None and body.width > 1:
            if ID_NAME.fullmatch(self._name(0)):
                found.setdefault(0, "is named as ids are")
            elif not self._top.cells[0] and body.never_repeats(0):
                found.setdefault(0, "never repeats")
        return found

    def _are_like_baskets(self, positions: list[int]) -> bool:
        """Ragged columns are. Full ones must share their values, and have no names of their own."""
        if len(positions) < 2 or self._body.is_ragged:
            return len(positions) > 1
        named = len({shape(self._name(position)) for position in positions}) > 2  # unlike "Item 1", "Item 2"
        return not named and self._body.share_items(positions)

    def _has_sure_suspect(self) -> bool:
        return self._suspect is not None and (self._suspect.is_sure or self._names_a_log())

    def _about_table(self, likeliest: Shape | None = None) -> str:
        body, top = self._body, self._top
        if likeliest is None:
            grouped = any(map(body.runs, range(len(body.columns))))
            likeliest = "log" if grouped or body.width < 4 or self._names_a_log() else "table"
        advice = how_to_read(body, top.names if top else None, self.sep, likeliest)
        return f"{self._top_row()}: the file looks like a table, not like a basket a line. {advice}"

    def _top_row(self) -> str:
        position = self._top.position if self._top else 0
        return f"{self.place(position)} ({', '.join(self.rows[position][:6]):.80})"

    def _about_header(self) -> str | None:
        return read_as_basket(self._top_row(), self._give()) if self._has_sure_suspect() else None

    def _about_padding(self) -> str | None:
        item = self._body.padding()
        if item is None or is_placeholder(item):
            return None
        return (
            f"{self._first_row()}: {item!r} is counted as an item, but seems to fill short rows up. "
            f"Give {option('drop_items', [*self.options.dropped, item])}."
        )

    def _about_title(self) -> str | None:
        """A few words of their own, above the only blank line."""
        rows, number = self.rows, self.place.number
        if self.header is not None or self.options.read.header is not None or len(rows) < 4:
            return None
        gaps = [number(row + 1) - number(row) > 1 for row in range(len(rows) - 1)]
        words = " ".join(rows[0]).split()
        wordy = len(words) > 1 and any(len(word) > 3 and word.isalpha() for word in words)
        if not (wordy and gaps[0] and not any(gaps[1:]) and Sample(rows[1:]).is_new(rows[0])):
            return None
        return (
            f"{self.place(0)} is read as a basket ({rows[0][0]!r:.60}). If it is a title, give "
            f"{option('skip_rows', number(1) - 1)}."
        )
