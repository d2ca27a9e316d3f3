import random

import pytest

import rulewood as rw
from rulewood._io import ReadOptions, Request
from rulewood._io.cells import Numbered
from rulewood._io.delimited import Layout
from rulewood._io.sniff import HeaderRow
from rulewood._io.tokenize import TextBlock

PLAIN = ["a", "12.5", "thé", "x" * 17, "y" * 70, "", " b ", "!c!", '"d"', '" e,;\t"', '""', "\x1a\0"]
ODD = ['"f""g"', '"h\ni"', '12" pizza', ' "j" ', '"k"l', '"', "m\rn", "o,;\tp", "\n", '"q\r"']


@pytest.mark.parametrize("sep", ",;\t")
def test_the_shortcut_gives_the_cells_of_the_tokenizer_or_nothing(sep):
    taken = 0
    for seed in range(400):
        rng, names = random.Random(seed), ["a", "b", "c", "d"][: 1 + seed % 4]
        spellings = rng.sample(PLAIN, rng.randint(1, 6))
        rows = [["id", *rng.choices(spellings, k=len(names) - 1)] for _ in range(rng.choice([1, 5, 150]))]
        for _ in range(rng.choice([0, 0, 1, 2])):
            rng.choice(rows)[rng.randrange(len(names))] = rng.choice([*ODD, ""])
        text = "".join(sep.join(row) + rng.choice(["\n", "\r\n"][: 1 + seed % 3]) for row in rows)
        block = TextBlock("file", text.encode(), 7, last=False)
        request = Request(ReadOptions(header=True), rng.choices(names, k=rng.randint(1, 4)))
        layout = Layout(HeaderRow(0, names), [names], Numbered("file, line", 1), request, sep)
        if (quick := layout.regular_cells(block)) is not None:
            expected = layout.cells(block.split(sep), last=False)
            quick.table.validate(full=True)
            assert quick.table == expected.table, seed
            assert quick.place(len(rows) - 1) == expected.place(len(rows) - 1)
            taken += 1
    assert 150 < taken < 350


def test_the_shortcut_checks_the_encoding(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"drink,n\n" + b"tea,1\n" * 500 + b"th\xe9,2\n")
    with pytest.raises(rw.InputError, match="line 502: this is not UTF-8"):
        rw.read_table(tmp_path / "a.csv")
