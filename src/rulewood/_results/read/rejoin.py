"""Text in which a separator may be part of an item, read against the items of the data."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.notation import Place, excerpt
from rulewood._results.read.parse_items import Side
from rulewood._runtime.errors import InputError
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary, encode_items

Pieces = tuple[str, ...]

# What tools print around items: numbers, the names of measures, brackets and connectives.
_NOISE = re.compile(
    r"(?i)(?<![^\W_])(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?%?|if|then|and|supp?|support|conf|confidence|lift|count)"
    r"(?![^\W_])|[][()<>#:=&^;|'\"]"
)
_ROWS_TO_JUDGE_BY = 100


def rejoined(side: Side, items: Vocabulary, place: Place, *, never_quoted: bool) -> Side:
    """With runs of pieces joined again, where that is the one reading whose items the data all has.

    Pieces that the data has as they stand are left, unless the text comes from a tool that quotes nothing.
    """
    known = np.append(items.codes_of(side.vocabulary) >= 0, True)
    if side.joiner is None or items.is_integer or (known.all() and not never_quoted):
        return side
    joinable = _items_in_pieces(items, side.joiner)
    texts = side.vocabulary.texts.to_pylist()
    first_pieces = {pieces[0] for pieces in joinable}
    doubtful = side.sets.holds_any(np.array([*(text in first_pieces for text in texts), False]))
    if not never_quoted:
        doubtful &= side.sets.holds_any(~known)
    if not doubtful.any():
        return side
    joinable |= {(text,): [text] for text, is_known in zip(texts, known, strict=False) if is_known}
    longest = max(map(len, joinable))
    rows = np.split(side.sets.codes, side.sets.offsets[1:-1])
    sets: list[Sequence[str]] = [[texts[code] for code in codes if code >= 0] for codes in rows]
    for row in np.flatnonzero(doubtful).tolist():
        readings = _readings(tuple(sets[row]), joinable, longest)
        if len(readings) > 1:
            raise InputError(
                f"{place(row)}: this may mean the items {list(readings[0])} or {list(readings[1])}, and the "
                'data has both. Write the patterns as lists, or as {"nuts, salted", tea} with no measures.'
            )
        sets[row] = readings[0] if readings else sets[row]
    vocabulary, codes = encode_items(pa.array([item for each in sets for item in each], pa.string()))
    return Side(vocabulary, Sets.of_sizes(np.array([len(each) for each in sets]), codes))


def _items_in_pieces(items: Vocabulary, joiner: str) -> dict[Pieces, list[str]]:
    found: dict[Pieces, list[str]] = {}
    for item in items.texts.filter(pc.match_substring(items.texts, joiner)).to_pylist():
        # The notation leaves an interval such as [2,5) whole.
        cuts = re.split(rf"(?<![\[(]){joiner}(?![-+\d.eInf]*[\])])" if joiner == "," else joiner, item)
        for parts in (item.split(joiner), cuts):
            pieces = tuple(filter(None, map(str.strip, parts)))
            if pieces and pieces != (item,) and item not in found.setdefault(pieces, []):
                found[pieces].append(item)
    return found


def _readings(pieces: Pieces, items: dict[Pieces, list[str]], longest: int) -> list[Pieces]:
    """Up to two ways to read the pieces as items."""
    ending_at: list[list[Pieces]] = [[()]]
    for end in range(1, len(pieces) + 1):
        ways = [
            (*way, item)
            for start in range(max(0, end - longest), end)
            for item in items.get(pieces[start:end], ())
            for way in ending_at[start]
        ]
        ending_at.append(ways[:2])
    return ending_at[-1]


def refuse_foreign_text(sides: Sequence[Side], items: Vocabulary, place: Place) -> None:
    """Refuse a file if most lines have an unknown item made of known items, measures and brackets."""
    garbled: dict[int, str] = {}
    for side in sides:
        first = side.sets.slice(0, _ROWS_TO_JUDGE_BY)
        unknown = np.append(items.codes_of(side.vocabulary) < 0, False)[first.codes]
        for row, code in zip(first.owners()[unknown].tolist(), first.codes[unknown].tolist(), strict=True):
            if row not in garbled and _wraps_items(text := side.vocabulary.texts[code].as_py(), items):
                garbled[row] = text
    if 2 * len(garbled) > min(len(sides[0].sets), _ROWS_TO_JUDGE_BY):
        row = min(garbled)
        raise InputError(
            f"{place(row)}: {excerpt(garbled[row])} is no item of the data, and looks like several items, or "
            "like an item among measures. Write each set in braces, with commas between its items: {a, b}."
        )


def _wraps_items(text: str, items: Vocabulary) -> bool:
    def known(names: list[str]) -> list[bool]:
        wanted, codes = encode_items(pa.array(names, pa.string()))
        return list(np.append(items.codes_of(wanted) >= 0, False)[codes])

    joined = re.split(r"(?i) (?:&+|\^|and) |[;|]", text)
    if "#SUP:" in text or (len(joined) > 1 and all(known(joined))):
        return True
    words = re.findall(r"[^][()<>#&^;|'\"\s]+", text)
    is_item = known(words)
    if any(is_item) and all(
        item or not _NOISE.sub("", word) for item, word in zip(is_item, words, strict=True)
    ):
        # Two words that are items may well name a third, such as "chocolate milk".
        return items.is_integer or not re.fullmatch(r"[^\W\d]+ [^\W\d]+", text)
    return all(known([_NOISE.sub("", text)]))
