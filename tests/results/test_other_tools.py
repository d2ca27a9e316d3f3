"""Rules and itemsets as other tools print them."""

from types import SimpleNamespace

import pytest

import rulewood as rw

SHOP = [
    ["oat", "whole milk", "tea"],
    ["oat", "whole milk"],
    ["income=$40,000+", "age=[20,35)", "rent=$0-$1,000", '12" pizza', "tea"],
    ["income=$40,000+", "tea", "nuts, salted"],
    ["sky=light grey", "frozen foods=t", "go=yes"],
]
NUMBERS = [[1, 2, 4, 5], [1, 2], [4]]
R_HEADER = '"rules","support","confidence","coverage","lift","count"\n'
WEKA_RUN = "=== Run information ===\n\nScheme:   Apriori -N 10\nMinimum support: 0.15 (2 instances)\n"
WEKA_LINE = (
    " 1. sky=light grey frozen foods=t 4 ==> go=yes 4    <conf:(1)> lift:(1.56) lev:(0.1) [1] conv:(1.43)\n"
)
WEKA_RULE = (["frozen foods=t", "sky=light grey"], ["go=yes"], 1)


def saved(tmp_path, text, name="rules.txt"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def rows(rules):
    return list(zip(rules["antecedent"], rules["consequent"], rules["count"], strict=True))


@pytest.mark.parametrize(
    ("baskets", "text", "expected"),
    [
        (
            NUMBERS,
            "1 ==> 2 #SUP: 4 #CONF: 1.0\n1 4 ==> 2 5 #SUP: 3 #CONF: 1.0 #LIFT: 2\n",
            [([1], [2], 2), ([1, 4], [2, 5], 1)],
        ),
        (SHOP, "oat whole milk ==> tea #SUP: 1 #CONF: 0.5\n", [(["oat", "whole milk"], ["tea"], 1)]),
        (SHOP, WEKA_LINE, [WEKA_RULE]),
        (SHOP, f"{WEKA_RUN}\nBest rules found:\n\n{WEKA_LINE}", [WEKA_RULE]),
        (
            SHOP,
            "1. [sky=light grey, frozen foods=t]: 4 ==> [go=yes]: 4   <conf:(1)> lift:(1.5)\n",
            [WEKA_RULE],
        ),
        (
            SHOP,
            "{oat} -> {whole milk} (conf: 1.000, supp: 0.4, lift: 2.5, conv: 6.0)\n",
            [(["oat"], ["whole milk"], 2)],
        ),
        (SHOP, "[oat, whole milk] => [tea]\n", [(["oat", "whole milk"], ["tea"], 1)]),
        (
            SHOP,
            'antecedent,consequent\n"[\'nuts, salted\']",[tea]\n"[oat, whole milk]",[tea]\n[],[oat]\n',
            [(["nuts, salted"], ["tea"], 1), (["oat", "whole milk"], ["tea"], 1), ([], ["oat"], 2)],
        ),
        (
            NUMBERS,
            'antecedents,consequents\n"frozenset({1.0, 4.0})",frozenset({np.float64(2.0)})\n',
            [([1, 4], [2], 1)],
        ),
        (NUMBERS, 'antecedents,consequents\n"[1.0, 4.0]",[2.0]\n', [([1, 4], [2], 1)]),
        (
            SHOP,
            R_HEADER + '"1","{income=$40,000+} => {tea}",.4,1,.4,1,2\n'
            '"2","{age=[20,35),rent=$0-$1,000} => {income=$40,000+}",.2,1,.2,1,1\n',
            [(["income=$40,000+"], ["tea"], 2), (["age=[20,35)", "rent=$0-$1,000"], ["income=$40,000+"], 1)],
        ),
        (SHOP, R_HEADER + '"1","{12\\" pizza} => {tea}",0.2,1,0.2,1,1\n', [(['12" pizza'], ["tea"], 1)]),
        (SHOP, "nuts, salted => tea\n", [(["nuts, salted"], ["tea"], 1)]),
    ],
)
def test_rules_are_read_as_their_tool_meant_them(tmp_path, baskets, text, expected):
    assert rows(rw.assess(rw.from_baskets(baskets), saved(tmp_path, text))) == expected


@pytest.mark.parametrize(
    ("baskets", "text", "expected"),
    [
        (NUMBERS, "1 #SUP: 2\n1 4 5 #SUP: 1\n", [[1], [1, 4, 5]]),
        (
            SHOP,
            f"{WEKA_RUN}Size of set of large itemsets L(1): 1\n\nLarge Itemsets L(1):\ngo=yes 4\n\n"
            f"Large Itemsets L(2):\nsky=light grey go=yes 4\n\nBest rules found:\n{WEKA_LINE}",
            [["go=yes"], ["go=yes", "sky=light grey"]],
        ),
        (SHOP, "[oat, whole milk]\n[tea]\n", [["oat", "whole milk"], ["tea"]]),
    ],
)
def test_itemsets_are_read_as_their_tool_meant_them(tmp_path, baskets, text, expected):
    assert rw.assess_itemsets(rw.from_baskets(baskets), saved(tmp_path, text))["items"].tolist() == expected


def test_json_lines(tmp_path):
    text = '{"antecedent": ["oat"], "consequent": ["tea"]}\n{"antecedent": ["tea"], "consequent": ["oat"]}\n'
    assessed = rw.assess(rw.from_baskets(SHOP), saved(tmp_path, text, "rules.jsonl"))
    assert rows(assessed) == [(["oat"], ["tea"], 1), (["tea"], ["oat"], 1)]


def test_the_objects_of_efficient_apriori():
    db = rw.from_baskets(SHOP)
    assert rows(rw.assess(db, [SimpleNamespace(lhs=("oat",), rhs=("tea",))])) == [(["oat"], ["tea"], 1)]
    assert rw.assess_itemsets(db, {1: {("oat",): 2}, 2: {("oat", "tea"): 1}})["count"].tolist() == [2, 1]


def test_two_readings_are_refused_only_where_the_tool_quotes_nothing(tmp_path):
    db = rw.from_baskets([["nuts, salted", "tea"]] * 2 + [["nuts", "salted", "tea"]])
    with pytest.raises(rw.InputError, match="line 2: this may mean"):
        rw.assess(db, saved(tmp_path, R_HEADER + '"1","{nuts, salted} => {tea}",0.4,1,0.4,1.6,2\n'))
    advised = saved(tmp_path, '{"nuts, salted"} => {tea}\n{nuts, salted} => {tea}\n')
    assert rw.assess(db, advised)["count"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("baskets", "text"),
    [
        (NUMBERS, "1 4 ==> 2 5\n"),
        (NUMBERS, "1 => 2 (0.5, 0.7)\n"),
        (SHOP, "oat => whole milk 0.57\noat => tea 0.3\n"),
        (SHOP, "IF oat AND tea => whole milk\n"),
        (SHOP, "(oat) -> (tea) conf: 0.5\n"),
        (NUMBERS, "1 ==> 2 #SUP: 4 #CONF: 1.0\nsomething else\n"),
    ],
)
def test_other_text_is_refused(tmp_path, baskets, text):
    with pytest.raises(rw.InputError, match="line [12]"):
        rw.assess(rw.from_baskets(baskets), saved(tmp_path, text))


@pytest.mark.parametrize("text", ["oat tea => whole milk\n", "tea (1l) => oat\n", "{oat 2} => {tea}\n"])
def test_an_item_that_is_merely_unknown_has_count_0(tmp_path, text):
    with pytest.warns(rw.RulewoodWarning, match="no transaction holds"):
        assert rw.assess(rw.from_baskets(SHOP), saved(tmp_path, text))["count"].tolist() == [0]


@pytest.mark.parametrize("line", ["oat & whole milk", "oat AND whole milk", "oat -1 tea -1 #SUP: 4"])
def test_items_joined_in_another_way_are_refused(tmp_path, line):
    with pytest.raises(rw.InputError, match="no item of the data"):
        rw.assess_itemsets(rw.from_baskets(SHOP), saved(tmp_path, line + "\n"))
