"""From whatever spells a column of itemsets (text, other tools' output, lists, collections) to coded sets."""

import csv
import io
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
from rulewood._results.notation import (
    Form,
    Place,
    as_large_text,
    concatenated,
    exact_text,
    excerpt,
    is_list,
    is_text,
    list_offsets,
    parsed,
    plain,
)
from rulewood._results.patterns import Patterns
from rulewood._runtime.errors import InputError
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item, Vocabulary, encode_items, merge_vocabularies


class _Format(NamedTuple):
    tool: str
    line: str  # a regular expression with a group for each side
    joiner: str  # what the tool puts between items, of which it quotes none
    marked: str = r"\S"  # a line that has this is a pattern; the others are the tool's headings


_SPMF_END = r" ?#SUP: ?\d+\b.*"
_WEKA_END = r" +<?conf:\(.*"
_FORMATS = {
    2: (
        _Format("SPMF", rf"(.*?) ?==> ([^#]*[^# ]){_SPMF_END}", " "),
        _Format("Weka", rf"\d+\. \[(.*?)\]: \d+ ==> \[(.*)\]: \d+{_WEKA_END}", ",", " ==> "),
        _Format("Weka", rf"\d+\. (.+?) \d+ ==> (.+) \d+{_WEKA_END}", " ", " ==> "),
        _Format("efficient-apriori", r"\{(.*?)\} -> \{(.*)\} \(conf: .*\)", ","),
    ),
    1: (
        _Format("SPMF", rf"(?!.*(?:==>| -1 ))([^#]*[^# ]){_SPMF_END}", " "),
        _Format("Weka", r"([^=]+=.+) \d+", " ", r"^(?!.*==>|=|\w[\w ]*: )[^=]+=.* \d+$"),
    ),
}
_LONGEST_LINE = 2_000
_LINES_TO_JUDGE_BY = 200


def printed_sides(lines: pa.Array, n_sides: int, place: Place) -> tuple[list["Side"], Place] | None:
    """And where each of their rows stands. None where the lines are in none of these tools' forms."""
    first = [line for line in lines[:_LINES_TO_JUDGE_BY].to_pylist() if line and len(line) < _LONGEST_LINE]
    has_weka_headings = any(line.startswith(("Large Itemsets", "Size of set of large")) for line in first)
    for form in _FORMATS[n_sides]:
        if n_sides == 1 and form.tool == "Weka" and not has_weka_headings:
            continue
        if any(re.fullmatch(form.line, line.strip()) for line in first):
            return _spelled(form, lines.to_pylist(), place)
    return None


def _spelled(form: _Format, lines: list[str | None], place: Place) -> tuple[list["Side"], Place]:
    rows, matches = [], []
    for row, line in enumerate((line or "").strip() for line in lines):
        if re.search(form.marked, line):
            if (match := re.fullmatch(form.line, line)) is None:
                raise InputError(
                    f"{place(row)}: {excerpt(line)} is not written as {form.tool} writes the other lines. "
                    "Correct or remove it."
                )
            rows.append(row)
            matches.append(match.groups())
    texts = (pa.array(side, pa.large_string()) for side in zip(*matches, strict=True))
    sides = (_side_of_column(pc.split_pattern(side, form.joiner), place) for side in texts)
    return [replace(side, joiner=form.joiner) for side in sides], lambda at: place(rows[at])


def _bracketed_sides(lines: pa.Array) -> list[pa.Array] | None:
    """The two lists of each rule like `[a, b] => [c]`, if every rule is like that."""
    rule = r"^\s*\[(?P<left>.*?)\] ?(?:==?>|-?->) ?\[(?P<right>.*)\]\s*$"
    if not len(lines) or pc.extract_regex(lines[:1], rule).null_count:
        return None
    parts = pc.extract_regex(lines, rule)
    return None if parts.null_count else [concatenated("[", side, "]") for side in parts.flatten()]


