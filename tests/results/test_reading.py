import gzip
import io
import json
import pickle
import sys

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._results.reading import given_itemsets, given_rules
from tests.results.tables import assert_same, awkward_rules, itemsets_on, listed, shop_rules

RULES = [(["a", "b"], ["c"]), (["d"], ["a"])]
COUNTED = "antecedent,consequent,count,antecedent_count,consequent_count,n\n{a},{b},1,2,3,9\n"


@pytest.fixture
def file(tmp_path):
    def written(content, name="rules.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return written


def own(patterns):
    return {name: column.to_pylist() for name, column in patterns.added.items()}


@pytest.mark.parametrize(
    "source",
    [
        RULES,
        [({"b", "a"}, "c"), ["d", frozenset("a")]],
        [(np.array(["a", "b"]), np.str_("c")), (["d", None, float("nan")], {"a": 1}.keys())],
        ["{a, b} => {c}", ("d", "a")],
        [(["a", "b"], "c"), "d => a"],
        np.array(["a, b => c", "d => a"]),
        pa.array(["a, b => c", "d => a"]),
        "a, b => c\nd => a",
        {"antecedent": [["a", "b"], "d"], "consequent": ["c", "a"]},
        {" LHS ": ["a, b", "d"], "Rhs": ["{c}", "{a}"]},
        [{"antecedent": x, "consequent": y} for x, y in RULES],
        pa.table({"rule": pa.array(["a, b => c", "d => a"]).dictionary_encode()}),
    ],
)
def test_forms_of_rules(source):
    assert listed(given_rules(source)) == RULES


def test_forms_of_itemsets(file):
    expected = [(["a", "b"],), (["c"],)]
    assert listed(given_itemsets(iter([("b", "a"), "c"]))) == expected
    assert listed(given_itemsets(["{a, b}", "c"])) == expected
    assert listed(given_itemsets("{a, b}")) == expected[:1]
    assert listed(given_itemsets({"itemsets": [frozenset("ab"), frozenset("c")]})) == expected
    for text in ("a,b\nc,\n", "{a, b}\n\n{c}", '"{a, b}"\n{c}', 'Items,why\n"a, b",x\nc,y\n'):
        assert listed(given_itemsets(file(text))) == expected


def test_an_itemset_may_be_empty_but_not_missing(file):
    assert listed(given_itemsets([[], "{}"])) == [([],), ([],)]
    for source in ([["a"], None], ["a", " "], file("items,note\na,x\n,y\n")):
        with pytest.raises(rw.InputError, match="(position 1|line 3): the itemset is missing"):
            given_itemsets(source)


def test_integers_stay_integers_and_name_their_text():
    assert listed(given_rules([([10, np.int8(2)], 3.0)])) == [([2, 10], [3])]
    assert listed(given_rules([([10, "10", "x"], 2**70)])) == [(["10", "x"], [str(2**70)])]
    assert listed(given_rules([(1, 2**63)])) == [(["1"], [str(2**63)])]
    assert listed(given_rules([("x", 2)])) == [(["x"], ["2"])]
    assert listed(given_rules(pa.table({"antecedent": [1], "consequent": [[2]]}))) == [([1], [2])]
    with pytest.raises(rw.InputError, match="overlap"):
        given_rules([(1, "1")])


def test_a_bare_item_is_not_taken_apart():
    assert listed(given_rules([("nuts, salted", "{x}")])) == [(["nuts, salted"], ["{x}"])]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([("a", "b", "c")], "position 0:.* is not a rule"),
        ([("a", "b"), {"a", "b"}], "position 1:.* is not a rule"),
        (["a => b", None], "position 1:.* is not a rule"),
        ((["a"], ["b"]), "list of .antecedent, consequent. pairs"),
        ([("a", "b"), ([["a"]], "b")], "position 1:.* text or integers"),
        ([(1, 2), (True, 2)], "position 1:.* text or integers"),
        ([(1.5, 2)], "text or integers"),
        ([(b"a", "b")], "text or integers"),
        ([("\ud800", "b")], "Unicode"),
        (["\ud800 => b"], "Unicode"),
        ("\ud800 => b", "Unicode"),
        ([("a", None)], "consequent is empty"),
        (None, "not as None"),
        ("absent.csv", "absent.csv"),
        ({"antecedent": [["a"]], "consequnt": [["b"]]}, "Rename 'consequnt'"),
        ({"antecedent": [["a"]], "consequent": [["b"], ["c"]]}, "equally long"),
        (pa.table({"antecedent": [[1.5]], "consequent": [[2]]}), "text or integers"),
        (itemsets_on(["a"], ["a"]), "takes rules, but it was given itemsets"),
    ],
)
def test_what_is_no_rule_is_refused(source, message):
    with pytest.raises(rw.InputError, match=message):
        given_rules(source)


