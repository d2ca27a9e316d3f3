"""From whatever spells a column of itemsets (text, Arrow lists, Python collections) to coded sets."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._kernels.text import labels as kernel
from rulewood._results.export.format_cells import is_text, plain
from rulewood._results.notation import Form, Place, as_large_text, excerpt, is_list, list_offsets, parsed
from rulewood._results.patterns import Patterns
from rulewood._results.read.other_tools import Spelled, bracketed_sides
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
_BRACKETED = r"(?s)^\s*\[.*\]\s*$"
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u(?!d[89a-f])[0-9a-f]{4}|U000[1-9a-f][0-9a-f]{4}|[\\'\"nrt])")


@dataclass(frozen=True)
class Side:
    """A column of sets under its own vocabulary. A set may be out of order, or hold -1 for no item."""

    vocabulary: Vocabulary
    sets: Sets
    joiner: str | None = None  # what stood between the items, if they were cut out of text
    negations: Sequence[InputError] = ()  # to raise unless the data has absent items

    def coded_by(self, vocabulary: Vocabulary) -> Sets:
        return self.sets.recoded(np.append(vocabulary.codes_of(self.vocabulary), np.int32(-1)))


def side_of_column(column: pa.Array | pa.ChunkedArray, place: Place) -> Side:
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


def sides_of_rule_texts(texts: pa.Array | pa.ChunkedArray, place: Place) -> list[Side]:
    texts = as_large_text(texts)
    if (lists := bracketed_sides(texts)) is not None:
        return [_side_of_texts(side, place) for side in lists]
    return _alternate(_side_of_notation(texts, "rule", place))


def sides_of_spelled(spelled: Spelled) -> list[Side]:
    lists = (pc.split_pattern(side, spelled.joiner) for side in spelled.sides)
    return [replace(side_of_column(side, spelled.place), joiner=spelled.joiner) for side in lists]


def _side_of_notation(texts: pa.Array, form: Form, place: Place) -> Side:
    negations: list[InputError] = []
    side = side_of_column(parsed(texts, form, place, negations).flatten(), place)
    return replace(side, joiner=",", negations=negations)


def sides_of_objects(rows: list[Any], n_sides: int, place: Place) -> list[Side]:
    """Of rules (two sides) or itemsets (one), each a string in the notation or made of collections."""
    texts = [kind for kind in set(map(type, rows)) if issubclass(kind, str)]
    if not texts and n_sides == 1:
        return [_side_of_collections(rows, place)]
    if not texts:
        return _alternate(_side_of_collections(_unpaired(rows, place), lambda at: place(at // 2)))
    try:
        column = pa.array(rows, pa.large_string())
    except (pa.ArrowException, TypeError):
        return _sides_of_mixture(rows, n_sides, place)
    return sides_of_rule_texts(column, place) if n_sides == 2 else [side_of_column(column, place)]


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
    return _side_of_codes(labels, Sets(offsets, codes))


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
    if pc.all(pc.match_substring_regex(first, _BRACKETED)).as_py() and _all_bracketed(texts):
        # DuckDB quotes only some items, so its first lists may pass for Python's.
        with suppress(InputError):
            if is_python:
                return _side_of_literals(parsed(texts, "collection", place).flatten())
        if not pc.match_substring(first, "np.").true_count:
            lists = parsed(pc.utf8_trim_whitespace(texts), "list", place).flatten()
            return replace(_side_of_literals(lists), joiner=",")
    if is_python:
        return _side_of_literals(parsed(texts, "collection", place).flatten())
    return _side_of_notation(texts, "itemset", place)


def _all_bracketed(texts: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, rf"{_BRACKETED}|^\s*$")).as_py())


def _side_of_literals(sets: pa.Array) -> Side:
    literals = sets.flatten().dictionary_encode()
    items = pa.array(map(_unquoted, literals.dictionary.to_pylist()), pa.string())
    return _side_of_codes(items, Sets(list_offsets(sets), np.asarray(literals.indices)))


def _unquoted(literal: str) -> str:
    if literal[0] not in "'\"":
        return literal
    return _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), literal[1:-1])


def _side_of_codes(items: pa.Array, sets: Sets) -> Side:
    vocabulary, codes = encode_items(items)
    return Side(vocabulary, sets.recoded(codes))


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
        return sides_of_objects(
            [rows[at] for at in positions], n_sides, lambda row: place(int(positions[row]))
        )

    textual = np.array([isinstance(row, str) for row in rows])
    groups = [np.flatnonzero(textual), np.flatnonzero(~textual)]
    order, sides = np.argsort(np.concatenate(groups)), []
    for halves in zip(*map(part, groups), strict=True):
        vocabulary = merge_vocabularies([half.vocabulary for half in halves])
        sets = Sets.joined([half.coded_by(vocabulary) for half in halves]).take(order)
        sides.append(Side(vocabulary, sets, negations=halves[0].negations))
    return sides
