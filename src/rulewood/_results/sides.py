"""One side of given rules, or given itemsets: from text, lists or collections to coded sets."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.printed_lists import parse_list
from rulewood._kernels.text import labels as kernel
from rulewood._results import notation
from rulewood._results.notation import Place, exact_text, excerpt
from rulewood._runtime.errors import InputError
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item, Vocabulary, encode_items, merge_vocabularies

# How Python starts to print a collection of items; `{1, 2}` means the same in both notations.
_PYTHON_COLLECTION = (
    r"""^\s*((frozen)?set\("""
    r"""|[\[({]\s*('|np\.)"""
    r"""|[\[(]\s*("|[\])]|-?\d[-\d,\s]*[\])]\s*$)"""
    r"""|[\[(]\s*(-?\d+\.0?[,\s]*)+[\])]\s*$)"""
)
_BRACKETED = r"(?s)^\s*(\[.*\]\s*)?$"
_QUOTED_OR_CALLED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(frozen)?set\(|np\.\w+\("""
_LISTS_RULE = r"^\s*(?P<left>\[.*?\]) ?(?:==?>|-?->) ?(?P<right>\[.*\])\s*$"

_SPMF_END = r" ?#SUP: ?\d+\b.*"
_WEKA_END = r" +<?conf:\(.*"
_WEKA_HEADINGS = ("Large Itemsets", "Size of set of large")

_LONGEST_LINE = 2_000
_LINES_TO_JUDGE_BY = 200

Pieces = tuple[str, ...]

# What tools print around items: numbers, the names of measures, brackets and connectives.
_NOISE = re.compile(
    r"(?i)(?<![^\W_])(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?%?|if|then|and|supp?|support|conf|confidence|lift|count)"
    r"(?![^\W_])|[][()<>#:=&^;|'\"]"
)
_ROWS_TO_JUDGE_BY = 100


@dataclass(frozen=True)
class Side:
    """A column of sets under its own vocabulary. A set may be out of order, or hold -1 for no item."""

    vocabulary: Vocabulary
    sets: Sets
    joiner: str | None = None  # what stood between the items, if they were cut out of text
    negations: Sequence[InputError] = ()  # to raise unless the data has absent items

    def coded_by(self, vocabulary: Vocabulary) -> Sets:
        return self.sets.recoded(np.append(vocabulary.codes_of(self.vocabulary), np.int32(-1)))


def of_columns(columns: Sequence[Any], n_sides: int, place: Place) -> list[Side]:
    """Of a column for each side, or of one with whole rules. A column is a Python list, or Arrow."""
    sides = [side for column in columns for side in _of_rows(column, n_sides // len(columns), place)]
    # The empty itemset holds in every transaction, which is not what a missing value means.
    for row in np.flatnonzero(sides[0].sets.tidied().sizes == 0).tolist() if n_sides == 1 else ():
        given = columns[0][row] if isinstance(columns[0], list) else columns[0][row].as_py()
        if not (given.strip() if isinstance(given, str) else np.iterable(given)):
            raise InputError(f"{place(row)}: the itemset is missing. Give its items, or remove the row.")
    return sides


def checked(sides: Sequence[Side], place: Place) -> tuple[Vocabulary, tuple[Sets, ...]]:
    """The sides under one vocabulary, once two sides are known to make a rule in each row."""
    vocabulary = sides[0].vocabulary
    if sides[-1].vocabulary is not vocabulary:
        vocabulary = merge_vocabularies([side.vocabulary for side in sides])
    sets = tuple(side.coded_by(vocabulary).tidied() for side in sides)
    if len(sets) == 1:
        return vocabulary, sets
    left, right = sets
    if not right.sizes.all():
        row = int(right.sizes.argmin())
        raise InputError(f"{place(row)}: the consequent is empty. Give it an item, or remove the row.")
    if (is_shared := right.is_in(left)).any():
        at = is_shared.argmax()
        row, item = int(right.owners()[at]), vocabulary.items[right.codes[at]]
        raise InputError(f"{place(row)}: the sides overlap, as both hold {item!r}. Remove it from one.")
    return vocabulary, sets


def _of_rows(rows: Any, n_sides: int, place: Place) -> list[Side]:
    if isinstance(rows, list):
        if not any(issubclass(kind, str) for kind in set(map(type, rows))):
            return _dealt(_of_collections(rows, n_sides, place), n_sides)
        try:
            rows = pa.array(rows, pa.large_string())
        except (pa.ArrowException, TypeError):
            return _of_mixture(rows, n_sides, place)
    if n_sides == 1:
        return [_of_column(rows, place)]
    texts = exact_text(rows)
    if len(texts) and not texts.null_count and notation.all_match(texts, _LISTS_RULE):
        return [_of_column(side, place) for side in pc.extract_regex(texts, _LISTS_RULE).flatten()]
    return _dealt(_of_notation(texts, "rule", place), 2)


def _dealt(both: Side, n_sides: int) -> list[Side]:
    """Antecedents and consequents stand in turn."""
    if n_sides == 1:
        return [both]
    return [replace(both, sets=both.sets.take(np.arange(at, len(both.sets), 2))) for at in (0, 1)]


def _of_mixture(rows: list[Any], n_sides: int, place: Place) -> list[Side]:
    """Strings and collections are each read as if they stood alone."""

    def part(positions: np.ndarray) -> list[Side]:
        return _of_rows([rows[at] for at in positions], n_sides, lambda row: place(int(positions[row])))

    is_text = np.array([isinstance(row, str) for row in rows])
    groups = [np.flatnonzero(is_text), np.flatnonzero(~is_text)]
    order, sides = np.argsort(np.concatenate(groups)), []
    for halves in zip(*map(part, groups), strict=True):
        vocabulary = merge_vocabularies([half.vocabulary for half in halves])
        sets = Sets.joined([half.coded_by(vocabulary) for half in halves]).take(order)
        sides.append(Side(vocabulary, sets, negations=halves[0].negations))
    return sides


def _of_collections(rows: list[Any], n_sides: int, place: Place) -> Side:
    """Of Python collections, or of pairs of them, where a bare string or integer is one item."""
    if n_sides == 2 and rows and hasattr(rows[0], "lhs"):  # efficient-apriori's rules
        rows = [(rule.lhs, rule.rhs) if hasattr(rule, "rhs") else rule for rule in rows]
    try:
        offsets, codes, items = kernel.gather(kernel.unpair(rows) if n_sides == 2 else rows, _as_item)
    except kernel.Malformed as error:
        at, fault = error.args
        row = at if fault == "pair" else at // n_sides
        raise InputError(f"{place(row)}: {excerpt(rows[row])} {notation.FAULTS[fault]}") from None
    try:
        labels = pa.array(items)
    except (pa.ArrowException, OverflowError):  # a mix of text and integers, or integers past 64 bits
        labels = pa.array(map(str, items), pa.string())
    vocabulary, new_codes = encode_items(labels)
    return Side(vocabulary, Sets(offsets, codes).recoded(new_codes))


def _as_item(value: Any) -> Item | None:
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Real) and not isinstance(value, bool):
        if isinstance(value, Integral) or float(value).is_integer():
            return int(value)  # type: ignore[call-overload, no-any-return]
        if value != value:
            return None
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    raise TypeError


def _of_column(column: pa.Array | pa.ChunkedArray, place: Place) -> Side:
    """Of lists of items, bare integers, printed lists, or the notation."""
    column = notation.plain(column)
    if not notation.is_text(column.type):
        is_list = notation.is_list(column.type)
        try:
            vocabulary, codes = encode_items(column.flatten() if is_list else column)
        except InputError as error:
            raise InputError(f"{place(0)} and on: {error}") from None
        sets = Sets(notation.list_offsets(column), codes) if is_list else Sets.singletons(codes)
        return Side(vocabulary, sets)
    texts = exact_text(column)
    first = texts[:100].drop_null()
    # Python quotes an item that holds an apostrophe as the notation does, so such cells decide nothing.
    deciding = first.filter(pc.invert(pc.match_substring_regex(first, r"""^\s*\{"[^"]*'""")))
    is_bracketed = len(first) > 0 and notation.all_match(texts, _BRACKETED)
    if is_bracketed or (len(deciding) and notation.all_match(deciding, _PYTHON_COLLECTION)):
        return _of_printed_lists(texts, place, may_be_bare=is_bracketed)
    return _of_notation(texts, "itemset", place)


def _of_notation(texts: pa.Array, form: notation.Form, place: Place) -> Side:
    negations: list[InputError] = []
    side = _of_column(notation.parsed(texts, form, place, negations).flatten(), place)
    return replace(side, joiner=",", negations=negations)


def _of_printed_lists(texts: pa.Array, place: Place, *, may_be_bare: bool) -> Side:
    """Python prints only quoted text and whole numbers. DuckDB and Spark leave most items bare."""
    encoded = texts.fill_null("").dictionary_encode()
    cells, rows = encoded.dictionary, np.asarray(encoded.indices)
    rest = pc.replace_substring_regex(cells, _QUOTED_OR_CALLED, "")
    is_literal = pc.match_substring_regex(rest, r"^([][(){},\s]|-?\d+(\.0?(\D|$))?)*$")
    # pandas holds integers as floats once one is missing.
    numbers = pc.and_not(is_literal, pc.match_substring_regex(cells, """['"]"""))
    whole = pc.if_else(numbers, pc.replace_substring_regex(cells, r"(\d)\.0?", r"\1"), cells)
    lists = pa.array([parse_list(cell, None) for cell in whole.to_pylist()], pa.large_list(pa.string()))
    is_read = np.asarray(lists.is_valid()) & (may_be_bare or np.asarray(is_literal))
    if not is_read.all():
        row = int(is_read[rows].argmin())
        raise InputError(
            f"{place(row)}: {excerpt(texts[row].as_py())} is unfinished, or holds something other than "
            "quoted text and whole numbers. Write the items as {a, b}."
        )
    side = _of_column(lists, place)
    return Side(side.vocabulary, side.sets.take(rows), "," if is_literal.false_count else None)


class _Output(NamedTuple):
    """How another tool prints patterns."""

    tool: str
    line: str  # a regular expression with a group for each side
    joiner: str  # what the tool puts between items, of which it quotes none
    marked: str = r"\S"  # a line that has this is a pattern; the others are the tool's headings
    heading: str | tuple[str, ...] = ""  # how one of the first lines must start


_OUTPUTS = {
    2: (
        _Output("SPMF", rf"(.*?) ?==> ([^#]*[^# ]){_SPMF_END}", " "),
        _Output("Weka", rf"\d+\. \[(.*?)\]: \d+ ==> \[(.*)\]: \d+{_WEKA_END}", ",", " ==> "),
        _Output("Weka", rf"\d+\. (.+?) \d+ ==> (.+) \d+{_WEKA_END}", " ", " ==> "),
        _Output("efficient-apriori", r"\{(.*?)\} -> \{(.*)\} \(conf: .*\)", ","),
    ),
    1: (
        _Output("SPMF", rf"(?!.*(?:==>| -1 ))([^#]*[^# ]){_SPMF_END}", " "),
        _Output("Weka", r"([^=]+=.+) \d+", " ", r"^(?!.*==>|=|\w[\w ]*: )[^=]+=.* \d+$", _WEKA_HEADINGS),
    ),
}


def printed_by_a_tool(lines: Any, n_sides: int, place: Place) -> tuple[list[Side], Place] | None:
    """The sides, and where each of their rows stands. None unless these are lines of a tool's output."""
    if not isinstance(lines, pa.Array | pa.ChunkedArray):
        return None
    first = [line for line in lines[:_LINES_TO_JUDGE_BY].to_pylist() if line and len(line) < _LONGEST_LINE]
    for output in _OUTPUTS[n_sides]:
        has_heading = any(line.startswith(output.heading) for line in first)
        if has_heading and any(re.fullmatch(output.line, line.strip()) for line in first):
            break
    else:
        return None
    rows, matches = [], []
    for row, line in enumerate((line or "").strip() for line in lines.to_pylist()):
        if re.search(output.marked, line):
            if (match := re.fullmatch(output.line, line)) is None:
                raise InputError(
                    f"{place(row)}: {excerpt(line)} is not written as {output.tool} writes the other lines. "
                    "Correct or remove it."
                )
            rows.append(row)
            matches.append(match.groups())
    texts = (pa.array(side, pa.large_string()) for side in zip(*matches, strict=True))
    sides = (_of_column(pc.split_pattern(side, output.joiner), place) for side in texts)
    return [replace(side, joiner=output.joiner) for side in sides], lambda at: place(rows[at])


def rejoined(side: Side, items: Vocabulary, place: Place, never_quoted: bool) -> Side:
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