@pytest.mark.parametrize(
    "text",
    [
        "{a, b} => {c}\n{d} => {a}\n",
        "\ufeff# from marketing: a => z\r\n\r\na, b => c\r\n,,\r\nd => a;;",
        '"{a, b} => {c}"\r{d} => {a}\r',
        "rule\n{a, b} => {c}\n{d} => {a}\n",
        "Our rules\n\nAntecedent;Consequent;\n a, b ; c ;\n;;\nd;a;\n",
        # arules: with and without row names, as its `write` and `write.csv` save them
        '"rules","support","coverage","count"\n"{a,b} => {c}",0.1,0.2,3\n"{d} => {a}",0.1,0.2,3\n',
        '"","rules","support","oddsRatio"\n"1","{a,b} => {c}",0.1,NA\n"2","{d} => {a}",0.1,Inf\n',
        '"rules","support","doc"\n"1","{a,b} => {c}",0.1,0.3\n"2","{d} => {a}",0.1,0.3\n',
        '"rules" "support" "lift"\n"1" "{a,b} => {c}" 0.1 2\n"2" "{d} => {a}" 0.1 2\n',
        '"","lhs","","rhs","support"\n"[1]","{a, b}","=>","{c}",0.1\n"[2]","{d}","=>","{a}",0.1\n',
    ],
)
def test_files_as_people_save_them(file, text):
    patterns = given_rules(file(text))
    assert (listed(patterns), own(patterns)) == (RULES, {})


def test_other_kinds_of_file(file, tmp_path):
    import xlsxwriter

    lines = ["{a, b} => {c}", "d => a"]
    with xlsxwriter.Workbook(tmp_path / "bare.xlsx") as book:
        book.add_worksheet().write_column(0, 0, lines)
    zipped = file(gzip.compress("\n".join(lines).encode()), "rules.txt.gz")
    for path in (tmp_path / "bare.xlsx", zipped, file(json.dumps(RULES), "r.json")):
        assert listed(given_rules(path)) == RULES
    with pytest.warns(rw.RulewoodWarning, match="none.txt is empty"):
        assert listed(given_rules(file("", "none.txt"))) == []


@pytest.mark.parametrize("text", ["a, b => c\nd => a\n", 'lhs,rhs\n"a, b",c\nd,a\n'])
def test_standard_input(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert listed(given_rules("-")) == RULES


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("a => b\n\n# note\nc => c\n", "r.txt", "r.txt, line 4: the sides overlap"),
        ("antecedent,consequent\na,b\n\n{a,c\n", "r.csv", "r.csv, line 4: '{a' has a bracket"),
        ("if,then\na,b\n", "r.csv", "line 1: .* is not a rule.* antecedent and consequent"),
        ('{"rows": [', "r.json", "not valid JSON"),
        ('{"antecedent": {"0": "a"}}', "r.json", "orient"),
        ('{"rulewood": {"version": 1}, "rows": []}', "r.json", "damaged"),
        ("<html>", "r.html", "not read back"),
    ],
)
def test_a_faulty_file_is_named(file, text, name, message):
    with pytest.raises(rw.InputError, match=message):
        given_rules(file(text, name))


def test_own_columns_keep_their_values(file):
    text = (
        "sku,antecedent,consequent,Lift,kappa,importance,price,code,id,note\n"
        "007,a,b,9.5,high,1,2.5,1E5,123456789012345678901,?\n"
        "8,b,a,n/a,low,2,3,2E3,5,NA\n"
    )
    assert own(given_rules(file(text))) == {
        "sku": ["007", "8"],
        "kappa_given": ["high", "low"],
        "importance": [1, 2],
        "price": [2.5, 3.0],
        "code": ["1E5", "2E3"],
        "id": ["123456789012345678901", "5"],
        "note": ["?", "NA"],
    }
    assert own(given_rules(file("lhs;rhs;margin\na;b;0,25\n"))) == {"margin": [0.25]}


def test_mlxtend_frames_and_their_files(tmp_path):
    pd = pytest.importorskip("pandas")
    mining = pytest.importorskip("mlxtend.frequent_patterns")
    onehot = pd.DataFrame({"nuts, salted": [True, True, False], "Joe's": [True, True, True]})
    itemsets = mining.apriori(onehot, min_support=0.5, use_colnames=True)
    with np.errstate(all="ignore"):
        frame = mining.association_rules(itemsets, min_threshold=0.1).assign(owner=["x", "y"])
    frame.to_csv(tmp_path / "r.csv")
    frame.to_excel(tmp_path / "r.xlsx")
    expected = [(list(x), list(y)) for x, y in zip(frame["antecedents"], frame["consequents"], strict=True)]
    for source in (frame, tmp_path / "r.csv", tmp_path / "r.xlsx"):
        patterns = given_rules(source)
        assert (listed(patterns), own(patterns)) == (expected, {"owner": ["x", "y"]})
    assert listed(given_itemsets(itemsets["itemsets"])) == [
        (sorted(items),) for items in itemsets["itemsets"]
    ]
    with pytest.raises(rw.InputError, match="lacks its counts.*assess"):
        rw.read_rules(frame)


