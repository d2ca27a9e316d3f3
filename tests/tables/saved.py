"""Small files, saved the ways that people and programs save them."""

import gzip

import openpyxl

import rulewood as rw


def save(folder, content, name="data.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def save_workbook(folder, sheets, name="data.xlsx"):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / name)
    return folder / name


def lines(rows, sep=",", end="\n", cell=None):
    def quoted_if_needed(text):
        return '"' + text.replace('"', '""') + '"' if sep.strip() in text or '"' in text else text

    return "".join(sep.join(map(cell or quoted_if_needed, row)) + end for row in rows)


def _padded(text):
    return f'  "{text}" ' if "," in text else f" {text}\t"


# Each gives the same cells, with or without a header.
SPELLINGS = {
    "commas": lines,
    "semicolons": lambda rows: lines(rows, ";"),
    "tabs": lambda rows: lines(rows, "\t", cell=str),
    "bars": lambda rows: lines(rows, "|"),
    "space after comma": lambda rows: lines(rows, ", "),
    "padded": lambda rows: lines(rows, cell=_padded),
    "all quoted": lambda rows: lines(rows, cell=lambda text: f'"{text}"'),
    "crlf": lambda rows: lines(rows, end="\r\n"),
    "cr": lambda rows: lines(rows, end="\r"),
    "no last line end": lambda rows: lines(rows).rstrip(),
    "byte-order mark": lambda rows: "\ufeff" + lines(rows),
    "accents apart": lambda rows: lines(rows).replace("é", "e\u0301"),
    "blank lines": lambda rows: "\n" + lines(rows, end="\n  \n"),
    "rows of separators": lambda rows: lines(rows, end="\n,,,\n"),
    "trailing separators": lambda rows: lines(rows, end=",\n"),
    "trailing separators below": lambda rows: lines(rows[:1]) + lines(rows[1:], end=",,\n"),
    "sep line": lambda rows: "sep=;\n" + lines(rows, ";"),
    "comments": lambda rows: "# Exported: 2024-05-01\n# Source: till 3, north\n" + lines(rows),
    "end-of-file mark": lambda rows: lines(rows) + "\x1a",
    "gzip": lambda rows: gzip.compress(lines(rows).encode()),
}

# These need a header.
TABLE_SPELLINGS = SPELLINGS | {
    "title": lambda rows: "Sales report\n\n" + lines(rows),
    "padded title": lambda rows: lines([["Sales report"] + [""] * (len(rows[0]) - 1), *rows]),
    "title with a comma": lambda rows: "Sales, March\n" + lines(rows, ";"),
    "title with quotes": lambda rows: '"Best" sales\n' + lines(rows),
    "details": lambda rows: "Exported,2024-05-01\nShop,north\n" + lines(rows),
    "padded header": lambda rows: lines([[f" {name} " for name in rows[0]], *rows[1:]]),
    "joined files": lambda rows: lines(rows[:3]) + "\ufeff" + lines([rows[0], *rows[3:]]),
}


def baskets_of(db):
    """Each id's items, found through the public interface."""
    baskets = {key: set() for key in db.ids.tolist()}
    for item in db.items:
        for key in rw.tidset(db, [item]).tolist():
            baskets[key].add(item)
    return baskets


def in_order(db):
    return list(baskets_of(db).values())
