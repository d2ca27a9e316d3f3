"""The header that a file of baskets may have, though none was asked for."""

from typing import NamedTuple

from rulewood._io.sniff import Header, Row, find_header, is_number, is_number_or_date, shape, weigh
from rulewood._loaders.baskets.sample_checks import Sample
from rulewood._loaders.baskets.table_advice import repeats_or_omits
from rulewood._loaders.column_names import BASKET_NAME, ID_NAME, ITEM_NAME
from rulewood._runtime.errors import option


class Suspect(NamedTuple):
    """A row that may be a header. Unless it `is_sure`, it counts only beside other signs of a misread."""

    header: Header
    is_sure: bool


def rows_below(rows: list[Row], header: Header | None) -> Sample:
    if header is None:
        return Sample(rows)
    return Sample([row for row in rows[header.position + 1 :] if row != rows[header.position]])


def suspected_header(rows: list[Row]) -> Suspect | None:
    """A row of words that never come back, where a basket's would."""
    if is_number_or_date(rows[0][0]):
        return None
    first, below_titles = find_header(rows, (), True), find_header(rows, ())
    if below_titles.position and below_titles.fit(rows) > 0.7 and (suspect := _judged(rows, below_titles)):
        return suspect
    return _judged(rows, first)


def read_as_basket(row: str, advice: str) -> str:
    return (
        f"{row} is read as a basket, but looks like a header. {advice} "
        f"If it is a basket, give {option('header', False)}."
    )


def _judged(rows: list[Row], header: Header) -> Suspect | None:
    body, names = rows_below(rows, header), list(filter(None, header.cells))
    unnamed_index = not header.cells[0] and body.width > 1 and body.never_repeats(0)
    if repeats_or_omits(body, header.cells):
        return Suspect(header, True)
    # The numbers that pandas gives its columns come back among those of its rows.
    words = [name for name in names if not (unnamed_index and is_number(name))]
    # Of a wide table's names, a few may be values too.
    new = body.new_words(words)
    if not body.rows or len(words) - len(new) > len(words) // 10:
        return None
    if (packed := body.packed_column) and any(packed.sep in name or name[0] in "[{(" for name in words):
        return None
    # Items may be called "item7" or "cart" too, but then others are called alike.
    shapes = set(map(shape, set(body.pieces)))
    if any("#" in shape(word) and shape(word) in shapes for word in words):
        return None
    named = [any(pattern.fullmatch(name) for pattern in (ID_NAME, ITEM_NAME, BASKET_NAME)) for name in names]
    chance = body.chance_of(new)
    # A few rare items above longer rows are a basket, though they never come back.
    heads_all = len(names) == 1 or len(header.cells) >= body.width - 1 or any(named)
    if all(named) or (chance < 0.001 and heads_all):
        return Suspect(header, True)
    above_numbers = (
        header.fit(rows) > 0.7 and len(body.rows) > 1 and weigh(header.cells, body.rows).chance == 0
    )
    return Suspect(header, False) if any(named) or chance < 0.1 or above_numbers or unnamed_index else None