@pytest.mark.parametrize("export", ["arrow", "pandas", "polars"])
def test_frames_read_back(export):
    pytest.importorskip(export.replace("arrow", "pyarrow"))
    for rules in (awkward_rules(), shop_rules().with_measures("phi"), shop_rules()[:0]):
        assert_same(rw.read_rules(getattr(rules, f"to_{export}")()), rules)
    itemsets = itemsets_on(["ab", "a", "c"], [["a", "b"], ["c"]])
    read = rw.read_itemsets(getattr(itemsets, f"to_{export}")())
    assert_same(pickle.loads(pickle.dumps(read[::-1])), itemsets[::-1])
    with pytest.raises(rw.InputError, match="assess_itemsets"):
        read["all_confidence"]


def test_reading_options(file):
    path = file(COUNTED.replace("{a}", "{thé}").replace(",", ":").encode("cp1252"))
    assert rw.read_rules(path, sep=":", encoding="cp1252")["antecedent"].tolist() == [["thé"]]
    with pytest.raises(rw.InputError, match="encoding"):
        rw.read_rules(path)


def test_counts_as_a_spreadsheet_formats_them(file):
    header = "Antecedent,Consequent,Count,Antecedent Count,Consequent Count,N\n"
    for text in (
        header + 'a,b,"1,000",2000.00,"3,000.0","4,000,000"',
        header.replace(",", ";") + "a;b;1.000;2000,00;3\xa0000;4.000.000",
    ):
        assert rw.read_rules(file(text)).contingency().tolist() == [[[1000, 1000], [2000, 3_996_000]]]


def test_measures_come_from_the_counts(file):
    text = "antecedent,consequent,count,antecedent_count,consequent_count,n,lift\na,b,1.0, 2 ,3,9,77\n"
    assert rw.read_rules(file(text))["lift"].tolist() == [1.5]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ("3,2,3,9", "more than antecedent_count"),
        ("3,4,2,9", "more than consequent_count"),
        ("1,6,5,9", "more than n"),
        ("0,9223372036854775807,9223372036854775807,9", "more than n"),
        ("-1,2,3,9", "count is '-1'"),
        ("1,2.5,3,9", "antecedent_count is '2.5'"),
        ("1.000,2,3,9", "count is '1.000'"),
        ("1,2,,9", "consequent_count is ''"),
        ("1,2,3,many", "n is 'many'"),
    ],
)
def test_impossible_counts_are_refused(file, counts, message):
    with pytest.raises(rw.InputError, match=f"line 3: .*{message}"):
        rw.read_rules(file(f"{COUNTED}a,c,{counts}\n"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("10,9,10", "more than n"),
        ("2,9,1", "between count and n"),
        ('2,9,"2, 3"', "per item"),
        ("2,9,x", "'x'"),
    ],
)
def test_impossible_itemset_counts_are_refused(file, row, message):
    with pytest.raises(rw.InputError, match=f"line 2: .*{message}"):
        rw.read_itemsets(file(f"items,count,n,item_counts\na,{row}\n"))


def test_item_counts_follow_the_order_of_the_items(file):
    read = rw.read_itemsets(file('items,count,n,item_counts\n"b, a",1,10,"4, 2"\na,2,10,2\n'))
    assert read["lift"].tolist() == [1.25, 1.0]
    assert read["all_confidence"].tolist() == [0.25, 1.0]


def test_itemsets_of_different_data_keep_their_own_measures(file):
    text = 'items,count,lift,n,item_counts\n"a, b",1,1.25,10,"4, 2"\n"a, b",1,2.0,10,"5, 1"\n'
    assert rw.read_itemsets(file(text))["lift"].tolist() == [1.25, 2.0]


def test_the_arules_reference_files(shared):
    rules = given_rules(shared / "reference/arules/groceries_rules.csv")
    assert (len(rules), listed(rules)[0], own(rules)) == (100, (["fruit/vegetable juice"], ["salt"]), {})


def test_several_files_are_one_table(file):
    paths = [file(COUNTED, "a.csv"), str(file(COUNTED.replace("1,2", "2,2"), "b.csv"))]
    assert rw.read_rules(paths, n_jobs=2, progress=False)["count"].tolist() == [1, 2]


@pytest.mark.parametrize("read", [rw.read_rules, rw.read_itemsets])
def test_threads_are_checked(file, read):
    with pytest.raises(rw.InputError, match="n_jobs"):
        read(file(COUNTED), n_jobs=0)
