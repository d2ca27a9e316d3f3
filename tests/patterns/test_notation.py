import random

import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._results import notation
from rulewood._results.notation import parsed, spelled_lists
from rulewood._results.reading import given_itemsets, given_rules
from tests.results.tables import AWKWARD, listed

PIECES = [*"ab1 ,\"{}[]()'\\!¬;|\n\t→é", "=>", "->", "=", "-", ">", "\xa0", "frozenset", "np.str_"]


def random_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(8)))


def read(texts, form):
    return parsed(pa.array(texts, pa.string()), form, str).to_pylist()


@pytest.mark.parametrize(
    ("text", "antecedent", "consequent"),
    [
        ("{a, b} => {c}", ["a", "b"], ["c"]),
        ("{b,a,a}=>{c}", ["a", "b"], ["c"]),
        ("  whole milk , b  =>  c d ", ["b", "whole milk"], ["c d"]),
        ("a, b -> {c}", ["a", "b"], ["c"]),
        ("a ==> b", ["a"], ["b"]),
        ("{a}\xa0→\xa0{b}", ["a"], ["b"]),
        ("a ⇒ b", ["a"], ["b"]),
        ("x->y => z", ["x->y"], ["z"]),
        ("{} => {c}", [], ["c"]),
        ("=> c", [], ["c"]),
        ("x<=2.45, y>=3 => 2<z<=4", ["x<=2.45", "y>=3"], ["2<z<=4"]),
        ('"a => b", 12" pizza => "say ""hi"""', ['12" pizza', "a => b"], ['say "hi"']),
        ("{x=[4.3,5.4),y=(-Inf,1e+03]} => {c}", ["x=[4.3,5.4)", "y=(-Inf,1e+03]"], ["c"]),
        ('{"!a"} => {wow!},,', ["!a"], ["wow!"]),
        ("{the\u0301} => {007}", ["thé"], ["007"]),
    ],
)
def test_spellings_of_a_rule(text, antecedent, consequent):
    assert listed(given_rules([text])) == [(antecedent, consequent)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a, b", "is not a rule"),
        ("", "is not a rule"),
        ("{a} {b} => {c}", "is not a rule"),
        ("{a, b => {c}", "stray brace"),
        ("a} => {c}", "stray brace"),
        ("{a} => {c", "never closed"),
        ('{"a} => {c}', "quote that is never closed"),
        ('{"a"b} => {c}', "after a closing quote"),
        ("a => b => c", "arrow too many"),
        ("{a} => {b} 0.5", "after the closing brace"),
        ("{!a} => {b}", "cannot be negated"),
        ("a => ¬b", "cannot be negated"),
        ("{a} => {}", "consequent is empty"),
        ('{a} => {" "}', "consequent is empty"),
        ("{a, b} => {b}", "both hold 'b'"),
    ],
)
def test_a_faulty_rule_is_named(text, message):
    with pytest.raises(rw.InputError, match=f"position 1: .*{message}"):
        given_rules(["a => b", text])


def test_items_are_quoted_only_where_needed():
    column = pa.array([["whole milk", "nuts, salted", '12" pizza', "!x", "¬y", "x<=2", "a => b"], [], None])
    assert spelled_lists(column).to_pylist() == [
        '{whole milk, "nuts, salted", "12"" pizza", "!x", "¬y", x<=2, "a => b"}',
        "{}",
        None,
    ]


def test_any_text_comes_back_as_it_was_spelled(monkeypatch):
    monkeypatch.setattr(notation, "_ROWS_AT_ONCE", 700)
    rng = random.Random(0)
    pairs = [[[random_text(rng) for _ in range(rng.randrange(4))] for _ in range(2)] for _ in range(3000)]
    left, right = (spelled_lists(pa.array(side)).to_pylist() for side in zip(*pairs, strict=True))
    assert read(left, "itemset") == [pair[:1] for pair in pairs]
    assert read([f"{x} => {y}" for x, y in zip(left, right, strict=True)], "rule") == pairs
    assert read(spelled_lists(pa.array(pairs)).to_pylist(), "partition") == pairs


@pytest.mark.parametrize("form", ["itemset", "rule", "partition"])
def test_any_text_is_read_or_refused(form):
    rng, outcomes = random.Random(1), set()
    for _ in range(1500):
        try:
            parsed(pa.array([random_text(rng)]), form, str).validate(full=True)
            outcomes.add("read")
        except rw.InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("collection", [frozenset, set, list, tuple])
def test_collections_as_python_prints_them(collection):
    sets = [sorted(AWKWARD[at : at + 1 + at % 3]) for at in range(len(AWKWARD))] + [["""a'b"c"""]]
    assert listed(given_itemsets([repr(collection(items)) for items in sets])) == [(items,) for items in sets]


def test_numpy_spellings():
    texts = ["frozenset({np.str_('a'), np.int64(3)})", "['a' 'b']", "[1 2]"]
    assert listed(given_itemsets(texts)) == [(["3", "a"],), (["a", "b"],), (["1", "2"],)]


def test_python_is_never_evaluated(tmp_path):
    with pytest.raises(rw.InputError, match="other than quoted text"):
        given_itemsets([f"frozenset({{open({str(tmp_path / 'made')!r}, 'w')}})"])
    assert not list(tmp_path.iterdir())