def r_table(text: str) -> pa.Table | None:
    """What arules' `write` saved, if it holds a quote: R writes one as `\\"`, which is no CSV."""
    header = re.match(r'(?:"",)?"(?:rules|items)"(.)"support"', text)
    if header is None or '\\"' not in text:
        return None
    try:
        names, *rows = filter(None, csv.reader(io.StringIO(text.replace('\\"', '""')), delimiter=header[1]))
    except csv.Error:
        return None
    # The header has no cell for the row names.
    if any(len(row) - len(names) not in (0, 1) for row in rows):
        return None
    return pa.table({name: [row[at - len(names)] for row in rows] for at, name in enumerate(names) if name})


# How Python starts to print a collection of items; `{1, 2}` means the same in both notations.
_PYTHON_COLLECTION = (
    r"""^\s*((frozen)?set\("""
    r"""|[\[({]\s*('|np\.)"""
    r"""|[\[(]\s*("|[\])]|-?\d[-\d,\s]*[\])]\s*$)"""
    r"""|[\[(]\s*(-?\d+\.0?[,\s]*)+[\])]\s*$)"""
)
_BRACKETED = r"(?s)^\s*\[.*\]\s*$"
_QUOTED_OR_CALLED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(frozen)?set\(|np\.\w+\("""


@dataclass(frozen=True)
class Side:
    """A column of sets under its own vocabulary. A set may be out of order, or hold -1 for no item."""

    vocabulary: Vocabulary
    sets: Sets
    joiner: str | None = None  # what stood between the items, if they were cut out of text
    negations: Sequence[InputError] = ()  # to raise unless the data has absent items

    def coded_by(self, vocabulary: Vocabulary) -> Sets:
        return self.sets.recoded(np.append(vocabulary.codes_of(self.vocabulary), np.int32(-1)))


def _side_of_column(column: pa.Array | pa.ChunkedArray, place: Place) -> Side:
    """Of lists of items, bare integers, or text."""
    column = plain(column)
    if is_text(column.type):
        return _side_of_texts(as_large_text(column), place)
    listed = is_list(column.type)
    try:
        vocabulary, codes = encode_items(column.flatten() if listed else column)
    except InputError as error:
        raise InputError(f"{place(0)} and on: {error}") from None
    return Side(vocabulary, Sets(list_offsets(column), codes) if listed else Sets.singletons(codes))


def _side_of_notation(texts: pa.Array, form: Form, place: Place) -> Side:
    negations: list[InputError] = []
    side = _side_of_column(parsed(texts, form, place, negations).flatten(), place)
    return replace(side, joiner=",", negations=negations)


def sides_of(rows: list[Any] | pa.Array | pa.ChunkedArray, n_sides: int, place: Place) -> list[Side]:
    """Of rules (two sides) or itemsets (one), each a string in the notation or made of collections."""
    if isinstance(rows, list):
        if not any(issubclass(kind, str) for kind in set(map(type, rows))):
            if n_sides == 1:
                return [_side_of_collections(rows, place)]
            return _alternate(_side_of_collections(_unpaired(rows, place), lambda at: place(at // 2)))
        try:
            rows = pa.array(rows, pa.large_string())
        except (pa.ArrowException, TypeError):
            return _sides_of_mixture(rows, n_sides, place)
    if n_sides == 1:
        return [_side_of_column(rows, place)]
    texts = exact_text(rows)
    if (lists := _bracketed_sides(texts)) is not None:
        return [_side_of_texts(side, place) for side in lists]
    return _alternate(_side_of_notation(texts, "rule", place))


def _side_of_collections(sets: list[Any], place: Place) -> Side:
    """Of Python collections, where a bare string or integer is one item."""
    try:
        offsets, codes, items = kernel.gather(sets, _as_item)
    except kernel.Malformed as error:
        row = error.args[0]
        raise InputError(
            f"{place(row)}: items are text or integers, but {excerpt(sets[row])} holds something else. "
            "Give a flat collection of items."
        ) from None
    try:
        labels = pa.array(items)
    except (pa.ArrowException, OverflowError):  # a mix of text and integers, or integers past 64 bits
        labels = pa.array(map(str, items), pa.string())
    vocabulary, new_codes = encode_items(labels)
    return Side(vocabulary, Sets(offsets, codes).recoded(new_codes))


def checked_patterns(sides: Sequence[Side], place: Place) -> Patterns:
    """The sides under one vocabulary, once two sides are known to make a rule in each row."""
    vocabulary = sides[0].vocabulary
    if sides[-1].vocabulary is not vocabulary:
        vocabulary = merge_vocabularies([side.vocabulary for side in sides])
    sets = tuple(side.coded_by(vocabulary).tidied() for side in sides)
    if len(sets) == 2:
        _check_rules(sets, vocabulary, place)
    return Patterns(vocabulary, sets)


def _alternate(both: Side) -> list[Side]:
    """The antecedents and the consequents, which stand in turn."""
    return [replace(both, sets=both.sets.take(np.arange(at, len(both.sets), 2))) for at in (0, 1)]


def _check_rules(sides: Sequence[Sets], vocabulary: Vocabulary, place: Place) -> None:
    antecedents, consequents = sides
    if not consequents.sizes.all():
        row = int(consequents.sizes.argmin())
        raise InputError(f"{place(row)}: the consequent is empty. Give it an item, or remove the row.")
    short = antecedents.union(consequents).offsets != antecedents.offsets + consequents.offsets
    if short.any():
        row = int(short.argmax()) - 1
        left, right = (side.slice(row, row + 1).codes for side in sides)
        item = vocabulary.items[np.intersect1d(left, right)[0]]
        raise InputError(
            f"{place(row)}: the sides overlap, as both hold {item!r}. Remove it from one of them."
        )


def _side_of_texts(texts: pa.Array, place: Place) -> Side:
    first = texts.slice(0, 100).drop_null()
    # Python quotes an item that holds an apostrophe as the notation does, so such cells decide nothing.
    deciding = first.filter(pc.invert(pc.match_substring_regex(first, r"""^\s*\{"[^"]*'""")))
    is_python = pc.all(pc.match_substring_regex(deciding, _PYTHON_COLLECTION)).as_py()
    is_bracketed = _all_bracketed(first) and _all_bracketed(texts)
    if is_python or is_bracketed:
        return _side_of_printed_lists(texts, place, may_be_bare=is_bracketed)
    return _side_of_notation(texts, "itemset", place)


def _all_bracketed(texts: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, rf"{_BRACKETED}|^\s*$")).as_py())


