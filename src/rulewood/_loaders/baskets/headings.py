"""The first rows of a file of baskets, which may show that it holds something else."""

import re
from itertools import pairwise

from rulewood._runtime.errors import InputError, warn
from rulewood._tables.text.detect_header import Row, find_header, is_number
from rulewood._tables.text.text_rows import Records

SAMPLE_ROWS = 30

_KEY = r"[ _.-]?(?:id|no|nr|num|number|key)\.?"
ID_NAME = re.compile(
    r"(?i)(?:order|transaction|trans|txn?|invoice|basket|receipt|ticket|bill|session|cart)"
    rf"(?:{_KEY})?|t?id|(?:customer|member|user|visit|sale){_KEY}"
)
_ITEM_NAME = re.compile(r"(?i)(?:item|product|article|sku|stock|description).{0,12}")
_NUMBERED_HEADING = re.compile(r"(?i)(?:(?:item|product|article|column)[ _]?)?(\d{1,9})")


def heading_rows(records: Records) -> int:
    """How many records at the top are no baskets. Refuses a log, and warns of what seems another table."""
    if not len(records) or _are_item_numbers(first := records.rows(1)[0]):
        return 0
    rows = records.rows(SAMPLE_ROWS)
    header = find_header(rows, ())
    names, body = [cell.strip() for cell in header.cells if cell], rows[header.position + 1 :]
    place, shown = records.place(header.position), ", ".join(names[:6])
    if _counts_columns(names) and body and _never_again(names, body) and not _counts_too(names, body):
        warn(f"{place} is taken as a header, and left out ({shown}).")
        return header.position + 1
    tabular = len(names) > 1 and header.fit(rows) > 0.7
    if tabular and _heads_a_log(names, body):
        raise InputError(
            f"{place}: this is the header of a log ({shown}), not a basket. Read it with "
            "from_log(source, transaction=..., item=...), or with --transaction COL --item COL."
        )
    if tabular and (_heads_a_table(header.cells, body) or _is_bare_log(rows) or _has_row_numbers(rows)):
        warn(
            f"{place} is read as a basket ({shown}), but the file looks like a table. Read a row per "
            "transaction and item with from_log (--transaction COL --item COL), a column per item with "
            "from_onehot (--onehot), and records with from_table (--table)."
        )
    elif _are_printed_lists(rows):
        warn(f"{records.place(0)}: the brackets around baskets are read as parts of items. Take them off.")
    elif _stands_apart(records, rows):
        warn(f"{records.place(0)} is read as a basket ({first[0]!r:.60}). If it is a title, remove it.")
    return 0


def _are_item_numbers(row: Row) -> bool:
    return len(row) > 2 and all(map(str.isdigit, row)) and not _counts_columns(row)


def _heads_a_log(names: list[str], body: list[Row]) -> bool:
    """In a clickstream, "cart" and "product" are items, and come back in other company."""
    cells = {cell for row in body if row != names for cell in row}
    named = any(map(ID_NAME.fullmatch, names)) and any(map(_ITEM_NAME.fullmatch, names))
    return named and (2 * len(cells.intersection(names)) <= len(names))


def _never_again(cells: Row, body: list[Row]) -> bool:
    return {cell for row in body for cell in row if cell}.isdisjoint(cells)


def _counts_columns(names: list[str]) -> bool:
    """As in "Item 1, Item 2, Item 3", or the "0, 1, 2" of pandas."""
    numbers = [int(match[1]) for match in map(_NUMBERED_HEADING.fullmatch, names) if match]
    first = 0 if names[:1] == ["0"] else 1
    return len(names) > 2 and numbers == list(range(first, first + len(names)))


def _counts_too(names: list[str], body: list[Row]) -> bool:
    """Items may be called so too. Bare numbers are a header only above rows that are as wide."""
    bare = names[0].isdigit()
    alike = (cell for row in body for cell in row if cell.isdigit() == bare)
    return any(map(_NUMBERED_HEADING.fullmatch, alike)) or (bare and {*map(len, body)} != {len(names)})


def _has_row_numbers(rows: list[Row]) -> bool:
    """As pandas writes its index."""
    return len(rows) > 2 and [row[0] for row in rows] == ["", *map(str, range(len(rows) - 1))]


def _are_printed_lists(rows: list[Row]) -> bool:
    """As in "['tea', 'jam']"."""
    bracketed = all(row[0][:1] + row[-1][-1:] in ("[]", "{}", "()") for row in rows)
    return bracketed and any(row[0][-1] != row[-1][-1] for row in rows)


def _heads_a_table(header: Row, body: list[Row]) -> bool:
    """Whether words that never come back stand above numbers, or above a column whose values do."""
    if len(body) < 2 or any(map(is_number, header)) or not _never_again(header, body):
        return False
    columns = list(zip(*body, strict=False))
    if any(map(ID_NAME.fullmatch, header)) or any(all(map(is_number, column)) for column in columns):
        return True
    regular = len(body) > 4 and {len(row) for row in body} == {len(header)} and len({*map(tuple, body)}) > 2
    return regular and 2 * len({*columns[0]}) <= len(body) + 2


def _is_bare_log(rows: list[Row]) -> bool:
    """Pairs of a number, in runs, and a word."""
    if len(rows) < 5 or any(len(row) != 2 or not row[0].isdigit() or row[1].isdigit() for row in rows):
        return False
    runs = 1 + sum(above[0] != below[0] for above, below in pairwise(rows))
    return 1 < runs == len({row[0] for row in rows}) < len(rows)


def _stands_apart(records: Records, rows: list[Row]) -> bool:
    """Whether the first row is a few words of its own, above the only blank line."""
    gaps = [records.place.number(row + 1) - records.place.number(row) > 1 for row in range(len(rows) - 1)]
    words = " ".join(rows[0]).split()
    wordy = len(words) > 1 and any(len(word) > 3 and word.isalpha() for word in words)
    return len(rows) > 3 and wordy and gaps[0] and not any(gaps[1:]) and _never_again(rows[0], rows[1:])
