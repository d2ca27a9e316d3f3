import io

import pyarrow as pa

from rulewood._results.display import print_table
from tests.results.tables import awkward_rules, itemsets_on, random_rules, shop_rules


def printed(table, **options):
    stream = io.StringIO()
    print_table(table, stream, **options)
    return stream.getvalue().splitlines()


def test_a_table_is_aligned():
    assert repr(itemsets_on(["ab", "a", "c"], [["a", "b"], ["c"]])).splitlines() == [
        "2 itemsets",
        "items   count  support   lift  n",
        "{a, b}      1   0.3333  1.500  3",
        "{c}         1   0.3333  1.000  3",
    ]


def test_wide_letters_count_twice():
    assert printed(pa.table({"item": ["寿司", "tea"], "n": [1, 20]})) == ["item   n", "寿司   1", "tea   20"]


def test_a_long_table_shows_both_ends():
    rules = random_rules(1500)
    lines = repr(rules).splitlines()
    assert (lines[0], lines[12][:3]) == ("1,500 rules", "...")
    assert rules["consequent"][0][0] in lines[2]
    assert rules["consequent"][-1][0] in lines[22]
    assert printed(rules, max_rows=5)[-1].startswith("5 of 1,500 rows")


def test_a_narrow_terminal_names_what_it_leaves_out(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = printed(shop_rules(p_adjusted=[0.5] * 4))
    assert max(map(len, lines)) <= 80
    assert "p_adjusted" in lines[0]
    assert lines[5].startswith("Not shown: jaccard, conviction")


def test_an_empty_table_shows_its_columns():
    assert repr(shop_rules()[:0]).startswith("0 rules\nantecedent  consequent  count")


def test_items_cannot_act_on_a_terminal_or_a_page():
    rules = awkward_rules()[10:]
    assert all(line.isprintable() for line in repr(rules).split("\n"))
    assert "two\\nlines" in repr(rules)
    assert "<img" not in rules._repr_html_()
    assert "&lt;img" in rules._repr_html_()