def _side_of_printed_lists(texts: pa.Array, place: Place, *, may_be_bare: bool) -> Side:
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
    side = _side_of_column(lists, place)
    return Side(side.vocabulary, side.sets.take(rows), "," if is_literal.false_count else None)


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


def _unpaired(pairs: list[Any], place: Place) -> list[Any]:
    if pairs and hasattr(pairs[0], "lhs"):  # efficient-apriori's rules
        pairs = [(rule.lhs, rule.rhs) if hasattr(rule, "rhs") else rule for rule in pairs]
    try:
        return kernel.unpair(pairs)
    except kernel.Malformed as error:
        row = error.args[0]
        raise InputError(
            f"{place(row)}: {excerpt(pairs[row])} is not a rule. Give a list of (antecedent, consequent) "
            "pairs, such as [(['a', 'b'], ['c'])], or of strings, such as ['{a, b} => {c}']."
        ) from None


def _sides_of_mixture(rows: list[Any], n_sides: int, place: Place) -> list[Side]:
    def part(positions: np.ndarray) -> list[Side]:
        return sides_of([rows[at] for at in positions], n_sides, lambda row: place(int(positions[row])))

    textual = np.array([isinstance(row, str) for row in rows])
    groups = [np.flatnonzero(textual), np.flatnonzero(~textual)]
    order, sides = np.argsort(np.concatenate(groups)), []
    for halves in zip(*map(part, groups), strict=True):
        vocabulary = merge_vocabularies([half.vocabulary for half in halves])
        sets = Sets.joined([half.coded_by(vocabulary) for half in halves]).take(order)
        sides.append(Side(vocabulary, sets, negations=halves[0].negations))
    return sides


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
