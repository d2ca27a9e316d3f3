"""What the first lines of a basket file tell: its separator, and whether it holds baskets at all."""

import re
from collections import Counter
from itertools import pairwise

from rulewood._runtime.errors import InputError, warn
from rulewood._tables.delimited import SEPARATORS
from rulewood._tables.files import suffix_of
from rulewood._tables.header import Row, find_header, is_number
from rulewood._tables.records import Records
from rulewood._tables.text import TextFile

SAMPLE_LINES = 300
_SHAPE_ROWS = 30

_KEY = r"[ _.-]?(?:id|no|nr|num|number|key)\.?"
ID_NAME = re.compile(
    rf"(?i)(?:order|transaction|trans|txn?|invoice|basket|receipt|ticket|bill|session|cart)(?:{_KEY})?|t?id"
    rf"|(?:customer|member|user|visit|sale){_KEY}"
)
_ITEM_NAME = re.compile(r"(?i)(?:item|product|article|sku|stock|description).{0,12}")
_NUMBERED_HEADING = re.compile(r"(?i)(?:item|product|article|column|unnamed:)[ _]?(\d+)")
_OTHER_SHAPES = (
    "Read a row per transaction and item with from_log (--transaction COL --item COL), a column per item with "
    "from_onehot (--onehot), and records with from_table (--table)."
)


def skip_comments(file: TextFile) -> None:
    """Lines at the top that start with "# ". Without the space, # may begin an item."""
    while re.match(rb"#[ \t][^\r\n]*[\r\n]", file.head):
        file.skip_lines(1)


def basket_separator(file: TextFile) -> str:
    present = [sep for sep in SEPARATORS if sep.encode() in file.head]
    sample = file.sample(SAMPLE_LINES)
    if present in ([], ["\t"]) and not bytes(sample.data).translate(None, b"0123456789 \t\r\n"):
        return " "
    # Separators inside quotes say nothing, and neither do tabs that pad a line.
    unquoted = re.sub(r'(?<![^\s,;|])"(?:[^"]|"")*"', "q", sample.decode())
    lines = [line for line in map(str.strip, re.split("[\r\n]", unquoted)) if line]
    shares = {sep: share for sep in present if (share := _share_of_lines(sep, lines))}
    by_suffix = {".csv": ",", ".tsv": "\t", ".tab": "\t"}.get(suffix_of(file.name))
    if not shares:
        later = [sep for sep in present if sep.encode() not in bytes(sample.data)]
        return _without_separators(file.name, lines, by_suffix, later)
    best, *others = sorted(shares, key=shares.__getitem__, reverse=True)
    rivals = [sep for sep in others if 3 * shares[sep] > shares[best]]
    if rivals:
        return _among_rivals(file.name, [best, *rivals], lines, by_suffix)
    if shares[best] < 0.2 and not by_suffix and _words_are_items(lines):
        raise _in_doubt(file.name, best, " ")
    if best == "," and not by_suffix and _only_within_items(best, lines) and shares[best] < 0.5:
        warn(
            f"{file.name}: commas are taken to separate items. If each line is one item, give sep='\\n' (--sep)."
        )
    return best


def _share_of_lines(sep: str, lines: list[str]) -> float:
    return sum(sep in line for line in lines) / max(len(lines), 1)


def _only_within_items(sep: str, lines: list[str]) -> bool:
    """Whether it is only ever written as in "nuts, salted" or "milk 1,5%"."""
    return not re.search(rf"{re.escape(sep)}(?! |(?<=\d.)\d)", "\n".join(lines))


def _among_rivals(name: str, rivals: list[str], lines: list[str], by_suffix: str | None) -> str:
    if "\t" in rivals and re.search(r"[^,;|\s] *\t *[^,;|\s]", "\n".join(lines)) and by_suffix != ",":
        return "\t"
    left = [sep for sep in rivals if sep != "\t"] if by_suffix != "," else rivals
    left = [sep for sep in left if not _only_within_items(sep, lines)] or left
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
        f"{name}: either {one!r} or {other!r} may separate the items. Say which with sep= (--sep)."
    )


