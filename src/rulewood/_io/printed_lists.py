"""Lists as programs print them: ['a', 'b'], ["a","b"], [a, b], {a,b}, ('a',), ['a' 'b'], c("a", "b")."""

import re
from collections.abc import Sequence
from functools import cache

from rulewood._io.spellings import NO_VALUE

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BRACKETED = re.compile(
    r"(?s)(?:(?:frozenset|set|list|array)\()?(?:\[(.*)\]|\{(.*)\})\)?|(?:c|(?:frozen)?set)?\((.*)\)"
)
_PLAIN_TEXTS = re.compile(r"'(?!, ')[^'\\]*+'(?:, '(?!, ')[^'\\]*+')*+")
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({QUOTED}|[^()]*)\)")
_ESCAPE = re.compile(r"""\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|[nrt\\/'"])""")
_NOTHING = re.compile(rf"{NO_VALUE}|nan|NaN|character\(0\)|")


def parse_list(text: str, sep: str | None) -> list[str] | None:
    """The items, or None if `text` is no printed list. They are split at `sep`, or else at commas."""
    text = text.strip()
    if not (brackets := _BRACKETED.fullmatch(text)):
        return [] if _NOTHING.fullmatch(text) else None
    kind = brackets.lastindex or 1
    inside = brackets[kind].strip()
    if sep in (None, ",") and _PLAIN_TEXTS.fullmatch(inside):  # most lists are, and splitting is quick
        return inside[1:-1].split("', '")
    if "np." in inside:
        inside = _NUMPY_SCALAR.sub(r"\1", inside)
    if sep is None or sep == ",":
        # NumPy prints blanks between quoted text, and between numbers.
        sep = " " if re.fullmatch(r"[\d\s]*", inside) else ","
    items, at, quotes = [], 0, False
    while at < len(inside):
        if not (token := _token(sep).match(inside, at)) or token.end() == at:
            return None
        quoted, bare = token.groups()
        if bare and not _balanced(bare, "[]{}()"[2 * kind - 2 : 2 * kind]):  # "{x},{y}" is two items
            return None
        items.append((_unquoted(quoted), True) if quoted else (bare.strip(), False))
        at, quotes = token.end(), quotes or bool(quoted)
    # Beside quoted items or numbers, a bare None or nan is a missing value.
    typed = quotes or all(item.isdigit() or _NOTHING.fullmatch(item) for item, _ in items)
    return [item for item, was_quoted in items if was_quoted or not (typed and _NOTHING.fullmatch(item))]


def are_printed_lists(cells: Sequence[str], sep: str | None) -> bool:
    """Whether these first cells of a column are. One item in brackets, "(none)", may be just that."""
    lists = [parse_list(cell, sep) for cell in cells]
    if None in lists:
        return False
    telling = (
        len(items or ()) > 1 or re.search(r"""^\s*\[\]|['"]""", cell)
        for cell, items in zip(cells, lists, strict=True)
    )
    return any(telling)


@cache
def _token(sep: str) -> re.Pattern[str]:
    end = r"\s" if sep == " " else re.escape(sep)
    return re.compile(rf"(?s)\s*+(?:({QUOTED})(?:\s*{end}|\s+(?=['\"])|\s*$)|((?:(?!{end}).)*+)(?:{end}|$))")


def _balanced(text: str, pair: str) -> bool:
    """Whether these brackets pair up within an item, and do not make it a list of its own."""
    opening, closing = (text.find(bracket) for bracket in pair)
    return text.count(pair[0]) == text.count(pair[1]) and opening <= closing and text[0] + text[-1] != pair


def _unquoted(quoted: str) -> str:
    """Undoes the escapes of Python, JSON and R. JSON writes an emoji as two surrogates."""
    if "\\" not in quoted:
        return quoted[1:-1]
    text = _ESCAPE.sub(_unescaped, quoted[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)
