import csv
import io
import random
import re

import pytest

import rulewood as rw
from rulewood._io import ReadOptions, read_cells
from rulewood._io import tokenize as text
from rulewood._io.files import open_file
from rulewood._io.tokenize import TextBlock
from tests.tables.saved import save


def naive_split(data, sep):
    """The records with their lines, or None if a quote is out of place."""
    pad = " \t".replace(sep, "") if sep != " " else ""
    ends = " \t" if sep == " " else sep
    blank = f"[{pad}]*" if pad else ""
    cell = re.compile(
        rf'[{pad or ends}]*+(?:"((?:[^"]|"")*+)"{blank}|(?!")([^{ends}\r\n]*))(\r\n|[{ends}\r\n])'
    )
    records, row, at, start = [], [], 0, 0
    while at < len(data):
        if not (match := cell.match(data, at)):
            return None
        if match[1] is not None or match[2] or sep != " ":
            row.append(match[2].strip(pad) if match[1] is None else match[1].replace('""', '"'))
        at = match.end()
        if match[3][0] in "\r\n":
            if any(row):
                records.append((1 + len(re.findall("\r\n?|\n", data[:start])), row))
            row, start = [], at
    return records


def numbered(records):
    return [(records.place.number(at), row) for at, row in enumerate(records.rows(len(records)))]


def random_text(rng, sep):
    pieces = ["a", "é", "longer than a word", sep, sep, sep, " ", "\t", "\n", "\r\n", "\r", "\x0b"]
    pieces += [f'{sep}"x{sep}\n""y"{sep}', f'\n"q"{sep}', '"', '""']
    return "".join(rng.choices(pieces, [8] * 14 + [1, 1], k=rng.randrange(40))) + "\n"


@pytest.mark.parametrize("sep", [",", "\t", " "])
def test_agrees_with_a_naive_parser(sep):
    rng, refused = random.Random(sep), 0
    for _ in range(1500):
        data = random_text(rng, sep)
        records, bad_line = TextBlock("f", data.encode()).try_split(sep)
        assert (numbered(records) if bad_line is None else None) == naive_split(data, sep), repr(data)
        refused += bad_line is not None
    assert 50 < refused < 1000


@pytest.mark.parametrize("sep", [",", " "])
def test_blocks_may_be_cut_anywhere(sep, tmp_path, monkeypatch):
    rng = random.Random(sep)
    monkeypatch.setattr(text, "_HEAD_LINES", 0)
    for _ in range(300):
        data = random_text(rng, sep) + random_text(rng, sep)
        if (expected := naive_split(data, sep)) is not None:
            monkeypatch.setattr(text, "BLOCK_BYTES", rng.randrange(2, 30))
            with open_file(str(save(tmp_path, data))) as file:
                blocks = text.TextFile(file, ReadOptions()).blocks(sep)
                assert [pair for block in blocks for pair in numbered(block.split(sep))] == expected


def test_reads_what_the_csv_module_writes(tmp_path):
    rng = random.Random(0)
    rows = [
        ["".join(rng.choices('ab",\n;', k=rng.randrange(1, 9))) + "z" for _ in range(3)] for _ in range(300)
    ]
    written = io.StringIO()
    csv.writer(written).writerows([["one", "two", "three"], *rows])
    table = read_cells(save(tmp_path, written.getvalue()), ReadOptions()).table
    assert [list(row.values()) for row in table.to_pylist()] == rows


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_names_the_line_far_into_a_file(tmp_path, n_jobs):
    content = "one,two\n" + '1,"two\nlines"\n\n' * 200_000 + "1,2,3\n"
    with pytest.raises(rw.InputError, match="line 600002: the header has 2 cells, but this row has 3"):
        rw.read_table(save(tmp_path, content), n_jobs=n_jobs)


@pytest.mark.parametrize("start", ["", "one,two\n" + "1,2\n" * 9 + '1,"'])
def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch, start):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(rw.LimitError, match="longer than the limit of 1 MiB"):
        rw.read_table(save(tmp_path, start + "x" * (4 << 20)))