def _without_separators(name: str, lines: list[str], by_suffix: str | None, later: list[str]) -> str:
    """Spaces between items, or else one item a line."""
    single = later[0] if later else by_suffix or ","
    if not any(" " in line for line in lines):
        return single if later or by_suffix else " "
    if suffix_of(name) == ".dat":
        return " "
    if not by_suffix:
        if not _words_are_items(lines):
            warn(
                f"{name}: spaces are taken to separate items. Give sep=' ' (--sep), or sep='\\n' if each line is one item."
            )
        return " "
    if _words_are_items(lines):
        warn(
            f"{name}: each line is taken as one item. If spaces separate items, give sep=' ' (--sep); else sep={single!r}."
        )
    return single


def _words_are_items(lines: list[str]) -> bool:
    """Items come back in different lines; the words of "whole milk" rarely do."""
    words = Counter(word for line in set(lines) for word in line.split())
    return all(len(word) == 1 or word.isdigit() for word in words) or words.total() >= 1.5 * len(words)


def heading_rows(records: Records, column: str | None) -> int:
    """How many records at the top are no baskets. Refuses a log, and warns of what seems another table."""
    if not len(records):
        return 0
    if column is not None:
        raise InputError(
            f"{records.place(0)}: column= is for frames and Parquet files; here each line is a basket."
        )
    first = records.rows(1)[0]
    if all(cell.isdigit() for cell in first) and len(first) > 2:
        return 0
    rows = records.rows(_SHAPE_ROWS)
    header = find_header(rows, ())
    names, body = [cell.strip() for cell in header.cells if cell], rows[header.position + 1 :]
    if _counts_columns(names) and not {*names} & {cell for row in body for cell in row}:
        warn(
            f"{records.place(header.position)} is taken as a header and skipped ({', '.join(names[:3])}, ...)."
        )
        return header.position + 1
    place = records.place(header.position)
    if len(names) > 1 and header.fit(rows) > 0.9:
        if any(map(ID_NAME.fullmatch, names)) and any(map(_ITEM_NAME.fullmatch, names)):
            raise InputError(
                f"{place}: this is the header of a log ({', '.join(names[:6])}), not a basket. Read it with "
                "from_log(source, transaction=..., item=...), or with --transaction COL --item COL."
            )
        if _heads_a_table(header.cells, body) or _is_bare_log(rows):
            warn(
                f"{place} is read as a basket ({', '.join(names[:6])}), but the file looks like a table. {_OTHER_SHAPES}"
            )
    return 0


def _counts_columns(names: list[str]) -> bool:
    """As in "Item 1, Item 2, Item 3"."""
    numbers = [int(match[1]) for match in map(_NUMBERED_HEADING.fullmatch, names) if match]
    return len(numbers) == len(names) > 2 and numbers == list(range(1, len(names) + 1))


def _heads_a_table(header: Row, body: list[Row]) -> bool:
    """Whether the words of the first row never come back, above numbers or above values that do."""
    if (
        len(body) < 2
        or {*header} & {cell for row in body for cell in row} - {""}
        or any(map(is_number, header))
    ):
        return False
    columns = list(zip(*body, strict=False))
    if any(map(ID_NAME.fullmatch, header)) or any(all(map(is_number, column)) for column in columns):
        return True
    return (
        len(body) > 4
        and len({*map(tuple, body)}) > 2
        and all(2 * len({*column}) <= len(body) + 2 for column in columns[:1])
    )


def _is_bare_log(rows: list[Row]) -> bool:
    """Pairs of a number, in runs, and a word."""
    if len(rows) < 5 or any(len(row) != 2 or not row[0].isdigit() or row[1].isdigit() for row in rows):
        return False
    runs = 1 + sum(above[0] != below[0] for above, below in pairwise(rows))
    return 1 < runs == len({row[0] for row in rows}) < len(rows)
