"""What separates the cells of a line in a file of baskets."""

import re
from collections import Counter

from rulewood._io.delimited import SEPARATORS
from rulewood._io.files import suffix_of
from rulewood._io.printed_lists import are_printed_lists
from rulewood._io.tokenize import TextBlock, TextFile
from rulewood._loaders.baskets.options import as_typed
from rulewood._loaders.baskets.sample_checks import Sample
from rulewood._runtime.errors import InputError, warn

LINE = "\n"
_SAMPLE_LINES = 300
_QUOTED = '""'


def skip_comments(file: TextFile) -> None:
    """Lines at the top that start with "# ". Without the space, # may begin an item."""
    while re.match(rb"#[ \t][^\r\n]*[\r\n]", file.head):
        file.skip_lines(1)


def basket_separator(file: TextFile) -> str:
    present = [sep for sep in SEPARATORS if sep.encode() in file.head]
    sample = file.sample(_SAMPLE_LINES)
    if present in ([], ["\t"]) and not bytes(sample.data).translate(None, b"0123456789 \t\r\n"):
        return " "
    # Separators inside quotes say nothing, and neither do tabs that pad a line or an item.
    unquoted = re.sub(r'"(?<![^\s,;|]")(?:[^"]|"")*"', _QUOTED, sample.decode())
    if "\t" in present:
        unquoted = re.sub(r"(?<!\t)\t++(?=[,;|])|(?<=[,;|])\t+", "", unquoted)
    lines = [line for line in map(str.strip, re.split("[\r\n]", unquoted)) if line]
    shares = {sep: share for sep in present if (share := _share_of_lines(sep, lines))}
    by_suffix = {".csv": ",", ".tsv": "\t", ".tab": "\t"}.get(suffix_of(file.name))
    if not shares and present and _QUOTED in lines:  # a cell a line, in quotes where it holds a separator
        return by_suffix or present[0]
    if not shares:
        later = [sep for sep in present if sep.encode() not in bytes(sample.data)]
        return _without_separators(file.name, lines, by_suffix, later)
    if len(present) > 1 and (outer := _around_baskets(sample, list(shares))):
        return outer
    best, *others = sorted(shares, key=shares.__getitem__, reverse=True)
    rivals = [sep for sep in others if 3 * shares[sep] > shares[best]]
    if rivals:
        return _among_rivals(file.name, [best, *rivals], lines, by_suffix)
    if shares[best] < 0.2 and not by_suffix and _words_are_items(lines):
        raise _in_doubt(file.name, best, " ")
    if shares[best] < 0.5 and not by_suffix and _only_within_items(best, lines):
        warn(
            f"{file.name}: {best!r} is taken to separate items. For one item a line, give "
            f"{as_typed(sep=LINE)}."
        )
    return best


def column_separator(file: TextFile, item_sep: str | None, *, several: bool) -> str:
    """For a file without a header that has a basket in one cell. `several` says that it has other columns."""
    sample = file.sample(_SAMPLE_LINES)
    lines = [row[0] for row in sample.try_split(LINE)[0].rows(_SAMPLE_LINES)]
    if not several and are_printed_lists(lines[1:] or lines, item_sep):
        return LINE
    for sep in sorted(SEPARATORS, key=lambda sep: sep == item_sep):
        records, bad_line = sample.try_split(sep)
        rows = records.rows(_SAMPLE_LINES)
        if sep == item_sep and not several:
            if any(sep in cell for row in rows for cell in row):  # in quotes
                return sep
        elif bad_line is None and len({*map(len, rows)}) == 1 and len(rows[0]) > 1:
            return sep
    return basket_separator(file) if several else LINE


def _around_baskets(sample: TextBlock, candidates: list[str]) -> str | None:
    """The separator of a table that joins a basket's items by another, as "1,tea|jam" does."""
    for sep in sorted(candidates, key=lambda sep: sep != "\t"):  # items hardly ever hold a tab
        first, *rows = sample.try_split(sep)[0].rows(_SAMPLE_LINES) or [[]]
        packed = Sample(rows).packed_column
        if packed is None or packed.sep == sep or len(rows[0]) < 2:
            continue
        if len(first) == 1 and packed.sep in first[0]:  # a header such as "order;item;amount", above decimals
            continue
        # Split at its decimal comma, "tea;milk 1,5%;jam" would have joined items in its first cell too.
        if not packed.position or not any(packed.sep in row[0] for row in rows):
            return sep
    return None


def _share_of_lines(sep: str, lines: list[str]) -> float:
    return sum(sep in line for line in lines) / max(len(lines), 1)


def _only_within_items(sep: str, lines: list[str]) -> bool:
    """Whether it is only ever written as in "nuts, salted" or "milk 1,5%"."""
    return not re.search(rf"{re.escape(sep)}(?! |(?<=\d.)\d)", "\n".join(lines))


def _among_rivals(name: str, rivals: list[str], lines: list[str], by_suffix: str | None) -> str:
    if "\t" in rivals and by_suffix != ",":  # items hardly ever hold a tab
        return "\t"
    left = [sep for sep in rivals if not _only_within_items(sep, lines)] or rivals
    if len(left) > 1:
        # Under the right separator, the same items come back in other company.
        novelty = {sep: _novelty(sep, lines) for sep in left}
        left.sort(key=novelty.__getitem__)
        if 1.5 * novelty[left[0]] > novelty[left[1]]:
            raise _in_doubt(name, *left[:2])
    return left[0]


def _novelty(sep: str, lines: list[str]) -> float:
    items = [item.strip() for line in set(lines) for item in line.split(sep)]
    return len(set(items)) / len(items)


def _in_doubt(name: str, one: str, other: str) -> InputError:
    return InputError(
        f"{name}: either {one!r} or {other!r} may separate the items. Say which, as in {as_typed(sep=one)}."
    )


def _without_separators(name: str, lines: list[str], by_suffix: str | None, later: list[str]) -> str:
    """Spaces between items, or else one item a line. `later` are separators that come after these lines."""
    single = later[0] if later else by_suffix or ","
    if not any(" " in line for line in lines):
        return single if later or by_suffix else " "
    if suffix_of(name) == ".dat":
        return " "
    if _words_are_items(lines) == bool(by_suffix):  # the lines say one thing, and the name another
        taken = "each line is taken as one item" if by_suffix else "spaces are taken to separate items"
        warn(
            f"{name}: {taken}. Give {as_typed(sep=' ')} for spaces, or {as_typed(sep=LINE)} for one item a "
            "line."
        )
    return single if by_suffix else " "


def _words_are_items(lines: list[str]) -> bool:
    """Items come back in different lines; the words of "whole milk" rarely do."""
    words = Counter(word for line in set(lines) for word in line.split())
    return all(len(word) == 1 or word.isdigit() for word in words) or words.total() >= 1.5 * len(words)
